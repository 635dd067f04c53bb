"""`Scanner`: text in; content, reasoning and calls out. `parse(text)` is one `feed` and a `close`."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from ..model.events import CallStarted
from ..model.faults import IN_REASONING
from ..model.message import CallPart, Cut, Standing
from ..model.values import Limits
from .affixes import AFFIXED
from .decide.attempts import Attempts
from .decide.decider import Decider
from .decide.output import Events, Output
from .decide.review import review
from .loop import Loop
from .patterns import compiled
from .pieces import Copies, amended
from .read.envelopes import Envelopes
from .read.source import ScanInput
from .starts import Starts

_FENCE_LINE = r"(?m)^[ \t]*(?:```|~~~)[`~]*[\w+-]*[ \t\r]*$"


class Scanned(NamedTuple):
    content: str
    reasoning: str
    calls: tuple[CallPart, ...]
    shown: tuple[CallPart, ...]
    cut: Cut | None


class Scanner:
    """`offered` is None where the tools are unknown. A `nested` scanner looks into text that must not run."""

    def __init__(
        self,
        starts: Starts,
        offered: Mapping[str, Collection[str]] | None,
        limits: Limits,
        *,
        in_reasoning: bool = False,
        events: Events | None = None,
        copies: Copies | None = None,
        nested: bool = False,
    ) -> None:
        self._source = ScanInput(starts.grammar, Envelopes(offered, limits.depth), limits, self._look_into, nested)
        self._cursor = self._source.cursor
        self._decider = Decider(Output(events), Attempts(events, limits.calls), copies or (lambda *_: None), nested)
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
        return [amended(it._replace(fault=IN_REASONING), standing=Standing.TAGGED) for it in self._look_into(reasoning)]

    def _look_into(self, text: str) -> list[CallPart]:
        return [it for it in self._scan(text, False)[0] if it.name]

    def _scan(self, text: str, from_marker: bool) -> tuple[tuple[CallPart, ...], str]:
        source, starts = self._source, self._loop.starts
        if from_marker:
            found = (starts.grammar.block_starts.pattern.search(text), compiled(AFFIXED).search(text))
            text = text[min((it.start() for it in found if it), default=len(text)) :]
        if source.is_nested or not starts.may_be_in(text):
            return (), text
        # A nested scan does not look into fences, so it gets a second try without their lines.
        for each in dict.fromkeys((text, compiled(_FENCE_LINE).sub("", text))):
            if (scanned := Scanner(starts, source.envelopes.offered, source.limits, nested=True).close(each)).calls:
                break
        return scanned.calls, scanned.content.strip()
