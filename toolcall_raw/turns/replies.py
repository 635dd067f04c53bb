"""The reply that a tool's outcome becomes."""

from __future__ import annotations

from typing import Any

from ..execution.results import OUTCOME_UNKNOWN, as_reply_text, as_result, is_in_doubt, plain_of, split_media
from ..model.message import CallPart, Kind, Reply
from ..wire.fields import is_flagged
from ..wire.media import attachment
from .reader import ReplyRule


def reply_to(call: CallPart, outcome: Any, rule: ReplyRule, max_chars: int | None) -> Reply:
    result = as_result(outcome)
    content, media = split_media(result.content)
    plain, files = plain_of(content), tuple(attachment(it.mime_type, it.data, None) for it in media)
    text = as_reply_text(plain, max_chars if rule.max_chars is ... else rule.max_chars)
    failed = result.status == "error"
    # A later run goes by the error mark alone, so a `once` tool's reply has it only if the call may be made again.
    if rule.once and is_in_doubt(result):
        text, failed = f"{OUTCOME_UNKNOWN} {text}", False
    elif rule.once and not failed and is_flagged(text):
        text = f"Result: {text}"
    return Reply(text, failed=failed, call=call, value=plain if call.kind is Kind.BUILT_IN else None, media=files)
