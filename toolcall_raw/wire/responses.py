"""The codec for OpenAI's Responses API.

A turn is a list of items, not one message: reasoning, text and each call have their own. A result is paired by
`call_id`, never by `id`. The types of item are tables, in `responses_items.py`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ..model.jsondata import as_dict, as_list, as_text, dump_model, without
from ..model.message import (
    CUT_OFF,
    Attachment,
    CallPart,
    End,
    Kind,
    Message,
    Opaque,
    Part,
    Reasoning,
    Refusal,
    Reply,
    Text,
    is_marked,
)
from ..model.values import Json, ResponseError
from ..tools.rewriting import FOR_OPENAI
from ..tools.strict_mode import STRICT_FOR_OPENAI
from ..tools.tool import Tool, origin_of
from . import responses_items as items
from .assembler import Assembler
from .codec import Codec, Rules, Shape, for_each, must_be_text
from .fields import (
    PDF,
    SPEAKERS,
    arguments_as_text,
    as_id,
    as_key,
    as_word,
    built_in_definition,
    error_message,
    find_arguments,
    from_url,
    is_calls_own_id,
    is_flagged,
    is_plain_text,
    once_each,
    result_text,
    split_blocks,
    text_of,
    usage_of,
    with_arguments,
)
from .mending import WRITTEN_FOR_CHAT, chat_blocks_converted
from .openai import custom_definition, function_definition

# A response's status, and the reasons that it gives for being incomplete.
FINISH_REASONS = {
    "completed": End.STOP,
    **dict.fromkeys(("queued", "in_progress"), End.UNFINISHED),
    **dict.fromkeys(("incomplete", "max_output_tokens"), End.LENGTH),
    "content_filter": End.FILTER,
    "failed": End.FAILURE,
    **dict.fromkeys(("cancelled", "max_messages", "steered", "reasoning_deadline_exceeded"), End.CUT),
}

# For each event that adds to an item: the item's type, and the kind of part.
DELTAS: dict[str, tuple[str, Any]] = {
    "response.function_call_arguments.delta": ("function_call", Kind.FUNCTION),
    "response.custom_tool_call_input.delta": ("custom_tool_call", Kind.CUSTOM),
    "response.output_text.delta": ("message", Text),
    "response.refusal.delta": ("refusal", Refusal),
    "response.reasoning_summary_text.delta": ("reasoning", Reasoning),
    "response.reasoning_text.delta": ("reasoning", Reasoning),
}
ARGUMENTS_DONE = {
    "response.function_call_arguments.done": "function_call",
    "response.custom_tool_call_input.done": "custom_tool_call",
}
_OWN_PARTS = ("input_text", "input_image", "input_file", "output_text")
_MESSAGE_KEYS = ("role", "content", "type", "id", "status", "phase")
ITEM_EVENTS = ("response.output_item.added", "response.output_item.done")
END_EVENTS = ("response.completed", "response.incomplete", "response.failed")
# These say nothing that the item's `done` event does not say again.
PROGRESS_EVENTS = (
    r"response\.(created|queued|in_progress|(audio|compaction|content_part|output_text|refusal|reasoning_\w+|shell_call_\w+"
    r"|mcp_\w+|(code_interpreter|file_search|web_search|image_generation)_call\w*)\..+)"
)


def _shape(data: Json) -> Shape | None:
    kind = as_text(data.get("type"))
    if isinstance(data.get("output"), list) and "call_id" not in data:
        return Shape.RESPONSE
    if not kind or ("role" in data and kind not in items.FROM_THE_APP):
        has_own_parts = any(as_dict(it).get("type") in _OWN_PARTS for it in as_list(data.get("content")))
        return Shape.HINT if has_own_parts else None
    if kind.startswith("response."):
        return Shape.CHUNK
    is_known = kind in items.CALLS or kind in items.REPLIES or kind in items.FROM_THE_SERVER or kind == "reasoning"
    return Shape.MESSAGE if is_known or kind in items.FROM_THE_APP or "call_id" in data else None


# Reading.


def _decode(item: Json) -> Message:
    role, kind = as_text(item.get("role")), as_text(item.get("type"))
    if role not in ("", "assistant"):
        content = item.get("content")
        parts = [Text(content)] if isinstance(content, str) else map(_read_content, as_list(content))
        return Message(role, tuple(parts), "responses", item)
    [first, *rest] = _read_item(item)
    if isinstance(first, Reply):
        return Message("tool", (first,), "responses")
    is_foreign = isinstance(first, Opaque) and (kind in items.FROM_THE_APP or not kind)
    return Message(kind if is_foreign else "assistant", (first, *rest), "responses")


def _read_content(given: Any) -> Part:
    part = as_dict(given)
    if part.get("type") in ("input_image", "computer_screenshot"):
        return from_url(part.get("image_url"), part)
    if part.get("type") == "input_file":
        return from_url(part.get("file_data") or part.get("file_url"), part, PDF)
    return Text(part["text"], part) if isinstance(part.get("text"), str) else Opaque(given)


def _read_item(item: Json) -> Iterator[Part]:
    kind = as_text(item.get("type"))
    if row := items.row_of(item):
        yield _read_call(item, row)
    elif item.get("role") == "assistant" or (kind == "message" and not item.get("role")):
        yield Text(text_of(item.get("content")), item, own=bool(item.get("id")))
        if refusal := "".join(as_text(as_dict(part).get("refusal")) for part in as_list(item.get("content"))):
            yield Refusal(refusal)
    elif kind == "reasoning":
        thoughts = as_list(item.get("content") or item.get("summary"))
        # Servers that send reasoning as plain `content`, such as DeepSeek's, take it back in any place.
        is_openais = as_text(item.get("id")).startswith("rs_") and not item.get("content")
        yield Reasoning("\n".join(text_of([part]) for part in thoughts), item, is_openais)
    elif item.get("execution") == "server" or kind in items.FROM_THE_SERVER:
        yield Opaque(item, id=as_id(item.get("call_id")))
    elif kind in items.REPLIES or (kind.endswith("_output") and "call_id" in item):
        key = items.REPLIES[kind].reply_id_key if kind in items.REPLIES else "call_id"
        call_id = as_id(item.get(key) or (kind == "local_shell_call_output" and item.get("id")))
        said = item["output"] if "output" in item else without(item, "type", key)
        text, media = split_blocks([said] if isinstance(said, dict) else said, _read_content)
        text = text if media else result_text(said)
        yield Reply(text, call_id, "", item, item.get("status") == "failed" or is_flagged(text), media=media)
    else:
        yield Opaque(item, kind in items.CALLS or kind in items.FROM_THE_APP, as_id(item.get("call_id")))


def _read_call(item: Json, row: items.CallType) -> CallPart:
    is_built_in, is_whole = row.kind is Kind.BUILT_IN, items.STATUSES.get(as_word(item.get("status")), False)
    name = row.tool or as_text(item.get("server_label" if is_built_in else "name"))
    arguments = item.get(row.arguments) if isinstance(row.arguments, str) else row.arguments(item)
    fault, namespace = CUT_OFF if is_whole is False else row.fault, as_text(item.get("namespace"))
    call = CallPart(name, arguments, as_id(item.get(row.id_key)), item, row.kind, fault, namespace)
    call = call._replace(open=_is_open(item), deferred=bool(item.get("async") or item.get("async_")))
    return call if is_built_in else find_arguments(call, (item,), items.CALL_KEYS)


def _is_open(item: Json) -> bool:
    """Whether the call is still arriving. One that a program makes stays "in_progress" until it is answered."""
    return item.get("status") == "in_progress" and as_dict(item.get("caller")).get("type") != "program"


def _feed(chunk: Json, out: Assembler) -> bool:
    kind, shape = as_text(chunk.get("type")), _shape(chunk)
    if shape is Shape.CHUNK:
        out.unfinished = True
        return _feed_event(kind, chunk, out)
    if shape is Shape.MESSAGE and _decode(chunk).role != "assistant":
        raise ResponseError(f"expected the model's output, but this item's type is {kind!r}")
    if shape:
        _feed_response(chunk if shape is Shape.RESPONSE else {"output": [chunk]}, out)
    return shape is not None


def _feed_response(response: Json, out: Assembler) -> None:
    listed = filter(None, map(as_dict, map(dump_model, as_list(response.get("output")))))
    out.take([part for item in listed for part in _read_item(item)])
    out.end(as_word(as_dict(response.get("incomplete_details")).get("reason")))
    out.end(as_word(response.get("status")))
    out.error = error_message(response["error"]) if response.get("error") else out.error
    out.usage = usage_of(response.get("usage"), ["input_tokens"], ["output_tokens"], "total_tokens") or out.usage


def _keys(kind: str, item_id: Any, event: Json) -> list[object]:
    """The keys by which an event may point to its item, the surest first.

    Some servers give every item one id, or each event a new one. Others give every item one index.
    """
    item_id, index = as_key(item_id), as_key(event.get("output_index"))
    by_id = [(kind, item_id, None)] if item_id else []
    return [(kind, item_id, index), *by_id, (kind, None, index), (kind, None, None)]


def _feed_event(kind: str, event: Json, out: Assembler) -> bool:
    if kind in DELTAS:
        item_type, part_kind = DELTAS[kind]
        key, delta = _key_of(item_type, event, out), event.get("delta")
        if not isinstance(part_kind, Kind):
            out.say(part_kind, as_text(delta), key)
        elif delta and not (isinstance(delta, str) and out.add_fragment(key, delta)):
            out.extend_call(key, CallPart("", delta, kind=part_kind))
    elif kind in ARGUMENTS_DONE:
        field = items.CALLS[ARGUMENTS_DONE[kind]].arguments
        out.state_arguments(_key_of(ARGUMENTS_DONE[kind], event, out), event.get(as_text(field)))
    elif kind in ITEM_EVENTS:
        item = as_dict(event.get("item"))
        for part in _read_item(item) if item else ():
            keys = _keys("refusal" if isinstance(part, Refusal) else as_text(item.get("type")), item.get("id"), event)
            if kind.endswith("added"):
                out.add(part._replace(open=True) if isinstance(part, CallPart) else part, *keys)
            else:
                out.restate(part, *keys)
    elif kind in END_EVENTS:
        response = as_dict(event.get("response"))
        _feed_response(response, out)
        out.end(kind.removeprefix("response."))
    elif not re.fullmatch(PROGRESS_EVENTS, kind):
        if not event.keys().isdisjoint(("item_id", "output_index", "delta")):  # Else it is about the whole response.
            out.doubt(_key_of("function_call", event, out))
        return False
    return True


def _key_of(item_type: str, event: Json, out: Assembler) -> object:
    keys = _keys(item_type, event.get("item_id"), event)
    return out.find(*keys[: None if event.get("output_index") is None else -1])


def _settle(message: Message) -> Message:
    """Makes each call opaque whose result is in the same response, since the server has run it."""
    answered = {part.id for part in message.parts if isinstance(part, Reply)}
    parts = tuple(
        Opaque(part.native, id=part.id) if isinstance(part, (CallPart, Reply)) and part.id in answered else part
        for part in message.parts
    )
    has_calls = message.ending.reason == "stop" and any(isinstance(part, CallPart) for part in parts)
    ending = message.ending._replace(reason="tool_calls") if has_calls else message.ending
    return message._replace(parts=parts, ending=ending)


# Mending the shape of a stored message. Each function is one of the `shape_rules` below.


def _item_id(item: Json, codec: Codec) -> list[Json] | None:
    return [without(item, "id")] if is_calls_own_id(item) else None


def _null_status(item: Json, codec: Codec) -> list[Json] | None:
    return [without(item, "status")] if item.get("status", "") is None else None


def _text_types(item: Json, codec: Codec) -> list[Json] | None:
    """Gives each text the type for its role: "output_text" for the model, and else "input_text"."""
    right = "output_text" if item.get("role") == "assistant" else "input_text"
    wrong = [it for it in ("text", "input_text", "output_text") if it != right and "role" in item]
    mend = for_each("content", lambda it: it | {"type": right} if as_dict(it).get("type") in wrong else None)
    return mend(item, codec)


# Writing.


def _encode(message: Message) -> list[Json]:
    if message.role == "assistant" or not any(isinstance(part, (Text, Attachment)) for part in message.parts):
        written = _with_own_ids([item for item in map(_write_item, message.parts) if item])
        notes = [item.pop(items.NOTE) for item in written if items.NOTE in item and message.role == "tool"]
        return [*written, *({"role": "user", "content": note} for note in notes)]
    content = list(map(items.input_part, message.parts))
    is_plain = message.parts == (Text(message.text),)
    return [{**(message.native or {}), "role": message.role, "content": message.text if is_plain else content}]


def _with_own_ids(written: list[Json]) -> list[Json]:
    """Takes the item's id off all but the first of the calls that were split from one item."""
    first = {as_key(item.get("id")): item for item in reversed(written) if item.get("type") == "function_call"}
    is_copy = (it.get("type") == "function_call" and first[as_key(it.get("id"))] is not it for it in written)
    return [without(item, "id") if copy else item for item, copy in zip(written, is_copy, strict=True)]


def _write_item(part: Part) -> Any:
    if isinstance(part, CallPart):
        return _write_call(part)
    if isinstance(part, Reply) and part.call:
        return _write_reply(part, part.call)
    return _write_message(part) if isinstance(part, Text) else part.native


def _write_message(part: Text) -> Json | None:
    item = part.native
    if item is None:
        # The type is optional, but llama.cpp refuses an assistant's message without it.
        return {"type": "message", "role": "assistant", "content": part.text} if part.text else None
    if not isinstance(item.get("content"), list):
        return {**item, "content": part.text}
    parts = [without(as_dict(each), "parsed") for each in item["content"]]
    if text_of(parts) != part.text:
        first = next((each for each in parts if "text" in each), {"type": "output_text"})
        parts = [{**first, "text": part.text, "annotations": []}, *(each for each in parts if "text" not in each)]
    return {**item, "content": parts}


def _row_for(call: CallPart) -> items.CallType:
    row = items.row_of(call.native or {}) if call.kind is Kind.BUILT_IN else None
    return row or items.CALLS["custom_tool_call" if call.kind is Kind.CUSTOM else "function_call"]


def _write_call(call: CallPart) -> Json:
    row, item = _row_for(call), dict(call.native or {})
    if row.kind is not Kind.BUILT_IN:
        item |= {"type": row.reply_type.removesuffix("_output"), "call_id": call.id, "name": call.name}
        item = with_arguments(item, as_text(row.arguments), arguments_as_text(call))
    if row.kind is Kind.BUILT_IN and (is_marked(call.arguments) or item.get("status") == "incomplete"):
        item["status"] = row.unfinished
    elif _is_open(item) and not call.open:
        item["status"] = row.unfinished if call.fault else "completed"
    return (without(item, "id") if is_calls_own_id(item) else item) | {row.id_key: call.id}


def _write_reply(reply: Reply, call: CallPart) -> Json:
    row = _row_for(call)
    if reply.native:
        return reply.native | {row.reply_id_key: call.id}
    asked = {key: value for key, value in (call.native or {}).items() if key in ("caller", "namespace") and value}
    is_member = "namespace" in asked and row.kind is Kind.FUNCTION
    asked = asked | {"name": call.name} if is_member else without(asked, "namespace")
    return {"type": row.reply_type, row.reply_id_key: call.id, **row.reply(reply), **asked}


def _write_tools(tools: Sequence[Tool]) -> list[Json]:
    written: list[Json] = []
    namespaces: dict[str, Json] = {}
    for tool in tools:
        origin = origin_of(tool, "responses")
        if built_in := built_in_definition(tool, "responses"):
            written.append(built_in)
        elif name := origin.get("namespace"):
            if name not in namespaces:
                written.append(namespaces.setdefault(name, {**origin["wrapper"], "tools": []}))
            namespaces[name]["tools"].append(_write_tool(tool, {}) | {"name": origin["name"]})
        else:  # With `strict` left out, this API would rewrite the schema to make it strict.
            written.append(_write_tool(tool, {"parameters": {"type": "object", "properties": {}}, "strict": False}))
    return once_each(written)


def _write_tool(tool: Tool, defaults: Json) -> Json:
    options = origin_of(tool, "responses").get("options", {})
    if tool.custom_format is None:
        return {"type": "function", "name": tool.name, **defaults, **function_definition(tool), **options}
    grammar = tool.custom_format.get("grammar")
    flat = {"format": {"type": "grammar", **grammar}} if grammar else {}
    return {"type": "custom", **custom_definition(tool), **flat, **options}


def _tool_choice(choice: str | Tool) -> Any:
    if isinstance(choice, str):
        return "required" if choice == "any" else choice
    if built_in := built_in_definition(choice, "responses"):
        return {key: built_in[key] for key in ("type", "server_label") if key in built_in}
    name = origin_of(choice, "responses").get("name", choice.name)
    return {"type": "function" if choice.custom_format is None else "custom", "name": name}


RULES = Rules(
    FINISH_REASONS,
    outputs=(("output",), ()),
    reply_keys=("type", "id", "call_id", "approval_request_id", "output", "status", "name", "namespace", "caller"),
    legal_id=r"(?s).{1,64}",
    has_items=True,
    calls_come_whole=True,
    results_follow_calls=False,
    neighbours_are_one_turn=True,
    system_roles=("system", "developer"),
    keeps_texts_apart=True,
    takes_plain=lambda message: is_plain_text(message, (*SPEAKERS, "developer"), _MESSAGE_KEYS),
    messages_key="input",
    kept_nulls=("result", "code", "outputs"),
    rewrites=FOR_OPENAI,
    strict_rewrites=STRICT_FOR_OPENAI,
    shape_rules=(
        ('the item\'s "id" is the id of its call', _item_id),
        ('its "status" is null', _null_status),
        ("a text has the type for another role or API", _text_types),
        (WRITTEN_FOR_CHAT, chat_blocks_converted("image_url", "file")),
        ("its output is not text", must_be_text("output", "input_text", "type", ("function_call_output",))),
    ),
)
RESPONSES = Codec("responses", RULES, _shape, _feed, _decode, _encode, _write_tools, _tool_choice, _settle)
