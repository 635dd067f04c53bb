"""`replay` and `check`. Both print as they read, so that memory stays flat."""

from __future__ import annotations

import argparse
import dataclasses
from typing import Any, NamedTuple

from ..history.check import findings_of
from ..history.findings import ERRORS, WARNINGS, Finding, finding
from ..history.pairing import Slot
from ..history.show import escape, show_history
from ..history.tally import Tally, plural, state_of
from ..model.plain import shorten
from ..model.values import Json
from ..transcripts.files import name_of, open_source
from ..transcripts.reader import Record, without_repeats
from .console import Console, safe_json
from .inputs import Inputs

_MOST_TOOLS_LISTED = 30


class _Placed(NamedTuple):
    line: int
    finding: Finding


class Audit:
    def __init__(self, options: argparse.Namespace, console: Console) -> None:
        self._replay = options.command == "replay"
        self._json = options.json
        self._paths = options.paths
        self._console = console
        self._inputs = Inputs(options.tools, console)
        self._tally = Tally()
        self._tools_reported: set[Finding] = set()
        self._listed = 0

    def run(self) -> int:
        if self._json:
            self._console.data('{"conversations": [' if self._replay else '{"findings": [')
        self._inputs.each_file(self._paths, self._read_file)
        counts = self._tally.counts
        if self._json:
            self._console.data(f'\n], "summary": {safe_json(self._tally.as_json())}}}\n')
        elif counts["conversations"] or not self._inputs.failed:
            self._print_summary()
        return 2 if self._inputs.failed else int(bool(counts["errors"]) and not self._replay)

    def _read_file(self, path: str) -> None:
        self._tools_reported.clear()
        with open_source(path) as source:
            for record in without_repeats(self._inputs.records(source)):
                self._read_record(name_of(path), record)

    def _read_record(self, file: str, record: Record) -> None:
        conversation, history = record.conversation, None
        placed = [_Placed(item.line, finding("unreadable_record", item.problem or "")) for item in record.problems]
        if conversation:
            box, found = self._inputs.toolbox(record)
            history = conversation.history(box)
            self._tally.add_history(history)
            if conversation.failure:
                placed.append(_Placed(conversation.line, finding("failed_request", conversation.failure)))
            placed += [
                _Placed(conversation.line_of(it.index), it)
                for it in (*found, *findings_of(history))
                if self._is_news(it)
            ]
        self._tally.add_findings(it.finding for it in placed)
        line = conversation.line if conversation else record.items[0].line
        if self._json:
            findings = [{"file": file, "line": it.line, **dataclasses.asdict(it.finding)} for it in placed]
            calls = [_describe(slot) for slot in history.slots] if history and self._replay else []
            for value in (
                [{"file": file, "line": line, "calls": calls, "findings": findings}] if self._replay else findings
            ):
                self._console.data(f"{',' * bool(self._listed)}\n{safe_json(value)}")
                self._listed += 1
        elif self._replay and history:
            self._console.say(self._console.style.paint(escape(f"== {file}:{line}"), "heading"))
            self._print_findings(file, placed[: len(record.problems)])
            shown = [it.finding for it in placed[len(record.problems) :]]
            self._console.say("\n".join([*show_history(history, shown, self._console.style), ""]))
        else:
            self._print_findings(file, placed)

    def _is_news(self, found: Finding) -> bool:
        """A fault of a tool is said once in a file, not for each conversation that offers the tool."""
        if found.index is not None:
            return True
        is_new = found not in self._tools_reported
        self._tools_reported.add(found)
        return is_new

    def _print_findings(self, file: str, placed: list[_Placed]) -> None:
        for line, found in placed:
            place = "" if found.index is None else f"message {found.index}, "
            code = self._console.style.paint(found.code, found.severity)
            self._console.say(f"{escape(file)}:{line}: {code}: {escape(found.message)} ({place}{found.severity})")

    def _print_summary(self) -> None:
        say, style, tally = self._console.say, self._console.style, self._tally
        if not self._replay and tally.by_code:
            tools = sorted(
                tally.by_tool.items(), key=lambda it: (-it[1]["errors"], -it[1]["warnings"], -it[1]["calls"])
            )
            say("\n" + style.paint("By tool", "heading"))
            for name, counts in tools[:_MOST_TOOLS_LISTED]:
                totals = ", ".join(plural(counts[f"{word}s"], word) for word in ("call", "error", "warning"))
                say(f"  {escape(shorten(name, 64)) or '(no name)'}: {totals}")
            if len(tools) > _MOST_TOOLS_LISTED:
                say(f"  and {plural(len(tools) - _MOST_TOOLS_LISTED, 'more tool')}")
            say(style.paint("By code", "heading"))
            for code, advice in (ERRORS | WARNINGS).items():
                if code in tally.by_code:
                    say(f"  {code}: {tally.by_code[code]:,}. {advice}")
            say()
        say("\n".join(tally.lines()) + " Give them with --tools FILE." * bool(tally.counts["without_schemas"]))


def _describe(slot: Slot) -> Json:
    verdict: dict[str, Any] = dataclasses.asdict(slot.verdicts[0]) if slot.verdicts else {}
    reply = slot.reply and {"index": slot.reply.index, "content": slot.reply.text}
    return {
        "index": slot.step.entry.index,
        "verdict": state_of(slot),
        **verdict,
        "id": slot.id or None,
        "name": slot.name,
        "reply": reply,
    }
