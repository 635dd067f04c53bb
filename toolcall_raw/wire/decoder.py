"""`Decoder`: the one path from a model's output to a `Message`. A whole response is a stream of one chunk."""

from __future__ import annotations

import functools
from typing import Any

from ..model.errors import ResponseError
from ..model.faults import Fault
from ..model.message import End, Ending, Kind, Message, Text
from ..model.plain import dump_model, shorten
from ..model.values import Json
from . import codecs, langchain
from .assembler import Assembler, Listener
from .codec import Codec
from .endings import apply_ending, ending_of
from .fields import error_in
from .framing import Unreadable
from .openai import is_usual, read_parts
from .refusals import refused_call

_LOST_CHUNK = Fault("truncated", "a part of the stream that carried it could not be read")
_ENDED_WELL = Ending()
_IN_AN_OUTPUT = 500  # An error that stands in an output is the server's own, since it has taken the request.


class Decoder:
    codec: Codec | None = None  # Chosen by the first chunk that has a known shape.
    _returned: str | None = None
    _unreadable = False
    _lost_chunk = False

    def __init__(self, listener: Listener | None = None) -> None:
        self.assembler = Assembler(listener)

    def read(self, output: Any, api: str | None = None) -> None:
        """Take a whole output. What is none is the caller's mistake, and raises."""
        if isinstance(output, str):
            self.codec = codecs.TEXT
            self.assembler.take((Text(output),))
        elif fields := langchain.fields_of(data := dump_model(output)):
            self.codec = codecs.OPENAI
            langchain.feed(fields, self.assembler)
        else:
            self.codec, data = (codecs.named(api), data) if api else codecs.recognise(output, data)
            if "error" in data or "failed_generation" in data:
                self._note_error(data)
            self.codec.feed(data, self.assembler)

    def feed(self, chunk: Json) -> None:
        """Take one chunk of a stream. What is none is the server's mistake, and becomes the output's error."""
        if len(chunk) == 1 and isinstance(chunk.get("data"), dict):  # Mistral's SDK wraps each chunk so.
            chunk = chunk["data"]
        if self.codec is None:
            self.codec, self.assembler.streaming = codecs.identify(chunk)[0], True
            if isinstance(chunk.get("error"), str) and self.codec is codecs.OPENAI and "choices" not in chunk:
                self.codec = codecs.named("ollama")  # Its errors are bare strings.
        try:
            if "additional_kwargs" in chunk and (fields := langchain.fields_of(chunk)):
                self.codec = codecs.OPENAI
                langchain.feed(fields, self.assembler)
                return
            is_read = self.codec is not None and self.codec.feed(chunk, self.assembler)
        except ResponseError as error:
            self._fail(f"a chunk is no model output: {error}")
        else:
            if ("error" in chunk or not is_read) and not self._note_error(chunk) and not is_read:
                self._pass_over(chunk)

    def feed_framed(self, value: Any) -> None:
        """Take what `Framing` found in a body."""
        if isinstance(value, Unreadable):
            self._unreadable = True
            self._fail(f"a part of the stream is not JSON: {shorten(value.text.strip(), 200)}")
        elif isinstance(value, dict):
            self._lost_chunk |= self._unreadable
            self.feed(value)

    def preview(self) -> Any:
        """The latest call's arguments so far, as text or as an object; None before the first call."""
        if self.assembler.latest is None or self.codec is None:
            return None
        [call] = self.codec.settle(Message("assistant", (self.assembler.latest.preview(),))).calls
        return {"input": call.arguments} if call.kind is Kind.CUSTOM else call.arguments or {}

    def close(self, finish_reason: str | None = None) -> Message:
        out, codec, ending = self.assembler, self.codec or codecs.TEXT, _ENDED_WELL
        if self._returned is None and out.error and refused_call(out.error, _IN_AN_OUTPUT) is not None:
            self._returned, out.error = "", None  # It stood inside a choice or a response, and has been shortened.
        if self._returned is not None:
            ending = Ending(End.TEXT_RETURNED, detail=self._returned, error=out.error)
        elif finish_reason or out.reasons or out.unfinished or out.error or not self.codec:
            out.unfinished |= not self.codec  # Nothing came at all.
            ending = ending_of(finish_reason, out)
        if self._lost_chunk:
            ending = ending._replace(fault=_LOST_CHUNK)
        parts = out.parts(ending.is_sound)
        message = codec.settle(Message("assistant", parts, codec.name, out.envelope(), ending, out.usage))
        return apply_ending(message, codec.rules)

    def _fail(self, error: str) -> None:
        self.assembler.error = self.assembler.error or error

    def _note_error(self, chunk: Json) -> bool:
        if (text := refused_call(chunk, _IN_AN_OUTPUT)) is not None:
            self._returned = text
            return True
        if error := error_in(chunk):
            self.assembler.error = error
        return bool(error)

    def _pass_over(self, chunk: Json) -> None:
        """Vendors add events without notice, and ask clients to go on. But a stream must begin with what we know."""
        keys = shorten(str(list(chunk)), 120)
        if chunk.get("type") in ("ping", "keepalive") or "usage" in chunk or not chunk:
            return
        if self.codec is None:
            self._fail(f"a chunk has no known shape: its keys are {keys}")
        elif (other := codecs.identify(chunk)[0]) and other is not self.codec:
            self._fail(f"the stream holds chunks of both the {self.codec.name} and the {other.name} API")
        else:
            _warn_once(ascii(shorten(str(chunk.get("type") or keys), 120)))


@functools.lru_cache(maxsize=64)
def _warn_once(event: str) -> None:
    import logging

    logging.getLogger("toolcall_raw").warning("passed over a stream event that is not known: %s", event)


def decode_output(output: Any, finish_reason: str | None = None, api: str | None = None) -> Message:
    if not (finish_reason or api) and type(output) is dict and is_usual(output):  # It has no pieces and no ending.
        return Message("assistant", read_parts(output), "openai", output)
    decoder = Decoder()
    decoder.read(output, api)
    return decoder.close(finish_reason)
