"""Reads the usual reply at once: perhaps some plain lines, and then only flawless calls, each starting its own line.

The scanner takes some hundred steps over such a text, to rule out what is not there. This gives exactly what it would
give, or None, and then the scanner reads the text. A property test holds the two together.
"""

from __future__ import annotations

import re

from ..model.message import CallPart, Cut, TextForm
from ..model.values import Limits
from ..repair.escapes import has_unmeant_escape
from ..repair.strict import read_strict
from .scanner import Scanned
from .segments import Copies
from .starts import Starts

# Lines with no mark that could open a quotation or markup, and a first word that opens no call.
_PLAIN_LINES = re.compile(r"(?!\s*[^\s(=<]*[(=])(?:[^<\[{｛◁«⟦⟪⟨【✿&`~]*\n)?(?=<tool)")
_JSON_IN_TAGS = re.compile(r"<(tool|tool_call)>\s*(?=\{)")
_DIALECTS = {"tool": "tool", "tool_call": "hermes"}
_END_TAG = re.compile(r"\s*</(\w+)>")
_NEXT_CALL = re.compile(r"\s*\Z|\n*")
# Qwen's form. A value has no tag of its own, and no parameter is named twice.
_QWEN_HEAD = re.compile(r"<tool_call>\n<function=([\w.-]{1,128})>\n")
_QWEN_KEY = re.compile(r"<parameter=([\w.-]{1,128})>\n")
_QWEN_TAG = re.compile(r"<(?:/|parameter=|function=)")
_QWEN_VALUE_END, _QWEN_END = "\n</parameter>\n", "</function>\n</tool_call>"


def read_usual(text: str, starts: Starts, limits: Limits, copies: Copies | None) -> Scanned | None:
    if not (starts.grammar.reads_all and (prose := _PLAIN_LINES.match(text))):
        return None
    pos, calls = prose.end(), list[CallPart]()
    if pos and (starts.markup.search(text, 0, pos) or starts.names.search(text, 0, pos)):
        return None
    while pos < len(text):
        call, end = _json_call(text, pos, limits.depth) or _qwen_call(text, pos) or (None, pos)
        if not call or len(calls) == limits.calls:
            return None
        written = text[pos:end]
        if not call.source.startswith("{"):  # Qwen's outer tags only wrap the call, and are not compared.
            written = written.removeprefix("<tool_call>").removesuffix("</tool_call>")
        if copies and copies(written, call.name):
            return None
        calls.append(call)
        pos = _NEXT_CALL.match(text, end).end()  # type: ignore[union-attr]
    content = prose[0].rstrip()
    return Scanned(content, "", tuple(calls), (), Cut(len(content), ""))


def _json_call(text: str, pos: int, depth: int) -> tuple[CallPart, int] | None:
    if not (opener := _JSON_IN_TAGS.match(text, pos)):
        return None
    value, end = read_strict(text, opener.end(), depth + 1)
    closer, raw = end > 0 and _END_TAG.match(text, end), text[opener.end() : end]
    if not closer or closer[1] != opener[1] or value.keys() != {"name", "arguments"} or has_unmeant_escape(raw):
        return None
    name, form = value["name"], TextForm(_DIALECTS[opener[1]], raw, decoded=True, beside={})
    call = CallPart(name, value["arguments"], outside_call_field=True, text_form=form)
    return (call, closer.end()) if name and type(name) is str else None


def _qwen_call(text: str, pos: int) -> tuple[CallPart, int] | None:
    if not (head := _QWEN_HEAD.match(text, pos)):
        return None
    args, pos = dict[str, str](), head.end()
    while (key := _QWEN_KEY.match(text, pos)) and key[1] not in args and (tag := _QWEN_TAG.search(text, key.end())):
        if not text.startswith(_QWEN_VALUE_END, tag.start() - 1):
            return None
        args[key[1]], pos = text[key.end() : tag.start() - 1], tag.start() - 1 + len(_QWEN_VALUE_END)
    raw = text[head.end() : pos] + "</function>"
    form = TextForm("qwen_xml", raw, decoded=True, untyped=frozenset(args))
    call = CallPart(head[1], args, outside_call_field=True, text_form=form)
    return (call, pos + len(_QWEN_END)) if text.startswith(_QWEN_END, pos) else None
