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
    parameters: tuple[str, ...] = ()  # Those that do not fit the schema.
    of_syntax: bool = False  # Nothing is wrong but that its text has no certain reading.

    def before(self, later: Fault) -> Fault:
        """Of two faults, the first stands."""
        return self._replace(of_syntax=False) if self.of_syntax and not later.of_syntax else self

    @property
    def summary(self) -> str:
        """On one line, for a person."""
        return self.message.removesuffix(".") + (": " + "; ".join(self.details) if self.details else "")


NOT_RUN = r"Error: (?:a tool call|the call to .{1,81}?) was not run: "  # How each of our error replies begins.
IN_THIS_FORM = "Send it again in this form, with your values in place of …:"

CUT_OFF = Fault("truncated", "it was cut off before its end", -1)
TOO_DEEP = Fault("too_large", "it is nested too deeply")
TOO_SLOW = Fault("too_large", "a value takes too long to check against its pattern, so it most likely does not match")
REJECTED = Fault("rejected_by_server", "the server could not read it as a call to one of the tools")
COPIED = Fault("copied", "it stands word for word in an earlier message, so it may be only a quotation")
MADE_UP = Fault(
    "after_invented_turn", "it follows a result or a user's reply that you wrote yourself, and that is not real"
)
QUOTED = Fault(
    "quoted", "it is quoted, fenced or indented, like an example. To make the call, write it on a plain line"
)
UNTAGGED = Fault("untagged", "it stands among other text, like an example. To make the call, write it and nothing else")
IN_REASONING = Fault(
    "in_reasoning", "it was written inside your reasoning. To make the call, write it after the reasoning"
)
UNKNOWN_FORM = Fault("malformed", "it is not written in a form that can be read")
NO_START = Fault("malformed", "its start tag is missing")
STRAY_ARGUMENTS = Fault("ambiguous", "its arguments came apart from it; put them inside the call")
TWO_VERSIONS = Fault("ambiguous", "its arguments came in several different versions or pieces; send them once, whole")


def fault_of(error: RepairError) -> Fault:
    return Fault(error.reason, error.message, error.position, of_syntax=True)


def too_long(limit: int) -> Fault:
    return Fault("too_large", f"it is longer than the limit of {limit:,} characters")
