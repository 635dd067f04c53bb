"""`trim_history`: drops the oldest turns, and leaves a history that the API still accepts.

Messages are grouped into units that go or stay together, such as a turn with its replies, so a call is never parted
from its result. With `keep_results`, old results are first replaced by a short note, which frees room and still shows
the model what it has done.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..execution.results import OUTCOME_UNKNOWN, is_in_doubt
from ..model.jsondata import sendable
from ..model.message import Kind, Message
from ..model.values import Json, UsageError
from ..turns.pairing import History, Link, StoredCall, results_message_after, written_by_user
from ..wire import codecs, text
from ..wire.fields import without_carried
from ..wire.stored import SYSTEM_ROLES, check_readable, may_need_user_first, with_other_result


def _json_length(message: Json) -> int:
    return len(json.dumps(message, default=sendable))


def trim_history(
    messages: Iterable[Any],
    budget: float,
    *,
    count: Callable[[Json], float] | None = None,
    keep_first: bool = False,
    keep_results: int | None = None,
) -> list[Any]:
    """The newest turns whose `count` adds up to at most `budget`. By default that is the length of their JSON.

    The system prompt, the last message that the user wrote and the newest turn always stay, even over budget. With
    `keep_first`, so does the user's first message. With `keep_results`, all but that many results may be replaced by a
    note, and turns go only if that is not enough.
    """
    if isinstance(budget, bool) or not isinstance(budget, (int, float)) or not budget >= 0:
        raise UsageError(f"budget must be a number of at least 0, not {budget!r}")
    if keep_results is not None and (type(keep_results) is not int or keep_results < 0):
        raise UsageError(f"keep_results must be a number of results or None, not {keep_results!r}")
    history, count = History(messages, None, mixed=True), count or _json_length
    check_readable(history.given, history.messages)
    sizes = list(map(count, history.given))
    for index, size in enumerate(sizes):
        if not isinstance(size, (int, float)):
            raise UsageError(f"count must return a number, but gave {size!r} for message {index}")
    if keep_results is not None and sum(sizes) > budget:
        sized = without_stale_results(history, sizes, sum(sizes) - budget, keep_results, count)
        history, sizes = History([it for it, _ in sized], None, mixed=True), [size for _, size in sized]
    return _closed_up(history, _kept(history, sizes, sum(sizes) - budget, keep_first))


def _kept(history: History, sizes: list[float], excess: float, keep_first: bool) -> list[int]:
    """The indexes of the messages that stay, once `excess` has been freed."""
    units, written = _units(history), written_by_user(history)
    # Any API's history may be for Gemini behind a gateway, which rejects one that opens on a call.
    user_first = may_need_user_first(history.given, history.codec)
    no_openings = {it.turn.entry.index for it in history.calls} | {it[0] for it in units if _holds_prompt(history, it)}
    opens = [unit[0] in written or not (user_first or unit[0] in no_openings) for unit in units]
    staying, kept = _staying(history, units, written, opens, keep_first), list[int]()
    has_opening = excess <= 0
    for place, unit in enumerate(units):
        if place in staying or (excess <= 0 and (has_opening or opens[place])):
            kept += unit
            has_opening |= history.messages[unit[0]].role not in SYSTEM_ROLES
        else:
            excess -= sum(sizes[unit.start : unit.stop])
    return kept


def _closed_up(history: History, kept: list[int]) -> list[Json]:
    """The kept messages. Where a gap puts the user next to the user, some APIs want a change."""
    written, codec, before = list[Json](), history.codec, -1
    must_alternate = codec.rules.roles_alternate and not codec.rules.neighbours_are_one_turn
    for index in kept:
        message, new = history.messages[index], [history.given[index]]
        if written and index > before + 1 and message.role == "user":
            if _is_later_system(history, before):
                written.pop()
            elif must_alternate and (last := codec.decode(written[-1])).role == "user":
                new = codec.encode(last._replace(parts=last.parts + message.parts))
                written.pop()
        written += new
        before = index
    return written


def _is_later_system(history: History, index: int) -> bool:
    """Whether it is a system message after the user's, which Anthropic takes only there. It goes with that message."""
    roles = [it.role for it in history.messages[max(index - 1, 0) : index + 1]]
    return history.codec.rules.has_later_system and roles == ["user", "system"]


def _units(history: History) -> list[range]:
    """Runs of messages that go or stay together: a turn with its replies and their media, or any other message."""
    reach = [index + _is_later_system(history, index + 1) for index in range(len(history.messages))]
    called: dict[str, int] = {}
    for turn in history.turns:
        start = turn.entry.index
        ends = [start + len(turn.entry.messages) - 1, *(entry.index for entry in turn.block)]
        ends += [call.reply.index for call in turn.calls if call.reply]
        if turn.follower and results_message_after(turn):
            ends.append(turn.follower.index)
        reach[start] = max(reach[start], *ends)
        called.update({call.id or call.name: start for call in turn.calls})
    for entry in history.entries:
        if entry.kind == "update" and (start := called.get(entry.id or entry.name, entry.index)) < entry.index:
            reach[start] = max(reach[start], entry.index)
    ends = [index + 1 for index, end in enumerate(itertools.accumulate(reach, max)) if end == index]
    return [range(*edges) for edges in itertools.pairwise([0, *ends])]


def _staying(history: History, units: list[range], written: set[int], opens: list[bool], keep_first: bool) -> set[int]:
    """The units that always stay: the prompt, the user's last message, the newest turn, and one that can open a
    history.
    """
    unit_of = [place for place, unit in enumerate(units) for _ in unit]
    last = [unit_of[index] for index in (*sorted(written)[-1:], *(it.entry.index for it in history.turns[-1:]))]
    last += [unit_of[index] for index in sorted(written)[: int(keep_first)]]
    if last and not opens[min(last)]:  # What stays could not open a history.
        last += [place for place in range(min(last)) if opens[place]][-1:]
    return {*last, *(place for place, unit in enumerate(units) if _holds_prompt(history, unit))}


def _holds_prompt(history: History, unit: range) -> bool:
    return any(history.messages[it].role in SYSTEM_ROLES and not _is_later_system(history, it) for it in unit)


# Replaces old results by a short note, which frees room and still shows the model what it has done.


_NOTE = "[This result was removed to save space.]"
Sized = tuple[Json, float]


def without_stale_results(
    history: History, sizes: list[float], excess: float, keep: int, count: Callable[[Json], float]
) -> list[Sized]:
    """Gives each message with its size, after old results have been replaced until `excess` is freed. The newest `keep`
    stay.
    """
    messages, sized = list(history.messages), [[it] for it in zip(history.given, sizes, strict=True)]
    answered = [call for call in history.calls if call.reply]
    for call in answered[: max(len(answered) - keep, 0)]:
        if excess <= 0 or call.turn is history.turns[-1]:  # The model has yet to see the newest turn's results.
            break
        for index, message in _without_result(call, messages):
            written = codecs.named(message.api).encode(message) if message.parts else []
            shorter = [(it, count(it)) for it in written]
            if (freed := sum(size for _, size in sized[index]) - sum(size for _, size in shorter)) > 0:
                messages[index], sized[index], excess = message, shorter, excess - freed
    return [it for each in sized for it in each]


def _without_result(call: StoredCall, messages: list[Message]) -> Iterator[tuple[int, Message]]:
    """Yields each message that holds the result or its media, without them. A built-in tool's result must stay."""
    entry, number = call.reply, call.turn.calls.index(call)
    if entry is None or call.as_stored.kind is Kind.BUILT_IN:
        return
    note = f"{OUTCOME_UNKNOWN} {_NOTE}" if is_in_doubt(entry.text) else _NOTE
    if call.link is Link.IN_TEXT:
        yield entry.index, text.with_other_result_block(messages[entry.index], number, len(call.turn.calls), note)
    else:
        yield entry.index, with_other_result(messages[entry.index], entry.reply, call.as_stored, note)
    results, follower = results_message_after(call.turn), call.turn.follower
    if results and follower and number in results.media:
        yield follower.index, without_carried(messages[follower.index], number)
