"""Reads markup that no dialect's row knows, with an offered tool's name where a call has its name.

These shapes are read, and no others:

1. Tags, then call objects or Python calls: `<act>{"name": "f", "arguments": {…}}</act>`.
2. Tags around the name, then one literal: `<call tool="f">{"a": 1}</call>`.
3. Tags around the name, then a tag for each parameter: `<a>1</a>`, `<arg name="a">1</arg>` or `<k>a</k><v>1</v>`.

Such a call runs only if its tags speak of a call, and nothing in them is left unexplained. Anything else around the
name that looks like an attempt is refused, so that the model sends it again and it never passes for an answer.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from ..model.message import CUT_OFF, UNKNOWN_FORM, CallPart, Fault, Placement
from ..model.values import Repair
from ..repair.literal import Syntax
from .cursor import Markers, Paused, compiled, markers
from .dialects import Body, Row, Tags
from .literals import NAME_FIRST, LiteralBody, ScanInput
from .parameters import read_parameters
from .patterns import (
    CALL_KEYS,
    CALL_TAG,
    CLOSING_TAG,
    FILLERS,
    HTML_NAME,
    IN_TAG,
    LIST_OF_TOOLS,
    MARKUP,
    NAME_KEY,
    NO_CALL,
    SPECIAL_TOKEN,
)
from .segments import (
    UNKNOWN,
    Context,
    Evidence,
    Segment,
    SegmentKind,
    Start,
    StartKind,
    amended,
    calls_segment,
    refused,
    repaired,
)

_READ = Repair("unknown_markup", "read a call in markup that no dialect has")

_WORD = r"(?<![\w.-])(?<!</)[\w.-]+"
_LAST_WORD = r"(?P<last>[\w.-]{0,128})"
# The start of arguments: {"query": or (query= or {}
_FIRST_KEY = r"""[({｛][\s{]*(?:[})]|["'“]?(?P<key>[^\s"'”:=(){}]+)["'”]?\s*[:=：])"""
# An opening or closing tag, which may be cut off. The groups are its slash and its name.
_OPEN_TAG = r"<(/?)([A-Za-z][\w:|.-]*)(?:[ =][^<>]*)?(?:>|\Z)"
# What numbers a call: ":0", id="a1" or a special token.
_BOOKKEEPING = rf"""\A:\d+|{SPECIAL_TOKEN}|\b(?:id|index)=["']?[\w.:-]*"""
# The rest of the name's tag, and then only tags with no attributes.
_PLAIN_TAGS = r"""["']?[^<>]*>?(?:\s*</?[\w:|.-]+>)*\s*"""
_CLOSING = rf"{CLOSING_TAG}|/?>|[\])]"
# A value that the markup may have padded, quoted or escaped, so that its true text is not certain.
_MAY_BE_CODED = r"""(?s)\A\s|\s\Z|&#?\w+;|<!\[CDATA|\A["'].*["']\Z|\\[n"]"""
# The words of a sentence go on after the name.
_SENTENCE = r"""["']?[ ,.;!?]+(?:[^\s<\[=]+(?: |\Z)|\Z)"""
# The three ways to tag a parameter: <city>, <arg name="city"> and <key>city</key><value>.
_ELEMENT = r"<[\w.$-]+>"
_ATTRIBUTE = r"""(?P<start><(?P<tag>[\w:|.-]+)(?: \w+)?=)["']?[^"'<>\s]+["']?>"""
_KEY_THEN_VALUE = r"<(?P<key>[\w:|.-]+)>[^<>]+</[\w:|.-]+>\s*<(?P<value>[\w:|.-]+)>"


class _Head(NamedTuple):
    """The start of a call, such as `<call tool="search"><arg name="query`, split at the tool's name."""

    before: str  # <call tool="
    name: str  # search
    after: str  # "><arg name="
    key: str  # query: a parameter of that tool, if one comes before the markup ends.

    @property
    def text(self) -> str:
        return "".join(self)

    @property
    def is_own_tag(self) -> bool:
        """Whether the name is that of the tag itself, as in `<search>`."""
        return self.before.endswith("<")

    @property
    def speaks_of_call(self) -> bool:
        return _has(CALL_TAG, self.before) or _has(CALL_TAG, self.after)

    @property
    def is_marked(self) -> bool:
        """Whether the markup is of a kind that holds calls."""
        return self.speaks_of_call or self.is_own_tag or _has(SPECIAL_TOKEN, self.before)


def read_unknown(source: ScanInput, start: Start, context: Context) -> Paused[Segment | None]:
    """Reads at a tool's name or a call object that has unknown markup before it."""
    cursor, before = source.cursor, start.markup_before
    if not (before or (start.kind is StartKind.NAME and (context.starts_line or _is_recipient(context)))):
        return None
    cursor.take(before)
    is_named = start.kind is not StartKind.LITERAL
    reading = _read_named(source, before, start.text, context) if is_named else _read_objects(source, before)
    if not (segment := (yield from reading)):
        cursor.unread(before)
    return segment


def read_other_tag(source: ScanInput, start: Start, context: Context) -> Paused[Segment | None]:
    """Reads a tag such as `<response>`, which opens no row but may still stand before a call."""
    opener = source.cursor.take(start.text.partition("=")[0])
    may_open_call = source.grammar.reads_all and not opener.startswith("</")
    segment = (yield from read_after_opener(source, opener, context)) if may_open_call else None
    if not segment:
        source.cursor.unread(opener)
    return segment


def read_after_opener(source: ScanInput, opener: str, context: Context) -> Paused[Segment | None]:
    """Reads after a known opener, which has been consumed, when none of its rows fits what follows."""
    cursor, tools = source.cursor, source.tools
    if not tools.offered or not compiled(r"\W").match(opener):
        return None
    markup, name = yield from _markup_to(source, opener, lambda it: tools.is_offered(it.partition(".call")[0]))
    before = opener + cursor.take(markup)
    name = name.partition(".call")[0]
    segment = yield from _read_named(source, before, name, context) if name else _read_objects(source, before)
    if not segment:
        cursor.unread(markup)
    return segment


def _markup_to(source: ScanInput, before: str, is_wanted: Callable[[str], bool]) -> Paused[tuple[str, str]]:
    """The markup that comes next, and the first wanted word in it or straight after it. Nothing is consumed."""
    rest_of_tag = f"{IN_TAG}(?:>{MARKUP})?" if _is_open(before) else MARKUP
    ahead = yield from source.cursor.look(rest_of_tag + _LAST_WORD)
    text, end = (ahead[0], ahead.start("last")) if ahead else ("", 0)
    if marker := (source.context.in_ticks and re.search("`", text)) or source.grammar.block_starts.pattern.search(text):
        text, end = text[: marker.start()], min(end, marker.start())
    word = next((it for it in compiled(_WORD).finditer(text) if is_wanted(it[0])), None)
    return (text[: word.start()], word[0]) if word else (text[:end], "")


def _read_objects(source: ScanInput, before: str) -> Paused[Segment | None]:
    """Reads shape 1, in which the name is inside a literal that follows the tags."""
    cursor, is_offered = source.cursor, source.tools.is_offered
    first = yield from cursor.look(rf"(?:\[\s*)?(?=[{{｛]){_FIRST_KEY}", r"\[(?P<key>)\s*[\w.\\-]+\(")
    if not first or not (first["key"] in ("", *CALL_KEYS) or is_offered(first["key"] or "")):
        return None
    body, speaks = LiteralBody(source), _has(CALL_TAG, before)
    body.in_list = before.rstrip().endswith("[")
    yield from body.read_calls(tagged=False, keyed=speaks)
    if not any(is_offered(it.name) for it in body.calls if speaks or it.arguments is not None or it.fault):
        cursor.unread(body.raw)
        return None
    # A Python list is no answer's data, so any special token before it is enough.
    is_marked = (speaks and LIST_OF_TOOLS not in before) or (first["key"] == "" and _has(SPECIAL_TOKEN, before))
    is_whole = body.whole and not body.in_list and all(it.arguments is not None for it in body.calls)
    return (yield from _finish(source, before, body.raw, body.calls, is_whole and is_marked))


def _read_named(source: ScanInput, before: str, name: str, context: Context) -> Paused[Segment | None]:
    """Reads on from the tool's name, which comes next. If there is no call, the name is put back."""
    cursor, declared = source.cursor, source.tools.parameters_of(name)
    cursor.take(name)
    head, segment = _Head(before, name, "", ""), None
    if LIST_OF_TOOLS in before or not source.tools.is_offered(name):
        pass
    elif (yield from cursor.look(r"\.(?:call|invoke)\(" if before else r" ?<\|" if _is_recipient(context) else "(?!)")):
        segment = yield from _give_up(source, head, UNKNOWN_FORM)
    elif not before and (yield from cursor.at(source.grammar.block_starts)).startswith("<|"):
        segment = Segment(SegmentKind.LOOSE, name)  # The prompt held the token before it, and the call follows.
    elif before or (yield from cursor.look(r"\s*[<\[]")):
        if (yield from cursor.next_char()) != "(":
            head = _Head(before, name, *(yield from _markup_to(source, before, declared.__contains__)))
        cursor.take(head.after + head.key)
        segment = yield from _read_body(source, head, context)
    if not segment:
        cursor.unread(head.text[len(before) :])
    return segment


def _read_body(source: ScanInput, head: _Head, context: Context) -> Paused[Segment | None]:
    """Picks shape 2 or 3 by what follows the head."""
    follower, declared = (yield from source.cursor.next_char()), source.tools.parameters_of(head.name)
    around = head.after[: max(head.after.rfind("<"), 0)] if head.key else head.after
    is_sure = head.is_marked and _is_explained(source, head.before, around, declared)
    if head.key and not follower.isspace() and not re.search(r"\w \Z", head.after):
        if head.is_marked or (not head.before and head.after.lstrip().startswith("<")):
            return (yield from _read_tagged_values(source, head, is_sure))
    elif not head.key and (follower in ("{", "｛") or (follower == "(" and not head.after)):
        segment = yield from _read_literal(source, head, is_sure)
        if segment or not head.is_own_tag:
            return segment
    return (yield from _read_name_alone(source, head, context, at_end=not follower))


def _read_name_alone(source: ScanInput, head: _Head, context: Context, at_end: bool) -> Paused[Segment | None]:
    """Decides on a name that no readable values follow. It is a broken call or only text."""
    is_cut = at_end and not re.search(r"</|/>", head.after)
    fault = CUT_OFF if is_cut else UNKNOWN_FORM
    if head.is_own_tag and (context.starts_line or "\n" in head.before):
        return (yield from _read_own_tag(source, head, fault))
    if is_cut and _has(SPECIAL_TOKEN, head.before) and _is_open(head.after):
        return (yield from _give_up(source, head, CUT_OFF))
    is_in_sentence = compiled(_SENTENCE).match(head.after) and not _has(NAME_KEY, head.before)
    if not head.speaks_of_call or _has(NO_CALL, head.before) or is_in_sentence:
        return None
    segment = yield from _give_up(source, head, fault)
    words = re.findall(r"\w+", compiled(r"<[^<>]*>").sub(" ", segment.raw))
    words += re.findall(r"""=["']?(\w*)""", segment.raw)  # The values of attributes.
    is_only_name = not is_cut and set(words) <= set(re.findall(r"\w+", " ".join(source.tools.offered or ())))
    return segment._replace(evidence=Evidence.NAME_IN_TAGS) if is_only_name else segment


def _read_own_tag(source: ScanInput, head: _Head, fault: Fault) -> Paused[Segment | None]:
    """Reads a line that starts with a tag named after the tool, which is an attempt whatever its body."""
    cursor, after = source.cursor, head.after
    if after.strip() == ">" and (yield from cursor.at(markers(*source.grammar.openers))):
        return Segment(SegmentKind.LOOSE, head.text)  # It only wraps a call that a row can read.
    # HTML's own `<search><form>`, and `<search> is the name of that element`, are no calls.
    is_html = re.search(r"\b(?:class|role)=", after) or (after.endswith("<") and (yield from cursor.look(HTML_NAME)))
    unclosed = after.endswith("> ") and (yield from cursor.look(r"\w[^<\n]*(?=\n|\Z)(?![^<]*</)"))
    is_subject = unclosed and unclosed[0].rstrip().endswith((".", "。"))
    if (is_html and head.name.isalpha()) or is_subject or after[:1] not in ">/ \n":
        return None
    if unclosed:  # Its words may be a value or a sentence, so they stay in the text.
        return calls_segment(head.text, [refused(fault, head.text + unclosed[0], head.name)], UNKNOWN, Evidence.UNCLEAR)
    return (yield from _give_up(source, head, fault))


def _is_explained(source: ScanInput, before: str, after: str, declared: Collection[str]) -> bool:
    """Whether nothing around the name could be a parameter, or another tool's name."""
    words = set(re.findall(r"[\w.-]+", before))
    between = set(re.findall(r"[\w.-]+", compiled(_BOOKKEEPING).sub(" ", after)))
    names_a_parameter = not words.isdisjoint(set(declared) - FILLERS)
    are_known = all(word in words or word.lower() in FILLERS for word in between)
    return are_known and not (names_a_parameter or any(map(source.tools.is_offered, between)))


def _read_literal(source: ScanInput, head: _Head, is_sure: bool) -> Paused[Segment | None]:
    """Reads shape 2. `is_sure`: the head leaves nothing unexplained."""
    cursor, declared = source.cursor, source.tools.parameters_of(head.name)
    first, inner = (yield from cursor.look(_FIRST_KEY)), (yield from cursor.look(NAME_FIRST))
    is_cut = not first and head.after != " " and (yield from cursor.ends_within(_FIRST_KEY))
    names_itself, key = inner and inner["name"] == head.name, first["key"] if first else ""
    if key in ("description", "properties") and key not in declared:
        return None
    if not (head.speaks_of_call or is_cut or names_itself or key is None or key in declared):
        return None
    body, syntax = LiteralBody(source), Syntax.PYTHON if (yield from cursor.next_char()) == "(" else Syntax.JSON
    yield from body.read_calls(tagged=False) if names_itself else body.read_arguments(head.name, syntax)
    raw = head.text.removeprefix(head.before) + body.raw
    return (yield from _finish(source, head.before, raw, body.calls, is_sure and body.whole))


def _read_tagged_values(source: ScanInput, head: _Head, is_sure: bool) -> Paused[Segment]:
    """Reads shape 3. The first parameter's tags show how the others are written."""
    after, bracket, first_tag = (head.after + head.key).rpartition("<")
    opened = _open_tags(head.before + head.name + after)
    is_own_tag, is_plain = opened[-1:] == [head.name], compiled(_PLAIN_TAGS).fullmatch(after)
    if not (is_sure and bracket and opened and (head.key not in FILLERS or is_own_tag) and is_plain):
        return (yield from _give_up(source, head, UNKNOWN_FORM))
    source.cursor.unread(bracket + first_tag)
    if not (row := (yield from _row_for(source, head.key, opened[-1], is_own_tag))):
        return (yield from _give_up(source, head._replace(after=after, key=""), UNKNOWN_FORM))
    call = yield from read_parameters(source, row, head.name)
    is_sure = is_own_tag or not any(isinstance(it, str) and _has(_MAY_BE_CODED, it) for it in call.arguments.values())
    return (yield from _finish(source, head.before, head.name + after + call.source, [call], is_sure))


def _row_for(source: ScanInput, key: str, holder: str, is_own_tag: bool) -> Paused[Row | None]:
    """Makes up a row from the first parameter's tags. `holder` is the tag that must close the call."""
    cursor, row = source.cursor, Row(UNKNOWN, (), "", Body.PARAMETERS, (f"</{holder}>",))
    if first := (yield from cursor.look(_ATTRIBUTE)):
        pattern = re.escape(first["start"]) + r"""["']?(?P<key>[^"'<>\n]*)["']?>"""
        return row._replace(tags=Tags(first["start"], pattern, f"</{first['tag']}>"))
    if (first := (yield from cursor.look(_ELEMENT))) and first[0] == f"<{key}>":
        return row._replace(body=Body.ELEMENTS, tags=Tags("", padded=is_own_tag))
    if not (pair := (yield from cursor.look(_KEY_THEN_VALUE))):
        return None
    key_tag, value_tag = re.escape(pair["key"]), re.escape(pair["value"])
    pattern = rf"<{key_tag}>(?P<key>[^<]*)</{key_tag}>\s*<{value_tag}>"
    return row._replace(tags=Tags(f"<{pair['key']}>", pattern, f"</{pair['value']}>"))


def _give_up(source: ScanInput, head: _Head, fault: Fault) -> Paused[Segment]:
    """Refuses the call. Where it ends is not known, so all up to its first tag's closer is taken for it."""
    start, rest = head.text, ""
    opened = _open_tags(start)
    if not (opened or head.key) and (closed := compiled(r"(?s).*</[^<>]*>").match(start, len(head.before))):
        source.cursor.unread(start[closed.end() :])
        start = start[: closed.end()]
    if opened or not re.search(r"(?:/|</[^<>]*)>\s*\Z", start) or _has(SPECIAL_TOKEN, start):
        ends = [f"</{opened[0]}>"] if opened else []
        ends += ["/>"] if len(opened) == 1 and _is_open(start) else []
        rest, end = yield from source.cursor.text_until(Markers([*ends, "`"] if source.context.in_ticks else ends))
        rest += source.cursor.take(end.strip("`"))
    return (yield from _finish(source, start, rest, [refused(fault, start + rest, head.name)], is_sure=False))


def _finish(source: ScanInput, before: str, body: str, calls: list[CallPart], is_sure: bool) -> Paused[Segment]:
    """Takes the closing tags too, and makes the segment. Unless it `is_sure`, its calls are refused."""
    cursor, raw = source.cursor, [before, body]
    while closing := (yield from cursor.look(rf"\s*(?:{_CLOSING})")):
        raw.append(cursor.take(closing[0]))
    calls = [repaired(call, _READ) for call in calls]
    if is_sure and source.grammar.reads_all and not _has(NO_CALL, before) and not any(call.fault for call in calls):
        calls = [amended(call, placement=Placement.WHOLE_REPLY) for call in calls]
        return calls_segment("".join(raw), calls, UNKNOWN, Evidence.UNKNOWN_TAGS)
    return calls_segment("".join(raw), [call.refused(UNKNOWN_FORM) for call in calls], UNKNOWN)


def _is_recipient(context: Context) -> bool:
    """Whether the name follows gpt-oss's "to="."""
    return context.before.endswith((" to=", "\nto="))


def _has(pattern: str, text: str) -> bool:
    return compiled(pattern).search(text) is not None


def _is_open(text: str) -> bool:
    """Whether the text ends inside a tag."""
    return text.rfind("<") > text.rfind(">")


def _open_tags(text: str) -> list[str]:
    """The names of the tags that the text leaves open, outermost first."""
    opened: list[str] = []
    for tag in compiled(_OPEN_TAG).finditer(text):
        if not tag[1] and not tag[0].endswith("/>"):
            opened.append(tag[2])
        elif tag[1] and tag[2] in opened:
            del opened[opened.index(tag[2]) :]
    return opened
