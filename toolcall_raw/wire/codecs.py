"""The table of codecs, and telling them apart by shape. A new API is one module and one entry here."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from typing import Any

from ..model.errors import ResponseError, UsageError
from ..model.message import End, Text
from ..model.plain import as_dict, as_text, dump_model, shorten
from ..model.values import Json
from .codec import Codec, Shape
from .fields import error_in
from .framing import Frame, frame_of, load
from .openai import OPENAI, has_no_other_marks
from .text import TEXT

# In the order in which their shapes are tried. OpenAI's comes last, since its shapes are the loosest.
_BY_SHAPE = ("responses", "anthropic", "gemini", "bedrock", "ollama", "openai")
APIS = ("openai", "text", *_BY_SHAPE[:-1], "transformers")

__all__ = ["OPENAI", "TEXT"]


def named(api: str) -> Codec:
    if api not in APIS:
        raise UsageError(f"unknown api {api!r}; the choices are: {', '.join(APIS)}")
    return _load(api)


@functools.cache
def _load(api: str) -> Codec:
    """On first use, since most apps speak one API."""
    codec: Codec = getattr(importlib.import_module(f".{api}", __package__), api.upper())
    return codec


@functools.cache
def _by_shape() -> tuple[Codec, ...]:
    return tuple(map(_load, _BY_SHAPE))


def end_of(word: str) -> End:
    """Bridges pass their upstream's words on, so any API's may come in any other's form. An unknown one is a cut."""
    tables = (_load(api).rules.finish_reasons for api in reversed(_BY_SHAPE))
    return OPENAI.rules.finish_reasons.get(word) or next((it[word] for it in tables if word in it), End.CUT)


def identify(data: Json) -> tuple[Codec | None, Shape | None]:
    for codec in (OPENAI,) if "choices" in data else _by_shape():
        if (shape := codec.shape(data)) not in (None, Shape.HINT):
            return codec, shape
    return None, None


def recognise(output: Any) -> tuple[Codec, Json]:
    """The codec of a whole output, and that output as plain data."""
    data = dump_model(output)
    if is_item_list(data):
        return named("responses"), {"output": data}
    found = f"a value of type {type(output).__name__}"
    if isinstance(data, dict):
        # An Ollama message without its response has no mark of its own.
        codec, shape = (named("ollama"), None) if type(output).__module__.startswith("ollama") else identify(data)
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
        known |= named("responses").shape(item) is Shape.MESSAGE or item.get("role") == "assistant"
    return known and not named("anthropic").shape({"content": list(map(dump_model, output))})


def is_message(value: Any) -> bool:
    """Whether this could stand in a history."""
    return isinstance(value, dict) and (
        isinstance(value.get("role"), str)
        or isinstance(value.get("parts"), list)
        or named("responses").shape(value) is Shape.MESSAGE
    )


def is_body(text: str, strictly: bool = False) -> bool:
    """Whether this is an API's JSON or stream, not what a model wrote. `strictly`: a bare message does not count."""
    frame = frame_of(text)
    if frame not in (Frame.NDJSON, Frame.JSON):
        return frame is Frame.SSE
    value = as_dict(load(text)) or as_dict(load(text.lstrip().partition("\n")[0]))
    shape = identify(value)[1]
    return shape in (Shape.CHUNK, Shape.RESPONSE) or (not strictly and (shape is not None or "error" in value))


def codec_of_message(message: Json, usual: Codec) -> Codec:
    """In a history that may mix APIs, and is mostly in the `usual` one's form."""
    shapes = [(codec, codec.shape(message)) for codec in (usual, *_by_shape())]
    for wanted in ((Shape.MESSAGE, Shape.RESPONSE), (Shape.HINT,)):
        if found := next((codec for codec, shape in shapes if shape in wanted), None):
            return found
    parts = OPENAI.decode(message).parts
    is_plain = all(isinstance(part, Text) for part in parts) and usual.name in ("responses", "anthropic")
    is_ollamas = usual.name == "ollama" and not isinstance(message.get("content"), list)
    return usual if is_plain or is_ollamas else OPENAI


def codec_of_history(messages: Sequence[Json]) -> Codec:
    """The codec whose marks the most messages bear, so that one faulty message does not decide."""
    if all(map(has_no_other_marks, messages)):
        return OPENAI
    votes = [sum(codec.shape(it) not in (None, Shape.PLAIN) for it in messages) for codec in _by_shape()]
    return _by_shape()[votes.index(max(votes))] if any(votes) else OPENAI
