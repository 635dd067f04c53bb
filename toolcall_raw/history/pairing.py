"""Reads a history into steps, and finds the result of each call. `check`, `fix` and `replay` all start here."""

from __future__ import annotations

import bisect
import collections
import enum
import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ..attempt import Attempt
from ..errors import UsageError
from ..judge.verdicts import Verdict
from ..plain import dump_model
from ..toolbox import Toolbox, parse_as
from ..turn import Turn, origin_of
from ..values import InvalidCall, Json
from ..wire import formats, text
from ..wire.base import Entry, Format
from ..wire.openai import LEGACY_SLOT
from .roles import read_roles

_ANY_TOOLS = Toolbox()
_READS_LIKE_A_RESULT = re.compile(
    r"\s*(?:[{\[]|<(?:tool|function)_?(?:res|out)|(?:\w+ ){0,3}(?:results?|output|response|observation|returned)\b)",
    re.IGNORECASE,
)
_TEACHES_TAGS = re.compile(r"<tool|<function|\[TOOL_CALLS\]|Action Input:")
_MAY_BE_EXAMPLE = ("untagged", "quoted", "in_reasoning")


class Link(enum.Enum):
    """How a call and its result were found to belong together. All but the first two are faults."""

    IN_PLACE = enum.auto()
    IN_TEXT = enum.auto()  # The text protocol: the next user message is the result.
    MISPLACED = enum.auto()
    WRONG_ID = enum.auto()
    WRONG_ROLE = enum.auto()


@dataclass(eq=False)
class Slot:
    """One recorded call. It has several verdicts if its arguments hold several objects."""

    step: Step
    attempt: Attempt
    verdicts: list[Verdict]
    reply: Entry | None = None
    link: Link | None = None

    @property
    def name(self) -> str:
        return self.verdicts[0].name if self.verdicts else self.attempt.name

    @property
    def id(self) -> str:
        """An id inside text is the model's own invention, and pairs with nothing."""
        return "" if self.attempt.dialect else self.attempt.id


@dataclass(eq=False)
class Step:
    """One output of the model."""

    entry: Entry
    turn: Turn
    slots: list[Slot] = field(default_factory=list)
    block: list[Entry] = field(default_factory=list)  # The results that stand straight after it.
    follower: Entry | None = None  # What comes after those.
    in_text: bool = False  # Its calls were written in its content.
    needs_results: bool = True

    @property
    def pending(self) -> bool:
        return self.follower is None and not self.block

    @property
    def open_slots(self) -> list[Slot]:
        return [slot for slot in self.slots if not slot.link]


@dataclass(eq=False)
class Stray:
    """A result that answers no call for certain."""

    entry: Entry
    step: Step | None  # The step in whose block it stands.
    repeats: Slot | None = None  # The answered call whose id it has.


class History:
    """`positional`: the stored form has no ids and keeps calls in text, so neither is a fault.

    `asked`: the messages from this index on are the response to those before, so none of those can answer it.
    """

    def __init__(
        self,
        messages: Iterable[Any],
        box: Toolbox | None,
        positional: bool = False,
        finish_reason: str | None = None,
        asked: int | None = None,
    ) -> None:
        self.messages, self.odd_roles = read_roles(_as_messages(messages))
        self.box = box or _ANY_TOOLS
        self.positional = positional
        self._asked = len(self.messages) if asked is None else asked
        self.format: Format = formats.format_of_history(self.messages)
        self.entries = list(self.format.entries(self.messages))
        self.steps = self._read_steps(finish_reason)
        self.slots = [slot for step in self.steps for slot in step.slots]
        self._has_native_calls = any(step.slots and not step.in_text for step in self.steps)
        self.strays: list[Stray] = []
        self._pair()

    @functools.cached_property
    def teaches_tags(self) -> bool:
        return any(
            entry.kind == "other" and (entry.index == 0 or entry.role != "user") and _TEACHES_TAGS.search(entry.text)
            for entry in self.entries
        )

    def needs_id(self, slot: Slot) -> bool:
        return self.format.needs_ids and not slot.step.in_text and slot.attempt.slot != LEGACY_SLOT

    def _read_steps(self, finish_reason: str | None) -> list[Step]:
        steps: list[Step] = []
        for entry in self.entries:
            if steps and not steps[-1].follower:
                if entry.kind == "result" and self._may_join(steps[-1], entry):
                    steps[-1].block.append(entry)
                else:
                    steps[-1].follower = entry
            if entry.kind == "model":
                turn = parse_as(self.box, self.format, entry.body, finish_reason if entry is self.entries[-1] else None)
                steps.append(_make_step(entry, turn))
        return steps

    def _may_join(self, step: Step, result: Entry) -> bool:
        # A log that splits one response over several lines splits its results too.
        split_allowed = not self.format.results_in_one_message or len(step.entry.messages) > 1
        return split_allowed or not step.block or step.block[0].index == result.index

    def _pair(self) -> None:
        step_of = {id(entry): step for step in self.steps for entry in step.block}
        for step in self.steps:
            self._pair_in_place(step)
            if step.in_text:
                self._pair_in_text(step)
        taken = {id(slot.reply) for slot in self.slots}
        results = [entry for entry in self.entries if id(entry) not in taken and (entry.kind == "result" or entry.id)]
        if results:
            self.strays = self._pair_by_guess(
                self._pair_at_a_distance([Stray(it, step_of.get(id(it))) for it in results])
            )

    def _pair_in_place(self, step: Step) -> None:
        waiting: dict[str, collections.deque[Slot]] = collections.defaultdict(collections.deque)
        for slot in step.slots:
            waiting[slot.id].append(slot)
        for result in step.block:
            # Gemini's and Ollama's ids are optional in a result, and a call in text has none to match.
            by_position = step.in_text or (not result.id and not self.format.needs_ids)
            candidates = step.open_slots if by_position else waiting[result.id]
            fitting = (
                slot for slot in candidates if not slot.link and ((slot.id and result.id) or _fits(slot, result))
            )
            if found := next(fitting, None):
                found.reply, found.link = result, Link.IN_PLACE
                waiting[found.id].remove(found)

    def _pair_in_text(self, step: Step) -> None:
        follower = step.follower
        if step.block:
            return
        own_protocol = not self._has_native_calls and step.slots[0].attempt.dialect == "tool"
        is_user = follower is not None and follower.kind == "other" and follower.role == "user"
        if (
            follower
            and is_user
            and (reads_like_a_result(follower) or own_protocol or (self.teaches_tags and not self.positional))
        ):
            blocks = text.results_in(follower.text)
            for number, slot in enumerate(step.slots):
                content, failed = blocks[number] if len(blocks) == len(step.slots) else (follower.text, False)
                slot.reply, slot.link = (
                    Entry("result", follower.index, "user", None, content, failed=failed),
                    Link.IN_TEXT,
                )
        doubtful = all(isinstance(it, InvalidCall) and it.reason in _MAY_BE_EXAMPLE for it in step.turn.attempts)
        step.needs_results = self.positional and not doubtful and not step.slots[0].link

    def _pair_at_a_distance(self, strays: list[Stray]) -> list[Stray]:
        """Ids are often used again in later turns, so a result goes to the nearest open call before it."""
        waiting: dict[tuple[str, str], list[Slot]] = collections.defaultdict(list)
        answered: dict[str, list[Slot]] = collections.defaultdict(list)
        for slot in self.slots:
            if slot.link:
                answered[slot.id].append(slot)
            elif slot.step.needs_results and _place(slot) < self._asked:
                waiting[slot.id, "" if slot.id else slot.name].append(slot)
        left = []
        for stray in strays:
            result = stray.entry
            before = bisect.bisect(answered[result.id], result.index, key=_place) if result.id else 0
            stray.repeats = answered[result.id][before - 1] if before else None
            candidates = waiting[result.id, "" if result.id else result.name]
            nearest = bisect.bisect(candidates, result.index, key=_place)
            repeats_own_step = stray.repeats is not None and stray.repeats.step is stray.step
            if candidates and not repeats_own_step and (nearest or (result.id and not stray.repeats)):
                if nearest:  # The first of that turn's calls with this id or name.
                    nearest = bisect.bisect_left(candidates, _place(candidates[nearest - 1]), key=_place)
                slot = candidates.pop(nearest)
                slot.reply, slot.link = result, self._link_at_a_distance(slot, result)
                bisect.insort(answered[slot.id], slot, key=_place)
            elif result.kind == "result":
                left.append(stray)
        return left

    def _link_at_a_distance(self, slot: Slot, result: Entry) -> Link:
        if result.kind != "result":
            return Link.WRONG_ROLE
        return Link.IN_PLACE if not self.format.results_follow_calls and result.index > _place(slot) else Link.MISPLACED

    def _pair_by_guess(self, strays: list[Stray]) -> list[Stray]:
        """A result with a wrong id or none is paired only if one open call fits it, and no other result fits that."""
        by_step: dict[Step, list[Stray]] = collections.defaultdict(list)
        for stray in strays:
            earlier = stray.repeats
            if stray.step and not (earlier and earlier.step is stray.step):
                by_step[stray.step].append(stray)
        paired = set()
        for step, own in by_step.items():
            open_slots = step.open_slots
            for stray in own if len(own) <= len(open_slots) else ():
                fitting = [slot for slot in open_slots if _fits(slot, stray.entry)]
                if len(fitting) == 1 and sum(_fits(fitting[0], other.entry) for other in own) == 1:
                    fitting[0].reply, fitting[0].link = stray.entry, Link.WRONG_ID
                    paired.add(stray)
        return [stray for stray in strays if stray not in paired]


def reads_like_a_result(entry: Entry) -> bool:
    return bool(_READS_LIKE_A_RESULT.match(entry.text))


def _place(slot: Slot) -> int:
    return slot.step.entry.index


def _fits(slot: Slot, result: Entry) -> bool:
    return not result.name or result.name in (slot.name, slot.attempt.name)


def _make_step(entry: Entry, turn: Turn) -> Step:
    reading, sources = origin_of(turn)
    verdicts: dict[int, list[Verdict]] = collections.defaultdict(list)
    for source, verdict in zip(sources, turn.attempts, strict=True):
        verdicts[id(source)].append(verdict)
    native = [attempt for attempt in reading.attempts if attempt.slot is not None]
    step = Step(entry, turn, in_text=bool(reading.attempts) and not native)
    step.slots = [Slot(step, attempt, verdicts[id(attempt)]) for attempt in native or reading.attempts]
    return step


def _as_messages(messages: Iterable[Any]) -> list[Json]:
    if isinstance(messages, (str, bytes, dict)) or not isinstance(messages, Iterable):
        raise UsageError(f"expected a list of messages, not a {type(messages).__name__}")
    plain = [message if type(message) is dict else dump_model(message) for message in messages]
    for index, message in enumerate(plain):
        if not isinstance(message, dict):
            raise UsageError(f"message {index} is a {type(message).__name__}, not a dict")
    return plain
