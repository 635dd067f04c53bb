"""Cuts an HTTP body into JSON values, as its bytes arrive: SSE events, lines of NDJSON, one document, or Amazon's
binary events.

Servers mislabel their bodies and clients drop blank lines, so the framing is told from the bytes themselves. A value
goes out as soon as it is whole.
"""

from __future__ import annotations

import codecs
import enum
import io
import re
import struct
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..model import jsondata

DONE: Any = object()  # SSE's `[DONE]`.
NOT_DATA = (":", "event:", "id:", "retry:")
_LINE_END = r"\r\n|\n|\r"


class Frame(enum.Enum):
    SSE = enum.auto()
    NDJSON = enum.auto()
    JSON = enum.auto()
    TEXT = enum.auto()


class Unreadable(NamedTuple):
    """An event that is no JSON."""

    text: str


def frame_of(start: str) -> Frame | None:
    """What a body is, by its first line that tells. None if that line is still to come."""
    for match in re.finditer(r"[^\s\ufeff][^\r\n]*", start):
        line, is_open = match[0].rstrip(), match.end() == len(start)
        if re.match(r"data: ?[{\[]", line):
            return Frame.SSE
        if line.startswith(("{", "[")):
            return Frame.NDJSON if line[0] + line[-1] == "{}" else Frame.JSON
        may_be_a_field = is_open and any(field.startswith(line) for field in ("data:", *NOT_DATA))
        if not (line.startswith(NOT_DATA) or line == "data:" or may_be_a_field):
            return Frame.TEXT
    return None


def load_event(text: str) -> Any:
    try:
        return jsondata.loads(text)
    except (ValueError, RecursionError):
        return Unreadable(text)


class Framing:
    """Takes a body's bytes in any pieces, and yields JSON values, `Unreadable` and `DONE`."""

    def __init__(self) -> None:
        # Bytes that are not UTF-8 become lone surrogates, for which a call is refused; U+FFFD would go unnoticed.
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("surrogateescape")
        self._line_end = re.compile(_LINE_END)
        self._line = io.StringIO()
        self._after_return = False
        self._event: list[str] = []  # The lines of a value that is not yet whole.
        self._is_error = False  # The event has the name "error".
        self._started = False
        self._binary: EventStream | None = None
        self.is_sse = False  # Or any other stream of events.
        self.size = 0  # Characters that wait here.

    def feed(self, data: bytes | bytearray | memoryview) -> Iterator[Any]:
        if data and not self._started:
            self._started = True
            if data[0] == 0:  # No text starts so, and no event is long enough to start otherwise.
                self._binary, self.is_sse = EventStream(), True
        if self._binary:
            yield from map(_event_value, self._binary.feed(bytes(data)))
            self.size = len(self._binary.waiting)
            return
        text = self._decoder.decode(bytes(data))
        start = int(self._after_return and text.startswith("\n"))
        self._after_return = text.endswith("\r") if text else self._after_return
        for end in self._line_end.finditer(text, start):
            line, start = text[start : end.start()], end.end()
            if self._line.tell():
                line, self._line = self._line.getvalue() + line, io.StringIO()
            if line or self._event or self._is_error:
                yield from self._feed_line(line)
        self.size += self._line.write(text[start:])

    def values_in(self, event: bytes) -> list[Any]:
        """The values in one whole event or line, for a caller that cuts the body itself."""
        return [*self.feed(event), *self.close()]

    def close(self) -> Iterator[Any]:
        self._line.write(self._decoder.decode(b"", final=True))
        line, self._line = self._line.getvalue(), io.StringIO()
        yield from self._feed_line(line)
        yield from self._end_event()

    def _feed_line(self, line: str) -> Iterator[Any]:
        line = line.removeprefix("\ufeff")
        if not self._event:
            self.size = 0
        if line.startswith("data:"):
            self.is_sse, line = True, line[5:]
        elif not line.strip() or line.startswith(NOT_DATA):
            if self.is_sse and not line.strip():
                yield from self._end_event()
            self._is_error |= line.replace(" ", "") == "event:error"
            return
        if line.strip() == "[DONE]":
            yield from self._end_event()
            yield DONE
        elif not self._event and line.strip() and not isinstance(value := load_event(line), Unreadable):
            # Readers that drop blank lines are common, so a whole value does not wait for one.
            yield from self._values([value] if not isinstance(value, list) else value)
        elif line.strip():
            self._event.append(line)
            self.size += len(line)

    def _end_event(self) -> Iterator[Any]:
        text, self._event = "\n".join(self._event), []
        yield from self._values(_values_in(text))

    def _values(self, values: Any) -> Iterator[Any]:
        for value in values:
            is_bare_error = self._is_error and isinstance(value, dict) and "error" not in value
            self._is_error = False
            yield {"error": value} if is_bare_error else value


def _event_value(event: tuple[dict[str, str], bytes] | None) -> Any:
    """One binary event as boto3 gives it: the payload under the event's name."""
    if event is None:
        return Unreadable("an event with a wrong checksum")
    headers, payload = event
    name = headers.get(":event-type") or headers.get(":exception-type")
    if not name:
        return {"error": f"{headers.get(':error-code')}: {headers.get(':error-message')}"}
    value = load_event(payload.decode("utf-8", "surrogateescape"))
    return value if isinstance(value, Unreadable) else {name: value}


def _values_in(text: str) -> Iterator[Any]:
    """Reads values that span lines, as Gemini streams them without SSE. After a broken one it goes line by line."""
    gap, pos = re.compile(r"[\s,\[\]]*"), 0
    while (pos := gap.match(text, pos).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, pos = jsondata.DECODER.raw_decode(text, pos)
        except (ValueError, RecursionError):
            yield Unreadable(text[pos:])
            yield from (load_event(line) for line in text[pos:].split("\n")[1:] if line.startswith(("{", " {")))
            return
        yield value


# Amazon's binary framing: each event has its lengths, a checksum, headers, a JSON payload, and another checksum.


_PRELUDE = struct.Struct(">III")  # The length of all, the length of the headers, and a checksum of those two.
_CHECKSUM = 4
_STRING_TYPES = (6, 7)
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


class EventStream:
    """Yields each event's headers and payload. After a broken one it yields None, and nothing more can be found."""

    def __init__(self) -> None:
        self.waiting = bytearray()
        self._broken = False

    def feed(self, data: bytes) -> Iterator[tuple[dict[str, str], bytes] | None]:
        self.waiting += b"" if self._broken else data
        while len(self.waiting) >= _PRELUDE.size:
            size, header_size, checksum = _PRELUDE.unpack_from(self.waiting)
            is_sound = zlib.crc32(self.waiting[:8]) == checksum and size >= _PRELUDE.size + header_size + _CHECKSUM
            if is_sound and len(self.waiting) < size:
                return
            event, end = bytes(self.waiting[: size - _CHECKSUM]), _PRELUDE.size + header_size
            if not is_sound or zlib.crc32(event).to_bytes(_CHECKSUM, "big") != self.waiting[size - _CHECKSUM : size]:
                self._broken = True
                self.waiting.clear()
                yield None
                return
            del self.waiting[:size]
            yield _headers(event[_PRELUDE.size : end]), event[end:]


def _headers(data: bytes) -> dict[str, str]:
    headers, pos = {}, 0
    while pos < len(data) and (start := pos + data[pos] + 2) <= len(data):
        name, kind = data[pos + 1 : start - 1], data[start - 1]
        pos = start + _VALUE_SIZES.get(kind, 0)
        if kind in _STRING_TYPES:
            pos = start + 2 + int.from_bytes(data[start : start + 2], "big")
            headers[name.decode(errors="replace")] = data[start + 2 : pos].decode(errors="replace")
    return headers
