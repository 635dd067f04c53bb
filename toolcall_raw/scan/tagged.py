"""Reads what follows an opener: picks the row, and runs its body reader."""

from __future__ import annotations

import re

from ..model.faults import CUT_OFF, Fault
from ..model.values import Repair
from .attempt import Attempt, refused
from .bodies import Bodies
from .cursor import Cursor, Paused
from .envelopes import Envelopes
from .grammar import Grammar, compiled, markers
from .literals import LiteralBody
from .net import Net
from .output import Output
from .prose import Prose
from .rows import Body, Row

MISSING_TAG = Repair("missing_tag", "read a call whose start or end tag is missing")
_UNREADABLE = Fault("malformed", "what follows its tag cannot be read as a call")
_CLOSING_TICK = re.compile(r"`[^`]")
_FIRST_LINE = re.compile(r"\s*(?:[^\s`][^\n`]*[\n`]|`)")
_WORDS = re.compile(r"[\w.-]*\w")
_AFTER_MENTION = tuple(" .,;:)\"'”’*，。」』")


class TaggedCalls:
    def __init__(
        self,
        cursor: Cursor,
        grammar: Grammar,
        envelopes: Envelopes,
        prose: Prose,
        output: Output,
        bodies: Bodies,
        net: Net,
    ) -> None:
        self._cursor = cursor
        self._grammar = grammar
        self._envelopes = envelopes
        self._prose = prose
        self._output = output
        self._bodies = bodies
        self._net = net
        self.mentioned = False  # An opener has been left as prose, so its closer is prose too.
        self._wrapper: tuple[int, str, Row] | None = None  # The last one, and how many attempts came before it.

    def finish(self) -> None:
        """A wrapper in which no call was found held one that was cut off or broken."""
        if self._wrapper and self._wrapper[0] == self._found():
            self._output.add([refused(CUT_OFF, self._wrapper[1])], self._wrapper[2].dialect)

    def _found(self) -> int:
        return len(self._output.attempts) + len(self._output.shown)

    def read(self, opener: str, prompted: bool = False) -> Paused[Row | None]:
        """Read the call that `opener` starts. A row that starts a message instead is returned to the scanner.

        `prompted`: the opener is not in the text, since the prompt may have held it.
        """
        cursor, prose, rows = self._cursor, self._prose, self._grammar.rows[opener]
        opener = "" if prompted else cursor.take(opener)
        if not (found := (yield from self._head(rows))):
            if not prompted:
                yield from self._read_headless(opener, rows)
            return None
        row, head = found
        prose.notice_quote()
        start = opener + cursor.take(head[0])
        if row.body in (Body.WRAPPER, Body.REASONING, Body.ANSWER):
            if row.body is Body.WRAPPER and row.closers and not prose.quoted:
                self._wrapper = self._found(), start, row
            prose.wrappers = (
                (prose.wrappers[-256:] + start if prose.after_markup else start) if row.body is Body.WRAPPER else ""
            )
            prose.markup(start)
            return None if row.body is Body.WRAPPER or prose.ticks else row
        name, call_id = (head.groupdict().get("name") or "").strip(), head.groupdict().get("id") or ""
        if name:
            self._bodies.announce(name, call_id)
        if row.tags:
            attempts = [(yield from self._bodies.read_parameters(row, name))]
            raw = attempts[0].raw or ""
        else:
            raw, attempts = yield from self._read_literals(row, name, fenced=opener.startswith("```"))
        if call_id and call_id != name:
            attempts[0].id = call_id
        prose.markup(start + raw, attempts, row.dialect)
        return None

    def _head(self, rows: list[Row]) -> Paused[tuple[Row, re.Match[str]] | None]:
        heads, envelopes = [compiled(row.head) for row in rows], self._envelopes
        head = yield from self._cursor.look(_CLOSING_TICK, *heads)
        if head is None or head.re is _CLOSING_TICK:
            return None
        row, name = rows[heads.index(head.re)], head.groupdict().get("name")
        if row.needs_tool and name is not None and envelopes.offered is not None and not envelopes.is_offered(name):
            return (yield from self._head([other for other in rows if other is not row]))
        return row, head

    def read_parameters_alone(self, start: str) -> Paused[bool]:
        """Read parameters whose call's start is lost, if `start` does begin a key."""
        row = self._grammar.key_starts[start]
        assert row.tags
        if not (yield from self._cursor.look(compiled(row.tags.key))):
            return False
        attempt = yield from self._bodies.read_parameters(row, "")
        self._prose.markup(attempt.raw or "", [attempt], row.dialect)
        return True

    def _read_literals(self, row: Row, name: str, fenced: bool) -> Paused[tuple[str, list[Attempt]]]:
        body = self._bodies.literal()
        body.fenced = fenced
        if row.body is Body.ARGUMENTS:
            yield from body.read_arguments(name, row.syntax)
        else:
            yield from body.read_calls(tagged=True, most=self._output.most_calls, keyed=row.body is Body.KEYED_CALLS)
            if not body.attempts and "]" not in body.raw:
                body.attempts.append((yield from self._unreadable(body)))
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
        if (yield from self._net.read(opener)):
            return
        rows = [row for row in rows if not row.needs_tool]
        if not (rows and (yield from self._is_attempt(opener, rows))):
            is_token = opener.startswith("<|") and rows and rows[0].weak is not None
            if is_token and not (yield from self._prose.is_mention(self._cursor)):
                self._prose.markup(opener)
            else:
                self._prose.say(opener)
                self.mentioned |= bool(rows) and not self._prose.ticks
            return
        self._prose.notice_quote()
        body = self._bodies.literal()
        attempt = yield from self._unreadable(body)
        closer = yield from self._take_closer(tuple(closer for row in rows for closer in row.closers))
        attempt.raw = opener + body.raw + closer
        self._prose.markup(attempt.raw, [attempt], rows[0].dialect)

    def _is_attempt(self, opener: str, rows: list[Row]) -> Paused[bool]:
        line, _ = yield from self._cursor.peek(_FIRST_LINE)
        words = _WORDS.findall(line.partition("</")[0])
        opens_with_tool = bool(words) and self._envelopes.is_offered(words[0])
        if rows[0].line_start:
            return opens_with_tool and line.split(words[0], 1)[1].strip()[:1] in ("", "(", "[", "{")
        goes_on = line.startswith(_AFTER_MENTION) or not line[:1].isascii()
        in_sentence = not self._prose.line_blank and goes_on and bool(line.strip())
        if in_sentence and not opens_with_tool and "{" not in line and not opener.endswith(" "):
            return False
        return any(row.weak is None or compiled(row.weak).match(line) for row in rows) or any(
            map(self._envelopes.is_offered, words)
        )
