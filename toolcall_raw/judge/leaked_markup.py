"""Finds a string in a call's arguments that has swallowed the call's own markup.

When a server's parser misses the end of a parameter, the next one ends up inside its value. The JSON is valid and may
fit the schema, but the tool would get wrong data, so the call is refused. A text that only mentions such tags is fine.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from typing import Any

from ..model.jsondata import shorten
from ..model.message import Fault
from ..repair.literal import RAW_QUOTES

_PREFIX = r"(?:[\w-]{1,24}:|[|｜]\w{1,24}[|｜] ?)?"
# The name of a tag that holds a value: "parameter" or "arg_value".
_VALUE_TAG = re.compile(rf"{_PREFIX}(?:parameter|param|(?:arg|param)_value)")
_TAG = re.compile(rf"<(?P<closes>/?)(?P<name>{_PREFIX}[\w.-]{{1,64}})(?=[\s=>])")
# After a closing tag, the next parameter's: ><parameter name="to"
_NEXT_PARAMETER = re.compile(
    rf""">\s*<{_PREFIX}(?:param(?:eter)?(?:=| name=)|(?:arg|param)_key>)["'\s]*(?P<name>[^"'<>\s]*)"""
)
# After a closing tag, the call's own: ></invoke>
_END_OF_CALL = re.compile(rf">(?:\s*</{_PREFIX}(?:invoke|function|tool_calls?|function_calls?)>){{1,3}}\s*(?:<|\Z)")
_ELEMENT = re.compile(r">\s*<(?P<name>[\w.-]{1,64})>")
_END_OF_VALUE = re.compile(r">\s*\Z")
# No encoder writes these by itself, as Go's does `\u003c`. So the model has chosen to.
_TAKEN_AT_ITS_WORD = re.compile(r"(?i)(?:<|\\u003c)\\{1,2}u00(?:2f|7c|65)")


def swallowed_markup(args: Any, source: str, declared: Container[str]) -> Fault | None:
    """The fault of arguments such as `{"body": "Hi</body>\\n<parameter name=\\"to\\">Ada"}`.

    `declared` has the tool's parameters, and is empty where they are not known.
    """
    if "<" not in source and "\\u003" not in source:
        return None
    for key, text in _strings_in(args, ""):
        if tag := "<" in text and (_wrapping_token(text) or _stray_closer(key, text, declared)):
            if is_spelt_out(source):
                break
            cause = f'the value of "{shorten(key, 60)}" holds {tag}, which is a part of a call\'s markup.'
            advice = "Give each parameter its own value, with no tags. If the value must hold it, write it as"
            return Fault("ambiguous", f"{cause} {advice} {spelt_out(tag)}", max(0, source.find(tag)))
    return None


def is_spelt_out(source: str) -> bool:
    r"""Whether the model wrote a tag with an escape such as `<\u002f`, which shows that it means the tag as text."""
    return _TAKEN_AT_ITS_WORD.search(source) is not None


def spelt_out(source: str) -> str:
    """The same JSON, with its markup written so that it is taken at its word."""
    return source.replace("</", "<\\u002f").replace("<|", "<\\u007c").replace("<escape>", "<\\u0065scape>")


def _strings_in(value: Any, key: str) -> Iterator[tuple[str, str]]:
    """Each string, with the name of the member that it is in."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, (dict, list)):
        for name, item in value.items() if isinstance(value, dict) else ((key, it) for it in value):
            yield from _strings_in(item, name)


def _wrapping_token(text: str) -> str | None:
    return next((it for it in RAW_QUOTES if text.startswith(it) and text[len(it) :].endswith(it)), None)


def _stray_closer(key: str, text: str, declared: Container[str]) -> str | None:
    """A closing tag that the text never opened, and after which the call's own markup goes on."""
    unclosed: dict[str, int] = {}
    for tag in _TAG.finditer(text) if "/" in text and "</" in text else ():  # One character is found far sooner.
        name, end = tag["name"], tag.end()
        if not tag["closes"] or unclosed.get(name):
            unclosed[name] = unclosed.get(name, 0) + (-1 if tag["closes"] else 1)
            continue
        may_end_value = name == key or _VALUE_TAG.fullmatch(name)
        if following := _NEXT_PARAMETER.match(text, end):
            # Any other is a piece of XML, such as `</node><param name="rate">`.
            is_swallowed = following["name"] in declared if declared else may_end_value
        else:
            is_swallowed = may_end_value and _ends_parameter(text, tag, declared)
        if is_swallowed:
            return f"</{name}>"
    return None


def _ends_parameter(text: str, closer: re.Match[str], declared: Container[str]) -> bool:
    """Whether another parameter's element follows, or the end of the call. "Close it with </param>" only names it."""
    if element := _ELEMENT.match(text, closer.end()):
        return element["name"] in declared
    is_glued = text[closer.start() - 1 : closer.start()] not in " >"
    return bool(_END_OF_CALL.match(text, closer.end()) or (is_glued and _END_OF_VALUE.match(text, closer.end())))
