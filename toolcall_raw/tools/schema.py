"""Walks JSON Schemas, brings them all into one draft, and resolves their references.

Schemas come in OpenAPI's spelling, Gemini's, Python's type names and several drafts. `normalise` rewrites each as draft
2020-12, so that the validator and the rewrites need to know only that one. No `$ref` is ever fetched.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..model.jsondata import as_text, without_nulls
from ..model.values import Json, SchemaError

# OpenAPI keeps its definitions under "components" and "schemas".
_HOLDS_ONE = frozenset({
    "items", "additionalItems", "additionalProperties", "unevaluatedItems", "unevaluatedProperties",
    "contains", "propertyNames", "not", "if", "then", "else", "additional_properties", "components",
})  # fmt: skip
_HOLDS_LIST = frozenset({"allOf", "anyOf", "any_of", "oneOf", "prefixItems", "items"})
_HOLDS_MAP = frozenset({
    "properties", "patternProperties", "$defs", "defs", "definitions", "dependentSchemas", "dependencies", "schemas",
})  # fmt: skip

_HOLDERS = _HOLDS_ONE | _HOLDS_LIST | _HOLDS_MAP
# A schema with only these keywords, and a type that is spelt right, is the same in every draft.
_ALWAYS_ALIKE = frozenset({"type", "description", "title", "default", "minimum", "maximum"})
_PLAIN_TYPES = ("string", "integer", "number", "boolean")

TYPE_NAMES = {
    "dict": "object", "list": "array", "tuple": "array", "str": "string",
    "int": "integer", "float": "number", "bool": "boolean",
}  # fmt: skip
# Gemini's SDK dumps these in snake case, and its wire format writes their counts as strings.
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_SNAKE_CASE = {f"{name[:3]}_{name[3:].lower()}": name for name in _COUNTS} | {
    "any_of": "anyOf", "additional_properties": "additionalProperties", "property_ordering": "propertyOrdering",
}  # fmt: skip
# One step of a pointer: a keyword, with the name or the number after it if it holds several schemas.
_STEP = rf"/(?:{'|'.join(map(re.escape, sorted(_HOLDS_MAP)))})/[^/]*|/[^/]*(?:/[0-9]+(?![^/]))?"
# Another escape, which is passed over; a hyphen after a class such as \w; or one before it.
_HYPHEN_BY_A_CLASS = r"(\\[^wdsWDS])|(\\.)-(?!\])|(?<!\[)(?<!\[\^)-(?=\\[wdsWDS])"
# A number or a boolean, as Gemini writes it in a string.
_SCALAR = r"true|false|-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?"


def map_children(schema: Json, change: Callable[[Json], Json]) -> Json:
    """A shallow copy with `change` applied to each schema directly inside this one."""
    mapped = dict(schema)
    for keyword, value in () if _HOLDERS.isdisjoint(schema) else schema.items():
        if keyword in _HOLDS_MAP and isinstance(value, dict):
            mapped[keyword] = {name: change(it) if isinstance(it, dict) else it for name, it in value.items()}
        elif keyword in _HOLDS_LIST and isinstance(value, list):
            mapped[keyword] = [change(it) if isinstance(it, dict) else it for it in value]
        elif keyword in _HOLDS_ONE and isinstance(value, dict):
            mapped[keyword] = change(value)
    return mapped


def walk(schema: Json) -> Iterator[Json]:
    """The schema and every schema inside it."""
    found = [schema]

    def keep(child: Json) -> Json:
        found.append(child)
        return child

    for each in found:
        map_children(each, keep)
        yield each


def json_type_of(value: Any) -> str:
    """The name that a schema has for the value's type: "integer" for 5."""
    return "null" if value is None else TYPE_NAMES.get(type(value).__name__, "null")


def without_titles(schema: Json) -> Json:
    """Pydantic's titles repeat the names, and cost tokens in every request."""
    return {keyword: value for keyword, value in map_children(schema, without_titles).items() if keyword != "title"}


def normalise(schema: Json) -> Json:
    """The same schema in draft 2020-12. What is simply wrong is left for the check to name."""
    if schema.keys() <= _ALWAYS_ALIKE and schema.get("type") in _PLAIN_TYPES and None not in schema.values():
        return dict(schema)
    schema = {_SNAKE_CASE.get(keyword, keyword): value for keyword, value in _without_blanks(schema).items()}
    _lift_required(schema)
    schema = map_children(schema, normalise)
    _normalise_type(schema)
    _normalise_bounds(schema)
    _normalise_gemini(schema)
    _normalise_references(schema)
    if isinstance(schema.get("pattern"), str):
        schema["pattern"] = _with_plain_hyphens(schema["pattern"])
    if isinstance(patterns := schema.get("patternProperties"), dict):
        schema["patternProperties"] = {_with_plain_hyphens(key): it for key, it in patterns.items()}
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        if "additionalItems" in schema:
            schema["items"] = schema.pop("additionalItems")
    if isinstance(schema.get("dependencies"), dict):
        for name, needs in schema.pop("dependencies").items():
            keyword = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
            schema[keyword] = {**schema.get(keyword, {}), name: needs}
    return allow_null(schema) if schema.pop("nullable", None) is True else schema


def _without_blanks(schema: Json) -> Json:
    """Drops the nulls that a table such as Parquet fills in for each keyword and property that only other rows have."""
    values = ("default", "const") if "null" in str(schema.get("type", "null")) else ("default",)
    kept = {key: it for key, it in schema.items() if key != "$schema" and (it is not None or key in values)}
    properties = kept.get("properties")
    return kept | {"properties": without_nulls(properties)} if isinstance(properties, dict) else kept


def _with_plain_hyphens(pattern: str) -> str:
    r"""`[\w-.]` becomes `[\w\-.]`. JavaScript reads the first as the second, and Python as a broken range."""

    def in_brackets(token: re.Match[str]) -> str:
        return re.sub(_HYPHEN_BY_A_CLASS, lambda it: it[1] or rf"{it[2] or ''}\-", token[0])

    return re.sub(r"\\.|\[(?:\\.|[^\]\\])*\]?", in_brackets, pattern)


def allow_null(schema: Json) -> Json:
    """The schema, changed to take null too."""
    kinds = schema.get("type")
    if schema.keys() & {"$ref", "allOf", "oneOf", "const"} or ("anyOf" in schema and kinds):
        return {"anyOf": [schema, {"type": "null"}]}
    schema = dict(schema)
    for keyword, null in (("type", "null"), ("enum", None), ("anyOf", {"type": "null"})):
        if keyword in schema:
            options = schema[keyword] if isinstance(schema[keyword], list) else [schema[keyword]]
            if null not in options:
                schema[keyword] = [*options, null]
    return schema


def _lift_required(schema: Json) -> None:
    """Turns draft 3's `required: true` on a parameter into an entry in its object's list."""
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    properties, required = schema.get("properties"), schema.get("required", [])
    if isinstance(properties, dict) and isinstance(required, list):
        marked = [name for name, it in properties.items() if isinstance(it, dict) and it.get("required") is True]
        if marked:
            schema["required"] = required + [name for name in marked if name not in required]


def _normalise_type(schema: Json) -> None:
    def spell(kind: Any) -> Any:
        return TYPE_NAMES.get(kind.lower(), kind.lower()) if isinstance(kind, str) else kind

    if "type" in schema:
        kinds = schema["type"]
        schema["type"] = [spell(kind) for kind in kinds] if isinstance(kinds, list) else spell(kinds)
        if schema["type"] in ("any", "type_unspecified"):
            del schema["type"]


def _normalise_gemini(schema: Json) -> None:
    """Gives Gemini's references their `$`, and turns the strings in a numeric enum back into numbers."""
    if isinstance(schema.get("defs"), dict) and "$defs" not in schema:
        schema["$defs"] = schema.pop("defs")
    for keyword in ("ref", "$ref"):
        if isinstance(ref := schema.get(keyword), str) and ref.startswith("#/defs/"):
            del schema[keyword]
            schema["$ref"] = ref.replace("#/", "#/$", 1)
    if schema.get("type") in ("integer", "number", "boolean") and isinstance(schema.get("enum"), list):
        schema["enum"] = [json.loads(it) if re.fullmatch(_SCALAR, as_text(it)) else it for it in schema["enum"]]


def _normalise_references(schema: Json) -> None:
    """Turns draft 7's `$id` labels into anchors, and renames the steps of a pointer as we rename their keywords."""
    if isinstance(label := schema.get("$id"), str) and label.partition("#")[2]:
        base, _, fragment = schema.pop("$id").partition("#")
        if re.fullmatch(r"[A-Za-z_][\w.:-]*", fragment):
            schema |= {"$anchor": fragment.replace(":", "_"), **({"$id": base} if base else {})}
    if isinstance(reference := schema.get("$ref"), str) and "#" in reference:
        base, _, fragment = reference.partition("#")
        is_pointer = fragment.startswith("/")
        fragment = re.sub(_STEP, _renamed_step, fragment) if is_pointer else fragment.replace(":", "_")
        schema["$ref"] = f"{base}#{fragment}"


def _renamed_step(step: re.Match[str]) -> str:
    _, keyword, *rest = step[0].split("/")
    renamed = {"items": "prefixItems", "dependencies": "dependentSchemas"} if rest else {"additionalItems": "items"}
    return "/".join(["", renamed.get(keyword, keyword), *rest])


def _normalise_bounds(schema: Json) -> None:
    """Reads draft 4's `exclusiveMinimum: true`, and Gemini's counts in strings."""
    for exclusive, inclusive in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and inclusive in schema:
            schema[exclusive] = schema.pop(inclusive)
    for keyword in _COUNTS:
        if isinstance(schema.get(keyword), str) and schema[keyword].isdecimal():
            schema[keyword] = int(schema[keyword])


# References. `referencing` resolves each one once.


Targets = dict[int, list[Any]]  # For the `id` of each schema with references, what they lead to.
REFERENCES = ("$ref", "$dynamicRef")


def resolve_all(schema: Json, check: Callable[[Json], None]) -> Targets:
    """Finds what each reference leads to, or raises. `check` is given each target that lies outside `$defs`."""
    import referencing
    import referencing.exceptions
    from referencing.jsonschema import DRAFT202012

    root, targets = DRAFT202012.create_resource(schema), Targets()
    pending, seen = [(root, referencing.Registry[Any]().resolver_with_root(root))], {id(schema)}
    while pending:
        resource, resolver = pending.pop()
        found = [(child, resolver.in_subresource(child)) for child in resource.subresources()]
        for keyword in REFERENCES:
            if isinstance(resource.contents, dict) and (ref := resource.contents.get(keyword)) is not None:
                try:
                    target = resolver.lookup(ref)
                except referencing.exceptions.Unresolvable:
                    raise SchemaError(f"{keyword} {ref!r} is not in the schema, and none is ever fetched") from None
                if not ref.startswith(("#/$defs/", "#/definitions/")) or ref.count("/") > 2:
                    check(target.contents)
                targets.setdefault(id(resource.contents), []).append(target.contents)
                found.append((DRAFT202012.create_resource(target.contents), target.resolver))
        for child, scope in found:
            if id(child.contents) not in seen:
                seen.add(id(child.contents))
                pending.append((child, scope))
    return targets


def in_place(schema: Json, targets: Targets) -> list[Json]:
    """The schemas that `schema` applies to the same value as itself."""
    found = [*targets.get(id(schema), ()), schema.get("then"), schema.get("else")]
    found += [child for keyword in ("allOf", "anyOf", "oneOf") for child in schema.get(keyword, ())]
    found += schema.get("dependentSchemas", {}).values()
    return [child for child in found if isinstance(child, dict)]


def applied(schemas: Iterable[Any], targets: Targets) -> list[Json]:
    """Those schemas, and all that they apply to the same value through `$ref`, `anyOf` and the like."""
    found = [it for it in schemas if isinstance(it, dict)]
    for node in found:
        found += [child for child in in_place(node, targets) if all(child is not known for known in found)]
    return found


def rivals_in(union: Json, targets: Targets) -> list[Json]:
    """The `properties` of each object that is a branch of this schema's union."""
    branches = applied([*union.get("anyOf", ()), *union.get("oneOf", ())], targets)
    return [it["properties"] for it in branches if "properties" in it]


def is_recursive(schema: Json, targets: Targets) -> bool:
    def referred(node: Json) -> list[Json]:
        return [it for each in walk(node) for it in targets.get(id(each), ()) if isinstance(it, dict)]

    return has_cycle([schema], referred)


def has_cycle(starts: Iterable[Json], following: Callable[[Json], list[Json]]) -> bool:
    """Whether `following` leads from any of the starts round in a circle."""
    finished: set[int] = set()

    def visit(node: Json, path: frozenset[int]) -> bool:
        next_nodes = () if id(node) in finished else following(node)
        if id(node) in path or any(visit(it, path | {id(node)}) for it in next_nodes):
            return True
        finished.add(id(node))
        return False

    return any(visit(node, frozenset()) for node in starts)
