"""The `Protocol`s for Chat Completions and for Ollama's /api/chat.

Neither has blocks: each event is a delta of one message, with its text and its calls side by side.
"""

from __future__ import annotations

import time
from typing import Any

from ...model.jsondata import as_dict, as_list, as_text, dicts_in, without
from ...model.message import CallPart, End, Message, Text
from ...model.names import new_id
from ...model.values import Json
from ...tools.schema import map_children
from ...tools.tool import Tool
from ..codecs import end_of
from ..fields import as_key, error_in
from ..framing import DONE
from ..ollama import OLLAMA
from ..openai import OPENAI
from .protocol import CallFragment, EventRole, FinalTurn, Numbering, Protocol, TextEdit, with_changed, without_tools

_HEAD = ("id", "object", "created", "model", "system_fingerprint", "service_tier")
_CALL_KEYS = ("tool_calls", "function_call")
_ENDING_KEYS = ("finish_reason", "native_finish_reason", "error", "usage")


class Chat(Protocol):
    codec, has_blocks, format_paths = OPENAI, False, (("response_format",),)
    can_emulate = can_constrain = True

    def why_left_alone(self, request: Json) -> str | None:
        return None if request.get("n") in (None, 1) else "it asks for several answers"

    def new_head(self, model: Any) -> Json:
        return {"id": f"chatcmpl-{new_id()}", "object": "chat.completion", "created": int(time.time()), "model": model}

    def whole(self, response: Json, final: FinalTurn) -> Json:
        choice = {"index": 0, "finish_reason": "stop", **_choice(response), "message": OPENAI.encode(final.message)[0]}
        choice["finish_reason"] = choice["finish_reason"] or "stop"
        return self.with_ending({**response, "choices": [choice]}, final)

    def role_of(self, event: Json) -> EventRole:
        if not (choice := _choice(event)):
            is_last = event.get("usage") or error_in(event)
            return EventRole.ENDS if is_last else EventRole.IDLE if "choices" in event else EventRole.OTHER
        reason = choice.get("finish_reason")
        is_finished = reason and end_of(as_text(reason).lower()) is not End.UNFINISHED
        if is_finished or choice.get("error") or event.get("error"):
            return EventRole.ENDS
        says_something = any(it for key, it in as_dict(choice.get("delta")).items() if key != "role")
        return EventRole.OTHER if says_something else EventRole.IDLE

    def head_in(self, event: Json) -> Json | None:
        return {key: event[key] for key in _HEAD if key in event} if event.get("id") else None

    def pieces_in(self, event: Json) -> list[CallFragment]:
        pieces = []
        for holder in _holders(event).values():
            calls = holder.get("tool_calls")
            for call in map(as_dict, calls if isinstance(calls, list) else [calls] if calls else ()):
                inner, key = as_dict(call.get("function") or call.get("custom")), call.get("index", call.get("id"))
                fragment = inner.get("arguments", inner.get("input"))
                pieces.append(CallFragment(as_key(key), call.get("id"), inner.get("name"), fragment))
            pieces += [CallFragment("function_call")] if holder.get("function_call") else []
        return pieces

    def with_texts(self, event: Json, change: TextEdit) -> Json | None:
        def changed(holder: Json) -> Json:
            if not isinstance(holder.get("content"), list):
                return with_changed(holder, "content", change)
            parts = [with_changed(it, "text", change) if type(it) is dict else it for it in holder["content"]]
            return holder | {"content": parts}

        return _edited(event, {key: changed(holder) for key, holder in _holders(event).items()})

    def without_calls(self, event: Json) -> Json | None:
        return _edited(event, {key: without(holder, *_CALL_KEYS) for key, holder in _holders(event).items()})

    def without_ending(self, event: Json) -> Json | None:
        choice = without(_choice(event), *_ENDING_KEYS) | {"finish_reason": None}
        says_more = any(as_dict(choice.get("delta")).values())
        return {**without(event, *_ENDING_KEYS), "choices": [choice]} if says_more else None

    def with_ending(self, event: Json, final: FinalTurn) -> Json:
        choice = _choice(event)
        if given := choice.get("finish_reason"):
            event = event | {"choices": [choice | {"finish_reason": final.reason(given, "tool_calls", "stop")}]}
        return event | {"usage": final.usage} if final.usage and event.get("usage") else event

    def fitted(self, event: Json, number: Numbering, head: Json, previous: Json) -> Json:
        delta = as_dict(_choice(event).get("delta"))
        if calls := as_list(delta.get("tool_calls")):
            keys = (piece.key for piece in self.pieces_in(event))
            numbered = [{**as_dict(it), "index": number(key)} for it, key in zip(calls, keys, strict=False)]
            event = event | {"choices": [_choice(event) | {"delta": delta | {"tool_calls": numbered}}]}
        return event | {"id": head["id"]} if event.get("id") else event

    def opening(self, head: Json) -> list[Json]:
        return [_chunk(head, {"role": "assistant"})]

    def events_for(self, part: Text | CallPart, key: object, head: Json) -> list[Json]:
        if isinstance(part, Text):
            return [_chunk(head, {"content": part.text})]
        [call] = OPENAI.encode(Message("assistant", (part,)))[0]["tool_calls"]
        return [_chunk(head, {"tool_calls": [{**call, "index": key}]})]

    def closing(self, head: Json) -> list[Any]:
        return [_chunk(head, {}, "stop"), DONE]

    def keep_alive(self, head: Json, previous: Json) -> Json:
        return _chunk(head, {})


def _choice(event: Json) -> Json:
    choices = event.get("choices")
    return choices[0] if type(choices) is list and choices and type(choices[0]) is dict else {}


def _holders(event: Json) -> dict[str, Json]:
    """The parts of a chunk that hold a message: its delta, and the whole message that some servers add at the end."""
    choice = _choice(event)
    return {key: choice[key] for key in ("delta", "message") if type(choice.get(key)) is dict}


def _edited(event: Json, holders: dict[str, Json]) -> Json | None:
    """The chunk with these holders in it, or None if it then says nothing."""
    if holders == _holders(event):
        return event
    choice = without(_choice(event), "logprobs") | holders  # They were those of the markup.
    says = [it for holder in (*holders.values(), without(choice, "index", *holders)) for it in holder.values()]
    is_empty = not any(says) and not any(without(event, "choices", "obfuscation", *_HEAD).values())
    return None if is_empty else event | {"choices": [choice]}


def _chunk(head: Json, delta: Json, reason: str | None = None) -> Json:
    choice = {"index": 0, "delta": delta, "finish_reason": reason}
    return {**head, "object": "chat.completion.chunk", "choices": [choice]}


def constrained(request: Json, tool: Tool) -> Json:
    """A request whose answer can only be that tool's arguments."""
    schema = {"name": tool.name, "schema": _loosened({"type": "object", **(tool.parameters or {})})}
    return without_tools(request) | {"response_format": {"type": "json_schema", "json_schema": schema}}


def _loosened(schema: Json) -> Json:
    """Drops `pattern` and `maxLength`, of which llama.cpp may fail to make a grammar.

    The call is still held to both.
    """
    return map_children(without(schema, "pattern", "maxLength"), _loosened)


# Ollama's /api/chat, served. Each line of its streams has the shape of a whole response.


_LINE_HEAD = ("model", "created_at")


class Ollama(Protocol):
    codec, has_blocks, format_paths = OLLAMA, False, (("format",),)
    content_type, in_lines, can_emulate = b"application/x-ndjson", True, True

    def error_body(self, status: int, message: str) -> Json:
        return {"error": message}

    def usage_in(self, holder: Json) -> Json:
        return {key: it for key, it in holder.items() if key.endswith(("_count", "_duration"))}

    def new_head(self, model: Any) -> Json:
        return {"model": model, "created_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}

    def whole(self, response: Json, final: FinalTurn) -> Json:
        message = OLLAMA.encode(final.message)[0]
        return {"done": True, "done_reason": "stop", **response, "message": message, **final.usage}

    def role_of(self, event: Json) -> EventRole:
        if event.get("done") or event.get("error"):
            return EventRole.ENDS
        return EventRole.OTHER if _says_something(event) else EventRole.IDLE

    def head_in(self, event: Json) -> Json | None:
        return {key: event[key] for key in _LINE_HEAD if key in event} or None

    def pieces_in(self, event: Json) -> list[CallFragment]:
        calls = dicts_in(as_dict(event.get("message")).get("tool_calls"))
        functions = ((call.get("id"), as_dict(call.get("function"))) for call in calls)
        return [CallFragment(None, call_id, it.get("name"), whole=it.get("arguments")) for call_id, it in functions]

    def with_texts(self, event: Json, change: TextEdit) -> Json | None:
        return _edited_line(event, with_changed(as_dict(event.get("message")), "content", change))

    def without_calls(self, event: Json) -> Json | None:
        return _edited_line(event, without(as_dict(event.get("message")), "tool_calls"))

    def without_ending(self, event: Json) -> Json | None:
        line = _line(self.head_in(event) or {}, as_dict(event.get("message")))
        return line if _says_something(line) else None

    def with_ending(self, event: Json, final: FinalTurn) -> Json:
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
    if message.get("content"):
        return True
    return any((without(message, "role") | without(event, "message", *_LINE_HEAD)).values())


def _edited_line(event: Json, message: Json) -> Json | None:
    if message == as_dict(event.get("message")):
        return event
    edited = without(event, "logprobs") | {"message": message}
    return edited if _says_something(edited) else None
