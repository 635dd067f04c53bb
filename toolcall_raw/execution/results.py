"""What a tool returned, as a `Result` and as the text that the model gets."""

from __future__ import annotations

from typing import Any

from ..model.errors import UsageError
from ..model.plain import as_dict, as_list, dump_model, to_json
from ..model.values import Json, Result

_RESULT_KEYS = frozenset({"isError", "is_error", "structuredContent", "structured_content"})


def as_result(value: Any) -> Result:
    return value if isinstance(value, Result) else _read_mcp(value) or Result(value)


def check_max_chars(max_chars: int | None) -> None:
    if max_chars is not None and not (isinstance(max_chars, int) and max_chars >= 0):
        raise UsageError(f"max_chars must be a number of characters or None, not {max_chars!r}")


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
    text = "\n".join(_block_text(as_dict(block)) for block in as_list(fields["content"]))
    failed = fields.get("isError") or fields.get("is_error")
    return Result(text if text or structured is None else structured, "error" if failed else "success", value)


def _block_text(block: Json) -> str:
    inner = as_dict(block.get("resource")) or block
    if isinstance(inner.get("text"), str):
        return str(inner["text"])
    return to_json({key: str(value) for key, value in inner.items() if key not in ("data", "blob") and value})
