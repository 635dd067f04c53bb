"""A schema's patterns, which are JavaScript's, on the `regex` package and under a time limit."""

from __future__ import annotations

import functools
import re
from typing import Any

from ..model.errors import SchemaError
from ..model.plain import shorten

_SECONDS, _SECONDS_PER_CHAR = 0.5, 1e-6
_WORD = "A-Za-z0-9_"
# What each escape stands for inside brackets.
_CLASSES = {
    "d": "0-9",
    "D": r"\x00-/:-\U0010ffff",
    "w": _WORD,
    "W": r"\x00-/:-@\[-\^`{-\U0010ffff",
    "s": r"\t-\r\p{Zs}\u2028\u2029\ufeff",
}
_OUTSIDE_BRACKETS = {
    "$": r"\Z",
    ".": r"[^\n\r\u2028\u2029]",
    "[^]": r"[\s\S]",
    "[]": "(?!)",
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
    r"\S": f"[^{_CLASSES['s']}]",
    **{f"\\{letter}": f"[{members}]" for letter, members in _CLASSES.items()},
}
_ESCAPE = r"\\(?:c[A-Za-z]|u\{[0-9a-fA-F]+\}|k<\w+>|.)"


def _escape(text: str) -> str:
    if len(text) == 2:
        return _CLASSES.get(text[1], text)
    if text[1] == "k":
        return rf"\g{text[2:]}"
    return f"\\U{ord(text[2]) % 32 if text[1] == 'c' else int(text[3:-1], 16):08x}"


@functools.lru_cache(maxsize=1024)
def compile_pattern(pattern: str, is_unicode: bool = False) -> Any:
    r"""`is_unicode`: it is pydantic's, in which `\w` and `\d` take the letters and digits of every script."""
    import regex

    # Inline flags are not JavaScript's, so the author meant Python's `$` and `.` by them.
    kept = ("$", ".") if re.search(r"\(\?[a-z]*[ms]", pattern) else ()

    def translate(token: re.Match[str]) -> str:
        if is_unicode and token[0] != "$":
            return token[0]
        if token[0] in _OUTSIDE_BRACKETS:
            return token[0] if token[0] in kept else _OUTSIDE_BRACKETS[token[0]]
        return re.sub(_ESCAPE, lambda it: _escape(it[0]), token[0], flags=re.DOTALL)

    try:
        return regex.compile(re.sub(rf"(?s){_ESCAPE}|\[(?:\\.|[^\]\\])*\]|[$.]", translate, pattern))
    except regex.error as error:
        raise SchemaError(f"the pattern {shorten(pattern, 80)!r} is no regular expression: {error}") from None


def matches(pattern: str, text: str, is_unicode: bool) -> bool:
    """Raises `TimeoutError` where the pattern backtracks for too long."""
    seconds = _SECONDS + _SECONDS_PER_CHAR * len(text)
    return compile_pattern(pattern, is_unicode).search(text, timeout=seconds) is not None
