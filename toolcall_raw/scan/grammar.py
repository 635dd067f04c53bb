"""Compiles the rows of the chosen dialects into what the scanner searches for."""

from __future__ import annotations

import functools
import re

from ..repair.strings import RAW_QUOTES
from . import dialects as table
from .affixes import Affix
from .cursor import Markers
from .rows import Body, Row

QUOTES = ('"', "'", '"""', "'''", "“", "`", *RAW_QUOTES)
QUOTING_ELEMENTS = ("<code", "<pre", "<blockquote", "<samp", "<kbd")
NET_STARTS = ("<", "[", ">>>", *"◁«⟦⟪⟨【✿")
# Text with none of these and no tool's name holds no markup, and need not be scanned.
SIGNS = re.compile(r"[<>\[{=`\\◁«⟦⟪⟨【✿｛:\n](?:(?<![:\n])|(?<=Action:)|(?<=Input:)|(?<=Thought:)|(?<=all\n))")
_MOST_AFFIXES = 4


class Grammar:
    """`names` is None for all dialects. The rows are also respelt with each of the `affixes`."""

    def __init__(self, names: frozenset[str] | None, affixes: tuple[Affix, ...] = ()) -> None:
        self._names, self._affixes, self.reads_all = names, affixes, names is None
        rows = [row for row in table.ROWS if names is None or names.intersection(row.dialects.split())]
        rows += [spelt for affix in affixes for spelt in map(affix.on_row, rows) if spelt.openers]
        self.rows: dict[str, list[Row]] = {}
        for row in rows:
            for opener in row.openers:
                self.rows.setdefault(opener, []).append(row)
        self.bare = {row.body: row.dialect for row in rows if not row.openers}
        self.prompted = {row.prompted: row.openers[0] for row in rows if row.prompted}
        self.openers = frozenset(opener for row in rows if not row.line_start for opener in row.openers)
        self.switched_off = (
            frozenset(it for row in table.ROWS if not row.line_start for it in row.openers) - self.openers
        )
        self.closers = frozenset(closer for row in rows for closer in row.closers) - self.openers
        self.dialect_of = {closer: row.dialect for row in reversed(rows) for closer in row.closers}
        self.end_tags = self.closers.difference(table.MESSAGE_ENDS)
        tagged = [(row, row.tags) for row in reversed(rows) if row.tags and row.tags.key]
        self.key_starts = {tags.start: row for row, tags in tagged}
        self.value_ends = frozenset(tags.end for row, tags in tagged if tags.end and not row.needs_tool)
        ended = [(row.closers, row.tags.end) for row in rows if row.tags and row.tags.end]
        self.ends_before = {it: tuple(end for closers, end in ended if it in closers) for it in self.closers}
        self.quotes = {row.quote: row.dialect for row in rows if row.quote}
        self.results = frozenset(table.RESULTS if rows else ())
        self.reasoning = {
            affix.on_text(opener): affix.on_text(closer)
            for affix in (Affix("", ""), *affixes)
            for opener, closer in table.REASONING.items()
        }
        self._compile(rows)

    def _compile(self, rows: list[Row]) -> None:
        stops = {*self.openers, *self.closers, *table.DROPPED, *self.results, table.END_OF_SEQUENCE}
        words = [opener for row in rows if row.line_start for opener in row.openers]
        reasoning = (*self.reasoning, *self.reasoning.values(), table.END_OF_REASONING)
        self.line_words = Markers(words)
        self.stops = frozenset(stops | {"\n" + it for row in rows if row.body is Body.RESULT for it in row.openers})
        self.after_call = Markers((*stops, *words, *reasoning))
        self.tail_ends = Markers((*stops, *reasoning, "\n"))
        self.in_literal = Markers((*self.stops, *QUOTES, *"{}[]()｛｝"))
        self.thought_ends = Markers((*self.openers, "```", *("\n" + word for word in words)))
        self.lead_stops = Markers((*self.openers, *self.switched_off, *reasoning, *self.results))
        self.any_tag = Markers((*stops, *self.switched_off, *reasoning, *self.key_starts, *self.value_ends))
        answer_tags = (*table.ANSWER_TAGS, *table.ANSWER_TAGS.values())
        self.prose_markers = (
            *stops, *self.switched_off, *self.quotes, *self.key_starts, *self.value_ends, *reasoning, *answer_tags,
            *QUOTING_ELEMENTS, *NET_STARTS, "\n", "`", "~~~", "{",
        )  # fmt: skip
        self.in_prose = Markers(self.prose_markers)
        self.in_first_word = Markers((*self.prose_markers, " ", "("))
        self.after_value = Markers((*self.closers, *self.key_starts))

    def learn(self, affix: Affix) -> bool:
        """Know the tags under that affix from now on. Each scanner has a copy of its own for this."""
        is_new = any(affix) and affix not in self._affixes and len(self._affixes) < _MOST_AFFIXES
        if is_new:
            vars(self).update(vars(grammar_for(self._names, (*self._affixes, affix))))
        return is_new


@functools.lru_cache(maxsize=1024)
def compiled(pattern: str) -> re.Pattern[str]:
    """Compiled on first use: most apps meet one dialect, and many meet none."""
    return re.compile(pattern)


@functools.lru_cache(maxsize=1024)
def markers(*strings: str) -> Markers:
    return Markers(strings)


@functools.lru_cache(maxsize=64)
def grammar_for(names: frozenset[str] | None, affixes: tuple[Affix, ...] = ()) -> Grammar:
    return Grammar(names, affixes)
