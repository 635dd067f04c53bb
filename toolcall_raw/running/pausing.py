"""What a run reads back from its history, which is the only state that a pause has."""

from __future__ import annotations

import json
from collections.abc import Hashable, Mapping
from typing import Any

from ..history.outcomes import succeeded
from ..history.pairing import History
from ..model.errors import PairingError
from ..model.judged import Judged, identity
from ..model.message import UNREADABLE
from ..model.names import steady_id
from ..model.plain import sendable
from ..model.values import Call
from ..turns.toolbox import reader_of
from ..turns.turn import Turn


def waiting_turn(history: History) -> Turn | None:
    """The turn that the history ends with, if it holds calls. They are read and validated again.

    Where the form stores no id, one comes from what is stored.
    """
    if not (history.steps and (step := history.steps[-1]).pending):
        return None
    reading, reader = step.reading, reader_of(history.box)
    if step.in_text:
        reading = reader.read(reading.message, results=reader.results_in(history.given))
    judged = reading.judged if step.in_text else [it for slot in step.slots for it in slot.judged]

    def with_id(place: int, it: Judged) -> Judged:
        if it.part.id and not it.part.written:
            return it
        said = json.dumps(sendable(it.part.arguments), sort_keys=True)  # A database may reorder the keys.
        return it.with_id(steady_id(step.entry.index, place, it.part.name, said))

    return Turn(reading._replace(judged=[with_id(*each) for each in enumerate(judged)])) if judged else None


def check_decisions(turn: Turn | None, decisions: Mapping[str, Any], all_are_needed: bool) -> None:
    """A call that was pending and is invalid now may have a decision too, though it never runs."""
    known = {it.id for it in turn.attempts if isinstance(it, Call) or UNREADABLE not in it.raw} if turn else set()
    faults = [f"{call_id!r} is the id of no pending call" for call_id in decisions if call_id not in known]
    undecided = [call for call in turn.calls if call.id not in decisions] if turn and all_are_needed else []
    if faults := faults + [f"no decision for {call.id!r} ({call.name})" for call in undecided]:
        raise PairingError("; ".join(faults))


def successes(history: History) -> dict[Hashable, str]:
    """The first result of each call that has succeeded since the user's last message."""
    return {identity(slot.verdicts[0]): slot.reply.text for slot in reversed(succeeded(history)) if slot.reply}
