"""Gives each of a turn's calls an id of its own and a verdict."""

from __future__ import annotations

import functools
from collections.abc import Container, Hashable, Sequence
from typing import TYPE_CHECKING

from ..model.faults import Fault
from ..model.judged import Judged
from ..model.message import UNREADABLE, CallPart, Kind
from ..model.names import new_id
from ..model.values import Call, Limits
from ..repair.strict import decode_strict, spelling
from .offered import Offered

if TYPE_CHECKING:
    from .rules import MeaningRules

_AFTER_NATIVE = CallPart._fields.index("native") + 1
_NOTHING_SPECIAL = CallPart("", None)[_AFTER_NATIVE:]


class Judge:
    def __init__(self, offered: dict[str, Offered] | None, limits: Limits, guessed: frozenset[str]) -> None:
        self._guessed = guessed
        self._offered = offered
        self._limits = limits

    def judge_all(self, calls: Sequence[CallPart], text: str = "") -> list[Judged]:
        """`text` is what the model said beside them. A call that only repeats another gets no verdict."""
        judged: list[Judged] = []
        seen: dict[str, set[Hashable] | CallPart] = {}
        most = self._limits.calls
        weighed: Sequence[CallPart | None] = calls
        if calls and (text or len(calls) > 1):
            from .company import drop_copies

            weighed = drop_copies(calls, text, self._offered, lambda call: self._judge(call, "", 0)[0].verdict)
        for place, call in enumerate(weighed):
            if call is None or (call.id in seen and _is_repeat(call, seen)):
                continue
            call_id = call.id if call.id and seen.setdefault(call.id, call) is call else new_id()
            judged += self._judge(call, call_id, place)
            if len(judged) > most:
                fault = Fault("too_large", f"this call and all after it are past the limit of {most} calls in one turn")
                first = judged[most]
                judged[most:] = self._judge(CallPart(first.verdict.name, "", fault=fault), first.verdict.id, len(calls))
                break
        return judged

    def _judge(self, call: CallPart, call_id: str, place: int) -> list[Judged]:
        name, text = call.name, call.arguments
        offered = self._offered.get(name) if self._offered else None
        if offered and type(text) is str and call[_AFTER_NATIVE:] == _NOTHING_SPECIAL and UNREADABLE not in text:
            # Most calls are sound JSON that fits, and need none of the rules.
            validator, limits = offered.validator, self._limits
            args = decode_strict(text, limits.depth, False) if len(text) <= limits.input_chars else None
            if (
                type(args) is dict
                and args.keys() <= validator.declared.keys()
                and not (("\\" in text or "<" in text) and _may_be_unmeant(args, text, validator.declared))
            ):
                try:
                    if validator.accepts(args):
                        return [Judged(Call(call_id, name, args, text, ()), call, place)]
                except (RecursionError, TimeoutError):
                    pass  # The rules meet it again, and say so.
        return self._rules.apply(call, call_id, place)

    @functools.cached_property
    def _rules(self) -> MeaningRules:
        from .rules import MeaningRules  # Loading the repair code takes longer than reading a thousand sound calls.

        return MeaningRules(self._offered, self._limits, self._guessed)


def _may_be_unmeant(args: object, text: str, declared: Container[str]) -> bool:
    from ..repair import unmeant  # Compiling their patterns would add a sixth to the package's import.
    from . import swallowed

    return unmeant.has_unmeant_escape(text) or swallowed.swallowed_markup(args, text, declared) is not None


def _is_repeat(call: CallPart, seen: dict[str, set[Hashable] | CallPart]) -> bool:
    """Whether a call with this id has had the same name and arguments. Those are spelt out only once an id repeats."""
    earlier = seen[call.id]
    spellings = seen[call.id] = {_spelling(earlier)} if isinstance(earlier, CallPart) else earlier
    before = len(spellings)
    spellings.add(_spelling(call))
    return len(spellings) == before


def _spelling(call: CallPart) -> Hashable:
    return call.namespace, call.name, call.source if call.kind is Kind.CUSTOM else spelling(call.source)
