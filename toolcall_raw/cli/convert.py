"""`convert`: the same conversations and tools in another API's form, as JSONL."""

from __future__ import annotations

import argparse
import dataclasses
import functools
from collections.abc import Callable

from ..history.fix import Change
from ..history.tally import plural
from ..model import exact
from ..model.errors import UsageError
from ..transcripts.accounting import WouldLose, unreported
from ..transcripts.converter import convert_record
from ..transcripts.files import FileError, name_of, open_source
from ..transcripts.reader import Record
from ..transcripts.repeats import without_repeats
from ..transcripts.replacing import is_written_over, replacing
from ..wire import codecs
from .console import Console, safe_json
from .inputs import Inputs


class Convert:
    def __init__(self, options: argparse.Namespace, console: Console) -> None:
        self._path: str = options.path
        self._output: str | None = None if options.output == "-" else options.output
        self._codec = codecs.named(options.to)
        self._json = options.json
        self._console = console
        self._inputs = Inputs(options.tools, console)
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
            if is_written_over(source, self._output):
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
                write(exact.escape_surrogates(exact.dumps(request)) + "\n")
                self._written += 1
                for loss in losses:
                    self._report(path, conversation.line_of(loss.index), loss)

    def _understood(self, path: str, record: Record) -> Record:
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
            place = f" (message {loss.index})" * (loss.index >= 0)
            where, said = {"file": name_of(path), "line": line}, f"{name_of(path)}:{line}: {loss.code}: {loss.message}"
            self._console.warn(safe_json(where | dataclasses.asdict(loss)) if self._json else said + place)
