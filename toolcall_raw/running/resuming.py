"""Pausing and resuming a run, whose only state is its history.

A paused history ends with a turn that has no replies. On `resume`, its calls are read and validated again, and matched
to the app's decisions by id. So an id must be the same in any process, and never fit a later call.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from ..model.jsondata import sendable
from ..model.message import UNREADABLE, CheckedCall, Opaque
from ..model.names import steady_id
from ..model.values import Call, PairingError, Result
from ..scan.writing import renewed
from ..turns.pairing import History, StoredTurn, reads_like_a_result
from ..turns.parser import ParsedOutput
from ..turns.turn import Turn

_MAY_COME_AGAIN = re.compile(r"(?s).{0,15}|.*[\W_]\d{1,6}")  # Such as `call_0` or `functions.refund:0`.
_UNDECIDED = Result("Error: this call was not approved, so it was not run.", "error")


def is_opening(history: History) -> bool:
    """Whether it is a conversation's first message, so that there can have been no earlier decision."""
    return not history.turns and sum(message.role == "user" for message in history.messages) <= 1


def with_unrepeatable_ids(parsed: ParsedOutput) -> ParsedOutput:
    """Renews ids such as `call_0`. Some servers count from 0 in each response, so an old decision could fit one."""
    ids = (it.verdict.id for it in parsed.checked)
    return parsed.with_ids(renewed(it) if _MAY_COME_AGAIN.fullmatch(it) else it for it in ids)


def survives_a_pause(call_id: str) -> bool:
    """Whether a paused history in the call's own API is sure to hold it under this id."""
    return re.fullmatch(r"[A-Za-z0-9_-]{1,40}", call_id) is not None and not _MAY_COME_AGAIN.fullmatch(call_id)


def waiting_turn(history: History) -> ParsedOutput | None:
    """The turn that the history ends with, if it holds calls. They are read and validated again."""
    return _turn_of(history.turns[-1], history) if history.turns and history.turns[-1].pending else None


def _turn_of(turn: StoredTurn, history: History) -> ParsedOutput | None:
    """Reads a stored turn's calls. Where the form stores no id, each gets one from its place, name and arguments."""
    parsed, parser = turn.parsed, history.parser
    if turn.in_text:
        parsed = parser.read(parsed.message, earlier=parser.copy_finder(history.given))
    checked = parsed.checked if turn.in_text else [it for call in turn.calls for it in call.checked]
    # Gemini's neighbouring messages are one turn, but stored ids were made from the place of the last.
    index = turn.entry.index + (0 if history.codec.rules.needs_ids else len(turn.entry.messages) - 1)

    def with_id(place: int, it: CheckedCall) -> CheckedCall:
        if it.part.id and not it.part.text_form:
            return it
        said = json.dumps(sendable(it.part.arguments), sort_keys=True)  # A database may reorder the keys.
        return it.with_id(steady_id(index, place, it.part.name, said, *filter(None, [it.part.id])))

    return parsed._replace(checked=[with_id(*each) for each in enumerate(checked)]) if checked else None


def check_decisions(turn: Turn | None, decisions: Mapping[str, Any], all_are_needed: bool) -> None:
    """Raises for a decision on an unknown id, or a missing one. A call that has become invalid may have one too."""
    known = {it.id for it in turn.attempts if isinstance(it, Call) or UNREADABLE not in it.raw} if turn else set()
    faults = [f"{call_id!r} is the id of no pending call" for call_id in decisions if call_id not in known]
    undecided = [call for call in turn.calls if call.id not in decisions] if turn and all_are_needed else []
    if faults := faults + [f"no decision for {call.id!r} ({call.name})" for call in undecided]:
        raise PairingError("; ".join(faults))


def with_waiting_calls_refused(messages: list[Any], history: History, as_text: bool, keeps_last: bool) -> list[Any]:
    """The messages with a refusal for each call that nobody decided on, as when the user wrote instead."""
    messages = list(messages)
    for stored in reversed(history.turns[: -1 if keeps_last else None]):
        is_waiting = as_text and _waits_in_text(stored, history) if stored.in_text else _waits(stored, history)
        if is_waiting and not stored.block and (parsed := _turn_of(stored, history)):
            turn, end = Turn(parsed), stored.entry.index + len(stored.entry.messages)
            refusals = {call.id: _UNDECIDED for call in turn.calls}
            messages[end:end] = turn.replies(refusals, api="text" if stored.in_text else None)
    return messages


def _waits(turn: StoredTurn, history: History) -> bool:
    """Whether its calls need replies that we can address, and no result in another API's form may follow them."""
    may_be_answered = turn.follower and any(isinstance(it, Opaque) for it in turn.follower.parts)
    has_ids = all(it.id for it in turn.calls) or not history.codec.rules.needs_ids
    return has_ids and not (may_be_answered or any(it.link or it.as_stored.deferred for it in turn.calls))


def _waits_in_text(turn: StoredTurn, history: History) -> bool:
    """Whether it is as a pause leaves it: the last turn, with a valid call in our tags and no result after it."""
    has_call = any(it.dialect == "tool" and isinstance(it.verdicts[0], Call) for it in turn.calls)
    return turn is history.turns[-1] and has_call and not (turn.follower and reads_like_a_result(turn.follower))
