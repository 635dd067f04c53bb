"""Reads what follows a known opener: picks the row, and runs its body reader."""

from __future__ import annotations

import io
import re

from ...model.faults import CUT_OFF, Fault
from ...model.values import Repair
from ..cursor import SPACE, Paused
from ..patterns import compiled, markers
from ..pieces import Effect, Evidence, Piece, Place, Start, amended, calls_piece, refused, repaired, written_of
from ..rows import Body, Row
from ..shapes import LIST_OF_TOOLS
from .literals import LiteralBody
from .parameters import read_parameters
from .sentences import is_mention
from .source import ScanInput
from .unknown import read_after_opener

MISSING_TAG = Repair("missing_tag", "read a call whose start or end tag is missing")
_UNREADABLE = Fault("malformed", "what follows its tag cannot be read as a call")
_CLOSING_TICK = r"`[^`]"
_WORDS_AFTER_TAG = r"[^<>{}()\n]{0,160}>(?:,? [a-z]+[ ,.]|\.(?:\s|\Z))"  # As in "write <function=f> and then".
_FIRST_LINE = r"\s*[^\n`]*[\n`]?"
_WORDS = re.compile(r"[\w.-]*\w")
_AFTER_MENTION = tuple(" .,;:)\"'”’*，。」』")
_EFFECTS = {Body.WRAPPER: Effect.WRAPPER, Body.REASONING: Effect.REASONING, Body.ANSWER: Effect.TO_USER}


def read_tagged(source: ScanInput, start: Start, place: Place) -> Paused[Piece | None]:
    rows = source.grammar.rows[start.text]
    if start.lead or (rows[0].is_label and not place.starts_line):
        return None
    opener = source.cursor.take(start.text)
    if place.in_sentence and opener.endswith(("=", " ", "name")) and (yield from source.cursor.look(_WORDS_AFTER_TAG)):
        return Piece(Effect.MENTION, opener)
    piece = yield from _read_row(source, rows, opener, place)
    if not piece and place.before.rstrip().endswith(LIST_OF_TOOLS):
        return Piece(Effect.MENTION, opener)
    piece = piece or (yield from read_after_opener(source, opener, place))
    return piece or (yield from _read_headless(source, rows, opener, place))


def read_prompted(source: ScanInput, place: Place) -> Paused[Piece | None]:
    """The reply may go on from an opener that its prompt ended with."""
    grammar = source.grammar
    start = yield from source.cursor.at(markers(*grammar.prompted))
    return (yield from _read_row(source, grammar.rows[grammar.prompted[start]], "", place)) if start else None


def _read_row(source: ScanInput, rows: list[Row], opener: str, place: Place) -> Paused[Piece | None]:
    """Read by the first row whose head comes next. `opener` has been consumed, or was in the prompt."""
    if not (found := (yield from _head(source, rows))):
        return None
    row, head = found
    start = opener + source.cursor.take(head[0])
    if row.is_label and not row.head:
        return (yield from _read_label(source, row, opener, place))
    if row.body in _EFFECTS:
        if row.body is not Body.WRAPPER:
            return Piece(_EFFECTS[row.body], start, closers=row.closers)
        cut_off = amended(refused(CUT_OFF, start), dialect=row.dialect)
        return Piece(Effect.WRAPPER, start, if_empty=cut_off if row.closers else None)
    name, call_id = (head.groupdict().get("name") or "").strip(), head.groupdict().get("id") or ""
    if name:
        source.announce(name, call_id)
    if row.tags and not (name and (yield from source.cursor.look(r"\s*\{"))):
        calls = [(yield from read_parameters(source, row, name, place.in_ticks))]
        raw = calls[0].source
    else:
        body = LiteralBody(source, place.in_ticks)
        raw, calls = (yield from _read_literals(source, body, row, opener, name)), body.calls
    if call_id and call_id != name:
        calls[0] = calls[0]._replace(id=call_id)
    return calls_piece(start + raw, calls, row.dialect)


def _head(source: ScanInput, rows: list[Row]) -> Paused[tuple[Row, re.Match[str]] | None]:
    envelopes = source.envelopes
    if (yield from source.cursor.look(_CLOSING_TICK)):
        return None
    for row in rows:
        if head := (yield from source.cursor.look(row.head)):
            name = head.groupdict().get("name")
            if not row.needs_tool or name is None or envelopes.may_be_offered(name):
                return row, head
    return None


def _read_literals(source: ScanInput, body: LiteralBody, row: Row, opener: str, name: str) -> Paused[str]:
    """Returns the text of the body and its end tag."""
    body.fenced = opener.startswith("```")
    if row.body in (Body.CALLS, Body.KEYED_CALLS):
        is_single = not (re.search("(?i)calls|tools", opener) or body.fenced)
        yield from body.read_calls(tagged=True, keyed=row.body is Body.KEYED_CALLS, is_single=is_single)
        if not body.calls and "]" not in body.raw:
            yield from body.read_unknown(_UNREADABLE)
    else:
        yield from body.read_arguments(name, row.syntax)
    yield from body.check_tail()
    closer = source.cursor.take((yield from source.cursor.at(markers(*row.closers))))
    if row.closers and not (closer or row.ends_itself) and body.calls:
        body.calls[-1] = repaired(body.calls[-1], MISSING_TAG)
    return body.raw + closer


def _read_label(source: ScanInput, row: Row, label: str, place: Place) -> Paused[Piece]:
    """A label such as "Thought:" is an ordinary word, unless the rest of the reply is in its dialect too."""
    cursor, last = source.cursor, place.last_call
    in_dialect = place.has_reasoned or (last is not None and written_of(last).dialect == row.dialect)
    text = io.StringIO()
    if row.body is Body.WRAPPER and in_dialect and place.opens_reply:
        return Piece(Effect.TOKEN, label)
    if row.body is Body.RESULT and in_dialect and last:
        yield from cursor.until(source.grammar.label_ends, text.write)
        return Piece(Effect.MARKUP, label + text.getvalue())
    if row.body is Body.REASONING and place.opens_reply:
        closer = (yield from cursor.until(source.grammar.label_ends, text.write)).removeprefix("\n")
        heads = [it.head for it in source.grammar.rows[closer]] if closer in row.closers else []
        is_closed = yield from cursor.look(*(rf"\n{re.escape(closer)}(?:{head})" for head in heads))
        cursor.unread(text.getvalue())
        if is_closed:
            return Piece(Effect.REASONING, label, closers=("\n" + closer,))
    return Piece(Effect.PROSE, label)


def _read_headless(source: ScanInput, rows: list[Row], opener: str, place: Place) -> Paused[Piece]:
    """No head fits. The opener is a word in a sentence, a lone token, or the start of a broken call."""
    cursor = source.cursor
    space = yield from cursor.run(SPACE)
    follower = yield from cursor.at(source.grammar.block_starts)
    cursor.unread(space)
    if follower in source.grammar.openers and not (rows[0].is_label or place.in_sentence):
        return Piece(Effect.LOOSE, opener)  # It is doubled, or wraps the call in another dialect's tags.
    evidence = yield from _evidence_without_head(source, rows, opener, place)
    if evidence is None:
        is_token = opener.startswith("<|") and rows[0].weak is not None
        if is_token and not (yield from is_mention(cursor, place)):
            return Piece(Effect.MARKUP, opener)
        return Piece(
            Effect.PROSE if rows[0].is_label or all(row.needs_tool for row in rows) else Effect.MENTION, opener
        )
    body = LiteralBody(source, place.in_ticks)
    yield from body.read_unknown(_UNREADABLE)
    closer = cursor.take((yield from cursor.at(markers(*(it for row in rows for it in row.closers)))))
    raw, dialect = opener + body.raw + closer, next((row for row in rows if not row.needs_tool), rows[0]).dialect
    return calls_piece(raw, [amended(body.calls[0], raw=raw)], dialect, evidence)


def _evidence_without_head(source: ScanInput, rows: list[Row], opener: str, place: Place) -> Paused[Evidence | None]:
    is_offered, first_line = source.envelopes.is_offered, (yield from source.cursor.look(_FIRST_LINE))
    line = first_line[0] if first_line else ""
    words = _WORDS.findall(line.partition("</")[0])
    opens_with_tool = bool(words) and is_offered(words[0])
    if opens_with_tool and (yield from source.cursor.ends_within(*(row.head for row in rows))):
        is_only_name = rows[0].is_label and (yield from source.cursor.look(r"\s*\S+\s*\Z"))
        return Evidence.NAME_IN_TAGS if is_only_name else Evidence.TAGS
    if rows[0].is_label:
        return Evidence.TAGS if opens_with_tool and (yield from source.cursor.look(rows[0].weak or "")) else None
    rows = [row for row in rows if not row.needs_tool]
    goes_on = line.startswith(_AFTER_MENTION) or not line[:1].isascii()
    if not place.starts_line and goes_on and line.strip() and not (opens_with_tool or "{" in line or opener[-1] == " "):
        return None
    if any(row.weak is None or compiled(row.weak).match(line) for row in rows):
        return Evidence.TAGS
    if not rows or not any(map(is_offered, words)):
        return None
    return Evidence.NAME_IN_TAGS if len(words) == 1 else Evidence.TAGS
