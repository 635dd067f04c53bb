"""Decides the calls whose text stays in the reply, once that is whole: each is doubtful, or only shown."""

from __future__ import annotations

from collections.abc import Iterator

from ..patterns import compiled
from ..pieces import Evidence, Kept, has_start_tag, has_values
from ..read.source import ScanInput
from ..rows import Body
from ..shapes import CALL_WORD
from .decider import Decider
from .labels import foreign_call, labelled_calls
from .quoted import Scan, calls_in
from .table import Outcome, Position, kept_call, outcome_of

_ONLY_A_LABEL = rf"(?i)\s*\[?(?:\w+ )?{CALL_WORD}\w*(?<!s)(?: \w+)?:\s*\Z"  # Such as "Tool call:".
# A model that has made a call knows how, so it only shows the ones that it quotes.
_BESIDE_MADE_CALLS = {
    **dict.fromkeys((Evidence.BLOCK, Evidence.SPAN, Evidence.DRAFT), Position.BETWEEN),
    Evidence.NAME_IN_TAGS: Position.ENDS,
}


def review(decider: Decider, source: ScanInput, scan: Scan) -> None:
    """Add them to the decider's attempts."""
    attempts, envelopes, text = decider.attempts, source.envelopes, decider.quoting.text
    kept = [*decider.kept, *labelled_calls(text, decider.names, envelopes)]
    if not decider.is_nested:
        kept += filter(None, (calls_in(it, text, envelopes, scan) for it in decider.quoting.quotations))
        if not (kept or attempts.calls) and Body.BARE_PYTHON in source.grammar.bare:
            kept += foreign_call(text, envelopes)
    for each, position in _positions(text, sorted(kept, key=lambda it: it.start), bool(attempts.calls)) if kept else ():
        calls, evidence = each.calls, each.evidence
        if evidence is Evidence.BARE and position is not Position.ALONE:
            calls = tuple(it for it in calls if has_start_tag(it) or has_values(it))
        outcome = outcome_of(evidence, position)
        if outcome is Outcome.DOUBTFUL and all(it.source and decider.is_in_result(it.source) for it in calls):
            evidence, outcome = Evidence.COPY, Outcome.SHOWN
        if outcome is Outcome.PROSE or (evidence is Evidence.NAME_IN_TAGS and len(calls) > 1):  # A list of tools.
            continue
        if decider.is_nested:  # The scan around this one decides.
            attempts.add(calls, each.start)
        elif outcome is Outcome.SHOWN:
            attempts.show(kept_call(it, evidence, outcome) for it in calls)
        else:
            attempts.add((kept_call(it, evidence, outcome) for it in calls), each.start)


def _positions(text: str, kept: list[Kept], has_made_calls: bool) -> Iterator[tuple[Kept, Position]]:
    """Only words outside all of the calls count as prose."""
    edges = [0, *(edge for it in kept for edge in (it.start, it.end)), len(text)]
    gaps = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    if compiled(_ONLY_A_LABEL).match(gaps[0]):
        gaps[0], gaps[-1] = "", gaps[-1].replace("]", "", 1)
    with_prose = [place for place, gap in enumerate(gaps) if compiled(r"[^\W_]").search(gap)]
    first, last = min(with_prose, default=len(gaps)), max(with_prose, default=0)
    is_whole_reply = len(kept) == 1 and not has_made_calls and not any(map(str.strip, gaps))
    for place, each in enumerate(kept):
        position = Position.of(first <= place, last > place)
        if position is Position.ALONE and not is_whole_reply:
            position = Position.OPENS
        if has_made_calls:
            position = _BESIDE_MADE_CALLS.get(each.evidence, position)
        yield each, Position.IN_SENTENCE if each.runs_on else position
