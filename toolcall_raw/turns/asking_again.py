"""What the loop and the gateway make of a turn before they run it or ask the model again.

A doubtful turn is asked about once (`AskOnce`). A finished call that is only repeated as a result is an answer. And a
call that the request rules out is refused (`apply_request_rules`). Each takes a `ParsedOutput`, and gives one back.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable

from ..model.message import CheckedCall, Fault, Placement, RequestRules
from ..model.values import Call, InvalidCall
from ..repair.strict import NOT_STRICT, decode_strict
from .parser import ParsedOutput, Parser

_OUT_OF_PLACE = ("quoted", "untagged", "in_reasoning", "in_result", "after_invented_turn")


class AskOnce:
    """The model is asked once about a doubtful turn. Unless it then makes a valid call, that turn is the answer."""

    def __init__(self) -> None:
        self.open: ParsedOutput | None = None  # The turn that the model is being asked about.

    def settle(self, parsed: ParsedOutput | None, may_ask: bool) -> ParsedOutput | None:
        """Take the next turn, if one came. Returns a doubtful one, this or the last, that is now the answer."""
        asked, self.open = self.open, None
        checked = parsed.checked if parsed else []
        if any(isinstance(it.verdict, Call) for it in checked):
            return None
        if asked is None and checked and all(map(is_doubtful, checked)):
            asked, self.open = (None, parsed) if may_ask else (parsed, None)
        return asked and as_answer(asked)


def is_doubtful(checked: CheckedCall) -> bool:
    return isinstance(checked.verdict, InvalidCall) and checked.verdict.doubtful


def is_surely_meant(checked: CheckedCall) -> bool:
    """Whether the model may be held to making this call."""
    is_out_of_place = checked.fault is not None and checked.fault.reason in _OUT_OF_PLACE
    return checked.part.placement in (None, Placement.TAGGED, Placement.WHOLE_REPLY) and not is_out_of_place


def as_answer(parsed: ParsedOutput) -> ParsedOutput:
    """The output as plain text, with no attempt in it."""
    return parsed._replace(checked=[], rewritten=False, cut=None)


def unless_repeated(parsed: ParsedOutput, parser: Parser, done: Callable[[], Iterable[Call]]) -> ParsedOutput:
    """Takes a turn as the answer if it only repeats finished calls inside result blocks. An error would make it call
    again.
    """
    return as_answer(parsed) if parser.only_repeats(parsed, done) else parsed


# Holds a turn to what its request demands, so that no call of our making is one that the request rules out.


_ONE_AT_A_TIME = Fault("ruled_out", "only one call may be made at a time")


def apply_request_rules(
    request_rules: RequestRules, parsed: ParsedOutput, parser: Parser, is_ours: Callable[[CheckedCall], bool] = bool
) -> ParsedOutput:
    """Refuses the calls that the request rules out, and takes a doubtful one as made where the request demands a call.

    `is_ours` says whether we would be making the call. One that the server made as it stands is left alone.
    """
    if request_rules == RequestRules() or not parsed.checked:
        return parsed
    if request_rules.json_answer and _is_json_answer(parsed, parser):
        return as_answer(parsed)
    several = request_rules.one_call and sum(isinstance(it.verdict, Call) for it in parsed.checked) > 1
    checked = []
    for each in parsed.checked:
        if fault := is_ours(each) and _ruled_out(request_rules, each, several, parser):
            each = parser.judge_again(each, each.part._replace(fault=fault))
        elif request_rules.needs_call and is_doubtful(each) and (written := each.part.text_form):
            as_made = written._replace(placement=Placement.WHOLE_REPLY)
            each = parser.judge_again(each, each.part._replace(text_form=as_made))
        checked.append(each)
    if all(it.part.text_form and it.fault and it.fault.reason == "ruled_out" for it in checked):
        checked = list(map(_doubted, checked))  # Without us it was only text, and so it may stay.
    return parsed._replace(checked=checked)


def _is_json_answer(parsed: ParsedOutput, parser: Parser) -> bool:
    """Whether what looks like calls is the JSON answer that the request asked for."""
    placements = {it.part.placement for it in parsed.checked}
    if placements <= {Placement.WHOLE_REPLY, Placement.DOUBTFUL}:
        return all(it.verdict.raw.lstrip().startswith(("{", "[")) or is_doubtful(it) for it in parsed.checked)
    return None not in placements and decode_strict(parsed.message.text, parser.limits.depth) is not NOT_STRICT


def _ruled_out(request_rules: RequestRules, checked: CheckedCall, several: bool, parser: Parser) -> Fault | None:
    name, allowed = checked.verdict.name, request_rules.allowed
    if allowed is not None and name in (parser.offered or ()) and name not in allowed:
        return Fault("ruled_out", f"the only tools that may be called now are: {', '.join(sorted(allowed)) or 'none'}")
    return _ONE_AT_A_TIME if several and isinstance(checked.verdict, Call) else None


def _doubted(checked: CheckedCall) -> CheckedCall:
    assert isinstance(checked.verdict, InvalidCall)
    return checked._replace(verdict=dataclasses.replace(checked.verdict, doubtful=True))
