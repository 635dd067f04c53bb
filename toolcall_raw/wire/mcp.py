"""The Model Context Protocol's tool definitions and tool results."""

from __future__ import annotations

from typing import Any

from ..plain import dump_model, to_json
from ..tools.tool import Tool
from ..values import Json, Result
from .fields import as_dict, as_list, as_text

_RESULT_KEYS = frozenset({"isError", "is_error", "structuredContent", "structured_content"})


def read_tools(definition: Json) -> list[Tool] | None:
    if "inputSchema" not in definition:
        return None
    return [Tool(definition.get("name", ""), as_text(definition.get("description")), definition["inputSchema"])]


def read_result(value: Any) -> Result | None:
    """The value as a `Result`, if it is a `CallToolResult` or that type's JSON. The whole of it is the artifact."""
    is_model = type(value).__name__ == "CallToolResult"
    fields = dump_model(value) if is_model else value
    if not isinstance(fields, dict) or not isinstance(fields.get("content"), list):
        return None
    if not is_model and _RESULT_KEYS.isdisjoint(fields):
        return None
    structured = fields.get("structuredContent", fields.get("structured_content"))
    text = "\n".join(_block_text(as_dict(block)) for block in as_list(fields["content"]))
    failed = fields.get("isError") or fields.get("is_error")
    return Result(text if text or structured is None else structured, "error" if failed else "success", value)


def _block_text(block: Json) -> str:
    inner = as_dict(block.get("resource")) or block
    if isinstance(inner.get("text"), str):
        return str(inner["text"])
    return to_json({key: str(value) for key, value in inner.items() if key not in ("data", "blob") and value})
