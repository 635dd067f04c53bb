"""Decides whether the text after a closed object is harmless, or could be the rest of that object."""

from __future__ import annotations

import re

# A template token or a stray tag, but none that brings a further parameter.
LEAKED_TOKEN = r"<[|｜/][^<>\s\"']{0,60}(?: \w{1,20})?>|<\w{1,30}\|>|\[/?[A-Z_]{3,30}\]"

_LEADING_PUNCTUATION = " \t\r\n}]),;"
_GOES_ON = re.compile(
    r"""["'“”:=+%\\]|[*/-] ?[\d(]|[a-z_]\w* ?(?:=|: ?(?:["'\[\d-]|true|false|null|True|False|None))|\.?\d[\d.]*\s*\Z"""
    r"""|\[\s*(?:["'\[\d-]|true|false|null)|(?:true|false|null)\s*\Z"""  # Another value.
)
_BARE_MEMBER = re.compile(r"\w+ ?[:=：]|\w+\Z")
_STRUCTURE = re.compile(r"""[{}]|["']\s*:\s*["'\[\d]|<(?:[|｜]DSML[|｜] ?)?(?:parameter|arg_key|arg_value)""")
_QUOTE_OPENS = re.compile(r"""[ (\[{=]["'][}\])]+\Z""")
_STRING = re.compile(r"""(?s)"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.|(?<=\w)'(?=\w))*'?""")
_LAST_OPENER = re.compile(r"""[,:]\s*[{\[][\s{\[]*[^{}\[\]"]*["']\Z""")


def may_have_lost_quotes(text: str) -> bool:
    """Whether a closing bracket too many may have its partner in a string, as in `{"a: {b": 1}}` for `{"a": {"b"…`."""
    return any(_LAST_OPENER.search(it[0][-200:]) for it in _STRING.finditer(text))


def could_continue(before: str, tail: str) -> bool:
    """Whether `tail` could belong to the literal that ends `before`: more members, an operator, a string's rest."""
    words = tail.lstrip(_LEADING_PUNCTUATION)
    if not words:
        return False
    if _GOES_ON.match(words) or _STRUCTURE.search(words) or _QUOTE_OPENS.search(before[-12:]):
        return True
    if "," in tail[: len(tail) - len(words)] and _BARE_MEMBER.match(words):
        return True
    closes_call = words.rstrip().endswith(")") and words.count(")") > words.count("(")
    return closes_call or words.count('"') % 2 == 1 or words.count("]") > words.count("[")
