"""From a file's values to its conversations."""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..toolbox import Toolbox
from ..values import Json
from ..wire import formats
from ..wire.fields import as_dict, as_text
from .files import FileError, Item, Layout, Source, suffix_of
from .records import Conversation, UnknownForm, assemble, is_any_message, is_message, read_record

EXPECTED = (
    'expected a list of messages (bare, or under a key such as "messages"), JSON or JSONL of such records, '
    "one message a line, a request and response log, Batch output, an SSE capture, ShareGPT, a LangChain dump, "
    "or a model's text with a tool call in it"
)
_UNKNOWN_BEFORE_GIVING_UP = 200
_OPEN_LOGS = 64
_STREAM_END = re.compile(r'^data: ?(?:\[DONE\]|\{\s*"type": ?"(?:message_stop|response\.completed)".*)', re.MULTILINE)


class NoKnownForm(FileError):
    def __init__(self, path: str) -> None:
        super().__init__(path, f"no conversation found; {EXPECTED}")


class Record(NamedTuple):
    """The items that one conversation was read from; or one item that could not be read, with its `problem`."""

    items: list[Item]
    conversation: Conversation | None
    one_message_each: bool = False

    @property
    def problems(self) -> list[Item]:
        return [item for item in self.items if item.problem]


def read_records(source: Source) -> Iterator[Record]:
    if source.layout is Layout.SSE:
        yield from _read_streams(source)
        return
    unknown: list[Item] = []
    for item in source.items:
        rest = itertools.chain(unknown, [item], source.items)
        if _is_chunk(item.value):
            items = list(rest)
            yield Record(
                [it for it in items if it.problem],
                _of_response(source, [it.value for it in items if isinstance(it.value, dict)], item.line),
            )
            return
        if _message_in(item.value) is not None and "stop_reason" not in item.value and "done" not in item.value:
            yield from _read_loose_messages(source, rest)
            return
        record = _read_item(item)
        if record.conversation:
            yield from map(_read_item, unknown)
            yield record
            yield from map(_read_item, source.items)
            return
        unknown.append(item)
        if len(unknown) > _UNKNOWN_BEFORE_GIVING_UP:
            break
    yield _read_model_text(source, unknown)


def _read_item(item: Item) -> Record:
    problem = item.problem
    if not problem:
        try:
            if conversation := read_record(item.value):
                conversation.line = item.line
                return Record([item], conversation)
            problem = "the record holds no conversation"
        except UnknownForm as error:
            problem = str(error)
    return Record([item._replace(problem=problem)], None)


def _is_chunk(value: Any) -> bool:
    chunk = as_dict(value)
    kind = as_text(chunk.get("type"))
    return (
        chunk.get("object") == "chat.completion.chunk"
        or chunk.get("done") is False
        or kind in ("message_start", "response.created")
    )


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
    return Record(items, conversation, one_message_each=True)


def _read_streams(source: Source) -> Iterator[Record]:
    text, start, line = source.text, 0, 1
    for end in [*(match.end() for match in _STREAM_END.finditer(text)), len(text)]:
        part = text[start:end]
        if "{" in part:
            first_line = line + part.count("\n", 0, len(part) - len(part.lstrip()))
            yield Record([], _of_response(source, [part.encode()], first_line))
        start, line = end, line + part.count("\n")
    if "{" not in text:
        raise NoKnownForm(source.path)


def _of_response(source: Source, chunks: list[Any], line: int) -> Conversation:
    response, failure = assemble(chunks)
    format = response and formats.find_format(response)
    messages = format.messages_in(response) if response and format else []
    if not response or not format or (messages and not any(map(is_message, messages))):
        raise FileError(source.path, f"the stream on line {line} holds no model output: {failure or 'it is empty'}")
    finish_reason = format.read(response).finish_reason or "aborted"
    return _of_messages(messages, line, finish_reason=finish_reason, failure=failure)


def _of_messages(messages: list[Json], line: int, **more: Any) -> Conversation:
    return Conversation(messages, lambda mended, _: {"messages": mended}, line=line, converted=True, **more)


def _read_model_text(source: Source, unknown: list[Item]) -> Record:
    """Any file is text, so it counts as a model's output only if it holds a call."""
    text = source.text or "".join(item.text for item in unknown)
    may_be_text = suffix_of(source.path) not in (".yaml", ".yml", ".csv", ".md", ".py", ".html")
    turn = Toolbox().parse(text) if may_be_text and len(unknown) <= _UNKNOWN_BEFORE_GIVING_UP else None
    is_json = source.layout is not Layout.TEXT
    if not turn or not turn.attempts or (is_json and (turn.content or '"arguments"' not in text)):
        for item in unknown:
            if (problem := _read_item(item).items[0].problem or "").startswith("message"):
                raise FileError(source.path, f"line {item.line}: {problem}")
        raise NoKnownForm(source.path)
    return Record([], _of_messages([{"role": "assistant", "content": text}], 1, positional=True))


def without_repeats(records: Iterable[Record]) -> Iterator[Record]:
    """In a log each request repeats the history, so only a conversation's last request counts."""
    waiting: collections.deque[Record] = collections.deque()
    for record in records:
        later = record.conversation
        if later and later.asked:
            earlier = next((it for it in reversed(waiting) if _continues(later, it.conversation)), None)
            waiting = collections.deque(it for it in waiting if it is not earlier)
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
    return (
        later.messages[earlier.asked - 1] == earlier.messages[earlier.asked - 1]
        and later.messages[: earlier.asked] == earlier.messages[: earlier.asked]
    )
