"""Decides the calls whose text stays in the reply, once that is whole: each is doubtful, or only shown."""

from __future__ import annotations

from collections.abc import Iterator

from ..patterns import compiled
from ..pieces import Evidence, Kept, has_start_tag, has_values
from ..read.source import ScanInput
from ..rows import Body
from .decider import Decider
from .labels import foreign_call, labelled_calls, narrated_call
from .quoted import Scan, calls_in
from .table import Outcome, Position, kept_call, outcome_of

# A model that has made a call knows how, so it only shows the ones that it quotes.
_BESIDE_MADE_CALLS = dict.fromkeys((Evidence.BLOCK, Evidence.IN_SENTENCE, Evidence.DRAFT), Position.BETWEEN)
_BESIDE_MADE_CALLS[Evidence.NAME_IN_TAGS] = Position.ENDS


def review(decider: Decider, source: ScanInput, scan: Scan) -> None:
    """Add them to the decider's attempts."""
    attempts, envelopes, text = decider.attempts, source.envelopes, decider.quoting.text
    kept = [*decider.kept, *labelled_calls(text, decider.names, envelopes)]
    if not decider.is_nested:
        kept += filter(None, (calls_in(it, text, envelopes, scan) for it in decider.quoting.quotations))
        if not (kept or attempts.calls) and Body.BARE_PYTHON in source.grammar.bare:
            kept += foreign_call(text, envelopes)
    _decide(decider, text, kept)
    may_be_narrated = not (decider.is_nested or attempts.calls) and Body.BARE_NAME in source.grammar.bare
    if may_be_narrated and (last := narrated_call(text, envelopes)):
        around = (it for it in kept if it.end >= last.end)
        if not any(it.evidence is Evidence.SAMPLE or has_start_tag(it.calls[0]) for it in around):
            attempts.shown = [it for it in attempts.shown if last.calls[0].source not in it.source]
            _decide(decider, text, [last])


def _decide(decider: Decider, text: str, kept: list[Kept]) -> None:
    attempts = decider.attempts
    for each, position in _positions(text, sorted(kept, key=lambda it: it.start), bool(attempts.calls)) if kept else ():
        calls, evidence = each.calls, each.evidence
        if evidence in (Evidence.BARE, Evidence.IN_SENTENCE) and position is not Position.ALONE:
            calls = tuple(it for it in calls if has_start_tag(it) or has_values(it))
        outcome = outcome_of(evidence, position)
        copies = (it.source and decider.copies(it.source, it.name) for it in calls)
        if outcome is Outcome.DOUBTFUL and not each.announced and all(it is Evidence.COPY_OF_RESULT for it in copies):
            evidence, outcome = Evidence.COPY_OF_RESULT, outcome_of(Evidence.COPY_OF_RESULT, position)
        if outcome is Outcome.PROSE or (evidence is Evidence.NAME_IN_TAGS and len(calls) > 1):  # A list of tools.
            continue
        if decider.is_nested:  # The scan around this one decides.
            attempts.add(calls, each.start)
        elif outcome is Outcome.SHOWN:
            attempts.shown += (kept_call(it, evidence, outcome) for it in calls if it.name)
        else:
            attempts.add((kept_call(it, evidence, outcome) for it in calls), each.start, each.announced)


def _positions(text: str, kept: list[Kept], has_made_calls: bool) -> Iterator[tuple[Kept, Position]]:
    """Only words outside all of the calls count as prose."""
    edges = [0, *(edge for it in kept for edge in (it.start, it.end)), len(text)]
    gaps = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    with_prose = [place for place, gap in enumerate(gaps) if compiled(r"[^\W_]").search(gap)]
    first, last = min(with_prose, default=len(gaps)), max(with_prose, default=0)
    is_whole_reply = len(kept) == 1 and not has_made_calls and not "".join(gaps).strip(" \t\r\n`\"'")
    for place, each in enumerate(kept):
        position = Position.of(first <= place, last > place)
        if position is Position.ALONE and not is_whole_reply:
            position = Position.OPENS
        yield each, _BESIDE_MADE_CALLS.get(each.evidence, position) if has_made_calls else position
