"""`Stream`: chunks in, events for a UI out, and a `Turn` at the end."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

from .attempt import Fault
from .errors import ResponseError, UsageError
from .events import Event, ReasoningDelta
from .pipeline import Pipeline, is_cut
from .plain import dump_model, pair_surrogates, shorten
from .repair.document import preview
from .scan.output import Events
from .scan.scanner import Scanned, Scanner
from .turn import Turn
from .values import Json
from .wire import formats
from .wire.base import Assembler, Format, Reading
from .wire.fields import error_message
from .wire.framing import Framing, Unreadable, to_text
from .wire.openai import rejected_generation

_LOST_CHUNK = Fault("truncated", "a part of the stream that carried it could not be read")


class _Listener:
    """Turns what an assembler reports into events. Content goes through the scanner, so that no marker leaks."""

    def __init__(self, pipeline: Pipeline, in_reasoning: bool) -> None:
        self._pipeline = pipeline
        self._in_reasoning = in_reasoning
        self._high_surrogate = ""
        self.events = Events(pipeline.offered)
        self.scanner: Scanner | None = None

    def on_text(self, text: str) -> None:
        if not text:
            return
        if self.scanner is None:
            self.scanner = self._pipeline.scanner(self._in_reasoning, self.events)
        if self._high_surrogate or not text.isascii():
            text = pair_surrogates(self._high_surrogate + text)
            text, self._high_surrogate = (text[:-1], text[-1]) if "\ud800" <= text[-1] <= "\udbff" else (text, "")
        self.scanner.feed(text)

    def on_reasoning(self, text: str) -> None:
        if text:
            self._in_reasoning = False  # The server splits the reasoning off itself.
            self.events.add(ReasoningDelta, text)

    def on_call(self, name: str, call_id: str | None) -> None:
        self.events.start_call(name, call_id)

    def offers(self, name: str) -> bool:
        return name in (self._pipeline.offered or ())

    def finish(self) -> Scanned | None:
        return self.scanner.close(self._high_surrogate) if self.scanner else None


class Stream:
    """Made by `Toolbox.stream`, for one response. Runnable calls come only from `close`."""

    def __init__(self, pipeline: Pipeline, in_reasoning: bool) -> None:
        self._pipeline = pipeline
        self._in_reasoning = in_reasoning
        self._limit = pipeline.limits.input_chars
        self._listener = _Listener(pipeline, in_reasoning)
        self._events = self._listener.events
        self._framing: Framing | None = None
        self._format: Format = formats.TEXT
        self._assembler: Assembler | None = None
        self._whole: Json | None = None  # The server did not stream after all.
        self._text_size = 0
        self._error: str | None = None
        self._rejected: str | None = None
        self._unreadable = False
        self._lost_chunk = False
        self._too_large = False
        self._ended = False
        self._scanned: Scanned | None = None
        self._turn: Turn | None = None

    def feed(self, chunk: Any) -> list[Event]:
        """Take a chunk dict or SDK object, model text, or any piece of an SSE or NDJSON body."""
        if self._ended:
            raise UsageError("the stream has ended; start another with box.stream()")
        if self._too_large:
            return []
        if type(chunk) is dict:
            self._feed_chunk(chunk)
        elif isinstance(chunk, str):
            self._feed_text(chunk)
        elif isinstance(chunk, (bytes, bytearray, memoryview)):
            self._framing = self._framing or Framing()
            self._feed_values(self._framing.feed(chunk))
        elif isinstance(data := dump_model(chunk), dict):
            self._feed_chunk(data)
        else:
            raise UsageError(f"a chunk is a dict, an SDK object, str or bytes, not {type(chunk).__name__}")
        return self._events.drain() if self._events.pending else []

    def feed_line(self, line: str | bytes) -> list[Event]:
        """Take one line of an SSE or NDJSON body, as `iter_lines()` gives it."""
        text = line if isinstance(line, str) else to_text(line)
        return self.feed(
            text.rstrip("\r\n").encode("utf-8", "surrogatepass" if isinstance(line, str) else "surrogateescape") + b"\n"
        )

    def flush(self) -> list[Event]:
        """End the input, and return the events that were held back in case more came."""
        self._end()
        return self._events.drain()

    def partial(self) -> Json | None:
        """The open call's arguments so far, for display. None if no call is open."""
        arguments = self._assembler.open_arguments() if self._assembler else None
        if arguments is None and self._listener.scanner:
            arguments = self._listener.scanner.preview()
        if isinstance(arguments, str):
            arguments = preview(arguments, self._pipeline.limits.depth) or {}
        return copy.deepcopy(arguments) if isinstance(arguments, dict) else None

    def close(self, finish_reason: str | None = None) -> Turn:
        """End the input and judge the calls. A `finish_reason` is needed only where the chunks carry none."""
        if self._turn is None:
            self._end()
            self._turn = self._judge(finish_reason)
        return self._turn

    def _feed_text(self, text: str) -> None:
        if self._assembler and text:
            raise UsageError("a stream takes either model text or an API's chunks; give SSE lines to feed_line")
        self._text_size += len(text)
        self._too_large = self._text_size > self._limit
        if not self._too_large:
            self._listener.on_text(text)

    def _feed_values(self, values: Iterable[Any]) -> None:
        for value in values:
            if isinstance(value, Unreadable):
                self._unreadable = True
                self._error = self._error or f"a part of the stream is not JSON: {shorten(value.text.strip(), 200)}"
            elif isinstance(value, dict):
                self._lost_chunk |= self._unreadable
                self._feed_chunk(value)
            if self._too_large:
                return
        # Escapes make an event up to six times as long as the text that it carries.
        self._too_large = self._framing is not None and self._framing.size > 6 * self._limit + 4096

    def _feed_chunk(self, chunk: Json) -> None:
        if "error" in chunk or chunk.get("type") == "error":
            self._note_error(chunk)
        assembler = self._assembler or self._choose_assembler(chunk)
        if assembler:
            assembler.feed(chunk)
            if assembler.size > self._limit:
                self._too_large = True

    def _note_error(self, chunk: Json) -> None:
        self._rejected = rejected_generation(chunk)
        if self._rejected is None and (chunk.get("error") or chunk.get("type") == "error"):
            self._error = error_message(chunk.get("error") or chunk)

    def _choose_assembler(self, chunk: Json) -> Assembler | None:
        if found := formats.assembler_for(chunk, self._listener):
            if self._text_size:
                raise UsageError("a stream takes either model text or an API's chunks, not both")
            self._format, self._assembler = found
        elif not chunk.get("error") and (format := formats.find_format(chunk)):
            self._keep_whole(format, chunk)
        elif not (self._error or self._rejected is not None or chunk.get("type") == "ping" or "usage" in chunk):
            self._error = f"a chunk has no known shape: its keys are {shorten(str(list(chunk)), 120)}"
        return self._assembler

    def _keep_whole(self, format: Format, response: Json) -> None:
        try:
            format.read(response)
        except ResponseError as error:
            self._error = f"a chunk is no model output: {error}"
        else:
            self._format, self._whole = format, response

    def _end(self) -> None:
        if not self._ended:
            self._ended = True
            if self._framing and not self._too_large:
                self._feed_values(self._framing.close())
            if not self._too_large:
                self._scanned = self._listener.finish()

    def _response(self, cut_off: bool) -> Json | None:
        return self._assembler.response(cut_off) if self._assembler else self._whole

    def _judge(self, finish_reason: str | None) -> Turn:
        format = self._format
        if self._too_large:
            return self._pipeline.too_large(format.name)
        response = self._response(cut_off=not finish_reason or is_cut(finish_reason))
        reading, scanned = (format.read(response), None) if response else (Reading(None, []), self._scanned)
        if self._rejected is not None:
            reading.rejected = self._rejected
        reading.error = reading.error or self._error
        fault = _LOST_CHUNK if self._lost_chunk else None
        unfinished = self._assembler is not None
        return self._pipeline.read(reading, format.name, finish_reason, self._in_reasoning, unfinished, scanned, fault)


def assembled(stream: Stream) -> tuple[Json | None, str | None]:
    """End the stream, and give the response that its chunks add up to, not yet judged, and its error."""
    stream.flush()
    return stream._response(cut_off=True), stream._error


def read_body(
    pipeline: Pipeline, body: bytes | bytearray | memoryview, finish_reason: str | None, in_reasoning: bool
) -> Turn:
    """A whole streamed HTTP body."""
    stream = Stream(pipeline, in_reasoning)
    stream.feed(body)
    turn = stream.close(finish_reason)
    if stream._assembler is None and stream._whole is None and not turn.attempts:
        raise ResponseError(f"the body is no model output: {turn.error or 'it is empty'}")
    return turn
