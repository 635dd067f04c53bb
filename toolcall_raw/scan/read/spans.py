"""Reads on to the end of a span of backticks or quotes, to learn whether it quotes the call that it holds."""

from __future__ import annotations

import functools
import io

from ..cursor import SPACE, Paused
from ..grammar import Grammar
from ..patterns import Markers, markers
from ..pieces import Effect, Place, Start, StartKind
from .source import ScanInput
from .tagged import read_tagged


def read_span(source: ScanInput, place: Place, first: str) -> Paused[tuple[str, bool]]:
    """The rest of the span, and whether it closed. `first` is what has been read of it from its start on.

    A span ends with its line, unless the markup that it quotes goes on.
    """
    cursor, closer = source.cursor, place.span
    text, after_markup = io.StringIO(), True
    text.write(first)

    def keep(prose: str) -> None:
        nonlocal after_markup
        text.write(prose)
        after_markup = after_markup and prose.isspace()

    while marker := (yield from cursor.until(_stops(source.grammar, closer[0]), keep)):
        grammar = source.grammar
        if marker == "<":
            if not (yield from source.learn_affix(after_markup)):
                text.write(cursor.take("<"))
        elif marker in grammar.openers:
            piece = yield from read_tagged(source, Start(StartKind.OPENER, marker), place)
            assert piece
            text.write(piece.raw)
            after_markup = piece.effect is not Effect.MENTION
        elif marker in grammar.closers:
            text.write(cursor.take(marker))
        elif marker == "\n":
            space = yield from cursor.run(SPACE)
            if not (after_markup and (yield from cursor.at(markers("`", "<", *grammar.stops)))):
                cursor.unread(space)
                break
            text.write(space)
        elif marker != closer[0]:
            break
        else:
            found = yield from cursor.look(r"`+(?P<next>.?)" if place.in_ticks else r".(?P<next>.?)")
            assert found
            mark, follower = found[0][: found.start("next")], found["next"]
            text.seek(max(0, text.tell() - 1))
            previous = text.read()
            if place.in_ticks and ((mark != closer and len(mark) > 2) or (previous.isspace() and follower.isalnum())):
                break  # It opens a fence or another span.
            keep(cursor.take(mark))
            if mark == closer and not (closer in "'’" and follower.isalpha()):
                return text.getvalue(), True
    return text.getvalue(), False


@functools.lru_cache(maxsize=64)
def _stops(grammar: Grammar, closer: str) -> Markers:
    """A closing tag of reasoning ends a quote, which is likelier to be a stray one than a backtick is."""
    ends = () if closer == "`" else grammar.reasoning_ends
    return Markers((*grammar.openers, *grammar.closers, *ends, closer, "<", "\n"))
