"""Tool names and call ids.

A model may wrap a name (`functions.search`), and an API may reject one (`math.hcf`). `resolve_name` reads what the
model wrote, and `legal_spelling` gives what the API takes. A name is never matched for being similar.
"""

from __future__ import annotations

import binascii
import functools
import itertools
import os
import re
from collections.abc import Collection, Container

from .values import SchemaError

# "functions." or "to=tools/", before a name.
_WRAPPER = r"(?:to=)?(?:functions?|tools?|default_api)[./:]"
# ":0", after a name.
_CALL_COUNTER = r":[0-9]{1,6}\Z"
_LEAKED_HEADER = r"(?:<\|\w+\|>|(?<=to)=|[\w\s.-])*"  # Anything else after a name may be its arguments.
_LEGAL_EVERYWHERE = r"[A-Za-z_][A-Za-z0-9_-]{0,63}"
ALPHABET = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
_AS_ALPHABET = (ALPHABET * 5)[:256].encode()


def resolve_name(name: str, offered: Collection[str] | None) -> str:
    """The tool that a written name means: "functions.search:0" is "search", and "files__list" is "files.list".

    A name that means no offered tool comes back unchanged. `offered` is None where the tools are unknown.
    """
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
    if offered is None or bare in offered:
        return bare
    return own_names(frozenset(offered)).get(bare, name) if "__" in bare else name


def legal_spelling(name: str, taken: Container[str] = ()) -> str:
    """`files.list` becomes `files__list`, and `add item` becomes `add_item__` and a checksum. Every API takes those.

    No two names get the same one. It depends on the name alone, unless that is `taken`, so a stored call means the same
    tool whatever others are offered. Apps store these spellings, so they must not change.
    """
    dotted = name.replace(".", "__")
    is_readable = re.fullmatch(_LEGAL_EVERYWHERE, dotted) and not re.search(r"__[0-9a-f]{8}\Z", dotted)
    if is_readable and dotted.replace("__", ".") == name and dotted not in taken:
        return dotted
    plain = re.sub(r"^(?![A-Za-z])", "_", re.sub(r"[^A-Za-z0-9_-]+", "_", name[:200]).strip("_"))[:54]
    sums = (binascii.crc32(name.encode("utf-8", "surrogatepass") + bytes(tries)) for tries in itertools.count())
    spellings = (f"{plain}__{checksum:08x}" for checksum in sums)
    return next(it for it in spellings if it not in taken) if name else "invalid_call"


@functools.lru_cache(maxsize=64)
def own_names(names: frozenset[str]) -> dict[str, str]:
    """Maps the legal spelling of each name that some API rejects back to that name."""
    spelt: dict[str, str] = {}
    for name in sorted(it for it in names if not re.fullmatch(_LEGAL_EVERYWHERE, it)):
        other = spelt.setdefault(legal_spelling(name, names), name)
        if other != name:  # A name can be made to fit a checksum.
            raise SchemaError(f"the tools {other!r} and {name!r} would be offered under one name; rename one")
    return spelt


def spelt_keys(keys: Collection[str]) -> dict[str, str]:
    """Maps each parameter's name that Anthropic rejects, such as `$filter`, to a legal spelling."""
    return {key: legal_spelling(key, keys) for key in keys if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", key)}


def steady_id(*facts: object) -> str:
    """An id like `new_id`'s, but the same each time for the same facts, in any process."""
    import hashlib

    return _spelt(hashlib.sha256(ascii(facts).encode()).digest()[:9])


def _spelt(data: bytes) -> str:
    return data.translate(_AS_ALPHABET).decode()


def new_id() -> str:
    """Nine letters and digits, the one form that every provider accepts."""
    return _spelt(os.urandom(9))
