"""Tools as an API takes them: under legal names, and with their schemas rewritten by the codec's table."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Container, Sequence

from ..model.errors import SchemaError
from ..model.plain import as_dict, to_json, without
from ..model.values import Json
from ..tools.rewriting.steps import DEFINITIONS, Rewrite
from ..tools.tool import Tool, origin_of
from .codec import Codec

_BARE_ROOT = ("type", "properties", "required", *DEFINITIONS)  # Only recursive definitions are left by then.


def as_offered(tools: Sequence[Tool], codec: Codec, strict: bool = False) -> list[Tool]:
    """The tools as that API takes them. One that cannot be strict raises with `strict`, and else loses its flag."""
    names, strict_schemas = {tool.name for tool in tools}, list[Json]()
    return [_with_schema(under_legal_name(tool, codec, names), codec, strict, strict_schemas) for tool in tools]


def under_legal_name(tool: Tool, codec: Codec, names: Container[str]) -> Tool:
    """A built-in tool or a namespace's member has its own definition's name in its own API."""
    if "name" in origin_of(tool, codec.name):
        return tool
    return dataclasses.replace(tool, name=codec.rules.make_legal(tool.name, names))


def _with_schema(tool: Tool, codec: Codec, strict: bool, strict_schemas: list[Json]) -> Tool:
    if tool.custom_format is not None or "built_in" in origin_of(tool):
        return tool
    if strict and codec.rules.strict_rewrites:
        return _strict(tool, codec, strict_schemas)
    if tool.strict and codec.rules.strict_rewrites and not origin_of(tool, codec.name):
        with contextlib.suppress(SchemaError):
            return _strict(tool, codec, strict_schemas)
        tool = dataclasses.replace(tool, strict=None)
    if tool.parameters is None:
        return tool
    tool = dataclasses.replace(tool, parameters=_rewritten(tool, codec.rules.rewrites, f"be sent to {codec.name}"))
    return _with_bare_root(tool) if codec.rules.has_bare_root and not tool.strict else tool


def _with_bare_root(tool: Tool) -> Tool:
    """What else the root says goes into the tool's description. That no other keys are taken goes without saying."""
    root = without(tool.parameters or {}, "title", "description")
    facts = {key: it for key, it in without(root, *_BARE_ROOT).items() if (key, it) != ("additionalProperties", False)}
    said = (tool.description, as_dict(tool.parameters).get("description"), to_json(facts) if facts else "")
    bare = {key: it for key, it in root.items() if key in _BARE_ROOT}
    return dataclasses.replace(tool, description=" ".join(filter(None, said)), parameters=bare)


def _strict(tool: Tool, codec: Codec, earlier: list[Json]) -> Tool:
    """Makes the tool strict, and adds its schema to the `earlier` ones, which share the request's limits."""

    def within_limits(schema: Json) -> Json:
        codec.rules.check_strict_request([*earlier, schema])
        return schema

    earlier.append(_rewritten(tool, (*codec.rules.strict_rewrites, within_limits), "be strict"))
    return dataclasses.replace(tool, parameters=earlier[-1], strict=True)


def _rewritten(tool: Tool, rewrites: Sequence[Rewrite], purpose: str) -> Json:
    try:
        return functools.reduce(
            lambda schema, rewrite: rewrite(schema), rewrites, tool.parameters or {"type": "object"}
        )
    except SchemaError as error:
        raise SchemaError(f"tool {tool.name!r} cannot {purpose}: {error}") from None
    except RecursionError:
        raise SchemaError(f"tool {tool.name!r} cannot {purpose}: its schema would be nested too deeply") from None
