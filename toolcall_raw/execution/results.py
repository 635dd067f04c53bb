"""What a tool returned, as a `Result` and as the text that the model gets."""

from __future__ import annotations

import base64
import contextlib
import inspect
import itertools
import math
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any

from ..model.errors import UsageError
from ..model.plain import MOST_ITEMS, NO_MORE, as_dict, as_list, dump_model, sendable, to_json
from ..model.values import Json, Media, Result

_RESULT_KEYS = frozenset({"isError", "is_error", "structuredContent", "structured_content"})


def as_result(value: Any) -> Result:
    return value if isinstance(value, Result) else _read_mcp(value) or Result(value)


def read_lazy(value: Any, deadline: float = math.inf) -> Any:
    """An iterator has done none of its work yet, so it is read now. For an async one, this gives a coroutine."""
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
    items[MOST_ITEMS:] = [NO_MORE] * (len(items) > MOST_ITEMS)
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


def check_max_chars(max_chars: int | None) -> None:
    if max_chars is not None and not (isinstance(max_chars, int) and max_chars >= 0):
        raise UsageError(f"max_chars must be a number of characters or None, not {max_chars!r}")


def split_media(content: Any) -> tuple[Any, list[Media]]:
    """A result without its media, and those. Bare bytes are text."""
    items = content if isinstance(content, (list, tuple)) else [content]
    if media := [item for item in items if isinstance(item, Media)]:
        texts = (_decoded(item) for item in items if not isinstance(item, Media))
        return "\n".join(it if isinstance(it, str) else to_json(plain_of(it)) for it in texts), media
    return _decoded(content), []


def _decoded(value: Any) -> Any:
    return bytes(value).decode(errors="replace") if isinstance(value, (bytes, bytearray, memoryview)) else value


def as_reply_text(plain: Any, max_chars: int | None) -> str:
    text = plain if isinstance(plain, str) else to_json(plain)
    if max_chars is None or len(text) <= max_chars:
        return text
    return f"{text[:max_chars]}\n[truncated: {len(text) - max_chars} more characters are not shown]"


def _read_mcp(value: Any) -> Result | None:
    """The value as a `Result`, if it is MCP's `CallToolResult` or that type's JSON. The whole of it is the artifact."""
    is_model = type(value).__name__ == "CallToolResult"
    fields = dump_model(value) if is_model else value
    if not isinstance(fields, dict) or not isinstance(fields.get("content"), list):
        return None
    if not is_model and _RESULT_KEYS.isdisjoint(fields):
        return None
    structured = fields.get("structuredContent", fields.get("structured_content"))
    blocks = [_read_block(as_dict(block)) for block in as_list(fields["content"])]
    content = blocks if any(isinstance(it, Media) for it in blocks) else "\n".join(map(str, blocks))
    failed = fields.get("isError") or fields.get("is_error")
    return Result(content if content or structured is None else structured, "error" if failed else "success", value)


def _read_block(block: Json) -> str | Media:
    inner = as_dict(block.get("resource")) or block
    if isinstance(inner.get("text"), str):
        return str(inner["text"])
    try:
        data = base64.b64decode(inner.get("data") or inner.get("blob") or "")
        return Media(data, str(inner.get("mimeType") or inner.get("mime_type")))
    except (TypeError, ValueError):  # It is no image or PDF, so the model is only told what it is.
        return to_json({key: str(value) for key, value in inner.items() if key not in ("data", "blob") and value})
