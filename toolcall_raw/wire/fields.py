"""Reads and writes the fields that the APIs share. A server may put any value in any of them."""

from __future__ import annotations

import enum
from collections.abc import Container, Iterable, Sequence
from typing import Any

from ..model import exact
from ..model.errors import ResponseError, SchemaError
from ..model.faults import TWO_VERSIONS, Fault
from ..model.message import CallPart, Kind, is_blank, is_empty
from ..model.plain import as_dict, as_text, encodable, shorten
from ..model.values import Json, Limits, Usage
from ..repair.strict import decode_strict, spelling
from ..tools.tool import Tool, origin_of

ARGUMENT_KEYS = ("arguments", "args", "parameters", "params", "input")
OTHER_CHOICE = Fault("ambiguous", "it came in a second version of your reply, which is not used")


def as_key(value: Any) -> int | str | None:
    return value if isinstance(value, (int, str)) else None


def as_id(value: Any) -> str:
    """Mistral writes a missing id as the string "null"."""
    if not isinstance(value, str) or value == "null" or not value.strip():
        return ""
    return value if value.isascii() or encodable(value) == value else ""


def as_word(value: Any) -> str:
    """A status or reason. One that is no string is still one that we do not know."""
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
    return "" if content is None else content if isinstance(content, str) else exact.dumps(content)


def flagged(content: str, failed: bool) -> str:
    """Puts "Error: " before a failed result, for the APIs that have no error flag."""
    return f"Error: {content}" if failed and not is_flagged(content) else content


def is_flagged(content: str) -> bool:
    """Whether a result bears the mark that `flagged` gives it. "Error report 17 was filed" does not."""
    return content.startswith("Error:")


def find_arguments(call: CallPart, holders: Sequence[Json], known: Container[str]) -> CallPart:
    """The call with its arguments, under whichever key of the `holders` they lie. `known` keys hold none."""
    given = [holder[key] for holder in holders for key in ARGUMENT_KEYS if holder.get(key) is not None]
    given = [it for it in given if it is call.arguments or "properties" not in as_dict(it)]  # That is its schema.
    if found := [it for it in given if not is_empty(it)]:
        differ = len(found) > 1 and len({spelling(CallPart("", it).source) for it in found}) > 1
        call = call if found[0] is call.arguments else call._replace(arguments=found[0])
        return call.refused(TWO_VERSIONS) if differ else call
    fields = {key: value for holder in holders for key, value in holder.items()}
    unknown_fields = {key: value for key, value in fields.items() if key not in known and key not in ARGUMENT_KEYS}
    return call._replace(
        arguments=call.arguments or next(filter(None, given), call.arguments), unknown_fields=unknown_fields or None
    )


def arguments_as_text(call: CallPart) -> str:
    """A custom tool's free text, or JSON."""
    return call.arguments if isinstance(call.arguments, str) else call.source


def arguments_as_object(call: CallPart) -> Any:
    """Text that is no sound JSON object stays text, for the judge to repair or refuse."""
    if call.kind is Kind.CUSTOM:
        return {"input": call.source}
    if is_blank(call.arguments):
        return {}
    value = decode_strict(call.arguments, 4 * Limits.depth) if isinstance(call.arguments, str) else None
    return exact.with_digits_of(call.arguments, value) if isinstance(value, dict) else call.arguments


def with_arguments(native: Json, key: str, arguments: Any) -> Json:
    """A copy that holds `arguments` under `key`, and under no other."""
    return {k: v for k, v in native.items() if k == key or k not in ARGUMENT_KEYS} | {key: arguments}


_CACHED_COUNTS = (
    "cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens", "cacheReadInputTokens",
    "cached_content_token_count",
)  # fmt: skip


def usage_of(counts: Any, inputs: Iterable[str], outputs: Iterable[str], total: str = "") -> Usage | None:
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
    origin = origin_of(tool)
    if "built_in" in origin and origin["api"] != api:
        raise SchemaError(f"the tool {tool.name!r} is built into the {origin['api']} API, so {api} cannot offer it")
    return origin.get("built_in")


def once_each(definitions: Iterable[Json]) -> list[Json]:
    """One built-in definition may stand for several tools."""
    return list({exact.dumps(definition): definition for definition in definitions}.values())


def is_calls_own_id(item: Json) -> bool:
    """Whether a Responses call has a call's id as its item's `id`, where OpenAI wants one that begins with "fc"."""
    item_id = as_text(item.get("id")) if item.get("type") == "function_call" else ""
    is_taken = item_id.startswith(("fc", "chatcmpl-tool-"))  # Bridges to vLLM give the latter, and take it back.
    return item_id.startswith("call_") or (item_id == item.get("call_id") != "" and not is_taken)


def check_role(role: Any) -> None:
    if role not in ("assistant", "model", None):
        raise ResponseError(f"expected an assistant message, but its role is {role!r}")


def error_in(body: Json) -> str | None:
    is_error = body.get("error") or "error" in (body.get("type"), body.get("object"))
    return error_message(body.get("error") or body) if is_error else None


def error_message(error: Any) -> str:
    """The message of an API's `error` value."""
    return shorten(as_text(error) or as_text(as_dict(error).get("message")) or repr(error), 500)
