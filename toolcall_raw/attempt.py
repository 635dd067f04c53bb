"""What wire formats and the text scanner hand to the judge: a call as it was written, not yet checked."""

from __future__ import annotations

from typing import Any, NamedTuple

from .errors import RepairError
from .plain import to_json
from .values import Json, Repair


class Fault(NamedTuple):
    """Why an attempt cannot run. `position` is where in its raw text the excerpt should be taken."""

    reason: str
    message: str
    position: int = 0


CUT_OFF = Fault("truncated", "it was cut off before its end", -1)
TOO_DEEP = Fault("too_large", "it is nested too deeply")
_NOT_JSON = Fault("malformed", "its arguments hold a value that JSON cannot carry")


class Attempt:
    """The defaults live on the class, so that the usual attempt costs four assignments."""

    raw: str | None = None  # The source text, where that is not `arguments` itself.
    fault: Fault | None = None
    repairs: tuple[Repair, ...] = ()
    dialect: str | None = None  # Set on attempts that were found in text.
    decoded = False  # `arguments` is our own decoded copy, within the limits.
    custom = False  # `arguments` is a custom tool's free text.
    beside: Json | None = None  # Keys that stood next to the name and the arguments.
    untyped: frozenset[str] = frozenset()  # Parameters written as raw text, which only the schema can type.
    has_parameters = False  # Written as tagged parameters.
    holds_tag = False  # A raw value holds one of its dialect's tags, so it may have swallowed a parameter.
    readable: Json | None = None  # Set by the judge: the arguments of an invalid call, if they could be read.

    def __init__(self, name: str, arguments: Any, id: str = "", slot: int | None = None) -> None:
        self.name = name
        self.arguments = arguments
        self.id = id
        self.slot = slot  # The call's place in its wire message.

    def refuse(self, fault: Fault) -> Attempt:
        """Mark the attempt as invalid. The first fault found stands."""
        self.fault = self.fault or fault
        return self


def source_of(attempt: Attempt) -> str:
    """The attempt as the model wrote it, as far as we can know."""
    if attempt.raw is None:
        if attempt.arguments is None or isinstance(attempt.arguments, str):
            return attempt.arguments or ""
        try:
            attempt.raw = to_json(attempt.arguments)
        except RecursionError:
            attempt.raw = ""
            attempt.refuse(TOO_DEEP)
        except (TypeError, ValueError):
            attempt.raw = ""
            attempt.refuse(_NOT_JSON)
    return attempt.raw


def refused(fault: Fault, raw: str, name: str = "") -> Attempt:
    """An attempt of which nothing but the text is known."""
    attempt = Attempt(name, None)
    attempt.raw = raw
    return attempt.refuse(fault)


def fault_of(error: RepairError) -> Fault:
    return Fault(error.reason, error.message, error.position)


def too_long(limit: int) -> Fault:
    return Fault("too_large", f"it is longer than the limit of {limit:,} characters")
