"""An output as raw material, for the loop and for logs.

`BodyOrText` makes sense of the iterator that an app's `chat` returns, which may give chunks, model text, or an HTTP
body's lines or pieces. `as_recorded` turns any output into plain data for a log. `Boundaries` finds where each stream
ends, among chunks that were recorded one after another.
"""

from __future__ import annotations

import re
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ..model import jsondata
from ..model.jsondata import as_dict, as_list, as_text, dump_model, without
from ..model.values import Json
from .codec import Shape
from .codecs import identify, is_body, is_whole_list
from .framing import DONE, NOT_DATA, Frame, Framing, Unreadable, frame_of, load_event
from .langchain import fields_of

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
    """Turns an iterator's items into what `Stream.feed` takes, where str is model text and bytes are a raw body.

    A str may be either, so the first few are held until they show which.
    """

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
        """Puts back the line breaks that `iter_lines()` strips. That shows once a whole line is followed by another."""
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
        return not isinstance(load_event(line.removeprefix("data:")), Unreadable)


def _is_body_without_data(pieces: list[str]) -> bool:
    """Whether these are whole events that hold only comments, such as keep-alives, and no answer such as ":) Hi"."""
    text = "".join(pieces)
    are_lines = "" in pieces and all(it.startswith(NOT_DATA) for it in pieces if it)
    return text.lstrip().startswith(NOT_DATA) and (are_lines or re.search(r"\n\r?\n", text) is not None)


# A model's output as plain data for a log: a response as it came, or a stream's chunks as SSE text.


def as_recorded(output: Any) -> Any:
    """Anything that `parse` takes, as plain data for a log."""
    if isinstance(output, (bytes, bytearray, memoryview)):
        values = list(_values([output]))
        is_whole = len(values) == 1 and identify(as_dict(values[0]))[1] not in (None, Shape.CHUNK)
        return values[0] if is_whole else chunks_as_recorded([output])
    if isinstance(output, str):
        return {"role": "assistant", "content": output}
    if isinstance(output, list):
        return {"output": list(map(dump_model, output))}
    # A LangChain message is no API's response, but a stream of it alone is read the same.
    data = dump_model(output)
    return chunks_as_recorded([data]) if fields_of(data) else data


def chunks_as_recorded(chunks: Iterable[Any]) -> str:
    """Anything that `Stream.feed` takes, as SSE text for a log."""
    texts = (it.text.replace("\n", " ") if isinstance(it, Unreadable) else jsondata.dumps(it) for it in _values(chunks))
    return "".join(f"data: {text}\n\n" for text in texts)


def _values(chunks: Iterable[Any]) -> Iterator[Any]:
    framing, is_text = Framing(), False
    for chunk in chunks:
        if isinstance(chunk, str):
            is_text = True
            yield _text_chunk({"content": chunk}, None)
        elif isinstance(chunk, (bytes, bytearray, memoryview)):
            yield from (it for it in framing.feed(chunk) if it is not DONE)
        else:
            yield dump_model(chunk)
    yield from (it for it in framing.close() if it is not DONE)
    if is_text:  # A stream of plain text has ended well when it ends.
        yield _text_chunk({}, "stop")


def _text_chunk(delta: Json, reason: str | None) -> Json:
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}


# Where one stream ends and the next begins, among chunks that were recorded one after another.


_STARTS = ("message_start", "response.created")


def is_chunk(value: Any) -> bool:
    if not isinstance(value, dict) or (("messages" in value or "conversations" in value) and "choices" not in value):
        return False
    return value.get("done") is False or identify(value)[1] is Shape.CHUNK


class _Signs(NamedTuple):
    id: str
    starts: bool  # Only a stream's first chunk is like this.
    may_start: bool
    says_more: bool
    finishes: bool


def _signs(value: Any) -> _Signs:
    chunk = as_dict(value)
    choice = as_dict(next(iter(as_list(chunk.get("choices") or chunk.get("candidates"))), None))
    delta, parts = as_dict(choice.get("delta")), as_list(as_dict(choice.get("content")).get("parts"))
    starts = chunk.get("type") in _STARTS or "messageStart" in chunk
    says_more = any(without(delta, "role").values()) or "done" in chunk or parts not in ([], [{"text": ""}])
    finishes = bool(choice.get("finish_reason") or choice.get("finishReason") or chunk.get("done"))
    stream_id = as_text(chunk.get("id") or chunk.get("responseId"))
    return _Signs(stream_id, starts, "role" in delta or "content" in choice, says_more, finishes)


class Boundaries:
    """Follows one recorded stream, to tell when the next begins.

    Ids and finish reasons alone do not tell: some servers give each chunk an id of its own, and some go on after a
    finish.
    """

    def __init__(self) -> None:
        self._id = ""
        self._steady = self._finished = self._reopened = False

    def is_trailer(self, value: Any) -> bool:
        """Whether a value that is no chunk by its shape is one here."""
        fields = as_dict(value)
        is_aside = fields.get("type") in ("ping", "error") or fields.keys() == {"error"}
        return is_aside or ("done" in fields and not self._finished)

    def starts_another(self, chunk: Any) -> bool:
        signs = _signs(chunk)
        is_same = bool(signs.id) and signs.id == self._id
        if self._finished and signs.says_more:
            return self._reopened or signs.may_start or not is_same
        return signs.starts or (self._steady and signs.may_start and bool(signs.id) and not is_same)

    def note(self, chunk: Any) -> None:
        signs = _signs(chunk)
        self._reopened |= self._finished and signs.may_start
        self._steady, self._id = bool(signs.id) and signs.id == self._id, signs.id
        self._finished |= signs.finishes
