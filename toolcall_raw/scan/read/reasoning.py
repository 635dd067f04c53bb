"""Reads reasoning: `<think>` and its kin, and the text up to their closers."""

from __future__ import annotations

import re

from ..affixes import AFFIXED, THOUGHT_TOKEN, closers_of
from ..cursor import Paused, Sink
from ..dialects import ANSWER_TAGS
from ..patterns import markers
from ..pieces import Effect, Piece, Place, Start
from ..sentences import has_ended, is_word
from .source import ScanInput


def read_thought_tag(source: ScanInput, start: Start, place: Place) -> Paused[Piece]:
    cursor, grammar, tag = source.cursor, source.grammar, source.cursor.take(start.text)
    is_token = tag not in grammar.kinds and tag.startswith("<|")
    closers = (grammar.reasoning[tag],) if tag in grammar.reasoning else closers_of(tag) if is_token else ()
    # "Write <think>this</think> first" shows the tags, though they are glued to their text.
    line = "" if has_ended(place.before) else place.before.rpartition("\n")[2]
    is_shown = line.strip() and (yield from cursor.look(r"[^\r\n]")) if closers else f"<{tag[2:]}" in line
    is_text = is_shown or (yield from is_word(cursor, place.before))
    if closers:
        if is_text and place.opens_reply:  # Some models write "<think> It is…", but then they close it.
            inside, closer = yield from cursor.text_until(markers(*closers))
            cursor.unread(inside)
            is_text = not closer
        return Piece(Effect.PROSE, tag) if is_text else Piece(Effect.REASONING, tag, closers=closers)
    if not is_text and (is_token or tag in grammar.kinds):
        return Piece(Effect.END_OF_REASONING, tag)
    return Piece(Effect.PROSE if place.has_reasoned else Effect.MAY_END_REASONING, tag)


def read_answer_tag(source: ScanInput, start: Start, place: Place) -> Paused[Piece | None]:
    """`<answer>` is markup only straight after reasoning, and its closer only after it."""
    yield from ()
    if start.text in ANSWER_TAGS and place.has_reasoned and place.opens_reply:
        return Piece(Effect.ANSWER_TAG, source.cursor.take(start.text))
    is_closer = start.text not in ANSWER_TAGS and Effect.ANSWER_TAG in place.seen
    return Piece(Effect.TOKEN, source.cursor.take(start.text)) if is_closer else None


def read_reasoning(source: ScanInput, closers: tuple[str, ...], think: Sink, any_closer: bool = False) -> Paused[str]:
    """Pass reasoning to `think` up to a closer, which is returned. It is consumed, unless it opens something else.

    `any_closer`: the prompt opened the reasoning, so its closer may have any affix.
    """
    cursor, previous = source.cursor, ""

    def keep(text: str) -> None:
        nonlocal previous
        previous = text[-1]
        think(text)

    stops = markers(*closers, "</", "<|") if any_closer else markers(*closers)
    while closer := (yield from cursor.until(stops, keep)):
        if closer not in closers and not (closer := (yield from _closer_with_affix(source))):
            keep(cursor.take("<"))
        elif closer.strip() in source.grammar.rows:
            break
        elif cursor.take(closer) and previous in ("`", '"') and (yield from cursor.next_char()) == previous:
            keep(closer)  # It is quoted.
        else:
            break
    return closer


def _closer_with_affix(source: ScanInput) -> Paused[str]:
    tag = yield from source.cursor.look(AFFIXED, THOUGHT_TOKEN)
    names_thought = tag and re.search("(?i)think|thought|reason", tag[0])
    return tag[0] if tag and names_thought and not (tag[0].endswith("|>") and closers_of(tag[0])) else ""
