"""Reads what a tracer kept of a request or a response: any API's form, any stored form, or a loose copy of one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from ...model.exact import load
from ...model.message import CallPart, Text
from ...model.plain import as_dict, as_list, as_text
from ...model.values import Json
from ...wire.codecs import OPENAI, is_message
from ...wire.fields import text_of
from ...wire.stored import answer_in, is_response
from ..forms.parts import call, reply, written
from ..forms.table import form_of, is_any_message, is_message_list
from ..lists import MESSAGE_KEYS


def traced_messages(value: Any) -> list[Json]:
    value = load(value)
    if is_response(value) and "role" not in value and not is_message(value.get("content")):
        return answer_in(value).messages
    given = [it for it in map(as_dict, _list_in(value)) if not is_definition(it)]
    if given and not any(map(is_any_message, given)) and form_of([parts := {"role": "assistant", "content": given}]):
        given = [parts]
    if (form := form_of(given)) and not form.positional and (all(map(form.is_own, given)) or not form.marks_all):
        return [message for _, message in form.messages_in(given)]
    return list(_with_results_addressed(it for message in given for it in _with_usual_calls(message)))


def _list_in(value: Any) -> list[Any]:
    fields = as_dict(value)
    if is_any_message(value) or "additional_kwargs" in fields:
        return [value]
    listed = (fields[key] for key in MESSAGE_KEYS if is_message_list(fields.get(key)))
    return as_list(value) or next(listed, [fields["content"] if is_message(fields.get("content")) else value])


def is_definition(message: Json) -> bool:
    """Langfuse's LangChain handler lists the offered tools among the messages."""
    return (
        message.get("role") == "tool"
        and "tool_call_id" not in message
        and "name" in as_dict(as_dict(message.get("content")).get("function"))
    )


def _with_usual_calls(message: Json) -> list[Json]:
    """A tracer may keep the calls as LangChain does, or as JSON text in place of the content, under any role."""
    listed = list(
        map(as_dict, as_list(load(message.get("content"))) if isinstance(message.get("content"), str) else ())
    )
    if listed and all("id" in it and {"name", "arguments"} <= as_dict(it.get("function")).keys() for it in listed):
        return written("assistant", map(_call, listed))
    own = as_dict(message.get("additional_kwargs")).get("tool_calls") or message.get("tool_calls")
    calls = list(map(as_dict, as_list(own)))
    if "additional_kwargs" not in message and all("function" in it for it in calls):
        return [message] if is_message(message) else []
    if message.get("tool_call_id"):
        return written("tool", [reply(message.get("content"), message["tool_call_id"])])
    if message.get("role") == "tool":
        return [{"role": "tool", "content": message.get("content")}]
    return written(message.get("role") or "assistant", [Text(text_of(message.get("content"))), *map(_call, calls)])


def _call(given: Json) -> CallPart:
    fields = as_dict(given.get("function")) or given
    return call(fields.get("name"), fields.get("arguments", given.get("args")), given.get("id"))


def _with_results_addressed(messages: Iterable[Json]) -> Iterator[Json]:
    """A tracer may drop a result's id, or write the tool's name as its role. Results come in their calls' order."""
    waiting: list[CallPart] = []
    for message in messages:
        role, own_id = as_text(message.get("role")), message.get("tool_call_id")
        if role in ("assistant", "user", "system"):
            waiting = OPENAI.decode(message).calls
        elif found := next(
            (it for it in waiting if it.id and (it.id == own_id if own_id else role in ("tool", it.name))), None
        ):
            waiting.remove(found)
            message = {**message, "role": "tool", "tool_call_id": found.id}
        yield message
