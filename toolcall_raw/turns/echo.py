"""The message that goes back for a turn: the model's own, with a call for each verdict."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..model.judged import Judged, Verdict
from ..model.message import CallPart, Message, Part
from ..wire.codec import Codec
from .reader import Reading


def echo_of(reading: Reading, said: Callable[[], str]) -> Message:
    """The assistant message to send back, with one call for each verdict. Only a server's ids are in it yet."""
    message = reading.message.with_text(said()) if reading.rewritten else reading.message
    return message.with_calls_at((judged.place, _call_for(judged)) for judged in reading.judged)


def _call_for(judged: Judged) -> CallPart:
    verdict, part = judged.verdict, judged.part
    arguments = verdict.raw if judged.echo_arguments is None else judged.echo_arguments
    name, call_id = part.name if part.namespace else verdict.name, verdict.id if part.id and not part.written else ""
    return CallPart(
        name,
        arguments,
        call_id,
        None if part.outside_call_field else part.native,
        part.kind,
        judged.fault,
        part.namespace,
    )


def addressed(echo: Message, verdicts: Sequence[Verdict], words: Callable[[], Sequence[Part]], codec: Codec) -> Message:
    """The echo for that API: with an id on each call if it needs one, and only its `words` if it is another API."""
    own, verdict_of = codec.owns(echo), iter(verdicts)
    parts: list[Part] = []
    for part in echo.parts if own else [*words(), *echo.calls]:
        if isinstance(part, CallPart):
            verdict = next(verdict_of)
            call_id = verdict.id if codec.rules.needs_ids or (own and (part.id or _is_marked(verdict.id))) else ""
            parts.append(part._replace(id=call_id, name=part.name if own and part.namespace else verdict.name))
        else:
            parts.append(part)
    return echo._replace(parts=tuple(parts))


def _is_marked(call_id: str) -> bool:
    from ..scan.marks import mark_of

    return mark_of(call_id) is not None
