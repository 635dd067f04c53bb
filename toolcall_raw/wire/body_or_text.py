"""Makes sense of an app's iterator, which may give chunks, model text, or a body's lines or pieces, in str or bytes."""

from __future__ import annotations

import re
from collections.abc import AsyncIterable, Iterable, Mapping
from typing import Any

from .codecs import is_body, is_whole_list
from .framing import NOT_DATA, Frame, Unreadable, frame_of, load

_LINE_STARTS = (b"data:", b"event:", b"id:", b"retry:", b": ", b"{")
_MOST_PIECES_TO_TELL = 200


def chunks_in(output: Any) -> Iterable[Any] | AsyncIterable[Any] | None:
    """The output's chunks, or None if it is whole. boto3 gives its stream inside a dict."""
    if isinstance(output, dict) and isinstance(output.get("stream"), Iterable | AsyncIterable):
        output = output["stream"]
    if isinstance(output, AsyncIterable):
        return output
    is_whole = isinstance(output, (str, bytes, bytearray, memoryview, Mapping)) or hasattr(output, "model_dump")
    return output if isinstance(output, Iterable) and not is_whole and not is_whole_list(output) else None


class BodyOrText:
    """Gives what `Stream.feed` takes, in which str is always model text and bytes are always a body as it was sent."""

    def __init__(self) -> None:
        self._held: list[str] = []
        self._is_text: bool | None = None
        self._line = bytearray()  # What has come since the last line break.
        self._in_lines = False

    def feed(self, item: Any) -> list[Any]:
        if isinstance(item, (bytes, bytearray, memoryview)):
            return [self._as_sent(bytes(item))]
        if not isinstance(item, str) or self._is_text:
            return [item]
        self._held.append(item)
        if self._is_text is None:
            start = "".join(self._held[-_MOST_PIECES_TO_TELL:])
            if frame_of(item) is Frame.SSE or frame_of(start) is not None:
                self._is_text = not (frame_of(item) is Frame.SSE or is_body(start, strictly=True))
        return [] if self._is_text is None else self.close()

    def close(self) -> list[Any]:
        held, self._held = self._held, []
        if self._is_text or (self._is_text is None and not _is_body_without_data(held)):
            return held
        return [self._as_sent(text.encode("utf-8", "surrogatepass")) for text in held]

    def _as_sent(self, data: bytes) -> bytes:
        """`iter_lines()` strips the line breaks. That shows once a line that is complete is followed by another."""
        if not self._in_lines and data.startswith(_LINE_STARTS) and self._line and self._is_complete(data):
            self._in_lines, data = True, b"\n" + data
        if self._in_lines:
            return data + b"\n"
        _, line_break, rest = data.replace(b"\r", b"\n").rpartition(b"\n")
        if line_break:
            self._line.clear()
        self._line += rest
        return data

    def _is_complete(self, following: bytes) -> bool:
        if self._line.startswith(tuple(field.encode() for field in NOT_DATA)):
            return following.startswith((b"data:", b"event:"))
        line = self._line.rstrip().decode("utf-8-sig", "surrogateescape") if b"}" in self._line[-8:] else ""
        return not isinstance(load(line.removeprefix("data:")), Unreadable)


def _is_body_without_data(pieces: list[str]) -> bool:
    """Whether these are whole events that hold only comments, such as keep-alives, and no answer such as ":) Hi"."""
    text = "".join(pieces)
    are_lines = "" in pieces and all(it.startswith(NOT_DATA) for it in pieces if it)
    return text.lstrip().startswith(NOT_DATA) and (are_lines or re.search(r"\n\r?\n", text) is not None)
