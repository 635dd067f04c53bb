"""What a run gives back."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ..model.errors import ToolcallError
from ..model.public import public
from ..model.values import Call, Json, Result, Usage
from ..turns.turn import Turn

StopReason = Literal["answered", "paused", "max_rounds", "flooding", "truncated", "refused", "error"]


@public
@dataclass(frozen=True)
class ToolResult(Result):
    """A `Result` with its call, as `on_event` sees it."""

    call: Call = field(kw_only=True)


@public
@dataclass(frozen=True)
class Run:
    """`messages` is the whole history, fit to be sent again, or resumed if it paused.

    `stop_reason` is "error" only in a `RunError`."""

    content: str
    messages: list[Json]
    turns: list[Turn]
    results: list[dict[str, Result]]
    usage: Usage
    stop_reason: StopReason
    pending: tuple[Call, ...] = ()  # The valid calls of the turn at which it paused.
    answer: Any = None  # What the `until` tool gave.


@public
class RunError(ToolcallError):
    """`chat` or its stream failed. `run` holds the history so far, and `cause` the exception."""

    def __init__(self, cause: BaseException, run: Run) -> None:
        super().__init__(cause, run)
        self.cause = cause
        self.run = run

    def __str__(self) -> str:
        return f"chat failed in round {len(self.run.turns) + 1}: {type(self.cause).__name__}: {self.cause}"
