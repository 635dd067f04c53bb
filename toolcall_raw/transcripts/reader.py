"""From a file's items to its `Record`s, each with one conversation or the reason why it has none.

`read_records` tells what kind of file it is: SSE, a known log, one message a line, a data set, or a model's text. Each
record is then searched for calls that were not read. `without_repeats`, at the end, leaves each call of a request log
in one conversation only.
"""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ..history.fix import Change
from ..model.jsondata import as_dict, shorten
from ..model.message import CallPart
from ..model.values import Json, ToolcallError
from ..turns.pairing import History
from ..turns.toolbox import Toolbox
from ..wire.codecs import is_message
from ..wire.stored import is_whole_response
from . import agent_logs, stored_runs, traces, traffic
from .conversation import (
    SHORTEST_UNIQUE_ID,
    BadMessage,
    Conversation,
    LogItem,
    PlainRecord,
    Skipped,
    UnknownForm,
    goes_on_from,
    of_messages,
)
from .files import FileError, Item, Layout, Source, suffix_of
from .frameworks import said
from .loss_check import unreported
from .records import FORMS, SETS, is_any_message, read_record
from .traffic import Capture, read_capture, streams_in_sse, with_streams_joined
from .unread_calls import CallsRead, as_compared

# The table of log formats.


class LogFormat(NamedTuple):
    name: str
    is_own: Callable[[Any], bool]  # Whether one of a file's values shows that it is in this format.
    read: Callable[[Sequence[Item]], Iterator[LogItem]]


FORMATS = [
    LogFormat("Claude Code", agent_logs.is_claude_code, agent_logs.read_claude_code),
    LogFormat("Codex", agent_logs.is_codex, agent_logs.read_codex),
    LogFormat("Gemini CLI", agent_logs.is_gemini_cli, agent_logs.read_gemini_cli),
    LogFormat("OpenTelemetry", traces.is_span, traces.read_spans),
    LogFormat("Langfuse", traces.is_langfuse, traces.read_langfuse),
    LogFormat("HAR", traffic.is_har, traffic.read_har),
    LogFormat("VCR", traffic.is_cassette, traffic.read_cassette),
    LogFormat("pi", agent_logs.is_pi_session, agent_logs.read_pi_session),
    LogFormat("ATIF", stored_runs.is_atif, stored_runs.each_run(stored_runs.is_atif, stored_runs.read_atif)),
    LogFormat(
        "Inspect",
        stored_runs.is_inspect_log,
        stored_runs.each_run(stored_runs.is_inspect_log, stored_runs.read_inspect_log),
    ),
    LogFormat("Google's ADK", stored_runs.is_adk, stored_runs.read_adk),
    LogFormat("tau2", stored_runs.is_tau2, stored_runs.read_tau2),
]


def format_of(items: Sequence[Item]) -> LogFormat | None:
    return next((it for it in FORMATS if any(it.is_own(item.value) for item in items)), None)


# Records.


EXPECTED = (
    'expected a list of messages (bare, or under a key such as "messages"), JSON or JSONL of such records, '
    "one message a line, a request and response log, Batch output, an SSE capture, "
    f"the form of {', '.join(dict.fromkeys(str(it[0]) for it in (*FORMS, *SETS, *FORMATS)))}, "
    "or a model's text with a tool call in it"
)
_UNKNOWN_BEFORE_GIVING_UP = 200
_LINES_TO_TELL = 50


class NoKnownForm(FileError):
    def __init__(self, path: str, cause: str = f"no conversation found; {EXPECTED}") -> None:
        super().__init__(path, cause)


class Record(NamedTuple):
    """The items that one conversation was read from; or one item that could not be read, with its `problem`."""

    items: list[Item]
    conversation: Conversation | None
    holders: Sequence[Item] = ()  # Where the conversation has an item for each message, those.
    unread: Sequence[Skipped] = ()  # What looks like a call in it, and was not read.
    doubt: str = ""  # Why it may hold a call or a result that was not read. `fix` and `convert` then leave it alone.
    is_in_doubtful_log: bool = False  # An earlier record holds the items of its whole file, and the doubt.
    left_in_log: Callable[[], list[Change]] = list  # The first of a log's records names what none of them holds.

    @property
    def goes_on(self) -> bool:
        """Whether later lines may belong to it."""
        is_stream = any(isinstance(it.value, Capture) for it in self.items)
        return is_stream or bool(self.conversation and self.conversation.is_log)

    @property
    def problems(self) -> list[Item]:
        return [item for item in self.items if item.problem]


def _searched(record: Record, read: CallsRead, is_one: bool = False) -> Record:
    """Adds the record's `unread` and its `doubt`. `is_one`: its items are the lines of one conversation or log."""
    conversation, unread, doubts = record.conversation, [], []
    for item in record.items:
        value = conversation.as_read if conversation and conversation.as_read and not is_one else item.value
        cause = None if isinstance(value, Capture) else read.why_unread(item.text if value is None else value)
        if item.problem and (cause or (is_one and "{" in item.text)):
            doubts.append(item.problem)
        elif cause:
            unread.append(Skipped(cause, item.line))
    doubts += (it.cause for it in unread)
    doubts += _unknown_roles(conversation) if conversation and not conversation.is_plain else ()
    return record._replace(unread=unread, doubt=doubts[0]) if doubts else record


def _unknown_roles(conversation: Conversation) -> list[str]:
    roles = [(it.place, it.spelling) for it in conversation.stored.odd_roles if not it.meant]
    for place, message in enumerate(conversation.messages):
        role = message.get("role", "")
        if not isinstance(role, str) and (role is not None or "type" not in message):
            roles.append((place, str(role)))
    return [f"message {place} has the role {shorten(role, 40)!r}, which is not known" for place, role in roles]


def read_records(source: Source) -> Iterator[Record]:
    """Yields the file's records, or raises `FileError` if it is in no known form."""
    if source.layout is Layout.SSE:
        if not (streams := [_read_whole(item) for item in streams_in_sse(source.text)]):
            raise NoKnownForm(source.path)
        for problem in (item for record in streams for item in record.problems):
            raise FileError(source.path, problem.problem)
        yield from streams
        return
    if source.is_piece:
        yield from map(_read_whole, with_streams_joined(source.items))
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
            yield from map(_read_whole, itertools.chain(unknown, [item], items))
            return
        unknown.append(item)
        if len(unknown) > _UNKNOWN_BEFORE_GIVING_UP:
            break
    yield _read_model_text(source, unknown)


def is_data_set(source: Source) -> bool:
    """Whether it is JSONL that begins with whole conversations, and so is read line by line."""
    is_jsonl = source.layout is Layout.LINES and not (source.text or source.is_foreign)
    head = list(itertools.islice(source.items, _LINES_TO_TELL)) if is_jsonl else []
    return bool(head) and not format_of(head) and _is_whole_conversation(next(with_streams_joined(head[:1])))


def _read_log(source: Source, log: LogFormat, items: list[Item]) -> Iterator[Record]:
    """Reads a known log. Its lines repeat one another, so it is searched for unread calls as a whole."""
    try:
        found = list(log.read([item for item in items if not item.problem]))
        records = [record for it in found if (record := _as_record(it))]
    except ToolcallError as error:
        raise FileError(source.path, f"it cannot be read as a log of {log.name}: {error}") from None
    unpacked = [Item(it.line, "", it.record) for it in found if isinstance(it, PlainRecord)]
    read = CallsRead([it.conversation for it in records if it.conversation], is_log=True)
    whole = _searched(Record(items, None), read, is_one=True)
    whole = whole if whole.doubt else _searched(Record(unpacked, None), read)._replace(items=items)
    if not records and not whole.unread:
        raise NoKnownForm(source.path, f"it is a log of {log.name}, but holds no model's messages")
    yield from [whole] if whole.doubt else (Record([item], None) for item in whole.problems)
    left = functools.partial(unreported, items, [it.items[0].value for it in records])
    for place, record in enumerate(records):
        yield record._replace(is_in_doubtful_log=bool(whole.doubt), left_in_log=list if place else left)


def _as_record(found: LogItem) -> Record | None:
    """Makes a record of what a log's reader yielded. None for an empty thread."""
    if isinstance(found, Skipped):
        return Record([Item(found.line, "", {"skipped": found.cause}, found.cause)], None, doubt=found.cause)
    if isinstance(found, PlainRecord):
        record = _read_item(Item(found.line, "", found.record))
    elif placed := found.placed:
        model = next((it.model for it in reversed(placed) if it.model), "")
        fields = {"model": model, "messages": [it.message for it in placed], "tools": found.tools}
        record = _read_item(Item(placed[0].line, "", {key: it for key, it in fields.items() if it}))
        if conversation := record.conversation:
            placed = [placed[it] for it in conversation.origins] or placed
            conversation.lines = [it.line for it in placed]
            conversation.models = {index: it.model for index, it in enumerate(placed)}
    else:
        return None
    if not record.conversation:
        return _searched(record, CallsRead([]))
    record.conversation.converted = True
    return record._replace(doubt=next(iter(_unknown_roles(record.conversation)), ""))


def _read_whole(item: Item) -> Record:
    record = _read_item(item)
    return _searched(record, CallsRead([record.conversation] if record.conversation else []))


def _read_item(item: Item) -> Record:
    """The item's record. If it holds no conversation that can be read, the item gets a `problem` that says why."""
    try:
        return Record([item], None) if item.problem else _record_in(item)
    except UnknownForm as error:
        return Record([item._replace(problem=str(error))], None)


def _record_in(item: Item) -> Record:
    if isinstance(item.value, Capture):
        return Record([item, *item.value.skipped], read_capture(item.value, item.line))
    if not (conversation := read_record(item.value)):
        raise UnknownForm("the record holds no conversation")
    conversation.line = item.line
    return Record([item], conversation)


def _message_in(value: Any) -> Json | None:
    """The value itself, or the message that a coding agent's log wraps in it."""
    if is_any_message(value):
        return as_dict(value)
    return value["message"] if is_message(as_dict(value).get("message")) else None


def _read_loose_messages(source: Source, items: Iterable[Item]) -> Iterator[Record]:
    """Reads a file with one message a line. A whole conversation among them, as where files were joined, is its own
    record.
    """
    for _, group in itertools.groupby(items, _is_whole_conversation):
        run = list(group)
        if any(_message_in(item.value) is not None for item in run):
            yield _read_messages(source, run)
        else:
            yield from map(_read_whole, run)


def _is_whole_conversation(item: Item) -> bool:
    conversation = _read_item(item).conversation if _message_in(item.value) is None else None
    return conversation is not None and not conversation.is_log


def _read_messages(source: Source, items: list[Item]) -> Record:
    """Reads the items as one conversation. Logs have lines of other kinds too, which are left alone."""
    problem = "this is not a message"
    items = [it if it.problem or isinstance(it.value, dict) else it._replace(problem=problem) for it in items]
    held = [(item, message) for item in items if (message := _message_in(item.value)) is not None]
    try:
        conversation = read_record([message for _, message in held])
    except UnknownForm as error:
        raise FileError(source.path, error) from None
    assert conversation
    conversation.line = held[0][0].line
    conversation.lines = [held[place][0].line for place in conversation.origins or range(len(held))]
    conversation.tools = next((item.value["tools"] for item in items if "tools" in as_dict(item.value)), None)
    record = Record(items, conversation, [item for item, _ in held])
    read = CallsRead([conversation], also=[message for _, message in held] if conversation.as_read else ())
    return _searched(record, read, is_one=True)


def _read_model_text(source: Source, unknown: list[Item]) -> Record:
    """Reads the file as one model's output. Any file is text, so that counts only if it holds a call."""
    text = source.text or "".join(item.gap + item.text for item in unknown)
    may_be_text = suffix_of(source.path) not in (".yaml", ".yml", ".csv", ".tsv", ".md", ".py", ".html")
    turn = Toolbox().parse(text) if may_be_text and len(unknown) <= _UNKNOWN_BEFORE_GIVING_UP else None
    is_json = source.layout is not Layout.TEXT
    if not turn or not turn.attempts or (is_json and (turn.content or '"arguments"' not in text)):
        for item in unknown:
            try:
                _record_in(item)
            except UnknownForm as error:
                if isinstance(error, BadMessage):
                    raise FileError(source.path, f"line {item.line}: {error}") from None
        for item in unknown:
            if cause := CallsRead([]).why_unread(item.value):
                raise FileError(source.path, f"line {item.line}: {cause}; {EXPECTED}")
        raise NoKnownForm(source.path)
    return Record([], of_messages([said("assistant", text)], 1, positional=True))


# In a request log each request repeats the history. This leaves each call in one conversation only.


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
    return goes_on_from(later.messages, earlier.messages, earlier.asked or 0)


def _has_calls(messages: list[Json]) -> bool:
    """Whether the messages hold a call, in the API's own field or as text."""
    return bool(History(messages, None).calls)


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
    """The keys by which a call and its echo can be matched: its id, and its name with its arguments."""
    key = call.name, None if by_name_alone else as_compared(call.arguments)
    return {call.id or key, key}
