"""Recorded HTTP traffic: HAR files and VCR cassettes. Requests that went to no model are passed over."""

from __future__ import annotations

import base64
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from ...model.exact import load
from ...model.plain import as_dict, as_list, as_text
from ...wire.recording import as_recorded
from ...wire.requests import is_request
from ..files import Item
from .found import Found, PlainRecord, Skipped

_MOST_BYTES = 256 * 2**20  # Of one body, unpacked.
_PACKED = (b"\x1f\x8b", b"\x78\x9c", b"\x78\x01", b"\x78\xda")


def is_har(value: Any) -> bool:
    return isinstance(as_dict(as_dict(value).get("log")).get("entries"), list)


def read_har(items: Sequence[Item]) -> Iterator[Found]:
    for item in filter(lambda it: is_har(it.value), items):
        for number, entry in enumerate(map(as_dict, item.value["log"]["entries"]), 1):
            request, response = as_dict(as_dict(entry.get("request")).get("postData")), as_dict(entry.get("response"))
            yield from _exchange(request.get("text"), as_dict(response.get("content")), response.get("status"), number)


def is_cassette(value: Any) -> bool:
    return any(isinstance(as_dict(value).get(key), list) for key in ("interactions", "http_interactions"))


def read_cassette(items: Sequence[Item]) -> Iterator[Found]:
    for fields in (as_dict(item.value) for item in items):
        for number, entry in enumerate(
            map(as_dict, as_list(fields.get("interactions") or fields.get("http_interactions"))), 1
        ):
            request, response = as_dict(entry.get("request")), as_dict(entry.get("response"))
            status = as_dict(response.get("status")).get("code") or response.get("status_code")
            yield from _exchange(_body_in(request), {"text": _body_in(response)}, status, number)


def _body_in(holder: dict[str, Any]) -> Any:
    body = holder.get("parsed_body") or holder.get("body") or holder.get("content")
    return body["string"] if isinstance(body, dict) and "string" in body else body


def _exchange(sent: Any, content: dict[str, Any], status: Any, number: int) -> Iterator[Found]:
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
    """Polly keeps a binary body as a JSON list of its pieces, in base64 or in hex."""
    text = content.get("text") or ""
    if not isinstance(text, str):
        return text
    pieces = list(map(as_text, as_list(load(text)))) if text.startswith('["') else [text]
    if content.get("_isBinary"):
        return b"".join(map(bytes.fromhex, pieces))
    return (
        b"".join(map(base64.b64decode, pieces))
        if content.get("encoding") == "base64"
        else text.encode(errors="replace")
    )


def _unpacked(body: bytes) -> bytes:
    if not body.startswith(_PACKED):
        return body
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
    data = unpacker.decompress(body, _MOST_BYTES)
    if unpacker.unconsumed_tail:
        raise ValueError(f"it is larger than the limit of {_MOST_BYTES:,} bytes")
    return data
