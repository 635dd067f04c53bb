"""A whole document: the fence or tokens around it, its one or more literals, and its tail."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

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
_WRAPPING = re.compile(rf"```[\w-]*|\A\s*json\b|{LEAKED_TOKEN}")
# A string or a comment, the members of an object that lost its start, or a call.
_COULD_BE_ITS_START = re.compile(r"""\A\s*(?:["'(]|//|/\*)|["']\s*:\s*(?:["'\d]|\Z)|[}\]]|[\w(]\Z|,\s*\Z""")
_IS_PROSE = re.compile(r"\w|\A\s*[-*•>] +\Z")  # A word, or a bullet.
_CITATION = re.compile(r"(?<=\w )(?<!\bis )(?<!\bare )\[\d{1,3}\]")  # See [1].
_MOST_ENCODINGS = 3


class Decoded(NamedTuple):
    values: list[Any]  # More than one for `{…}{…}` with different objects.
    repairs: tuple[Repair, ...]
    tail: str = ""  # The prose after them.

    def only(self) -> Any:
        if len(self.values) > 1:
            raise RepairError("ambiguous", f"it holds {len(self.values)} different objects, where one is expected")
        return self.values[0]


def repair_of(code: str) -> Repair:
    return Repair(code, REPAIRS[code])


def decode(text: str, depth: int, syntax: Syntax = Syntax.JSON, ending: IfUnclosed = IfUnclosed.REFUSE) -> Decoded:
    """Read `text`, or raise `RepairError`."""
    if syntax is not Syntax.PYTHON and (value := decode_strict(text, depth)) is not NOT_STRICT:
        check_escapes(text)
        return Decoded([value], ())
    try:
        decoded = _read(text, LiteralReader(text, depth, syntax, ending))
    except RepairError as error:
        # A writer that escaped one quote would have escaped the others.
        if error.reason == "too_large" or '\\"' in text:
            raise
        try:
            return _read(text, LiteralReader(text, depth, syntax, IfUnclosed.REFUSE, inner_quotes=True))
        except RepairError:
            raise error from None
    # Text with no repair is echoed as it stands, so all that strict JSON refused must show one.
    is_unexplained = syntax is Syntax.JSON and not decoded.repairs
    return Decoded(decoded.values, (repair_of("odd_character"),)) if is_unexplained else decoded


def decode_object(text: str, depth: int, syntax: Syntax = Syntax.JSON) -> Decoded:
    """As `decode`, but a string that holds an object is opened."""
    values, repairs, _ = decode(text, depth, syntax)
    for _ in range(_MOST_ENCODINGS):
        if not (isinstance(values[0], str) and _OBJECT_START.match(values[0])):
            break
        values, inner, _ = decode(values[0], depth)
        repairs = tuple(dict.fromkeys((*repairs, repair_of("double_encoded"), *inner)))
    return Decoded(values, repairs)


def decode_part(text: str, start: int, end: int, depth: int) -> Decoded:
    """As `decode` on `text[start:end]`, but an error's position is in the whole text."""
    try:
        return decode(text[start:end], depth)
    except RepairError as error:
        raise RepairError(error.reason, error.message, start + error.position) from None


def decode_among_prose(text: str, depth: int) -> Decoded:
    """As `decode`, but prose may also stand before the one object or array."""
    start = found.start() if (found := re.search(r"[{\[]", text)) else 0
    lead = text[:start]
    if not _IS_PROSE.search(_WRAPPING.sub("", lead)) or _COULD_BE_ITS_START.search(lead):
        return decode(text, depth)
    values, repairs, tail = decode_part(text, start, len(text), depth)
    if _CITATION.match(text, start):
        raise RepairError("ambiguous", "it holds no JSON but a number in brackets, which may be a citation", start)
    if "[" in tail:
        raise RepairError("ambiguous", "it holds several values, where one is expected", text.rfind("["))
    return Decoded(values, (repair_of("leading_text"), *repairs), tail)


def preview(text: str, depth: int, syntax: Syntax = Syntax.JSON) -> Any:
    """As much of an unfinished literal as can be shown, or None. Never for running."""
    try:
        return LiteralReader(text, depth, syntax, IfUnclosed.PREVIEW).read(0)[0]
    except RepairError:
        return None


def _read(text: str, reader: LiteralReader) -> Decoded:
    codes: dict[str, None] = {}
    start = _skip_wrapping(text, 0, _LEAD, codes)
    value, end = reader.read_sound(start) or reader.read(start)
    values = [value]
    while isinstance(value, dict) and (gap := _NEXT_OBJECT.match(text, end)):
        value, end = reader.read(gap.end())
        values.append(value)
    rest = _skip_wrapping(text, end, _TRAIL, codes)
    tail = text[rest:]
    if _VISIBLE.search(tail):
        if not isinstance(value, (dict, list)) or could_continue(text[max(0, end - 12) : end], tail):
            raise RepairError("ambiguous", "more follows its closing bracket or quote; check that they pair up", rest)
        codes["trailing_text"] = None
    distinct = _distinct(values, end)
    if len(distinct) < len(values):
        codes["repeated_object"] = None
    codes = dict.fromkeys((*reader.finish(), *codes))
    if "stray_bracket" in codes and may_have_lost_quotes(text):
        raise RepairError("ambiguous", "its brackets and quotes do not pair up", end)
    return Decoded(distinct, tuple(map(repair_of, codes)), tail)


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
