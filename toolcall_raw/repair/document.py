"""Reads a whole text as JSON: the fence or template tokens around it, its one or more values, and what trails them.

`decode` is the way in. It returns the values with a `Repair` for each change, or raises `RepairError`. The first part
of this file decides whether trailing text is harmless. The last is `guess`, the only place where json-repair runs.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from ..model.jsondata import fingerprint, to_json
from ..model.values import Repair, RepairError
from .escapes import check_escapes
from .literal import INVISIBLE, IfUnclosed, LiteralReader, Syntax
from .strict import NOT_STRICT, decode_strict

# The tail: is the text after a closed value harmless, or could it be the rest of that value?


# A template token or a stray tag, but none that brings a further parameter.
LEAKED_TOKEN = r"<[|｜/][^<>\s\"']{0,60}(?: \w{1,20})?>|<\w{1,30}\|>|\[/?[A-Z_]{3,30}\]"

_LEADING_PUNCTUATION = " \t\r\n}]),;"
# A tail that begins like more of the value: a quote, an operator ("* 2"), a member ("b: 1") or another value.
_GOES_ON = re.compile(
    r"""["'“”:=+%\\]|[*/-] ?[\d(]|[a-z_]\w* ?(?:=|: ?(?:["'\[\d-]|true|false|null|True|False|None))|\.?\d[\d.]*\s*\Z"""
    r"""|\[\s*(?:["'\[\d-]|true|false|null)|(?:true|false|null)\s*\Z"""  # Another value.
)
# After a comma: "unit:" or a last word.
_BARE_MEMBER = re.compile(r"\w+ ?[:=：]|\w+\Z")
# A brace, a member or a parameter's tag, anywhere in the tail.
_STRUCTURE = re.compile(r"""[{}]|["']\s*:\s*["'\[\d]|<(?:[|｜]DSML[|｜] ?)?(?:parameter|arg_key|arg_value)""")
# The value ends like `f("}`, so its last quote may have opened a string and not closed one.
_QUOTE_OPENS = re.compile(r"""[ (\[{=]["'][}\])]+\Z""")
_STRING = re.compile(r"""(?s)"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.|(?<=\w)'(?=\w))*'?""")
# A string that ends like `a: {b"`, and so may have swallowed an opening bracket.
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


# The document.


REPAIRS = {
    "fence": "removed a Markdown fence or its label",
    "leaked_token": "removed a leaked template token",
    "stray_bracket": "removed a stray closing bracket",
    "doubled_braces": "read doubled braces as single ones",
    "reasoning": "passed over the model's reasoning",
    "leading_text": "ignored text before the object",
    "trailing_text": "ignored text after the object",
    "trailing_comma": "removed a trailing comma",
    "leading_comma": "removed a comma before the first member",
    "missing_comma": "added a missing comma",
    "missing_bracket": "closed the call object, as its end tag follows",
    "single_quotes": "read single-quoted strings",
    "curly_quotes": "read curly quotes as delimiters",
    "inner_quotes": "read unescaped quotes as part of a string",
    "python_literal": "read Python literals",
    "bare_key": "read keys that have no quotes",
    "markdown_escape": "read \\_ in a name as _",
    "comment": "removed a comment",
    "full_width": "read full-width punctuation outside strings",
    "raw_newline": "kept raw line breaks, tabs or other control characters inside a string",
    "odd_character": "read a space, mark or character in a form that JSON does not allow",
    "invalid_escape": "kept backslashes that start no escape",
    "repeated_key": "merged a key that is given twice with one value",
    "repeated_object": "merged objects that repeat, or follow an empty one",
    "missing_tag": "read a call whose start or end tag is missing",
    "bare_label": "read an allowed label that has no quotes",
    "joined_lines": "made a list of the values on a fence's lines",
    "parentheses": "read arguments that stand in parentheses",
    "double_encoded": "decoded JSON that was encoded twice",
}

# One piece of what may stand before the value: a fence, "json" or a token. Each group is a repair's code.
_LEAD = re.compile(rf"[\s{INVISIBLE}]*(?:(?P<fence>```[\w-]*|json\b|`)|(?P<leaked_token>{LEAKED_TOKEN}))?")
# One piece of what may follow it.
_TRAIL = re.compile(
    rf"[\s{INVISIBLE}]*(?:(?P<fence>`+)|(?P<leaked_token>{LEAKED_TOKEN})"
    rf"|(?P<stray_bracket>[}}\])]+)|(?P<trailing_comma>[,;]\s*\Z))"
)
_VISIBLE = re.compile(rf"[^\s{INVISIBLE}]")
_NEXT_OBJECT = re.compile(r"\s*(?:[,;]\s*)?(?=\{)")
# A string that holds an object, as when JSON was encoded twice.
_OBJECT_START = re.compile(r"""\s*(?:```\w*\s*)?(?:\{|"\s*\{)""")
_MOST_ENCODINGS = 3
_T = TypeVar("_T")


class Decoded(NamedTuple):
    values: list[Any]  # More than one for `{…}{…}` with different objects.
    repairs: tuple[Repair, ...]

    def only(self) -> Any:
        """The one value. It raises for `{…}{…}` with different objects."""
        if len(self.values) > 1:
            raise RepairError("ambiguous", f"it holds {len(self.values)} different objects, where one is expected")
        return self.values[0]


@functools.cache
def repair_of(code: str) -> Repair:
    return Repair(code, REPAIRS[code])


def decode(text: str, depth: int, syntax: Syntax = Syntax.JSON, ending: IfUnclosed = IfUnclosed.REFUSE) -> Decoded:
    """Reads the text, or raises `RepairError`.

    "{'a': 1,}" gives {"a": 1}, with `single_quotes` and `trailing_comma`.
    """
    if syntax is not Syntax.PYTHON and (value := decode_strict(text, depth)) is not NOT_STRICT:
        check_escapes(text)
        return Decoded([value], ())
    decoded = _with_either_quoting(functools.partial(_read, text), text, LiteralReader(text, depth, syntax, ending))
    # Text with no repair is echoed as it stands, so all that strict JSON refused must show one.
    is_unexplained = syntax is Syntax.JSON and not decoded.repairs
    return Decoded(decoded.values, (repair_of("odd_character"),)) if is_unexplained else decoded


def decode_object(text: str, depth: int, ending: IfUnclosed = IfUnclosed.REFUSE) -> Decoded:
    r"""As `decode`, but a string that holds an object is decoded again: '"{\"a\": 1}"' gives {"a": 1}."""
    values, repairs = decode(text, depth, ending=ending)
    for _ in range(_MOST_ENCODINGS):
        if not (isinstance(values[0], str) and _OBJECT_START.match(values[0])):
            break
        values, inner = decode(values[0], depth)
        repairs = tuple(dict.fromkeys((*repairs, repair_of("double_encoded"), *inner)))
    return Decoded(values, repairs)


def decode_first(text: str, start: int, depth: int) -> tuple[Decoded, int]:
    """The JSON that begins at `start`, and its end. What follows it is left to the caller."""
    reader = LiteralReader(text, depth, Syntax.JSON, IfUnclosed.REFUSE)
    return _with_either_quoting(lambda it: _literals(text, it, start), text, reader)


def repairs_around(text: str, start: int, end: int) -> tuple[list[Repair], list[Repair]]:
    """The repairs for ignoring what stands before the value at `text[start:end]`, and those for what follows it."""
    codes: dict[str, None] = {}
    has_prose = _VISIBLE.search(text, _skip_wrapping(text[:start], 0, _LEAD, codes), start)
    before = ["leading_text", *codes] if has_prose else codes
    return list(map(repair_of, before)), list(map(repair_of, _after(text, start, end)[0]))


def _with_either_quoting(read: Callable[[LiteralReader], _T], text: str, reader: LiteralReader) -> _T:
    """Read the text, and if that fails, read it as if its strings held quotes that are not escaped."""
    try:
        return read(reader)
    except RepairError as error:
        # A writer that escaped one quote would have escaped the others.
        if error.reason == "too_large" or '\\"' in text:
            raise
        try:
            return read(reader.with_inner_quotes())
        except RepairError:
            raise error from None


def _read(text: str, reader: LiteralReader) -> Decoded:
    before: dict[str, None] = {}
    start = _skip_wrapping(text, 0, _LEAD, before)
    (values, repairs), end = _literals(text, reader, start)
    after, rest = _after(text, start, end)
    if "trailing_text" in after and not isinstance(values[-1], (dict, list)):
        raise RepairError("ambiguous", "more follows the value; write one JSON value, and nothing else", rest)
    if "trailing_text" in after and could_continue(text[max(0, end - 12) : end], text[rest:]):
        raise RepairError("ambiguous", "more follows its closing bracket or quote; check that they pair up", rest)
    return Decoded(values, tuple(dict.fromkeys((*repairs, *map(repair_of, before | after)))))


def _literals(text: str, reader: LiteralReader, start: int) -> tuple[Decoded, int]:
    """One literal, or objects that follow one another."""
    value, end = reader.read_sound(start) or reader.read(start)
    values = [value]
    while isinstance(value, dict) and (gap := _NEXT_OBJECT.match(text, end)):
        value, end = reader.read(gap.end())
        values.append(value)
    distinct, codes = _distinct(values, end), reader.finish()
    if "stray_bracket" in codes:
        _check_stray_bracket(text, start, end)
    codes += ["repeated_object"] if len(distinct) < len(values) else []
    return Decoded(distinct, tuple(map(repair_of, codes))), end


def _after(text: str, start: int, end: int) -> tuple[dict[str, None], int]:
    """The codes for what follows the value at `text[start:end]`, and where prose begins in that."""
    codes: dict[str, None] = {}
    rest = _skip_wrapping(text, end, _TRAIL, codes)
    if "stray_bracket" in codes:
        _check_stray_bracket(text, start, end)
    return codes | {"trailing_text": None} if _VISIBLE.search(text, rest) else codes, rest


def _check_stray_bracket(text: str, start: int, end: int) -> None:
    if may_have_lost_quotes(text[start:end]):
        raise RepairError("ambiguous", "its brackets and quotes do not pair up", end)


def _skip_wrapping(text: str, pos: int, pattern: re.Pattern[str], codes: dict[str, None]) -> int:
    while (match := pattern.match(text, pos)) and match.lastgroup:
        codes[match.lastgroup] = None
        pos = match.end()
    return match.end() if match else pos


def _distinct(values: list[Any], end: int) -> list[Any]:
    """The different objects among `{…}{…}`. An empty first one and plain repeats are what servers add by mistake."""
    if len(values) == 1:
        return values
    first = next((index for index, value in enumerate(values) if value), 0)
    distinct = list({fingerprint(value): value for value in values[first:]}.values())
    if len(distinct) > 1 and {} in distinct:
        raise RepairError("ambiguous", "an empty object follows the arguments; send one object for each call", end)
    if 1 < len(distinct) < len(values) - first:  # A repeat among others may be a copy, or a call that is made again.
        raise RepairError("ambiguous", "it holds several objects, some of them twice; send one for each call", end)
    return distinct


# json-repair's reading of text that has no certain one, for where the app has said that a wrong guess is harmless.
#
# json-repair also completes what was cut off, and turns `2+3` into a string. Such text never reaches it.


MOST_CHARS = 8000  # json-repair takes more than linear time.
GUESSED = Repair("guessed", "took json-repair's guess at text that has no certain reading")
_GUESSABLE = ("malformed", "ambiguous", "not_literal")
# A string begins where a value may, and ends at a quote that a delimiter follows.
_TOKEN = re.compile(
    r"""(?s)\s*(?:(?P<mark>[{}\[\],:])|(?P<string>(["'])(?:\\.|[^\\])*?\3(?=\s*[,:}\]]|\s+["']))|(?P<bare>[^\s"'{}\[\],:][^{}\[\],:]*))"""
)
# A bare word that is no value: "2+3", "1 - 2", "..." or NaN.
_EXPRESSION = re.compile(r"""[+*%()=<>$]|\.\.\.|…|\s[-/]\s|^[-\d.\s]+[-/][-\d./\s]+$|^-?(?:NaN|Infinity|undefined)$""")
# Strings that are joined by an operator: "a" + "b"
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
