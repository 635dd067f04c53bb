"""Changes a value to fit its schema where nothing is lost: "5" becomes 5 for an integer, and a null for an optional key
goes.

The validator's errors drive it. Each error names a place and what was expected there, so a value that fits is never
touched, and `$ref` and `anyOf` need no second walker.
"""

from __future__ import annotations

import functools
import itertools
import math
import re
import typing
from collections.abc import Iterator
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from ..model.jsondata import as_dict, copied, fingerprint, shorten, to_json
from ..model.values import Repair, RepairError
from ..repair.document import decode
from ..repair.escapes import has_unmeant_escape
from ..repair.literal import CONSTANTS, GROUPED_NUMBER
from ..repair.strict import LONGEST_NUMBER, decode_strict, to_float
from ..tools.schema import json_type_of
from .branches import RIVALS_NULL, ValuePath, branches, expected_types, likely_branches
from .explain import show_path
from .validate import Validator

if TYPE_CHECKING:
    from jsonschema import ValidationError

# A number as JSON writes it.
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
# A number as a model may write it: +1, 1_000, .5 or 1.
_WRITTEN_NUMBER = re.compile(
    r"[-+]?(?:[0-9]+(?:_[0-9]+)*(?:\.(?:[0-9]+(?:_[0-9]+)*)?)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,9})?"
)
_DROP: Any = object()
_ROUNDS = 6  # JSON text inside JSON text needs one more each time.


class _Edit(NamedTuple):
    path: ValuePath
    value: Any
    code: str


class Coercion:
    """Changes `value` in place, so it must be our own copy. `source` is the text that it was read from."""

    def __init__(self, validator: Validator, value: Any, source: str, depth: int, clamp: bool = False) -> None:
        self.value = value
        self.repairs: list[Repair] = []
        self.dropped: set[ValuePath] = set()
        self.has_weighed_digits = False  # The outcome may be another if a number is spelt in another way.
        self._validator = validator
        self._source = source
        self._depth = depth
        self._clamp = clamp

    def run(self, untyped: frozenset[str] = frozenset()) -> list[ValidationError]:
        """Coerce, and return the errors that remain. Typing an `untyped` parameter is no repair."""
        if untyped:
            self._type_raw_text(untyped)
        errors = self._validator.errors(self.value)
        for _ in range(_ROUNDS):
            edits = {edit.path: edit for error in errors for edit in self._edits(error)}
            if not edits:
                break
            for edit in edits.values():
                is_raw = len(edit.path) == 1 and edit.path[0] in untyped
                is_quoted = is_raw and str(self.value[edit.path[0]]).lstrip().startswith('"')
                self._apply(edit, silent=is_raw and not is_quoted and edit.code in ("coerced", "whole_float"))
            errors = self._validator.errors(self.value)
        return errors

    def _type_raw_text(self, untyped: frozenset[str]) -> None:
        """Reads `null`, `None` and a JSON list in raw text as themselves, where the schema provides for them."""
        texts = {name: self.value.get(name) for name in untyped if name in self._validator.declared}
        lists = {name: it for name, it in texts.items() if isinstance(it, str) and it.lstrip().startswith("[")}
        meant: dict[str, Any] = {name: None for name, text in texts.items() if text in ("null", "None")}
        for name in self._rejected(dict.fromkeys(lists, True)):  # One that takes any value provides for none.
            if isinstance(value := decode_strict(lists[name], self._depth - 1), list):
                meant[name] = value
        rejected = self._rejected(meant)
        self.value.update({name: value for name, value in meant.items() if name not in rejected})

    def _rejected(self, values: dict[str, Any]) -> set[str]:
        """The names of those values that the schema would not take."""
        errors = self._validator.errors(self.value | values) if values else []
        return {str(error.path[0]) for error in errors if error.path} & values.keys()

    def _apply(self, edit: _Edit, silent: bool) -> None:
        holder = [self.value]
        parent: Any = holder
        *steps, last = (0, *edit.path)
        for step in steps:
            parent = parent[step]
        if edit.value is _DROP:
            del parent[last]
            self.dropped.add(edit.path)
            change = "dropped null"
        else:
            change = f"{shorten(to_json(parent[last]), 40)} -> {shorten(to_json(edit.value), 40)}"
            parent[last] = edit.value
        self.value = holder[0]
        if not silent:
            self.repairs.append(Repair(edit.code, f"{show_path(edit.path)}: {change}"))

    def _edits(self, error: ValidationError) -> list[_Edit]:
        """The changes that would mend one error. There are none if any would be a guess."""
        path, value = tuple(error.absolute_path), error.instance
        schema_path = error.absolute_schema_path
        if "propertyNames" in schema_path:
            return []
        if value is None and path and ("properties", path[-1]) in itertools.pairwise(schema_path):
            others = getattr(error.parent, "context", ())
            if not any(it.message == RIVALS_NULL and it.path == error.path for it in others):
                return [_Edit(path, _DROP, "null_dropped")]  # If it was required, the next round says so.
            # Only this key tells the union's branch, so it stays, with the value that leaving it out would give.
            default = as_dict(error.schema).get("default")
            return [] if default is None else [_Edit(path, copied(default), "null_dropped")]
        if error.context:
            return self._edits_for_branches(error)
        if error.validator in ("type", "enum", "const"):
            fitting = [reading for reading in self._readings(value, len(path)) if _fits(reading, error)]
            code = "whole_float" if type(value) is float and fitting and type(fitting[0]) is int else "coerced"
            return [_Edit(path, reading, code) for reading in fitting[:1]]
        if self._clamp and (bound := _nearest_allowed(error)) is not None:
            return [_Edit(path, bound, "clamped")]
        return []

    def _edits_for_branches(self, error: ValidationError) -> list[_Edit]:
        """The changes for a union, if all of its branches that could be meant agree on them."""
        edits = {id(child): self._edits(child) for child in error.context or ()}
        mendable = [branch for branch in branches(error) if all(edits[id(child)] for child in branch)]
        candidates = mendable or likely_branches(error)
        plans = [[edit for child in branch for edit in edits[id(child)]] for branch in candidates]
        if isinstance(error.instance, float):  # 5.0 is 5 before it is "5.0".
            plans = [plan for plan in plans if plan and type(plan[0].value) is int] or plans
        distinct = {frozenset((edit.path, fingerprint(edit.value)) for edit in plan) for plan in plans}
        return plans[0] if len(distinct) == 1 else []

    def _readings(self, value: Any, level: int) -> Iterator[Any]:
        """Other values that say exactly the same, the closest first."""
        self.has_weighed_digits |= type(value) in (int, float)
        if type(value) is str:
            yield from _read_text(value.strip(), self._depth - level)
        elif type(value) is int and value not in self._grouped:
            yield str(value)
        elif type(value) is float:
            # The float may have lost digits, and 1.10 is not "1.1", so go by what was written.
            spellings = self._spellings.get(value, {repr(value)})
            exact = {Decimal(spelling) for spelling in spellings}
            if len(exact) == 1 and (number := exact.pop()) == number.to_integral_value():
                yield int(number)
            if spellings == {repr(value)}:
                yield repr(value)

    @functools.cached_property
    def _grouped(self) -> set[int]:
        """The integers that were written like `77_310`, which as text is not "77310"."""
        return set(map(int, GROUPED_NUMBER.findall(self._source))) if "_" in self._source else set()

    @functools.cached_property
    def _spellings(self) -> dict[float, set[str]]:
        """For each float, the ways in which the source spells it."""
        found: dict[float, set[str]] = {}
        for match in _WRITTEN_NUMBER.finditer(self._source):
            if not match[0].lstrip("+-").replace("_", "").isdigit():
                found.setdefault(float(match[0]), set()).add(match[0])
        return found


def _read_text(text: str, depth: int) -> Iterator[Any]:
    """Yields what a string may stand for: "5" gives 5, "true" gives True, and "[1]" a list."""
    if text.startswith('"') and isinstance(inner := decode_strict(text, depth), str) and not has_unmeant_escape(text):
        yield inner  # It was encoded twice.
        text = inner.strip()
    if text in CONSTANTS:
        yield CONSTANTS[text]
    elif len(text) <= LONGEST_NUMBER and (number := _NUMBER.fullmatch(text)):
        if not number.lastindex:
            yield int(text)
            return
        try:
            yield to_float(text)
        except ValueError:
            return
        if (exact := Decimal(text)) == exact.to_integral_value():
            yield int(exact)
    elif text.startswith(("[", "{", "(")):
        try:
            decoded = decode(text, depth)
        except RepairError:
            return
        if len(decoded.values) == 1 and all(repair.code != "trailing_text" for repair in decoded.repairs):
            yield decoded.values[0]


def _fits(value: Any, error: ValidationError) -> bool:
    if error.validator == "type":
        kind, wanted = json_type_of(value), expected_types(error)
        return kind in wanted or (kind == "integer" and "number" in wanted)
    options: Any = error.validator_value if error.validator == "enum" else [error.validator_value]
    return any(type(option) is type(value) and fingerprint(option) == fingerprint(value) for option in options)


def _nearest_allowed(error: ValidationError) -> float | None:
    """The bound to clamp a number to, or None if the error is about no bound."""
    bound = typing.cast(float, error.validator_value)
    whole = isinstance(error.schema, dict) and "integer" in error.schema.get("type", ())
    if error.validator == "maximum":
        return math.floor(bound) if whole else bound
    if error.validator == "minimum":
        return math.ceil(bound) if whole else bound
    if whole and error.validator == "exclusiveMaximum":
        return math.ceil(bound) - 1
    if whole and error.validator == "exclusiveMinimum":
        return math.floor(bound) + 1
    return None
