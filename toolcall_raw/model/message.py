"""`Message` and its parts: the one form in which a message passes between the layers, whatever API it came from.

A codec in `wire/` decodes an API's dict into a `Message`, and encodes one back. A part's `native` is the vendor's own
object that it was read from. The codec writes the part as a patched copy of that object, so a signature or any unknown
key goes back unchanged. Only `wire/` looks inside it.

The values that travel with a message are here too: `Fault` (why a call cannot run), `CheckedCall` (the verdict on one)
and `RequestRules` (what the request allowed).
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from . import jsondata
from .jsondata import as_text, fingerprint
from .values import Call, InvalidCall, Json, Repair, RepairError, Usage

# Faults. Any layer may find one, and `judge/explain.py` puts it into words for the model.


class Fault(NamedTuple):
    """Why a call cannot run. `reason` is a stable code, and `position` the place in its text to show the model."""

    reason: str
    message: str
    position: int = 0
    details: tuple[str, ...] = ()  # One for each thing that is wrong, where there may be several.
    parameters: tuple[str, ...] = ()  # Those that do not fit the schema.
    of_syntax: bool = False  # Nothing is wrong but that its text has no certain reading.

    def before(self, later: Fault) -> Fault:
        """Combines two faults of one call. The first is reported, but it no longer counts as one of syntax alone."""
        return self._replace(of_syntax=False) if self.of_syntax and not later.of_syntax else self

    @property
    def summary(self) -> str:
        """On one line, for a person."""
        return self.message.removesuffix(".") + (": " + "; ".join(self.details) if self.details else "")


NOT_RUN = r"Error: (?:a tool call|the call to .{1,81}?) was not run: "  # How each of our error replies begins.
IN_THIS_FORM = "Send it again in this form, with your values in place of …:"

CUT_OFF = Fault("truncated", "it was cut off before its end", -1)
TOO_DEEP = Fault("too_large", "it is nested too deeply")
TOO_SLOW = Fault("too_large", "a value takes too long to check against its pattern, so it most likely does not match")
REJECTED = Fault("rejected_by_server", "the server could not read it as a call to one of the tools")
COPIED = Fault("copied", "it stands word for word in an earlier message, so it may be only a quotation")
MADE_UP = Fault(
    "after_invented_turn", "it follows a result or a user's reply that you wrote yourself, and that is not real"
)
QUOTED = Fault(
    "quoted", "it is quoted, fenced or indented, like an example. To make the call, write it on a plain line"
)
UNTAGGED = Fault("untagged", "it stands among other text, like an example. To make the call, write it and nothing else")
IN_REASONING = Fault(
    "in_reasoning", "it was written inside your reasoning. To make the call, write it after the reasoning"
)
UNKNOWN_FORM = Fault("malformed", "it is not written in a form that can be read")
NO_START = Fault("malformed", "its start tag is missing")
STRAY_ARGUMENTS = Fault("ambiguous", "its arguments came apart from it; put them inside the call")
TWO_VERSIONS = Fault("ambiguous", "its arguments came in several different versions or pieces; send them once, whole")


def fault_of(error: RepairError) -> Fault:
    return Fault(error.reason, error.message, error.position, of_syntax=True)


def too_long(limit: int) -> Fault:
    return Fault("too_large", f"it is longer than the limit of {limit:,} characters")


# The message and its parts.


UNREADABLE = "_unreadable_arguments"  # Marks a stored call that must never run.


class Text(NamedTuple):
    text: str
    native: Json | None = None
    own: bool = False  # It has the server's id, by which reasoning may be bound to it.


class Refusal(NamedTuple):
    text: str
    native: Json | None = None


class Reasoning(NamedTuple):
    text: str
    native: Json | None = None
    bound: bool = False  # The server takes it back only before the part that it came with.


class Opaque(NamedTuple):
    """What only one vendor understands, such as a compaction block or the work of a tool that the server ran."""

    native: Any
    known: bool = True  # Its type is in our tables, so it is sure not to wait for an answer from the app.
    id: str = ""  # Of a call that the server runs.
    answers: str = ""  # The id of such a call, if this is its result and cannot be sent without it.


class Attachment(NamedTuple):
    """An image or a PDF. It has `data` in base64, or a `url`, or neither if only its own API can find it."""

    mime_type: str
    data: str
    url: str = ""
    native: Json | None = None
    place: int | str = 0  # Tells it from an equal one, where an API wants each to have a name of its own.


class Kind(enum.Enum):
    FUNCTION = enum.auto()
    LEGACY = enum.auto()  # OpenAI's `function_call`, which has no id.
    CUSTOM = enum.auto()  # Its arguments are free text.
    BUILT_IN = enum.auto()  # The vendor defines it, and the app runs it.


class Placement(enum.Enum):
    """How sure it is that the model meant a call that stands in its text."""

    TAGGED = enum.auto()  # In unquoted tags.
    IN_SENTENCE = enum.auto()  # The same, but they open in the middle of a sentence.
    WHOLE_REPLY = enum.auto()  # With no start tag, and nothing else.
    DOUBTFUL = enum.auto()  # It may be a part of an answer.


class TextForm(NamedTuple):
    """How a call stood in the model's text."""

    dialect: str
    raw: str | None = None  # Its source, where that is not `arguments` itself.
    repairs: tuple[Repair, ...] = ()
    decoded: bool = False  # `arguments` is a decoded value, within the limits.
    beside: Json | None = None  # Keys that stood next to the name and the arguments.
    untyped: frozenset[str] = frozenset()  # Parameters written as raw text, which only the schema can type.
    holds_tag: bool = False  # A raw value holds one of its dialect's tags, so it may have swallowed a parameter.
    placement: Placement = Placement.TAGGED


class CallPart(NamedTuple):
    """A call as it was made, not yet judged. `arguments` is text or a decoded value, as it came."""

    name: str
    arguments: Any
    id: str = ""
    native: Json | None = None
    kind: Kind = Kind.FUNCTION
    fault: Fault | None = None
    namespace: str = ""
    open: bool = False  # Its API says when a call has ended, and has not said so of this one.
    outside_call_field: bool = False  # It stands outside its API's place for calls, where it may be only a copy.
    deferred: bool = False  # The conversation may go on before it is answered.
    unknown_fields: Json | None = None  # Unknown fields of a call that has no arguments, which may be hiding them.
    text_form: TextForm | None = None

    @property
    def source(self) -> str:
        """The call as the model wrote it, as far as we can know. Empty for a value that has no JSON form."""
        if self.text_form and self.text_form.raw is not None:
            return self.text_form.raw
        if self.arguments is None or isinstance(self.arguments, str):
            return self.arguments or ""
        try:
            return jsondata.dumps(self.arguments)
        except (TypeError, ValueError, RecursionError):
            return ""

    @property
    def placement(self) -> Placement | None:
        """None for a call in the API's own field."""
        return self.text_form.placement if self.text_form else None

    def refused(self, fault: Fault) -> CallPart:
        """The call with a fault, so that it cannot run. An earlier fault stays."""
        return self._replace(fault=self.fault.before(fault) if self.fault else fault)


class Cut(NamedTuple):
    """How to take the calls out of a text and leave all else as written: keep it up to `start`, and add `rest`.

    For "Hi <tool>…</tool> bye", `start` is 2 and `rest` is what is left after "Hi".
    """

    start: int
    rest: str
    drops_made_up: bool = False  # A result or a user's turn that the model wrote itself goes too.

    def of(self, piece: str, offset: int = 0) -> str:
        """Applies the cut to one piece of the text, such as a stream's chunk, which begins at that offset."""
        if offset + len(piece) <= self.start:
            return piece
        return piece[: self.start - offset] + self.rest if offset <= self.start else ""


class Reply(NamedTuple):
    """A tool's result, as the model gets it."""

    text: str
    id: str = ""
    name: str = ""
    native: Json | None = None
    failed: bool = False
    running: bool = False  # More results of the same call may follow.
    call: CallPart | None = None  # The call to address it to. Without one, `native` goes out as it is.
    value: Any = None  # The result as plain data, for a built-in tool whose reply has fields of its own.
    media: tuple[Attachment, ...] = ()


Part = Text | Refusal | Reasoning | Opaque | Attachment | CallPart | Reply


class End(enum.Enum):
    """How an output ended."""

    STOP = enum.auto()
    CALLS = enum.auto()  # The server says that the model made a call.
    PAUSE = enum.auto()  # The server goes on once the message is sent back.
    UNFINISHED = enum.auto()  # It has not said yet, or never did.
    LENGTH = enum.auto()
    FILTER = enum.auto()
    FAILURE = enum.auto()
    CUT = enum.auto()  # Any other reason, known or not.
    CALLS_REJECTED = enum.auto()  # The calls that are there must not run.
    CALL_WITHHELD = enum.auto()  # The server kept a call back, and `detail` is its account of that.
    TEXT_RETURNED = enum.auto()  # The server could not read a call, and `detail` is what the model wrote.


_SOUND_ENDS = (End.STOP, End.CALLS, End.PAUSE)


class Ending(NamedTuple):
    """How an output ended, as the server told it."""

    end: End = End.STOP
    reason: str | None = None  # In OpenAI's words where it has one, and otherwise in the server's.
    detail: str = ""
    error: str | None = None
    fault: Fault | None = None  # Of the whole output, so that no call in it survives.

    @property
    def is_sound(self) -> bool:
        """Whether the output is known to have ended well. All else counts as cut off."""
        return self.end in _SOUND_ENDS


ENDED_WELL = Ending()


class Message(NamedTuple):
    """`role` is "system", "user", "assistant" or "tool", or any other as it was written."""

    role: str
    parts: tuple[Part, ...]
    api: str = ""
    native: Json | None = None
    ending: Ending = ENDED_WELL
    usage: Usage | None = None

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.parts if type(part) is Text])

    @property
    def reasoning(self) -> str:
        return "\n".join([part.text for part in self.parts if type(part) is Reasoning and part.text])

    @property
    def calls(self) -> list[CallPart]:
        return [part for part in self.parts if type(part) is CallPart]

    @property
    def parts_in_place(self) -> list[Part]:
        """Its parts, without the calls that stand outside its API's place for them."""
        return [part for part in self.parts if not (type(part) is CallPart and part.outside_call_field)]

    @property
    def is_from_server(self) -> bool:
        """False for a model's bare text, which no server has looked into for calls."""
        return self.api != "text"

    def with_calls(self, calls: Iterable[CallPart]) -> Message:
        """Replaces the calls in the API's own field, in order, by these."""
        remaining = iter(calls)
        parts = (next(remaining, it) if type(it) is CallPart and not it.outside_call_field else it for it in self.parts)
        return self._replace(parts=tuple(parts))

    def with_calls_at(self, placed: Iterable[tuple[int, CallPart]]) -> Message:
        """Replaces all calls. Each new one comes with the number of the old one whose place it takes.

        Several may take one place, and those with a number past the last are added at the end.
        """
        by_place: dict[int, list[CallPart]] = {}
        for place, call in placed:
            by_place.setdefault(place, []).append(call)
        parts: list[Part] = []
        places = itertools.count()
        for part in self.parts:
            parts += by_place.pop(next(places), ()) if isinstance(part, CallPart) else [part]
        return self._replace(parts=(*parts, *(call for calls in by_place.values() for call in calls)))

    def with_text(self, text: str) -> Message:
        """Replaces the text. It goes into the first text part. The others stay, empty, since one may be signed."""
        parts = list(self.parts)
        for place, part in enumerate(parts):
            if isinstance(part, Text):
                parts[place], text = part._replace(text=text), ""
        if text:
            parts.insert(next((at for at, it in enumerate(parts) if isinstance(it, CallPart)), len(parts)), Text(text))
        return self._replace(parts=tuple(parts))


def is_blank(arguments: Any) -> bool:
    """Whether arguments are missing: None, "" or "null"."""
    return arguments is None or (isinstance(arguments, str) and arguments.strip() in ("", "null"))


def is_empty(arguments: Any) -> bool:
    """Blank, or nothing but braces: what servers send in place of arguments that are still to come."""
    if isinstance(arguments, str):
        return arguments.strip(' \t\r\n{}"') in ("", "null")
    return arguments is None or arguments == {}


def is_marked(arguments: Any) -> bool:
    """Whether decoded arguments bear the `UNREADABLE` mark. A custom tool's input starts with it."""
    if not isinstance(arguments, dict):
        return False
    return UNREADABLE in arguments or as_text(arguments.get("input")).startswith(UNREADABLE)


def marked(call: CallPart, text: str) -> Any:
    """Arguments that keep `text`, and with which the call can never run."""
    return f"{UNREADABLE}: {text}" if call.kind is Kind.CUSTOM else {UNREADABLE: text}


# Verdicts.


Verdict = Call | InvalidCall


class CheckedCall(NamedTuple):
    """A call as it was made (`part`), with the verdict on it."""

    verdict: Verdict
    part: CallPart
    place: int  # Of the part, among the calls that were judged. `{…}{…}` gives several verdicts one place.
    fault: Fault | None = None
    echo_arguments: Any = None  # What goes back, if not `verdict.raw`. Never `Call.args`, which the app may change.

    def with_id(self, call_id: str) -> CheckedCall:
        fields: Json = vars(self.verdict) | {"id": call_id}
        return CheckedCall(type(self.verdict)(**fields), *self[1:])


def identity(call: Verdict) -> Hashable:
    """A key that is equal for two calls to one tool with the same arguments."""
    return call.name, fingerprint(call.args) if isinstance(call, Call) else call.raw


class RequestRules(NamedTuple):
    """What a request demands of the model's turn, through `tool_choice` and the like."""

    allowed: frozenset[str] | None = None  # The only tools that may be called, if not all may.
    needs_call: bool = False
    one_call: bool = False
    json_answer: bool = False
