"""The reply that a tool's outcome becomes."""

from __future__ import annotations

from typing import Any

from ..execution.results import (
    OUTCOME_UNKNOWN,
    as_reply_text,
    as_result,
    is_in_doubt,
    plain_of,
    split_media,
    without_middle,
)
from ..model.message import CallPart, Kind, Reply
from ..wire.fields import flagged, is_flagged
from ..wire.media import attachment
from ..wire.outgoing import Outgoing
from .reader import ReplyRule


def reply_to(call: CallPart, outcome: Any, rule: ReplyRule, max_chars: int | None, outgoing: Outgoing) -> Reply:
    result = as_result(outcome)
    content, media = split_media(result.content)
    plain, files = plain_of(content), tuple(attachment(it.mime_type, it.data, None) for it in media)
    text = as_reply_text(plain)
    # A later run goes by the error mark alone, so a `once` tool's reply has it only if the call may be made again.
    failed = result.status == "error" and not is_in_doubt(text)
    text = f"Result: {text}" if rule.once and not failed and is_flagged(text) else text
    reply = Reply(text, failed=failed, call=call, value=plain if call.kind is Kind.BUILT_IN else None, media=files)
    return _capped(outgoing.reply(reply), max_chars if rule.max_chars is ... else rule.max_chars, call.name)


def _capped(reply: Reply, most: int | None, name: str) -> Reply:
    """The words that say how the call ended stay first, and count, also where the codec has yet to add them."""
    if most is None or len(flagged(text := reply.text, reply.failed)) <= most:
        return reply
    import logging  # Loaded late, to keep the package's import quick.

    logging.getLogger("toolcall_raw").warning("cut a result of %r from %d characters to %d", name, len(text), most)
    mark = next((it for it in (OUTCOME_UNKNOWN, "Error:") if text.startswith(it)), "")
    rest = without_middle(text[len(mark) :], most - len(flagged(mark, reply.failed)))
    return reply._replace(text=(mark + rest)[:most])
