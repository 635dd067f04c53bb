"""`Queue`: holds the events of one streamed answer until they are safe to pass on.

An event with text is safe once the scanner knows that text to be no part of a call. From the first piece of a call, all
events wait for the verdict. Those that leave do so untouched and in order, and `editing.py` takes the rest.
"""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any, NamedTuple

from ..model.jsondata import as_dict, as_text
from ..model.message import CallPart
from ..model.values import Json
from ..turns.parser import ParsedOutput
from ..turns.stream import WatchedStream
from ..wire.framing import DONE, Framing, Unreadable
from ..wire.serving.protocol import CallFragment, EventRole, Packet, Packets, Protocol


class QueuedEvent(NamedTuple):
    """One event. Only its bytes are kept, since a decoded one is ten times as large."""

    raw: bytes
    role: EventRole
    text_end: int = 0  # The length of the answer's text after it.
    calls: tuple[object, ...] = ()  # The keys of those that it has pieces of.
    block: object = None
    is_json: bool = True


class Queue:
    """`is_judged` says whether a call is one that we judge. `head` serves until the stream has given its own."""

    def __init__(
        self, protocol: Protocol, stream: WatchedStream, is_judged: Callable[[CallPart], bool], head: Json
    ) -> None:
        self._protocol = protocol
        self._stream = stream
        self._is_judged = is_judged
        self._packets = Packets(protocol.in_lines)
        self._openers: list[QueuedEvent] = []  # They are safe, and only wait for something to follow.
        self._unsettled: collections.deque[QueuedEvent] = collections.deque()  # They wait for the scanner.
        self._held: list[QueuedEvent] = []
        self._size = 0
        self.has_head = self._has_begun = False
        self._keys_by_id: dict[str, object] = {}
        self._last = self._last_in_block = b""
        self.has_blocks = protocol.has_blocks
        self.head = head
        self.usage: Json = {}
        self.pieces: dict[object, list[CallFragment]] = {}  # Of each call, as a client would join them.
        self.is_done = False  # It has said `[DONE]`.
        self.blocks: dict[object, None] = {}  # Those that the client has seen begin.

    @property
    def size(self) -> int:
        """The bytes that wait here, or the characters of the answer if those are more."""
        return max(self._size + len(self._packets.waiting), self._stream.size)

    @property
    def waiting(self) -> list[QueuedEvent]:
        return [*self._openers, *self._unsettled, *self._held]

    def last_event(self, in_block: bool = False) -> Json:
        """The last event that has left the queue."""
        values = Framing().values_in(self._last_in_block if in_block else self._last)
        return as_dict(values[-1]) if values else {}

    def feed(self, data: bytes) -> None:
        """Takes the upstream's next bytes. No data is the end of the body."""
        for packet in self._packets.feed(data):
            event = self._read(packet)
            self._size += len(packet.raw)
            call = self._stream.latest_call
            is_held = self._held or event.role is EventRole.ENDS or (call and self._is_judged(call))
            (self._held if is_held else self._unsettled).append(event)

    def _read(self, packet: Packet) -> QueuedEvent:
        role, calls, block, is_json = EventRole.IDLE, list[object](), None, False
        for value in packet.values:
            if type(value) is dict:
                self._stream.take(value)
                role = role if role is EventRole.ENDS else self._protocol.role_of(value)
                block, is_json = self._protocol.block_of(value), True
                if role is not EventRole.OTHER or self._stream.latest_call or not self.has_head:
                    calls += self._note(value, role)
            elif value is DONE:
                self.is_done, role = True, EventRole.ENDS
            elif isinstance(value, Unreadable) and "{" in value.text:  # Anything else cannot be a lost chunk.
                self._stream.take(value)
        return QueuedEvent(packet.raw, role, self._stream.length, tuple(calls), block, is_json)

    def _note(self, event: Json, role: EventRole) -> list[Any]:
        """Notes the event's head, usage and pieces of calls. Returns the keys of those calls."""
        protocol, keys = self._protocol, []
        if not self.has_head and (head := protocol.head_in(event)):
            self.head, self.has_head = head, True
        if role is not EventRole.OTHER:
            self.usage |= protocol.usage_in(event)
        for piece in protocol.pieces_in(event):
            key = ("alone", len(self.pieces)) if piece.key is None else piece.key
            if piece.id:  # A last event that lists the calls again may count them in another way.
                known = self._keys_by_id.setdefault(as_text(piece.id), key)
                key = known if role is EventRole.ENDS and protocol.has_blocks else key
            self.pieces.setdefault(key, []).append(piece)
            keys.append(key)
        return keys

    def release(self, at_once: bool = False) -> bytes:
        """The events that may leave now.

        The stream's opening waits for the first news, so that an early error can have its own status, unless it must go
        `at_once`. The opening of a text waits for some text, since the client must not be left with an empty one.
        """
        unsettled, safe, settled, count = self._unsettled, self._openers, self._stream.settled, 0
        while unsettled and unsettled[0].text_end <= settled:
            safe.append(unsettled.popleft())
            if safe[-1].role in (EventRole.OTHER, EventRole.OPENS_BLOCK):
                count = len(safe)
        self._has_begun |= at_once or count > 0
        while self._has_begun and count < len(safe) and safe[count].role is EventRole.IDLE:
            count += 1
        leaving, safe[:count] = safe[:count], []
        for event in leaving:
            self._size -= len(event.raw)
            self._last = event.raw if event.is_json else self._last
            if event.block is not None:
                self.blocks[event.block], self._last_in_block = None, event.raw
        return b"".join([event.raw for event in leaving])

    def close(self) -> ParsedOutput:
        return self._stream.parse()
