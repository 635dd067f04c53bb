"""`loads` and `repair_json`: the same repairs and coercions, for JSON that is no tool call."""

import contextlib
import functools
import json
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from ..model.errors import RepairError, UsageError
from ..model.faults import TOO_DEEP, TOO_SLOW, too_long
from ..model.plain import copied, encodable
from ..model.public import public
from ..model.values import Json, Limits, Repair
from ..repair.document import Decoded, decode_object
from ..repair.guess import GUESSED, guess
from ..repair.strict import NOT_STRICT, decode_strict
from ..repair.unmeant import has_unmeant_escape
from ..tools.decorator import needing_pydantic
from .coerce import Coercion, has_whole_float
from .explain import excerpt, in_full, schema_fault
from .validate import Validator, compile_schema

_T = TypeVar("_T")
_Text = str | bytes | bytearray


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
    return Repaired(*_read(text, None if schema is None else compile_schema(schema, "repair_json"), limits, guess))


@overload
def loads(text: _Text, into: type[_T], *, limits: Limits = ..., guess: bool = ...) -> _T: ...
@overload
def loads(text: _Text, into: Any = None, *, limits: Limits = ..., guess: bool = ...) -> Any: ...
def loads(text: _Text, into: Any = None, *, limits: Limits = Limits(), guess: bool = False) -> Any:
    """The JSON value in a model's answer. `into` is a JSON Schema, or a type such as `list[Invoice]`.

    The `message` of its `RepairError` is written for the model, to be sent back as it is.
    """
    if not isinstance(text, str):
        text = _decoded(text)
    try:
        if into is None or isinstance(into, dict):
            return _read(text, None if into is None else compile_schema(into, "loads"), limits, guess)[0]
        return _read_into(text, into, limits, guess)
    except RepairError as error:
        cause = error.message + "." * (not error.message.endswith("."))
        wrote = f"You wrote: {excerpt(text, error.position)}\n" if error.reason != "schema" and text.strip() else ""
        message = f"Your JSON could not be used: {cause}\n{wrote}Send the whole JSON again, corrected."
        raise RepairError(error.reason, encodable(message), error.position) from error.__cause__


def _decoded(data: object) -> str:
    if not isinstance(data, (bytes, bytearray)):
        raise UsageError(f"loads takes a str or bytes, not {type(data).__name__}")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise RepairError("malformed", f"it is not {error.encoding} text: {error.reason}", error.start) from None


def _read_into(text: str, kind: Any, limits: Limits, may_guess: bool) -> Any:
    validator, convert = _typed(kind)
    try:
        value = _read(text, validator, limits, may_guess)[0]
    except RepairError as error:
        # A type's own validators may take what its schema does not show. Pydantic's lax guesses stay off.
        with contextlib.suppress(RepairError):
            if error.reason == "schema":
                return convert(_read(text, None, limits, may_guess)[0], strict=True)
        raise
    return convert(value)


@functools.lru_cache(maxsize=256)
def _typed(into: Any) -> tuple[Validator, Any]:
    with needing_pydantic("a type as into needs"):
        from ..tools.signatures import describe_type
    schema, convert = describe_type(into)
    return compile_schema(schema, repr(into)), convert


def _read(text: str, validator: Validator | None, limits: Limits, may_guess: bool) -> tuple[Any, tuple[Repair, ...]]:
    if len(text) > limits.input_chars:
        raise RepairError("too_large", too_long(limits.input_chars).message, limits.input_chars)
    try:
        value, repairs = decode_strict(text, limits.depth), tuple[Repair, ...]()
        if value is NOT_STRICT or has_unmeant_escape(text):
            value, repairs = _repaired(text, validator, limits.depth, may_guess)
        if isinstance(value, str) and (validator is None or validator.errors(value)):
            with contextlib.suppress(RepairError):  # Then it is only a string that begins with a brace.
                opened = decode_object(json.dumps(value), limits.depth)
                value, repairs = opened.only(), (*repairs, *opened.repairs)
        if validator is None or (validator.accepts(value) and not has_whole_float(value)):
            return value, repairs
        coercion = Coercion(validator, value, text, limits.depth)
        if errors := coercion.run():
            fault = schema_fault(errors, coercion.dropped, [], ())
            raise RepairError("schema", in_full(fault._replace(message="it does not fit the schema")))
        return coercion.value, (*repairs, *coercion.repairs)
    except (RecursionError, TimeoutError) as error:
        fault = TOO_SLOW if isinstance(error, TimeoutError) else TOO_DEEP
        raise RepairError(fault.reason, fault.message) from None


def _repaired(text: str, validator: Validator | None, depth: int, may_guess: bool) -> tuple[Any, tuple[Repair, ...]]:
    from .answers import read_answer

    def fits(decoded: Decoded) -> bool:
        assert validator
        return any(not Coercion(validator, copied(it), "", depth).run() for it in decoded.values)

    try:
        decoded = read_answer(text, depth, fits if validator else None)
    except RepairError as error:
        if not may_guess or (value := guess(text, error.reason, depth)) is NOT_STRICT:
            raise
        return value, (GUESSED,)
    return decoded.only(), decoded.repairs
