"""From a file to its JSON values, each with its line. JSONL is never held in memory whole."""

from __future__ import annotations

import contextlib
import enum
import gzip
import io
import itertools
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

from ..model import exact
from ..model.errors import ToolcallError
from ..model.plain import SURROGATE, has_surrogate
from ..wire.framing import Frame, frame_of
from .extras import csv_rows, inspect_samples, parquet_rows, yaml_documents
from .lines import LineDecoder

_TABLES = (".csv", ".tsv")
_BINARY_READERS = {".parquet": parquet_rows, ".eval": inspect_samples}
_FOREIGN = (".yaml", ".yml", *_TABLES, *_BINARY_READERS)
READ_ONLY_SUFFIXES = (".har", *_FOREIGN)  # What is read from these is written as JSONL.
SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".sse", ".txt", *READ_ONLY_SUFFIXES)
_SPACE = re.compile(r"\s*")
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_LINES_TO_DECIDE = 20


class FileError(ToolcallError):
    """A file cannot be read or written, or has no known form."""

    def __init__(self, path: str, cause: object) -> None:
        super().__init__(path, str(getattr(cause, "strerror", None) or cause))

    def __str__(self) -> str:
        return f"{name_of(self.args[0])}: {self.args[1]}"


class NotOpened(FileError):
    """It is not the YAML, Parquet or archive that its name says, or the reader of that is not installed."""


class Layout(enum.Enum):
    LINES = enum.auto()
    ARRAY = enum.auto()
    SINGLE = enum.auto()
    SSE = enum.auto()
    TEXT = enum.auto()


class Item(NamedTuple):
    line: int
    text: str  # As it was written. Empty for a value that was not read from the file.
    value: Any = None
    problem: str | None = None
    gap: str = ""  # What stands between it and the item before.


@dataclass
class Source:
    """The file is `opening`, each item's gap and text, and `closing`. Those two are known once the items are read."""

    path: str
    layout: Layout
    raw: IO[bytes]
    text: str = ""  # The whole file, unless it is JSONL.
    items: Iterator[Item] = field(default_factory=lambda: iter(()))
    opening: str = ""
    closing: str = ""
    is_foreign: bool = False  # It is YAML, a table or an archive, which is never written.
    is_piece: bool = False  # It is some lines of a data set.


def name_of(path: str) -> str:
    return "<stdin>" if path == "-" else path


def suffix_of(path: str) -> str:
    return Path(path.lower().removesuffix(".gz")).suffix


def files_in(folder: str) -> list[str]:
    root = Path(folder)
    visible = (path for path in root.rglob("*") if not any(p.startswith(".") for p in path.relative_to(root).parts))
    found = sorted(str(path) for path in visible if path.is_file() and suffix_of(path.name) in SUFFIXES)
    if not found:
        raise FileError(folder, f"the folder has no file that ends in {', '.join(SUFFIXES)} (or those and .gz)")
    return found


@contextlib.contextmanager
def _open_lines(path: str, given: bytes | None = None, offset: int = 0) -> Iterator[tuple[IO[bytes], Iterator[str]]]:
    def read(stream: io.TextIOWrapper) -> Iterator[str]:
        try:
            yield from iter(stream.readline, "")
        except (OSError, EOFError, zlib.error) as error:
            raise FileError(path, error) from None

    try:
        raw = io.BytesIO(given) if given else sys.stdin.buffer if path == "-" else open(path, "rb")  # noqa: SIM115
        if offset:
            raw.seek(offset)
    except OSError as error:
        raise FileError(path, error) from None
    data: Any = gzip.GzipFile(fileobj=raw) if path.lower().endswith(".gz") else raw
    # surrogateescape keeps a line that is not UTF-8 intact, so that it is reported, and `fix` passes it through.
    with raw, io.TextIOWrapper(data, encoding="utf-8-sig", errors="surrogateescape", newline="") as stream:
        yield raw, read(stream)


def read_text(path: str) -> str:
    with _open_lines(path) as (_, lines):
        return _checked(path, "".join(lines))


def _checked(path: str, text: str, first_line: int = 1) -> str:
    if text.startswith("PK\x03\x04"):
        raise FileError(path, "this is a zip archive; unpack it, or end its name in .eval if Inspect wrote it")
    if bad := SURROGATE.search(text) or re.search("\0", text):
        line = first_line + text.count("\n", 0, bad.start())
        raise FileError(path, f"line {line} is not UTF-8 text; save the file as UTF-8")
    return text


@contextlib.contextmanager
def open_source(path: str, data: bytes | None = None, first_line: int = 0, offset: int = 0) -> Iterator[Source]:
    """`data` is the file's bytes, if they are at hand. With `first_line`, it is lines of a data set from there on."""
    with _open_lines(path, data, offset) as (raw, lines):
        if first_line or suffix_of(path) in _FOREIGN:
            source = Source(path, Layout.LINES, raw, is_foreign=not first_line, is_piece=bool(first_line))
            source.items = _read_lines(source, lines, first_line) if first_line else _read_foreign(source, lines)
            yield source
            return
        head: list[str] = []
        filled: list[Item] = []
        for line in lines:
            head.append(line)
            filled += [_read_line(len(head), line)] if line.strip() else []
            if len(filled) == _LINES_TO_DECIDE:
                break
        source, everything = Source(path, Layout.LINES, raw), itertools.chain(head, lines)
        if _is_jsonl(path, filled):
            source.items = _read_lines(source, everything)
        else:
            source.text = _checked(path, "".join(everything))
            _read_document(source)
        yield source


def _read_foreign(source: Source, lines: Iterable[str]) -> Iterator[Item]:
    """The number of a row, a sample or a document stands in for its line."""
    try:
        suffix, checked = suffix_of(source.path), (_checked(source.path, it, at) for at, it in enumerate(lines, 1))
        read = csv_rows if suffix in _TABLES else yaml_documents
        values = _BINARY_READERS[suffix](source.raw) if suffix in _BINARY_READERS else read(checked)
        yield from (Item(number, "", value) for number, value in enumerate(values, 1))
    except (ValueError, FileError) as error:
        raise NotOpened(source.path, error.args[-1] if isinstance(error, FileError) else error) from None
    source.closing = "\n"


def _read_lines(source: Source, lines: Iterable[str], first_line: int = 1) -> Iterator[Item]:
    decode = LineDecoder().decode
    gap: list[str] = []
    is_first = True
    for number, line in enumerate(lines, first_line):
        if line.isspace():
            gap.append(line)
            continue
        text = line.rstrip("\r\n")
        if is_first:
            source.opening, gap, is_first = "".join(gap), [], False
        yield _read_line(number, text, "".join(gap), decode)
        gap = [line[len(text) :]]
    source.closing = "".join(gap)


def _read_line(number: int, line: str, gap: str = "", decode: Callable[[str], Any] = exact.loads) -> Item:
    if has_surrogate(line):
        return Item(number, line, None, "the line is not UTF-8 text", gap)
    try:
        return Item(number, line, decode(line.removeprefix("\ufeff")), None, gap)
    except (ValueError, RecursionError) as error:
        return Item(number, line, None, f"the line is not valid JSON: {_cause(error)}", gap)


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"{error.msg.removesuffix(' at')} at column {error.colno}"
    return "it is nested too deeply" if isinstance(error, RecursionError) else "a number is too long"


def _is_jsonl(path: str, filled: list[Item]) -> bool:
    whole = [isinstance(item.value, (dict, list)) for item in filled]
    if len(filled) < 2 or not any(whole) or filled[0].text.strip() in ("[", "{"):
        return False
    return whole[0] or suffix_of(path) in (".jsonl", ".ndjson") or sum(whole) * 2 > len(filled)


def _read_document(source: Source) -> None:
    path, text = source.path, source.text
    start = text.lstrip()
    if not start:
        raise FileError(path, "the file is empty")
    if frame_of(start) is Frame.SSE:
        source.layout = Layout.SSE
        return
    try:
        values = list(_read_values(source, 0, ""))
    except (ValueError, RecursionError) as error:
        if suffix_of(path) in (".json", ".jsonl", ".ndjson", ".traj", ".har") or (
            start[0] in "[{" and '"role"' in text
        ):
            line = f" on line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
            raise FileError(path, f"not valid JSON{line}: {_cause(error)}") from None
        source.layout = Layout.TEXT
        return
    source.items = iter(values)  # Several are indented records one after another, as jq writes them.
    if len(values) == 1 and isinstance(values[0].value, list):
        source.layout, source.items = Layout.ARRAY, _read_values(source, text.index("[") + 1, "]")
    elif len(values) == 1:
        source.layout = Layout.SINGLE


def _read_values(source: Source, pos: int, closer: str) -> Iterator[Item]:
    text, line, counted = source.text, 1, 0
    end = pos = _SPACE.match(text, pos).end()  # type: ignore[union-attr]
    source.opening = text[:pos]
    while text[pos : pos + 1] != closer:
        line, counted, gap = line + text.count("\n", counted, pos), pos, text[end:pos]
        value, end = exact.DECODER.raw_decode(text, pos)
        yield Item(line, text[pos:end], value, None, gap)
        pos = _BETWEEN_VALUES.match(text, end).end()  # type: ignore[union-attr]
    source.closing = text[end:]
