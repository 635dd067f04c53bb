"""Reads and writes the fields that the formats share. A server may put any value in any of them."""

from __future__ import annotations

import io
from collections.abc import Iterable
from typing import Any

from .. import exact
from ..errors import ResponseError
from ..plain import encodable, pair_surrogates, shorten
from ..values import Json, Usage


def as_dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_key(value: Any) -> int | str | None:
    return value if isinstance(value, (int, str)) else None


def as_id(value: Any) -> str:
    """Mistral writes a missing id as the string "null"."""
    return value if isinstance(value, str) and value != "null" and value.strip() and encodable(value) == value else ""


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
    """For the formats that have no error flag."""
    return f"Error: {content}" if failed and not content.startswith("Error") else content


def usage_of(counts: Any, inputs: Iterable[str], outputs: Iterable[str], total: str = "") -> Usage | None:
    def add(keys: Iterable[str]) -> int:
        return sum(value for key in keys if isinstance(value := counts.get(key), int))

    if not isinstance(counts, dict) or not any(key in counts for key in (*inputs, *outputs, total)):
        return None
    return Usage(add(inputs), add(outputs), add([total]) or add(inputs) + add(outputs))


def without(mapping: Json, *keys: str) -> Json:
    return {key: value for key, value in mapping.items() if key not in keys}


def without_nulls(mapping: Json) -> Json:
    return {key: value for key, value in mapping.items() if value is not None}


def joined(buffer: io.StringIO) -> str:
    """A server may cut a stream between the two halves of an emoji."""
    return pair_surrogates(buffer.getvalue())


def error_message(error: Any) -> str:
    """The message of an API's `error` value."""
    return shorten(as_text(error) or as_text(as_dict(error).get("message")) or repr(error), 500)


def api_error(error: Any) -> ResponseError:
    return ResponseError(f"this is an API error body, not a model's output: {error_message(error)}")
