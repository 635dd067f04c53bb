"""The commands `fix` and `convert`, which write the conversations of a file again: with legal histories, or for another
API.

`transcripts/writer.py` does the work on each record. This file opens the outputs, guards the input against being
written over with a loss, and reports each change.
"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..history.fix import Change
from ..history.show import plural
from ..model import jsondata
from ..model.values import UsageError
from ..transcripts.files import READ_ONLY_SUFFIXES, FileError, Layout, Source, name_of, open_source, suffix_of
from ..transcripts.loss_check import WouldLose, unreported
from ..transcripts.reader import Record, read_records, without_repeats
from ..transcripts.writer import (
    FixedRecord,
    ItemWriter,
    as_it_was,
    convert_record,
    is_written_over,
    mend_record,
    replacing,
)
from ..wire import codecs
from .auditor import Auditor
from .console import Console, safe_json
from .inputs import Inputs

Write = Callable[[str], object]


class _Rewriting:
    """What `fix` and `convert` share: their paths, and the line that tells of a change or a loss."""

    def __init__(self, options: argparse.Namespace, console: Console) -> None:
        self._path: str = options.path
        self._output: str | None = None if options.output == "-" else options.output
        self._json = options.json
        self._console = console
        self._inputs = Inputs(options.tools, console)

    def _described(self, path: str, line: int, change: Change) -> str:
        """Such as "a.jsonl:3: wrong_id: … (message 2)", or with `--json` an object."""
        if self._json:
            return safe_json({"file": name_of(path), "line": line, **dataclasses.asdict(change)})
        place = f" (message {change.index})" if change.index >= 0 else ""
        return f"{name_of(path)}:{line}: {change.code}: {change.message}{place}"


class Fix(_Rewriting):
    def __init__(self, options: argparse.Namespace, console: Console) -> None:
        super().__init__(options, console)
        self._drops: bool = options.drop
        self._rejects: str | None = options.rejects
        self._gate = Auditor(self._inputs.given, None, frozenset([*options.ignore, "in_rejected"]))
        self._counts = {"conversations": 0, "changed": 0, "changes": 0, "dropped": 0, "passed_through": 0}
        self._changes: list[str] = []  # With `--json`, they are printed together at the end.

    def run(self) -> int:
        self._check_options()
        self._inputs.each_file([self._path], self._fix_file)
        counts = self._counts
        if self._json:
            report = f'{{"changes": [{", ".join(self._changes)}], "summary": {safe_json(counts)}}}'
            self._console.data(report + "\n") if self._output else self._console.warn(report)
        elif any(counts.values()):
            read = plural(counts["conversations"], "conversation")
            said = [f"{plural(counts['changes'], 'change')} in {counts['changed']:,} of {read}"]
            said += [f"{counts['dropped']:,} dropped"] if self._drops else []
            if counts["passed_through"]:
                said.append(f"{plural(counts['passed_through'], 'unreadable record')} passed through")
            self._console.warn("; ".join(said))
        return 2 if self._inputs.failed else 0

    def _check_options(self) -> None:
        if os.path.isdir(self._path) and not self._output:
            raise FileError(self._path, "to fix a folder, name the folder to write with -o")
        if self._rejects and not self._drops:
            raise UsageError("--rejects keeps the records that --drop leaves out, so give both")
        taken = [os.path.realpath(it) for it in (self._path, self._output or "-", "-")]
        if self._rejects and os.path.realpath(self._rejects) in taken:
            raise UsageError("--rejects needs a file of its own")

    def _fix_file(self, path: str) -> None:
        output, rejects = (it and self._target_for(path, it) for it in (self._output, self._rejects))
        is_in_place = is_written_over(path, output)
        if is_in_place and rejects and os.path.isfile(rejects) and os.path.getsize(rejects):
            raise FileError(rejects, "it may hold the only copy of records that were dropped earlier; name another")
        # The rejects are put in place first, so that a record is never in neither file.
        with _writing(output, path, self._console.data) as write, _writing(rejects, path, len) as reject:
            self._write(path, is_in_place, write, reject)

    def _target_for(self, path: str, given: str) -> str:
        """The path to write for one file. The files of a folder go into a folder of the same shape, which is as
        private.
        """
        if not os.path.isdir(self._path):
            return given
        inner = Path(os.path.relpath(path, self._path))
        try:
            for folder in reversed(inner.parents):
                Path(given, folder).mkdir(Path(self._path, folder).stat().st_mode | 0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise FileError(given, error) from None
        return os.path.join(given, inner) + (".jsonl" if suffix_of(path) in READ_ONLY_SUFFIXES else "")

    def _write(self, path: str, is_in_place: bool, write: Write, reject: Write) -> None:
        with open_source(path) as source:
            outcomes: Iterable[tuple[Record, FixedRecord]] = self._mend(source, is_in_place)
            as_lines = False
            if source.text:  # It is in memory anyway, and one converted record makes JSONL of all.
                outcomes = list(outcomes)
                as_lines = any(it.is_converted for _, it in outcomes)
            # The rejects keep the source's layout, unless they were put together from it, as a trace's are.
            has_own_text = not as_lines or all(item.text for record, _ in outcomes for item in as_it_was(record))
            kept, dropped = ItemWriter(source, write, as_lines), ItemWriter(source, reject, not has_own_text)
            for record, outcome in outcomes:
                if outcome.unfit:
                    dropped.add(record, as_it_was(record))
                else:
                    kept.add(record, outcome.items)
            kept.close()
            dropped.close()

    def _mend(self, source: Source, in_place: bool) -> Iterator[tuple[Record, FixedRecord]]:
        for record in self._inputs.records(source):
            if record.is_in_doubtful_log:
                continue
            outcome = mend_record(record, self._inputs.toolbox(record))
            outcome = outcome._replace(unfit=self._why_unfit(record, outcome, source) if self._drops else None)
            if in_place and (source.is_foreign or outcome.is_converted):
                cause = "it cannot be written back in its own form, so it is not overwritten; give -o another file"
                raise FileError(source.path, cause)
            if in_place and outcome.doubt and self._drops and not self._rejects:
                raise FileError(source.path, "--drop would delete what is not understood; give --rejects too")
            self._note(source.path, record, outcome)
            yield record, outcome

    def _why_unfit(self, record: Record, outcome: FixedRecord, source: Source) -> Change | None:
        """For `--drop`: what `check --fail-on warning` would hold against the record as it is written."""
        if outcome.doubt or not record.conversation:
            code = "unread_call" if record.unread else "unreadable_record"
            return Change(code, outcome.doubt or record.problems[0].problem or "", -1)
        written = Source(source.path, Layout.LINES, source.raw, items=iter(outcome.items))
        audited = self._gate.audit("", [record] if outcome.items is record.items else read_records(written))
        found = (it.finding for each in audited for it in each.placed)
        unfit = (Change(it.code, it.message, -1 if it.index is None else it.index) for it in found)
        return outcome.unfit or next(unfit, None)

    def _note(self, file: str, record: Record, outcome: FixedRecord) -> None:
        """Counts and reports what became of one record."""
        conversation, is_whole = record.conversation, bool(outcome.doubt) and len(record.items) > 1
        self._counts["conversations"] += bool(conversation)
        line_of = conversation.line_of if conversation else lambda _: record.items[0].line
        for loss in record.left_in_log():
            self._report(file, line_of(None), loss)
        if unfit := outcome.unfit:
            self._counts["dropped"] += 1
            dropped = Change(unfit.code, f"dropped the record: {unfit.message}", unfit.index)
            self._report(file, line_of(unfit.index), dropped)
            return
        causes = [(it.line, "unreadable_record", it.problem) for it in record.problems]
        causes += [(it.line, "unread_call", it.cause) for it in record.unread]
        if outcome.doubt and not causes:
            causes.append((line_of(None), "unreadable_record", outcome.doubt))
        passed = "passed through with its conversation" if is_whole else "passed through as it is"
        for line, code, cause in causes:
            self._counts["passed_through"] += 1
            self._report(file, line, Change(code, f"{passed}: {cause}", -1))
        mends = sum(it.index >= 0 for it in outcome.changes)  # The others name what a new form has no place for.
        self._counts["changed"] += bool(mends)
        self._counts["changes"] += mends
        for change in outcome.changes:
            self._report(file, line_of(change.index), change)

    def _report(self, path: str, line: int, change: Change) -> None:
        tell = self._changes.append if self._json else self._console.warn
        tell(self._described(path, line, change))


@contextlib.contextmanager
def _writing(path: str | None, source: str, otherwise: Write) -> Iterator[Write]:
    if not path:
        yield otherwise
        return
    with replacing(path, [source]) as stream:
        yield lambda text: stream.write(text.encode("utf-8", "surrogateescape"))


class Convert(_Rewriting):
    def __init__(self, options: argparse.Namespace, console: Console) -> None:
        super().__init__(options, console)
        self._codec = codecs.named(options.to)
        self._written = self._losses = 0

    def run(self) -> int:
        files = self._inputs.files([self._path])
        if not self._output:
            self._inputs.each_of(files, lambda path: self._convert(path, self._console.data))
        else:
            with replacing(self._output, [it.path for it in files]) as stream:
                self._inputs.each_of(files, lambda path: self._convert(path, lambda it: stream.write(it.encode())))
                if self._inputs.failed or not self._written:
                    raise FileError(self._output, "it was not written")
        if self._written and not self._json:
            self._console.warn(f"{plural(self._written, 'conversation')}, {plural(self._losses, 'loss', 'losses')}")
        return 2 if self._inputs.failed or not self._written else 0

    def _convert(self, path: str, write: Callable[[str], object]) -> None:
        with open_source(path) as source:
            if is_written_over(path, self._output):
                raise UsageError(f"{name_of(path)}: converting can lose things, so give -o another file")
            records = (self._understood(path, it) for it in self._inputs.records(source))
            for record in without_repeats(records, functools.partial(self._note_repeated, path)):
                if not (conversation := record.conversation):
                    continue
                try:
                    request, losses = convert_record(conversation, self._inputs.given, self._codec)
                    losses += unreported(record.items, request, losses, conversation.said)
                except (UsageError, WouldLose) as error:
                    raise FileError(path, f"line {conversation.line} cannot be converted: {error}") from None
                write(jsondata.escape_surrogates(jsondata.dumps(request)) + "\n")
                self._written += 1
                for loss in losses:
                    self._report(path, conversation.line_of(loss.index), loss)

    def _understood(self, path: str, record: Record) -> Record:
        """Passes the record on, or raises if it may hold a call that was not read."""
        if record.doubt:
            line = record.unread[0].line if record.unread else (record.problems or record.items)[0].line
            raise FileError(path, f"line {line} cannot be converted: {record.doubt}")
        for item in record.problems:
            self._report(path, item.line, Change("unreadable_record", f"left out: {item.problem}", -1))
        self._report(path, record.items[0].line if record.items else 1, *record.left_in_log())
        return record

    def _note_repeated(self, path: str, earlier: Record, later: Record) -> None:
        self._report(path, earlier.items[0].line, *unreported(earlier.items, later.items[0].value))

    def _report(self, path: str, line: int, *losses: Change) -> None:
        self._losses += len(losses)
        for loss in losses:
            self._console.warn(self._described(path, line, loss))
