"""Exceptions. They are for the caller's mistakes: what a model gets wrong becomes an `InvalidCall` instead."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .running.loop import Run


class ToolcallError(Exception):
    """The base of every exception that this package raises."""


class SchemaError(ToolcallError, ValueError):
    """A tool's definition cannot be used, or cannot be written for the API asked for."""


class UsageError(ToolcallError, ValueError):
    """An argument has a value that the function does not take."""


class ResponseError(ToolcallError, ValueError):
    """What was passed as a model's output is an API error body, or has no known shape."""


class PairingError(ToolcallError, ValueError):
    """The results do not match the turn's calls one for one."""


class RepairError(ToolcallError, ValueError):
    """The text has no certain reading. `reason` is a stable code, and `position` an index into the text."""

    def __init__(self, reason: str, message: str, position: int = 0) -> None:
        super().__init__(reason, message, position)
        self.reason = reason
        self.message = message
        self.position = position

    def __str__(self) -> str:
        return f"{self.reason} at character {self.position}: {self.message}"


class RunError(ToolcallError):
    """`chat` or its stream failed. `run` holds the history so far, and `cause` the exception."""

    def __init__(self, cause: BaseException, run: Run) -> None:
        super().__init__(cause, run)
        self.cause = cause
        self.run = run

    def __str__(self) -> str:
        return f"chat failed in round {len(self.run.turns) + 1}: {type(self.cause).__name__}: {self.cause}"
