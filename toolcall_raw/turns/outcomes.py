"""What a history says has happened: which words are the user's, and which calls have succeeded since."""

from __future__ import annotations

from typing import NamedTuple

from ..model.message import Attachment, Part, Text
from ..wire import text
from ..wire.media import carried_in
from .pairing import History, Link, Step, StoredCall, reads_like_a_result


class Carrier(NamedTuple):
    """A user message that holds a turn's results as text, or their media."""

    media: dict[int, list[Attachment]]  # By the result's place in its turn.
    users_own: tuple[Part, ...]  # What the user wrote or attached beside them.


def carrier_after(step: Step) -> Carrier | None:
    follower = step.follower
    if not (follower and follower.kind == "other" and follower.role == "user" and step.slots):
        return None
    media, others = carried_in(follower.parts)
    if step.slots[0].link is not Link.IN_TEXT or not reads_like_a_result(follower):
        return Carrier(media, tuple(others)) if media else None
    said = "\n".join(it.text for it in others if isinstance(it, Text))
    is_told_apart = len(text.results_in(said)) == len(step.slots)  # Otherwise all of the text is taken for the result.
    words = text.beside_results(said) if is_told_apart else ""
    return Carrier(media, (*([Text(words)] if words else []), *(it for it in others if not isinstance(it, Text))))


def written_by_user(history: History) -> set[int]:
    """The indexes of the messages that hold the user's own words."""
    carriers = {step.follower: carrier for step in history.steps if (carrier := carrier_after(step))}
    return {
        entry.index
        for entry in history.entries
        if entry.kind == "other" and entry.role == "user"
        if (carriers[entry].users_own if entry in carriers else not text.is_reminder(entry.text))
    }


def succeeded(history: History) -> list[StoredCall]:
    """The calls since the user's last message whose reply is not marked as an error."""
    since = max(written_by_user(history), default=-1)
    return [it for it in history.slots if it.reply and not it.reply.reply.failed and it.step.entry.index > since]
