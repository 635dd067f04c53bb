"""JSON that is written back as it was read. `json` itself rounds numbers, and keeps one of two equal keys."""

from __future__ import annotations

import json
import re
from typing import Any

from .plain import SURROGATE, Shadowed, sendable

# A number with a fraction or an exponent. It may follow an escape such as \n, but no other letter.
_FRACTION = re.compile(
    r"(?:(?<![\w.])|(?<=\\[nrt]))-?(?:0|[1-9][0-9]*)(?:\.[0-9]+(?:[eE][-+]?[0-9]+)?|[eE][-+]?[0-9]+)"
)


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


def load(value: Any) -> Any:
    """JSON that was stored as text; any other value as it is."""
    try:
        return loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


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
    """A value that was read from `source`, whose numbers have the digits that they had there.

    Numbers that round to one float are told apart by their order, in which those inside strings count too.
    """
    written = _FRACTION.findall(source)
    if all(repr(float(it)) == it for it in written):
        return value
    spellings: dict[float, list[str]] = {}
    for text in reversed(written):
        spellings.setdefault(float(text), []).append(text)

    def respelt(item: Any) -> Any:
        if isinstance(item, dict):
            return {respelt(key): respelt(each) for key, each in item.items()}
        if isinstance(item, list):
            return list(map(respelt, item))
        for text in _FRACTION.findall(item) if isinstance(item, str) else ():
            del spellings.get(float(text), [])[-1:]
        return number(spellings[item].pop()) if isinstance(item, float) and spellings.get(item) else item

    return respelt(value)


def escape_surrogates(text: str) -> str:
    """JSON text that UTF-8 can carry, with the same value."""
    return SURROGATE.sub(lambda half: f"\\u{ord(half[0]):04x}", text)
