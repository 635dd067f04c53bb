"""ShareGPT's turns, with Hermes's tags, and LLaMA-Factory's typed parts.

Their calls stay in the text, so that they are read, repaired and paired as the model wrote them.
"""

from __future__ import annotations

import re
from typing import Any

from ...model.exact import load
from ...model.plain import as_dict, as_list, as_text, without
from ...model.values import Json
from ...wire import text
from ...wire.fields import result_text
from .parts import parts_of

_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "bot": "assistant"}
_CALLS = ("function_call", "function-call", "tool_call")
_RESULTS = ("observation", "tool", "function", "function_response", "function-response", "tool_response")
_TOOLS_BLOCK = re.compile(r"<tools>([^<]*(?:<(?!/?tools>)[^<]*)*)</tools>")


def is_sharegpt(item: Any) -> bool:
    return isinstance(item, dict) and "from" in item and "value" in item


def from_sharegpt(turn: Json, before: Json) -> list[Json]:
    speaker, value, rest = as_text(turn.get("from")), result_text(turn.get("value")), without(turn, "from", "value")
    if speaker in _RESULTS:
        calls = len(as_list(load(before.get("value")))) if before.get("from") in _CALLS else 0
        return [{"role": "tool", "content": result, **rest} for result in _results(value, calls)]
    if speaker in _CALLS:
        thought, end, call = value.rpartition("</think>") if value.startswith("<think>") else ("", "", value)
        return [{"role": "assistant", "content": thought + end + _tagged(call), **rest}]
    return [{"role": _ROLES.get(speaker, speaker), "content": value, **rest}]


def has_typed_parts(message: Json) -> bool:
    parts = as_list(message.get("content"))
    return bool(parts) and all(as_dict(it).keys() >= {"type", "value"} for it in parts)


def from_typed_parts(message: Json, before: Json) -> list[Json]:
    """A message whose content is like `[{"type": "tool_call", "value": "{…}"}]`. Any other stays as it is."""
    if not has_typed_parts(message):
        return [message]
    texts, thoughts, others = [], [], []
    for part in parts_of(message):
        kind, value = part["type"], result_text(part["value"])
        if kind == "reasoning":
            thoughts.append(value)
        elif kind in ("text", "tool_call"):
            texts.append(_tagged(value) if kind == "tool_call" else value)
        else:
            others.append({"type": kind, kind: {"url": value}} if kind == "image_url" else part)
    said = "\n".join(texts)
    if message.get("role") == "tool" and not others:
        calls = sum(it.get("type") == "tool_call" for it in parts_of(before))
        results = texts if len(texts) == calls else _results(said, calls)
        return [{**message, "content": result} for result in results]
    thought = {"reasoning_content": "\n".join(thoughts)} if thoughts else {}
    return [{**message, "content": [{"type": "text", "text": said}, *others] if others else said, **thought}]


def _tagged(call: str) -> str:
    return call if call.lstrip().startswith("<") else f"<tool_call>{call}</tool_call>"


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
