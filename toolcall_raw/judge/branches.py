"""Looks inside a failed `anyOf` or `oneOf` for the branch that the model meant.

jsonschema gives the errors of all branches together. Coercion and the error reply both want only those of the branch
whose type and tag fit the value.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jsonschema import ValidationError

ValuePath = tuple[str | int, ...]
RIVALS_NULL = "a null under the key of another branch"


def branches(error: ValidationError) -> list[list[ValidationError]]:
    """The errors of each branch. Empty for any other keyword."""
    grouped: dict[object, list[ValidationError]] = {}
    for child in error.context or ():
        if child.relative_schema_path:  # A branch that is just `false` has none.
            grouped.setdefault(child.relative_schema_path[0], []).append(child)
    return list(grouped.values())


def is_wrong_kind(error: ValidationError) -> bool:
    """Whether the value itself, not some part of it, is of another kind than this branch takes."""
    if error.relative_path:
        return False
    if inner := branches(error):
        return all(any(map(is_wrong_kind, branch)) for branch in inner)
    return error.validator in ("type", "enum", "const")


def is_wrong_tag(error: ValidationError) -> bool:
    """Whether a member that tells the branches apart, such as `"kind": "circle"`, has another value."""
    single = error.validator == "const" or (error.validator == "enum" and len(error.validator_value) == 1)  # type: ignore[arg-type]
    return (single and len(error.relative_path) == 1) or error.message == RIVALS_NULL


def likely_branches(error: ValidationError) -> list[list[ValidationError]]:
    return [branch for branch in branches(error) if not any(is_wrong_kind(e) or is_wrong_tag(e) for e in branch)]


def expected_types(error: ValidationError) -> list[str]:
    kinds = error.validator_value
    return [kinds] if isinstance(kinds, str) else list(kinds)  # type: ignore[arg-type]
