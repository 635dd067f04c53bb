"""`Inputs`: from the paths on a command line to records, each with the toolbox to check it against.

A file that cannot be read is named and makes the command fail, but the others are still read.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..transcripts.files import READ_ONLY_SUFFIXES, FileError, NotOpened, Source, files_in, suffix_of
from ..transcripts.reader import NoKnownForm, Record, read_records
from ..transcripts.toolboxes import read_tools_file, toolbox_of
from ..turns.toolbox import Toolbox
from .console import Console

_OF_ANY_USE = {".txt", *READ_ONLY_SUFFIXES} - {".eval"}  # A folder's notes and settings end so too.


class Input(NamedTuple):
    path: str
    folder: str = ""  # That it was found in.


class Inputs:
    def __init__(self, tools_path: str | None, console: Console) -> None:
        self._tools_path = tools_path
        self._console = console
        self.given = read_tools_file(tools_path) if tools_path else None
        self.failed = False

    def files(self, paths: list[str]) -> list[Input]:
        found = []
        for path in paths:
            try:
                found += [Input(it, path) for it in files_in(path)] if os.path.isdir(path) else [Input(path)]
            except FileError as error:
                self._fail(error)
        tools = self._tools_path  # In a folder of transcripts, that file is not one of them.
        return [it for it in found if not (it.folder and tools and os.path.samefile(it.path, tools))]

    def each_file(self, paths: list[str], handle: Callable[[str], None]) -> None:
        self.each_of(self.files(paths), handle)

    def each_of(self, files: list[Input], handle: Callable[[str], None]) -> None:
        """Hands each file to `handle`. In a folder, one that may be only notes or settings is skipped if it holds no
        call.
        """
        for folder, own in itertools.groupby(files, lambda it: it.folder):
            read = [self._try(handle, it.path, bool(folder) and suffix_of(it.path) in _OF_ANY_USE) for it in own]
            if not any(read) and not self.failed:
                self._fail(NoKnownForm(folder))

    def _try(self, handle: Callable[[str], None], path: str, optional: bool) -> bool:
        try:
            handle(path)
        except (NoKnownForm, NotOpened) as error:
            if not optional:
                self._fail(error)
            elif isinstance(error, NotOpened):
                self._console.warn(f"{path}: skipped: {error.args[1]}")
            else:
                self._console.warn(f"{path}: skipped, as it holds no tool call")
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
        with self._console.progress("-" if source.text else source.path) as advance:
            for record in read_records(source):
                yield record
                advance(source.raw.tell() if source.raw.seekable() else 0)

    def toolbox(self, record: Record) -> Toolbox | None:
        return toolbox_of(record.conversation, self.given)[0] if record.conversation else self.given
