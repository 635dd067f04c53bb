"""What of a message can cross to another API, and what cannot."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..model.message import Attachment, CallPart, Kind, Message, Opaque, Part, Reasoning, Refusal, Reply, Text
from ..model.plain import as_dict, as_text, shorten
from . import codecs
from .codec import Codec, Rules
from .fields import ARGUMENT_KEYS

# These say nothing that the parts do not, or hold what a model or a tool wrote.
_NO_LOSS = frozenset(
    {"id", "type", "index", "status", "role", "name", "toolname", "toolcallids", "filename", "iserror"}
)
_CONTENT = frozenset({*ARGUMENT_KEYS, "response", "json"})
_HOLDERS = frozenset({"content", "output", "text", "parts", "functioncall", "toolcalls", "function", "refusal"})


def takes(media: Attachment, rules: Rules) -> bool:
    if not media.data:
        return bool(media.url) and rules.takes_urls and media.mime_type.startswith("image/")
    return media.mime_type in rules.media_types


def portable(part: Part) -> Part | None:
    """The part without what only its own API understands; None if that is all of it."""
    if isinstance(part, (Text, Refusal)):
        return Text(part.text)
    if isinstance(part, CallPart):
        return CallPart(
            part.name, part.arguments, part.id, kind=Kind.CUSTOM if part.kind is Kind.CUSTOM else Kind.FUNCTION
        )
    if isinstance(part, Reply):
        media = tuple(it._replace(native=None) for it in part.media)
        return Reply(part.text, failed=part.failed, call=CallPart(part.name, None, part.id or "-"), media=media)
    return part._replace(native=None) if isinstance(part, Attachment) else None


def losses_of(message: Message, given: Any) -> Iterator[tuple[str, str]]:
    """The code and a description of each thing in a stored message that no other API takes."""
    codec, left = codecs.named(message.api), set[str]()
    for part in message.parts:
        if isinstance(part, Reasoning):
            yield "reasoning_dropped", "left out the reasoning, which only its own API takes back"
            left |= {"reasoningcontent", "reasoning", "thinking"}
        elif isinstance(part, Opaque):
            kind = as_text(as_dict(part.native).get("type")) or next(iter(as_dict(part.native)), "")
            yield "part_dropped", f"left out a part that only the {codec.name} API has: {shorten(str(kind), 60)!r}"
        if isinstance(part, (Reasoning, Opaque)):
            left |= {_plain(key) for key, _ in _fields(part.native)}
    if keys := _keys_lost(message, given, codec, left):
        yield "field_dropped", f"left out what only the {codec.name} API has: {shorten(', '.join(keys), 200)}"


def _keys_lost(message: Message, given: Any, codec: Codec, reported: set[str]) -> list[str]:
    """Found by writing the portable parts in the message's own form, and comparing."""
    again = codec.encode(Message(message.role, tuple(filter(None, map(portable, message.parts))), codec.name))
    kept = {_plain(key): value for key, value in _fields(again)}
    lost = (
        key
        for key, value in _fields(given)
        if (value != kept.get(_plain(key)) if "signature" in _plain(key) and _plain(key) != "signature" else False)
        or not (_plain(key) in kept or _plain(key) in _NO_LOSS | _HOLDERS | _CONTENT | reported)
    )
    return list(dict.fromkeys(lost))


def _plain(key: Any) -> str:
    return str(key).replace("_", "").lower()


def _fields(value: Any) -> Iterator[tuple[str, Any]]:
    """Each key that says something, at any depth."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ()):
        if isinstance(key, str) and item not in (None, "", [], {}):
            yield key, item
        if key not in _CONTENT:
            yield from _fields(item)
