"""`trim_history`: drop the oldest turns, and leave a history that the API still accepts."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterable
from typing import Any

from ..model.errors import UsageError
from ..model.plain import sendable
from ..model.values import Json
from ..wire.stored import SYSTEM_ROLES, check_readable, may_need_user_first
from .outcomes import carrier_after, written_by_user
from .pairing import History


def _json_length(message: Json) -> int:
    return len(json.dumps(message, default=sendable))


def trim_history(messages: Iterable[Any], budget: float, *, count: Callable[[Json], float] | None = None) -> list[Json]:
    """The newest turns whose `count` adds up to at most `budget`. By default that is the length of their JSON.

    The system prompt, the last message that the user wrote and the newest turn always stay, even over budget.
    """
    if isinstance(budget, bool) or not isinstance(budget, (int, float)) or not budget >= 0:
        raise UsageError(f"budget must be a number of at least 0, not {budget!r}")
    history = History(messages, None, mixed=True)
    check_readable(history.given, history.messages)
    sizes = list(map(count or _json_length, history.given))
    for index, size in enumerate(sizes):
        if not isinstance(size, (int, float)):
            raise UsageError(f"count must return a number, but gave {size!r} for message {index}")
    excess, units = sum(sizes) - budget, _units(history)
    written = written_by_user(history)
    opens = [unit[0] in written for unit in units]
    user_first = may_need_user_first(history.given, history.codec)
    staying, kept = _staying(history, units, written, opens, user_first), list[range]()
    has_opening = excess <= 0 or not user_first
    for place, unit in enumerate(units):
        if place in staying or (excess <= 0 and (has_opening or opens[place])):
            kept.append(unit)
            has_opening |= history.messages[unit[0]].role not in SYSTEM_ROLES
        else:
            excess -= sum(sizes[unit.start : unit.stop])
    return [history.given[index] for unit in kept for index in unit]


def _units(history: History) -> list[range]:
    """Runs of messages that go or stay together: a turn with its replies and their media, or any other message."""
    reach = list(range(len(history.messages)))
    called: dict[str, int] = {}
    for step in history.steps:
        start = step.entry.index
        ends = [start + len(step.entry.messages) - 1, *(entry.index for entry in step.block)]
        ends += [slot.reply.index for slot in step.slots if slot.reply]
        if step.follower and carrier_after(step):
            ends.append(step.follower.index)
        reach[start] = max(ends)
        called.update({slot.id or slot.name: start for slot in step.slots})
    for entry in history.entries:
        if entry.kind == "update" and (start := called.get(entry.id or entry.name, entry.index)) < entry.index:
            reach[start] = max(reach[start], entry.index)
    ends = [index + 1 for index, end in enumerate(itertools.accumulate(reach, max)) if end == index]
    return [range(*edges) for edges in itertools.pairwise([0, *ends])]


def _staying(history: History, units: list[range], written: set[int], opens: list[bool], user_first: bool) -> set[int]:
    unit_of = [place for place, unit in enumerate(units) for _ in unit]
    last = [unit_of[index] for index in (*sorted(written)[-1:], *(it.entry.index for it in history.steps[-1:]))]
    if user_first and last and not opens[min(last)]:  # What stays would not begin with the user.
        last += [place for place in range(min(last)) if opens[place]][-1:]
    return {*last, *(unit_of[index] for index, it in enumerate(history.messages) if it.role in SYSTEM_ROLES)}
