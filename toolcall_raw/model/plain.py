"""Plain JSON data: reading it whatever it holds, comparing it, copying it, and making it from other objects."""

from __future__ import annotations

import dataclasses
import enum
import json
import math
import re
from collections.abc import Hashable, Mapping
from typing import Any

from .values import Media

SURROGATE = re.compile("[\ud800-\udfff]")
_DEEPEST_COPY = 200
_MOST_BITS = 14_000  # Neither str nor json will write an integer of more than 4,300 digits.


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def without(mapping: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}


def without_nulls(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if value is not None}


def fingerprint(value: Any) -> Hashable:
    """A key that is equal for equal JSON values. Unlike `==`, it tells `true` from `1`."""
    if isinstance(value, dict):
        return frozenset((key, fingerprint(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(fingerprint, value))
    return (bool, value) if isinstance(value, bool) else value


def has_surrogate(text: str) -> bool:
    return not text.isascii() and SURROGATE.search(text) is not None


def pair_surrogates(text: str) -> str:
    """Rejoin characters that were split into UTF-16 halves. Halves with no partner stay."""
    if not has_surrogate(text):
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def encodable(text: str) -> str:
    """The text with U+FFFD for each lone surrogate, which UTF-8 cannot carry."""
    return text if text.isascii() else SURROGATE.sub("\ufffd", pair_surrogates(text))


def dump_model(value: Any) -> Any:
    """An SDK object as the dict that the server sent; any other value as it is."""
    if hasattr(value, "model_dump") and not isinstance(value, type):
        # Not JSON mode, which would turn a NaN argument into null.
        return value.model_dump(by_alias=True, exclude_unset=True, warnings=False)
    return dict(value) if isinstance(value, Mapping) and not isinstance(value, dict) else value


def sendable(value: Any, ancestors: tuple[int, ...] = ()) -> Any:
    """A deep copy that can be encoded as UTF-8 JSON, whatever the value holds."""
    if isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, str):
        return encodable(value)
    if value is None or (isinstance(value, int) and value.bit_length() <= _MOST_BITS):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if id(value) in ancestors:
        return "[circular reference]"
    if len(ancestors) > _DEEPEST_COPY:
        return "[nested too deeply]"
    ancestors += (id(value),)
    if isinstance(value, Mapping):
        return {str(sendable(key)): sendable(item, ancestors) for key, item in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        return [sendable(item, ancestors) for item in value]
    return sendable(_simplify(value), ancestors)


def _simplify(value: Any) -> Any:
    if isinstance(value, int):
        import decimal

        return str(decimal.Decimal(value))
    if isinstance(value, (bytes, bytearray)):
        import base64

        return base64.b64encode(value).decode()
    if isinstance(value, Media):
        return f"[a file ({value.mime_type}), which is shown only if it is the result or an item of it]"
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return value.model_dump()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    for method in ("isoformat", "tolist"):
        if hasattr(value, method) and not isinstance(value, type):
            return getattr(value, method)()
    return str(value)


def to_json(value: Any) -> str:
    """JSON text in which non-ASCII characters stay readable."""
    return json.dumps(value, ensure_ascii=False)


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"
