"""`Asking`: the requests for the upstream: the client's own, its text forms, and those that ask again."""

from __future__ import annotations

import re

from ..history.as_text import as_text, dialect_left_in_text
from ..history.pairing import History
from ..model.demands import Demands
from ..model.plain import as_dict
from ..model.values import Call, Json, Result
from ..scan.marks import mark_of
from ..turns.reader import Reading
from ..turns.toolbox import reader_of
from ..turns.turn import Turn
from ..wire import text
from ..wire.fields import is_flagged
from ..wire.serving.protocol import Protocol, without_tools
from ..wire.stored import Stored, read_history
from .offer import Offer

_NOT_RUN = Result(
    "Error: this call was not run, because another in the same turn was invalid. Send all of them again.", "error"
)
_SHORT_ID = re.compile(rb'id" ?: ?"([A-Za-z0-9]{9})"')
_EMULATED_DIALECT = "tool"
_MOST_MODELS = 256


class Habits:
    """The dialect of each model whose server leaves its calls in the text.

    The ids in a history say that too, but Ollama's Python SDK drops them. After a restart it is learnt again.
    """

    def __init__(self) -> None:
        self._dialects: dict[str, str | None] = {}

    def dialect_of(self, model: str) -> str | None:
        return self._dialects.get(model)

    def learn(self, model: str, reading: Reading) -> None:
        dialect = dialect_left_in_text([it.verdict.id for it in reading.judged])
        if dialect or any(not it.part.written for it in reading.judged):
            if len(self._dialects) >= _MOST_MODELS:
                self._dialects = {}
            self._dialects[model] = dialect


class Asking:
    def __init__(self, protocol: Protocol, request: Json, body: bytes, offer: Offer, habits: Habits) -> None:
        self._protocol = protocol
        self._request = request
        self._offer = offer
        self._habits = habits
        self._model = str(request.get("model"))[:200]
        self._may_be_marked = not protocol.codec.rules.needs_ids or any(
            mark_of(it[1].decode()) for it in _SHORT_ID.finditer(body)
        )
        self._added: list[Json] = []
        self._sent_as_text = False
        self.history = protocol.history_in(request)
        self.is_emulated = False
        demands = protocol.demands_of(request)
        self.demands: Demands = demands._replace(allowed=demands.allowed and offer.named(demands.allowed))

    def next_request(self) -> Json | None:
        """None where that is the client's own."""
        protocol, request, history = self._protocol, self._request, self.history + self._added
        if self.is_emulated:
            dialect = reader_of(self._offer.box).dialect_to_teach(_EMULATED_DIALECT)
            request = protocol.with_history(without_tools(request), as_text(self._read(history), dialect))
            return protocol.with_prompt(request, self._prompt(dialect))
        if (self._may_be_marked or self._added) and (left := self._dialect_of(stored := self._read(history))):
            self._sent_as_text = True
            return protocol.with_history(request, as_text(stored, left))
        return protocol.with_history(request, history) if self._added else None

    def add_errors(self, reading: Reading) -> None:
        """Add a refused turn and its errors to the history."""
        turn = Turn(reading)
        self._added += turn.messages({call.id: _NOT_RUN for call in turn.calls}, api=self._protocol.codec.name)

    def hid_its_calls(self, reading: Reading) -> bool:
        """Whether this turn shows that the model could not see the calls in the history, which had lost their ids."""
        if self._protocol.codec.rules.needs_ids or self.is_emulated:
            return False
        self._habits.learn(self._model, reading)
        return not self._sent_as_text and bool(self._dialect_of(self._read(self.history)))

    def just_succeeded(self) -> list[Call]:
        steps = History(map(as_dict, self.history), self._offer.box, codec=self._protocol.codec).steps
        replies = ((slot, slot.reply) for step in steps[-1:] for slot in step.slots if slot.reply)
        done = (slot for slot, it in replies if not (it.reply.failed or is_flagged(it.text)))
        return [it for slot in done for it in slot.verdicts if isinstance(it, Call)]

    def _read(self, history: list[Json]) -> Stored:
        return read_history(map(as_dict, history), self._protocol.codec)._replace(given=history)

    def _dialect_of(self, stored: Stored) -> str | None:
        ids = [call.id for message in stored.messages for call in message.calls]
        if all(ids):
            return dialect_left_in_text(ids)
        return self._habits.dialect_of(self._model) if all(map(mark_of, filter(None, ids))) else None

    def _prompt(self, dialect: str) -> str:
        allowed = self.demands.allowed
        tools = [tool for name, tool in self._offer.tools.items() if allowed is None or name in allowed]
        lines = [text.prompt(tools, dialect)] if tools else []
        if tools and self.demands.needs_call:
            lines.append(f"You must call {tools[0].name if allowed and len(tools) == 1 else 'a tool'} now.")
        return "\n\n".join(lines)
