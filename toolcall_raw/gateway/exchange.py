"""The gateway's core: one request of a client, through all its tries. It does no I/O, but asks its driver for it."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Generator, Iterable
from typing import Any, NamedTuple

from ..history.show import escape
from ..model import exact
from ..model.errors import ToolcallError
from ..model.events import Event, TextDelta
from ..model.message import CallPart, End
from ..model.names import new_id
from ..model.plain import as_dict, shorten
from ..model.values import Json
from ..turns.doubt import Doubt, is_surely_meant, unless_repeated
from ..turns.reader import Reading
from ..turns.stream import Stream, feed_framed
from ..turns.toolbox import reader_of
from ..turns.turn import Turn, reading_of
from ..wire import codecs
from ..wire.decoder import decode_output
from ..wire.fields import error_in
from ..wire.framing import Framing, load
from ..wire.recording import chunks_as_recorded
from ..wire.requests import recorded_request
from ..wire.serving.chat import ChatRelay, constrained
from ..wire.serving.messages import MessagesRelay
from ..wire.serving.relay import Final, Relay
from ..wire.serving.responses import ResponsesRelay
from . import asking
from .offer import Offer, offer_of
from .verdict import Verdict

logger = logging.getLogger("toolcall_raw.gateway")
RELAYS: dict[str, type[Relay]] = {
    "/chat/completions": ChatRelay,
    "/responses": ResponsesRelay,
    "/v1/messages": MessagesRelay,
}
KEEP_ALIVE_SECONDS = 1.0


class Settings(NamedTuple):
    retries: int
    emulate: bool
    guess: frozenset[str]
    records: bool


class Send(NamedTuple):
    """Send this body, or the client's own. The driver answers with the status, and whether the response is JSON."""

    body: bytes | None


class Record(NamedTuple):
    line: Json


class Begin(NamedTuple):
    """Begin the client's response, with the upstream's headers. `bytes` follow."""

    status: int


READ = "read"  # The driver answers with the upstream's next bytes, and with none at their end.
Steps = Generator[Send | Record | Begin | bytes | str, Any, None]


def relay_for(path: str) -> type[Relay] | None:
    return next((relay for end, relay in RELAYS.items() if path.rstrip("/").endswith(end)), None)


def exchange_for(path: str, body: bytes, settings: Settings) -> Exchange | None:
    """None for a request that goes to the upstream and back untouched."""
    try:
        request, relay = as_dict(json.loads(body)), relay_for(path)
    except (ValueError, RecursionError):
        return None
    if relay is None or relay.is_left_alone(request) or not (tools := relay.tools_in(request)):
        return None
    try:
        offer = offer_of(tools, settings.guess, not relay.forbids_calls(request))
        if isinstance(offer, str):
            raise ToolcallError(offer)
        return Exchange(path, request, relay(), offer, settings) if offer.tools else None
    except (ToolcallError, ValueError, RecursionError) as error:
        logger.warning("%s", escape(f"{path}: passed on untouched: {error}"))
        return None


class _Try(NamedTuple):
    """One answer of the upstream."""

    status: int
    body: bytes = b""  # Unless it was streamed.
    reading: Reading | None = None
    text: str = ""  # What the scanner has let go, and the client does not have yet.


class Exchange:
    def __init__(self, path: str, request: Json, relay: Relay, offer: Offer, settings: Settings) -> None:
        self._path = path
        self._relay = relay
        self._offer = offer
        self._reader = reader_of(offer.box)
        self._results = self._reader.results_in(asking.history_in(request, relay.codec))
        self._settings = settings
        self._is_emulated = settings.emulate and isinstance(relay, ChatRelay)
        self._codec = codecs.TEXT if self._is_emulated else relay.codec
        box = None if relay.forbids_calls(request) else offer.box
        self._request = asking.emulated(request, box) if self._is_emulated else request
        self._id, self._round = new_id(), 0
        self._notes: list[str] = []
        self._is_streamed = False
        self._held: list[Json] | None = []  # The stream's opening. Until it is sent, an error can have its own status.
        self._last_write = time.monotonic()

    def steps(self) -> Steps:
        request, doubt, doubted, meant = self._request, Doubt(), None, True
        answer = yield from self._ask(request, is_own=not self._is_emulated)
        for tries_left in range(self._settings.retries, -1, -1):
            if answer.reading is None or answer.reading.message.ending.end is End.FAILURE:
                yield from self._pass_failure(answer)
                break
            verdict = Verdict(self._in_context(answer.reading), self._offer, self._relay.codec)
            if stands := doubt.settle(verdict.reading, bool(tries_left) and verdict.may_ask_again):
                answer, verdict = doubted or answer, Verdict(stands, self._offer, self._relay.codec)
            doubted = answer if doubt.open else None
            meant &= all(map(is_surely_meant, verdict.reading.judged))
            if not verdict.invalid or verdict.is_cut:
                yield from self._answer(answer, verdict)
                break
            first = verdict.invalid[0]
            if not (tries_left and verdict.may_ask_again):
                self._notes.append(f"refused {first.name or 'a call'} ({first.reason})")
                yield from self._fail(422, f"The model made no valid tool call in {self._round} tries. {first.error}")
                break
            self._notes.append(f"asked again for {first.name or 'a call'} ({first.reason})")
            self._relay.next_try()
            request = asking.again(request, Turn(verdict.reading), self._codec)
            answer = yield from (self._ask_last(request, verdict) if tries_left == 1 and meant else self._ask(request))
        if self._notes:
            logger.info("%s", escape(f"{self._path}: {shorten('; '.join(self._notes), 1000)}"))

    @property
    def is_streaming(self) -> bool:
        """Whether the client's stream has begun."""
        return self._held is None

    def keep_alive(self) -> bytes:
        """For a driver to send while the upstream is silent."""
        return self._relay.frame(self._relay.keep_alive())

    def failure(self, status: int, message: str) -> bytes:
        """For a driver to send where the upstream breaks off a stream."""
        return self._relay.frame(self._relay.failure(status, message))

    # Asking.

    def _ask(self, request: Json, is_own: bool = False) -> Generator[Any, Any, _Try]:
        status, is_json = yield Send(None if is_own else json.dumps(request).encode())
        self._round += 1
        if status == 200 and request.get("stream") and not is_json:
            self._is_streamed |= self._round == 1
            return (yield from self._read_stream(request))
        pieces = []
        while piece := (yield READ):
            pieces.append(piece)
        body = b"".join(pieces)
        response = as_dict(load(body.decode("utf-8-sig", "surrogateescape"))) if status == 200 else {}
        try:
            reading = self._reader.read(decode_output(response), results=self._results)
        except ToolcallError:
            return _Try(status, body)
        yield from self._record(request, response)
        self._relay.note_whole(response)
        is_own_form = reading.message.api == self._relay.codec.name
        return _Try(status, body, reading if is_own_form else None)

    def _read_stream(self, request: Json) -> Generator[Any, Any, _Try]:
        relay, stream, framing = self._relay, Stream(self._reader, False, self._results, verbatim=True), Framing()
        is_live, kept, pieces = self._round == 1, list[str](), list[bytes]()
        while True:
            piece, events, is_news = (yield READ), [], False
            pieces += [piece] * self._settings.records
            for value in framing.feed(piece) if piece else framing.close():
                text = _text_of(feed_framed(stream, value))
                if type(value) is dict:
                    only_opens = relay.note(value)
                    passed = relay.pass_on(value, text) if is_live else []
                    events += passed
                    is_news |= bool(passed and (text or not only_opens))
                kept += [text] * (not is_live)
            if (
                not is_news
                and time.monotonic() - self._last_write >= KEEP_ALIVE_SECONDS
                and (self._held != [] or events)
            ):
                events, is_news = events + relay.keep_alive(), self._is_streamed
            if is_news:
                yield from self._send(events)
            elif self._held is not None:
                self._held += events
            if not piece:
                break
        kept.append(_text_of(stream.flush()))
        yield from self._record(request, pieces and chunks_as_recorded(pieces))
        return _Try(200, b"", reading_of(stream.close()), "".join(kept))

    def _ask_last(self, request: Json, verdict: Verdict) -> Generator[Any, Any, _Try]:
        """Where the turn was one call to a known tool, the answer is held to that tool's schema."""
        tool = self._offer.tools.get(verdict.invalid[0].name) if len(verdict.reading.judged) == 1 else None
        may_constrain = tool and tool.custom_format is None and isinstance(self._relay, ChatRelay)
        if not (tool and may_constrain and (strict := constrained(request, tool))):
            return (yield from self._ask(request))
        answer = yield from self._ask(strict)
        if answer.reading is None:  # The upstream does not take that.
            self._round -= 1
            return (yield from self._ask(request))
        self._notes.append("constrained by its schema")
        message = answer.reading.message
        if (
            message.calls
            or not message.text.lstrip().startswith("{")
            or any(
                it.verdict.name != tool.name and it.verdict.name in self._offer.tools for it in answer.reading.judged
            )
        ):
            return answer
        call = CallPart(tool.name, message.text)
        return answer._replace(reading=self._reader.read(message._replace(parts=(call,))), text="")

    def _in_context(self, reading: Reading) -> Reading:
        if not any(it.fault and it.fault.reason == "in_result" for it in reading.judged):
            return reading
        done = asking.just_succeeded(self._request, self._codec, self._offer.box)
        return unless_repeated(reading, self._reader, done)

    def _record(self, request: Json, response: Any) -> Steps:
        """Only the messages and the compiled tools are kept, since other fields may hold credentials."""
        if self._settings.records:
            codec = self._relay.codec
            kept = recorded_request(codec, asking.history_in(request, codec), self._offer.tools.values())
            kept |= {key: request[key] for key in ("model", "system", "instructions") if key in request}
            yield Record({"request": kept, "response": response, "run": {"id": self._id, "round": self._round}})

    # Answering.

    def _answer(self, answer: _Try, verdict: Verdict) -> Steps:
        self._notes += (changes := verdict.changes())
        if not (self._is_streamed or changes or self._round > 1):
            yield from (Begin(200), answer.body)
            return
        message, text = verdict.message(), answer.text
        if answer.body and (verdict.reading.rewritten or self._is_streamed):
            text = self._without_calls(verdict.reading.message.text)
        if self._is_streamed:
            text = "" if self._round > 1 and message.calls else text
            yield from self._send(self._relay.finish(Final(message, text, verdict.is_cut)), self._relay.last_line)
        elif not answer.body:
            yield from self._fail(502, "The upstream streamed an answer that was not asked for as a stream.")
        else:
            message = message.with_text(text) if verdict.reading.rewritten else message
            mended = self._relay.whole(
                load(answer.body.decode("utf-8-sig", "surrogateescape")), Final(message, "", verdict.is_cut)
            )
            yield from (Begin(200), exact.escape_surrogates(exact.dumps(mended)).encode())

    def _without_calls(self, text: str) -> str:
        stream = Stream(self._reader, False, verbatim=True)
        return _text_of([*stream.feed(text), *stream.flush()])

    def _pass_failure(self, answer: _Try) -> Steps:
        if not self._is_streamed or (self._held is not None and answer.status != 200):
            yield from (Begin(answer.status), answer.body)
            return
        ending = answer.reading.message.ending if answer.reading else None
        cause = (
            ending.error or ending.reason if ending else error_in(as_dict(load(answer.body.decode(errors="replace"))))
        )
        yield from self._send(self._relay.failure(502, cause or f"The upstream answered with status {answer.status}."))

    def _fail(self, status: int, message: str) -> Steps:
        if self.is_streaming:
            yield from self._send(self._relay.failure(status, message))
        else:
            yield from (Begin(status), json.dumps(self._relay.error_body(status, message)).encode())

    def _send(self, events: list[Json], end: bytes = b"") -> Steps:
        if self._held is not None:
            events, self._held = self._held + events, None
            yield Begin(200)
        self._last_write = time.monotonic()
        yield self._relay.frame(events) + end


def _text_of(events: Iterable[Event]) -> str:
    return "".join([event.text for event in events if type(event) is TextDelta])
