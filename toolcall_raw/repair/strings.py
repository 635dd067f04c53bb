"""Quoted strings: where one ends and what its escapes mean."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from ..model.errors import RepairError

RAW_QUOTES = ('<|"|>', "<escape>")  # Gemma's. A string between them has no escapes.
CLOSING_QUOTES = {"“": "”", "‘": "’"} | {quote: quote for quote in ('"""', "'''", '"', "'", *RAW_QUOTES)}

_SIMPLE = {'"': '"', "\\": "\\", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)", re.DOTALL)
# Each of these is an escape in some language that models mix with this one, and a literal backslash in others.
_DOUBTFUL_IN_JSON = "'_0`\r\n"
_DOUBTFUL_IN_PYTHON = "/_av01234567`\r\n"

_AFTER_MEMBER = re.compile(r"""\s*(?:,\s*)?[})]|\s*,\s*(?:"[^"\n]{1,64}"\s*:|'[^'\n]{1,64}'\s*:|\w{1,64}\s*[:=])""")
_BEFORE_OPENING = " \t\n([{=:"
_NOT_AFTER_OPENING = " \t\n+.,%*"


def find_closer(text: str, start: int, closer: str) -> int:
    """The index of the next closing quote that is not escaped, or -1."""
    end = text.find(closer, start)
    while end >= 0 and closer not in RAW_QUOTES:
        run = end
        while run > start and text[run - 1] == "\\":
            run -= 1
        if (end - run) % 2 == 0:
            break
        end = text.find(closer, end + 1)
    return end


def skip_apostrophes(text: str, end: int) -> int:
    """The end of a single-quoted string, taking a quote between two letters as an apostrophe."""
    while end > 0 and text[end - 1].isalpha() and text[end + 1 : end + 2].isalpha():
        end = find_closer(text, end + 1, "'")
    return end


def skip_inner_quotes(text: str, start: int, end: int) -> int:
    """The end of a member's value that holds unescaped pairs of quotes; `end` itself if that reading is in doubt."""
    quote, opening = end, True
    while quote >= 0 and not _AFTER_MEMBER.match(text, quote + 1):
        after = text[quote + 1 : quote + 2]
        if opening and (after in _NOT_AFTER_OPENING or not (quote == start or text[quote - 1] in _BEFORE_OPENING)):
            return end
        if text[quote + 1 : quote + 9].lstrip().startswith(":"):
            return end
        quote, opening = find_closer(text, quote + 1, '"'), not opening
    if quote < 0 or not opening or text[quote - 1] in _BEFORE_OPENING:
        return end
    body = text[start:quote]
    balanced = all(body.count(left) == body.count(right) for left, right in ("{}", "[]", "()"))
    return quote if balanced else end


@dataclass
class Escapes:
    """Decodes one document's strings. A backslash stays literal only if no other in the document is an escape."""

    decoded: bool = False
    literal_at: int | None = None

    def decode(self, body: str, position: int, python: bool) -> str:
        if "\\" not in body:
            return body
        if not python:
            try:
                value: str = json.loads(f'"{body}"', strict=False)
            except ValueError:
                pass
            else:
                self.decoded = True
                return value
        return _ESCAPE.sub(lambda match: self._decode_one(match[1], position + match.start(), python), body)

    def _decode_one(self, code: str, position: int, python: bool) -> str:
        if code in _SIMPLE or code == ("'" if python else "/"):
            self.decoded = True
            return _SIMPLE.get(code, code)
        if len(code) > 1 and (python or code[0] == "u"):
            self.decoded = True
            return chr(int(code[1:], 16))
        if len(code) > 1 or code in (_DOUBTFUL_IN_PYTHON if python else _DOUBTFUL_IN_JSON):
            raise _ambiguous_backslash(position)
        if self.literal_at is None:
            self.literal_at = position
        return "\\" + code

    def check(self) -> None:
        if self.decoded and self.literal_at is not None:
            raise _ambiguous_backslash(self.literal_at)


def _ambiguous_backslash(position: int) -> RepairError:
    message = "a backslash could be an escape or a literal one; write every literal backslash as \\\\"
    return RepairError("ambiguous", message, position)
