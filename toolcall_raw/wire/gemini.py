"""Gemini's generateContent: camelCase on the wire, and snake_case in the SDK's dumps."""

from __future__ import annotations

import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from ..attempt import Attempt, Fault
from ..errors import ResponseError
from ..plain import sendable
from ..tools.schema import map_children
from ..tools.tool import Tool
from ..values import Json
from .base import Assembler, Entry, Format, Listener, Outgoing, Reading, by_slot
from .fields import as_dict, as_id, as_list, as_text, joined, result_text, usage_of, without, without_nulls

_MALFORMED = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS")
_BLOCKED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY")
_NO_SIGNATURE = "skip_thought_signature_validator"  # Gemini's own stand-in, for a call that it did not sign.
_IN_PIECES = Fault("truncated", "its arguments came in pieces (partialArgs), which are not read")


def _snake(key: str) -> str:
    return "".join(f"_{char.lower()}" if char.isupper() else char for char in key)


def _key(mapping: Json, camel: str) -> str:
    """The spelling of the key that `mapping` uses."""
    return snake if mapping.get(camel) is None and (snake := _snake(camel)) in mapping else camel


def _get(mapping: Any, camel: str) -> Any:
    return mapping.get(_key(mapping, camel)) if isinstance(mapping, dict) else None


def _parts(content: Any) -> list[Json]:
    return list(map(as_dict, as_list(as_dict(content).get("parts"))))


def _candidate(response: Json) -> Json:
    return as_dict(next(iter(as_list(response.get("candidates"))), None))


def _text(parts: list[Json], thought: bool) -> str:
    return "".join(as_text(part.get("text")) for part in parts if bool(part.get("thought")) == thought)


class Gemini(Format):
    name = "gemini"
    legal_name = re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}")
    name_rule = "a letter or underscore, then up to 127 letters, digits and the characters _ . : -"
    needs_ids = False
    results_in_one_message = True
    arguments_are_text = False
    finish_reasons: ClassVar[dict[str, str]] = {
        "STOP": "stop",
        "MAX_TOKENS": "length",
        **dict.fromkeys(_BLOCKED, "content_filter"),
    }

    def read_tools(self, definition: Json) -> list[Tool] | None:
        declarations = _get(definition, "functionDeclarations")
        if declarations is None and _get(definition, "parametersJsonSchema") is None:
            return None
        return [
            Tool(
                declaration.get("name", ""),
                as_text(declaration.get("description")),
                _get(declaration, "parametersJsonSchema") or _plain_schema(declaration.get("parameters")),
            )
            for declaration in map(as_dict, as_list(declarations) if declarations is not None else [definition])
        ]

    def write_tools(self, tools: Sequence[Tool]) -> list[Json]:
        fields = [{"name": t.name, "description": t.description, "parametersJsonSchema": t.parameters} for t in tools]
        declarations = [{key: value for key, value in each.items() if value} for each in fields]
        return [{"functionDeclarations": declarations}] if tools else []

    def tool_choice(self, choice: str | Tool) -> Any:
        if isinstance(choice, str):
            return {"functionCallingConfig": {"mode": choice.upper()}}
        return {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": [choice.name]}}

    def recognises(self, output: Json) -> bool:
        return not output.keys().isdisjoint(("candidates", "parts", "promptFeedback", "usageMetadata"))

    def read(self, output: Json) -> Reading:
        candidate = _candidate(output)
        content = output if "parts" in output else as_dict(candidate.get("content"))
        if content.get("role") not in ("model", "assistant", None):
            raise ResponseError(f"expected the model's content, but its role is {content['role']!r}")
        parts = _parts(content)
        calls = [
            (slot, as_dict(call)) for slot, part in enumerate(parts) if (call := _get(part, "functionCall")) is not None
        ]
        reading = Reading(content, [_read_call(slot, call) for slot, call in calls])
        reading.content, reading.reasoning = _text(parts, thought=False), _text(parts, thought=True)
        reading.finish_reason = as_text(sendable(_get(candidate, "finishReason"))) or None
        if reading.finish_reason in _MALFORMED:
            reading.rejected = as_text(_get(candidate, "finishMessage"))
            reading.rejected_is_quoted = True
        if blocked := _get(_get(output, "promptFeedback"), "blockReason"):
            reading.finish_reason, reading.refusal = "content_filter", f"The prompt was blocked: {sendable(blocked)}"
        counts = {_snake(key): count for key, count in as_dict(_get(output, "usageMetadata")).items()}
        inputs = ["prompt_token_count", "tool_use_prompt_token_count"]
        reading.usage = usage_of(
            counts, inputs, ["candidates_token_count", "thoughts_token_count"], "total_token_count"
        )
        return reading

    def assembler_for(self, chunk: Json, listener: Listener) -> Assembler | None:
        return _PartAssembler(listener) if self.recognises(chunk) else None

    def echo(self, message: Any, calls: Sequence[Outgoing], content: str | None) -> list[Json]:
        slots, parts = by_slot(calls), []
        for slot, part in enumerate(_parts(message)):
            part = without_nulls(part)
            if _get(part, "functionCall") is not None:
                parts += [_write_call(call, part) for call in slots.get(slot, ())]
                continue
            if content is not None and "text" in part and not part.get("thought"):
                part, content = {**part, "text": content}, ""
            if part and part != {"text": ""}:
                parts.append(part)
        if content:
            parts.append({"text": content})
        made_up = [_write_call(call, {}) for call in slots.pop(None, ())]
        if made_up and not slots:
            made_up[0]["thoughtSignature"] = _NO_SIGNATURE
        parts += made_up
        return [sendable({**as_dict(message), "role": "model", "parts": parts})] if parts else []

    def result(self, call: Outgoing, content: str, failed: bool) -> Json:
        return self.readdress({"functionResponse": {"response": {"error" if failed else "output": content}}}, call)

    def group(self, results: list[Json], original: Json | None = None, rest: Any = None) -> list[Json]:
        return [{"role": "user", **(original or {}), "parts": [*results, *(rest or ())]}] if results else []

    def user_message(self, text: str) -> Json:
        return {"role": "user", "parts": [{"text": text}]}

    def readdress(self, result: Json, call: Outgoing) -> Json:
        key = _key(result, "functionResponse")
        return {**result, key: {**_address(call), **without(as_dict(result[key]), "id", "name")}}

    def claims(self, message: Json) -> bool:
        return "parts" in message

    def entries(self, messages: Sequence[Json]) -> Iterator[Entry]:
        for index, message in enumerate(messages):
            role, parts = as_text(message.get("role")) or "user", _parts(message)
            if role in ("model", "assistant"):
                yield Entry("model", index, role, {"parts": [], **message}, messages=[message])
                continue
            for is_result, run in itertools.groupby(parts or [{}], lambda part: bool(_get(part, "functionResponse"))):
                if is_result:
                    yield from (_result_entry(index, role, part, message) for part in run)
                else:
                    rest = list(run) if parts else []
                    text = _text(rest, thought=False) or as_text(message.get("content"))
                    yield Entry("other", index, role, rest, text, messages=[message])

    def rest_as_message(self, entry: Entry) -> Json:
        message = entry.messages[0]
        return message if entry.body == _parts(message) else {**message, "parts": entry.body}

    def messages_in(self, response: Json) -> list[Json]:
        return [{"role": "model", "parts": [], **self.read(response).message}]

    def with_messages(self, response: Json, messages: list[Json]) -> Json:
        if "parts" in response:
            return messages[0]
        first = {**_candidate(response), "content": messages[0]}
        return {**response, "candidates": [first, *as_list(response.get("candidates"))[1:]]}


def _plain_schema(schema: Any) -> Any:
    """The SDK's `Schema` dumps every keyword that it has, most of them as None, and its types as enums."""
    if not isinstance(schema, dict):
        return schema
    return map_children(without_nulls(sendable(schema)), _plain_schema)


def _read_call(slot: int, call: Json) -> Attempt:
    attempt = Attempt(as_text(call.get("name")), call.get("args"), as_id(call.get("id")), slot)
    if attempt.arguments is None:
        attempt.arguments = {}  # A call comes whole or not at all, and leaves out arguments that it has none of.
    return attempt.refuse(_IN_PIECES) if _get(call, "partialArgs") or _get(call, "willContinue") else attempt


def _address(call: Outgoing) -> Json:
    return {"id": call.id, "name": call.name} if call.id else {"name": call.name}


def _write_call(call: Outgoing, original: Json) -> Json:
    key = _key(original, "functionCall")
    dropped = ("id", "partialArgs", "partial_args", "willContinue", "will_continue")
    kept = without_nulls(without(as_dict(original.get(key)), *dropped))
    return {**original, key: {**kept, **_address(call), "args": call.args}}


def _result_entry(index: int, role: str, part: Json, message: Json) -> Entry:
    result = as_dict(_get(part, "functionResponse"))
    response = result.get("response")
    fields = as_dict(response)
    only = next(iter(fields.values())) if fields.keys() in ({"output"}, {"error"}, {"result"}) else response
    call_id, name = as_id(result.get("id")), as_text(result.get("name"))
    return Entry("result", index, role, part, result_text(only), call_id, name, "error" in fields, [message])


class _PartAssembler(Assembler):
    """Each chunk is a response with new parts. Calls come whole."""

    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self._parts: list[tuple[Json, io.StringIO | None]] = []
        self._response: Json = {}
        self._candidate: Json = {}
        self._latest_call: Json | None = None

    def feed(self, chunk: Json) -> None:
        candidate = _candidate(chunk)
        self._response.update(without_nulls(without(chunk, "parts")))
        if candidate.get("index"):
            return
        self._candidate.update(without_nulls(candidate))
        for part in _parts(candidate.get("content")):
            part = without_nulls(part)
            text = as_text(part.get("text"))
            (self.listener.on_reasoning if part.get("thought") else self.listener.on_text)(text)
            if "text" in part and part.keys() <= {"text", "thought"}:  # A part with a signature stays as it came.
                self._add_text(without(part, "text"), text)
                continue
            self._parts.append((part, None))
            self.count(part)
            if call := as_dict(_get(part, "functionCall")):
                self._latest_call = call
                self.listener.on_call(as_text(call.get("name")), as_id(call.get("id")))

    def _add_text(self, kind: Json, text: str) -> None:
        last, buffer = self._parts[-1] if self._parts else ({}, None)
        if buffer is None or last != kind:
            buffer = io.StringIO()
            self._parts.append((kind, buffer))
        self.size += buffer.write(text)

    def open_arguments(self) -> Any:
        return self._latest_call and (self._latest_call.get("args") or {})

    def response(self, cut_off: bool) -> Json:
        parts = [part if text is None else {**part, "text": joined(text)} for part, text in self._parts]
        return {**self._response, "candidates": [{**self._candidate, "content": {"role": "model", "parts": parts}}]}
