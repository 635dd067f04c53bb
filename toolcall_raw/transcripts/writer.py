"""Writes mended conversations back in the form that they came in. What is sound is written as it was read."""

from __future__ import annotations

import contextlib
import gzip
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from ..history.fix import Change, Mender
from ..plain import SURROGATE
from ..toolbox import Toolbox
from .files import FileError, Item, Layout, Source
from .reader import Record
from .records import Conversation, is_any_message

_INDENT = re.compile(r"\n([ \t]+)\S")


def dump(value: Any, indent: str | None = None) -> str:
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return SURROGATE.sub(lambda half: f"\\u{ord(half[0]):04x}", text)


def mend_record(record: Record, box: Toolbox | None) -> tuple[list[Item], list[Change]]:
    """The items to write in the record's place. One that was changed has no `text`."""
    conversation = record.conversation
    if conversation is None:
        return record.items, []
    mender = Mender(conversation.history(box))
    changes, split = mender.changes, len(mender.messages)
    if (start := conversation.split) is not None:
        split = next((place for place, it in enumerate(mender.origins) if it is not None and it >= start), split)
    value = conversation.rewrite(mender.messages[:split], mender.messages[split:])
    if conversation.converted:
        return [Item(conversation.line, "", value), *record.problems], changes
    if not changes:
        return record.items, []
    if record.one_message_each:
        return list(_with_messages(record.items, conversation, mender)), changes
    return [Item(conversation.line, "", value)], changes


def _with_messages(items: list[Item], conversation: Conversation, mender: Mender) -> Iterator[Item]:
    """Each message goes back into its own wrapper, and the lines that are no messages keep their places."""
    index_of = {id(message): index for index, message in enumerate(conversation.messages)}
    holders: list[Item] = []
    others: list[tuple[int, Item]] = []
    for item in items:
        if id(item.value) in index_of or (isinstance(item.value, dict) and id(item.value.get("message")) in index_of):
            holders.append(item)
        else:
            others.append((len(holders), item))
    others.reverse()
    wrapped = not is_any_message(holders[0].value)
    for message, origin in zip(mender.messages, mender.origins, strict=True):
        while others and origin is not None and others[-1][0] <= origin:
            yield others.pop()[1]
        if origin is None:
            yield Item(0, "", {"type": message.get("role"), "message": message} if wrapped else message)
        elif message is conversation.messages[origin]:
            yield holders[origin]
        else:
            holder = holders[origin].value
            yield Item(0, "", message if is_any_message(holder) else {**holder, "message": message})
    yield from (item for _, item in reversed(others))


def write_items(source: Source, mended: Iterable[tuple[Record, list[Item]]], write: Callable[[str], object]) -> None:
    if source.layout not in (Layout.ARRAY, Layout.SINGLE):
        ending = "\n"
        for _, items in mended:
            for item in items:
                ending = item.text[len(item.text.rstrip("\r\n")) :] or ending
                write((item.text.rstrip("\r\n") or dump(item.value)) + ending)
        return
    everything = list(mended)
    values = [item.value for _, items in everything for item in items]
    if any(record.conversation and record.conversation.converted for record, _ in everything):
        write("".join(dump(value) + "\n" for value in values))
    elif all(items is record.items for record, items in everything):
        write(source.text)
    else:
        indent = _INDENT.search(source.text)
        write(
            dump(values[0] if source.layout is Layout.SINGLE and len(values) == 1 else values, indent and indent[1])
            + "\n"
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
