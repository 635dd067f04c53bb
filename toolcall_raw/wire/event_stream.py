"""Amazon's binary framing: each event has its lengths, a checksum, headers, a JSON payload, and another checksum."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator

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
