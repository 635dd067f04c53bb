"""Reads what follows an opener: picks the row, and runs its body reader."""

from __future__ import annotations

import io
import re
from typing import Any

from ..model.faults import CUT_OFF, Fault
from ..model.values import Repair
from ..repair.literal import Syntax
from .attempt import Attempt, refused
from .cursor import Cursor, Paused
from .dialects import Body, Row
from .envelopes import Envelopes
from .grammar import Grammar, compiled, markers
from .literals import LiteralBody
from .output import Output
from .parameters import ParameterBody
from .prose import QUOTED, Prose

MISSING_TAG = Repair("missing_tag", "read a call whose start or end tag is missing")
_UNREADABLE = Fault("malformed", "what follows its tag is not a call in a known form")
_CLOSING_TICK = re.compile(r"`[^`]")
_FIRST_LINE = re.compile(r"\s*(?:[^\s`][^\n`]*[\n`]|`)")
_WORDS = re.compile(r"[\w.-]*\w")
_AFTER_MENTION = tuple(" .,;:)\"'”’*，。")
_OPENING_QUOTE = re.compile(r"""[\s(:][\"'“‘]""")


class TaggedCalls:
    def __init__(self, cursor: Cursor, grammar: Grammar, envelopes: Envelopes, prose: Prose, output: Output) -> None:
        self._cursor = cursor
        self._grammar = grammar
        self._envelopes = envelopes
        self._prose = prose
        self._output = output
        self._body: LiteralBody | ParameterBody | None = None
        self.mentioned = False  # An opener has been left as prose, so its closer is prose too.

    def preview(self) -> Any:
        return self._body.preview() if self._body else None

    def new_literal_body(self) -> LiteralBody:
        self._body = LiteralBody(self._cursor, self._grammar, self._envelopes, self._announce, bool(self._prose.ticks))
        return self._body

    def _announce(self, name: str, call_id: str | None = None) -> None:
        if not self._prose.ticks and not self._prose.holds_calls:
            self._output.announce(name, call_id)

    def read(self, opener: str) -> Paused[Row | None]:
        """Read the call that `opener` starts. A row that starts a message instead is returned to the scanner."""
        cursor, rows, heads = self._cursor, self._grammar.rows[opener], self._grammar.heads(opener)
        cursor.take(opener)
        head = yield from cursor.look(_CLOSING_TICK, *heads)
        if head is None or head.re is _CLOSING_TICK:
            yield from self._read_headless(opener, rows)
            return None
        row = rows[heads.index(head.re)]
        start = opener + cursor.take(head[0])
        if row.body in (Body.WRAPPER, Body.REASONING, Body.ANSWER):
            self._prose.markup(start)
            return None if row.body is Body.WRAPPER or self._prose.ticks else row
        in_quotes = _OPENING_QUOTE.match(self._prose.recent)
        name, call_id = (head.groupdict().get("name") or "").strip(), head.groupdict().get("id") or ""
        if name:
            self._announce(name, call_id)
        if row.body is Body.PARAMETERS:
            raw, attempts = yield from self._read_parameters(row, name)
        else:
            raw, attempts = yield from self._read_literals(row, name)
        self._body = None
        if call_id and call_id != name:
            attempts[0].id = call_id
        follower = (yield from cursor.next_char()) if in_quotes else None
        if follower and follower in "\"'”’":
            self._prose.say(start + raw)
        else:
            attempts = [attempt.refuse(QUOTED) for attempt in attempts] if follower == "" else attempts
            self._prose.markup(start + raw, attempts, row.dialects.split()[0])
        return None

    def read_parameters_alone(self, start: str) -> Paused[bool]:
        """Read parameters whose call's start is lost, if `start` does begin a key."""
        row = self._grammar.key_starts[start]
        assert row.tags
        if not (yield from self._cursor.look(compiled(row.tags.key))):
            return False
        raw, attempts = yield from self._read_parameters(row, "")
        self._prose.markup(raw, attempts, row.dialects.split()[0])
        return True

    def _read_parameters(self, row: Row, name: str) -> Paused[tuple[str, list[Attempt]]]:
        body = self._body = ParameterBody(self._cursor, row, name, self._envelopes.depth)
        attempt = yield from body.read()
        if not body.whole and not self._prose.ticks:
            rest = io.StringIO()
            stop = yield from self._cursor.until(markers(*row.closers, *row.openers), rest.write)
            attempt.raw = body.raw + rest.getvalue() + (self._cursor.take(stop) if stop in row.closers else "")
        return attempt.raw or "", [attempt]

    def _read_literals(self, row: Row, name: str) -> Paused[tuple[str, list[Attempt]]]:
        body = self.new_literal_body()
        if row.body is Body.CALLS:
            yield from body.read_calls(tagged=True, most=self._output.most_calls)
            if not body.attempts and "]" not in body.raw:
                body.attempts.append((yield from self._unreadable(body)))
        else:
            yield from body.read_arguments(name, Syntax.GEMMA if row.body is Body.GEMMA else Syntax.JSON)
        yield from body.check_tail()
        closer = yield from self._take_closer(row.closers)
        if row.closers and not closer and body.attempts and "<|call|>" not in row.closers:  # A stop token: never sent.
            body.attempts[-1].repairs += (MISSING_TAG,)
        return body.raw + closer, body.attempts

    def _take_closer(self, closers: tuple[str, ...]) -> Paused[str]:
        return self._cursor.take((yield from self._cursor.at(markers(*closers))))

    def _unreadable(self, body: LiteralBody) -> Paused[Attempt]:
        raw = yield from body.read_unknown()
        name = next((word for word in _WORDS.findall(raw[:200]) if self._envelopes.is_offered(word)), "")
        return refused(_UNREADABLE if (yield from self._cursor.next_char()) else CUT_OFF, raw, name)

    def _read_headless(self, opener: str, rows: list[Row]) -> Paused[None]:
        if not (yield from self._is_attempt(opener, rows)):
            if rows[0].weak is not None and opener.startswith("<|"):
                self._prose.markup(opener)
            else:
                self._prose.say(opener)
                self.mentioned |= not self._prose.ticks
            return
        body = self.new_literal_body()
        attempt = yield from self._unreadable(body)
        closer = yield from self._take_closer(tuple(closer for row in rows for closer in row.closers))
        attempt.raw = opener + body.raw + closer
        self._prose.markup(attempt.raw, [attempt], rows[0].dialects.split()[0])

    def _is_attempt(self, opener: str, rows: list[Row]) -> Paused[bool]:
        line, _ = yield from self._cursor.peek(_FIRST_LINE)
        words = _WORDS.findall(line.partition("</")[0])
        opens_with_tool = bool(words) and self._envelopes.is_offered(words[0])
        if rows[0].line_start:
            return opens_with_tool and line.split(words[0], 1)[1].strip()[:1] in ("", "(", "[", "{")
        in_sentence = not self._prose.line_blank and line.startswith(_AFTER_MENTION) and bool(line.strip())
        if in_sentence and not opens_with_tool and "{" not in line and not opener.endswith(" "):
            return False
        return any(row.weak is None or compiled(row.weak).match(line) for row in rows) or any(
            map(self._envelopes.is_offered, words)
        )
