"""`repair_json`: the same repairs and coercions, for JSON that is no tool call."""

from dataclasses import dataclass
from typing import Any

from ..model.errors import RepairError, UsageError
from ..model.faults import too_long
from ..model.public import public
from ..model.values import Json, Limits, Repair
from ..repair.document import decode, decode_object
from .coerce import Coercion
from .explain import in_full, schema_fault
from .validate import compile_schema


@public
@dataclass(frozen=True)
class Repaired:
    """What `repair_json` read, and what it changed on the way."""

    value: Any
    repairs: tuple[Repair, ...] = ()


def repair_json(text: str, schema: Json | None = None, *, limits: Limits = Limits()) -> Repaired:
    """Read damaged JSON exactly, or raise `RepairError`. With a schema, the value is coerced and must fit it."""
    if not isinstance(text, str):
        raise UsageError(f"repair_json takes a str, not {type(text).__name__}")
    validator = None if schema is None else compile_schema(schema, "repair_json")
    if len(text) > limits.input_chars:
        raise RepairError("too_large", too_long(limits.input_chars).message, limits.input_chars)
    decoded = decode(text, limits.depth)
    if isinstance(decoded.only(), str) and (validator is None or validator.errors(decoded.only())):
        decoded = decode_object(text, limits.depth)
    if validator is None:
        return Repaired(decoded.only(), decoded.repairs)
    coercion = Coercion(validator, decoded.only(), text, limits.depth)
    try:
        errors = coercion.run()
    except RecursionError:
        raise RepairError("too_large", "it is nested too deeply") from None
    if errors:
        raise RepairError("schema", in_full(schema_fault(errors, coercion.dropped, [], ())))
    return Repaired(coercion.value, (*decoded.repairs, *coercion.repairs))
