"""CSV; and YAML, Parquet and Inspect's archives, whose readers come with the `logs` extra."""

from __future__ import annotations

import csv
import importlib
import itertools
import re
import sys
from collections.abc import Iterable, Iterator
from typing import IO, Any

from ..model import exact
from ..model.exact import load
from ..model.plain import as_dict, as_list, as_text
from ..model.values import Json

_MOST_GROWTH = 100  # Through aliases, a few lines of YAML can stand for a value of any size.
_COLUMNS = "messages|conversations?|contents|history|traj|prompt|input|instruction|query|chat|chosen|request|response"
_HEADER = re.compile(rf'(?i)(?:^|[,;\t])[ "]*(?:{_COLUMNS})[ "]*(?:[,;\t\r]|$)')
_BATCH = 256
_LARGEST_SAMPLE = 2**30  # Bytes, unpacked.


def _module(name: str, package: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        raise ValueError(
            f"reading it needs {package}: install toolcall-raw with its extra, as toolcall-raw[logs]"
        ) from None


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
    if id(node) not in known:
        inner = (
            ()
            if isinstance(node.value, str)
            else (it for each in node.value for it in (each if isinstance(each, tuple) else [each]))
        )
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
    """A table keeps a list of uneven objects as JSON text."""
    return {key: load(it) if as_text(it).lstrip().startswith("[") else it for key, it in row.items()}


def inspect_samples(file: IO[bytes]) -> Iterator[Any]:
    """Reads the samples of an `.eval` file, a zip archive that is packed with zstd; or raises ValueError."""
    zipfile = _module("zipfile" if sys.version_info >= (3, 14) else "backports.zstd.zipfile", "backports.zstd")
    try:
        with zipfile.ZipFile(file) as archive:
            for name in dict.fromkeys(it for it in archive.namelist() if it.startswith("samples/") and it[-1] != "/"):
                if archive.getinfo(name).file_size > _LARGEST_SAMPLE:
                    raise ValueError(f"{name} is larger than the limit of {_LARGEST_SAMPLE:,} bytes")
                yield exact.loads(archive.read(name).decode("utf-8-sig"))
    except Exception as error:  # Each way of packing has errors of its own.
        raise ValueError(f"not an Inspect log that can be read: {error}") from None


def has_filled_in_nulls(messages: list[Any]) -> bool:
    """Whether they were written out from a table. Only there, and in Ollama's dumps, has a user a null for calls."""
    given = list(map(as_dict, messages))
    is_filled = any(it.get("role") == "user" and it.get("tool_calls", ()) is None for it in given)
    return is_filled and any("type" in as_dict(call) for it in given for call in as_list(it.get("tool_calls")))


def without_filled_in_nulls(value: Any) -> Any:
    """A column has every key that any of its rows has, with null where this row lacks it."""
    if isinstance(value, dict):
        return {key: without_filled_in_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, (list, tuple)):
        return (dict if value and isinstance(value[0], tuple) else list)(map(without_filled_in_nulls, value))
    return value if isinstance(value, str | int | float | bytes | None) else str(value)
