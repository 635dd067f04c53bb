"""The scanner's loop: find a start, read a piece, decide. `parse(text)` is one `feed` and a `close`."""

from __future__ import annotations

import io
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from ..model.faults import IN_REASONING, NO_START, QUOTED, TOO_DEEP, Fault
from ..model.message import CallPart, Cut, Standing
from ..model.values import Limits
from . import dialects as table
from .affixes import AFFIXED, THOUGHT_START
from .cursor import SPACE, Cursor, Paused
from .decide.attempts import Attempts
from .decide.decider import Decider
from .decide.labels import foreign_call, labelled_calls
from .decide.output import Events, Output
from .decide.review import Inside, calls_in, review
from .decide.table import Outcome, kept_call
from .patterns import compiled, markers
from .pieces import Evidence, Kind, Piece, Place, Role, Start, amended, refused
from .read import loose_tags
from .read.bare import read_bare, read_opening
from .read.envelopes import Envelopes
from .read.reasoning import read_reasoning, read_thought_tag
from .read.source import Source
from .read.spans import read_span
from .read.tagged import read_row, read_tagged
from .read.unknown import read_other_tag, read_unknown
from .rows import Body
from .shapes import CALL_TAG, NO_CALL, SPECIAL_TOKEN, TAG
from .starts import Finder, Starts

Reader = Callable[[Source, Start, Place], Paused[Piece | None]]
# The first reader that returns a piece has read the start. If none does, the start is prose.
_READERS: dict[Kind, tuple[Reader, ...]] = {
    Kind.OPENER: (read_tagged,),
    Kind.LITERAL: (read_bare, read_unknown),
    Kind.NAME: (read_bare, read_unknown),
    Kind.AFFIXED: (read_other_tag,),
    Kind.ANSWER_TAG: (read_other_tag,),
    Kind.CLOSER: (loose_tags.read_closer,),
    Kind.KEY: (loose_tags.read_key,),
    Kind.VALUE_END: (loose_tags.read_value_end,),
    Kind.RAW_QUOTE: (loose_tags.read_raw_quote,),
    Kind.RESULT: (loose_tags.read_result,),
    Kind.TOKEN: (loose_tags.read_token,),
    Kind.THOUGHT_TAG: (read_thought_tag,),
    Kind.END: (loose_tags.read_half_opener,),
}
_UNTAGGED = (Kind.LITERAL, Kind.NAME)
_LOST_TRACK = Fault(
    "ambiguous", "a parameter's tag or quote stands outside the call; open and close each one exactly once"
)


class Scanned(NamedTuple):
    content: str
    reasoning: str
    calls: tuple[CallPart, ...]
    # After a cut, the partner of a backtick or quote that is still open may have been coming.
    calls_if_cut: tuple[CallPart, ...]
    shown: tuple[CallPart, ...]
    cut: Cut | None


class Scanner:
    """`offered` is None where the tools are unknown. A `nested` scanner looks into text that must not run.

    `is_in_result` says whether a tool's result holds a piece of text.
    """

    def __init__(
        self,
        starts: Starts,
        offered: Mapping[str, Collection[str]] | None,
        limits: Limits,
        *,
        in_reasoning: bool = False,
        events: Events | None = None,
        is_in_result: Callable[[str], bool] | None = None,
        nested: bool = False,
    ) -> None:
        self._nested = nested
        self._is_in_result = is_in_result or (lambda _: False)
        self._cursor = Cursor()
        self._finder = Finder(self._cursor, starts)
        self._source = Source(self._cursor, starts.grammar, Envelopes(offered, limits.depth), limits, self._look_into)
        self._output = Output(events)
        self._attempts = Attempts(events, limits.calls)
        self._decider = Decider(self._output, self._attempts, self._is_in_result, nested)
        self._names: list[tuple[int, str]] = []  # The tools' names that were left as prose, with their offsets.
        self._strays: dict[str, int] = {}  # For each kind of span, an offset up to which none closes.
        self._first_in_open_span: int | None = None
        self._ends_in_reasoning = False
        self._answer_closer = ""
        self._reader = self._read(in_reasoning)

    def feed(self, text: str) -> None:
        self._cursor.push(text)
        next(self._reader, None)

    @property
    def settled(self) -> int:
        """How much of the text is known to stand before any call."""
        return self._output.settled

    def preview(self) -> Any:
        return self._source.preview()

    def close(self, last: str = "") -> Scanned:
        output, attempts = self._output, self._attempts
        self._cursor.ended = True
        self.feed(last)
        self._decider.finish()
        spanned = attempts.calls[self._first_in_open_span :] if self._first_in_open_span is not None else []
        self._review()
        output.finish()
        content, reasoning = output.content.value, output.reasoning.value
        if not (attempts.calls or attempts.shown) and (self._ends_in_reasoning or not content.strip()):
            attempts.add(self.drafts_in(reasoning), 0)
        if self._decider.has_strays:  # Once the edges of one call are in doubt, so are those of all.
            attempts.add([] if attempts.calls else [refused(NO_START, content)], 0)
            attempts.refuse_all(_LOST_TRACK)
        calls = tuple(
            amended(it, standing=Standing.DOUBTFUL) if it.fault is IN_REASONING and content.strip() else it
            for it in attempts.without_repeated_drafts()
        )
        if_cut = tuple(it.refused(QUOTED) if any(it is other for other in spanned) else it for it in calls)
        return Scanned(content, reasoning, calls, if_cut, tuple(attempts.shown), output.cut)

    def drafts_in(self, reasoning: str) -> list[CallPart]:
        """The calls in the reasoning of a turn that holds nothing else, so that the model sends them again."""
        return [it._replace(fault=IN_REASONING) for it in self._look_into(reasoning)]

    def _scan(self, text: str, from_marker: bool = False) -> Inside:
        source, starts = self._source, self._finder.starts
        if from_marker:
            found = (starts.grammar.block_starts.pattern.search(text), compiled(AFFIXED).search(text))
            text = text[min((it.start() for it in found if it), default=len(text)) :]
        if self._nested or not starts.may_be_in(text):
            return Inside([], has_prose=True)
        scanned = Scanner(starts, source.envelopes.offered, source.limits, nested=True).close(text)
        return Inside(list(scanned.calls), has_prose=bool(scanned.content.strip()))

    def _look_into(self, text: str) -> list[CallPart]:
        return [amended(it, standing=Standing.TAGGED) for it in self._scan(text).calls if it.name]

    def _review(self) -> None:
        decider, attempts, envelopes = self._decider, self._attempts, self._source.envelopes
        quotations = () if self._nested else decider.quoting.quotations
        text = decider.quoting.text
        quoted = (calls_in(it, text, envelopes, self._scan) for it in quotations)
        kept = [*decider.kept, *filter(None, quoted), *labelled_calls(text, self._names, envelopes)]
        if not (kept or attempts.calls or self._nested) and Body.BARE_PYTHON in self._source.grammar.bare:
            kept += filter(None, [foreign_call(text, envelopes)])
        for outcome, each in review(text, kept, has_made_calls=bool(attempts.calls)):
            if self._nested:
                attempts.add(each.calls, each.start)
            elif outcome is Outcome.DOUBTFUL and all(it.source and self._is_in_result(it.source) for it in each.calls):
                attempts.show(kept_call(it, Evidence.COPY, Outcome.SHOWN) for it in each.calls)
            elif outcome is Outcome.SHOWN:
                attempts.show(kept_call(it, each.evidence, outcome) for it in each.calls)
            else:
                attempts.add((kept_call(it, each.evidence, outcome) for it in each.calls), each.start)
        decider.kept, decider.quoting.quotations, self._names = [], [], []

    def _read(self, in_reasoning: bool) -> Paused[None]:
        cursor, decider = self._cursor, self._decider
        if in_reasoning:
            yield from self._read_prompted_reasoning()
        yield from self._read_prompted_opener()
        while True:
            while self._output.content.is_blank and self._source.grammar.rows and (yield from self._read_opening()):
                pass
            self._finder.starts = self._finder.starts.with_grammar(self._source.grammar)
            start = yield from self._finder.find(decider.say)
            if not start.text:
                return
            is_markup = bool(start.lead) or start.kind not in _UNTAGGED
            if decider.is_quoted(start.lead + start.text, is_markup):
                decider.say(cursor.take(start.lead + start.text))
            else:
                yield from self._read_start(start, decider.place())

    def _read_opening(self) -> Paused[bool]:
        if space := (yield from self._cursor.run(SPACE)):
            self._decider.say(space)
        place = self._decider.place()
        if piece := (yield from read_opening(self._source, place)):
            yield from self._take(piece, place)
        return piece is not None

    def _read_start(self, start: Start, place: Place) -> Paused[None]:
        cursor, decider = self._cursor, self._decider
        while place.span and cursor.offset < self._strays.get(place.span[0], 0):
            decider.quoting.drop_span()
            place = decider.place()
        if start.kind is Kind.AFFIXED and (yield from self._source.learn_affix(place.after_markup)):
            return
        if start.lead and (start.kind is Kind.OPENER or compiled(THOUGHT_START).search(start.lead)):
            is_loose = not place.span and _may_wrap(start.lead)
            decider.take(Piece(Role.LOOSE if is_loose else Role.PROSE, cursor.take(start.lead)), place)
        elif place.in_ticks or (place.span and start.kind is not Kind.THOUGHT_TAG):
            yield from self._read_span(start, place)
        elif start.kind is Kind.ANSWER_TAG and self._is_answer_tag(start.text, place):
            decider.take(Piece(Role.TOKEN, cursor.take(start.text)), place)
        else:
            self._source.announce = lambda name, call_id: decider.announce(name, call_id, place)
            piece = yield from self._read_piece(start, place)
            yield from self._take(piece or self._as_prose(start), place)

    def _read_piece(self, start: Start, place: Place) -> Paused[Piece | None]:
        for reader in _READERS.get(start.kind, ()):
            if piece := (yield from reader(self._source, start, place)):
                return piece
        return None

    def _as_prose(self, start: Start) -> Piece:
        """Only the lead of a start that has one, so that the start is tried again without it."""
        if start.kind in (Kind.SWITCHED_OFF, Kind.AFFIXED) and not self._source.grammar.reads_all:
            self._finder.starts = self._finder.starts.without_names()  # What follows is no unknown markup.
        if not start.lead and start.kind in _UNTAGGED and (name := compiled(r"[\w.\\-]+\Z").search(start.text)):
            if self._source.envelopes.is_offered(name[0]):
                self._decider.end_run(has_prose_after=True)
                self._names.append((self._decider.quoting.length + name.start(), name[0]))
        return Piece(Role.PROSE, self._cursor.take(start.lead or start.text))

    def _read_span(self, start: Start, place: Place) -> Paused[None]:
        """A span that closes quotes what it holds. If it does not, its mark was a stray one, unless a call opens it."""
        cursor, source = self._cursor, self._source
        source.announce = lambda name, call_id: None
        may_hold_quotes = start.kind in _UNTAGGED and not place.in_ticks
        piece = (yield from self._read_piece(start, place)) if may_hold_quotes else None
        if may_hold_quotes and not piece:
            self._decider.take(self._as_prose(start), place)
            return
        rest, is_closed = yield from read_span(source, place, piece.raw if piece else "")
        opens_span = place.before.rstrip()[-1:] in "`\"'“‘「『" and start.kind in (Kind.OPENER, *_UNTAGGED)
        if is_closed or (opens_span and rest):
            self._decider.say_span(rest, is_closed)
            return
        if self._first_in_open_span is None and not (yield from cursor.next_char()):
            self._first_in_open_span = len(self._attempts.calls)
        self._strays[place.span[0]] = cursor.offset + 1
        cursor.unread(rest)

    def _take(self, piece: Piece, place: Place) -> Paused[None]:
        decider, attempts = self._decider, self._attempts
        if piece.role is Role.REASONING:
            yield from self._read_reasoning(piece.raw, piece.closers)
            return
        if piece.role in (Role.END_OF_REASONING, Role.MAY_END_REASONING):
            decider.end_run(has_prose_after=True)
            if place.has_reasoned or piece.role is Role.MAY_END_REASONING:
                self._review()
            attempts.mark_as_drafts(are_sure=piece.raw == table.END_OF_REASONING)
        if piece.role is Role.END_OF_REASONING:
            if not place.has_reasoned:
                decider.forget_prose()
                self._names = []
            yield from self._end_reasoning(piece.raw, piece.raw)
        elif piece.calls and (
            len(attempts.calls) + decider.calls_held + len(piece.calls) > attempts.most or piece.calls[-1].fault is TOO_DEEP
        ):
            yield from self._take_last(piece, place)
        else:
            decider.take(piece, place)

    def _take_last(self, piece: Piece, place: Place) -> Paused[None]:
        """A limit is passed, so the rest of the text goes with this piece, unread. It may only show that all were drafts."""
        rest = io.StringIO()
        yield from self._cursor.until(markers(), rest.write)
        self._decider.take(piece._replace(raw=piece.raw + rest.getvalue()), place)
        if markers(*self._source.grammar.reasoning_ends).pattern.search(rest.getvalue()):
            self._decider.end_run(has_prose_after=False)
            self._attempts.mark_as_drafts(are_sure=False)

    def _read_prompted_opener(self) -> Paused[None]:
        """The reply goes on from an opener that its prompt ended with."""
        cursor, grammar = self._cursor, self._source.grammar
        if space := (yield from cursor.run(SPACE)):
            self._decider.say(space)
        if start := (yield from cursor.at(markers(*grammar.prompted))):
            place = self._decider.place()
            self._source.announce = lambda name, call_id: self._decider.announce(name, call_id, place)
            if piece := (yield from read_row(self._source, grammar.rows[grammar.prompted[start]], "", place)):
                yield from self._take(piece, place)

    def _read_prompted_reasoning(self) -> Paused[None]:
        cursor, grammar = self._cursor, self._source.grammar
        opener = (yield from cursor.run(SPACE)) + cursor.take((yield from cursor.at(markers(*grammar.reasoning))))
        yield from self._read_reasoning(opener, (*grammar.reasoning_ends, table.RESPONSE_START), any_closer=True)

    def _read_reasoning(self, opener: str, closers: tuple[str, ...], any_closer: bool = False) -> Paused[None]:
        self._decider.end_run(has_prose_after=False)
        space = yield from self._cursor.run(SPACE)
        is_tag = opener in self._source.grammar.kinds or opener.endswith("|>") and "<|message|>" not in opener
        self._output.reasoning.write("\n")
        self._output.drop(opener + space, written_as=(opener if is_tag else "<think>") + space)
        closer = yield from read_reasoning(self._source, closers, self._output.think, any_closer)
        self._ends_in_reasoning = not closer
        is_consumed = closer.strip() not in self._source.grammar.rows
        yield from self._end_reasoning(closer if is_consumed else "", closer if is_tag or not closer else "</think>")

    def _end_reasoning(self, closer: str, written_as: str) -> Paused[None]:
        """The space after the closer is dropped before an answer, so it is noted here."""
        space = (yield from self._cursor.run(SPACE)) if self._output.content.is_blank else ""
        self._output.drop(closer + space, written_as + space)
        self._decider.note_reasoning()

    def _is_answer_tag(self, tag: str, place: Place) -> bool:
        if tag != self._answer_closer and not (tag in table.ANSWER_TAGS and place.has_reasoned and place.opens_reply):
            return False
        self._answer_closer = table.ANSWER_TAGS.get(tag, "")
        return True


def _may_wrap(lead: str) -> bool:
    """Whether markup that no row knows, before a known opener, may be a wrapper around the call."""
    if compiled(TAG).sub("", lead).strip() or compiled(f"{NO_CALL}|{THOUGHT_START}").search(lead):
        return False
    return bool(compiled(CALL_TAG).match(lead) or not compiled(SPECIAL_TOKEN).sub("", lead).strip())
