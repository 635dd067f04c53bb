"""What the loop and the gateway do with a turn that may be an answer, though something in it looks like a call."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ..model.judged import Judged
from ..model.message import Standing
from ..model.values import Call, InvalidCall
from .reader import Reader, Reading

_OUT_OF_PLACE = ("quoted", "untagged", "in_reasoning", "in_result", "after_invented_turn")


class Doubt:
    """The model is asked once about a doubtful turn. Unless it then makes a valid call, that turn is the answer."""

    def __init__(self) -> None:
        self.open: Reading | None = None  # The turn that the model is being asked about.

    def settle(self, reading: Reading | None, may_ask: bool) -> Reading | None:
        """Take the next turn, if one came. Returns a doubtful one, this or the last, that is now the answer."""
        asked, self.open = self.open, None
        judged = reading.judged if reading else []
        if any(isinstance(it.verdict, Call) for it in judged):
            return None
        if asked is None and judged and all(map(is_doubtful, judged)):
            asked, self.open = (None, reading) if may_ask else (reading, None)
        return asked and as_answer(asked)


def is_doubtful(judged: Judged) -> bool:
    return isinstance(judged.verdict, InvalidCall) and judged.verdict.doubtful


def is_surely_meant(judged: Judged) -> bool:
    """Whether the model may be held to making this call."""
    is_out_of_place = judged.fault is not None and judged.fault.reason in _OUT_OF_PLACE
    return judged.part.standing in (None, Standing.TAGGED, Standing.WHOLE_REPLY) and not is_out_of_place


def as_answer(reading: Reading) -> Reading:
    return reading._replace(judged=[], rewritten=False, cut=None)


def unless_repeated(reading: Reading, reader: Reader, done: Callable[[], Iterable[Call]]) -> Reading:
    """A finished call that the model repeats as its own result is an answer. An error would make it call again."""
    return as_answer(reading) if reader.only_repeats(reading, done) else reading
