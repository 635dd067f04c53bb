"""Writes mended conversations back in the form that they came in. What is sound is copied, not written anew."""

from __future__ import annotations

import collections
import contextlib
import gzip
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from ..history.fix import Change, mend_fully
from ..history.rewrite import Mended
from ..model import exact
from ..model.plain import without
from ..turns.toolbox import Toolbox
from .files import FileError, Item, Layout, Source
from .reader import Record
from .records import Conversation, is_any_message

LEFT_AS_IT_IS = Change("unreadable_record", "passed through with its conversation: mending would leave no message", -1)
_GAPS = {Layout.ARRAY: ", "}
_INDENT = re.compile(r"(\r?\n)([ \t]*)\S")


def mend_record(record: Record, box: Toolbox | None) -> tuple[list[Item], list[Change]]:
    """The items to write in the record's place."""
    conversation = record.conversation
    if conversation is None or record.may_lack_a_message:  # That message may be the missing call or result.
        return record.items, []
    mended, changes = mend_fully(conversation.history(box))
    if not changes and not conversation.converted:
        return record.items, []
    if changes and not any(map(is_any_message, mended.messages)):  # What is left would be no conversation.
        return record.items, [LEFT_AS_IT_IS]
    if record.holders and not conversation.converted:
        return list(_with_messages(record, conversation, mended)), changes
    split = len(mended.messages) if conversation.split is None else mended.place_of(conversation.split)
    value = conversation.rewrite(mended.messages[:split], mended.messages[split:])
    if not conversation.converted:
        return [_changed(record.items[0], value)], changes
    read = {id(item) for item in record.holders}
    others = [it for it in record.items if it.problem or (record.holders and id(it) not in read)]
    return [Item(conversation.line, "", value), *others], changes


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


def write_items(source: Source, mended: Iterable[tuple[Record, list[Item]]], write: Callable[[str], object]) -> None:
    if source.text:  # It is in memory anyway, and one converted record makes JSONL of all.
        mended = list(mended)
        if any(record.conversation and record.conversation.converted for record, _ in mended):
            write(
                "".join(
                    (item.text if item.value is None else _dump(item.value)) + "\n"
                    for _, items in mended
                    for item in items
                )
            )
            return
    gap = None
    for record, items in mended:
        usual = next((item.gap for item in record.items if item.gap), gap or _GAPS.get(source.layout, "\n"))
        for item in items:
            write((source.opening if gap is None else item.gap or usual) + (item.text or _dump(item.value)))
            gap = usual
    write(source.closing)


def is_written_over(source: Source, output: str | None) -> bool:
    return (
        output is not None
        and os.path.exists(output)
        and os.path.samestat(os.stat(output), os.fstat(source.raw.fileno()))
    )


@contextlib.contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole."""
    target = Path(path).resolve()
    is_device = target.exists() and not target.is_file()
    temporary = Path(path) if is_device else target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        with open(temporary, "wb") as raw:
            output: Any = gzip.GzipFile("", "wb", fileobj=raw) if path.lower().endswith(".gz") else None
            with output or contextlib.nullcontext(raw) as stream:
                yield stream
            if is_device:
                return
            raw.flush()
            os.fsync(raw.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    except OSError as error:
        raise FileError(path, error) from None
    finally:
        if not is_device:
            temporary.unlink(missing_ok=True)
