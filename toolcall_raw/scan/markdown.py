"""All the ways to quote: spans, fences, block quotes, indented code and HTML. A call in any is only an example."""

from __future__ import annotations

import io
import re
from collections.abc import Callable

from .cursor import SPACE, Cursor, Paused, Sink
from .grammar import Grammar, markers
from .prose import Prose

_RUN_OF = {"`": re.compile("`*"), "~": re.compile("~*")}
_QUOTE_MARKS = re.compile(r"\A(?!>>> )[> ]+")
_INDENTS = ("    ", "\t")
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
        self._last_block = ("", ""), -1

    @property
    def closing_block(self) -> tuple[str, str] | None:
        """The label and the text of the quoted block that ends the reply, if one does."""
        block, said = self._last_block
        return block if said == self._prose.said else None

    def read_block(self, space: str) -> Paused[bool]:
        """Read a block quote or indented code, if one begins here. `space` came before it."""
        cursor, prose = self._cursor, self._prose
        blank_lines, _, indent = space.rpartition("\n")
        is_code = "\n" in blank_lines and indent.startswith(_INDENTS) and not (prose.at_start or prose.after_markup)
        if not is_code and (yield from cursor.at(markers(">", ">>>", ">>> "))) in ("", ">>>"):
            return False
        inside, holds_markup = io.StringIO(), False
        while True:
            line = io.StringIO()
            yield from cursor.until(markers("\n"), self._saying_into(line))
            space = yield from cursor.run(SPACE)
            inside.write((line.getvalue() if is_code else _QUOTE_MARKS.sub("", line.getvalue())) + space)
            holds_markup |= bool(re.search(r"<[^\s\d]|\[[A-Z]|>>>\w", line.getvalue()))
            follower = yield from cursor.next_char()
            goes_on = space.rpartition("\n")[2].startswith(_INDENTS) if is_code else follower == ">"
            # A quoted call may run on over lines that are not marked.
            if not follower or not (goes_on or (holds_markup and space.count("\n") == 1)):
                cursor.unread(space)
                self._end_block(inside.getvalue(), is_closed=True)
                return True
            prose.say(space)

    def read_element(self, start: str) -> Paused[None]:
        cursor, prose, inside = self._cursor, self._prose, io.StringIO()
        prose.say(cursor.take(start))
        if (yield from cursor.next_char()) in (">", " "):
            closer = yield from cursor.until(markers(f"</{start[1:]}>"), self._saying_into(inside))
            prose.say(cursor.take(closer))
            self._end_block(inside.getvalue().partition(">")[2], bool(closer))

    def read_closing_quote(self) -> Paused[None]:
        quote = self._cursor.take(self._prose.closer)
        if quote not in "'’" or not (yield from self._cursor.next_char()).isalpha():
            self._prose.close_span()
        self._prose.say(quote)

    def _saying_into(self, kept: io.StringIO) -> Sink:
        def say(text: str) -> None:
            kept.write(text)
            self._prose.say(text)

        return say

    def _end_block(self, inside: str, is_closed: bool, label: str = "") -> None:
        """If it never closes we cannot be sure that it quotes, so its calls are reported."""
        if is_closed:
            self._last_block = (label, inside), self._prose.said
        else:
            self._report_hidden(inside)

    def read_newline(self) -> Paused[None]:
        """A span ends with its line, unless the markup that it quotes goes on."""
        prose, space = self._prose, (yield from self._cursor.run(SPACE))
        prose.say(space)
        if prose.quoted:
            follower = prose.after_markup and (yield from self._cursor.at(self._grammar.in_prose))
            if follower != "`" and follower not in self._grammar.stops:
                prose.abandon_span()
        if not prose.quoted:
            yield from self.read_block(space)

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
        elif char != "`" or prose.closer or prose.ticks not in (0, len(ticks)):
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
        cursor, prose, inside, depth = self._cursor, self._prose, io.StringIO(), 1
        say = self._saying_into(inside)
        while depth and (yield from cursor.until(markers(opener[:3]), say)):
            starts_line = prose.line_blank
            ticks = yield from cursor.run(_RUN_OF[opener[0]])
            say(ticks)
            follower, _ = yield from cursor.peek(_NEXT_VISIBLE)
            if len(ticks) >= len(opener) and starts_line and follower[:1].isalnum():
                depth += 1
            elif len(ticks) >= len(opener) and (starts_line or not follower.strip()):
                depth -= 1
        text = inside.getvalue()
        label = _FENCE_LABEL.match(text)
        self._end_block(text[label.end() if label else 0 :].rstrip(opener[0]), not depth, label[0] if label else "")
