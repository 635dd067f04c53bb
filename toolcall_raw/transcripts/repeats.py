"""In a request log each request repeats the history. This leaves each call in one conversation only."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator

from ..model.message import CallPart
from ..model.values import Json
from ..turns.pairing import History
from .conversation import SHORTEST_UNIQUE_ID, Conversation
from .reader import Record
from .sightings import as_compared

_OPEN_LOGS = 256
OnRepeated = Callable[[Record, Record], object]


def without_repeats(records: Iterable[Record], on_repeated: OnRepeated = lambda *_: None) -> Iterator[Record]:
    """Leaves each conversation's last request, and of earlier ones only the calls that the app did not keep.

    `on_repeated` is given each record that goes, and the later one that holds its conversation.
    """
    waiting: collections.deque[Record] = collections.deque()
    for record in records:
        later = record.conversation
        if later and later.asked:
            found = (at for at in reversed(range(len(waiting))) if _continues(later, waiting[at].conversation))
            if (place := next(found, None)) is not None:
                if rest := _take_over(later, waiting[place]):
                    waiting[place] = rest
                else:
                    on_repeated(waiting[place], record)
                    del waiting[place]
        if waiting or (later and later.asked):
            waiting.append(record)
        else:
            yield record
        if len(waiting) > _OPEN_LOGS:
            yield waiting.popleft()
    yield from waiting


def _continues(later: Conversation, earlier: Conversation | None) -> bool:
    """Whether the later request goes on from the earlier one, or is that request sent again."""
    if not earlier or not earlier.asked or (later.asked or 0) < earlier.asked:
        return False
    if later.run.get("round", 1) != 1 and later.run.get("id") != earlier.run.get("id"):  # Runs may begin alike.
        return False
    if later.asked == earlier.asked:  # It matters only if the request holds calls, which would count twice.
        return _extends(later, earlier) and _has_calls(earlier.messages[: earlier.asked])
    # An agent may change its earlier messages, as by moving a cache mark. A server's ids still show the same calls.
    ids = earlier.call_ids
    return _extends(later, earlier) or (min(map(len, ids), default=0) >= SHORTEST_UNIQUE_ID and ids <= later.call_ids)


def _extends(later: Conversation, earlier: Conversation) -> bool:
    end = earlier.asked or 0
    return later.messages[end - 1] == earlier.messages[end - 1] and later.messages[:end] == earlier.messages[:end]


def _has_calls(messages: list[Json]) -> bool:
    """In the API's own field, or as text."""
    return bool(History(messages, None).slots)


def _take_over(later: Conversation, record: Record) -> Record | None:
    """Give the later request what the earlier one knows, and return what must still be reported of that one."""
    earlier = record.conversation
    assert earlier
    start, dropped = earlier.asked or 0, []
    is_sent_again = later.asked == start
    if _extends(later, earlier):
        dropped = earlier.messages[start:] if is_sent_again else _dropped_from_response(later, earlier)
        is_echoed = not dropped and len(earlier.messages) > start
        later.originals = earlier.originals | ({start: earlier.original} if is_echoed else {})
        later.models = earlier.models | ({start: earlier.model} if is_echoed else {})
    if dropped or earlier.failure:
        # Outside a run, the same request may as well have been sent for another sample, which is a conversation too.
        is_sample = is_sent_again and not (earlier.run or earlier.failure)
        return record._replace(conversation=earlier.as_answered_by(dropped, is_try=not is_sample))
    return record._replace(conversation=None) if record.unread else None


def _dropped_from_response(later: Conversation, earlier: Conversation) -> list[Json]:
    """The earlier response, with only the calls that the later request does not show. Empty if there are none."""
    start = earlier.asked or 0
    if later.messages[start : min(len(earlier.messages), later.asked or 0)] == earlier.messages[start:]:
        return []
    response = earlier.stored.messages[start:]
    echo = list(itertools.takewhile(lambda it: it.role == "assistant", later.stored.messages[start : later.asked]))
    made, echoed = ([call for it in messages for call in it.calls] for messages in (response, echo))
    if not echoed:
        is_dropped = not _has_calls(later.messages[start : start + len(echo)]) and _has_calls(earlier.messages[start:])
        return earlier.messages[start:] if is_dropped else []
    if any(it.role != "assistant" for it in response):  # It is a whole rollout, with its results.
        return [] if earlier.call_ids <= later.call_ids else earlier.messages[start:]
    # A client may change a call's id or mend its arguments. A run may also respell its name, and drops none.
    is_whole = len(echoed) >= len(made)
    shown = {key for it in echoed for key in _keys_of(it, is_whole)}
    missing = {id(it) for it in made if shown.isdisjoint(_keys_of(it, is_whole)) and not (is_whole and earlier.run)}
    kept = (it._replace(parts=tuple(part for part in it.parts if id(part) in missing)) for it in response)
    return [message for it in kept if it.parts for message in earlier.stored.codec.encode(it)]


def _keys_of(call: CallPart, by_name_alone: bool) -> set[Hashable]:
    key = call.name, None if by_name_alone else as_compared(call.arguments)
    return {call.id or key, key}
