"""From the paths on a command line to records, each with the toolbox to check it against."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator

from ..history.findings import Finding
from ..transcripts.files import FileError, Source, files_in, suffix_of
from ..transcripts.reader import NoKnownForm, Record, read_records
from ..transcripts.toolboxes import read_tools_file, toolbox_for
from ..turns.toolbox import Toolbox
from .console import Console


class Inputs:
    def __init__(self, tools_path: str | None, console: Console) -> None:
        self._tools_path = tools_path
        self._console = console
        self._given = read_tools_file(tools_path) if tools_path else None
        self.failed = False

    def each_file(self, paths: list[str], handle: Callable[[str], None]) -> None:
        """A file that cannot be read is named, and the others are still read."""
        for path in paths:
            if not os.path.isdir(path):
                self._try(handle, path, optional=False)
                continue
            files: list[str] = []
            self._try(lambda folder: files.extend(files_in(folder)), path, optional=False)  # noqa: B023
            files = [it for it in files if not (self._tools_path and os.path.samefile(it, self._tools_path))]
            read = [self._try(handle, file, optional=suffix_of(file) == ".txt") for file in files]
            if files and not any(read) and not self.failed:
                self._fail(NoKnownForm(path))

    def _try(self, handle: Callable[[str], None], path: str, optional: bool) -> bool:
        try:
            handle(path)
        except NoKnownForm as error:
            if optional:  # A folder's notes and licences end in .txt too.
                self._console.warn(f"{path}: skipped, as it holds no tool call")
            else:
                self._fail(error)
        except FileError as error:
            self._fail(error)
        except RecursionError:
            self._fail(FileError(path, "a record is nested too deeply"))
        else:
            return True
        return False

    def _fail(self, error: FileError) -> None:
        self.failed = True
        self._console.warn(f"toolcall-raw: {error}")

    def records(self, source: Source) -> Iterator[Record]:
        with self._console.progress(source) as advance:
            for record in read_records(source):
                yield record
                advance()

    def toolbox(self, record: Record) -> tuple[Toolbox | None, tuple[Finding, ...]]:
        box, findings = toolbox_for(record.conversation.tools if record.conversation else None)
        return box or self._given, findings
