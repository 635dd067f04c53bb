"""Reads a call's tags where no call is open. Each is prose, litter, or the sign of a lost call."""

from __future__ import annotations

import re

from ...model.faults import CUT_OFF, NO_START
from .. import dialects as table
from ..affixes import HALF_AFFIXED
from ..cursor import SPACE, Paused
from ..patterns import compiled, markers
from ..pieces import Effect, Evidence, Piece, Place, Start, calls_piece, refused, written_of
from ..rows import Body
from ..sentences import is_word
from .parameters import read_parameters
from .source import ScanInput


def read_token(source: ScanInput, start: Start, place: Place) -> Paused[Piece]:
    token = source.cursor.take(start.text)
    is_text = not (place.after_markup and place.last_call) and (yield from is_word(source.cursor, place.before))
    return Piece(Effect.PROSE if is_text else Effect.TOKEN, token)


def read_closer(source: ScanInput, start: Start, place: Place) -> Paused[Piece]:
    cursor, grammar, closer = source.cursor, source.grammar, start.text
    may_end_text = closer == table.END_OF_SEQUENCE and "<s>" not in place.before
    if closer in table.MESSAGE_ENDS or (may_end_text and (yield from cursor.look(r"</s>\s*\Z"))):
        return (yield from read_token(source, start, place))
    cursor.take(closer)
    if place.after_markup and place.last_call:
        return Piece(Effect.MARKUP, closer)
    follows_body = place.before.rstrip().endswith(("```", "}", "]", ")", *grammar.ends_before.get(closer, ())))
    if Effect.MENTION in place.seen or (not follows_body and (yield from is_word(cursor, place.before))):
        return Piece(Effect.PROSE, closer)
    if follows_body and closer in grammar.end_tags:
        call = refused(NO_START._replace(position=-1), place.before.strip() + closer)
        return calls_piece(closer, [call], grammar.dialect_of[closer])
    return Piece(Effect.MARKUP if place.after_markup or place.last_call else Effect.LOOSE, closer)


def read_key(source: ScanInput, start: Start, place: Place) -> Paused[Piece | None]:
    """Read parameters whose call's start is lost."""
    row, follows_call = source.grammar.key_starts[start.text], place.after_markup and place.last_call
    has_other_uses = row.needs_tool and not (follows_call or place.opens_reply)
    if place.in_sentence or has_other_uses or not (row.tags and (yield from source.cursor.look(row.tags.key))):
        return None
    call = yield from read_parameters(source, row, "")
    piece = calls_piece(call.source, [call], row.dialect)
    return piece._replace(effect=Effect.STRAY) if follows_call else piece  # They could be the rest of that call.


def read_value_end(source: ScanInput, start: Start, place: Place) -> Paused[Piece]:
    """Reads a stray `</parameter>` or its like: we missed a call's start, or ended one too early."""
    cursor, end, last = source.cursor, source.cursor.take(start.text), place.last_call
    has_raw_values = last and (written_of(last).untyped or written_of(last).dialect in source.grammar.in_tags)
    if place.after_markup and last and not has_raw_values:
        return Piece(Effect.MARKUP, end)
    space = yield from cursor.run(SPACE)
    is_stray = yield from cursor.at(source.grammar.after_value)
    cursor.unread(space)
    return Piece(Effect.STRAY if is_stray else Effect.PROSE, end)


def read_raw_quote(source: ScanInput, start: Start, place: Place) -> Paused[Piece]:
    """After a call in its dialect, it shows that a quote lost its partner. Elsewhere it may open a value."""
    cursor, quote = source.cursor, source.cursor.take(start.text)
    if place.last_call and written_of(place.last_call).dialect == source.grammar.quotes[quote]:
        return Piece(Effect.STRAY, quote)
    if not place.before.endswith((":", "[", ",")):
        return Piece(Effect.PROSE, quote)
    inside, closer = yield from cursor.text_until(markers(quote))
    hidden = () if closer else tuple(source.look_into(inside))
    return Piece(Effect.PROSE, quote + inside + cursor.take(closer), hidden, Evidence.UNCLEAR)


def read_half_opener(source: ScanInput, start: Start, place: Place) -> Paused[Piece | None]:
    """The reply ends in the middle of a marker, such as `<tool_ca`."""
    yield from ()
    half = start.text.rstrip()
    plain = re.sub(r"<.*(?=tool_c|function_c)", "<", half) if compiled(HALF_AFFIXED).match(half) else half
    if place.in_sentence or not re.match(r"[^\w`]+\w{3}", half):
        return None
    for opener, rows in source.grammar.rows.items():
        for row in rows if opener.startswith((half, plain)) else ():
            opens_call = row.weak is None or compiled(row.weak).match("")
            if opens_call and not row.needs_tool and row.body not in (Body.REASONING, Body.ANSWER):
                return calls_piece(source.cursor.take(start.text), [refused(CUT_OFF, half)], row.dialect)
    return None
