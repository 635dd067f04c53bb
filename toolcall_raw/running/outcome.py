"""What a run gives back."""

from dataclasses import dataclass
from typing import Any, Literal

from ..model.errors import ToolcallError
from ..model.public import public
from ..model.values import Call, Result, Usage
from ..turns.turn import Turn

StopReason = Literal["answered", "paused", "max_rounds", "flooding", "truncated", "refused", "stopped", "error"]


@public
@dataclass(frozen=True)
class Run:
    """`messages` is the whole history, fit to be sent again, or resumed if it paused.

    `stop_reason` is "error" only in a `RunError`, and "stopped" for a run that has not come to its end."""

    content: str
    messages: list[Any]
    turns: list[Turn]
    results: list[dict[str, Result]]
    usage: Usage
    stop_reason: StopReason
    pending: tuple[Call, ...] = ()  # The valid calls of the turn at which it paused.
    answer: Any = None  # What the `until` tool gave.


@public
class RunError(ToolcallError):
    """`chat`, its stream or the recording failed. `run` holds the history so far, and `cause` the exception."""

    _what = ""

    def __init__(self, cause: BaseException, run: Run, what: str = "") -> None:
        super().__init__(cause, run)
        self._what = what
        self.cause = cause
        self.run = run

    def __str__(self) -> str:
        what = self._what or f"chat failed in round {len(self.run.turns) + 1}"
        return f"{what}: {type(self.cause).__name__}: {self.cause}"
