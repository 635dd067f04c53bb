"""The calls that the scanner has found, in the model's order."""

from __future__ import annotations

import bisect
from collections.abc import Iterable

from ...model.events import CallStarted
from ...model.faults import IN_REASONING, NO_START, Fault
from ...model.message import CallPart, Standing
from ...model.values import Repair
from ..pieces import amended, refused, repaired
from .output import Events

_LOST_TRACK = Fault(
    "ambiguous", "a parameter's tag or quote stands outside the call; open and close each one exactly once"
)


class Attempts:
    """It takes one call more than the limit `most`, for the judge to report."""

    def __init__(self, events: Events | None, most: int) -> None:
        self._events = events
        self._offsets: list[int] = []  # Of each call, in the prose.
        self._announced = 0
        self._started: CallStarted | None = None
        self._drafts = 0  # How many of the first calls stood before a closing tag of reasoning that nothing opened.
        self._drafts_are_sure = False
        self.most = most
        self.has_loose_tags = False  # A parameter's markup stands outside any call.
        self.calls: list[CallPart] = []
        self.shown: list[CallPart] = []

    def announce(self, name: str) -> None:
        """An id that the model wrote is not told, since the call may yet get one that says how it stood."""
        if self._events and self._announced <= self.most:
            self._started = self._events.start_call(name)
        self._announced += 1

    @property
    def open_call(self) -> CallStarted | None:
        """The call that has been announced, and is still being read."""
        return self._started if self._announced > len(self.calls) else None

    def put_aside(self) -> int:
        """The calls that are being read stay in the text for now. Returns how many of them were announced."""
        announced, self._announced = self._announced - len(self.calls), len(self.calls)
        return announced

    def add(self, calls: Iterable[CallPart], offset: int, announced: int = 0) -> None:
        self._announced += announced
        for call in calls:
            if len(self.calls) <= self.most:
                place = bisect.bisect_right(self._offsets, offset)
                self._offsets.insert(place, offset)
                self.calls.insert(place, call)
                if self._announced < len(self.calls):
                    self.announce(call.name)

    def repair_last(self, repairs: list[Repair]) -> None:
        if repairs and self.calls:
            self.calls[-1] = repaired(self.calls[-1], *repairs)

    def mark_as_drafts(self, are_sure: bool) -> None:
        """Either the prompt opened the reasoning and the calls so far are drafts, or they are real. We cannot tell."""
        self.calls[self._drafts :] = [call._replace(fault=IN_REASONING) for call in self.calls[self._drafts :]]
        self._offsets = [-1] * len(self.calls)
        self._drafts, self._drafts_are_sure = len(self.calls), are_sure

    def final(self, content: str) -> tuple[CallPart, ...]:
        """The calls, without the drafts that were sent again. A draft before an answer is doubtful."""
        if self.has_loose_tags:  # Once the edges of one call are in doubt, so are those of all.
            self.add([] if self.calls else [refused(NO_START, content)], 0)
            self.calls = [call.refused(_LOST_TRACK) for call in self.calls]
        drafts, later = self.calls[: self._drafts], self.calls[self._drafts :]
        if drafts and later:
            sent_again = {(call.name, call.source) for call in later}
            drafts = [it for it in drafts if not self._drafts_are_sure and (it.name, it.source) not in sent_again]
        return tuple(
            amended(it, standing=Standing.DOUBTFUL) if it.fault is IN_REASONING and content.strip() else it
            for it in (*drafts, *later)
        )
