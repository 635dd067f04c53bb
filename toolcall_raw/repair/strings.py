"""Quoted strings: where one ends and what its escapes mean."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from ..model.errors import RepairError
from .unmeant import check_escapes, is_escaped

RAW_QUOTES = ('<|"|>', "<escape>")  # Gemma's. A string between them has no escapes.
ESCAPED_QUOTE = '\\"'  # Of JSON that was written as the body of a string: {\"a\": 1}
CLOSING_QUOTES = {"“": "”", "„": "“", "‘": "’"} | {
    it: it for it in ('"""', "'''", '"', "'", ESCAPED_QUOTE, *RAW_QUOTES)
}

_SIMPLE = {'"': '"', "\\": "\\", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)", re.DOTALL)
# Each of these is an escape in some language that models mix with this one, and a literal backslash in others.
_DOUBTFUL_IN_JSON = "'_0`\r\n"
_DOUBTFUL_IN_PYTHON = "/_av01234567`\r\n"

_NEXT_KEY = r"""(?:"[^"\n]{1,64}"\s*:|'[^'\n]{1,64}'\s*:|\w{1,64}\s*[:=])"""
_NEXT_ITEM = r"""(?:["'\d{\[-]|true|false|null|True|False|None)"""
# What may follow a value, by its container's closing bracket and by whether it has a key.
_AFTER_VALUE = {
    (closer, has_key): re.compile(rf"\s*(?:,\s*)?\{closer}|\s*,\s*{_NEXT_KEY if has_key else _NEXT_ITEM}")
    for closer, has_key in (("}", True), (")", True), ("]", False), (")", False))
}
# After a digit and a quote, this shows the quote to be a unit, as in `12" pizza`. No JSON goes on so.
AFTER_UNIT = r"""[ -]?[^\W_](?!\w{0,64}["']?\s{0,8}[:=])| \("""
_AFTER_UNIT = re.compile(rf"{AFTER_UNIT}|\)")
_ESCAPED_BODY = re.compile(r"""(?:[^\\"]+|\\\\(?:\\.|[^\\"])|\\[^\\"])*""", re.DOTALL)
_ENDS_MEMBER = re.compile(r"(?:[,:\[{]|[,(\n]\s*[\w.-]+\s*=)\s*\Z")
_BEFORE_OPENING = " \t\n([{=:"
_NOT_AFTER_OPENING = " \t\n+.,%*"


def find_closer(text: str, start: int, closer: str) -> int:
    """The index of the next closing quote that is not escaped, or -1."""
    end = text.find(closer, start)
    while end >= 0 and closer not in RAW_QUOTES and is_escaped(text, end, start):
        end = text.find(closer, end + 1)
    return end


def skip_apostrophes(text: str, end: int) -> int:
    """The end of a single-quoted string, taking a quote between two letters as an apostrophe."""
    while end > 0 and text[end - 1].isalpha() and text[end + 1 : end + 2].isalpha():
        end = find_closer(text, end + 1, "'")
    return end


def find_escaped_closer(text: str, start: int) -> int:
    """As `find_closer`, for a string that `ESCAPED_QUOTE` has opened."""
    end = _ESCAPED_BODY.match(text, start).end()  # type: ignore[union-attr]
    if text.startswith(ESCAPED_QUOTE, end):
        return end
    if '"' in text[end : end + 3]:
        raise RepairError(
            "ambiguous", 'some of its quotes are escaped, and others not; put each string in plain "', end
        )
    return -1


def unescaped_once(body: str, position: int) -> str:
    r"""The body of a string between `\"` and `\"` as it would stand between plain quotes."""
    try:
        once: str = json.loads(f'"{body}"', strict=False)
    except ValueError:
        raise _ambiguous_backslash(position) from None
    check_escapes(body, position)
    return once


def skip_inner_quotes(text: str, start: int, end: int, closer: str, has_key: bool) -> int:
    """The end of a value that holds unescaped quotes, in pairs or as units. `end` itself if that is in doubt.

    `closer` is the closing bracket of the value's container.
    """
    mark, after_value, quote, opening = text[end], _AFTER_VALUE[closer, has_key], end, True
    while quote >= 0 and not after_value.match(text, quote + 1):
        before, after = text[quote - 1], text[quote + 1 : quote + 2]
        is_unit = opening and before.isdigit() and _AFTER_UNIT.match(text, quote + 1)
        if not (is_unit or (mark == "'" and before.isalpha() and after.isalpha())):
            if opening and (after in _NOT_AFTER_OPENING or not (quote == start or before in _BEFORE_OPENING)):
                return end
            if text[quote + 1 : quote + 9].lstrip().startswith(":"):
                return end
            # With two quotes lost, `["a, "b, "c"]` has others that stand where the next item or value would open.
            if (not opening or not has_key) and _ENDS_MEMBER.search(text, max(start, quote - 64), quote):
                return end
            opening = not opening
        quote = find_closer(text, quote + 1, mark)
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
    unmeant: RepairError | None = None

    def decode(self, body: str, position: int, python: bool) -> str:
        if "\\" not in body:
            return body
        try:
            check_escapes(body, position)
        except RepairError as error:
            self.unmeant = self.unmeant or error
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
        if self.unmeant:
            raise self.unmeant


def _ambiguous_backslash(position: int) -> RepairError:
    message = "a backslash could be an escape or a literal one; write every literal backslash as \\\\"
    return RepairError("ambiguous", message, position)
