"""OpenAI Chat Completions, and the many servers that imitate it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from ..attempt import Attempt
from ..errors import ResponseError
from ..plain import sendable
from ..tools.tool import CUSTOM_PARAMETERS, Tool
from ..values import Json
from .base import Assembler, Entry, Format, Listener, Outgoing, Reading
from .fields import (
    api_error,
    as_dict,
    as_id,
    as_list,
    as_text,
    flagged,
    result_text,
    text_of,
    usage_of,
    without,
    without_nulls,
)
from .openai_stream import ChunkAssembler

LEGACY_SLOT = -1
_USUAL_KEYS = frozenset({"role", "content", "tool_calls"})
_MESSAGE_KEYS = frozenset({*_USUAL_KEYS, "function_call", "reasoning_content", "refusal"})


def function_definition(tool: Tool) -> Json:
    fields = {"name": tool.name, "description": tool.description or None, "parameters": tool.parameters}
    return without_nulls({**fields, "strict": tool.strict})


def custom_definition(tool: Tool) -> Json:
    fields = {"name": tool.name, "description": tool.description, "format": tool.custom_format}
    return {key: value for key, value in fields.items() if value}


def rejected_generation(body: Json) -> str | None:
    """Groq answers a bad call with an error that carries the model's text."""
    text = as_dict(body.get("error", body)).get("failed_generation")
    return text if isinstance(text, str) else None


class OpenAI(Format):
    name = "openai"
    finish_reasons: ClassVar[dict[str, str]] = {"model_length": "length", "function_call": "tool_calls"}

    def read_tools(self, definition: Json) -> list[Tool] | None:
        """Wrapped or bare. The Responses API's flat form is the bare one."""
        kind = definition.get("type") or "function"
        if kind not in ("function", "custom"):
            return None
        inner = as_dict(definition.get(kind)) or definition
        if "name" not in inner:
            return None
        name, description = inner["name"], as_text(inner.get("description"))
        if kind == "custom":
            return [Tool(name, description, CUSTOM_PARAMETERS, custom_format=as_dict(inner.get("format")))]
        return [Tool(name, description, inner.get("parameters"), strict=inner.get("strict"))]

    def write_tools(self, tools: Sequence[Tool]) -> list[Json]:
        return [
            {"type": "function", "function": function_definition(tool)}
            if tool.custom_format is None
            else {"type": "custom", "custom": _with_format(custom_definition(tool))}
            for tool in tools
        ]

    def tool_choice(self, choice: str | Tool) -> Any:
        if isinstance(choice, str):
            return "required" if choice == "any" else choice
        kind = "function" if choice.custom_format is None else "custom"
        return {"type": kind, kind: {"name": choice.name}}

    def surely_owns(self, output: Json) -> bool:
        """A quick yes for the usual message, which spares asking every other format first."""
        try:
            return bool(output["tool_calls"][0]["type"] == "function")
        except (LookupError, TypeError):
            return False

    def recognises(self, output: Json) -> bool:
        return (
            "choices" in output
            or not _MESSAGE_KEYS.isdisjoint(output)
            or isinstance(output.get("message"), dict)
            or rejected_generation(output) is not None
        )

    def read(self, output: Json) -> Reading:
        if "role" in output:
            return self.read_message(output)
        if (rejected := rejected_generation(output)) is not None:
            reading = Reading({"role": "assistant"}, [])
            reading.rejected = rejected
            return reading
        choice = _first_choice(output)
        if "delta" in choice and "message" not in choice:
            raise ResponseError("this is one chunk of a stream; feed the chunks to box.stream()")
        if "text" in choice and "message" not in choice:  # The Completions endpoint.
            choice = {**choice, "message": {"content": choice["text"]}}
        reading = self.read_message(as_dict(choice.get("message", choice if choice is output else None)))
        reading.finish_reason = as_text(choice.get("finish_reason")) or None
        reading.usage = usage_of(output.get("usage"), ["prompt_tokens"], ["completion_tokens"], "total_tokens")
        return reading

    def read_message(self, message: Json) -> Reading:
        if message.get("role") not in ("assistant", None):
            raise ResponseError(f"expected an assistant message, but its role is {message['role']!r}")
        attempts = []
        if calls := message.get("tool_calls"):
            for slot, call in enumerate(calls if isinstance(calls, list) else [calls]):
                attempts.append(_read_call(call, slot))
        elif legacy := as_dict(message.get("function_call")):
            attempts.append(Attempt(as_text(legacy.get("name")), legacy.get("arguments"), "", LEGACY_SLOT))
        reading = Reading(message, attempts)
        if content := message.get("content"):
            reading.content = text_of(content)
        if content or not message.keys() <= _USUAL_KEYS:
            parts = [as_dict(part) for part in as_list(content)]
            thought = "".join(text_of(part.get("thinking")) for part in parts)  # Mistral's form.
            reading.reasoning = as_text(message.get("reasoning_content") or message.get("reasoning")) or thought
            reading.refusal = "".join(as_text(part.get("refusal")) for part in (message, *parts)) or None
        return reading

    def assembler_for(self, chunk: Json, listener: Listener) -> Assembler | None:
        return ChunkAssembler(listener) if "choices" in chunk else None

    def echo(self, message: Any, calls: Sequence[Outgoing], content: str | None) -> list[Json]:
        message = message or {"role": "assistant", "content": None}
        written = message.get("tool_calls")
        written = written if isinstance(written, list) else [written]
        dropped = ("tool_calls", "parsed", *(["function_call"] if message.get("function_call") else []))
        echoed: Json = sendable({**without(message, *dropped), "role": "assistant"})
        if content is not None or not isinstance(echoed.get("content"), (str, list, type(None))):
            echoed["content"] = sendable(content) or None
        if calls and calls[0].slot == LEGACY_SLOT and not calls[0].id:
            echoed["function_call"] = message["function_call"] | {
                "name": calls[0].name,
                "arguments": calls[0].arguments,
            }
        elif calls:
            echoed["tool_calls"] = [
                self.write_call(call, {} if call.slot in (None, LEGACY_SLOT) else as_dict(written[call.slot or 0]))
                for call in calls
            ]
        elif not echoed.get("content"):
            echoed["content"] = ""
        return [echoed]

    def write_call(self, call: Outgoing, original: Json) -> Json:
        kind, key = ("custom", "input") if call.custom else ("function", "arguments")
        inner = sendable(without(as_dict(original.get(kind)), key, "parsed_arguments"))
        inner.update({"name": call.name, key: sendable(call.args.get("input", "")) if call.custom else call.arguments})
        kept = sendable(without(original, "function", "custom", "name", "arguments", "args"))
        return {"id": call.id, **kept} | {"id": call.id, "type": kind, kind: inner}

    def result(self, call: Outgoing, content: str, failed: bool) -> Json:
        return self.readdress({"content": flagged(content, failed)}, call)

    def readdress(self, result: Json, call: Outgoing) -> Json:
        address = {"role": "tool", "tool_call_id": call.id} if call.id else {"role": "function", "name": call.name}
        if "name" in result:
            address["name"] = call.name
        return address | result | address

    def claims(self, message: Json) -> bool:
        return "tool_call_id" in message or any("id" in as_dict(call) for call in as_list(message.get("tool_calls")))

    def entries(self, messages: Sequence[Json]) -> Iterator[Entry]:
        for index, message in enumerate(messages):
            role = as_text(message.get("role"))
            if role == "assistant":
                yield Entry("model", index, role, message, messages=[message])
            elif role in ("tool", "function", "ipython"):
                ids = as_list(message.get("tool_call_ids"))  # SWE-agent's records.
                call_id = as_id(message.get("tool_call_id") or (ids[0] if len(ids) == 1 else None))
                name, text = (
                    as_text(message.get("name") or message.get("tool_name")),
                    result_text(message.get("content")),
                )
                failed = message.get("status") == "error"
                yield Entry("result", index, role, message, text, call_id, name, failed, [message])
            else:
                call_id = as_id(message.get("tool_call_id"))
                yield Entry("other", index, role, message, text_of(message.get("content")), call_id, messages=[message])

    def has_empty_call_list(self, body: Any) -> bool:
        return bool(body.get("tool_calls") == [])

    def messages_in(self, response: Json) -> list[Json]:
        return [{"role": "assistant", **self.read(response).message}]

    def with_messages(self, response: Json, messages: list[Json]) -> Json:
        if "role" in response or response.keys().isdisjoint(("choices", "message")):  # The same order as in `read`.
            return messages[0]
        if "choices" not in response:
            return {**response, "message": messages[0]}
        return {**response, "choices": [{**response["choices"][0], "message": messages[0]}, *response["choices"][1:]]}


def _with_format(definition: Json) -> Json:
    """Chat Completions nests a grammar one level deeper than Responses does."""
    given = definition.get("format", {})
    if "syntax" in given:
        return {**definition, "format": {"type": "grammar", "grammar": without(given, "type")}}
    return definition


def _first_choice(output: Json) -> Json:
    if "choices" not in output:
        return output
    if not as_list(output["choices"]):
        raise api_error(output["error"]) if output.get("error") else ResponseError("the response has no choices")
    return as_dict(output["choices"][0])


def _read_call(call: Any, slot: int) -> Attempt:
    if not isinstance(call, dict):
        return Attempt("", call, "", slot)
    function = call.get("function")
    if call.get("type") == "custom" and isinstance(custom := call.get("custom"), dict):
        attempt = Attempt(as_text(custom.get("name")), custom.get("input"), as_id(call.get("id")), slot)
        attempt.custom = True
        return attempt
    if not isinstance(function, dict):
        function = call  # llama.cpp has sent flat calls.
    if "arguments" in function:
        arguments = function["arguments"]
    else:  # Arguments under another key must not pass for none.
        arguments = function.get("args", function.get("parameters", function.get("input")))
    return Attempt(as_text(function.get("name")), arguments, as_id(call.get("id")), slot)
