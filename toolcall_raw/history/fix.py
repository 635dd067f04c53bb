"""`fix_history`: a history that a server accepts. No result is invented, and none is lost."""

from __future__ import annotations

import collections
import copy
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..attempt import source_of
from ..judge.arguments import Refusal, read_arguments
from ..judge.names import new_id
from ..plain import sendable
from ..toolbox import Toolbox
from ..values import Call, Json, Limits
from ..wire import formats
from ..wire.base import Entry, Outgoing
from .legality import faults_of_calls, label, show_id
from .pairing import History, Link, Slot, Step, Stray

UNREADABLE_KEY = "_unreadable_arguments"
_SKIPPED = "Error: this call was skipped. No result was recorded for it."
_MOVED = {
    Link.MISPLACED: ("misplaced_reply", "moved the reply to {} to its turn"),
    Link.WRONG_ID: ("wrong_id", "addressed the reply to {}, the only call that it can answer"),
    Link.WRONG_ROLE: ("result_as_user", "gave the result of {} the tool role"),
}


@dataclass(frozen=True)
class Change:
    """One thing that `fix_history` changed. `code` is the finding's, and `index` a place in the given messages."""

    code: str
    message: str
    index: int


@dataclass(frozen=True)
class Fixed:
    messages: list[Json]
    changes: list[Change]


def fix_history(messages: Iterable[Any], box: Toolbox | None = None) -> Fixed:
    """Mend every error that `check_history` finds, and nothing else. A call in the last message stays unanswered."""
    mender = Mender(History(messages, box))
    return Fixed(copy.deepcopy(mender.messages), mender.changes)


class Mender:
    """`origins` has, for each mended message, the index of the one that it came from, or None."""

    def __init__(self, history: History, passes: int = 3) -> None:
        self._history = history
        self._format = history.format
        self.messages: list[Json] = []
        self.origins: list[int | None] = []
        self.changes = [
            Change("misspelt_role", f"wrote the role {show_id(role.written)} as {role.meant!r}", role.place)
            for role in history.odd_roles
            if role.meant
        ]
        self._faults: dict[Slot, set[str]] = collections.defaultdict(set)
        for slot, code, _ in faults_of_calls(history):
            if code != "reused_id":
                self._faults[slot].add(code)
        self._strays = {id(stray.entry): stray for stray in history.strays}
        self._done: set[int] = set()  # Entries that have been written ahead of their place.
        self._write_all(*self._find_unsound())
        if self.changes and passes > 1 and formats.format_of_history(self.messages) is not self._format:
            self._mend_again(passes - 1)
        self.changes.sort(key=lambda change: change.index)

    def _mend_again(self, passes: int) -> None:
        """In a history that mixes two APIs' forms, mending can remove the marks that made it count as one's."""
        again = Mender(History(self.messages, self._history.box, self._history.positional), passes)
        places = list(itertools.accumulate((origin or 0 for origin in self.origins), max))
        self.changes += [Change(it.code, it.message, places[it.index]) for it in again.changes]
        self.messages, self.origins = again.messages, [None if it is None else self.origins[it] for it in again.origins]

    def _find_unsound(self) -> tuple[set[Step], set[int]]:
        """The steps to write anew, and the messages that are taken apart for it."""
        history = self._history
        unsound = {step for step in history.steps if self._is_unsound(step)}
        taken_apart = {stray.entry.index for stray in history.strays}
        taken_apart |= {
            slot.reply.index for step in unsound for slot in step.slots if slot.reply and slot.link is not Link.IN_TEXT
        }
        for step in history.steps:
            if step not in unsound and any(entry.index in taken_apart for entry in step.block):
                unsound.add(step)
                taken_apart |= {slot.reply.index for slot in step.slots if slot.reply}
        return unsound, taken_apart

    def _is_unsound(self, step: Step) -> bool:
        if self._format.has_empty_call_list(step.entry.body):
            return True
        return step.needs_results and any(
            step.in_text
            or slot in self._faults
            or (slot.link is not Link.IN_PLACE and not step.pending)
            or slot.link is Link.MISPLACED
            for slot in step.slots
        )

    def _write_all(self, unsound: set[Step], taken_apart: set[int]) -> None:
        steps = {id(step.entry): step for step in unsound}
        moved = {id(slot.reply) for step in unsound for slot in step.slots}
        written = -1
        for entry in self._history.entries:
            if id(entry) in steps:
                self._write_step(steps[id(entry)])
            elif id(entry) in moved or id(entry) in self._done:
                continue
            elif id(entry) in self._strays:
                self._write_stray(self._strays[id(entry)])
            elif entry.index in taken_apart:
                self._add([self._format.rest_as_message(entry)], entry.index)
            elif entry.index > written:
                written = entry.index
                self._keep(entry)

    def _add(self, messages: list[Json], origin: int | None) -> None:
        self.messages += messages
        self.origins += [origin] * len(messages)

    def _keep(self, entry: Entry) -> None:
        for index, message in enumerate(entry.messages, entry.index):
            self._add([message], index)

    def _note(self, code: str, message: str, index: int) -> None:
        self.changes.append(Change(code, message, index))

    def _write_step(self, step: Step) -> None:
        slots = step.slots if step.needs_results else []
        taken: set[str] = set()
        calls = [self._mend_call(slot, taken) for slot in slots]
        has_empty_list = self._format.has_empty_call_list(step.entry.body)
        if has_empty_list:
            self._note("empty_tool_calls", "removed the empty tool_calls", step.entry.index)
        promoted = step.in_text and step.needs_results
        if has_empty_list or promoted or any(slot in self._faults for slot in slots):
            self._add(self._format.patch(step.entry, calls, step.turn.content if promoted else None), step.entry.index)
        else:
            self._keep(step.entry)
        if not step.pending or any(slot.reply for slot in slots):
            self._write_results(step, slots, calls)

    def _mend_call(self, slot: Slot, taken: set[str]) -> Outgoing:
        attempt, faults, index = slot.attempt, self._faults.get(slot, set()), slot.step.entry.index
        call_id, name, in_text = slot.id, attempt.name, slot.step.in_text
        if in_text:
            offered = slot.reply.id if slot.reply else ""
            usable = offered and offered not in taken and not self._format.ids_unique_in_history
            call_id = offered if usable else new_id() if self._format.needs_ids else ""
            self._note("call_in_content", f"made a native call of {label(slot)}, which was in the text", index)
        for code in sorted(faults & {"missing_id", "duplicate_id", "wrong_id"}):
            call_id = new_id()
            self._note(code, f"gave {label(slot)} a new id", index)
        taken.add(call_id)
        if in_text or "illegal_name" in faults:
            name = self._format.make_legal(slot.name)
        if "illegal_name" in faults:
            self._note("illegal_name", f"renamed {show_id(attempt.name)} to {name!r}", index)
        if attempt.custom:
            return Outgoing(attempt.slot, call_id, name, {"input": source_of(attempt)}, None, True)
        if in_text or "bad_arguments" in faults:
            return Outgoing(attempt.slot, call_id, name, self._mend_arguments(slot))
        if isinstance(attempt.arguments, str):
            return Outgoing(attempt.slot, call_id, name, {}, attempt.arguments)
        return Outgoing(attempt.slot, call_id, name, attempt.arguments)

    def _mend_arguments(self, slot: Slot) -> Json:
        """What cannot be read is kept as text, under a key that no tool takes: `{}` could pass for a call."""
        attempt, index, verdicts = slot.attempt, slot.step.entry.index, slot.verdicts
        if slot.step.in_text and len(verdicts) == 1 and isinstance(verdicts[0], Call):
            return verdicts[0].args
        cut_off = any(getattr(verdict, "reason", "") == "truncated" for verdict in verdicts)
        try:
            objects = [] if attempt.fault or attempt.beside else read_arguments(attempt, Limits(), cut_off, [])
        except Refusal:
            objects = []
        if len(objects) == 1:
            if not slot.step.in_text:
                self._note("bad_arguments", f"repaired the arguments of {label(slot)}", index)
            return objects[0]
        self._note("bad_arguments", f"kept the arguments of {label(slot)} as text, under {UNREADABLE_KEY}", index)
        return {UNREADABLE_KEY: sendable(source_of(attempt))}

    def _write_results(self, step: Step, slots: list[Slot], calls: list[Outgoing]) -> None:
        results = [self._mend_result(slot, call) for slot, call in zip(slots, calls, strict=True)]
        if not self._format.results_in_one_message:
            for slot, result in zip(slots, results, strict=True):
                self._add([result], slot.reply.index if slot.reply else None)
            return
        first = step.block[0] if step.block else None
        rest = step.follower if first and step.follower and step.follower.index == first.index and results else None
        if rest:
            self._done.add(id(rest))
        original, origin = (first.messages[0], first.index) if first else (None, None)
        self._add(self._format.group(results, original, rest.body if rest else None), origin)

    def _mend_result(self, slot: Slot, call: Outgoing) -> Json:
        reply: Entry | None = slot.reply
        if reply is None:
            self._note(
                "unanswered_call",
                f"answered {label(slot)} with an error that says it was skipped",
                slot.step.entry.index,
            )
            return self._format.result(call, _SKIPPED, True)
        if slot.link in _MOVED:
            code, message = _MOVED[slot.link]
            self._note(code, message.format(label(slot)), reply.index)
        unchanged = slot.link in (Link.IN_PLACE, Link.MISPLACED) and (slot.id, slot.attempt.name) == (
            call.id,
            call.name,
        )
        body: Json = reply.body
        return body if unchanged and not slot.step.in_text else self._format.readdress(body, call)

    def _write_stray(self, stray: Stray) -> None:
        reply, earlier = stray.entry, stray.repeats
        if earlier and earlier.reply and earlier.reply.body == reply.body:
            self._note("duplicate_reply", f"removed an exact copy of the reply to {label(earlier)}", reply.index)
            return
        about = ", ".join(filter(None, (reply.name, reply.id)))
        heading = (
            "A second result of a tool call" if earlier else "The result of a tool call that is not in this history"
        )
        self._add([self._format.user_message(f"[{heading}{about and f' ({about})'}]\n{reply.text}")], None)
        code = "duplicate_reply" if earlier else "orphan_reply"
        self._note(code, "kept the reply's content as a user message", reply.index)
