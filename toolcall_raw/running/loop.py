"""The loop's core. It does no I/O: it is told what the model and the tools gave, and says what comes next."""

from __future__ import annotations

import copy
import logging
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from ..errors import ResponseError, RunError, UsageError
from ..events import Event
from ..pipeline import is_cut
from ..plain import dump_model
from ..repeats import Repeats, identity
from ..toolbox import Toolbox
from ..turn import Turn, check_max_chars
from ..values import Call, Json, Result, Usage, check_positive
from ..wire import formats
from ..wire.openai import rejected_generation

StopReason = Literal["answered", "max_rounds", "flooding", "truncated", "refused", "error"]

logger = logging.getLogger("toolcall_raw")
_SSE_LINE = re.compile(r"data: ?\{|event: ?\w+[\w.]*\Z|: [A-Z]")


@dataclass(frozen=True)
class ToolResult(Result):
    """A `Result` with its call, as `on_event` sees it."""

    call: Call = field(kw_only=True)


@dataclass(frozen=True)
class Run:
    """`messages` is the whole history, fit to be sent again. `stop_reason` is "error" only in a `RunError`."""

    content: str
    messages: list[Json]
    turns: list[Turn]
    results: list[dict[str, Result]]
    usage: Usage
    stop_reason: StopReason


class Loop:
    def __init__(
        self,
        messages: Iterable[Any],
        box: Toolbox,
        max_rounds: int,
        max_repeats: int,
        api: str | None,
        max_chars: int | None,
        finish_reason: str | None,
        in_reasoning: bool,
    ) -> None:
        check_positive("max_rounds", max_rounds)
        check_positive("max_repeats", max_repeats)
        if isinstance(messages, (str, dict)):
            raise UsageError("messages takes a list of messages")
        check_max_chars(max_chars)
        self._api = api and formats.named(api).name
        self._messages = [copy.deepcopy(dump_model(message)) for message in messages]
        self._box = box
        self._max_rounds = max_rounds
        self._max_repeats = max_repeats
        self._max_chars = max_chars
        self._finish_reason = finish_reason
        self._in_reasoning = in_reasoning
        self._turns: list[Turn] = []
        self._results: list[dict[str, Result]] = []
        self._repeats = Repeats()
        self._warned: set[Hashable] = set()
        self._held_back: dict[str, Result] = {}
        self._floods_on = False
        self.stop_reason: StopReason | None = None

    def request(self) -> list[Json]:
        """What to pass to `chat`: a list of its own, which it may keep or change."""
        self._stream = self._box.stream(in_reasoning=self._in_reasoning)
        self._in_lines: bool | None = None
        return copy.deepcopy(self._messages)

    def parse(self, output: Any) -> Turn:
        return self._box.parse(output, finish_reason=self._finish_reason, in_reasoning=self._in_reasoning)

    def feed(self, chunk: Any) -> list[Event]:
        """Strings are model text, unless the first one shows that they are SSE lines."""
        if self._in_lines is None and chunk != "":
            self._in_lines = isinstance(chunk, str) and bool(_SSE_LINE.match(chunk))
        return self._stream.feed_line(chunk) if self._in_lines else self._stream.feed(chunk)

    def end_stream(self) -> list[Event | Turn]:
        return [*self._stream.flush(), self._stream.close(self._finish_reason)]

    def recover(self, error: Exception) -> Turn:
        """The turn inside an SDK's exception for a call that the server refused. Any other ends the run."""
        body = getattr(error, "body", None)
        if isinstance(body, dict) and rejected_generation(body) is not None:
            return self.parse(body)
        raise RunError(error, self.outcome()) from error

    def admit(self, turn: Turn) -> list[Call]:
        """The calls to run. Those that flood are answered with a notice instead."""
        if turn.error or turn.finish_reason == "error":
            self.recover(ResponseError(f"the server failed in the middle of its answer: {turn.error}"))
        counts = self._repeats.count(turn.calls)
        flooding = [call for call, count in zip(turn.calls, counts, strict=True) if count > self._max_repeats]
        self._floods_on = any(identity(call) in self._warned for call in flooding)
        self._warned = set(map(identity, flooding))
        self._held_back = {call.id: _flood_notice(call) for call in flooding}
        return [call for call in turn.calls if call.id not in self._held_back]

    def record(self, turn: Turn, executed: dict[str, Result]) -> list[ToolResult]:
        results = {call.id: executed.get(call.id) or self._held_back[call.id] for call in turn.calls}
        self._messages += turn.messages(results, api=self._api, max_chars=self._max_chars)
        self._turns.append(turn)
        self._results.append(results)
        self.stop_reason = self._reason_to_stop(turn)
        failed = sum(result.status == "error" for result in executed.values())
        logger.info(
            "round %d: %d run (%d failed), %d invalid, %d held back as repeats; %s",
            *(len(self._turns), len(executed), failed, len(turn.invalid_calls), len(self._held_back)),
            f"stopped: {self.stop_reason}" if self.stop_reason else "going on",
        )
        for attempt in turn.attempts:
            logger.debug("round %d: %r", len(self._turns), attempt)
        return [
            ToolResult(it.content, it.status, it.artifact, exception=it.exception, call=call)
            for call, it in zip(turn.calls, results.values(), strict=True)
        ]

    def _reason_to_stop(self, turn: Turn) -> StopReason | None:
        if self._floods_on:
            return "flooding"
        if not turn.calls and (turn.refusal or turn.finish_reason == "content_filter"):
            return "refused"
        if not turn.attempts and turn.finish_reason != "pause_turn":  # A paused turn is sent back to go on.
            return "truncated" if is_cut(turn.finish_reason) else "answered"
        return "max_rounds" if len(self._turns) >= self._max_rounds else None

    def outcome(self) -> Run:
        content = self._turns[-1].content if self._turns else ""
        usage = sum((turn.usage for turn in self._turns if turn.usage), Usage())
        return Run(content, self._messages, self._turns, self._results, usage, self.stop_reason or "error")


def _flood_notice(call: Call) -> Result:
    return Result(
        f"Error: you have already made this same call to {call.name}, so it was not run again. "
        "Use the result that you already have, and answer now.",
        "error",
    )
