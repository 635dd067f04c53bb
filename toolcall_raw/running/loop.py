"""The loop's core. It does no I/O: it is told what the model and the tools gave, and says what comes next."""

import copy
import logging
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from ..execution.results import check_max_chars
from ..history.repeats import Repeats
from ..model.errors import ResponseError, ToolcallError, UsageError
from ..model.events import Event
from ..model.judged import identity
from ..model.message import End
from ..model.plain import dump_model
from ..model.public import public
from ..model.values import Call, Json, Result, Usage, check_positive
from ..turns.toolbox import Toolbox, reader_of
from ..turns.turn import Turn, ending_of, unless_repeated
from ..wire import codecs
from ..wire.fields import returned_text
from ..wire.sorting import Sorter

StopReason = Literal["answered", "max_rounds", "flooding", "truncated", "refused", "error"]

logger = logging.getLogger("toolcall_raw")


@public
@dataclass(frozen=True)
class ToolResult(Result):
    """A `Result` with its call, as `on_event` sees it."""

    call: Call = field(kw_only=True)


@public
@dataclass(frozen=True)
class Run:
    """`messages` is the whole history, fit to be sent again. `stop_reason` is "error" only in a `RunError`."""

    content: str
    messages: list[Json]
    turns: list[Turn]
    results: list[dict[str, Result]]
    usage: Usage
    stop_reason: StopReason


@public
class RunError(ToolcallError):
    """`chat` or its stream failed. `run` holds the history so far, and `cause` the exception."""

    def __init__(self, cause: BaseException, run: Run) -> None:
        super().__init__(cause, run)
        self.cause = cause
        self.run = run

    def __str__(self) -> str:
        return f"chat failed in round {len(self.run.turns) + 1}: {type(self.cause).__name__}: {self.cause}"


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
        self._api = api and codecs.named(api).name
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
        self._sorter = Sorter()
        return copy.deepcopy(self._messages)

    def parse(self, output: Any) -> Turn:
        return self._in_context(
            self._box.parse(output, finish_reason=self._finish_reason, in_reasoning=self._in_reasoning)
        )

    def _in_context(self, turn: Turn) -> Turn:
        last = zip(self._turns[-1].calls, self._results[-1].values(), strict=True) if self._turns else ()
        return unless_repeated(turn, reader_of(self._box), (call for call, it in last if it.status == "success"))

    def feed(self, chunk: Any) -> list[Event]:
        return [event for each in self._sorter.feed(chunk) for event in self._stream.feed(each)]

    def end_stream(self) -> list[Event | Turn]:
        held = [event for each in self._sorter.close() for event in self._stream.feed(each)]
        return [*held, *self._stream.flush(), self._in_context(self._stream.close(self._finish_reason))]

    def recover(self, error: Exception) -> Turn:
        """The turn inside an SDK's exception for a call that the server refused. Any other ends the run."""
        body = getattr(error, "body", None)
        if returned_text(body) is not None:
            return self.parse(body)
        raise RunError(error, self.outcome()) from error

    def admit(self, turn: Turn) -> list[Call]:
        """The calls to run. Those that flood are answered with a notice instead."""
        if turn.error or ending_of(turn).end is End.FAILURE:
            self.recover(
                ResponseError(f"the server failed in the middle of its answer: {turn.error or turn.finish_reason}")
            )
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
        ending = ending_of(turn)
        if not turn.calls and (turn.refusal or ending.end is End.FILTER):
            return "refused"
        if not turn.attempts and ending.end is not End.PAUSE:  # A paused turn is sent back to go on.
            return "answered" if ending.is_sound else "truncated"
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
