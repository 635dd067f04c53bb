"""The errors by which a server says that its own parser refused a call, or that it takes no tools at all."""

from __future__ import annotations

import enum
import re
from typing import Any

from ..model.plain import as_dict


class Refused(enum.Enum):
    CALL = enum.auto()
    CALL_IF_500 = enum.auto()  # With status 400, the same words are about the request.
    TOOLS = enum.auto()


# The server, the field of its error, and how that field begins. Only the start counts, since other errors quote the
# request. The group `text` is what the model wrote. A router's `native_finish_reason` is read with the finish reasons.
_SIGNS = (
    (Refused.CALL, "Groq", "failed_generation", r"(?P<text>.*)"),
    (Refused.CALL, "Groq", "code", r"tool_use_failed\Z"),
    (Refused.CALL, "Groq", "message", r"[Tt]ool call validation failed"),
    # Ollama hands on the error of the model's own parser, each of which is a file in its folder model/parsers.
    (Refused.CALL, "Ollama, harmony", "message", r"error parsing tool call(?:: raw='(?P<text>.*)', err=)?"),
    (Refused.CALL, "Ollama, qwen3coder", "message", r"XML syntax error on|expected element type <"),
    (Refused.CALL, "Ollama, glm46", "message", r"failed to parse XML: |mismatched arg_key|incomplete GLM tool call"),
    (Refused.CALL, "Ollama, laguna", "message", r"failed to parse Laguna JSON tool call|empty Laguna tool call name"),
    (Refused.CALL, "Ollama, glimmer", "message", r"(?:parse |empty |undeclared )?Glimmer (?:call|function|recipient)"),
    (Refused.CALL_IF_500, "Ollama, qwen3", "message", r"failed to parse JSON: |empty function name"),
    (Refused.CALL_IF_500, "Ollama, ministral", "message", r"tool '.{0,200}' not found\Z"),
    # Go's own words for broken JSON, from qwen3vl and ministral. What begins with "<" is a proxy's error page.
    (Refused.CALL_IF_500, "Ollama", "message", r"invalid character '(?!<' looking for beginning of value)"),
    (Refused.CALL_IF_500, "Ollama", "message", r"unexpected end of JSON input|json: cannot unmarshal"),
    (Refused.CALL, "llama.cpp", "message", r"Failed to parse input at pos \d+(?:: (?P<text>.*))?"),
    (Refused.CALL, "llama.cpp", "message", r"The model produced output that does not match the expected"),
    (Refused.TOOLS, "Ollama", "message", r".{0,300}? does not support tools"),
    (Refused.TOOLS, "llama.cpp", "message", r"tools param requires --jinja"),
    (Refused.TOOLS, "vLLM", "message", r".{0,40}?tool choice requires --enable-auto-tool-choice"),
    (Refused.TOOLS, "vLLM", "message", r"tool_choice=.{1,200}? requires --tool-call-parser"),
    (Refused.TOOLS, "Groq", "message", r"`tool calling` is not supported"),
    (Refused.TOOLS, "OpenRouter", "message", r"No endpoints found that support tool use"),
)
_NOT_ABOUT_A_CALL = "json_validate_failed"  # Groq's code for an answer that misses its `response_format`.


def _sign_in(body: Any, *wanted: Refused) -> re.Match[str] | None:
    error = as_dict(body).get("error", body)
    fields = {"message": error} if isinstance(error, str) else as_dict(error)
    for refused, _, field, pattern in _SIGNS if fields.get("code") != _NOT_ABOUT_A_CALL else ():
        text = fields.get(field)
        if refused in wanted and isinstance(text, str) and (match := re.match(pattern, text, re.DOTALL)):
            return match
    return None


def refused_call(body: Any, status: int | None = None) -> str | None:
    """What the model wrote, if this error refuses a call. It is empty where the server does not say."""
    sign = _sign_in(body, Refused.CALL, *[Refused.CALL_IF_500] * (status == 500))
    return sign and (sign.groupdict().get("text") or "")


def refuses_tools(body: Any) -> bool:
    return _sign_in(body, Refused.TOOLS) is not None
