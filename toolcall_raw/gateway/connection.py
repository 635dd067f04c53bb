"""`Connection`: the two ends of one exchange. It reads each of the upstream's answers, and writes the client's
response.

Only the first answer can reach the client as it streams, and only as far as its `Queue` lets events go. While the rest
waits, the client gets keep-alives.
"""

from __future__ import annotations

import contextlib
import json
import re
import time

from ..model.jsondata import as_dict
from ..model.values import Json, ToolcallError
from ..turns.request_history import RequestHistory
from ..turns.stream import WatchedStream
from ..turns.toolbox import parser_of
from ..wire.bodies import chunks_as_recorded
from ..wire.codec import Shape
from ..wire.codecs import identify
from ..wire.decoder import decode_output
from ..wire.fields import error_in, refused_call
from ..wire.framing import load_event
from ..wire.serving.protocol import BLANK, Protocol, as_bytes, is_sse
from .client_tools import CompiledTools
from .editing import Editor, UpstreamAnswer, rest_of
from .queue import Queue
from .steps import Begin, Headers, Send, Step, Steps

KEEP_ALIVE_SECONDS = 1.0
MOST_GATHERED = 64 * 2**20
OF_THE_BODY = (b"content-length", b"content-encoding", b"transfer-encoding")
_LIGHT = 4096
_BRACKET = re.compile(rb"[<(]|u003c")


class TooLarge(Exception):
    """More of one answer has had to wait than we gather."""


def is_heavy(data: bytes) -> bool:
    """Whether it may take more than a few milliseconds to read. Each tag or call in a text takes its time."""
    return len(data) > _LIGHT or len(_BRACKET.findall(data)) > _LIGHT // 64


class Connection:
    def __init__(self, protocol: Protocol, request: Json, compiled: CompiledTools, records: bool) -> None:
        self._protocol = protocol
        self._model = request.get("model")
        self._compiled = compiled
        self._parser = parser_of(compiled.box)
        self._earlier = RequestHistory([], self._parser)
        self._records = records
        # The first try, if it was streamed. Only its events go out as they come.
        self._live: UpstreamAnswer | None = None
        self._last_write = 0.0
        self.wants_stream = protocol.wants_stream(request)
        self.is_streaming = False  # The client's stream has begun.

    def new_head(self) -> Json:
        return self._protocol.new_head(self._model)

    # From the upstream.

    def ask(self, request: Json | None, history: list[Json], is_first: bool) -> Steps[UpstreamAnswer]:
        """Sends a request upstream, and reads the whole answer. With None, the client's own body is sent unchanged.

        `history` has the request's messages, by which a copied call is known.
        """
        self._earlier = RequestHistory(history, self._parser)
        answer = UpstreamAnswer(*(yield Send(None if request is None else json.dumps(request).encode())))
        start = yield from self._gather(to_the_end=False)
        if answer.status == 200 and self._is_stream(start, answer.headers):
            yield from self._read_stream(answer, start, is_first)
        else:
            answer.body = yield from self._gather(to_the_end=True, start=start)
            if self._compiled.may_be_slow or is_heavy(answer.body):
                yield Step.HEAVY
            self._read_whole(answer)
        return answer

    def _is_stream(self, start: bytes, headers: Headers) -> bool:
        if self._protocol.in_lines:
            return self.wants_stream and start.lstrip(BLANK).startswith(b'{"')
        content_type = b"".join([value for name, value in headers if name.lower() == b"content-type"])
        return bool(start.strip(BLANK)) and is_sse(start, content_type)

    def _gather(self, to_the_end: bool, start: bytes = b"") -> Steps[bytes]:
        """Reads the body, or only enough of its start to tell whether it is a stream."""
        body, visible = bytearray(start), 0
        while (to_the_end or visible < 2) and (piece := (yield from self._next_piece())):
            body += piece
            visible += 0 if to_the_end else len(piece.strip(BLANK))
            if len(body) > MOST_GATHERED:
                raise TooLarge
        return bytes(body)

    def _next_piece(self) -> Steps[bytes]:
        """Reads the upstream's next bytes. A client that has heard nothing for a while first gets a keep-alive."""
        if self._live and self._live.queue and time.monotonic() - self._last_write >= KEEP_ALIVE_SECONDS:
            opening = self._live.queue.release(at_once=True)
            yield from self.write(self._live, opening + self.keep_alive())
        piece: bytes = yield Step.READ
        return piece

    def _read_whole(self, answer: UpstreamAnswer) -> None:
        response = as_dict(load_event(answer.body.decode("utf-8-sig", "surrogateescape")))
        answer.response = answer.recorded = response
        codec, shape = identify(response)
        is_own = codec is self._protocol.codec or (shape is Shape.PLAIN and not error_in(response))
        if (answer.status == 200 and is_own) or refused_call(response, answer.status) is not None:
            with contextlib.suppress(ToolcallError):
                message = decode_output(response, api=self._protocol.codec.name)
                answer.parsed = self._parser.read(message, earlier=self._earlier.copies)

    def _read_stream(self, answer: UpstreamAnswer, piece: bytes, is_first: bool) -> Steps[None]:
        stream = WatchedStream(self._parser, self._earlier, self._protocol.codec)
        queue = answer.queue = Queue(self._protocol, stream, self._compiled.is_compiled, self.new_head())
        if is_first:
            self._live, self._last_write = answer, time.monotonic()
        recorded = bytearray()
        while piece:
            if is_heavy(piece):
                yield Step.HEAVY
            queue.feed(piece)
            recorded += piece if self._records and len(recorded) < MOST_GATHERED else b""
            if queue.size > MOST_GATHERED:
                raise TooLarge
            if is_first and (released := queue.release()):
                yield from self.write(answer, released)
            try:
                piece = yield from self._next_piece()
            except Exception as error:  # What has come so far still reaches the client, before the error does.
                answer.broke_off, piece = error, b""
        if self._compiled.may_be_slow or stream.size > _LIGHT or queue.size > 16 * _LIGHT or recorded:
            yield Step.HEAVY
        if not answer.broke_off:
            queue.feed(b"")
        answer.parsed, answer.recorded = queue.close(), recorded and chunks_as_recorded([recorded])

    # To the client.

    def write(self, source: UpstreamAnswer, events: bytes) -> Steps[None]:
        """Sends events to the client. If its stream has not begun, it begins with the `source`'s headers."""
        if not self.is_streaming:
            self.is_streaming = True
            yield Begin(200, _headers(source, {} if source.queue else {b"content-type": self._protocol.content_type}))
        self._last_write = time.monotonic()
        if events:
            yield events

    def write_whole(self, source: UpstreamAnswer, status: int, body: bytes) -> Steps[None]:
        own = {b"content-type": b"application/json"} if status != source.status else {}
        own |= {b"x-should-retry": b"false"} if own and status != 200 else {}
        yield Begin(status, _headers(source, own | {b"content-length": b"%d" % len(body)}))
        yield body

    def fail(self, source: UpstreamAnswer, status: int, body: Json) -> Steps[None]:
        """Sends the client an error in the API's shape. A stream that has begun first gets the rest of its text."""
        if not self.is_streaming:
            yield from self.write_whole(source, status, as_bytes(body))
        else:
            yield self._failure(body, with_text=True)

    def keep_alive(self) -> bytes:
        queue = self._live.queue if self._live else None
        return self._protocol.frame(self._protocol.keep_alive(queue.head, queue.last_event())) if queue else b""

    def failure(self, status: int, message: str) -> bytes:
        return self._failure(self._protocol.error_body(status, message), with_text=False)

    def _failure(self, body: Json, with_text: bool) -> bytes:
        queue = self._live.queue if self._live else None
        head = queue.head if queue else self.new_head()
        editor = Editor(self._protocol, head, queue)
        rest = rest_of(self._live, editor) if with_text and self._live and self._live.parsed else []
        return editor.write(rest + editor.new(self._protocol.failure(body, head)))


def _headers(source: UpstreamAnswer, own: dict[bytes, bytes]) -> Headers:
    return [*(it for it in source.headers if it[0].lower() not in (*OF_THE_BODY, *own)), *own.items()]
