r"""Our own walk over a value, and our own checks for some keywords of JSON Schema. jsonschema checks all the others.

Each check is here for one of two reasons. jsonschema's differs from the standard, as on `multipleOf` and on what a
pattern's `\d` matches. Or it takes more than linear time, as on `uniqueItems` and recursive unions. They have
jsonschema's signature, and their messages are never shown: `explain.py` words each error from its fields.
"""

from __future__ import annotations

import collections
import contextvars
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import jsonschema
import referencing
from jsonschema import ValidationError

from ..model.jsondata import as_text, fingerprint, shorten
from ..model.values import Json, SchemaError
from ..tools.schema import Targets, applied, rivals_in, walk
from .branches import RIVALS_NULL, ValuePath, is_wrong_tag
from .fast import Places

Errors = Iterator[ValidationError]
_ErrorList = list[ValidationError]
_BASE = jsonschema.Draft202012Validator
_UNSET = ValidationError("").schema
_TYPE_OF = {dict: "object", list: "array", str: "string", int: "integer", float: "number", bool: "boolean"}
_MOST_FAILED_VISITS = 4


@dataclasses.dataclass
class Validation:
    """What one validation has found so far, for each reference and each object or array that it was applied to."""

    targets: Targets
    is_static: bool  # Each reference has one target, wherever it is reached from.
    remembers: bool
    is_pydantics: bool
    valid: set[tuple[int, int]] = dataclasses.field(default_factory=set)
    failed: dict[tuple[int, int], int] = dataclasses.field(default_factory=lambda: collections.defaultdict(int))


_CHECK: contextvars.ContextVar[Validation] = contextvars.ContextVar("check")


def errors_in(validator: Any, value: Any, check: Validation, places: Places | None) -> list[ValidationError]:
    token = _CHECK.set(check)
    try:
        found = _walk(validator, value, validator.schema, (), (), places)
        # A value is never let through because a place was misread. Older versions give the key "0" as a number.
        return found if found or places is None else _walk(validator, value, validator.schema, (), ())
    finally:
        _CHECK.reset(token)


def _walk(validator: Any, value: Any, schema: Any, path: ValuePath, rules: ValuePath, places: Any = None) -> _ErrorList:
    """Gives what jsonschema's `descend` gives. `rules` is the schema's path, and `places` the only members to enter.

    jsonschema builds a new validator for each member, which is most of its time. Only a scoped reference needs that.
    """
    check, errors = _CHECK.get(), []
    if not (check.is_static and isinstance(schema, dict)):
        return [_placed(it, path, rules) for it in validator.descend(value, schema)]
    for keyword, rule in schema.items():
        if keyword not in _CHECKS or (keyword == "type" and rule == _TYPE_OF.get(type(value))):
            continue
        own = rules if keyword in ("if", "$ref") else (*rules, keyword)
        if keyword == "properties" and type(value) is dict:
            for key in rule:
                if (places is None or key in places) and key in value:
                    errors += _walk(validator, value[key], rule[key], (*path, key), (*own, key), places and places[key])
        elif keyword == "items" and type(value) is list and rule and "prefixItems" not in schema:
            for index in range(len(value)) if places is None else filter(places.__contains__, range(len(value))):
                errors += _walk(validator, value[index], rule, (*path, index), own, places and places[index])
        elif keyword == "$ref" and not check.remembers:
            errors += _walk(validator, value, check.targets[id(schema)][0], path, own, places)
        else:
            for error in _CHECKS[keyword](validator, rule, value, schema) or ():
                if error.schema is _UNSET:
                    error.validator, error.validator_value, error.schema = keyword, rule, schema
                    error.instance = value if error.instance is _UNSET else error.instance
                errors.append(_placed(error, path, own))
    return errors


def _placed(error: ValidationError, path: ValuePath, schema_path: ValuePath) -> ValidationError:
    error.path.extendleft(reversed(path))
    error.schema_path.extendleft(reversed(schema_path))
    return error


def own_checks(is_pydantics: bool) -> dict[str, Callable[[Any, Any], bool]]:
    """Our tests of a rule and a value, for the fast validator."""
    return {"multipleOf": _is_multiple, "pattern": functools.partial(matches, is_unicode=is_pydantics)}


def _matches(pattern: str, text: str) -> bool:
    check = _CHECK.get(None)
    return matches(pattern, text, check is not None and check.is_pydantics)


def _fits(validator: Any, value: Any, schema: Any) -> bool:
    return next(validator.descend(value, schema), None) is None


def _is_multiple(step: float, value: Any) -> bool:
    # In binary floats, 19.99 is no multiple of 0.01.
    return type(value) not in (int, float) or not Fraction(str(value)) % Fraction(str(step))


def _multiple_of(validator: Any, step: float, value: Any, _: Json) -> Errors:
    if not _is_multiple(step, value):
        yield ValidationError("not a multiple")


def _unique_items(validator: Any, wanted: bool, value: Any, _: Json) -> Errors:
    if wanted and isinstance(value, list) and len(set(map(fingerprint, value))) < len(value):
        yield ValidationError("not unique")


def _pattern(validator: Any, pattern: str, value: Any, _: Json) -> Errors:
    if not _matches(pattern, value):
        yield ValidationError("no match")


def _pattern_properties(validator: Any, schemas: Json, value: Any, _: Json) -> Errors:
    for pattern, schema in schemas.items() if isinstance(value, dict) else ():
        for name in (name for name in value if _matches(pattern, name)):
            yield from validator.descend(value[name], schema, path=name, schema_path=pattern)


def extra_names(value: Json, schema: Json) -> list[str]:
    known, patterns = schema.get("properties", {}), schema.get("patternProperties", {})
    return [name for name in value if name not in known and not any(_matches(it, name) for it in patterns)]


def _additional_properties(validator: Any, rule: Any, value: Any, schema: Json) -> Errors:
    extra = extra_names(value, schema) if isinstance(value, dict) and rule is not True else []
    if extra and rule is False:
        yield ValidationError("other keys")
    for name in extra if rule is not False else ():
        yield from validator.descend(value[name], rule, path=name)


def _evaluated(validator: Any, value: Json, schema: Any, is_inner: bool = True) -> set[str]:
    """The keys that the schema and those that it applies have looked at, for `unevaluatedProperties`."""
    if not isinstance(schema, dict):
        return set()
    if "additionalProperties" in schema or (is_inner and "unevaluatedProperties" in schema):
        return set(value)
    used = [*_CHECK.get().targets.get(id(schema), ()), *schema.get("allOf", ())]
    used += [it for keyword in ("anyOf", "oneOf") for it in schema.get(keyword, ()) if _fits(validator, value, it)]
    used += [it for name, it in schema.get("dependentSchemas", {}).items() if name in value]
    if "if" in schema:
        used += [schema["if"], schema.get("then")] if _fits(validator, value, schema["if"]) else [schema.get("else")]
    own = value.keys() - extra_names(value, schema)
    return own.union(*(_evaluated(validator, value, it) for it in used))


def _unevaluated_properties(validator: Any, rule: Any, value: Any, schema: Json) -> Errors:
    evaluated = _evaluated(validator, value, schema, is_inner=False) if isinstance(value, dict) else None
    for name in () if evaluated is None else (name for name in value if name not in evaluated):
        if rule is False:
            yield ValidationError("another key", path=[name], instance=value[name])
        else:
            yield from validator.descend(value[name], rule, path=name)


def _reference(validator: Any, ref: str, value: Any, schema: Json) -> Errors:
    """Follows a `$ref`, and remembers the outcome, since each branch of a recursive union enters the value again."""
    check, key = _CHECK.get(), (id(schema), id(value))
    remembers = check.remembers and isinstance(value, (dict, list))
    if remembers and check.failed[key] >= _MOST_FAILED_VISITS:
        yield ValidationError("failed before")
    elif not (remembers and key in check.valid):
        if check.is_static:
            errors = _walk(validator, value, check.targets[id(schema)][0], (), ())
        else:
            errors = list(_BASE.VALIDATORS["$ref"](validator, ref, value, schema))
        if remembers and errors:
            check.failed[key] += 1
        elif remembers:
            check.valid.add(key)
        yield from errors


def _branch_errors(validator: Any, value: Any, branch: Any, place: int, union: Json) -> list[ValidationError]:
    """The errors of one branch of a union.

    One whose tag is wrong, such as `"op": "and"`, is not entered any further.
    """
    check = _CHECK.get()
    targets = check.targets.get(id(branch), ())
    for schema in (branch, *targets) if isinstance(value, dict) else ():
        members = schema.get("properties", {}) if isinstance(schema, dict) else {}
        tags = {name: it for name, it in members.items() if isinstance(it, dict) and it.keys() & {"const", "enum"}}
        if wrong := list(filter(is_wrong_tag, _walk(validator, value, {"properties": tags}, (), (place,)))):
            return wrong
        if check.is_pydantics and members and (name := _rivals_null(value, members, union)):
            return [ValidationError(RIVALS_NULL, path=[name], schema_path=[place])]
    return _walk(validator, value, branch, (), () if branch is False else (place,))


def _rivals_null(value: Json, own: Json, union: Json) -> str | None:
    """A key that is null here and belongs to another branch. A strict model writes such nulls for the class that it
    means.
    """
    foreign = [name for name, it in value.items() if it is None and name not in own]
    rivals = rivals_in(union, _CHECK.get().targets) if foreign else []
    return next((name for name in foreign if any(name in it for it in rivals)), None)


def _any_of(validator: Any, branches: list[Any], value: Any, union: Json) -> Errors:
    failures: list[ValidationError] = []
    for place, branch in enumerate(branches):
        if not (errors := _branch_errors(validator, value, branch, place, union)):
            return
        failures += errors
    yield ValidationError("fits none", context=failures)


def _one_of(validator: Any, branches: list[Any], value: Any, union: Json) -> Errors:
    """Checks `oneOf`. No `format` is checked, so two branches that have different ones may both fit."""
    each = [_branch_errors(validator, value, branch, place, union) for place, branch in enumerate(branches)]
    fitting = [branch for branch, errors in zip(branches, each, strict=True) if not errors]
    if not fitting:
        yield ValidationError("fits none", context=[error for errors in each for error in errors])
    elif len(fitting) > 1 and len(set(map(_formats_in, fitting))) < len(fitting):
        yield ValidationError("fits several")


def _formats_in(branch: Any) -> str:
    nodes = (node for it in applied([branch], _CHECK.get().targets) for node in walk(it))
    return str([node["format"] for node in nodes if "format" in node])


_KEYWORDS = {
    "multipleOf": _multiple_of,
    "uniqueItems": _unique_items,
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "unevaluatedProperties": _unevaluated_properties,
    "$ref": _reference,
    "anyOf": _any_of,
    "oneOf": _one_of,
}
# 5.0 fails here so that coercion sees it, and the function gets 5.
_TYPES = _BASE.TYPE_CHECKER.redefine("integer", lambda _, value: type(value) is int)
_OURS = jsonschema.validators.extend(_BASE, _KEYWORDS, type_checker=_TYPES)  # type: ignore[no-untyped-call]
_CHECKS = _OURS.VALIDATORS


# Without a registry of its own, jsonschema would fetch any $ref that it does not know.
validator_for = functools.partial(_OURS, registry=referencing.Registry())


# A schema's patterns, which are JavaScript's, on the `regex` package and under a time limit.


_SECONDS, _SECONDS_PER_CHAR = 0.5, 1e-6
_WORD = "A-Za-z0-9_"
# What each escape stands for inside brackets.
_CLASSES = {
    "d": "0-9",
    "D": r"\x00-/:-\U0010ffff",
    "w": _WORD,
    "W": r"\x00-/:-@\[-\^`{-\U0010ffff",
    "s": r"\t-\r\p{Zs}\u2028\u2029\ufeff",
}
_OUTSIDE_BRACKETS = {
    "$": r"\Z",
    ".": r"[^\n\r\u2028\u2029]",
    "[^]": r"[\s\S]",
    "[]": "(?!)",
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
    r"\S": f"[^{_CLASSES['s']}]",
    **{f"\\{letter}": f"[{members}]" for letter, members in _CLASSES.items()},
}
# One escape of JavaScript's: \cA, \u{1F600}, \k<name> or \d
_ESCAPE = r"\\(?:c[A-Za-z]|u\{[0-9a-fA-F]+\}|k<\w+>|.)"


def _escape(text: str) -> str:
    if len(text) == 2:
        return _CLASSES.get(text[1], text)
    if text[1] == "k":
        return rf"\g{text[2:]}"
    return f"\\U{ord(text[2]) % 32 if text[1] == 'c' else int(text[3:-1], 16):08x}"


@functools.lru_cache(maxsize=1024)
def compile_pattern(pattern: str, is_unicode: bool = False) -> Any:
    r"""Translates a JavaScript pattern for the `regex` package, in which `$`, `.`, `\d` and `\w` mean other things.

    With `is_unicode` it is pydantic's, whose `\w` and `\d` take the letters and digits of every script.
    """
    import regex

    # Inline flags are not JavaScript's, so the author meant Python's `$` and `.` by them.
    kept = ("$", ".") if re.search(r"\(\?[a-z]*[ms]", pattern) else ()

    def translate(token: re.Match[str]) -> str:
        if is_unicode and token[0] != "$":
            return token[0]
        if token[0] in _OUTSIDE_BRACKETS:
            return token[0] if token[0] in kept else _OUTSIDE_BRACKETS[token[0]]
        return re.sub(_ESCAPE, lambda it: _escape(it[0]), token[0], flags=re.DOTALL)

    try:
        return regex.compile(re.sub(rf"(?s){_ESCAPE}|\[(?:\\.|[^\]\\])*\]|[$.]", translate, pattern))
    except regex.error as error:
        raise SchemaError(f"the pattern {shorten(pattern, 80)!r} is no regular expression: {error}") from None


def matches(pattern: str, value: Any, is_unicode: bool) -> bool:
    """True for any value but a string. Raises `TimeoutError` where the pattern backtracks for too long."""
    seconds = _SECONDS + _SECONDS_PER_CHAR * len(as_text(value))
    return not isinstance(value, str) or compile_pattern(pattern, is_unicode).search(value, timeout=seconds) is not None
