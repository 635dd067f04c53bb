"""What one of the upstream's turns means for the client: pass it on, mend it, or ask again."""

from __future__ import annotations

from ..model.judged import Judged
from ..model.message import CallPart, End, Kind, Message, Opaque, Part
from ..model.values import Call, InvalidCall
from ..tools.tool import origin_of
from ..turns.echo import echo_of
from ..turns.reader import Reading
from ..wire.codec import Codec
from ..wire.stored import is_servers_work
from .offer import Offer


class Verdict:
    def __init__(self, reading: Reading, offer: Offer, codec: Codec) -> None:
        self.reading = reading
        self._offer = offer
        self._codec = codec
        self._ours = [it for it in reading.judged if offer.is_compiled(it.part)]
        self.invalid = [it.verdict for it in self._ours if isinstance(it.verdict, InvalidCall)]
        end = reading.message.ending.end
        # Asking again would meet the same limit or filter.
        self.is_cut = end is End.FILTER or (
            end is End.LENGTH and (bool(self.invalid) or not any(it.part.aside for it in self._ours))
        )

    @property
    def may_ask_again(self) -> bool:
        """Not where a tool would run twice on the server, or where we could not answer one of the calls."""
        parts = self.reading.message.parts
        return len(self._ours) == len(self.reading.judged) and not any(
            isinstance(it, Opaque) and is_servers_work(it) for it in parts
        )

    def changes(self) -> list[str]:
        """What differs from the upstream's turn, and why."""
        found = [change for it in self._ours if (change := self._change_of(it))]
        return found + ["dropped a copy of a call"] * (
            len({it.place for it in self.reading.judged if not it.part.aside})
            < sum(not it.aside for it in self.reading.message.calls)
        )

    def _change_of(self, judged: Judged) -> str | None:
        verdict, part = judged.verdict, judged.part
        if isinstance(verdict, InvalidCall):
            return f"left out {verdict.name or 'a call'} ({verdict.reason})"
        wanted = str if self._codec.rules.arguments_are_text else dict
        is_object = isinstance(part.arguments, wanted) and (
            part.kind is Kind.CUSTOM or verdict.raw.lstrip().startswith("{")
        )
        causes = ["in the text"] if part.aside else ["id"] * (part.id != verdict.id) + ["arguments"] * (not is_object)
        causes += dict.fromkeys(repair.code for repair in verdict.repairs)
        return f"mended {verdict.name} ({', '.join(causes)})" if causes else None

    def message(self) -> Message:
        """The turn with its valid calls in the API's own form, and without the others."""
        echo, judged = echo_of(self.reading), iter(self.reading.judged)
        parts = (self._outgoing(it, next(judged)) if isinstance(it, CallPart) else it for it in echo.parts)
        return echo._replace(parts=tuple(it for it in parts if it is not None))

    def _outgoing(self, call: CallPart, judged: Judged) -> Part | None:
        verdict = judged.verdict
        if not self._offer.is_compiled(judged.part):
            return judged.part
        if not isinstance(verdict, Call):
            return None
        tool = self._offer.tools[verdict.name]
        if tool.custom_format is not None:
            call = call._replace(kind=Kind.CUSTOM, arguments=verdict.args["input"])
        if namespace := origin_of(tool).get("namespace"):
            call = call._replace(name=origin_of(tool)["name"], native={**(call.native or {}), "namespace": namespace})
        return call._replace(id=verdict.id)
