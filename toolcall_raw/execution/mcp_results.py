"""MCP's `CallToolResult` as a `Result`: the SDK's class, FastMCP's, or that type's JSON."""

from __future__ import annotations

import base64
import json
from typing import Any

from ..model.plain import as_dict, dump_model, sendable, to_json
from ..model.values import Json, Media, Result

_RESULT_KEYS = frozenset({"isError", "is_error", "structuredContent", "structured_content"})
_OTHER_KEYS = frozenset({"content", "_meta", "meta", "resultType", "result_type"})
_BLOCK_HOLDS = {"text": "text", "image": "data", "audio": "data", "resource": "resource", "resource_link": "uri"}


def read_mcp(value: Any) -> Result | None:
    """None for any other value. The whole of an MCP result is the artifact."""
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
    readings = [texts, list(map(_parsed, texts))]  # Each item of a list has a block of its own.
    readings += [it[0] for it in readings if len(it) == 1]
    return any(data in (it, {"result": it}) for it in readings)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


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
