"""The rules of meaning: the one place where an attempt that is not plainly sound becomes a `Call` or is refused."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..attempt import CUT_OFF, TOO_DEEP, Attempt, Fault, source_of
from ..plain import encodable, shorten
from ..values import Call, InvalidCall, Json, Limits, Repair
from .arguments import Refusal, check_nothing_swallowed, read_arguments, take_in, unwrap
from .coerce import Coercion
from .explain import error_text, schema_fault, unknown_tool
from .names import new_id, resolve_name

if TYPE_CHECKING:
    from .verdicts import Offered, Verdict

_RAW_KEPT_WHEN_TOO_LARGE = 1000


class Rules:
    def __init__(self, offered: dict[str, Offered] | None, limits: Limits) -> None:
        self._offered = offered
        self._limits = limits

    def apply(self, attempt: Attempt, call_id: str, cut_off: bool, is_last: bool) -> list[Verdict]:
        """One verdict, or several for `{…}{…}`."""
        name = resolve_name(attempt.name, self._offered)
        offered = self._offered.get(name) if self._offered else None
        repairs = list(attempt.repairs)
        if name != attempt.name:
            repairs.append(Repair("name_unwrapped", f"{shorten(attempt.name, 60)!r} -> {name!r}"))
        try:
            source = source_of(attempt)
            if attempt.fault and not (name and attempt.fault.reason in ("malformed", "not_literal")):
                raise Refusal(attempt.fault)
            if not offered:
                self._check_name(name, attempt)
            if attempt.fault:
                raise Refusal(attempt.fault)
            objects = read_arguments(attempt, self._limits, cut_off and (is_last or not attempt.custom), repairs)
            if len(objects) > 1:
                return self._split(attempt, name, call_id, objects, offered, repairs)
            args = self._check(objects[0], attempt, name, offered, repairs)
        except Refusal as refusal:
            return [_invalid(attempt, name, call_id, refusal.fault)]
        except RecursionError:
            return [_invalid(attempt, name, call_id, TOO_DEEP)]
        return [Call(call_id, name, args, source, tuple(repairs))]

    def _check_name(self, name: str, attempt: Attempt) -> None:
        if self._offered is None and name and encodable(name) == name:
            return
        try:
            attempt.readable = read_arguments(attempt, self._limits, False, [])[0]
        except Refusal as refusal:
            if refusal.fault.reason == CUT_OFF.reason and not name:
                raise
        if self._offered is None:
            raise Refusal(Fault("missing_name", "it names no tool"))
        raise Refusal(unknown_tool(name, self._offered))

    def _split(
        self,
        attempt: Attempt,
        name: str,
        call_id: str,
        objects: list[Json],
        offered: Offered | None,
        repairs: list[Repair],
    ) -> list[Verdict]:
        calls: list[Verdict] = []
        source = source_of(attempt)
        for args in objects[: self._limits.calls + 1]:
            own = [*repairs, Repair("split_objects", f"made a call of each of {len(objects)} objects")]
            try:
                args = self._check(args, attempt, name, offered, own)
            except Refusal as refusal:
                attempt.readable = None
                message = f"it holds {len(objects)} objects, where each call takes one. In object {len(calls) + 1}, "
                raise Refusal(Fault("ambiguous", message + refusal.fault.message)) from None
            calls.append(Call(new_id() if calls else call_id, name, args, source, tuple(own)))
        return calls

    def _check(self, args: Json, attempt: Attempt, name: str, offered: Offered | None, repairs: list[Repair]) -> Json:
        validator = offered.validator if offered else None
        if attempt.holds_tag:
            check_nothing_swallowed(args, validator)
        if validator:
            args = unwrap(args, name, validator, self._limits.depth, repairs)
        args = take_in(args, attempt, validator, repairs)
        if not offered:
            return args
        tool, validator = offered
        undeclared = validator.undeclared(args)
        if not (undeclared or attempt.untyped or _has_whole_float(args)) and validator.accepts(args):
            return args
        coercion = Coercion(validator, args, source_of(attempt), self._limits.depth, tool.clamp)
        errors = coercion.run(attempt.untyped)
        if errors or undeclared:
            attempt.readable = args
            raise Refusal(schema_fault(errors, coercion.dropped, undeclared, validator.declared))
        repairs += coercion.repairs
        return args


def _invalid(attempt: Attempt, name: str, call_id: str, fault: Fault) -> InvalidCall:
    raw = source_of(attempt)
    if fault.reason == "too_large":
        raw, fault = raw[:_RAW_KEPT_WHEN_TOO_LARGE], fault._replace(position=0)
    return InvalidCall(call_id, name, raw, fault.reason, error_text(name, fault, raw))


def _has_whole_float(value: Any) -> bool:
    """The fast validator takes 5.0 for an integer, so it must not see one."""
    if isinstance(value, float):
        return value.is_integer()
    if isinstance(value, dict):
        return any(map(_has_whole_float, value.values()))
    return isinstance(value, list) and any(map(_has_whole_float, value))
