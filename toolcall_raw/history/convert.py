"""`convert_history`: decode each message in its own API's form, and encode it in another's."""

import copy
import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ..model import exact
from ..model.errors import UsageError
from ..model.message import Attachment, CallPart, Message, Part, Reply, Text, marked
from ..model.names import steady_id
from ..model.public import public
from ..model.values import Call, Json
from ..wire import codecs, text
from ..wire.codec import Codec
from ..wire.crossing import losses_of, portable, takes
from ..wire.media import with_media
from ..wire.requests import prompt_text
from ..wire.sending import write
from ..wire.stored import SYSTEM_ROLES, check_readable
from .entries import Entry
from .fix import Change, mend_fully
from .outcomes import carrier_after
from .pairing import History, Link, Step, StoredCall, reads_like_a_result

_LONGEST_ID = 40  # Chat Completions has rejected longer ones.
_FIRST_WORDS = "(The conversation begins.)"


@public
@dataclass(frozen=True)
class Converted:
    """`system` is the prompt's text where the API takes it outside the messages. `losses` is what could not cross."""

    messages: list[Json]
    system: str | None
    losses: list[Change]


def convert_history(messages: Iterable[Any], api: str, *, system: Any = None) -> Converted:
    """A history in any API's form, or a mix, as a legal one for `api`. `system` is a prompt that stood outside it."""
    if not isinstance(system, str | list | dict | None):
        raise UsageError(f"system takes the prompt's text, not {type(system).__name__}")
    return convert(History(messages, None, mixed=True), codecs.named(api), prompt_text(system))


def convert(history: History, codec: Codec, system: str) -> Converted:
    check_readable(history.given, history.messages)
    converter = _Converter(history, codec, system)
    written, origins = converter.write()
    mended, changes = mend_fully(History(written, None, codec=codec)) if codec is not codecs.TEXT else (None, [])
    losses = converter.losses + [Change(it.code, it.message, origins[it.index]) for it in changes]
    messages = [codec.as_sent(copy.deepcopy(it)) for it in (mended.messages if mended else written)]
    return Converted(messages, "\n\n".join(converter.system) or None, sorted(losses, key=lambda it: it.index))


class _Converter:
    def __init__(self, history: History, codec: Codec, system: str) -> None:
        self._history = history
        self._codec = codec
        self._rules = codec.rules
        self._own = "openai" if codec is codecs.TEXT else codec.name
        self._out: list[tuple[Message, int]] = []
        self._ids: set[str] = set()
        self._files = 0
        self.system = [system] if system and self._rules.system_is_outside else []
        self.losses: list[Change] = []
        if system and not self.system:
            self._out.append((Message("system", (Text(system),)), 0))

    def write(self) -> tuple[list[Json], list[int]]:
        """The messages, and the index that each came from."""
        history, steps = self._history, {step.entry: step for step in self._history.steps}
        done = {slot.reply for slot in history.slots if slot.link is not Link.IN_TEXT}
        for entry in history.entries:
            if entry in steps:
                done.add(self._add_step(steps[entry]))
            elif entry not in done:
                self._add_other(entry)
        for index, message in enumerate(history.messages):
            if self._is_foreign(message):
                self.losses += [Change(*loss, index) for loss in losses_of(message, history.given[index])]
        written = [(it, index) for message, index in self._alternating() for it in self._write(message, index)]
        return [it for it, _ in written], [index for _, index in written]

    def _is_foreign(self, message: Message) -> bool:
        is_plain = self._codec is not codecs.TEXT or not any(isinstance(it, (CallPart, Reply)) for it in message.parts)
        return message.api != self._own or not is_plain

    def _write(self, message: Message, index: int) -> list[Json]:
        is_same = index < len(self._history.messages) and message == self._history.messages[index]
        return [self._history.given[index]] if is_same else write(message, self._codec)

    # Parts.

    def _crossed(self, message: Message, parts: Iterable[Part], index: int) -> Message:
        if not self._is_foreign(message):
            return message._replace(parts=tuple(parts))
        kept = (self._taken(it, index) if isinstance(it, Attachment) else it for it in map(portable, parts) if it)
        is_kept = (lambda it: it.strip()) if self._rules.rejects_blank_text else bool
        return Message(message.role, tuple(it for it in kept if not isinstance(it, Text) or is_kept(it.text)))

    def _taken(self, media: Attachment, index: int) -> Attachment | Text:
        self._files += 1
        if takes(media, self._rules):
            return media._replace(native=None, place=self._files)
        what = f"a file ({media.url or media.mime_type})"
        self.losses.append(Change("media_dropped", f"left out {what}, which {self._codec.name} cannot take", index))
        return Text(f"[Here was {what}, which cannot be shown.]")

    # Entries.

    def _add_other(self, entry: Entry) -> None:
        message, role = entry.messages[0], entry.role
        if role in SYSTEM_ROLES and self._rules.system_is_outside:
            self.system += filter(str.strip, [entry.text])
            if self._out:
                self.losses.append(Change("system_moved", "moved a later system message into the prompt", entry.index))
        elif not self._is_foreign(message):
            self._out.append((message._replace(parts=entry.parts), entry.index))
        elif any(isinstance(part, Reply) for part in entry.parts):
            self.losses.append(Change("orphan_reply", "kept a result that answers no call as user text", entry.index))
            parts = with_media(f"[The result of an earlier tool call]\n{entry.text}", entry.reply)
            self._out.append((self._crossed(message._replace(role="user"), parts, entry.index), entry.index))
        else:
            role = (
                role
                if role == "user" or role in self._rules.system_roles
                else "system"
                if role in SYSTEM_ROLES
                else "user"
            )
            self._out.append((self._crossed(message._replace(role=role), entry.parts, entry.index), entry.index))

    def _add_step(self, step: Step) -> Entry | None:
        """Returns the user message that held the step's results or their media, if that is written too."""
        entry, is_promoted = step.entry, self._is_promoted(step)
        slots = step.slots if is_promoted or not step.in_text else []
        is_own = not is_promoted and not any(map(self._is_foreign, entry.messages))
        calls = [slot.stored if is_own else self._call_of(slot) for slot in slots]
        self._ids.update(call.id for call in calls)
        if is_own:
            self._out += [(message, index) for index, message in enumerate(entry.messages, entry.index)]
        else:
            self._add_calls(step, calls, is_promoted)
        carrier = carrier_after(step) if slots and not is_own else None
        media = carrier.media if carrier else {}
        replies = [
            self._reply_to(call, slot.reply, media.get(place, []), is_own)
            for place, (slot, call) in enumerate(zip(slots, calls, strict=True))
            if slot.reply
        ]
        self._add_replies([slot.reply for slot in slots if slot.reply], replies)
        if carrier and carrier.users_own and step.follower:
            self._add_other(dataclasses.replace(step.follower, parts=carrier.users_own))
        return step.follower if carrier else None

    def _is_promoted(self, step: Step) -> bool:
        """Whether calls in its text become native ones: those that were answered, or still wait in our own form."""
        if not step.in_text:
            return False
        if step.slots[0].link is Link.IN_TEXT:
            return self._codec is not codecs.TEXT and step.follower is not None and reads_like_a_result(step.follower)
        is_waiting = step.pending and (step.slots[0].dialect == "tool" or self._history.positional)
        return bool(step.block) or (is_waiting and self._codec is not codecs.TEXT)

    def _add_calls(self, step: Step, calls: list[CallPart], is_promoted: bool) -> None:
        entry, crossed = step.entry, iter(calls)
        if is_promoted:
            parts: list[Part] = [Text(step.reading.said), *calls]
            if step.reading.reasoning != step.reading.message.reasoning:
                self.losses.append(Change("reasoning_dropped", "left out the reasoning in the text", entry.index))
        else:
            given = (
                it
                for message in entry.messages
                for it in message.parts
                if not (isinstance(it, CallPart) and it.outside_call_field)
            )
            parts = [next(crossed) if isinstance(it, CallPart) else it for it in given]
        for place, part in reversed(list(enumerate(parts))[1:]):
            if isinstance(part, Text) and isinstance(before := parts[place - 1], Text) and len(entry.messages) > 1:
                parts[place - 1 : place + 1] = [Text("\n\n".join(filter(None, (before.text, part.text))))]
        self._out.append((self._crossed(Message("assistant", ()), parts, entry.index), entry.index))

    def _call_of(self, slot: StoredCall) -> CallPart:
        call, rules, verdicts = slot.stored, self._rules, slot.verdicts
        if call.written and len(verdicts) == 1 and isinstance(verdicts[0], Call):
            call = call._replace(arguments=exact.with_digits_of(call.source, verdicts[0].args), written=None)
        elif call.written or slot.part.fault:
            call = call._replace(arguments=marked(call, call.source), written=None)
        name = rules.make_legal(slot.name)
        if name != slot.name:
            self.losses.append(Change("illegal_name", f"renamed {slot.name[:80]!r} to {name!r}", slot.step.entry.index))
        is_kept = rules.takes_id(slot.id) and len(slot.id) <= _LONGEST_ID and slot.id not in self._ids
        call_id = slot.id if is_kept else steady_id(slot.step.entry.index, len(self._ids), name, call.source)
        self._ids.add(call_id)
        return call._replace(name=name, id=call_id if rules.needs_ids else "")

    def _reply_to(self, call: CallPart, entry: Entry, carried: list[Attachment], is_own: bool) -> Reply:
        reply, message = entry.reply, entry.messages[0]
        if reply.native and not self._is_foreign(message):
            return reply if is_own else reply._replace(call=call)
        media = [self._taken(it, entry.index) for it in (*reply.media, *carried)]
        said = [
            reply.text if reply.native else text.rearmed(reply.text),
            *(it.text for it in media if isinstance(it, Text)),
        ]
        files = tuple(it for it in media if isinstance(it, Attachment))
        return Reply("\n".join(filter(None, said)), failed=reply.failed, call=call, media=files)

    def _add_replies(self, entries: list[Entry], replies: list[Reply]) -> None:
        if replies and all(reply.call is None for reply in replies):  # They stay in their messages, and their order.
            kept = sorted(entries, key=lambda it: (it.index, it.messages[0].parts.index(it.reply)))
            self._out += [(it.messages[0]._replace(parts=it.parts), it.index) for it in kept]
        elif replies:
            self._out.append((Message("tool", tuple(replies)), entries[0].index))

    def _alternating(self) -> Iterator[tuple[Message, int]]:
        """Joins what was one message, and what the API wants as one."""
        rules, runs = self._rules, list[tuple[Message, list[Part], int]]()
        is_untouched = not any(map(self._is_foreign, self._history.messages))
        for message, index in self._out:
            if not message.parts and not message.native:
                continue
            role = "user" if message.role == "tool" and rules.results_in_one_message else message.role
            last = runs[-1][0] if runs else None
            was_one = last is not None and message.native is not None and last.native is message.native
            is_apart = rules.results_stand_alone and last and any(isinstance(it, Reply) for it in last.parts)
            if last and last.role == role and (was_one or (rules.roles_alternate and not (is_apart or is_untouched))):
                runs[-1][1].extend(message.parts)
            else:
                runs.append((message._replace(role=role), list(message.parts), index))
        if rules.roles_alternate and runs and runs[0][0].role == "assistant" and not is_untouched:
            self.losses.append(Change("user_added", "began with a user message, as the API demands", runs[0][2]))
            yield Message("user", (Text(_FIRST_WORDS),)), runs[0][2]
        yield from ((message._replace(parts=tuple(parts)), index) for message, parts, index in runs)
