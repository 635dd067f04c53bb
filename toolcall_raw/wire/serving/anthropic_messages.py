"""The `Protocol` for Anthropic's Messages API.

Each text or call is a block with an index, and has a start event, deltas and a stop event. When a block is left out or
added, the later ones are numbered anew.
"""

from __future__ import annotations

from typing import Any

from ...model import jsondata
from ...model.jsondata import as_dict, as_list, as_text, without_nulls
from ...model.message import CallPart, Message, Reasoning, Text
from ...model.names import new_id
from ...model.values import Json
from ..anthropic import ANTHROPIC
from ..fields import as_key
from .protocol import CallFragment, EventRole, FinalTurn, Numbering, Protocol, TextEdit, with_changed

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 413: "request_too_large", 504: "timeout_error"}
_UNSIGNED = {"type": "thinking", "signature": ""}
_ROLES = {
    **dict.fromkeys(("message_start", "ping"), EventRole.IDLE),
    **dict.fromkeys(("message_delta", "message_stop", "error"), EventRole.ENDS),
    "content_block_start": EventRole.OPENS_BLOCK,
}


class Messages(Protocol):
    codec, format_paths = ANTHROPIC, (("output_config", "format"), ("output_format",))
    adds_version, key_header = True, "x-api-key"

    def with_prompt(self, request: Json, prompt: str) -> Json:
        given = request.get("system") or []
        blocks = [{"type": "text", "text": given}] if isinstance(given, str) else as_list(given)
        return request | {"system": [*blocks, {"type": "text", "text": prompt}]} if prompt else request

    def error_body(self, status: int, message: str) -> Json:
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def usage_in(self, holder: Json) -> Json:
        return without_nulls(as_dict((as_dict(holder.get("message")) or holder).get("usage")))

    def new_head(self, model: Any) -> Json:
        usage = {"input_tokens": 0, "output_tokens": 0}
        fields = {"id": f"msg_{new_id()}", "type": "message", "role": "assistant", "model": model, "usage": usage}
        return fields | {"content": [], "stop_reason": None, "stop_sequence": None}

    def whole(self, response: Json, final: FinalTurn) -> Json:
        # The codec leaves out thinking that has no signature, since a request must not hold it.
        given = final.message.parts
        parts = (it._replace(native=it.native or _UNSIGNED) if isinstance(it, Reasoning) else it for it in given)
        written = ANTHROPIC.encode(final.message._replace(parts=tuple(parts)))
        content = written[0]["content"] if written else []
        reason = final.reason(response.get("stop_reason"), "tool_use", "end_turn")
        return {**response, "content": content, "stop_reason": reason} | ({"usage": final.usage} if final.usage else {})

    def role_of(self, event: Json) -> EventRole:
        if as_dict(event.get("content_block")).get("type") == "text":
            return EventRole.OPENS_TEXT
        is_empty = as_dict(event.get("delta")).get("text") == ""
        return EventRole.IDLE if is_empty else _ROLES.get(as_text(event.get("type")), EventRole.OTHER)

    def head_in(self, event: Json) -> Json | None:
        return as_dict(event.get("message")) or None

    def pieces_in(self, event: Json) -> list[CallFragment]:
        key, delta = self.block_of(event), as_dict(event.get("delta"))
        if delta.get("type") == "input_json_delta":
            return [CallFragment(key, fragment=delta.get("partial_json"))]
        blocks = as_list(as_dict(event.get("message")).get("content")) or [event.get("content_block")]
        return [_fragment(key, it) for it in map(as_dict, blocks) if it.get("type") not in (None, "text", "thinking")]

    def block_of(self, event: Json) -> object:
        return as_key(event.get("index"))

    def with_texts(self, event: Json, change: TextEdit) -> Json | None:
        for key in ("content_block", "delta"):
            if as_dict(event.get(key)).get("type") in ("text", "text_delta"):
                changed = with_changed(event[key], "text", change)
                return None if key == "delta" and not changed.get("text") else event | {key: changed}
        return event

    def without_calls(self, event: Json) -> Json | None:
        if not (message := self.head_in(event)):
            return None
        content = [it for it in as_list(message.get("content")) if as_dict(it).get("type") != "tool_use"]
        return event | {"message": message | {"content": content}}

    def with_ending(self, event: Json, final: FinalTurn) -> Json:
        if not (delta := as_dict(event.get("delta"))).get("stop_reason"):
            return event
        event = event | {"delta": delta | {"stop_reason": final.reason(delta["stop_reason"], "tool_use", "end_turn")}}
        return event | {"usage": final.usage} if final.usage else event

    def fitted(self, event: Json, number: Numbering, head: Json, previous: Json) -> Json:
        key = self.block_of(event)
        return event if key is None else event | {"index": number(key)}

    def opening(self, head: Json) -> list[Json]:
        return [{"type": "message_start", "message": head}]

    def events_for(self, part: Text | CallPart, key: object, head: Json) -> list[Json]:
        [block] = ANTHROPIC.encode(Message("assistant", (part,)))[0]["content"]
        if isinstance(part, Text):
            block, delta = block | {"text": ""}, {"type": "text_delta", "text": part.text}
        else:
            delta = {"type": "input_json_delta", "partial_json": jsondata.dumps(block["input"])}
            block = block | {"input": {}}
        return [
            {"type": "content_block_start", "index": key, "content_block": block},
            {"type": "content_block_delta", "index": key, "delta": delta},
            {"type": "content_block_stop", "index": key},
        ]

    def end_of_block(self, last: Json) -> list[Json]:
        is_open = last.get("type") in ("content_block_start", "content_block_delta")
        return [{"type": "content_block_stop", "index": last.get("index")}] if is_open else []

    def closing(self, head: Json) -> list[Any]:
        delta = {"stop_reason": "end_turn", "stop_sequence": None}
        return [{"type": "message_delta", "delta": delta, "usage": {"output_tokens": 0}}, {"type": "message_stop"}]

    def keep_alive(self, head: Json, previous: Json) -> Json:
        return {"type": "ping"}


def _fragment(key: object, block: Json) -> CallFragment:
    is_servers = block["type"] != "tool_use"
    return CallFragment(key, block.get("id"), block.get("name"), None, block.get("input") or None, is_servers)
