"""Exceptions. They are for the caller's mistakes: what a model gets wrong becomes an `InvalidCall` instead."""

from .public import public


@public
class ToolcallError(Exception):
    """The base of every exception that this package raises."""


@public
class SchemaError(ToolcallError, ValueError):
    """A tool's definition cannot be used, or cannot be written for the API asked for."""


@public
class UsageError(ToolcallError, ValueError):
    """An argument has a value that the function does not take."""


@public
class ResponseError(ToolcallError, ValueError):
    """What was passed as a model's output is an API error body, or has no known shape."""


@public
class PairingError(ToolcallError, ValueError):
    """The results do not match the turn's calls one for one."""


@public
class RepairError(ToolcallError, ValueError):
    """The text has no certain reading. `reason` is a stable code, and `position` an index into the text."""

    def __init__(self, reason: str, message: str, position: int = 0) -> None:
        super().__init__(reason, message, position)
        self.reason = reason
        self.message = message
        self.position = position

    def __str__(self) -> str:
        return f"{self.reason} at character {self.position}: {self.message}"
