"""A schema's references, resolved once by `referencing`. None is ever fetched."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ..model.errors import SchemaError
from ..model.values import Json
from .schema import walk

Targets = dict[int, list[Any]]  # For the `id` of each schema with references, what they lead to.
REFERENCES = ("$ref", "$dynamicRef")


def resolve_all(schema: Json, check: Callable[[Json], None]) -> Targets:
    """`check` is given each target that may lie where a check of the whole did not look."""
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
    finished: set[int] = set()

    def visit(node: Json, path: frozenset[int]) -> bool:
        if id(node) in path or (
            id(node) not in finished and any(visit(it, path | {id(node)}) for it in following(node))
        ):
            return True
        finished.add(id(node))
        return False

    return any(visit(node, frozenset()) for node in starts)
