"""From a file's values to its conversations."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ..model.errors import ToolcallError
from ..model.plain import as_dict
from ..model.values import Json
from ..turns.toolbox import Toolbox
from ..wire.codecs import is_message
from ..wire.stored import is_whole_response
from .captures import Capture, read_capture, streams_in_sse, with_streams_joined
from .files import FileError, Item, Layout, Source, suffix_of
from .foreign import said
from .logs.found import Found, LoggedRequest, Skipped
from .logs.table import FORMATS, Format, format_of
from .records import Conversation, UnknownForm, is_any_message, of_messages, read_record
from .unread import unread_in

EXPECTED = (
    'expected a list of messages (bare, or under a key such as "messages"), JSON or JSONL of such records, '
    "one message a line, a request and response log, Batch output, an SSE capture, ShareGPT, a LangChain dump, "
    f"a log of {', '.join(it.name for it in FORMATS)}, "
    "or a model's text with a tool call in it"
)
_UNKNOWN_BEFORE_GIVING_UP = 200
_LINES_TO_TELL = 50
_SHORTEST_UNIQUE_ID = 16
_OPEN_LOGS = 256


class NoKnownForm(FileError):
    def __init__(self, path: str, cause: str = f"no conversation found; {EXPECTED}") -> None:
        super().__init__(path, cause)


class Record(NamedTuple):
    """The items that one conversation was read from; or one item that could not be read, with its `problem`."""

    items: list[Item]
    conversation: Conversation | None
    holders: Sequence[Item] = ()  # Where the conversation has an item for each message, those.
    in_log: bool = False  # It comes from one of the log formats, whose file is searched for unread calls as a whole.

    @property
    def goes_on(self) -> bool:
        """Whether later lines may belong to it."""
        return bool(self.conversation and self.conversation.is_log) or any(
            isinstance(it.value, Capture) for it in self.items
        )

    @property
    def problems(self) -> list[Item]:
        return [item for item in self.items if item.problem]

    @property
    def may_lack_a_message(self) -> bool:
        """Whether it has a message a line, and a line that may be one of them could not be read."""
        return bool(self.holders) and any("{" in item.text for item in self.problems)


def read_records(source: Source) -> Iterator[Record]:
    if source.layout is Layout.SSE:
        if not (streams := [_read_item(item) for item in streams_in_sse(source.text)]):
            raise NoKnownForm(source.path)
        for problem in (item for record in streams for item in record.problems):
            raise FileError(source.path, problem.problem)
        yield from streams
        return
    if source.is_piece:
        yield from map(_read_item, with_streams_joined(source.items))
        return
    head = list(itertools.islice(source.items, None if source.text else _LINES_TO_TELL))
    if log := format_of(head):
        yield from _read_log(source, log, [*head, *source.items])
        return
    unknown: list[Item] = []
    items = with_streams_joined(itertools.chain(head, source.items))
    for item in items:
        if _message_in(item.value) is not None and not is_whole_response(item.value):
            yield from _read_loose_messages(source, itertools.chain(unknown, [item], items))
            return
        if _read_item(item).conversation:
            yield from map(_read_item, itertools.chain(unknown, [item], items))
            return
        unknown.append(item)
        if len(unknown) > _UNKNOWN_BEFORE_GIVING_UP:
            break
    yield _read_model_text(source, unknown)


def is_data_set(source: Source) -> bool:
    """Whether it is JSONL that begins with whole conversations, and so is read line by line."""
    head = (
        list(itertools.islice(source.items, _LINES_TO_TELL))
        if source.layout is Layout.LINES and not (source.text or source.is_foreign)
        else []
    )
    return bool(head) and not format_of(head) and _is_whole_conversation(next(with_streams_joined(head[:1])))


def _read_log(source: Source, log: Format, items: list[Item]) -> Iterator[Record]:
    try:
        records = list(map(_as_record, log.read([item for item in items if not item.problem])))
    except ToolcallError as error:
        raise FileError(source.path, f"it cannot be read as a log of {log.name}: {error}") from None
    conversations = [it.conversation for it in records if it.conversation]
    if not any(it.history(None).slots for it in conversations):
        records += map(_as_record, unread_in(items))
    if not records:
        raise NoKnownForm(source.path, f"it is a log of {log.name}, but holds no model's messages")
    yield from (Record([item], None) for item in items if item.problem)
    yield from records


def _as_record(found: Found) -> Record:
    if isinstance(found, Skipped):
        return Record([Item(found.line, "", {"skipped": found.cause}, found.cause)], None)
    if isinstance(found, LoggedRequest):
        record = _read_item(Item(found.line, "", found.record))
    else:
        fields = {"model": found.model, "messages": found.messages, "tools": found.tools}
        record = _read_item(Item(found.line, "", {key: it for key, it in fields.items() if it or key == "messages"}))
    if record.conversation:
        record.conversation.converted = True
        record.conversation.lines = list(getattr(found, "lines", ()))
    return record._replace(in_log=True)


def _read_item(item: Item) -> Record:
    problem = item.problem
    if not problem:
        try:
            if isinstance(item.value, Capture):
                return Record([item, *item.value.skipped], read_capture(item.value, item.line))
            if conversation := read_record(item.value):
                conversation.line = item.line
                return Record([item], conversation)
            problem = "the record holds no conversation"
        except UnknownForm as error:
            problem = str(error)
    return Record([item._replace(problem=problem)], None)


def _message_in(value: Any) -> Json | None:
    """The value itself, or the message that a coding agent's log wraps in it."""
    if is_any_message(value):
        return as_dict(value)
    return value["message"] if is_message(as_dict(value).get("message")) else None


def _read_loose_messages(source: Source, items: Iterable[Item]) -> Iterator[Record]:
    """A whole conversation among them, as where two files were joined, is a record of its own."""
    for _, group in itertools.groupby(items, _is_whole_conversation):
        run = list(group)
        if any(_message_in(item.value) is not None for item in run):
            yield _read_messages(source, run)
        else:
            yield from map(_read_item, run)


def _is_whole_conversation(item: Item) -> bool:
    conversation = _read_item(item).conversation if _message_in(item.value) is None else None
    return conversation is not None and not conversation.is_log


def _read_messages(source: Source, items: list[Item]) -> Record:
    """The items are one conversation. Logs have lines of other kinds too, which are left alone."""
    items = [
        it if it.problem or isinstance(it.value, dict) else it._replace(problem="this is not a message") for it in items
    ]
    held = [(item, message) for item in items if (message := _message_in(item.value)) is not None]
    try:
        conversation = read_record([message for _, message in held])
    except UnknownForm as error:
        raise FileError(source.path, error) from None
    assert conversation
    conversation.line = held[0][0].line
    conversation.lines = [item.line for item, _ in held] if len(held) == len(conversation.messages) else []
    conversation.tools = next((item.value["tools"] for item in items if "tools" in as_dict(item.value)), None)
    return Record(items, conversation, [item for item, _ in held])


def _read_model_text(source: Source, unknown: list[Item]) -> Record:
    """Any file is text, so it counts as a model's output only if it holds a call."""
    text = source.text or "".join(item.gap + item.text for item in unknown)
    may_be_text = suffix_of(source.path) not in (".yaml", ".yml", ".csv", ".md", ".py", ".html")
    turn = Toolbox().parse(text) if may_be_text and len(unknown) <= _UNKNOWN_BEFORE_GIVING_UP else None
    is_json = source.layout is not Layout.TEXT
    if not turn or not turn.attempts or (is_json and (turn.content or '"arguments"' not in text)):
        for item in unknown:
            if (problem := _read_item(item).items[0].problem or "").startswith("message"):
                raise FileError(source.path, f"line {item.line}: {problem}")
        for skipped in unread_in(unknown):
            raise FileError(source.path, f"line {skipped.line}: {skipped.cause}; {EXPECTED}")
        raise NoKnownForm(source.path)
    return Record([], of_messages([said("assistant", text)], 1, positional=True))


def without_repeats(records: Iterable[Record]) -> Iterator[Record]:
    """In a log each request repeats the history, so only a conversation's last request counts."""
    waiting: collections.deque[Record] = collections.deque()
    for record in records:
        later = record.conversation
        if later and later.asked:
            earlier = next((it for it in reversed(waiting) if _continues(later, it.conversation)), None)
            if earlier and earlier.conversation:
                waiting = collections.deque(it for it in waiting if it is not earlier)
                later.originals = (
                    earlier.conversation.with_own_original() if _extends(later, earlier.conversation) else {}
                )
        if waiting or (later and later.asked):
            waiting.append(record)
        else:
            yield record
        if len(waiting) > _OPEN_LOGS:
            yield waiting.popleft()
    yield from waiting


def _continues(later: Conversation, earlier: Conversation | None) -> bool:
    if not earlier or not earlier.asked or earlier.failure or (later.asked or 0) <= earlier.asked:
        return False
    if later.run.get("round", 1) != 1 and later.run.get("id") != earlier.run.get("id"):  # Runs may begin alike.
        return False
    # An agent may change its earlier messages, as by moving a cache mark. A server's ids still show the same calls.
    ids = earlier.call_ids
    return _extends(later, earlier) or (min(map(len, ids), default=0) >= _SHORTEST_UNIQUE_ID and ids <= later.call_ids)


def _extends(later: Conversation, earlier: Conversation) -> bool:
    end = earlier.asked or 0
    return later.messages[end - 1] == earlier.messages[end - 1] and later.messages[:end] == earlier.messages[:end]
