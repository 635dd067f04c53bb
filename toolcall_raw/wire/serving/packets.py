"""Cuts a streamed body into its events, and keeps the bytes of each."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from ..framing import Frame, Framing, Unreadable, frame_of, load

# A blank line; or, from a server that leaves those out, the end of a value before the next.
_EVENT_END = re.compile(rb"(?:\r\n|\n|\r(?!\n)){2}|\}\r?\n(?=data: ?[{\[]|event:[^\n]{0,200}\ndata:)")
_LINE_END = re.compile(rb"\n")
_USUAL_EVENT = re.compile(rb"(?:event: (?!error)[\w.]+\n)?data: (\{.*\})\n\n")
_USUAL_LINE = re.compile(rb"(\{.*\})\n")
_LONGEST_END = 256
BLANK = b"\xef\xbb\xbf \t\r\n"  # With the byte-order mark.


class Packet(NamedTuple):
    raw: bytes
    values: list[Any]  # Nearly always one. A comment has none.


def is_sse(start: bytes, content_type: bytes) -> bool:
    """By a body's first bytes, since servers mislabel it."""
    frame = frame_of(start.lstrip(BLANK)[:200].decode(errors="replace"))
    return b"event-stream" in content_type if frame is Frame.TEXT else frame not in (Frame.JSON, Frame.NDJSON)


class Packets:
    def __init__(self, in_lines: bool) -> None:
        self._end, self._usual = (_LINE_END, _USUAL_LINE) if in_lines else (_EVENT_END, _USUAL_EVENT)
        self._framing = Framing()
        self.waiting = bytearray()

    def feed(self, data: bytes) -> list[Packet]:
        """No data is the end of the body."""
        waiting, packets, start = self.waiting, [], 0
        while not waiting and (usual := self._usual.match(data, start)):  # Nearly all are so, and need no more work.
            if isinstance(value := load(usual[1].decode("utf-8", "surrogateescape")), Unreadable):
                break
            packets.append(Packet(usual[0], [value]))
            if (start := usual.end()) == len(data):
                return packets
        searched = max(0, len(waiting) - _LONGEST_END)
        waiting += data[start:]
        ends, start = [end.end() for end in self._end.finditer(waiting, searched)] if data else [len(waiting)], 0
        for end in filter(None, ends):
            raw, start = bytes(waiting[start:end]), end
            packets.append(Packet(raw, self._framing.values_in(raw)))
        del waiting[:start]
        return packets
