"""Backtick spans and code fences, in which a call is only an example."""

from __future__ import annotations

import io
import re
from collections.abc import Callable

from .cursor import SPACE, Cursor, Paused
from .grammar import Grammar, markers
from .prose import Prose

_RUN_OF = {"`": re.compile("`*"), "~": re.compile("~*")}
_FENCE_INFO = re.compile(r"[^`\n]*[`\n]")
_FENCE_LABEL = re.compile(r"[\w+-]*[ \t\r]*\n")
_NEXT_VISIBLE = re.compile(r"[ \t\r]*[^ \t\r]")
_ANY_VISIBLE = re.compile(r"\s*\S")


class Markdown:
    def __init__(self, cursor: Cursor, grammar: Grammar, prose: Prose, report_hidden: Callable[[str], None]) -> None:
        self._cursor = cursor
        self._grammar = grammar
        self._prose = prose
        self._report_hidden = report_hidden

    def read_newline(self) -> Paused[None]:
        """A backtick span ends with its line, unless the markup that it quotes goes on."""
        prose = self._prose
        prose.say((yield from self._cursor.run(SPACE)))
        if prose.ticks:
            follower = prose.after_markup and (yield from self._cursor.at(self._grammar.in_prose))
            if follower != "`" and follower not in self._grammar.stops:
                prose.abandon_span()

    def read_ticks(self, char: str) -> Paused[None]:
        cursor, prose = self._cursor, self._prose
        ticks = yield from cursor.run(_RUN_OF[char])
        if len(ticks) >= 3 and len(ticks) != prose.ticks and (yield from self._opens_fence(char)):
            prose.abandon_span()
            if prose.after_markup and not (yield from cursor.look(_ANY_VISIBLE)):
                prose.markup(ticks)  # A stray closing fence ends the reply.
            else:
                prose.say(ticks)
                yield from self.read_fence(ticks)
        elif char != "`" or prose.ticks not in (0, len(ticks)):
            prose.say(ticks)
        elif prose.ticks and not (yield from self._looks_like_an_opening_tick()):
            prose.close_span()
            prose.say(ticks)
        else:
            prose.abandon_span()
            prose.say(ticks)
            prose.ticks = len(ticks)

    def _looks_like_an_opening_tick(self) -> Paused[bool]:
        prose = self._prose
        return prose.holds_calls and prose.recent[-1].isspace() and (yield from self._cursor.next_char()).isalnum()

    def _opens_fence(self, char: str) -> Paused[bool]:
        if char == "~":
            return self._prose.line_blank
        info, _ = yield from self._cursor.peek(_FENCE_INFO)
        if info.endswith("`"):
            return False
        wraps_call = info.startswith(tuple(self._grammar.openers))
        return self._prose.line_blank or not info or bool(_FENCE_LABEL.match(info)) or wraps_call

    def read_fence(self, opener: str) -> Paused[None]:
        """Fenced text is an example. If the fence never closes we cannot be sure, so its calls are reported."""
        cursor, prose, inside, depth = self._cursor, self._prose, io.StringIO(), 1

        def say(text: str) -> None:
            inside.write(text)
            prose.say(text)

        while depth and (yield from cursor.until(markers(opener[:3]), say)):
            starts_line = prose.line_blank
            ticks = yield from cursor.run(_RUN_OF[opener[0]])
            say(ticks)
            follower, _ = yield from cursor.peek(_NEXT_VISIBLE)
            if len(ticks) >= len(opener) and starts_line and follower[:1].isalnum():
                depth += 1
            elif len(ticks) >= len(opener) and (starts_line or not follower.strip()):
                depth -= 1
        if depth:
            self._report_hidden(inside.getvalue())
