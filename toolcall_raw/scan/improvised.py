"""Finds a call in a form that the model made up. It has no reader, but must not pass for an answer."""

from __future__ import annotations

import re
from collections.abc import Callable

from ..model.faults import Fault
from .attempt import Attempt, refused
from .dialects import ROWS

UNKNOWN_FORM = Fault("malformed", "it is not a call in a known form")

_KNOWN_OPENERS = tuple(opener for row in ROWS for opener in row.openers)
_FENCED = re.compile(r"(```|~~~).*?(?:\1|\Z)", re.DOTALL)
_TAG_ON_NEW_LINE = re.compile(r"^(?:(?:<|&lt;)[|｜ ]?(?P<name>\w[\w.:-]{0,63})|\[(?P<capitals>[A-Z_]{3,30})\])", re.M)
_ABOUT_CALLS = re.compile(r"(?!.*(?:res(?:ult|ponse)|output)).*(?:tool|func|call(?!o)|invoke)", re.IGNORECASE)
_CALL_OBJECT = re.compile(r"""[|｜]?(?:>|&gt;)?\s*(?:\[\s*)?\{\s*["']name["']\s*:\s*["'](?P<name>[^"']*)["']\s*,""")
_WORD = re.compile(r"\w(?:[\w.-]*\w)?")
_REACH = 160


def in_unknown_tag(content: str, is_offered: Callable[[str], bool]) -> Attempt | None:
    """The first unfenced line that opens with an unknown tag around a call to an offered tool."""
    text = _FENCED.sub("", content).strip()
    last_line = text.rfind("\n")
    for tag in _TAG_ON_NEW_LINE.finditer(text):
        label, after = tag["name"] or tag["capitals"], text[tag.end() : tag.end() + _REACH]
        # A dialect that was turned off is not looked for, and a tool's definition is no call.
        if text.startswith(_KNOWN_OPENERS, tag.start()) or '"description"' in after:
            continue
        ends_reply = text.endswith(f"</{label}>") or (text.endswith("/>") and tag.start() >= last_line)
        names = [label] if ends_reply else []
        if _ABOUT_CALLS.match(label):
            names += _WORD.findall(after)
        elif (call := _CALL_OBJECT.match(after)) and "arguments" in after:
            names.append(call["name"])
        if name := next(filter(is_offered, names), None):
            return refused(UNKNOWN_FORM, text[tag.start() :], name)
    return None
