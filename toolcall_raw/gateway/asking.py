"""`UpstreamRequests`: writes each request that goes to the upstream for one request of the client's.

The first is nearly always the client's own, unchanged. A later one adds the refused turn and its errors. Either may
have its calls and results as text, for a model that would not see them otherwise.
"""

from __future__ import annotations

import re

from ..history.for_model import history_as_text
from ..model.values import Json, Result
from ..scan.writing import mark_of
from ..turns.parser import ParsedOutput
from ..turns.request_history import RequestHistory
from ..turns.toolbox import parser_of
from ..turns.turn import Turn
from ..wire import text
from ..wire.serving.protocol import Protocol, without_tools
from .client_tools import CompiledTools

_NOT_RUN = Result(
    "Error: this call was not run, because another in the same turn was invalid. Send all of them again.", "error"
)
_SHORT_ID = re.compile(rb'id"\s*:\s*"([A-Za-z0-9]{9})"')
_EMULATED_DIALECT = "tool"


class UpstreamRequests:
    def __init__(self, protocol: Protocol, request: Json, body: bytes, compiled: CompiledTools) -> None:
        self._protocol = protocol
        self._request = request
        self._compiled = compiled
        self._may_be_marked = any(mark_of(it[1].decode()) for it in _SHORT_ID.finditer(body))
        self._added: list[Json] = []
        self._sent_as_text = False
        self._dialect: str | None = None  # Of a model that has shown that it sees no native calls.
        self.history = protocol.history_in(request)
        self.earlier = RequestHistory(self.history, parser_of(compiled.box), codec=protocol.codec)
        self.is_emulated = False
        request_rules = protocol.request_rules_of(request)
        allowed = request_rules.allowed and compiled.named(request_rules.allowed)
        self.request_rules = request_rules._replace(allowed=allowed)

    def next_request(self) -> Json | None:
        """The request to send upstream, or None if the client's own can go unchanged."""
        protocol, request, history = self._protocol, self._request, self.history + self._added
        if self.is_emulated:
            dialect = parser_of(self._compiled.box).dialect_to_teach(_EMULATED_DIALECT)
            written = history_as_text(history, dialect, protocol.codec, is_taught=True)
            request = protocol.with_history(without_tools(request), written or [])
            return protocol.with_prompt(request, self._prompt(dialect))
        may_be_text = self._may_be_marked or self._added or self._dialect
        written = history_as_text(history, self._dialect, protocol.codec) if may_be_text else None
        self._sent_as_text = written is not None
        return protocol.with_history(request, written or history) if written or self._added else None

    def all_messages(self) -> list[Json]:
        """The client's system prompt and messages, and those that we have added."""
        prompt = self._request.get("system") or self._request.get("instructions")
        return ([{"role": "system", "content": prompt}] if prompt else []) + self.history + self._added

    def add_errors(self, parsed: ParsedOutput) -> None:
        """Add a refused turn and its errors to the history."""
        turn = Turn(parsed)
        self._added += turn.messages({call.id: _NOT_RUN for call in turn.calls}, api=self._protocol.codec.name)

    def hid_its_calls(self, parsed: ParsedOutput) -> bool:
        """Whether this turn repeats a call that the model could not see. The next request then shows it."""
        if not (self.is_emulated or self._sent_as_text):
            self._dialect = self.earlier.dialect_of_hidden_repeat(parsed)
        return self._dialect is not None

    def _prompt(self, dialect: str) -> str:
        allowed = self.request_rules.allowed
        tools = [tool for name, tool in self._compiled.tools.items() if allowed is None or name in allowed]
        lines = [text.prompt(tools, dialect)] if tools else []
        if tools and self.request_rules.needs_call:
            lines.append(f"You must call {tools[0].name if allowed and len(tools) == 1 else 'a tool'} now.")
        return "\n\n".join(lines)
