"""The scanner's loop: find a start, read a piece, and hand that to the decider."""

from __future__ import annotations

from collections.abc import Callable

from ..model.faults import TOO_DEEP
from . import dialects as table
from .affixes import THOUGHT_START
from .cursor import SPACE, Paused
from .decide.decider import Decider
from .patterns import compiled, markers
from .pieces import Effect, Evidence, Piece, Place, Start, StartKind
from .read import loose_tags
from .read.bare import read_bare, read_opening
from .read.reasoning import read_answer_tag, read_reasoning, read_thought_tag
from .read.source import ScanInput
from .read.speakers import read_speaker
from .read.tagged import read_prompted, read_tagged
from .read.unknown import read_other_tag, read_unknown, read_wrapper
from .starts import Finder, Starts

# The first reader that returns a piece has read the start. If none does, the start is prose.
_READERS: dict[StartKind, tuple[Callable[[ScanInput, Start, Place], Paused[Piece | None]], ...]] = {
    StartKind.OPENER: (read_wrapper, read_tagged),
    StartKind.LITERAL: (read_bare, read_unknown),
    StartKind.NAME: (read_bare, read_unknown),
    StartKind.AFFIXED: (read_other_tag,),
    StartKind.ANSWER_TAG: (read_answer_tag, read_other_tag),
    StartKind.THOUGHT_TAG: (read_thought_tag,),
    StartKind.CLOSER: (loose_tags.read_closer,),
    StartKind.KEY: (loose_tags.read_key,),
    StartKind.VALUE_END: (loose_tags.read_value_end,),
    StartKind.RAW_QUOTE: (loose_tags.read_raw_quote,),
    StartKind.SPEAKER: (read_speaker,),
    StartKind.TOKEN: (loose_tags.read_token,),
    StartKind.END: (loose_tags.read_half_opener,),
}
_UNTAGGED = (StartKind.LITERAL, StartKind.NAME)
_MAY_OPEN_CALL = (*_UNTAGGED, StartKind.OPENER, StartKind.AFFIXED)


class Loop:
    def __init__(self, source: ScanInput, starts: Starts, decider: Decider) -> None:
        self._source = source
        self._cursor = source.cursor
        self._finder = Finder(source.cursor)
        self._decider = decider
        self.starts = starts
        self.ends_in_reasoning = False

    def run(self, in_reasoning: bool) -> Paused[None]:
        cursor, decider, grammar = self._cursor, self._decider, self._source.grammar
        if in_reasoning:
            opener = (yield from cursor.run(SPACE)) + cursor.take((yield from cursor.at(markers(*grammar.reasoning))))
            yield from self._read_reasoning(opener, (*grammar.reasoning_ends, table.RESPONSE_START), any_closer=True)
        yield from self._read_opening(read_prompted)
        while True:
            while decider.output.content.is_blank and (yield from self._read_opening(read_opening)):
                pass
            self.starts = self.starts.with_grammar(self._source.grammar)
            start = yield from self._finder.find(self.starts, decider.say)
            if not start.text:
                return
            if decider.is_quoted(start.lead + start.text, is_markup=bool(start.lead) or start.kind not in _UNTAGGED):
                decider.say(cursor.take(start.lead + start.text))
            else:
                yield from self._read_start(start)

    def _place(self) -> Place:
        place = self._source.place = self._decider.place()
        self._source.announce = lambda name: self._decider.announce(name, place)
        return place

    def _read_opening(self, reader: Callable[[ScanInput, Place], Paused[Piece | None]]) -> Paused[bool]:
        """Try a reader for what only the start of a reply may hold."""
        if space := (yield from self._cursor.run(SPACE)):
            self._decider.say(space)
        place = self._place()
        if piece := (yield from reader(self._source, place)):
            yield from self._take(piece, place)
        return piece is not None

    def _read_start(self, start: Start) -> Paused[None]:
        place = self._place()
        if start.kind is StartKind.AFFIXED and (yield from self._source.learn_affix(place.after_markup)):
            return  # It is found again, as a known marker.
        is_draft = start.lead and compiled(THOUGHT_START).search(start.lead)
        may_be_code = place.in_ticks and not place.after_markup and start.kind not in _MAY_OPEN_CALL
        is_prose = is_draft or (may_be_code and (yield from self._cursor.look(r"[^`\n]*`")))
        for reader in () if is_prose else _READERS.get(start.kind, ()):
            if piece := (yield from reader(self._source, start, place)):
                yield from self._take(piece, place)
                return
        self._say(start)

    def _say(self, start: Start) -> None:
        """The start is prose. If it has a lead, only that is, and the start is tried again without it."""
        if start.kind in (StartKind.SWITCHED_OFF, StartKind.AFFIXED) and not self._source.grammar.reads_all:
            self.starts = self.starts.without_names()  # A dialect that is not read is no unknown markup.
        name = compiled(r"[\w.\\-]+\Z").search(start.text) if start.kind in _UNTAGGED and not start.lead else None
        if name and not self._source.place.in_ticks and self._source.envelopes.is_offered(name[0]):
            self._decider.note_name(name)
        self._decider.say(self._cursor.take(start.lead or start.text))

    def _take(self, piece: Piece, place: Place) -> Paused[None]:
        decider = self._decider
        if piece.effect is Effect.REASONING:
            yield from self._read_reasoning(piece.raw, piece.closers)
        elif piece.effect is Effect.END_OF_REASONING:
            decider.mark_as_drafts(piece.raw, were_reasoning=not place.has_reasoned)
            yield from self._end_reasoning(piece.raw, piece.raw)
        elif piece.calls and (piece.calls[-1].fault is TOO_DEEP or len(piece.calls) > decider.room_for_calls):
            yield from self._take_last(piece, place)
        else:
            decider.take(piece, place)

    def _take_last(self, piece: Piece, place: Place) -> Paused[None]:
        """A limit is passed, so the rest of the text goes with this piece, and no call in it is read."""
        rest, _ = yield from self._cursor.text_until(markers())
        among_prose = piece.evidence is Evidence.BARE and not place.opens_reply
        evidence = Evidence.UNCLEAR if among_prose else piece.evidence
        self._decider.take(piece._replace(raw=piece.raw + rest, evidence=evidence), place)
        if markers(*self._source.grammar.reasoning_ends).pattern.search(rest):
            self._decider.mark_as_drafts("", were_reasoning=False)

    def _read_reasoning(self, opener: str, closers: tuple[str, ...], any_closer: bool = False) -> Paused[None]:
        """Where only the calls are cut from a text, reasoning that has no tags of its own is given `<think>`."""
        output, grammar = self._decider.output, self._source.grammar
        self._decider.end_run("")
        space = yield from self._cursor.run(SPACE)
        has_tags = opener in grammar.reasoning or (opener.endswith("|>") and not opener.startswith(tuple(grammar.rows)))
        output.reasoning.write("\n")
        output.drop(opener + space, written_as=(opener if has_tags else "<think>") + space)
        closer = yield from read_reasoning(self._source, closers, output.think, any_closer)
        self.ends_in_reasoning = not closer
        consumed = "" if closer.strip() in grammar.rows else closer
        yield from self._end_reasoning(consumed, closer if has_tags or not closer else "</think>")

    def _end_reasoning(self, closer: str, written_as: str) -> Paused[None]:
        """The space after the closer is dropped before an answer, so it is noted here."""
        space = (yield from self._cursor.run(SPACE)) if self._decider.output.content.is_blank else ""
        self._decider.output.drop(closer + space, written_as + space)
        self._decider.note_reasoning()
