"""Writes mended conversations back in the form that they came in. What is sound is copied, not written anew."""

from __future__ import annotations

import collections
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..history.fix import Change, mend_fully
from ..history.legality import foreign_messages, label
from ..history.rewrite import Mended
from ..model import exact
from ..model.plain import without
from ..turns.pairing import History
from ..turns.toolbox import Toolbox
from .accounting import WouldLose, unreported
from .captures import Capture
from .conversation import Conversation
from .files import Item, Layout, Source
from .forms.table import is_any_message
from .reader import Record
from .renaming import with_legal_names

_STAND_INS = ("unanswered_call", "orphan_reply", "missing_turn")
_GAPS = {Layout.ARRAY: ", "}
_INDENT = re.compile(r"(\r?\n)([ \t]*)\S")


class Outcome(NamedTuple):
    """What `fix` makes of one record."""

    items: list[Item]  # To write in its place.
    changes: tuple[Change, ...] = ()
    doubt: str = ""  # Why it is left as it is, though it may have faults.
    unfit: Change | None = None  # Why it is no good in a training set, even when it is mended.
    is_converted: bool = False


def mend_record(record: Record, box: Toolbox | None) -> Outcome:
    conversation = record.conversation
    try:
        if conversation and not record.doubt:
            return _mended(record, conversation, box)
    except WouldLose as error:
        record = record._replace(doubt=str(error))
    items = as_it_was(record)  # Those of a log were put together from it, and have no text of their own.
    return Outcome(items, doubt=record.doubt, is_converted=bool(conversation and not items[0].text))


def _mended(record: Record, conversation: Conversation, box: Toolbox | None) -> Outcome:
    history = conversation.history(box)
    for index, api in foreign_messages(history)[:1]:
        raise WouldLose(f"message {index} is in the form of {api}, unlike the others")
    mended, changes = mend_fully(history)
    if changes and not any(map(is_any_message, mended.messages)):
        raise WouldLose("mending would leave no message")
    if changes and foreign_messages(history.again(mended.messages, len(mended.messages))):
        raise WouldLose("a message is in the forms of two APIs at once")
    items = _items_for(record, conversation, mended) if changes or conversation.converted else record.items
    if any(it.code == "illegal_name" for it in changes):
        renamed = (with_legal_names(it.value, box, history.codec) for it in items)
        items = [it if value == it.value else _changed(it, value) for it, value in zip(items, renamed, strict=True)]
    if items is not record.items:
        written = [it.text if it.problem else it.value for it in items]
        changes += unreported(record.items, written, changes, conversation.said)
    return Outcome(items, tuple(changes), "", next(_unfit(history, changes), None), conversation.converted)


def _unfit(history: History, changes: list[Change]) -> Iterator[Change]:
    """The errors whose mending writes words that nobody said. `check` would find nothing of them afterwards."""
    for orphan in history.orphan_replies:
        if orphan.repeats and not orphan.is_exact_copy:
            yield Change("duplicate_reply", f"{label(orphan.repeats)} has two results", orphan.entry.index)
    yield from (Change(it.code, "mending it needs a stand-in", it.index) for it in changes if it.code in _STAND_INS)


def _items_for(record: Record, conversation: Conversation, mended: Mended) -> list[Item]:
    if record.holders and not conversation.converted:
        return list(_with_messages(record, conversation, mended))
    split = len(mended.messages) if conversation.split is None else mended.place_of(conversation.split)
    value = conversation.rewrite(mended.messages[:split], mended.messages[split:])
    if not conversation.converted:
        return [_changed(record.items[0], value)]
    read = {id(item) for item in record.holders}
    others = [it for it in record.items if it.problem or (record.holders and id(it) not in read)]
    return [Item(conversation.line, "", value), *others]


def as_it_was(record: Record) -> list[Item]:
    """The items that write a record unmended. SSE and a model's text are no JSON, so they become messages."""
    conversation, first = record.conversation, next(iter(record.items), Item(1, ""))
    is_stream = isinstance(first.value, Capture)
    if is_stream and first.text:  # That text has all of the stream's lines.
        return [first._replace(value=None)]
    if conversation and (is_stream or not record.items):
        return [Item(conversation.line, "", conversation.rewrite(conversation.messages, []))]
    return record.items


def _changed(item: Item, value: Any) -> Item:
    """The item with another value, laid out as it was."""
    lines = _INDENT.findall(item.text)
    (ending, first), (_, last) = (lines[0], lines[-1]) if lines else (("", ""), ("", ""))
    return item._replace(text=_dump(value, first[len(last) :], ending + last), value=value)


def _dump(value: Any, indent: str = "", newline: str = "") -> str:
    return exact.escape_surrogates(exact.dumps(value, indent, newline))


def _with_messages(record: Record, conversation: Conversation, mended: Mended) -> Iterator[Item]:
    """Each message goes back into its own wrapper, and the lines that are no messages keep their places."""
    holders, used = record.holders, set(mended.origins)
    index_of = {id(item): index for index, item in enumerate(holders)}
    others: collections.deque[tuple[int, Item]] = collections.deque()
    place = 0
    for item in record.items:
        if id(item) not in index_of:
            others.append((place, item))
            continue
        if place not in used and not is_any_message(item.value):  # Its message went elsewhere.
            others.append((place, _changed(item, without(item.value, "message"))))
        place += 1
    wrapped = not is_any_message(holders[0].value)
    for message, origin in zip(mended.messages, mended.origins, strict=True):
        while others and origin is not None and others[0][0] <= origin:
            yield others.popleft()[1]
        if origin is None:
            added = {"type": message.get("role"), "message": message} if wrapped else message
            yield _changed(holders[0]._replace(gap=""), added)
        elif message is conversation.messages[origin]:
            yield holders[origin]
        else:
            holder = holders[origin]
            yield _changed(holder, message if is_any_message(holder.value) else {**holder.value, "message": message})
    yield from (item for _, item in others)


class ItemWriter:
    """Writes records in the layout of their source. With `as_lines`, each is one line, whatever the source's was."""

    def __init__(self, source: Source, write: Callable[[str], object], as_lines: bool = False) -> None:
        self._source = source
        self._write = write
        self._as_lines = as_lines
        self._gap: str | None = None  # The one that the source has between its items, once one is written.

    def add(self, record: Record, items: list[Item]) -> None:
        if self._as_lines:
            self._write("".join((it.text if it.value is None else _dump(it.value)) + "\n" for it in items))
            return
        usual = next((it.gap for it in record.items if it.gap), self._gap or _GAPS.get(self._source.layout, "\n"))
        for item in items:
            before = self._source.opening if self._gap is None else item.gap or usual
            self._write(before + (item.text or _dump(item.value)))
            self._gap = usual

    def close(self) -> None:
        if self._as_lines:
            return
        if self._gap is not None:
            self._write(self._source.closing)
        elif self._source.layout is Layout.ARRAY:
            self._write("[]\n")
