"""The lenient reader of one value: JSON as models damage it, Python literals, and Gemma's syntax.

Text goes in, and the value comes out with the code of each repair. A repair is made only where the text has one
reading. All else raises `RepairError`, with a message that tells the model what to write. Nothing is ever evaluated.

The first part finds where a string ends and decodes its escapes, which is where most doubt lies. The second reads in
steps, such as a key, a comma or a bracket, and keeps its open containers on a stack. So `growing.py` can pause it
between any two.
"""

from __future__ import annotations

import enum
import json
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..model.jsondata import fingerprint, has_surrogate, pair_surrogates, shorten
from ..model.values import RepairError
from .escapes import check_escapes, is_escaped
from .strict import LONGEST_NUMBER, NOT_STRICT, read_strict, to_float

# Quoted strings: where one ends and what its escapes mean.


RAW_QUOTES = ('<|"|>', "<escape>")  # Gemma's. A string between them has no escapes.
ESCAPED_QUOTE = '\\"'  # Of JSON that was written as the body of a string: {\"a\": 1}
CLOSING_QUOTES = {"“": "”", "„": "“", "‘": "’"} | {
    it: it for it in ('"""', "'''", '"', "'", ESCAPED_QUOTE, *RAW_QUOTES)
}

_SIMPLE = {'"': '"', "\\": "\\", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
# One escape: \n, \u00e9, \xe9 or \U0001F600.
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)", re.DOTALL)
# Each of these is an escape in some language that models mix with this one, and a literal backslash in others.
_DOUBTFUL_IN_JSON = "'_0`\r\n"
_DOUBTFUL_IN_PYTHON = "/_av01234567`\r\n"

# The start of a member: "b": or b=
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
# The inside of a string that \" has opened, up to the \" that closes it.
_ESCAPED_BODY = re.compile(r"""(?:[^\\"]+|\\\\(?:\\.|[^\\"])|\\[^\\"])*""", re.DOTALL)
# The text ends where a value would begin: after a comma, a colon, a bracket or "name=".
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
        message = 'some of its quotes are escaped, and others not; put each string in plain "'
        raise RepairError("ambiguous", message, end)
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
    """Finds the end of a string that holds unescaped quotes, in pairs (`"a "b" c"`) or as units (`"12" pizza"`).

    `end` is the first such quote, and is returned where the end is in doubt. `closer` is the closing bracket of the
    string's container, and `has_key` says whether its members have keys.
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
    r"""Decodes the escapes in one document's strings.

    In "C:\data" the backslash is kept, since \d is no escape. But if the same document also has a real one, as
    "D:\work\notes" has in \n, we cannot tell which the model meant, and `check` raises.
    """

    is_checked: bool = True  # A preview need not look for an escape that was not meant.
    decoded: bool = False
    literal_at: int | None = None
    unmeant: RepairError | None = None

    def decode(self, body: str, position: int, python: bool) -> str:
        try:
            if self.is_checked and not self.unmeant:
                check_escapes(body, position)
        except RepairError as error:
            self.unmeant = error
        if not python:
            try:
                value, end = json.decoder.scanstring(f'{body}"', 0, False)  # type: ignore[attr-defined]
            except ValueError:
                end = 0
            if end > len(body):
                self.decoded = True
                return str(value)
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


# The reader.


class Syntax(enum.Enum):
    JSON = enum.auto()
    PYTHON = enum.auto()  # The `(key=value)` part of a call.
    GEMMA = enum.auto()


class IfUnclosed(enum.Enum):
    """What to do when the text ends inside a container."""

    REFUSE = enum.auto()
    TAGGED = enum.auto()  # An end tag follows, so the call object's own last brace may be missing.


INVISIBLE = "\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"
_SPACE = re.compile(r"\s*")
# An invisible character, or a \n that was written out between two values.
_ODD_SPACE = re.compile(rf"[{INVISIBLE}]+|\\[nrt]")
_NOT_AS_IT_STANDS = frozenset("/#\\ \t\n\r\v\f\x1c\x1d\x1e\x1f")  # All that may begin space or a comment in ASCII.
_BEGINS_ODD_SPACE = frozenset(INVISIBLE + "\\")
_COMMENT = re.compile(r"(?://|#)[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
# "// 2" after a digit is Python's division, and no comment.
_FLOOR_DIVISION = re.compile(r"//\s*[-\d(.]")
# Any opening quote: ", ', three of either, a curly one, \" or Gemma's. A Python r may stand before it.
QUOTE = re.compile(r"""(?P<raw>r(?=["']))?(?P<quote>\"\"\"|'''|["'“‘„]|\\"|<\|"\|>|<escape>)""")
# A string with no escape or odd character, as most are. The group is its text.
_PLAIN_STRING = re.compile(r""""([^"\\\x00-\x1f\ud800-\udfff]+)"|'([^'\\\x00-\x1f\ud800-\udfff]+)'""")
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?P<point>\.[0-9]*)?|(?P<bare>\.[0-9]+))(?P<power>[eE][-+]?[0-9]+)?")
# 1_000
GROUPED_NUMBER = re.compile(r"-?[1-9][0-9]{0,2}(?:_[0-9]{3}){1,99}(?![\w.])")
# 0.000_1
_GROUPED_FRACTION = re.compile(r"-?(?:0|[1-9][0-9]{0,99})\.(?:[0-9]{3}_){1,99}[0-9]{1,3}(?![\w.])")
_CONTROL = re.compile(r"[\x00-\x1f]")
_OBJECT_FOLLOWS = re.compile(r"[\s,;]*\{")
_WORD = re.compile(r"\w+")
_BARE_KEY = re.compile(r"[\w$][\w$.\\-]*")
_GEMMA_KEY = re.compile(r"""[^\s:,{}\[\]<"'][^:,{}\[\]<\n]*""")
_IDENTIFIER = re.compile(r"[^\W\d][\w.-]*")
# The text ends in a word, a number or the start of a quote or comment, so it was cut off.
LAST_TOKEN = re.compile(r"""(?:[\w.+-]*|/|\\|<\|?"?\|?|<[escap]*)\Z""")
CONSTANTS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
_CLOSERS = {"{": "}", "[": "]", "(": ")"}
_FULL_WIDTH = {"，": ",", "：": ":", "｛": "{", "｝": "}", "［": "[", "］": "]"}
_PLAIN_QUOTES = {"“": '"', "„": '"', "‘": "'"}
_QUOTE_REPAIRS = {ESCAPED_QUOTE: "double_encoded", "'": "single_quotes"} | dict.fromkeys(_PLAIN_QUOTES, "curly_quotes")
# What is no slip in each syntax, and so is not recorded as a repair.
_NATIVE = {
    Syntax.JSON: frozenset[str](),
    Syntax.PYTHON: frozenset({"single_quotes", "python_literal", "bare_key", "trailing_comma", "raw_newline"}),
    Syntax.GEMMA: frozenset({"bare_key"}),
}


class Container:
    """An open object, list, tuple or list of Python's arguments. `separator` follows each key, if it has keys."""

    key: str | None = None  # It waits for its value.
    lacks_comma = False  # Between any two.
    is_doubled = False
    repeated_key: str | None = None
    conflicting_key: str | None = None  # It is given twice, with two values.
    copies: Sequence[list[Any]] = ()  # Those that previews have made.

    def __init__(self, start: int, closer: str, separator: str) -> None:
        self.start, self.closer, self.separator = start, closer, separator
        self.members: Any = {} if separator else []

    def add(self, value: Any) -> None:
        key, self.key = self.key, None
        if key is None:
            self.members.append(value)
        elif key not in self.members:
            self.members[key] = value
        elif fingerprint(self.members[key]) == fingerprint(value):
            self.members[key], self.repeated_key = value, key
        elif self.conflicting_key is None:
            self.conflicting_key = key


class LiteralReader:
    """Reads the values of one text. Call `finish` after the last, for the repairs and the checks on the whole."""

    MOST_TRIES = 16  # A try of the C scanner that fails may cost as much as the whole text.

    def __init__(self, text: str, depth: int, syntax: Syntax, ending: IfUnclosed, inner_quotes: bool = False) -> None:
        self._text = text
        self._depth = depth
        self._syntax = syntax
        self._ending = ending
        self._inner_quotes = inner_quotes
        self._escapes = Escapes()
        self._objects = 0
        self._doubled = 0  # How many of those objects have doubled braces.
        self._template_at: int | None = None  # Of a string that holds `{{` or `}}`.
        self._open = [Container(0, "", "")]  # The first one only holds the whole value.
        self._escapes_apostrophes = inner_quotes and "\\'" in text
        self._repairs: dict[str, None] = {}
        # The other ways of reading count the objects and look into the strings, which the C scanner would hide.
        is_usual = ending is IfUnclosed.REFUSE and not inner_quotes and "{{" not in text
        self._tries_at_speed = self.MOST_TRIES if is_usual else 0

    def with_inner_quotes(self) -> LiteralReader:
        """A new reader of the same text, which lets a string hold quotes that are not escaped: `"a "b" c"`."""
        return LiteralReader(self._text, self._depth, self._syntax, IfUnclosed.REFUSE, inner_quotes=True)

    def read(self, start: int) -> tuple[Any, int]:
        """The value that begins at `start`, and its end."""
        pos = self._begin(start)
        is_object_in_parentheses = "parentheses" in self._repairs
        while len(self._open) > 1:
            pos = self._step(pos)
        if is_object_in_parentheses:
            pos = self._past(")", pos, _EXPECTED_MEMBER["="])
        return self._open[0].members.pop(), pos

    def read_sound(self, pos: int) -> tuple[Any, int] | None:
        """Reads an object or array that needs no repair, at C's speed. None if it is not such."""
        is_container = self._syntax is Syntax.JSON and self._text.startswith(("{", "["), pos)
        value, end = read_strict(self._text, pos, self._depth) if is_container else (NOT_STRICT, -1)
        if value is NOT_STRICT or _OBJECT_FOLLOWS.match(self._text, end):  # That shares its rules for escapes.
            return None
        check_escapes(self._text[pos:end], pos)
        return value, end

    def finish(self) -> list[str]:
        """The codes of the repairs made, once every value of the document has been read."""
        self._escapes.check()
        # With one pair doubled around single ones, the doubling has not reached the strings.
        if self._template_at is not None and not self._doubled == 1 < self._objects:
            message = "its braces are doubled, in its strings too; write each brace once"
            raise RepairError("ambiguous", message, self._template_at)
        if self._escapes.literal_at is not None:
            self._note("invalid_escape")
        return [code for code in self._repairs if code not in _NATIVE[self._syntax]]

    def _note(self, code: str) -> None:
        self._repairs[code] = None

    def _fail(self, pos: int, message: str, reason: str = "malformed") -> RepairError:
        """The error for that position. Where the text ends there, the true cause is that it was cut off."""
        if LAST_TOKEN.match(self._text, pos):
            return RepairError("truncated", "it ends before its brackets are closed", len(self._text))
        return RepairError(reason, message, pos)

    def _next(self, pos: int) -> tuple[str, int]:
        """The next character that is not space or comment, and its position."""
        text, start = self._text, pos
        while True:
            char = text[pos : pos + 1]
            if char not in _NOT_AS_IT_STANDS and char.isascii():
                return char, pos
            if char.isspace():
                pos = _SPACE.match(text, pos).end()  # type: ignore[union-attr]
            elif char in ("/", "#") and (comment := _COMMENT.match(text, pos)):
                self._check_comment(comment, text[start - 1])
                pos = comment.end()
            elif char in _BEGINS_ODD_SPACE and (space := _ODD_SPACE.match(text, pos)):
                self._note("odd_character")
                pos = space.end()
            elif char in _FULL_WIDTH:
                self._note("full_width")
                return _FULL_WIDTH[char], pos
            else:
                return char, pos

    def _check_comment(self, comment: re.Match[str], before: str) -> None:
        """Refuses what only looks like a comment: `7 // 2`, or the rest of a string that ended early."""
        divides = before.isdigit() and _FLOOR_DIVISION.match(comment[0])
        if divides or (self._syntax is Syntax.PYTHON and comment[0][0] == "/"):
            raise _not_literal(comment.start())
        if before in "\"'" and before in comment[0]:
            raise RepairError("ambiguous", 'write no comments, and each quote inside a string as \\"', comment.start())
        self._note("comment")

    def _past(self, wanted: str, pos: int, message: str) -> int:
        char, pos = self._next(pos)
        if char != wanted:
            raise self._fail(pos, message)
        return pos + 1

    # Steps. Each takes a position and returns the next. One that fails has left the containers as they were.

    def _begin(self, start: int) -> int:
        """The first step. Python's arguments are `(a=1)`, `(a: 1)` or `({"a": 1})`."""
        if self._syntax is not Syntax.PYTHON:
            return self._value(start)
        char, pos = self._next(start + 1)
        if char != "{":
            return self._enter(start, ")", "=") if char else self._past(")", pos, "")
        self._note("parentheses")
        return self._value(pos)

    def _step(self, end: int) -> int:
        """Reads the next thing in the innermost container, with any comma before it."""
        box = self._open[-1]
        if box.key is not None:
            return self._value(end)
        char, pos = self._next(end)
        if has_comma := char == "," and bool(box.members or box.separator):  # First in a list, it may be an item.
            if not box.members:
                self._note("leading_comma")
            char, pos = self._next(end := pos + 1)
        if char == box.closer or (not char and self._may_stay_open(end)):
            return self._leave(box, char, pos, has_comma)
        if box.members and not has_comma:
            if self._closes_again(char, end):
                self._note("stray_bracket")
                return pos + 1
            self._check_missing_comma(end, pos, box.separator)
            box.lacks_comma = True
        elif char == "{" and not box.is_doubled and self._text[end - 1 : end + 1] == "{{":
            self._note("doubled_braces")  # As a model copies them from a prompt's template.
            box.start, box.is_doubled, self._doubled = pos, True, self._doubled + 1
            return pos + 1
        return self._key(box, pos) if box.separator else self._value(pos)

    def _key(self, box: Container, start: int) -> int:
        separator = box.separator
        if string := self._string(start):
            key, pos = string
            if self._inner_quotes and not _WORD.search(key):  # It may be a piece of a string: "a", "{": "b"
                raise self._fail(start, 'write each quote inside a string as \\"', "ambiguous")
        elif bare := (_GEMMA_KEY if self._syntax is Syntax.GEMMA else _BARE_KEY).match(self._text, start):
            key, pos = bare[0].rstrip().replace("\\_", "_"), bare.end()
            if "\\" in key or has_surrogate(key):
                raise self._fail(start, "a key must be in double quotes")
            self._note("markdown_escape" if "\\_" in bare[0] else "bare_key")
        else:
            raise self._fail(start, _EXPECTED_MEMBER[separator])
        char, pos = self._next(pos)
        if (separator, char) == ("=", ":"):
            self._note("parentheses")
        elif char != separator:
            raise self._fail(start if char else pos, _EXPECTED_MEMBER[separator])
        box.key = key
        return pos + 1

    def _value(self, pos: int) -> int:
        """Reads a value into its container, or enters it."""
        char, pos = self._next(pos)
        if char not in _CLOSERS:
            value, end = self._string(pos, is_value=True) or self._scalar(char, pos)
        elif sound := self._tries_at_speed and len(self._open) > 1 and self._sound_member(pos):
            value, end = sound
        else:
            self._objects += char == "{"
            return self._enter(pos, _CLOSERS[char], ":" if char == "{" else "")
        self._open[-1].add(value)
        return end

    def _enter(self, start: int, closer: str, separator: str) -> int:
        # Whoever takes the value walks it by recursion.
        if len(self._open) > (depth := min(self._depth, sys.getrecursionlimit() // 3)):
            raise RepairError("too_large", f"it is nested more than {depth} levels deep", start)
        self._open.append(Container(start, closer, separator))
        return start + 1

    def _leave(self, box: Container, char: str, pos: int, has_comma: bool) -> int:
        members, end = box.members, pos + len(char)
        if self._inner_quotes and not box.separator and sum(isinstance(member, str) for member in members) > 1:
            # Where quotes go unescaped, `"a", "b"` may as well be one string.
            raise RepairError("ambiguous", 'write each quote inside a string as \\"', box.start)
        if box.closer == ")" and not box.separator:
            if len(members) == 1 and not has_comma:
                raise _not_literal(box.start)
            self._note("python_literal")
        if members and (has_comma or box.lacks_comma or not char):
            self._note("missing_bracket" if not char else "missing_comma" if box.lacks_comma else "trailing_comma")
        if (key := box.conflicting_key) is not None:
            raise RepairError("duplicate_key", f'"{shorten(key, 60)}" is given twice, with two values', box.start)
        if box.repeated_key is not None:
            self._note("repeated_key")
        if box.is_doubled:
            end = self._past("}", end, "an object is opened with two braces, and not closed with two")
        self._open.pop()
        self._open[-1].add(members)
        return end

    # What a step reads. Each returns it with its end.

    def _sound_member(self, pos: int) -> tuple[Any, int] | None:
        """Reads an inner container that has no slip and no escape, at C's speed."""
        value, end = read_strict(self._text, pos, self._depth - len(self._open) + 1)
        is_sound = value is not NOT_STRICT and self._text.find("\\", pos, end) < 0
        self._tries_at_speed -= not is_sound
        return (value, end) if is_sound else None

    def _scalar(self, char: str, pos: int) -> tuple[Any, int]:
        text = self._text
        if number := _NUMBER.match(text, pos):
            is_grouped = text.startswith("_", number.end())
            if is_grouped and (grouped := GROUPED_NUMBER.match(text, pos) or _GROUPED_FRACTION.match(text, pos)):
                self._note("python_literal")
                return float(grouped[0]) if "." in grouped[0] else int(grouped[0]), grouped.end()
            return self._number(number), number.end()
        word = _WORD.match(text, pos)
        if word and (name := word[0] if word[0] in CONSTANTS else word[0].lower()) in CONSTANTS:
            if not word[0].islower():
                self._note("python_literal")
            return CONSTANTS[name], word.end()
        if char in (",", "}", "]", ")"):
            raise self._fail(pos, "a value is missing")
        raise self._fail(pos, _NOT_LITERAL, "not_literal")

    def _number(self, number: re.Match[str]) -> int | float:
        source = number[0]
        if len(source) > LONGEST_NUMBER:
            raise RepairError("too_large", f"a number has more than {LONGEST_NUMBER:,} digits", number.start())
        if source[0] == "+" or number["bare"] or number["point"] == ".":
            self._note("python_literal")
        try:
            return to_float(source) if number.lastgroup else int(source)
        except ValueError:
            raise RepairError("too_large", "a number is out of a float's range", number.start()) from None

    def _string(self, pos: int, is_value: bool = False) -> tuple[str, int] | None:
        text = self._text
        if not (self._inner_quotes or self._doubled) and (plain := _PLAIN_STRING.match(text, pos)):
            if plain[2]:
                self._note("single_quotes")
            return plain[1] or plain[2], plain.end()
        if not (opening := QUOTE.match(text, pos)):
            return None
        quote, start = opening["quote"], opening.end()
        closer = CLOSING_QUOTES[quote]
        end = find_escaped_closer(text, start) if quote == ESCAPED_QUOTE else find_closer(text, start, closer)
        if self._inner_quotes and end >= 0:
            end = self._widen(quote, start, end, is_value)
        if end < 0:
            raise RepairError("truncated", "it ends inside a string", len(text))
        body = text[start:end]
        mixed = quote in _PLAIN_QUOTES and (quote in body or _PLAIN_QUOTES[quote] in body)
        # On one line of JSON, three quotes may as well be a string that begins with unescaped ones.
        may_be_one = quote == '"""' or (quote == "'''" and body[:1] in ",}]")
        if mixed or (may_be_one and self._syntax is Syntax.JSON and "\n" not in body):
            raise RepairError("ambiguous", 'its quotes are mixed; put every string in plain " quotes', start)
        if quote == ESCAPED_QUOTE:
            body = unescaped_once(body, start)
        if self._doubled and ("{{" in body or "}}" in body):
            self._template_at = start
        return self._unquoted(body, opening, start), end + len(closer)

    def _unquoted(self, body: str, opening: re.Match[str], start: int) -> str:
        """Decodes a string's body, or a piece of it that splits no escape."""
        if (quote := opening["quote"]) not in RAW_QUOTES:
            if quote != '"' or opening["raw"]:
                self._note(_QUOTE_REPAIRS.get(quote, "python_literal"))
            if _CONTROL.search(body):
                self._note("raw_newline")
            if "\\" in body and not opening["raw"]:
                # Python's repr puts a string in double quotes when it holds an apostrophe.
                python = self._syntax is Syntax.PYTHON or len(quote) == 3 or "single_quotes" in self._repairs
                body = self._escapes.decode(body, start, python)
        if not body.isascii() and has_surrogate(body := pair_surrogates(body)):
            raise RepairError("malformed", "a string holds a broken character; write it again, or leave it out", start)
        return body

    def _widen(self, quote: str, start: int, end: int, is_value: bool) -> int:
        """Moves a string's end past the quotes that are a part of its text, as in 'it's'."""
        wider = skip_apostrophes(self._text, end) if quote == "'" else end
        may_hold_quotes = quote == '"' or (quote == "'" and not self._escapes_apostrophes)
        if may_hold_quotes and is_value and (box := self._open[-1]).closer and wider >= 0:
            wider = skip_inner_quotes(self._text, start, wider, box.closer, bool(box.separator))
        if wider != end:
            self._note("inner_quotes")
        return wider

    def _closes_again(self, char: str, end: int) -> bool:
        """Whether this bracket only repeats the one before it, as the second does in `{"a": [1]], "b": 2}`."""
        return char in ("]", "}") and self._text[end - 1] == char and all(char != it.closer for it in self._open)

    def _may_stay_open(self, end: int) -> bool:
        """Whether the text may end inside this container. With a third object, the lost brace could be another."""
        is_outermost = len(self._open) == 2 and self._ending is IfUnclosed.TAGGED
        return is_outermost and self._objects == 2 and self._text[end - 1] == "}"

    def _check_missing_comma(self, end: int, pos: int, separator: str) -> None:
        """A comma is certain only before a plain key, or between two objects: `"a" "b"` may be one string."""
        text = self._text
        if separator == ":" and text[pos : pos + 1] in ('"', "'"):
            key = _IDENTIFIER.match(text, pos + 1)
            if key and text.startswith(text[pos], key.end()) and self._next(key.end() + 1)[0] == ":":
                return
        elif separator and "\n" in text[end:pos] and _IDENTIFIER.match(text, pos):
            return
        if not separator and text[end - 1] == "}" and text.startswith("{", pos):
            return
        if text[pos : pos + 1] in tuple("+-*/%("):
            raise self._fail(pos, _NOT_LITERAL, "not_literal")
        if text[end - 1] in "\"'" and text[pos : pos + 1] not in "}])":
            raise self._fail(pos, 'text follows the end of a string; write a quote inside a string as \\"')
        raise self._fail(pos, "a comma or the matching closing bracket is missing")


_NOT_LITERAL = "a value is an expression, a placeholder or a word with no quotes; write the value itself"
_EXPECTED_MEMBER = {":": 'expected "key": value', "=": "expected name=value; every argument needs its name"}


def _not_literal(position: int) -> RepairError:
    return RepairError("not_literal", _NOT_LITERAL, position)


# "\", "\u00" or the first half of a pair, at the end of the text.
