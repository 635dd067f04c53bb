"""Makes the client's answer of the upstream's: the first try's text, and the last try's calls or else its text."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ..model.message import CallPart, Cut, End, Message, Part, Reasoning, Text
from ..model.plain import as_text
from ..model.values import Json
from ..turns.reader import Reading
from ..wire.serving.protocol import Final, Protocol, Role, as_bytes
from .editing import Editor, Event
from .plan import plan_for
from .queue import Queue
from .steps import Headers
from .verdict import Verdict, with_cut

_ALL_TEXT = Cut(0, "")


@dataclass(eq=False)
class Try:
    """One answer of the upstream. It has a `queue` if it was streamed, and else a `body`."""

    status: int
    headers: Headers
    body: bytes = b""
    response: Json = field(default_factory=dict)
    queue: Queue | None = None
    reading: Reading | None = None  # None for an error, and for all else that is no turn.
    recorded: Any = None
    broke_off: Exception | None = None

    @property
    def is_refusal(self) -> bool:
        """Whether it ends in an error by which the server refuses a call."""
        ending = self.reading.message.ending if self.reading else None
        return ending is not None and ending.end in (End.TEXT_RETURNED, End.CALL_WITHHELD)

    @property
    def stored_id(self) -> str:
        """The upstream's own id for it. It is empty for a refusal, which no server stores."""
        head = self.response if self.queue is None else self.queue.head if self.queue.has_head else {}
        return "" if self.is_refusal else as_text(head.get("id"))

    @property
    def text(self) -> str:
        """As it was written, without the calls that were made in it."""
        text = self.reading.message.text if self.reading else ""
        return self.reading.cut.of(text) if self.reading and self.reading.cut else text


def add_counts(total: Any, more: Any) -> Any:
    if isinstance(total, dict) and isinstance(more, dict):
        return {key: add_counts(total.get(key), more.get(key)) for key in total | more}
    if all(isinstance(it, (int, float)) and not isinstance(it, bool) for it in (total, more)):
        return total + more
    return total if more is None else more


class Answer:
    """`usage` is that of all tries, if there were several. `head` serves where the upstream gave no response at all."""

    def __init__(self, protocol: Protocol, first: Try, last: Try, verdict: Verdict, usage: Json, head: Json) -> None:
        self._protocol = protocol
        self._first, self._last = first, last
        self._verdict = verdict
        self._head = head
        self._cut = verdict.reading.cut if first is last else _ALL_TEXT
        self._final = Final(verdict.message(self._cut), verdict.is_cut, usage)
        self._last_words = "" if first is last or self._final.message.calls else last.text

    def whole(self) -> bytes:
        first = "" if self._first is self._last else self._first.text
        message = _with_text(self._final.message, _joined(first, self._last_words))
        response = self._head if self._last.is_refusal else self._last.response
        return as_bytes(self._protocol.whole(response, self._final._replace(message=message)))

    def streamed(self, has_begun: bool) -> bytes:
        """Unless the client's stream `has_begun`, it gets the id of the last try, from which the client may go on."""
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

    def _own_events(self, editor: Editor) -> tuple[list[Event], list[CallPart]]:
        """The last try's events, and the calls that have no place among them."""
        queue, message = self._last.queue, self._verdict.reading.message
        assert queue
        plan = plan_for(queue, message, self._verdict.outgoing())
        events = editor.events_of(queue, message.text, self._cut, plan)
        if self._first.queue and self._first is not self._last:
            events = [it for it in events if it.sent.role is not Role.IDLE]
        return events, plan.added


def rest_of(first: Try, editor: Editor) -> list[Event]:
    """What still waits of a try that was refused, without its calls and its ending."""
    assert first.queue and first.reading
    message, cut = first.reading.message, first.reading.cut
    return editor.without_ending(editor.events_of(first.queue, message.text, cut, plan_for(first.queue, message, [])))


def _parts_but_calls(first: Try) -> list[Part]:
    assert first.reading
    return [it for it in with_cut(first.reading.message, first.reading.cut) if not isinstance(it, CallPart)]


def _joined(first: str, second: str) -> str:
    return f"{first}\n\n{second}" if first.strip() and second.strip() else first + second


def _with_text(message: Message, text: str) -> Message:
    """Puts the text after the message's reasoning, unless that must stand straight before its own call."""
    parts = message.parts
    at = next((at for at, it in enumerate(parts) if not isinstance(it, Reasoning) or it.bound), len(parts))
    return message._replace(parts=(*parts[:at], Text(text), *parts[at:])) if text.strip() else message
