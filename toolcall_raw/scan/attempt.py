"""A call that the scanner is still reading. Later text can yet refuse it, so it is frozen only as the scan ends."""

from __future__ import annotations

from typing import Any

from ..model.faults import Fault
from ..model.message import CallPart, Standing, Written
from ..model.values import Json, Repair


class Attempt:
    """The fields are those of `CallPart` and `Written`."""

    raw: str | None = None
    fault: Fault | None = None
    repairs: tuple[Repair, ...] = ()
    dialect = ""
    decoded = False
    beside: Json | None = None
    untyped: frozenset[str] = frozenset()
    holds_tag = False
    standing = Standing.TAGGED
    has_parameters = False  # Written as tagged parameters.

    def __init__(self, name: str, arguments: Any) -> None:
        self.name = name
        self.arguments = arguments
        self.id = ""

    def refuse(self, fault: Fault) -> Attempt:
        """Mark the attempt as invalid. The first fault found stands."""
        self.fault = self.fault.before(fault) if self.fault else fault
        return self

    def doubt(self, fault: Fault) -> Attempt:
        """Refuse it as something that may be a part of the answer."""
        self.standing = Standing.DOUBTFUL
        return self.refuse(fault)

    def as_part(self) -> CallPart:
        written = Written(
            self.dialect, self.raw, self.repairs, self.decoded, self.beside, self.untyped, self.holds_tag, self.standing
        )
        return CallPart(self.name, self.arguments, self.id, fault=self.fault, aside=True, written=written)


def refused(fault: Fault, raw: str, name: str = "") -> Attempt:
    """An attempt of which nothing but the text is known."""
    attempt = Attempt(name, None)
    attempt.raw = raw
    return attempt.refuse(fault)
