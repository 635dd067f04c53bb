"""Finds the next place where a call or a tag may start: a known marker, a call object, or an offered tool's name.

A lone bracket or newline is no start, so prose is passed over in two searches. Unknown markup is found by looking
back from the start, and a stream holds back only a tail that could yet be such a lead.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Collection

from .affixes import AFFIXED, THOUGHT_END, THOUGHT_TOKEN
from .cursor import WINDOW, Cursor, Paused, Sink
from .grammar import Grammar
from .patterns import Markers, any_of, compiled, unfinished
from .pieces import Kind, Start
from .shapes import ANY_CALL, CALL_OBJECT, FOREIGN_CALL, LEAD, LITERAL_LEAD, OPENING

_LONGEST = 8 * WINDOW  # No start is longer.
_NAME_START, _NAME_END = r"(?<![A-Za-z0-9_.\\-])", r"(?![A-Za-z0-9_-])"
_NAME_WRAPPERS = ("functions.", "function.", "tools.", "tool.", "default_api.")
_WRAPPED_NAME = rf"(?:{any_of(_NAME_WRAPPERS)})[\w.\\-]{{1,128}}"
_ANY_LEAD = f"{LITERAL_LEAD}|(?:{LEAD})(?:{LITERAL_LEAD})?"
_LEAD_START = re.compile("[<\\[{｛◁«⟦⟪⟨【✿&]")


class Starts:
    """What to search for, with one grammar and one set of tools. `names` is None where the tools are unknown."""

    def __init__(self, grammar: Grammar, names: Collection[str] | None) -> None:
        self.grammar, self._tools = grammar, names
        self.shapes, self.markup = _patterns_of(grammar, knows_tools=names is not None)
        self.any_shape = "|".join([*self.shapes, _NAME_START + _WRAPPED_NAME])
        given = names if names and grammar.rows else ()
        self.spellings = tuple({spelt for name in given for spelt in (name, name.replace("_", "\\_"))})

    @functools.cached_property
    def names(self) -> re.Pattern[str]:
        return compiled(f"{_NAME_START}(?:{any_of(self.spellings)}|{_WRAPPED_NAME}){_NAME_END}")

    @functools.cached_property
    def unfinished_names(self) -> Markers:
        """A name is known to be whole only once a character follows it."""
        return Markers((name + " " for name in self.spellings), after=_NAME_START)

    def with_grammar(self, grammar: Grammar) -> Starts:
        return self if grammar is self.grammar else Starts(grammar, self._tools)

    def without_names(self) -> Starts:
        return Starts(self.grammar, ()) if self.spellings else self

    def may_be_in(self, text: str) -> bool:
        """False if the scanner is sure to find nothing in the text."""
        opening = text.lstrip()[:WINDOW]
        return bool(
            self.markup.search(text)
            or any(map(text.__contains__, self.spellings))
            or compiled(f"{OPENING}|{FOREIGN_CALL}").match(opening)
            or opening.startswith(tuple(self.grammar.prompted))
            or _half_marker_from(self.grammar, text, 0) < len(text)
        )


@functools.lru_cache(maxsize=64)
def _patterns_of(grammar: Grammar, knows_tools: bool) -> tuple[dict[str, Kind], re.Pattern[str]]:
    """The starts that are no fixed markers, and one pattern for all starts but the tools' names."""
    # An opener that is only punctuation, such as `>>>`, needs a word after it. Else a run of marks would be all starts.
    kinds = grammar.kinds
    marks = [it for it in kinds if kinds[it] in (Kind.OPENER, Kind.SWITCHED_OFF) and not re.search(r"\w", it)]
    shapes = {AFFIXED: Kind.AFFIXED, THOUGHT_TOKEN: Kind.THOUGHT_TAG, THOUGHT_END: Kind.THOUGHT_TAG}
    shapes |= {rf"{re.escape(it)}(?=\w)": kinds[it] for it in marks}
    if grammar.rows:
        shapes |= dict.fromkeys([CALL_OBJECT] if knows_tools else [CALL_OBJECT, ANY_CALL], Kind.LITERAL)
    return shapes, re.compile("|".join([any_of(kinds.keys() - marks), *shapes]))


def _half_marker_from(grammar: Grammar, text: str, pos: int) -> int:
    """Where the text ends in four or more characters of a marker, such as `<tool_ca`, and perhaps some space."""
    ending = text[max(pos, len(text) - grammar.markers.longest) :]
    visible = ending.rstrip()
    start = grammar.markers.undecided_from(visible, 0)
    return len(text) - len(ending) + start if len(visible) - start >= 4 else len(text)


class Finder:
    def __init__(self, cursor: Cursor, starts: Starts) -> None:
        self._cursor = cursor
        self.starts = starts
        self._last_matches: dict[re.Pattern[str], tuple[str, re.Match[str] | None]] = {}

    def find(self, say: Sink) -> Paused[Start]:
        """Pass prose to `say` as it comes, up to the next start."""
        cursor = self._cursor
        while True:
            text, pos, start = cursor.text, cursor.pos, None
            found = self._first_match(text, pos)
            is_sure = cursor.ended or (found and found.start() + _LONGEST <= len(text))
            end = len(text) if is_sure else self._undecided_from(text, pos)
            if found and found.start() < end:
                start = self._with_lead(found, pos)
                end = found.end() - len(start.text) - len(start.lead)
            elif cursor.ended:
                end = _half_marker_from(self.starts.grammar, text, pos)
                start = Start(Kind.END, text[end:])
            elif _LEAD_START.search(text, pos, end):
                end = _unfinished_from(_ANY_LEAD, text, max(pos, end - 2 * WINDOW), end)
            if end > pos:
                cursor.pos = end
                say(text[pos:end])
            if start:
                return start
            yield

    def _first_match(self, text: str, pos: int) -> re.Match[str] | None:
        starts = self.starts
        if len(text) - pos < WINDOW:
            markup, name = starts.markup.search(text, pos), starts.spellings and starts.names.search(text, pos)
        else:
            markup, name = self._next(starts.markup, text, pos), starts.spellings and self._next(starts.names, text, pos)
        return name if name and not (markup and markup.start() <= name.start()) else markup

    def _next(self, pattern: re.Pattern[str], text: str, pos: int) -> re.Match[str] | None:
        """A match is remembered until it is reached, so that no text is searched twice."""
        searched, match = self._last_matches.get(pattern, ("", None))
        if searched is not text or (match and match.start() < pos):
            match = pattern.search(text, pos)
            self._last_matches[pattern] = text, match
        return match

    def _undecided_from(self, text: str, pos: int) -> int:
        """Where a tail begins that more text could turn into a start."""
        starts = self.starts
        marker = starts.grammar.markers.undecided_from(text, pos)
        if text[-1:].isspace() and len(text) - pos > 4:
            marker = min(marker, _half_marker_from(starts.grammar, text, pos))
        shape = _unfinished_from(starts.any_shape, text, max(pos, len(text) - _LONGEST), len(text))
        return min(marker, shape, starts.unfinished_names.undecided_from(text, pos))

    def _with_lead(self, found: re.Match[str], pos: int) -> Start:
        starts, text, (begin, end) = self.starts, found.string, found.span()
        if found.re is not starts.markup:
            kind = Kind.NAME
        elif not (kind := starts.grammar.kinds.get(found[0])):  # type: ignore[assignment]
            kind = next(kind for shape, kind in starts.shapes.items() if compiled(shape).match(text, begin))
        if kind not in (Kind.NAME, Kind.LITERAL, Kind.OPENER) or not starts.spellings and kind is not Kind.LITERAL:
            return Start(kind, found[0])
        literal = "" if kind is Kind.OPENER else _lead_of(LITERAL_LEAD, text, pos, begin)
        if literal and (kind is Kind.LITERAL or literal.strip("[\"'` \t\r\n") or text[end : end + 1] in "(\"'"):
            kind, begin = Kind.LITERAL, begin - len(literal)
        return Start(kind, text[begin:end], _lead_of(LEAD, text, pos, begin) if starts.spellings else "")


def _lead_of(pattern: str, text: str, pos: int, end: int) -> str:
    """The longest text that the pattern matches up to `end`, within the window."""
    first = _LEAD_START.search(text, max(pos, end - WINDOW), end)
    lead = first and compiled(rf"(?:{pattern})\Z").search(text, first.start(), end)
    return lead[0] if lead else ""


def _unfinished_from(pattern: str, text: str, pos: int, end: int) -> int:
    """Where the first tail begins that the pattern matches, or may match once more text has come."""
    match = unfinished(rf"(?:{pattern})\Z").search(text, pos, end)
    return match.start() if match else end
