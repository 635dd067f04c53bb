"""Forms that no API takes, as OpenAI messages: ShareGPT (with Hermes's tags) and LangChain's dumps."""

from __future__ import annotations

import re
from typing import Any

from ..model import exact
from ..model.message import Message, Text
from ..model.plain import as_dict, as_list, as_text, without
from ..model.values import Json
from ..wire import langchain, text
from ..wire.codecs import OPENAI
from ..wire.fields import as_key, result_text

_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "bot": "assistant"}
_SHAREGPT_RESULTS = ("observation", "tool", "function", "function_response", "function-response", "tool_response")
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


def is_langchain(item: Any) -> bool:
    return langchain.fields_of(item) is not None


def from_langchain(items: list[Any]) -> list[Json]:
    return [_from_langchain(item, langchain.fields_of(item) or {}) for item in items]


def _from_langchain(item: Json, fields: Json) -> Json:
    """A file keeps all that says something: only blank fields go, and the names of LangChain's own classes."""
    wrapper = ("type", "data", "kwargs", "lc", "id") if "lc" in item else ("type", "data", "kwargs")
    outer = {} if "additional_kwargs" in item else without(item, *wrapper)
    extra = without(as_dict(fields.get("additional_kwargs")), "tool_calls", "function_call")
    own = without(fields, *_LANGCHAIN_READ, *(["status"] if fields.get("status") == "success" else []))
    kept = (it for it in (outer | extra | own).items() if it[1] not in (None, "", [], {}) and it != ("example", False))
    message, broken = langchain.as_message(fields), map(as_dict, as_list(fields.get("invalid_tool_calls")))
    errors = {as_key(it.get("id")): it["error"] for it in broken if it.get("error")}
    for call in message.get("tool_calls", ()):
        call |= {"error": errors[key]} if (key := as_key(call.get("id"))) in errors else {}
    return message | without(dict(kept), *message)
