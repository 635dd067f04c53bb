"""`Scanner`: text in; content, reasoning and calls out. `parse(text)` is one `feed` and a `close`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from ..model.events import CallStarted
from ..model.faults import IN_REASONING, QUOTED
from ..model.message import CallPart, Cut, Standing
from ..model.values import Limits
from .affixes import AFFIXED
from .decide.attempts import Attempts
from .decide.decider import Decider
from .decide.output import Events, Output
from .decide.quoted import Inside
from .decide.review import review
from .loop import Loop
from .patterns import compiled
from .pieces import amended
from .read.source import ScanInput
from .starts import Starts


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
        self._source = ScanInput(starts.grammar, offered, limits, self._look_into)
        self._cursor = self._source.cursor
        self._decider = Decider(Output(events), Attempts(events, limits.calls), is_in_result, nested)
        self._loop = Loop(self._source, starts, self._decider)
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

    def preview(self) -> Any:
        return self._source.preview()

    def close(self, last: str = "") -> Scanned:
        output, attempts = self._decider.output, self._decider.attempts
        self._cursor.ended = True
        self.feed(last)
        self._decider.finish()
        in_open_span = set(map(id, attempts.calls[self._loop.calls_before_open_span :]))
        review(self._decider, self._source, self._scan)
        content, reasoning = output.content.value, output.reasoning.value
        if not (attempts.calls or attempts.shown) and (self._loop.ends_in_reasoning or not content.strip()):
            attempts.add(self.drafts_in(reasoning), 0)
        calls = attempts.final(content)
        if_cut = tuple(it.refused(QUOTED) if id(it) in in_open_span else it for it in calls)
        return Scanned(content, reasoning, calls, if_cut, tuple(attempts.shown), output.cut)

    def drafts_in(self, reasoning: str) -> list[CallPart]:
        """The calls in the reasoning of a turn that holds nothing else, so that the model sends them again."""
        return [it._replace(fault=IN_REASONING) for it in self._look_into(reasoning)]

    def _look_into(self, text: str) -> list[CallPart]:
        return [amended(it, standing=Standing.TAGGED) for it in self._scan(text, False).calls if it.name]

    def _scan(self, text: str, from_marker: bool) -> Inside:
        source, starts = self._source, self._loop.starts
        if from_marker:
            found = (starts.grammar.block_starts.pattern.search(text), compiled(AFFIXED).search(text))
            text = text[min((it.start() for it in found if it), default=len(text)) :]
        if self._decider.is_nested or not starts.may_be_in(text):
            return Inside((), has_prose=True)
        scanned = Scanner(starts, source.envelopes.offered, source.limits, nested=True).close(text)
        return Inside(scanned.calls, has_prose=bool(scanned.content.strip()))
