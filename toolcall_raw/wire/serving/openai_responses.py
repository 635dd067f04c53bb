"""The `Protocol` for OpenAI's Responses API.

Each text or call is an item, whose events repeat its whole content when it is done, as the last event does for all
items. So a change to a text must be made in every copy. Each event also has a sequence number, which must have no gaps.
"""

from __future__ import annotations

import time
from typing import Any

from ...model.jsondata import as_dict, as_list, as_text, dicts_in
from ...model.message import CallPart, Message, Text
from ...model.names import new_id, steady_id
from ...model.values import Json
from ..fields import as_key
from ..responses import ARGUMENTS_DONE, END_EVENTS, ITEM_EVENTS, RESPONSES
from ..responses_items import CALLS, row_of
from .protocol import CallFragment, EventRole, FinalTurn, Numbering, Protocol, TextEdit, with_changed

_ADDED, _DONE = ITEM_EVENTS
_ROLES = {
    **dict.fromkeys(("response.created", "response.queued", "response.in_progress", "keepalive"), EventRole.IDLE),
    **dict.fromkeys((*END_EVENTS, "error"), EventRole.ENDS),
    "response.content_part.added": EventRole.OPENS_TEXT,
    _ADDED: EventRole.OPENS_BLOCK,
}
_TOOL_HOLDERS = ("additional_tools", "tool_search_output")
_SERVER_STATE = ("previous_response_id", "conversation", "background")
_DONE_EVENTS = {item_type: event for event, item_type in ARGUMENTS_DONE.items()}
_ARGUMENT_DELTAS = tuple(event.replace(".done", ".delta") for event in ARGUMENTS_DONE)


class Responses(Protocol):
    codec, format_paths, stores_responses = RESPONSES, (("text", "format"),), True

    def why_left_alone(self, request: Json) -> str | None:
        return next((f"it has {key}" for key in _SERVER_STATE if request.get(key)), None)

    def tools_in(self, request: Json) -> list[Any]:
        items = (it for it in dicts_in(request.get("input")) if it.get("type") in _TOOL_HOLDERS)
        return [tool for holder in (request, *items) for tool in as_list(holder.get("tools"))]

    def with_prompt(self, request: Json, prompt: str) -> Json:
        return request | {"instructions": "\n\n".join(filter(None, (as_text(request.get("instructions")), prompt)))}

    def usage_in(self, holder: Json) -> Json:
        return as_dict((as_dict(holder.get("response")) or holder).get("usage"))

    def new_head(self, model: Any) -> Json:
        fields = {"id": f"resp_{new_id()}", "object": "response", "created_at": int(time.time()), "model": model}
        return fields | {"status": "in_progress", "output": []}

    def whole(self, response: Json, final: FinalTurn) -> Json:
        response = response | {"output": list(map(_as_output, RESPONSES.encode(final.message)))}
        if final.message.calls and not final.is_cut and response.get("status") != "completed":
            response |= {"status": "completed", "incomplete_details": None}
        return response | {"usage": final.usage} if final.usage else response

    def role_of(self, event: Json) -> EventRole:
        role = _ROLES.get(as_text(event.get("type")), EventRole.IDLE if event.get("delta") == "" else EventRole.OTHER)
        opens_message = role is EventRole.OPENS_BLOCK and as_dict(event.get("item")).get("type") == "message"
        return EventRole.OPENS_TEXT if opens_message else role

    def head_in(self, event: Json) -> Json | None:
        return as_dict(event.get("response")) or None

    def pieces_in(self, event: Json) -> list[CallFragment]:
        kind, key = event.get("type"), self.block_of(event)
        if kind in _ARGUMENT_DELTAS:
            return [CallFragment(key, fragment=event.get("delta"))]
        if kind in _DONE_EVENTS.values():
            return [CallFragment(key, whole=event.get("arguments", event.get("input")))]
        listed = as_list(as_dict(event.get("response")).get("output")) if kind in END_EVENTS else None
        items = enumerate(map(as_dict, listed)) if listed else [(key, as_dict(event.get("item")))]
        calls = ((at, item) for at, item in items if as_text(item.get("type")) in CALLS or row_of(item))
        return [_piece(at, item, is_whole=kind != _ADDED) for at, item in calls]

    def block_of(self, event: Json) -> object:
        return as_key(event.get("output_index"))

    def with_texts(self, event: Json, change: TextEdit) -> Json | None:
        def changed(part: Any) -> Any:
            return with_changed(part, "text", change) if as_dict(part).get("type") == "output_text" else part

        kind, item = event.get("type"), as_dict(event.get("item"))
        if kind == "response.output_text.delta":
            edited = with_changed(event, "delta", change)
            return edited if edited.get("delta") else None
        if item.get("type") == "message" and item.get("content"):
            return event | {"item": item | {"content": list(map(changed, as_list(item["content"])))}}
        if kind == "response.output_text.done":
            return with_changed(event, "text", change)
        return event | {"part": changed(event["part"])} if "part" in event else event

    def without_calls(self, event: Json) -> Json | None:
        return event if event.get("type") in END_EVENTS else None

    def with_ending(self, event: Json, final: FinalTurn) -> Json:
        if event.get("type") not in END_EVENTS:
            return event
        response = self.whole(as_dict(event.get("response")), final)
        kind = "response.completed" if final.message.calls and not final.is_cut else event["type"]
        return event | {"type": kind, "response": response}

    def fitted(self, event: Json, number: Numbering, head: Json, previous: Json) -> Json:
        if "sequence_number" in event and type(previous.get("sequence_number")) is int:
            event = event | {"sequence_number": previous["sequence_number"] + 1}
        if (response := self.head_in(event)) and head.get("id"):  # The SDK refuses a stream whose id changes.
            event = event | {"response": response | {"id": head["id"]}}
        key = self.block_of(event)
        return event if key is None else event | {"output_index": number(key)}

    def opening(self, head: Json) -> list[Json]:
        return [_event("created", response=head)]

    def events_for(self, part: Text | CallPart, key: object, head: Json) -> list[Json]:
        [item] = map(_as_output, RESPONSES.encode(Message("assistant", (part,))))
        place, blank, middle = {"output_index": key, "item_id": item.get("id")}, Json(), []
        if isinstance(part, Text):
            place, blank = place | {"content_index": 0}, {"content": [], "status": "in_progress"}
            middle = [
                _event("content_part.added", **place, part=_text_part("")),
                _event("output_text.delta", **place, delta=part.text, logprobs=[]),
                _event("output_text.done", **place, text=part.text, logprobs=[]),
                _event("content_part.done", **place, part=_text_part(part.text)),
            ]
        elif done := _DONE_EVENTS.get(item["type"]):
            field = as_text(CALLS[item["type"]].arguments)
            blank = {field: "", "status": "in_progress"}
            middle = [
                _event(done.replace(".done", ".delta"), **place, delta=item[field]),
                _event(done, **place, name=item["name"], **{field: item[field]}),
            ]
        added = _event(_ADDED, output_index=key, item=item | blank)
        return [added, *middle, _event(_DONE, output_index=key, item=item)]

    def closing(self, head: Json) -> list[Any]:
        return [_event("completed", response=head | {"status": "completed"})]

    def keep_alive(self, head: Json, previous: Json) -> Json:
        """An event that says nothing new. It repeats the last number, so that later events can keep theirs."""
        return _event("in_progress", response=head, sequence_number=previous.get("sequence_number", 0))

    def failure(self, body: Json, head: Json) -> list[Json]:
        """Clients differ in which of these they read. Codex stops on `invalid_prompt`, but not on an unknown code."""
        error = body["error"]
        code = "invalid_prompt" if error.get("code") == "invalid_tool_call" else error.get("code") or "server_error"
        failed = head | {"status": "failed", "error": {"code": code, "message": error.get("message")}}
        return [{**error, "type": "error", "error": error, "sequence_number": 0}, _event("failed", response=failed)]


def _piece(key: object, item: Json, is_whole: bool) -> CallFragment:
    row, whole = row_of(item), item.get("arguments", item.get("input")) if is_whole else None
    call_id = item.get(row.id_key) if row else None
    return CallFragment(key, call_id, item.get("name"), whole=whole, is_servers=row is None)


def _event(kind: str, **fields: Any) -> Json:
    return {"type": f"response.{kind.removeprefix('response.')}", "sequence_number": 0, **fields}


def _text_part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}


def _as_output(item: Json) -> Json:
    """Adds the fields that a request may leave out, but a response has. An item gets the same id each time."""
    if not item.get("id") and as_text(item.get("type")) in _DONE_EVENTS:
        return {"id": f"fc_{item.get('call_id')}", "status": "completed", **item}
    if item.keys() == {"type", "role", "content"} and isinstance(text := item["content"], str):
        return {"id": f"msg_{steady_id(text)}", "status": "completed", **item, "content": [_text_part(text)]}
    return item
