"""Reads the records that hold lists of messages: one list, a prompt with its completion, or a preference pair."""

from __future__ import annotations

import contextlib
from typing import Any

from ..model.errors import SchemaError
from ..model.exact import dumps, load
from ..model.plain import as_dict, as_text, without
from ..model.values import Json
from ..tools.parameters import as_schema
from ..wire.openai import has_no_other_marks, is_wholly_read
from ..wire.requests import other_keys, system_in, tools_in
from ..wire.stored import is_result, what_is_unread
from .conversation import Conversation, UnknownForm
from .extras import has_filled_in_nulls, without_filled_in_nulls
from .forms.parts import said
from .forms.sharegpt import tools_in_prompt
from .forms.table import Form, form_of, is_any_message, is_message_list

MESSAGE_KEYS = ("messages", "traj", "history", "conversations", "conversation", "contents", "input", "prompt")
PAIRS = [("chosen", "rejected"), ("preferred_output", "non_preferred_output")]
_PROMPT_KEYS = ("prompt", "question", "instruction", "input")


def tools_of(holder: Json) -> Any:
    return load(tools_in(holder))


def checked(messages: list[Any]) -> list[Json]:
    for index, message in enumerate(messages):
        if cause := what_is_unread(message):
            raise UnknownForm(f"message {index} {cause}")
    return messages


def _listed(stored: list[Any], form: Form | None) -> tuple[list[Json], list[int]]:
    """The messages in an API's form. If they were converted, also the place of the stored one behind each."""
    if form is None:
        return checked(stored), []
    for index, item in enumerate(stored):
        if not (is_any_message(item) and (form.is_own(item) or not form.marks_all)):  # Converting would lose it.
            raise UnknownForm(f"message {index} is not in {form.name}'s form, as the others are")
    placed: list[tuple[int, Json]] = []
    for place, message in form.messages_in(stored):
        last = placed[-1][1] if placed and stored[place].get("role") == "tool_call" else {}
        if last.get("role") == "assistant" and isinstance(last.get("content"), str):  # It is the same turn's next call.
            message = last | message | {"content": f"{last['content']}\n{message['content']}"}
            place = placed.pop()[0]
        placed.append((place, message))
    return [message for _, message in placed], [place for place, _ in placed]


def from_list(stored: list[Any], record: Json, key: str | None) -> Conversation:
    is_plain = all(map(is_wholly_read, stored))
    form = None if is_plain else form_of(stored)
    if is_filled := not (is_plain or form) and has_filled_in_nulls(stored):
        stored = without_filled_in_nulls(stored)
    messages, origins = (stored, []) if is_plain else _listed(stored, form)
    if form is None:
        conversation = Conversation(messages, lambda it, _: _with_list(record, key, it), tools_of(record))
        conversation.is_plain = is_plain
        conversation.as_read = {**record, key: stored} if is_filled or as_text(record.get(key or "")) else None
        return _with_fields(conversation, record, key or "")
    if system := [said("system", record["system"])] if as_text(record.get("system")) else []:
        messages, origins = system + messages, [0, *origins]
    tools, rest = _converted_fields(messages, without(record, key or ""))
    conversation = Conversation(messages, lambda it, _: {"messages": it, **rest}, tools, origins=origins)
    named = (as_text(stored[place].get("model") or stored[place].get("model_name")) for place in origins)
    conversation.models = {index: model for index, model in enumerate(named) if model}
    return _as_converted(_with_fields(conversation, without(record, "system"), key or ""), form)


def _with_list(record: Json, key: str | None, messages: list[Json]) -> Any:
    """Messages that were stored as JSON text go back so."""
    return {**record, key: dumps(messages) if isinstance(record[key], str) else messages} if key else messages


def _with_fields(conversation: Conversation, record: Json, *read: str) -> Conversation:
    conversation.system, conversation.other_keys = system_in(record), other_keys(record, *read)
    conversation.model = as_text(record.get("model")) or next(reversed(conversation.models.values()), "")
    return conversation


def _converted_fields(messages: list[Json], record: Json) -> tuple[Any, Json]:
    """The tools, and the record's fields with those as OpenAI takes them."""
    tools = tools_of(record) or tools_in_prompt(as_text(messages[0].get("content")) if messages else "")
    wrapped = [_wrapped(load(it)) for it in tools] if isinstance(tools, list) else tools
    return tools, without(record, "tools") | ({"tools": wrapped} if tools else {})


def _wrapped(tool: Any) -> Any:
    is_bare = "name" in as_dict(tool) and "input_schema" not in tool and tool.get("type", "function") == "function"
    if is_bare and tool.get("parameters"):
        with contextlib.suppress(SchemaError):  # `check` names it.
            tool = tool | {"parameters": as_schema(tool["parameters"], "", tool.get("required"))}
    return {"type": "function", "function": without(tool, "type")} if is_bare else tool


def _as_converted(conversation: Conversation, form: Form) -> Conversation:
    for side in conversation.sides:
        side.converted, side.positional = True, form.positional
    if form.keeps_all:
        split = len(conversation.messages) if conversation.split is None else conversation.split
        conversation.as_read = conversation.rewrite(conversation.messages[:split], conversation.messages[split:])
    return conversation


def from_sides(record: Json) -> Conversation | None:
    """A record with a `completion`, or with a `chosen` and a `rejected` one. Each is a text, a message or a list."""
    keys = next((pair for pair in PAIRS if pair[0] in record and pair[1] in record), ("completion",))
    if not all(_is_side(record.get(key)) for key in keys):
        return None
    holder = as_dict(record.get("input")) or record  # OpenAI's pairs keep the request there.
    listed = (key for key in MESSAGE_KEYS if is_message_list(holder.get(key)))
    key = next(listed, None) or next((key for key in _PROMPT_KEYS if as_text(holder.get(key))), None)
    sides = [_side(record[key], "assistant") for key in keys]
    sides_repeat_prompt = any(as_dict(it).get("role") in ("system", "user") for it in sides[0][:1])
    key = None if sides_repeat_prompt and (len(keys) > 1 or isinstance(holder.get(key or ""), str)) else key
    prompt = _side(holder[key], "user") if key else []
    if prompt and as_dict(prompt[-1]).get("role") == "assistant" and isinstance(record.get("completion"), str):
        return None  # The conversation is whole, and that text only repeats its end.
    stored = [prompt, *sides]
    return _with_sides(record, holder, key, keys, stored) if any(stored) else None


def _is_side(value: Any) -> bool:
    return isinstance(value, str) or is_any_message(value) or is_message_list(value) or value == []


def _side(value: Any, role: str) -> list[Any]:
    if isinstance(value, str):
        return listed if is_message_list(listed := load(value)) else [said(role, value)]
    return value if isinstance(value, list) else [value]


def _with_sides(
    record: Json, holder: Json, key: str | None, keys: tuple[str, ...], stored: list[list[Any]]
) -> Conversation:
    form = form_of([message for each in stored for message in each])
    prompt, first, *others = (it if all(map(_is_plain, it)) else _listed(it, form)[0] for it in stored)
    shared = 0 if key or not others else _shared_start(first, others[0])
    prompt, first, others = prompt + first[:shared], first[shared:], [it[shared:] for it in others]
    tools, fields = _converted_fields(prompt, record) if form else (tools_of(holder) or tools_of(record), record)

    def rewrite(asked: list[Json], answer: list[Json]) -> Json:
        sides = zip(keys, (first, *others), (answer, *others), strict=True)
        if key is None:
            return fields | {name: asked + new for name, old, new in sides if form or (asked, new) != (prompt, old)}
        changed: Json = {key: asked} if form or asked != prompt else {}
        changed = changed if holder is record else {"input": holder | changed}
        return fields | changed | {name: new for name, old, new in sides if form or new != old}

    conversation = Conversation(prompt + first, rewrite, tools, split=len(prompt))
    conversation.ends_in_text = isinstance(record[keys[0]], str)
    conversation.texts = [it for it in (holder.get(key or ""), *map(record.get, keys)) if isinstance(it, str)]
    if others:
        conversation.rejected = Conversation(others[0], rewrite, tools, lead_up=prompt)
        conversation.rejected.ends_in_text = isinstance(record[keys[1]], str)
    conversation = _with_fields(conversation, record, *keys, (key or "") if holder is record else "input")
    return _as_converted(conversation, form) if form else conversation


def _is_plain(message: Any) -> bool:
    return isinstance(message, dict) and "role" in message and has_no_other_marks(message)


def _shared_start(first: list[Json], second: list[Json]) -> int:
    """How many messages of two whole conversations are their prompt. A call is never parted from its result."""
    length = next(
        (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), min(len(first), len(second))
    )
    while length and any(map(is_result, first[length : length + 1] + second[length : length + 1])):
        length -= 1
    return length
