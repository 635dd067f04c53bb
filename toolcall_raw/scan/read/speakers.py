"""Reads what the model wrote for another speaker: a tool's result, or a turn of the user.

No tool has run and no user has spoken, so the model has made that up. Its own turn ends there, and a later call
rests on nothing real. Where the turn may be a sample, the rest of the reply is awaited, and only a call in it decides.
"""

from __future__ import annotations

from ...model.faults import MADE_UP, Fault
from ...model.message import CallPart
from .. import dialects as table
from ..affixes import THOUGHT_END, THOUGHT_START
from ..cursor import Paused
from ..patterns import any_of, compiled, markers
from ..pieces import Effect, Evidence, Piece, Place, Start, has_start_tag
from ..sentences import is_word
from .bare import NO_ARGUMENTS_KEY
from .source import ScanInput

_IN_RESULT = Fault("in_result", "it is inside the tags of a result, which only a tool writes")
# What shows that "User:" is no field of a record: it answers a question, or the model's own label comes later.
_SURE_TURN = (
    rf"(?m)[?？؟]\s*^(?:{any_of(table.USER_LABELS)})|{any_of(table.OTHER_TURNS)}"
    r"|^[#* ]*(?i:assistant|ai|助手)\** ?[:：]|^(?:assistant|model)$"
)


def read_speaker(source: ScanInput, start: Start, place: Place) -> Paused[Piece]:
    # After a call in a sentence, only a line break gives a label a line of its own.
    is_in_line = place.shares_line and not source.cursor.text.endswith("\n", 0, source.cursor.pos)
    cursor, opener = source.cursor, source.cursor.take(start.text)
    if is_label := opener in table.SPEAKER_LABELS:
        is_sure = bool(place.last_call) and (place.after_markup or "Observation" in opener)
        is_text = is_in_line or (opener not in table.USER_LABELS and not is_sure)
    else:
        is_text = not place.starts_line and (yield from is_word(cursor, place.before))
        # A turn that starts a line, with no end token before it, may show what a template looks like.
        follows_own_turn = not place.starts_line or (place.after_markup and not place.opens_reply)
        is_sure = bool(place.last_call) or (follows_own_turn and Effect.SAMPLE_TURN not in place.seen)
    if is_text or source.is_nested:
        return Piece(Effect.PROSE if is_text else Effect.TOKEN, opener)
    if opener in table.RESULTS and not place.last_call:
        return (yield from _read_result(source, opener)) if place.starts_line else Piece(Effect.PROSE, opener)
    if not is_sure and Effect.SAMPLE_TURN in place.seen:
        return Piece(Effect.PROSE, opener)
    rest, _ = yield from cursor.text_until(markers())
    if is_sure or _has_call_after_turn(source, place.before[-8:] + opener + rest):
        return _as_made_up(source, opener, rest, place)
    cursor.unread(opener + rest)  # With the opener, since the finder looks at what stands before a name.
    return Piece(Effect.SAMPLE_TURN if rest.strip() or is_label else Effect.TOKEN, cursor.take(opener))


def _has_call_after_turn(source: ScanInput, text: str) -> bool:
    turn = compiled(_SURE_TURN).search(text)
    return bool(turn and any(map(has_start_tag, source.look_into(text[turn.end() :]))))


def _read_result(source: ScanInput, opener: str) -> Paused[Piece]:
    """A result block that follows no call stays in the text, and a call in it is refused."""
    inside, closer = yield from source.cursor.text_until(markers(table.RESULTS[opener]))
    calls = _calls_after(source, opener, inside, _IN_RESULT)
    return Piece(Effect.PROSE, opener + inside + source.cursor.take(closer), calls, Evidence.IN_RESULT)


def _as_made_up(source: ScanInput, opener: str, rest: str, place: Place) -> Piece:
    grammar = source.grammar
    # If the prompt opened reasoning that ends only now, the model was thinking a call and its result through.
    ends = f"(?P<end>{THOUGHT_END}|{any_of(set(grammar.reasoning_ends) - set(table.MESSAGE_ENDS))})"
    tag = compiled(f"{THOUGHT_START}|{any_of(grammar.reasoning)}|{ends}").search(rest)
    if tag and tag["end"] and not (place.has_reasoned or Effect.MAY_END_REASONING in place.seen):
        source.cursor.unread(rest[tag.start() :])
        return Piece(Effect.MAY_END_REASONING, opener + rest[: tag.start()])
    return Piece(Effect.MADE_UP, opener + rest, _calls_after(source, opener, rest, MADE_UP))


def _calls_after(source: ScanInput, opener: str, text: str, fault: Fault) -> tuple[CallPart, ...]:
    """A result may name its tool too, but has no arguments."""
    text = compiled(r"\A[^<>]*>").sub("", text) if opener == "<tool_result" else text
    found = [it for it in source.look_into(text) if it.arguments is not None or it.fault is not NO_ARGUMENTS_KEY]
    return tuple(it._replace(fault=fault) for it in found)
