"""Reads and writes what the APIs have in common: ids, texts, arguments, token counts, media and errors.

The codecs are built from these. A server may put any value in any field, so no reader here raises for a wrong type.
"""

from __future__ import annotations

import base64
import enum
import re
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

from ..model import jsondata
from ..model.jsondata import as_dict, as_list, as_text, encodable, shorten
from ..model.message import (
    TWO_VERSIONS,
    Attachment,
    CallPart,
    Fault,
    Kind,
    Message,
    Part,
    Reply,
    Text,
    is_blank,
    is_empty,
)
from ..model.values import Json, Limits, ResponseError, SchemaError, Usage
from ..repair.strict import decode_strict, spelling
from ..tools.tool import Tool, origin_of

ARGUMENT_KEYS = ("arguments", "args", "parameters", "params", "input")
SPEAKERS = ("system", "user", "assistant")
OTHER_CHOICE = Fault("ambiguous", "it came in a second version of your reply, which is not used")


def as_key(value: Any) -> int | str | None:
    return value if isinstance(value, (int, str)) else None


def as_id(value: Any) -> str:
    """A call's id, or "" if there is none that could be sent back. Mistral writes a missing one as "null"."""
    if not isinstance(value, str) or value == "null" or not value.strip():
        return ""
    return value if value.isascii() or encodable(value) == value else ""


def as_word(value: Any) -> str:
    """A status or a finish reason as text. One that is no string becomes a word that no table knows."""
    value = value.value if isinstance(value, enum.Enum) else value
    return value if isinstance(value, str) else shorten(repr(value), 80) if value else ""


def text_of(content: Any) -> str:
    """The text of a `content` that is a string or a list of parts."""
    if isinstance(content, list):
        return "".join(part if isinstance(part, str) else as_text(as_dict(part).get("text")) for part in content)
    return as_text(content)


def result_text(content: Any) -> str:
    """A recorded result as text, with nothing left out."""
    if isinstance(content, list) and content and all(isinstance(as_dict(part).get("text"), str) for part in content):
        return "\n".join(part["text"] for part in content)
    return "" if content is None else content if isinstance(content, str) else jsondata.dumps(content)


def flagged(content: str, failed: bool) -> str:
    """Puts "Error: " before a failed result, for the APIs that have no error flag."""
    return f"Error: {content}" if failed and not is_flagged(content) else content


def is_flagged(content: str) -> bool:
    """Whether a result bears the mark that `flagged` gives it. "Error report 17 was filed" does not."""
    return content.startswith("Error:")


def find_arguments(call: CallPart, holders: Sequence[Json], known: Container[str]) -> CallPart:
    """Finds a call's arguments where a server put them under another key, such as "args" or "input".

    `holders` are the objects to look in, and `known` their keys that never hold arguments. Two different versions
    refuse the call.
    """
    given = [holder[key] for holder in holders for key in ARGUMENT_KEYS if holder.get(key) is not None]
    given = [it for it in given if it is call.arguments or "properties" not in as_dict(it)]  # That is its schema.
    if found := [it for it in given if not is_empty(it)]:
        differ = len(found) > 1 and len({spelling(CallPart("", it).source) for it in found}) > 1
        call = call if found[0] is call.arguments else call._replace(arguments=found[0])
        return call.refused(TWO_VERSIONS) if differ else call
    fields = {key: value for holder in holders for key, value in holder.items()}
    unknown_fields = {key: value for key, value in fields.items() if key not in known and key not in ARGUMENT_KEYS}
    arguments = call.arguments or next(filter(None, given), call.arguments)
    return call._replace(arguments=arguments, unknown_fields=unknown_fields or None)


def arguments_as_text(call: CallPart) -> str:
    """A custom tool's free text, or JSON."""
    return call.arguments if isinstance(call.arguments, str) else call.source


def arguments_as_object(call: CallPart) -> Any:
    """The arguments as an object. Text that is no sound JSON object stays text, for the judge to repair or refuse."""
    if call.kind is Kind.CUSTOM:
        return {"input": call.source}
    if is_blank(call.arguments):
        return {}
    value = decode_strict(call.arguments, 4 * Limits.depth) if isinstance(call.arguments, str) else None
    return jsondata.with_digits_of(call.arguments, value) if isinstance(value, dict) else call.arguments


def with_arguments(native: Json, key: str, arguments: Any) -> Json:
    """A copy that holds `arguments` under `key`, and under no other."""
    return {k: v for k, v in native.items() if k == key or k not in ARGUMENT_KEYS} | {key: arguments}


_CACHED_COUNTS = (
    "cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens", "cacheReadInputTokens",
    "cached_content_token_count",
)  # fmt: skip


def usage_of(counts: Any, inputs: Iterable[str], outputs: Iterable[str], total: str = "") -> Usage | None:
    """Adds up an API's token counts. `inputs`, `outputs` and `total` name its keys."""

    def add(keys: Iterable[str]) -> int:
        return sum(value for key in keys if isinstance(value := counts.get(key), int))

    if not isinstance(counts, dict) or not any(key in counts for key in (*inputs, *outputs, total)):
        return None
    # Some servers count reasoning only in the total.
    given, made = add(inputs), max(add(outputs), add([total]) - add(inputs) if add(inputs) else 0)
    details = as_dict(counts.get("prompt_tokens_details") or counts.get("input_tokens_details"))
    cached = (it for key in _CACHED_COUNTS if isinstance(it := details.get(key) or counts.get(key), int))
    return Usage(given, made, add([total]) or given + made, next(cached, 0))


def built_in_definition(tool: Tool, api: str) -> Json | None:
    """The request's entry for a tool that the vendor defines, or None for any other. It raises for another vendor's."""
    origin = origin_of(tool)
    if "built_in" in origin and origin["api"] != api:
        raise SchemaError(f"the tool {tool.name!r} is built into the {origin['api']} API, so {api} cannot offer it")
    return origin.get("built_in")


def once_each(definitions: Iterable[Json]) -> list[Json]:
    """Drops repeated definitions, since one built-in definition may stand for several tools."""
    return list({jsondata.dumps(definition): definition for definition in definitions}.values())


def is_calls_own_id(item: Json) -> bool:
    """Whether a Responses call has a call's id as its item's `id`, where OpenAI wants one that begins with "fc"."""
    item_id = as_text(item.get("id")) if item.get("type") == "function_call" else ""
    is_taken = item_id.startswith(("fc", "chatcmpl-tool-"))  # Bridges to vLLM give the latter, and take it back.
    return item_id.startswith("call_") or (item_id == item.get("call_id") != "" and not is_taken)


def check_role(role: Any) -> None:
    if role not in ("assistant", "model", None):
        raise ResponseError(f"expected an assistant message, but its role is {role!r}")


def is_plain_text(message: Json, roles: tuple[str, ...], keys: tuple[str, ...] = ("role", "content")) -> bool:
    """Whether it is like `{"role": "user", "content": "Hi"}`, with one of those roles and no other keys."""
    return isinstance(message.get("content"), str) and message.get("role") in roles and message.keys() <= {*keys}


def error_in(body: Json) -> str | None:
    is_error = body.get("error") or "error" in (body.get("type"), body.get("object"))
    return error_message(body.get("error") or body) if is_error else None


def error_message(error: Any) -> str:
    """The message of an API's `error` value."""
    return shorten(as_text(error) or as_text(as_dict(error).get("message")) or repr(error), 500)


# Images and PDFs as the APIs spell them, and the user message that carries them where a reply holds only text.


PDF = "application/pdf"
FILE_NAME = "document.pdf"  # Where an API wants a PDF to have one.
USUAL_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", PDF)
_LABEL = "[Attached to result {number} above, of {name}]"
IS_LABEL = re.compile(r"\[Attached to result (\d{1,6}) above, of .*\]")


def attachment(mime_type: Any, data: Any, native: Json | None) -> Attachment:
    """Makes an attachment of bytes, or of base64 in either alphabet."""
    text = base64.b64encode(data).decode() if isinstance(data, bytes) else as_text(data)
    text = text.replace("-", "+").replace("_", "/")
    return Attachment(as_text(mime_type), text + "=" * (-len(text) % 4), native=native)


def from_url(url: Any, native: Json, mime_type: str = "image/*") -> Attachment:
    """An attachment from a URL or a data URL. With neither, it is a file that only its own API can find."""
    head, marker, data = as_text(url).partition(";base64,")
    if marker and head.startswith("data:"):
        return attachment(head[len("data:") :], data, native)
    return Attachment(mime_type, "", as_text(url), native)


def as_url(media: Attachment) -> str:
    return media.url or f"data:{media.mime_type};base64,{media.data}"


def split_blocks(content: Any, read: Callable[[Any], Part]) -> tuple[str, tuple[Attachment, ...]]:
    """Splits a stored result into its text and its images or PDFs. `read` is the codec's reader of one block."""
    parts = list(map(read, as_list(content)))
    media = tuple(part for part in parts if isinstance(part, Attachment))
    others = (it for it in parts if not isinstance(it, Attachment))
    texts = (it.text if isinstance(it, Text) else jsondata.dumps(it.native) for it in others)
    return "\n".join(texts) if media else result_text(content), media


def with_media(text: str, reply: Reply) -> list[Part]:
    return [Text(text), *reply.media] if text.strip() else [*reply.media]


def carried(replies: Sequence[Reply]) -> tuple[Part, ...]:
    """The parts of the user message that carries the replies' media, with a label before each one's."""
    parts: list[Part] = []
    for number, reply in enumerate(replies, 1):
        if reply.media and not reply.native:
            parts += [Text(_LABEL.format(number=number, name=reply.call.name if reply.call else "")), *reply.media]
    return tuple(parts)


def carried_in(parts: Sequence[Part]) -> tuple[dict[int, list[Attachment]], list[Part]]:
    """The media that a user message carries for each result, by its place in its turn; and its other parts."""
    found: dict[int, list[Attachment]] = {}
    others: list[Part] = []
    own: list[Attachment] | None = None
    for part in parts:
        if isinstance(part, Text) and (label := IS_LABEL.fullmatch(part.text)):
            own = found.setdefault(int(label[1]) - 1, [])
        elif isinstance(part, Attachment) and own is not None:
            own.append(part)
        else:
            own = None
            others.append(part)
    return found, others


def without_carried(message: Message, place: int) -> Message:
    """The user message without the media that it carries for the result in that place, and their label."""
    parts, is_its = [], False
    for part in message.parts:
        if not isinstance(part, Attachment):
            label = IS_LABEL.fullmatch(part.text) if isinstance(part, Text) else None
            is_its = label is not None and int(label[1]) == place + 1
        parts += [] if is_its else [part]
    return message._replace(parts=tuple(parts))


# Errors by which a server says that its own parser refused a call, or that it takes no tools at all.


class Refused(enum.Enum):
    CALL = enum.auto()
    CALL_IF_500 = enum.auto()  # With status 400, the same words are about the request.
    TOOLS = enum.auto()


# The server, the field of its error, and how that field begins. Only the start counts, since other errors quote the
# request. The group `text` is what the model wrote. A router's `native_finish_reason` is read with the finish reasons.
_SIGNS = (
    (Refused.CALL, "Groq", "failed_generation", r"(?P<text>.*)"),
    (Refused.CALL, "Groq", "code", r"tool_use_failed\Z"),
    (Refused.CALL, "Groq", "message", r"[Tt]ool call validation failed"),
    # Ollama hands on the error of the model's own parser, each of which is a file in its folder model/parsers.
    (Refused.CALL, "Ollama, harmony", "message", r"error parsing tool call(?:: raw='(?P<text>.*)', err=)?"),
    (Refused.CALL, "Ollama, qwen3coder", "message", r"XML syntax error on|expected element type <"),
    (Refused.CALL, "Ollama, glm46", "message", r"failed to parse XML: |mismatched arg_key|incomplete GLM tool call"),
    (Refused.CALL, "Ollama, laguna", "message", r"failed to parse Laguna JSON tool call|empty Laguna tool call name"),
    (Refused.CALL, "Ollama, glimmer", "message", r"(?:parse |empty |undeclared )?Glimmer (?:call|function|recipient)"),
    (Refused.CALL_IF_500, "Ollama, qwen3", "message", r"failed to parse JSON: |empty function name"),
    (Refused.CALL_IF_500, "Ollama, ministral", "message", r"tool '.{0,200}' not found\Z"),
    # Go's own words for broken JSON, from qwen3vl and ministral. What begins with "<" is a proxy's error page.
    (Refused.CALL_IF_500, "Ollama", "message", r"invalid character '(?!<' looking for beginning of value)"),
    (Refused.CALL_IF_500, "Ollama", "message", r"unexpected end of JSON input|json: cannot unmarshal"),
    (Refused.CALL, "llama.cpp", "message", r"Failed to parse input at pos \d+(?:: (?P<text>.*))?"),
    (Refused.CALL, "llama.cpp", "message", r"The model produced output that does not match the expected"),
    (Refused.TOOLS, "Ollama", "message", r".{0,300}? does not support tools"),
    (Refused.TOOLS, "llama.cpp", "message", r"tools param requires --jinja"),
    (Refused.TOOLS, "vLLM", "message", r".{0,40}?tool choice requires --enable-auto-tool-choice"),
    (Refused.TOOLS, "vLLM", "message", r"tool_choice=.{1,200}? requires --tool-call-parser"),
    (Refused.TOOLS, "Groq", "message", r"`tool calling` is not supported"),
    (Refused.TOOLS, "OpenRouter", "message", r"No endpoints found that support tool use"),
)
_NOT_ABOUT_A_CALL = "json_validate_failed"  # Groq's code for an answer that misses its `response_format`.


def _sign_in(body: Any, *wanted: Refused) -> re.Match[str] | None:
    error = as_dict(body).get("error", body)
    fields = {"message": error} if isinstance(error, str) else as_dict(error)
    for refused, _, field, pattern in _SIGNS if fields.get("code") != _NOT_ABOUT_A_CALL else ():
        text = fields.get(field)
        if refused in wanted and isinstance(text, str) and (match := re.match(pattern, text, re.DOTALL)):
            return match
    return None


def refused_call(body: Any, status: int | None = None) -> str | None:
    """What the model wrote, if this error refuses a call. It is empty where the server does not say."""
    sign = _sign_in(body, Refused.CALL, Refused.CALL_IF_500) if status == 500 else _sign_in(body, Refused.CALL)
    return sign and (sign.groupdict().get("text") or "")


def refuses_tools(body: Any) -> bool:
    return _sign_in(body, Refused.TOOLS) is not None
