"""What a tool returned, as a `Result` and as the text that the model gets."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import inspect
import itertools
import math
import re
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any

from ..model.plain import MOST_ITEMS, NO_MORE, as_dict, as_list, dump_model, sendable, to_json
from ..model.values import Json, Media, Result

OUTCOME_UNKNOWN = "The outcome of this call is unknown, so do not repeat it."
_GAVE_UP_WAITING = re.compile(r"(?i)timed?out|DeadlineExceeded|^CancelledError$")
_MOST_CAUSES = 10
_RESULT_KEYS = frozenset({"isError", "is_error", "structuredContent", "structured_content"})
_OTHER_KEYS = frozenset({"content", "_meta", "meta", "resultType", "result_type"})
_BLOCK_HOLDS = {"text": "text", "image": "data", "audio": "data", "resource": "resource", "resource_link": "uri"}


def as_result(value: Any) -> Result:
    if type(value).__name__ == "ToolMessage" and hasattr(value, "artifact"):
        from ..tools.langchain import result_of

        return result_of(value)
    return value if isinstance(value, Result) else _read_mcp(value) or Result(value)


def is_in_doubt(result: Result) -> bool:
    """Whether the tool may have taken effect though it failed: we, or a client that it called, gave up waiting."""
    error = result.exception if result.status == "error" else None
    for _ in range(_MOST_CAUSES):
        if error is None:
            break
        if "timed out" in message_of(error) or any(_GAVE_UP_WAITING.search(it.__name__) for it in type(error).__mro__):
            return True
        error = error.__cause__ or error.__context__
    return False


def message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(its message cannot be shown)"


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


def frozen(result: Result) -> Result:
    """As plain data and media, which read the same every time. An iterator or a shared dict would not."""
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


def as_reply_text(plain: Any, max_chars: int | None) -> str:
    """A long one loses its middle, since a failure usually stands at the end."""
    text = plain if isinstance(plain, str) else to_json(plain)
    if max_chars is None or len(text) <= max_chars:
        return text
    start, end = text[: max_chars - max_chars // 2], text[len(text) - max_chars // 2 :]
    return f"{start}\n[truncated: {len(text) - max_chars} more characters are not shown]\n{end}"


def _read_mcp(value: Any) -> Result | None:
    """The value as a `Result`, if it is MCP's `CallToolResult` or that type's JSON. The whole of it is the artifact."""
    is_model = type(value).__name__ == "CallToolResult"
    fields = dump_model(value) if is_model else value
    if not isinstance(fields, dict) or not isinstance(fields.get("content"), list):
        return None
    if not (is_model or (fields.keys() & _RESULT_KEYS and fields.keys() <= _RESULT_KEYS | _OTHER_KEYS)):
        return None
    if not all(_is_block(block, is_model) for block in fields["content"]):
        return None
    structured = fields.get("structuredContent", fields.get("structured_content"))
    blocks = [_read_block(as_dict(block)) for block in as_list(fields["content"])]
    content = blocks if any(isinstance(it, Media) for it in blocks) else "\n".join(map(str, blocks))
    failed = fields.get("isError") or fields.get("is_error")
    return Result(content if content or structured is None else structured, "error" if failed else "success", value)


def _is_block(block: Any, is_from_model: bool) -> bool:
    """An SDK's object leaves out a `type` that was never set."""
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
