"""One compiled schema. jsonschema has the last word; jsonschema-rs, if installed, may only say yes sooner."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ..model.errors import SchemaError
from ..model.plain import fingerprint, shorten
from ..model.values import Json
from ..tools.schema import in_place, normalise, walk

if TYPE_CHECKING:
    from jsonschema import ValidationError

# The two validators disagree on these: on what `\w` matches, on decimal fractions, and on how references are scoped.
_NO_FAST_PATH = frozenset({"pattern", "patternProperties", "multipleOf", "$id", "$dynamicRef", "$recursiveRef"})
_TYPE_AND_NOTES = frozenset({"type", "description", "title", "default", "examples"})
_ALLOWS_OTHERS = ("additionalProperties", "unevaluatedProperties", "patternProperties")


class Validator:
    def __init__(self, schema: Json) -> None:
        self.schema = schema
        nodes = list(walk(schema))
        keywords = {keyword for node in nodes for keyword in node}
        fast = None if keywords & _NO_FAST_PATH else _fast_validator(schema)
        if fast is None:  # Building the fast one has checked the schema already.
            _check_schema(schema)
        self.accepts: Callable[[Any], bool] = fast or self._reference.is_valid  # A no is not final.
        if keywords & {"$ref", "$dynamicRef"}:
            _check_references(schema)
            _check_cycles(schema, nodes)
        top = _top_level(schema)
        self.declared = dict.fromkeys(name for node in top for name in node.get("properties", ()))
        allows_others = any(node.get(keyword, False) is not False for node in top for keyword in _ALLOWS_OTHERS)
        self.closed = bool(self.declared) and not allows_others
        self.declared.update(dict.fromkeys(name for node in top for name in node.get("required", ())))

    @functools.cached_property
    def _reference(self) -> Any:
        import referencing

        # Without a registry of its own, jsonschema would fetch any $ref that it does not know.
        return _validator_class()(self.schema, registry=referencing.Registry())

    def errors(self, value: Any) -> list[ValidationError]:
        return list(self._reference.iter_errors(value))

    def undeclared(self, args: Json) -> list[str]:
        return [name for name in args if name not in self.declared] if self.closed else []


def compile_schema(schema: Any, owner: str) -> Validator:
    """Check and compile `schema`. Equal schemas share one validator, since many apps build a toolbox per request."""
    try:
        if not isinstance(schema, dict):
            raise SchemaError("it must be a dict")
        return _compile(json.dumps(schema, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise SchemaError(f"the schema of {owner} is broken: {error}") from error
    except RecursionError:
        raise SchemaError(f"the schema of {owner} is nested too deeply") from None


@functools.lru_cache(maxsize=2048)
def _compile(source: str) -> Validator:
    return Validator(normalise(json.loads(source)))


@functools.cache
def _fast_module() -> Any:
    try:
        import jsonschema_rs
    except ImportError:
        return None
    return jsonschema_rs


def _fast_validator(schema: Json) -> Callable[[Any], bool] | None:
    if not (module := _fast_module()):
        return None
    try:
        return module.Draft202012Validator(schema, validate_formats=False, offline=True).is_valid  # type: ignore[no-any-return]
    except Exception:  # jsonschema decides whether the schema is at fault.
        return None


def _check_schema(schema: Json) -> None:
    import jsonschema

    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        place = "/".join(map(str, error.absolute_path)) or "the root"
        raise SchemaError(f"at {place}: {shorten(error.message, 200)}") from None


def _check_references(schema: Json) -> None:
    import referencing
    import referencing.exceptions
    from referencing.jsonschema import DRAFT202012

    root = DRAFT202012.create_resource(schema)
    pending = [(root, referencing.Registry[Any]().resolver_with_root(root))]
    seen = {id(schema)}
    while pending:
        resource, resolver = pending.pop()
        found = [(child, resolver.in_subresource(child)) for child in resource.subresources()]
        for keyword in ("$ref", "$dynamicRef"):
            if isinstance(resource.contents, dict) and keyword in resource.contents:
                ref = resource.contents[keyword]
                try:
                    target = resolver.lookup(ref)
                except referencing.exceptions.Unresolvable:
                    raise SchemaError(f"{keyword} {ref!r} is not in the schema, and none is ever fetched") from None
                if not ref.startswith(("#/$defs/", "#/definitions/")) or ref.count("/") > 2:
                    _check_schema(target.contents)  # It may lie where the first check did not look.
                found.append((DRAFT202012.create_resource(target.contents), target.resolver))
        for child, scope in found:
            if id(child.contents) not in seen:
                seen.add(id(child.contents))
                pending.append((child, scope))


def _check_cycles(root: Json, nodes: list[Json]) -> None:
    """A schema that applies itself to the same value would never finish."""
    finished: set[int] = set()

    def visit(node: Json, path: frozenset[int]) -> None:
        if id(node) in path:
            raise SchemaError("a $ref leads back to itself without describing any part of the value")
        if id(node) not in finished:
            for child in in_place(root, node):
                visit(child, path | {id(node)})
            finished.add(id(node))

    for node in nodes:
        visit(node, frozenset())


def _top_level(root: Json) -> list[Json]:
    found = [root]
    for node in found:
        found += [child for child in in_place(root, node) if all(child is not known for known in found)]
    return found


def _is_type_only(schema: Any) -> bool:
    return isinstance(schema, dict) and isinstance(schema.get("type"), str) and schema.keys() <= _TYPE_AND_NOTES


@functools.cache
def _validator_class() -> Any:
    from fractions import Fraction

    import jsonschema

    def multiple_of(validator: Any, step: float, value: Any, _: Json) -> Iterator[ValidationError]:
        # In binary floats, 19.99 is no multiple of 0.01.
        if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
            yield jsonschema.ValidationError("not a multiple")

    def unique_items(validator: Any, wanted: bool, value: Any, _: Json) -> Iterator[ValidationError]:
        # jsonschema's own takes quadratic time on objects.
        if wanted and isinstance(value, list) and len(set(map(fingerprint, value))) < len(value):
            yield jsonschema.ValidationError("not unique")

    def properties(validator: Any, declared: Json, value: Any, _: Json) -> Iterator[ValidationError]:
        # jsonschema builds a validator for each member that it enters, and most ask for nothing but a type.
        for name, schema in declared.items() if isinstance(value, dict) else ():
            if name in value and not (_is_type_only(schema) and validator.is_type(value[name], schema["type"])):
                yield from validator.descend(value[name], schema, path=name, schema_path=name)

    base = jsonschema.Draft202012Validator
    # 5.0 fails here so that coercion sees it, and the function gets 5.
    types = base.TYPE_CHECKER.redefine("integer", lambda _, value: type(value) is int)
    keywords = {"multipleOf": multiple_of, "uniqueItems": unique_items, "properties": properties}
    return jsonschema.validators.extend(base, keywords, type_checker=types)  # type: ignore[no-untyped-call]
