"""What a run learns from the history that it is given about calls that must not run again."""

from __future__ import annotations

from collections.abc import Hashable

from ..execution.results import OUTCOME_UNKNOWN
from ..execution.settings import Execution
from ..model.values import Call, Result
from ..turns.outcomes import succeeded
from ..turns.pairing import History


def calls_done(history: History, execution: Execution) -> dict[Hashable, Result]:
    """The first result of each call to a `once` tool that has succeeded, or may have, since the user last wrote."""
    if not any(tool.once for tool in execution.tools.values()):
        return {}
    return {
        key: Result(slot.reply.text, "error" if slot.reply.text.startswith(OUTCOME_UNKNOWN) else "success")
        for slot in reversed(succeeded(with_our_tags(history)))
        for call in slot.verdicts
        if slot.reply and isinstance(call, Call) and (key := execution.once_key(call)) is not None
    }


def with_our_tags(history: History) -> History:
    """A history in text holds our `<tool>` blocks, even if its toolbox does not read that form from a model."""
    return History(history.given, history.reader.with_our_tags)
