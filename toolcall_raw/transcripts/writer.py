"""The way back to a file, for `fix` and `convert`.

`mend_record` puts mended messages back into their record, and `ItemWriter` writes that in the file's own layout. What
is sound is copied, not written anew. `convert_record` makes a request for another API instead. `replacing`, at the end,
puts the new file in place.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import gzip
import os
import re
import signal
import stat
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from ..history.fix import Change, convert, mend_fully
from ..history.legality import foreign_messages, label
from ..history.rewrite import Mended
from ..model import jsondata
from ..model.jsondata import as_list, without
from ..model.values import Json, SchemaError
from ..tools.tool import Tool
from ..turns.pairing import History
from ..turns.toolbox import Toolbox
from ..wire import codecs
from ..wire.codec import Codec
from ..wire.outgoing import as_offered
from ..wire.requests import NAMING_KEYS, as_request
from .conversation import Conversation
from .files import FileError, Item, Layout, Source
from .loss_check import WouldLose, unreported
from .reader import Record
from .records import is_any_message
from .toolboxes import NOT_READ, toolbox_of
from .traffic import Capture

_STAND_INS = ("unanswered_call", "orphan_reply", "missing_turn")
_GAPS = {Layout.ARRAY: ", "}
_INDENT = re.compile(r"(\r?\n)([ \t]*)\S")


class FixedRecord(NamedTuple):
    """What `fix` makes of one record."""

    items: list[Item]  # To write in its place.
    changes: tuple[Change, ...] = ()
    doubt: str = ""  # Why it is left as it is, though it may have faults.
    unfit: Change | None = None  # Why it is no good in a training set, even when it is mended.
    is_converted: bool = False


def mend_record(record: Record, box: Toolbox | None) -> FixedRecord:
    """Mends a record. One that is not wholly understood, or that would lose something, stays as it is."""
    conversation = record.conversation
    try:
        if conversation and not record.doubt:
            return _mended(record, conversation, box)
    except WouldLose as error:
        record = record._replace(doubt=str(error))
    items = as_it_was(record)  # Those of a log were put together from it, and have no text of their own.
    return FixedRecord(items, doubt=record.doubt, is_converted=bool(conversation and not items[0].text))


def _mended(record: Record, conversation: Conversation, box: Toolbox | None) -> FixedRecord:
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
    return FixedRecord(items, tuple(changes), "", next(_unfit(history, changes), None), conversation.converted)


def _unfit(history: History, changes: list[Change]) -> Iterator[Change]:
    """The errors whose mending writes words that nobody said. `check` would find nothing of them afterwards."""
    for orphan in history.orphan_replies:
        if orphan.repeats and not orphan.is_exact_copy:
            yield Change("duplicate_reply", f"{label(orphan.repeats)} has two results", orphan.entry.index)
    yield from (Change(it.code, "mending it needs a stand-in", it.index) for it in changes if it.code in _STAND_INS)


def _items_for(record: Record, conversation: Conversation, mended: Mended) -> list[Item]:
    """The items to write for a mended conversation."""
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
    return jsondata.escape_surrogates(jsondata.dumps(value, indent, newline))


def _with_messages(record: Record, conversation: Conversation, mended: Mended) -> Iterator[Item]:
    """Puts each message back into its own line's wrapper. The lines that are no messages keep their places."""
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


# A stored conversation and its tools as a request in another API's form.


def convert_record(conversation: Conversation, given: Toolbox | None, codec: Codec) -> tuple[Json, list[Change]]:
    """A conversation and its tools as a request for that API, and the losses.

    A preference pair becomes two whole conversations, under `chosen` and `rejected`.
    """
    history = _history(conversation, conversation.lead_up + conversation.messages, codec)
    box, faults = toolbox_of(conversation, given)
    tools, losses = _tools_for(box, history, codec)
    losses += (Change("tool_dropped", f"left out a tool: {it.message}", -1) for it in faults)
    if len(as_list(conversation.tools)) > len(_readable(box)) + len(faults):
        losses.append(Change("tool_dropped", "left out a tool that the server runs", -1))
    system = conversation.system
    if codec.rules.calls_in_text and box and not history.teaches_tags:
        system = "\n\n".join(filter(None, (system, Toolbox(_readable(box)).prompt())))
    if rejected := conversation.rejected:  # The prompt is converted once, so that both sides have the same ids in it.
        prompt = convert(_history(conversation, rejected.lead_up, codec), codec, system)
        answers = conversation.messages[conversation.split :], rejected.messages
        sides = (_history(conversation, prompt.messages + it, codec) for it in answers)
        converted, other = (convert(it, codec, prompt.system or "") for it in sides)
        losses += prompt.losses + other.losses
    else:
        converted = convert(history, codec, system)
    request = as_request(codec, converted.messages, converted.system, [] if codec.rules.calls_in_text else tools)
    if rejected:
        request = {"chosen": request.pop(codec.rules.messages_key), "rejected": other.messages, **request}
    return with_legal_names(conversation.other_keys, box, codec) | request, losses + converted.losses


def _history(conversation: Conversation, messages: list[Json], codec: Codec) -> History:
    positional = conversation.positional or conversation.ends_in_text
    return History(messages, None, positional, conversation.finish_reason, codec=codec, mixed=True)


def _readable(box: Toolbox | None) -> list[Tool]:
    return [it for it in (box.tools if box else None) or () if it.description != NOT_READ]


def _tools_for(box: Toolbox | None, history: History, codec: Codec) -> tuple[list[Json], list[Change]]:
    tools, losses = _written_tools(box, codec.name)
    if tools or not codec.rules.calls_need_tools:
        return tools, list(losses)
    names = dict.fromkeys(it.name or "invalid_call" for it in history.calls)
    added = "listed the tool {!r} with no parameters, since the API demands tools beside calls"
    tools, renamed = _written_tools(Toolbox(map(Tool, names)), codec.name)
    return tools, [*losses, *(Change("tool_added", added.format(it[:80]), -1) for it in names), *renamed]


@functools.lru_cache(maxsize=8)  # A data set repeats its tools.
def _written_tools(box: Toolbox | None, api: str) -> tuple[list[Json], list[Change]]:
    codec = codecs.named(api)
    kept, losses = [], []
    for tool in _readable(box):
        try:
            codec.write_tools(as_offered([tool], codec))
        except SchemaError as error:
            losses.append(Change("tool_dropped", f"left out a tool: {error}", -1))
        else:
            kept.append(tool)
    offered = as_offered(kept, codec)
    renamed = ((own.name, it.name) for own, it in zip(kept, offered, strict=True) if own.name != it.name)
    losses += (Change("illegal_name", f"renamed the tool {own[:80]!r} to {name!r}", -1) for own, name in renamed)
    return codec.write_tools(offered), losses


# Gives a record's tools the names that its calls were given.


_MAY_BE_TEXT = ("request", "body", *NAMING_KEYS)


def with_legal_names(record: Any, box: Toolbox | None, codec: Codec) -> Any:
    """Spells each tool's name legally in the definitions, the `tool_choice` and the rejected side of a pair."""
    names = {tool.name for tool in (box.tools if box else None) or ()}
    spelt = {name: legal for name in names if (legal := codec.rules.make_legal(name, names)) != name}

    def renamed(value: Any, key: str, names_tools: bool) -> Any:
        if isinstance(value, list):
            return [renamed(it, key, names_tools) for it in value]
        if isinstance(value, dict) and key not in ("properties", "arguments"):
            return {inner: renamed(it, inner, names_tools or inner in NAMING_KEYS) for inner, it in value.items()}
        if isinstance(value, str) and key in _MAY_BE_TEXT and isinstance(held := jsondata.load(value), (dict, list)):
            new = renamed(held, key, names_tools)
            return value if new == held else jsondata.dumps(new)
        return spelt.get(value, value) if names_tools and isinstance(value, str) and "name" in key.lower() else value

    return renamed(record, "", False) if spelt else record


# Writes a file so that it is whole or not there, and no more widely readable than what it was made from.


_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def is_written_over(path: str, output: str | None) -> bool:
    """Whether `output` is the file at `path`, under any name or as standard input."""
    with contextlib.suppress(OSError):  # One of them is not there.
        return output is not None and os.path.samestat(os.stat(output), os.stat(0 if path == "-" else path))
    return False


@contextlib.contextmanager
def replacing(path: str, sources: Iterable[str]) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole, unless another program has changed that meanwhile."""
    target = Path(path).resolve()
    try:
        if target.exists() and not target.is_file():  # A device or a pipe.
            with open(path, "wb") as raw, _packed(path, raw) as stream:
                yield stream
            return
        before = _state_of(target)
        with _hidden_beside(target) as temporary:
            with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as raw:
                with _packed(path, raw) as stream:
                    yield stream
                raw.flush()
                os.fsync(raw.fileno())
            _give_access(temporary, target, sources)
            if _state_of(target) != before:
                raise FileError(path, "it changed while this command ran, so it was not replaced")
            os.replace(temporary, target)
    except OSError as error:
        raise FileError(path, error) from None


def _packed(path: str, raw: IO[bytes]) -> Any:
    return gzip.GzipFile("", "wb", fileobj=raw) if path.lower().endswith(".gz") else contextlib.nullcontext(raw)


def _state_of(path: Path) -> object:
    found = path.stat() if path.exists() else None
    return found and (found.st_ino, found.st_size, found.st_mtime_ns)


@contextlib.contextmanager
def _hidden_beside(target: Path) -> Iterator[Path]:
    """A name for a temporary file, which is removed at the end, also when the process is told to terminate."""
    temporary = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")
    may_handle = threading.current_thread() is threading.main_thread()
    handled = [it for it in _SIGNALS if may_handle and signal.getsignal(it) is signal.SIG_DFL]
    for each in handled:
        signal.signal(each, lambda number, _: sys.exit(128 + number))
    try:
        yield temporary
    finally:
        temporary.unlink(missing_ok=True)
        for each in handled:
            signal.signal(each, signal.SIG_DFL)


def _give_access(written: Path, target: Path, sources: Iterable[str]) -> None:
    """Sets the owner and mode: those of the file that it replaces, or of any new file, less what a source denies to
    others.
    """
    if target.exists():
        old = target.stat()
        mode = stat.S_IMODE(old.st_mode)
        with contextlib.suppress(OSError, AttributeError):  # Only root may give a file away.
            os.chown(written, -1, old.st_gid)
            os.chown(written, old.st_uid, -1)
    else:
        mask = os.umask(0o077)  # It can be read only by setting it.
        os.umask(mask)
        mode = 0o666 & ~mask
    group = written.stat().st_gid
    for source in (os.stat(it) for it in sources if it != "-" and os.path.isfile(it)):
        for_group = source.st_mode & 0o070 if source.st_gid == group else (source.st_mode & 0o007) << 3
        mode &= 0o700 | for_group | source.st_mode & 0o007
    written.chmod(mode)
