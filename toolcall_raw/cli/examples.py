"""What the HTML report needs beyond totals: failures by parameter and reason, and a few examples of each kind."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..history.findings import Finding
from ..history.tally import state_of
from ..model.plain import shorten, to_json
from ..model.values import Call
from ..turns.pairing import History, StoredCall

EACH_KIND, EACH_CODE = 3, 60  # Examples for one code and tool, and for one code.
_AROUND, _LONGEST = 8, 1200  # Messages on each side of a finding, and characters of one text.


class Shown(NamedTuple):
    """One message, or one call of one."""

    place: int
    role: str
    text: str
    state: str = ""
    read: str = ""  # What the call was read as, or why it was not.
    reply: str = ""


class Example(NamedTuple):
    file: str
    line: int
    finding: Finding
    conversation: list[Shown]


class Examples:
    def __init__(self) -> None:
        self.failures: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        self.kinds: collections.Counter[tuple[str, str]] = collections.Counter()
        self.shown: list[Example] = []

    def add(self, file: str, line: int, findings: list[Finding], histories: Sequence[History]) -> None:
        for slot in (slot for history in histories for slot in history.slots):
            if state_of(slot) == "invalid" and (fault := slot.judged[0].fault):
                self.failures["reason"][fault.reason] += 1
                self.failures["parameter"].update(f"{slot.name}.{it}" for it in fault.parameters)
        for finding in findings:
            if self._has_room(finding):
                self._keep(
                    Example(file, line, finding, list(_around(histories[0] if histories else None, finding.index)))
                )

    def merge(self, other: Examples) -> None:
        for kind, counts in other.failures.items():
            self.failures[kind].update(counts)
        for example in other.shown:
            if self._has_room(example.finding, in_all=True):
                self._keep(example)

    def _has_room(self, finding: Finding, in_all: bool = False) -> bool:
        most = 1 if finding.index is None and finding.tool else EACH_KIND
        return self.kinds[finding.code, finding.tool or ""] < most and (
            not in_all or self.kinds[finding.code, "\0"] < EACH_CODE
        )

    def _keep(self, example: Example) -> None:
        self.kinds.update([(example.finding.code, example.finding.tool or ""), (example.finding.code, "\0")])
        self.shown.append(example)


def _around(history: History | None, index: int | None) -> Iterator[Shown]:
    if history is None or index is None:
        return
    steps, paired = {step.entry: step for step in history.steps}, {slot.reply for slot in history.slots}
    for entry in history.entries:
        if abs(entry.index - index) > _AROUND or entry in paired:
            continue
        step = steps.get(entry)
        if (text := step.reading.content if step else entry.text) or not (step and step.slots):
            yield Shown(entry.index, "tool" if entry.kind == "result" else entry.role, shorten(text, _LONGEST))
        yield from map(_call, step.slots if step else ())


def _call(slot: StoredCall) -> Shown:
    read = [
        "\n".join([to_json(it.verdict.args), *(f"{repair.code}: {repair.detail}" for repair in it.verdict.repairs)])
        if isinstance(it.verdict, Call)
        else f"{it.verdict.reason}: {it.fault.summary if it.fault else ''}"
        for it in slot.judged
    ]
    wrote = slot.verdicts[0].raw if slot.verdicts else slot.stored.source
    reply = slot.reply.text if slot.reply else "(pending)" if slot.may_wait else "(no reply)"
    texts = (shorten(it, _LONGEST) for it in (wrote, "\n".join(read), reply))
    return Shown(slot.step.entry.index, slot.name or "(no name)", next(texts), state_of(slot), *texts)
