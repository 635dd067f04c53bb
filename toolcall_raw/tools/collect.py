"""From whatever an app offers, to tools with names of their own."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from .decorator import is_langchain_tool, tool
from .definitions import namespace_of, read_definition
from .tool import Tool, origin_of


def collect_tools(definitions: Iterable[Any]) -> list[Tool]:
    """A namespace's member is known by its own name, or as `namespace.name` where another tool has that name too."""
    tools = [each for definition in definitions for each in _tools_in(definition)]
    uses = collections.Counter(each.name for each in tools)
    return [
        dataclasses.replace(each, name=f"{namespace}.{each.name}")
        if uses[each.name] > 1 and (namespace := origin_of(each).get("namespace"))
        else each
        for each in tools
    ]


def _tools_in(definition: Any) -> Iterator[Tool]:
    if isinstance(definition, Tool):
        yield definition
    elif callable(definition) or is_langchain_tool(definition):
        yield tool(definition)
    elif namespace := namespace_of(definition):
        shared, members = namespace
        for each in collect_tools(members):
            yield dataclasses.replace(each, _origin=origin_of(each, "responses") | shared | {"name": each.name})
    else:
        yield from (Tool(**fields) for fields in read_definition(definition))
