"""JSON that is written back as it was read. `json` itself rounds numbers, and keeps one of two equal keys."""

from __future__ import annotations

import json
import re
from typing import Any

from .plain import SURROGATE, Shadowed, sendable


class Number(float):
    """A float that remembers its digits."""

    text: str


def number(text: str) -> float:
    value = float(text)
    if repr(value) == text:
        return value
    spelt = Number(value)
    spelt.text = text
    return spelt


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) == len(pairs):
        return value
    last = {key: place for place, (key, _) in enumerate(pairs)}
    return {key if last[key] == place else Shadowed(key): item for place, (key, item) in enumerate(pairs)}


DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=number)
loads = DECODER.decode
_dump_scalar = json.JSONEncoder(ensure_ascii=False).encode


def dumps(value: Any, indent: str = "", newline: str = "") -> str:
    """`newline` is what starts a line at the value's own level. Without one, it is all on one line."""
    if isinstance(value, Number):
        return value.text
    if isinstance(value, bytes):
        return _dump_scalar(sendable(value))
    if not value or not isinstance(value, (dict, list, tuple)):
        return _dump_scalar(value)
    inner = newline + indent
    if isinstance(value, dict):
        brackets, members = "{}", [f"{_dump_key(key)}: {dumps(it, indent, inner)}" for key, it in _members(value)]
    else:
        brackets, members = "[]", [dumps(item, indent, inner) for item in value]
    return brackets[0] + inner + f",{inner or ' '}".join(members) + newline + brackets[1]


def _members(value: dict[Any, Any]) -> list[tuple[Any, Any]]:
    """A shadowed key would win once an edit has removed its twin or put that before it, so it is then left out."""
    places = {key: place for place, key in enumerate(value)}
    return [it for it in value.items() if type(it[0]) is not Shadowed or places.get(str(it[0]), -1) > places[it[0]]]


def _dump_key(key: Any) -> str:
    return _dump_scalar(key if isinstance(key, str) else _dump_scalar(key))


def with_digits_of(source: str, value: Any) -> Any:
    """A copy of a value that was read from `source`, whose numbers have the digits that they had there."""
    spellings: dict[float, set[str]] = {}
    for text in re.findall(r"(?<![\w.])-?(?:0|[1-9][0-9]*)(?:\.[0-9]+(?:[eE][-+]?[0-9]+)?|[eE][-+]?[0-9]+)", source):
        spellings.setdefault(float(text), set()).add(text)

    def respelt(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: respelt(each) for key, each in item.items()}
        if isinstance(item, list):
            return list(map(respelt, item))
        return number(max(spellings[item], key=len)) if isinstance(item, float) and item in spellings else item

    return respelt(value)


def escape_surrogates(text: str) -> str:
    """JSON text that UTF-8 can carry, with the same value."""
    return SURROGATE.sub(lambda half: f"\\u{ord(half[0]):04x}", text)
