"""Knows a call that the model has only copied from a tool's result, such as a web page."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..model.errors import UsageError
from ..model.faults import NOT_RUN
from ..model.message import Message, Reply
from ..model.plain import dump_model, pair_surrogates
from ..wire import text
from ..wire.stored import as_one_output, read_history

_ESCAPE = re.compile(r"\\+(?:[nrt]|u([0-9a-fA-F]{4}))?")


class Results:
    """The results in a request's messages. They are read only once a call turns up in the reply's text.

    `has_invalid_call` says whether a stored turn holds a call that we would answer with an error.
    """

    def __init__(self, history: Iterable[Any], has_invalid_call: Callable[[Message], bool]) -> None:
        if isinstance(history, (str, bytes, dict)) or not isinstance(history, Iterable):
            raise UsageError(f"history takes a list of messages, not a {type(history).__name__}")
        self._history = list(history)
        self._has_invalid_call = has_invalid_call
        self._words: str | None = None

    def hold(self, written: str) -> bool:
        """Whether one of them holds this, word for word."""
        if self._words is None:
            self._words = " ".join(map(_bare, self._texts()))
        return _bare(written) in self._words

    def _texts(self) -> Iterator[str]:
        """Our own error replies quote the model and show it a right call, so they do not count."""
        given = [it for it in map(dump_model, self._history) if isinstance(it, dict)]
        stored, turn, is_answered = read_history(given, mixed=True), list[Message](), True
        for message in stored.messages:
            if message.role == "assistant":
                turn, is_answered = [message] if is_answered else [*turn, message], False
                continue
            is_answered = True
            results = [part.text for part in message.parts if isinstance(part, Reply)]
            results += [text.rearmed(it) for it, _ in text.results_in(message.text) if message.role == "user"]
            ours = [it for it in results if turn and re.match(NOT_RUN, it)]
            is_refused = ours and self._has_invalid_call(as_one_output(turn, stored.codec, None))
            yield from (it for it in results if not (is_refused and re.match(NOT_RUN, it)))


def _bare(written: str) -> str:
    """Without white space and JSON's escapes, since a result is often sent as JSON and a model lays text out anew."""
    return pair_surrogates("".join(_ESCAPE.sub(lambda it: chr(int(it[1], 16)) if it[1] else "", written).split()))
