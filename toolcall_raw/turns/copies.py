"""Knows a call that the model has only copied: from a tool's result, the user's message or the system prompt."""

from __future__ import annotations

import functools
import html
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from ..model.errors import UsageError
from ..model.faults import NOT_RUN
from ..model.message import Message, Reply
from ..model.names import resolve_name
from ..model.plain import dump_model, pair_surrogates
from ..scan.pieces import Evidence
from ..wire import text
from ..wire.stored import as_one_output, read_history

_ESCAPE = re.compile(r"\\+(?:(n)|[rt]|u([0-9a-fA-F]{4}))?")
# A whole entity, however often escaped. `html.unescape` alone also reads "&copy=1", and fails on very long numbers.
_ENTITY = re.compile(r"&(?:amp;)*(#?\w{1,32};)")
_BETWEEN_MESSAGES = "\n\0\n"  # No call can run on from one message into the next.


class _Text:
    """Text without its white space and escapes. A result is often sent as JSON, and a model lays text out anew."""

    def __init__(self, written: str) -> None:
        plain = _ESCAPE.sub(lambda it: chr(int(it[2], 16)) if it[2] else "\n" * bool(it[1]), written)
        self._plain = pair_surrogates(_ENTITY.sub(lambda it: html.unescape(f"&{it[1]}"), plain))
        self.joined = "".join(self._plain.split())

    @functools.cached_property
    def lines(self) -> list[str]:
        return ["".join(line.split()) for line in self._plain.strip().split("\n")]

    def holds(self, call: _Text) -> bool:
        """Whether the call's lines stand here in a row. Any marks may come before each, such as "12:" or "+"."""
        if call.joined in self.joined:
            return True
        if len(call.lines) == 1 or max(call.lines, key=len) not in self.joined:
            return False
        lines, wanted = self.lines, call.lines
        starts = range(len(lines) - len(wanted) + 1)
        return any(all(it in lines[start + step] for step, it in enumerate(wanted)) for start in starts)


class _Sources(NamedTuple):
    results: _Text
    prompts: _Text  # What the user and the system prompt say.
    last_turn: _Text  # What the model said in its last turn that got a reply.
    refused: set[str]  # The tools for which that turn got an error.


class EarlierText:
    """What the request's messages say. They are read only once a call turns up in the reply's text.

    `has_invalid_call` says whether a stored turn holds a call that we would answer with an error. `before` has the
    messages that these go on from, with a new turn of the model.
    """

    def __init__(
        self,
        history: Iterable[Any],
        offered: Collection[str] | None,
        has_invalid_call: Callable[[Message], bool],
        before: EarlierText | None,
    ) -> None:
        if isinstance(history, (str, bytes, dict)) or not isinstance(history, Iterable):
            raise UsageError(f"history takes a list of messages, not a {type(history).__name__}")
        self.messages = list(history)
        self._before = before
        self._own_name = functools.partial(resolve_name, offered=offered)
        self._has_invalid_call = has_invalid_call

    def copy_of(self, written: str, name: str) -> Evidence | None:
        """What a call to that tool is a copy of. One that the model sends again, when it was asked, is its own."""
        call, sources = _Text(written), self._sources
        if self._own_name(name) in sources.refused and sources.last_turn.holds(call):
            return None
        piece: EarlierText | None = self
        found = None
        while piece:
            if piece._sources.results.holds(call):
                return Evidence.COPY_OF_RESULT
            found = Evidence.COPY_OF_PROMPT if found or piece._sources.prompts.holds(call) else None
            piece = piece._before
        return found

    @functools.cached_property
    def _sources(self) -> _Sources:
        given = [it for it in map(dump_model, self.messages) if isinstance(it, dict)]
        stored, results, prompts = read_history(given, mixed=True), list[str](), list[str]()
        turn, answers = list[Message](), list[Message]()  # The model's last turn, and the messages after it.
        answered = turn, answers
        for message in stored.messages:
            if message.role == "assistant":
                turn, answers = [message] if answers else [*turn, message], []
                continue
            answers.append(message)
            answered, said = (turn, answers), message.text
            found = [part.text for part in message.parts if isinstance(part, Reply)]
            if message.role == "user" and (blocks := text.results_in(said)):
                found, said = found + [text.rearmed(it) for it, _ in blocks], text.beside_results(said)
            # Our own error replies quote the model and show it a right call, so they do not count.
            if turn and any(re.match(NOT_RUN, it) for it in found):
                is_refused = self._has_invalid_call(as_one_output(turn, stored.codec, None))
                found = [it for it in found if not (is_refused and re.match(NOT_RUN, it))]
            results += found
            prompts.append(said)
        texts = results, prompts, [it.text for it in answered[0]]
        results_text, prompts_text, last_turn = (_Text(_BETWEEN_MESSAGES.join(it)) for it in texts)
        return _Sources(results_text, prompts_text, last_turn, set(map(self._own_name, _refused_tools(*answered))))


def _refused_tools(turn: list[Message], answers: list[Message]) -> set[str]:
    """Names come from the messages' own fields and tags, which no result can forge."""
    names = {call.id: call.name for message in turn for call in message.calls}
    failed = [part for message in answers for part in message.parts if isinstance(part, Reply) and part.failed]
    in_text = [name for message in answers for name in text.failed_tools_in(message.text)]
    return {*in_text, *(reply.name or names.get(reply.id, "") for reply in failed)} - {""}
