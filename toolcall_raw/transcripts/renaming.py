"""Gives a record's tools the names that its calls were given."""

from __future__ import annotations

from typing import Any

from ..model import exact
from ..turns.toolbox import Toolbox
from ..wire.codec import Codec
from ..wire.requests import NAMING_KEYS

_MAY_BE_TEXT = ("request", "body", *NAMING_KEYS)


def with_legal_names(record: Any, box: Toolbox | None, codec: Codec) -> Any:
    """Spells each tool's name legally in the definitions, the `tool_choice` and the rejected side of a pair."""
    names = {tool.name for tool in (box.tools if box else None) or ()}
    spelt = {name: legal for name in names if (legal := codec.rules.make_legal(name, names)) != name}

    def renamed(value: Any, key: str, names_tools: bool) -> Any:
        if isinstance(value, list):
            return [renamed(it, key, names_tools) for it in value]
        if isinstance(value, dict) and key not in ("properties", "arguments"):
            return {inner: renamed(it, inner, names_tools or inner in NAMING_KEYS) for inner, it in value.items()}
        if isinstance(value, str) and key in _MAY_BE_TEXT and isinstance(held := exact.load(value), (dict, list)):
            return value if (new := renamed(held, key, names_tools)) == held else exact.dumps(new)
        return spelt.get(value, value) if names_tools and isinstance(value, str) and "name" in key.lower() else value

    return renamed(record, "", False) if spelt else record
