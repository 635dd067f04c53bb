"""Turns what a tool returned into a `Result`, and a result into the text and media that the model gets.

A tool may return anything: an object, an iterator, bytes, images, or the result type of MCP or LangChain. None of that
may raise here, since the tool has already run.
"""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import inspect
import itertools
import math
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any

from ..model.jsondata import MOST_ITEMS, as_dict, capped, dump_model, load, sendable, to_json
from ..model.values import Json, Media, Result

OUTCOME_UNKNOWN = "The outcome of this call is unknown, so do not repeat it."
_CUT_NOTE = "\n[truncated: {} more characters are not shown]\n"


def as_result(value: Any) -> Result:
    if type(value).__name__ == "ToolMessage" and hasattr(value, "artifact"):
        from ..tools.langchain_tools import result_of

        return result_of(value)
    return value if isinstance(value, Result) else read_mcp(value) or Result(value)


def is_in_doubt(content: Any) -> bool:
    """Whether a `once` tool's result or reply says that the call failed, but may have taken effect."""
    first = content[0] if isinstance(content, list) and content else content
    return isinstance(first, str) and first.startswith(OUTCOME_UNKNOWN)


def read_lazy(value: Any, deadline: float = math.inf) -> Any:
    """Reads an iterator into a list, since it has done none of its work yet.

    For an async one, this gives a coroutine.
    """
    if type(value) in (str, dict, list):
        return value
    if isinstance(value, AsyncIterator):
        return _read_async(value)
    if not isinstance(value, Iterator):
        return value
    with contextlib.ExitStack() as stack:
        if inspect.isgenerator(value):
            stack.callback(value.close)
        in_time = itertools.takewhile(lambda _: time.monotonic() < deadline, value)
        return _joined(list(itertools.islice(in_time, MOST_ITEMS + 1)))


async def _read_async(items: AsyncIterator[Any]) -> Any:
    import asyncio

    read = []
    async with contextlib.AsyncExitStack() as stack:
        if inspect.isasyncgen(items):
            stack.push_async_callback(items.aclose)
        async for item in items:
            read.append(item)
            if len(read) > MOST_ITEMS:
                break
            await asyncio.sleep(0)  # Otherwise one that never waits could not be timed out.
    return _joined(read)


def _joined(items: list[Any]) -> Any:
    """An iterator's items as one result. If any of them is an error `Result`, so is the whole."""
    items = capped(items)
    if not (results := [item for item in items if isinstance(item, Result)]):
        return items
    contents = [item.content if isinstance(item, Result) else item for item in items]
    failed = any(result.status == "error" for result in results)
    return Result(contents, "error" if failed else "success", [result.artifact for result in results])


def plain_of(content: Any) -> Any:
    try:
        return sendable(content)
    except Exception:  # A container's own methods may fail.
        return f"[a {type(content).__name__} that cannot be shown]"


def frozen(result: Result) -> Result:
    """A copy of the result as plain data and media, which read the same every time. An iterator or a shared dict would
    not.
    """
    if type(result.content) is str:
        return result
    content, media = split_media(result.content)
    return dataclasses.replace(result, content=[content, *media] if media else plain_of(content))


def split_media(content: Any) -> tuple[Any, list[Media]]:
    """A result without its media, and those. Bare bytes are text."""
    items = content if isinstance(content, (list, tuple)) else [content]
    if media := [item for item in items if isinstance(item, Media)]:
        texts = (_decoded(item) for item in items if not isinstance(item, Media))
        return "\n".join(it if isinstance(it, str) else to_json(plain_of(it)) for it in texts), media
    return _decoded(content), []


def _decoded(value: Any) -> Any:
    return bytes(value).decode(errors="replace") if isinstance(value, (bytes, bytearray, memoryview)) else value


def text_and_media(content: Any) -> tuple[str, list[Media]]:
    content, media = split_media(content)
    return as_reply_text(plain_of(content)), media


def as_reply_text(plain: Any) -> str:
    return plain if isinstance(plain, str) else to_json(plain)


def without_middle(text: str, most: int) -> str:
    """Cuts a text to `most` characters, with a note in the middle.

    Both ends stay, since a failure usually stands last.
    """
    if (room := most - len(_CUT_NOTE.format(len(text)))) < 0:
        return text[: most - 1] + "…" if most > 0 else ""
    return text[: room - room // 2] + _CUT_NOTE.format(len(text) - room) + text[len(text) - room // 2 :]


# MCP's `CallToolResult` as a `Result`: the SDK's class, FastMCP's, or that type's JSON.


_RESULT_KEYS = frozenset({"isError", "is_error", "structuredContent", "structured_content"})
_OTHER_KEYS = frozenset({"content", "_meta", "meta", "resultType", "result_type"})
_BLOCK_HOLDS = {"text": "text", "image": "data", "audio": "data", "resource": "resource", "resource_link": "uri"}


def read_mcp(value: Any) -> Result | None:
    """Reads an MCP result, which also becomes the artifact. None for any other value."""
    is_class = type(value).__name__ == "CallToolResult"
    fields = as_dict(dump_model(value)) or getattr(value, "__dict__", None) if is_class else value
    if not isinstance(fields, dict) or not isinstance(fields.get("content"), list):
        return None
    if not (is_class or (fields.keys() & _RESULT_KEYS and fields.keys() <= _RESULT_KEYS | _OTHER_KEYS)):
        return None
    given = list(map(dump_model, fields["content"]))
    if not all(_is_block(block, is_class) for block in given):
        return None
    data = fields.get("structuredContent", fields.get("structured_content"))
    blocks = list(map(_read_block, given))
    status: Any = "error" if fields.get("isError") or fields.get("is_error") else "success"
    if data is not None and not any(blocks):
        return Result(data, status, value)
    if data not in (None, {}) and not _repeats([it for it in blocks if isinstance(it, str)], data):
        blocks.append(to_json(sendable(data)))
    return Result(blocks if any(isinstance(it, Media) for it in blocks) else "\n".join(map(str, blocks)), status, value)


def _repeats(texts: list[str], data: Any) -> bool:
    """Whether the texts hold all of the data. A server wraps what is no object as {"result": …}."""
    readings = [texts, list(map(load, texts))]  # Each item of a list has a block of its own.
    readings += [it[0] for it in readings if len(it) == 1]
    return any(data in (it, {"result": it}) for it in readings)


def _is_block(block: Any, is_from_model: bool) -> bool:
    """Whether it is one of MCP's content blocks. An SDK's object leaves out a `type` that was never set."""
    return isinstance(block, dict) and (is_from_model or _BLOCK_HOLDS.get(str(block.get("type")), "") in block)


def _read_block(block: Json) -> str | Media:
    inner = as_dict(block.get("resource")) or block
    if isinstance(inner.get("text"), str):
        return str(inner["text"])
    try:
        data = base64.b64decode(inner.get("data") or inner.get("blob") or "")
        return Media(data, str(inner.get("mimeType") or inner.get("mime_type")))
    except (TypeError, ValueError):  # It is no image or PDF, so the model is only told what it is.
        return to_json({key: str(value) for key, value in inner.items() if key not in ("data", "blob") and value})
