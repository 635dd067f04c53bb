"""Chat Completions, served."""

from __future__ import annotations

from typing import Any

from ...model.plain import as_dict, as_list, without
from ...model.values import Json
from ...tools.schema import map_children
from ...tools.tool import Tool
from ..openai import OPENAI
from .relay import Final, Relay

_HELD = ("content", "tool_calls", "function_call")
_OF_TOOLS = ("tools", "tool_choice", "parallel_tool_calls")


class ChatRelay(Relay):
    codec, names_events, last_line = OPENAI, False, b"data: [DONE]\n\n"

    def __init__(self) -> None:
        super().__init__()
        self._base: Json = {}
        self._ending: Json = {}

    @staticmethod
    def is_left_alone(request: Json) -> bool:
        return request.get("n") not in (None, 1)

    def whole(self, response: Json, final: Final) -> Json:
        choice = as_dict(next(iter(as_list(response.get("choices"))), None))
        mended = {**choice, "message": self._written(final.message)[0]}
        return self._with_usage({**response, "choices": [mended | _reason(final, choice.get("finish_reason"))]})

    def next_try(self) -> None:
        super().next_try()
        self._ending = {}

    def note(self, event: Json) -> bool:
        choice = _choice(event)
        if not self._base.get("id") and "choices" in event:
            self._base = without(event, "choices", "usage")
        if event.get("usage"):
            self.usage = event["usage"]
        if choice.get("finish_reason"):
            self._ending = without(choice, "delta", "message", "logprobs")
        return not any(
            value for key, value in as_dict(choice.get("delta")).items() if key != "role" and key not in _HELD
        )

    def pass_on(self, event: Json, text: str) -> list[Json]:
        choice = _choice(event)
        given = as_dict(choice.get("delta"))
        if (
            text
            and given.get("content") == text
            and len(given) == 1
            and not (choice.get("finish_reason") or event.get("usage"))
        ):
            return [event]
        delta = {key: it for key, it in given.items() if key not in _HELD and it is not None} | (
            {"content": text} if text else {}
        )
        if not delta:
            return []
        return [
            {
                **without(event, "usage"),
                "choices": [{**without(choice, "message"), "delta": delta, "finish_reason": None}],
            }
        ]

    def finish(self, final: Final) -> list[Json]:
        calls = [call for message in self._calls(final) for call in message["tool_calls"]]
        deltas: list[Json] = [{"content": final.text}] * bool(final.text)
        deltas += ({"tool_calls": [{**call, "index": index}]} for index, call in enumerate(calls))
        events = [self._chunk({"delta": delta}) for delta in deltas]
        if (ending := self._ending | _reason(final, self._ending.get("finish_reason")))["finish_reason"]:
            events.append(self._chunk(ending))
        return events + [self._with_usage({**self._base, "choices": []})] * bool(self.total_usage)

    def keep_alive(self) -> list[Json]:
        return [self._chunk({})]

    def _chunk(self, choice: Json) -> Json:
        return {**self._base, "choices": [{"index": 0, "delta": {}, "finish_reason": None, **choice}]}


def _choice(event: Json) -> Json:
    choices = event.get("choices")
    return choices[0] if type(choices) is list and choices and type(choices[0]) is dict else {}


def _reason(final: Final, given: Any) -> Json:
    if final.is_cut:
        return {"finish_reason": given}
    return {"finish_reason": "tool_calls" if final.message.calls else "stop" if given == "tool_calls" else given}


def without_tools(request: Json) -> Json:
    return without(request, *_OF_TOOLS)


def demanded_call(request: Json) -> str | None:
    """The tool that `tool_choice` demands; "" for any."""
    choice = request.get("tool_choice")
    return "" if choice == "required" else as_dict(as_dict(choice).get("function")).get("name")


def constrained(request: Json, tool: Tool) -> Json | None:
    """A request whose answer can only be that tool's arguments; None if the client has a format of its own."""
    schema = {"name": tool.name, "schema": _loosened({"type": "object", **(tool.parameters or {})})}
    form = {"response_format": {"type": "json_schema", "json_schema": schema}}
    return None if request.get("response_format") else without_tools(request) | form


def _loosened(schema: Json) -> Json:
    """llama.cpp cannot make a grammar of some patterns, or of a long limit. The call is still held to both."""
    return map_children(without(schema, "pattern", "maxLength"), _loosened)
