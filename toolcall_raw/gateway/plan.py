"""Which calls of a stream may stay as they were sent, and what takes the place of the others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..model.message import CallPart, Kind, Message, Opaque
from ..model.plain import as_text, pair_surrogates
from ..repair.strict import spelling
from ..wire.serving.protocol import CallFragment, Role
from .queue import Queue
from .verdict import ClientsCall


class Plan(NamedTuple):
    replaced: dict[object, list[CallPart]]  # For each key whose events go, the calls in their place.
    added: list[CallPart]


def plan_for(queue: Queue, message: Message, outgoing: Sequence[ClientsCall]) -> Plan:
    """A call stays only if a plain client would join its pieces to what we read, as it would not where they repeat."""
    ran = [part.id for part in message.parts if isinstance(part, Opaque) and part.id]
    keys = [key for key, pieces in queue.pieces.items() if not any(it.is_servers or it.id in ran for it in pieces)]
    places = [place for place, call in enumerate(message.calls) if not call.outside_call_field]
    replaced: dict[object, list[CallPart]] = {}
    for key, place in zip(keys, places, strict=False):
        own = [it for it in outgoing if it.place == place]
        if not (len(own) == 1 and own[0].is_as_sent and _adds_up_to(queue.pieces[key], own[0].call)):
            replaced[key] = [it.call for it in own]
    if len(keys) != len(places) or (replaced and _share_an_event(queue)):
        return Plan({key: [] for key in keys}, [it.call for it in outgoing])
    return Plan(replaced, [it.call for it in outgoing if it.place not in places])


def _share_an_event(queue: Queue) -> bool:
    """Responses' last event lists all calls again, and is written anew in any case."""
    return any(len(set(it.calls)) > 1 and not (it.role is Role.ENDS and queue.has_blocks) for it in queue.waiting)


def _adds_up_to(pieces: list[CallFragment], call: CallPart) -> bool:
    if call.kind is Kind.BUILT_IN:
        return True
    names, source = [as_text(it.name) for it in pieces if it.name], call.source
    has_its_name = "".join(names) == call.name or set(names) == {call.name}
    versions = [CallPart("", it.whole).source for it in pieces if it.whole is not None]
    versions += filter(None, [pair_surrogates("".join([as_text(it.fragment) for it in pieces]))])
    has_its_arguments = all(it == source or spelling(it) == spelling(source) for it in versions or ["{}"])
    return has_its_name and has_its_arguments and all(it.id == call.id for it in pieces if it.id)
