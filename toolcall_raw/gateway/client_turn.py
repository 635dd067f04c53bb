"""`ClientTurn`: what one of the upstream's turns means for the client.

It says whether the turn can be passed on, must be mended, or should be asked for again, and it gives the calls as the
client gets them. A call to a tool that we did not compile is never touched.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ..model import jsondata
from ..model.message import CallPart, CheckedCall, Cut, End, Kind, Message, Opaque, Part, Text
from ..model.values import Call, InvalidCall
from ..tools.tool import origin_of
from ..turns.asking_again import is_doubtful
from ..turns.parser import ParsedOutput
from ..wire.outgoing import Outgoing
from ..wire.serving.protocol import Protocol
from ..wire.stored import is_servers_work
from .client_tools import CompiledTools


class ClientsCall(NamedTuple):
    """A call for the client."""

    place: int  # Of the call that it was made of, among the turn's.
    call: CallPart
    is_as_sent: bool


class ClientTurn:
    """`is_done`: the body said that it was over, whether or not it gave a finish reason."""

    def __init__(
        self, parsed: ParsedOutput, compiled: CompiledTools, protocol: Protocol, is_streamed: bool, is_done: bool
    ) -> None:
        self.parsed = parsed
        self._compiled = compiled
        self._rules = protocol.codec.rules._replace(legal_name=r"(?s).+")  # The client expects the names that it chose.
        self._codec = protocol.codec._replace(rules=self._rules)
        is_text = self._rules.arguments_are_text
        self._arguments_types = (str,) if is_text else (dict, str) if is_streamed and protocol.has_blocks else (dict,)
        # Beside a valid call, a doubtful one is only text.
        has_call = any(isinstance(it.verdict, Call) for it in parsed.checked)
        self._checked = [it for it in parsed.checked if not (has_call and is_doubtful(it))]
        self._ours = [it for it in self._checked if compiled.is_compiled(it.part)]
        self.invalid = [it.verdict for it in self._ours if isinstance(it.verdict, InvalidCall)]
        ending = parsed.message.ending
        is_broken = (ending.end is End.FAILURE and not ending.fault) or (ending.end is End.UNFINISHED and not is_done)
        has_call_from_text = any(it.part.outside_call_field for it in self._ours)
        is_short = ending.end is End.LENGTH and (bool(self.invalid) or not has_call_from_text)
        # The upstream's own ending stands. Asking again would meet the same limit or filter, or hide an error.
        self.is_cut = is_broken or is_short or ending.end is End.FILTER

    @property
    def may_ask_again(self) -> bool:
        """Whether a retry is safe: no tool would run twice on the server, and we can answer each call."""
        has_run = any(isinstance(it, Opaque) and is_servers_work(it) for it in self.parsed.message.parts)
        return len(self._ours) == len(self._checked) and not (has_run or self.is_cut)

    def changes(self) -> list[str]:
        """What differs from the upstream's turn, and why."""
        found = [change for it in self._ours if (change := self.change_of(it))]
        places = {it.place for it in self._checked if not it.part.outside_call_field}
        sent = [it for it in self.parsed.message.calls if not it.outside_call_field]
        has_copy = self.parsed.checked and len(places) < len(sent)
        return [*found, "dropped a copy of a call"] if has_copy else found

    def change_of(self, checked: CheckedCall) -> str | None:
        """Says for the log what must change in this call, or gives None if it can go as it was sent."""
        verdict, part = checked.verdict, checked.part
        if not self._compiled.is_compiled(part):
            return None
        if isinstance(verdict, InvalidCall):
            return f"left out {verdict.name or 'a call'} ({verdict.reason})"
        is_object = part.kind is Kind.CUSTOM or verdict.raw.lstrip().startswith("{")
        faults = {
            "name": part.name != verdict.name and not (part.namespace or verdict.repairs),
            "id": part.id != verdict.id and (self._rules.needs_ids or bool(part.id)),
            "arguments": not (is_object and isinstance(part.arguments, self._arguments_types)),
        }
        wrong = [cause for cause, is_wrong in faults.items() if is_wrong]
        causes = ["in the text"] if part.outside_call_field else wrong
        causes += dict.fromkeys(repair.code for repair in verdict.repairs)
        return f"mended {verdict.name} ({', '.join(causes)})" if causes else None

    def outgoing(self) -> list[ClientsCall]:
        """The calls that the client gets: the valid ones, mended where need be, and those that we do not judge."""
        calls: list[ClientsCall] = []
        outgoing = Outgoing(self._codec)
        for checked in self._checked:
            if not self.change_of(checked):
                calls.append(ClientsCall(checked.place, checked.part, True))
            elif isinstance(checked.verdict, Call):
                is_first = not calls or calls[-1].place != checked.place
                [call] = outgoing.calls([self._mended(checked.verdict, checked.part, is_first)], is_own=True)
                calls.append(ClientsCall(checked.place, call, False))
        return calls

    def _mended(self, call: Call, part: CallPart, is_first: bool) -> CallPart:
        """The call as the client gets it. If one call was split, only the first keeps the vendor's own fields."""
        tool = self._compiled.tools[call.name]
        native = part.native if is_first and not part.outside_call_field else None
        origin, is_custom = origin_of(tool), tool.custom_format is not None
        if namespace := origin.get("namespace"):
            native = {**(native or {}), "namespace": namespace}
        arguments = call.args["input"] if is_custom else jsondata.with_digits_of(call.raw, call.args)
        call_id = call.id if self._rules.needs_ids or part.id or part.text_form else ""
        kind = Kind.CUSTOM if is_custom else Kind.FUNCTION
        return CallPart(origin["name"] if namespace else call.name, arguments, call_id, native, kind)

    def message(self, cut: Cut | None) -> Message:
        """The turn with its valid calls in the API's own form, without the others, and with that cut in its text."""
        message = self.parsed.message._replace(parts=tuple(with_cut(self.parsed.message, cut)))
        return message.with_calls_at((it.place, it.call) for it in self.outgoing())


def with_cut(message: Message, cut: Cut | None) -> Iterator[Part]:
    """The message's parts with the calls cut out of its text. A text of which nothing is left is dropped."""
    offset = 0
    for part in message.parts:
        if cut and isinstance(part, Text):
            left, offset = cut.of(part.text, offset), offset + len(part.text)
            if left == part.text or left.strip():
                yield part._replace(text=left)
        else:
            yield part
