"""From the bytes or lines of an SSE or NDJSON body to its JSON values."""

from __future__ import annotations

import codecs
import io
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_LINE_END = re.compile(r"\r\n|\n|\r")
_NOT_DATA = (":", "event:", "id:", "retry:")
_DONE = "[DONE]"


class Unreadable(NamedTuple):
    """An event that is no JSON."""

    text: str


def to_text(data: bytes | bytearray | memoryview) -> str:
    """Bytes that are not UTF-8 become lone surrogates, for which a call is refused; U+FFFD would go unnoticed."""
    return bytes(data).decode("utf-8-sig", "surrogateescape")


class Framing:
    """Yields JSON values and `Unreadable`."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("surrogateescape")
        self._line = io.StringIO()
        self._after_return = False
        self._event: list[str] = []  # The lines of a value that is not yet whole.
        self._in_sse = False
        self.size = 0  # Characters that wait here.

    def feed(self, data: bytes | bytearray | memoryview) -> Iterator[Any]:
        text = self._decoder.decode(bytes(data))
        start = int(self._after_return and text.startswith("\n"))
        self._after_return = text.endswith("\r") if text else self._after_return
        for end in _LINE_END.finditer(text, start):
            self._line.write(text[start : end.start()])
            line, self._line, start = self._line.getvalue(), io.StringIO(), end.end()
            yield from self._feed_line(line)
        self.size += self._line.write(text[start:])

    def _feed_line(self, line: str) -> Iterator[Any]:
        line = line.removeprefix("\ufeff")
        if not self._event:
            self.size = 0
        if line.startswith("data:"):
            self._in_sse, line = True, line[5:]
        elif not line.strip() or line.startswith(_NOT_DATA):
            if self._in_sse and not line.strip():
                yield from self._end_event()
            return
        if line.strip() == _DONE:
            yield from self._end_event()
            return
        # Readers that drop blank lines are common, so a line that is a whole object does not wait for one.
        value = _load(line) if line.startswith(("{", " {")) and line.rstrip().endswith("}") else None
        if isinstance(value, dict) and (not self._event or self._event[0].strip() not in ("{", "[", "[{")):
            yield from self._end_event()
            yield value
        elif line.strip():
            self._event.append(line)
            self.size += len(line)

    def close(self) -> Iterator[Any]:
        self._line.write(self._decoder.decode(b"", final=True))
        line, self._line = self._line.getvalue(), io.StringIO()
        yield from self._feed_line(line)
        yield from self._end_event()

    def _end_event(self) -> Iterator[Any]:
        if self._event:
            value, self._event = _load("\n".join(self._event)), []
            yield from value if isinstance(value, list) else [value]  # Without SSE, Gemini streams one array.


def _load(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return Unreadable(text)
