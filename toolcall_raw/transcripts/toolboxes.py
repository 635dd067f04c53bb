"""A toolbox for each distinct list of tools in a transcript, built once."""

from __future__ import annotations

import functools
import json
from typing import Any

from ..errors import ToolcallError
from ..history.findings import Finding, finding
from ..toolbox import Toolbox
from ..tools.tool import Tool
from ..wire import formats
from ..wire.fields import as_dict, as_text
from .files import FileError, read_text


def toolbox_for(tools: Any) -> tuple[Toolbox | None, tuple[Finding, ...]]:
    """One broken definition is a finding, and does not keep the other tools from being checked."""
    return _build(json.dumps(tools)) if tools else (None, ())


@functools.lru_cache(maxsize=512)
def _build(source: str) -> tuple[Toolbox | None, tuple[Finding, ...]]:
    definitions = json.loads(source)
    if not isinstance(definitions, list):
        return None, (finding("broken_schema", "the tools are not a list"),)
    tools: dict[str, Tool] = {}
    findings = []
    for definition in definitions:
        kind = as_dict(definition).get("type", "function")
        name = as_text(as_dict(as_dict(definition).get("function") or definition).get("name"))
        try:
            for tool in formats.read_tools(definition):
                name = tool.name
                Toolbox([tool, *([tools[name]] if name in tools else [])])
                tools[name] = tool
        except ToolcallError as error:
            is_server_tool = isinstance(definition, dict) and (kind != "function" or not (name or "type" in definition))
            if not is_server_tool:
                findings.append(finding("broken_schema", str(error), tool=name))
            if name:
                tools.setdefault(name, Tool(name, "(not read)"))
    return Toolbox(tools.values()) if tools else None, tuple(findings)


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
