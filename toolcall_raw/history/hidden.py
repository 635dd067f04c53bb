"""Notices that a model repeats a call because its template has hidden that call from it.

`for_model` prevents this, but only once an id proves that the server parses no calls. The first call may have been
untagged or broken, and Ollama's Python SDK drops all ids.
"""

from __future__ import annotations

from ..model.values import Call
from ..scan.marks import mark_of
from ..turns.outcomes import succeeded
from ..turns.pairing import History
from ..turns.reader import Reading


def may_repeat_hidden_call(reading: Reading) -> bool:
    """A quick no for most turns: only a valid call that a server left in the text can."""
    return reading.message.api != "text" and any(
        it.part.written and isinstance(it.verdict, Call) for it in reading.judged
    )


def dialect_of_repeat(reading: Reading, history: History) -> str | None:
    """The turn's dialect, if it calls a tool that has succeeded since the user's last message, in a native history.

    Such a turn must not run. The model is asked again, with the history in that dialect.
    """
    if not all(mark_of(slot.id) for slot in history.slots if slot.id):
        return None  # The server parsed one, so its template shows them.
    done = {slot.name for slot in succeeded(history) if not slot.step.in_text}
    repeats = (it.part.written for it in reading.judged if isinstance(it.verdict, Call) and it.verdict.name in done)
    return next((written.dialect for written in repeats if written), None)
