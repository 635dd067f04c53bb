"""`Scanner`: a model's text goes in, whole or in chunks, and its content, reasoning and calls come out.

`_ScanLoop` is one generator that finds a start, has it read, and hands the segment to the decider. `feed` wakes it, and
it pauses when it needs more text. A whole text is one `feed` and a `close`, so a stream cannot disagree with it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from ..model.events import CallStarted
from ..model.message import IN_REASONING, TOO_DEEP, CallPart, Cut, Placement
from ..model.values import Limits
from . import dialects as table
from . import other_tags
from .calls import read_bare, read_opening, read_prompted, read_tagged, read_wrapper
from .cursor import SPACE, Paused, compiled, markers
from .decider import Decider
from .dialects import AFFIXED, THOUGHT_START
from .literals import KnownTools, ScanInput
from .other_tags import read_answer_tag, read_reasoning, read_speaker, read_thought_tag
from .output import Attempts, Events, Output
from .review import review
from .segments import Context, Copies, Evidence, Segment, SegmentKind, Start, StartKind, amended
from .starts import Finder, Starts
from .unknown_markup import read_other_tag, read_unknown

_FENCE_LINE = r"(?m)^[ \t]*(?:```|~~~)[`~]*[\w+-]*[ \t\r]*$"


class Scanned(NamedTuple):
    """What a text holds. `shown` are the calls that it only shows, and `cut` takes the others out of it."""

    content: str
    reasoning: str
    calls: tuple[CallPart, ...]
    shown: tuple[CallPart, ...]
    cut: Cut | None


class Scanner:
    """Scans one text. `offered` is None where the tools are unknown, and `events` is for a stream.

    `copies` tells a call that is copied from the request. A `nested` scanner looks into text that must not run.
    """

    def __init__(
        self,
        starts: Starts,
        offered: Mapping[str, Collection[str]] | None,
        limits: Limits,
        in_reasoning: bool = False,
        events: Events | None = None,
        copies: Copies | None = None,
        nested: bool = False,
    ) -> None:
        self._source = ScanInput(starts.grammar, KnownTools(offered, limits.depth), limits, self._look_into, nested)
        self._cursor = self._source.cursor
        self._decider = Decider(Output(events), Attempts(events, limits.calls), copies or (lambda *_: None), nested)
        self._loop = _ScanLoop(self._source, starts, self._decider)
        self._steps = self._loop.run(in_reasoning)

    def feed(self, text: str) -> None:
        self._cursor.push(text)
        next(self._steps, None)

    @property
    def settled(self) -> int:
        """How much of the text is known to stand before any call."""
        return self._decider.output.settled

    @property
    def open_call(self) -> CallStarted | None:
        return self._decider.attempts.open_call

    @property
    def calls_found(self) -> int:
        return len(self._decider.attempts.calls)

    def preview(self) -> Any:
        return self._source.preview and self._source.preview()

    def close(self, last: str = "") -> Scanned:
        output, attempts = self._decider.output, self._decider.attempts
        self._cursor.ended = True
        self.feed(last)
        self._decider.finish()
        review(self._decider, self._source, self._scan)
        content, reasoning = output.content.value, output.reasoning.value
        if not (attempts.calls or attempts.shown) and (self._loop.ends_in_reasoning or not content.strip()):
            attempts.add(self.drafts_in(reasoning), 0)
        return Scanned(content, reasoning, attempts.final(content), tuple(attempts.shown[: attempts.most]), output.cut)

    def drafts_in(self, reasoning: str) -> list[CallPart]:
        """The calls in the reasoning of a turn that holds nothing else, so that the model sends them again."""
        drafts = (it._replace(fault=IN_REASONING) for it in self._look_into(reasoning))
        return [amended(it, placement=Placement.TAGGED) for it in drafts]

    def _look_into(self, text: str) -> list[CallPart]:
        return [it for it in self._scan(text, False)[0] if it.name]

    def _scan(self, text: str, from_marker: bool) -> tuple[tuple[CallPart, ...], str]:
        """Scans a quoted text with a nested scanner. Gives its calls, and the text without those in tags."""
        source, starts = self._source, self._loop.starts
        if from_marker:
            found = (starts.grammar.block_starts.pattern.search(text), compiled(AFFIXED).search(text))
            text = text[min((it.start() for it in found if it), default=len(text)) :]
        if source.is_nested or not starts.may_be_in(text):
            return (), text
        # A nested scan does not look into fences, so it gets a second try without their lines.
        for each in dict.fromkeys((text, compiled(_FENCE_LINE).sub("", text))):
            if (scanned := Scanner(starts, source.tools.offered, source.limits, nested=True).close(each)).calls:
                break
        return scanned.calls, scanned.content.strip()


# The first reader that returns a segment has read the start. If none does, the start is prose.
_READERS: dict[StartKind, tuple[Callable[[ScanInput, Start, Context], Paused[Segment | None]], ...]] = {
    StartKind.OPENER: (read_wrapper, read_tagged),
    StartKind.LITERAL: (read_bare, read_unknown),
    StartKind.NAME: (read_bare, read_unknown),
    StartKind.AFFIXED: (read_other_tag,),
    StartKind.ANSWER_TAG: (read_answer_tag, read_other_tag),
    StartKind.THOUGHT_TAG: (read_thought_tag,),
    StartKind.CLOSER: (other_tags.read_closer,),
    StartKind.KEY: (other_tags.read_key,),
    StartKind.VALUE_END: (other_tags.read_value_end,),
    StartKind.RAW_QUOTE: (other_tags.read_raw_quote,),
    StartKind.SPEAKER: (read_speaker,),
    StartKind.TOKEN: (other_tags.read_token,),
    StartKind.END: (other_tags.read_half_opener,),
}
_MAY_OPEN_CALL = (StartKind.LITERAL, StartKind.NAME, StartKind.OPENER, StartKind.AFFIXED)


class _ScanLoop:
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
            if decider.is_quoted(start.markup_before + start.text, start.is_markup):
                decider.say(cursor.take(start.markup_before + start.text))
            else:
                yield from self._read_start(start)

    def _context(self) -> Context:
        context = self._source.context = self._decider.context()
        self._source.announce = lambda name: self._decider.announce(name, context)
        return context

    def _read_opening(self, reader: Callable[[ScanInput, Context], Paused[Segment | None]]) -> Paused[bool]:
        """Try a reader for what only the start of a reply may hold."""
        if space := (yield from self._cursor.run(SPACE)):
            self._decider.say(space)
        context = self._context()
        if segment := (yield from reader(self._source, context)):
            yield from self._take(segment, context)
        return segment is not None

    def _read_start(self, start: Start) -> Paused[None]:
        context = self._context()
        if start.kind is StartKind.AFFIXED and (yield from self._source.learn_affix(context.after_markup)):
            return  # It is found again, as a known marker.
        is_draft = start.markup_before and compiled(THOUGHT_START).search(start.markup_before)
        may_be_code = context.in_ticks and not context.after_markup and start.kind not in _MAY_OPEN_CALL
        is_prose = is_draft or (may_be_code and (yield from self._cursor.look(r"[^`\n]*`")))
        for reader in () if is_prose else _READERS.get(start.kind, ()):
            if segment := (yield from reader(self._source, start, context)):
                yield from self._take(segment, context)
                return
        self._say(start)

    def _say(self, start: Start) -> None:
        """Passes a start on as prose. If it has markup before it, only that is, and the start is tried again without
        it.
        """
        if start.kind in (StartKind.SWITCHED_OFF, StartKind.AFFIXED) and not self._source.grammar.reads_all:
            self.starts = self.starts.without_names()  # A dialect that is not read is no unknown markup.
        name = None if start.is_markup else compiled(r"[\w.\\-]+\Z").search(start.text)
        if name and not self._source.context.in_ticks and self._source.tools.is_offered(name[0]):
            self._decider.note_name(name)
        self._decider.say(self._cursor.take(start.markup_before or start.text))

    def _take(self, segment: Segment, context: Context) -> Paused[None]:
        decider = self._decider
        if segment.kind is SegmentKind.REASONING:
            yield from self._read_reasoning(segment.raw, segment.closers)
        elif segment.kind is SegmentKind.END_OF_REASONING:
            decider.mark_as_drafts(segment.raw, were_reasoning=not context.has_reasoned)
            yield from self._end_reasoning(segment.raw, segment.raw)
        elif segment.calls and (segment.calls[-1].fault is TOO_DEEP or len(segment.calls) > decider.room_for_calls):
            yield from self._take_last(segment, context)
        else:
            decider.take(segment, context)

    def _take_last(self, segment: Segment, context: Context) -> Paused[None]:
        """Ends the scan at a limit. The rest of the text goes with this segment, and no call in it is read."""
        rest, _ = yield from self._cursor.text_until(markers())
        among_prose = segment.evidence is Evidence.BARE and not context.opens_reply
        evidence = Evidence.UNCLEAR if among_prose else segment.evidence
        self._decider.take(segment._replace(raw=segment.raw + rest, evidence=evidence), context)
        if markers(*self._source.grammar.reasoning_ends).pattern.search(rest):
            self._decider.mark_as_drafts("", were_reasoning=False)

    def _read_reasoning(self, opener: str, closers: tuple[str, ...], any_closer: bool = False) -> Paused[None]:
        """Reads reasoning up to its closer. In the `Cut`, reasoning with no tags of its own is given `<think>`."""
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
        """Drops the closer, and the space between it and an answer that has not yet begun."""
        space = (yield from self._cursor.run(SPACE)) if self._decider.output.content.is_blank else ""
        self._decider.output.drop(closer + space, written_as + space)
        self._decider.note_reasoning()
