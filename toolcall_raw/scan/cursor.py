"""The only code that knows about chunks.

The grammar is written as generators that pause inside these methods until enough text has come. Consumed text
leaves the buffer, so the work is linear, and no method's answer depends on where the chunks were cut.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

_T = TypeVar("_T")
Paused = Generator[None, None, _T]
Sink = Callable[[str], object]

WINDOW = 256
SPACE = re.compile(r"\s*")


class Markers:
    """Literal strings to search for. Of two that start at one place, the longer wins."""

    def __init__(self, markers: Iterable[str]) -> None:
        ordered = sorted(set(markers), key=len, reverse=True)
        self.pattern = re.compile("|".join(map(re.escape, ordered)) or "(?!)")
        self.longest = len(ordered[0]) if ordered else 0
        self.prefixes = frozenset(marker[:size] for marker in ordered for size in range(1, len(marker)))
        firsts = "".join({prefix[0] for prefix in self.prefixes})
        self._firsts = re.compile(f"[{re.escape(firsts)}]" if firsts else "(?!)")

    def undecided_from(self, text: str, pos: int) -> int:
        """Where a tail begins that more text could turn into a marker."""
        first = self._firsts.search(text, max(pos, len(text) - self.longest + 1))
        while first and text[first.start() :] not in self.prefixes:
            first = self._firsts.search(text, first.end())
        return first.start() if first else len(text)


class Cursor:
    def __init__(self) -> None:
        self._text = ""
        self._pos = 0
        self._pushed = 0
        self.ended = False

    def offset(self) -> int:
        """How much of all the text has been consumed."""
        return self._pushed - len(self._text) + self._pos

    def push(self, chunk: str) -> None:
        self._pushed += len(chunk)
        self._text = self._text[self._pos :] + chunk
        self._pos = 0

    def take(self, text: str) -> str:
        """Consume `text`, which another method has just found next."""
        self._pos += len(text)
        return text

    def unread(self, text: str) -> None:
        """Put back `text`, which was the last to be consumed."""
        if len(text) <= self._pos:
            self._pos -= len(text)
        else:
            self._text, self._pos = text + self._text[self._pos :], 0

    def until(self, markers: Markers, sink: Sink) -> Paused[str]:
        """Pass text to `sink` as it comes, up to the next marker. Returns that marker unconsumed, or "" at the end."""
        while True:
            text, start = self._text, self._pos
            found = markers.pattern.search(text, start)
            decided = len(text)
            if not self.ended and not (found and found.start() + markers.longest <= decided):
                decided = markers.undecided_from(text, start)
            if found and found.start() >= decided:
                found = None
            self._pos = found.start() if found else decided
            if self._pos > start:
                sink(text[start : self._pos])
            if found or self.ended:
                return found[0] if found else ""
            yield

    def run(self, characters: re.Pattern[str]) -> Paused[str]:
        """Consume a run of the characters that the pattern, `[…]*`, matches."""
        pieces = []
        while True:
            end = characters.match(self._text, self._pos).end()  # type: ignore[union-attr]
            pieces.append(self._text[self._pos : end])
            self._pos = end
            if end < len(self._text) or self.ended:
                return "".join(pieces)
            yield

    def next_char(self) -> Paused[str]:
        """The next character, unconsumed, or "" at the end."""
        while self._pos >= len(self._text) and not self.ended:
            yield
        return self._text[self._pos : self._pos + 1]

    def at(self, markers: Markers) -> Paused[str]:
        """The marker that comes next, unconsumed, or ""."""
        while not self.ended and len(self._text) - self._pos < markers.longest:
            rest = self._text[self._pos :]
            if rest and rest not in markers.prefixes:
                break
            yield
        found = markers.pattern.match(self._text, self._pos)
        return found[0] if found else ""

    def look(
        self, *patterns: re.Pattern[str], hopeful: Callable[[str], object] | None = None
    ) -> Paused[re.Match[str] | None]:
        """The match, unconsumed, of the first pattern that fits within the window.

        More text must not change the answer: each pattern ends on a definite character, and none fits the start
        of a text that another fits later. `hopeful` may say sooner that the text so far can never match.
        """
        while True:
            window = self._text[self._pos : self._pos + WINDOW]
            for pattern in patterns:
                if match := pattern.match(window):
                    return match
            if self.ended or len(window) == WINDOW or (hopeful and window and not hopeful(window)):
                return None
            yield

    def peek(self, extent: re.Pattern[str]) -> Paused[tuple[str, bool]]:
        """The text that `extent` matches, or else the whole window; and whether the text ends there."""
        if match := (yield from self.look(extent)):
            return match[0], False
        window = self._text[self._pos : self._pos + WINDOW]
        return window, len(window) < WINDOW
