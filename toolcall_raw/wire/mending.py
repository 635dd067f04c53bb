"""What each API rejects in the shape of one message, and how that is mended. Each rule is a row in `_RULES`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..model import jsondata
from ..model.jsondata import as_dict, as_list, as_text, nested_in, shorten, without
from ..model.message import Attachment, Message, Opaque, Reasoning, Reply, Text
from ..model.values import Json
from . import codecs
from .codec import Codec
from .codecs import OPENAI
from .fields import ARGUMENT_KEYS, FILE_NAME, is_calls_own_id, result_text
from .outgoing import Outgoing, portable

# Takes a message and its codec. Gives what goes in its place, or None if the rule has nothing against it.
Mend = Callable[[Json, Codec], list[Json] | None]


class ShapeFault(NamedTuple):
    cause: str
    mended: list[Json]


def shape_fault_of(message: Json, codec: Codec) -> ShapeFault | None:
    """The first rule that the message breaks."""
    if codec is OPENAI and type(message.get("content")) is str and "tool_calls" not in message:
        return None  # Most messages are so, and break none.
    for cause, mend in _RULES.get("openai" if codec.rules.only_keys else codec.name, ()):
        if (mended := mend(message, codec)) is not None:
            return ShapeFault(cause, mended)
    return None


def in_shape(message: Json, codec: Codec) -> list[Json]:
    """Mends a traced message's shape in silence: how a tracer spelt it says nothing of how it was sent."""
    return shape_fault.mended if (shape_fault := shape_fault_of(message, codec)) else [message]


def _each(key: str, change: Callable[[Any], Any]) -> Mend:
    """The rule that holds for each item of a message's list. `change` gives None for one that is in order."""

    def mend(message: Json, codec: Codec) -> list[Json] | None:
        items = as_list(message.get(key))
        changed = list(map(change, items))
        return (
            [{**message, key: [new or old for old, new in zip(items, changed, strict=True)]}] if any(changed) else None
        )

    return mend


def _is_text_or_blocks(content: Any) -> bool:
    return isinstance(content, str) or (isinstance(content, list) and all("type" in as_dict(it) for it in content))


def _text_or_blocks(content: Any, text_type: str = "text") -> Any:
    """Data becomes JSON text. In a list that has blocks, such as an image, only the other items do."""
    if not any("type" in as_dict(it) for it in as_list(content)):
        return result_text(content)
    return [it if "type" in as_dict(it) else {"type": text_type, "text": result_text(it)} for it in content]


def _as_text(key: str, text_type: str, applies: Callable[[Json], bool]) -> Mend:
    def mend(message: Json, codec: Codec) -> list[Json] | None:
        is_wrong = applies(message) and not _is_text_or_blocks(message.get(key))
        return [{**message, key: _text_or_blocks(message.get(key), text_type)}] if is_wrong else None

    return mend


def _chats_blocks(*types: str) -> Mend:
    """Blocks of these types are Chat Completions' own, and are written as this API's."""

    def mend(message: Json, codec: Codec) -> list[Json] | None:
        if message.get("role") != "user" or not any(
            as_dict(it).get("type") in types for it in as_list(message.get("content"))
        ):
            return None
        decoded, outgoing = codec.decode(message), Outgoing(codec)
        parts = (
            outgoing.for_other_api(OPENAI.decode({"role": "user", "content": [it.native]})).parts
            if as_dict(it.native).get("type") in types
            else (it,)
            for it in decoded.parts
        )
        return codec.encode(decoded._replace(parts=tuple(part for each in parts for part in each)))

    return mend


def _chats_message(message: Json, codec: Codec) -> list[Json] | None:
    """Content that this API's codec finds nothing in, text as a string, or the model's role by another name."""
    role, content, decoded = message.get("role"), message.get("content"), codec.decode(message)
    if role not in ("user", "assistant", codec.rules.own_role):
        return None
    if content and not decoded.parts:
        parts = OPENAI.decode({"role": "user", "content": content if isinstance(content, list) else [content]}).parts
        read = tuple(it if isinstance(it, (Text, Attachment)) else Text(result_text(it.native)) for it in parts)
        decoded = decoded._replace(parts=Outgoing(codec).for_other_api(decoded._replace(parts=read)).parts)
    elif not isinstance(content, str) or "parts" in message or codec.rules.plain_keys:
        return codec.encode(decoded) if role == "assistant" != codec.rules.own_role else None
    return codec.encode(decoded._replace(native=without(message, "content")))


# Chat Completions.


def _flat_call(message: Json, codec: Codec) -> list[Json] | None:
    calls = map(as_dict, as_list(message.get("tool_calls")))
    is_flat = any("name" in it and "function" not in it and "custom" not in it for it in calls)
    return codec.encode(codec.decode(message)) if is_flat and message.get("role") == "assistant" else None


def _null_content(message: Json, codec: Codec) -> list[Json] | None:
    """The message goes, unless it has more to say, such as its reasoning."""
    stand_ins = ("tool_calls", "function_call", "refusal", "audio")
    if message.get("role") != "assistant" or message.get("content") is not None or any(map(message.get, stand_ins)):
        return None
    return [{**message, "content": ""}] if any(without(message, "role").values()) else []


def _media_in_result(message: Json, codec: Codec) -> list[Json] | None:
    reply = codec.decode(message).parts[0] if message.get("role") == "tool" else None
    if not (isinstance(reply, Reply) and reply.media):
        return None
    label = Text(f"[Attached to the result of the call {reply.id}]")
    return [{**message, "content": reply.text}, *codec.encode(Message("user", (label, *reply.media)))]


# Responses.

# The items that need no id, and how OpenAI wants theirs to begin. Bridges to vLLM take their own back.
_ID_PREFIXES = {"message": ("msg",), "function_call": ("fc", "chatcmpl-tool-"), "custom_tool_call": ("ctc",)}


def _item_id(item: Json, codec: Codec) -> list[Json] | None:
    return [without(item, "id")] if is_calls_own_id(item) else None


def without_item_id(item: Json, only_foreign: bool = False) -> Json | None:
    """None for an item that has no such id, or cannot do without it."""
    prefix, item_id = _ID_PREFIXES.get(as_text(item.get("type", "message"))), as_text(item.get("id"))
    return without(item, "id") if prefix and item_id and not (only_foreign and item_id.startswith(prefix)) else None


def _null_status(item: Json, codec: Codec) -> list[Json] | None:
    return [without(item, "status")] if item.get("status", "") is None else None


def _text_types(item: Json, codec: Codec) -> list[Json] | None:
    right = "output_text" if item.get("role") == "assistant" else "input_text"
    wrong = [it for it in ("text", "input_text", "output_text") if it != right and "role" in item]
    return _each("content", lambda it: it | {"type": right} if as_dict(it).get("type") in wrong else None)(item, codec)


# Anthropic.


def _bare_string(block: Any) -> Json | None:
    return {"type": "text", "text": block} if isinstance(block, str) else None


def _tool_result(block: Any) -> Json | None:
    content = block.get("content", "") if as_dict(block).get("type") == "tool_result" else "-"
    if content is not None and not _is_text_or_blocks(content):
        return {**block, "content": _text_or_blocks(content)}
    return {**block, "content": "Error"} if not content and block.get("is_error") else None


def _speakers_name(message: Json, codec: Codec) -> list[Json] | None:
    """The name is kept, as the start of the text."""
    if not (name := as_text(message.get("name"))):
        return None
    decoded = codec.decode(message)
    place = next((at for at, it in enumerate(decoded.parts) if isinstance(it, (Text, Attachment))), len(decoded.parts))
    parts = (*decoded.parts[:place], Text(f"[From {name}]"), *decoded.parts[place:])
    return codec.encode(decoded._replace(parts=parts, native=without(message, "name")))


# Gemini.


def _function_response(part: Any) -> Json | None:
    """Gemini takes a `$ref` in a result for the name of an attached file."""
    key = next((it for it in ("functionResponse", "function_response") if as_dict(as_dict(part).get(it))), None)
    if key is None:
        return None
    response, has_files = part[key].get("response"), part[key].get("parts")
    is_right = (isinstance(response, dict) and not _has_reference(response)) or (
        has_files and isinstance(response, dict | None)
    )
    outcome = "error" if "error" in as_dict(response) else "output"
    return None if is_right else {**part, key: {**part[key], "response": {outcome: result_text(response)}}}


def _has_reference(value: Any) -> bool:
    return any(isinstance(as_dict(it).get("$ref"), str) for it in nested_in(value))


# Bedrock.


def _tool_result_blocks(block: Any) -> Json | None:
    if not (result := as_dict(as_dict(block).get("toolResult"))):
        return None
    given = result.get("content")
    lone = {"json": given} if isinstance(given, dict) else given
    blocks = given if isinstance(given, list) else [] if given in (None, "") else [lone]
    content = [_result_block(it) for it in blocks] or ([{"text": "Error"}] if result.get("status") == "error" else [])
    return None if content == given else {**block, "toolResult": {**result, "content": content}}


def _result_block(block: Any) -> Any:
    if not isinstance(block, dict):
        return {"text": result_text(block)}
    return block if isinstance(block.get("json", {}), dict) else {"text": jsondata.dumps(block["json"])}


def _lone_document(message: Json, codec: Codec) -> list[Json] | None:
    keys = {key for block in as_list(message.get("content")) for key in as_dict(block)}
    return codec.encode(codec.decode(message)) if "document" in keys and "text" not in keys else None


_CHATS = "it is written as for Chat Completions"
_RULES: dict[str, tuple[tuple[str, Mend], ...]] = {
    "openai": (
        ('a call has no "function" around its name and arguments', _flat_call),
        (
            "its content is not text",
            _as_text("content", "text", lambda it: it.get("role") in ("system", "user", "tool")),
        ),
        ("the model's message has neither content nor a call", _null_content),
        ("a result holds a file, which only a user message can", _media_in_result),
    ),
    "transformers": (
        ("its content is not text", _as_text("content", "text", lambda it: it.get("role") in ("system", "user"))),
    ),
    "responses": (
        ('the item\'s "id" is the id of its call', _item_id),
        ('its "status" is null', _null_status),
        ("a text has the type for another role or API", _text_types),
        (_CHATS, _chats_blocks("image_url", "file")),
        (
            "its output is not text",
            _as_text("output", "input_text", lambda it: it.get("type") == "function_call_output"),
        ),
    ),
    "anthropic": (
        ("its content is not text or a list", _chats_message),
        ("a text is not in a block", _each("content", _bare_string)),
        (_CHATS, _chats_blocks("image_url", "file")),
        ("a result is not text or blocks, or is an empty error", _each("content", _tool_result)),
        ('it has a "name"', _speakers_name),
    ),
    "gemini": (
        (_CHATS, _chats_message),
        ('a result is not an object, or has a "$ref"', _each("parts", _function_response)),
    ),
    "bedrock": (
        (_CHATS, _chats_message),
        (_CHATS, _chats_blocks("text", "image_url", "file")),
        ("a result is not a list of text and objects, or is an empty error", _each("content", _tool_result_blocks)),
        ("a document has no text beside it", _lone_document),
    ),
}


# Names what a message loses when it crosses to another API.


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
