"""json-repair's reading of text that has no certain one, for where the app has said that a wrong guess is harmless.

json-repair also completes what was cut off, and turns `2+3` into a string. Such text never reaches it.
"""

from __future__ import annotations

import re
from typing import Any

from ..model.plain import to_json
from ..model.values import Repair
from .strict import NOT_STRICT, decode_strict

MOST_CHARS = 8000  # json-repair takes more than linear time.
GUESSED = Repair("guessed", "took json-repair's guess at text that has no certain reading")
_GUESSABLE = ("malformed", "ambiguous", "not_literal")
# A string begins where a value may, and ends at a quote that a delimiter follows.
_TOKEN = re.compile(
    r"""(?s)\s*(?:(?P<mark>[{}\[\],:])|(?P<string>(["'])(?:\\.|[^\\])*?\3(?=\s*[,:}\]]|\s+["']))|(?P<bare>[^\s"'{}\[\],:][^{}\[\],:]*))"""
)
_EXPRESSION = re.compile(r"""[+*%()=<>$]|\.\.\.|…|\s[-/]\s|^[-\d.\s]+[-/][-\d./\s]+$|^-?(?:NaN|Infinity|undefined)$""")
_JOINED = re.compile(r"""["']\s*[+*%]\s*["'\w]""")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")


def guess(text: str, reason: str, depth: int) -> Any:
    """An object or array, or `NOT_STRICT`. `reason` is why our own reader refused the text."""
    if reason not in _GUESSABLE or len(text) > MOST_CHARS:
        return NOT_STRICT
    text = text.strip().strip("`").removeprefix("json").strip()
    if _JOINED.search(text) or not _is_whole_and_literal(text, depth):
        return NOT_STRICT
    import json_repair

    try:
        value = json_repair.loads(text, skip_json_loads=True)
    except (ValueError, RecursionError):
        return NOT_STRICT
    is_same_kind = isinstance(value, dict if text[0] == "{" else list)
    return decode_strict(to_json(value), depth) if is_same_kind and value else NOT_STRICT


def _is_whole_and_literal(text: str, depth: int) -> bool:
    """Whether it is one closed object or array, with no expression or placeholder, and no key twice."""
    open_keys: list[tuple[str, set[str]]] = []
    pos, previous = 0, ""
    while token := _TOKEN.match(text, pos):
        pos, mark, bare = token.end(), token["mark"], (token["bare"] or "").strip()
        if mark in ("{", "["):
            open_keys.append(("}" if mark == "{" else "]", set()))
        elif not open_keys or len(open_keys) > depth or (_EXPRESSION.search(bare) and not _NUMBER.fullmatch(bare)):
            return False
        elif mark in ("}", "]"):
            if mark != open_keys.pop()[0] or not open_keys:
                return not open_keys and pos == len(text) and mark == {"{": "}", "[": "]"}[text[0]]
        elif mark == ":":
            if previous in open_keys[-1][1]:
                return False
            open_keys[-1][1].add(previous)
        previous = token[0].strip().strip("\"'")
    return False
