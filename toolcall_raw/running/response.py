"""`Response`: reads what `chat` gave in one round into events and a `ParsedOutput`.

That may be a whole output, a stream, or an exception. Some servers answer with an error when their own parser refuses a
call, and the SDK then raises. That is an attempt too, so it is read out of the exception.
"""

from __future__ import annotations

import contextlib
import functools
import io
import urllib.error
from collections.abc import Callable, Iterable
from typing import Any

from ..model.events import CallProgress, Event, TextDelta
from ..model.jsondata import as_dict
from ..model.values import Json
from ..turns.parser import ParsedOutput
from ..turns.request_history import RequestHistory
from ..turns.stream import PreviewedStream, read_output
from ..turns.toolbox import parser_of
from ..wire.bodies import BodyOrText, as_recorded, chunks_as_recorded
from ..wire.decoder import decode_output
from ..wire.fields import refused_call
from ..wire.framing import load_event
from ..wire.requests import api_at
from .options import Options


class Response:
    """It is given a whole output, or chunks and then `end`, or else an exception. Then it has its `parsed`."""

    parsed: ParsedOutput

    def __init__(
        self,
        options: Options,
        earlier: RequestHistory,
        keeps_id: Callable[[str], bool],
        *,
        shows_text: bool,
        shows_previews: bool,
    ) -> None:
        self._options = options
        self._earlier = earlier
        self._shows_text = shows_text
        self._shows_previews = shows_previews
        self._parser = parser_of(options.box)
        self._keeps_id = keeps_id
        self._body_or_text = BodyOrText()
        self._chunks: list[Any] = []
        self._whole: Any = None

    @functools.cached_property
    def _stream(self) -> PreviewedStream:
        return PreviewedStream(self._parser, self._options.in_reasoning, self._earlier, self._keeps_id)

    def read_whole(self, output: Any) -> None:
        options, self._whole = self._options, output
        self.parsed = read_output(self._parser, output, options.finish_reason, options.in_reasoning, self._earlier)

    @property
    def is_past_a_limit(self) -> bool:
        return self._stream.is_past_a_limit

    def feed(self, item: Any) -> list[Event | CallProgress]:
        return self._for_display(self._feed(self._body_or_text.feed(item)))

    def end(self) -> list[Event | CallProgress]:
        events = self._for_display([*self._feed(self._body_or_text.close()), *self._stream.flush()])
        self.parsed = self._stream.parse(self._options.finish_reason)
        return events

    def read_refusal(self, error: Exception, usual_api: str) -> bool:
        """Whether this is an SDK's exception for a call that the server refused. That call is then the turn."""
        if refusal := refusal_in_exception(error):
            self._whole, api = refusal
            message = decode_output(self._whole, api=api or usual_api)
            self.parsed = self._parser.read(message, earlier=self._earlier.copies)
        return refusal is not None

    def as_recorded(self) -> Any:
        return chunks_as_recorded(self._chunks) if self._whole is None else as_recorded(self._whole)

    def _feed(self, chunks: list[Any]) -> list[Event]:
        self._chunks += chunks if self._options.record else ()
        return [event for chunk in chunks for event in self._stream.feed(chunk)]

    def _for_display(self, events: Iterable[Event]) -> list[Event | CallProgress]:
        shown = (event for event in events if self._shows_text or type(event) is not TextDelta)
        return [*shown, *(self._stream.progress() if self._shows_previews else ())]


# Finds a server's refusal of a call in the exception that an SDK or an HTTP client raised for it.


def refusal_in_exception(error: Any) -> tuple[Json, str | None] | None:
    """If the exception is a server's refusal of a call, gives the error's body and the API, where it tells.

    Else None.
    """
    body = getattr(error, "body", None) or getattr(error, "error", None)  # The vendors' SDKs, and Ollama's.
    url = getattr(error, "url", "")
    with contextlib.suppress(Exception):  # A client may raise for a request that is unset or a body that is unread.
        url = url or error.request.url
    with contextlib.suppress(Exception):
        body = body or load_event(_text_of(error))
    status = getattr(getattr(error, "response", error), "status_code", None) or getattr(error, "status", None)
    # In mid-stream, OpenAI's SDK gives no status, Anthropic's 200 and Ollama's -1.
    if refused_call(body, status if isinstance(status, int) and status >= 400 else 500) is None:
        return None
    api = "ollama" if type(error).__module__.startswith("ollama") else api_at(str(url).partition("?")[0])
    return {"error": as_dict(body).get("error", body)}, api


def _text_of(error: Any) -> str:
    if not isinstance(error, urllib.error.HTTPError):
        return str(error.response.text)
    body = error.fp.read()
    # urllib's body can be read only once, so the app gets a copy in its place.
    urllib.error.HTTPError.__init__(error, error.url, error.code, error.msg, error.headers, io.BytesIO(body))
    return body.decode()
