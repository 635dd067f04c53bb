"""Finds calls that are written as labels, such as "Tool: search" and "query: tides", or in markup with no known words.

No such call can be read with certainty, and its text stays, so this looks only at the finished prose.
"""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterator

from ...model.faults import UNKNOWN_FORM
from ...model.message import Standing
from ..patterns import any_of, compiled
from ..pieces import Evidence, amended, refused
from ..read.envelopes import Envelopes
from ..shapes import CALL_WORD, FOREIGN_CALL, NO_CALL, TAG
from .review import Kept

_MARKS = r"[^\w\n]{0,8}"
_WORDS = r"\w{1,32}(?:[ -]\w{1,32}){0,2}"
_LABEL = rf"{_MARKS}{_WORDS}[^\w\s]{{0,3}}[ \t]?(?:[:：=→|]|->)"
# A label with its value, a heading with the line below it, a line of JSON, or one word.
_LINE = (
    rf"""(?:{_LABEL}[^\n]*|#+ {_WORDS}\s{{1,8}}[^\s#][^\n]*|[ \t]*[{{}}\[\]"][^\n]*|{_MARKS}[\w.-]{{0,128}}{_MARKS})"""
    r"(?:\n|\Z)"
)
_CALL_LABEL = rf"(?i)(?:\bto=|{CALL_WORD}[\w ]{{0,24}}\W{{0,3}}[:=：\n]|\[(?:call|using|tool)\w* ?\w*)\W{{0,8}}(?:name\W{{1,8}})?\Z"
_ALONE_BEFORE = r"(?:\A|[\n:：=→|>\]\"'▷»⟧⟫⟩】✿(\[])[^\w\n]{0,8}\Z"
_ALONE_AFTER = r"(?!\]\()[^\w\n]{0,8}?(?:\Z|[\n:：,;|<>\[\]{(/\"'◁«⟦⟪⟨【✿])| [\w-]+="
_DESCRIBES = r"(?i)\b(?:description|purpose|returns?|usage|required|optional)\b\W{0,3}[:=>)]|[:(] ?`?(?:str|string|int|integer)\b"


def labelled_calls(text: str, names: list[tuple[int, str]], envelopes: Envelopes) -> Iterator[Kept]:
    """`names` are the offered tools' names that stand unquoted in the prose, each with its offset."""
    names = [it for it in names if _stands_alone(text, *it)]
    if not names:
        return
    visible = text.strip()
    if compiled(TAG).match(visible) and visible[-1] in ">]▷»⟧⟫⟩】✿;":
        blocks = [(0, len(text))]
    else:
        blocks = [it.span() for it in compiled(rf"(?m)^(?:{_LINE}){{1,200}}").finditer(text)]
    for start, end in blocks:
        inside = names[bisect.bisect_left(names, (start, "")) : bisect.bisect_left(names, (end, ""))]
        if inside and (kept := _calls_of(text[start:end], [(at - start, name) for at, name in inside], envelopes)):
            yield kept._replace(start=start, end=end)


def foreign_call(text: str, envelopes: Envelopes) -> Kept | None:
    """A reply that is all one call to a tool that is not offered, such as `send_mail(to="a")`."""
    start = compiled(rf"\s*(?=(?:{FOREIGN_CALL}))(?P<name>[^\s(]+)").match(text)
    if not (start and envelopes.offered and text[-64:].rstrip(" \t\r\n`;").endswith((")", "}"))):
        return None
    return Kept(0, len(text), (refused(UNKNOWN_FORM, text.strip(), start["name"]),), Evidence.FOREIGN)


def _stands_alone(text: str, offset: int, name: str) -> bool:
    """Whether the name is a whole value or label, and no word in a sentence."""
    before = text[max(0, offset - 64) : offset]
    is_value = compiled(_ALONE_BEFORE).search(before) or compiled(_CALL_LABEL).search(before)
    return bool(is_value and compiled(_ALONE_AFTER).match(text, offset + len(name)))


def _calls_of(block: str, names: list[tuple[int, str]], envelopes: Envelopes) -> Kept | None:
    if compiled(_DESCRIBES).search(block) or compiled(NO_CALL).search(block, 0, names[0][0]):
        return None
    ends = [offset for offset, _ in names[1:]] + [len(block)]
    called = [
        name
        for (offset, name), end in zip(names, ends, strict=True)
        if compiled(_CALL_LABEL).search(block[max(0, offset - 64) : offset])
        and _has_arguments(block[offset + len(name) : end], name, envelopes)
    ]
    if not called and not _is_one_name_with_values(block, names, envelopes):
        return None
    calls = (refused(UNKNOWN_FORM, block.strip(), name) for name in called or [names[0][1]])
    whole = tuple(amended(call, standing=Standing.WHOLE_REPLY) for call in calls)
    return Kept(0, len(block), whole, Evidence.LABELS if called else Evidence.SHAPE)


def _has_arguments(text: str, name: str, envelopes: Envelopes) -> bool:
    """Whether one of the tool's parameters stands in the text as a key, or empty arguments do."""
    keys = any_of(envelopes.parameters_of(name))
    return re.search(rf"""(?<![\w-])(?:{keys})["'*`]{{0,3}}[ \t]?[:：=>|\n]|\{{\s*(?:\}}|\Z)""", text) is not None


def _is_one_name_with_values(block: str, names: list[tuple[int, str]], envelopes: Envelopes) -> bool:
    (offset, name), named = names[0], {name for _, name in names}
    others = block[:offset] + block[offset + len(name) :]
    if len(named) > 1:  # A list of tools.
        return False
    if _has_arguments(others, name, envelopes):
        return True
    is_label = not block[:offset].rpartition("\n")[2].strip(" \t-*#`") and compiled(r"\W{0,3}:").match(others, offset)
    value = r"""(?m)[:：=→|>\]▷»⟧⟫⟩】][ \t"'*`]{0,4}\n?\w|^#+ .*\s+\w"""
    return not is_label and compiled(value).search(others) is not None
