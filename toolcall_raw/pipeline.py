"""The one path from a reading to a `Turn`: look for calls in its text, then judge every attempt."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .attempt import CUT_OFF, Attempt, Fault, refused, too_long
from .judge.verdicts import Judge, Offered
from .turn import Turn
from .values import Limits
from .wire.base import Reading
from .wire.formats import usual_finish_reason

if TYPE_CHECKING:
    from .scan.output import Events
    from .scan.scanner import Scanned, Scanner

_REJECTED = Fault("rejected_by_server", "the server could not read it as a call to one of the tools")
_CUTS = frozenset(
    {"length", "content_filter", "error", "failed", "cancelled", "aborted", "insufficient_system_resource"}
)


def is_cut(finish_reason: str | None) -> bool:
    return usual_finish_reason(finish_reason) in _CUTS


class Pipeline:
    def __init__(self, offered: dict[str, Offered] | None, dialects: frozenset[str], limits: Limits) -> None:
        self.offered = offered
        self.limits = limits
        self._names = frozenset(offered or ())
        self._dialects = dialects
        self._judge = Judge(offered, limits)

    def scanner(self, in_reasoning: bool = False, events: Events | None = None, calls: bool = True) -> Scanner:
        from .scan.grammar import grammar_for
        from .scan.scanner import Scanner

        grammar = grammar_for(self._dialects if calls else frozenset())
        return Scanner(grammar, self.offered, self.limits, in_reasoning=in_reasoning, events=events)

    def read(
        self,
        reading: Reading,
        api: str,
        finish_reason: str | None = None,
        in_reasoning: bool = False,
        unfinished: bool = False,
        scanned: Scanned | None = None,
        fault: Fault | None = None,
    ) -> Turn:
        """`unfinished`: a stream that gave no finish reason is cut off. `scanned`: its content has been scanned.

        `fault` is a fault of the whole output, which no call survives.
        """
        cut_off = unfinished
        if finish_reason or reading.finish_reason:
            # A cut that either side reports is believed.
            reasons = [reason for reason in (finish_reason, reading.finish_reason) if reason]
            reading.finish_reason = usual_finish_reason(next(filter(is_cut, reasons), reasons[0]))
            cut_off = reading.finish_reason in _CUTS
        if reading.unsealed and (cut_off if reading.finish_reason else reading.unfinished):
            reading.unsealed.refuse(CUT_OFF)
        if reading.content or not reading.attempts or reading.rejected is not None:
            self._read_text(reading, in_reasoning and not reading.reasoning, cut_off, scanned)
        if fault:
            for attempt in reading.attempts:
                attempt.refuse(fault)
        reading.offered = self._names
        verdicts, sources = self._judge.judge_all(reading.attempts, cut_off)
        return Turn(verdicts, sources, reading, api)

    def too_large(self, api: str) -> Turn:
        return self.read(Reading(None, [refused(too_long(self.limits.input_chars), "")]), api)

    def _read_text(self, reading: Reading, in_reasoning: bool, cut_off: bool, scanned: Scanned | None) -> None:
        native, thought = reading.attempts, reading.reasoning
        if len(reading.content) > self.limits.input_chars:
            too_large = refused(too_long(self.limits.input_chars), reading.content[:1000])
            reading.content, reading.attempts, reading.rewritten = "", [*native, too_large], True
            return
        if reading.content or scanned:
            scanned = scanned or self.scanner(in_reasoning, calls=not native).close(reading.content)
            if cut_off:
                scanned.note_cut()
            reading.content = scanned.content
            reading.reasoning = "\n".join(filter(None, (thought, scanned.reasoning)))
            if scanned.attempts:
                reading.attempts, reading.rewritten = scanned.attempts, True
        if reading.rejected is not None:
            reading.attempts = [*reading.attempts, *self._read_rejected(reading.rejected, reading.rejected_is_quoted)]
        if thought and not reading.attempts and not reading.content.strip() and self._dialects:
            reading.attempts = self.scanner().report_drafts(thought[: self.limits.input_chars])

    def _read_rejected(self, text: str, quoted: bool) -> list[Attempt]:
        readable = not quoted and len(text) <= self.limits.input_chars
        found = self.scanner().close(text).attempts if readable else []
        return found or [refused(_REJECTED, text)]
