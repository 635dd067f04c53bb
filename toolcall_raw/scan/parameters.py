"""The body reader for tagged parameters, whose values are raw text with no escapes.

A value's end tag counts only before the next key or the call's end. With one tag lost, a value would swallow the
next parameter and still validate, so every tag inside a value is noted, and most refuse the call.
"""

from __future__ import annotations

import io
import re
from typing import Any

from ..model.errors import RepairError
from ..model.faults import CUT_OFF, Fault
from ..model.plain import fingerprint, shorten
from ..model.values import Json, Repair
from ..repair.document import decode
from ..repair.strict import NOT_STRICT, decode_strict
from .attempt import Attempt
from .cursor import SPACE, Cursor, Paused
from .grammar import compiled, markers
from .rows import Row

_ENTITIES = {"&quot;": '"', "&lt;": "<", "&gt;": ">", "&amp;": "&"}
_SELF_CLOSING = "/>"
_CDATA = ("<![CDATA[", "]]>")
UNCLOSED = Fault("ambiguous", "a parameter is not closed before the next one, or a value holds a tool call's tags")
NO_KEY = Fault("malformed", "a parameter's tag or the call's end tag is missing or broken")


def unpad(text: str) -> str:
    newline = "\r\n" if text.startswith("\r\n") else "\n"
    return text.removeprefix(newline).removesuffix(newline)


class ParameterBody:
    def __init__(self, cursor: Cursor, row: Row, name: str, depth: int) -> None:
        assert row.tags
        self._cursor = cursor
        self._row = row
        self._tags = row.tags
        self._key = compiled(row.tags.key)
        self._depth = depth
        self._args: Json = {}
        self._pieces: list[str] = []
        self._open: tuple[str, io.StringIO] | None = None
        self._untyped: set[str] = set()
        self._keys_in_values: set[str] = set()
        self.attempt = Attempt(name, self._args)
        self.attempt.has_parameters = True
        self.whole = False

    @property
    def raw(self) -> str:
        return "".join(self._pieces)

    def preview(self) -> Json:
        return self._args | ({self._open[0]: self._unpad(self._open[1].getvalue())} if self._open else {})

    def read(self) -> Paused[Attempt]:
        cursor, attempt = self._cursor, self.attempt
        while True:
            self._pieces.append((yield from cursor.run(SPACE)))
            if closer := (yield from cursor.at(markers(_SELF_CLOSING, *self._row.closers))):
                self._pieces.append(cursor.take(closer))
                self.whole = True
                break
            starts = yield from cursor.at(markers(self._tags.start))
            if not (key := starts and (yield from cursor.look(self._key))):
                _, at_end = yield from cursor.peek(compiled(r"(?s).*?>\s*[^\s<]|.*?</\w"))
                attempt.refuse(CUT_OFF if at_end else NO_KEY)
                break
            self._pieces.append(cursor.take(key[0]))
            yield from self._read_parameter(key)
        if not self._keys_in_values <= self._args.keys():
            attempt.refuse(UNCLOSED)
        attempt.raw, attempt.decoded, attempt.untyped = self.raw, True, frozenset(self._untyped)
        return attempt

    def _name_of(self, key: re.Match[str]) -> str:
        name = key["key"].strip()
        for entity, char in _ENTITIES.items() if self._tags.escaped_keys else ():
            name = name.replace(entity, char)
        return name

    def _read_parameter(self, key: re.Match[str]) -> Paused[None]:
        name, kind = self._name_of(key), key.groupdict().get("type")
        self._open = name, io.StringIO()
        ending = yield from self._read_value(self._open[1])
        text, self._open = self._open[1].getvalue(), None
        self._pieces += [text, ending or ""]
        value: Any = self._unpad(text)
        if ending is None:
            self.attempt.refuse(UNCLOSED if any(closer in text for closer in self._row.closers) else CUT_OFF)
        elif not ending:
            value = decode_strict(text, self._depth - 1)
            self.attempt.repairs += (Repair("missing_tag", f"closed the parameter {shorten(name, 60)}"),)
        elif not kind:
            self._untyped.add(name)
        elif kind != self._tags.text_type:
            value = self._decode(value)
        if name in self._args and fingerprint(self._args[name]) != fingerprint(value):
            self.attempt.refuse(Fault("duplicate_key", f'"{shorten(name, 60)}" is given twice, with two values'))
        self._args[name] = value

    def _decode(self, text: str) -> Any:
        try:
            decoded = decode(text, self._depth - 1)
            self.attempt.repairs = tuple(dict.fromkeys((*self.attempt.repairs, *decoded.repairs)))
            return decoded.only()
        except RepairError as error:
            self.attempt.refuse(Fault(error.reason, error.message))
            return text

    def _unpad(self, text: str) -> str:
        if self._tags.cdata and text.startswith(_CDATA[0]) and text.find(_CDATA[1]) == len(text) - len(_CDATA[1]):
            return text[len(_CDATA[0]) : -len(_CDATA[1])]
        return unpad(text) if self._tags.padded else text

    def _read_value(self, value: io.StringIO) -> Paused[str | None]:
        """Returns the end tag; "" if whole JSON stands in for a lost one; None if the text ends first."""
        cursor, row, tags = self._cursor, self._row, self._tags
        nested, met_closer = 0, False
        while marker := (
            yield from cursor.until(markers(tags.end, tags.start, *row.openers, *row.closers), value.write)
        ):
            if marker == tags.start:
                yield from self._note_key_in_value()
            elif marker in row.closers and not met_closer:
                met_closer = True
                if self._is_whole_json(value.getvalue()):
                    return ""
            cursor.take(marker)
            if marker == tags.end:
                space = yield from cursor.run(SPACE)
                follower = yield from cursor.at(markers(tags.start, *row.closers, *row.openers))
                if follower and not nested:
                    return marker + space
                nested -= follower in row.closers
                self.attempt.holds_tag = True
                marker += space
            elif marker in row.openers and (
                yield from cursor.look(compiled(rf"(?:{row.head})\s*{re.escape(tags.start)}"))
            ):
                nested += 1
                self.attempt.refuse(UNCLOSED)
            value.write(marker)
        return None

    def _note_key_in_value(self) -> Paused[None]:
        self.attempt.holds_tag = True
        if key := (yield from self._cursor.look(self._key)):
            self._keys_in_values.add(self._name_of(key))

    def _is_whole_json(self, text: str) -> bool:
        return text.lstrip().startswith(("{", "[")) and decode_strict(text, self._depth - 1) is not NOT_STRICT
