"""The errors by which a server says that its own parser refused a call, or that it takes no tools at all."""

from __future__ import annotations

import enum
import re
from typing import Any

from ..model.plain import as_dict


class Refused(enum.Enum):
    CALL = enum.auto()
    TOOLS = enum.auto()


# The server, the field of its error, and how that field begins. Only the start counts, since other errors quote the
# request. The group `text` is what the model wrote. A router's `native_finish_reason` is read with the finish reasons.
_SIGNS = (
    (Refused.CALL, "Groq", "failed_generation", r"(?P<text>.*)"),
    (Refused.CALL, "Ollama", "message", r"error parsing tool call: raw='(?P<text>.*)', err="),
    (Refused.CALL, "Ollama", "message", r"error parsing tool call"),
    (Refused.CALL, "Ollama", "message", r"(?:failed to parse XML: )?(?:XML syntax error on|expected element type <)"),
    (Refused.CALL, "llama.cpp", "message", r"Failed to parse input at pos \d+(?:: (?P<text>.*))?"),
    (Refused.CALL, "llama.cpp", "message", r"The model produced output that does not match the expected"),
    (Refused.TOOLS, "Ollama", "message", r".{0,300}? does not support tools"),
    (Refused.TOOLS, "llama.cpp", "message", r"tools param requires --jinja"),
    (Refused.TOOLS, "vLLM", "message", r".{0,40}?tool choice requires --enable-auto-tool-choice"),
    (Refused.TOOLS, "OpenRouter", "message", r"No endpoints found that support tool use"),
)
_NOT_ABOUT_A_CALL = "json_validate_failed"  # Groq's code for an answer that misses its `response_format`.


def _sign_in(body: Any, wanted: Refused) -> re.Match[str] | None:
    error = as_dict(body).get("error", body)
    fields = {"message": error} if isinstance(error, str) else as_dict(error)
    for refused, _, field, pattern in _SIGNS if fields.get("code") != _NOT_ABOUT_A_CALL else ():
        text = fields.get(field)
        if refused is wanted and isinstance(text, str) and (match := re.match(pattern, text, re.DOTALL)):
            return match
    return None


def refused_call(body: Any) -> str | None:
    """What the model wrote, if this error refuses a call. It is empty where the server does not say."""
    sign = _sign_in(body, Refused.CALL)
    return sign and (sign.groupdict().get("text") or "")


def refuses_tools(body: Any) -> bool:
    return _sign_in(body, Refused.TOOLS) is not None
