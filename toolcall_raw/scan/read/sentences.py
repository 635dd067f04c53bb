"""Tells a tag that is used from one that is a word in a sentence."""

from __future__ import annotations

from ..cursor import Cursor, Paused
from ..patterns import compiled
from ..pieces import CJK, Place

_GOES_ON = r" [a-z]|[,.;:)\"'”’*」』]"


def is_mention(cursor: Cursor, place: Place, unspaced: bool = True) -> Paused[bool]:
    """Whether the tag just read has a sentence on both sides. `unspaced`: also in a script that has no spaces."""
    if unspaced and compiled(f"[{CJK}：]").match(place.before[-1]):
        return bool((yield from cursor.look(f"[{CJK}：]")))
    if place.starts_line or place.before[-1] not in " (\"'“‘*「『":
        return False
    return bool((yield from cursor.look(_GOES_ON)))
