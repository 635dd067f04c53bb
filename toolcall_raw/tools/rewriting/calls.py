"""The schema of a whole call to any of the tools, for constrained decoding."""

from __future__ import annotations

from collections.abc import Mapping

from ...model.values import Json
from ..schema import walk
from .references import moved_to, plain_references
from .steps import any_of
from .usual import without_booleans


def call_schema(parameters: Mapping[str, Json] | None) -> Json:
    """`parameters` has each tool's schema by its name, or is None where the tools are unknown."""
    if parameters is None:
        return _call({"type": "string"}, {"type": "object"})
    calls, definitions = [], Json()
    for number, (name, schema) in enumerate(parameters.items()):
        own = moved_to(without_booleans(plain_references(schema)), key := f"tool{number}")
        holds_itself = any(node.get("$ref") == f"#/$defs/{key}" for it in own.values() for node in walk(it))
        calls.append(_call({"type": "string", "const": name}, own[key] if holds_itself else own.pop(key)))
        definitions |= own
    return any_of(calls) | ({"$defs": definitions} if definitions else {})


def _call(name: Json, arguments: Json) -> Json:
    properties = {"name": name, "arguments": arguments}
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
