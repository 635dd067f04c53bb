"""Compiles the rows of the chosen dialects into what the scanner searches for."""

from __future__ import annotations

import functools
import re

from ..repair.strings import GEMMA_QUOTE
from . import dialects as table
from .cursor import Markers
from .dialects import Body, Row

QUOTES = ('"', "'", '"""', "'''", "“", "`", GEMMA_QUOTE)


class Grammar:
    def __init__(self, names: frozenset[str]) -> None:
        rows = [row for row in table.ROWS if names.intersection(row.dialects.split())]
        self.rows: dict[str, list[Row]] = {}
        for row in rows:
            for opener in row.openers:
                self.rows.setdefault(opener, []).append(row)
        self.bare_json = bool(names & table.BARE_JSON)
        self.bare_python = bool(names & table.BARE_PYTHON)
        self.bare_name_line = bool(names & table.BARE_NAME_LINE)
        self.react = "react" in names

        self.openers = frozenset(opener for row in rows if not row.line_start for opener in row.openers)
        self.closers = frozenset(closer for row in rows for closer in row.closers) - self.openers
        self.dialect_of = {closer: row.dialects.split()[0] for row in reversed(rows) for closer in row.closers}
        self.end_tags = self.closers.difference(table.MESSAGE_ENDS)
        self.key_starts = {row.tags.start: row for row in reversed(rows) if row.tags}
        self.value_ends = frozenset(row.tags.end for row in rows if row.tags)
        call_openers = [opener for row in rows if row.body is not Body.WRAPPER for opener in row.openers]
        self.call_openers = Markers(self.openers.intersection(call_openers))

        results = table.RESULTS if rows else {}
        self.results = frozenset(results)
        stops = {*self.openers, *self.closers, *table.DROPPED, *results, table.END_OF_SEQUENCE}
        words = [opener for row in rows if row.line_start for opener in row.openers]
        words += [table.THOUGHT, table.OBSERVATION, table.FINAL_ANSWER] if self.react else []
        self.line_words = Markers(words)
        self.stops = frozenset(stops | ({"\n" + table.OBSERVATION} if self.react else set()))
        reasoning = (*table.REASONING, *table.REASONING.values())
        self.after_call = Markers((*stops, *words, *reasoning))
        self.tail_ends = Markers((*stops, *reasoning, "\n"))
        self.in_literal = Markers((*self.stops, *QUOTES, *"{}[]()"))
        self.thought_ends = Markers((*self.openers, "```", *("\n" + word for word in words)))
        in_prose = (
            *stops,
            GEMMA_QUOTE,
            *self.key_starts,
            *self.value_ends,
            *reasoning,
            *table.ANSWER_TAGS,
            "\n",
            "`",
            "~~~",
            "{",
        )
        self.in_prose = Markers(in_prose)
        self.in_first_word = Markers((*in_prose, " ", "("))
        self.after_value = Markers((*self.closers, *self.key_starts))

    def heads(self, opener: str) -> list[re.Pattern[str]]:
        return [compiled(row.head) for row in self.rows[opener]]


@functools.cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compiled on first use: most apps meet one dialect, and many meet none."""
    return re.compile(pattern)


@functools.cache
def markers(*strings: str) -> Markers:
    return Markers(strings)


@functools.lru_cache(maxsize=64)
def grammar_for(names: frozenset[str] | None) -> Grammar:
    return Grammar(frozenset(table.DIALECTS) if names is None else names)
