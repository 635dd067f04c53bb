"""The fast path: JSON that needs no repair and holds no surprise."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Hashable
from typing import Any

from ..model.plain import fingerprint, has_surrogate, to_json
from ..model.values import Json, Limits

NOT_STRICT: Any = object()
LONGEST_NUMBER = 4000  # Python refuses to convert an integer of more than 4,300 digits.
_NONZERO_MANTISSA = re.compile(r"[^eE]*[1-9]")


def to_float(source: str) -> float:
    """The number, unless a float would turn it into infinity or zero."""
    value = float(source)
    if math.isinf(value) or (not value and _NONZERO_MANTISSA.match(source)):
        raise ValueError(source)
    return value


def _fraction(source: str) -> float:
    value = to_float(source)
    if value.is_integer():
        raise ValueError(source)
    return value


def _unique(pairs: list[tuple[str, Any]]) -> Json:
    value = dict(pairs)
    if len(value) != len(pairs):
        raise ValueError("a key is repeated")
    return value


def refuse_constant(name: str) -> Any:
    raise ValueError(name)


def _scanner(parse_float: Any) -> Any:
    decoder = json.JSONDecoder(object_pairs_hook=_unique, parse_constant=refuse_constant, parse_float=parse_float)
    return decoder.scan_once  # type: ignore[attr-defined]


_scan_any = _scanner(to_float)
_scan_fractions = _scanner(_fraction)


def decode_strict(text: str, depth: int, whole_floats: bool = True) -> Any:
    """The text's value, or `NOT_STRICT`; the lenient reader then finds the cause and its position.

    With `whole_floats` off, a number such as `5.0` also gives `NOT_STRICT`.
    """
    text = text.strip(" \t\r\n")
    try:
        value, end = (_scan_any if whole_floats else _scan_fractions)(text, 0)
    except (ValueError, StopIteration, RecursionError):
        return NOT_STRICT
    if end != len(text):
        return NOT_STRICT
    if end > 2 * depth and text.count("{") + text.count("[") > depth and _deeper_than(value, depth):
        return NOT_STRICT
    if has_surrogate(text):
        return NOT_STRICT
    if "\\" in text and ("\\ud" in text or "\\uD" in text) and has_surrogate(to_json(value)):
        return NOT_STRICT
    return value


def spelling(text: str) -> Hashable:
    """Arguments in a form that spacing and the order of keys do not change."""
    value = decode_strict(text, Limits.depth)
    return fingerprint(value) if isinstance(value, dict) else text


def _deeper_than(value: Any, depth: int) -> bool:
    level = [value] if isinstance(value, (dict, list)) else []
    while level and depth:
        depth -= 1
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
    return bool(level)
