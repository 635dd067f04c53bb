"""OpenAI's Responses, served."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

from ...model.message import Text
from ...model.names import new_id
from ...model.plain import as_dict, as_list, as_text
from ...model.values import Json
from ..fields import as_key, text_of
from ..responses import ARGUMENTS_DONE, END_EVENTS, ITEM_EVENTS, RESPONSES
from ..responses_items import CALLS, row_of
from .relay import Final, Relay

_ADDED, _DONE = ITEM_EVENTS
_OPENING = ("response.created", "response.queued", "response.in_progress")
_TOOL_HOLDERS = ("additional_tools", "tool_search_output")
_DONE_EVENTS = {item_type: event for event, item_type in ARGUMENTS_DONE.items()}


class ResponsesRelay(Relay):
    codec = RESPONSES

    def __init__(self) -> None:
        super().__init__()
        self._numbers = itertools.count()
        self._opened: Json = {}
        self._ended: Json = {}
        self._output: list[Json] = []  # As the client has it.
        self._passed: dict[object, int] = {}  # The client's index for each item that goes on as it is.
        self._message: Json = {}  # The upstream's latest message item.
        self._text: list[str] | None = None  # Of the client's open message, which is its last item.

    @staticmethod
    def is_left_alone(request: Json) -> bool:
        return any(request.get(key) for key in ("previous_response_id", "conversation", "background"))

    @staticmethod
    def tools_in(request: Json) -> list[Any]:
        items = (it for it in map(as_dict, as_list(request.get("input"))) if it.get("type") in _TOOL_HOLDERS)
        return [tool for holder in (request, *items) for tool in as_list(holder.get("tools"))]

    def whole(self, response: Json, final: Final) -> Json:
        parts = tuple(it for it in final.message.parts if not isinstance(it, Text) or it.text)
        output = [_as_output(it) for it in self._written(final.message._replace(parts=parts))]
        return self._with_usage({**response, "output": output} | _status(final))

    def frame(self, events: Iterable[Json]) -> bytes:
        return super().frame({**event, "sequence_number": next(self._numbers)} for event in events)

    def next_try(self) -> None:
        super().next_try()
        self._ended = {}

    def note(self, event: Json) -> bool:
        kind, response = event.get("type"), as_dict(event.get("response"))
        if kind in END_EVENTS:
            self._ended, self.usage = (
                {"status": as_text(kind).removeprefix("response."), **response},
                response.get("usage"),
            )
        elif kind in _OPENING and not self._opened:
            self._opened = response
        return kind in _OPENING

    def pass_on(self, event: Json, text: str) -> list[Json]:
        kind, index, item = event.get("type"), as_key(event.get("output_index")), as_dict(event.get("item"))
        if kind in END_EVENTS:  # Some servers give an item only here.
            seen = [it.get("id") for it in self._output]
            unseen = (it for it in map(as_dict, as_list(self._ended.get("output"))) if it.get("id") not in seen)
            return [each for it in unseen if _goes_as_it_is(it) for each in self._add_whole(it)] + self._say(text)
        if kind in ITEM_EVENTS and not _goes_as_it_is(item):
            self._passed.pop(index, None)
            closed = self._end_text() if kind == _ADDED and item.get("type") == "message" else []
            self._message = item if item.get("type") == "message" else self._message
            return closed + self._say(text)
        if kind == _ADDED or (kind == _DONE and index not in self._passed):
            closed, self._passed[index] = self._end_text(), len(self._output)
            self._output.append(item)
            return [
                *closed,
                *({**event, "type": it, "output_index": self._passed[index]} for it in dict.fromkeys((_ADDED, kind))),
            ]
        if index in self._passed and not as_text(kind).startswith(("response.output_text", "response.function_call")):
            self._output[self._passed[index]] = item or self._output[self._passed[index]]
            return [{**event, "output_index": self._passed[index]}]
        is_held = index is not None or "delta" in event or "item_id" in event or kind == "error"
        return self._say(text) + [event] * (not is_held)

    def finish(self, final: Final) -> list[Json]:
        events = self._say(final.text) + self._end_text()
        for call in self._calls(final):
            events += self._add_whole(_as_output(call))
        response = {**self._opened, **self._ended, "output": self._output} | _status(final)
        if self._ended or final.message.calls:
            response = self._with_usage(response | {key: self._opened[key] for key in ("id",) if key in self._opened})
            kind = f"response.{response.get('status')}"
            events.append({"type": kind if kind in END_EVENTS else "response.incomplete", "response": response})
        return events

    def keep_alive(self) -> list[Json]:
        return [{"type": "response.in_progress", "response": self._opened}]

    def failure(self, status: int, message: str) -> list[Json]:
        """Clients differ in which of these they read."""
        error = self.error_body(status, message)["error"]
        failed = {
            "status": "failed",
            "output": self._output,
            "error": {"code": "invalid_prompt" if status < 500 else "server_error", "message": message},
        }
        return [
            {**error, "type": "error", "error": error},
            {"type": "response.failed", "response": self._opened | failed},
        ]

    def _add_whole(self, item: Json) -> list[Json]:
        events, place, kind = self._end_text(), {"output_index": len(self._output)}, as_text(item.get("type"))
        self._output.append(item)
        if done := _DONE_EVENTS.get(kind):
            field, of_item = as_text(CALLS[kind].arguments), {**place, "item_id": item["id"]}
            events += [
                {"type": _ADDED, **place, "item": {**item, field: "", "status": "in_progress"}},
                {"type": done.replace(".done", ".delta"), **of_item, "delta": item[field]},
                {"type": done, **of_item, "name": item["name"], field: item[field]},
            ]
        else:
            events.append({"type": _ADDED, **place, "item": item})
        return [*events, {"type": _DONE, **place, "item": item}]

    def _in_message(self, kind: str, **fields: Any) -> Json:
        place = {"output_index": len(self._output) - 1, "item_id": self._output[-1]["id"], "content_index": 0}
        return {"type": f"response.{kind}", **place, **fields}

    def _say(self, text: str) -> list[Json]:
        events = []
        if text and self._text is None:
            self._text = []
            self._output.append(
                _as_output({**self._message, "role": "assistant", "status": "in_progress", "content": []})
            )
            events.append({"type": _ADDED, "output_index": len(self._output) - 1, "item": self._output[-1]})
            events.append(self._in_message("content_part.added", part=_text_part("")))
        if text and self._text is not None:
            self._text.append(text)
            events.append(self._in_message("output_text.delta", delta=text, logprobs=[]))
        return events

    def _end_text(self) -> list[Json]:
        """The upstream's own parts are kept, with their annotations, if the text is the same."""
        pieces, given, self._text, self._message = self._text, as_list(self._message.get("content")), None, {}
        others = [part for part in given if "text" not in as_dict(part)]
        if pieces is None:
            return self._add_whole(_as_output({"role": "assistant", "content": others})) if others else []
        text = "".join(pieces)
        content = given if text_of(given) == text else [_text_part(text), *others]
        self._output[-1] = {**self._output[-1], "status": "completed", "content": content}
        return [
            self._in_message("output_text.done", text=text, logprobs=[]),
            self._in_message("content_part.done", part=content[0]),
            {"type": _DONE, "output_index": len(self._output) - 1, "item": self._output[-1]},
        ]


def _goes_as_it_is(item: Json) -> bool:
    return item.get("type") != "message" and row_of(item) is None


def _text_part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}


def _as_output(item: Json) -> Json:
    """With the fields that a request may leave out, but a response has."""
    if item.get("role") == "assistant":
        content = [_text_part(item["content"])] if isinstance(item.get("content"), str) else item.get("content")
        return {"type": "message", "id": f"msg_{new_id()}", "status": "completed", **item, "content": content}
    return (
        {"id": f"fc_{new_id()}", "status": "completed", **item}
        if item.get("type") in _DONE_EVENTS and not item.get("id")
        else item
    )


def _status(final: Final) -> Json:
    return {"status": "completed", "incomplete_details": None} if final.message.calls and not final.is_cut else {}
