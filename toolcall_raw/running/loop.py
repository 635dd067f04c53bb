"""The loop's core. It does no I/O: it is told what the model and the tools gave, and says what comes next."""

from __future__ import annotations

import copy
import logging
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from ..execution.approval import refusal_in
from ..history.as_text import as_text
from ..history.hidden import dialect_of_repeat, may_repeat_hidden_call
from ..history.pairing import History
from ..history.repeats import Repeats
from ..model.demands import Demands
from ..model.errors import ResponseError, UsageError
from ..model.events import Event, TextDelta
from ..model.judged import identity
from ..model.message import End, Message, Text
from ..model.names import new_id
from ..model.plain import dump_model, sendable
from ..model.values import Call, Json, Result, Usage
from ..scan.marks import renewed
from ..turns.demands import within
from ..turns.doubt import Doubt, unless_repeated
from ..turns.toolbox import reader_of
from ..turns.turn import Turn, codec_for, ending_of, paused_echo, reading_of, with_ids
from ..wire.body_or_text import BodyOrText
from ..wire.decoder import decode_output
from ..wire.recording import as_recorded, chunks_as_recorded
from ..wire.requests import recorded_request
from ..wire.stored import read_history
from ..wire.text import REMINDER
from .failures import refusal_in_exception
from .options import Options
from .outcome import Run, RunError, StopReason, ToolResult
from .pausing import check_decisions, successes, waiting_turn

__all__ = ["Loop", "Run", "RunError", "ToolResult"]  # The pickles of 0.1.0 look for the last three here.

logger = logging.getLogger("toolcall_raw")


class Loop:
    """A round goes: `request`; `parse`, or `feed` and `end_stream`; `asks_again`; `to_ask_about`; `admit`; `answer`."""

    def __init__(self, messages: Iterable[Any], options: Options) -> None:
        if isinstance(messages, (str, dict)):
            raise UsageError("messages takes a list of messages")
        self._options = options
        self._box = options.box
        self._api = options.api or None
        self._messages = [copy.deepcopy(dump_model(message)) for message in messages]
        stored = read_history([it for it in self._messages if isinstance(it, dict)])
        self._as_sent, self._usual_api = stored.codec.as_sent, stored.codec.name
        self._ids = {call.id for message in stored.messages for call in message.calls}
        self._run_id, self._round = new_id(), 0
        self._turns: list[Turn] = []
        self._results: list[dict[str, Result]] = []
        self._repeats = Repeats()
        self._warned: set[Hashable] = set()
        self._settled: dict[str, Result] = {}  # The results of this turn's calls that do not run.
        self._floods_on = False
        self._doubt = Doubt()
        self._before_doubt = 0  # The history's length before the turn that the model is being asked about.
        self._content = ""
        self._dialect: str | None = None  # Of a model that has shown that it sees no native calls.
        self._may_hide_calls = False
        self._pending: tuple[Call, ...] = ()
        self._answers: list[Any] = []
        self._output: Any = None
        self.stop_reason: StopReason | None = None
        self.execution = options.execution()
        if any(tool.once for tool in self.execution.tools.values()):
            self.execution.done = dict(successes(History(self._messages, self._box)))
        self.resumed = None if options.resume is None else self._resume(options.resume)

    def _resume(self, decisions: Mapping[str, Any]) -> Turn | None:
        turn = waiting_turn(history := History(self._messages, self._box))
        check_decisions(turn, decisions, all_are_needed=self._options.pause is None)
        if turn and history.steps[-1].in_text:
            self._api = "text"
        return turn

    # Asking the model.

    def request(self) -> list[Json]:
        """What to pass to `chat`: a list of its own, which it may keep or change."""
        self._stream = self._box.stream(in_reasoning=self._options.in_reasoning, history=self._messages)
        self._body_or_text, self._chunks, self._output = BodyOrText(), list[Any](), None
        self._round += 1
        messages = [self._as_sent(it) for it in copy.deepcopy(self._messages)]
        written = None if self._api else as_text(messages, self._dialect)
        self._may_hide_calls = not (self._api or written)
        return written or messages

    def parse(self, output: Any) -> Turn:
        options = self._options
        turn = self._box.parse(
            output, finish_reason=options.finish_reason, in_reasoning=options.in_reasoning, history=self._messages
        )
        self._output = output
        return self._in_context(turn)

    def feed(self, chunk: Any) -> list[Event]:
        return self._feed(self._body_or_text.feed(chunk))

    def _feed(self, chunks: list[Any]) -> list[Event]:
        self._chunks += chunks if self._options.record else ()
        return self._for_display(event for chunk in chunks for event in self._stream.feed(chunk))

    def _for_display(self, events: Iterable[Event]) -> list[Event]:
        """What the model says to our question about a doubtful turn is never the answer."""
        return [event for event in events if not (self._doubt.open and type(event) is TextDelta)]

    def end_stream(self) -> list[Event | Turn]:
        events = [*self._feed(self._body_or_text.close()), *self._for_display(self._stream.flush())]
        return [*events, self._in_context(self._stream.close(self._options.finish_reason))]

    def _in_context(self, turn: Turn) -> Turn:
        """An id that the history holds is replaced, so that an old decision never fits a new call."""
        last = zip(self._turns[-1].calls, self._results[-1].values(), strict=False) if self._turns else ()
        done = (call for call, it in last if it.status == "success")
        reading, reader = reading_of(turn), reader_of(self._box)
        reading = within(Demands(needs_call=bool(self._options.until)), unless_repeated(reading, reader, done), reader)
        turn = Turn(reading)
        turn = with_ids(turn, [renewed(it.id) if it.id in self._ids else it.id for it in turn.attempts])
        self._ids.update(it.id for it in turn.attempts)
        return turn

    def recover(self, error: Exception) -> Turn:
        """The turn inside an SDK's exception for a call that the server refused. Any other ends the run."""
        if not (refusal := refusal_in_exception(error)):
            raise RunError(error, self.outcome()) from error
        self._output, api = refusal
        message, reader = decode_output(self._output, api=api or self._usual_api), reader_of(self._box)
        return self._in_context(Turn(reader.read(message, results=reader.results_in(self._messages))))

    def recording(self, turn: Turn) -> Json | None:
        """The round's line for `record`."""
        options = self._options
        if options.record is None:
            return None
        given = {"finish_reason": options.finish_reason, "in_reasoning": options.in_reasoning}
        return {
            "request": recorded_request(codec_for(turn, self._api), self._messages, self._box.tools or ()),
            "response": chunks_as_recorded(self._chunks) if self._output is None else as_recorded(self._output),
            "run": {"id": self._run_id, "round": self._round, **{key: it for key, it in given.items() if it}},
        }

    # Deciding on the calls.

    def asks_again(self, turn: Turn) -> bool:
        """Whether the turn repeats a call that the model could not see. It is then dropped, and does not run."""
        reading = reading_of(turn)
        if not (self._may_hide_calls and may_repeat_hidden_call(reading)):
            return False
        self._dialect = dialect_of_repeat(reading, History(self._messages, self._box))
        if self._dialect:
            logger.info("round %d: not run, since the model could not see its earlier call", self._round)
            self._turns.append(turn)
            self._results.append({})
            self.stop_reason = "max_rounds" if self._round >= self._options.max_rounds else None
        return self._dialect is not None

    def to_ask_about(self, turn: Turn) -> list[Call]:
        """The calls that `pause` must judge. Those that flood, or that have a decision, are settled here."""
        if ending_of(turn).end is End.FAILURE:
            cause = f"the server failed in the middle of its answer: {turn.error or turn.finish_reason}"
            raise RunError(error := ResponseError(cause), self.outcome()) from error
        counts, is_resumed = self._repeats.count(turn.calls), turn is self.resumed
        flooding = [it for it, count in zip(turn.calls, counts, strict=True) if count > self._options.max_repeats]
        self._floods_on = any(identity(call) in self._warned for call in flooding)
        self._warned = set(map(identity, flooding))
        self._settled = {call.id: _flood_notice(call) for call in flooding}
        decisions = (self._options.resume or {}) if is_resumed else {}
        for call in (call for call in turn.calls if call.id in decisions):
            decision = decisions[call.id]
            if outcome := decision if isinstance(decision, Result) else refusal_in(decision, call):
                self._settled[call.id] = outcome
        open_calls = self.execution.fresh([call for call in turn.calls if call.id not in self._settled])
        return [call for call in open_calls if call.id not in decisions] if self._options.pause else []

    def admit(self, turn: Turn, picks: Sequence[Any]) -> list[Call] | None:
        """The calls to run, given what `pause` said; or None if the run is paused."""
        if any(picks):
            self._pause(turn)
            return None
        until = self.execution.tools.get(self._options.until or "")
        if self._options.until and not (until and until.function):  # It has nothing to run.
            self._settled = {
                it.id: Result(it.args) for it in turn.calls if it.name == self._options.until
            } | self._settled
        return [call for call in turn.calls if call.id not in self._settled]

    def _pause(self, turn: Turn) -> None:
        if turn is not self.resumed:
            self._messages += paused_echo(turn, self._api)
        self._messages = sendable(self._messages)
        stored = waiting_turn(History(self._messages, self._box))
        if not stored or list(map(identity, stored.calls)) != list(map(identity, turn.calls)):
            raise UsageError(
                "this turn cannot be paused: its calls cannot be read back from the history by this toolbox"
            )
        ids = iter(call.id for call in stored.calls)
        self._turns.append(with_ids(turn, [next(ids) if isinstance(it, Call) else it.id for it in turn.attempts]))
        self._results.append({})
        self._content, self._pending, self.stop_reason = turn.content, stored.calls, "paused"

    # Answering them.

    def answer(self, turn: Turn, executed: dict[str, Result]) -> list[ToolResult]:
        options, known = self._options, executed | self._settled
        results = self.execution.with_repeats(turn.calls, known)
        self._turns.append(turn)
        self._results.append(results)
        turn = self._unless_doubt_stands(turn)
        write = turn.replies if turn is self.resumed else turn.messages
        self._messages += write(results, api=self._api, max_chars=options.max_chars)
        self._content = turn.content
        ended = (results[call.id] for call in turn.calls if call.name == options.until)
        self._answers = [result.content for result in ended if result.status == "success"]
        self.stop_reason = self._reason_to_stop(turn)
        if options.until and not turn.attempts and not self.stop_reason and ending_of(turn).end is not End.PAUSE:
            reminder = Message("user", (Text(REMINDER.format(options.until)),))
            self._messages += codec_for(turn, self._api).encode(reminder)
        self._log(turn, executed)
        return [
            ToolResult(it.content, it.status, it.artifact, exception=it.exception, call=call)
            for call, it in zip(turn.calls, results.values(), strict=True)
        ]

    def _unless_doubt_stands(self, turn: Turn) -> Turn:
        """The turn, or a doubtful one as the answer. Our question about that one then leaves the history."""
        if turn is self.resumed:
            return turn
        if not self._doubt.open:
            self._before_doubt = len(self._messages)
        if not (answer := self._doubt.settle(reading_of(turn), may_ask=self._round < self._options.max_rounds)):
            return turn
        del self._messages[self._before_doubt :]
        return Turn(answer)

    def _log(self, turn: Turn, executed: dict[str, Result]) -> None:
        failed = sum(result.status == "error" for result in executed.values())
        logger.info(
            "round %d: %d run (%d failed), %d invalid, %d held back; %s",
            *(len(self._turns), len(executed), failed, len(turn.invalid_calls), len(self._settled)),
            f"stopped: {self.stop_reason}" if self.stop_reason else "going on",
        )
        for attempt in turn.attempts:
            logger.debug("round %d: %r", len(self._turns), attempt)

    def _reason_to_stop(self, turn: Turn) -> StopReason | None:
        if self._answers or self._floods_on:
            return "answered" if self._answers else "flooding"
        ending = ending_of(turn)
        if not turn.calls and (turn.refusal or ending.end is End.FILTER):
            return "refused"
        if not turn.attempts and ending.end is not End.PAUSE:  # A paused turn is sent back to go on.
            if not ending.is_sound:
                return "truncated"
            if not self._options.until:
                return "answered"
        return "max_rounds" if self._round >= self._options.max_rounds else None

    def outcome(self) -> Run:
        usage = sum((turn.usage for turn in self._turns if turn.usage), Usage())
        messages = self._messages if self._pending else list(map(self._as_sent, self._messages))
        stop_reason, answer = self.stop_reason or "error", next(iter(self._answers), None)
        return Run(self._content, messages, self._turns, self._results, usage, stop_reason, self._pending, answer)


def _flood_notice(call: Call) -> Result:
    return Result(
        f"Error: you have already made this same call to {call.name}, so it was not run again. "
        "Use the result that you already have, and answer now.",
        "error",
    )
