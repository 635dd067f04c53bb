"""From an attempt's `arguments`, in whatever form they came, to the objects that the model meant."""

from __future__ import annotations

import json
from typing import Any

from ..attempt import CUT_OFF, Attempt, Fault, fault_of, source_of, too_long
from ..errors import RepairError
from ..plain import fingerprint, has_surrogate, shorten
from ..repair.document import decode_object
from ..values import Json, Limits, Repair
from .validate import Validator

_ENVELOPES = ("arguments", "parameters", "properties")
_NOT_TEXT = Fault("malformed", "it holds half of a surrogate pair, or bytes that are not text")


class Refusal(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


def read_arguments(attempt: Attempt, limits: Limits, cut_off: bool, repairs: list[Repair]) -> list[Json]:
    """One object, or several for `{…}{…}`. Each is a copy that the caller may change."""
    given, source = attempt.arguments, source_of(attempt)
    if len(source) > limits.input_chars:
        raise Refusal(too_long(limits.input_chars))
    if attempt.custom:
        if cut_off:  # Free text has no closing bracket to show that it is whole.
            raise Refusal(CUT_OFF)
        _check_text(source)
        return [{"input": source}]
    if attempt.decoded and isinstance(given, dict):
        _check_text(source)
        return [given]
    text = given if isinstance(given, str) else json.dumps(given) if attempt.decoded else source
    if given is None or text.strip() in ("", "null"):
        if cut_off and not attempt.dialect:
            raise Refusal(CUT_OFF)
        return [{}]
    return _objects(text, limits.depth, repairs)


def _check_text(source: str) -> None:
    if has_surrogate(source):
        raise Refusal(_NOT_TEXT)


def _objects(text: str, depth: int, repairs: list[Repair]) -> list[Json]:
    try:
        values, made = decode_object(text, depth)
    except RepairError as error:
        raise Refusal(fault_of(error)) from None
    if not isinstance(values[0], dict):
        raise Refusal(Fault("not_object", 'its arguments must be one JSON object, such as {"parameter": "value"}'))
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
                raise Refusal(Fault("ambiguous", "its arguments hold several objects; send one for each call"))
        if not isinstance(inner, dict):
            break
        repairs.append(Repair("unwrapped", f'took the arguments out of "{keys[0]}"'))
        args = inner
    return args


def take_in(args: Json, attempt: Attempt, validator: Validator | None, repairs: list[Repair]) -> Json:
    """Keys that stand beside the arguments are never dropped: they are parameters, or the call is refused."""
    declared = validator.declared if validator else {}
    for key, value in (attempt.beside or {}).items():
        if _is_bookkeeping(key, value) and (key not in declared or key in args):
            continue
        conflicts = key in args and fingerprint(args[key]) != fingerprint(value)
        if key not in declared or conflicts or _is_bookkeeping(key, value):
            message = (
                f'"{shorten(key, 60)}" stands outside "arguments"; put every parameter inside it, and no other key'
            )
            raise Refusal(Fault("ambiguous", message))
        repairs.append(Repair("moved_parameter", f'moved "{key}" into the arguments'))
        args[key] = value
    return args


def _is_bookkeeping(key: str, value: Any) -> bool:
    if key == "type":
        return value in ("function", "function_call", "tool_call", "tool_use", "tool")
    return key in ("id", "tool_call_id", "call_id", "index")


def check_nothing_swallowed(args: Json, validator: Validator | None) -> None:
    """A tag inside a raw value is mere text only if no parameter is missing that it could have swallowed."""
    if not validator or not validator.closed or any(name not in args for name in validator.declared):
        message = "a value holds a parameter tag, so its end is not certain; close each parameter before the next"
        raise Refusal(Fault("ambiguous", message))
