"""Descriptions from Google, NumPy and Sphinx docstrings."""

from __future__ import annotations

import inspect
import re
from collections.abc import Collection

import docstring_parser

_SECTION = re.compile(r"^(?:Args|Arguments|Parameters|Params|Attributes):[ \t]*$", re.MULTILINE)


def read_docstring(text: str | None, names: Collection[str]) -> tuple[str, dict[str, str]]:
    """The description, and that of each parameter in `names`."""
    # The leading newline keeps docstring-parser from taking the indentation off a second time.
    parsed = docstring_parser.parse("\n" + _without_stray_lines(inspect.cleandoc(text or "")))
    gap = "\n\n" if parsed.blank_after_short_description else "\n"
    description = gap.join(filter(None, (parsed.short_description, parsed.long_description)))
    described = {
        name.strip(): " ".join(param.description.split())
        for param in parsed.params
        for name in param.arg_name.split(",")
        if param.description and name.strip() in names
    }
    return description, described


def _without_stray_lines(text: str) -> str:
    """One line with no colon under `Args:` makes docstring-parser lose every parameter, so fold it into the last."""
    section = _SECTION.search(text)
    if not section:
        return text
    lines = text[section.end() :].split("\n")
    entry_indent = None
    for number, line in enumerate(lines):
        if not line.strip():
            continue
        indent = len(line) - len(line.lstrip())
        if not indent:
            break
        if entry_indent is None and ":" not in line:
            lines[number] = ""
        elif entry_indent is None:
            entry_indent = indent
        elif indent <= entry_indent and ":" not in line:
            lines[number] = " " * (entry_indent + 4) + line.lstrip()
    return text[: section.end()] + "\n".join(lines)
