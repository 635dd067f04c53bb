"""The codec for Ollama's own /api/chat.

Its messages are OpenAI's, with arguments as objects, images in a list of their own, and often no ids. A stream is lines
of JSON, each shaped like a whole response.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..model.jsondata import as_dict, as_list, without
from ..model.message import Attachment, CallPart, End, Message, Part, Reasoning, Reply, Text
from ..model.values import Json, UsageError
from ..tools.rewriting import FOR_OLLAMA
from ..tools.tool import Tool
from . import openai
from .assembler import Assembler
from .codec import Codec, Rules, Shape
from .fields import (
    ARGUMENT_KEYS,
    SPEAKERS,
    as_word,
    attachment,
    built_in_definition,
    check_role,
    flagged,
    is_plain_text,
    usage_of,
)

_TYPES = {"/9j/": "image/jpeg", "UklG": "image/webp", "R0lG": "image/gif"}  # By their first bytes, in base64.
_USUAL_KEYS = frozenset({"model", "created_at", "message", "done"})
RULES = Rules(
    {"stop": End.STOP, "length": End.LENGTH, "load": End.CUT, "unload": End.CUT},
    outputs=(("message",), ()),
    reply_keys=openai.RULES.reply_keys,
    legal_name=r"[A-Za-z0-9_.:-]{1,128}",
    name_rule="1 to 128 letters, digits and the characters _ . : -",
    needs_ids=False,
    arguments_are_text=False,
    calls_come_whole=True,
    media_types=("image/png", "image/jpeg", "image/webp"),
    media_roles=("user", "tool", "assistant", "system"),
    takes_urls=False,
    keeps_media_in_place=False,
    has_tool_role=True,
    takes_plain=lambda message: is_plain_text(message, (*SPEAKERS, "tool")),
    call_holders=("function",),
    rewrites=FOR_OLLAMA,
    has_bare_root=True,
)


def _shape(data: Json) -> Shape | None:
    if "message" in data and not data.keys().isdisjoint(("done", "done_reason", "created_at")):
        return Shape.RESPONSE
    calls = [as_dict(call) for call in as_list(data.get("tool_calls"))]
    functions = [as_dict(call.get("function")) for call in calls if not ("id" in call and "type" in call)]
    has_thinking = isinstance(data.get("thinking"), str) and len(functions) == len(calls)
    if has_thinking or any("index" in it for it in functions):
        return Shape.MESSAGE if "type" not in data else None
    # Conversations written for chat templates have the same shape.
    is_marked = "tool_name" in data or isinstance(data.get("images"), list)
    return Shape.HINT if is_marked or any(isinstance(it.get("arguments"), dict) for it in functions) else None


def _feed(chunk: Json, out: Assembler) -> bool:
    """Reads a line of a stream, or a whole response. Text comes in pieces, and each call whole."""
    message = chunk if "role" in chunk else chunk.get("message")
    if not isinstance(message, dict) and "done" not in chunk:
        return False
    message = as_dict(message)
    check_role(message.get("role"))
    for part in openai.read_parts(message):
        if isinstance(part, (Text, Reasoning)):
            out.say(type(part), part.text, type(part))
        else:
            out.add(part)
    out.unfinished |= chunk.get("done") is False
    if chunk.get("done") is False and chunk.keys() <= _USUAL_KEYS and message.keys() <= {"role", "content"}:
        return True  # Nearly every line holds no more than that.
    out.annotate(without(message, "role", "content", "tool_calls"))
    out.end(as_word(chunk.get("done_reason")) or ("stop" if chunk.get("done") else ""))
    out.usage = usage_of(chunk, ["prompt_eval_count"], ["eval_count"]) or out.usage
    return True


def _decode(message: Json) -> Message:
    decoded = openai.decode(message)._replace(api="ollama")
    images = [attachment("", data, {}) for data in as_list(message.get("images"))]
    media = tuple(it._replace(mime_type=_TYPES.get(it.data[:4], "image/png"), native=message) for it in images)
    if media and decoded.parts and isinstance(reply := decoded.parts[0], Reply):
        return decoded._replace(parts=(reply._replace(media=media),))
    return decoded._replace(parts=decoded.parts + media)


def _encode(message: Message) -> list[Json]:
    if replies := [part for part in message.parts if isinstance(part, Reply)]:
        return list(map(_write_reply, replies))
    text = message._replace(parts=tuple(part for part in message.parts if not isinstance(part, Attachment)))
    written = openai.encode(text, _write_call, has_legacy_form=False)
    written[0] = _images(message.parts) | written[0]
    return [it if "content" in it and it["content"] is not None else {**it, "content": ""} for it in written]


def _images(parts: Sequence[Part]) -> Json:
    images = [part.data for part in parts if isinstance(part, Attachment)]
    return {"images": images} if images else {}


def _write_call(call: CallPart) -> Json:
    kept = without(call.native or {}, "id", "name", *ARGUMENT_KEYS)
    return kept | ({"id": call.id} if call.id else {}) | {"function": openai.function_with_object(call)}


def _write_reply(reply: Reply) -> Json:
    written, call = reply.native or {"content": flagged(reply.text, reply.failed), **_images(reply.media)}, reply.call
    if call is None:
        return written
    address = {"role": "tool", "tool_name": call.name, **({"tool_call_id": call.id} if call.id else {})}
    return address | without(written, "tool_call_id") | address


def _write_tools(tools: Sequence[Tool]) -> list[Json]:
    written = ({"type": "function", "function": without(openai.function_definition(it), "strict")} for it in tools)
    return [built_in_definition(tool, "ollama") or it for tool, it in zip(tools, written, strict=True)]


def _tool_choice(choice: str | Tool) -> Any:
    if choice != "auto":
        raise UsageError("Ollama has no tool_choice; offer only the tools that the model may call")
    return None


OLLAMA = Codec("ollama", RULES, _shape, _feed, _decode, _encode, _write_tools, _tool_choice)
