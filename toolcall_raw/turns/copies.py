"""`CopyFinder`: knows a call that the model has only copied, from a tool's result, the user's message or the system
prompt.

A web page in a result may hold `<tool>…</tool>`, and a model that quotes it has made no call. The scanner asks here
about each call in the text. The comparison ignores white space, escapes and line marks, since a model lays a quotation
out anew.
"""

from __future__ import annotations

import functools
import html
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from ..model.jsondata import dump_model, pair_surrogates
from ..model.message import NOT_RUN, CallPart, Fault, Message, Reply, TextForm
from ..model.names import resolve_name
from ..model.values import check_is_list
from ..scan.segments import Evidence
from ..wire import text
from ..wire.stored import as_one_output, read_history

# A run of backslashes, with any \n, \t or \u00e9 that it starts.
_ESCAPE = re.compile(r"\\+(?:(n)|[rt]|u([0-9a-fA-F]{4}))?")
# A whole entity, however often escaped. `html.unescape` alone also reads "&copy=1", and fails on very long numbers.
_ENTITY = re.compile(r"&(?:amp;)*(#?\w{1,32};)")
_BETWEEN_MESSAGES = "\n\0\n"  # No call can run on from one message into the next.
_MADE_UP = Fault("in_result", "you wrote its result yourself, but only a tool can, and you have not called it")
_TurnTest = Callable[[Message], bool]


class _Text:
    """Text without its white space and escapes. A result is often sent as JSON, and a model lays text out anew."""

    def __init__(self, written: str) -> None:
        plain = _ESCAPE.sub(lambda it: chr(int(it[2], 16)) if it[2] else "\n" if it[1] else "", written)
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
    called: set[str]  # All that have been called.


class CopyFinder:
    """The texts of a request's messages. They are read only once a call turns up in the reply's text.

    `is_refused` says whether a stored turn holds a call that we would answer with an error. `before` has the messages
    that these go on from, with a new turn of the model.
    """

    def __init__(
        self, history: Iterable[Any], offered: Collection[str] | None, is_refused: _TurnTest, before: CopyFinder | None
    ) -> None:
        check_is_list(history, "history takes a list of messages")
        self.messages = list(history)
        self._before = before
        self._offered = offered
        self._own_name = functools.partial(resolve_name, offered=offered)
        self._has_invalid_call = is_refused

    def copy_of(self, written: str, name: str) -> Evidence | None:
        """What the call's text is a copy of, or None.

        A call that the model sends again when it was asked is its own.
        """
        call, sources = _Text(written), self._sources
        if self._own_name(name) in sources.refused and sources.last_turn.holds(call):
            return None
        if any(it.results.holds(call) for it in self._all_sources()):
            return Evidence.COPY_OF_RESULT
        return Evidence.COPY_OF_PROMPT if any(it.prompts.holds(call) for it in self._all_sources()) else None

    def made_up_result(self, content: str) -> list[CallPart]:
        """An invalid call, if the reply ends on a result that the model wrote for a tool which it has never called.

        Once it has seen our result blocks, a model may write one in place of its next call, and claim that step.
        """
        name, block = [("", ""), *text.named_results_in(content)][-1]
        is_last = block.endswith(">") and f"\n{content.strip()}".endswith(f"\n{block}")
        if not is_last or self._own_name(name) not in (self._offered or ()) or self.copy_of(block, ""):
            return []
        called = set[str]().union(*(it.called for it in self._all_sources()))
        attempt = CallPart(name, None, fault=_MADE_UP, outside_call_field=True, text_form=TextForm("tool", block))
        return [attempt] if called and self._own_name(name) not in called else []

    def _all_sources(self) -> Iterator[_Sources]:
        piece: CopyFinder | None = self
        while piece:
            yield piece._sources
            piece = piece._before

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
        called = [call.name for it in stored.messages for call in it.calls]
        called += (name for it in stored.messages if it.role == "user" for name, _ in text.named_results_in(it.text))
        names = (set(map(self._own_name, it)) for it in (_refused_tools(*answered), called))
        return _Sources(results_text, prompts_text, last_turn, *names)


def _refused_tools(turn: list[Message], answers: list[Message]) -> set[str]:
    """The tools for which a turn got an error. Names come from the messages' own fields and tags, which no result can
    forge.
    """
    names = {call.id: call.name for message in turn for call in message.calls}
    failed = [part for message in answers for part in message.parts if isinstance(part, Reply) and part.failed]
    in_text = [name for message in answers for name in text.failed_tools_in(message.text)]
    return {*in_text, *(reply.name or names.get(reply.id, "") for reply in failed)} - {""}
