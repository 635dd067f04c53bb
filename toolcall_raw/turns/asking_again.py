"""What the loop and the gateway do with a turn that may be an answer, though something in it looks like a call."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable

from ..model.message import Demands, Fault, Judged, Standing
from ..model.values import Call, InvalidCall
from ..repair.strict import NOT_STRICT, decode_strict
from .parser import Reader, Reading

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


# Holds a turn to what its request demands, so that no call of our making is one that the request rules out.


_ONE_AT_A_TIME = Fault("ruled_out", "only one call may be made at a time")


def within(demands: Demands, reading: Reading, reader: Reader, is_ours: Callable[[Judged], bool] = bool) -> Reading:
    """`is_ours` says whether we would be making the call. One that the server made as it stands is left alone."""
    if demands == Demands() or not reading.judged:
        return reading
    if demands.json_answer and _is_json_answer(reading, reader):
        return as_answer(reading)
    several = demands.one_call and sum(isinstance(it.verdict, Call) for it in reading.judged) > 1
    judged = []
    for each in reading.judged:
        if fault := is_ours(each) and _ruled_out(demands, each, several, reader):
            each = reader.judge_again(each, each.part._replace(fault=fault))
        elif demands.needs_call and is_doubtful(each) and (written := each.part.written):
            each = reader.judge_again(each, each.part._replace(written=written._replace(standing=Standing.WHOLE_REPLY)))
        judged.append(each)
    if all(it.part.written and it.fault and it.fault.reason == "ruled_out" for it in judged):
        judged = list(map(_doubted, judged))  # Without us it was only text, and so it may stay.
    return reading._replace(judged=judged)


def _is_json_answer(reading: Reading, reader: Reader) -> bool:
    standings = {it.part.standing for it in reading.judged}
    if standings <= {Standing.WHOLE_REPLY, Standing.DOUBTFUL}:
        return all(it.verdict.raw.lstrip().startswith(("{", "[")) or is_doubtful(it) for it in reading.judged)
    return None not in standings and decode_strict(reading.message.text, reader.limits.depth) is not NOT_STRICT


def _ruled_out(demands: Demands, judged: Judged, several: bool, reader: Reader) -> Fault | None:
    name, allowed = judged.verdict.name, demands.allowed
    if allowed is not None and name in (reader.offered or ()) and name not in allowed:
        return Fault("ruled_out", f"the only tools that may be called now are: {', '.join(sorted(allowed)) or 'none'}")
    return _ONE_AT_A_TIME if several and isinstance(judged.verdict, Call) else None


def _doubted(judged: Judged) -> Judged:
    assert isinstance(judged.verdict, InvalidCall)
    return judged._replace(verdict=dataclasses.replace(judged.verdict, doubtful=True))
