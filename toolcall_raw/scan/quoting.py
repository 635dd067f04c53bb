"""Keeps track of what quotes the text: fences, block quotes, indented code, HTML elements and the strings of JSON.

A call inside a quotation is only shown, so the scanner asks `is_quoted` at each start. Until then, prose is only
stored. It is looked at in bulk once a start is found, so that a reply with no call costs almost nothing here.
"""

from __future__ import annotations

import io
import re
from dataclasses import dataclass, replace

from .cursor import compiled
from .dialects import THOUGHT_NAME, THOUGHT_START
from .patterns import LIST_OF_TOOLS
from .segments import Evidence

LITERAL = "{"  # The opener of a quotation that is a JSON value or a Python call.
_KEPT = 160  # How much of the earlier text each look has for context.
# ```python and the end of its line.
_FENCE_LINE = r"```[\w+-]*[ \t\r]*\n"
_FENCE_LABEL = r"[\w+-]*(?:[ \t\r]*\n|\Z)"  # "python" and the end of its line.
# No sentence is under way at this point.
_NO_SENTENCE = r"(?<![^\s>.!?])(?<![^\s>.!?] )"
# The start of an element that quotes its contents: <code>, <scratchpad> or <tools>.
_ELEMENT = rf"<(?:code|pre|blockquote|samp|kbd)[ >]|{_NO_SENTENCE}(?:{THOUGHT_START}|{LIST_OF_TOOLS})|<think>\n"
# The start of a JSON object: {"key":
_LITERAL = r"""\{\s{0,32}(?:["'“][^"'“”\n]{0,128}["'”]|name|arguments)\s{0,32}[:：]"""
# Text that leaves nothing open: no mark, a span that ends on its line, or a mark that opens nothing.
_INERT = (
    rf"(?:[^`~<{{\[]+|(``?)(?!`)[^\n]*?(?:(?<!`)\1(?!`)|\n|(?={_FENCE_LINE}))"
    rf"|[<{{\[](?![\w\s\"'“])|~~?(?!~)|(?!{_ELEMENT}|{_LITERAL})[<{{\[]){{0,1000}}"
)
# For each opening quote, the rest of its string.
_STRING_REST = {'"': r'[^"\\]*(?:\\.[^"\\]*)*"', "'": r"[^'\\]*(?:(?:\\.|'(?=[^\W\d]))[^'\\]*)*'", "“": "[^”]*”"}
# The inside of a literal, up to the next bracket or open string.
_IN_LITERAL = rf"""(?s)(?:[^"'“{{}}()`<]+|"{_STRING_REST['"']}|(?<=[^\s{{\[(,:=])'){{0,1000}}"""
_FIRST_CALL = r"\s*[A-Za-z_][\w.\\-]{0,127}\((?=\s*(?:\w+\s*=|\Z))"  # A reply that opens so is a literal too.
BULLET = r"(?:[ \t]*(?:[-*+]|\d+[.)]) )"
_INDENT = r"(?:    |\t)"
# The line that ends a block quote, and the one that ends indented code.
_UNMARKED_LINE = {Evidence.SAMPLE: r"\n[ \t\r]*(?=[^\s>])", Evidence.BLOCK: rf"\n(?!{_INDENT})[ \r]*(?=\S)"}


@dataclass
class Quotation:
    """One quoted stretch of the prose. `start` and `end` include its marks, such as the fences."""

    evidence: Evidence
    start: int
    opener: str
    ending: str = ""  # A pattern. Fences and literals have none, since they nest.
    end: int = 0
    closer: str | None = None  # None if it never ends.
    depth: int = 1
    string: str = ""  # The quote of a literal's open string.
    has_lines: bool = False
    holds_start: bool = False


class Quoting:
    """Is given the prose through `add`. With `sees_literals`, a JSON value quotes what it holds."""

    def __init__(self, sees_literals: bool) -> None:
        self._sees_literals = sees_literals
        self._text = io.StringIO()
        self.add = self._text.write
        self._seen = 0
        self._base = 0  # The offset of the text that is being looked at.
        self._block: Quotation | None = None
        self.ticks = ""  # The backticks of a span that is open.
        self._line: tuple[Evidence, int] | None = None  # If this line is in a block quote or is indented code.
        self._follows_blank_line = False  # Only indented lines have come since one that followed prose.
        self._has_prose = False  # Since the last markup.
        self.before = "\n"
        self.quotations: list[Quotation] = []

    @property
    def length(self) -> int:
        return self._text.tell()

    @property
    def text(self) -> str:
        return self._text.getvalue()

    def is_quoted(self, start: str, is_markup: bool) -> bool:
        """Whether a block holds the start that comes next. Such a block is listed in `quotations` once it ends."""
        self._catch_up(start[:1])
        if self._block and self._block.opener == LITERAL and is_markup and not self._block.string:
            self._close(self.length, None)
        if self._line and not self._block:
            evidence, offset = self._line
            self._block = Quotation(evidence, offset, "", _UNMARKED_LINE[evidence])
        if block := self._block:
            if is_markup and not block.opener:  # A quoted call may run on over lines that are not marked.
                block.ending = r"\n[ \t\r]*" + _UNMARKED_LINE[block.evidence]
            block.holds_start = True
        return block is not None

    def add_unseen(self, text: str) -> None:
        """Adds the text of a call that stays in the prose. Its own quotes and fences open nothing."""
        self._catch_up("")
        self._seen += self.add(text)
        self.before = (self.before + text[-_KEPT:])[-_KEPT:]
        self._has_prose = True
        self._line = None if "\n" in text else self._line

    def add_markup(self) -> None:
        """Notes that markup was taken out here, so what follows it starts a line."""
        self._catch_up("")
        self.before, self._has_prose, self._follows_blank_line = self.before[-_KEPT:] + "\n", False, False
        self.ticks, self._line = "", None

    def finish(self) -> None:
        if self._block and self._block.holds_start:
            self._catch_up("")
        if block := self._block:
            self._close(self.length, None if block.opener else "")

    def _catch_up(self, next_char: str) -> None:
        """Looks at the prose that has come since the last look. `next_char` is what follows it."""
        if self._seen == self.length:
            return
        self._text.seek(self._seen)
        new = self._text.read()
        text, first = self.before + new + next_char, len(self.before)
        pos, end = first, first + len(new)
        self._base, is_first = self._seen - first, not self._seen
        if is_first and self._sees_literals and (call := compiled(_FIRST_CALL).match(text, pos, end)):
            self._block, pos = Quotation(Evidence.SAMPLE, 0, LITERAL), call.end()
        while pos < end:
            pos = self._in_block(self._block, text, pos, end) if self._block else self._in_text(text, pos, end)
        if (line_start := text.rfind("\n", first, end) + 1) or is_first:
            self._line = self._kind_of_line(text, first, line_start or first, end)
        self._has_prose = self._has_prose or not new.isspace()
        self._seen, self.before = self._seen + len(new), text[max(0, end - _KEPT) : end]

    def _in_text(self, text: str, pos: int, end: int) -> int:
        """Outside a quotation: passes over what opens nothing, or opens the next one. Returns the new position."""
        if self.ticks:
            closer = compiled(rf"(?<!`){self.ticks}(?!`)|\n|(?={_FENCE_LINE})").search(text, pos, end)
            self.ticks = "" if closer else self.ticks
            return closer.end() if closer else end
        if (inert := compiled(_INERT).match(text, pos, end).end()) > pos:  # type: ignore[union-attr]
            return inert
        opener = compiled(r"`+|~+|\{|[<\[][^ >\]]*").match(text, pos, end)[0]  # type: ignore[index]
        start, after = self._base + pos, pos + len(opener)
        has_label = opener.startswith("```") and compiled(_FENCE_LABEL).match(text, after, end)
        if opener[0] in "<[":
            evidence = Evidence.DRAFT if compiled(THOUGHT_NAME).match(opener, 1) else Evidence.BLOCK
            self._block = Quotation(evidence, start, opener, rf"{re.escape(opener[0])}/{re.escape(opener[1:])}[>\]]")
        elif opener == LITERAL:
            self._block = Quotation(Evidence.BLOCK, start, opener) if self._sees_literals else None
        elif len(opener) > 2 and compiled(rf"\S[ \t\r]*\n\s*\n{_INDENT}[ \t]*\Z").search(text, max(0, pos - 64), pos):
            self._block = Quotation(Evidence.BLOCK, start, "", _UNMARKED_LINE[Evidence.BLOCK])  # It is indented code.
        elif len(opener) > 2 and (_starts_line(text, pos) or has_label):
            self._block = Quotation(Evidence.BLOCK, start, opener)
        elif opener[0] == "`":
            self.ticks = opener
        return after

    def _in_block(self, block: Quotation, text: str, pos: int, end: int) -> int:
        """Inside a quotation: goes on towards its end. Returns the new position."""
        if not block.ending:
            return (self._in_literal if block.opener == LITERAL else self._in_fence)(block, text, pos, end)
        if closer := compiled(block.ending).search(text, pos):
            stop, mark = (closer.end(), closer[0]) if block.opener else (closer.start(), "")
            self._close(self._base + stop, mark)
        return closer.end() if closer else end

    def _in_fence(self, block: Quotation, text: str, pos: int, end: int) -> int:
        ticks = compiled(f"{block.opener[0]}{{3,}}").search(text, pos, end)
        block.has_lines = block.has_lines or text.find("\n", pos, ticks.start() if ticks else end) >= 0
        if ticks and len(ticks[0]) >= len(block.opener):
            starts_line = _starts_line(text, ticks.start())
            if block.has_lines and starts_line and text[ticks.end() : ticks.end() + 1].isalnum():
                block.depth += 1
            elif starts_line or not block.has_lines or compiled(r"[ \t\r]*(?:\n|\Z)").match(text, ticks.end()):
                block.depth -= 1
            if not block.depth:
                self._close(self._base + ticks.end(), ticks[0])
        return ticks.end() if ticks else end

    def _in_literal(self, block: Quotation, text: str, pos: int, end: int) -> int:
        if block.string:
            rest = compiled("(?s)" + _STRING_REST[block.string]).match(text, pos, end)
            block.string = "" if rest else block.string
            return rest.end() if rest else end
        pos = compiled(_IN_LITERAL).match(text, pos, end).end()  # type: ignore[union-attr]
        char = text[pos] if pos < end else ""
        if char in ("`", "<"):  # No JSON has these outside its strings, so it has broken off.
            self._close(self._base + pos, None)
            return pos
        block.string = char if char in _STRING_REST else ""
        block.depth += (char in ("{", "(")) - (char in ("}", ")"))
        if not block.depth:
            self._close(self._base + pos + 1, "}")
        return pos + len(char)

    def _close(self, end: int, closer: str | None) -> None:
        block, self._block = self._block, None
        if block and block.holds_start:
            self.quotations.append(replace(block, end=end, closer=closer))

    def _kind_of_line(self, text: str, first: int, line_start: int, end: int) -> tuple[Evidence, int] | None:
        """The evidence and the offset of the last line, if that is in a block quote or is indented code."""
        if not compiled(_INDENT).match(text, line_start, end):
            self._follows_blank_line = False
        else:
            plain_line = compiled(rf"(?s).*\n(?!{_INDENT})[ \r]*\S").match(text, first - 1, line_start)
            since = plain_line.end() if plain_line else first
            blank_line = compiled(r"\n[ \t\r]*\n").search(text, since, line_start)
            follows_prose = blank_line and (self._has_prose or text[first : blank_line.start()].strip())
            self._follows_blank_line = bool(follows_prose or (self._follows_blank_line and not plain_line))
        if self._follows_blank_line:
            return Evidence.BLOCK, self._base + line_start
        is_quote = compiled(rf"{BULLET}?[ \t]*>(?!>>(?! ))").match(text, line_start, end)
        return (Evidence.SAMPLE, self._base + line_start) if is_quote else None


def _starts_line(text: str, pos: int) -> bool:
    return text[max(0, pos - 64) : pos].rstrip(" \t").endswith("\n")
