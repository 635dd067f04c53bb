"""`RepeatCounter`: counts how often a model makes the same call while nothing changes, which we call flooding.

The loop stops a flood and `check` reports one. They share this class, so that they mean the same by it.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

MAX_REPEATS = 3


class RepeatCounter:
    """A streak is one call made again and again, with the same result each time, and no different call between.

    So polling whose result changes is none, and nor is running the tests after each edit.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._call: Hashable = None
        self._result: object = None
        self._length = 0

    def count(self, calls: Sequence[Hashable]) -> list[int]:
        """Numbers each of a turn's calls within its streak: a fourth `status()` in a row gets 4.

        Their own results are not known yet, and are taken to be all the same.
        """
        counts, last, length = [], self._call, self._length
        for call in calls:
            last, length = call, length + 1 if call == last else 1
            counts.append(length)
        return counts

    def add(self, calls: Sequence[Hashable], results: Sequence[object]) -> None:
        """Take that turn's results. Past the limit they no longer count, since the loop answers with a notice."""
        self._length = self._length if calls else 0
        for call, result in zip(calls, results, strict=True):
            goes_on = call == self._call and (self._length >= self._most or result == self._result)
            self._call, self._result, self._length = call, result, self._length + 1 if goes_on else 1
