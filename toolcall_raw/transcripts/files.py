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
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

from ..errors import ToolcallError
from ..plain import SURROGATE, has_surrogate

SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".sse", ".txt")
_SSE_START = re.compile(r"data:|event:|id:|retry:|:")
_SPACE = re.compile(r"\s*")
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_LINES_TO_DECIDE = 20


class FileError(ToolcallError):
    """A file cannot be read or written, or has no known form."""

    def __init__(self, path: str, cause: object) -> None:
        super().__init__(f"{name_of(path)}: {getattr(cause, 'strerror', None) or cause}")


class Layout(enum.Enum):
    LINES = enum.auto()
    ARRAY = enum.auto()
    SINGLE = enum.auto()
    SSE = enum.auto()
    TEXT = enum.auto()


class Item(NamedTuple):
    line: int
    text: str  # The line as it was written, in JSONL.
    value: Any = None
    problem: str | None = None


@dataclass
class Source:
    path: str
    layout: Layout
    items: Iterator[Item]
    text: str = ""  # The whole file, unless it is JSONL.
    raw: IO[bytes] | None = None  # For its position, which measures progress.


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
def _open_lines(path: str) -> Iterator[tuple[IO[bytes], Iterator[str]]]:
    def read(stream: io.TextIOWrapper) -> Iterator[str]:
        try:
            yield from iter(stream.readline, "")
        except (OSError, EOFError, zlib.error) as error:
            raise FileError(path, error) from None

    try:
        raw = sys.stdin.buffer if path == "-" else open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise FileError(path, error) from None
    data: Any = gzip.GzipFile(fileobj=raw) if path.lower().endswith(".gz") else raw
    # surrogateescape keeps a line that is not UTF-8 intact, so that it is reported, and `fix` passes it through.
    with raw, io.TextIOWrapper(data, encoding="utf-8-sig", errors="surrogateescape", newline="") as stream:
        yield raw, read(stream)


def read_text(path: str) -> str:
    with _open_lines(path) as (_, lines):
        return _checked(path, "".join(lines))


def _checked(path: str, text: str) -> str:
    if bad := SURROGATE.search(text) or re.search("\0", text):
        raise FileError(
            path, f"line {text.count(chr(10), 0, bad.start()) + 1} is not UTF-8 text; save the file as UTF-8"
        )
    return text


@contextlib.contextmanager
def open_source(path: str) -> Iterator[Source]:
    with _open_lines(path) as (raw, lines):
        numbered = enumerate(lines, 1)
        head: list[tuple[int, str]] = []
        filled: list[Item] = []
        for number, line in numbered:
            head.append((number, line))
            filled += [_read_line(number, line)] if line.strip() else []
            if len(filled) == _LINES_TO_DECIDE:
                break
        if _is_jsonl(path, filled):
            rest = (_read_line(number, line) for number, line in numbered if line.strip())
            yield Source(path, Layout.LINES, itertools.chain(filled, rest), raw=raw)
        else:
            yield _read_document(path, _checked(path, "".join(line for _, line in itertools.chain(head, numbered))))


def _read_line(number: int, line: str) -> Item:
    if has_surrogate(line):
        return Item(number, line, problem="the line is not UTF-8 text")
    try:
        return Item(number, line, json.loads(line.removeprefix("\ufeff")))
    except (ValueError, RecursionError) as error:
        return Item(number, line, problem=f"the line is not valid JSON: {_cause(error)}")


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"{error.msg.removesuffix(' at')} at column {error.colno}"
    return "it is nested too deeply" if isinstance(error, RecursionError) else "a number is too long"


def _is_jsonl(path: str, filled: list[Item]) -> bool:
    whole = [isinstance(item.value, (dict, list)) for item in filled]
    if len(filled) < 2 or not any(whole) or filled[0].text.strip() in ("[", "{"):
        return False
    return whole[0] or suffix_of(path) in (".jsonl", ".ndjson") or sum(whole) * 2 > len(filled)


def is_sse(text: str) -> bool:
    return bool(_SSE_START.match(text.lstrip())) and "data:" in text


def _read_document(path: str, text: str) -> Source:
    start = text.lstrip()
    if not start:
        raise FileError(path, "the file is empty")
    if is_sse(start):
        return Source(path, Layout.SSE, iter(()), text)
    try:
        values = list(_read_values(text, len(text) - len(start), ""))
    except (ValueError, RecursionError) as error:
        if suffix_of(path) in (".json", ".jsonl", ".ndjson", ".traj") or (start[0] in "[{" and '"role"' in text):
            line = f" on line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
            raise FileError(path, f"not valid JSON{line}: {_cause(error)}") from None
        return Source(path, Layout.TEXT, iter(()), text)
    if len(values) > 1:  # Indented records one after another, as jq writes them.
        return Source(path, Layout.LINES, iter(values), text)
    if isinstance(values[0].value, list):
        return Source(path, Layout.ARRAY, _read_values(text, text.index("[") + 1, "]"), text)
    return Source(path, Layout.SINGLE, iter(values), text)


def _read_values(text: str, pos: int, closer: str) -> Iterator[Item]:
    decoder, line, counted = json.JSONDecoder(), 1, 0
    gap = _SPACE
    while True:
        pos, gap = gap.match(text, pos).end(), _BETWEEN_VALUES  # type: ignore[union-attr]
        if text[pos : pos + 1] == closer:
            return
        line, counted = line + text.count("\n", counted, pos), pos
        value, pos = decoder.raw_decode(text, pos)
        yield Item(line, "", value)
