"""Ollama's own /api/chat: OpenAI's messages, with arguments as objects and often no ids."""

from __future__ import annotations

import io
import re
from collections.abc import Sequence
from typing import Any

from ..errors import UsageError
from ..plain import sendable
from ..tools.tool import Tool
from ..values import Json
from .base import Assembler, Listener, Outgoing, Reading
from .fields import as_dict, as_id, as_list, as_text, joined, usage_of, without
from .openai import OpenAI, function_definition


class Ollama(OpenAI):
    name = "ollama"
    needs_ids = False
    arguments_are_text = False
    legal_name = re.compile(r"[\w.:-]{1,128}", re.ASCII)
    name_rule = "1 to 128 letters, digits and the characters _ . : -"

    def read_tools(self, definition: Json) -> list[Tool] | None:
        return None

    def write_tools(self, tools: Sequence[Tool]) -> list[Json]:
        return [{"type": "function", "function": without(function_definition(tool), "strict")} for tool in tools]

    def tool_choice(self, choice: str | Tool) -> Any:
        if choice != "auto":
            raise UsageError("Ollama has no tool_choice; offer only the tools that the model may call")
        return None

    def recognises(self, output: Json) -> bool:
        if "message" in output:
            return "done" in output or "done_reason" in output or "created_at" in output
        calls = output.get("tool_calls")
        return isinstance(output.get("thinking"), str) or (
            isinstance(calls, list) and any("index" in as_dict(as_dict(call).get("function")) for call in calls[:1])
        )

    def read(self, output: Json) -> Reading:
        message = output if "role" in output else as_dict(output.get("message"))
        reading = self.read_message(message)
        reading.reasoning = as_text(message.get("thinking"))
        reading.finish_reason = as_text(output.get("done_reason")) or ("stop" if output.get("done") else None)
        reading.usage = usage_of(output, ["prompt_eval_count"], ["eval_count"])
        return reading

    def assembler_for(self, chunk: Json, listener: Listener) -> Assembler | None:
        return _LineAssembler(listener) if "message" in chunk and self.recognises(chunk) else None

    def echo(self, message: Any, calls: Sequence[Outgoing], content: str | None) -> list[Json]:
        [echoed] = super().echo(message, calls, content)
        return [{**echoed, "content": echoed.get("content") or ""}]

    def write_call(self, call: Outgoing, original: Json) -> Json:
        function = sendable({**as_dict(original.get("function")), "name": call.name, "arguments": call.args})
        return {
            **sendable(without(original, "id", "function")),
            **({"id": call.id} if call.id else {}),
            "function": function,
        }

    def readdress(self, result: Json, call: Outgoing) -> Json:
        address = {"role": "tool", "tool_name": call.name, **({"tool_call_id": call.id} if call.id else {})}
        return address | without(result, "tool_call_id") | address

    def claims(self, message: Json) -> bool:
        """Conversations written for chat templates have the same shape."""
        calls = [as_dict(call) for call in as_list(message.get("tool_calls"))]
        return "tool_name" in message or any(
            isinstance(as_dict(call.get("function")).get("arguments"), dict) and not ("id" in call and "type" in call)
            for call in calls
        )

    def has_empty_call_list(self, body: Any) -> bool:
        return False


class _LineAssembler(Assembler):
    """Text comes in pieces, and each call whole."""

    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self._content = io.StringIO()
        self._thinking = io.StringIO()
        self._calls: list[Any] = []
        self._last: Json = {}

    def feed(self, chunk: Json) -> None:
        message = as_dict(chunk.get("message"))
        thinking, content = as_text(message.get("thinking")), as_text(message.get("content"))
        self.size += self._thinking.write(thinking) + self._content.write(content)
        self.listener.on_reasoning(thinking)
        self.listener.on_text(content)
        for call in as_list(message.get("tool_calls")):
            self._calls.append(call)
            self.count(call)
            self.listener.on_call(
                as_text(as_dict(as_dict(call).get("function")).get("name")), as_id(as_dict(call).get("id"))
            )
        self._last = chunk

    def open_arguments(self) -> Any:
        return as_dict(as_dict(self._calls[-1]).get("function")).get("arguments") if self._calls else None

    def response(self, cut_off: bool) -> Json:
        optional = {"thinking": joined(self._thinking), "tool_calls": self._calls}
        message = {"role": "assistant", "content": joined(self._content), **{k: v for k, v in optional.items() if v}}
        return {"done": False, **without(self._last, "role"), "message": message}
