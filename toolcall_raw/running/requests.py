"""`Requests`: a run's history as each round sends it. A round reads only the messages that the last one added."""

from __future__ import annotations

from typing import Any

from ..history.as_text import AsText
from ..model.plain import as_dict, copied
from ..turns.earlier import Earlier
from ..turns.reader import Reader
from ..wire.codec import Codec
from ..wire.stored import read_history


class Requests:
    def __init__(self, reader: Reader, codec: Codec) -> None:
        self._reader = reader
        self._codec = codec
        self._start_again()

    def _start_again(self) -> None:
        self._known: list[Any] = []
        self._sent: list[Any] = []
        self._as_text = AsText()
        self.earlier = Earlier([], self._reader)

    def catch_up(self, messages: list[Any]) -> None:
        """Unless the history has only gained a turn of the model and what answers that, all of it is read again."""
        new = messages[len(self._known) :]
        sent = list(map(self._codec.as_sent, new))
        stored = read_history(map(as_dict, sent))  # Gemini's SDK takes bare strings too.
        is_next_turn = not new or stored.messages[0].role == "assistant"
        if self._known and not (is_next_turn and messages[: len(self._known)] == self._known):
            self._start_again()
            self.catch_up(messages)
        elif new:
            self._known += new
            self._sent += sent
            self._as_text.add(sent, stored)
            self.earlier = Earlier(new, self._reader, self.earlier)

    def messages(self, may_be_text: bool, dialect: str | None) -> tuple[list[Any], bool]:
        """A copy that `chat` may keep or change, and whether its calls were written as text."""
        written = self._as_text.written(dialect) if may_be_text else None
        return copied(written or self._sent), written is not None
