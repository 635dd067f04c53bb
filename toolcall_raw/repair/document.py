"""A whole document: the fence or tokens around it, its one or more literals, and its tail."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from ..model.errors import RepairError
from ..model.plain import fingerprint
from ..model.values import Repair
from .literal import INVISIBLE, IfUnclosed, LiteralReader, Syntax
from .strict import NOT_STRICT, decode_strict
from .tail import LEAKED_TOKEN, could_continue, may_have_lost_quotes
from .unmeant import check_escapes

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

_LEAD = re.compile(rf"[\s{INVISIBLE}]*(?:(?P<fence>```[\w-]*|json\b|`)|(?P<leaked_token>{LEAKED_TOKEN}))?")
_TRAIL = re.compile(
    rf"[\s{INVISIBLE}]*(?:(?P<fence>`+)|(?P<leaked_token>{LEAKED_TOKEN})"
    rf"|(?P<stray_bracket>[}}\])]+)|(?P<trailing_comma>[,;]\s*\Z))"
)
_VISIBLE = re.compile(rf"[^\s{INVISIBLE}]")
_NEXT_OBJECT = re.compile(r"\s*(?:[,;]\s*)?(?=\{)")
_OBJECT_START = re.compile(r"""\s*(?:```\w*\s*)?(?:\{|"\s*\{)""")
_MOST_ENCODINGS = 3
_T = TypeVar("_T")


class Decoded(NamedTuple):
    values: list[Any]  # More than one for `{…}{…}` with different objects.
    repairs: tuple[Repair, ...]

    def only(self) -> Any:
        if len(self.values) > 1:
            raise RepairError("ambiguous", f"it holds {len(self.values)} different objects, where one is expected")
        return self.values[0]


@functools.cache
def repair_of(code: str) -> Repair:
    return Repair(code, REPAIRS[code])


def decode(text: str, depth: int, syntax: Syntax = Syntax.JSON, ending: IfUnclosed = IfUnclosed.REFUSE) -> Decoded:
    """Read `text`, or raise `RepairError`."""
    if syntax is not Syntax.PYTHON and (value := decode_strict(text, depth)) is not NOT_STRICT:
        check_escapes(text)
        return Decoded([value], ())
    decoded = _with_either_quoting(_read, text, depth, syntax, ending)
    # Text with no repair is echoed as it stands, so all that strict JSON refused must show one.
    is_unexplained = syntax is Syntax.JSON and not decoded.repairs
    return Decoded(decoded.values, (repair_of("odd_character"),)) if is_unexplained else decoded


def decode_object(text: str, depth: int, ending: IfUnclosed = IfUnclosed.REFUSE) -> Decoded:
    """As `decode`, but a string that holds an object is opened."""
    values, repairs = decode(text, depth, ending=ending)
    for _ in range(_MOST_ENCODINGS):
        if not (isinstance(values[0], str) and _OBJECT_START.match(values[0])):
            break
        values, inner = decode(values[0], depth)
        repairs = tuple(dict.fromkeys((*repairs, repair_of("double_encoded"), *inner)))
    return Decoded(values, repairs)


def decode_first(text: str, start: int, depth: int) -> tuple[Decoded, int]:
    """The JSON that begins at `start`, and its end. What follows it is left to the caller."""
    return _with_either_quoting(lambda text, reader: _literals(text, reader, start), text, depth)


def repairs_around(text: str, start: int, end: int) -> tuple[list[Repair], list[Repair]]:
    """What passing over the text before a value takes, and the text after it."""
    codes: dict[str, None] = {}
    has_prose = _VISIBLE.search(text, _skip_wrapping(text[:start], 0, _LEAD, codes), start)
    before = ["leading_text", *codes] if has_prose else codes
    return list(map(repair_of, before)), list(map(repair_of, _after(text, start, end)[0]))


def preview(text: str, depth: int, syntax: Syntax = Syntax.JSON) -> Any:
    """As much of an unfinished literal as can be shown, or None. Never for running."""
    try:
        return LiteralReader(text, depth, syntax, IfUnclosed.PREVIEW).read(0)[0]
    except RepairError:
        return None


def _with_either_quoting(
    read: Callable[[str, LiteralReader], _T],
    text: str,
    depth: int,
    syntax: Syntax = Syntax.JSON,
    ending: IfUnclosed = IfUnclosed.REFUSE,
) -> _T:
    """Read the text, and if that fails, read it as if its strings held quotes that are not escaped."""
    try:
        return read(text, LiteralReader(text, depth, syntax, ending))
    except RepairError as error:
        # A writer that escaped one quote would have escaped the others.
        if error.reason == "too_large" or '\\"' in text:
            raise
        try:
            return read(text, LiteralReader(text, depth, syntax, IfUnclosed.REFUSE, inner_quotes=True))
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
    if len(values) == 1:
        return values
    first = next((index for index, value in enumerate(values) if value), 0)
    distinct = list({fingerprint(value): value for value in values[first:]}.values())
    if len(distinct) > 1 and {} in distinct:
        raise RepairError("ambiguous", "an empty object follows the arguments; send one object for each call", end)
    if 1 < len(distinct) < len(values) - first:  # A repeat among others may be a copy, or a call that is made again.
        raise RepairError("ambiguous", "it holds several objects, some of them twice; send one for each call", end)
    return distinct
