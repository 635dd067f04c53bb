"""The text that has arrived and is not yet read.

Readers are generators that pause inside these methods until enough text has come. Consumed text leaves the buffer,
so the work is linear, and no method's answer depends on where the chunks were cut.
"""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Generator
from typing import TypeVar

from .patterns import Markers, compiled, may_change

_T = TypeVar("_T")
Paused = Generator[None, None, _T]
Sink = Callable[[str], object]

WINDOW = 256
_KEPT = 2
SPACE = re.compile(r"\s*")


class Cursor:
    """`text[pos:]` is unread. Two characters before it are kept, to tell whether a name may start at `pos`."""

    def __init__(self) -> None:
        self.text = ""
        self.pos = 0
        self.ended = False

    def push(self, chunk: str) -> None:
        if self.pos > _KEPT:
            self.text, self.pos = self.text[self.pos - _KEPT :] + chunk, _KEPT
        else:
            self.text += chunk

    def take(self, text: str) -> str:
        """Consume `text`, which another method has just found next."""
        self.pos += len(text)
        return text

    def unread(self, text: str) -> None:
        """Put back `text`, which was the last to be consumed."""
        if len(text) <= self.pos:
            self.pos -= len(text)
        else:
            self.text, self.pos = text + self.text[self.pos :], 0

    def until(self, markers: Markers, sink: Sink) -> Paused[str]:
        """Pass text to `sink` as it comes, up to the next marker. Returns that marker unconsumed, or "" at the end."""
        while True:
            text, start = self.text, self.pos
            found = markers.pattern.search(text, start)
            decided = len(text)
            if not self.ended and not (found and found.start() + markers.longest <= decided):
                decided = markers.undecided_from(text, start)
            if found and found.start() >= decided:
                found = None
            self.pos = found.start() if found else decided
            if self.pos > start:
                sink(text[start : self.pos])
            if found or self.ended:
                return found[0] if found else ""
            yield

    def text_until(self, markers: Markers) -> Paused[tuple[str, str]]:
        """Consume the text up to the next marker, and return both. The marker is unconsumed, and "" at the end."""
        text = io.StringIO()
        marker = yield from self.until(markers, text.write)
        return text.getvalue(), marker

    def run(self, characters: re.Pattern[str]) -> Paused[str]:
        """Consume a run of the characters that the pattern, `[…]*`, matches."""
        pieces = []
        while True:
            end = characters.match(self.text, self.pos).end()  # type: ignore[union-attr]
            pieces.append(self.text[self.pos : end])
            self.pos = end
            if end < len(self.text) or self.ended:
                return "".join(pieces)
            yield

    def next_char(self) -> Paused[str]:
        """The next character, unconsumed, or "" at the end."""
        while self.pos >= len(self.text) and not self.ended:
            yield
        return self.text[self.pos : self.pos + 1]

    def at(self, markers: Markers) -> Paused[str]:
        """The marker that comes next, unconsumed, or ""."""
        while not self.ended and len(self.text) - self.pos < markers.longest:
            rest = self.text[self.pos :]
            if rest and rest not in markers.prefixes:
                break
            yield
        found = markers.pattern.match(self.text, self.pos)
        return found[0] if found else ""

    def look(self, *patterns: str) -> Paused[re.Match[str] | None]:
        """The match, unconsumed, of the first pattern that fits within the window."""
        window = self.text[self.pos : self.pos + WINDOW]
        for pattern in patterns:
            while not self.ended and len(window) < WINDOW and may_change(pattern, window):
                yield
                window = self.text[self.pos : self.pos + WINDOW]
            if match := compiled(pattern).match(window):
                return match
        return None

    def ends_within(self, *patterns: str) -> Paused[bool]:
        """Whether the text ends in the middle of what one of the patterns would match."""
        for pattern in patterns:
            yield from self.look(pattern)
            rest = self.text[self.pos : self.pos + WINDOW]
            if self.ended and len(rest) < WINDOW and may_change(pattern, rest):
                return True
        return False
