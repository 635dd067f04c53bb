"""The table of codecs, and telling them apart by shape. A new API is one module and one entry here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..model.errors import ResponseError, UsageError
from ..model.plain import as_dict, as_text, dump_model, shorten
from ..model.values import Json
from .anthropic import ANTHROPIC
from .codec import Codec, Shape
from .fields import error_in
from .framing import Frame, frame_of, load
from .gemini import GEMINI
from .ollama import OLLAMA
from .openai import OPENAI, is_usual
from .responses import RESPONSES
from .text import TEXT

# OpenAI's comes last, since its shapes are the loosest.
_BY_SHAPE = (RESPONSES, ANTHROPIC, GEMINI, OLLAMA, OPENAI)
_BY_NAME = {codec.name: codec for codec in (OPENAI, TEXT, *_BY_SHAPE)}
# Bridges pass their upstream's words on, so any API's may come in any other's form.
FINISH_REASONS = {word: end for codec in _BY_SHAPE for word, end in codec.rules.finish_reasons.items()}

__all__ = ["OPENAI", "TEXT"]


def named(api: str) -> Codec:
    if api not in _BY_NAME:
        raise UsageError(f"unknown api {api!r}; the choices are: {', '.join(_BY_NAME)}")
    return _BY_NAME[api]


def identify(data: Json) -> tuple[Codec | None, Shape | None]:
    for codec in (OPENAI,) if "choices" in data else _BY_SHAPE:
        if (shape := codec.shape(data)) not in (None, Shape.HINT):
            return codec, shape
    return None, None


def recognise(output: Any) -> tuple[Codec, Json]:
    """The codec of a whole output, and that output as plain data."""
    if type(output) is dict and is_usual(output):
        return OPENAI, output
    data = dump_model(output)
    if is_item_list(data):
        return RESPONSES, {"output": data}
    found = f"a value of type {type(output).__name__}"
    if isinstance(data, dict):
        # An Ollama message without its response has no mark of its own.
        codec, shape = (OLLAMA, None) if type(output).__module__.startswith("ollama") else identify(data)
        if codec and shape is not Shape.CHUNK:
            return codec, data
        if error := error_in(data):
            raise ResponseError(f"this is an API error body, not a model's output: {error}")
        if codec and "choices" in data and not data["choices"]:
            raise ResponseError("the response has no choices")
        if codec:
            raise ResponseError("this is one chunk of a stream; feed the chunks to box.stream()")
        found = f"a dict with the keys {shorten(str(list(data)), 120)}"
    raise ResponseError(f"expected a response, an assistant message, bytes or text, but got {found}")


def is_item_list(output: Any) -> bool:
    """Whether this is a Responses `output`, the one list that is no list of chunks."""
    if not isinstance(output, list):
        return False
    known = not output
    for item in map(as_dict, map(dump_model, output)):
        if not as_text(item.get("type")) or identify(item)[1] in (Shape.CHUNK, Shape.RESPONSE):
            return False
        known |= RESPONSES.shape(item) is Shape.MESSAGE or item.get("role") == "assistant"
    return known and not ANTHROPIC.shape({"content": list(map(dump_model, output))})


def is_message(value: Any) -> bool:
    """Whether this could stand in a history."""
    return isinstance(value, dict) and (
        isinstance(value.get("role"), str)
        or isinstance(value.get("parts"), list)
        or RESPONSES.shape(value) is Shape.MESSAGE
    )


def is_body(text: str, strictly: bool = False) -> bool:
    """Whether this is an API's JSON or stream, not what a model wrote. `strictly`: a bare message does not count."""
    frame = frame_of(text)
    if frame not in (Frame.NDJSON, Frame.JSON):
        return frame is Frame.SSE
    value = as_dict(load(text)) or as_dict(load(text.lstrip().partition("\n")[0]))
    shape = identify(value)[1]
    return shape in (Shape.CHUNK, Shape.RESPONSE) or (not strictly and (shape is not None or "error" in value))


def codec_of_history(messages: Sequence[Json]) -> Codec:
    """The codec whose marks the most messages bear, so that one faulty message does not decide."""
    votes = [sum(codec.shape(it) not in (None, Shape.PLAIN) for it in messages) for codec in _BY_SHAPE]
    return _BY_SHAPE[votes.index(max(votes))] if any(votes) else OPENAI
