"""Reads calls with no start tag: bare JSON, `[f(a=1)]`, `f(a=1)`, and a name before its arguments."""

from __future__ import annotations

import re

from ...model.faults import TOO_DEEP, UNKNOWN_FORM, UNTAGGED, Fault
from ...model.message import CallPart, Standing
from ...model.values import Repair
from ...repair.document import repair_of
from ...repair.literal import Syntax
from ..cursor import Paused
from ..patterns import markers
from ..pieces import (
    MISSING_TAG,
    UNKNOWN,
    Effect,
    Evidence,
    Piece,
    Place,
    Start,
    amended,
    calls_piece,
    has_start_tag,
    has_values,
    repaired,
    written_of,
)
from ..rows import Body
from ..shapes import FENCE, KEYWORD_CALL, OPENING, PYTHON_HEAD
from .literals import LiteralBody
from .source import ScanInput

_NAME_THEN_OBJECT = r"""(?P<name>[^\W\d][\w.\\-]*)(?P<gap>\s*)(?=\{\s*(?:["'“][^"'”\n]*["'”]?|\w+\s*:|\}|\Z))"""
_HEADS = {
    r"(?:\[\s*)?[{｛]": Body.BARE_OBJECTS,
    r"\[\s*" + PYTHON_HEAD: Body.BARE_PYTHON,
    r"(?P<name>[^\W\d][\w.\\-]*)\(": Body.BARE_PYTHON,
    _NAME_THEN_OBJECT: Body.BARE_NAME,
}
_TICKS = re.compile(r"`*")

NO_ARGUMENTS_KEY = Fault("untagged", 'its parameters are not inside "arguments"')
_UNFINISHED_LIST = Fault("truncated", "the list that holds it is not closed")
_NO_TAG = Repair("untagged", "read a call that has no tags")


def read_opening(source: ScanInput, place: Place) -> Paused[Piece | None]:
    """Read a call that opens the reply, where it may be fenced, or name a tool that is not offered."""
    cursor = source.cursor
    openings = (OPENING, KEYWORD_CALL) if source.envelopes.offered is None else (OPENING,)
    is_marker = not source.grammar.rows or (yield from cursor.at(source.grammar.block_starts))
    if is_marker or not (yield from cursor.look(*openings)):
        return None
    fence = yield from cursor.look(FENCE)
    opener = cursor.take(fence[0]) if fence else ""
    is_code = re.match(r"```\w", opener) and (yield from cursor.look(r"\w"))
    ends_call = opener and place.last_call and has_start_tag(place.last_call)
    piece = None if ends_call else (yield from _read(source, place, opener))
    if piece and not (is_code and piece.evidence is Evidence.FOREIGN):
        return piece
    cursor.unread(piece.raw if piece else opener)
    return None


def read_bare(source: ScanInput, start: Start, place: Place) -> Paused[Piece | None]:
    return None if start.lead else (yield from _read(source, place, ""))


def _read(source: ScanInput, place: Place, fence: str) -> Paused[Piece | None]:
    cursor, grammar = source.cursor, source.grammar
    if not (head := (yield from cursor.look(*_HEADS))):
        return None
    kind, body, start = _HEADS[head.re.pattern], LiteralBody(source), ""
    if kind is Body.BARE_NAME:
        start = cursor.take(head[0])
        yield from body.read_arguments(head["name"], Syntax.JSON)
    else:
        yield from body.read_calls(tagged=False)
    calls, raw = body.calls, start + body.raw
    follower = (yield from cursor.at(grammar.after_call)) or (yield from cursor.next_char())
    may_be_a_rest = not (place.starts_line or head[0].startswith(("[", "{", "｛")))  # Of a list whose start is lost.
    if calls and follower in grammar.end_tags and not (fence or may_be_a_rest):
        calls[0] = amended(repaired(calls[0], MISSING_TAG), standing=Standing.WHOLE_REPLY)
        return calls_piece(raw + cursor.take(follower), calls, grammar.dialect_of[follower])
    closes_fence = bool(fence) and (yield from cursor.at(markers("```")))
    is_listing = len(calls) > 1 and body.whole and all(it.arguments is None and not has_values(it) for it in calls)
    is_call = calls and not is_listing and (body.shaped or start) and (kind in grammar.bare or grammar.reads_all)
    if not (is_call or fence) and (is_listing or (calls and calls[-1].fault is TOO_DEEP)):
        return Piece(Effect.PROSE, raw)  # Reading it again from each of its starts would find no more.
    if not is_call or (fence and follower and not closes_fence):
        cursor.unread(raw)
        return None
    raw = fence + raw + ((yield from cursor.run(_TICKS)) if closes_fence else "")
    is_known_form = kind in grammar.bare and (not start or "\n" in head["gap"])
    calls = [_as_whole_reply(call, body, kind, is_known_form) for call in calls]
    calls = [repaired(call, repair_of("fence")) for call in calls] if fence else calls
    return calls_piece(raw, calls, grammar.bare.get(kind, UNKNOWN), _evidence(source, body, place))


def _as_whole_reply(call: CallPart, body: LiteralBody, kind: Body, is_known_form: bool) -> CallPart:
    call = amended(call, standing=Standing.WHOLE_REPLY)
    # With no opener, `f({…})` may pass the object as the first parameter.
    call = call.refused(UNKNOWN_FORM) if repair_of("parentheses") in written_of(call).repairs else call
    if body.in_list or not (body.whole and is_known_form):
        return call.refused(_UNFINISHED_LIST if body.in_list else call.fault or UNTAGGED)
    if call.arguments is None:
        return call.refused(NO_ARGUMENTS_KEY)
    return repaired(call, _NO_TAG) if kind is Body.BARE_OBJECTS else call


def _evidence(source: ScanInput, body: LiteralBody, place: Place) -> Evidence:
    envelopes = source.envelopes
    if not (body.whole or place.opens_reply) and source.grammar.block_starts.pattern.search(body.raw):
        return Evidence.UNCLEAR  # It may have swallowed a real call.
    names_a_tool = envelopes.offered is None or any(envelopes.is_offered(call.name) for call in body.calls)
    return Evidence.BARE if names_a_tool else Evidence.FOREIGN
