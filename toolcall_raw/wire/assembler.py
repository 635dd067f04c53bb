"""`Assembler`: joins what a codec finds in each chunk into one message's parts. It knows no API.

A codec says "a part begins", "here is more of it" or "here it is whole", each with a key: whatever the stream points to
a part with, such as its index. Servers leave keys out, reuse them and change them, and the rules for that are here and
in `drafts.py`, once for all APIs.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from ..model.events import CallStarted
from ..model.jsondata import sendable
from ..model.message import (
    CUT_OFF,
    STRAY_ARGUMENTS,
    CallPart,
    Opaque,
    Part,
    Reasoning,
    Refusal,
    Text,
    is_blank,
    is_empty,
)
from ..model.values import Json, Usage
from .drafts import CallDraft, Draft, VendorFields, is_same, match


class Listener(Protocol):
    """Where a stream's assembler reports what arrives."""

    def on_text(self, text: str) -> None: ...
    def on_reasoning(self, text: str) -> None: ...
    def on_call(self, name: str, call_id: str) -> CallStarted | None: ...
    def offers(self, name: str) -> bool: ...


class OutputReport:
    """What a server says of its output as a whole. The defaults live on the class, since most say little."""

    native: Json | None = None  # The message that held the parts.
    reasons: tuple[str, ...] = ()
    vendors_reason = ""  # A router passes this on beside its own.
    detail = ""
    unfinished = False  # This is a stream, or a snapshot of one, so only a finish reason shows that it ended.
    usage: Usage | None = None
    counts: Json | None = None  # Token counts so far, for an API that sends them in instalments.
    error: str | None = None

    def end(self, reason: str, detail: str = "") -> None:
        if reason and reason not in self.reasons[-8:]:
            self.reasons, self.detail = (*self.reasons[:16], reason), detail or self.detail


class Assembler(OutputReport):
    """With no listener it is fed one whole response, and sets up nothing for pieces until one comes."""

    streaming = False
    size = 0  # Characters kept so far.
    latest: CallDraft | None = None
    _whole: Sequence[Part] = ()
    _drafts: list[Draft | CallDraft] | None = None
    _unfinished: Draft | CallDraft | None = None

    def __init__(self, listener: Listener | None = None) -> None:
        self.listener = listener
        if listener:
            self._open()

    def _open(self) -> list[Draft | CallDraft]:
        if self._drafts is None:
            self._drafts = []
            self._keyed: dict[object, Draft | CallDraft] = {}
            self._calls: dict[object, CallDraft] = {}
            self._by_id: dict[str, CallDraft] = {}
            self._fields = VendorFields()
            for part in self._whole:
                self.add(part)
        return self._drafts

    # Parts that begin, or come whole.

    def add(self, part: Part, *keys: object) -> None:
        """Starts a new part, which the `keys` point to from now on."""
        self._open()
        earlier = self._calls.get(keys[0]) if keys and isinstance(part, CallPart) else None
        if earlier and isinstance(part, CallPart) and earlier.part.open and not earlier.has_arguments:
            if (earlier.part.id, earlier.part.name) == (part.id, part.name) and part.id:
                earlier.restate(part)
                return
            earlier.part = earlier.part.refused(STRAY_ARGUMENTS)  # Whatever follows could be meant for either.
        draft = self._start(part)
        for key in keys:
            self._bind(key, draft)
        self._announce(draft)

    def restate(self, part: Part, *keys: object) -> None:
        """Takes a part that the server now gives whole. It may have come before, in pieces."""
        key = self.find(*keys[:-1])
        draft = self._keyed.get(key)
        if isinstance(part, CallPart) and not (isinstance(draft, CallDraft) and draft.part.id == part.id):
            known = self._by_id.get(part.id)
            draft = known if known and not known.restated else draft
        if draft and not draft.restated:
            self._restate(draft, part)
        elif not draft or not is_same(draft, part):
            self.add(part, *keys)
            self._keyed[keys[0]].restated = True

    def take(self, parts: Sequence[Part], native: Json | None = None) -> None:
        """Takes all the parts as the server finally gives them. Any that came only in pieces stay too."""
        self.native = native or self.native
        if self._drafts is None and not self._whole:
            self._whole = parts
            return
        drafts = self._open()
        earlier, found = list(drafts), match(drafts, parts)
        for place, part in enumerate(parts):
            if place in found:
                self._restate(found[place], part)
            else:
                self.add(part)
                found[place] = drafts[-1]
        # A part that only came in pieces keeps its place after its neighbour.
        order, last = {id(draft): place for place, draft in found.items()}, -1
        for draft in earlier:
            last = order.setdefault(id(draft), last)
        drafts.sort(key=lambda draft: order[id(draft)])

    # Pieces.

    def say(self, kind: type[Text | Reasoning | Refusal], text: str, key: object) -> None:
        """Adds text to the part with that key, or starts one of that kind."""
        draft = self._draft_at(key)
        if not isinstance(draft, Draft) or type(draft.part) is not kind or draft.restated:
            self.add(kind(text), key)
        else:
            self.size += draft.text.write(text)
            self._tell(draft.part, text)

    def add_fragment(self, key: object, fragment: str) -> bool:
        """Adds text to an open call's arguments, which is what nearly every chunk does. False: use `extend_call`."""
        call = self._calls.get(key) if self._drafts else None
        if call is None or call.header or not call.announced:
            return False
        self.size += len(fragment)
        self.latest = call
        call.add(fragment)
        return True

    def extend_call(self, key: object, piece: CallPart) -> None:
        """Adds any piece of a call: an id, a name or arguments. It may begin another call, even under the same key."""
        self._open()
        call = self._call_for(key, piece)
        if call is None or call.restated or call.is_followed_by(piece, self._offers):
            header = call.header if call and not piece.name else None
            started = self._start(piece._replace(name=header.name, id=header.id or piece.id) if header else piece)
            assert isinstance(started, CallDraft)
            if call:
                call.header = None
            call, started.from_piece = started, True
        else:
            others = len(str(piece.unknown_fields or "")) or 1  # Even an empty piece counts towards the limit.
            self.size += len(piece.source) + len(piece.name) + len(piece.id) + others
            call.extend(piece)
        self.latest = call
        self._bind(key, call)
        if call.part.name and (piece.arguments or self._offers(call.part.name)):
            self._announce(call)

    def _call_for(self, key: object, piece: CallPart) -> CallDraft | None:
        """The call that a piece belongs to: by its key, unless its id is that of another call."""
        call, known = self.latest if key is None else self._calls.get(key), self._by_id.get(piece.id)
        if not known or (call and call.part.id == piece.id):
            return call
        goes_on = piece.arguments and piece.name == known.part.name and known.takes(piece.arguments)
        return known if goes_on or not piece.name else call

    def state_arguments(self, key: object, arguments: Any) -> None:
        """Ends a call, with all of its arguments."""
        self._open()
        if key not in self._calls:
            self.extend_call(key, CallPart("", None))
        self._calls[key].state(arguments)
        self.stop(key)

    def annotate(self, fields: Json, key: object = ..., may_repeat: bool = False) -> None:
        """Adds the vendor's own fields, such as a signature, to the part with that key or else to the message."""
        self._open()
        target = self._fields if key is ... else self._keyed[key].fields if key in self._keyed else VendorFields()
        for name, value in fields.items():
            if value is not None:
                target.add(name, value, may_repeat)
                self._count(value if may_repeat or key is not ... else "")

    def stop(self, key: object, whole: bool = True) -> None:
        """Notes that a part has ended. One that is not `whole` is not echoed, unless it is text."""
        draft = self._draft_at(key)
        if isinstance(draft, CallDraft):
            draft.part = draft.part._replace(open=False) if whole else draft.part.refused(CUT_OFF)
        elif draft and not whole and not isinstance(draft.part, Text):
            draft.restate(draft.part._replace(native=None))
        if not whole:
            self._unfinished = draft

    def withdraw(self, key: object) -> None:
        """Drops a part that the server did not finish, and has replaced by another."""
        if self._open() and self._drafts and self._drafts[-1] is self._keyed.get(key) is self._unfinished:
            self._drafts.pop()
            self._calls.pop(key, None)

    def doubt(self, key: object) -> None:
        """Notes that something unknown was sent to that call. If it ends with no arguments, it is refused."""
        draft = self._draft_at(key)
        if isinstance(draft, CallDraft):
            draft.doubted = True

    # Questions.

    def find(self, *keys: object) -> object:
        """The first of the keys that points to a part, or else the first."""
        self._open()
        return next((key for key in keys if key in self._keyed), keys[0])

    def part_at(self, key: object) -> Part | None:
        draft = self._draft_at(key)
        return draft.part if draft else None

    def last_part(self) -> Part | None:
        return self._drafts[-1].part if self._drafts else None

    def parts(self, sound: bool) -> tuple[Part, ...]:
        """The finished parts. `sound`: the output is known to have ended well."""
        if self._drafts is None:
            return tuple(self._whole)
        parts: list[Part] = []
        for draft in self._with_loose_arguments_joined():
            if isinstance(draft, Draft):
                parts.append(draft.result())
                continue
            call = draft.result(sound)
            is_noise = draft.from_piece and not call.name and is_blank(call.arguments)
            if not is_noise or call.fault or (call.id and not (sound and parts)):
                doubted = draft.doubted and is_empty(call.arguments)
                parts.append(call.refused(STRAY_ARGUMENTS) if doubted else call)
            if draft.header and not sound:  # It may have been the start of one more.
                parts.append(draft.header._replace(id="").refused(CUT_OFF))
        return tuple(part for part in parts if not (isinstance(part, Opaque) and part.native is None))

    def envelope(self) -> Json | None:
        """The vendor's own fields of the message around the parts."""
        if self._drafts is None:
            return self.native
        streamed: Json | None = self._fields.over(None)
        return {**streamed, **(self.native or {})} if streamed else self.native

    def _with_loose_arguments_joined(self) -> list[Draft | CallDraft]:
        """Gives arguments that came with no name or id, under a new key, to the one call that lacks its end."""
        drafts = self._open()
        calls = [draft for draft in drafts if isinstance(draft, CallDraft)]
        if all(call.part.name or call.part.id for call in calls):
            return drafts
        joined: set[int] = set()
        waiting: list[CallDraft] = []
        for call in calls:
            piece = call.result(sound=False)
            if piece.name or piece.id or not call.from_piece:
                waiting = [*(it for it in waiting[-2:] if not it.is_finished()), call]
            elif len(waiting) == 1 and waiting[0].takes(piece.arguments):
                waiting[0].extend(piece)
                joined.add(id(call))
        drafts[:] = [draft for draft in drafts if id(draft) not in joined]
        return drafts

    # Bookkeeping.

    def _start(self, part: Part) -> Draft | CallDraft:
        draft = CallDraft(part) if isinstance(part, CallPart) else Draft(part)
        self._open().append(draft)
        self._count(part.native or getattr(part, "text", None) or getattr(part, "arguments", ""))
        if isinstance(draft, CallDraft):
            self.latest = draft
        else:
            self._tell(part, getattr(part, "text", ""))
        return draft

    def _restate(self, draft: Draft | CallDraft, part: Part) -> None:
        draft.restated = True
        if isinstance(draft, CallDraft) and isinstance(part, CallPart):
            draft.restate(part)
            self._announce(draft)
        elif isinstance(draft, Draft) and not isinstance(part, CallPart):
            self._tell(part, draft.restate(part))
        else:  # Only now is it clear whether the app or the server runs it.
            drafts, replacement = self._open(), self._start(part)
            replacement.restated = True
            drafts[drafts.index(draft)] = drafts.pop()
            self._announce(replacement)

    def _bind(self, key: object, draft: Draft | CallDraft) -> None:
        self._keyed[key] = draft
        if isinstance(draft, CallDraft):
            self._calls[key] = draft
            if draft.part.id:
                self._by_id[draft.part.id] = draft

    def _draft_at(self, key: object) -> Draft | CallDraft | None:
        return self._keyed.get(key) if self._open() else None

    def _count(self, kept: Any) -> None:
        if self.listener:
            self.size += len(kept if isinstance(kept, str) else str(sendable(kept)))

    def _offers(self, name: str) -> bool:
        return self.listener is not None and self.listener.offers(name)

    def _tell(self, part: Part, text: str) -> None:
        if self.listener and text and isinstance(part, (Text, Reasoning)):
            (self.listener.on_text if isinstance(part, Text) else self.listener.on_reasoning)(text)

    def _announce(self, draft: Draft | CallDraft) -> None:
        if isinstance(draft, CallDraft) and not draft.announced:
            draft.announced = True
            if self.listener:
                draft.started = self.listener.on_call(draft.part.name, draft.part.id)
