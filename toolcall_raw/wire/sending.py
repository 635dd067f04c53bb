"""Makes a model's message fit to go back to an API, by that API's rules."""

from __future__ import annotations

import itertools
import re
from collections.abc import Container, Sequence
from typing import Any

from ..model.message import CallPart, Kind, Message, Part, Reasoning, Text
from ..model.plain import sendable
from ..model.values import Json
from .codec import Codec, Rules

_SDK_KEYS = ("parsed", "parsed_arguments", "parsed_output")  # The SDKs' helpers add these, and the APIs reject them.
_SDK_SPELLINGS = {"async_": "async", "from_": "from"}


def for_request(message: Message, codec: Codec, offered: Container[str] = ()) -> Message:
    """With legal names and ids, and without what the API would reject. `offered` names go as they are."""
    rules, own = codec.rules, message.api == codec.name
    ids = iter(legal_ids([call.id for call in message.calls], rules))
    parts: list[Part] = []
    for part in message.parts:
        if isinstance(part, CallPart):
            name = rules.make_legal(part.name, offered)
            part = part._replace(name=name, id=next(ids))
            if not own:
                arguments = sendable(part.arguments) if part.kind is Kind.BUILT_IN else part.arguments
                part = CallPart(name, arguments, part.id, kind=part.kind if part.kind is Kind.CUSTOM else Kind.FUNCTION)
        elif isinstance(part, Text) and rules.rejects_blank_text and not part.text.strip():
            continue
        if own or isinstance(part, (Text, CallPart)):
            parts.append(part._replace(native=_tidy(part.native, rules, isinstance(part, CallPart)) if own else None))
    return Message(message.role, _without_orphans(parts), codec.name, _tidy(message.native, rules) if own else None)


def write(message: Message, codec: Codec) -> list[Json]:
    """The API's own messages: copies that can be sent as UTF-8 JSON, whatever the model wrote."""
    return [codec.as_sent(sendable(each)) for each in codec.encode(message)]


def legal_ids(ids: Sequence[str], rules: Rules) -> list[str]:
    """An id that the API rejects is respelt, the same way each time, so that the replies can be written later."""
    taken = {call_id for call_id in ids if rules.takes_id(call_id)}
    legal = []
    for call_id in ids:
        if call_id and call_id not in taken:
            plain = re.sub(r"[^A-Za-z0-9_-]", "_", call_id)
            numbered = (f"{plain[:24]}_{_digest(f'{number} {call_id}')}" for number in itertools.count())
            call_id = next(it for it in itertools.chain([plain], numbered) if it not in taken and rules.takes_id(it))
            taken.add(call_id)
        legal.append(call_id)
    return legal


def _digest(text: str) -> str:
    import hashlib

    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:12]


def _tidy(native: Any, rules: Rules, deep: bool = False) -> Any:
    if not isinstance(native, dict):
        return native
    return {
        _SDK_SPELLINGS.get(key, key): _tidy(value, rules) if deep and key in rules.call_holders else value
        for key, value in native.items()
        if key not in _SDK_KEYS and (value is not None or rules.kept_nulls is None or key in rules.kept_nulls)
    }


def holds_reasoning(follower: Part | None) -> bool:
    """Whether bound reasoning may stand before this: it must be what the server itself wrote."""
    return follower.own if isinstance(follower, Text) else follower is not None and follower.native is not None


def _without_orphans(parts: list[Part]) -> tuple[Part, ...]:
    kept: list[Part] = []
    for part in reversed(parts):
        if not (isinstance(part, Reasoning) and part.bound and not holds_reasoning(kept[-1] if kept else None)):
            kept.append(part)
    return tuple(reversed(kept))
