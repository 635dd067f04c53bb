"""The table of codecs, and telling by a value's shape which API it is from.

An app never has to name its API: an output, a chunk or a whole history is recognised here. A new API is one module, and
its name in `APIS`.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..model.jsondata import as_dict, as_list, as_text, dump_model, shorten, without, without_nulls
from ..model.message import End
from ..model.values import Json, ResponseError, UsageError
from .codec import Codec, Shape
from .fields import SPEAKERS, error_in, is_plain_text
from .framing import Frame, frame_of, load_event
from .openai import OPENAI, has_no_other_marks
from .text import TEXT

# In the order in which their shapes are tried. OpenAI's comes last, since its shapes are the loosest.
_BY_SHAPE = ("responses", "anthropic", "gemini", "bedrock", "ollama", "openai")
APIS = ("openai", "text", *_BY_SHAPE[:-1], "mistral", "transformers")

# Where an API keeps its calls among other blocks: the model's role, the key of those blocks, and the test for a call.
_CALL_BLOCKS: tuple[tuple[str, str, str, Callable[[Json], bool]], ...] = (
    ("anthropic", "assistant", "content", lambda it: it.get("type") == "tool_use"),
    ("bedrock", "assistant", "content", lambda it: "toolUse" in it),
    ("gemini", "model", "parts", lambda it: "functionCall" in it or "args" in as_dict(it.get("function_call"))),
)

__all__ = ["OPENAI", "TEXT"]


def named(api: str) -> Codec:
    if api not in APIS:
        raise UsageError(f"unknown api {api!r}; the choices are: {', '.join(APIS)}")
    return _load(api)


def for_replies(came_in: str, wanted: str | None) -> Codec:
    """The codec that a turn is answered in: the wanted one, or else the turn's own. Bare text gets OpenAI's."""
    if wanted is not None:
        return named(wanted)
    return OPENAI if came_in == TEXT.name else named(came_in)


@functools.cache
def _load(api: str) -> Codec:
    """Imports the codec on first use, since most apps speak one API."""
    module = "openai" if api == "mistral" else api
    codec: Codec = getattr(importlib.import_module(f".{module}", __package__), api.upper())
    return codec


@functools.cache
def _by_shape() -> tuple[Codec, ...]:
    return tuple(map(_load, _BY_SHAPE))


def end_of(word: str) -> End:
    """What a finish reason means. Bridges pass their upstream's words on, so every API's table is tried."""
    tables = (_load(api).rules.finish_reasons for api in reversed(_BY_SHAPE))
    return OPENAI.rules.finish_reasons.get(word) or next((it[word] for it in tables if word in it), End.CUT)


def identify(data: Json) -> tuple[Codec | None, Shape | None]:
    """The first codec that knows the dict, and what it is to that codec."""
    for codec in (OPENAI,) if "choices" in data or is_plain_text(data, SPEAKERS) else _by_shape():
        if (shape := codec.shape(data)) not in (None, Shape.HINT):
            return codec, shape
    return None, None


def codec_of_stream(first: Json) -> Codec | None:
    """The codec for a stream that begins with this chunk. Ollama's errors are bare strings, with no other mark."""
    codec = identify(first)[0]
    is_bare_error = isinstance(first.get("error"), str) and "choices" not in first
    return named("ollama") if codec is OPENAI and is_bare_error else codec


def recognise(output: Any, data: Any) -> tuple[Codec, Json]:
    """Finds the codec of a whole output, and the dict for it to read. `data` is the output as plain data."""
    if is_item_list(data):
        return named("responses"), {"output": data}
    if around := _message_around(data if isinstance(data, list) else [data]):
        return around
    found = f"a value of type {type(output).__name__}"
    if isinstance(data, dict):
        # An Ollama message without its response has no mark of its own.
        codec, shape = (named("ollama"), None) if type(output).__module__.startswith("ollama") else identify(data)
        if shape is Shape.PLAIN and not _is_read_whole(output, data):
            raise ResponseError(f"this {type(output).__name__} is no API's message, and could be read only in part")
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


def _message_around(given: list[Any]) -> tuple[Codec, Json] | None:
    """Wraps a bare list of tool calls or blocks in a message. None if the items are no such things."""
    items = [without_nulls(it) for it in map(dump_model, given) if isinstance(it, dict)]
    if not items or len(items) < len(given) or any("role" in it or "choices" in it for it in items):
        return None
    if all(map(_is_chat_call, items)):
        message = {"role": "assistant", "content": None, "tool_calls": items}
        return identify(message)[0] or OPENAI, message
    for api, role, key, is_call in _CALL_BLOCKS:
        if any(map(is_call, items)):
            return named(api), {"role": role, key: items}
    return None


def _is_chat_call(item: Json) -> bool:
    """Whether it is an entry of `tool_calls`. A tool's definition has a `function` too, but no id or arguments."""
    body = as_dict(item.get("function") or item.get("custom"))
    return bool(body) and ("id" in item or "arguments" in body)


def is_whole_list(output: Any) -> bool:
    """Whether this list is one whole output, and no list of chunks."""
    return is_item_list(output) or (isinstance(output, list) and _message_around(output) is not None)


def _is_read_whole(output: Any, data: Json) -> bool:
    """Whether an object that looks like a message is one. A framework's may keep its calls where we would not look."""
    is_wrapped = "message" in data and "role" not in data
    if isinstance(output, Mapping) and not is_wrapped:
        return True
    message, holder = (as_dict(data["message"]), getattr(output, "message", None)) if is_wrapped else (data, output)
    has_role = isinstance(output, Mapping) or "role" in message or hasattr(holder, "role")
    is_elsewhere = OPENAI.shape(without(message, "role")) is None and any(map(as_list, message.values()))
    return has_role and not is_elsewhere and "additional_kwargs" not in message


def is_item_list(output: Any) -> bool:
    """Whether this is a Responses `output`, the one list that is no list of chunks."""
    if not isinstance(output, list):
        return False
    known = not output
    for item in map(as_dict, map(dump_model, output)):
        if not as_text(item.get("type")) or identify(item)[1] in (Shape.CHUNK, Shape.RESPONSE):
            return False
        known |= named("responses").shape(item) is Shape.MESSAGE or item.get("role") == "assistant"
    return known and named("anthropic").shape({"content": list(map(dump_model, output))}) is not Shape.MESSAGE


def is_message(value: Any) -> bool:
    """Whether this could stand in a history."""
    fields = as_dict(value)
    has_role_or_parts = isinstance(fields.get("role"), str) or isinstance(fields.get("parts"), list)
    return has_role_or_parts or named("responses").shape(fields) is Shape.MESSAGE


def is_body(text: str, strictly: bool = False) -> bool:
    """Whether this is an API's JSON or stream, not what a model wrote. `strictly`: a bare message does not count."""
    frame = frame_of(text)
    if frame not in (Frame.NDJSON, Frame.JSON):
        return frame is Frame.SSE
    value = as_dict(load_event(text)) or as_dict(load_event(text.lstrip().partition("\n")[0]))
    shape = identify(value)[1]
    return shape in (Shape.CHUNK, Shape.RESPONSE) or (not strictly and (shape is not None or "error" in value))


def codec_of_message(message: Json, usual: Codec) -> Codec:
    """The codec of one message, in a history that may mix APIs and is mostly in the `usual` one's form."""
    if usual is OPENAI and has_no_other_marks(message):
        return usual
    hinted = None
    for codec in () if is_plain_text(message, SPEAKERS) else (usual, *_by_shape()):
        if (shape := codec.shape(message)) in (Shape.MESSAGE, Shape.RESPONSE):
            return codec
        hinted = hinted or (codec if shape is Shape.HINT else None)
    return hinted or (usual if usual.rules.takes_plain(message) else OPENAI)


def codec_of_history(messages: Sequence[Json], unmarked: Codec = OPENAI) -> Codec:
    """The codec whose marks the most messages bear, so that one faulty message does not decide."""
    if unmarked is OPENAI and all(map(has_no_other_marks, messages)):
        return _chat_or_template(messages)
    marked, votes = [it for it in messages if not is_plain_text(it, SPEAKERS)], []
    for codec in _by_shape():
        votes.append(sum(codec.shape(it) not in (None, Shape.PLAIN) for it in marked))
        if votes[-1] == len(marked):
            break
    best = _by_shape()[votes.index(max(votes))]
    return unmarked if not any(votes) else _chat_or_template(messages) if best is OPENAI else best


def _chat_or_template(messages: Sequence[Json]) -> Codec:
    """Tells Chat Completions from a chat template's form, in which `arguments` is an object."""
    calls = next((as_list(it["tool_calls"]) for it in messages if it.get("tool_calls")), None)
    if not (calls and isinstance(as_dict(as_dict(calls[0]).get("function")).get("arguments"), dict)):
        return OPENAI
    from .transformers import TRANSFORMERS, is_in_this_form

    return TRANSFORMERS if is_in_this_form(messages) else OPENAI
