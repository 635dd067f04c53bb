"""Names what a message loses when it crosses to another API."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..model.message import Message, Opaque, Reasoning
from ..model.plain import as_dict, as_list, as_text, shorten
from . import codecs
from .codec import Codec
from .fields import ARGUMENT_KEYS
from .media import FILE_NAME
from .outgoing import portable

# These say nothing that the parts do not, or hold what a model or a tool wrote.
_NO_LOSS = frozenset({"id", "type", "index", "status", "role", "name", "toolname", "toolcallids", "iserror"})
_CONTENT = frozenset({*ARGUMENT_KEYS, "response", "json"})
_HOLDERS = frozenset({"content", "output", "text", "parts", "functioncall", "toolcalls", "function", "refusal"})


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
    """Found by writing the portable parts in the message's own form, and comparing."""
    parts = tuple(it for part in message.parts for it in portable(part))
    kept = {_plain(key): value for key, value in _fields(codec.encode(Message(message.role, parts, codec.name)))}
    lost = [key for key, value in _fields(given) if _is_lost(_plain(key), value, kept, reported)]
    has_speaker = message.role != "tool" and "role" in given and given.get("name")
    return list(dict.fromkeys(["name", *lost] if has_speaker else lost))


def _is_lost(key: str, value: Any, kept: dict[str, Any], reported: set[str]) -> bool:
    if key == "filename":
        return bool(value != FILE_NAME)
    if "signature" in key and key != "signature" and value != kept.get(key):
        return True
    return not (key in kept or key in _NO_LOSS | _HOLDERS | _CONTENT | reported)


def _plain(key: Any) -> str:
    return str(key).replace("_", "").lower()


def _fields(value: Any) -> Iterator[tuple[str, Any]]:
    """Each key that says something, at any depth."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ()):
        if isinstance(key, str) and item not in (None, "", [], {}):
            yield key, item
        if key not in _CONTENT:
            yield from _fields(item)
