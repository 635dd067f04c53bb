"""The commands `replay` and `check`. An `Auditor` does the work, and this prints it.

Both print as they read, so that memory stays flat however large the files are.
"""

from __future__ import annotations

import argparse
import dataclasses
import functools
import itertools
import os
from collections.abc import Iterable
from concurrent.futures import Future

from ..history.check import ERRORS, WARNINGS, Finding
from ..history.show import escape, plural, show_history
from ..model.jsondata import shorten
from ..model.values import UsageError
from ..transcripts.files import name_of, open_source, suffix_of
from ..transcripts.writer import replacing
from .auditor import (
    Audited,
    Auditor,
    FilePart,
    PartResult,
    PlacedFinding,
    Pool,
    Prefetcher,
    audit_piece,
    call_as_json,
    pool_for,
)
from .console import Console, safe_json
from .inputs import Inputs
from .report import Examples

_MOST_TOOLS_LISTED = 30


def codes_in(words: str) -> list[str]:
    """Reads an option's codes: "unknown_tool,flooding" is two codes, and "warning" all warnings."""
    known = {code: [code] for code in ERRORS | WARNINGS} | {"error": list(ERRORS), "warning": list(WARNINGS)}
    for word in (given := [it.strip() for it in words.split(",")]):
        if word not in known:
            raise argparse.ArgumentTypeError(f"{escape(word)!r} is no code; the codes are: {', '.join(sorted(known))}")
    return [code for word in given for code in known[word]]


class Audit:
    def __init__(self, options: argparse.Namespace, console: Console) -> None:
        self._replay = options.command == "replay"
        self._options = options
        self._html: str | None = getattr(options, "html", None)
        self._json = options.json
        self._ignored = frozenset(getattr(options, "ignore", ()))
        self._failing = [*ERRORS, *getattr(options, "fail_on", ())]
        if WARNINGS.keys() <= set(self._failing):  # That side of a pair is meant to be wrong.
            self._failing.remove("in_rejected")
        self._console = console
        self._inputs = Inputs(options.tools, console)
        self._total = self._new_auditor()
        self._tally = self._total.tally
        self._tools_reported: set[Finding] = set()
        self._listed = 0

    def _new_auditor(self) -> Auditor:
        return Auditor(self._inputs.given, Examples() if self._html else None, self._ignored, self._replay)

    def run(self) -> int:
        options, counts = self._options, self._tally.counts
        if self._html and suffix_of(self._html) not in (".html", ".htm") and os.path.isfile(self._html):
            raise UsageError(f"--html would write over {self._html}; give it a name that ends in .html")
        with pool_for(getattr(options, "jobs", 1), getattr(options, "scheduler", None)) as pool:
            if self._json:
                self._console.data('{"conversations": [' if self._replay else '{"findings": [')
            files = self._inputs.files(options.paths)
            ahead = pool and Prefetcher([it.path for it in files], functools.partial(self._submit, pool), pool.width)
            done = (ahead.results(place) if ahead else () for place in itertools.count())
            self._inputs.each_of(files, lambda path: self._read_file(path, next(done)))
        if self._json:
            self._console.data(f'\n], "summary": {safe_json(self._tally.as_json())}}}\n')
        elif counts["conversations"] or not self._inputs.failed:
            self._print_summary()
        if self._html and self._total.examples:
            from .report import page

            with replacing(self._html, [it.path for it in files]) as file:
                file.write(page(self._tally, self._total.examples).encode())
        has_failed = not self._replay and any(code in self._tally.by_code for code in self._failing)
        return 2 if self._inputs.failed else int(has_failed)

    def _submit(self, pool: Pool, piece: FilePart) -> Future[PartResult]:
        return pool.executor.submit(audit_piece, piece, name_of(piece.path), self._new_auditor())

    def _read_file(self, path: str, results: Iterable[tuple[FilePart, PartResult]]) -> None:
        """Prints what the workers have done of a file, and audits the rest of it in this process."""
        self._tools_reported.clear()
        rest: FilePart | None = FilePart(path, b"")
        with self._console.progress(path) as advance:
            for piece, done in results:
                if rest := piece if done.needs_context else None:
                    break
                self._add(path, done.audited, done.auditor)
                advance(piece.offset + len(piece.data))
                if done.error:
                    raise done.error
        if rest:
            with open_source(path, None, rest.line, rest.offset) as source:
                auditor = self._new_auditor()
                self._add(path, auditor.audit(name_of(path), self._inputs.records(source)), auditor)

    def _add(self, path: str, audited: Iterable[Audited], auditor: Auditor) -> None:
        try:
            for each in audited:
                self._print_record(name_of(path), each)
        finally:
            self._tally.merge(auditor.tally)
            if self._total.examples and auditor.examples:
                self._total.examples.merge(auditor.examples)

    def _print_record(self, file: str, audited: Audited) -> None:
        line, given, unreadable, histories = audited
        placed = [it for it in given if self._is_news(it.finding)]
        for each in placed:
            self._tally.add_finding(each.finding, each.model)
        if self._json:
            findings = [{"file": file, "line": it.line, **dataclasses.asdict(it.finding)} for it in placed]
            calls = [call_as_json(call) for it in histories for call in it.calls] if self._replay else []
            whole = [{"file": file, "line": line, "calls": calls, "findings": findings}]
            for value in whole if self._replay else findings:
                self._console.data(f"{',' if self._listed else ''}\n{safe_json(value)}")
                self._listed += 1
        elif self._replay and histories:
            self._console.say(self._console.style.paint(escape(f"== {file}:{line}"), "heading"))
            self._print_findings(file, placed[:unreadable])
            shown = [it.finding for it in placed[unreadable:]]
            lines = list(show_history(histories[0], shown, self._console.style))
            for rejected in histories[1:]:
                lines += ["  The rejected side:", *show_history(rejected, [], self._console.style)]
            self._console.say("\n".join([*lines, ""]))
        else:
            self._print_findings(file, placed)

    def _is_news(self, found: Finding) -> bool:
        """Whether to print the finding. A fault of a tool is said once in a file, not for each conversation that offers
        it.
        """
        if found.code not in ("no_description", "broken_schema"):
            return True
        is_new = found not in self._tools_reported
        self._tools_reported.add(found)
        return is_new

    def _print_findings(self, file: str, placed: list[PlacedFinding]) -> None:
        for line, found, _ in placed:
            place = "" if found.index is None else f"message {found.index}, "
            code = self._console.style.paint(found.code, found.severity)
            self._console.say(f"{escape(file)}:{line}: {code}: {escape(found.message)} ({place}{found.severity})")

    def _print_summary(self) -> None:
        say, style, tally = self._console.say, self._console.style, self._tally
        if not self._replay and tally.by_code:
            tools = sorted(tally.by_tool.items())
            tools.sort(key=lambda it: (-it[1]["errors"], -it[1]["warnings"], -it[1]["calls"]))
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
        if failing := [code for code in WARNINGS if code in tally.by_code and code in self._failing]:
            say(f"These warnings fail the check: {', '.join(failing)}")
        say("\n".join(tally.lines()) + (" Give them with --tools FILE." if tally.counts["without_schemas"] else ""))
