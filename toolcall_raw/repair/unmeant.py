r"""Finds an escape that is valid JSON but was plainly not meant: `"C:\temp"` holds a tab, and `"\frac"` a form feed.

It looks at the text as it was written, so `\u0009` and a raw tab are taken at their word.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..model.errors import RepairError

_CHARACTERS = {
    "b": ("\b", "backspace"), "f": ("\f", "form feed"), "n": ("\n", "line break"), "r": ("\r", "carriage return"),
    "t": ("\t", "tab"),
}  # fmt: skip
_PAIR = "\0\0"  # Stands for an escaped backslash, so that each backslash that is left begins an escape.

_BEFORE_LETTER = re.compile(r"\\[bf][^\W\d_]")
# Code and prose have "for a in b:\n", "Q:\nwhy" and "Option C:\nuse it". So a tab or a line break after a letter's
# colon counts only where that letter is a likely drive, and what follows is a likely folder.
_DRIVE = r"(?:(?<=[^\w\\.$%-]{0}:\\)|(?<=\A{0}:\\)|(?<=\\[nrt]{0}:\\))"
_ANY_DRIVE, _LIKELY_DRIVE = _DRIVE.format("[A-Za-z]"), _DRIVE.format("[C-PR-Zc-h]")
_PATH_GOES_ON = r"[a-z\d_][\w-]{0,60}(?:\\[bfrt][a-z]|\x00\x00\w|\.[a-z]{1,4}\d?(?![\w(.]))"
_AFTER_DRIVE = re.compile(
    rf""":\\(?=[bfnrt]\w)(?:
        {_ANY_DRIVE}(?:[bfr][a-z\d_]|(?:temp|tmp|tests?|tools|new)\b)
        |{_LIKELY_DRIVE}(?:t[a-z]|[nt]{_PATH_GOES_ON}|n(?:ew|ote|ode|et|ginx|pm|vm|uget|8n)
            |n[aeiou][\w-]{{0,60}}(?:\\n[aeiou]|\\?["']|\Z))
    )""",
    re.VERBOSE,
)
_LATEX_COMMAND = re.compile(
    r"\\(?:t(?:imes|ext[a-z]{0,12}|heta|au|anh?|op?|ilde|riangle[a-z]{0,5}|frac|binom|herefore|ag)"
    r"|r(?:ho|ight[a-z]{0,12}|angle|ceil|floor)|n(?:eq|abla|otin))(?![A-Za-z])"
)
_END_OF_PARAGRAPH = re.compile(r'\\n\\n|(?<!\\)"')
_LONGEST_FORMULA = 400
_WORD = re.compile(r"""(?:[^\s"'\\]|\\[^"'u]){0,40}""")


def has_unmeant_escape(source: str) -> bool:
    return "\\" in source and next(_unmeant(source), None) is not None


def check_escapes(source: str, offset: int = 0) -> None:
    """`source` is JSON text or a string's body, and begins at that offset in its document."""
    if "\\" not in source or (at := next(_unmeant(source), None)) is None:
        return
    char, name = _CHARACTERS[source[at + 1]]
    start = at - 2 if source[at - 1 : at] == ":" and at >= 2 else at
    word = _WORD.match(source, start)[0]  # type: ignore[index]
    doubled = word.replace("\\\\", "\\").replace("\\", "\\\\")
    raise RepairError(
        "ambiguous",
        f"in {word}, {source[at : at + 2]} means a {name}. For a backslash, write two: {doubled}. "
        f"If you do mean a {name}, write it as \\u{ord(char):04x}",
        offset + at,
    )


def spelt_out(source: str) -> str:
    r"""The same JSON with each such escape written as `\u0009` or its like, for a value that is known to be meant."""
    pieces, end = list[str](), 0
    for at in sorted(set(_unmeant(source))):
        pieces += source[end:at], f"\\u{ord(_CHARACTERS[source[at + 1]][0]):04x}"
        end = at + 2
    return "".join([*pieces, source[end:]])


def _unmeant(source: str) -> Iterator[int]:
    """The position of each one's backslash."""
    text = source.replace("\\\\", _PAIR)
    yield from (it.start() + 1 for it in _AFTER_DRIVE.finditer(text))
    yield from (it.start() for it in _BEFORE_LETTER.finditer(text))
    if "$" in text:
        yield from (it.start() for it in _LATEX_COMMAND.finditer(text) if _is_in_formula(text, it.start()))


def _is_in_formula(text: str, at: int) -> bool:
    before = _END_OF_PARAGRAPH.split(text[max(0, at - _LONGEST_FORMULA) : at])[-1]
    after = _END_OF_PARAGRAPH.split(text[at : at + _LONGEST_FORMULA], maxsplit=1)[0]
    # A price may stand before a formula, so what counts is that the last dollar sign can open one.
    opens = re.search(r"\$\$[^$]*\Z|\$[^\s$][^$]*\Z|\$\Z", before) or before.count("$") % 2
    return bool(opens and re.match(r"[^$]*\$(?!\d)", after))
