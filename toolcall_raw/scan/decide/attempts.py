"""The calls that the scanner has found, in the model's order."""

from __future__ import annotations

import bisect
from collections.abc import Iterable

from ...model.faults import IN_REASONING, Fault
from ...model.message import CallPart
from .output import Events


class Attempts:
    """It takes one call more than the limit `most`, for the judge to report."""

    def __init__(self, events: Events | None, most: int) -> None:
        self._events = events
        self._offsets: list[int] = []  # Of each call, in the prose.
        self._announced = 0
        self._drafts = 0  # How many of the first calls stood before a closing tag of reasoning that nothing opened.
        self._drafts_are_sure = False
        self.most = most
        self.calls: list[CallPart] = []
        self.shown: list[CallPart] = []

    @property
    def last(self) -> CallPart | None:
        return self.calls[-1] if self.calls else None

    def announce(self, name: str, call_id: str) -> None:
        if self._events and self._announced <= self.most:
            self._events.start_call(name, call_id)
        self._announced += 1

    def add(self, calls: Iterable[CallPart], offset: int) -> None:
        for call in calls:
            if len(self.calls) <= self.most:
                place = bisect.bisect_right(self._offsets, offset)
                self._offsets.insert(place, offset)
                self.calls.insert(place, call)
                if self._announced < len(self.calls):
                    self.announce(call.name, call.id)

    def show(self, calls: Iterable[CallPart]) -> None:
        self.shown = [*self.shown, *calls][: self.most]

    def refuse_all(self, fault: Fault) -> None:
        self.calls = [call.refused(fault) for call in self.calls]

    def mark_as_drafts(self, are_sure: bool) -> None:
        """Either the prompt opened the reasoning and the calls so far are drafts, or they are real. We cannot tell."""
        self.calls[self._drafts :] = [call._replace(fault=IN_REASONING) for call in self.calls[self._drafts :]]
        self._offsets = [-1] * len(self.calls)
        self._drafts, self._drafts_are_sure = len(self.calls), are_sure

    def without_repeated_drafts(self) -> list[CallPart]:
        drafts, later = self.calls[: self._drafts], self.calls[self._drafts :]
        if not drafts or (later and self._drafts_are_sure):
            return later
        sent_again = {(call.name, call.source) for call in later}
        return [draft for draft in drafts if (draft.name, draft.source) not in sent_again] + later
