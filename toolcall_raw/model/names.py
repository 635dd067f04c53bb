"""Tool names and call ids."""

from __future__ import annotations

import os
import re
from collections.abc import Container

_WRAPPER = r"(?:to=)?(?:functions?|tools?|default_api)[./:]"
_CALL_COUNTER = r":[0-9]{1,6}\Z"
_LEAKED_HEADER = r"(?:<\|\w+\|>|(?<=to)=|[\w\s.-])*"  # Anything else after a name may be its arguments.
ALPHABET = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"


def resolve_name(name: str, offered: Container[str] | None) -> str:
    """The name without its wrappers, where the exact name is no tool. Never a similar name."""
    if offered is not None and name in offered:
        return name
    bare, token, rest = name.partition("<|")
    if len(rest) > 200 or not re.fullmatch(_LEAKED_HEADER, token + rest):
        return name
    bare = re.sub(_CALL_COUNTER, "", bare.strip())
    if wrapper := re.match(_WRAPPER, bare):
        if offered is not None and bare in offered:
            return bare
        bare = bare[wrapper.end() :]
    return bare if offered is None or bare in offered else name


def plain_name(name: str) -> str:
    """A stand-in for a name that an API rejects."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name[:200]).strip("_")[:63] or "invalid_call"


def steady_id(*facts: object) -> str:
    """An id like `new_id`'s that is the same for the same facts, in any process."""
    import hashlib

    return _spelt(hashlib.sha256(ascii(facts).encode()).digest()[:9])


def _spelt(data: bytes) -> str:
    return "".join([ALPHABET[byte % len(ALPHABET)] for byte in data])


def new_id() -> str:
    """Nine letters and digits, the one form that every provider accepts."""
    return _spelt(os.urandom(9))
