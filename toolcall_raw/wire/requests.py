"""Finds the messages, the system prompt and the tools in a request of any API, and builds a request of those three.

The gateway and the readers of logs get whole requests, and this spares them knowing each API's keys.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..model.jsondata import as_dict, as_list, without
from ..model.values import Json
from ..tools.tool import Tool, origin_of
from .codec import Codec
from .fields import text_of

_SYSTEM_KEYS = ("system", "systemInstruction", "system_instruction", "instructions")
_TOOL_KEYS = ("tools", "functions", "toolConfig")
NAMING_KEYS = (*_TOOL_KEYS, "tool_choice", "tool_config", "function_call", "tool_calls")  # Tools' names stand there.
_PATHS = {"/chat/completions": "openai", "/responses": "responses", "/v1/messages": "anthropic", "/api/chat": "ollama"}


def api_at(path: str) -> str | None:
    """The API that is served at a URL's path, of those that the gateway speaks."""
    return next((api for end, api in _PATHS.items() if path.rstrip("/").endswith(end)), None)


def is_request(body: Json) -> bool:
    """Whether it asks a model for a turn. An embedding's `input` is text or numbers."""
    given = body.get("input")
    is_turn = any(isinstance(it, dict) for it in as_list(given)) or (isinstance(given, str) and "tools" in body)
    return is_turn or any(isinstance(body.get(key), list) for key in ("messages", "contents"))


def prompt_text(prompt: Any) -> str:
    """The text of a system prompt in any API's form."""
    blocks = prompt.get("parts") if isinstance(prompt, dict) else prompt
    return "\n\n".join(filter(None, (text_of([it]) for it in blocks))) if isinstance(blocks, list) else text_of(blocks)


def system_in(request: Json) -> str:
    fields = as_dict(request.get("config")) | request
    return next(filter(None, (prompt_text(fields.get(key)) for key in _SYSTEM_KEYS)), "")


def tools_in(request: Json) -> Any:
    nested = (as_dict(request.get(key)).get("tools") for key in ("config", "toolConfig"))
    return request.get("tools") or request.get("functions") or next(filter(None, nested), None)


def other_keys(request: Json, *known: str) -> Json:
    """The request without its prompt, its tools and the `known` keys."""
    return without(request, *_SYSTEM_KEYS, *_TOOL_KEYS, *known)


def recorded_request(codec: Codec, messages: list[Json], tools: Iterable[Tool]) -> Json:
    """The request for a recording. Another vendor's built-in tools are left out, since this API cannot write them."""
    own = [tool for tool in tools if "built_in" not in origin_of(tool) or origin_of(tool, codec.name)]
    return as_request(codec, messages, None, codec.write_tools(own))


def as_request(codec: Codec, messages: list[Json], system: str | None, tools: list[Json]) -> Json:
    """A request's body, with each of the three where that API keeps it."""
    rules = codec.rules
    request = {rules.messages_key: messages} | (rules.system_field(system) if system else {})
    return request | rules.tools_field(tools) if tools else request
