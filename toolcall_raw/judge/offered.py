"""The offered tools, each with its compiled schema."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

from ..model.errors import SchemaError
from ..tools.parameters import as_schema
from ..tools.tool import Tool
from .validate import Validator, compile_schema


class Offered(NamedTuple):
    tool: Tool
    validator: Validator


def offer(tools: Iterable[Tool]) -> dict[str, Offered]:
    offered: dict[str, Offered] = {}
    for tool in tools:
        if tool.name in offered:
            raise SchemaError(f"two tools are named {tool.name!r}")
        validator = compile_schema(as_schema(tool.parameters, tool.name), f"tool {tool.name!r}", tool._is_pydantics)
        if "object" not in validator.schema.get("type", "object"):
            raise SchemaError(f'the schema of tool {tool.name!r} must have the type "object"')
        schema = None if tool.parameters is None else validator.schema
        offered[tool.name] = Offered(dataclasses.replace(tool, parameters=schema), validator)
    return offered
