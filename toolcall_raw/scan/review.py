"""Decides the calls whose text stays in the reply, once the reply is whole. Each is doubtful, or only shown.

They come from three places: the runs that the decider did not make, the quotations, and prose in which a tool's name
stands like a label. None of them ever runs. The point is that no attempt vanishes: a doubtful one gets an error reply.
"""

from __future__ import annotations

import bisect
import re
from collections.abc import Callable, Iterator

from ..model.message import UNKNOWN_FORM, CallPart, Placement
from .cursor import any_of, compiled
from .decider import Decider, Outcome, Position, left_call, outcome_of
from .dialects import Body
from .literals import KnownTools, ScanInput, is_definition
from .patterns import CALL_WORD, FOREIGN_CALL, LIST_OF_TOOLS, NO_CALL, TAG
from .quoting import BULLET, LITERAL, Quotation
from .segments import SENTENCE_ENDS, CallsLeftInText, Evidence, amended, call_of, has_start_tag, has_values, refused

# A model that has made a call knows how, so it only shows the ones that it quotes.
_BESIDE_MADE_CALLS = dict.fromkeys((Evidence.BLOCK, Evidence.IN_SENTENCE, Evidence.DRAFT), Position.BETWEEN)
_BESIDE_MADE_CALLS[Evidence.NAME_IN_TAGS] = Position.ENDS


def review(decider: Decider, source: ScanInput, scan: Scan) -> None:
    """Finds those calls, and adds them to the decider's attempts. `scan` looks into a quoted text."""
    attempts, tools, text = decider.attempts, source.tools, decider.quoting.text
    kept = [*decider.kept, *labelled_calls(text, decider.names, tools)]
    if not decider.is_nested:
        kept += filter(None, (calls_in(it, text, tools, scan) for it in decider.quoting.quotations))
        if not (kept or attempts.calls) and Body.BARE_PYTHON in source.grammar.bare:
            kept += foreign_call(text, tools)
    _decide(decider, text, kept)
    may_be_narrated = not (decider.is_nested or attempts.calls) and Body.BARE_NAME in source.grammar.bare
    if may_be_narrated and (last := narrated_call(text, tools)):
        around = (it for it in kept if it.end >= last.end)
        if not any(it.evidence is Evidence.SAMPLE or has_start_tag(it.calls[0]) for it in around):
            attempts.shown = [it for it in attempts.shown if last.calls[0].source not in it.source]
            _decide(decider, text, [last])


def _decide(decider: Decider, text: str, kept: list[CallsLeftInText]) -> None:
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
            attempts.shown += (left_call(it, evidence, outcome) for it in calls if it.name)
        else:
            attempts.add((left_call(it, evidence, outcome) for it in calls), each.start, each.announced)


def _positions(
    text: str, kept: list[CallsLeftInText], has_made_calls: bool
) -> Iterator[tuple[CallsLeftInText, Position]]:
    """Yields each with its position in the reply. Only words outside all of the calls count as prose."""
    edges = [0, *(edge for it in kept for edge in (it.start, it.end)), len(text)]
    gaps = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    with_prose = [index for index, gap in enumerate(gaps) if compiled(r"[^\W_]").search(gap)]
    first, last = min(with_prose, default=len(gaps)), max(with_prose, default=0)
    is_whole_reply = len(kept) == 1 and not has_made_calls and not "".join(gaps).strip(" \t\r\n`\"'")
    for index, each in enumerate(kept):
        position = Position.of(first <= index, last > index)
        if position is Position.ALONE and not is_whole_reply:
            position = Position.OPENS
        yield each, _BESIDE_MADE_CALLS.get(each.evidence, position) if has_made_calls else position


# Finds the calls that a quotation holds, and what kind of evidence it makes of them.


# Scans a text, or only its part from the first marker on. It gives the calls, and the text less those in tags.
Scan = Callable[[str, bool], tuple[tuple[CallPart, ...], str]]


def calls_in(quotation: Quotation, text: str, tools: KnownTools, scan: Scan) -> CallsLeftInText | None:
    """The calls that one quotation holds, with the evidence that it makes of them. `text` is all of the prose."""
    evidence, opener, closer = quotation.evidence, quotation.opener, quotation.closer
    start, end = quotation.start, quotation.end
    label, inside = _inside_of(text[start:end], opener, closer or "")
    if closer is None and (tagged := tuple(it for it in scan(inside, True)[0] if it.name and has_start_tag(it))):
        return CallsLeftInText(start, end, tagged, Evidence.UNCLEAR)
    if opener == LITERAL:
        calls = () if evidence is Evidence.SAMPLE else _in_literal(inside, tools, scan)
        return CallsLeftInText(start, end, calls, Evidence.IN_LITERAL) if calls else None
    calls, prose = scan(compiled(r"(?m)^print\((.*)\)$").sub(r"\1", inside), False)
    is_whole_reply = len(text) - (end - start) < 256 and not (text[:start] + text[end:]).strip()
    speaks_of_call = re.search("tool|call", label)
    if prose or not (is_whole_reply or speaks_of_call):
        calls = tuple(it for it in calls if has_start_tag(it) or has_values(it))
    if not (is_whole_reply and all(it.name and has_start_tag(it) for it in calls)):
        calls = tuple(it for it in calls if tools.may_be_offered(it.name))
    if opener + ">" == LIST_OF_TOOLS:
        calls = tuple(it for it in calls if any(f"<{key}" in it.source for key in tools.parameters_of(it.name)))
    if not calls:
        return None
    is_code = not speaks_of_call and any(_is_other_code(call, tools) for call in calls)
    if not is_code and evidence is not Evidence.DRAFT and _may_be_outside(quotation, text, inside, prose):
        return CallsLeftInText(start, end, calls, Evidence.UNCLEAR)
    may_be_sample = is_code or prose or (tools.offered is None and not is_whole_reply)
    is_sample = may_be_sample and evidence is not Evidence.DRAFT
    return CallsLeftInText(start, end, calls, Evidence.SAMPLE if is_sample else evidence)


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


def _in_literal(literal: str, tools: KnownTools, scan: Scan) -> tuple[CallPart, ...]:
    """The calls in a JSON value: itself, as with `{"thought": …, "action": …}`, or else those that it holds.

    A tag in one of its strings is only text.
    """
    if is_definition(literal):
        return ()
    calls = [it for it in tools.read_object(literal)[0] if it.arguments is not None and tools.is_offered(it.name)]
    found = calls or [it for it in scan(literal, False)[0] if not has_start_tag(it) and has_values(it)]
    return tuple(amended(it, placement=Placement.WHOLE_REPLY) for it in found if tools.may_be_offered(it.name))


def _inside_of(text: str, opener: str, closer: str) -> tuple[str, str]:
    """The label of a fence, and the text without the quotation's own marks."""
    if opener == LITERAL:
        return "", text
    if not opener:
        return "", compiled(rf"(?m)^{BULLET}?[ \t]*(?!>>> )>[> ]*").sub("", text).strip()
    inside = text[len(opener) : len(text) - len(closer)]
    label = compiled(r"[^>\]]*[>\]]" if opener[0] in "<[" else r"[\w+-]*[ \t\r]*\n").match(inside)
    return label[0] if label else "", inside[label.end() if label else 0 :].strip()


def _is_other_code(call: CallPart, tools: KnownTools) -> bool:
    """Whether it is Python that only shares a tool's name: it has other parameters, or none."""
    if has_start_tag(call) or not compiled(r"[\w.\\-]+\(").match(call.source):
        return False
    return not call.arguments or not set(call.arguments) <= set(tools.parameters_of(call.name))


# Finds calls that are written as labels, such as "Tool: search" and "query: tides", in markup with no known words, or
# as a sentence.
#
# No such call can be read with certainty, and its text stays, so this looks only at the finished prose.


_MARKS = r"[^\w\n]{0,8}"
_WORDS = r"\w{1,32}(?:[ -]\w{1,32}){0,2}"
# "Tool:", "**Tool name** =" or "tool ->"
_LABEL = rf"{_MARKS}{_WORDS}[^\w\s]{{0,3}}[ \t]?(?:[:：=→|]|->)"
# A label with its value, a heading with the line below it, a line of JSON, or one word.
_LINE = (
    rf"""(?:{_LABEL}[^\n]*|#+ {_WORDS}\s{{1,8}}[^\s#][^\n]*|[ \t]*[{{}}\[\]"][^\n]*|{_MARKS}[\w.-]{{0,128}}{_MARKS})"""
    r"(?:\n|\Z)"
)
_BLOCK = rf"(?m)^(?:{_LINE}){{1,200}}"
# The start of a value: after a label, a tag or a heading.
_VALUE = r"""(?m)[:：=→|>\]▷»⟧⟫⟩】][ \t"'*`]{0,4}\n?\w|^#+ .*\s+\w"""
# The text ends in a label that speaks of a call: "Tool:", "to=" or "[calling".
_CALL_LABEL = (
    rf"(?i)(?:\bto=|{CALL_WORD}[\w ]{{0,24}}\W{{0,3}}[:=：\n]|\[(?:call|using|tool)\w* ?\w*)"
    r"\W{0,8}(?:name\W{1,8})?\Z"
)
# This and the next say what may stand on each side of a name that is no word in a sentence.
_ALONE_BEFORE = r"(?:\A|[\n:：=→|>\]\"'▷»⟧⟫⟩】✿(\[])[^\w\n]{0,8}\Z"
_ALONE_AFTER = r"(?!\]\()[^\w\n]{0,8}?(?:\Z|[\n:：,;|<>\[\]{(/\"'◁«⟦⟪⟨【✿])| [\w-]+[=:]"
# Documentation of a tool: "Description: …", or "query: string".
_DESCRIBES = (
    r"(?i)\b(?:description|purpose|returns?|usage|required|optional)\b\W{0,3}[:=>)]"
    r"|[:(] ?`?(?:str|string|int|integer)\b"
)
# {query: or {}
_OBJECT_START = r"""[{｛]\s*(?:[}｝]|[^\s{}]{1,80}\s?[:：=])"""


def narrated_call(text: str, tools: KnownTools) -> CallsLeftInText | None:
    """Finds a reply's last words if they are a tool's name and an object: "Calling search with {'query': 'tides'}"."""
    if not (ending := compiled(rf"[}}｝](?:[^\w{{}}｝]|{TAG})*\Z").search(text, max(0, len(text) - 200))):
        return None
    names = re.finditer(rf"(?<![A-Za-z0-9_-])(?:{any_of(tools.offered or ())})(?![A-Za-z0-9_-])", text)
    for name in reversed([*names][-8:]):  # Only the last few, since each try reads the whole text.
        if not (opening := compiled(_OBJECT_START).search(text, name.end())):
            continue
        before, parts = text[: name.start()], text[: opening.start()].split("```")
        is_code = len(parts) % 2 == 0 and re.search("[=(]", parts[-1])
        if is_code or before.rpartition("\n")[2].lstrip().startswith(">") or before.count("{") > before.count("}"):
            continue
        arguments, between = text[opening.start() : ending.start() + 1], text[name.end() : opening.start()]
        # With other keys than the tool's, it may be any data that the answer ends on.
        is_near = not (_is_a_word(name[0]) or compiled(rf"[{SENTENCE_ENDS}]\s|\n\s*\n").search(between))
        may_be_meant = not (_is_a_word(name[0]) and len(between) > 200) and not is_definition(arguments)
        if may_be_meant and (is_near or _has_arguments(arguments, name[0], tools)):
            call = call_of(name[0], arguments, placement=Placement.WHOLE_REPLY)
            return CallsLeftInText(name.start(), ending.start() + 1, (call,), Evidence.IN_LITERAL)
    return None


def labelled_calls(text: str, names: list[tuple[int, str]], tools: KnownTools) -> Iterator[CallsLeftInText]:
    r"""Finds calls such as "Tool: search\nquery: tides".

    `names` are the tools' names in the prose, with their offsets.
    """
    if len(names) == 1 and _is_command(text, *names[0]):
        yield _kept(text, 0, len(text), [names[0][1]], Evidence.SHAPE)
        return
    if not (names := [it for it in names if _stands_alone(text, *it)]):
        return
    is_markup = compiled(rf"\s*{TAG}").match(text) and text.rstrip().endswith(tuple(">]▷»⟧⟫⟩】✿;"))
    blocks = [(0, len(text))] if is_markup else [it.span() for it in compiled(_BLOCK).finditer(text)]
    for start, end in blocks:
        inside = names[bisect.bisect_left(names, (start, "")) : bisect.bisect_left(names, (end, ""))]
        block, inside = text[start:end], [(offset - start, name) for offset, name in inside]
        if not inside or compiled(_DESCRIBES).search(block) or compiled(NO_CALL).search(block, 0, inside[0][0]):
            continue
        if called := _after_call_labels(block, inside, tools):
            first_line = start + (0 if is_markup else block.rfind("\n", 0, called[0][0]) + 1)
            yield _kept(text, first_line, end, [name for _, name in called], Evidence.LABELS)
        elif _is_one_name_with_values(block, inside, tools, bool(is_markup)):
            yield _kept(text, start, end, [inside[0][1]], Evidence.SHAPE)


def foreign_call(text: str, tools: KnownTools) -> Iterator[CallsLeftInText]:
    """Finds a reply that is all one call to a tool that is not offered, such as `send_mail(to="a")`."""
    start = compiled(rf"\s*(?=(?:{FOREIGN_CALL}))(?P<name>[^\s(]+)").match(text)
    if start and tools.offered and text[-64:].rstrip(" \t\r\n`;").endswith((")", "}")):
        yield _kept(text, 0, len(text), [start["name"]], Evidence.FOREIGN)


def _kept(text: str, start: int, end: int, names: list[str], evidence: Evidence) -> CallsLeftInText:
    raw = text[start:end].strip()
    calls = tuple(amended(refused(UNKNOWN_FORM, raw, name), placement=Placement.WHOLE_REPLY) for name in names)
    return CallsLeftInText(start, end, calls, evidence)


def _is_a_word(name: str) -> bool:
    """Whether the name may be meant as an ordinary word, as "read" may and "read_file" may not."""
    return name.isalpha() and name.islower()


def _is_command(text: str, offset: int, name: str) -> bool:
    """Whether the reply is one line such as `/get_weather Oslo` or `get_weather[Oslo]`."""
    before, after = text[:offset].strip(), text[offset + len(name) :].rstrip()
    gap = r"[ \t]+" if before in ("/", "@", "!") else r"[\[\]<>{}|=]+ ?"
    is_one_line = compiled(rf"{gap}\w[^\n]*(?<![.!?])").fullmatch(after)
    return bool(is_one_line and not _is_a_word(name) and compiled(r"[/@!\[<{]{0,3}").fullmatch(before))


def _stands_alone(text: str, offset: int, name: str) -> bool:
    """Whether the name is a whole value or label, and no word in a sentence."""
    before = text[max(0, offset - 64) : offset]
    is_value = compiled(_ALONE_BEFORE).search(before) or _follows_call_label(text, offset)
    return bool(is_value and compiled(_ALONE_AFTER).match(text, offset + len(name)))


def _follows_call_label(text: str, offset: int) -> bool:
    return compiled(_CALL_LABEL).search(text[max(0, offset - 64) : offset]) is not None


def _after_call_labels(block: str, names: list[tuple[int, str]], tools: KnownTools) -> list[tuple[int, str]]:
    """The names that have a label such as "Tool:" before them, and their arguments after them."""
    ends = [offset for offset, _ in names[1:]] + [len(block)]
    labelled = (it for it in zip(names, ends, strict=True) if _follows_call_label(block, it[0][0]))
    return [(at, name) for (at, name), end in labelled if _has_arguments(block[at + len(name) : end], name, tools)]


def _has_arguments(text: str, name: str, tools: KnownTools) -> bool:
    """Whether one of the tool's parameters stands in the text as a key, or empty arguments do."""
    keys = any_of(tools.parameters_of(name))
    key_or_empty = rf"""(?<![\w-])(?:{keys})(?:[\\"'”’“*`<|>]{{0,5}}[ \t]?[:：=|\n]|>)|\{{\s*(?:\}}|\Z)"""
    return re.search(key_or_empty, text) is not None


def _is_one_name_with_values(block: str, names: list[tuple[int, str]], tools: KnownTools, is_markup: bool) -> bool:
    """Whether the block names one tool, and has values beside that name."""
    offset, name = names[0]
    before, after, declared = block[:offset], block[offset + len(name) :], tools.parameters_of(name)
    if any(other != name for _, other in names):  # It is a list of tools.
        return False
    if _has_arguments(before + after, name, tools):
        return True
    values = sum(len(compiled(_VALUE).findall(it)) for it in (before, after))
    if _is_a_word(name):
        return is_markup and 0 < values <= len(declared)
    is_label = not before.rpartition("\n")[2].strip(" \t-*#`") and compiled(r"\W{0,3}:").match(after)
    return not is_label and bool(values or (not declared and _follows_call_label(block, offset)))
