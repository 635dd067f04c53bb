"""Reads JSON that needs no repair, with the standard library's C scanner.

Nearly all arguments are such, so this is tried first. It is stricter than `json.loads`: a key that stands twice, NaN, a
number that a float cannot hold and half a character all give `NOT_STRICT`. The lenient reader in `literal.py` then
repairs the text, or says what is wrong with it.
"""

from __future__ import annotations

import gc
import json
import math
import re
from collections.abc import Hashable
from typing import Any

from ..model.jsondata import fingerprint, has_surrogate, to_json
from ..model.values import Json, Limits

NOT_STRICT: Any = object()
LONGEST_NUMBER = 4000  # Python refuses to convert an integer of more than 4,300 digits.
_SHORT = 1000  # Up to that length, counting a text's brackets is quicker than walking its value.
_ESCAPED_SURROGATE = re.compile(r"\\u[dD]")
# Matches "1e-999", which a float turns into zero, but not "0e5".
_NONZERO_MANTISSA = re.compile(r"[^eE]*[1-9]")


def to_float(source: str) -> float:
    """The number, unless a float would turn it into infinity or zero."""
    value = float(source)
    if math.isinf(value) or (not value and _NONZERO_MANTISSA.match(source)):
        raise ValueError(source)
    return value


def _unique(pairs: list[tuple[str, Any]]) -> Json:
    value = dict(pairs)
    if len(value) != len(pairs):
        raise ValueError("a key is repeated")
    return value


def refuse_constant(name: str) -> Any:
    raise ValueError(name)


_DECODER = json.JSONDecoder(object_pairs_hook=_unique, parse_constant=refuse_constant, parse_float=to_float)
_scan = _DECODER.scan_once  # type: ignore[attr-defined]


def decode_strict(text: str, depth: int) -> Any:
    """The text's value, or `NOT_STRICT`; the lenient reader then finds the cause and its position."""
    text = text.strip(" \t\r\n")
    value, end = read_strict(text, 0, depth)
    return value if end == len(text) else NOT_STRICT


def read_strict(text: str, start: int, depth: int) -> tuple[Any, int]:
    """The value that begins at `start`, and its end. Where there is none, `NOT_STRICT` and -1."""
    try:
        value, end = _scan(text, start)
    except (ValueError, StopIteration, RecursionError):
        return NOT_STRICT, -1
    source = text[start:end]
    has_escaped_half = "\\" in source and _ESCAPED_SURROGATE.search(source) and has_surrogate(to_json(value))
    may_be_deep = end - start > _SHORT or (end - start > 2 * depth and source.count("{") + source.count("[") > depth)
    is_broken = has_escaped_half or (not source.isascii() and has_surrogate(source))
    return (NOT_STRICT, -1) if is_broken or (may_be_deep and _deeper_than(value, depth)) else (value, end)


def spelling(text: str) -> Hashable:
    """A key that is equal for arguments which differ only in spacing or the order of their keys."""
    value = decode_strict(text, Limits.depth)
    return fingerprint(value) if isinstance(value, dict) else text


def _deeper_than(value: Any, depth: int) -> bool:
    level = [value]
    for _ in range(depth):
        if not (level := gc.get_referents(*level)):  # The members of each dict and list, found at C's speed.
            return False
    return any(isinstance(it, (dict, list)) for it in level)
