"""One pass of mending. A message that needs no change is passed on as the very object that it was."""

from __future__ import annotations

import collections
from typing import Any, NamedTuple

from ..judge.arguments import Rejection, read_arguments
from ..model import exact
from ..model.message import UNREADABLE, CallPart, Kind, Message, Part, Reply, marked
from ..model.names import new_id
from ..model.values import Call, Json, Limits
from ..wire.stored import as_user_text, has_empty_call_list
from .entries import Entry
from .legality import faults_of_calls, faults_of_content, label, show_id
from .pairing import History, Link, OrphanReply, Step, StoredCall

_SKIPPED = "Error: this call was skipped. No result was recorded for it."
_MOVED = {
    Link.MISPLACED: ("misplaced_reply", "moved the reply to {} to its turn"),
    Link.WRONG_ID: ("wrong_id", "addressed the reply to {}, the only call that it can answer"),
    Link.WRONG_ROLE: ("result_as_user", "gave the result of {} the tool role"),
}
_REMOVED = {
    "empty_content": "removed the empty content",
    "orphan_reasoning": "removed the reasoning item, as the item that it came with is gone",
}


class Mended(NamedTuple):
    messages: list[Json]
    origins: list[int | None]  # For each message, the index of the one that it came from.
    notes: list[tuple[str, str, int]]  # Each change's code, description and index.

    def place_of(self, index: int) -> int:
        """Where the messages from that index on now begin."""
        return next((at for at, it in enumerate(self.origins) if it is not None and it >= index), len(self.origins))


def mend(history: History) -> Mended:
    """Roles and empty content come first, since they change what stands next to what."""
    mender = _Mender(history)
    for role in history.odd_roles:
        if role.meant:
            mender.note("misspelt_role", f"wrote the role {show_id(role.written)} as {role.meant!r}", role.place)
    if faults := list(faults_of_content(history)):
        mender.write_without(faults)
    else:
        mender.write_all()
    return mender.mended


class _Mender:
    def __init__(self, history: History) -> None:
        self._history = history
        self._codec = history.codec
        self._rules = history.codec.rules
        self.mended = Mended([], [], [])
        self._faults: dict[StoredCall, set[str]] = collections.defaultdict(set)
        for slot, code, _ in faults_of_calls(history):
            if code != "reused_id":
                self._faults[slot].add(code)
        self._done: set[Entry] = set()  # Entries that are written away from their place.

    def note(self, code: str, message: str, index: int) -> None:
        self.mended.notes.append((code, message, index))

    def _add(self, message: Message, origin: int | None) -> None:
        is_same = origin is not None and message == self._history.messages[origin]
        written = [self._history.given[origin or 0]] if is_same else self._codec.encode(message)
        self._add_written(written, origin)

    def _add_written(self, written: list[Json], origin: int | None) -> None:
        self.mended.messages.extend(written)
        self.mended.origins.extend([origin] * len(written))

    def write_without(self, faults: list[tuple[int, str, str, tuple[Part, ...]]]) -> None:
        kept = {index: parts for index, _, _, parts in faults}
        for index, code, _, _ in faults:
            self.note(code, _REMOVED[code], index)
        for index, message in enumerate(self._history.messages):
            if kept.get(index, True):
                self._add(message._replace(parts=kept.get(index, message.parts)), index)

    def write_all(self) -> None:
        history = self._history
        unsound, taken_apart = self._find_unsound()
        steps, orphan_replies = (
            {step.entry: step for step in unsound},
            {orphan.entry: orphan for orphan in history.orphan_replies},
        )
        self._done = {slot.reply for step in unsound for slot in step.slots if slot.reply}
        written = -1
        for entry in history.entries:
            if entry in steps:
                self._write_step(steps[entry])
            elif entry in self._done:
                continue
            elif entry in orphan_replies:
                self._write_orphan(orphan_replies[entry])
            elif entry.index in taken_apart:
                self._add(entry.messages[0]._replace(parts=entry.parts), entry.index)
            elif entry.index > written:
                written = entry.index
                for index in range(entry.index, entry.index + len(entry.messages)):
                    self._add_written([history.given[index]], index)

    def _find_unsound(self) -> tuple[set[Step], set[int]]:
        """The steps to write anew, and the messages that are taken apart for it."""
        history = self._history
        unsound = {step for step in history.steps if self._is_unsound(step)}
        taken_apart = {orphan.entry.index for orphan in history.orphan_replies}
        taken_apart |= {
            slot.reply.index for step in unsound for slot in step.slots if slot.reply and slot.link is not Link.IN_TEXT
        }
        for step in history.steps:
            if step not in unsound and any(entry.index in taken_apart for entry in step.block):
                unsound.add(step)
                taken_apart |= {slot.reply.index for slot in step.slots if slot.reply}
        return unsound, taken_apart

    def _is_unsound(self, step: Step) -> bool:
        if has_empty_call_list(step.entry.messages[0], self._codec):
            return True
        return step.needs_results and any(
            step.in_text
            or slot in self._faults
            or (slot.link is not Link.IN_PLACE and (slot.link or not slot.may_wait))
            for slot in step.slots
        )

    # Calls.

    def _write_step(self, step: Step) -> None:
        slots, taken = step.slots if step.needs_results else [], set[str]()
        calls = [self._mend_call(slot, taken) for slot in slots]
        messages = self._promoted(step, calls) if step.in_text and calls else _with_calls(step.entry.messages, calls)
        for index, message in enumerate(messages, step.entry.index):
            if has_empty_call_list(message, self._codec):
                self.note("empty_tool_calls", "removed the empty tool_calls", index)
                self._add_written(self._codec.encode(message), index)
            else:
                self._add(message, index)
        if not step.pending or any(slot.reply for slot in slots):
            owed = [
                (slot, call) for slot, call in zip(slots, calls, strict=True) if slot.reply or not slot.part.deferred
            ]
            self._write_results(step, [(slot.reply, self._mend_result(slot, call)) for slot, call in owed])

    def _promoted(self, step: Step, calls: list[CallPart]) -> list[Message]:
        """The turn's messages, with the calls of its text made native. Reasoning that stood in the text stays there."""
        reading, messages = step.reading, []
        thought = reading.reasoning.removeprefix(reading.message.reasoning).strip()
        text = f"<think>\n{thought}\n</think>\n\n{reading.said}".rstrip() if thought else reading.said
        for message in step.entry.messages:
            kept = message._replace(parts=tuple(it for it in message.parts if not isinstance(it, CallPart)))
            messages.append(kept.with_text(text) if message.text else kept)
            text = "" if message.text else text
        return [*messages[:-1], messages[-1]._replace(parts=(*messages[-1].parts, *calls))]

    def _mend_call(self, slot: StoredCall, taken: set[str]) -> CallPart:
        call, faults, index = slot.stored, self._faults.get(slot, set()), slot.step.entry.index
        if slot.step.in_text:
            offered = slot.reply.id if slot.reply else ""
            usable = offered and offered not in taken and not self._rules.ids_unique_in_history
            call_id = offered if usable else new_id() if self._rules.needs_ids else ""
            self.note("call_in_content", f"made a native call of {label(slot)}, which was in the text", index)
            call = CallPart(self._rules.make_legal(slot.name), self._mend_arguments(slot), call_id)
        for code in sorted(faults & {"missing_id", "duplicate_id", "wrong_id"}):
            call = call._replace(id=new_id())
            self.note(code, f"gave {label(slot)} a new id", index)
        taken.add(call.id)
        if "illegal_name" in faults:
            call = call._replace(name=self._rules.make_legal(slot.name))
            self.note("illegal_name", f"renamed {show_id(slot.part.name)} to {call.name!r}", index)
        if "bad_arguments" in faults:
            call = call._replace(arguments=self._mend_arguments(slot))
            call = call._replace(arguments=call.source) if self._rules.arguments_are_text else call
        return call

    def _mend_arguments(self, slot: StoredCall) -> Any:
        """What cannot be read is kept as text, under a key that no tool takes: `{}` could pass for a call."""
        part, index, verdicts, source = slot.part, slot.step.entry.index, slot.verdicts, slot.part.source
        if slot.step.in_text and len(verdicts) == 1 and isinstance(verdicts[0], Call):
            return exact.with_digits_of(source, verdicts[0].args)
        is_ambiguous = any(it.fault and it.fault.reason == "ambiguous" for it in slot.judged)
        doubted = is_ambiguous or part.fault or (part.written and part.written.beside)
        try:
            objects = [] if doubted else read_arguments(part, source, Limits(), [])
        except Rejection:
            objects = []
        if len(objects) != 1:
            self.note("bad_arguments", f"kept the arguments of {label(slot)} as text, under {UNREADABLE}", index)
            return marked(part, source)
        if not slot.step.in_text:
            self.note("bad_arguments", f"repaired the arguments of {label(slot)}", index)
        return source if part.kind is Kind.CUSTOM else exact.with_digits_of(source, objects[0])

    # Results.

    def _mend_result(self, slot: StoredCall, call: CallPart) -> Reply:
        entry = slot.reply
        if entry is None:
            message = f"answered {label(slot)} with an error that says it was skipped"
            self.note("unanswered_call", message, slot.step.entry.index)
            return Reply(_SKIPPED, failed=True, call=call)
        if slot.link in _MOVED:
            code, message = _MOVED[slot.link]
            self.note(code, message.format(label(slot)), entry.index)
        is_addressed = slot.link in (Link.IN_PLACE, Link.MISPLACED) and not slot.step.in_text
        is_same = is_addressed and (slot.id, slot.part.name) == (call.id, call.name)
        return entry.reply if is_same else entry.reply._replace(call=call)

    def _write_results(self, step: Step, results: list[tuple[Entry | None, Reply]]) -> None:
        if not self._rules.results_in_one_message:
            for entry, reply in results:
                self._add(Message("tool", (reply,), self._codec.name), entry.index if entry else None)
            return
        # Each goes into the message after the turn that it was in, or else joins its neighbour.
        in_place, groups = set(step.block), list[tuple[Entry | None, list[Part]]]()
        home = step.block[0] if step.block else None
        for entry, reply in results:
            home = entry if entry in in_place else home or (entry if entry and self._is_emptied(entry) else None)
            if not groups or (groups[-1][0] and home and groups[-1][0].index != home.index):
                groups.append((home, []))
            groups[-1] = (groups[-1][0] or home, [*groups[-1][1], reply])
        rest = step.follower
        if groups and rest and step.block and rest.index == step.block[-1].index and rest not in self._done:
            self._done.add(rest)
            groups[-1][1].extend(rest.parts)
        emptied = [
            it.messages[0].native or {} for it, _ in results if it and it not in in_place and self._is_emptied(it)
        ]
        for home, parts in groups:
            message = home.messages[0] if home else Message("user", (), self._codec.name)
            others = {key: value for native in emptied for key, value in native.items()}
            native = {**(message.native or {}), **others, **(message.native or {})}
            self._add(message._replace(parts=tuple(parts), native=native or None), home.index if home else None)

    def _is_emptied(self, entry: Entry) -> bool:
        return all(isinstance(part, Reply) for part in entry.messages[0].parts)

    def _write_orphan(self, orphan: OrphanReply) -> None:
        entry, earlier = orphan.entry, orphan.repeats
        if earlier and earlier.reply and earlier.reply.reply.native == entry.reply.native:
            self.note("duplicate_reply", f"removed an exact copy of the reply to {label(earlier)}", entry.index)
            return
        about = ", ".join(filter(None, (entry.name, entry.id)))
        heading = (
            "A second result of a tool call" if earlier else "The result of a tool call that is not in this history"
        )
        text = f"[{heading}{about and f' ({about})'}]\n{entry.text}"
        self._add(as_user_text(entry.reply, text, entry.messages[0].native, self._codec), entry.index)
        self.note(
            "duplicate_reply" if earlier else "orphan_reply", "kept the reply's content as a user message", entry.index
        )


def _with_calls(messages: list[Message], calls: list[CallPart]) -> list[Message]:
    """The messages with `calls` in place of their own, in order."""
    mended = iter(calls)

    def replace(part: Part) -> Part:
        return next(mended, part) if isinstance(part, CallPart) and not part.outside_call_field else part

    return [message._replace(parts=tuple(map(replace, message.parts))) for message in messages]
