"""The codec for Amazon Bedrock's Converse API.

It is laid out like Anthropic's, but a block or an event is known by its one key, such as `toolUse`. boto3 has bytes
where JSON has base64: both are read, and `as_sent` gives bytes.
"""

from __future__ import annotations

import base64
import binascii
from collections.abc import Callable, Sequence
from typing import Any

from ..model import jsondata
from ..model.jsondata import as_dict, as_list, as_text, without, without_nulls
from ..model.message import Attachment, CallPart, End, Message, Opaque, Part, Reasoning, Reply, Text
from ..model.values import Json, UsageError
from ..tools.rewriting import FOR_BEDROCK
from ..tools.strict_mode import STRICT_FOR_ANTHROPIC, check_anthropic_request
from ..tools.tool import Tool, origin_of
from .assembler import Assembler
from .codec import Codec, Rules, Shape, for_each
from .fields import (
    PDF,
    arguments_as_object,
    as_id,
    as_key,
    as_word,
    attachment,
    built_in_definition,
    check_role,
    error_message,
    find_arguments,
    result_text,
    text_of,
    usage_of,
    with_arguments,
    with_media,
)
from .mending import WRITTEN_FOR_CHAT, chat_blocks_converted, chat_message_converted

FINISH_REASONS = {
    **dict.fromkeys(("end_turn", "stop_sequence"), End.STOP),
    "tool_use": End.CALLS,
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), End.LENGTH),
    **dict.fromkeys(("guardrail_intervened", "content_filtered"), End.FILTER),
    "malformed_model_output": End.CUT,
    "malformed_tool_use": End.CALLS_REJECTED,
}
# These go back as they came. None of them waits for the app.
OPAQUE_BLOCKS = ("video", "audio", "guardContent", "cachePoint", "searchResult", "toolAddition", "toolRemoval")
BLOCKS = ("text", "image", "document", "toolUse", "toolResult", "reasoningContent", "citationsContent", *OPAQUE_BLOCKS)
_BESIDE_DOCUMENT = "(A document is attached.)"  # The API takes none without a text.
_CALL_KEYS = ("toolUseId", "name", "type")
_INPUT_COUNTS = ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")


def _shape(data: Json) -> Shape | None:
    if len(data) == 1 and ((name := as_text(next(iter(data)))) in EVENTS or name.endswith("Exception")):
        return Shape.CHUNK
    if isinstance(data.get("output"), dict) and ("message" in data["output"] or "stopReason" in data):
        return Shape.RESPONSE
    blocks = [without_nulls(as_dict(block)) for block in as_list(data.get("content"))]
    # Other APIs have blocks of text or media with one key too, so beside an odd block only a call or a result tells.
    telling = BLOCKS if all(len(it) == 1 for it in blocks) else ("toolUse", "toolResult")
    is_own = any(key in telling for it in blocks for key in it)
    return Shape.MESSAGE if is_own and "tool_calls" not in data and "tool_call_id" not in data else None


# Reading.


def _decode(message: Json) -> Message:
    content, role = message.get("content"), as_text(message.get("role"))
    parts: list[Part] = [Text(content)] if isinstance(content, str) else list(map(_read_block, as_list(content)))
    if role == "assistant":  # There a result is that of a tool which the server ran.
        parts = [Opaque(part.native) if isinstance(part, Reply) else part for part in parts]
    return Message(role, tuple(parts), "bedrock", message)


def _read_block(given: Any) -> Part:
    block = as_dict(given)
    if isinstance(block.get("text"), str):
        return Text(block["text"], block)
    if "citationsContent" in block:
        return Text(text_of(as_dict(block["citationsContent"]).get("content")), block)
    if (use := as_dict(block.get("toolUse"))) and use.get("type") != "server_tool_use":
        call = CallPart(as_text(use.get("name")), use.get("input"), as_id(use.get("toolUseId")), block)
        return find_arguments(call, (use,), _CALL_KEYS)
    if result := as_dict(block.get("toolResult")):
        inner = list(map(_read_block, as_list(result.get("content"))))
        said = (it for it in inner if not isinstance(it, Attachment))
        texts = (it.text if type(it) is Text else result_text(as_dict(it.native).get("json", it.native)) for it in said)
        media, failed = tuple(it for it in inner if isinstance(it, Attachment)), result.get("status") == "error"
        return Reply("\n".join(texts), as_id(result.get("toolUseId")), "", block, failed, media=media)
    if thought := as_dict(as_dict(block.get("reasoningContent")).get("reasoningText")):
        return Reasoning(as_text(thought.get("text")), block)
    file = as_dict(block.get("image") or block.get("document"))
    if (data := as_dict(file.get("source")).get("bytes")) and ("image" in block or file.get("format") == "pdf"):
        return attachment(f"image/{file.get('format')}" if "image" in block else PDF, data, block)
    return Opaque(given, all(key in BLOCKS for key in block))


def _feed(chunk: Json, out: Assembler) -> bool:
    if (shape := _shape(chunk)) is Shape.CHUNK:
        [(name, event)] = chunk.items()
        out.unfinished = True
        if name in EVENTS:
            EVENTS[name](as_dict(event), as_key(as_dict(event).get("contentBlockIndex")), out)
        else:
            out.error = f"{name}: {error_message(event)}"
    elif shape:
        message = chunk if shape is Shape.MESSAGE else as_dict(chunk["output"].get("message"))
        check_role(message.get("role"))
        # What has no role is no message, and boto3 would refuse its other keys in the echo.
        out.take(_decode({**message, "role": "assistant"}).parts, message if "role" in message else None)
        _note_end(chunk, None, out)
    return shape is not None


def _note_end(event: Json, _: Any, out: Assembler) -> None:
    out.end(as_word(event.get("stopReason")))
    out.usage = usage_of(event.get("usage"), _INPUT_COUNTS, ["outputTokens"]) or out.usage


def _start_block(event: Json, index: Any, out: Assembler) -> None:
    if start := as_dict(event.get("start")):
        part = _read_block(start)
        is_known = start.keys() <= {*BLOCKS}
        out.add(part._replace(open=True) if isinstance(part, CallPart) else Opaque(start, is_known), index)


def _feed_delta(event: Json, index: Any, out: Assembler) -> None:
    for kind, value in without_nulls(as_dict(event.get("delta"))).items():
        if kind in DELTAS:
            DELTAS[kind](value, index, out)
        else:
            out.doubt(index)


def _feed_input(value: Any, index: Any, out: Assembler) -> None:
    piece = as_dict(value).get("input")
    if isinstance(out.part_at(index), Opaque):
        out.annotate({"toolUse": {"input": as_text(piece)}}, index)
    elif piece and not (isinstance(piece, str) and out.add_fragment(index, piece)):
        out.extend_call(index, CallPart("", piece))


def _feed_reasoning(value: Any, index: Any, out: Assembler) -> None:
    fields = as_dict(value)
    if "redactedContent" in fields:
        if not isinstance(out.part_at(index), Opaque):
            out.add(Opaque({"reasoningContent": {}}), index)
        out.annotate({"reasoningContent": {"redactedContent": [fields["redactedContent"]]}}, index)
    else:
        out.say(Reasoning, as_text(fields.get("text")), index)
        out.annotate({"reasoningContent": {"reasoningText": without(fields, "text")}}, index)


def _feed_citation(value: Any, index: Any, out: Assembler) -> None:
    out.say(Text, "", index)
    out.annotate({"citationsContent": {"citations": [value]}}, index)


DELTAS: dict[str, Callable[[Any, Any, Assembler], None]] = {
    "text": lambda value, index, out: out.say(Text, as_text(value), index),
    "toolUse": _feed_input,
    "toolResult": lambda value, index, out: out.annotate({"toolResult": {"content": as_list(value)}}, index),
    "reasoningContent": _feed_reasoning,
    "citation": _feed_citation,
    "image": lambda value, index, out: out.annotate({"image": _in_pieces(value)}, index),
}
EVENTS: dict[str, Callable[[Json, Any, Assembler], None]] = {
    "messageStart": lambda event, index, out: check_role(event.get("role")),
    "contentBlockStart": _start_block,
    "contentBlockDelta": _feed_delta,
    "contentBlockStop": lambda event, index, out: out.stop(index),
    "messageStop": _note_end,
    "metadata": _note_end,
}


def _in_pieces(image: Any) -> Json:
    source = as_dict(as_dict(image).get("source"))
    return {"source": {"bytes": [source["bytes"]]}} if "bytes" in source else as_dict(image)


def _settle(message: Message) -> Message:
    return message._replace(parts=tuple(_settle_part(part, message.ending.is_sound) for part in message.parts))


def _settle_part(part: Part, sound: bool) -> Part:
    native = as_dict(part.native)
    if isinstance(part, Reasoning):  # One that was cut off before its signature would be rejected.
        is_signed = as_dict(as_dict(native.get("reasoningContent")).get("reasoningText")).get("signature")
        return part if sound or is_signed else part._replace(native=None)
    if isinstance(part, Opaque) and "text" in native and without_nulls(native).keys() <= {"text"}:
        return Text(result_text(native["text"]))  # It is no string, which boto3 would refuse.
    if isinstance(part, Opaque) and isinstance((use := as_dict(native.get("toolUse"))).get("input"), str):
        arguments = as_dict(arguments_as_object(CallPart("", use["input"])))
        return part._replace(native={"toolUse": {**use, "input": arguments}})
    return part._replace(native=_with_bytes(native)) if isinstance(part, Opaque) and native else part


# Mending the shape of a stored message. Each function is one of the `shape_rules` below.


def _tool_result_blocks(block: Any) -> Json | None:
    """Mends a result whose content is not a list of `text` and `json` blocks, or is an error with no text."""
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


# Writing.


def _encode(message: Message) -> list[Json]:
    role, blocks = "user" if message.role == "tool" else message.role, _write_blocks(message.parts)
    if any("document" in as_dict(it) for it in blocks) and not any("text" in as_dict(it) for it in blocks):
        blocks.append({"text": _BESIDE_DOCUMENT})
    return [{"role": role, **(message.native or {})} | {"role": role, "content": blocks}] if blocks else []


def _write_blocks(parts: Sequence[Part]) -> list[Any]:
    return [block for block in map(_write_block, parts) if block is not None]


def _write_block(part: Part) -> Any:
    native = part.native or {}
    if isinstance(part, Text) and "citationsContent" in native:
        cited = as_dict(native["citationsContent"])
        is_same = text_of(cited.get("content")) == part.text
        return native if is_same else {"citationsContent": {**cited, "content": [{"text": part.text}]}}
    if isinstance(part, Text):
        return {**native, "text": part.text}
    if isinstance(part, Reasoning) and native:
        thought = as_dict(as_dict(native.get("reasoningContent")).get("reasoningText"))
        return {**native, "reasoningContent": {"reasoningText": {"text": "", **thought} | {"text": part.text}}}
    if isinstance(part, CallPart):
        use = {"toolUseId": "", **as_dict(native.get("toolUse"))} | {"toolUseId": part.id, "name": part.name}
        use = without(use, "type") if use.get("type") == "tool_use" else use  # It is sent, but not taken back.
        return {**native, "toolUse": with_arguments(use, "input", arguments_as_object(part))}
    if isinstance(part, Reply) and part.call:
        text = part.text if part.text.strip() else "Error" if part.failed else ""
        new = {"content": _write_blocks(with_media(text, part)), **({"status": "error"} if part.failed else {})}
        result = {"toolUseId": "", **(native.get("toolResult") or new)} | {"toolUseId": part.call.id}
        return {**native, "toolResult": result}
    return _write_media(part) if isinstance(part, Attachment) and not native else part.native


def _write_media(media: Attachment) -> Json:
    file = {"format": media.mime_type.partition("/")[2], "source": {"bytes": media.data}}
    if media.mime_type != PDF:
        return {"image": file}
    # Two documents in one request cannot have the same name.
    return {"document": {**file, "name": f"document {binascii.crc32(f'{media.place}{media.data}'.encode()):08x}"}}


def _with_bytes(value: Any, key: str = "") -> Any:
    """A copy with bytes for base64, and for a list of pieces. What a model or a tool wrote is not looked into."""
    if key in ("bytes", "redactedContent") and isinstance(value, (str, list)):
        return b"".join(map(_as_bytes, value if isinstance(value, list) else [value]))
    if isinstance(value, dict) and key not in ("input", "json"):
        return {name: _with_bytes(item, name) for name, item in value.items()}
    return [_with_bytes(item) for item in value] if isinstance(value, list) and key == "content" else value


def _as_bytes(piece: Any) -> bytes:
    try:
        return piece if isinstance(piece, bytes) else base64.b64decode(as_text(piece))
    except ValueError:
        return as_text(piece).encode(errors="replace")


def _write_tools(tools: Sequence[Tool]) -> list[Json]:
    return [built_in_definition(tool, "bedrock") or _write_tool(tool) for tool in tools]


def _write_tool(tool: Tool) -> Json:
    schema = {"json": {"type": "object", **(tool.parameters or {"properties": {}})}}
    fields = {"name": tool.name, "description": tool.description or None, "inputSchema": schema}
    options = origin_of(tool, "bedrock").get("options", {})
    return {"toolSpec": without_nulls({**fields, "strict": tool.strict or None}) | options}


def _tool_choice(choice: str | Tool) -> Any:
    if choice == "none":
        raise UsageError('Bedrock has no tool_choice "none"; say so in the prompt')
    return {choice: {}} if isinstance(choice, str) else {"tool": {"name": choice.name}}


RULES = Rules(
    FINISH_REASONS,
    outputs=(("output", "message"), ()),
    reply_keys=("toolResult",),
    legal_id=r"[A-Za-z0-9_.:-]{1,64}",
    ids_unique_in_history=True,
    arguments_are_text=False,
    closes_cut_calls=True,
    results_in_one_message=True,
    rejects_empty_content=True,
    rejects_blank_text=True,
    takes_users_spaces=True,
    roles_alternate=True,
    calls_follow_user=True,
    calls_need_tools=True,
    largest_media={"image": 5 * 2**20, "application": 6 * 2**20},  # 3.75 MB and 4.5 MB.
    takes_urls=False,
    keeps_texts_apart=True,
    kept_nulls=(),
    call_holders=("toolUse",),
    system_field=lambda prompt: {"system": [{"text": prompt}]},
    tools_field=lambda tools: {"toolConfig": {"tools": tools}},
    rewrites=FOR_BEDROCK,
    has_bare_root=True,
    strict_rewrites=STRICT_FOR_ANTHROPIC,
    check_strict_request=check_anthropic_request,
    shape_rules=(
        (WRITTEN_FOR_CHAT, chat_message_converted),
        (WRITTEN_FOR_CHAT, chat_blocks_converted("text", "image_url", "file")),
        ("a result is not a list of text and objects, or is an empty error", for_each("content", _tool_result_blocks)),
        ("a document has no text beside it", _lone_document),
    ),
)
BEDROCK = Codec("bedrock", RULES, _shape, _feed, _decode, _encode, _write_tools, _tool_choice, _settle, _with_bytes)
