"""`Relay`: one response on its way from an upstream to a client. Each protocol has a subclass."""

from __future__ import annotations

import abc
import json
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

from ...model.message import Message
from ...model.plain import as_dict, as_list, sendable
from ...model.values import Json
from ..codec import Codec


class Final(NamedTuple):
    """The turn as the client gets it."""

    message: Message
    text: str  # In a stream, what is still to be sent.
    is_cut: bool  # The upstream's own finish reason stands, whatever calls there are.


def add_counts(total: Any, more: Any) -> Any:
    if isinstance(total, dict) and isinstance(more, dict):
        return {key: add_counts(total.get(key), more.get(key)) for key in total | more}
    return total + more if type(total) is int and type(more) is int else total if more is None else more


class Relay(abc.ABC):
    """Calls, the finish reason and the usage are held back. In the first try, all else is passed on as it comes."""

    codec: ClassVar[Codec]
    names_events: ClassVar[bool] = True
    last_line: ClassVar[bytes] = b""

    def __init__(self) -> None:
        self.usage: Any = None  # Of this try.
        self._earlier_usage: Any = None

    @staticmethod
    def is_left_alone(request: Json) -> bool:
        """Whether the answer must stay as it is, since the server keeps it or has several."""
        return False

    @staticmethod
    def tools_in(request: Json) -> list[Any]:
        return as_list(request.get("tools"))

    @staticmethod
    def forbids_calls(request: Json) -> bool:
        return "none" in (request.get("tool_choice"), as_dict(request.get("tool_choice")).get("type"))

    @staticmethod
    def error_body(status: int, message: str) -> Json:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        return {
            "error": {
                "message": message,
                "type": kind,
                "param": None,
                "code": "invalid_tool_call" if status == 422 else None,
            }
        }

    def next_try(self) -> None:
        self._earlier_usage, self.usage = self.total_usage, None

    @property
    def total_usage(self) -> Any:
        return add_counts(self._earlier_usage, self.usage)

    def note_whole(self, response: Json) -> None:
        self.usage = response.get("usage")

    def _with_usage(self, holder: Json) -> Json:
        return holder | {"usage": self.total_usage} if self.total_usage else holder

    def _written(self, message: Message) -> list[Json]:
        return [sendable(it) for it in self.codec.encode(message)]

    def _calls(self, final: Final) -> list[Json]:
        return self._written(Message("assistant", tuple(final.message.calls))) if final.message.calls else []

    def frame(self, events: Iterable[Json]) -> bytes:
        if self.names_events:
            return "".join(
                [f"event: {json.dumps(it.get('type'))[1:-1]}\ndata: {json.dumps(it)}\n\n" for it in events]
            ).encode()
        return "".join([f"data: {json.dumps(it)}\n\n" for it in events]).encode()

    @abc.abstractmethod
    def whole(self, response: Json, final: Final) -> Json: ...

    @abc.abstractmethod
    def note(self, event: Json) -> bool:
        """Keep what an event of any try says of the end. Returns whether the event only opens the response."""

    @abc.abstractmethod
    def pass_on(self, event: Json, text: str) -> list[Json]:
        """`text` is what the scanner has let go with this event."""

    @abc.abstractmethod
    def finish(self, final: Final) -> list[Json]: ...

    @abc.abstractmethod
    def keep_alive(self) -> list[Json]: ...

    def failure(self, status: int, message: str) -> list[Json]:
        return [self.error_body(status, message)]
