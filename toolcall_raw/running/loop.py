"""`Loop`: the state of a run, and every decision about it.

It does no I/O. A driver tells it what the model and the tools gave, and it says what comes next. A turn stays "open"
until its calls have results, and `outcome` can answer an open turn at any moment, so a run that is stopped still has a
legal history.
"""

from __future__ import annotations

import copy
import functools
import logging
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from ..execution.batch import Batch, refusal_in
from ..history.flooding import RepeatCounter
from ..history.for_model import HistoryAsText
from ..model.events import ToolResult
from ..model.jsondata import as_dict, copied, sendable
from ..model.message import End, Ending, Message, RequestRules, Text, identity
from ..model.names import new_id
from ..model.values import Call, Json, ResponseError, Result, Usage, UsageError
from ..scan.writing import renewed
from ..turns.asking_again import AskOnce, apply_request_rules, unless_repeated
from ..turns.pairing import History
from ..turns.parser import ParsedOutput, Parser
from ..turns.request_history import RequestHistory
from ..turns.toolbox import parser_of
from ..turns.turn import Turn, paused_echo
from ..wire import codecs
from ..wire.codec import Codec
from ..wire.langchain import as_plain
from ..wire.requests import recorded_request
from ..wire.stored import read_history
from ..wire.text import REMINDER
from .options import Options, Run, RunError, StopReason
from .response import Response
from .resuming import (
    check_decisions,
    is_opening,
    survives_a_pause,
    waiting_turn,
    with_unrepeatable_ids,
    with_waiting_calls_refused,
)

__all__ = ["Loop", "Run", "RunError", "ToolResult"]  # The pickles of 0.1.0 look for the last three here.

logger = logging.getLogger("toolcall_raw")


class _OpenTurn(NamedTuple):
    """A turn whose replies are not yet in the history."""

    parsed: ParsedOutput
    turn: Turn
    batch: Batch
    identities: list[Hashable]  # Of its attempts, before the app could change their `args`.
    decisions: Mapping[str, Any] | None  # For the turn that the run was resumed at, which is in the history.


class Loop:
    """A round goes: `request`, `take`, `check_ending`; then, while there is a `batch`, `pause` or else `answer`."""

    def __init__(self, options: Options, shows_previews: bool) -> None:
        self.options = options
        self.execution = options.execution()
        self.stop_reason: StopReason | None = None
        self._parser = parser_of(options.box)
        self._shows_previews = shows_previews
        self._api = options.api or None
        self._messages = [copy.deepcopy(as_plain(message)) for message in options.messages]
        self._run_id, self._round = new_id(), 0
        self._turns: list[Turn] = []
        self._results: list[dict[str, Result]] = []  # Of all turns but the open one.
        self._open: _OpenTurn | None = None
        self._repeats = RepeatCounter(options.max_repeats)
        self._counted = 0  # How many of the open turn's attempts `_repeats` has had.
        self._floods: set[Hashable] = set()  # The calls of the open turn that were held back as flooding,
        self._warned: set[Hashable] = set()  # and those of the turn before.
        self._ask_once = AskOnce()
        self._before_doubt = 0  # The history's length before the turn that the model is being asked about.
        self._content = ""
        self._dialect: str | None = None  # Of a model that has shown that it sees no native calls.
        self._may_hide_calls = False
        self._pending: tuple[Call, ...] = ()
        self._answers: list[Any] = []
        self._go_on_from(self._history())

    def _go_on_from(self, history: History) -> None:
        """Sets the run up from the given history: its ids, its finished `once` calls, and any turn to resume."""
        options = self.options
        self._usual = history.codec
        self._ids = {call.id for message in history.messages for call in message.calls}
        self._is_opening = is_opening(history)
        self._requests = Requests(self._parser, history.codec)
        if any(tool.once for tool in self.execution.tools.values()):
            self.execution.done = dict(RequestHistory(self._messages, self._parser).done())
        resumed = None if options.resume is None else waiting_turn(history)
        if options.resume is not None:
            check_decisions(resumed and Turn(resumed), options.resume, all_are_needed=options.pause is None)
        self._messages = with_waiting_calls_refused(self._messages, history, self._writes_text, bool(resumed))
        if resumed:
            self._api = "text" if history.turns[-1].in_text else self._api
            self._begin(resumed, Turn(resumed), options.resume)

    @property
    def _writes_text(self) -> bool:
        return self._api is not None and codecs.named(self._api).rules.calls_in_text

    def _history(self, messages: list[Any] | None = None) -> History:
        given = map(as_dict, messages or self._messages)  # Gemini's SDK takes bare strings too.
        return History(given, self._parser.with_our_tags if self._writes_text else self._parser)

    # Asking the model.

    def request(self) -> tuple[list[Json], Response]:
        """What to pass to `chat`, which may keep or change it, and the reader for what `chat` gives."""
        self._round += 1
        self._requests.catch_up(self._messages)
        messages, is_text = self._requests.messages(not self._api, self._dialect)
        self._may_hide_calls = not (self._api or is_text)
        # What the model says to our question about a doubtful turn is never the answer.
        shown = {"shows_text": not self._ask_once.open, "shows_previews": self._shows_previews}
        return messages, Response(self.options, self._requests.earlier, self._keeps_id, **shown)

    def _keeps_id(self, call_id: str) -> bool:
        return call_id not in self._ids and (not self.options.pause or (not self._api and survives_a_pause(call_id)))

    def recover(self, response: Response, error: Exception) -> None:
        """Takes an exception from `chat`. It ends the run, unless it holds a call that the server refused."""
        if not response.read_refusal(error, self._usual.name):
            raise RunError(error, self.outcome("error")) from error

    def recording(self, response: Response) -> Json:
        """The round's line for `record`. `run` has what a replay needs to read the output as this run does."""
        options, tools = self.options, self.options.box.tools or ()
        given = {key: getattr(options, key) for key in ("finish_reason", "in_reasoning", "until")}
        given["clamp"] = [tool.name for tool in tools if tool.clamp]
        given["pydantic"] = [tool.name for tool in tools if tool._is_pydantics]
        run = {"id": self._run_id, "round": self._round} | {key: it for key, it in given.items() if it}
        codec = codecs.for_replies(response.parsed.message.api, self._api)
        request = recorded_request(codec, list(self._messages), tools)
        return {"request": request, "response": response.as_recorded(), "run": run | self._parser.settings}

    def take(self, response: Response) -> Turn:
        """Take in the model's turn. One that has nothing to run is answered at once."""
        parsed = self._in_context(response.parsed)
        turn = Turn(parsed)
        for attempt in turn.attempts:
            logger.debug("round %d: %r", self._round, attempt)
        if parsed.message.ending.end is not End.FAILURE and not self._drops_hidden_repeat(parsed, turn):
            self._begin(parsed, turn, None)
        return turn

    def check_ending(self, response: Response) -> None:
        """Raises if the server failed in mid-stream. That waits until the app has had the turn as an event."""
        ending = response.parsed.message.ending
        if ending.end is End.FAILURE:
            error = ResponseError(f"the server failed in the middle of its answer: {ending.error or ending.reason}")
            raise RunError(error, self.outcome("error")) from error

    def _in_context(self, parsed: ParsedOutput) -> ParsedOutput:
        """Reads the output in the light of the run so far, and of `until`."""
        parser, until = self._parser, self.options.until
        parsed = unless_repeated(parsed, parser, self._requests.earlier.just_succeeded)
        if until:
            parsed = apply_request_rules(RequestRules(needs_call=True), parser.as_call_to(until, parsed), parser)
        # An id that the history holds is replaced, so that an old decision never fits a new call.
        ids = [it.verdict.id for it in parsed.checked]
        if not self._ids.isdisjoint(ids):
            parsed = parsed.with_ids(renewed(it) if it in self._ids else it for it in ids)
        self._ids.update(it.verdict.id for it in parsed.checked)
        return parsed

    def _drops_hidden_repeat(self, parsed: ParsedOutput, turn: Turn) -> bool:
        """Whether the turn repeats a call that the model could not see. It then does not run, and we ask again."""
        if not self._may_hide_calls:
            return False
        self._dialect = self._requests.earlier.dialect_of_hidden_repeat(parsed)
        if self._dialect:
            logger.info("round %d: not run, since the model could not see its earlier call", self._round)
            self._turns.append(turn)
            self._results.append({})
            self.stop_reason = "max_rounds" if self._round >= self.options.max_rounds else None
        return self._dialect is not None

    # Deciding on the calls.

    def _begin(self, parsed: ParsedOutput, turn: Turn, decisions: Mapping[str, Any] | None) -> None:
        """Opens a turn, and settles the calls that will not run: floods, and those that `decisions`
        refuse or answer.
        """
        self._turns.append(turn)
        identities = list(map(identity, turn.attempts))
        self._counted, self._floods, self._warned = 0, set(), self._floods
        settled, checks = {}, {}
        for place, (call, count) in enumerate(zip(turn.attempts, self._repeats.count(identities), strict=True)):
            if isinstance(call, Call) and count - place > self.options.max_repeats:  # The earlier turns suffice.
                settled[call.id] = self._flood_notice(call, identities[place])
            elif isinstance(call, Call) and count > self.options.max_repeats:  # This turn's results will decide.
                checks[call.id] = functools.partial(self._notice_if_flooding, call, place)
        for call in turn.calls:
            decision = (decisions or {}).get(call.id, True)
            outcome = decision if isinstance(decision, Result) else refusal_in(decision, call)
            if outcome:
                settled[call.id] = outcome
        if decisions is None and (answer := self._doubtful_answer(parsed)):
            parsed, turn = answer, Turn(answer)
        self._content = turn.content
        self._open = _OpenTurn(parsed, turn, Batch(turn.calls, self.execution, settled, checks), identities, decisions)
        if not turn.calls:
            self.answer()

    def _notice_if_flooding(self, call: Call, place: int) -> Result | None:
        """The notice in place of a call that floods, or None. It is asked once all calls before this one have their
        results.
        """
        assert self._open
        self._count_results(self._open, place)
        key = self._open.identities[place]
        [count] = self._repeats.count([key])
        return self._flood_notice(call, key) if count > self.options.max_repeats else None

    def _count_results(self, open_turn: _OpenTurn, end: int) -> None:
        """Tells the repeat counter of the open turn's results, up to the attempt at `end`."""
        new, self._counted = slice(self._counted, end), end
        attempts, batch = self._turns[-1].attempts[new], open_turn.batch
        results = [batch.for_reply(it).content if isinstance(it, Call) else "" for it in attempts]
        self._repeats.add(open_turn.identities[new], results)

    def _flood_notice(self, call: Call, key: Hashable) -> Result:
        self._floods.add(key)
        cause = f"you have already made this same call to {call.name}, so it was not run again."
        return Result(f"Error: {cause} Use the result that you already have, and answer now.", "error")

    def _doubtful_answer(self, parsed: ParsedOutput) -> ParsedOutput | None:
        """A doubtful turn, this or the last, that is now the answer. Our question about it then leaves the history."""
        if not self._ask_once.open:
            self._before_doubt = len(self._messages)
        answer = self._ask_once.settle(parsed, may_ask=self._round < self.options.max_rounds)
        if answer:
            del self._messages[self._before_doubt :]
        return answer

    @property
    def batch(self) -> Batch | None:
        """The calls that wait to be run."""
        return self._open.batch if self._open else None

    def to_ask_about(self) -> list[Call]:
        """The calls that `pause` must judge."""
        assert self._open
        return [call for call in self._open.batch.to_approve() if call.id not in (self._open.decisions or ())]

    def pause(self) -> None:
        """Ends the run with the open turn's echo. The pending calls are read back from that, as `resume` will."""
        assert self._open
        parsed, turn, _, identities, decisions = self._open
        echo = []
        if decisions is None:
            parsed = parsed if self._is_opening else with_unrepeatable_ids(parsed)
            echo = paused_echo(parsed, self._api, stores_ids=not self._is_opening)
        messages = sendable(self._messages + echo)
        stored = waiting_turn(self._history(messages))
        pending = Turn(stored).calls if stored else ()
        made = [key for it, key in zip(turn.attempts, identities, strict=True) if isinstance(it, Call)]
        if list(map(identity, pending)) != made:
            raise UsageError("this turn cannot be paused: this toolbox cannot read its calls back from the history")
        ids = iter(call.id for call in pending)
        self._turns[-1] = Turn(parsed.with_ids(it.verdict.id if it.fault else next(ids) for it in parsed.checked))
        self._results.append({})
        self._messages, self._open, self._pending, self.stop_reason = messages, None, pending, "paused"

    # Answering them.

    def answer(self) -> None:
        """Write the open turn and its results into the history."""
        assert self._open
        parsed, turn, batch, identities, _ = self._open
        ending = parsed.message.ending
        self._count_results(self._open, len(identities))
        results, written, self._answers = self._answered(self._open)
        self._messages, self._open = self._messages + written, None
        self._results.append(results)
        floods_on = self._floods & self._warned  # It repeats a call that the model has just been told not to repeat.
        self.stop_reason = "answered" if self._answers else "flooding" if floods_on else self._why_stop(turn, ending)
        if self.options.until and not turn.attempts and not self.stop_reason and ending.end is not End.PAUSE:
            reminder = Message("user", (Text(REMINDER.format(self.options.until)),))
            self._messages += codecs.for_replies(turn.api, self._api).encode(reminder)
        failed, ran = sum(results[it].status == "error" for it in batch.started), len(batch.started)
        counts = len(self._turns), ran, failed, len(turn.invalid_calls), len(results) - ran
        state = f"stopped: {self.stop_reason}" if self.stop_reason else "going on"
        logger.info("round %d: %d run (%d failed), %d invalid, %d held back; %s", *counts, state)

    def _answered(self, open_turn: _OpenTurn) -> tuple[dict[str, Result], list[Json], list[Any]]:
        """The turn's results as they stand, the messages that it adds, and what the `until` tool gave."""
        turn, batch, options = open_turn.turn, open_turn.batch, self.options
        results = batch.results()
        write = turn.messages if open_turn.decisions is None else turn.replies
        written = write({it.id: batch.for_reply(it) for it in turn.calls}, api=self._api, max_chars=options.max_chars)
        answers = (results[call.id] for call in turn.calls if call.name == options.until)
        return results, written, [result.content for result in answers if result.status == "success"]

    def _why_stop(self, turn: Turn, ending: Ending) -> StopReason | None:
        if not turn.calls and (turn.refusal or ending.end is End.FILTER):
            return "refused"
        if not turn.attempts and ending.end is not End.PAUSE:  # A paused turn is sent back to go on.
            if not ending.is_sound:
                return "truncated"
            if not self.options.until:
                return "answered"
        return "max_rounds" if self._round >= self.options.max_rounds else None

    def outcome(self, stop_reason: StopReason) -> Run:
        """The run as it stands. Each call of an open turn gets its result, or a reply that says why it has none."""
        messages, results, answers = list(self._messages), list(self._results), self._answers
        if self._open:
            last, written, answers = self._answered(self._open)
            messages, results = messages + written, [*results, last]
        messages = messages if self._pending else list(map(self._usual.as_sent, messages))
        usage, answer = sum((turn.usage for turn in self._turns if turn.usage), Usage()), next(iter(answers), None)
        return Run(self._content, messages, list(self._turns), results, usage, stop_reason, self._pending, answer)


class Requests:
    """Writes the history as each round sends it. A round reads only the messages that the last one added."""

    def __init__(self, parser: Parser, codec: Codec) -> None:
        self._parser = parser
        self._codec = codec
        self._start_again()

    def _start_again(self) -> None:
        self._known: list[Any] = []
        self._sent: list[Any] = []
        self._as_text = HistoryAsText()
        self.earlier = RequestHistory([], self._parser)

    def catch_up(self, messages: list[Any]) -> None:
        """Reads the new messages. If the history has changed in any other way than by a next turn, all of it is read
        again.
        """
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
            self.earlier = RequestHistory(new, self._parser, self.earlier)

    def messages(self, may_be_text: bool, dialect: str | None) -> tuple[list[Any], bool]:
        """A copy that `chat` may keep or change, and whether its calls were written as text."""
        written = self._as_text.written(dialect) if may_be_text else None
        return copied(written or self._sent), written is not None
