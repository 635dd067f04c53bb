"""Finds the calls that a quotation holds, and what kind of evidence it makes of them."""

from __future__ import annotations

import re
from collections.abc import Callable

from ...model.message import CallPart, Standing
from ..patterns import compiled
from ..pieces import Evidence, Kept, amended, has_start_tag, has_values
from ..read.envelopes import Envelopes, is_definition
from ..shapes import LIST_OF_TOOLS
from .quoting import BULLET, LITERAL, Quotation

# Scans a text, or only its part from the first marker on. It gives the calls, and the text less those in tags.
Scan = Callable[[str, bool], tuple[tuple[CallPart, ...], str]]


def calls_in(quotation: Quotation, text: str, envelopes: Envelopes, scan: Scan) -> Kept | None:
    """`text` is all of the prose."""
    evidence, opener, closer = quotation.evidence, quotation.opener, quotation.closer
    start, end = quotation.start, quotation.end
    label, inside = _inside_of(text[start:end], opener, closer or "")
    if closer is None and (tagged := tuple(it for it in scan(inside, True)[0] if it.name and has_start_tag(it))):
        return Kept(start, end, tagged, Evidence.UNCLEAR)
    if opener == LITERAL:
        calls = () if evidence is Evidence.SAMPLE else _in_literal(inside, envelopes, scan)
        return Kept(start, end, calls, Evidence.IN_LITERAL) if calls else None
    calls, prose = scan(compiled(r"(?m)^print\((.*)\)$").sub(r"\1", inside), False)
    is_whole_reply = len(text) - (end - start) < 256 and not (text[:start] + text[end:]).strip()
    speaks_of_call = re.search("tool|call", label)
    if prose or not (is_whole_reply or speaks_of_call):
        calls = tuple(it for it in calls if has_start_tag(it) or has_values(it))
    if not (is_whole_reply and all(it.name and has_start_tag(it) for it in calls)):
        calls = tuple(it for it in calls if envelopes.may_be_offered(it.name))
    if opener + ">" == LIST_OF_TOOLS:
        calls = tuple(it for it in calls if any(f"<{key}" in it.source for key in envelopes.parameters_of(it.name)))
    if not calls:
        return None
    is_code = not speaks_of_call and any(_is_other_code(call, envelopes) for call in calls)
    if not is_code and evidence is not Evidence.DRAFT and _may_be_outside(quotation, text, inside, prose):
        return Kept(start, end, calls, Evidence.UNCLEAR)
    may_be_sample = is_code or prose or (envelopes.offered is None and not is_whole_reply)
    is_sample = may_be_sample and evidence is not Evidence.DRAFT
    return Kept(start, end, calls, Evidence.SAMPLE if is_sample else evidence)


def _may_be_outside(quotation: Quotation, text: str, inside: str, prose: str) -> bool:
    """Whether the quotation may not be meant to hold its calls. `prose` is its text, less the calls in tags."""
    before = "\n" + text[max(0, quotation.start - 400) : quotation.start]
    is_block = quotation.evidence is Evidence.BLOCK
    if is_block and not quotation.opener and compiled(rf"\n{BULLET}.*\s*\Z").search(before):
        return True  # Under an item of a list, an indented line is no code.
    if quotation.closer is None or not (prose and inside.startswith(prose) and inside != prose):
        return quotation.closer is None
    # The reply ends on the calls. A template glues them to the last line, even if that is quoted.
    return not (quotation.closer or text[quotation.end :].strip()) and (is_block or not inside[len(prose)].isspace())


def _in_literal(literal: str, envelopes: Envelopes, scan: Scan) -> tuple[CallPart, ...]:
    """The object itself, as in `{"thought": …, "action": …}`, or else those in it. A tag in a string is only text."""
    if is_definition(literal):
        return ()
    calls = [
        it for it in envelopes.read_object(literal)[0] if it.arguments is not None and envelopes.is_offered(it.name)
    ]
    found = calls or [it for it in scan(literal, False)[0] if not has_start_tag(it) and has_values(it)]
    return tuple(amended(it, standing=Standing.WHOLE_REPLY) for it in found if envelopes.may_be_offered(it.name))


def _inside_of(text: str, opener: str, closer: str) -> tuple[str, str]:
    """The label of a fence, and the text without the quotation's own marks."""
    if opener == LITERAL:
        return "", text
    if not opener:
        return "", compiled(rf"(?m)^{BULLET}?[ \t]*(?!>>> )>[> ]*").sub("", text).strip()
    inside = text[len(opener) : len(text) - len(closer)]
    label = compiled(r"[^>\]]*[>\]]" if opener[0] in "<[" else r"[\w+-]*[ \t\r]*\n").match(inside)
    return label[0] if label else "", inside[label.end() if label else 0 :].strip()


def _is_other_code(call: CallPart, envelopes: Envelopes) -> bool:
    """Python that only shares a tool's name has other parameters, or none."""
    if has_start_tag(call) or not compiled(r"[\w.\\-]+\(").match(call.source):
        return False
    return not call.arguments or not set(call.arguments) <= set(envelopes.parameters_of(call.name))
