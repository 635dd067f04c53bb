"""The rewrites for a request that is not strict. docs/tools.md says which API needs each."""

from __future__ import annotations

import re
from typing import Any

from ...model.names import spelt_keys
from ...model.plain import without
from ...model.values import Json
from ..schema import allow_null, walk
from .references import inlined, lone_reference, plain_references
from .steps import (
    DEFINITIONS,
    UNIONS,
    any_of,
    described,
    everywhere,
    flattened,
    merged,
    noted,
    target_of,
    types_of,
    with_types,
)

_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_NOTHING: Json = {"not": {}}
_ONLY_JAVASCRIPT = r"\\[pPkc]|\\u\{|\(\?<[A-Za-z_]|\[\^?\]"


@everywhere
def without_booleans(node: Json) -> Json:
    """`true` as a schema becomes `{}`. A property or a branch that nothing fits goes, as zod's for `undefined` does."""

    def spelt(child: Any) -> Any:
        return {} if child is True else _NOTHING if child is False else child

    lists = {key: list(map(spelt, node[key])) for key in ("anyOf", "oneOf", "allOf", "prefixItems") if key in node}
    lists |= {key: [it for it in lists[key] if it != _NOTHING] or lists[key] for key in UNIONS if key in lists}
    maps = {
        key: {name: spelt(it) for name, it in node[key].items() if spelt(it) != _NOTHING or key in DEFINITIONS}
        for key in ("properties", *DEFINITIONS)
        if key in node
    }
    return node | lists | maps | ({"items": {}} if node.get("items") is True else {})


def object_root(schema: Json) -> Json:
    """The root has the type "object" and its `properties`, and is no union or reference."""
    flat = described(flattened(schema, schema), "enum", "const", "not")
    return flat | {"type": "object", "properties": flat.get("properties", {})}


@everywhere
def with_items(node: Json) -> Json:
    """Every array has a schema for its `items`. A tuple's is any of those of its places."""
    places = node.get("prefixItems", [])
    if node.get("items") is False:
        node = without(node, "items") | {"maxItems": min(len(places), node.get("maxItems", len(places)))}
    if "items" in node or not (places or "array" in types_of(node)):
        return node
    return node | {"items": any_of(places) if places and node.get("maxItems", len(places) + 1) <= len(places) else {}}


@everywhere
def python_patterns(node: Json) -> Json:
    """OpenAI compiles a pattern with Python's `re`, which has no `\\p{L}`."""
    if any(re.search(_ONLY_JAVASCRIPT, it) for it in node.get("patternProperties", ())):
        node = described(node, "patternProperties", "additionalProperties")
    return described(node, "pattern") if re.search(_ONLY_JAVASCRIPT, node.get("pattern", "")) else node


def one_description(schema: Json) -> Json:
    """Moonshot rejects a description beside a `$ref` whose target has one too, so that moves to where it is used."""
    shared = {it["$ref"]: target_of(it["$ref"], schema) for it in walk(schema) if {"$ref", "description"} <= it.keys()}
    moved = {ref: it["description"] for ref, it in shared.items() if "description" in it and ref != "#"}
    for reference in moved:
        _, key, name = reference.split("/")
        schema = schema | {key: schema[key] | {name: without(shared[reference], "description")}}

    def with_both(node: Json) -> Json:
        words = moved.get(node.get("$ref", ""))
        return node | {"description": f"{node.get('description', '')} {words}".lstrip()} if words else node

    return everywhere(with_both)(schema) if moved else schema


def legal_keys(schema: Json) -> Json:
    """A parameter such as `$filter` gets a spelling that Anthropic takes, which `parse` reads back."""
    if not (spelt := spelt_keys(schema["properties"])):
        return schema
    properties = {
        spelt.get(key, key): noted(it, {"name": key}) if key in spelt else it
        for key, it in schema["properties"].items()
    }
    required = {"required": [spelt.get(key, key) for key in schema["required"]]} if "required" in schema else {}
    naming_keys = ("if", "then", "else", "dependentRequired", "dependentSchemas", "propertyNames")
    return described(schema, *naming_keys) | {"properties": properties} | required


def typed(node: Json) -> Json:
    """`{"enum": ["a"]}` gets the type of its values, and a schema with `properties` or `items` theirs."""
    values = [node["const"]] if "const" in node else node.get("enum", ())
    implied = [kind for keyword, kind in (("properties", "object"), ("items", "array")) if keyword in node]
    return with_types(node, [_JSON_TYPES.get(type(it), "null") for it in values] or implied)


def _const_as_enum(node: Json) -> Json:
    return typed(without(node, "const") | {"enum": [node["const"]]}) if "const" in node else node


def _without_unions(node: Json) -> Json:
    """Ollama and most chat templates read no `anyOf`, so a union's types go into a list, and a lone branch moves up."""
    node = flattened(node, {}, unions=()) if "allOf" in node and not _refers(node) else node
    if "oneOf" in node and "anyOf" not in node:
        node = without(node, "oneOf") | {"anyOf": node["oneOf"]}
    options = [_without_unions(it) for it in node.get("anyOf", ())]
    others = [it for it in options if it != {"type": "null"}]
    if len(others) == 1:
        return merged(without(node, "anyOf"), allow_null(others[0]) if len(options) > 1 else others[0])
    if options and all(map(types_of, options)):
        node = with_types(node, [kind for it in options for kind in types_of(it)])
    return typed(_const_as_enum(node))


def _refers(node: Json) -> bool:
    return "$ref" in node or any(map(_refers, node.get("allOf", ())))


def _one_type(node: Json) -> Json:
    """Hermes's template crashes on a list of types, and others then hide the `enum`. They do read `nullable`."""
    kinds = [it for it in types_of(node) if it != "null"]
    if len(kinds) < len(types_of(node)):
        values = {"enum": [it for it in node["enum"] if it is not None]} if "enum" in node and kinds else {}
        node = node | values | {"nullable": True}
    if "enum" in node and not isinstance(node.get("default", ""), str):  # gpt-oss's template adds that to a string.
        node = without(node, "default") if node["default"] is None else described(node, "default")
    if len(kinds) > 1:
        return noted({"anyOf": [{"type": it} for it in kinds]} | without(node, "type"), {"type": kinds})
    return with_types(without(node, "type"), kinds)


def _with_limits_in_words(schema: Json) -> Json:
    """Ollama and its Python SDK keep only four keywords of a parameter, so its description repeats the others."""
    properties = {
        name: noted(it, without(it, "type", "enum", "items", "description", "title"))
        for name, it in schema["properties"].items()
    }
    return schema | {"properties": properties}


IN_PLAIN_FORM = (plain_references, without_booleans)  # The others count on these.
FOR_OPENAI = (*IN_PLAIN_FORM, object_root, with_items, python_patterns, one_description)
FOR_ANTHROPIC = (*IN_PLAIN_FORM, object_root, legal_keys)
FOR_BEDROCK = (*FOR_ANTHROPIC, inlined)
FOR_GEMINI = (
    *IN_PLAIN_FORM,
    object_root,
    everywhere(_const_as_enum),
    with_items,
    everywhere(lambda node: lone_reference(node, beside=("description", "default"))),
)
FOR_TEMPLATES = (*IN_PLAIN_FORM, object_root, inlined, everywhere(_without_unions), with_items, everywhere(_one_type))
FOR_OLLAMA = (*IN_PLAIN_FORM, object_root, inlined, everywhere(_without_unions), with_items, _with_limits_in_words)
