"""Ollama's /api/chat, served. Each line of its streams has the shape of a whole response."""

from __future__ import annotations

import time
from typing import Any

from ...model.message import CallPart, Message, Text
from ...model.plain import as_dict, as_list, without
from ...model.values import Json
from ..ollama import OLLAMA
from .chat import with_one_system_message
from .protocol import CallFragment, Change, Final, Protocol, Role, with_changed

_HEAD = ("model", "created_at")


class Ollama(Protocol):
    codec, has_blocks, format_paths = OLLAMA, False, (("format",),)
    content_type, in_lines = b"application/x-ndjson", True

    def with_prompt(self, request: Json, prompt: str) -> Json:
        return self.with_history(request, with_one_system_message(self.history_in(request), prompt))

    def error_body(self, status: int, message: str) -> Json:
        return {"error": message}

    def usage_in(self, holder: Json) -> Json:
        return {key: it for key, it in holder.items() if key.endswith(("_count", "_duration"))}

    def new_head(self, model: Any) -> Json:
        return {"model": model, "created_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}

    def whole(self, response: Json, final: Final) -> Json:
        message = OLLAMA.encode(final.message)[0]
        return {"done": True, "done_reason": "stop", **response, "message": message, **final.usage}

    def role_of(self, event: Json) -> Role:
        if event.get("done") or event.get("error"):
            return Role.ENDS
        return Role.OTHER if _says_something(event) else Role.IDLE

    def head_in(self, event: Json) -> Json | None:
        return {key: event[key] for key in _HEAD if key in event} or None

    def pieces_in(self, event: Json) -> list[CallFragment]:
        calls = map(as_dict, as_list(as_dict(event.get("message")).get("tool_calls")))
        functions = ((call.get("id"), as_dict(call.get("function"))) for call in calls)
        return [CallFragment(None, call_id, it.get("name"), whole=it.get("arguments")) for call_id, it in functions]

    def with_texts(self, event: Json, change: Change) -> Json | None:
        return _edited(event, with_changed(as_dict(event.get("message")), "content", change))

    def without_calls(self, event: Json) -> Json | None:
        return _edited(event, without(as_dict(event.get("message")), "tool_calls"))

    def without_ending(self, event: Json) -> Json | None:
        line = _line(self.head_in(event) or {}, as_dict(event.get("message")))
        return line if _says_something(line) else None

    def with_ending(self, event: Json, final: Final) -> Json:
        return event | final.usage if event.get("done") else event

    def events_for(self, part: Text | CallPart, key: object, head: Json) -> list[Json]:
        return [_line(head, OLLAMA.encode(Message("assistant", (part,)))[0])]

    def closing(self, head: Json) -> list[Any]:
        return [_line(head, {}) | {"done": True, "done_reason": "stop"}]

    def keep_alive(self, head: Json, previous: Json) -> Json:
        return _line(head, {})


def _line(head: Json, message: Json) -> Json:
    return {**head, "message": {"role": "assistant", "content": "", **message}, "done": False}


def _says_something(event: Json) -> bool:
    message = as_dict(event.get("message"))
    return bool(message.get("content")) or any((without(message, "role") | without(event, "message", *_HEAD)).values())


def _edited(event: Json, message: Json) -> Json | None:
    if message == as_dict(event.get("message")):
        return event
    edited = without(event, "logprobs") | {"message": message}
    return edited if _says_something(edited) else None
