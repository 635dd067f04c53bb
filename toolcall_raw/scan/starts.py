"""Finds the next place where a call or a tag may start: a known marker, a call object, or an offered tool's name.

A lone bracket or newline is no start, so prose is passed over in two searches. Unknown markup is found by looking
back from the start, and a stream holds back only a tail that could yet be such a lead.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Collection

from .affixes import AFFIXED, HALF_AFFIXED, THOUGHT_END, THOUGHT_TOKEN
from .cursor import WINDOW, Cursor, Paused, Sink
from .grammar import Grammar
from .patterns import Markers, any_of, compiled, may_change, unfinished
from .pieces import Kind, Start
from .shapes import ANY_CALL, CALL_OBJECT, FOREIGN_CALL, LEAD, LEAD_START, LITERAL_LEAD, OPENING

_NAME_START, _NAME_END = r"(?<![A-Za-z0-9_.\\-])(?<!</)", r"(?![A-Za-z0-9_-])"
_NAME_WRAPPERS = ("functions.", "function.", "tools.", "tool.", "default_api.")
_LEAD_START = re.compile(LEAD_START)
_MAY_END_IN_HALF_MARKER = re.compile(r"[\w▁|｜]\s{1,8}\Z")
_WORDS_FOLLOW = r"[,.]? [a-z]{1,16}[ ,.]"


class Starts:
    """What to search for, with one grammar and one set of tools. `names` is None where the tools are unknown."""

    def __init__(self, grammar: Grammar, names: Collection[str] | None) -> None:
        self.grammar, self._tools = grammar, names
        self.shapes, self.markup = _patterns_of(grammar, knows_tools=names is not None)
        given = names if names and grammar.rows else ()
        self.spellings = tuple({spelt for name in given for spelt in (name, name.replace("_", "\\_"))})

    @functools.cached_property
    def names(self) -> re.Pattern[str]:
        """A name that a sentence's next words follow, as in "search the web", is only a word."""
        wrapper = f"(?:{any_of(_NAME_WRAPPERS)})?"
        return compiled(f"{_NAME_START}{wrapper}(?:{any_of(self.spellings)}){_NAME_END}(?!{_WORDS_FOLLOW})")

    @functools.cached_property
    def unfinished_markup(self) -> re.Pattern[str]:
        return unfinished(self.markup.pattern)

    @functools.cached_property
    def unfinished_lead(self) -> re.Pattern[str]:
        return unfinished(rf"(?:{LITERAL_LEAD})\Z|(?:{LEAD})(?:{LITERAL_LEAD})?\Z")

    @functools.cached_property
    def unfinished_names(self) -> Markers:
        """A name is known to be whole only once a character follows it."""
        wrapped = (wrapper + name for wrapper in ("", *_NAME_WRAPPERS) for name in self.spellings)
        return Markers((name + " " for name in wrapped), after=_NAME_START)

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
    tags = {AFFIXED: Kind.AFFIXED, THOUGHT_TOKEN: Kind.THOUGHT_TAG, THOUGHT_END: Kind.THOUGHT_TAG, HALF_AFFIXED: Kind.END}
    any_tag = rf"<(?=[/|｜‖]{{0,3}}[A-Za-z])(?:{'|'.join(it.removeprefix('<') for it in tags)})"  # Marks alone fail fast.
    shapes = {rf"{re.escape(it)}(?=\w)": kinds[it] for it in marks}
    if grammar.rows:
        shapes |= dict.fromkeys([CALL_OBJECT] if knows_tools else [CALL_OBJECT, ANY_CALL], Kind.LITERAL)
    return tags | shapes, re.compile("|".join([any_of(kinds.keys() - marks), any_tag, *shapes]))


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
            found, end = self._search(text, pos)
            if found:
                start = self._with_lead(found, pos)
                end = found.end() - len(start.text) - len(start.lead)
            elif cursor.ended:
                end = _half_marker_from(self.starts.grammar, text, pos)
                start = Start(Kind.END, text[end:])
            elif first := _LEAD_START.search(text, max(pos, end - 2 * WINDOW), end):
                lead = self.starts.unfinished_lead.search(text, first.start(), end)
                end = lead.start() if lead else end
            if end > pos:
                cursor.pos = end
                say(text[pos:end])
            if start:
                return start
            yield

    def _search(self, text: str, pos: int) -> tuple[re.Match[str] | None, int]:
        """The first start that more text cannot change. If there is none yet, where the undecided tail begins."""
        starts, size, ended = self.starts, len(text), self._cursor.ended
        markup = starts.markup if ended else starts.unfinished_markup
        if size - pos < WINDOW:
            found, name = markup.search(text, pos), starts.names.search(text, pos)
        else:
            found, name = self._next(markup, text, pos), self._next(starts.names, text, pos)
        if name and not (found and found.start() <= name.start()):
            found = name
        if ended:
            return found, size
        end = starts.unfinished_names.undecided_from(text, pos)
        if size - pos > 4 and _MAY_END_IN_HALF_MARKER.search(text, max(pos, size - 16)):
            end = min(end, _half_marker_from(starts.grammar, text, pos))
        if not found or end <= found.start():
            return None, end
        is_open = may_change(_WORDS_FOLLOW, text[found.end() : found.end() + 32]) if found is name else found.end() == size
        return None if is_open else found, found.start()

    def _next(self, pattern: re.Pattern[str], text: str, pos: int) -> re.Match[str] | None:
        """A match is remembered until it is reached, so that no text is searched twice."""
        searched, match = self._last_matches.get(pattern, ("", None))
        if searched is not text or (match and match.start() < pos):
            match = pattern.search(text, pos)
            self._last_matches[pattern] = text, match
        return match

    def _with_lead(self, found: re.Match[str], pos: int) -> Start:
        starts, text, (begin, end) = self.starts, found.string, found.span()
        if found.re is starts.names:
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
