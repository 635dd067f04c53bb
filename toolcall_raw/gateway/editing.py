"""Makes the client's answer when something has to change.

There are three steps. `plan_for` says which of a stream's calls may stay as they were sent. `Editor` changes the events
that still wait in the queue, and an event with nothing to mend keeps its bytes. `ClientAnswer` puts several tries
together: the first one's text, and the last one's calls or else its text.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..model.jsondata import as_text, pair_surrogates
from ..model.message import CallPart, Cut, End, Kind, Message, Opaque, Part, Reasoning, Text
from ..model.values import Json
from ..repair.strict import spelling
from ..turns.parser import ParsedOutput
from ..wire.framing import DONE, Framing
from ..wire.serving.protocol import CallFragment, EventRole, FinalTurn, Protocol, as_bytes
from .client_turn import ClientsCall, ClientTurn, with_cut
from .queue import Queue, QueuedEvent
from .steps import Headers

# Which calls of a stream may stay as they were sent, and what takes the place of the others.


class Plan(NamedTuple):
    replaced: dict[object, list[CallPart]]  # For each key whose events go, the calls in their place.
    added: list[CallPart]


def plan_for(queue: Queue, message: Message, outgoing: Sequence[ClientsCall]) -> Plan:
    """Finds the calls whose events must be replaced.

    One stays only if a plain client would join its pieces as we did.
    """
    ran = [part.id for part in message.parts if isinstance(part, Opaque) and part.id]
    keys = [key for key, pieces in queue.pieces.items() if not any(it.is_servers or it.id in ran for it in pieces)]
    places = [place for place, call in enumerate(message.calls) if not call.outside_call_field]
    replaced: dict[object, list[CallPart]] = {}
    for key, place in zip(keys, places, strict=False):
        own = [it for it in outgoing if it.place == place]
        if not (len(own) == 1 and own[0].is_as_sent and _adds_up_to(queue.pieces[key], own[0].call)):
            replaced[key] = [it.call for it in own]
    if len(keys) != len(places) or (replaced and _share_an_event(queue)):
        return Plan({key: [] for key in keys}, [it.call for it in outgoing])
    return Plan(replaced, [it.call for it in outgoing if it.place not in places])


def _share_an_event(queue: Queue) -> bool:
    """Whether one event has pieces of two calls. Responses' last event does not count, as it is written anew in any
    case.
    """
    return any(len(set(it.calls)) > 1 and not (it.role is EventRole.ENDS and queue.has_blocks) for it in queue.waiting)


def _adds_up_to(pieces: list[CallFragment], call: CallPart) -> bool:
    if call.kind is Kind.BUILT_IN:
        return True
    names, source = [as_text(it.name) for it in pieces if it.name], call.source
    has_its_name = "".join(names) == call.name or set(names) == {call.name}
    versions = [CallPart("", it.whole).source for it in pieces if it.whole is not None]
    versions += filter(None, [pair_surrogates("".join([as_text(it.fragment) for it in pieces]))])
    has_its_arguments = all(it == source or spelling(it) == spelling(source) for it in versions or ["{}"])
    return has_its_name and has_its_arguments and all(it.id == call.id for it in pieces if it.id)


# Edits the events that still wait in a queue. One that holds nothing to mend keeps its bytes.


_OPENS = (EventRole.OPENS_BLOCK, EventRole.OPENS_TEXT)


class StreamEvent(NamedTuple):
    value: Any  # None for a comment.
    sent: QueuedEvent  # As the upstream sent it. It has no bytes once it is changed.
    is_left_out: bool = False

    def edited(self, edit: Callable[[Json], Json | None]) -> StreamEvent:
        value = edit(self.value) if type(self.value) is dict else self.value
        if value == self.value:
            return self
        return self._replace(is_left_out=True) if value is None else StreamEvent(value, self.sent._replace(raw=b""))


class Editor:
    """Writes the rest of the client's stream, after what `first` has let go."""

    def __init__(self, protocol: Protocol, head: Json, first: Queue | None) -> None:
        self._protocol = protocol
        self._head = head
        self._numbers = {key: number for number, key in enumerate(first.blocks if first else ())}
        self._count = len(self._numbers)
        self._previous = first.last_event() if first else {}
        self._last_in_block = first.last_event(in_block=True) if first else {}
        self._new_keys = (f"new {number}" for number in itertools.count())

    def events_of(self, queue: Queue, text: str, cut: Cut | None, plan: Plan) -> list[StreamEvent]:
        """Decodes what waits in the queue. The calls are cut out of its `text`, and its own calls are changed as
        planned.
        """
        framing, events = Framing(), list[StreamEvent]()
        for sent in queue.waiting:
            values = framing.values_in(sent.raw) or [None]
            each = sent if len(values) == 1 else sent._replace(raw=b"")
            events += (StreamEvent(it, each) for it in values if it is None or it is DONE or type(it) is dict)
        events = self._with_cut(events, text, cut, queue) if cut else events
        return list(_without_blocks(self._with_calls(events, plan)))

    def _with_cut(self, events: list[StreamEvent], text: str, cut: Cut, queue: Queue) -> list[StreamEvent]:
        """Applies the cut to each event's text. A block that loses all of its text goes too."""
        has_text = dict.fromkeys(queue.blocks, True)

        def with_cut(event: StreamEvent) -> StreamEvent:
            def change(piece: str) -> str:
                left = _left_of(piece, text, event.sent.text_end, cut)
                if piece:
                    has_text[event.sent.block] = has_text.get(event.sent.block) or bool(left.strip())
                return left

            return event.edited(lambda value: self._protocol.with_texts(value, change))

        edited = [it for it in map(with_cut, events) if not it.is_left_out]
        emptied = {block for block, is_kept in has_text.items() if not is_kept}
        opens = EventRole.OPENS_TEXT
        return [it._replace(is_left_out=it.sent.role is opens and it.sent.block in emptied) for it in edited]

    def _with_calls(self, events: list[StreamEvent], plan: Plan) -> Iterator[StreamEvent]:
        unwritten = dict(plan.replaced)
        for event in events:
            if plan.replaced.keys().isdisjoint(event.sent.calls):
                yield event
            else:
                yield from self.events_for(call for key in event.sent.calls for call in unwritten.pop(key, ()))
                yield event.edited(self._protocol.without_calls)

    def events_for(self, parts: Iterable[Text | CallPart]) -> list[StreamEvent]:
        each = (self._protocol.events_for(part, next(self._new_keys), self._head) for part in parts)
        return self.new(itertools.chain.from_iterable(each))

    def new(self, values: Iterable[Any]) -> list[StreamEvent]:
        role_of = self._protocol.role_of
        return [StreamEvent(it, QueuedEvent(b"", EventRole.ENDS if it is DONE else role_of(it))) for it in values]

    def without_ending(self, events: list[StreamEvent]) -> list[StreamEvent]:
        kept: list[StreamEvent] = []
        for event in events:
            if event.sent.role is not EventRole.ENDS:
                kept.append(event)
            elif event.value is not DONE and (left := self._protocol.without_ending(event.value)):
                kept += self.new([left])
        return kept

    def with_ending(self, events: list[StreamEvent], added: list[StreamEvent], final: FinalTurn) -> list[StreamEvent]:
        """Puts `added` before the first event that ends the stream, and gives the ending its new reason and usage."""
        end = next((at for at, it in enumerate(events) if it.sent.role is EventRole.ENDS), len(events))
        ending = (it.edited(lambda value: self._protocol.with_ending(value, final)) for it in events[end:])
        return [*events[:end], *added, *ending]

    def next_try(self) -> bytes:
        """Ends the open block, and forgets the block indexes, since the next try's start again at 0."""
        self._numbers = {}
        return self._end_block()

    def write(self, events: list[StreamEvent]) -> bytes:
        """Frames the events for the client, with their indexes and ids made to follow on from what it has had."""
        protocol, written = self._protocol, list[bytes]()
        for event in events:
            if event.sent.role in (*_OPENS, EventRole.ENDS) and not event.sent.raw:
                written.append(self._end_block())
            event = event.edited(lambda value: protocol.fitted(value, self._number, self._head, self._previous))
            if type(event.value) is dict:
                self._previous = event.value
                self._last_in_block = self._last_in_block if protocol.block_of(event.value) is None else event.value
            written.append(event.sent.raw or protocol.frame(event.value))
        return b"".join(written)

    def _end_block(self) -> bytes:
        last, self._last_in_block = self._last_in_block, {}
        return b"".join(map(self._protocol.frame, self._protocol.end_of_block(last)))

    def _number(self, key: object) -> int:
        if key not in self._numbers:
            self._numbers[key], self._count = self._count, self._count + 1
        return self._numbers[key]


def _left_of(piece: str, text: str, end: int, cut: Cut) -> str:
    """What the cut leaves of a piece of the text that ends at `end`, or of a copy of an earlier piece."""
    start = max(0, end - len(piece))
    found = start if text.startswith(piece, start) else text.rfind(piece, 0, end)
    if found >= 0:
        return cut.of(piece, found)
    return piece if end <= cut.start else cut.of(text[start:end], start)  # It holds half of a character.


def _without_blocks(events: Iterable[StreamEvent]) -> Iterator[StreamEvent]:
    """Drops each event that is left out, and the later ones of its block. Some servers use an index again."""
    gone = set[object]()
    for event in events:
        block = event.sent.block
        if event.is_left_out:
            gone.add(block)
        elif block is None or block not in gone or event.sent.role in _OPENS:
            gone.discard(block)
            yield event


# Makes the client's answer of the upstream's: the first try's text, and the last try's calls or else its text.


_ALL_TEXT = Cut(0, "")


@dataclass(eq=False)
class UpstreamAnswer:
    """One answer of the upstream. It has a `queue` if it was streamed, and else a `body`."""

    status: int
    headers: Headers
    body: bytes = b""
    response: Json = field(default_factory=dict)
    queue: Queue | None = None
    parsed: ParsedOutput | None = None  # None for an error, and for all else that is no turn.
    recorded: Any = None
    broke_off: Exception | None = None

    @property
    def is_refusal(self) -> bool:
        """Whether it ends in an error by which the server refuses a call."""
        ending = self.parsed.message.ending if self.parsed else None
        return ending is not None and ending.end in (End.TEXT_RETURNED, End.CALL_WITHHELD)

    @property
    def stored_id(self) -> str:
        """The upstream's own id for it. It is empty for a refusal, which no server stores."""
        head = self.response if self.queue is None else self.queue.head if self.queue.has_head else {}
        return "" if self.is_refusal else as_text(head.get("id"))

    @property
    def text(self) -> str:
        """Its text as it was written, without the calls that were made in it."""
        text = self.parsed.message.text if self.parsed else ""
        return self.parsed.cut.of(text) if self.parsed and self.parsed.cut else text


def add_counts(total: Any, more: Any) -> Any:
    if isinstance(total, dict) and isinstance(more, dict):
        return {key: add_counts(total.get(key), more.get(key)) for key in total | more}
    if all(isinstance(it, (int, float)) and not isinstance(it, bool) for it in (total, more)):
        return total + more
    return total if more is None else more


class ClientAnswer:
    """The client's answer, made of the first try and the last, which may be the same.

    `usage` is that of all tries, if there were several. `head` serves where the upstream gave no response at all.
    """

    def __init__(
        self, protocol: Protocol, first: UpstreamAnswer, last: UpstreamAnswer, turn: ClientTurn, usage: Json, head: Json
    ) -> None:
        self._protocol = protocol
        self._first, self._last = first, last
        self._client_turn = turn
        self._head = head
        self._cut = turn.parsed.cut if first is last else _ALL_TEXT
        self._final = FinalTurn(turn.message(self._cut), turn.is_cut, usage)
        self._last_words = "" if first is last or self._final.message.calls else last.text

    def whole(self) -> bytes:
        first = "" if self._first is self._last else self._first.text
        message = _with_text(self._final.message, _joined(first, self._last_words))
        response = self._head if self._last.is_refusal else self._last.response
        return as_bytes(self._protocol.whole(response, self._final._replace(message=message)))

    def streamed(self, has_begun: bool) -> bytes:
        """The rest of the client's stream. Unless that `has_begun`, it gets the last try's id, which the client may go
        on from.
        """
        protocol, first, last = self._protocol, self._first, self._last
        lead = first.queue or last.queue
        head = lead.head if lead else self._head
        head = head | {"id": last.stored_id} if last.stored_id and not has_begun else head
        editor, written, parts = Editor(protocol, head, first.queue), b"", self._final.message.parts
        said = "" if first is last else _joined(first.text, self._last_words)
        if first.queue and first is not last:
            written, said = editor.write(rest_of(first, editor)) + editor.next_try(), said[len(first.text) :]
            parts = (*_parts_but_calls(first), *parts)
        events, calls = self._own_events(editor) if last.queue else ([], self._final.message.calls)
        if not lead:
            events = editor.new(protocol.opening(head))
        if last.is_refusal or not last.queue:
            events = editor.without_ending(events) + editor.new(protocol.closing(head))
        added: list[Text | CallPart] = [*([Text(said)] if said.strip() else []), *calls]
        ids = {call.id for call in calls}
        parts = (*(it for it in parts if not (isinstance(it, CallPart) and it.id in ids)), *added)
        final = self._final._replace(message=self._final.message._replace(parts=parts))
        return written + editor.write(editor.with_ending(events, editor.events_for(added), final))

    def _own_events(self, editor: Editor) -> tuple[list[StreamEvent], list[CallPart]]:
        """The last try's events, and the calls that have no place among them."""
        queue, message = self._last.queue, self._client_turn.parsed.message
        assert queue
        plan = plan_for(queue, message, self._client_turn.outgoing())
        events = editor.events_of(queue, message.text, self._cut, plan)
        if self._first.queue and self._first is not self._last:
            events = [it for it in events if it.sent.role is not EventRole.IDLE]
        return events, plan.added


def rest_of(first: UpstreamAnswer, editor: Editor) -> list[StreamEvent]:
    """What still waits of a try that was refused, without its calls and its ending."""
    assert first.queue and first.parsed
    message, cut = first.parsed.message, first.parsed.cut
    return editor.without_ending(editor.events_of(first.queue, message.text, cut, plan_for(first.queue, message, [])))


def _parts_but_calls(first: UpstreamAnswer) -> list[Part]:
    assert first.parsed
    return [it for it in with_cut(first.parsed.message, first.parsed.cut) if not isinstance(it, CallPart)]


def _joined(first: str, second: str) -> str:
    return f"{first}\n\n{second}" if first.strip() and second.strip() else first + second


def _with_text(message: Message, text: str) -> Message:
    """Puts the text after the message's reasoning, unless that must stand straight before its own call."""
    parts = message.parts
    at = next((at for at, it in enumerate(parts) if not isinstance(it, Reasoning) or it.bound), len(parts))
    return message._replace(parts=(*parts[:at], Text(text), *parts[at:])) if text.strip() else message
