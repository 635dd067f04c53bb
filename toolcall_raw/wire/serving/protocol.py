"""`Protocol`: what the gateway must know of an API's requests and events. Each API has a subclass, with no state.

Its methods say what an event does, give a changed copy of one, or make new ones. `Packets`, at the end, cuts a body
into events and keeps the bytes of each, so that one which is not changed goes on exactly as it came.
"""

from __future__ import annotations

import abc
import enum
import re
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from ...model import jsondata
from ...model.jsondata import as_dict, as_list, as_text, without
from ...model.message import CallPart, Message, RequestRules, Text
from ...model.values import Json
from ..codec import Codec
from ..fields import error_in, text_of
from ..framing import DONE, Frame, Framing, Unreadable, frame_of, load_event

TextEdit = Callable[[str], str]
Numbering = Callable[[object], int]
_UNSENDABLE = re.compile("[\\x85\\u2028\\u2029\\ud800-\\udfff]")


class EventRole(enum.Enum):
    """What an event does in its stream. A block is Anthropic's content block, or a Responses item."""

    IDLE = enum.auto()  # It opens the stream or keeps it alive, and says nothing.
    OPENS_TEXT = enum.auto()  # It opens a block or a part whose text may yet turn out to be a call.
    OPENS_BLOCK = enum.auto()
    OTHER = enum.auto()
    ENDS = enum.auto()  # It holds the finish reason, the last usage or an error.


class CallFragment(NamedTuple):
    """What one event says of one call. With no key, it is a whole call of its own."""

    key: object
    id: Any = None
    name: Any = None
    fragment: Any = None
    whole: Any = None
    is_servers: bool = False  # The server runs it, though its arguments come as a call's do.


class FinalTurn(NamedTuple):
    """The turn as the client gets it."""

    message: Message
    is_cut: bool  # The upstream's own finish reason stands, whatever calls there are.
    usage: Json  # Of all tries, if there were several.

    def reason(self, given: Any, with_calls: str, without_calls: str) -> Any:
        """The finish reason for the client, given the upstream's and the API's two usual words."""
        if self.is_cut:
            return given
        return with_calls if self.message.calls else without_calls if given == with_calls else given


class Protocol(abc.ABC):
    """One API as the gateway serves it. A `head` is what a response says of itself, such as its id and its model."""

    codec: ClassVar[Codec]
    content_type: ClassVar[bytes] = b"text/event-stream"
    in_lines: ClassVar[bool] = False  # It streams NDJSON, and does so unless it is told not to.
    has_blocks: ClassVar[bool] = True
    can_emulate: ClassVar[bool] = False  # `emulate` applies to it.
    can_constrain: ClassVar[bool] = False  # A last try can be held to a tool's schema, with `constrained`.
    stores_responses: ClassVar[bool] = False  # A later request may go on from a response's id.
    adds_version: ClassVar[bool] = False  # Its clients add /v1 to any base URL.
    key_header: ClassVar[str] = ""  # Where its clients send their key, if not as a bearer token.
    format_paths: ClassVar[tuple[tuple[str, ...], ...]]  # Where a request asks for an answer in JSON.

    # Requests.

    def why_left_alone(self, request: Json) -> str | None:
        """Why the answer must stay as it is, if the server keeps it or gives several."""
        return None

    def tools_in(self, request: Json) -> list[Any]:
        return as_list(request.get("tools"))

    def history_in(self, request: Json) -> list[Json]:
        given = request.get(self.codec.rules.messages_key)
        return self.codec.encode(Message("user", (Text(given),))) if isinstance(given, str) else as_list(given)

    def with_history(self, request: Json, history: list[Json]) -> Json:
        return request | {self.codec.rules.messages_key: history}

    def wants_stream(self, request: Json) -> bool:
        return self.in_lines if request.get("stream") is None else bool(request["stream"])

    def request_rules_of(self, request: Json) -> RequestRules:
        """Reads `tool_choice`, `parallel_tool_calls` and the format that the answer must have."""
        given = request.get("tool_choice")
        choice = {"type": given} if given in ("none", "required") else as_dict(given)
        choice = choice | as_dict(choice.get("allowed_tools"))
        kind, is_named = choice.get("type") or "auto", bool(_name_in(choice))
        listed = as_list(choice.get("tools")) if kind == "allowed_tools" else [choice]
        allowed = None if kind in ("auto", "any", "required") else frozenset(filter(None, map(_name_in, listed)))
        needs_call = is_named or kind in ("any", "required") or choice.get("mode") == "required"
        one_call = request.get("parallel_tool_calls") is False or choice.get("disable_parallel_tool_use") is True
        return RequestRules(allowed, needs_call, one_call, any(_asks_for_json(request, it) for it in self.format_paths))

    def with_prompt(self, request: Json, prompt: str) -> Json:
        """Adds text to the end of the system prompt. That becomes one message, the first, as many templates demand."""
        history, roles = self.history_in(request), ("system", "developer")
        said = [text_of(it.get("content")) for it in history if as_dict(it).get("role") in roles]
        others = [it for it in history if as_dict(it).get("role") not in roles]
        whole = "\n\n".join(filter(None, (*said, prompt)))
        return self.with_history(request, [{"role": "system", "content": whole}, *others] if whole else others)

    # Whole responses.

    def error_body(self, status: int, message: str) -> Json:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        code = "invalid_tool_call" if status == 422 else None
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def usage_in(self, holder: Json) -> Json:
        """The token counts in a response or an event."""
        return as_dict(holder.get("usage"))

    @abc.abstractmethod
    def new_head(self, model: Any) -> Json: ...

    @abc.abstractmethod
    def whole(self, response: Json, final: FinalTurn) -> Json:
        """The response, or a new head, with that turn in it."""

    # Reading events.

    @abc.abstractmethod
    def role_of(self, event: Json) -> EventRole: ...

    @abc.abstractmethod
    def head_in(self, event: Json) -> Json | None: ...

    @abc.abstractmethod
    def pieces_in(self, event: Json) -> list[CallFragment]:
        """What the event says of each call."""

    def block_of(self, event: Json) -> object:
        """The key of the block that the event belongs to, or None."""
        return None

    # Editing them. None means that nothing is left of the event.

    @abc.abstractmethod
    def with_texts(self, event: Json, change: TextEdit) -> Json | None:
        """The event with each piece of the answer's text changed, and each copy of a text that came before."""

    def without_calls(self, event: Json) -> Json | None:
        return None

    def without_ending(self, event: Json) -> Json | None:
        """What is left of a last event once its finish reason and usage are taken out."""
        return None

    @abc.abstractmethod
    def with_ending(self, event: Json, final: FinalTurn) -> Json:
        """A last event, with the finish reason and the usage of the turn that the client gets."""

    def fitted(self, event: Json, number: Numbering, head: Json, previous: Json) -> Json:
        """The event with the indexes and ids that follow from what the client has had."""
        return event

    # New ones. A `key` stands for an index until the event is fitted.

    def opening(self, head: Json) -> list[Json]:
        return []

    @abc.abstractmethod
    def events_for(self, part: Text | CallPart, key: object, head: Json) -> list[Json]:
        """The events that stream one whole text or call."""

    def end_of_block(self, last: Json) -> list[Json]:
        """What a client needs if a block is broken off after that event."""
        return []

    @abc.abstractmethod
    def closing(self, head: Json) -> list[Any]: ...

    @abc.abstractmethod
    def keep_alive(self, head: Json, previous: Json) -> Json: ...

    def failure(self, body: Json, head: Json) -> list[Json]:
        """An error's body as the end of a stream that has begun."""
        return [body]

    def as_error(self, status: int, body: Json) -> Json:
        """The upstream's own body, if that is an error in this API's shape."""
        own = self.error_body(status, error_in(body) or f"The upstream answered with status {status}.")
        return own | {"error": body["error"]} if type(body.get("error")) is type(own["error"]) else own

    def frame(self, event: Any) -> bytes:
        if event is DONE:
            return b"data: [DONE]\n\n"
        name = f"event: {jsondata.dumps(event['type'])[1:-1]}\n" if self.has_blocks and "type" in event else ""
        return as_bytes(event) + b"\n" if self.in_lines else f"{name}data: ".encode() + as_bytes(event) + b"\n\n"


def as_bytes(value: Any) -> bytes:
    """The value as JSON, with escapes for what UTF-8 cannot carry, and for what httpx takes for a line break."""
    return _UNSENDABLE.sub(lambda it: f"\\u{ord(it[0]):04x}", jsondata.dumps(value)).encode()


def without_tools(request: Json) -> Json:
    return without(request, "tools", "tool_choice", "parallel_tool_calls")


def with_changed(holder: Json, key: str, change: TextEdit) -> Json:
    return holder | {key: change(holder[key])} if isinstance(holder.get(key), str) else holder


def _name_in(choice: Any) -> str:
    fields = as_dict(choice)
    return as_text(fields.get("name") or as_dict(fields.get(as_text(fields.get("type")))).get("name"))


def _asks_for_json(value: Any, path: tuple[str, ...]) -> bool:
    for key in path:
        value = as_dict(value).get(key)
    return bool(value) and as_dict(value).get("type") != "text"


# Cuts a streamed body into its events, and keeps the bytes of each.


# A blank line; or, from a server that leaves those out, the end of a value before the next.
_EVENT_END = re.compile(rb"(?:\r\n|\n|\r(?!\n)){2}|\}\r?\n(?=data: ?[{\[]|event:[^\n]{0,200}\ndata:)")
_LINE_END = re.compile(rb"\n")
_USUAL_EVENT = re.compile(rb"(?:event: (?!error)[\w.]+\n)?data: (\{.*\})\n\n")
_USUAL_LINE = re.compile(rb"(\{.*\})\n")
_LONGEST_END = 256
BLANK = b"\xef\xbb\xbf \t\r\n"  # With the byte-order mark.


class Packet(NamedTuple):
    raw: bytes
    values: list[Any]  # Nearly always one. A comment has none.


def is_sse(start: bytes, content_type: bytes) -> bool:
    """Whether the body is SSE. Its first bytes decide, since servers mislabel it."""
    frame = frame_of(start.lstrip(BLANK)[:200].decode(errors="replace"))
    return b"event-stream" in content_type if frame is Frame.TEXT else frame not in (Frame.JSON, Frame.NDJSON)


class Packets:
    def __init__(self, in_lines: bool) -> None:
        self._end, self._usual = (_LINE_END, _USUAL_LINE) if in_lines else (_EVENT_END, _USUAL_EVENT)
        self._framing = Framing()
        self.waiting = bytearray()

    def feed(self, data: bytes) -> list[Packet]:
        """No data is the end of the body."""
        waiting, packets, start = self.waiting, [], 0
        while not waiting and (usual := self._usual.match(data, start)):  # Nearly all are so, and need no more work.
            if isinstance(value := load_event(usual[1].decode("utf-8", "surrogateescape")), Unreadable):
                break
            packets.append(Packet(usual[0], [value]))
            if (start := usual.end()) == len(data):
                return packets
        searched = max(0, len(waiting) - _LONGEST_END)
        waiting += data[start:]
        ends, start = [end.end() for end in self._end.finditer(waiting, searched)] if data else [len(waiting)], 0
        for end in filter(None, ends):
            raw, start = bytes(waiting[start:end]), end
            packets.append(Packet(raw, self._framing.values_in(raw)))
        del waiting[:start]
        return packets
