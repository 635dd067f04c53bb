"""Forms that no API takes, as OpenAI messages: ShareGPT (with Hermes's tags) and LangChain's dumps."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ..model import exact
from ..model.message import Message, Text
from ..model.plain import as_dict, as_list, as_text, without
from ..model.values import Json
from ..wire import text
from ..wire.codecs import OPENAI
from ..wire.fields import result_text

_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "bot": "assistant"}
_SHAREGPT_RESULTS = ("observation", "tool", "function", "function_response", "function-response", "tool_response")
_LANGCHAIN_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "function"}
_LANGCHAIN_READ = ("type", "additional_kwargs", "tool_calls", "invalid_tool_calls")
_TOOLS_BLOCK = re.compile(r"<tools>([^<]*(?:<(?!/?tools>)[^<]*)*)</tools>")


def load(value: Any) -> Any:
    """JSON that was stored as text; any other value as it is."""
    try:
        return exact.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def said(role: str, words: str) -> Json:
    return OPENAI.encode(Message(role, (Text(words),)))[0]


def is_sharegpt(item: Any) -> bool:
    return isinstance(item, dict) and "from" in item and "value" in item


def from_sharegpt(turns: list[Any], system: Any) -> list[Json]:
    """Calls stay in the text, so that they are read, repaired and paired as the model wrote them."""
    messages: list[Json] = [{"role": "system", "content": system}] if as_text(system) else []
    calls = 0
    for turn in map(as_dict, turns):
        speaker, value, rest = as_text(turn.get("from")), result_text(turn.get("value")), without(turn, "from", "value")
        if speaker in _SHAREGPT_RESULTS:
            messages += [{"role": "tool", "content": result, **rest} for result in _results(value, calls)]
        elif speaker in ("function_call", "function-call", "tool_call"):
            thought, end, call = value.rpartition("</think>") if value.startswith("<think>") else ("", "", value)
            tagged = call if call.lstrip().startswith("<") else f"<tool_call>{call}</tool_call>"
            messages.append({"role": "assistant", "content": thought + end + tagged, **rest})
        else:
            messages.append({"role": _SHAREGPT_ROLES.get(speaker, speaker), "content": value, **rest})
        calls = len(as_list(load(value))) if speaker == "function_call" else 0
    return messages


def _results(value: str, calls: int) -> list[str]:
    """One turn holds the results of parallel calls: as tagged blocks, or as a list with an item for each."""
    if not re.sub(text.RESULT, "", value).strip() and value.rstrip().endswith(("</tool_response>", "</tool_result>")):
        return [content for content, _ in text.results_in(value)] or [value]
    listed = as_list(load(value)) if calls > 1 else []
    return list(map(result_text, listed)) if listed and len(listed) == calls else [value]


def tools_in_prompt(prompt: str) -> list[Any]:
    """Hermes lists the schemas between <tools> tags, as one array or one a line."""
    for block in _TOOLS_BLOCK.findall(prompt):
        whole = load(block)
        tools = whole if isinstance(whole, list) else [load(line) for line in block.splitlines() if line.strip()]
        if tools and all(isinstance(tool, dict) for tool in tools):
            return tools
    return []


def _langchain_fields(item: Any) -> tuple[str, Json]:
    fields = as_dict(item.get("data") or item.get("kwargs")) if isinstance(item, dict) else {}
    if not fields and isinstance(item, dict) and "additional_kwargs" in item:
        fields = item
    kind = as_text(fields.get("type") or as_dict(item).get("type")).lower().removesuffix("messagechunk")
    return kind, fields


def is_langchain(item: Any) -> bool:
    kind, fields = _langchain_fields(item)
    return "content" in fields and (kind in _LANGCHAIN_ROLES or kind == "chat")


def from_langchain(items: list[Any]) -> list[Json]:
    return [_from_langchain(item) for item in items]


def _from_langchain(item: Json) -> Json:
    """Only what says nothing is left out: blank fields, and the names of LangChain's own classes."""
    kind, fields = _langchain_fields(item)
    content, extra = fields.get("content"), as_dict(fields.get("additional_kwargs"))
    if isinstance(content, list):  # Anthropic's blocks repeat the calls.
        content = [part for part in content if as_dict(part).get("type") not in ("tool_use", "tool_call")] or ""
    message = {"role": _LANGCHAIN_ROLES.get(kind) or as_text(fields.get("role")), "content": content}
    outer = {} if fields is item else without(item, "type", "data", "kwargs", *["lc", "id"] * ("lc" in item))
    own = without(fields, *_LANGCHAIN_READ, *["status"] * (fields.get("status") == "success"))
    for key, value in (*outer.items(), *extra.items(), *own.items()):
        if value not in (None, "", [], {}) and key not in ("role", "content") and (key, value) != ("example", False):
            message[key] = value
    if calls := list(_langchain_calls(fields)):
        message["tool_calls"] = calls
    return message


def _langchain_calls(fields: Json) -> Iterator[Json]:
    """Broken calls are kept apart in LangChain, and its own converter drops them."""
    for call in map(as_dict, as_list(fields.get("tool_calls")) + as_list(fields.get("invalid_tool_calls"))):
        args = call.get("args")
        function = {"name": call.get("name") or "", "arguments": exact.dumps(args) if isinstance(args, dict) else args}
        rest = {key: value for key, value in without(call, "name", "args").items() if value}
        yield {"id": None, **rest, "type": "function", "function": function}
