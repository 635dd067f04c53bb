"""The readers for calls in a known dialect: those after an opener such as `<tool>`, and bare ones with no tag.

Each takes the cursor at a `Start`, and returns a `Segment`, or None if the start is not its own. It picks the dialect's
row, and leaves the body to `literals.py` or `parameters.py`. A reader says only what is written there. Whether the call
is made is for `decider.py` to say.
"""

from __future__ import annotations

import re

from ..model.message import CUT_OFF, TOO_DEEP, UNKNOWN_FORM, UNTAGGED, CallPart, Fault, Placement
from ..model.values import Repair
from ..repair.document import repair_of
from ..repair.literal import Syntax
from .cursor import SPACE, Paused, compiled, markers
from .dialects import Body, Row
from .literals import LiteralBody, ScanInput
from .parameters import read_parameters
from .patterns import CALL_TAG, FENCE, KEYWORD_CALL, LIST_OF_TOOLS, NO_CALL, OPENING, PYTHON_HEAD, SPECIAL_TOKEN, TAG
from .segments import (
    MISSING_TAG,
    UNKNOWN,
    Context,
    Evidence,
    Segment,
    SegmentKind,
    Start,
    amended,
    calls_segment,
    has_start_tag,
    has_values,
    is_word,
    refused,
    repaired,
    text_form_of,
)
from .unknown_markup import read_after_opener

_UNREADABLE = Fault("malformed", "what follows its tag cannot be read as a call")
# What shows a call after an opener that is placed like a word: a key, a keyword, more markup, or the end tag of a line.
_BODY = (
    r"""[^\n`<]*?(?:\s*\{\s*(?:["'“}]|\w+ ?:)|\((?:\w+ ?=|\{)|[^\s,]<\||>\s*(?:\]?<|```)"""
    r"|(?:[^\s/]|\s*\n)<[/|｜][^<>]*>\s*(?:\n|\Z))"
)
_FIRST_LINE = r"\s*[^\n`]*[\n`]?"
_WORDS = re.compile(r"[\w.-]*\w")
_SEGMENT_KINDS = {
    Body.WRAPPER: SegmentKind.WRAPPER,
    Body.REASONING: SegmentKind.REASONING,
    Body.ANSWER: SegmentKind.TO_USER,
}


def read_wrapper(source: ScanInput, start: Start, context: Context) -> Paused[Segment | None]:
    """Reads unknown tags that may wrap a known opener, such as `<my_calls>` in `<my_calls><tool>`."""
    yield from ()
    markup = start.markup_before
    if not markup or compiled(TAG).sub("", markup).strip() or compiled(NO_CALL).search(markup):
        return None
    may_wrap = compiled(CALL_TAG).match(markup) or not compiled(SPECIAL_TOKEN).sub("", markup).strip()
    return Segment(SegmentKind.LOOSE, source.cursor.take(markup)) if may_wrap else None


def read_tagged(source: ScanInput, start: Start, context: Context) -> Paused[Segment | None]:
    """Reads what follows a known opener: a call, a broken call, a wrapper, or only a mention of the tag."""
    rows = source.grammar.rows[start.text]
    if start.markup_before or (rows[0].is_label and not context.starts_line):
        return None
    opener = source.cursor.take(start.text)
    found = yield from _head(source, rows)
    has_other_uses = all(row.needs_tool or row.is_label for row in rows)
    as_text = Segment(SegmentKind.PROSE if has_other_uses else SegmentKind.MENTION, opener)
    is_listed = not found and context.before.rstrip().endswith(LIST_OF_TOOLS)
    if is_listed or (not rows[0].is_label and (yield from _is_word(source, opener, found and found[0], context))):
        return as_text
    segment = found and (yield from _read_row(source, *found, opener, context))
    segment = segment or (yield from read_after_opener(source, opener, context))
    segment = segment or (yield from _read_headless(source, rows, opener, context)) or as_text
    is_nameless = all(it.fault and not source.tools.may_be_offered(it.name) for it in segment.calls)
    may_be_a_word = context.in_sentence and is_nameless and segment.evidence is Evidence.TAGS
    return segment._replace(evidence=Evidence.UNCLEAR) if may_be_a_word else segment


def _is_word(source: ScanInput, opener: str, row: Row | None, context: Context) -> Paused[bool]:
    """Whether the opener is placed like a word, and no call follows it. `row` is the one whose head does."""
    cursor = source.cursor
    if opener.endswith(("=", " ", "name", ".")):  # As in "write <function=f> and then".
        return (context.in_sentence or context.in_ticks) and not (yield from cursor.look(rf"{_BODY}|\S*\s*\Z"))
    if (row and (row.awaited or row.body not in _SEGMENT_KINDS)) or not (yield from is_word(cursor, context.before)):
        return False
    following = yield from cursor.look(rf"\s*(?:{_BODY}|\Z)", r"\s*(?P<word>[\w.-]*\w)")
    return not following or bool(following.lastgroup and not source.tools.is_offered(following["word"]))


def read_prompted(source: ScanInput, context: Context) -> Paused[Segment | None]:
    """Reads a reply that goes on from an opener which its prompt ended with, as gpt-oss's may begin with "to="."""
    grammar = source.grammar
    start = yield from source.cursor.at(markers(*grammar.prompted))
    found = (yield from _head(source, grammar.rows[grammar.prompted[start]])) if start else None
    return found and (yield from _read_row(source, *found, "", context))


def _read_row(source: ScanInput, row: Row, head: re.Match[str], opener: str, context: Context) -> Paused[Segment]:
    """Reads a row's head, which comes next, and its body. `opener` has been consumed, or was in the prompt."""
    start = opener + source.cursor.take(head[0])
    if row.is_label and not row.head:
        return (yield from _read_label(source, row, opener, context))
    if row.body in _SEGMENT_KINDS:
        cut_off = amended(refused(CUT_OFF, start), dialect=row.dialect) if row.awaited else None
        return Segment(_SEGMENT_KINDS[row.body], start, closers=row.closers, if_empty=cut_off, awaits=row.awaited)
    name, call_id = (head.groupdict().get("name") or "").strip(), head.groupdict().get("id") or ""
    if name:
        source.announce(name)
    if row.tags and not (name and (yield from source.cursor.look(r"\s*\{"))):
        calls = [(yield from read_parameters(source, row, name))]
        raw = calls[0].source
    else:
        raw, calls = yield from _read_literals(source, row, opener, name)
    if call_id and call_id != name:
        calls[0] = calls[0]._replace(id=call_id)
    return calls_segment(start + raw, calls, row.dialect)._replace(awaits=row.awaited)


def _head(source: ScanInput, rows: list[Row]) -> Paused[tuple[Row, re.Match[str]] | None]:
    """The first of the rows whose head comes next, with that match."""
    tools = source.tools
    for row in rows:
        if head := (yield from source.cursor.look(row.head)):
            name = head.groupdict().get("name")
            if not row.needs_tool or name is None or tools.may_be_offered(name):
                return row, head
    return None


def _read_literals(source: ScanInput, row: Row, opener: str, name: str) -> Paused[tuple[str, list[CallPart]]]:
    """Reads a body of literals and its end tag. Returns their text, and the calls."""
    body = LiteralBody(source)
    body.fenced, body.in_list = opener.startswith("```"), opener.endswith("[")
    if row.body in (Body.CALLS, Body.KEYED_CALLS):
        is_single = not (re.search("(?i)calls|tools", opener) or body.fenced)
        yield from body.read_calls(tagged=True, keyed=row.body is Body.KEYED_CALLS, is_single=is_single)
        if not body.calls and "]" not in body.raw:
            yield from body.read_unknown(_UNREADABLE)
    else:
        yield from body.read_arguments(name, row.syntax)
    body.note("fence", body.fenced and not (row.is_fenced or opener.startswith("```")))
    yield from body.check_tail()
    closer = source.cursor.take((yield from source.cursor.at(markers(*row.closers))))
    body.note("missing_tag", row.closers and not (closer or row.ends_itself))
    return body.raw + closer, body.calls


def _read_label(source: ScanInput, row: Row, label: str, context: Context) -> Paused[Segment]:
    """Reads a label such as "Thought:". It is an ordinary word, unless the rest of the reply is in its dialect too."""
    cursor, last = source.cursor, context.last_call
    in_dialect = context.has_reasoned or (last is not None and text_form_of(last).dialect == row.dialect)
    if row.body is Body.WRAPPER and in_dialect and context.opens_reply:
        return Segment(SegmentKind.TOKEN, label)
    if row.body is Body.REASONING and context.opens_reply:
        text, closer = yield from cursor.text_until(source.grammar.label_ends)
        closer = closer.removeprefix("\n")
        heads = [it.head for it in source.grammar.rows[closer]] if closer in row.closers else []
        is_closed = yield from cursor.look(*(rf"\n{re.escape(closer)}(?:{head})" for head in heads))
        cursor.unread(text)
        if is_closed:
            return Segment(SegmentKind.REASONING, label, closers=("\n" + closer,))
    return Segment(SegmentKind.PROSE, label)


def _read_headless(source: ScanInput, rows: list[Row], opener: str, context: Context) -> Paused[Segment | None]:
    """Reads after an opener that no row's head follows. It is doubled, a lone token, a broken call, or else text."""
    cursor = source.cursor
    space = yield from cursor.run(SPACE)
    follower = yield from cursor.at(source.grammar.block_starts)
    cursor.unread(space)
    if follower in source.grammar.openers and not (rows[0].is_label or context.in_sentence):
        return Segment(SegmentKind.LOOSE, opener)  # It is doubled, or wraps the call in another dialect's tags.
    if not (evidence := (yield from _evidence_without_head(source, rows))):
        return Segment(SegmentKind.TOKEN, opener) if opener.startswith("<|") and rows[0].weak is not None else None
    body = LiteralBody(source)
    yield from body.read_unknown(_UNREADABLE)
    closer = cursor.take((yield from cursor.at(markers(*(it for row in rows for it in row.closers)))))
    raw, dialect = opener + body.raw + closer, next((row for row in rows if not row.needs_tool), rows[0]).dialect
    return calls_segment(raw, [amended(body.calls[0], raw=raw)], dialect, evidence)


def _evidence_without_head(source: ScanInput, rows: list[Row]) -> Paused[Evidence | None]:
    """What speaks for a broken call after the opener, such as a tool's name. None if nothing does."""
    is_offered, first_line = source.tools.is_offered, (yield from source.cursor.look(_FIRST_LINE))
    line = first_line[0] if first_line else ""
    words = _WORDS.findall(line.partition("</")[0])
    opens_with_tool = bool(words) and is_offered(words[0])
    if opens_with_tool and (yield from source.cursor.ends_within(*(row.head for row in rows))):
        is_only_name = rows[0].is_label and (yield from source.cursor.look(r"\s*\S+\s*\Z"))
        return Evidence.NAME_IN_TAGS if is_only_name else Evidence.TAGS
    if rows[0].is_label:
        return Evidence.TAGS if opens_with_tool and (yield from source.cursor.look(rows[0].weak or "")) else None
    rows = [row for row in rows if not row.needs_tool]
    if any(row.weak is None or compiled(row.weak).match(line) for row in rows):
        return Evidence.TAGS
    if not rows or not any(map(is_offered, words)):
        return None
    return Evidence.NAME_IN_TAGS if len(words) == 1 else Evidence.TAGS


# Calls with no start tag: bare JSON, `[f(a=1)]`, `f(a=1)`, and a name before its arguments.


# search {"query"
_NAME_THEN_OBJECT = r"""(?P<name>[^\W\d][\w.\\-]*)(?P<gap>\s*)(?=\{\s*(?:["'“][^"'”\n]*["'”]?|\w+\s*:|\}|\Z))"""
# How each kind of bare call begins: [{, [search(, search( or search {
_HEADS = {
    r"(?:\[\s*)?[{｛]": Body.BARE_OBJECTS,
    r"\[\s*" + PYTHON_HEAD: Body.BARE_PYTHON,
    r"(?P<name>[^\W\d][\w.\\-]*)\(": Body.BARE_PYTHON,
    _NAME_THEN_OBJECT: Body.BARE_NAME,
}
_TICKS = re.compile(r"`*")

NO_ARGUMENTS_KEY = Fault("untagged", 'its parameters are not inside "arguments"')
_UNFINISHED_LIST = Fault("truncated", "the list that holds it is not closed")
_NO_TAG = Repair("untagged", "read a call that has no tags")


def read_opening(source: ScanInput, context: Context) -> Paused[Segment | None]:
    """Read a call that opens the reply, where it may be fenced, or name a tool that is not offered."""
    cursor = source.cursor
    openings = (OPENING, KEYWORD_CALL) if source.tools.offered is None else (OPENING,)
    is_marker = not source.grammar.rows or (yield from cursor.at(source.grammar.block_starts))
    if is_marker or not (yield from cursor.look(*openings)):
        return None
    fence = yield from cursor.look(FENCE)
    opener = cursor.take(fence[0]) if fence else ""
    is_code = re.match(r"```\w", opener) and (yield from cursor.look(r"\w"))
    ends_call = opener and context.last_call and has_start_tag(context.last_call)
    segment = None if ends_call else (yield from _read(source, context, opener))
    if segment and not (is_code and segment.evidence is Evidence.FOREIGN):
        return segment
    cursor.unread(segment.raw if segment else opener)
    return None


def read_bare(source: ScanInput, start: Start, context: Context) -> Paused[Segment | None]:
    return None if start.markup_before else (yield from _read(source, context, ""))


def _read(source: ScanInput, context: Context, fence: str) -> Paused[Segment | None]:
    """Reads a bare call, after any `fence` that has been consumed. If it is none, its text is put back."""
    cursor, grammar = source.cursor, source.grammar
    if not (head := (yield from cursor.look(*_HEADS))):
        return None
    kind, body, start = _HEADS[head.re.pattern], LiteralBody(source), ""
    if kind is Body.BARE_NAME:
        start = cursor.take(head[0])
        yield from body.read_arguments(head["name"], Syntax.JSON)
    else:
        yield from body.read_calls(tagged=False)
    calls, raw = body.calls, start + body.raw
    follower = (yield from cursor.at(grammar.after_call)) or (yield from cursor.next_char())
    may_be_a_rest = not (context.starts_line or head[0].startswith(("[", "{", "｛")))  # Of a list whose start is lost.
    if calls and follower in grammar.end_tags and not (fence or may_be_a_rest):
        calls[0] = amended(repaired(calls[0], MISSING_TAG), placement=Placement.WHOLE_REPLY)
        return calls_segment(raw + cursor.take(follower), calls, grammar.dialect_of[follower])
    closes_fence = bool(fence) and (yield from cursor.at(markers("```")))
    is_listing = len(calls) > 1 and body.whole and all(it.arguments is None and not has_values(it) for it in calls)
    is_call = calls and not is_listing and (body.shaped or start) and (kind in grammar.bare or grammar.reads_all)
    if not (is_call or fence) and (is_listing or (calls and calls[-1].fault is TOO_DEEP)):
        return Segment(SegmentKind.PROSE, raw)  # Reading it again from each of its starts would find no more.
    if not is_call or (fence and follower and not closes_fence):
        cursor.unread(raw)
        return None
    raw = fence + raw + ((yield from cursor.run(_TICKS)) if closes_fence else "")
    is_known_form = kind in grammar.bare and (not start or "\n" in head["gap"])
    calls = [_as_whole_reply(call, body, kind, is_known_form) for call in calls]
    calls = [repaired(call, repair_of("fence")) for call in calls] if fence else calls
    return calls_segment(raw, calls, grammar.bare.get(kind, UNKNOWN), _evidence(source, body, context))


def _as_whole_reply(call: CallPart, body: LiteralBody, kind: Body, is_known_form: bool) -> CallPart:
    """Marks a bare call as one that counts only as the whole reply, and refuses it if its form is not whole."""
    call = amended(call, placement=Placement.WHOLE_REPLY)
    # With no opener, `f({…})` may pass the object as the first parameter.
    call = call.refused(UNKNOWN_FORM) if repair_of("parentheses") in text_form_of(call).repairs else call
    if body.in_list or not (body.whole and is_known_form):
        return call.refused(_UNFINISHED_LIST if body.in_list else call.fault or UNTAGGED)
    if call.arguments is None:
        return call.refused(NO_ARGUMENTS_KEY)
    return repaired(call, _NO_TAG) if kind is Body.BARE_OBJECTS else call


def _evidence(source: ScanInput, body: LiteralBody, context: Context) -> Evidence:
    tools = source.tools
    if not (body.whole or context.opens_reply) and source.grammar.block_starts.pattern.search(body.raw):
        return Evidence.UNCLEAR  # It may have swallowed a real call.
    names_a_tool = tools.offered is None or any(tools.is_offered(call.name) for call in body.calls)
    return Evidence.BARE if names_a_tool else Evidence.FOREIGN
