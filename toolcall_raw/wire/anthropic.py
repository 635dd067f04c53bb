"""The codec for Anthropic's Messages API.

A message's content is a list of blocks. A call is a `tool_use` block whose `input` is an object, and all of a turn's
results are `tool_result` blocks in the next user message. A stream has a start, deltas and a stop for each block.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..model.jsondata import as_dict, as_list, as_text, dicts_in, without, without_nulls
from ..model.message import CUT_OFF, Attachment, CallPart, End, Ending, Message, Opaque, Part, Reasoning, Reply, Text
from ..model.values import Json
from ..tools.rewriting import FOR_ANTHROPIC
from ..tools.strict_mode import STRICT_FOR_ANTHROPIC, check_anthropic_request
from ..tools.tool import Tool, origin_of
from .assembler import Assembler
from .codec import Codec, Rules, Shape, as_text_or_blocks, for_each, is_text_or_blocks
from .fields import (
    PDF,
    SPEAKERS,
    arguments_as_object,
    as_id,
    as_key,
    as_word,
    attachment,
    built_in_definition,
    check_role,
    find_arguments,
    is_plain_text,
    once_each,
    split_blocks,
    usage_of,
    with_arguments,
    with_media,
)
from .mending import WRITTEN_FOR_CHAT, chat_blocks_converted, chat_message_converted

FINISH_REASONS = {
    "end_turn": End.STOP,
    "stop_sequence": End.STOP,
    "tool_use": End.CALLS,
    "pause_turn": End.PAUSE,
    "compaction": End.PAUSE,
    "max_tokens": End.LENGTH,
    "model_context_window_exceeded": End.LENGTH,
    "refusal": End.FILTER,
    "server_timeout": End.CUT,
    "schema_enforcement_failed": End.CALLS_REJECTED,
}


def _takes_plain(message: Json) -> bool:
    """Whether it takes a message with no API's marks as it is. A list of text blocks does as well as a string."""
    blocks = dicts_in(message.get("content"))
    is_text = blocks and all(it.get("type") == "text" and "text" in it for it in blocks)
    return is_plain_text(message | {"content": ""} if is_text else message, SPEAKERS)


# Blocks that only this API has, and the others that go back as they came. None of the latter waits for the app.
_OWN_BLOCKS = ("tool_use", "tool_result", "redacted_thinking", "server_tool_use", "mcp_tool_use", "fallback")
OPAQUE_BLOCKS = (
    "redacted_thinking", "compaction", "fallback", "container_upload", "image", "document", "search_result",
    "server_tool_use", "web_search_tool_result", "web_fetch_tool_result", "advisor_tool_result",
    "code_execution_tool_result", "bash_code_execution_tool_result", "text_editor_code_execution_tool_result",
    "tool_search_tool_result", "mcp_tool_use", "mcp_tool_result", "mcp_tool_listing", "tool_addition", "tool_removal",
)  # fmt: skip
_HINTS = tuple(kind for kind in OPAQUE_BLOCKS if kind != "image")  # Chat templates have that one too.
# The SDK's stream helper repeats each delta as an event of its own.
_HELPER_EVENTS = ("text", "thinking", "input_json", "citation", "signature", "compaction")
_CALL_KEYS = ("type", "id", "name", "caller", "toolset_name", "cache_control")
_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def _shape(data: Json) -> Shape | None:
    if as_text(data.get("type")) in EVENTS:
        return Shape.CHUNK
    if not isinstance(data.get("content"), list) or "tool_calls" in data:
        return None
    if "stop_reason" in data:
        return Shape.RESPONSE
    blocks = list(map(as_dict, data["content"]))
    is_own = any(it.get("type") in _OWN_BLOCKS or (it.get("type") == "thinking" and "signature" in it) for it in blocks)
    hints = ("source" in it or it.get("type") in _HINTS for it in blocks)
    return Shape.MESSAGE if is_own else Shape.HINT if any(hints) else None


# Reading.


def _decode(message: Json) -> Message:
    content, reason = message.get("content"), as_word(message.get("stop_reason"))
    parts = (Text(content),) if isinstance(content, str) else tuple(map(_read_block, as_list(content)))
    ending = Ending(reason=reason or None)  # Logs keep whole responses. `as_one_output` says what the reason means.
    return Message(as_text(message.get("role")), parts, "anthropic", message, ending)


def _read_block(given: Any) -> Part:
    block = as_dict(given)
    kind = block.get("type")
    if kind == "text":
        return Text(as_text(block.get("text")), block)
    if kind == "thinking":
        return Reasoning(as_text(block.get("thinking")), block)
    if kind == "tool_use":
        name, namespace = as_text(block.get("name")), as_text(block.get("toolset_name"))
        call = CallPart(name, block.get("input"), as_id(block.get("id")), block, namespace=namespace)
        return find_arguments(call, (block,), _CALL_KEYS)
    if kind == "tool_result":
        status = block.get("status")
        failed = bool(block.get("is_error")) or status == "failed"
        text, media = split_blocks(block.get("content"), _read_block)
        return Reply(text, as_id(block.get("tool_use_id")), "", block, failed, status == "running", media=media)
    if kind in ("image", "document") and (source := as_dict(block.get("source"))).get("type") in ("base64", "url"):
        usual = "image/*" if kind == "image" else PDF
        file = attachment(source.get("media_type") or usual, source.get("data"), block)
        return file._replace(url=as_text(source.get("url")))
    return Opaque(given, kind in OPAQUE_BLOCKS, as_id(block.get("id")), as_id(block.get("tool_use_id")))


def _feed(chunk: Json, out: Assembler) -> bool:
    if event := EVENTS.get(as_text(chunk.get("type"))):
        out.unfinished = True
        event(chunk, as_key(chunk.get("index")), out)
    elif isinstance(chunk.get("content"), list):
        _feed_message(chunk, out)
    else:
        out.doubt(as_key(chunk.get("index", "")))
        return chunk.get("type") in _HELPER_EVENTS
    return True


def _feed_message(message: Json, out: Assembler) -> None:
    check_role(message.get("role"))
    is_response = "stop_reason" in message or message.get("type") == "message"
    blocks = [block for block in dicts_in(message.get("content")) if block.get("type")]
    incomplete = filter(None, map(_read_incomplete, as_list(message.get("incomplete_content"))))
    parts = [*map(_read_block, blocks), *incomplete]
    out.take(parts, None if is_response or out.unfinished else message)
    out.unfinished |= message.get("type") == "message" and message.get("stop_reason", "") is None
    _note_end(message, message, out)


def _read_incomplete(given: Any) -> Part | None:
    block = as_dict(given)
    if block.get("type") == "incomplete_tool_use":
        name, call_id = as_text(block.get("name")), as_id(block.get("tool_use_id"))
        return CallPart(name, block.get("partial_json"), call_id, fault=CUT_OFF)
    return Text(as_text(block.get("text"))) if block.get("type") == "incomplete_text" else None


def _note_end(holder: Json, ending: Json, out: Assembler) -> None:
    out.end(as_word(ending.get("stop_reason")))
    out.counts = (out.counts or {}) | without_nulls(as_dict(holder.get("usage")))
    out.usage = usage_of(out.counts, _INPUT_COUNTS, ["output_tokens"])


def _start_block(chunk: Json, index: Any, out: Assembler) -> None:
    block = as_dict(chunk.get("content_block"))
    if block.get("type") == "fallback":
        out.withdraw(index)
    if block.get("type"):
        part = _read_block(block)
        out.add(part._replace(open=True) if isinstance(part, CallPart) else part, index)


def _feed_delta(chunk: Json, index: Any, out: Assembler) -> None:
    delta = as_dict(chunk.get("delta"))
    kind = as_text(delta.get("type"))
    if kind in ("text_delta", "thinking_delta"):
        field = DELTAS[kind]
        out.say(Text if field == "text" else Reasoning, as_text(delta.get(field)), index)
    elif kind == "citations_delta":
        out.annotate({"citations": [delta.get("citation")]}, index)
    elif kind != "input_json_delta":
        out.annotate(without(delta, "type"), index) if kind in DELTAS else out.doubt(index)
    elif isinstance(out.part_at(index), Opaque):
        out.annotate({"input": as_text(delta.get("partial_json"))}, index)
    elif (piece := delta.get("partial_json")) and not (isinstance(piece, str) and out.add_fragment(index, piece)):
        out.extend_call(index, CallPart("", piece))


DELTAS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "input_json_delta": "partial_json",
    "citations_delta": "citation",
    "signature_delta": "signature",
    "compaction_delta": "content",
}
EVENTS: dict[str, Callable[[Json, Any, Assembler], None]] = {
    "message_start": lambda chunk, _, out: _feed_message(as_dict(chunk.get("message")) | {"type": "message"}, out),
    "content_block_start": _start_block,
    "content_block_delta": _feed_delta,
    "content_block_stop": lambda chunk, index, out: out.stop(index, whole=not chunk.get("incomplete")),
    "message_delta": lambda chunk, _, out: _note_end(chunk, as_dict(chunk.get("delta")), out),
    "message_stop": lambda chunk, index, out: None,
}


def _settle(message: Message) -> Message:
    return message._replace(parts=tuple(map(_settle_part, message.parts)))


def _settle_part(part: Part) -> Part:
    native = as_dict(part.native)
    if isinstance(part, Reasoning) and not native.get("signature"):  # It was cut off, and would be rejected.
        return part._replace(native=None)
    if isinstance(part, Opaque) and isinstance(native.get("input"), str):  # A server's tool, streamed.
        return part._replace(native={**native, "input": as_dict(arguments_as_object(CallPart("", native["input"])))})
    return Opaque(native, known=False) if isinstance(part, Reply) else part


# Mending the shape of a stored message. Each function is one of the `shape_rules` below.


def _bare_string(block: Any) -> Json | None:
    return {"type": "text", "text": block} if isinstance(block, str) else None


def _tool_result(block: Any) -> Json | None:
    """Mends a result whose content is data, or an error with no text."""
    content = block.get("content", "") if as_dict(block).get("type") == "tool_result" else "-"
    if content is not None and not is_text_or_blocks(content):
        return {**block, "content": as_text_or_blocks(content)}
    return {**block, "content": "Error"} if not content and block.get("is_error") else None


def _speakers_name(message: Json, codec: Codec) -> list[Json] | None:
    """Moves a message's `name`, which this API rejects, to the start of its text."""
    if not (name := as_text(message.get("name"))):
        return None
    decoded = codec.decode(message)
    place = next((at for at, it in enumerate(decoded.parts) if isinstance(it, (Text, Attachment))), len(decoded.parts))
    parts = (*decoded.parts[:place], Text(f"[From {name}]"), *decoded.parts[place:])
    return codec.encode(decoded._replace(parts=parts, native=without(message, "name")))


# Writing.


def _encode(message: Message) -> list[Json]:
    native, blocks = message.native or {}, [it for it in map(_write_block, message.parts) if it is not None]
    as_string = message.role != "assistant" or isinstance(native.get("content"), str)
    content = message.text if as_string and message.parts == (Text(message.text),) else blocks
    role = "user" if message.role == "tool" else message.role
    return [{"role": role, **native} | {"role": role, "content": content}] if blocks else []


def _write_block(part: Part) -> Any:
    native = part.native or {}
    if isinstance(part, Text):
        return {"type": "text", **native} | {"text": part.text}
    if isinstance(part, Reasoning):
        return part.native and {"type": "thinking", **native} | {"thinking": part.text}
    if isinstance(part, CallPart):
        call = {**native, "type": "tool_use", "id": part.id, "name": part.name}
        return with_arguments(call, "input", arguments_as_object(part))
    if isinstance(part, Attachment) and not native:
        inline = {"type": "base64", "media_type": part.mime_type, "data": part.data}
        source = {"type": "url", "url": part.url} if part.url else inline
        return {"type": "document" if part.mime_type == PDF else "image", "source": source}
    return _write_reply(part) if isinstance(part, Reply) else part.native


def _write_reply(reply: Reply) -> Any:
    if reply.call is None:
        return reply.native
    address = {"type": "tool_result", "tool_use_id": reply.call.id}
    if reply.native:
        return reply.native | address
    toolset = {"toolset_name": reply.call.namespace} if reply.call.namespace else {}
    outcome: Json = {"content": reply.text or "Error", "is_error": True} if reply.failed else {"content": reply.text}
    if reply.media:
        outcome["content"] = list(map(_write_block, with_media(reply.text, reply)))
    return address | outcome | toolset


def _write_tools(tools: Sequence[Tool]) -> list[Json]:
    return once_each(built_in_definition(tool, "anthropic") or _write_tool(tool) for tool in tools)


def _write_tool(tool: Tool) -> Json:
    schema, origin = {"type": "object", **(tool.parameters or {"properties": {}})}, origin_of(tool, "anthropic")
    optional = {"description": tool.description or None, "strict": tool.strict if origin else tool.strict or None}
    return {"name": tool.name, **without_nulls(optional), "input_schema": schema, **origin.get("options", {})}


def _tool_choice(choice: str | Tool) -> Any:
    return {"type": choice} if isinstance(choice, str) else {"type": "tool", "name": choice.name}


RULES = Rules(
    FINISH_REASONS,
    outputs=((),),
    reply_keys=("type", "tool_use_id", "content", "is_error", "status", "toolset_name"),
    legal_name=r"[A-Za-z0-9_-]{1,128}",
    name_rule="1 to 128 letters, digits, underscores and hyphens",
    legal_id=r"[A-Za-z0-9_-]+",
    ids_unique_in_history=True,
    arguments_are_text=False,
    closes_cut_calls=True,
    results_in_one_message=True,
    neighbours_are_one_turn=True,
    rejects_empty_content=True,
    rejects_blank_text=True,
    roles_alternate=True,
    has_later_system=True,
    largest_media={"image": 10 * 2**20},
    keeps_texts_apart=True,
    takes_plain=_takes_plain,
    kept_nulls=(),
    rewrites=FOR_ANTHROPIC,
    strict_rewrites=STRICT_FOR_ANTHROPIC,
    check_strict_request=check_anthropic_request,
    shape_rules=(
        ("its content is not text or a list", chat_message_converted),
        ("a text is not in a block", for_each("content", _bare_string)),
        (WRITTEN_FOR_CHAT, chat_blocks_converted("image_url", "file")),
        ("a result is not text or blocks, or is an empty error", for_each("content", _tool_result)),
        ('it has a "name"', _speakers_name),
    ),
)
ANTHROPIC = Codec("anthropic", RULES, _shape, _feed, _decode, _encode, _write_tools, _tool_choice, _settle)
