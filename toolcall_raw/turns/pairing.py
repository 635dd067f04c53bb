"""`History`: reads a list of messages into the model's turns, and finds the result of each call.

`check`, `fix`, `convert`, `trim`, `replay` and a resumed run all start here, so they agree on what answers what.
Messages are first cut into entries: a turn of the model, one result, or anything else. Results are then paired in three
passes: in their place, at a distance by id, and last where only one call fits. Each call's `Link` says which pass found
its result.
"""

from __future__ import annotations

import bisect
import collections
import enum
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ..model.message import Attachment, CallPart, CheckedCall, Message, Part, Reply, Text, Verdict
from ..model.values import Json
from ..wire import text
from ..wire.codec import Codec, Rules
from ..wire.codecs import OPENAI
from ..wire.fields import carried_in
from ..wire.stored import StoredMessages, as_one_output, bears_marks_of, read_history
from .parser import FOR_ANY_TOOLS, ParsedOutput, Parser

# Entries.


@dataclass(eq=False)
class Entry:
    """One turn of the model, one result, or any other stretch of a message.

    An "update" is a further result of a call whose last one said that it was still running.
    """

    kind: EntryKind
    index: int  # Of the message that it is in, or begins in.
    messages: list[Message]  # That one, or for the model all of its turn's.
    parts: tuple[Part, ...] = ()  # Its share of that message.
    reply: Reply = Reply("")  # noqa: RUF009

    @property
    def role(self) -> str:
        return self.messages[0].role

    @property
    def text(self) -> str:
        return self.reply.text or "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def id(self) -> str:
        return self.reply.id

    @property
    def name(self) -> str:
        return self.reply.name


def entries_of(messages: list[Message], rules: Rules) -> list[Entry]:
    """Cuts the messages into entries, whichever way the API groups calls and results."""
    entries: list[Entry] = []
    running: set[str] = set()
    for index, message in enumerate(messages):
        if message.role != "assistant":
            entries += _split(index, message, rules, running)
            continue
        if rules.neighbours_are_one_turn and entries and entries[-1].kind == "model":
            entries[-1].messages.append(message)
        else:
            entries.append(Entry("model", index, [message]))
        if running:
            running -= {call.id or call.name for call in message.calls}
    return entries


def _split(index: int, message: Message, rules: Rules, running: set[str]) -> Iterator[Entry]:
    if not message.parts:
        yield Entry("other", index, [message])
    for is_reply, run in itertools.groupby(message.parts, lambda part: isinstance(part, Reply)):
        if not is_reply:
            yield Entry("other", index, [message], tuple(run))
            continue
        for reply in run:
            assert isinstance(reply, Reply)
            key, has_its_role = reply.id or reply.name, message.role == "tool" or rules.results_in_one_message
            kind: EntryKind = "update" if key in running else "result" if has_its_role else "other"
            yield Entry(kind, index, [message], (reply,), reply)
            (running.add if reply.running else running.discard)(key)


# Turns, calls and their results.


_ANY_RULES = OPENAI.rules._replace(needs_ids=False, results_in_one_message=True, neighbours_are_one_turn=True)
# A user message that begins like a tool's result: JSON, a result's tag, or "The result is".
_READS_LIKE_A_RESULT = re.compile(
    r"\s*(?:[{\[]|<(?:tool|function)_?(?:res|out)|(?:\w+ ){0,3}(?:results?|output|response|observation|returned)\b)",
    re.IGNORECASE,
)
TEACHES_TAGS = re.compile(r"<tool|<function|\[TOOL_CALLS\]|Action Input:")
_MAY_BE_EXAMPLE = ("untagged", "quoted", "in_reasoning", "in_result")
EntryKind = Literal["model", "result", "update", "other"]


class RecordedResponse(NamedTuple):
    """A model's output as it came, and how a run read it."""

    messages: list[Json]
    finish_reason: str | None
    in_reasoning: bool = False
    until: str = ""
    request: list[Json] | None = None  # The messages before it, if its run looked for copied calls.

    def parsed(self, parser: Parser) -> ParsedOutput:
        codec, _, decoded, _ = read_history(self.messages)
        output = as_one_output(decoded, codec, self.finish_reason)
        earlier = None if self.request is None else parser.copy_finder(self.request)
        parsed = parser.read(output, self.in_reasoning, earlier=earlier)
        return parser.as_call_to(self.until, parsed) if self.until else parsed


class Link(enum.Enum):
    """How a call and its result were found to belong together. All but the first two are faults."""

    IN_PLACE = enum.auto()
    IN_TEXT = enum.auto()  # The text protocol: the next user message is the result.
    MISPLACED = enum.auto()
    WRONG_ID = enum.auto()
    WRONG_ROLE = enum.auto()


@dataclass(eq=False)
class StoredCall:
    """One recorded call. It has several verdicts if its arguments hold several objects."""

    turn: StoredTurn
    as_stored: CallPart
    checked: list[CheckedCall]
    reply: Entry | None = None
    link: Link | None = None

    @property
    def part(self) -> CallPart:
        """The call as it was judged, with any fault that its turn gave it."""
        return self.checked[0].part if self.checked else self.as_stored

    @property
    def verdicts(self) -> list[Verdict]:
        return [checked.verdict for checked in self.checked]

    @property
    def name(self) -> str:
        return self.checked[0].verdict.name if self.checked else self.as_stored.name

    @property
    def id(self) -> str:
        """An id inside text is the model's own invention, and pairs with nothing."""
        return "" if self.as_stored.text_form else self.as_stored.id

    @property
    def dialect(self) -> str | None:
        return self.as_stored.text_form.dialect if self.as_stored.text_form else None

    @property
    def may_wait(self) -> bool:
        """Whether it is no fault that its reply has not come."""
        return self.turn.pending or self.as_stored.deferred


@dataclass(eq=False)
class StoredTurn:
    """One output of the model, as a history holds it."""

    entry: Entry
    parsed: ParsedOutput
    calls: list[StoredCall] = field(default_factory=list)
    left_aside: list[StoredCall] = field(default_factory=list)  # Calls in its content, beside native ones.
    block: list[Entry] = field(default_factory=list)  # The results that stand straight after it.
    follower: Entry | None = None  # What comes after those.
    in_text: bool = False  # Its calls were written in its content.
    needs_results: bool = True

    @property
    def pending(self) -> bool:
        """Whether it is the history's last entry, so that its results may still come."""
        return self.follower is None and not self.block

    @property
    def unanswered(self) -> list[StoredCall]:
        return [call for call in self.calls if not call.link]


@dataclass(eq=False)
class OrphanReply:
    """A result that answers no call for certain."""

    entry: Entry
    turn: StoredTurn | None  # The turn in whose block it stands.
    repeats: StoredCall | None = None  # The answered call whose id it has.

    @property
    def is_exact_copy(self) -> bool:
        return bool(self.repeats and self.repeats.reply and self.repeats.reply.reply.native == self.entry.reply.native)


class History:
    """A history, read and paired. `given` are the dicts, and `messages` the same, decoded.

    - `positional`: the stored form has no ids and keeps calls in text, so neither is a fault.
    - `asked`: the messages from this index on are the response to those before, so none of those can answer it.
    - `mixed`: it may mix APIs. Unless all of it is in the form of `codec`, it is paired as any of them allows.
    - `response`: how a run read the messages from `asked` on.
    """

    def __init__(
        self,
        messages: Iterable[Any],
        parser: Parser | None,
        positional: bool = False,
        finish_reason: str | None = None,
        asked: int | None = None,
        *,
        codec: Codec | None = None,
        mixed: bool = False,
        response: RecordedResponse | None = None,
    ) -> None:
        stored = messages if isinstance(messages, StoredMessages) else read_history(messages, codec, mixed)
        self.codec, self.given, self.messages, self.odd_roles = stored
        self.parser = parser or FOR_ANY_TOOLS
        self.positional = positional
        self.asked = len(self.messages) if asked is None else asked
        self._mixed = mixed and not (codec and all(message.api == codec.name for message in self.messages))
        self._rules = _ANY_RULES if self._mixed else self.codec.rules
        self._finish_reason = finish_reason
        self._response = response
        self.entries = entries_of(self.messages, self._rules)
        self.turns = self._read_turns()
        self.calls = [call for turn in self.turns for call in turn.calls]
        self._has_native_calls = any(turn.calls and not turn.in_text for turn in self.turns)
        self.orphan_replies: list[OrphanReply] = []
        self._pair()

    @functools.cached_property
    def teaches_tags(self) -> bool:
        prompts = (it for it in self.entries if it.kind == "other" and (it.index == 0 or it.role != "user"))
        return any(TEACHES_TAGS.search(it.text) for it in prompts)

    def restore(self, originals: Mapping[int, RecordedResponse]) -> None:
        """Give the calls of each echo the verdicts of the output that it was made from, which a log also holds."""
        for turn in (turn for turn in self.turns if turn.entry.index in originals):
            original = originals[turn.entry.index]
            request = None if original.request is None else self.given[: turn.entry.index]
            checked = original._replace(request=request).parsed(self.parser).checked
            if len(checked) == sum(len(call.checked) for call in turn.calls):
                seen = iter(checked)
                for call in turn.calls:
                    call.checked = [next(seen)._replace(part=own.part, place=own.place) for own in call.checked]

    def again(self, messages: list[Json], asked: int) -> History:
        """Reads the mended messages with the same settings. If the last mark of an API has gone, the codec is found
        anew.
        """
        codec = self.codec if bears_marks_of(messages, self.codec) else None
        return History(messages, self.parser, self.positional, self._finish_reason, asked, codec=codec)

    def _read_turns(self) -> list[StoredTurn]:
        turns: list[StoredTurn] = []
        for entry in self.entries:
            if turns and not turns[-1].follower and entry.kind != "update":
                if entry.kind == "result" and self._may_join(turns[-1], entry):
                    turns[-1].block.append(entry)
                else:
                    turns[-1].follower = entry
            if entry.kind == "model" and self._response and entry.index == self.asked:
                turns.append(_stored_turn(entry, self._response.parsed(self.parser)))
            elif entry.kind == "model":
                reason = self._finish_reason if entry is self.entries[-1] else None
                turns.append(_stored_turn(entry, self.parser.read(as_one_output(entry.messages, self.codec, reason))))
        return turns

    def _may_join(self, turn: StoredTurn, result: Entry) -> bool:
        # A log that splits one response over several lines splits its results too.
        split_allowed = self._mixed or not self._rules.results_in_one_message or len(turn.entry.messages) > 1
        return split_allowed or not turn.block or turn.block[0].index == result.index

    def _pair(self) -> None:
        turn_of = {id(entry): turn for turn in self.turns for entry in turn.block}
        for turn in self.turns:
            self._pair_in_place(turn)
            if turn.in_text:
                self._pair_in_text(turn)
        taken = {id(call.reply) for call in self.calls}
        results = (it for it in self.entries if it.kind == "result" or (it.kind == "other" and it.id))
        left = [OrphanReply(it, turn_of.get(id(it))) for it in results if id(it) not in taken]
        if left:
            self.orphan_replies = self._pair_by_guess(self._pair_at_a_distance(left))

    def _pair_in_place(self, turn: StoredTurn) -> None:
        """Pairs a turn's calls with the results straight after it."""
        waiting: dict[str, collections.deque[StoredCall]] = collections.defaultdict(collections.deque)
        for call in turn.calls:
            waiting[call.id].append(call)
        for result in turn.block:
            # Gemini's and Ollama's ids are optional in a result, and a call in text has none to match.
            by_position = turn.in_text or (not result.id and not self._rules.needs_ids)
            candidates = turn.unanswered if by_position else waiting[result.id]
            fitting = (it for it in candidates if not it.link and ((it.id and result.id) or _fits(it, result)))
            if found := next(fitting, None):
                found.reply, found.link = result, Link.IN_PLACE
                waiting[found.id].remove(found)

    def _pair_in_text(self, turn: StoredTurn) -> None:
        """Takes the user message after calls in text as their result, if it reads like one or the
        prompt teaches that.
        """
        follower = turn.follower
        if turn.block:
            return
        own_protocol = not self._has_native_calls and turn.calls[0].dialect == "tool"
        is_user = follower is not None and follower.kind == "other" and follower.role == "user"
        expects_results = own_protocol or (is_user and self.teaches_tags and not self.positional)
        if follower and is_user and (expects_results or reads_like_a_result(follower)):
            blocks = text.results_in(follower.text)
            for number, call in enumerate(turn.calls):
                content, failed = blocks[number] if len(blocks) == len(turn.calls) else (follower.text, False)
                call.reply = Entry("result", follower.index, follower.messages, (), Reply(content, failed=failed))
                call.link = Link.IN_TEXT
        doubtful = all(it.fault and it.fault.reason in _MAY_BE_EXAMPLE for it in turn.parsed.checked)
        turn.needs_results = self.positional and not doubtful and not turn.calls[0].link

    def _pair_at_a_distance(self, orphan_replies: list[OrphanReply]) -> list[OrphanReply]:
        """Pairs results that stand elsewhere, and returns the rest. Ids are often reused, so the nearest open call
        wins.
        """
        waiting: dict[tuple[str, str], list[StoredCall]] = collections.defaultdict(list)
        answered: dict[str, list[StoredCall]] = collections.defaultdict(list)
        for call in self.calls:
            if call.link:
                answered[call.id].append(call)
            elif call.turn.needs_results and _place(call) < self.asked:
                waiting[call.id, "" if call.id else call.name].append(call)
        left = []
        for orphan in orphan_replies:
            result = orphan.entry
            before = bisect.bisect(answered[result.id], result.index, key=_place) if result.id else 0
            orphan.repeats = answered[result.id][before - 1] if before else None
            candidates = waiting[result.id, "" if result.id else result.name]
            nearest = bisect.bisect(candidates, result.index, key=_place)
            repeats_own_turn = orphan.repeats is not None and orphan.repeats.turn is orphan.turn
            if candidates and not repeats_own_turn and (nearest or (result.id and not orphan.repeats)):
                if nearest:  # The first of that turn's calls with this id or name.
                    nearest = bisect.bisect_left(candidates, _place(candidates[nearest - 1]), key=_place)
                call = candidates.pop(nearest)
                call.reply, call.link = result, self._link_at_a_distance(call, result)
                bisect.insort(answered[call.id], call, key=_place)
            elif result.kind == "result":
                left.append(orphan)
        return left

    def _link_at_a_distance(self, call: StoredCall, result: Entry) -> Link:
        if result.kind != "result":
            return Link.WRONG_ROLE
        return Link.IN_PLACE if not self._rules.results_follow_calls and result.index > _place(call) else Link.MISPLACED

    def _pair_by_guess(self, orphan_replies: list[OrphanReply]) -> list[OrphanReply]:
        """Pairs a result with a wrong id or none, but only if one open call fits it and no other result fits that."""
        by_turn: dict[StoredTurn, list[OrphanReply]] = collections.defaultdict(list)
        for orphan in orphan_replies:
            earlier = orphan.repeats
            if orphan.turn and not (earlier and earlier.turn is orphan.turn):
                by_turn[orphan.turn].append(orphan)
        paired = set()
        for turn, own in by_turn.items():
            unanswered = turn.unanswered
            for orphan in own if len(own) <= len(unanswered) else ():
                fitting = [call for call in unanswered if _fits(call, orphan.entry)]
                if len(fitting) == 1 and sum(_fits(fitting[0], other.entry) for other in own) == 1:
                    fitting[0].reply, fitting[0].link = orphan.entry, Link.WRONG_ID
                    paired.add(orphan)
        return [orphan for orphan in orphan_replies if orphan not in paired]


def reads_like_a_result(entry: Entry) -> bool:
    return bool(_READS_LIKE_A_RESULT.match(entry.text))


def _place(call: StoredCall) -> int:
    return call.turn.entry.index


def _fits(call: StoredCall, result: Entry) -> bool:
    return not result.name or result.name in (call.name, call.as_stored.name)


def _stored_turn(entry: Entry, parsed: ParsedOutput) -> StoredTurn:
    """Builds a turn's calls: the native ones, or if there are none, those in its text."""
    if not (parsed.checked or parsed.message.calls):
        return StoredTurn(entry, parsed)
    checked: dict[int, list[CheckedCall]] = collections.defaultdict(list)
    for each in parsed.checked:
        checked[each.place].append(each)
    stored = enumerate(call for message in entry.messages for call in message.calls)
    native = {place: call for place, call in stored if not call.outside_call_field}
    others = {place: own[0].part for place, own in checked.items() if place not in native}
    turn = StoredTurn(entry, parsed, in_text=bool(others) and not native)
    turn.calls = [StoredCall(turn, call, checked[place]) for place, call in (native or others).items()]
    aside = ((place, call) for place, call in others.items() if native and call.outside_call_field)
    turn.left_aside = [StoredCall(turn, call, checked[place]) for place, call in aside]
    return turn


# What a history says has happened: which words are the user's, and which calls have succeeded since.


class ResultsMessage(NamedTuple):
    """A user message that holds a turn's results as text, or their media."""

    media: dict[int, list[Attachment]]  # By the result's place in its turn.
    users_own: tuple[Part, ...]  # What the user wrote or attached beside them.


def results_message_after(turn: StoredTurn) -> ResultsMessage | None:
    """The user message after the turn, if that holds its results as text or their media."""
    follower = turn.follower
    if not (follower and follower.kind == "other" and follower.role == "user" and turn.calls):
        return None
    media, others = carried_in(follower.parts)
    if turn.calls[0].link is not Link.IN_TEXT or not reads_like_a_result(follower):
        return ResultsMessage(media, tuple(others)) if media else None
    said = "\n".join(it.text for it in others if isinstance(it, Text))
    is_told_apart = len(text.results_in(said)) == len(turn.calls)  # Otherwise all of the text is taken for the result.
    words = text.beside_results(said) if is_told_apart else ""
    attached = tuple(it for it in others if not isinstance(it, Text))
    return ResultsMessage(media, (Text(words), *attached) if words else attached)


def written_by_user(history: History) -> set[int]:
    """The indexes of the messages that hold the user's own words."""
    results = {turn.follower: found for turn in history.turns if (found := results_message_after(turn))}
    users = (it for it in history.entries if it.kind == "other" and it.role == "user")
    return {it.index for it in users if (results[it].users_own if it in results else not text.is_reminder(it.text))}


def succeeded(history: History) -> list[StoredCall]:
    """The calls since the user's last message whose reply is not marked as an error."""
    since = max(written_by_user(history), default=-1)
    return [it for it in history.calls if it.reply and not it.reply.reply.failed and it.turn.entry.index > since]
