"""`Exchange`: one request of a client, through all of its tries.

It asks the upstream, judges the turn, and asks again while a call is invalid. Then it gives the client the answer:
untouched if nothing had to change, and else mended. It does no I/O, but yields the steps of `steps.py` for a driver to
carry out.
"""

from __future__ import annotations

import collections
import functools
import json
import logging
import threading
from typing import NamedTuple

from ..history.show import escape
from ..model.jsondata import as_dict, as_text, shorten
from ..model.message import CallPart, Cut
from ..model.names import new_id
from ..model.values import Json, ToolcallError
from ..scan.writing import renewed
from ..tools.tool import Tool
from ..turns.asking_again import AskOnce, apply_request_rules, is_surely_meant, unless_repeated
from ..turns.parser import ParsedOutput
from ..turns.toolbox import parser_of
from ..wire.fields import error_in, refuses_tools
from ..wire.requests import recorded_request
from ..wire.serving.chat import constrained
from ..wire.serving.protocol import Protocol
from .asking import UpstreamRequests
from .client_tools import CompiledTools, request_tools
from .client_turn import ClientTurn
from .connection import MOST_GATHERED, Connection, TooLarge
from .editing import ClientAnswer, UpstreamAnswer, add_counts, plan_for
from .steps import PassOn, Step, Steps, WriteRecord

# `RetriedIds`: which stored response holds the turn that a client got under another id.
#
# A Responses stream that has begun cannot change its id, or the SDK raises. If we then ask again, the client has the
# first try's id and the last try's calls, and would send their results to a response that does not hold them.


_MOST_KEPT = 10_000


class RetriedIds:
    def __init__(self) -> None:
        self._last_of = collections.OrderedDict[str, str]()
        self._lock = threading.Lock()

    def add(self, first: str, last: str) -> None:
        with self._lock:
            self._last_of[first] = last
            if len(self._last_of) > _MOST_KEPT:
                self._last_of.popitem(last=False)

    def redirected(self, request: Json) -> Json | None:
        """The request with the last try's id, if it goes on from such a stream."""
        last = self._last_of.get(as_text(request.get("previous_response_id")))
        return request | {"previous_response_id": last} if last else None


logger = logging.getLogger("toolcall_raw.gateway")
_LIGHT_REQUEST = 256 * 2**10
_NO_GRAMMAR = (400, 422, 500, 501)  # How an upstream says that it cannot constrain an answer.


class Settings(NamedTuple):
    retries: int
    emulate: bool
    guess: frozenset[str]
    dialects: frozenset[str] | None
    records: bool
    retried: RetriedIds


def log(path: str, note: str, level: int = logging.INFO) -> None:
    logger.log(level, "%s", escape(f"{path}: {shorten(note, 1000)}"))


def exchange_for(
    path: str, protocol: Protocol, body: bytes, is_signed: bool, settings: Settings
) -> Steps[Exchange | PassOn]:
    """Builds the request's exchange, unless its answer goes to the client untouched."""
    if len(body) > _LIGHT_REQUEST:
        yield Step.HEAVY
    try:
        request = as_dict(json.loads(body))
        if not is_signed and (redirected := settings.retried.redirected(request)):
            log(path, "went on from the response that was asked for again; its answer is passed on untouched")
            return PassOn(json.dumps(redirected).encode())
        if not (tools := protocol.tools_in(request)):
            return PassOn(None)
        reads_text = protocol.request_rules_of(request).allowed != frozenset()
        source = request_tools(tools, settings.guess, settings.dialects if reads_text else frozenset())
    except (ValueError, RecursionError):
        return PassOn(None)
    if not (compiled := protocol.why_left_alone(request) or source.compiled):
        yield Step.HEAVY
        compiled = source.compile()
    if isinstance(compiled, str) or not compiled.tools:
        log(path, f"passed on untouched: {compiled if isinstance(compiled, str) else 'it has only built-in tools'}")
        return PassOn(None)
    return Exchange(path, protocol, request, body, is_signed, compiled, settings)


class Exchange:
    """One request and its tries. If it `is_signed`, it has a signature over its body, so no other body can be sent."""

    def __init__(
        self,
        path: str,
        protocol: Protocol,
        request: Json,
        body: bytes,
        is_signed: bool,
        compiled: CompiledTools,
        settings: Settings,
    ) -> None:
        self._path = path
        self._protocol = protocol
        self._request = request
        self._is_large = len(body) > _LIGHT_REQUEST
        self._is_signed = is_signed
        self._compiled = compiled
        self._parser = parser_of(compiled.box)
        self._settings = settings
        self._requests = UpstreamRequests(protocol, request, body, compiled)
        self._requests.is_emulated = settings.emulate and protocol.can_emulate and not is_signed
        self._tries: list[UpstreamAnswer] = []
        self._notes: list[str] = []
        self.connection = Connection(protocol, request, compiled, settings.records)

    def steps(self) -> Steps[None]:
        try:
            yield from self._answer(*(yield from self._settle()))
        except TooLarge:
            message = f"The upstream's answer is past the limit of {MOST_GATHERED:,} bytes."
            self._notes.append(message)
            yield from self.connection.fail(UpstreamAnswer(200, []), 502, self._protocol.error_body(502, message))
        finally:
            if self._notes:
                log(self._path, "; ".join(self._notes))

    # Asking.

    def _settle(self) -> Steps[tuple[UpstreamAnswer, ClientTurn | None]]:
        """Asks until an answer will do, or none can come. Returns that try, and what it means for the client."""
        answer, doubted = (yield from self._ask_first()), None
        ask_once, refused = AskOnce(), list[ParsedOutput]()
        tries_left = 0 if self._is_signed else self._settings.retries
        while True:
            turn = self._client_turn_of(answer)
            may_ask = bool(turn and turn.may_ask_again and tries_left)
            if stands := ask_once.settle(answer.parsed, may_ask):
                answer = doubted or answer
                answer.parsed = stands
                self._notes += ["took a doubtful call for a part of the answer"]
                return answer, self._client_turn(answer, stands)
            if not (turn and turn.invalid and may_ask):
                return answer, turn
            self._notes.append(f"asked again for {turn.invalid[0].name or 'a call'} ({turn.invalid[0].reason})")
            refused.append(turn.parsed)
            self._requests.add_errors(turn.parsed)
            doubted, tries_left = answer if ask_once.open else None, tries_left - 1
            try:
                answer = yield from self._ask_again(None if tries_left else self._surely_meant(refused), refused[-1])
            except Exception:
                if not doubted:
                    raise
                answer = UpstreamAnswer(502, [])  # Our own question must not cost the client its answer.

    def _ask_first(self) -> Steps[UpstreamAnswer]:
        """Sends the client's request.

        It goes once more, as text, if the upstream refuses tools or hides earlier calls.
        """
        if self._is_large:
            yield Step.HEAVY
        request = None if self._is_signed else self._requests.next_request()
        self._notes += ["sent the calls and results as text"] if request else []
        answer = yield from self._ask(request)
        if self._is_signed:
            return answer
        parsed = answer.parsed
        if answer.status != 200 and refuses_tools(answer.response) and not self._requests.is_emulated:
            self._notes.append("emulated the tools, which the upstream refuses")
            self._requests.is_emulated = True
            self._tries.clear()
        elif parsed and self._requests.hid_its_calls(parsed) and self._client_turn(answer, parsed).may_ask_again:
            self._notes.append("asked again with the earlier calls as text")
        else:
            return answer
        return (yield from self._ask_again(None, None))

    def _ask(self, request: Json | None) -> Steps[UpstreamAnswer]:
        answer = yield from self.connection.ask(request, self._requests.all_messages(), is_first=not self._tries)
        self._tries.append(answer)
        return answer

    def _ask_again(self, tool: Tool | None, refused: ParsedOutput | None) -> Steps[UpstreamAnswer]:
        """Asks for another try. With a `tool`, the answer is held to its schema, if the upstream takes that."""
        yield Step.HEAVY
        request = self._requests.next_request() or self._request
        if tool is None or refused is None:
            return (yield from self._ask(request))
        answer = yield from self._ask(constrained(request, tool))
        if answer.status in _NO_GRAMMAR:
            return (yield from self._ask(request))
        self._notes.append("constrained by its schema")
        if answer.parsed and self._is_arguments(answer.parsed, tool):
            message = answer.parsed.message
            call = CallPart(tool.name, message.text, renewed(refused.checked[0].verdict.id), outside_call_field=True)
            parsed = self._parser.read(message._replace(parts=(call,)))
            answer.parsed = parsed._replace(message=message, cut=Cut(0, ""))
        return answer

    def _is_arguments(self, parsed: ParsedOutput, tool: Tool) -> bool:
        """Whether a constrained answer is the tool's bare arguments, as was asked for."""
        names = {it.verdict.name for it in parsed.checked} & self._compiled.tools.keys()
        return not parsed.message.calls and parsed.message.text.lstrip().startswith("{") and names <= {tool.name}

    def _surely_meant(self, refused: list[ParsedOutput]) -> Tool | None:
        """The tool that the last try may be constrained to: every try was one call to it that the model meant."""
        checked, request_rules = [it for parsed in refused for it in parsed.checked], self._requests.request_rules
        name = checked[0].verdict.name
        is_meant = all(it.verdict.name == name and (request_rules.needs_call or is_surely_meant(it)) for it in checked)
        may_be_called = request_rules.allowed is None or name in request_rules.allowed
        is_allowed = may_be_called and not self._request.get("response_format")
        tool = self._compiled.tools.get(name) if is_meant and is_allowed and len(checked) == len(refused) else None
        return tool if tool and tool.custom_format is None and self._protocol.can_constrain else None

    # Judging.

    def _client_turn(self, answer: UpstreamAnswer, parsed: ParsedOutput) -> ClientTurn:
        is_done = not answer.broke_off and (answer.queue is None or answer.queue.is_done)
        return ClientTurn(parsed, self._compiled, self._protocol, answer.queue is not None, is_done)

    def _client_turn_of(self, answer: UpstreamAnswer) -> ClientTurn | None:
        """Holds the answer to the request's rules and its history. None if it is no turn, but an error or unknown."""
        if not (parsed := answer.parsed):
            return None
        turn, is_first = self._client_turn(answer, parsed), answer is self._tries[0]
        parsed = unless_repeated(parsed, self._parser, self._requests.earlier.just_succeeded)
        rules = self._requests.request_rules
        parsed = apply_request_rules(rules, parsed, self._parser, lambda it: not is_first or bool(turn.change_of(it)))
        turn = turn if parsed is answer.parsed else self._client_turn(answer, parsed)
        answer.parsed = parsed
        return turn

    # Answering.

    def _answer(self, last: UpstreamAnswer, turn: ClientTurn | None) -> Steps[None]:
        """Records the tries, and gives the client the last one: as an error, or through `_write`."""
        first, connection = self._tries[0], self.connection
        if self._settings.records:
            yield WriteRecord(self._recorded(last))
            yield Step.HEAVY
        if turn is None or (last.status != 200 and turn.invalid and len(self._tries) == 1):
            self._notes += ["passed on unread: the answer is in no form of this API"] if last.status == 200 else []
            if connection.is_streaming:
                yield from connection.fail(last, last.status, self._protocol.as_error(last.status, last.response))
            else:
                yield from connection.write_whole(last, last.status, last.body)
        elif turn.invalid and not turn.is_cut:
            call, count = turn.invalid[0], len(self._tries)
            self._notes.append(f"refused {call.name or 'a call'} ({call.reason})")
            message = f"The model made no valid tool call in {count} {'tries' if count > 1 else 'try'}. {call.error}"
            if said := error_in(last.response):
                message += f" The upstream said: {said}"
            yield from connection.fail(last, 422, self._protocol.error_body(422, message))
        else:
            yield from self._write(first, last, turn)
        if last.broke_off:
            raise last.broke_off

    def _write(self, first: UpstreamAnswer, last: UpstreamAnswer, turn: ClientTurn) -> Steps[None]:
        """Writes a turn with no invalid call to the client, as it came if nothing has changed."""
        connection, queue = self.connection, last.queue
        changes = turn.changes()
        if queue and not changes and plan_for(queue, turn.parsed.message, turn.outgoing()).replaced:
            changes = ["joined the pieces of a call"]
        self._notes += changes
        if first is last and not changes:
            untouched = b"".join([it.raw for it in queue.waiting]) if queue else last.body
            yield from connection.write(last, untouched) if queue else connection.write_whole(last, 200, untouched)
            return
        counts = (it.queue.usage if it.queue else self._protocol.usage_in(it.response) for it in self._tries)
        usage = functools.reduce(add_counts, counts) if len(self._tries) > 1 else {}
        answer = ClientAnswer(self._protocol, first, last, turn, usage, connection.new_head())
        if first.queue or queue or (connection.wants_stream and last.status != 200):
            ids = [it.stored_id for it in (first, last)]
            if connection.is_streaming and all(ids) and ids[0] != ids[1] and self._protocol.stores_responses:
                self._settings.retried.add(*ids)
            yield from connection.write(first if first.queue else last, answer.streamed(connection.is_streaming))
        else:
            yield from connection.write_whole(last, 200, answer.whole())

    def _recorded(self, taken: UpstreamAnswer) -> list[Json]:
        """A line for each try. Only the messages and the tools are kept, since other fields may hold credentials."""
        try:
            request = recorded_request(self._protocol.codec, self._requests.history, self._compiled.tools.values())
        except ToolcallError as error:
            log(self._path, f"not recorded: {error}", logging.WARNING)
            return []
        request |= {key: self._request[key] for key in ("model", "system", "instructions") if key in self._request}
        run = {"id": new_id(), "round": 1} | self._parser.settings
        runs = ((it, run if it is taken else run | {"discarded": True}) for it in self._tries if it.parsed)
        return [{"request": request, "response": answer.recorded, "run": own} for answer, own in runs]
