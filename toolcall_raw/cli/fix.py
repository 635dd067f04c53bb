"""`fix`: the same conversations, with legal histories."""

from __future__ import annotations

import argparse
import dataclasses
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from ..history.fix import Change
from ..history.tally import plural
from ..transcripts.files import READ_ONLY_SUFFIXES, FileError, Item, Source, name_of, open_source, suffix_of
from ..transcripts.reader import Record
from ..transcripts.writer import LEFT_AS_IT_IS, is_written_over, mend_record, replacing, write_items
from .console import Console, safe_json
from .inputs import Inputs


class Fix:
    def __init__(self, options: argparse.Namespace, console: Console) -> None:
        self._path: str = options.path
        self._output: str | None = None if options.output == "-" else options.output
        self._json = options.json
        self._console = console
        self._inputs = Inputs(options.tools, console)
        self._counts = {"conversations": 0, "changed": 0, "changes": 0, "passed_through": 0}
        self._changes: list[object] = []

    def run(self) -> int:
        if os.path.isdir(self._path) and not self._output:
            raise FileError(self._path, "to fix a folder, name the folder to write with -o")
        self._inputs.each_file([self._path], self._fix_file)
        counts = self._counts
        if self._json:
            report = safe_json({"changes": self._changes, "summary": counts})
            self._console.data(report + "\n") if self._output else self._console.warn(report)
        elif counts["conversations"]:
            read = plural(counts["conversations"], "conversation")
            summary = f"{plural(counts['changes'], 'change')} in {counts['changed']:,} of {read}"
            unread = f"; {plural(counts['passed_through'], 'unreadable record')} passed through"
            self._console.warn(summary + unread if counts["passed_through"] else summary)
        return 2 if self._inputs.failed else 0

    def _fix_file(self, path: str) -> None:
        if not self._output:
            self._write(path, None, self._console.data)
            return
        output = self._output
        if os.path.isdir(self._path):
            output = os.path.join(output, os.path.relpath(path, self._path))
            output += ".jsonl" * (suffix_of(path) in READ_ONLY_SUFFIXES)
            try:
                Path(output).parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise FileError(output, error) from None
        with replacing(output) as stream:
            self._write(path, output, lambda text: stream.write(text.encode("utf-8", "surrogateescape")))

    def _write(self, path: str, output: str | None, write: Callable[[str], object]) -> None:
        with open_source(path) as source:
            write_items(source, self._mend(source, is_written_over(source, output)), write)

    def _mend(self, source: Source, in_place: bool) -> Iterator[tuple[Record, list[Item]]]:
        file = name_of(source.path)
        for record in self._inputs.records(source):
            if in_place and (source.is_foreign or (record.conversation and record.conversation.converted)):
                cause = "it cannot be written back in its own form, so it is not overwritten; give -o another file"
                raise FileError(source.path, cause)
            items, changes = mend_record(record, self._inputs.toolbox(record))
            passed = "passed through with its conversation" if record.may_lack_a_message else "passed through as it is"
            for item in record.problems:
                self._counts["passed_through"] += 1
                self._report(file, item.line, Change("unreadable_record", f"{passed}: {item.problem}", -1))
            if conversation := record.conversation:
                self._counts["conversations"] += 1
                made = [change for change in changes if change is not LEFT_AS_IT_IS]
                self._counts["changed"] += bool(made)
                self._counts["changes"] += len(made)
                self._counts["passed_through"] += len(changes) - len(made)
                for change in changes:
                    self._report(file, conversation.line_of(change.index if made else None), change)
            yield record, items

    def _report(self, file: str, line: int, change: Change) -> None:
        if self._json:
            self._changes.append({"file": file, "line": line, **dataclasses.asdict(change)})
        else:
            self._console.warn(
                f"{file}:{line}: {change.code}: {change.message}" + f" (message {change.index})" * (change.index >= 0)
            )
