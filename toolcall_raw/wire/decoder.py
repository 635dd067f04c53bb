"""`Decoder`: the one path from a model's output to a `Message`.

It picks the codec by the first chunk's shape, and has it feed an `Assembler`. A whole response is a stream of one
chunk, so the two cannot disagree. At the end it works out whether the output was cut off, and refuses each call that
the cut may have reached.
"""

from __future__ import annotations

import functools
from typing import Any

from ..model.jsondata import dump_model, shorten
from ..model.message import (
    CUT_OFF,
    ENDED_WELL,
    CallPart,
    End,
    Ending,
    Fault,
    Kind,
    Message,
    Opaque,
    Part,
    Text,
    is_blank,
    is_empty,
)
from ..model.values import Json, ResponseError
from . import codecs, langchain
from .assembler import Assembler, Listener, OutputReport
from .codec import Codec, Rules
from .codecs import end_of
from .fields import error_in, refused_call
from .framing import Unreadable
from .openai import is_usual, read_parts

_LOST_CHUNK = Fault("truncated", "a part of the stream that carried it could not be read")
_IN_AN_OUTPUT = 500  # An error that stands in an output is the server's own, since it has taken the request.


class Decoder:
    """Takes one whole output through `read`, or chunks through `feed`. Then `close` gives the message."""

    codec: Codec | None = None  # Chosen by the first chunk that has a known shape.
    _returned: str | None = None
    _unreadable = False
    _lost_chunk = False

    def __init__(self, listener: Listener | None = None) -> None:
        self.assembler = Assembler(listener)

    def read(self, output: Any, api: str | None = None) -> None:
        """Takes a whole output. Anything else is the caller's mistake, and raises."""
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
        """Takes one chunk of a stream. Anything else is the server's mistake, and becomes the output's error."""
        if len(chunk) == 1 and isinstance(chunk.get("data"), dict):  # Mistral's SDK wraps each chunk so.
            chunk = chunk["data"]
        if self.codec is None:
            self.codec, self.assembler.streaming = codecs.codec_of_stream(chunk), True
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

    def close(self, finish_reason: str | None = None) -> Message:
        out, codec, ending = self.assembler, self.codec or codecs.TEXT, ENDED_WELL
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
        """Notes an error in the chunk, or a call that the server refused. Returns whether there was one."""
        if (text := refused_call(chunk, _IN_AN_OUTPUT)) is not None:
            self._returned = text
            return True
        if error := error_in(chunk):
            self.assembler.error = error
        return bool(error)

    def _pass_over(self, chunk: Json) -> None:
        """Ignores an unknown event, as vendors ask clients to. It is an error only first, or if it is another API's."""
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
    """Decodes a response, an assistant message, an SDK object or model text.

    `api` names its codec, if that is known.
    """
    if not (finish_reason or api) and type(output) is dict and is_usual(output):  # It has no pieces and no ending.
        return Message("assistant", read_parts(output), "openai", output)
    decoder = Decoder()
    decoder.read(output, api)
    return decoder.close(finish_reason)


# The one place that decides whether an output was cut off, and which of its calls the cut reaches.


_USUAL_WORDS = {End.STOP: "stop", End.CALLS: "tool_calls", End.LENGTH: "length", End.FILTER: "content_filter"}
_ABOUT_A_CALL = (End.CALLS_REJECTED, End.CALL_WITHHELD)
_WEIGHTS = {End.UNFINISHED: 0, End.STOP: 1, End.CALLS: 2, End.PAUSE: 3, **dict.fromkeys(_ABOUT_A_CALL, 5)}
_ANY_CUT = 4
_NOT_ACCEPTED = Fault("rejected_by_server", "the server did not accept it as a call to one of the tools")


def ending_of(given: str | None, report: OutputReport) -> Ending:
    """How the output ended. If the caller says "length" and the server "stop", the graver one counts."""
    ends = [(_end_of(reason), reason) for reason in filter(None, (given, *report.reasons))]
    if report.vendors_reason and (end := _end_of(report.vendors_reason)) in _ABOUT_A_CALL:
        ends.append((end, report.vendors_reason))
    unsaid = End.UNFINISHED if report.unfinished else End.STOP
    end, reason = max(ends, key=lambda it: _WEIGHTS.get(it[0], _ANY_CUT), default=(unsaid, ""))
    spoken, reason = ends[0] if given and Ending(end).is_sound and end is not End.PAUSE else (end, reason)
    if report.error and end not in _ABOUT_A_CALL:
        end = End.FAILURE
    return Ending(end, _USUAL_WORDS.get(spoken, reason) if reason else None, report.detail, report.error)


def _end_of(reason: str) -> End:
    """What a reason means. A bridge may put its own word first: `function_call_filter: MALFORMED_FUNCTION_CALL`."""
    ends = [end_of(word.strip().lower()) for word in reason.split(":", 1)]
    return max(ends, key=lambda end: (_WEIGHTS.get(end, _ANY_CUT), end is not End.CUT))


def apply_ending(message: Message, rules: Rules) -> Message:
    """The message with a fault on each call that is not known to be whole."""
    ending, parts = message.ending, message.parts
    if ending.is_sound and parts and type(last := parts[-1]) is Opaque and not last.known:
        ending = ending._replace(end=End.CUT)  # The model stopped at something that may be waiting for the app.
    if ending.is_sound and (ending.reason or not any(type(part) is CallPart and part.open for part in parts)):
        return message
    checked: list[Part] = []
    followed = False  # By a call with arguments, which shows that the model had gone on.
    for part in reversed(parts):
        if isinstance(part, CallPart):
            if ending.fault or ending.end is End.CALLS_REJECTED:
                part = part.refused(ending.fault or _NOT_ACCEPTED)
            elif part.open or (not ending.is_sound and _may_be_cut(part, followed, not checked, ending, rules)):
                part = part.refused(CUT_OFF)
            followed |= not is_empty(part.arguments)
        checked.append(part)
    return message._replace(parts=tuple(reversed(checked)), ending=ending)


def _may_be_cut(call: CallPart, followed: bool, is_last: bool, ending: Ending, rules: Rules) -> bool:
    """Whether a call in an output that was cut off may be incomplete, though it looks whole.

    JSON text shows that by itself. Blank arguments, free text and decoded objects do not. `followed`: a later call has
    arguments.
    """
    if is_blank(call.arguments) and not (followed and rules.arguments_are_optional):
        return True
    if call.kind is Kind.CUSTOM or is_empty(call.arguments):
        return not followed
    is_decoded = not isinstance(call.arguments, str) and not rules.calls_come_whole
    return is_last and (is_decoded or (rules.closes_cut_calls and ending.reason is not None))
