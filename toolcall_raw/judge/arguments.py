"""From a call's `arguments`, in whatever form they came, to the objects that the model meant."""

from __future__ import annotations

import copy
import re
from typing import Any

from ..model import exact
from ..model.errors import RepairError
from ..model.faults import TOO_DEEP, Fault, fault_of, too_long
from ..model.message import CallPart, Kind, is_blank
from ..model.plain import copied, fingerprint, has_surrogate, shorten
from ..model.values import Json, Limits, Repair
from ..repair.document import decode_object, repair_of
from .validate import Validator

_ENVELOPES = ("arguments", "parameters", "properties")
_NOT_TEXT = Fault("malformed", "it holds a broken character; write that character again, or leave it out")


class Rejection(Exception):
    def __init__(self, fault: Fault, readable: Json | None = None) -> None:
        self.fault = fault
        self.readable = readable  # The arguments, if they could be read.


def read_arguments(call: CallPart, source: str, limits: Limits, repairs: list[Repair]) -> list[Json]:
    """One object, or several for `{…}{…}`. Each is a copy that the caller may change."""
    given = call.arguments
    if len(source) > limits.input_chars:
        raise Rejection(too_long(limits.input_chars))
    if call.kind is Kind.CUSTOM:
        _check_text(source)
        return [{"input": source}]
    if is_blank(given):
        return [{}]
    if call.written and call.written.decoded and isinstance(given, dict):
        _check_text(source)
        return [copied(given)]
    if call.written and call.written.decoded and isinstance(given, str):  # A call object held them as a string.
        repairs.append(repair_of("double_encoded"))
    text = given if isinstance(given, str) else source if source and not call.written else _as_json(given)
    return _objects(text, limits.depth, repairs)


def _as_json(value: Any) -> str:
    try:
        return exact.dumps(value)
    except RecursionError:
        raise Rejection(TOO_DEEP) from None
    except (TypeError, ValueError):
        raise Rejection(Fault("malformed", "its arguments hold a value that JSON cannot carry")) from None


def _check_text(source: str) -> None:
    if has_surrogate(source):
        raise Rejection(_NOT_TEXT)


def _objects(text: str, depth: int, repairs: list[Repair]) -> list[Json]:
    try:
        values, made = decode_object(text, depth)
    except RepairError as error:
        raise Rejection(fault_of(error)) from None
    if not isinstance(values[0], dict):
        raise Rejection(Fault("not_object", "its arguments must be one JSON object"))
    repairs += made
    return values


def unwrap(args: Json, name: str, validator: Validator, depth: int, repairs: list[Repair]) -> Json:
    """The real arguments, where the model put an envelope around them."""
    for _ in range(depth):
        named = args.get("name") == name and "name" not in validator.declared
        keys = [key for key in args if not (named and key == "name")] if len(args) <= 2 else []
        if len(keys) != 1 or keys[0] not in _ENVELOPES or keys[0] in validator.declared:
            break
        inner: Any = args[keys[0]]
        if isinstance(inner, str) and inner.lstrip().startswith("{"):
            inner, *others = _objects(inner, depth, repairs)
            if others:
                raise Rejection(Fault("ambiguous", "its arguments hold several objects; send one for each call"))
        if not isinstance(inner, dict):
            break
        repairs.append(Repair("unwrapped", f'took the arguments out of "{keys[0]}"'))
        args = inner
    return args


def take_in(args: Json, beside: Json, validator: Validator | None, repairs: list[Repair]) -> Json:
    """Keys that stand beside the arguments are never dropped: they are parameters, or the call is refused."""
    declared = validator.declared if validator else {}
    for key, value in beside.items():
        if _is_bookkeeping(key, value) and (key not in declared or key in args):
            continue
        conflicts = key in args and fingerprint(args[key]) != fingerprint(value)
        if key not in declared or conflicts or _is_bookkeeping(key, value):
            message = (
                f'"{shorten(key, 60)}" stands outside "arguments"; put every parameter inside it, and no other key'
            )
            raise Rejection(Fault("ambiguous", message))
        repairs.append(Repair("moved_parameter", f'moved "{key}" into the arguments'))
        args[key] = copy.deepcopy(value)
    return args


def _is_bookkeeping(key: str, value: Any) -> bool:
    if key == "type":
        return value in ("function", "function_call", "tool_call", "tool_use", "tool")
    return key in ("id", "tool_call_id", "call_id", "index")


def hold_arguments(unknown_fields: Json, validator: Validator | None) -> bool:
    """Whether the unknown fields of a call are, or name, any of its tool's parameters."""
    inner = " ".join(it if isinstance(it, str) else _as_json(it) for it in unknown_fields.values())
    keys = {*unknown_fields, *re.findall(r"""[{,]\s{0,40}["']?([^"':{},]{1,128})["']?\s{0,40}:""", inner)}
    return not keys.isdisjoint(validator.declared) if validator else len(keys) > len(unknown_fields)


def check_nothing_swallowed(args: Json, validator: Validator | None) -> None:
    """A tag inside a raw value is mere text only if no parameter is missing that it could have swallowed."""
    if not validator or not validator.closed or any(name not in args for name in validator.declared):
        message = "a value holds a parameter tag, so its end is not certain; close each parameter before the next"
        raise Rejection(Fault("ambiguous", message))


def with_own_keys(args: Json, validator: Validator, repairs: list[Repair]) -> Json:
    """Reads back a parameter that was offered in a legal spelling, unless the call has it under its own name too."""
    own = {spelt: key for spelt, key in validator.own_keys.items() if spelt in args and key not in args}
    repairs += (Repair("key_read_back", f"{spelt!r} -> {key!r}") for spelt, key in own.items())
    return {own.get(key, key): value for key, value in args.items()} if own else args
