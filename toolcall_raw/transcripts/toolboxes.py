"""Builds a `Toolbox` for the tools in a record, or in the file that `--tools` names.

A data set repeats its tools in every record, so each distinct list is built once. A broken definition is a finding, and
does not keep the other tools from being checked.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
from typing import Any

from ..history.check import Finding, finding
from ..model.jsondata import as_dict, as_list, as_text, load
from ..model.values import ToolcallError, UsageError
from ..tools.decorator import collect_tools
from ..tools.tool import Tool, origin_of
from ..turns.toolbox import Toolbox, parser_of
from .conversation import Conversation
from .files import FileError, read_text

NOT_READ = "(not read)"  # The description of what stands in for a broken definition.
_SETTINGS = ("clamp", "pydantic", "guess", "dialects")
Names = tuple[str, ...] | None
_last: tuple[Any, tuple[Toolbox | None, tuple[Finding, ...]]] = None, (None, ())


def toolbox_of(conversation: Conversation, given: Toolbox | None) -> tuple[Toolbox | None, tuple[Finding, ...]]:
    """The toolbox for a record's own tools, or `given` if it has none, and the findings on those tools.

    A recording also gives the settings of its run.
    """
    global _last
    (known, built), tools, run = _last, conversation.tools, conversation.run
    if tools is not known:  # Records often share the very list.
        _last = _, built = tools, _build(json.dumps(tools, default=str)) if tools else (None, ())
    box, findings = built
    if box and run and not run.keys().isdisjoint(_SETTINGS):
        box = _as_in_run(box, *(tuple(map(as_text, as_list(run[key]))) if key in run else None for key in _SETTINGS))
    return box or given, findings


@functools.lru_cache(maxsize=64)
def _as_in_run(box: Toolbox, clamped: Names, pydantics: Names, guessed: Names, dialects: Names) -> Toolbox:
    clamped, pydantics, given = clamped or (), pydantics or (), box.tools or ()
    tools = [dataclasses.replace(it, clamp=it.name in clamped, _is_pydantics=it.name in pydantics) for it in given]
    guess = [tool.name for tool in tools if tool.name in (guessed or ())]
    try:
        return Toolbox(tools, guess=guess, dialects=dialects)
    except UsageError:  # A later version has recorded a dialect that this one lacks.
        return Toolbox(tools, guess=guess)


@functools.lru_cache(maxsize=512)
def _build(source: str) -> tuple[Toolbox | None, tuple[Finding, ...]]:
    definitions = json.loads(source)
    if not isinstance(definitions, list):
        return None, (finding("broken_schema", "the tools are not a list"),)
    with contextlib.suppress(ToolcallError):  # Most lists have no broken tool, and need not be tried one by one.
        if parser_of(box := Toolbox(map(load, definitions))).offered:
            return box, ()
    tools: dict[tuple[str, str], Tool] = {}
    findings = []
    for definition in map(load, definitions):
        kind = as_dict(definition).get("type", "function")
        key = "", as_text(as_dict(as_dict(definition).get("function") or definition).get("name"))
        try:
            for tool in collect_tools([definition]):
                key = origin_of(tool).get("namespace", ""), tool.name
                Toolbox([tool, *([tools[key]] if key in tools else [])])
                tools[key] = tool
        except ToolcallError as error:
            is_function = kind == "function" and (key[1] or "type" in as_dict(definition))
            if is_function or not isinstance(definition, dict):  # Any other is a tool that the server runs.
                findings.append(finding("broken_schema", str(error), tool=key[1]))
            if key[1]:
                tools.setdefault(key, Tool(key[1], NOT_READ))
    try:
        return Toolbox(tools.values()) if tools else None, tuple(findings)
    except ToolcallError as error:  # A namespace and a name spell another tool's name.
        return None, (*findings, finding("broken_schema", str(error)))


def read_tools_file(path: str) -> Toolbox:
    """A list of tools, bare or under "tools" as in a request or an MCP listing."""
    try:
        tools = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise FileError(path, f"not valid JSON: {error}") from None
    if isinstance(tools, dict):
        tools = tools.get("tools") or tools.get("functions") or as_dict(tools.get("result")).get("tools") or [tools]
    try:
        return Toolbox(tools if isinstance(tools, list) else [tools])
    except ToolcallError as error:
        raise FileError(path, error) from None
