"""The codec for Gemini's generateContent.

A message has `parts`, and the model's role is "model". A call is a `functionCall` part whose id is optional, so results
are paired by name. Keys are in camelCase on the wire and in snake_case in the SDK's dumps, and both are read.
"""

from __future__ import annotations

import contextlib
import functools
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ..model.jsondata import (
    as_dict,
    as_list,
    as_text,
    dicts_in,
    nested_in,
    pair_surrogates,
    sendable,
    without,
    without_nulls,
)
from ..model.message import (
    CUT_OFF,
    Attachment,
    CallPart,
    End,
    Fault,
    Message,
    Opaque,
    Part,
    Reasoning,
    Refusal,
    Reply,
    Text,
    is_empty,
)
from ..model.values import Json
from ..tools.rewriting import FOR_GEMINI
from ..tools.tool import Tool, origin_of
from .assembler import Assembler
from .codec import Codec, Rules, Shape, for_each
from .fields import (
    ARGUMENT_KEYS,
    OTHER_CHOICE,
    PDF,
    arguments_as_object,
    as_id,
    as_word,
    attachment,
    built_in_definition,
    check_role,
    find_arguments,
    result_text,
    usage_of,
    with_arguments,
)
from .mending import WRITTEN_FOR_CHAT, chat_message_converted

_BLOCKED = (
    "safety", "recitation", "language", "blocklist", "prohibited_content", "spii", "model_armor", "escalation",
    "image_safety", "image_prohibited_content", "image_recitation", "pup_limited_disabled",
)  # fmt: skip
FINISH_REASONS = {
    "stop": End.STOP,
    "finish_reason_unspecified": End.UNFINISHED,
    **dict.fromkeys(("max_tokens", "continuation"), End.LENGTH),
    **dict.fromkeys(_BLOCKED, End.FILTER),
    **dict.fromkeys(("other", "image_other", "no_image", "malformed_response"), End.CUT),
    "missing_thought_signature": End.FAILURE,
    **dict.fromkeys(("unexpected_tool_call", "too_many_tool_calls"), End.CALLS_REJECTED),
    "malformed_function_call": End.CALL_WITHHELD,
}

# The fields of a part that goes back as it came. None of them waits for the app.
OPAQUE_FIELDS = (
    "inlineData", "fileData", "executableCode", "codeExecutionResult", "toolCall", "toolResponse", "thought",
    "thoughtSignature", "partMetadata", "mediaResolution", "mediaProcessing", "audioTranscription", "videoMetadata",
    "speechMetadata", "documentMetadata", "spreadsheetMetadata", "audioMetadata", "imageMetadata",
)  # fmt: skip
_IN_PIECES = ("partialArgs", "partial_args", "willContinue", "will_continue")
_RESPONSE_KEYS = ("candidates", "promptFeedback", "prompt_feedback", "usageMetadata", "usage_metadata")
_INPUT_COUNTS = ("prompt_token_count", "tool_use_prompt_token_count")
_OUTPUT_COUNTS = ("candidates_token_count", "thoughts_token_count")
_NO_SIGNATURE = "skip_thought_signature_validator"  # Gemini's own stand-in, for a call that it did not sign.
_BAD_PIECES = Fault("malformed", "its arguments came in pieces that do not add up to one object")


@functools.lru_cache(maxsize=256)
def _snake(key: str) -> str:
    return "".join(f"_{char.lower()}" if char.isupper() else char for char in key)


def _key(mapping: Json, camel: str) -> str:
    """The spelling of the key that `mapping` uses."""
    return _snake(camel) if mapping.get(camel) is None and _snake(camel) in mapping else camel


def _get(mapping: Any, camel: str) -> Any:
    return mapping.get(_key(mapping, camel)) if isinstance(mapping, dict) else None


def _shape(data: Json) -> Shape | None:
    if "parts" in data:
        return Shape.MESSAGE
    return Shape.RESPONSE if "content" not in data and not data.keys().isdisjoint(_RESPONSE_KEYS) else None


# Reading.


def _decode(content: Json) -> Message:
    role = as_text(content.get("role")) or "user"
    parts = tuple(map(_read_part, as_list(content.get("parts"))))
    if "parts" not in content and isinstance(content.get("content"), str):
        parts = (Text(content["content"]),)
    return Message("assistant" if role == "model" else role, parts, "gemini", content)


def _read_part(given: Any) -> Part:
    part = as_dict(given)
    if (fields := _get(part, "functionCall")) is not None:
        inner = as_dict(fields) or ({"args": fields} if fields else {})
        call = CallPart(as_text(inner.get("name")), inner.get("args"), as_id(inner.get("id")), part)
        call = call._replace(open=True) if _get(inner, "willContinue") or _get(inner, "partialArgs") else call
        return find_arguments(call, (inner, part), ("id", "name", "functionCall", "function_call", *_IN_PIECES))
    if result := as_dict(_get(part, "functionResponse")):
        response = result.get("response")
        keys = as_dict(response).keys()
        only = next(iter(as_dict(response).values())) if keys in ({"output"}, {"error"}, {"result"}) else response
        call_id, name, running = as_id(result.get("id")), as_text(result.get("name")), _get(result, "willContinue")
        media = tuple(it for it in map(_read_part, as_list(result.get("parts"))) if isinstance(it, Attachment))
        return Reply(result_text(only), call_id, name, part, "error" in keys, bool(running), media=media)
    if blob := as_dict(_get(part, "inlineData")):
        return attachment(_get(blob, "mimeType"), blob.get("data"), part)
    if isinstance(text := part.get("text"), str):
        return Reasoning(text, part) if part.get("thought") else Text(text, part)
    return Opaque(given, {*map(_snake, without_nulls(part))} <= {*map(_snake, OPAQUE_FIELDS)})


def _feed(chunk: Json, out: Assembler) -> bool:
    """Reads a chunk or a whole response. A chunk is a response that holds only the new parts."""
    if not (shape := _shape(chunk)):
        return False
    out.unfinished |= shape is Shape.RESPONSE and out.streaming
    candidates = [{"content": chunk}] if shape is Shape.MESSAGE else as_list(chunk.get("candidates"))
    for place, candidate in enumerate(map(as_dict, candidates)):
        content = as_dict(candidate.get("content"))
        check_role(content.get("role"))
        if place or (candidate.get("index") and out.streaming):  # Its text is an alternative, and is not read.
            for call in _decode(content).calls:
                out.add(call._replace(outside_call_field=True).refused(OTHER_CHOICE))
            continue
        out.native = without(content, "parts") or out.native
        for number, part in enumerate(filter(without_nulls, dicts_in(content.get("parts")))):
            _feed_part(_read_part(part), number == 0, out)
        out.end(as_word(_get(candidate, "finishReason")), as_text(_get(candidate, "finishMessage")))
    if blocked := _get(_get(chunk, "promptFeedback"), "blockReason"):
        out.end("content_filter")
        out.add(Refusal(f"The prompt was blocked: {as_word(blocked)}"))
    counts = {_snake(key): count for key, count in as_dict(_get(chunk, "usageMetadata")).items()}
    out.usage = usage_of(counts, _INPUT_COUNTS, _OUTPUT_COUNTS, "total_token_count") or out.usage
    return True


def _feed_part(part: Part, is_first: bool, out: Assembler) -> None:
    native = without_nulls(as_dict(part.native))
    if isinstance(part, CallPart):
        _feed_call(part, native, out)
    elif isinstance(part, (Text, Reasoning)) and native.keys() <= {"text", "thought"}:
        last = out.last_part()
        if is_first and last and last is out.part_at(type(part)):
            out.say(type(part), part.text, type(part))
        elif part.text:
            out.add(part, type(part))
    else:  # A part with a signature stays as it came.
        out.add(Opaque(native, known=False) if isinstance(part, Reply) else part)


def _feed_call(call: CallPart, native: Json, out: Assembler) -> None:
    """Reads a call. Vertex can send one in pieces: its name, then values by their paths, then an end."""
    inner, earlier = as_dict(_get(native, "functionCall")), out.part_at(CallPart)
    pieces = as_list(_get(inner, "partialArgs"))
    if isinstance(earlier, CallPart) and earlier.open and (not call.name or (pieces and call.name == earlier.name)):
        out.extend_call(CallPart, CallPart("", call.arguments))
        out.annotate(without(native, "functionCall", "function_call"), CallPart, may_repeat=True)
    else:
        out.add(call, CallPart)
    if pieces and out.latest:
        out.annotate({"partialArgs": pieces}, CallPart)
        out.latest.updates += [functools.partial(_with_piece, as_dict(it)) for it in pieces]
    if not _get(inner, "willContinue"):
        out.stop(CallPart)


def _settle(message: Message) -> Message:
    return message._replace(parts=tuple(_join_pieces(it) if isinstance(it, CallPart) else it for it in message.parts))


def _join_pieces(call: CallPart) -> CallPart:
    """Builds a call's arguments from its `partialArgs`."""
    native = call.native or {}
    call = call.refused(CUT_OFF) if call.open else call
    if not (pieces := [as_dict(piece) for piece in as_list(native.get("partialArgs"))]):
        return call
    call = call._replace(native=without(native, "partialArgs"))
    try:
        values = ((as_text(_get(it, "jsonPath")), _value_of(it), bool(_get(it, "willContinue"))) for it in pieces)
        args, is_whole = assign_all(values)
    except ValueError:
        return call.refused(_BAD_PIECES)
    if not is_empty(call.arguments) and call.arguments != args:
        return call.refused(_BAD_PIECES)
    return call._replace(arguments=args) if is_whole else call._replace(arguments=args).refused(CUT_OFF)


def _value_of(piece: Json) -> Any:
    for key in ("stringValue", "numberValue", "boolValue"):
        if (value := _get(piece, key)) is not None:
            return value
    return None if _get(piece, "nullValue") or "nullValue" in piece else ...


def _with_piece(piece: Json, args: Any) -> Any:
    """The next preview of a call's arguments. Only the containers on the piece's path are copied."""

    def put(old: Any, steps: tuple[str | int, ...]) -> Any:
        if not steps:
            return old + value if type(old) is type(value) is str else value if old is None else old
        if isinstance(step := steps[0], str):
            return as_dict(old) | {step: put(as_dict(old).get(step), steps[1:])}
        items = as_list(old)
        return [*items[:step], put(items[step] if step < len(items) else None, steps[1:]), *items[step + 1 :]]

    with contextlib.suppress(ValueError):
        if _value_of(piece) is not ...:
            value = sendable(_value_of(piece))
            return put(args, _steps(as_text(_get(piece, "jsonPath"))))
    return args


# Mending the shape of a stored message. Each function is one of the `shape_rules` below.


def _function_response(part: Any) -> Json | None:
    """Wraps a result that is no object, or that has a `$ref`, which Gemini would take for an attached file's name."""
    key = next((it for it in ("functionResponse", "function_response") if as_dict(as_dict(part).get(it))), None)
    if key is None:
        return None
    response, has_files = part[key].get("response"), part[key].get("parts")
    is_object = isinstance(response, dict)
    is_right = (is_object or response is None) if has_files else is_object and not _has_reference(response)
    outcome = "error" if "error" in as_dict(response) else "output"
    return None if is_right else {**part, key: {**part[key], "response": {outcome: result_text(response)}}}


def _has_reference(value: Any) -> bool:
    return any(isinstance(as_dict(it).get("$ref"), str) for it in nested_in(value))


# Writing.


def _encode(message: Message) -> list[Json]:
    parts = [part for part in map(_write_part, message.parts) if part and part != {"text": ""}]
    if message.calls and not any(call.native for call in message.calls):
        next(part for part in parts if "functionCall" in part)["thoughtSignature"] = _NO_SIGNATURE
    role = {"assistant": "model", "tool": "user"}.get(message.role, message.role)
    return [{"role": role, **(message.native or {})} | {"role": role, "parts": parts}] if parts else []


def _write_part(part: Part) -> Any:
    native = part.native or {}
    if isinstance(part, Text) or (isinstance(part, Reasoning) and native):
        return {**native, "text": part.text}
    if isinstance(part, CallPart):
        key = _key(native, "functionCall")
        call = without(as_dict(native.get(key)), "id", *_IN_PIECES) | _address(part)
        return without(native, *ARGUMENT_KEYS) | {key: with_arguments(call, "args", arguments_as_object(part))}
    if isinstance(part, Reply) and part.call:
        key = _key(native, "functionResponse")
        result = native.get(key) or {"response": {"error" if part.failed else "output": part.text}}
        media = {"parts": list(map(_write_part, part.media))} if part.media and not native else {}
        return {**native, key: _address(part.call) | without(result, "id", "name") | media}
    if isinstance(part, Attachment) and not native:
        return {"inlineData": {"mimeType": part.mime_type, "data": part.data}}
    return part.native


def _address(call: CallPart) -> Json:
    return {"id": call.id, "name": call.name} if call.id else {"name": call.name}


def _write_tools(tools: Sequence[Tool]) -> list[Json]:
    declarations, beside = [], dict[str, Any]()
    for tool in tools:
        built_in_definition(tool, "gemini")
        origin = origin_of(tool, "gemini")
        fields = {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
        declarations.append({key: value for key, value in fields.items() if value} | origin.get("options", {}))
        beside |= origin.get("wrapper", {})
    return [{"functionDeclarations": declarations, **beside}] if tools else []


def _tool_choice(choice: str | Tool) -> Any:
    if isinstance(choice, str):
        return {"functionCallingConfig": {"mode": choice.upper()}}
    return {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": [choice.name]}}


RULES = Rules(
    FINISH_REASONS,
    outputs=(("candidates", 0, "content"), ()),
    reply_keys=("functionResponse", "function_response"),
    own_role="model",
    legal_name=r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}",
    name_rule="a letter or underscore, then up to 127 letters, digits and the characters _ . : -",
    needs_ids=False,
    arguments_are_text=False,
    arguments_are_optional=True,
    calls_come_whole=True,
    results_in_one_message=True,
    neighbours_are_one_turn=True,
    rejects_empty_content=True,
    roles_alternate=True,
    calls_follow_user=True,
    results_need_names=True,
    results_stand_alone=True,
    media_types=("image/png", "image/jpeg", "image/webp", "image/heic", "image/heif", PDF),
    media_roles=("user", "tool", "assistant"),
    takes_urls=False,
    kept_nulls=(),
    call_holders=("functionCall", "function_call"),
    stores_chunks=True,
    messages_key="contents",
    system_field=lambda prompt: {"systemInstruction": {"parts": [{"text": prompt}]}},
    rewrites=FOR_GEMINI,
    shape_rules=(
        (WRITTEN_FOR_CHAT, chat_message_converted),
        ('a result is not an object, or has a "$ref"', for_each("parts", _function_response)),
    ),
)
GEMINI = Codec("gemini", RULES, _shape, _feed, _decode, _encode, _write_tools, _tool_choice, _settle)


# Builds an object from values that are given one at a time, each with its JSON path.


# One step of a JSON path: .name, [0] or ["a b"]
_STEP = r"""\.(?P<name>[^.\[\]]+)|\[(?P<index>[0-9]{1,9})\]|\[(?P<quoted>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')\]"""
_MOST_STEPS = 256


def assign_all(pieces: Iterable[tuple[str, Any, bool]]) -> tuple[Json, bool]:
    """Builds the object, and says whether no string in it is left open. Raises ValueError if the pieces contradict.

    A piece is a path such as "$.stops[0].city", a value (`...` for none), and whether more of that string is to come.
    """
    values: dict[tuple[str | int, ...], list[Any]] = {}
    still_open: set[tuple[str | int, ...]] = set()
    for path, value, goes_on in pieces:
        steps = _steps(path)
        if value is not ... and not (value == "" and steps in values):
            if steps in values and steps not in still_open:
                raise ValueError(path)
            values.setdefault(steps, []).append(value)
        (still_open.add if goes_on else still_open.discard)(steps)
    root: Json = {}
    for steps, parts in values.items():
        if len(parts) > 1 and not all(isinstance(part, str) for part in parts):
            raise ValueError(steps)
        _assign(root, steps, pair_surrogates("".join(parts)) if isinstance(parts[0], str) else parts[0])
    return root, not still_open


def _steps(path: str) -> tuple[str | int, ...]:
    steps: list[str | int] = []
    step, pos = re.compile(_STEP), 1
    while pos < len(path) and len(steps) < _MOST_STEPS and (match := step.match(path, pos)):
        quoted = match["quoted"] or ""
        if quoted.startswith("'"):
            quoted = '"' + re.sub(r'\\.|"', lambda it: {"\\'": "'", '"': '\\"'}.get(it[0], it[0]), quoted[1:-1]) + '"'
        steps.append(json.loads(quoted) if quoted else match["name"] or int(match["index"]))
        pos = match.end()
    if not path.startswith("$") or pos < len(path) or not steps:
        raise ValueError(path)
    return tuple(steps)


def _assign(holder: Any, steps: tuple[str | int, ...], value: Any) -> None:
    for step, following in zip(steps, (*steps[1:], None), strict=True):
        blank = value if following is None else [] if isinstance(following, int) else {}
        if isinstance(holder, dict) and isinstance(step, str):
            is_new = step not in holder
            holder.setdefault(step, blank)
        elif isinstance(holder, list) and isinstance(step, int) and step <= len(holder):  # A gap is a lost piece.
            is_new = step == len(holder)
            holder += [blank] if is_new else []
        else:
            raise ValueError(steps)
        if following is None and not is_new:
            raise ValueError(steps)
        holder = holder[step]
