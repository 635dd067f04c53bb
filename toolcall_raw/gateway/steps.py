"""The steps that the gateway's core yields, and that its driver carries out.

The core is a generator, and never touches a socket or a file. So it is written once, for sync and async clients.
"""

from __future__ import annotations

import enum
from collections.abc import Generator
from typing import Any, NamedTuple, TypeVar

from ..model.values import Json

Headers = list[tuple[bytes, bytes]]
_T = TypeVar("_T")


class Step(enum.Enum):
    READ = enum.auto()  # The driver answers with the upstream's next bytes, and with none at their end.
    HEAVY = enum.auto()  # The work up to the next step may take long, so it must not be done on an event loop.


class Send(NamedTuple):
    """Send this body, or the client's own. The driver answers with the status and the headers."""

    body: bytes | None


class PassOn(NamedTuple):
    """Send this body, or the client's own, and give the client the answer with no more of our help."""

    body: bytes | None


class Begin(NamedTuple):
    """Begin the client's response. `bytes` follow."""

    status: int
    headers: Headers


class WriteRecord(NamedTuple):
    lines: list[Json]


# An error in sending or reading is thrown into the generator.
Steps = Generator[Step | Send | PassOn | Begin | WriteRecord | bytes, Any, _T]
