"""`repair_json`: the same repairs and coercions, for JSON that is no tool call."""

from dataclasses import dataclass
from typing import Any

from ..model.errors import RepairError, UsageError
from ..model.faults import TOO_DEEP, TOO_SLOW, too_long
from ..model.public import public
from ..model.values import Json, Limits, Repair
from ..repair.document import Decoded, decode_among_prose, decode_object
from ..repair.guess import GUESSED, guess
from ..repair.strict import NOT_STRICT
from .coerce import Coercion
from .explain import in_full, schema_fault
from .validate import Validator, compile_schema


@public
@dataclass(frozen=True)
class Repaired:
    """What `repair_json` read, and what it changed on the way."""

    value: Any
    repairs: tuple[Repair, ...] = ()


def repair_json(text: str, schema: Json | None = None, *, limits: Limits = Limits(), guess: bool = False) -> Repaired:
    """Read damaged JSON exactly, or raise `RepairError`. With a schema, the value is coerced and must fit it.

    With `guess`, text that is whole but has no certain reading gets json-repair's.
    """
    if not isinstance(text, str):
        raise UsageError(f"repair_json takes a str, not {type(text).__name__}")
    validator = None if schema is None else compile_schema(schema, "repair_json")
    if len(text) > limits.input_chars:
        raise RepairError("too_large", too_long(limits.input_chars).message, limits.input_chars)
    try:
        return _fitted(_read(text, validator, limits.depth, guess), validator, text, limits.depth)
    except (RecursionError, TimeoutError) as error:
        fault = TOO_SLOW if isinstance(error, TimeoutError) else TOO_DEEP
        raise RepairError(fault.reason, fault.message) from None


def _read(text: str, validator: Validator | None, depth: int, may_guess: bool) -> Decoded:
    try:
        decoded = decode_among_prose(text, depth)
    except RepairError as error:
        if not may_guess or (value := guess(text, error.reason, depth)) is NOT_STRICT:
            raise
        return Decoded([value], (GUESSED,))
    is_encoded = isinstance(decoded.only(), str) and (validator is None or validator.errors(decoded.only()))
    return decode_object(text, depth) if is_encoded else decoded


def _fitted(decoded: Decoded, validator: Validator | None, text: str, depth: int) -> Repaired:
    if validator is None:
        return Repaired(decoded.only(), decoded.repairs)
    coercion = Coercion(validator, decoded.only(), text, depth)
    if errors := coercion.run():
        raise RepairError("schema", in_full(schema_fault(errors, coercion.dropped, [], ())))
    return Repaired(coercion.value, (*decoded.repairs, *coercion.repairs))
