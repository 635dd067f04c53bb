"""The values that pass from finding to reading, and from reading to deciding."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

from ..model.faults import Fault
from ..model.message import CallPart, Standing, Written
from ..model.values import Repair
from ..repair.strict import spelling
from .patterns import compiled

CJK = "\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af，、"  # These scripts put no space between words.
_OPEN_SENTENCE = rf"(?:[^\s.!?。！？][ \t]+|\(|[{CJK}])\Z"
_VALUES = (
    r"""\(\s*(?:\w+\s*=|["'\d\[{])|\w(?:["']\s*:)?\s*\{|["'](?:arguments|args|parameters|input|\w+_input)["']\s*:"""
)
UNKNOWN = "unknown"  # The dialect of a call that no row has read.


class StartKind(enum.Enum):
    """What the finder has found."""

    OPENER = enum.auto()  # <tool_call>
    CLOSER = enum.auto()  # </tool_call>
    KEY = enum.auto()  # <parameter=
    VALUE_END = enum.auto()  # </parameter>
    RAW_QUOTE = enum.auto()  # <escape>
    RESULT = enum.auto()  # <tool_response>
    TOKEN = enum.auto()  # <|im_end|>
    THOUGHT_TAG = enum.auto()  # <think> or </think>
    ANSWER_TAG = enum.auto()  # <answer>
    SWITCHED_OFF = enum.auto()  # The opener of a dialect that the toolbox does not read.
    AFFIXED = enum.auto()  # <acme:tool_call>
    LITERAL = enum.auto()  # {"name": "search"
    NAME = enum.auto()  # search
    END = enum.auto()  # The text ends, perhaps in the middle of one of these.


class Start(NamedTuple):
    """`lead` is markup that no row knows, straight before the text. Neither is consumed yet."""

    kind: StartKind
    text: str
    lead: str = ""


class Place(NamedTuple):
    """What stands before a start."""

    before: str = "\n"  # The end of the prose. Markup counts as a newline.
    opens_reply: bool = False  # No prose has come yet.
    after_markup: bool = False  # No prose has come since the last markup.
    span: str = ""  # The backticks or the quote that would close a span that is open here.
    last_call: CallPart | None = None
    has_reasoned: bool = False
    has_mention: bool = False  # An opener has been left as prose, so closing tags are prose too.
    has_thought_mention: bool = False  # The same for the tags of reasoning.
    answer_closer: str = ""  # Of an `<answer>` tag that is open.

    @property
    def starts_line(self) -> bool:
        return self.before.rstrip(" \t\r").endswith("\n")

    @property
    def in_sentence(self) -> bool:
        """Whether a sentence has begun on this line, and has not ended."""
        return compiled(_OPEN_SENTENCE).search(self.before[-8:]) is not None

    @property
    def in_ticks(self) -> bool:
        return self.span.startswith("`")


class Effect(enum.Enum):
    """What a piece is to the reply's text."""

    PROSE = enum.auto()
    MENTION = enum.auto()  # Prose that is a call's opener.
    THOUGHT_MENTION = enum.auto()  # Prose that is an opening tag of reasoning.
    MAY_END_REASONING = enum.auto()  # Prose that is a closing one, so that the calls before it may be drafts.
    MARKUP = enum.auto()  # It leaves the text, unless it belongs to a call that is not made.
    WRAPPER = enum.auto()  # The same, and a call must follow.
    TOKEN = enum.auto()  # It leaves the text, unless a sentence shows it. With `closers`, it opens the answer.
    LOOSE = enum.auto()  # It leaves the text only beside a call that is made.
    STRAY = enum.auto()  # A parameter's markup outside any call, so that the edges of all calls are in doubt.
    REASONING = enum.auto()  # It opens reasoning, which runs up to one of its `closers`.
    END_OF_REASONING = enum.auto()  # No tag had opened that reasoning.
    TO_USER = enum.auto()  # It opens a message for the user, which runs up to one of its `closers`.


class Evidence(enum.Enum):
    """What speaks for a call, or against it."""

    TAGS = enum.auto()
    UNKNOWN_TAGS = enum.auto()  # Markup that no row knows, in which nothing is left unexplained.
    NAME_IN_TAGS = enum.auto()  # A tool's name with no values, in tags that have other uses.
    BARE = enum.auto()  # A literal with no tags.
    IN_LITERAL = enum.auto()  # The same, as a part of a larger JSON value.
    LABELS = enum.auto()  # "Tool: search", then a parameter.
    FOREIGN = enum.auto()  # Untagged, and it names no offered tool.
    SHAPE = enum.auto()  # A tool's name and values, in labels or markup that do not speak of a call.
    BLOCK = enum.auto()  # In a fence, indented code, an HTML element or a message for the user.
    SPAN = enum.auto()  # Between backticks or quotes.
    UNCLOSED = enum.auto()  # In a quotation that never ends.
    AFTER_SHOWN = enum.auto()  # Later in a sentence that has shown another call.
    DRAFT = enum.auto()  # In an element that names reasoning, and stays in the text.
    IN_RESULT = enum.auto()
    SAMPLE = enum.auto()  # In a block quote, or among other code.
    COPY = enum.auto()  # Word for word in a tool's result.


class Piece(NamedTuple):
    """`raw` is exactly the text that was consumed."""

    effect: Effect
    raw: str
    calls: tuple[CallPart, ...] = ()
    evidence: Evidence = Evidence.TAGS
    closers: tuple[str, ...] = ()
    if_empty: CallPart | None = None  # What a wrapper stands for if no call follows it.


class Kept(NamedTuple):
    """Calls whose text stays in the prose, from `start` to `end`. `runs_on`: a sentence runs on both sides of them."""

    start: int
    end: int
    calls: tuple[CallPart, ...]
    evidence: Evidence
    runs_on: bool = False


def call_of(name: str, arguments: Any, **written: Any) -> CallPart:
    """`written` gives the fields of `Written`."""
    return CallPart(name, arguments, outside_call_field=True, written=Written(UNKNOWN, **written))


def refused(fault: Fault, raw: str, name: str = "") -> CallPart:
    """A call of which nothing but the text is known."""
    return call_of(name, None, raw=raw).refused(fault)


def written_of(call: CallPart) -> Written:
    assert call.written
    return call.written


def amended(call: CallPart, **written: Any) -> CallPart:
    return call._replace(written=written_of(call)._replace(**written))


def repaired(call: CallPart, *repairs: Repair) -> CallPart:
    return amended(call, repairs=tuple(dict.fromkeys((*written_of(call).repairs, *repairs))))


def calls_piece(raw: str, calls: list[CallPart], dialect: str, evidence: Evidence = Evidence.TAGS) -> Piece:
    return Piece(Effect.MARKUP, raw, tuple(amended(call, dialect=dialect) for call in calls), evidence)


def has_start_tag(call: CallPart) -> bool:
    return call.standing is not Standing.WHOLE_REPLY


def has_values(call: CallPart) -> bool:
    """False for a tool's name or signature, such as `search(query)` or `{"name": "search"}`."""
    is_cut = call.fault and call.fault.reason == "truncated" and call.source.startswith("{")
    beside = (written_of(call).beside or {}).keys() - {"description", "type"}
    return bool(call.arguments or beside or is_cut or compiled(_VALUES).search(call.source))


def is_copy(call: CallPart, twin: CallPart) -> bool:
    """Whether two readable calls say the same."""

    def said(it: CallPart) -> object:
        return it.name, spelling(CallPart("", it.arguments).source)

    return not any(it.fault or written_of(it).beside for it in (call, twin)) and said(call) == said(twin)
