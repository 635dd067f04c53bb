"""`Rewriter`: the one writer of a history. `fix` has it write in the history's own API, and `convert` in any.

It cuts the history into fragments, mends and moves those, and joins them again by the target's rules. A message that
comes out as it went in is passed on as the very object that it was, so what is sound keeps every key and digit.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..judge.rules import Rejection, read_arguments
from ..model import jsondata
from ..model.message import UNREADABLE, Attachment, CallPart, Kind, Message, Part, Reasoning, Reply, Text, marked
from ..model.values import Call, Json, Limits
from ..turns.pairing import (
    Entry,
    History,
    Link,
    OrphanReply,
    StoredCall,
    StoredTurn,
    reads_like_a_result,
    results_message_after,
)
from ..wire import codecs, text
from ..wire.codec import Codec, Rules
from ..wire.mending import losses_of
from ..wire.outgoing import Outgoing, is_rejected_text, kept_apart
from ..wire.stored import as_user_text, has_empty_call_list
from .legality import ORPHAN_HEADING, faults_of_calls, label, show_id

# The pieces that a history is cut into while it is rewritten, and the rule by which they are joined into messages.


class Fragment(NamedTuple):
    """Some parts of a message, while the history is being rewritten."""

    message: Message
    origin: int | None  # The index of the message that it came from, or goes into.
    is_new: bool = False  # It is written anew, as another API's message is.


def joined(fragments: Iterable[Fragment], rules: Rules, alternating: bool) -> Iterator[Fragment]:
    """Joins fragments into messages. What was one message is one again.

    With `alternating`, so are neighbours of one role, where the API wants that.
    """
    runs: list[list[Fragment]] = []
    for fragment in fragments:
        if fragment.message.role == "tool" and rules.results_in_one_message:
            fragment = fragment._replace(message=fragment.message._replace(role="user"))
        if runs and _goes_with(runs[-1][-1], fragment, rules, alternating and rules.roles_alternate):
            runs[-1].append(fragment)
        elif fragment.message.parts or not fragment.is_new:
            runs.append([fragment])
    for run in runs:
        if len(run) == 1 and len(run[0].message.parts) == 1 and run[0].message.native != {}:  # Nothing to join.
            yield run[0]
            continue
        parts, is_new = tuple(part for it in run for part in it.message.parts), any(it.is_new for it in run)
        if is_new and not rules.keeps_texts_apart:
            parts = kept_apart(parts, by_media=rules.keeps_media_in_place)
        native = next((it.message.native for it in run if it.message.native), None)
        yield Fragment(run[0].message._replace(parts=parts, native=native), run[0].origin, is_new)


def _goes_with(last: Fragment, fragment: Fragment, rules: Rules, alternating: bool) -> bool:
    role = fragment.message.role
    if last.message.role != role or (role == "tool" and not rules.results_in_one_message):
        return False
    was_one = last.origin == fragment.origin
    if was_one and not (last.is_new or fragment.is_new):
        return True
    if rules.results_stand_alone and _has_result(last) != _has_result(fragment):
        return False
    return was_one or (alternating and (last.is_new or fragment.is_new))


def _has_result(fragment: Fragment) -> bool:
    return any(isinstance(part, Reply) for part in fragment.message.parts)


# The writer.


_SKIPPED = "Error: this call was skipped. No result was recorded for it."
_MOVED = {
    Link.MISPLACED: ("misplaced_reply", "moved the reply to {} to its turn"),
    Link.WRONG_ID: ("wrong_id", "addressed the reply to {}, the only call that it can answer"),
    Link.WRONG_ROLE: ("result_as_user", "gave the result of {} the tool role"),
}


class Mended(NamedTuple):
    """A rewritten history, and where each of its messages came from."""

    messages: list[Json]
    origins: list[int | None]  # For each message, the index of the one that it came from.
    notes: list[tuple[str, str, int]]  # Each change's code, description and index.

    def place_of(self, index: int) -> int:
        """Where the messages from that index on now begin."""
        return next((at for at, it in enumerate(self.origins) if it is not None and it >= index), len(self.origins))


class Rewriter:
    """Without a `target` it mends the history's faults and nothing else. With one, all of it comes out in that form."""

    def __init__(self, history: History, target: Codec | None = None) -> None:
        self.fragments: list[Fragment] = []
        self.notes = notes_on_roles(history)
        self._history = history
        self._converts = target is not None
        self._codec = target or history.codec
        names = {call.name for call in history.calls} | set(history.parser.offered or ())
        self._outgoing = Outgoing(self._codec, names, (call.id for call in history.calls), self._converts)
        self._faults: dict[StoredCall, list[str]] = collections.defaultdict(list)
        for call, code, _ in faults_of_calls(history, self._codec.rules):
            self._faults[call].append(code)
        self._orphans = {orphan.entry: orphan for orphan in history.orphan_replies}
        self._moved: set[Entry] = set()  # Entries that are written away from their place.
        self._crossed: set[int] = set()

    def note(self, code: str, message: str, index: int) -> None:
        self.notes.append((code, message, index))

    def cut(self, leaving_out: Iterable[Entry] = ()) -> None:
        """Makes the `fragments`. The model's turns go first, since one may take a result from any other place."""
        self._moved.update(leaving_out)
        turns = {turn.entry: self._fragments_of(turn) for turn in self._history.turns}
        for entry in self._history.entries:
            if entry not in self._moved:
                self.fragments += turns[entry] if entry in turns else self._fragments_of_other(entry)
        for index in sorted(self._crossed):
            message, given = self._history.messages[index], self._history.given[index]
            self.notes += ((*it, index) for it in losses_of(message, given, self._codec.rules.shows_reasoning))

    def written(self) -> Mended:
        mended = Mended([], [], self.notes)
        for message, origin, _ in joined(self.fragments, self._codec.rules, alternating=self._converts):
            is_same = origin is not None and message == self._history.messages[origin]
            if is_same and not self._converts and has_empty_call_list(message, self._codec):
                self.note("empty_tool_calls", "removed the empty tool_calls", origin or 0)
                is_same = False
            written = [self._history.given[origin or 0]] if is_same else self._codec.encode(message)
            mended.messages.extend(written)
            mended.origins.extend([origin] * len(written))
        return mended

    def is_own(self, message: Message) -> bool:
        """Whether the message is in the target's form already. The text protocol takes OpenAI's, if it has no call."""
        if not self._codec.rules.calls_in_text:
            return self._codec.owns(message)
        return codecs.OPENAI.owns(message) and not any(type(it) in (CallPart, Reply) for it in message.parts)

    def _crossing(self, message: Message, indexes: range) -> Fragment:
        """Converts a message of another API, and notes that its losses must be listed."""
        self._crossed.update(indexes)
        fragment = Fragment(self._outgoing.for_other_api(message), indexes[0], is_new=True)
        self._note_dropped_media(indexes[0])
        return fragment

    def _note_dropped_media(self, index: int) -> None:
        dropped, cause = self._outgoing.dropped_media, f"which {self._codec.name} cannot take there"
        self.notes += (("media_dropped", f"left out {what}, {cause}", index) for what in dropped)
        dropped.clear()

    # What is no turn of the model.

    def _fragments_of_other(self, entry: Entry) -> list[Fragment]:
        message, is_own = entry.messages[0]._replace(parts=entry.parts), self.is_own(entry.messages[0])
        if is_orphan := entry in self._orphans or (not is_own and entry.reply in entry.parts):
            if not (as_text := self._orphan_as_text(self._orphans.get(entry) or OrphanReply(entry, None))):
                return []
            message = as_text
        if is_own:
            return [Fragment(message, entry.index, is_new=is_orphan)]
        role = self._codec.rules.role_for(message.role)
        return [self._crossing(message._replace(role=role), range(entry.index, entry.index + 1))]

    def _orphan_as_text(self, orphan: OrphanReply) -> Message | None:
        """Keeps a result that answers no call as a user message.

        None for an exact copy of another, which is dropped.
        """
        entry, earlier, holder = orphan.entry, orphan.repeats, orphan.entry.messages[0]
        if earlier and orphan.is_exact_copy:
            self.note("duplicate_reply", f"removed an exact copy of the reply to {label(earlier)}", entry.index)
            return None
        code = "duplicate_reply" if earlier else "orphan_reply"
        self.note(code, "kept the reply's content as a user message", entry.index)
        heading = "A second result of a tool call" if earlier else ORPHAN_HEADING
        about = ", ".join(filter(None, (entry.name, entry.id)))
        said = f"[{heading}{about and f' ({about})'}]\n{entry.text}"
        return as_user_text(entry.reply, said, holder.native, codecs.named(holder.api))

    # Calls.

    def _fragments_of(self, turn: StoredTurn) -> list[Fragment]:
        """The fragments for a turn of the model, and for its results if they must change."""
        entry, is_promoted = turn.entry, self._is_promoted(turn)
        is_own = all(map(self.is_own, entry.messages))
        stored_calls = turn.calls if is_promoted or not turn.in_text else []
        calls = self._outgoing.calls([self._call_of(stored, is_own) for stored in stored_calls], is_own)
        for stored, call in zip(stored_calls, calls, strict=True):
            self._note_changes(stored, call, is_own)
        remaining = iter(calls)
        messages = self._promoted(turn, calls) if is_promoted else [it.with_calls(remaining) for it in entry.messages]
        if is_own:
            fragments = [Fragment(message, index) for index, message in enumerate(messages, entry.index)]
        else:
            parts = (it for message in messages for it in message.parts_in_place)
            indexes = range(entry.index, entry.index + len(messages))
            fragments = [self._crossing(Message("assistant", tuple(parts)), indexes)]
            for stored in (*turn.left_aside, *turn.calls[len(stored_calls) :]):
                if not stored.as_stored.text_form:  # One in the text crosses with it.
                    self.note("part_dropped", f"left out {label(stored)}, which was out of place", entry.index)
        return fragments + self._results_of(turn, calls, is_own and not is_promoted) if stored_calls else fragments

    def _is_promoted(self, turn: StoredTurn) -> bool:
        """Whether the calls in its text become native ones. `convert` also takes those that our text protocol holds."""
        if not (turn.in_text and self._converts):
            return turn.in_text and turn.needs_results
        first, has_native_calls = turn.calls[0], not self._codec.rules.calls_in_text
        if first.link is Link.IN_TEXT:
            return has_native_calls and turn.follower is not None and reads_like_a_result(turn.follower)
        is_waiting = turn.pending and (first.dialect == "tool" or self._history.positional)
        return bool(turn.block) or (is_waiting and has_native_calls)

    def _promoted(self, turn: StoredTurn, calls: list[CallPart]) -> list[Message]:
        """The turn's messages, with the calls of its text made native. `fix` leaves reasoning in the text."""
        parsed, messages = turn.parsed, []
        said, thought = parsed.echo_text, parsed.reasoning.removeprefix(parsed.message.reasoning).strip()
        if parsed.cut and parsed.cut.drops_made_up:
            self.note("part_dropped", "left out a result in the model's turn, and all after it", turn.entry.index)
        shown = (Reasoning(thought),) if thought and self._converts and self._codec.rules.shows_reasoning else ()
        if thought and self._converts and not shown:
            self.note("reasoning_dropped", "left out the reasoning in the text", turn.entry.index)
        elif thought and not shown:
            said = f"<think>\n{thought}\n</think>\n\n{said}".rstrip()
        for message in turn.entry.messages:
            kept = message._replace(parts=tuple(it for it in message.parts if not isinstance(it, CallPart)))
            kept = kept.with_text(said) if message.text else kept
            messages.append(kept._replace(parts=tuple(it for it in kept.parts if not self._is_left_blank(it))))
            said = "" if message.text else said
        return [*messages[:-1], messages[-1]._replace(parts=(*shown, *messages[-1].parts, *calls))]

    def _is_left_blank(self, part: Part) -> bool:
        return is_rejected_text(part, self._codec.rules) or (self._converts and type(part) is Text and not part.text)

    def _call_of(self, stored: StoredCall, is_own: bool) -> CallPart:
        """The call to write: under the tool's own name if the stored one is illegal, and with readable arguments."""
        call, faults = stored.as_stored, self._faults.get(stored, ())
        if stored.turn.in_text:
            return CallPart(stored.name, self._arguments_of(stored), stored.reply.id if stored.reply else "")
        # A conversion keeps no finish reason, so a call that is cut off must show that by itself.
        loses_fault = self._converts and stored.part.fault and not (is_own and call.fault)
        if loses_fault or (is_own and "bad_arguments" in faults):
            call = call._replace(arguments=self._arguments_of(stored))
            call = call._replace(arguments=call.source) if self._codec.rules.arguments_are_text else call
        return call._replace(name=stored.name) if "illegal_name" in faults or not is_own else call

    def _arguments_of(self, call: StoredCall) -> Any:
        """The arguments to write. What cannot be read is kept as text under a key that no tool takes, as `{}` could
        pass.
        """
        part, index, verdicts, source = call.part, call.turn.entry.index, call.verdicts, call.part.source
        if call.turn.in_text and len(verdicts) == 1 and isinstance(verdicts[0], Call):
            return jsondata.with_digits_of(source, verdicts[0].args)
        is_ambiguous = any(it.fault and it.fault.reason == "ambiguous" for it in call.checked)
        doubted = is_ambiguous or part.fault or (part.text_form and (part.text_form.beside or not part.name))
        try:
            objects = [] if doubted else read_arguments(part, source, Limits(), [])
        except Rejection:
            objects = []
        if len(objects) != 1:
            self.note("bad_arguments", f"kept the arguments of {label(call)} as text, under {UNREADABLE}", index)
            return marked(part, source)
        if not call.turn.in_text:
            self.note("bad_arguments", f"repaired the arguments of {label(call)}", index)
        return source if part.kind is Kind.CUSTOM else jsondata.with_digits_of(source, objects[0])

    def _note_changes(self, stored: StoredCall, call: CallPart, is_own: bool) -> None:
        """Notes a call's new name or id. A conversion does not list a foreign call's new id, or that it made a call
        native.
        """
        index, was = stored.turn.entry.index, stored.name if stored.turn.in_text else stored.as_stored.name
        if stored.turn.in_text and not self._converts:
            self.note("call_in_content", f"made a native call of {label(stored)}, which was in the text", index)
        elif is_own and call.id != stored.id and not stored.turn.in_text:
            code = next((it for it in self._faults[stored] if it.endswith("_id")), "wrong_id")
            self.note(code, f"gave {label(stored)} a new id", index)
        if call.name != was:
            self.note("illegal_name", f"renamed {show_id(was)} to {call.name!r}", index)

    # Results.

    def _results_of(self, turn: StoredTurn, calls: list[CallPart], stays: bool) -> list[Fragment]:
        """The fragments for a turn's results, or none if they can stay as they are. `stays`: the turn itself is
        unchanged.
        """
        results_message = results_message_after(turn) if self._converts and not stays else None
        media, results = results_message.media if results_message else {}, []
        for place, (stored, call) in enumerate(zip(turn.calls, calls, strict=True)):
            if stored.reply or not stored.may_wait:
                results.append((stored.reply, self._reply_to(stored, call, media.get(place, []), stays)))
        is_sound = all(stored.link is Link.IN_PLACE or not stored.link for stored in turn.calls)
        if is_sound and not any(reply.call for _, reply in results) and self._orphans.keys().isdisjoint(turn.block):
            return []
        self._moved.update(entry for entry, _ in results if entry)
        fragments = self._placed(turn, results)
        if results_message and turn.follower:
            self._moved.add(turn.follower)
            rest = dataclasses.replace(turn.follower, parts=results_message.users_own)
            if rest.parts:
                return fragments + self._fragments_of_other(rest)
            self._crossed.add(rest.index)
        return fragments

    def _reply_to(self, stored: StoredCall, call: CallPart, carried: list[Attachment], stays: bool) -> Reply:
        """The reply to write for a call. Its `call` is set only if it must be addressed or written anew."""
        if (entry := stored.reply) is None:
            message = f"answered {label(stored)} with an error that says it was skipped"
            self.note("unanswered_call", message, stored.turn.entry.index)
            return Reply(_SKIPPED, failed=True, call=call)
        if stored.link in _MOVED:
            code, message = _MOVED[stored.link]
            self.note(code, message.format(label(stored)), entry.index)
        reply = entry.reply
        if is_nameless := "wrong_shape" in self._faults.get(stored, ()) and self.is_own(entry.messages[0]):
            self.note("wrong_shape", f"gave the result of {label(stored)} its tool's name", entry.index)
        if reply.native and self.is_own(entry.messages[0]) and not carried:
            is_addressed = stays and not is_nameless and stored.link in (Link.IN_PLACE, Link.MISPLACED)
            is_same = is_addressed and (stored.id, stored.as_stored.name) == (call.id, call.name)
            return reply if is_same else reply._replace(call=call)
        said = reply.text if reply.native else text.rearmed(reply.text)
        crossed = self._outgoing.reply(Reply(said, failed=reply.failed, call=call, media=(*reply.media, *carried)))
        self._crossed.update([entry.index] if reply.native else ())
        self._note_dropped_media(entry.index)
        return crossed

    def _placed(self, turn: StoredTurn, results: list[tuple[Entry | None, Reply]]) -> list[Fragment]:
        """Puts the replies into messages. Where one message holds several, each stays in its own or joins its
        neighbour's.
        """
        name, entries = self._codec.name, [entry for entry, _ in results if entry]
        if self._converts and not all(reply.native for _, reply in results):
            replies = tuple(reply for _, reply in results)
            return [Fragment(Message("tool", replies, name), entries[0].index if entries else None, is_new=True)]
        if not self._codec.rules.results_in_one_message:
            return [Fragment(Message("tool", (reply,), name), it.index if it else None) for it, reply in results]
        in_place = set(turn.block)
        moved = (it for it in entries if it not in in_place)
        emptied = [it for it in moved if all(type(part) is Reply for part in it.messages[0].parts)]
        other_keys = {key: value for it in emptied for key, value in (it.messages[0].native or {}).items()}
        home, fragments = next(iter(turn.block or emptied), None), []
        for entry, reply in results:
            home = entry if entry in in_place else home
            message = home.messages[0] if home else Message("user", (), name)
            native = {**(message.native or {}), **other_keys, **(message.native or {})}
            message = message._replace(parts=(reply,), native=native or None)
            fragments.append(Fragment(message, home.index if home else None))
        return fragments


def notes_on_roles(history: History) -> list[tuple[str, str, int]]:
    """A note for each misspelt role, which was put right when the history was read."""
    roles = (role for role in history.odd_roles if role.meant)
    return [("misspelt_role", f"wrote the role {show_id(it.spelling)} as {it.meant!r}", it.place) for it in roles]
