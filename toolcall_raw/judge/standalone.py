"""`loads` and `repair_json`: the same repairs and coercions, for JSON that is no tool call."""

import contextlib
import functools
import json
from collections.abc import Callable
from dataclasses import dataclass
from types import NoneType
from typing import Any, NamedTuple, TypeVar, overload

from ..model.errors import RepairError, UsageError
from ..model.faults import TOO_DEEP, TOO_SLOW, too_long
from ..model.plain import copied, encodable
from ..model.public import public
from ..model.values import Json, Limits, Repair
from ..repair.document import decode_object
from ..repair.guess import GUESSED, guess
from ..repair.strict import NOT_STRICT, decode_strict
from ..repair.unmeant import has_unmeant_escape
from ..tools.decorator import needing_pydantic
from .coerce import Coercion, has_whole_float
from .explain import excerpt, in_full, schema_fault
from .validate import Validator, compile_schema

_T = TypeVar("_T")
_Read = tuple[Any, tuple[Repair, ...]]  # A value, and what was changed to read it.
_Text = str | bytes | bytearray


@public
@dataclass(frozen=True)
class Repaired:
    """What `repair_json` read, and what it changed on the way."""

    value: Any
    repairs: tuple[Repair, ...] = ()


class _Wanted(NamedTuple):
    """What the caller asked for: nothing, a schema, or a type's schema and the function that makes an instance."""

    validator: Validator | None = None
    convert: Callable[..., Any] | None = None


def repair_json(text: str, schema: Json | None = None, *, limits: Limits = Limits(), guess: bool = False) -> Repaired:
    """Read damaged JSON exactly, or raise `RepairError`. With a schema, the value is coerced and must fit it.

    With `guess`, text that is whole but has no certain reading gets json-repair's.
    """
    if not isinstance(text, str):
        raise UsageError(f"repair_json takes a str, not {type(text).__name__}")
    wanted = _Wanted(None if schema is None else compile_schema(schema, "repair_json"))
    return Repaired(*_read(text, wanted, limits, guess))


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
        wanted = _Wanted(compile_schema(into, "loads")) if isinstance(into, dict) else _wanted_type(into)
        return _read(text, wanted, limits, guess)[0]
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


@functools.lru_cache(maxsize=256)
def _wanted_type(into: Any) -> _Wanted:
    if into is None:
        return _Wanted()
    with needing_pydantic("a type as into needs"):
        from ..tools.signatures import describe_type
    schema, convert = describe_type(into)
    return _Wanted(compile_schema(schema, repr(into), is_pydantics=True), convert)


def _read(text: str, wanted: _Wanted, limits: Limits, may_guess: bool) -> _Read:
    if len(text) > limits.input_chars:
        raise RepairError("too_large", too_long(limits.input_chars).message, limits.input_chars)
    try:
        value = decode_strict(text, limits.depth)
        if value is NOT_STRICT or has_unmeant_escape(text) or type(value) in (bool, float, NoneType):
            return _read_answer(text, wanted, limits.depth, may_guess)
        return _as_wanted((value, ()), wanted, text, limits.depth)
    except (RecursionError, TimeoutError) as error:
        fault = TOO_SLOW if isinstance(error, TimeoutError) else TOO_DEEP
        raise RepairError(fault.reason, fault.message) from None


def _read_answer(text: str, wanted: _Wanted, depth: int, may_guess: bool) -> _Read:
    """Text that is no plain JSON, or that may be a label such as `true` or `1.10`."""
    from .answers import Answer

    def fits(value: Any) -> bool:
        declared = validator.declared if validator and isinstance(value, dict) and value else ()
        with contextlib.suppress(RepairError):
            _as_wanted((copied(value), ()), wanted, text, depth)
            return not declared or any(key in declared for key in value)
        return False

    answer, validator = Answer(text, depth), wanted.validator
    may_be_label = validator and not answer.text.lstrip().startswith(("{", "[", "`"))
    if validator and may_be_label and (label := answer.label(validator.labels)):
        return _as_wanted(label, wanted, text, depth)
    try:
        return _as_wanted(answer.value(fits if validator else None), wanted, text, depth)
    except RepairError as error:
        other: _Read | None = answer.lines() if validator and validator.takes_lists else None
        if not other and may_guess and (value := guess(text, error.reason, depth)) is not NOT_STRICT:
            other = value, (GUESSED,)
        if not other:
            raise
    return _as_wanted(other, wanted, text, depth)


def _as_wanted(read: _Read, wanted: _Wanted, source: str, depth: int) -> _Read:
    """The value, coerced and converted, and all repairs. `source` is the text that it was read from."""
    (value, repairs), (validator, convert) = read, wanted
    if isinstance(value, str) and (validator is None or validator.errors(value)):
        with contextlib.suppress(RepairError):  # Then it is only a string that begins with a brace.
            opened = decode_object(json.dumps(value), depth)
            value, repairs = opened.only(), (*repairs, *opened.repairs)
    if validator is None or (validator.accepts(value) and not has_whole_float(value)):
        return convert(value) if convert else value, repairs
    coercion = Coercion(validator, copied(value) if convert else value, source, depth)
    if not (errors := coercion.run()):
        return convert(coercion.value) if convert else coercion.value, (*repairs, *coercion.repairs)
    # A type's own validators may take what its schema does not show. Pydantic's lax guesses stay off.
    with contextlib.suppress(RepairError):
        if convert:
            return convert(value, strict=True), repairs
    fault = schema_fault(errors, coercion.dropped, [], ())
    raise RepairError("schema", in_full(fault._replace(message="it does not fit the schema")))
