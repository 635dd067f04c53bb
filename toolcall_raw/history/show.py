"""`format_history`: a conversation as a person reads it to debug it."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ..model.plain import to_json
from ..model.values import Call
from ..turns.entries import Entry
from ..turns.pairing import History, Link, Step, StoredCall
from ..turns.toolbox import Toolbox, reader_of
from .check import findings_of
from .findings import Finding
from .tally import Tally, state_of

# Control characters, the marks that reorder or break a line, and lone surrogates.
UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {"ok": 32, "repaired": 33, "warning": 33, "invalid": 31, "error": 31, "heading": 1, "faint": 2}
_SAID_BY_THE_VERDICT = ("schema_violation", "unknown_tool", "invalid_call", "bad_arguments")
_MARGIN = " " * 15


def escape(text: str) -> str:
    """Text that is safe to send to a terminal, on one line."""
    return UNSAFE.sub(lambda char: char[0].encode("unicode_escape").decode(), text)


@dataclass(frozen=True)
class Style:
    colour: bool = False
    width: int | None = 200  # Longer texts are cut.

    def paint(self, text: str, kind: str) -> str:
        return f"\x1b[{_COLOURS[kind]}m{text}\x1b[0m" if self.colour and kind in _COLOURS else text

    def fit(self, text: str) -> str:
        if self.width is None or len(text) <= self.width:
            return escape(text)
        return escape(text[: self.width]) + self.paint(f"... ({len(text) - self.width:,} more)", "faint")


def format_history(messages: Iterable[Any], box: Toolbox | None = None) -> str:
    """Each message, each call's verdict with the reply paired with it, the findings, and a summary."""
    history, tally = History(messages, reader_of(box)), Tally()
    findings = findings_of(history)
    tally.add_conversation([history], lambda _: "")
    for each in findings:
        tally.add_finding(each, None)
    return "\n".join([*show_history(history, findings, Style()), "", *tally.lines()])


def show_history(history: History, findings: Iterable[Finding], style: Style) -> Iterator[str]:
    waiting = collections.deque(findings)
    steps = {id(step.entry): step for step in history.steps}
    paired = {id(slot.reply) for slot in history.slots}
    for entry in history.entries:
        while waiting and (waiting[0].index is None or waiting[0].index < entry.index):
            yield show_finding(waiting.popleft(), style)
        if id(entry) in steps:
            yield from _show_step(steps[id(entry)], style)
        elif id(entry) not in paired:
            yield _line(entry, style.fit(entry.text), style)
    yield from (show_finding(finding, style) for finding in waiting)


def show_finding(finding: Finding, style: Style) -> str:
    heading = _MARGIN + style.paint(f"{finding.severity}: {finding.code}", finding.severity)
    return heading if finding.code in _SAID_BY_THE_VERDICT else f"{heading}: {escape(finding.message)}"


def _line(entry: Entry, text: str, style: Style) -> str:
    role = "tool" if entry.kind in ("result", "update") else escape(entry.role[:10])
    return f"{entry.index:>3} {style.paint(f'{role:<10}', 'heading')} {text}".rstrip()


def _show_step(step: Step, style: Style) -> Iterator[str]:
    turn = step.reading
    lines = [style.paint("reasoning: ", "faint") + style.fit(turn.reasoning)] if turn.reasoning else []
    lines += [style.fit(turn.content)] if turn.content.strip() else []
    lines += [f"refusal: {style.fit(turn.refusal)}"] if turn.refusal else []
    lines += [line for slot in step.slots for line in _show_call(slot, style)]
    yield _line(step.entry, lines[0] if lines else style.paint("(empty)", "faint"), style)
    yield from (_MARGIN + line for line in lines[1:])


def _show_call(slot: StoredCall, style: Style) -> Iterator[str]:
    state = state_of(slot)
    start = f"{style.paint(f'[{state}]', state)} {style.fit(slot.name) or '(no name)'}"
    call_id = style.paint(f"  id {style.fit(slot.id)}", "faint") if slot.id else ""
    if not slot.judged:
        yield start + call_id
    for verdict, _, _, fault, _ in slot.judged:
        if isinstance(verdict, Call):
            yield f"{start} {style.fit(to_json(verdict.args))}{call_id}"
            if verdict.repairs:
                yield f"  written: {style.fit(verdict.raw)}"
            yield from (f"  {repair.code}: {style.fit(repair.detail)}" for repair in verdict.repairs[:20])
        elif fault:
            yield f"{start} {style.fit(verdict.raw)}{call_id}"
            yield f"  {fault.reason}: {escape(fault.summary)}"
    if slot.reply:
        kind = "error reply" if slot.reply.reply.failed else "reply"
        text = "in the user's message" if slot.link is Link.IN_TEXT else style.fit(slot.reply.text)
        yield f"  -> {style.paint(f'{kind} ({slot.reply.index})', 'faint')}: {text}"
    else:
        yield "  -> " + (style.paint("pending", "faint") if slot.may_wait else style.paint("no reply", "error"))
