"""The one table that says whether a call is made, doubtful or only shown."""

from __future__ import annotations

import enum

from ...model.faults import COPIED, IN_REASONING, QUOTED, UNKNOWN_FORM, UNTAGGED, Fault
from ...model.message import CallPart, Standing
from ..pieces import Evidence, amended


class Position(enum.IntEnum):
    """Where a call stands in the reply's prose."""

    ALONE = 0
    OPENS = 1
    ENDS = 2
    BETWEEN = 3

    @classmethod
    def of(cls, has_prose_before: bool, has_prose_after: bool) -> Position:
        return cls(2 * has_prose_before + has_prose_after)


class Outcome(enum.Enum):
    MADE = enum.auto()
    DOUBTFUL = enum.auto()
    SHOWN = enum.auto()
    PROSE = enum.auto()  # It is no call at all.


_M, _D, _S, _P = Outcome
# fmt: off
_TABLE: dict[Evidence, tuple[tuple[Outcome, ...], Fault]] = {
    #                          alone opens ends between  why it does not run
    Evidence.TAGS:           ((_M,   _M,   _M,  _M),     QUOTED),
    Evidence.UNKNOWN_TAGS:   ((_M,   _D,   _M,  _D),     UNTAGGED),
    Evidence.NAME_IN_TAGS:   ((_M,   _P,   _D,  _P),     UNKNOWN_FORM),
    Evidence.BARE:           ((_M,   _D,   _D,  _S),     UNTAGGED),
    Evidence.IN_LITERAL:     ((_D,   _D,   _D,  _S),     UNTAGGED),
    Evidence.LABELS:         ((_M,   _D,   _D,  _S),     UNKNOWN_FORM),
    Evidence.FOREIGN:        ((_D,   _P,   _P,  _P),     UNTAGGED),
    Evidence.SHAPE:          ((_D,   _P,   _P,  _P),     UNKNOWN_FORM),
    Evidence.BLOCK:          ((_D,   _D,   _D,  _S),     QUOTED),
    Evidence.IN_SENTENCE:    ((_D,   _S,   _S,  _S),     QUOTED),
    Evidence.UNCLEAR:        ((_D,   _D,   _D,  _D),     QUOTED),
    Evidence.DRAFT:          ((_M,   _S,   _D,  _S),     IN_REASONING),
    Evidence.IN_RESULT:      ((_M,   _M,   _M,  _M),     QUOTED),
    Evidence.SAMPLE:         ((_S,   _S,   _S,  _S),     QUOTED),
    Evidence.COPY_OF_RESULT: ((_D,   _S,   _S,  _S),     COPIED),
    Evidence.COPY_OF_PROMPT: ((_M,   _D,   _D,  _D),     COPIED),
}
# fmt: on


def outcome_of(evidence: Evidence, position: Position) -> Outcome:
    return _TABLE[evidence][0][position]


def kept_call(call: CallPart, evidence: Evidence, outcome: Outcome) -> CallPart:
    """A call whose text stays in the reply. It never runs, even where the model surely meant it."""
    fault = _TABLE[evidence][1]
    if fault in (QUOTED, IN_REASONING, COPIED) and evidence is not Evidence.IN_RESULT:
        call = call._replace(fault=fault)
    elif evidence is not Evidence.FOREIGN:
        call = call.refused(fault)
    return call if outcome is Outcome.MADE else amended(call, standing=Standing.DOUBTFUL)
