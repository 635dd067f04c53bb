"""Finds calls that are written as labels, such as "Tool: search" and "query: tides", in markup with no known words, or
as a sentence.

No such call can be read with certainty, and its text stays, so this looks only at the finished prose.
"""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterator

from ...model.faults import UNKNOWN_FORM
from ...model.message import Standing
from ..patterns import any_of, compiled
from ..pieces import Evidence, Kept, amended, call_of, refused
from ..read.envelopes import Envelopes, is_definition
from ..sentences import SENTENCE_ENDS
from ..shapes import CALL_WORD, FOREIGN_CALL, NO_CALL, TAG

_MARKS = r"[^\w\n]{0,8}"
_WORDS = r"\w{1,32}(?:[ -]\w{1,32}){0,2}"
_LABEL = rf"{_MARKS}{_WORDS}[^\w\s]{{0,3}}[ \t]?(?:[:：=→|]|->)"
# A label with its value, a heading with the line below it, a line of JSON, or one word.
_LINE = (
    rf"""(?:{_LABEL}[^\n]*|#+ {_WORDS}\s{{1,8}}[^\s#][^\n]*|[ \t]*[{{}}\[\]"][^\n]*|{_MARKS}[\w.-]{{0,128}}{_MARKS})"""
    r"(?:\n|\Z)"
)
_BLOCK = rf"(?m)^(?:{_LINE}){{1,200}}"
_VALUE = r"""(?m)[:：=→|>\]▷»⟧⟫⟩】][ \t"'*`]{0,4}\n?\w|^#+ .*\s+\w"""
_CALL_LABEL = (
    rf"(?i)(?:\bto=|{CALL_WORD}[\w ]{{0,24}}\W{{0,3}}[:=：\n]|\[(?:call|using|tool)\w* ?\w*)"
    r"\W{0,8}(?:name\W{1,8})?\Z"
)
_ALONE_BEFORE = r"(?:\A|[\n:：=→|>\]\"'▷»⟧⟫⟩】✿(\[])[^\w\n]{0,8}\Z"
_ALONE_AFTER = r"(?!\]\()[^\w\n]{0,8}?(?:\Z|[\n:：,;|<>\[\]{(/\"'◁«⟦⟪⟨【✿])| [\w-]+[=:]"
# Documentation of a tool: "Description: …", or "query: string".
_DESCRIBES = (
    r"(?i)\b(?:description|purpose|returns?|usage|required|optional)\b\W{0,3}[:=>)]"
    r"|[:(] ?`?(?:str|string|int|integer)\b"
)
_OBJECT_START = r"""[{｛]\s*(?:[}｝]|[^\s{}]{1,80}\s?[:：=])"""


def narrated_call(text: str, envelopes: Envelopes) -> Kept | None:
    """A reply that ends on a tool's name and then an object, such as "Calling search with {'query': 'tides'}"."""
    if not (ending := compiled(rf"[}}｝](?:[^\w{{}}｝]|{TAG})*\Z").search(text, max(0, len(text) - 200))):
        return None
    names = re.finditer(rf"(?<![A-Za-z0-9_-])(?:{any_of(envelopes.offered or ())})(?![A-Za-z0-9_-])", text)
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
        if may_be_meant and (is_near or _has_arguments(arguments, name[0], envelopes)):
            call = call_of(name[0], arguments, standing=Standing.WHOLE_REPLY)
            return Kept(name.start(), ending.start() + 1, (call,), Evidence.IN_LITERAL)
    return None


def labelled_calls(text: str, names: list[tuple[int, str]], envelopes: Envelopes) -> Iterator[Kept]:
    """`names` are the offered tools' names that stand unquoted in the prose, each with its offset."""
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
        if called := _after_call_labels(block, inside, envelopes):
            first_line = start + (0 if is_markup else block.rfind("\n", 0, called[0][0]) + 1)
            yield _kept(text, first_line, end, [name for _, name in called], Evidence.LABELS)
        elif _is_one_name_with_values(block, inside, envelopes, bool(is_markup)):
            yield _kept(text, start, end, [inside[0][1]], Evidence.SHAPE)


def foreign_call(text: str, envelopes: Envelopes) -> Iterator[Kept]:
    """A reply that is all one call to a tool that is not offered, such as `send_mail(to="a")`."""
    start = compiled(rf"\s*(?=(?:{FOREIGN_CALL}))(?P<name>[^\s(]+)").match(text)
    if start and envelopes.offered and text[-64:].rstrip(" \t\r\n`;").endswith((")", "}")):
        yield _kept(text, 0, len(text), [start["name"]], Evidence.FOREIGN)


def _kept(text: str, start: int, end: int, names: list[str], evidence: Evidence) -> Kept:
    raw = text[start:end].strip()
    calls = tuple(amended(refused(UNKNOWN_FORM, raw, name), standing=Standing.WHOLE_REPLY) for name in names)
    return Kept(start, end, calls, evidence)


def _is_a_word(name: str) -> bool:
    """A name such as "read" may be meant as an ordinary word, and "read_file" may not."""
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
    is_value = compiled(_ALONE_BEFORE).search(before) or compiled(_CALL_LABEL).search(before)
    return bool(is_value and compiled(_ALONE_AFTER).match(text, offset + len(name)))


def _after_call_labels(block: str, names: list[tuple[int, str]], envelopes: Envelopes) -> list[tuple[int, str]]:
    """The names that have a label such as "Tool:" before them, and their arguments after them."""
    ends = [offset for offset, _ in names[1:]] + [len(block)]
    return [
        (offset, name)
        for (offset, name), end in zip(names, ends, strict=True)
        if compiled(_CALL_LABEL).search(block[max(0, offset - 64) : offset])
        and _has_arguments(block[offset + len(name) : end], name, envelopes)
    ]


def _has_arguments(text: str, name: str, envelopes: Envelopes) -> bool:
    """Whether one of the tool's parameters stands in the text as a key, or empty arguments do."""
    keys = any_of(envelopes.parameters_of(name))
    key_or_empty = rf"""(?<![\w-])(?:{keys})(?:[\\"'”’“*`<|>]{{0,5}}[ \t]?[:：=|\n]|>)|\{{\s*(?:\}}|\Z)"""
    return re.search(key_or_empty, text) is not None


def _is_one_name_with_values(block: str, names: list[tuple[int, str]], envelopes: Envelopes, is_markup: bool) -> bool:
    offset, name = names[0]
    before, after, declared = block[:offset], block[offset + len(name) :], envelopes.parameters_of(name)
    if any(other != name for _, other in names):  # It is a list of tools.
        return False
    if _has_arguments(before + after, name, envelopes):
        return True
    values = sum(len(compiled(_VALUE).findall(it)) for it in (before, after))
    if _is_a_word(name):
        return is_markup and 0 < values <= len(declared)
    is_label = not before.rpartition("\n")[2].strip(" \t-*#`") and compiled(r"\W{0,3}:").match(after)
    return not is_label and bool(values or (not declared and compiled(_CALL_LABEL).search(before[-64:])))
