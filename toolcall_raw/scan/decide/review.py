"""Decides the calls whose text stays in the reply, once that is whole: each is doubtful, or only shown."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...model.message import CallPart
from ..patterns import compiled
from ..pieces import Evidence, amended, has_start_tag, has_values
from ..read.envelopes import Envelopes, is_definition
from ..shapes import CALL_WORD, LIST_OF_TOOLS
from .quoting import LITERAL, Quotation
from .table import Outcome, Position, kept_call, outcome_of

_WORD = r"[^\W_]"
_ONLY_A_LABEL = rf"(?i)\s*\[?(?:\w+ )?{CALL_WORD}\w*(?<!s)(?: \w+)?:\s*\Z"  # Such as "Tool call:".
_PRINTED = r"(?m)^print\((.*)\)$"


class Kept(NamedTuple):
    """Calls that stand in the prose from `start` to `end`. `runs_on`: a sentence runs on both sides of them."""

    start: int
    end: int
    calls: tuple[CallPart, ...]
    evidence: Evidence
    runs_on: bool = False


class Inside(NamedTuple):
    """What a scan of a quotation's text finds."""

    calls: list[CallPart]
    has_prose: bool


def review(text: str, kept: list[Kept], has_made_calls: bool) -> Iterator[tuple[Outcome, Kept]]:
    """Each of `kept` that is more than prose, with its outcome."""
    if not kept:
        return
    kept = sorted(kept, key=lambda it: it.start)
    edges = [0, *(edge for it in kept for edge in (it.start, it.end)), len(text)]
    gaps = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    if compiled(_ONLY_A_LABEL).match(gaps[0]):
        gaps[0], gaps[-1] = "", gaps[-1].replace("]", "", 1)
    with_prose = [place for place, gap in enumerate(gaps) if compiled(_WORD).search(gap)]
    is_bare = len(kept) == 1 and not has_made_calls and not any(map(str.strip, gaps))
    for place, each in enumerate(kept):
        position = Position.of(bool(with_prose) and with_prose[0] <= place, bool(with_prose) and with_prose[-1] > place)
        if each.runs_on or (has_made_calls and each.evidence in (Evidence.BLOCK, Evidence.SPAN, Evidence.DRAFT)):
            position = Position.IN_SENTENCE if each.runs_on else Position.BETWEEN
        elif has_made_calls and each.evidence is Evidence.NAME_IN_TAGS:
            position = Position.ENDS
        elif position is Position.ALONE and not is_bare:
            position = Position.OPENS
        is_listing = each.evidence is Evidence.NAME_IN_TAGS and len(each.calls) > 1
        outcome = Outcome.PROSE if is_listing else outcome_of(each.evidence, position)
        calls = [it for it in each.calls if position is Position.ALONE or each.evidence is not Evidence.BARE or (has_start_tag(it) or has_values(it))]
        if calls and outcome is not Outcome.PROSE:
            yield outcome, each._replace(calls=tuple(calls))


def calls_in(quotation: Quotation, text: str, envelopes: Envelopes, scan: Callable[[str, bool], Inside]) -> Kept | None:
    """The calls that a quotation holds. `text` is all of the prose.

    `scan` scans a text, or only its part from the first marker on.
    """
    evidence, start, end, opener, closer = quotation
    label, inside = _inside_of(text[start:end], opener, closer or "")
    if opener == LITERAL and is_definition(inside):
        return None
    calls, is_shaped = envelopes.read_object(inside) if opener == LITERAL and '"' in inside[:64] else ([], False)
    if is_shaped and any(call.arguments is not None and envelopes.is_offered(call.name) for call in calls):
        return Kept(start, end, tuple(amended(call, dialect="xlam") for call in calls), Evidence.BARE)
    if closer is None and (tagged := tuple(it for it in scan(inside, True).calls if it.name and has_start_tag(it))):
        return Kept(start, end, tagged, Evidence.UNCLOSED)
    calls, has_prose = scan(compiled(_PRINTED).sub(r"\1", inside), False)
    is_whole_reply = not (text[:start].strip() or text[end:].strip()) if len(text) - (end - start) < 256 else False
    speaks_of_call = re.search("tool|call", label)
    calls = [it for it in calls if it.name and ((has_start_tag(it) or has_values(it)) or (not has_prose and (is_whole_reply or speaks_of_call)))]
    is_sample = not speaks_of_call and any(_is_other_code(call, envelopes) for call in calls)
    if not (is_whole_reply and all(map(has_start_tag, calls))):
        calls = [it for it in calls if envelopes.offered is None or envelopes.is_offered(it.name)]
    if opener + ">" == LIST_OF_TOOLS:
        calls = [it for it in calls if any(f"<{key}" in it.source for key in envelopes.parameters_of(it.name))]
    if opener == LITERAL:
        calls = [it for it in calls if not has_start_tag(it) and evidence is not Evidence.SAMPLE]
        evidence = Evidence.BARE
    elif evidence is not Evidence.DRAFT and (is_sample or has_prose or (envelopes.offered is None and not is_whole_reply)):
        evidence = Evidence.SAMPLE
    return Kept(start, end, tuple(calls), evidence) if calls else None


def _inside_of(text: str, opener: str, closer: str) -> tuple[str, str]:
    """The label of a fence, and the text without the quotation's own marks."""
    if opener == LITERAL:
        return "", text
    if not opener:
        return "", compiled(r"(?m)^[ \t]*(?!>>> )>[> ]*").sub("", text).strip()
    inside = text[len(opener) : len(text) - len(closer)]
    label = compiled(r"[^>\]]*[>\]]" if opener[0] in "<[" else r"[\w+-]*[ \t\r]*\n").match(inside)
    return label[0] if label else "", inside[label.end() if label else 0 :].strip()


def _is_other_code(call: CallPart, envelopes: Envelopes) -> bool:
    """Python that only shares a tool's name has other parameters, or none."""
    if has_start_tag(call) or not compiled(r"[\w.\\-]+\(").match(call.source):
        return False
    return not call.arguments or not set(call.arguments) <= set(envelopes.parameters_of(call.name))
