"""The rules of meaning: the one place where a call that is not plainly sound becomes a `Call` or is refused.

A call goes through these steps: find its tool, decode its arguments, take off any envelope, check for swallowed markup,
then coerce and validate. Each step records what it changes as a `Repair`, or raises `Rejection`, which ends in an
`InvalidCall`. The first part of the file has the steps on arguments, and `MeaningRules` runs them.
"""

from __future__ import annotations

import copy
import re
from typing import Any

from ..model import jsondata
from ..model.jsondata import copied, encodable, fingerprint, has_surrogate, shorten, to_json
from ..model.message import (
    CUT_OFF,
    STRAY_ARGUMENTS,
    TOO_DEEP,
    TOO_SLOW,
    UNREADABLE,
    CallPart,
    CheckedCall,
    Fault,
    Kind,
    Placement,
    fault_of,
    is_blank,
    is_marked,
    marked,
    too_long,
)
from ..model.names import legal_spelling, new_id, resolve_name
from ..model.values import Call, InvalidCall, Json, Limits, Repair, RepairError
from ..repair import escapes
from ..repair.document import GUESSED, decode_object, guess, repair_of
from ..repair.literal import RAW_QUOTES
from ..scan.literals import arguments_in
from ..scan.writing import right_form
from ..tools.tool import origin_of
from . import leaked_markup
from .coerce import Coercion
from .explain import doubt_text, error_text, schema_fault, unknown_tool
from .validate import Offered, Validator

# From a call's `arguments`, in whatever form they came, to the objects that the model meant.


_ENVELOPES = ("arguments", "parameters", "properties")
_NOT_TEXT = Fault("malformed", "it holds a broken character; write that character again, or leave it out")


class Rejection(Exception):
    def __init__(self, fault: Fault, readable: Json | None = None, is_final: bool = False) -> None:
        self.fault = fault
        self.readable = readable  # The arguments, if they could be read.
        self.is_final = is_final  # Those are refused however they are written.


def read_arguments(call: CallPart, source: str, limits: Limits, repairs: _Repairs) -> list[Json]:
    """Decodes the arguments into one object, or several for `{…}{…}`. Each is a copy that the caller may change."""
    given = call.arguments
    if len(source) > limits.input_chars:
        raise Rejection(too_long(limits.input_chars))
    if call.kind is Kind.CUSTOM:
        _check_text(source)
        return [{"input": source}]
    if is_blank(given):
        return [{}]
    if call.text_form and call.text_form.decoded and isinstance(given, dict):
        _check_text(source)
        return [copied(given)]
    if call.text_form and call.text_form.decoded and isinstance(given, str):  # A call object held them as a string.
        repairs.append(repair_of("double_encoded"))
    text = given if isinstance(given, str) else source if source and not call.text_form else _as_json(given)
    return _objects(text, limits.depth, repairs)


def _as_json(value: Any) -> str:
    try:
        return jsondata.dumps(value)
    except RecursionError:
        raise Rejection(TOO_DEEP) from None
    except (TypeError, ValueError):
        raise Rejection(Fault("malformed", "its arguments hold a value that JSON cannot carry")) from None


def _check_text(source: str) -> None:
    if has_surrogate(source):
        raise Rejection(_NOT_TEXT)


def _objects(text: str, depth: int, repairs: _Repairs) -> list[Json]:
    try:
        values, made = decode_object(text, depth)
    except RepairError as error:
        raise Rejection(fault_of(error)) from None
    if not isinstance(values[0], dict):
        raise Rejection(Fault("not_object", "its arguments must be one JSON object"))
    repairs += made
    return values


def unwrap(args: Json, name: str, validator: Validator, depth: int, repairs: _Repairs) -> Json:
    """Takes the arguments out of an envelope: `{"arguments": {"a": 1}}` gives `{"a": 1}`, unless that
    is a parameter.
    """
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


def take_in(args: Json, beside: Json, validator: Validator | None, repairs: _Repairs) -> Json:
    """Moves in the parameters that stood beside "arguments". Any other key there refuses the call, and is never
    dropped.
    """
    declared = validator.declared if validator else {}
    for key, value in beside.items():
        if _is_bookkeeping(key, value) and (key not in declared or key in args):
            continue
        conflicts = key in args and fingerprint(args[key]) != fingerprint(value)
        if key not in declared or conflicts or _is_bookkeeping(key, value):
            advice = "put every parameter inside it, and no other key"
            raise Rejection(Fault("ambiguous", f'"{shorten(key, 60)}" stands outside "arguments"; {advice}'))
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
    """Refuses a raw value that holds a parameter's tag, unless every parameter is there, so that none was swallowed."""
    if not validator or not validator.closed or any(name not in args for name in validator.declared):
        message = "a value holds a parameter tag, so its end is not certain; close each parameter before the next"
        raise Rejection(Fault("ambiguous", message))


def with_own_keys(args: Json, validator: Validator, repairs: _Repairs) -> Json:
    """Reads back a parameter that was offered in a legal spelling, unless the call has it under its own name too."""
    own = {spelt: key for spelt, key in validator.own_keys.items() if spelt in args and key not in args}
    repairs += (Repair("key_read_back", f"{spelt!r} -> {key!r}") for spelt, key in own.items())
    return {own.get(key, key): value for key, value in args.items()} if own else args


# The rules, in their order.


_RAW_KEPT_WHEN_TOO_LARGE = 1000
_RAW_ECHOED = 200
_OF_FORM = ("malformed", "not_object", "missing_name", "untagged", "quoted", "in_reasoning", "in_result")
_MARKED = Fault("malformed", f"its arguments could not be used. Write the tool's own parameters, not {UNREADABLE}")
_Repairs = list[Repair]  # Each step appends what it has changed.
_Read = tuple[Json, _Repairs]  # One call's arguments, and what was changed to read them.


class MeaningRules:
    def __init__(self, offered: dict[str, Offered] | None, limits: Limits, guessed: frozenset[str]) -> None:
        self._guessed = guessed
        self._offered = offered
        self._limits = limits

    def apply(self, call: CallPart, call_id: str, place: int, sound: Json | None = None) -> list[CheckedCall]:
        """Gives one verdict, or several for `{…}{…}`. `place` is the call's number in its turn.

        `sound` has the arguments, if they have been decoded and needed no repair.
        """
        name, source = self._name_of(call), call.source
        try:
            read = self._read(call, name, source, sound)
        except Rejection as refusal:
            if not (read := self._guess(call, name, source, refusal.fault)):
                return [self._refuse(call, call_id, place, name, source, refusal)]
        ids = [call_id, *(new_id() for _ in read[1:])]
        calls = (Call(own_id, name, args, source, tuple(it)) for own_id, (args, it) in zip(ids, read, strict=True))
        return [accepted(it, call, place) for it in calls]

    def _guess(self, call: CallPart, name: str, source: str, fault: Fault) -> list[_Read]:
        """Reads json-repair's guess in place of the arguments, if the tool allows that. Empty if it does not serve."""
        if name not in self._guessed or not fault.of_syntax:
            return []
        args = guess(source, fault.reason, self._limits.depth)
        if call.arguments is None:  # The scanner could not take the arguments out of the call object.
            args = arguments_in(args, name)
        try:
            guessed = call._replace(arguments=args, fault=None)
            read = self._read(guessed, name, to_json(args)) if type(args) is dict else []
        except Rejection:
            return []
        return [(args, [GUESSED, *repairs]) for args, repairs in read]

    def _right_form(self, call: CallPart, name: str, fault: Fault) -> str:
        """A sample call for the error reply, where it was the form that was wrong. Else ""."""
        if fault.reason not in _OF_FORM or call.kind is not Kind.FUNCTION or not (call.text_form or name):
            return ""
        offered = self._tool_for(call, name)
        validator = offered.validator if offered else None
        keys = (validator.schema.get("required") or [*validator.declared][:1]) if validator else ["parameter"]
        return right_form(call.text_form.dialect if call.text_form else "", name if offered else "tool_name", keys[:8])

    def _name_of(self, call: CallPart) -> str:
        qualified = f"{call.namespace}.{call.name}"
        is_member = call.namespace and qualified in (self._offered or ())
        return qualified if is_member else resolve_name(call.name, self._offered)

    def _is_spelling_of(self, name: str, call: CallPart) -> bool:
        return "__" in call.name and call.name == legal_spelling(name, self._offered or ())

    def _tool_for(self, call: CallPart, name: str) -> Offered | None:
        """The tool that the call is for. One of that name will not do for another namespace, or for the vendor's own
        tool.
        """
        offered = self._offered.get(name) if self._offered else None
        origin = origin_of(offered.tool) if offered else {}
        if call.kind is Kind.BUILT_IN and "built_in" not in origin:
            return None
        return offered if not call.namespace or origin.get("namespace", "") in ("", call.namespace) else None

    def _read(self, call: CallPart, name: str, source: str, sound: Json | None = None) -> list[_Read]:
        """Runs all steps on a call, or raises `Rejection`."""
        offered, fault = self._tool_for(call, name), call.fault
        repairs = list(call.text_form.repairs) if call.text_form else []
        if name != call.name and name != f"{call.namespace}.{call.name}" and not self._is_spelling_of(name, call):
            repairs.append(Repair("name_unwrapped", f"{shorten(call.name, 60)!r} -> {name!r}"))
        try:
            if not offered and not (fault and not (name and fault.reason in ("malformed", "not_literal"))):
                self._check_name(name, call, source)
            if fault:
                raise Rejection(fault)
            objects = read_arguments(call, source, self._limits, repairs) if sound is None else [sound]
            if len(objects) > 1:
                return self._split(call, name, source, objects, offered, repairs)
            return [(self._check(objects[0], call, name, source, offered, repairs), repairs)]
        except RecursionError:
            raise Rejection(TOO_DEEP) from None
        except TimeoutError:
            raise Rejection(TOO_SLOW) from None

    def _check_name(self, name: str, call: CallPart, source: str) -> None:
        """Raises for a name that is no offered tool's. With unknown tools, any name will do."""
        if self._offered is None and name and encodable(name) == name:
            return
        readable = None
        try:
            readable = read_arguments(call, source, self._limits, [])[0]
        except Rejection as refusal:
            if refusal.fault.reason == CUT_OFF.reason and not name:
                raise
        if self._offered is None:
            raise Rejection(Fault("missing_name", "it names no tool"), readable)
        raise Rejection(unknown_tool(name, self._offered), readable)

    def _split(
        self, call: CallPart, name: str, source: str, objects: list[Json], offered: Offered | None, repairs: _Repairs
    ) -> list[_Read]:
        """Makes a call of each object in `{…}{…}`, if all have the same keys and all are valid."""
        several = f"its arguments are {len(objects)} objects, but must be one"
        if any(args.keys() != objects[0].keys() for args in objects):  # They may be the pieces of one call.
            raise Rejection(Fault("ambiguous", several))
        read: list[_Read] = []
        for args in objects[: self._limits.calls + 1]:
            own = [*repairs, Repair("split_objects", f"made a call of each of {len(objects)} objects")]
            try:
                read.append((self._check(args, call, name, source, offered, own), own))
            except Rejection as refusal:
                message = f"{several}. In object {len(read) + 1}, {refusal.fault.message}"
                raise Rejection(Fault("ambiguous", message, details=refusal.fault.details)) from None
        return read

    def _check(
        self, args: Json, call: CallPart, name: str, source: str, offered: Offered | None, repairs: _Repairs
    ) -> Json:
        """Runs the steps on one decoded object, and returns it as the tool will get it."""
        validator, written = offered.validator if offered else None, call.text_form
        if written and written.holds_tag:
            check_nothing_swallowed(args, validator)
        if validator and not args.keys() <= validator.declared.keys():
            args = with_own_keys(unwrap(args, name, validator, self._limits.depth, repairs), validator, repairs)
        if is_marked(args):
            raise Rejection(_MARKED, args)
        if written and written.beside:
            args = take_in(args, written.beside, validator, repairs)
        if not args and call.unknown_fields and hold_arguments(call.unknown_fields, validator):
            raise Rejection(STRAY_ARGUMENTS)
        declared = validator.declared if validator else ()
        if call.kind is not Kind.CUSTOM and (fault := leaked_markup.swallowed_markup(args, source, declared)):
            raise Rejection(fault)
        if not offered:
            return args
        tool, validator = offered
        undeclared, untyped = validator.undeclared(args), written.untyped if written else frozenset()
        if not (undeclared or untyped) and validator.accepts(args):
            return args
        coercion = Coercion(validator, args, source, self._limits.depth, tool.clamp)
        errors = coercion.run(untyped)
        if errors or undeclared:
            is_final = not (coercion.repairs or untyped or coercion.has_weighed_digits or call.namespace)
            raise Rejection(schema_fault(errors, coercion.dropped, undeclared, validator.declared), args, is_final)
        repairs += coercion.repairs
        return args

    def _refuse(self, call: CallPart, call_id: str, place: int, name: str, raw: str, refusal: Rejection) -> CheckedCall:
        """Builds the `InvalidCall`, and arguments for its echo with which it cannot pass for a valid call."""
        fault = refusal.fault
        if fault.reason == "too_large":
            raw, fault = raw[:_RAW_KEPT_WHEN_TOO_LARGE], fault._replace(position=0)
        echo_arguments: Any = raw if call.kind is Kind.CUSTOM else refusal.readable or {}
        if call.kind is Kind.BUILT_IN and isinstance(call.arguments, dict) and fault.reason != "too_large":
            echo_arguments = call.arguments  # It goes back as it is, and only its status can mark it.
        as_read = {"input": encodable(raw)} if call.kind is Kind.CUSTOM else echo_arguments
        if not (refusal.is_final and as_read is refusal.readable) and self._would_pass(name, as_read):
            echo_arguments = marked(call, shorten(raw, _RAW_ECHOED))
        doubtful = call.placement is Placement.DOUBTFUL
        form = "" if doubtful else self._right_form(call, name, fault)
        error = doubt_text(name, fault) if doubtful else error_text(name, fault, raw, form)
        invalid = InvalidCall(call_id, name, raw, fault.reason, error, doubtful)
        return CheckedCall(invalid, call, place, fault, echo_arguments)

    def _would_pass(self, name: str, args: Json) -> bool:
        """Whether an echo with these arguments would run if it were read again, under any name that it may get."""
        for written in dict.fromkeys((encodable(name), legal_spelling(name, self._offered or ()))):
            call = CallPart(written, args)
            try:
                if self._offered is None or resolve_name(written, self._offered) in self._offered:
                    return bool(self._read(call, self._name_of(call), call.source))
            except Rejection:
                continue
        return False


def accepted(call: Call, part: CallPart, place: int) -> CheckedCall:
    """Wraps a valid call with the arguments for its echo.

    Sound JSON text and a custom tool's input go back as written.
    """
    is_object_text = isinstance(part.arguments, str) and call.raw.lstrip()[:1] == "{"
    is_sound_text = is_object_text and not (call.repairs or part.text_form)
    if is_sound_text or part.kind is Kind.CUSTOM:
        return CheckedCall(call, part, place)
    # A value that was spelt out, or stood raw in tags, must pass again when its echo is read.
    raw = call.raw
    has_raw_values = bool(call.repairs) or raw.lstrip()[:1] != "{" or any(it in raw for it in RAW_QUOTES)
    text = to_json(call.args) if has_raw_values or "\\u00" in raw else ""
    spelt = escapes.spelt_out(leaked_markup.spelt_out(text) if leaked_markup.is_spelt_out(raw) else text)
    return CheckedCall(call, part, place, None, copied(call.args) if spelt == text else spelt)
