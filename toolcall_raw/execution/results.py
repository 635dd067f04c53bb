"""What a tool returned, as a `Result` and as the text that the model gets."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import itertools
import math
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any

from ..model.plain import MOST_ITEMS, NO_MORE, sendable, to_json
from ..model.values import Media, Result
from .mcp_results import read_mcp

OUTCOME_UNKNOWN = "The outcome of this call is unknown, so do not repeat it."
_CUT_NOTE = "\n[truncated: {} more characters are not shown]\n"


def as_result(value: Any) -> Result:
    if type(value).__name__ == "ToolMessage" and hasattr(value, "artifact"):
        from ..tools.langchain import result_of

        return result_of(value)
    return value if isinstance(value, Result) else read_mcp(value) or Result(value)


def is_in_doubt(content: Any) -> bool:
    """Whether a `once` tool's result or reply says that the call failed, but may have taken effect."""
    first = content[0] if isinstance(content, list) and content else content
    return isinstance(first, str) and first.startswith(OUTCOME_UNKNOWN)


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


def text_and_media(content: Any) -> tuple[str, list[Media]]:
    content, media = split_media(content)
    return as_reply_text(plain_of(content)), media


def as_reply_text(plain: Any) -> str:
    return plain if isinstance(plain, str) else to_json(plain)


def without_middle(text: str, most: int) -> str:
    """Both ends, since a failure usually stands at the last one, and a note between them. All of it fits in `most`."""
    if (room := most - len(_CUT_NOTE.format(len(text)))) < 0:
        return text[: most - 1] + "…" if most > 0 else ""
    return text[: room - room // 2] + _CUT_NOTE.format(len(text) - room) + text[len(text) - room // 2 :]
