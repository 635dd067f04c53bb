"""OpenAI's Responses API. A turn is a list of items, and a result is paired by `call_id`, never by `id`."""

from __future__ import annotations

import io
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from ..attempt import CUT_OFF, Attempt
from ..plain import dump_model, sendable
from ..tools.tool import Tool
from ..values import Json
from .base import Assembler, Entry, Format, Listener, Outgoing, Reading, by_slot
from .fields import (
    as_dict,
    as_id,
    as_key,
    as_list,
    as_text,
    error_message,
    flagged,
    joined,
    result_text,
    text_of,
    usage_of,
    without,
)
from .openai import custom_definition, function_definition

_CALLS = ("function_call", "custom_tool_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")
_ARGUMENT_DELTAS = ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta")
_ARGUMENTS_DONE = ("response.function_call_arguments.done", "response.custom_tool_call_input.done")
_REASONING_DELTAS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
_ENDS = ("response.completed", "response.incomplete", "response.failed")


def _is_from_model(item: Json) -> bool:
    """Server-side tools' items count too: they are kept, and are no calls for us."""
    kind = as_text(item.get("type"))
    return item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")


def _field(item: Json) -> str:
    return "input" if item.get("type") == "custom_tool_call" else "arguments"


class Responses(Format):
    name = "responses"
    results_follow_calls = False
    finish_reasons: ClassVar[dict[str, str]] = {
        "completed": "stop",
        "max_output_tokens": "length",
        "incomplete": "length",
    }

    def write_tools(self, tools: Sequence[Tool]) -> list[Json]:
        # With `strict` left out, this API would rewrite the schema to make it strict.
        blank: Json = {"parameters": {"type": "object", "properties": {}}, "strict": False}
        return [
            {"type": "function", "name": tool.name, **blank, **function_definition(tool)}
            if tool.custom_format is None
            else {"type": "custom", **_with_format(custom_definition(tool))}
            for tool in tools
        ]

    def tool_choice(self, choice: str | Tool) -> Any:
        if isinstance(choice, str):
            return "required" if choice == "any" else choice
        return {"type": "function" if choice.custom_format is None else "custom", "name": choice.name}

    def recognises(self, output: Json) -> bool:
        return isinstance(output.get("output"), list) or output.get("type") in _CALLS

    def is_output_item(self, item: Any) -> bool:
        return isinstance(item, dict) and "type" in item and (_is_from_model(item) or "server_label" in item)

    def read(self, output: Any) -> Reading:
        """A response, its list of items, or one item."""
        response = as_dict(output) if "output" in as_dict(output) else {}
        listed = response.get("output", output if isinstance(output, list) else [output])
        items = [as_dict(dump_model(item)) for item in as_list(listed)]
        reading = Reading(
            items, [_read_call(slot, item) for slot, item in enumerate(items) if item.get("type") in _CALLS]
        )
        messages = [item for item in items if item.get("role") == "assistant"]
        reading.content = "".join(text_of(item.get("content")) for item in messages)
        parts = [as_dict(part) for item in messages for part in as_list(item.get("content"))]
        reading.refusal = "".join(as_text(part.get("refusal")) for part in parts) or None
        thoughts = [item.get("content") or item.get("summary") for item in items if item.get("type") == "reasoning"]
        reading.reasoning = "\n".join(text_of([part]) for thought in thoughts for part in as_list(thought))
        status = as_text(response.get("status"))
        reason = as_text(as_dict(response.get("incomplete_details")).get("reason"))
        reading.finish_reason = "tool_calls" if status == "completed" and reading.attempts else reason or status or None
        reading.error = error_message(response["error"]) if response.get("error") else None
        reading.usage = usage_of(response.get("usage"), ["input_tokens"], ["output_tokens"], "total_tokens")
        return reading

    def assembler_for(self, chunk: Json, listener: Listener) -> Assembler | None:
        return _EventAssembler(listener) if as_text(chunk.get("type")).startswith("response.") else None

    def echo(self, message: Any, calls: Sequence[Outgoing], content: str | None) -> list[Json]:
        slots, items = by_slot(calls), []
        for slot, item in enumerate(message or ()):
            if item.get("type") in _CALLS:
                own = slots.get(slot, [])
                items += [_write_call(call, item if call is own[0] else without(item, "id")) for call in own]
            elif item.get("role") == "assistant":
                items.append(_write_message(item, content))
                content = content and ""
            elif item:
                items.append(item)
        if content:
            items.append({"role": "assistant", "content": content})
        items += [_write_call(call, {}) for call in slots.get(None, ())]
        while items and items[-1].get("type") == "reasoning":  # The API rejects one that nothing follows.
            items.pop()
        return [sendable(item) for item in items]

    def result(self, call: Outgoing, content: str, failed: bool) -> Json:
        return {"type": _RESULTS[call.custom], "call_id": call.id, "output": flagged(content, failed)}

    def readdress(self, result: Json, call: Outgoing) -> Json:
        return {**result, "call_id": call.id}

    def claims(self, message: Json) -> bool:
        return message.get("type") in (*_CALLS, *_RESULTS, "reasoning") and "role" not in message

    def entries(self, messages: Sequence[Json]) -> Iterator[Entry]:
        for from_model, run in itertools.groupby(enumerate(messages), lambda pair: _is_from_model(pair[1])):
            numbered = list(run)
            if from_model:
                items = [item for _, item in numbered]
                yield Entry("model", numbered[0][0], "assistant", items, messages=items)
                continue
            for index, item in numbered:
                if item.get("type") in _RESULTS:
                    text, call_id = result_text(item.get("output")), as_id(item.get("call_id"))
                    yield Entry("result", index, "tool", item, text, call_id, messages=[item])
                else:
                    role = as_text(item.get("role") or item.get("type"))
                    yield Entry("other", index, role, item, text_of(item.get("content")), messages=[item])

    def messages_in(self, response: Json) -> list[Json]:
        return [item for item in self.read(response).message if "type" in item or "role" in item]

    def with_messages(self, response: Json, messages: list[Json]) -> Json:
        return {**response, "output": messages}


def _with_format(definition: Json) -> Json:
    grammar = definition.get("format", {}).get("grammar")
    return {**definition, "format": {"type": "grammar", **grammar}} if grammar else definition


def _read_call(slot: int, item: Json) -> Attempt:
    attempt = Attempt(as_text(item.get("name")), item.get(_field(item)), as_id(item.get("call_id")), slot)
    attempt.custom = _field(item) == "input"
    return attempt.refuse(CUT_OFF) if item.get("status") in ("incomplete", "in_progress") else attempt


def _write_call(call: Outgoing, original: Json) -> Json:
    written = {"input": call.args.get("input", "")} if call.custom else {"arguments": call.arguments}
    kept = without(original, "parsed_arguments")
    return {**kept, "type": _CALLS[call.custom], "call_id": call.id, "name": call.name, **written}


def _write_message(item: Json, content: str | None) -> Json:
    if not isinstance(item.get("content"), list):
        return item if content is None else {**item, "content": content}
    parts = [without(as_dict(part), "parsed") for part in item["content"]]
    if content is not None:
        parts = [{"type": "output_text", "text": content, "annotations": []}, *(p for p in parts if "text" not in p)]
    return {**item, "content": parts}


class _EventAssembler(Assembler):
    """An item's `done` event has the last word: only there is a reasoning item whole."""

    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self._items: dict[object, Json] = {}
        self._unfinished: dict[object, io.StringIO] = {}
        self._response: Json = {}
        self._latest_call: object = None

    def feed(self, chunk: Json) -> None:
        kind, index = chunk.get("type"), as_key(chunk.get("output_index", chunk.get("item_id")))
        if kind in _ARGUMENT_DELTAS:
            self._add_text(index, "function_call", as_text(chunk.get("delta")))
        elif kind == "response.output_text.delta":
            self._add_text(index, "message", as_text(chunk.get("delta")))
            self.listener.on_text(as_text(chunk.get("delta")))
        elif kind in _REASONING_DELTAS:
            self.listener.on_reasoning(as_text(chunk.get("delta")))
        elif kind in _ARGUMENTS_DONE and index in self._items:
            item = self._items[index]
            self._unfinished.pop(index, None)
            self._items[index] = {**item, _field(item): chunk.get(_field(item)), "status": "completed"}
        elif kind in ("response.output_item.added", "response.output_item.done"):
            self._set_item(index, as_dict(chunk.get("item")), done=kind.endswith("done"))
        elif kind in _ENDS:
            self._response = as_dict(chunk.get("response"))

    def _add_text(self, index: object, kind: str, text: str) -> None:
        if index not in self._items:  # Its start is lost, but an attempt must not be.
            self._set_item(index, {"type": kind, **({"role": "assistant"} if kind == "message" else {})}, done=False)
        if index in self._unfinished:
            self.size += self._unfinished[index].write(text)

    def _set_item(self, index: object, item: Json, done: bool) -> None:
        if index not in self._items:
            self.count(item)
            if item.get("type") in _CALLS:
                self._latest_call = index
                self.listener.on_call(as_text(item.get("name")), as_id(item.get("call_id")))
        self._items[index] = item
        if done:
            self._unfinished.pop(index, None)
        else:
            self._unfinished[index] = io.StringIO()

    def _item(self, index: object) -> Json:
        item = self._items[index]
        if index not in self._unfinished:
            return item
        text = joined(self._unfinished[index])
        if item.get("type") in _CALLS:
            return {**item, _field(item): text or item.get(_field(item)), "status": "incomplete"}
        return {**_write_message({**item, "content": []}, text), "status": "incomplete"} if text else item

    def open_arguments(self) -> Any:
        if self._latest_call is None:
            return None
        item = self._item(self._latest_call)
        return {"input": item.get("input")} if _field(item) == "input" else item.get("arguments") or {}

    def response(self, cut_off: bool) -> Json:
        final = as_list(self._response.get("output"))
        return {
            **self._response,
            "output": final if len(final) >= len(self._items) else list(map(self._item, self._items)),
        }
