"""The one function that turns an attempt into a `Call` or an `InvalidCall`."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..attempt import CUT_OFF, Attempt, Fault, refused
from ..plain import encodable, fingerprint, shorten
from ..repair.strict import decode_strict
from ..tools.tool import Tool
from ..values import Call, InvalidCall, Json, Limits, Repair
from .arguments import Refusal, check_nothing_swallowed, read_arguments, source_of, take_in, unwrap
from .coerce import Coercion
from .explain import error_text, schema_fault, unknown_tool
from .names import new_id, resolve_name
from .validate import Validator

Verdict = Call | InvalidCall
_RAW_KEPT_WHEN_TOO_LARGE = 1000


class Offered(NamedTuple):
    tool: Tool
    validator: Validator


class Judge:
    def __init__(self, offered: dict[str, Offered] | None, limits: Limits) -> None:
        self._offered = offered
        self._limits = limits

    def judge_all(self, attempts: list[Attempt], cut_off: bool) -> tuple[list[Verdict], list[Attempt]]:
        """The verdicts, and beside each the attempt that it came from. `cut_off`: the output may be unfinished."""
        verdicts: list[Verdict] = []
        sources: list[Attempt] = []
        by_id: dict[str, list[Attempt]] = {}
        most = self._limits.calls
        for attempt in attempts:
            call_id = attempt.id
            if call_id in by_id:
                if any(_is_same(attempt, earlier) for earlier in by_id[call_id]):
                    continue
                by_id[call_id].append(attempt)
                call_id = ""
            elif call_id:
                by_id[call_id] = [attempt]
            for verdict in self._judge(attempt, call_id or new_id(), cut_off, attempt is attempts[-1]):
                verdicts.append(verdict)
                sources.append(attempt)
            if len(verdicts) > most:
                fault = Fault("too_large", f"this call and all after it are past the limit of {most} calls in one turn")
                sources[most:] = [refused(fault, "", verdicts[most].name)]
                verdicts[most:] = [_invalid(sources[most], verdicts[most].name, verdicts[most].id, fault)]
                break
        return verdicts, sources

    def _judge(self, attempt: Attempt, call_id: str, cut_off: bool, is_last: bool) -> list[Verdict]:
        name, text = attempt.name, attempt.arguments
        offered = self._offered.get(name) if self._offered else None
        if offered and type(text) is str and not (attempt.fault or attempt.dialect or attempt.custom):
            # Most calls are sound JSON that fits, and need none of the rules below.
            accepts, limits = offered.validator.accepts_quickly, self._limits
            if accepts and len(text) <= limits.input_chars:
                args = decode_strict(text, limits.depth, False)
                if type(args) is dict and args.keys() <= offered.validator.declared.keys() and accepts(args):
                    return [Call(call_id, name, args, text, ())]
        repairs = list(attempt.repairs)
        if not offered:
            name = resolve_name(name, self._offered)
            offered = self._offered.get(name) if self._offered else None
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
            return [_invalid(attempt, name, call_id, Fault("too_large", "it is nested too deeply"))]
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
        accepts = validator.accepts_quickly
        if accepts and not (undeclared or attempt.untyped or _has_whole_float(args)) and accepts(args):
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


def _is_same(attempt: Attempt, earlier: Attempt) -> bool:
    return attempt.name == earlier.name and _spelling(attempt) == _spelling(earlier)


def _spelling(attempt: Attempt) -> Any:
    """The arguments in a form that spacing and key order do not change."""
    source = source_of(attempt)
    value = None if attempt.custom else decode_strict(source, Limits.depth)
    return fingerprint(value) if isinstance(value, dict) else source


def _has_whole_float(value: Any) -> bool:
    """The fast validator takes 5.0 for an integer, so it must not see one."""
    if isinstance(value, float):
        return value.is_integer()
    if isinstance(value, dict):
        return any(map(_has_whole_float, value.values()))
    return isinstance(value, list) and any(map(_has_whole_float, value))
