"""What the judge says of one call."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable
from typing import Any, NamedTuple

from .faults import Fault
from .message import CallPart
from .plain import fingerprint
from .values import Call, InvalidCall

Verdict = Call | InvalidCall


class Judged(NamedTuple):
    verdict: Verdict
    part: CallPart
    place: int  # Of the part, among the calls that were judged. `{…}{…}` gives several verdicts one place.
    fault: Fault | None = None
    echo_arguments: Any = None  # What goes back, if not `verdict.raw`. Never `Call.args`, which the app may change.

    def with_id(self, call_id: str) -> Judged:
        return self._replace(verdict=dataclasses.replace(self.verdict, id=call_id))


def identity(call: Verdict) -> Hashable:
    """Equal for two calls that do the same."""
    return call.name, fingerprint(call.args) if isinstance(call, Call) else call.raw
