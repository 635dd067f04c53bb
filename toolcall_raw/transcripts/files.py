"""From a file to its JSON values, each as an `Item` with its line and its text as written.

JSONL is never held in memory whole. An item keeps its text and the gap before it, so that `fix` can copy what is sound
byte for byte. The first part reads the formats that are no JSON: CSV, YAML, Parquet and Inspect's archives.
"""

from __future__ import annotations

import contextlib
import csv
import enum
import gzip
import importlib
import io
import itertools
import json
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

from ..model import jsondata
from ..model.jsondata import SURROGATE, as_dict, as_list, as_text, has_surrogate, load
from ..model.values import Json, ToolcallError, missing_extra
from ..wire.framing import Frame, frame_of

# CSV; and YAML, Parquet and Inspect's archives, whose readers come with the `logs` extra.


_MOST_GROWTH = 100  # Through aliases, a few lines of YAML can stand for a value of any size.
_COLUMNS = "messages|conversations?|contents|history|traj|prompt|input|instruction|query|chat|chosen|request|response"
# A line of CSV that names one of those columns.
_HEADER = re.compile(rf'(?i)(?:^|[,;\t])[ "]*(?:{_COLUMNS})[ "]*(?:[,;\t\r]|$)')
_BATCH = 256
_LARGEST_SAMPLE = 2**30  # Bytes, unpacked.


def _module(name: str, package: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        raise missing_extra(f"reading it needs {package}", "logs") from None


def yaml_documents(lines: Iterator[str]) -> Iterable[Any]:
    """Reads YAML, or raises ValueError. No tag builds an object, and a date stays the text that it was."""
    text, yaml = "".join(lines), _module("yaml", "PyYAML")

    class Loader(yaml.SafeLoader):  # type: ignore[misc, name-defined]
        pass

    Loader.add_constructor("tag:yaml.org,2002:timestamp", Loader.construct_yaml_str)
    try:
        nodes = list(yaml.compose_all(text, Loader))
        if sum(_size(node, {}) for node in nodes) > _MOST_GROWTH * len(text):
            raise ValueError(f"its aliases make it more than {_MOST_GROWTH} times as large")
        return [Loader("").construct_document(node) for node in nodes]
    except yaml.YAMLError as error:
        raise ValueError(f"not valid YAML: {' '.join(str(error).split())}") from None


def _size(node: Any, known: dict[int, int]) -> int:
    """How large a YAML node is once its aliases are written out."""
    if id(node) not in known:
        members = () if isinstance(node.value, str) else node.value
        inner = (it for each in members for it in (each if isinstance(each, tuple) else [each]))
        known[id(node)] = len(node.value) + sum(_size(it, known) for it in inner)
    return known[id(node)]


def parquet_rows(file: IO[bytes]) -> Iterator[Any]:
    """Reads the rows a batch at a time, or raises ValueError."""
    parquet, arrow = _module("pyarrow.parquet", "pyarrow"), _module("pyarrow", "pyarrow")
    try:
        for batch in parquet.ParquetFile(file).iter_batches(_BATCH):
            yield from map(_with_lists_read, map(without_filled_in_nulls, batch.to_pylist()))
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"not a Parquet file that can be read: {error}") from None


def csv_rows(lines: Iterator[str]) -> Iterable[Any]:
    """Reads each row under the names in the header, or raises ValueError. A title may stand above that."""
    csv.field_size_limit(_LARGEST_SAMPLE)
    header = next(filter(_HEADER.search, lines), "")
    rows = csv.reader(itertools.chain([header], lines), delimiter=max(",;\t", key=header.count), strict=True)
    try:
        names = [it.lower() if it.istitle() or it.isupper() else it for it in map(str.strip, next(rows))]
        own = {at: name for at, name in enumerate(names) if name and name not in names[:at]}
        for row in rows:  # A cell in a column with no name of its own is kept under its number.
            if cells := {own.get(at, f"column {at + 1}"): cell for at, cell in enumerate(row) if cell.strip()}:
                yield _with_lists_read(cells)
    except csv.Error as error:
        raise ValueError(f"not valid CSV: {error}") from None


def _with_lists_read(row: Json) -> Json:
    """Decodes each cell that holds a list as JSON text, which is how a table keeps uneven objects."""
    return {key: load(it) if as_text(it).lstrip().startswith("[") else it for key, it in row.items()}


def inspect_samples(file: IO[bytes]) -> Iterator[Any]:
    """Reads the samples of an `.eval` file, a zip archive that is packed with zstd; or raises ValueError."""
    zipfile = _module("zipfile" if sys.version_info >= (3, 14) else "backports.zstd.zipfile", "backports.zstd")
    try:
        with zipfile.ZipFile(file) as archive:
            for name in dict.fromkeys(it for it in archive.namelist() if it.startswith("samples/") and it[-1] != "/"):
                if archive.getinfo(name).file_size > _LARGEST_SAMPLE:
                    raise ValueError(f"{name} is larger than the limit of {_LARGEST_SAMPLE:,} bytes")
                yield jsondata.loads(archive.read(name).decode("utf-8-sig"))
    except Exception as error:  # Each way of packing has errors of its own.
        raise ValueError(f"not an Inspect log that can be read: {error}") from None


def has_filled_in_nulls(messages: list[Any]) -> bool:
    """Whether they were written out from a table. Only there, and in Ollama's dumps, has a user a null for calls."""
    given = list(map(as_dict, messages))
    is_filled = any(it.get("role") == "user" and it.get("tool_calls", ()) is None for it in given)
    return is_filled and any("type" in as_dict(call) for it in given for call in as_list(it.get("tool_calls")))


def without_filled_in_nulls(value: Any) -> Any:
    """Drops the nulls that a table fills in for each key which only other rows have."""
    if isinstance(value, dict):
        return {key: without_filled_in_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, (list, tuple)):
        return (dict if value and isinstance(value[0], tuple) else list)(map(without_filled_in_nulls, value))
    return value if isinstance(value, str | int | float | bytes | None) else str(value)


# Reads the lines of a data set, in which each record tends to repeat the same long list of tools.


_TOOLS = re.compile(r'"tools"\s*:\s*(?=\[)')
_WORTH_KEEPING = 500
_MARK = os.urandom(8).hex()


class LineDecoder:
    """Decodes lines of JSONL. One that repeats the last line's tools gets the same list, which is not decoded again."""

    def __init__(self) -> None:
        self._text = ""
        self._tools: Any = None

    def decode(self, line: str) -> Any:
        key = _TOOLS.match(line, max(line.find('"tools"'), 0))
        start = key.end() if key and key.start() else 0
        if start and self._text and line.startswith(self._text, start):
            try:
                record = jsondata.loads(f'{line[:start]}"{_MARK}"{line[start + len(self._text) :]}')
            except ValueError:
                record = None
            if isinstance(record, dict) and record.get("tools") == _MARK:
                record["tools"] = self._tools
                return record
        record = jsondata.loads(line)
        if start and isinstance(record, dict) and "tools" in record and len(line) - start > _WORTH_KEEPING:
            self._remember(line, start)
        return record

    def _remember(self, line: str, start: int) -> None:
        if not self._text or hash(line) % 16 == 0:  # Where every line has other tools, this would only cost.
            self._tools, end = jsondata.DECODER.raw_decode(line, start)
            self._text = line[start:end]


# Files and their items.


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
    """Opens a file, and tells its layout from its first lines.

    `data` is the file's bytes, if they are at hand. With `first_line`, it is lines of a data set from there on.
    """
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
    """Reads a table, YAML or an archive. The number of a row, a sample or a document stands in for its line."""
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


def _read_line(number: int, line: str, gap: str = "", decode: Callable[[str], Any] = jsondata.loads) -> Item:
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
    """Reads a file that is no JSONL: SSE, one JSON value, an array of records, several values, or plain text."""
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
        is_named_json = suffix_of(path) in (".json", ".jsonl", ".ndjson", ".traj", ".har")
        if is_named_json or (start[0] in "[{" and '"role"' in text):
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
        value, end = jsondata.DECODER.raw_decode(text, pos)
        yield Item(line, text[pos:end], value, None, gap)
        pos = _BETWEEN_VALUES.match(text, end).end()  # type: ignore[union-attr]
    source.closing = text[end:]
