"""Where one stream ends and the next begins, among chunks that were recorded one after another."""

from __future__ import annotations

from typing import Any

from ..values import Json
from .fields import as_dict, as_list, as_text

_STARTS = ("message_start", "response.created")


def is_chunk(value: Any) -> bool:
    chunk = as_dict(value)
    kind = as_text(chunk.get("type"))
    return (
        chunk.get("object") == "chat.completion.chunk"
        or any("delta" in as_dict(choice) for choice in as_list(chunk.get("choices")))
        or chunk.get("done") is False
        or kind.startswith(("message_", "content_block_", "response."))
    )


class Boundaries:
    """Follows one stream."""

    def __init__(self) -> None:
        self._id = ""
        self._fed = self._steady = self._finished = self._reopened = False

    def is_trailer(self, value: Any) -> bool:
        """Whether a value that is no chunk by its shape is one here."""
        fields = as_dict(value)
        if fields.get("type") in ("ping", "error") or fields.keys() == {"error"} or fields.get("choices") == []:
            return True
        return "done" in fields and not self._finished

    def starts_another(self, chunk: Json) -> bool:
        choice = as_dict(next(iter(as_list(chunk.get("choices") or chunk.get("candidates"))), None))
        delta, own = as_dict(choice.get("delta")), as_text(chunk.get("id") or chunk.get("responseId"))
        says = any(value for key, value in delta.items() if key != "role") or "done" in chunk or "content" in choice
        self._reopened |= self._finished and "role" in delta
        if self._fed and chunk.get("type") in _STARTS:
            return True
        if self._finished and says and (self._reopened or not own or own != self._id):
            return True
        if self._steady and own and own != self._id and ("role" in delta or "content" in choice):
            return True
        self._steady, self._id, self._fed = bool(own) and own == self._id, own, True
        self._finished |= bool(choice.get("finish_reason") or choice.get("finishReason") or chunk.get("done"))
        return False
