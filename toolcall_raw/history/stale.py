"""Replaces old results by a short note, which frees room and still shows the model what it has done."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ..execution.results import OUTCOME_UNKNOWN, is_in_doubt
from ..model.message import Kind, Message
from ..model.values import Json
from ..turns.outcomes import carrier_after
from ..turns.pairing import History, Link, StoredCall
from ..wire import codecs, text
from ..wire.media import without_carried
from ..wire.stored import with_other_result

_NOTE = "[This result was removed to save space.]"
Sized = tuple[Json, float]


def without_stale_results(
    history: History, sizes: list[float], excess: float, keep: int, count: Callable[[Json], float]
) -> list[Sized]:
    """Each message with its size. Oldest first, results go until `excess` is freed, but for the newest `keep`."""
    messages, sized = list(history.messages), [[it] for it in zip(history.given, sizes, strict=True)]
    answered = [slot for slot in history.slots if slot.reply]
    for slot in answered[: max(len(answered) - keep, 0)]:
        if excess <= 0 or slot.step is history.steps[-1]:  # The model has yet to see the newest turn's results.
            break
        for index, message in _without_result(slot, messages):
            written = codecs.named(message.api).encode(message) if message.parts else []
            shorter = [(it, count(it)) for it in written]
            if (freed := sum(size for _, size in sized[index]) - sum(size for _, size in shorter)) > 0:
                messages[index], sized[index], excess = message, shorter, excess - freed
    return [it for each in sized for it in each]


def _without_result(slot: StoredCall, messages: list[Message]) -> Iterator[tuple[int, Message]]:
    """Each message that holds the result or its media, without them. A built-in tool's has fields that must stay."""
    entry, number = slot.reply, slot.step.slots.index(slot)
    if entry is None or slot.stored.kind is Kind.BUILT_IN:
        return
    note = f"{OUTCOME_UNKNOWN} {_NOTE}" if is_in_doubt(entry.text) else _NOTE
    if slot.link is Link.IN_TEXT:
        yield entry.index, text.with_other_result(messages[entry.index], number, len(slot.step.slots), note)
    else:
        yield entry.index, with_other_result(messages[entry.index], entry.reply, slot.stored, note)
    if (carrier := carrier_after(slot.step)) and number in carrier.media and (follower := slot.step.follower):
        yield follower.index, without_carried(messages[follower.index], number)
