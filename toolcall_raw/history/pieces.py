"""The pieces that a history is cut into while it is rewritten, and the rule by which they are joined into messages."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..model.message import Message, Reply
from ..wire.codec import Rules
from ..wire.outgoing import kept_apart


class Piece(NamedTuple):
    message: Message
    origin: int | None  # The index of the message that it came from, or goes into.
    is_new: bool = False  # It is written anew, as another API's message is.


def joined(pieces: Iterable[Piece], rules: Rules, alternating: bool) -> Iterator[Piece]:
    """What was one message is one again. `alternating`: so are neighbours of one role, where the API wants that."""
    runs: list[list[Piece]] = []
    for piece in pieces:
        if piece.message.role == "tool" and rules.results_in_one_message:
            piece = piece._replace(message=piece.message._replace(role="user"))
        if runs and _goes_with(runs[-1][-1], piece, rules, alternating and rules.roles_alternate):
            runs[-1].append(piece)
        elif piece.message.parts or not piece.is_new:
            runs.append([piece])
    for run in runs:
        parts, is_new = tuple(part for it in run for part in it.message.parts), any(it.is_new for it in run)
        if is_new and not rules.keeps_texts_apart:
            parts = kept_apart(parts, by_media=rules.keeps_media_in_place)
        native = next((it.message.native for it in run if it.message.native), None)
        yield Piece(run[0].message._replace(parts=parts, native=native), run[0].origin, is_new)


def _goes_with(last: Piece, piece: Piece, rules: Rules, alternating: bool) -> bool:
    if last.message.role != piece.message.role or (piece.message.role == "tool" and not rules.results_in_one_message):
        return False
    was_one = last.origin == piece.origin
    if was_one and not (last.is_new or piece.is_new):
        return True
    if rules.results_stand_alone and _has_result(last) != _has_result(piece):
        return False
    return was_one or (alternating and (last.is_new or piece.is_new))


def _has_result(piece: Piece) -> bool:
    return any(isinstance(part, Reply) for part in piece.message.parts)
