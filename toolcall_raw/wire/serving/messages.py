"""Anthropic's Messages, served."""

from __future__ import annotations

from typing import Any

from ...model import exact
from ...model.message import Text
from ...model.plain import as_dict, without_nulls
from ...model.values import Json
from ..anthropic import ANTHROPIC
from ..fields import as_key
from .relay import Final, Relay

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 413: "request_too_large", 504: "timeout_error"}


class MessagesRelay(Relay):
    codec = ANTHROPIC

    def __init__(self) -> None:
        super().__init__()
        self._ending: Json = {}
        self._count = 0  # Of the blocks that the client has seen begin.
        self._passed: dict[object, int] = {}  # The client's index for each open block that goes on as it is.
        self._in_text = False

    @staticmethod
    def error_body(status: int, message: str) -> Json:
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def whole(self, response: Json, final: Final) -> Json:
        parts = tuple(it for it in final.message.parts if not isinstance(it, Text) or it.text.strip())
        content = [block for it in self._written(final.message._replace(parts=parts)) for block in it["content"]]
        return self._with_usage(
            {**response, "content": content, "stop_reason": _reason(final, response.get("stop_reason"))}
        )

    def next_try(self) -> None:
        super().next_try()
        self._ending = {}

    def note(self, event: Json) -> bool:
        kind = event.get("type")
        if kind in ("message_start", "message_delta"):
            holder = as_dict(event.get("message")) or event
            self.usage = (self.usage or {}) | without_nulls(as_dict(holder.get("usage")))
            self._ending = event if kind == "message_delta" else {"delta": {"stop_reason": holder.get("stop_reason")}}
        return kind in ("message_start", "ping")

    def pass_on(self, event: Json, text: str) -> list[Json]:
        kind, index = event.get("type"), as_key(event.get("index"))
        if kind == "message_start":
            return [
                {**event, "message": {**as_dict(event.get("message")), "content": [], "stop_reason": None}},
                *self._say(text),
            ]
        if kind == "content_block_start":
            self._passed.pop(index, None)
            if (block_type := as_dict(event.get("content_block")).get("type")) == "tool_use":
                return []
            if block_type == "text":
                return self._end_text() + self._say(text)
            closed, self._passed[index], self._count = self._end_text(), self._count, self._count + 1
            return [*closed, {**event, "index": self._count - 1}]
        if index in self._passed:
            return [
                {**event, "index": self._passed.pop(index) if kind == "content_block_stop" else self._passed[index]}
            ]
        if as_dict(event.get("delta")).get("type") == "citations_delta":
            return [*self._begin_text(), {**event, "index": self._count - 1}]
        is_held = index is not None or kind in ("message_delta", "message_stop", "error")
        return self._say(text) + [event] * (not is_held)

    def finish(self, final: Final) -> list[Json]:
        events: list[Json] = [{"type": "content_block_stop", "index": index} for index in self._passed.values()]
        events += self._say(final.text) + self._end_text()
        for block in (block for message in self._calls(final) for block in message["content"]):
            delta = {"type": "input_json_delta", "partial_json": exact.dumps(block["input"])}
            events += [
                {"type": "content_block_start", "index": self._count, "content_block": {**block, "input": {}}},
                {"type": "content_block_delta", "index": self._count, "delta": delta},
                {"type": "content_block_stop", "index": self._count},
            ]
            self._count += 1
        ending = as_dict(self._ending.get("delta"))
        if reason := _reason(final, ending.get("stop_reason")):
            end = {"stop_sequence": None, **ending, "stop_reason": reason}
            usage = {"output_tokens": 0, **(self.total_usage or {})}
            events += [
                {**self._ending, "type": "message_delta", "delta": end, "usage": usage},
                {"type": "message_stop"},
            ]
        return events

    def keep_alive(self) -> list[Json]:
        return [{"type": "ping"}]

    def _say(self, text: str) -> list[Json]:
        if not text:
            return []
        return [
            *self._begin_text(),
            {"type": "content_block_delta", "index": self._count - 1, "delta": {"type": "text_delta", "text": text}},
        ]

    def _begin_text(self) -> list[Json]:
        if self._in_text:
            return []
        self._in_text, self._count = True, self._count + 1
        return [
            {"type": "content_block_start", "index": self._count - 1, "content_block": {"type": "text", "text": ""}}
        ]

    def _end_text(self) -> list[Json]:
        was_open, self._in_text = self._in_text, False
        return [{"type": "content_block_stop", "index": self._count - 1}] if was_open else []


def _reason(final: Final, given: Any) -> Any:
    return (
        given if final.is_cut else "tool_use" if final.message.calls else "end_turn" if given == "tool_use" else given
    )
