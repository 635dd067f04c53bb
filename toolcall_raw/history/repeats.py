"""Counts how often the same call has been made running. The loop and the audit share this meaning of flooding."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from ..model.judged import Verdict, identity

MAX_REPEATS = 3


class Repeats:
    def __init__(self) -> None:
        self._streaks: dict[Hashable, int] = {}

    def count(self, turn: Iterable[Verdict]) -> list[int]:
        """For each of one turn's calls, its number in its streak. A turn without that call ends the streak."""
        earlier, self._streaks, counts = self._streaks, {}, []
        for key in map(identity, turn):
            self._streaks[key] = self._streaks.get(key, earlier.get(key, 0)) + 1
            counts.append(self._streaks[key])
        return counts
