"""Roles that no API takes. Left unnoticed, one would hide its message's calls or result from the audit."""

from __future__ import annotations

import unicodedata
from typing import NamedTuple

from ..values import Json

_ROLES = frozenset({"system", "developer", "user", "assistant", "model", "tool", "function", "ipython"})


class OddRole(NamedTuple):
    place: int
    written: str
    meant: str | None  # Set where only its case, spaces or punctuation differ from a known role's.


def read_roles(messages: list[Json]) -> tuple[list[Json], list[OddRole]]:
    """The messages with each misspelt role put right, and every role that was not a known one."""
    messages, odd = list(messages), []
    for index, message in enumerate(messages):
        if isinstance(role := message.get("role"), str) and role not in _ROLES:
            plain = unicodedata.normalize("NFKC", role).strip().rstrip(".:").lower()
            odd.append(OddRole(index, role, plain if plain in _ROLES else None))
            if plain in _ROLES:
                messages[index] = {**message, "role": plain}
    return messages, odd
