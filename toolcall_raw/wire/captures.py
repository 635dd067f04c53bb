"""Where one stream ends and the next begins, among chunks that were recorded one after another."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..model.plain import as_dict, as_list, as_text
from .codec import Shape
from .codecs import identify

_STARTS = ("message_start", "response.created")


def is_chunk(value: Any) -> bool:
    return isinstance(value, dict) and (value.get("done") is False or identify(value)[1] is Shape.CHUNK)


class _Signs(NamedTuple):
    id: str
    starts: bool  # Only a stream's first chunk is like this.
    may_start: bool
    says_more: bool
    finishes: bool


def _signs(value: Any) -> _Signs:
    chunk = as_dict(value)
    choice = as_dict(next(iter(as_list(chunk.get("choices") or chunk.get("candidates"))), None))
    delta, parts = as_dict(choice.get("delta")), as_list(as_dict(choice.get("content")).get("parts"))
    return _Signs(
        as_text(chunk.get("id") or chunk.get("responseId")),
        chunk.get("type") in _STARTS or "messageStart" in chunk,
        "role" in delta or "content" in choice,
        any(it for key, it in delta.items() if key != "role")
        or "done" in chunk
        or bool(parts and parts != [{"text": ""}]),
        bool(choice.get("finish_reason") or choice.get("finishReason") or chunk.get("done")),
    )


class Boundaries:
    """Follows one stream. Some servers give each chunk an id of its own, and some go on after a finish reason."""

    def __init__(self) -> None:
        self._id = ""
        self._steady = self._finished = self._reopened = False

    def is_trailer(self, value: Any) -> bool:
        """Whether a value that is no chunk by its shape is one here."""
        fields = as_dict(value)
        is_aside = fields.get("type") in ("ping", "error") or fields.keys() == {"error"}
        return is_aside or ("done" in fields and not self._finished)

    def starts_another(self, chunk: Any) -> bool:
        signs = _signs(chunk)
        is_same = bool(signs.id) and signs.id == self._id
        if self._finished and signs.says_more:
            return self._reopened or signs.may_start or not is_same
        return signs.starts or (self._steady and signs.may_start and bool(signs.id) and not is_same)

    def note(self, chunk: Any) -> None:
        signs = _signs(chunk)
        self._reopened |= self._finished and signs.may_start
        self._steady, self._id = bool(signs.id) and signs.id == self._id, signs.id
        self._finished |= signs.finishes
