"""The codec for OpenAI's Chat Completions and the many servers that imitate it.

A message has `content` and `tool_calls`, whose `arguments` are JSON text, and each result is a message with the role
"tool". The imitators differ in small ways, so reading is lenient. Ollama, chat templates and the text protocol build on
these functions.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..model.jsondata import as_dict, as_list, as_text, dicts_in, without, without_nulls
from ..model.message import (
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
    is_blank,
)
from ..model.values import Json, ResponseError
from ..tools.rewriting import FOR_OPENAI
from ..tools.strict_mode import STRICT_FOR_OPENAI
from ..tools.tool import Tool, origin_of
from .assembler import Assembler
from .codec import Codec, Rules, Shape, must_be_text
from .fields import (
    ARGUMENT_KEYS,
    FILE_NAME,
    OTHER_CHOICE,
    PDF,
    arguments_as_object,
    arguments_as_text,
    as_id,
    as_key,
    as_url,
    as_word,
    built_in_definition,
    carried,
    check_role,
    error_message,
    find_arguments,
    flagged,
    from_url,
    is_flagged,
    is_plain_text,
    refused_call,
    split_blocks,
    text_of,
    usage_of,
    with_arguments,
)

FINISH_REASONS = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end", "complete", "normal"), End.STOP),
    **dict.fromkeys(("tool_calls", "function_call", "tool_call", "tool"), End.CALLS),
    **dict.fromkeys(("length", "model_length"), End.LENGTH),
    **dict.fromkeys(("content_filter", "sensitive"), End.FILTER),
    **dict.fromkeys(("null", "none"), End.UNFINISHED),
    "error": End.FAILURE,
}

_USUAL_KEYS = frozenset({"role", "content", "tool_calls"})
_MESSAGE_KEYS = frozenset({*_USUAL_KEYS, "function_call", "reasoning_content", "refusal"})
_STORED_KEYS = frozenset({*_USUAL_KEYS, "tool_call_id", "name", "weight"})
_USUAL_ROLES = frozenset({"system", "developer", "user", "assistant", "tool"})
_REASONING_KEYS = ("reasoning_content", "reasoning")
_CALL_KEYS = frozenset({"index", "id", "type", "name", "function", "custom", "extra_content", "parsed_arguments"})
_CALL_TYPES = ("tool_use", "tool_call", "function_call", "function")
_OTHER_PARTS = ("input_audio", "reference")
_RESULT_ROLES = ("tool", "function", "ipython")


def is_usual(output: Json) -> bool:
    """A quick yes for an assistant message that holds only text, or function calls and no key that says more."""
    if "tool_calls" not in output:
        return is_plain_text(output, ("assistant",))
    try:
        for call in (calls := output["tool_calls"]):
            if call["type"] != "function" or "id" not in call:
                return False
        return bool(calls) and output["role"] == "assistant" and output.keys() <= _MESSAGE_KEYS
    except (LookupError, TypeError):
        return False


def has_no_other_marks(message: Json) -> bool:
    """A quick yes for a stored message that no other codec would claim."""
    if not message.keys() <= _STORED_KEYS or type(message.get("content")) is list:
        return False
    calls = message.get("tool_calls")
    return not calls or (type(calls) is list and all(type(it) is dict and "id" in it and "type" in it for it in calls))


def is_wholly_read(message: Any) -> bool:
    """A quick yes for a stored message of the usual kind, which has no place in which a call could go unread."""
    try:
        if not (message.keys() <= _STORED_KEYS and message["role"] in _USUAL_ROLES):
            return False
        if type(content := message.get("content")) is not str and content is not None:
            return False
        if (calls := message.get("tool_calls")) is None:
            return True
        for call in calls:
            inner = call["function"]
            name, arguments = inner["name"], inner["arguments"]
            if len(call) + len(inner) != 5 or call["type"] != "function" or not name.strip():
                return False
            if type(arguments) is not str or type(call["id"]) is not str:
                return False
        return bool(calls) and message["role"] == "assistant"
    except (LookupError, TypeError, AttributeError):
        return False


def plain_fields(message: Json) -> tuple[str, str | None, str | None, list[CallPart]]:
    """The role, the text, the id of the call that it answers and the calls of a message that `is_wholly_read`."""
    calls, answered = message.get("tool_calls"), message.get("tool_call_id")
    answered = answered if answered is None else as_id(answered)
    return message["role"], message.get("content"), answered, list(map(_read_call, calls)) if calls else []


def _shape(data: Json) -> Shape | None:
    if "choices" in data:
        first = as_dict(next(iter(as_list(data["choices"])), {"delta": {}}))
        return Shape.CHUNK if "delta" in first and "message" not in first else Shape.RESPONSE
    if "tool_call_id" in data or any("id" in as_dict(call) for call in as_list(data.get("tool_calls"))):
        return Shape.MESSAGE
    is_wrapped = isinstance(data.get("message"), dict) and "type" not in data
    return Shape.PLAIN if is_wrapped or not _MESSAGE_KEYS.isdisjoint(data) or refused_call(data) is not None else None


# Reading.


def decode(message: Json) -> Message:
    role, call_id = as_text(message.get("role")), as_id(message.get("tool_call_id"))
    if role == "assistant":
        return Message(role, read_parts(message), "openai", message)
    if role not in _RESULT_ROLES and not call_id:
        return Message(role, tuple(_read_content(message.get("content"))), "openai", message)
    ids = as_list(message.get("tool_call_ids"))  # SWE-agent's records.
    call_id = call_id or as_id(ids[0] if len(ids) == 1 else None)
    name, failed = as_text(message.get("name") or message.get("tool_name")), message.get("status") == "error"
    content = message.get("content")
    text, media = (content, ()) if type(content) is str else split_blocks(content, read_element)
    reply = Reply(text, call_id, name, message, failed or is_flagged(text), media=media)
    return Message("tool" if role in _RESULT_ROLES else role, (reply,), "openai")


def read_parts(message: Json) -> tuple[Part, ...]:
    """The reasoning, text and calls of an assistant message."""
    content, calls = message.get("content"), message.get("tool_calls")
    parts = _read_content(content) if content else []
    if not message.keys() <= _USUAL_KEYS:
        thought = as_text(message.get("reasoning_content") or message.get("reasoning") or message.get("thinking"))
        parts[:0] = [Reasoning(thought)] if thought else []
        parts += [Refusal(message["refusal"])] if as_text(message.get("refusal")) else []
        parts += _calls_elsewhere(message, bool(calls))
    if calls:
        parts += map(_read_call, calls if isinstance(calls, list) else [calls])
    return tuple(parts)


def _read_content(content: Any) -> list[Part]:
    if not isinstance(content, list):
        return [Text(content)] if isinstance(content, str) else []
    return list(map(read_element, content))


def read_element(element: Any) -> Part:
    fields = as_dict(element)
    if fields.get("type") in _CALL_TYPES:
        return _read_aside(fields)
    if isinstance(element, str) or isinstance(fields.get("text"), str):
        return Text(fields["text"], fields) if fields else Text(element)
    if "thinking" in fields:  # Mistral's form.
        return Reasoning(text_of(fields["thinking"]), fields)
    if fields.get("type") == "reasoning":  # LangChain's.
        return Reasoning(text_of(fields.get("reasoning") or fields.get("summary")), fields)
    if "refusal" in fields:
        return Refusal(as_text(fields["refusal"]), fields)
    if fields.get("type") == "image_url":
        return from_url(as_dict(fields.get("image_url")).get("url") or fields.get("image_url"), fields)
    if fields.get("type") == "file":
        return from_url(as_dict(fields.get("file")).get("file_data"), fields, PDF)
    return Opaque(element, fields.get("type") in _OTHER_PARTS)


def _calls_elsewhere(message: Json, has_calls: bool) -> Iterator[CallPart]:
    """Finds calls outside `tool_calls`: in the legacy `function_call`, or under a key such as Snowflake's
    `content_list`.
    """
    for key, value in message.items():
        if key == "function_call" and isinstance(value, dict):
            call = _read_call(value)._replace(kind=Kind.LEGACY, id="", outside_call_field=has_calls)
            if call.name or not is_blank(call.arguments):
                yield call
        elif key == "tool_call" and value and isinstance(value, dict):
            yield _read_aside(value)
        elif key not in _USUAL_KEYS:
            yield from (_read_aside(item) for item in as_list(value) if as_dict(item).get("type") in _CALL_TYPES)


def _read_aside(item: Json) -> CallPart:
    """Reads a call that stands among the content, or under a key of the server's own."""
    inner = as_dict(item.get(as_text(item.get("type")))) or item
    call_id = as_id(item.get("id") or inner.get("id") or inner.get("tool_use_id") or inner.get("call_id"))
    return _read_call(inner)._replace(id=call_id, native=item, outside_call_field=True)


def _read_call(call: Any) -> CallPart:
    """Reads one entry of `tool_calls`, whole or as a stream's piece."""
    if not isinstance(call, dict):
        return CallPart("", call)
    inner: Any = call.get("function")
    is_usual = len(call) == 3 and "id" in call and "type" in call and type(inner) is dict and len(inner) == 2
    if is_usual and type(name := inner.get("name")) is str and "arguments" in inner:
        return CallPart(name, inner["arguments"], as_id(call["id"]), call)
    key, kind = "arguments", Kind.FUNCTION
    if isinstance(custom := call.get("custom"), dict) and (call.get("type") == "custom" or (custom and not inner)):
        inner, key, kind = custom, "input", Kind.CUSTOM
    elif not isinstance(inner, dict):
        inner = call  # llama.cpp has sent flat calls.
    name, arguments = inner.get("name") or call.get("name"), inner.get(key)
    part = CallPart(name if isinstance(name, str) else "", arguments, as_id(call.get("id")), call, kind)
    if len(inner) == 2 and "name" in inner and key in inner and call.keys() <= _CALL_KEYS:
        return part
    return find_arguments(part, (inner,) if inner is call else (inner, call), _CALL_KEYS)


def _feed(chunk: Json, out: Assembler) -> bool:
    """Reads a chunk or a whole response. Nearly every chunk is one more fragment of a call, which takes a short cut."""
    if not out.unfinished:
        return _feed_any(chunk, out)
    try:
        [choice] = chunk["choices"]
        delta = choice["delta"]
        [piece] = delta["tool_calls"]
        inner, index = piece["function"], piece["index"]
        fragment = inner["arguments"]
    except (LookupError, TypeError, ValueError):
        return _feed_any(chunk, out)
    is_bare = len(delta) + len(piece) + len(inner) == 4 and type(index) is int and type(fragment) is str
    says_more = choice.get("finish_reason") or choice.get("index") or "message" in choice or "error" in choice
    has_usage = chunk.get("usage") or "x_groq" in chunk
    if is_bare and fragment and not (says_more or has_usage) and out.add_fragment(index, fragment):
        return True
    return _feed_any(chunk, out)


def _feed_any(chunk: Json, out: Assembler) -> bool:
    if "choices" not in chunk:
        if "delta" in chunk and "role" not in chunk:
            raise ResponseError("this is one choice of a chunk; feed the whole chunks to box.stream()")
        if "role" in chunk or not isinstance(chunk.get("message"), dict):
            return _feed_message(chunk, out)
        _feed_choice(chunk, False, out)
        return True
    if counts := chunk.get("usage") or as_dict(chunk.get("x_groq")).get("usage"):
        _note_usage(counts, out)
    choices = chunk["choices"]
    for choice in choices if type(choices) is list else ():
        if type(choice) is not dict:
            continue
        if type(delta := choice.get("delta")) is not dict:
            _feed_choice(choice, choice is not choices[0] or bool(out.unfinished and choice.get("index")), out)
            continue
        out.unfinished = True
        for key, value in delta.items():
            if key == "tool_calls":
                _feed_calls(value, as_key(choice.get("index")), out)
            else:
                _feed_field(key, value, choice, out)
        if choice.get("finish_reason") or "message" in choice or "error" in choice:
            _feed_choice(choice, bool(choice.get("index")), out)
    return True


def _feed_message(message: Json, out: Assembler) -> bool:
    if _MESSAGE_KEYS.isdisjoint(message):
        return False
    check_role(message.get("role"))
    out.take(read_parts(message), message)
    return True


def _feed_choice(choice: Json, is_later: bool, out: Assembler) -> None:
    """Reads a choice's whole message and its ending.

    A call in a later choice is refused, so that it does not vanish.
    """
    message = choice.get("message")
    if is_later:  # Its text is an alternative, and is not read.
        for call in Message("assistant", read_parts(as_dict(message))).calls:
            out.add(call._replace(outside_call_field=True).refused(OTHER_CHOICE))
        return
    if isinstance(message, dict):
        _feed_message(message, out)
    elif isinstance(text := choice.get("text"), str):  # The Completions endpoint.
        out.unfinished |= out.streaming
        out.say(Text, text, "content")
    if reason := choice.get("finish_reason"):
        out.end(as_word(reason))
        out.vendors_reason = as_word(choice.get("native_finish_reason")) or out.vendors_reason
    if choice.get("error"):
        out.error = error_message(choice["error"])
    if choice.get("usage"):
        _note_usage(choice["usage"], out)


def _note_usage(counts: Any, out: Assembler) -> None:
    out.usage = usage_of(counts, ["prompt_tokens"], ["completion_tokens"], "total_tokens") or out.usage


def _feed_calls(pieces: Any, choice: int | str | None, out: Assembler) -> None:
    for piece in pieces if isinstance(pieces, list) else [pieces] if pieces else ():
        call, index = _read_call(piece), as_key(as_dict(piece).get("index"))
        call = call._replace(native=call.native and without(call.native, "index"))
        if choice:
            out.extend_call((choice, index), call._replace(outside_call_field=True).refused(OTHER_CHOICE))
        else:
            out.extend_call(index, call)


def _feed_field(key: str, value: Any, choice: Json, out: Assembler) -> None:
    """Reads one field of a delta, other than `tool_calls`."""
    if value is None or key == "role" or choice.get("index"):
        return
    if key == "content" and isinstance(value, str):
        out.say(Text, value, key)
    elif key == "content":
        for part in _read_content(value):
            if isinstance(part, (Text, Reasoning, Refusal)):
                out.say(type(part), part.text, key if isinstance(part, Text) else (key, type(part)))
            else:
                out.add(part)
    elif key == "function_call":
        is_aside = bool(out.part_at(0))  # The usual field has a call too.
        out.extend_call(key, _read_call(value)._replace(kind=Kind.LEGACY, id="", outside_call_field=is_aside))
    elif key in ("refusal", *_REASONING_KEYS):
        out.annotate({key: as_text(value)})
        if as_text(value) and not (key == "reasoning" and choice["delta"].get("reasoning_content")):
            out.say(Refusal if key == "refusal" else Reasoning, value, "refusal" if key == "refusal" else "reasoning")
    else:
        out.annotate({key: value}, may_repeat=True)
        for call in _calls_elsewhere({key: value}, True):
            out.add(call)


def _settle(message: Message) -> Message:
    parts, native = message.parts, message.native
    if message.ending.end is End.CALLS and all(call.fault is OTHER_CHOICE for call in message.calls):
        # The first choice announces a call that it lacks, so a bridge has split one reply over the choices.
        own = (it._replace(fault=None) if type(it) is CallPart and not is_blank(it.arguments) else it for it in parts)
        message = message._replace(parts=tuple(own))
    if native and isinstance(native.get("reasoning_details"), list):
        message = message._replace(native={**native, "reasoning_details": _join_details(native["reasoning_details"])})
    return message


def _join_details(items: list[Any]) -> list[Any]:
    """Joins the streamed pieces of each text item in OpenRouter's `reasoning_details`."""
    runs: list[list[Any]] = []
    for item in items:
        if runs and _detail_key(item) and _detail_key(item) == _detail_key(runs[-1][0]):
            runs[-1].append(item)
        else:
            runs.append([item])
    return [run[0] if len(run) == 1 else _join_run(run) for run in runs]


def _detail_key(item: Any) -> tuple[Any, Any] | None:
    kind = as_text(as_dict(item).get("type"))
    return (kind, item["index"]) if kind.removeprefix("reasoning.") in ("text", "summary") and "index" in item else None


def _join_run(run: list[Json]) -> Json:
    merged = {**run[0], **{key: value for item in run for key, value in item.items() if value}}
    texts = (key for key in ("text", "summary") if key in merged)
    return merged | {key: "".join(as_text(item.get(key)) for item in run) for key in texts}


# Mending the shape of a stored message. Each function is one of the `shape_rules` below.


def _flat_call(message: Json, codec: Codec) -> list[Json] | None:
    """Mends `{"name": …, "arguments": …}` in `tool_calls`, which lacks its "function"."""
    calls = dicts_in(message.get("tool_calls"))
    is_flat = any("name" in it and "function" not in it and "custom" not in it for it in calls)
    return codec.encode(codec.decode(message)) if is_flat and message.get("role") == "assistant" else None


def _null_content(message: Json, codec: Codec) -> list[Json] | None:
    """Drops an assistant message with no content and no call, unless it has more to say, such as its reasoning."""
    stand_ins = ("tool_calls", "function_call", "refusal", "audio")
    if message.get("role") != "assistant" or message.get("content") is not None or any(map(message.get, stand_ins)):
        return None
    return [{**message, "content": ""}] if any(without(message, "role").values()) else []


def _media_in_result(message: Json, codec: Codec) -> list[Json] | None:
    """Moves a result's files into a user message after it."""
    reply = codec.decode(message).parts[0] if message.get("role") == "tool" else None
    if not (isinstance(reply, Reply) and reply.media):
        return None
    label = Text(f"[Attached to the result of the call {reply.id}]")
    return [{**message, "content": reply.text}, *codec.encode(Message("user", (label, *reply.media)))]


# Writing.


def _write_call(call: CallPart) -> Json:
    kind, key = ("custom", "input") if call.kind is Kind.CUSTOM else ("function", "arguments")
    native = {} if call.kind is Kind.LEGACY else call.native or {}
    inner = with_arguments({"name": "", **as_dict(native.get(kind))}, key, arguments_as_text(call))
    inner["name"] = call.name
    kept = without(native, "function", "custom", "name", *ARGUMENT_KEYS)
    return {"id": call.id, **kept} | {"id": call.id, "type": kind, kind: inner}


def function_with_object(call: CallPart) -> Json:
    """A call's `function` for Ollama and chat templates, which take `arguments` as an object."""
    function = {**as_dict(as_dict(call.native).get("function")), "name": call.name}
    return with_arguments(function, "arguments", arguments_as_object(call))


def write_reply(reply: Reply) -> Json:
    written, call = reply.native or {"content": flagged(reply.text, reply.failed)}, reply.call
    if call is None:
        return written
    address = {"role": "tool", "tool_call_id": call.id} if call.id else {"role": "function", "name": call.name}
    if "name" in written:
        address["name"] = call.name
    return address | written | address


def encode(
    message: Message,
    write_call: Callable[[CallPart], Json] = _write_call,
    write_result: Callable[[Reply], Json] = write_reply,
    has_legacy_form: bool = True,
) -> list[Json]:
    """Writes a message. Results become one message each, and then a user message for their media."""
    if replies := [part for part in message.parts if isinstance(part, Reply)]:
        media = carried(replies)
        return [*map(write_result, replies), *(encode(Message("user", media)) if media else ())]
    native, calls = message.native or {}, [call for call in message.calls if not call.outside_call_field]
    written = {"role": message.role, **native} | {"role": message.role}
    content = _write_content(message, native.get("content"))
    if content is not None or "content" in native or not native:
        written["content"] = content
    if len(calls) == 1 and calls[0].kind is Kind.LEGACY and not calls[0].id and has_legacy_form:
        legacy = with_arguments(calls[0].native or {}, "arguments", arguments_as_text(calls[0]))
        return [without(written, "tool_calls") | {"function_call": {**legacy, "name": calls[0].name}}]
    has_legacy_aside = any(call.kind is Kind.LEGACY and call.outside_call_field for call in message.calls)
    if native.get("function_call") and not has_legacy_aside:
        del written["function_call"]
    if calls:
        return [written | {"tool_calls": list(map(write_call, calls))}]
    return [without(written, "tool_calls") | {"content": written.get("content") or ""}]


def _write_content(message: Message, was: Any) -> Any:
    """The `content`: a string, unless it `was` a list or there are files."""
    if not isinstance(was, list) and not any(isinstance(part, Attachment) for part in message.parts):
        return message.text or (was if was == "" else None)
    own = set(map(id, as_list(was)))
    parts = (part for part in message.parts if not isinstance(part, CallPart) or id(part.native) in own)
    return list(filter(None, map(_write_element, parts))) or None


def _write_element(part: Part) -> Any:
    if isinstance(part, Text):
        return part.text and {"type": "text", **(part.native or {}), "text": part.text}
    if not isinstance(part, Attachment) or part.native:
        return part.native
    if part.mime_type == PDF:
        return {"type": "file", "file": {"filename": FILE_NAME, "file_data": as_url(part)}}
    return {"type": "image_url", "image_url": {"url": as_url(part)}}


def function_definition(tool: Tool) -> Json:
    fields = {"name": tool.name, "description": tool.description or None, "parameters": tool.parameters}
    return without_nulls({**fields, "strict": tool.strict})


def custom_definition(tool: Tool) -> Json:
    fields = {"name": tool.name, "description": tool.description, "format": tool.custom_format}
    return {key: value for key, value in fields.items() if value}


def _write_tools(tools: Sequence[Tool]) -> list[Json]:
    return [built_in_definition(tool, "openai") or _write_tool(tool) for tool in tools]


def _write_tool(tool: Tool) -> Json:
    origin, kind, inner = origin_of(tool, "openai"), "function", function_definition(tool)
    if tool.custom_format is not None:
        kind, inner = "custom", custom_definition(tool)
        if "syntax" in tool.custom_format:  # Chat Completions nests a grammar one level deeper than Responses does.
            inner["format"] = {"type": "grammar", "grammar": without(tool.custom_format, "type")}
    return {"type": kind, kind: inner | origin.get("options", {}), **origin.get("wrapper", {})}


def _tool_choice(choice: str | Tool) -> Any:
    if isinstance(choice, str):
        return "required" if choice == "any" else choice
    kind = "function" if choice.custom_format is None else "custom"
    return {"type": kind, kind: {"name": choice.name}}


RULES = Rules(
    FINISH_REASONS,
    outputs=(("choices", 0, "message"), ("message",), ()),
    reply_keys=("role", "content", "tool_call_id", "tool_call_ids", "name", "tool_name"),
    converted_id=r"(?s).{1,40}",
    has_tool_role=True,
    rejects_empty_call_list=True,
    system_roles=("system", "developer"),
    call_holders=("function", "custom"),
    rewrites=FOR_OPENAI,
    strict_rewrites=STRICT_FOR_OPENAI,
    shape_rules=(
        ('a call has no "function" around its name and arguments', _flat_call),
        ("its content is not text", must_be_text("content", "text", "role", ("system", "user", "tool"))),
        ("the model's message has neither content nor a call", _null_content),
        ("a result holds a file, which only a user message can", _media_in_result),
    ),
)
OPENAI = Codec(
    "openai",
    RULES,
    _shape,
    _feed,
    decode,
    encode,
    _write_tools,
    _tool_choice,
    _settle,
)


# Mistral's API: Chat Completions under stricter rules. Its responses are read by OpenAI's codec.


MISTRAL = OPENAI._replace(
    name="mistral",
    rules=OPENAI.rules._replace(
        only_keys_of="openai",
        legal_id=r"[A-Za-z0-9]{9}",
        rejects_empty_content=True,
        model_follows_results=True,
        system_roles=("system",),
        media_roles=("user",),  # A result's file would need a user message straight after the results.
        only_keys=("role", "content", "tool_calls", "tool_call_id", "name", "prefix"),
    ),
)
