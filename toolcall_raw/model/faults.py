"""`Fault`: why an attempt cannot run. Any layer may find one, and the judge puts it into words."""

from __future__ import annotations

from typing import NamedTuple

from .errors import RepairError


class Fault(NamedTuple):
    """`reason` is a stable code. `position` is where in the attempt's text the excerpt should be taken."""

    reason: str
    message: str
    position: int = 0
    details: tuple[str, ...] = ()  # One for each thing that is wrong, where there may be several.

    @property
    def summary(self) -> str:
        """On one line, for a person."""
        return self.message.removesuffix(".") + (": " + "; ".join(self.details) if self.details else "")


CUT_OFF = Fault("truncated", "it was cut off before its end", -1)
TOO_DEEP = Fault("too_large", "it is nested too deeply")
REJECTED = Fault("rejected_by_server", "the server could not read it as a call to one of the tools")
STRAY_ARGUMENTS = Fault("ambiguous", "it came with no arguments, and what may be its arguments came apart from it")
TWO_VERSIONS = Fault("ambiguous", "its arguments came in several different versions or pieces; send them once, whole")


def fault_of(error: RepairError) -> Fault:
    return Fault(error.reason, error.message, error.position)


def too_long(limit: int) -> Fault:
    return Fault("too_large", f"it is longer than the limit of {limit:,} characters")
