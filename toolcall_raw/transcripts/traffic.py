"""Reads recorded HTTP traffic: a model's streams as they were captured, and HAR files and VCR cassettes.

A stream's chunks are joined into one `Capture`, however many streams a file holds and whatever stands between them. A
HAR file or a cassette gives a record for each request that went to a model.
"""

from __future__ import annotations

import base64
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..model.jsondata import as_dict, as_list, as_text, dicts_in, load
from ..wire.bodies import Boundaries, as_recorded, is_chunk
from ..wire.framing import DONE, Framing, Unreadable
from ..wire.requests import is_request
from .conversation import Conversation, LogItem, PlainRecord, Skipped, UnknownForm, of_messages
from .files import Item
from .records import assemble, from_list, is_any_message, read_record

_FOREIGN = "this is no chunk of the stream around it"


@dataclass
class Capture:
    """The items that are one stream's chunks."""

    items: list[Item] = field(default_factory=list)
    boundaries: Boundaries = field(default_factory=Boundaries)

    @property
    def skipped(self) -> list[Item]:
        return [item for item in self.items if item.problem]

    def as_item(self) -> Item:
        first, *rest = self.items
        return first._replace(text=first.text + "".join(item.gap + item.text for item in rest), value=self)


def with_streams_joined(items: Iterable[Item], all_are_chunks: bool = False) -> Iterator[Item]:
    """Passes the items on, with the chunks of each stream joined into one item."""
    capture = Capture()
    for item in items:
        value, is_open = item.value, bool(capture.items)
        is_trailer = is_open and capture.boundaries.is_trailer(value)
        belongs = value is not DONE and (all_are_chunks or is_trailer or is_chunk(value))
        if is_open and not (belongs or value is DONE or _is_record(value)):
            capture.items.append(item._replace(problem=item.problem or _FOREIGN))
            continue
        if is_open and (not belongs or capture.boundaries.starts_another(value)):
            yield capture.as_item()
            capture = Capture()
        if belongs:
            capture.boundaries.note(value)
            capture.items.append(item)
        elif value is not DONE:
            yield item
    if capture.items:
        yield capture.as_item()


def _is_record(value: Any) -> bool:
    try:
        return is_any_message(value) or read_record(value) is not None
    except UnknownForm:
        return True


def streams_in_sse(text: str) -> Iterator[Item]:
    framing = Framing()
    lines = enumerate([*text.encode().splitlines(keepends=True), b""], 1)
    values = ((number, framing.feed(line) if line else framing.close()) for number, line in lines)
    events = (Item(number, "", it) for number, found in values for it in found)
    return with_streams_joined(events, all_are_chunks=True)


def read_capture(capture: Capture, line: int) -> Conversation:
    items = [item for item in capture.items if item.problem != _FOREIGN]
    while items[-1].problem:  # Only a line that chunks follow is sure to have been one.
        items.pop()
    answer = assemble(Unreadable(item.text) if item.problem else item.value for item in items)
    if isinstance(answer, str):
        raise UnknownForm(f"the stream on line {line} holds no model output: {answer}")
    messages = from_list(answer.messages, {}, None).messages  # As they would be read once they are stored.
    return of_messages(messages, line, finish_reason=answer.finish_reason, failure=answer.error)


# Recorded HTTP traffic: HAR files and VCR cassettes. Requests that went to no model are passed over.


_MOST_BYTES = 256 * 2**20  # Of one body, unpacked.
_PACKED = (b"\x1f\x8b", b"\x78\x9c", b"\x78\x01", b"\x78\xda")


def is_har(value: Any) -> bool:
    return isinstance(as_dict(as_dict(value).get("log")).get("entries"), list)


def read_har(items: Sequence[Item]) -> Iterator[LogItem]:
    for item in filter(lambda it: is_har(it.value), items):
        for number, entry in enumerate(map(as_dict, item.value["log"]["entries"]), 1):
            request, response = as_dict(as_dict(entry.get("request")).get("postData")), as_dict(entry.get("response"))
            yield from _exchange(request.get("text"), as_dict(response.get("content")), response.get("status"), number)


def is_cassette(value: Any) -> bool:
    return any(isinstance(as_dict(value).get(key), list) for key in ("interactions", "http_interactions"))


def read_cassette(items: Sequence[Item]) -> Iterator[LogItem]:
    for fields in (as_dict(item.value) for item in items):
        for number, entry in enumerate(dicts_in(fields.get("interactions") or fields.get("http_interactions")), 1):
            request, response = as_dict(entry.get("request")), as_dict(entry.get("response"))
            status = as_dict(response.get("status")).get("code") or response.get("status_code")
            yield from _exchange(_body_in(request), {"text": _body_in(response)}, status, number)


def _body_in(holder: dict[str, Any]) -> Any:
    body = holder.get("parsed_body") or holder.get("body") or holder.get("content")
    return body["string"] if isinstance(body, dict) and "string" in body else body


def _exchange(sent: Any, content: dict[str, Any], status: Any, number: int) -> Iterator[LogItem]:
    """Reads one request and its response. Its number among the entries stands in for a line."""
    try:
        request = as_dict(load(_unpacked(sent).decode(errors="replace") if isinstance(sent, bytes) else sent))
        if not is_request(request):
            return
        body = _bytes_of(content)
        response = as_recorded(_unpacked(body)) if isinstance(body, bytes) else body
    except (ValueError, zlib.error) as error:
        yield Skipped(f"the body of request {number} cannot be unpacked: {error}", number)
        return
    if isinstance(status, int) and not 200 <= status < 300:
        yield PlainRecord({"request": request, "error": as_dict(response).get("error") or f"status {status}"}, number)
    elif isinstance(response, str) and not re.match(r"data: ?\{", response):
        yield Skipped(f"the response to request {number} is missing, or is packed in another way than gzip", number)
        yield PlainRecord({"request": request}, number)
    else:
        yield PlainRecord({"request": request, "response": response}, number)


def _bytes_of(content: dict[str, Any]) -> Any:
    """A recorded body as bytes. Polly keeps a binary one as a JSON list of its pieces, in base64 or in hex."""
    text = content.get("text") or ""
    if not isinstance(text, str):
        return text
    pieces = list(map(as_text, as_list(load(text)))) if text.startswith('["') else [text]
    if content.get("_isBinary"):
        return b"".join(map(bytes.fromhex, pieces))
    is_base64 = content.get("encoding") == "base64"
    return b"".join(map(base64.b64decode, pieces)) if is_base64 else text.encode(errors="replace")


def _unpacked(body: bytes) -> bytes:
    if not body.startswith(_PACKED):
        return body
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
    data = unpacker.decompress(body, _MOST_BYTES)
    if unpacker.unconsumed_tail:
        raise ValueError(f"it is larger than the limit of {_MOST_BYTES:,} bytes")
    return data
