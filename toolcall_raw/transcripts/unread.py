"""Finds what looks like a call in a value in which none was read, so that no such file passes for one with no calls."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from ..model.plain import shorten
from .files import Item
from .logs.found import Skipped

_CALL = r"(?i)(?:tool|function|func|fn)[-_. ]?(?:calls?|uses?|invocations?|requests?)"
_KEY = re.compile(rf"{_CALL}(?:[-_]?id)?\Z|{_CALL[4:]}\.\d|\Atool[-_.]?name\Z|\.tool\.name\Z")
_TYPE = re.compile(rf"{_CALL}\Z|\Atool-\w")
_DEFINITIONS = ("tools", "functions", "toolConfig", "properties", "usage", "reward", "metrics")


def unread_in(items: Iterable[Item]) -> list[Skipped]:
    """The first such thing, if there is one."""
    for item in items:
        if isinstance(item.value, (dict, list)) and (place := _call_like(item.value)):
            return [Skipped(f"no call was read, but what stands at {place} looks like one", item.line)]
    return []


def _call_like(value: Any) -> str | None:
    pending = [("", value)]
    while pending:
        path, holder = pending.pop()
        members = holder.items() if isinstance(holder, dict) else enumerate(holder)
        for key, item in members:
            place = shorten(f"{path}.{key}" if isinstance(key, str) else f"{path}[{key}]", 200)
            is_given = item and isinstance(item, (dict, list, str)) and item not in ("auto", "none", "null", "[]")
            if isinstance(key, str) and is_given and _KEY.search(key) and not key.startswith(("parallel", "max")):
                return place.lstrip(".")
            if key == "key" and isinstance(item, str) and _KEY.search(item[:200]):  # OTLP writes a map as a list.
                return path.lstrip(".")
            if key in ("type", "kind", "role") and isinstance(item, str) and _TYPE.search(item[:100]):
                return path.lstrip(".") or "its top"
            if isinstance(item, (dict, list)) and key not in _DEFINITIONS:
                pending.append((place, item))
    return None
