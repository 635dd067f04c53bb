"""What the rewrites are made of: applying one at every depth, moving keywords into words, and joining schemas."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from ...model.errors import SchemaError
from ...model.plain import to_json, without
from ...model.values import Json
from ..schema import map_children

Rewrite = Callable[[Json], Json]

DEFINITIONS = ("$defs", "definitions")
UNIONS = ("anyOf", "oneOf")
_CONDITIONS = ("if", "then", "else", "unevaluatedProperties")  # They mean something else beside other keywords.
_MOST_NODES = 100_000


def everywhere(change: Rewrite) -> Rewrite:
    """The rewrite that applies `change` to a schema, and then to each one inside the result."""

    def rewrite(schema: Json) -> Json:
        count = itertools.count()

        def visit(node: Json) -> Json:
            if next(count) > _MOST_NODES:
                raise SchemaError(f"it would have more than {_MOST_NODES:,} parts")
            return map_children(change(node), visit)

        return visit(schema)

    return rewrite


def described(node: Json, *keywords: str) -> Json:
    """`{"maximum": 5}` becomes `{"description": '{"maximum": 5}'}`, for those keywords."""
    return noted(without(node, *keywords), {keyword: node[keyword] for keyword in keywords if keyword in node})


def noted(node: Json, facts: Json) -> Json:
    return node | {"description": f"{node.get('description', '')} {to_json(facts)}".lstrip()} if facts else node


def types_of(node: Json) -> list[str]:
    kinds = node.get("type", [])
    return kinds if isinstance(kinds, list) else [kinds]


def with_types(node: Json, kinds: Sequence[str]) -> Json:
    distinct = list(dict.fromkeys(kinds))
    return {"type": distinct if len(distinct) > 1 else distinct[0]} | node if distinct else node


def any_of(options: Sequence[Json]) -> Json:
    distinct = list({to_json(option): option for option in options}.values())
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def target_of(reference: str, root: Json) -> Json:
    """What `#` or `#/$defs/Name` leads to. After `plain_references` there are no others."""
    found: Any = functools.reduce(dict.__getitem__, reference.split("/")[1:], root)
    return without(found, *DEFINITIONS)


def merged(first: Json, second: Json) -> Json:
    """One schema that takes what fits both. Where they set the same limit, the first one's stays.

    The descriptions of both stay.
    """
    both = first | without(second, *first)
    if "properties" in first and "properties" in second:
        own, others = first["properties"], second["properties"]
        both["properties"] = own | {name: merged(own.get(name, {}), it) for name, it in others.items()}
    if "description" in first and second.get("description", "") not in first["description"]:
        both["description"] = f"{first['description']} {second['description']}"
    if "required" in first and "required" in second:
        both["required"] = list(dict.fromkeys([*first["required"], *second["required"]]))
    return both


def flattened(schema: Json, root: Json, unions: Sequence[str] = UNIONS) -> Json:
    """The schema with no `$ref`, `allOf` or `unions` at its top. It declares the properties of all their branches."""

    @functools.cache
    def referred(reference: str) -> Json:
        return flatten(target_of(reference, root))

    def flatten(node: Json) -> Json:
        if node.keys().isdisjoint(("$ref", "allOf", *unions)):
            return node
        flat = described(without(node, "$ref", "allOf"), *unions, "unevaluatedProperties")
        parts = [referred(node["$ref"])] if "$ref" in node else []
        parts += map(flatten, node.get("allOf", ()))
        parts += (_shared_by(list(map(flatten, node[keyword]))) for keyword in unions if keyword in node)
        for part in parts:
            flat = merged(flat, without(part, *_CONDITIONS))
            flat = noted(flat, {keyword: part[keyword] for keyword in _CONDITIONS if keyword in part})
        return flat

    return flatten(schema)


def _shared_by(branches: list[Json]) -> Json:
    """The properties of any of them, of which those are required that all of them require."""
    declared = [branch.get("properties", {}) for branch in branches]
    names = dict.fromkeys(name for each in declared for name in each)
    properties = {name: any_of([each[name] for each in declared if name in each]) for name in names}
    required = [
        name for name in branches[0].get("required", ()) if all(name in it.get("required", ()) for it in branches)
    ]
    return {key: value for key, value in (("properties", properties), ("required", required)) if value}
