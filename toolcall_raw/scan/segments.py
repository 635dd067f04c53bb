"""The values that pass between the scanner's three steps.

Finding gives a `Start`. Reading takes that and its `Context`, and gives a `Segment`: some text, what kind of text it
is, and any calls in it with the `Evidence` for them. Deciding takes the segments. The first part of the file tells
where a tag stands in a sentence, which both later steps ask.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Container
from typing import Any, NamedTuple

from ..model.message import CallPart, Fault, Placement, TextForm
from ..model.values import Repair
from ..repair.document import repair_of
from ..repair.strict import spelling
from .cursor import Cursor, Paused, compiled

SENTENCE_ENDS = ".!?…‼⁇⁈⁉。！？．｡؟۔।॥։።፧။។"
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af，、："  # Thai to Burmese, Khmer, and CJK.
_OPENING_MARKS = r"""(\[«„“‘「『（"'`*_"""
# What stands before a word: "I will use ", "- ", "1. ", "(", "stop=" or "Use **".
_BEFORE_WORD = rf"(?:(?:[^\s{SENTENCE_ENDS}]|\n\s*\d+\.)[ \t]+|\s[{_OPENING_MARKS}]|[(（「『=|/])[{_OPENING_MARKS}]*\Z"
_AFTER_SENTENCE = rf"(?<!\n\d)(?<!\n\d\d)[{SENTENCE_ENDS}][ \t]*\Z"  # But not the number of an item.
_PUNCTUATION = rf"[{SENTENCE_ENDS},;:)\]/|，、：；）」』”’»،]"
# A quotation mark or a backtick that has opened on this line, and not closed.
_OPEN_QUOTE = (
    r"""(?:(?<![^\s(:=\[,])(?:"(?! )[^"\n]*|'(?! )(?:[^'\n]|'\w)*|`(?! )[^`\n]*)"""
    r"|(?<![A-Za-z.!?])“[^”\n]*|(?<![\w.!?])«[^»\n]*|「[^」\n]*|『[^』\n]*|„[^“”\n]*|‘[^’\n]*)\Z"
)


def starts_line(before: str) -> bool:
    """Whether no text stands on this line so far. A comma after another call is none."""
    return before.rstrip(" \t\r,;").endswith("\n")


def has_open_quote(before: str) -> bool:
    return compiled(_OPEN_QUOTE).search(before, before.rfind("\n")) is not None


def is_open(before: str) -> bool:
    """Whether the text stops where a word could come next: in a sentence, a list's item, a cell or a heading."""
    return compiled(rf"{_BEFORE_WORD}|[{_UNSPACED}]\Z").search(before[-16:]) is not None


def has_ended(before: str) -> bool:
    """Whether the text on this line ends with the end of a sentence."""
    return compiled(_AFTER_SENTENCE).search(before[-16:]) is not None


def is_word(cursor: Cursor, before: str) -> Paused[bool]:
    """Whether the tag that was just read is used as a word. `before` is the text before it.

    A template glues its tags to the text or gives them a line: "Done.</think>Yes". A word has a space or
    punctuation on each side: "Strip </think> first", "- </think>", "Is it </think>?".
    """
    if compiled(_BEFORE_WORD).search(before[-16:]):
        after = r"(?![^\W_]|[<{])" if before[-1].isspace() else r"[ \t]*[^\w\s<{]|[ \t]+\w"
    elif is_open(before):
        after = rf"{_PUNCTUATION}|[ \t]*[{_UNSPACED}]|[ \t]+\w"
    elif before[-1].isspace():
        after = rf"{_PUNCTUATION}|[ \t]+[^\s<{{]"
    else:
        after = "(?!)" if has_ended(before) else _PUNCTUATION
    return bool((yield from cursor.look(after)))


# The values.


# A call's text holds values: f(a=1), f{…} or "arguments":
_VALUES = (
    r"""\(\s*(?:\w+\s*=|["'\d\[{])|\w(?:["']\s*:)?\s*\{|["'](?:arguments|args|parameters|input|\w+_input)["']\s*:"""
)
MISSING_TAG = repair_of("missing_tag")
UNKNOWN = "unknown"  # The dialect of a call that no row has read.


class StartKind(enum.Enum):
    """What the finder has found."""

    OPENER = enum.auto()  # <tool_call>
    CLOSER = enum.auto()  # </tool_call>
    KEY = enum.auto()  # <parameter=
    VALUE_END = enum.auto()  # </parameter>
    RAW_QUOTE = enum.auto()  # <escape>
    SPEAKER = enum.auto()  # <tool_response>, Observation: or <|im_start|>user
    TOKEN = enum.auto()  # <|im_end|>
    THOUGHT_TAG = enum.auto()  # <think> or </think>
    ANSWER_TAG = enum.auto()  # <answer>
    SWITCHED_OFF = enum.auto()  # The opener of a dialect that the toolbox does not read.
    AFFIXED = enum.auto()  # <acme:tool_call>
    LITERAL = enum.auto()  # {"name": "search"
    NAME = enum.auto()  # search
    END = enum.auto()  # The text ends, perhaps in the middle of one of these.


class Start(NamedTuple):
    """A place where a call or a tag may start. `markup_before` is unknown markup straight before it, such as `<x
    name="`.

    Neither text is consumed yet.
    """

    kind: StartKind
    text: str
    markup_before: str = ""

    @property
    def is_markup(self) -> bool:
        """False for a bare name or literal."""
        return bool(self.markup_before) or self.kind not in (StartKind.LITERAL, StartKind.NAME)


class Context(NamedTuple):
    """What has come before a start."""

    before: str = "\n"  # The end of the prose. Markup counts as a newline.
    opens_reply: bool = False  # No prose has come yet.
    after_markup: bool = False  # No prose has come since the last markup.
    in_ticks: bool = False  # A backtick on this line has no partner yet.
    shares_line: bool = False  # Text stands before it on its line, or before the markup that it follows.
    last_call: CallPart | None = None
    seen: Container[SegmentKind] = ()  # The kinds of the segments so far.

    @property
    def starts_line(self) -> bool:
        return starts_line(self.before)

    @property
    def in_sentence(self) -> bool:
        return not self.starts_line and is_open(self.before)

    @property
    def has_reasoned(self) -> bool:
        return SegmentKind.REASONING in self.seen


class SegmentKind(enum.Enum):
    """What a segment is, which decides whether it stays in the reply's text."""

    PROSE = enum.auto()
    MENTION = enum.auto()  # Prose that is a call's opener, so that closing tags are prose too.
    SAMPLE_TURN = enum.auto()  # Prose that opens another speaker's turn, on which no call rests.
    MAY_END_REASONING = enum.auto()  # Prose that may close reasoning, so that the calls before it may be drafts.
    MARKUP = enum.auto()  # It leaves the text, unless it belongs to a call that is not made.
    WRAPPER = enum.auto()  # The same, and a call must follow.
    TOKEN = enum.auto()  # It leaves the text, unless it has prose on both sides.
    ANSWER_TAG = enum.auto()  # The same, and it opens the answer after reasoning.
    LOOSE = enum.auto()  # It leaves the text only beside a call that is made.
    STRAY = enum.auto()  # A parameter's markup outside any call, so that the edges of all calls are in doubt.
    REASONING = enum.auto()  # It opens reasoning, which runs up to one of its `closers`.
    END_OF_REASONING = enum.auto()  # No tag had opened that reasoning.
    TO_USER = enum.auto()  # It opens a message for the user, which runs up to one of its `closers`.
    MADE_UP = enum.auto()  # All from where the model began to write for another speaker.


class Evidence(enum.Enum):
    """How a call was written and what stands around it. `decider.py` has the outcome for each."""

    TAGS = enum.auto()
    UNKNOWN_TAGS = enum.auto()  # Markup that no row knows, in which nothing is left unexplained.
    NAME_IN_TAGS = enum.auto()  # A tool's name with no values, in tags that have other uses.
    BARE = enum.auto()  # A literal with no tags.
    IN_LITERAL = enum.auto()  # The same, as a part of a larger JSON value.
    LABELS = enum.auto()  # "Tool: search", then a parameter.
    FOREIGN = enum.auto()  # Untagged, and it names no offered tool.
    SHAPE = enum.auto()  # A tool's name and values, in labels or markup that do not speak of a call.
    BLOCK = enum.auto()  # In a fence, indented code, an HTML element or a message for the user.
    IN_SENTENCE = enum.auto()  # Between quotation marks, or in tags with text on both sides on its line.
    UNCLEAR = enum.auto()  # In a quotation that never ends, or the same as the last, but next to a sentence's end.
    DRAFT = enum.auto()  # In an element that names reasoning, and stays in the text.
    IN_RESULT = enum.auto()
    SAMPLE = enum.auto()  # In a block quote, or among other code.
    COPY_OF_RESULT = enum.auto()
    COPY_OF_PROMPT = enum.auto()  # It stands in a message of the user's, or in the system prompt.


class Segment(NamedTuple):
    """A stretch of the text, as a reader understood it. `raw` is exactly what was consumed."""

    kind: SegmentKind
    raw: str
    calls: tuple[CallPart, ...] = ()
    evidence: Evidence = Evidence.TAGS
    closers: tuple[str, ...] = ()
    if_empty: CallPart | None = None  # What a wrapper stands for if no call follows it.
    awaits: str = ""  # A closing tag that must come later.
    repair: Repair | None = None  # What it says of the call beside it.


class CallsLeftInText(NamedTuple):
    """Calls whose text stays in the prose, from `start` to `end`. A UI has been told of `announced` of them."""

    start: int
    end: int
    calls: tuple[CallPart, ...]
    evidence: Evidence
    announced: int = 0


# Says whether a call's text is a copy from the request, given that text and the tool's name.
Copies = Callable[[str, str], Evidence | None]


def call_of(name: str, arguments: Any, **written: Any) -> CallPart:
    """A call that stands in the text. The keywords are fields of its `TextForm`."""
    return CallPart(name, arguments, outside_call_field=True, text_form=TextForm(UNKNOWN, **written))


def refused(fault: Fault, raw: str, name: str = "") -> CallPart:
    """A call of which nothing but the text is known."""
    return call_of(name, None, raw=raw).refused(fault)


def text_form_of(call: CallPart) -> TextForm:
    assert call.text_form
    return call.text_form


def amended(call: CallPart, **written: Any) -> CallPart:
    """The call with those fields of its `TextForm` changed."""
    return call._replace(text_form=text_form_of(call)._replace(**written))


def repaired(call: CallPart, *repairs: Repair) -> CallPart:
    return amended(call, repairs=tuple(dict.fromkeys((*text_form_of(call).repairs, *repairs))))


def calls_segment(raw: str, calls: list[CallPart], dialect: str, evidence: Evidence = Evidence.TAGS) -> Segment:
    return Segment(SegmentKind.MARKUP, raw, tuple(amended(call, dialect=dialect) for call in calls), evidence)


def has_start_tag(call: CallPart) -> bool:
    return call.placement is not Placement.WHOLE_REPLY


def has_values(call: CallPart) -> bool:
    """False for a tool's name or signature, such as `search(query)` or `{"name": "search"}`."""
    is_cut = call.fault and call.fault.reason == "truncated" and call.source.startswith("{")
    beside = (text_form_of(call).beside or {}).keys() - {"description", "type"}
    return bool(call.arguments or beside or is_cut or compiled(_VALUES).search(call.source))


def is_copy(call: CallPart, twin: CallPart) -> bool:
    """Whether two readable calls say the same."""

    def said(it: CallPart) -> object:
        return it.name, spelling(CallPart("", it.arguments).source)

    return not any(it.fault or text_form_of(it).beside for it in (call, twin)) and said(call) == said(twin)
