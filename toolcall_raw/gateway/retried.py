"""`RetriedIds`: which stored response holds the turn that a client got under another id.

A Responses stream that has begun cannot change its id, or the SDK raises. If we then ask again, the client has the
first try's id and the last try's calls, and would send their results to a response that does not hold them.
"""

from __future__ import annotations

import collections
import threading

from ..model.plain import as_text
from ..model.values import Json

_MOST_KEPT = 10_000


class RetriedIds:
    def __init__(self) -> None:
        self._last_of = collections.OrderedDict[str, str]()
        self._lock = threading.Lock()

    def add(self, first: str, last: str) -> None:
        with self._lock:
            self._last_of[first] = last
            if len(self._last_of) > _MOST_KEPT:
                self._last_of.popitem(last=False)

    def redirected(self, request: Json) -> Json | None:
        """The request with the last try's id, if it goes on from such a stream."""
        last = self._last_of.get(as_text(request.get("previous_response_id")))
        return request | {"previous_response_id": last} if last else None
