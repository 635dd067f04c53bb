"""Finds where a bracketed literal ends. It tracks quotes, so that a tag inside a string is only text."""

from __future__ import annotations

from ..repair.strings import CLOSING_QUOTES, RAW_QUOTES
from .cursor import Cursor, Paused, Sink
from .grammar import QUOTES, Grammar, markers

_BEFORE_VALUE = tuple("{[(,:=")
_AFTER_VALUE = tuple("}])\"'>,")


class BracketReader:
    """Reads one span into `sink`. In a backtick span (`quoted`), a backtick ends it."""

    def __init__(self, cursor: Cursor, grammar: Grammar, sink: Sink, quoted: bool = False) -> None:
        self._cursor = cursor
        self._grammar = grammar
        self._sink = sink
        self._quoted = quoted
        self._previous = "\n"
        self._last_visible = ""

    def _keep(self, text: str) -> None:
        self._sink(text)
        self._previous = text[-1]
        self._last_visible = text.rstrip()[-1:] or self._last_visible

    def read(self, to_next_tag: bool = False) -> Paused[bool]:
        """Up to the bracket that closes the first one (True), or else to a tag outside strings or the end (False)."""
        cursor, depth = self._cursor, 0
        while marker := (yield from cursor.until(self._grammar.in_literal, self._keep)):
            if self._ends_span(marker):
                break
            opens_string = marker in QUOTES and (marker not in "'`" or self._may_open_string())
            self._keep(cursor.take(marker))
            if opens_string:
                yield from self._string(CLOSING_QUOTES.get(marker, marker))
            elif marker in ("{", "[", "(", "｛"):
                depth += 1
            elif marker in ("}", "]", ")", "｝"):
                depth -= 1
                if not depth and not to_next_tag:
                    return True
        return False

    def _ends_span(self, marker: str) -> bool:
        if marker in self._grammar.openers:
            # Anywhere else it is likelier to be inside a value that lost its quotes.
            return self._previous == "\n" or self._last_visible in _AFTER_VALUE
        return marker in self._grammar.stops or (marker == "`" and self._quoted)

    def _may_open_string(self) -> bool:
        return self._last_visible in _BEFORE_VALUE

    def _string(self, closer: str) -> Paused[None]:
        cursor = self._cursor
        ends = markers(closer) if closer in RAW_QUOTES else markers(closer, "\\\\", "\\" + closer[0])
        while marker := (yield from cursor.until(ends, self._keep)):
            after_letter = self._previous.isalpha()
            self._keep(cursor.take(marker))
            if marker == closer and not (closer == "'" and after_letter and (yield from cursor.next_char()).isalpha()):
                return
