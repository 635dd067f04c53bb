"""Tool names and call ids."""

from __future__ import annotations

import os
import re
from collections.abc import Container

_WRAPPER = re.compile(r"(?:to=)?(?:functions?|tools?|default_api)[./:]")
_CALL_COUNTER = re.compile(r":[0-9]{1,6}\Z")
_ALPHABET = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"


def resolve_name(name: str, offered: Container[str] | None) -> str:
    """The name without its wrappers, where the exact name is no tool. Never a similar name."""
    if offered is not None and name in offered:
        return name
    bare = _CALL_COUNTER.sub("", name.partition("<|")[0].strip())
    if wrapper := _WRAPPER.match(bare):
        if offered is not None and bare in offered:
            return bare
        bare = bare[wrapper.end() :]
    return bare if offered is None or bare in offered else name


def new_id() -> str:
    """Nine letters and digits, the one form that every provider accepts."""
    return "".join([_ALPHABET[byte % len(_ALPHABET)] for byte in os.urandom(9)])
