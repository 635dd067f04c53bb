"""What every format provides, and the values that pass between a format and the rest of the package."""

from __future__ import annotations

import abc
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

from ..attempt import Attempt
from ..plain import encodable, sendable, to_json
from ..tools.tool import Tool
from ..values import Json, Usage

CHOICES = ("auto", "any", "none")


class Reading:
    """One model output, out of its format and not yet judged. As on `Attempt`, the defaults are the class's."""

    content = ""
    reasoning = ""
    refusal: str | None = None
    error: str | None = None
    finish_reason: str | None = None  # In OpenAI's words, where it has one.
    usage: Usage | None = None
    rejected: str | None = None  # The text of an attempt that the server itself refused to pass on as a call.
    rejected_is_quoted = False  # That text is the server's account of the attempt, not the attempt itself.
    unsealed: Attempt | None = None  # A last call that looks whole even if the output was cut inside it.
    unfinished = False  # An SDK's snapshot of a stream that never ended.
    offered: frozenset[str] = frozenset()  # Set by the pipeline: the names that go back as they are.
    rewritten = False  # Calls were taken out of the content, so the echo must carry the content anew.

    def __init__(self, message: Any, attempts: list[Attempt]) -> None:
        self.message = message  # What the format's `echo` takes.
        self.attempts = attempts


class Outgoing(NamedTuple):
    """A call to write into an assistant message."""

    slot: int | None  # Its place in the original message, or None if it has none.
    id: str  # Empty where the format pairs by position.
    name: str
    args: Json
    text: str | None = None  # The arguments as written, if they can go back as they are.
    custom: bool = False

    @property
    def arguments(self) -> str:
        return encodable(to_json(self.args) if self.text is None else self.text)


@dataclass
class Entry:
    """One step of a history: a model's output, one tool result, or anything else."""

    kind: Literal["model", "result", "other"]
    index: int  # Of the message that it is in, or begins in.
    role: str
    body: Any  # For "model", what `read` takes. Otherwise the message, or its part.
    text: str = ""
    id: str = ""
    name: str = ""
    failed: bool = False
    messages: list[Json] = field(default_factory=list)  # The messages that it was taken from.


class Listener(Protocol):
    """Where an assembler reports what arrives."""

    def on_text(self, text: str) -> None: ...
    def on_reasoning(self, text: str) -> None: ...
    def on_call(self, name: str, call_id: str | None) -> None: ...
    def offers(self, name: str) -> bool: ...


class Assembler(abc.ABC):
    """Joins a stream's chunks into the response that the API would have sent whole."""

    def __init__(self, listener: Listener) -> None:
        self.listener = listener
        self.size = 0  # Characters kept so far.

    def count(self, kept: Any) -> None:
        """Add a value that is not text to `size`."""
        self.size += len(str(sendable(kept)))

    @abc.abstractmethod
    def feed(self, chunk: Json) -> None: ...

    @abc.abstractmethod
    def open_arguments(self) -> Any:
        """The latest call's arguments so far, as text or as an object; None before the first call."""

    @abc.abstractmethod
    def response(self, cut_off: bool) -> Json:
        """`cut_off`: the caller knows of no proper end, beyond what the chunks said."""


class Format(abc.ABC):
    name: ClassVar[str]
    legal_name: ClassVar[re.Pattern[str]] = re.compile(r"[A-Za-z0-9_-]{1,64}")
    name_rule: ClassVar[str] = "1 to 64 letters, digits, underscores and hyphens"
    needs_ids: ClassVar[bool] = True
    ids_unique_in_history: ClassVar[bool] = False
    results_follow_calls: ClassVar[bool] = True  # Nothing may stand between a call and its result.
    results_in_one_message: ClassVar[bool] = False
    arguments_are_text: ClassVar[bool] = True
    finish_reasons: ClassVar[dict[str, str]] = {}

    # Requests.

    def read_tools(self, definition: Json) -> list[Tool] | None:
        """The tools in `definition`, or None if it is not in this format."""
        return None

    @abc.abstractmethod
    def write_tools(self, tools: Sequence[Tool]) -> list[Json]: ...

    @abc.abstractmethod
    def tool_choice(self, choice: str | Tool) -> Any: ...

    # Responses.

    @abc.abstractmethod
    def recognises(self, output: Json) -> bool: ...

    @abc.abstractmethod
    def read(self, output: Any) -> Reading: ...

    @abc.abstractmethod
    def assembler_for(self, chunk: Json, listener: Listener) -> Assembler | None:
        """An assembler, if `chunk` is from this format's stream."""

    # Messages to send back.

    @abc.abstractmethod
    def echo(self, message: Any, calls: Sequence[Outgoing], content: str | None) -> list[Json]:
        """The model's `message` with exactly these calls, and with `content` as its text unless that is None."""

    @abc.abstractmethod
    def result(self, call: Outgoing, content: str, failed: bool) -> Json:
        """One result: a message, or a part of one."""

    def group(self, results: list[Json], original: Json | None = None, rest: Any = None) -> list[Json]:
        """The messages that carry one turn's results. `rest` is what else their `original` message held."""
        return results

    def user_message(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def legal_id(self, call_id: str) -> str:
        return encodable(call_id)

    def make_legal(self, name: str) -> str:
        if self.legal_name.fullmatch(name):
            return name
        legal = re.sub(r"[^A-Za-z0-9_-]+", "_", name[:200]).strip("_")[:63] or "invalid_call"
        return legal if self.legal_name.fullmatch(legal) else "_" + legal

    # Histories.

    @abc.abstractmethod
    def claims(self, message: Json) -> bool:
        """Whether `message` bears a mark of this format."""

    @abc.abstractmethod
    def entries(self, messages: Sequence[Json]) -> Iterator[Entry]: ...

    @abc.abstractmethod
    def readdress(self, result: Json, call: Outgoing) -> Json:
        """A recorded result, as the answer to `call`."""

    def patch(self, entry: Entry, calls: Sequence[Outgoing], content: str | None) -> list[Json]:
        """As `echo`, for a recorded message, whose other keys all stay."""
        return self.echo(entry.body, calls, content)

    def rest_as_message(self, entry: Entry) -> Json:
        """An "other" entry as a message of its own."""
        return entry.messages[0]

    def has_empty_call_list(self, body: Any) -> bool:
        return False

    @abc.abstractmethod
    def messages_in(self, response: Json) -> list[Json]:
        """What a recorded response adds to a history."""

    @abc.abstractmethod
    def with_messages(self, response: Json, messages: list[Json]) -> Json:
        """A copy of the response that holds `messages` instead."""


def by_slot(calls: Sequence[Outgoing]) -> dict[int | None, list[Outgoing]]:
    grouped: dict[int | None, list[Outgoing]] = {}
    for call in calls:
        grouped.setdefault(call.slot, []).append(call)
    return grouped
