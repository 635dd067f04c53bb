"""Rewrites a schema for OpenAI's and Anthropic's strict modes, in which the server holds the model to it.

Those take only a part of JSON Schema: every object is closed, and for OpenAI every property is required. The two lists
at the end begin with the rewrites of `rewriting.py`. Where no rewrite serves, `SchemaError` says why.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from ..model.jsondata import without
from ..model.values import Json, SchemaError
from .rewriting import (
    DEFINITIONS,
    FOR_ANTHROPIC,
    FOR_OPENAI,
    IN_PLAIN_FORM,
    UNIONS,
    Rewrite,
    described,
    everywhere,
    flattened,
    lone_reference,
    merged,
    typed,
    types_of,
    with_items,
    without_unused_definitions,
)
from .schema import allow_null, has_cycle, json_type_of, map_children, walk

Takes = dict[str, Callable[[Any], object]]  # For each keyword that an API takes, whether it takes this value.

_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_NOTES = ("description", "title", "default", "examples", "deprecated", "$comment", "discriminator", *DEFINITIONS)
_OF_OBJECTS = ("properties", "required", "additionalProperties")
_STRUCTURE = ("type", "description", "title", "anyOf", "$ref", "items", *_OF_OBJECTS)
_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_LENGTHS = ("minItems", "maxItems", "minLength", "maxLength")
_MOST_LEVELS = 10


def _any(value: Any) -> bool:
    return True


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, (dict, list))


def _is_openai_literal(value: Any) -> bool:
    return _is_scalar(value) and not re.search(r'["\n]', str(value))


def _is_openai_enum(values: list[Any]) -> bool:
    is_small = len(values) <= 250 or sum(len(str(it)) for it in values) <= 15_000
    return is_small and all(map(_is_openai_literal, values))


_OPENAI_TAKES: Takes = {
    **dict.fromkeys((*_STRUCTURE, *DEFINITIONS, *_NUMBERS, *_LENGTHS), _any),
    "enum": _is_openai_enum,
    "const": _is_openai_literal,
    "format": lambda it: it in _FORMATS,
    "pattern": lambda it: not re.search(r"\(\?<?[=!]|\\[1-9]", it),  # No look-around, and no back-reference.
}
_ANTHROPIC_TAKES: Takes = {
    **dict.fromkeys((*_STRUCTURE, *DEFINITIONS), _any),
    "enum": lambda values: values and all(map(_is_scalar, values)),
    "const": _is_scalar,
    "format": lambda it: it in (*_FORMATS, "uri"),
    "minItems": lambda it: it in (0, 1),
}


def _only(takes: Takes) -> Rewrite:
    """Makes the rewrite that moves each keyword which the API does not take into the description."""

    def rewrite(node: Json) -> Json:
        node = without(node, "discriminator", "$comment", *(["default"] if node.get("default") is None else []))
        return described(node, *(key for key, value in node.items() if not (key in takes and takes[key](value))))

    return everywhere(rewrite)


def _simple_unions(schema: Json) -> Json:
    """No `allOf` or `oneOf` is left, and nothing but a description stands beside an `anyOf` or a `$ref`."""

    def simplify(node: Json) -> Json:
        if [list(it) for it in node.get("allOf", ())] == [["$ref"]] and "$ref" not in node:
            node = without(node, "allOf") | node["allOf"][0]
        if "allOf" in node or ("$ref" in node and not node.keys() <= {"$ref", *_NOTES}):
            node = flattened(node, schema, unions=())
        if "properties" in node:
            return flattened(node, schema)
        if not (union := next((it for it in UNIONS if it in node), None)):
            return typed(node)
        shared = without(node, union, *_NOTES)
        branches = [it if "$ref" in it else merged(it, shared) for it in node[union]]
        return without(node, union, *shared) | {"anyOf": branches}

    return everywhere(simplify)(schema)


def _enum_for_each_type(node: Json) -> Json:
    """Splits an `enum` with several types into a union, since Anthropic holds each value to all of the types."""
    if not (node.get("enum") and len(types_of(node)) > 1):
        return node
    values: dict[str, list[Any]] = {}
    for value in node["enum"]:
        values.setdefault(json_type_of(value), []).append(value)
    branches = [{"type": kind} | ({} if kind == "null" else {"enum": it}) for kind, it in values.items()]
    return without(node, "type", "enum") | {"anyOf": branches}


def _closed(schema: Json, is_root: bool = True) -> Json:
    """Each object takes only the keys that it lists. No strict mode takes a schema that leaves keys or types open."""
    kinds = types_of(schema)
    is_map = "object" in kinds and not is_root and not schema.get("properties")
    if schema.get("additionalProperties", is_map) is not False:
        raise SchemaError('an object takes any keys ("additionalProperties"), and strict mode needs each one listed')
    if schema.keys().isdisjoint(("type", "anyOf", "$ref")):
        raise SchemaError('a value has no "type"')
    if "array" in kinds and not schema.get("items"):
        raise SchemaError('an array does not give the type of its "items"')
    if "object" in kinds:
        schema = schema | {"properties": schema.get("properties", {}), "additionalProperties": False}
        if undeclared := [name for name in schema.get("required", ()) if name not in schema["properties"]]:
            raise SchemaError(f'"required" names {undeclared[0]!r}, which "properties" does not declare')
    return map_children(schema, lambda child: _closed(child, False))


def _without_rival_properties(schema: Json) -> Json:
    """Refuses a union of objects that must become one, as the model would have to write every branch's properties."""
    for node in walk(schema):
        own = flattened(node, schema, unions=()).get("properties", {})
        if (own or node is schema) and flattened(node, schema).get("properties", {}).keys() - own.keys():
            raise SchemaError('the branches of an object\'s "anyOf" or "oneOf" declare properties of their own')
    return schema


def _with_tags_required(node: Json) -> Json:
    """Requires each property whose only value is its default. It tells a union's branch, which a null would not."""
    tags = [name for name, it in node.get("properties", {}).items() if it.get("const", ()) == it.get("default")]
    return node | {"required": list(dict.fromkeys([*node.get("required", ()), *tags]))} if tags else node


def _all_required(node: Json, level: int = 0) -> Json:
    """Requires every property. An optional one may be null instead, which `parse` drops again."""
    if (level := level + ("object" in types_of(node))) > _MOST_LEVELS:
        raise SchemaError(f'"properties" nest more than {_MOST_LEVELS} levels deep')
    node = map_children(node, lambda child: _all_required(child, level))
    if "properties" not in node:
        return node
    required = node.get("required", ())
    properties = {name: it if name in required else allow_null(it) for name, it in node["properties"].items()}
    return node | {"properties": properties, "required": list(properties)}


def _within_openais_limits(schema: Json) -> Json:
    nodes = list(walk(schema))
    words = (word for it in nodes for key in ("properties", "enum", *DEFINITIONS) for word in it.get(key, ()))
    _check_count("properties", sum(len(it.get("properties", ())) for it in nodes), 5000)
    _check_count("enum values", sum(len(it.get("enum", ())) for it in nodes), 1000)
    _check_count("characters of names and enum values", sum(len(str(word)) for word in words), 120_000)
    return schema


def _not_recursive(schema: Json) -> Json:
    targets = {"#": schema} | {f"#/{key}/{name}": it for key in DEFINITIONS for name, it in schema.get(key, {}).items()}
    if has_cycle([schema], lambda node: [targets[it["$ref"]] for it in walk(node) if "$ref" in it]):
        raise SchemaError('it holds itself through a "$ref", and this API takes no recursive schema')
    return schema


def check_anthropic_request(schemas: Sequence[Json]) -> None:
    """Raises past Anthropic's limits, which are on all of a request's strict tools together."""
    objects = [node for schema in schemas for node in walk(schema) if "properties" in node]
    parameters = [(it, name in node.get("required", ())) for node in objects for name, it in node["properties"].items()]
    _check_count("strict tools in the request", len(schemas), 20)
    _check_count("optional parameters in the request", sum(not is_required for _, is_required in parameters), 24)
    _check_count("unions in the request", sum("anyOf" in it or len(types_of(it)) > 1 for it, _ in parameters), 16)


def _check_count(what: str, count: int, most: int) -> None:
    if count > most:
        raise SchemaError(f"that makes {count:,} {what}, and the API takes {most:,}")


STRICT_FOR_OPENAI = (
    *IN_PLAIN_FORM,
    without_unused_definitions,
    _without_rival_properties,
    *FOR_OPENAI,
    _simple_unions,
    everywhere(_with_tags_required),
    _only(_OPENAI_TAKES),
    everywhere(lone_reference),
    _closed,
    _all_required,
    _within_openais_limits,
)
STRICT_FOR_ANTHROPIC = (
    *FOR_ANTHROPIC,
    without_unused_definitions,
    _not_recursive,
    with_items,
    _simple_unions,
    everywhere(_enum_for_each_type),
    _only(_ANTHROPIC_TAKES),
    _closed,
)
