"""Makes the reader for each call's body, and keeps the open one for previews."""

from __future__ import annotations

import io
from typing import Any

from .attempt import Attempt
from .cursor import Cursor, Paused
from .elements import ElementBody
from .envelopes import Envelopes
from .grammar import Grammar, markers
from .literals import LiteralBody
from .output import Output
from .parameters import ParameterBody
from .prose import Prose
from .rows import Body, Row


class Bodies:
    def __init__(self, cursor: Cursor, grammar: Grammar, envelopes: Envelopes, prose: Prose, output: Output) -> None:
        self._cursor = cursor
        self._grammar = grammar
        self._envelopes = envelopes
        self._prose = prose
        self._output = output
        self._open: LiteralBody | ParameterBody | ElementBody | None = None

    def preview(self) -> Any:
        return self._open.preview() if self._open else None

    def announce(self, name: str, call_id: str | None = None) -> None:
        if not self._prose.quoted and not self._prose.holds_calls and not self._output.is_copied(name):
            self._output.announce(name, call_id)

    def literal(self) -> LiteralBody:
        self._open = LiteralBody(self._cursor, self._grammar, self._envelopes, self.announce, bool(self._prose.ticks))
        return self._open

    def read_parameters(self, row: Row, name: str) -> Paused[Attempt]:
        kind = ElementBody if row.body is Body.ELEMENTS else ParameterBody
        body = self._open = kind(self._cursor, row, name, self._envelopes.depth)
        attempt = yield from body.read()
        if not body.whole and not self._prose.ticks:
            rest = io.StringIO()
            stop = yield from self._cursor.until(markers(*row.closers, *row.openers), rest.write)
            attempt.raw = body.raw + rest.getvalue() + (self._cursor.take(stop) if stop in row.closers else "")
        self._open = None
        return attempt
