"""`GrowingValue`: reads one value while its text arrives, and has a preview of it at any time. Never for running.

It is the lenient reader, paused between two of its steps. A step that runs into the end of the text fails, and is tried
again when more has come, so only an unfinished key, number or comment is held. All that is added here is a string that
grows, and the preview.
"""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Sequence
from typing import Any

from ..model.values import RepairError
from .escapes import is_escaped
from .literal import (
    CLOSING_QUOTES,
    ESCAPED_QUOTE,
    LAST_TOKEN,
    QUOTE,
    Container,
    IfUnclosed,
    LiteralReader,
    Syntax,
    find_closer,
)

MOST_HELD = 4096  # Past that, a key or a comment ends the previews, since each try would read all of it.
# The first half of a pair, or an escape such as "\u00", at the end of the text.
_UNFINISHED_ESCAPE = re.compile(r"(?:\\u[dD][89abAB]\w\w|[\ud800-\udbff])?(?:\\(?:u\w{0,3}|x\w?|U\w{0,7})?)?\Z")
_MAY_BE_UNFINISHED = re.compile(r"\\(?:[uUx]|\Z)")
# After a fault, one of these shows that no unfinished key is its cause.
_GOES_ON = re.compile(r"[,}\]`<]")
_LONG_LIST, _LONG_TEXT = 256, 1024
_WAIT = -1  # In place of a step's end, if it must be taken again when more text has come.


class GrowingValue(LiteralReader):
    """`preview` is None until the value begins. It is a new object only when it has changed."""

    preview: Any = None
    is_whole = False
    has_ended = False  # The value is whole, or no more of it can be read.
    _end = 0  # Of the last step.
    _opening: re.Match[str] | None = None  # The quote of a string that is open.
    _string_so_far: str | None = None
    _shown: object = None
    _taken = 0

    def __init__(self, depth: int, syntax: Syntax = Syntax.JSON) -> None:
        super().__init__("", depth, syntax, IfUnclosed.REFUSE)
        self._escapes.is_checked = False

    def follow(self, text: io.StringIO, start: int = 0) -> Any:
        """Reads what has been written there since the last time, and gives the preview."""
        text.seek(self._taken or start)
        self.add(text.read())
        self._taken = text.tell()
        return self.preview

    def add(self, text: str) -> None:
        if self.has_ended or not text:
            return
        end, outermost = min(self._end, 1), self._open[0].members  # A step looks at the character before it.
        self._text = text = self._text[self._end - end :] + text
        self._tries_at_speed = self.MOST_TRIES if len(text) > _LONG_TEXT else 0
        try:
            while end < len(text) and not outermost and (further := self._go_on(end)) > end:
                end = further
        except RepairError as error:
            self.has_ended = error.reason != "truncated" and bool(_GOES_ON.search(text, error.position))
        self._end, self.is_whole = end, bool(outermost)
        self.has_ended = self.has_ended or self.is_whole or len(text) - end > MOST_HELD
        state = self._open[-1], len(self._open[-1].members), self._string_so_far
        if state != self._shown:
            self._shown, self.preview = state, outermost[0] if outermost else self._snapshot()

    @property
    def rest(self) -> str:
        """The text after the last step."""
        return self._text[self._end :]

    def _go_on(self, pos: int) -> int:
        if self._opening:
            return self._more_of_string(self._opening, pos)
        return self._step(pos) if len(self._open) > 1 else self._begin(pos)

    def _value(self, pos: int) -> int:
        """Waits where more text could change the value, as after `12`. A string is opened, and then grows."""
        text, start = self._text, self._next(pos)[1]
        if not (opening := QUOTE.match(text, start)) or opening["quote"] == ESCAPED_QUOTE:
            return _WAIT if LAST_TOKEN.match(text, start) else super()._value(start)
        self._string_so_far = ""
        if text[opening.end() : opening.end() + 2] in ("", opening["quote"]):  # It may yet become three quotes.
            return _WAIT
        self._opening = opening
        return opening.end()

    def _more_of_string(self, opening: re.Match[str], pos: int) -> int:
        closer = CLOSING_QUOTES[opening["quote"]]
        closes_at = find_closer(self._text, pos, closer)
        end = closes_at if closes_at >= 0 else _settled_end(self._text, pos, closer)
        self._string_so_far = f"{self._string_so_far}{self._unquoted(self._text[pos:end], opening, pos)}"
        if closes_at < 0:
            return end
        self._open[-1].add(self._string_so_far)
        self._opening = self._string_so_far = None
        return end + len(closer)

    def _snapshot(self) -> Any:
        """Copies the open containers, from the inside out. A key that comes again shows its first value."""
        inner: Any = self._string_so_far
        for box in self._open[:0:-1]:
            if not box.separator:
                inner = _copy_of(box, [] if inner is None else [inner])
            elif inner is None or box.key in box.members:
                inner = dict(box.members)
            else:
                inner = {**box.members, box.key: inner}
        return inner


def _settled_end(text: str, pos: int, closer: str) -> int:
    """Where an open string's text ends, without the start of an escape or of its closing quote."""
    if len(closer) == 1 and text.isascii() and not _MAY_BE_UNFINISHED.search(text, pos):
        return len(text)
    end = len(text) - next((n for n in range(len(closer) - 1, 0, -1) if text.endswith(closer[:n], pos)), 0)
    start = max(pos, end - 16) - 1
    while (found := _UNFINISHED_ESCAPE.search(text, start + 1, end)) and is_escaped(text, start := found.start(), pos):
        pass
    return start if found else end


def _holders_of(copies: Sequence[list[Any]], place: int) -> int:
    return sys.getrefcount(copies[place])


_ONLY_OURS = _holders_of([[]], 0) if hasattr(sys, "getrefcount") else 0


def _copy_of(box: Container, last: list[Any]) -> list[Any]:
    """An open list's items, and the one that is still open.

    Copying a long list for each preview would take quadratic time. So an earlier copy is brought up to date, if nobody
    holds it any more and so nobody can see it change.
    """
    items, copies = box.members, box.copies
    if len(items) < _LONG_LIST or not _ONLY_OURS:
        return [*items, *last]
    for place in range(len(copies)):
        kept = len(copies[place]) - 1
        is_intact = 0 < kept <= len(items) and all(copies[place][it] is items[it] for it in (0, kept - 1))
        if is_intact and _holders_of(copies, place) == _ONLY_OURS:
            copies[place][kept:] = items[kept:] + last
            return copies[place]
    box.copies = [*copies[-2:], items + last]
    return box.copies[-1]
