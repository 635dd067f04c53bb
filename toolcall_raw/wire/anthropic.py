"""Anthropic's Messages API."""

from __future__ import annotations

import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from ..attempt import Attempt, Fault
from ..errors import ResponseError, SchemaError
from ..plain import sendable
from ..repair.strict import decode_strict
from ..tools.tool import Tool
from ..values import Json, Limits
from .base import Assembler, Entry, Format, Listener, Outgoing, Reading, by_slot
from .fields import (
    as_dict,
    as_id,
    as_key,
    as_list,
    as_text,
    joined,
    result_text,
    text_of,
    usage_of,
    without,
    without_nulls,
)

_OWN_BLOCKS = ("tool_use", "tool_result", "redacted_thinking", "server_tool_use", "mcp_tool_use")
_EVENTS = ("message_start", "content_block_start", "content_block_delta", "content_block_stop", "message_delta")
_DELTA_FIELDS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("signature", "signature"),
    "input_json_delta": ("partial_json", "input"),
}
_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_NOT_ENFORCED = Fault("rejected_by_server", "the server could not make its arguments fit the schema")


def _blocks(message: Json) -> list[Json]:
    content = message.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(map(as_dict, as_list(content)))


class Anthropic(Format):
    name = "anthropic"
    legal_name = re.compile(r"[A-Za-z0-9_-]{1,128}")
    name_rule = "1 to 128 letters, digits, underscores and hyphens"
    ids_unique_in_history = True
    results_in_one_message = True
    arguments_are_text = False
    finish_reasons: ClassVar[dict[str, str]] = {
        "end_turn": "stop",
        "stop_sequence": "stop",
        "tool_use": "tool_calls",
        "max_tokens": "length",
        "model_context_window_exceeded": "length",
        "refusal": "content_filter",
    }

    def read_tools(self, definition: Json) -> list[Tool] | None:
        if "input_schema" not in definition:
            return None
        name, description = definition.get("name", ""), as_text(definition.get("description"))
        return [Tool(name, description, definition["input_schema"], strict=definition.get("strict"))]

    def write_tools(self, tools: Sequence[Tool]) -> list[Json]:
        return [_write_tool(tool) for tool in tools]

    def tool_choice(self, choice: str | Tool) -> Any:
        return {"type": choice} if isinstance(choice, str) else {"type": "tool", "name": choice.name}

    def recognises(self, output: Json) -> bool:
        if not isinstance(output.get("content"), list) or "tool_calls" in output:
            return False
        return "stop_reason" in output or self.claims(output)

    def read(self, output: Json) -> Reading:
        if output.get("role") not in ("assistant", None):
            raise ResponseError(f"expected an assistant message, but its role is {output['role']!r}")
        blocks, stop_reason = _blocks(output), output.get("stop_reason")
        attempts = [
            Attempt(as_text(block.get("name")), block.get("input"), as_id(block.get("id")), slot)
            for slot, block in enumerate(blocks)
            if block.get("type") == "tool_use"
        ]
        if stop_reason == "schema_enforcement_failed":
            attempts = [attempt.refuse(_NOT_ENFORCED) for attempt in attempts]
        reading = Reading(output, attempts)
        reading.content = "".join(as_text(block.get("text")) for block in blocks if block.get("type") == "text")
        reading.reasoning = "\n".join(as_text(block["thinking"]) for block in blocks if "thinking" in block)
        reading.finish_reason = as_text(stop_reason) or None
        reading.usage = usage_of(output.get("usage"), _INPUT_COUNTS, ["output_tokens"])
        # The SDK closes cut-off arguments in silence, so only the stop reason shows the cut.
        reading.unsealed = attempts[-1] if attempts and attempts[-1].slot == len(blocks) - 1 else None
        reading.unfinished = output.get("type") == "message" and output.get("stop_reason", "") is None
        return reading

    def assembler_for(self, chunk: Json, listener: Listener) -> Assembler | None:
        return _EventAssembler(listener) if chunk.get("type") in _EVENTS else None

    def echo(self, message: Any, calls: Sequence[Outgoing], content: str | None) -> list[Json]:
        message, slots, blocks = message or {}, by_slot(calls), []
        for slot, block in enumerate(_blocks(message)):
            if block.get("type") == "tool_use":
                blocks += [_write_call(call, block) for call in slots.get(slot, ())]
            elif block.get("type") == "text":
                if content is None and as_text(block.get("text")).strip():  # A blank text block is rejected.
                    blocks.append(without(block, "parsed_output"))
            elif block.get("type") and (block["type"] != "thinking" or block.get("signature")):  # Unsigned: cut off.
                blocks.append(block)
        if content and content.strip():
            blocks.append({"type": "text", "text": content})
        blocks += [_write_call(call, {}) for call in slots.get(None, ())]
        kept = {} if "stop_reason" in message or message.get("type") == "message" else message
        return [sendable({**kept, "role": "assistant", "content": blocks})] if blocks else []

    def result(self, call: Outgoing, content: str, failed: bool) -> Json:
        block: Json = {"type": "tool_result", "tool_use_id": call.id, "content": content}
        return {**block, "content": content or "Error", "is_error": True} if failed else block

    def group(self, results: list[Json], original: Json | None = None, rest: Any = None) -> list[Json]:
        return [{**(original or {}), "role": "user", "content": [*results, *(rest or ())]}] if results else []

    def legal_id(self, call_id: str) -> str:
        return re.sub(r"[^A-Za-z0-9_-]", "_", call_id)

    def readdress(self, result: Json, call: Outgoing) -> Json:
        return {**result, "tool_use_id": call.id}

    def claims(self, message: Json) -> bool:
        return isinstance(message.get("content"), list) and any(
            block.get("type") in _OWN_BLOCKS or (block.get("type") == "thinking" and "signature" in block)
            for block in _blocks(message)
        )

    def entries(self, messages: Sequence[Json]) -> Iterator[Entry]:
        model: Entry | None = None
        for index, message in enumerate(messages):
            role = as_text(message.get("role"))
            if model and role == "assistant" and message.get("id") and message["id"] == model.body.get("id"):
                # A coding agent's log has a line for each block of one response.
                model.body["content"] = _blocks(model.body) + _blocks(message)
                model.messages.append(message)
                continue
            if model:
                yield model
            model = (
                Entry("model", index, role, without(message, "type"), messages=[message])
                if role == "assistant"
                else None
            )
            if not model:
                yield from _user_entries(index, role, message)
        if model:
            yield model

    def patch(self, entry: Entry, calls: Sequence[Outgoing], content: str | None) -> list[Json]:
        return [{**entry.messages[0], **echoed} for echoed in self.echo(entry.body, calls, content)]

    def rest_as_message(self, entry: Entry) -> Json:
        message = entry.messages[0]
        return message if entry.body == _blocks(message) else {**message, "content": entry.body}

    def messages_in(self, response: Json) -> list[Json]:
        return [{"role": "assistant", "content": response.get("content")}]

    def with_messages(self, response: Json, messages: list[Json]) -> Json:
        return {**response, "content": messages[0]["content"] if messages else []}


def _write_tool(tool: Tool) -> Json:
    schema = {"type": "object", **(tool.parameters or {"properties": {}})}
    for keyword in ("anyOf", "oneOf", "allOf"):
        if keyword in schema:
            raise SchemaError(f'tool {tool.name!r}: Anthropic takes no "{keyword}" at the root of a schema')
    optional = {"description": tool.description, "strict": tool.strict}
    return {"name": tool.name, **{key: value for key, value in optional.items() if value}, "input_schema": schema}


def _write_call(call: Outgoing, original: Json) -> Json:
    return {**original, "type": "tool_use", "id": call.id, "name": call.name, "input": call.args}


def _user_entries(index: int, role: str, message: Json) -> Iterator[Entry]:
    blocks = _blocks(message)
    for is_result, run in itertools.groupby(blocks or [{}], lambda block: block.get("type") == "tool_result"):
        if is_result:
            for block in run:
                text, call_id = result_text(block.get("content")), as_id(block.get("tool_use_id"))
                yield Entry("result", index, role, block, text, call_id, "", bool(block.get("is_error")), [message])
        else:
            rest = list(run) if blocks else []
            yield Entry("other", index, role, rest, text_of(rest), messages=[message])


class _EventAssembler(Assembler):
    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self._message: Json = {"role": "assistant", "stop_reason": None, "usage": {}}
        self._blocks: dict[object, Json] = {}
        self._texts: dict[tuple[object, str], io.StringIO] = {}
        self._citations: dict[object, list[Any]] = {}
        self._open: set[object] = set()
        self._latest_call: object = None

    def feed(self, chunk: Json) -> None:
        kind, index = chunk.get("type"), as_key(chunk.get("index"))
        if kind == "content_block_delta":
            self._feed_delta(index, as_dict(chunk.get("delta")))
        elif kind == "content_block_start":
            block = self._blocks[index] = dict(as_dict(chunk.get("content_block")))
            self.count(block)
            self._open.add(index)
            self.listener.on_text(as_text(block.get("text")))
            if block.get("type") == "tool_use":
                self._latest_call = index
                self.listener.on_call(as_text(block.get("name")), as_id(block.get("id")))
        elif kind == "content_block_stop":
            self._open.discard(index)
        elif kind in ("message_start", "message_delta"):
            usage = as_dict(chunk.get("usage") or as_dict(chunk.get("message")).get("usage"))
            self._message["usage"].update(without_nulls(usage))
            self._message["stop_reason"] = (
                as_dict(chunk.get("delta")).get("stop_reason") or self._message["stop_reason"]
            )

    def _feed_delta(self, index: object, delta: Json) -> None:
        kind = as_text(delta.get("type"))
        if not self._blocks.get(index, {}).get("type"):  # Its start is lost, but an attempt must not be.
            self._blocks[index] = {"type": "tool_use" if kind == "input_json_delta" else kind.removesuffix("_delta")}
        if kind == "citations_delta":
            self._citations.setdefault(index, []).append(delta.get("citation"))
            self.count(delta)
        elif kind in _DELTA_FIELDS:
            source, target = _DELTA_FIELDS[kind]
            text = as_text(delta.get(source))
            if (index, target) not in self._texts:
                self._texts[index, target] = io.StringIO()
            self.size += self._texts[index, target].write(text)
            if target == "text":
                self.listener.on_text(text)
            elif target == "thinking":
                self.listener.on_reasoning(text)

    def open_arguments(self) -> Any:
        text = self._texts.get((self._latest_call, "input"))
        return None if self._latest_call is None else (text and joined(text)) or {}

    def response(self, cut_off: bool) -> Json:
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for index, citations in self._citations.items():
            blocks[index]["citations"] = as_list(blocks[index].get("citations")) + citations
        for index in self._open:
            if blocks[index].get("type") == "tool_use" and not blocks[index].get("input"):
                blocks[index]["input"] = None  # The start's `{}` is a placeholder.
        for (index, field), buffer in self._texts.items():
            block, text = blocks[index], joined(buffer)
            if field != "input":
                block[field] = as_text(block.get(field)) + text
            elif text:
                value = decode_strict(text, Limits.depth)
                # A call that is not sound JSON keeps its text, for the judge to repair or refuse.
                is_unsound_call = block.get("type") == "tool_use" and not isinstance(value, dict)
                block[field] = text if is_unsound_call else as_dict(value)
        return {**self._message, "content": list(blocks.values())}
