"""Gives each of a turn's attempts an id of its own and a verdict."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

from ..attempt import Attempt, Fault, refused, source_of
from ..plain import fingerprint
from ..repair.strict import decode_strict
from ..tools.tool import Tool
from ..values import Call, InvalidCall, Limits
from .names import new_id
from .validate import Validator

if TYPE_CHECKING:
    from .rules import Rules

Verdict = Call | InvalidCall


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
                verdicts[most:] = self._rules.apply(sources[most], verdicts[most].id, cut_off, True)
                break
        return verdicts, sources

    def _judge(self, attempt: Attempt, call_id: str, cut_off: bool, is_last: bool) -> list[Verdict]:
        name, text = attempt.name, attempt.arguments
        offered = self._offered.get(name) if self._offered else None
        if offered and type(text) is str and not (attempt.fault or attempt.dialect or attempt.custom):
            # Most calls are sound JSON that fits, and need none of the rules.
            validator, limits = offered.validator, self._limits
            args = decode_strict(text, limits.depth, False) if len(text) <= limits.input_chars else None
            if type(args) is dict and args.keys() <= validator.declared.keys():
                try:
                    if validator.accepts(args):
                        return [Call(call_id, name, args, text, ())]
                except RecursionError:
                    pass  # The rules meet it again, and say so.
        return self._rules.apply(attempt, call_id, cut_off, is_last)

    @functools.cached_property
    def _rules(self) -> Rules:
        from .rules import Rules  # Loading the repair code takes longer than reading a thousand sound calls.

        return Rules(self._offered, self._limits)


def _is_same(attempt: Attempt, earlier: Attempt) -> bool:
    return attempt.name == earlier.name and _spelling(attempt) == _spelling(earlier)


def _spelling(attempt: Attempt) -> Any:
    """The arguments in a form that spacing and key order do not change."""
    source = source_of(attempt)
    value = None if attempt.custom else decode_strict(source, Limits.depth)
    return fingerprint(value) if isinstance(value, dict) else source
