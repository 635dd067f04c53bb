"""For `check`, `fix` and `convert`: what is wrong with a stored message's shape, and what it loses in another API's
form.

Each codec lists its own `shape_rules`. This file applies them, and has those that several share. Losses are not listed
by hand: a message is written again from its portable parts, and whatever keys are then missing are the loss.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..model.jsondata import as_dict, as_list, as_text, dicts_in, shorten, without
from ..model.message import Attachment, Message, Opaque, Part, Reasoning, Reply, Text
from ..model.values import Json
from . import codecs
from .codec import Codec, Mend
from .codecs import OPENAI
from .fields import ARGUMENT_KEYS, FILE_NAME, result_text
from .outgoing import Outgoing, portable


class ShapeFault(NamedTuple):
    """Why an API would reject a message's shape, and the messages to put in its place."""

    cause: str
    mended: list[Json]


def shape_fault_of(message: Json, codec: Codec) -> ShapeFault | None:
    """The first rule that the message breaks."""
    is_text = type(message.get("content")) is str and "tool_calls" not in message
    if is_text and (codec.rules.has_tool_role or codec.rules.takes_plain(message)):
        return None  # Most messages are so, and break none.
    for cause, mend in codec.rules.shape_rules:
        if (mended := mend(message, codec)) is not None:
            return ShapeFault(cause, mended)
    return None


def in_shape(message: Json, codec: Codec) -> list[Json]:
    """Mends a traced message's shape in silence: how a tracer spelt it says nothing of how it was sent."""
    fault = shape_fault_of(message, codec)
    return fault.mended if fault else [message]


def chat_blocks_converted(*types: str) -> Mend:
    """Makes the rule that blocks of these types, which are Chat Completions' own, are written as this API's."""

    def mend(message: Json, codec: Codec) -> list[Json] | None:
        if message.get("role") != "user" or not any(it.get("type") in types for it in dicts_in(message.get("content"))):
            return None
        decoded, outgoing = codec.decode(message), Outgoing(codec)
        parts: list[Part] = []
        for part in decoded.parts:
            as_chat = OPENAI.decode({"role": "user", "content": [part.native]})
            parts += outgoing.for_other_api(as_chat).parts if as_dict(part.native).get("type") in types else [part]
        return codec.encode(decoded._replace(parts=tuple(parts)))

    return mend


def chat_message_converted(message: Json, codec: Codec) -> list[Json] | None:
    """The rule for a whole message that is written as for Chat Completions.

    Its content is in a form that the codec finds nothing in, or is a string where a list is needed, or the model's role
    has the wrong name.
    """
    role, content, decoded = message.get("role"), message.get("content"), codec.decode(message)
    if role not in ("user", "assistant", codec.rules.own_role):
        return None
    if content and not decoded.parts:
        parts = OPENAI.decode({"role": "user", "content": content if isinstance(content, list) else [content]}).parts
        read = tuple(it if isinstance(it, (Text, Attachment)) else Text(result_text(it.native)) for it in parts)
        decoded = decoded._replace(parts=Outgoing(codec).for_other_api(decoded._replace(parts=read)).parts)
    elif not isinstance(content, str) or "parts" in message or codec.rules.takes_plain({"role": "user", "content": ""}):
        return codec.encode(decoded) if role == "assistant" != codec.rules.own_role else None
    return codec.encode(decoded._replace(native=without(message, "content")))


# Responses.

# The items that need no id, and how OpenAI wants theirs to begin. Bridges to vLLM take their own back.
_ID_PREFIXES = {"message": ("msg",), "function_call": ("fc", "chatcmpl-tool-"), "custom_tool_call": ("ctc",)}


def without_item_id(item: Json, only_foreign: bool = False) -> Json | None:
    """A Responses item without its id. None if it has none, or cannot do without it."""
    prefix, item_id = _ID_PREFIXES.get(as_text(item.get("type", "message"))), as_text(item.get("id"))
    return without(item, "id") if prefix and item_id and not (only_foreign and item_id.startswith(prefix)) else None


WRITTEN_FOR_CHAT = "it is written as for Chat Completions"


# Names what a message loses when it crosses to another API.


# These say nothing that the parts do not, or hold what a model or a tool wrote.
_NO_LOSS = frozenset({"id", "type", "index", "status", "role", "name", "toolname", "toolcallids", "iserror"})
_CONTENT = frozenset({*ARGUMENT_KEYS, "response", "json"})
_HOLDERS = frozenset({"content", "output", "text", "parts", "functioncall", "toolcalls", "function", "refusal"})


_NEVER_LOST = _NO_LOSS | _HOLDERS | _CONTENT


def losses_of_prompt(prompt: Any) -> Iterator[tuple[str, str]]:
    """What is lost of a system prompt that stood outside the messages, since only its text crosses."""
    blocks = as_list(prompt.get("parts") if isinstance(prompt, dict) else prompt)
    if keys := dict.fromkeys(key for it in blocks for key, _ in _fields(it) if key not in ("type", "text")):
        yield "field_dropped", f"kept only the text of the system prompt, without {shorten(', '.join(keys), 200)}"


def losses_of(message: Message, given: Any, shows_reasoning: bool = False) -> Iterator[tuple[str, str]]:
    """The code and a description of each thing in a stored message that no other API takes."""
    codec, left = codecs.named(message.api), set[str]()
    for part in message.parts:
        if isinstance(part, Reasoning):
            if not (shows_reasoning and part.text):
                yield "reasoning_dropped", "left out the reasoning, which only its own API takes back"
            left |= {"reasoningcontent", "reasoning", "thinking"}
        elif isinstance(part, Opaque):
            kind = as_text(as_dict(part.native).get("type")) or next(iter(as_dict(part.native)), "")
            yield "part_dropped", f"left out a part that only the {codec.name} API has: {shorten(str(kind), 60)!r}"
        if isinstance(part, Opaque) or (isinstance(part, Reasoning) and not (shows_reasoning and part.text)):
            left |= {_plain(key) for key, _ in _fields(part.native)}
    if keys := _keys_lost(message, given, codec, left):
        yield "field_dropped", f"left out what only the {codec.name} API has: {shorten(', '.join(keys), 200)}"


def _keys_lost(message: Message, given: Any, codec: Codec, reported: set[str]) -> list[str]:
    """The keys of a stored message that say something, and that no portable part holds."""
    ids = [part.id for part in message.parts if isinstance(part, Reply)]  # Each goes on with its result.
    lost = [(key, value) for key, value in _fields(given) if _plain(key) not in _NEVER_LOST and value not in ids]
    if lost:
        parts = tuple(it for part in message.parts for it in portable(part))
        kept = {_plain(key): value for key, value in _fields(codec.encode(Message(message.role, parts, codec.name)))}
        lost = [(key, value) for key, value in lost if _is_lost(_plain(key), value, kept, reported)]
    has_speaker = message.role != "tool" and "role" in given and given.get("name")
    return list(dict([("name", ""), *lost] if has_speaker else lost))


def _is_lost(key: str, value: Any, kept: dict[str, Any], reported: set[str]) -> bool:
    if key == "filename":
        return bool(value != FILE_NAME)
    if "signature" in key and key != "signature" and value != kept.get(key):
        return True
    return not (key in kept or key in reported)


@functools.lru_cache(maxsize=1024)
def _plain(key: Any) -> str:
    return str(key).replace("_", "").lower()


def _fields(value: Any) -> Iterator[tuple[str, Any]]:
    """Each key that says something, at any depth."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ()):
        if isinstance(key, str) and item not in (None, "", [], {}):
            yield key, item
        if type(item) is not str and key not in _CONTENT:
            yield from _fields(item)
