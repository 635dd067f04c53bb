"""Counts how often the same call has been made running. The loop and the audit share this meaning of flooding."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from .plain import fingerprint
from .values import Call, InvalidCall

MAX_REPEATS = 3


def identity(call: Call | InvalidCall) -> Hashable:
    return call.name, fingerprint(call.args) if isinstance(call, Call) else call.raw


class Repeats:
    def __init__(self) -> None:
        self._streaks: dict[Hashable, int] = {}

    def count(self, turn: Iterable[Call | InvalidCall]) -> list[int]:
        """For each of one turn's calls, its number in its streak. A turn without that call ends the streak."""
        earlier, self._streaks, counts = self._streaks, {}, []
        for key in map(identity, turn):
            self._streaks[key] = self._streaks.get(key, earlier.get(key, 0)) + 1
            counts.append(self._streaks[key])
        return counts
