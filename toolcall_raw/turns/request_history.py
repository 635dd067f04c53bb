"""`RequestHistory`: the messages of a request, and what they say about the calls in its response.

`parse`, the loop and the gateway all ask the same things of a history. Was this call copied? Has this `once` call been
made? Could the model see its last call? They are answered here, and nothing is read until it is asked for.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from ..execution.once import OnceKey, answer_to_repeat
from ..model.jsondata import as_dict
from ..model.message import identity
from ..model.values import Call, Result
from ..scan.writing import mark_of
from ..wire.codec import Codec
from ..wire.langchain import as_plain
from .copies import CopyFinder
from .pairing import History, StoredCall, succeeded
from .parser import ParsedOutput, Parser


class RequestHistory:
    """With `before`, the messages go on from those: they are a turn of the model with its replies, and no user wrote
    one.

    So a loop reads each message once.
    """

    def __init__(
        self, messages: Iterable[Any], parser: Parser, before: RequestHistory | None = None, codec: Codec | None = None
    ) -> None:
        self.copies: CopyFinder = parser.copy_finder(messages, before.copies if before else None)
        self._parser = parser
        self._before = before
        self._codec = codec

    def repeats_in(self, parsed: ParsedOutput) -> dict[str, Result]:
        """By id, the answer to each call in the response that repeats an earlier one to a `once` tool."""
        calls = [it.verdict for it in parsed.checked if isinstance(it.verdict, Call)]
        keys = [(call, key) for call in calls if (key := self._once_key(call))]
        # Newest first, so that a call's first result stays. A dict of the keys would compare each with all the others.
        earlier = ((call, result) for call, key in keys for done, result in self.done() if done == key)
        return {call.id: answer_to_repeat(call, result) for call, result in earlier}

    def done(self) -> Iterator[tuple[OnceKey, Result]]:
        """Each call to a `once` tool that has succeeded, or may have, since the user last wrote. Newest first."""
        return (it for piece in self._pieces() for it in reversed(piece._done))

    def just_succeeded(self) -> list[Call]:
        """The calls of the model's last turn that have succeeded."""
        return [call for stored, call in self._succeeded if stored.turn is self._history.turns[-1]]

    def dialect_of_hidden_repeat(self, parsed: ParsedOutput) -> str | None:
        """The turn's dialect, if it repeats a call that has succeeded, and that the template has hidden from the model.

        Such a turn must not run, and the model is asked again with the history in that dialect. `for_model` prevents
        this, but only once an id proves that the server parses no calls. The first call may have been untagged or
        broken, and Ollama's Python SDK drops all ids.
        """
        for each in parsed.checked if parsed.message.is_from_server else ():
            if each.part.text_form and isinstance(each.verdict, Call):
                key = identity(each.verdict)
                if any(key in it._native_calls for it in self._pieces()):
                    return None if any(it._has_parsed_call for it in self._pieces()) else each.part.text_form.dialect
        return None

    def _pieces(self) -> Iterator[RequestHistory]:
        """This stretch of the history and those before it, newest first."""
        piece: RequestHistory | None = self
        while piece:
            yield piece
            piece = piece._before

    def _once_key(self, call: Call) -> OnceKey | None:
        offered = (self._parser.offered or {}).get(call.name)
        return OnceKey(call, offered.tool) if offered and offered.tool.once else None

    @functools.cached_property
    def _history(self) -> History:
        given = (as_dict(as_plain(it)) for it in self.copies.messages)  # Gemini's SDK takes bare strings too.
        return History(given, self._parser.with_our_tags, codec=self._codec)

    @functools.cached_property
    def _succeeded(self) -> list[tuple[StoredCall, Call]]:
        return [(call, it) for call in succeeded(self._history) for it in call.verdicts if isinstance(it, Call)]

    @functools.cached_property
    def _done(self) -> list[tuple[OnceKey, Result]]:
        keys = ((self._once_key(call), stored.reply) for stored, call in self._succeeded)
        return [(key, Result(entry.text)) for key, entry in keys if key and entry]

    @functools.cached_property
    def _native_calls(self) -> set[Hashable]:
        return {identity(call) for stored, call in self._succeeded if not stored.turn.in_text}

    @functools.cached_property
    def _has_parsed_call(self) -> bool:
        """Whether the server has parsed a call itself, so that its template shows them."""
        return not all(mark_of(call.id) for call in self._history.calls if call.id)
