"""Rewrites of a schema's references, for the APIs that follow only some or none."""

from __future__ import annotations

import itertools
import re

from ...model.plain import without
from ...model.values import Json
from ..references import REFERENCES, resolve_all
from ..schema import map_children, walk
from .steps import DEFINITIONS, merged, target_of, types_of, with_types

_PLAIN = r"#|#/(?:\$defs|definitions)/[\w.-]+"
_LABELS = ("$id", "$anchor", "$dynamicAnchor")
_MOST_INLINED, _DEEPEST_INLINED = 1000, 16


def plain_references(schema: Json) -> Json:
    """Each reference becomes `#` or `#/$defs/Name`, as `#/properties/from` or `#anchor` are not followed everywhere."""
    nodes = list(walk(schema))
    if all(
        it.keys().isdisjoint((*_LABELS, "$dynamicRef")) and re.fullmatch(_PLAIN, it.get("$ref", "#")) for it in nodes
    ):
        return schema
    targets, references, definitions = resolve_all(schema, lambda target: None), {id(schema): "#"}, Json()

    def rewrite(node: Json) -> Json:
        plain = map_children(without(node, *REFERENCES, *_LABELS, *DEFINITIONS, "components"), rewrite)
        for target in targets.get(id(node), ())[:1]:
            if id(target) not in references:
                name = _free_name(node.get("$ref") or node["$dynamicRef"], definitions)
                references[id(target)], definitions[name] = f"#/$defs/{name}", target
                definitions[name] = rewrite(target) if isinstance(target, dict) else target
            plain["$ref"] = references[id(target)]
        return plain

    return rewrite(schema) | ({"$defs": definitions} if definitions else {})


def _free_name(reference: str, taken: Json) -> str:
    word = re.sub(r"[^A-Za-z0-9_]", "", re.split("[/#]", reference)[-1]) or "part"
    return next(name for number in itertools.count() if (name := f"{word}{number or ''}") not in taken)


def without_unused_definitions(schema: Json) -> Json:
    """Some servers give each tool all of their definitions, and an unused one must not prevent strict mode."""
    used: set[str] = set()
    for part in (parts := [without(schema, *DEFINITIONS)]):
        found = {node["$ref"] for node in walk(part) if "$ref" in node} - used
        used |= found
        parts += (target_of(reference, schema) for reference in found)
    kept = {
        key: {name: it for name, it in schema.get(key, {}).items() if f"#/{key}/{name}" in used} for key in DEFINITIONS
    }
    return parts[0] | {key: definitions for key, definitions in kept.items() if definitions}


def inlined(schema: Json) -> Json:
    """Each definition is written where it is used. One that holds itself stays a reference there, with its type."""
    count, kept = itertools.count(), list[str]()

    def inline(node: Json, path: tuple[str, ...]) -> Json:
        if (reference := node.get("$ref")) is None:
            return map_children(node, lambda child: inline(child, path))
        target = target_of(reference, schema)
        if reference in path or len(path) > _DEEPEST_INLINED or next(count) >= _MOST_INLINED:
            kept.append(reference)
            return with_types(node, types_of(target))
        return merged(inline(without(node, "$ref"), path), inline(target, (*path, reference)))

    written = inline(without(schema, *DEFINITIONS), ("#",))
    return schema | written if kept else written


def lone_reference(node: Json, beside: tuple[str, ...] = ()) -> Json:
    """A `$ref` with other keywords than those `beside` it moves into an `anyOf` of one."""
    is_alone = "$ref" not in node or "anyOf" in node or node.keys() <= {"$ref", *beside}
    return node if is_alone else without(node, "$ref") | {"anyOf": [{"$ref": node["$ref"]}]}


def moved_to(schema: Json, name: str) -> Json:
    """Definitions that hold the schema under `name`, and its own under longer ones, for use in a larger schema."""

    def renamed(reference: str) -> str:
        return "-".join([name, *reference.replace("$", "").split("/")[1:]])

    def rewrite(node: Json) -> Json:
        moved = {"$ref": f"#/$defs/{renamed(node['$ref'])}"} if "$ref" in node else {}
        return map_children(without(node, *DEFINITIONS), rewrite) | moved

    used = dict.fromkeys(["#", *(node["$ref"] for node in walk(schema) if "$ref" in node)])
    return {renamed(reference): rewrite(target_of(reference, schema)) for reference in used}
