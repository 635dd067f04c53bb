"""Reads parameters that stand in tags, such as `<parameter=city>Oslo</parameter>`, into a call's arguments.

Their values are raw text with no escapes, so a value may hold any tag. Its end tag therefore counts only before the
next key or the call's end. With one tag lost, a value would swallow the next parameter and still validate, so a tag
inside a value is noted, and most refuse the call. Only whole elements that name none of the tool's parameters are plain
text, as in a file of XML.
"""

from __future__ import annotations

import html
import io
import re
from typing import Any

from ..model.jsondata import fingerprint, sendable, shorten
from ..model.message import CUT_OFF, TOO_DEEP, CallPart, Fault
from ..model.values import Json, Repair, RepairError
from ..repair.document import decode
from ..repair.strict import NOT_STRICT, decode_strict
from .cursor import SPACE, Markers, Paused, markers
from .dialects import Body, Row
from .literals import ScanInput
from .segments import amended, call_of, repaired

_ENTITY = re.compile("&(?:quot|lt|gt|amp);")  # A template writes no others.
_SELF_CLOSING = "/>"
_CDATA = ("<![CDATA[", "]]>")
_LIST_ITEM = "item"
_UNCLOSED = Fault("ambiguous", "a parameter is not closed before the next one, or a value holds a tool call's tags")
_NO_KEY = Fault("malformed", "a parameter's tag or the call's end tag is missing or broken")


def read_parameters(source: ScanInput, row: Row, name: str) -> Paused[CallPart]:
    """Reads a call's parameters and its end tag. One that breaks off is consumed up to the row's next tag."""
    body = (_Elements if row.body is Body.ELEMENTS else _Parameters)(source, row, name)
    source.preview = body.preview
    is_whole = yield from body.read()
    source.preview = None
    if not is_whole and not source.context.in_ticks and body.call.fault is not TOO_DEEP:
        stop = yield from source.cursor.until(markers(*row.closers, *row.openers), body.raw.write)
        body.raw.write(source.cursor.take(stop) if stop in row.closers else "")
    return amended(body.call, raw=body.raw.getvalue(), decoded=True, untyped=frozenset(body.untyped))


class _Body:
    """What the two readers below share: the arguments so far, and the call with any fault."""

    def __init__(self, source: ScanInput, row: Row, name: str) -> None:
        assert row.tags
        self._cursor = source.cursor
        self._depth = source.limits.depth
        self._declared = source.tools.parameters_of(name)
        self._row = row
        self._tags = row.tags
        self._args: Json = {}
        self._open: tuple[str, io.StringIO] | None = None
        self.raw = io.StringIO()
        self.untyped: set[str] = set()
        self.call = call_of(name, self._args)

    def preview(self) -> Any:
        return sendable(self._args | ({self._open[0]: self._unpad(self._open[1].getvalue())} if self._open else {}))

    def _refuse(self, fault: Fault) -> None:
        self.call = self.call.refused(fault)

    def _closes(self, closers: tuple[str, ...]) -> Paused[bool]:
        self.raw.write((yield from self._cursor.run(SPACE)))
        return bool(self.raw.write(self._cursor.take((yield from self._cursor.at(markers(*closers))))))

    def _refuse_missing_key(self, key: str, closers: tuple[str, ...]) -> Paused[None]:
        is_cut = yield from self._cursor.ends_within(key, *map(re.escape, closers))
        self._refuse(CUT_OFF if is_cut else _NO_KEY)

    def _refuse_endless_value(self, text: str) -> None:
        """Refuses a value with no end tag. It was cut off, unless some closing tag shows that the call ended."""
        last = re.search(r"</([^<>\s]+)>\s*\Z", text[-200:])
        is_closed = last and last[0].strip() != self._tags.end and f"<{last[1]}" not in text
        self._refuse(_UNCLOSED if is_closed or any(closer in text for closer in self._row.closers) else CUT_OFF)

    def _put(self, members: Json, key: str, value: Any) -> None:
        if key in members and fingerprint(members[key]) != fingerprint(value):
            self._refuse(Fault("duplicate_key", f'"{shorten(key, 60)}" is given twice, with two values'))
        members[key] = value

    def _unpad(self, text: str) -> str:
        """Takes off what the template puts around a value: a newline on each side, or CDATA."""
        if self._tags.cdata and text.startswith(_CDATA[0]) and text.find(_CDATA[1]) == len(text) - len(_CDATA[1]):
            return text[len(_CDATA[0]) : -len(_CDATA[1])]
        newline = "\r\n" if text.startswith("\r\n") else "\n"
        return text.removeprefix(newline).removesuffix(newline) if self._tags.padded else text


class _Parameters(_Body):
    """Reads `<parameter=city>Oslo</parameter>` and its like."""

    def read(self) -> Paused[bool]:
        """Reads all parameters. Returns whether the call's end tag came."""
        self._keys_in_values: set[str] = set()
        while not (is_whole := (yield from self._closes((_SELF_CLOSING, *self._row.closers)))):
            if not (key := (yield from self._cursor.look(self._tags.key))):
                yield from self._refuse_missing_key(self._tags.key, self._row.closers)
                break
            self.raw.write(self._cursor.take(key[0]))
            yield from self._read_parameter(key)
        if not self._keys_in_values <= self._args.keys():
            self._refuse(_UNCLOSED)
        return is_whole

    def _name_of(self, key: re.Match[str]) -> str:
        name = key["key"].strip()
        return _ENTITY.sub(lambda it: html.unescape(it[0]), name) if self._tags.escaped_keys else name

    def _read_parameter(self, key: re.Match[str]) -> Paused[None]:
        name, kind = self._name_of(key), key.groupdict().get("type")
        written = io.StringIO()
        self._open = (name, written) if kind in (None, self._tags.text_type) else None  # Any other is no string.
        ending = yield from self._read_value(written)
        text, self._open = written.getvalue(), None
        self.raw.writelines((text, ending or ""))
        value: Any = self._unpad(text)
        if ending is None:
            self._refuse_endless_value(text)
        elif not ending:
            value = decode_strict(text, self._depth - 1)
            self.call = repaired(self.call, Repair("missing_tag", f"closed the parameter {shorten(name, 60)}"))
        elif not kind:
            self.untyped.add(name)
        elif kind != self._tags.text_type:
            value = self._decode(value)
        self._put(self._args, name, value)

    def _decode(self, text: str) -> Any:
        try:
            decoded = decode(text, self._depth - 1)
            self.call = repaired(self.call, *decoded.repairs)
            return decoded.only()
        except RepairError as error:
            self._refuse(Fault(error.reason, error.message))
            return text

    def _read_value(self, value: io.StringIO) -> Paused[str | None]:
        """Returns the end tag; "" if whole JSON stands in for a lost one; None if the text ends first."""
        cursor, row, tags = self._cursor, self._row, self._tags
        nested, met_closer, stops = 0, False, markers(tags.end, tags.start, *row.openers, *row.closers)
        open_elements = 0
        while marker := (yield from cursor.until(stops, value.write)):
            if marker == tags.start:
                open_elements += yield from self._opens_other_element()
            elif marker in row.closers and not met_closer:
                met_closer = True
                if self._is_whole_json(value.getvalue()):
                    return ""
            cursor.take(marker)
            if marker == tags.end and open_elements:
                open_elements -= 1
            elif marker == tags.end:
                space = yield from cursor.run(SPACE)
                follower = yield from cursor.at(markers(tags.start, *row.closers, *row.openers))
                if follower and not nested:
                    return marker + space
                nested -= follower in row.closers
                self.call = amended(self.call, holds_tag=True)
                marker += space
            elif marker in row.openers and (yield from cursor.look(rf"(?:{row.head})\s*{re.escape(tags.start)}")):
                nested += 1
                self._refuse(_UNCLOSED)
            value.write(marker)
        return None

    def _opens_other_element(self) -> Paused[bool]:
        """Whether the key's tag that comes next opens an element of the value. If it may be a parameter, note that."""
        key = yield from self._cursor.look(self._tags.key)
        tag = key or (yield from self._cursor.look(r"""<[^<>=]*=["'](?P<key>[^"'<>]*)["'][^<>]*>"""))
        if tag and self._declared and self._name_of(tag) not in self._declared:
            return not tag[0].endswith(_SELF_CLOSING)
        self.call = amended(self.call, holds_tag=True)
        self._keys_in_values.update([self._name_of(key)] if key else [])
        return False

    def _is_whole_json(self, text: str) -> bool:
        return text.lstrip().startswith(("{", "[")) and decode_strict(text, self._depth - 1) is not NOT_STRICT


class _Elements(_Body):
    """Reads `<city>Oslo</city>`. Elements nest only where a token stands before each tag, so that no text is one."""

    def read(self) -> Paused[bool]:
        """Reads all parameters. Returns whether the call's end tag came."""
        self._key = re.escape(self._tags.start) + r"<(?P<key>[\w.$-]{1,128})>"
        is_whole = yield from self._read_members(self._row.closers, self._args, [], 1)
        self.untyped = {key for key, value in self._args.items() if isinstance(value, str)}
        return is_whole

    def _read_members(self, closers: tuple[str, ...], members: Json, items: list[Any], depth: int) -> Paused[bool]:
        if depth > self._depth:
            self.call = self.call._replace(fault=TOO_DEEP)
            return False
        while not (yield from self._closes(closers)):
            if not (key := (yield from self._cursor.look(self._key))):
                yield from self._refuse_missing_key(self._key, closers)
                return False
            self.raw.write(self._cursor.take(key[0]))
            if (value := (yield from self._read_value(key["key"], depth))) is None:
                return False
            if key["key"] == _LIST_ITEM and depth > 1:
                items.append(value)
            else:
                self._put(members, key["key"], value)
        return True

    def _read_value(self, key: str, depth: int) -> Paused[Any]:
        """Reads one element's text, or its nested elements. None if it never ends."""
        cursor, token = self._cursor, self._tags.start
        end = f"{token}</{key}>"
        if token and (yield from cursor.look(self._key)):
            members: Json = {}
            items: list[Any] = []
            is_whole = yield from self._read_members((end,), members, items, depth + 1)
            if members and items:
                self._refuse(_NO_KEY)
            return (members or items) if is_whole else None
        text, nested, stops = io.StringIO(), 0, Markers((end, token or f"<{key}>"))
        self._open = (key, text) if depth == 1 else None
        while (marker := (yield from cursor.until(stops, text.write))) and (marker != end or nested):
            self._refuse(_UNCLOSED)
            nested += -1 if marker == end else not token
            text.write(cursor.take(marker))
        self._open = None
        self.raw.write(text.getvalue() + cursor.take(marker))
        if not marker:
            self._refuse_endless_value(text.getvalue())
        return self._unpad(text.getvalue()) if marker else None
