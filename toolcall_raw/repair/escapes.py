r"""Finds an escape that is valid JSON but was plainly not meant: `"C:\temp"` holds a tab, and `"\frac"` a form feed.

It looks at the text as it was written, so `\u0009` and a raw tab are taken at their word. So is a tab that does the
same job as others in its string: it indents a line of a script, or parts the cells of a table.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from ..model.values import RepairError

_CHARACTERS = {
    "b": ("\b", "backspace"), "f": ("\f", "form feed"), "n": ("\n", "line break"), "r": ("\r", "carriage return"),
    "t": ("\t", "tab"),
}  # fmt: skip

# Looks behind for a drive letter, as in "C:\" at the start of a word. {0} is the class of letters.
_DRIVE = r"(?:(?<=[^\w\\.$%-]{0}:\\)|(?<=\A{0}:\\)|(?<=\\[nrt]{0}:\\))"
_ANY_DRIVE, _LIKELY_DRIVE = _DRIVE.format("[A-Za-z]"), _DRIVE.format("[C-PR-Zc-h]")
# A name that a further folder or an extension follows: "emp\new" or "otes.txt".
_PATH_GOES_ON = r"[a-z\d_][\w-]{0,60}(?=\\[bfrt][a-z]|\\\\\w|\.[a-z]{1,4}\d?(?![\w(.]))"
_LATEX_COMMAND = (
    "text(?:bf|it|rm|tt|sf|sc|up|style|color|normal)?|t(?:imes|heta|au|anh?|op?|ilde|riangle[a-z]{0,5}|frac|binom|herefore|ag)"
    "|r(?:ho|ight[a-z]{0,12}|angle|ceil|floor)|n(?:eq|abla|otin)"
)
# An escape in "\beta", "C:\temp" or "\times". A LaTeX command counts only in a formula.
_SUSPECT = re.compile(
    rf"""\\(?=[bfnrt]\w)(?:
        [bf][^\W\d_]
        |{_ANY_DRIVE}(?:[bfr][a-z\d_]|(?:temp|tmp|tests?|tools|new)\b)
        |{_LIKELY_DRIVE}(?:t[a-z]|[nt]{_PATH_GOES_ON}|n(?:ew|ote|ode|et|ginx|pm|vm|uget|8n)
            |n[aeiou][\w-]{{0,60}}(?=\\n[aeiou]|\\?["']|\Z))
        |(?P<command>{_LATEX_COMMAND})(?![A-Za-z])
    )""",
    re.VERBOSE,
)
# Without a dollar sign, a suspect needs one of these. Two plain searches are quicker than the full one.
_SIGNS = re.compile(r"\\[bf]"), re.compile(r":\\[nrt]\w")
_STRING = re.compile(r'(?s)(?:[^"\\]+|\\.)+')  # What stands between two quotes.
# A tab that starts no LaTeX command.
_PLAIN_TAB = rf"(?:\t|\\(?!(?:{_LATEX_COMMAND})(?![A-Za-z]))t)"
_INDENT = re.compile(rf"(?:\\n|\n){_PLAIN_TAB}")
# A tab straight after text, as between the cells of a table.
_CELL_END = re.compile(rf"(?<=[^\s\\$])(?<!\\[nt]){_PLAIN_TAB}")
_VARIABLE_NEXT = re.compile(r"[^$]*\$+[\w({@<]")  # The next dollar sign ends no formula, as in `$(SRC)`.
_END_OF_PARAGRAPH = re.compile(r'\\n\\n|(?<!\\)"')
_LONGEST_FORMULA = 400
_WORD = re.compile(r"""(?:[^\s"'\\]|\\[^"'u]){0,40}""")


def has_unmeant_escape(source: str) -> bool:
    return "\\" in source and next(_unmeant(source), None) is not None


def check_escapes(source: str, offset: int = 0) -> None:
    """Raises `RepairError` for the first such escape. `source` is JSON text or a string's body, at that offset."""
    if "\\" not in source or (at := next(_unmeant(source), None)) is None:
        return
    char, name = _CHARACTERS[source[at + 1]]
    start = at - 2 if source[at - 1 : at] == ":" and at >= 2 else at
    word = _WORD.match(source, start)[0]  # type: ignore[index]
    doubled = word.replace("\\\\", "\\").replace("\\", "\\\\")
    cause = f"in {word}, {source[at : at + 2]} means a {name}."
    advice = f"For a backslash, write two: {doubled}. If you do mean a {name}, write it as \\u{ord(char):04x}"
    raise RepairError("ambiguous", f"{cause} {advice}", offset + at)


def spelt_out(source: str) -> str:
    r"""The same JSON with each such escape written as `\u0009` or its like, for a value that is known to be meant."""
    pieces, end = list[str](), 0
    for at in _unmeant(source):
        pieces += source[end:at], f"\\u{ord(_CHARACTERS[source[at + 1]][0]):04x}"
        end = at + 2
    return "".join([*pieces, source[end:]])


def _unmeant(source: str) -> Iterator[int]:
    """Yields the position of the backslash of each escape that was not meant."""
    if not ("$" in source or _SIGNS[0].search(source) or _SIGNS[1].search(source)) or not any(_suspects(source)):
        return
    for string in _STRING.finditer(source):
        body = string[0]
        if suspects := [it.start() for it in _suspects(body)]:
            is_layout = _layout_of(body, suspects)
            yield from (string.start() + at for at in suspects if not is_layout(at))


def _suspects(source: str) -> Iterator[re.Match[str]]:
    found = (it for it in _SUSPECT.finditer(source) if not it["command"] or _is_in_formula(source, it.start()))
    return (it for it in found if not is_escaped(source, it.start()))


def _layout_of(body: str, suspects: list[int]) -> Callable[[int], bool]:
    r"""A test for whether the escape at a position is a tab that lays out this string, as others plainly do.

    In `C:\temp\new\things` the last tab is a slip too. So a cell's end counts as a witness only on a line before the
    first suspect, or where no folder's name could follow it.
    """
    is_indented = _INDENT.search(body) is not None
    first_line = max(body.rfind("\\n", 0, suspects[0]), body.rfind("\n", 0, suspects[0]))
    cell_ends = (it.span() for it in _CELL_END.finditer(body))
    has_cells = any(start < first_line or not body[end : end + 1].islower() for start, end in cell_ends)

    def is_layout(at: int) -> bool:
        if not body.startswith("\\t", at):
            return False
        if body.endswith(("\\n", "\n", "\\t", "\t"), 0, at):
            return is_indented or _VARIABLE_NEXT.match(body, at, at + _LONGEST_FORMULA) is not None
        return has_cells and body[at - 1] not in " $"

    return is_layout


def is_escaped(text: str, at: int, start: int = 0) -> bool:
    """Whether an odd number of backslashes stands before that position, counting from `start`."""
    run = at
    while run > start and text[run - 1] == "\\":
        run -= 1
    return (at - run) % 2 == 1


def _is_in_formula(text: str, at: int) -> bool:
    """Whether that position is between dollar signs, in one paragraph."""
    before = _END_OF_PARAGRAPH.split(text[max(0, at - _LONGEST_FORMULA) : at])[-1]
    after = _END_OF_PARAGRAPH.split(text[at : at + _LONGEST_FORMULA], maxsplit=1)[0]
    # A price may stand before a formula, so what counts is that the last dollar sign can open one.
    opens = re.search(r"\$\$[^$]*\Z|\$[^\s$][^$]*\Z|\$\Z", before) or before.count("$") % 2
    return bool(opens and re.match(r"[^$]*\$(?!\d)", after))
