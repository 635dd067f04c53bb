"""The body reader for elements that are named after their parameters: `<city>Oslo</city>`."""

from __future__ import annotations

import io
import re
from typing import Any

from ..model.faults import CUT_OFF, TOO_DEEP, Fault
from ..model.plain import shorten
from ..model.values import Json
from .attempt import Attempt
from .cursor import SPACE, Cursor, Markers, Paused
from .grammar import compiled, markers
from .parameters import NO_KEY, UNCLOSED, unpad
from .rows import Row

_LIST_ITEM = "item"


class ElementBody:
    """Elements nest only where a token stands before each tag, since only then is a tag sure not to be text."""

    def __init__(self, cursor: Cursor, row: Row, name: str, depth: int) -> None:
        assert row.tags
        self._cursor = cursor
        self._row = row
        self._token = row.tags.start
        self._padded = row.tags.padded
        self._key = compiled(re.escape(self._token) + r"<(?P<key>[\w.$-]{1,128})>")
        self._depth = depth
        self._args: Json = {}
        self._raw = io.StringIO()
        self._open: tuple[str, io.StringIO] | None = None
        self.attempt = Attempt(name, self._args)
        self.attempt.has_parameters = True
        self.whole = False

    @property
    def raw(self) -> str:
        return self._raw.getvalue()

    def preview(self) -> Json:
        return self._args | ({self._open[0]: self._open[1].getvalue()} if self._open else {})

    def read(self) -> Paused[Attempt]:
        self.whole = yield from self._read_members(self._row.closers, self._args, [], 1)
        attempt = self.attempt
        attempt.raw, attempt.decoded = self.raw, True
        attempt.untyped = frozenset(key for key, value in self._args.items() if isinstance(value, str))
        return attempt

    def _read_members(self, closers: tuple[str, ...], members: Json, items: list[Any], depth: int) -> Paused[bool]:
        cursor = self._cursor
        while depth <= self._depth:
            self._raw.write((yield from cursor.run(SPACE)))
            if closer := (yield from cursor.at(markers(*closers))):
                self._raw.write(cursor.take(closer))
                return True
            if not (key := (yield from self._next_key())):
                _, at_end = yield from cursor.peek(compiled(r"(?s).*?>\s*[^\s<\[\]]|.*?</\w"))
                self.attempt.refuse(CUT_OFF if at_end else NO_KEY)
                return False
            self._raw.write(cursor.take(key[0]))
            if (value := (yield from self._read_value(key["key"], depth))) is None:
                return False
            if key["key"] == _LIST_ITEM and depth > 1:
                items.append(value)
            elif members.setdefault(key["key"], value) != value:
                self.attempt.refuse(
                    Fault("duplicate_key", f'"{shorten(key["key"], 60)}" is given twice, with two values')
                )
        self.attempt.refuse(TOO_DEEP)
        return False

    def _next_key(self) -> Paused[re.Match[str] | None]:
        start = self._token + "<"
        return (yield from self._cursor.look(self._key, hopeful=lambda it: start.startswith(it[: len(start)])))

    def _read_value(self, key: str, depth: int) -> Paused[Any]:
        """None if it never ends."""
        cursor, end = self._cursor, f"{self._token}</{key}>"
        if self._token and (yield from self._next_key()):
            members: Json = {}
            items: list[Any] = []
            whole = yield from self._read_members((end,), members, items, depth + 1)
            if members and items:
                self.attempt.refuse(NO_KEY)
            return (members or items) if whole else None
        text, nested = io.StringIO(), 0
        self._open = (key, text) if depth == 1 else None
        stops = Markers((end, self._token or f"<{key}>"))
        while (marker := (yield from cursor.until(stops, text.write))) and (marker != end or nested):
            self.attempt.refuse(UNCLOSED)
            nested += -1 if marker == end else not self._token
            text.write(cursor.take(marker))
        self._open = None
        self._raw.write(text.getvalue() + cursor.take(marker))
        if not marker:
            self.attempt.refuse(UNCLOSED if any(it in text.getvalue() for it in self._row.closers) else CUT_OFF)
            return None
        return unpad(text.getvalue()) if self._padded else text.getvalue()
