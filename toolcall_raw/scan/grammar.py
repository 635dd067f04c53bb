"""Compiles the rows of the chosen dialects into the markers that the finder and the readers search for."""

from __future__ import annotations

import functools

from ..repair.strings import RAW_QUOTES
from . import dialects as table
from .affixes import Affix
from .patterns import Markers
from .pieces import StartKind
from .rows import Row

QUOTES = ('"', "'", '"""', "'''", "“", "„", "`", *RAW_QUOTES)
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
        self.openers = frozenset(opener for row in rows if not row.is_label for opener in row.openers)
        self.closers = frozenset(closer for row in rows if not row.is_label for closer in row.closers) - self.openers
        self.dialect_of = {closer: row.dialect for row in reversed(rows) for closer in row.closers}
        self.end_tags = self.closers.difference(table.MESSAGE_ENDS)
        tagged = [(row, row.tags) for row in reversed(rows) if row.tags and row.tags.key]
        self.key_starts = {tags.start: row for row, tags in tagged}
        ended = [(row.closers, row.tags.end) for row in rows if row.tags and row.tags.end]
        self.ends_before = {it: tuple(end for closers, end in ended if it in closers) for it in self.closers}
        self.in_tags = {row.dialect for row in rows if row.tags}  # The dialects that put each parameter in tags.
        self.quotes = {row.quote: row.dialect for row in rows if row.quote}
        self.reasoning = {
            affix.on_text(opener): affix.on_text(closer)
            for affix in (Affix("", ""), *affixes)
            for opener, closer in table.REASONING.items()
        }
        self.reasoning_ends = (*self.reasoning.values(), table.END_OF_REASONING)
        markers_by_kind = {  # A marker that is of two kinds counts as the later.
            StartKind.SWITCHED_OFF: [it for row in table.ROWS if not row.is_label for it in row.openers],
            StartKind.ANSWER_TAG: [*table.ANSWER_TAGS, *table.ANSWER_TAGS.values()],
            StartKind.RAW_QUOTE: [*self.quotes],
            StartKind.SPEAKER: [*table.OTHER_TURNS, *((*table.RESULTS, *table.SPEAKER_LABELS) if rows else ())],
            StartKind.VALUE_END: [tags.end for row, tags in tagged if tags.end and not row.needs_tool],
            StartKind.KEY: [*self.key_starts],
            StartKind.THOUGHT_TAG: [*self.reasoning, *self.reasoning_ends],
            StartKind.CLOSER: [*self.closers, table.END_OF_SEQUENCE],
            StartKind.TOKEN: [*table.DROPPED],
            StartKind.OPENER: [*self.rows],
        }
        self.kinds = {marker: kind for kind, markers in markers_by_kind.items() for marker in markers}
        self._compile(rows)

    def _compile(self, rows: list[Row]) -> None:
        def of_kinds(*kinds: StartKind) -> list[str]:
            return [it for it, kind in self.kinds.items() if kind in kinds and (it in self.openers or it not in labels)]

        labels = [opener for row in rows if row.is_label for opener in row.openers] + [*table.SPEAKER_LABELS]
        stops, thought_tags = (
            of_kinds(StartKind.OPENER, StartKind.CLOSER, StartKind.TOKEN, StartKind.SPEAKER),
            of_kinds(StartKind.THOUGHT_TAG),
        )
        label_lines = ["\n" + label for label in labels]
        self.markers = Markers(self.kinds)
        self.stops = frozenset((*stops, *label_lines))
        self.after_call = Markers((*stops, *labels, *thought_tags))
        self.after_value = Markers((*self.closers, *self.key_starts))
        self.tail_ends = Markers((*stops, *thought_tags, "\n"))
        self.in_literal = Markers((*self.stops, *QUOTES, *"{}[]()｛｝"))
        self.label_ends = Markers((*self.openers, "```", *label_lines))
        self.block_starts = Markers(
            of_kinds(StartKind.OPENER, StartKind.SWITCHED_OFF, StartKind.THOUGHT_TAG, StartKind.SPEAKER)
        )

    def with_affix(self, affix: Affix) -> Grammar:
        """This grammar itself, if it has that affix or enough others."""
        is_new = any(affix) and affix not in self._affixes and len(self._affixes) < _MOST_AFFIXES
        return grammar_for(self._names, (*self._affixes, affix)) if is_new else self


@functools.lru_cache(maxsize=64)
def grammar_for(names: frozenset[str] | None, affixes: tuple[Affix, ...] = ()) -> Grammar:
    return Grammar(names, affixes)
