"""A vendor's prefix or suffix on a known tag changes nothing: `<ifm|tool_call>` is `<tool_call>`.

The affix is taken from the first tag that has it. The rows are then respelt with it, so the closers must have it too,
and no value is ever rewritten.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from .rows import Row

_BARS = "[|｜‖]{1,2}"
_PREFIX = rf"(?:[A-Za-z][\w-]{{0,23}}[:_|]|{_BARS}\w{{1,24}}{_BARS} ?)"
_SUFFIX = r":[\w-]{1,32}"
_STEM = re.compile(
    r"(?P<start></?)(?P<stem>(?:tool_|function_)?calls?|invoke|function|param(?:eter)?|(?:arg|param)_(?:key|type|value)"
    r"|tool_sep|think(?:ing)?|thought)(?![\w:])"
)
# The shortest prefix wins, so that `x_tool_calls` is not `calls` under `x_tool_`.
AFFIXED = (
    rf"</?(?P<prefix>{_PREFIX.replace('{0,23}', '{0,23}?')}??)(?:"
    rf"(?:(?:tool_|function_)calls?|(?<= )calls|think(?:ing)?|thought)(?P<suffix>{_SUFFIX}|(?<=think)_[a-z]{{1,12}})?>"
    rf"""|(?:invoke|function)(?P<late>{_SUFFIX})?(?: name)?=["']?(?P<name>[^"'<>\s]{{1,128}})["'>])"""
)
HALF_AFFIXED = rf"<{_PREFIX}(?:tool_|function_)c[als]{{0,4}}\s{{0,8}}\Z"  # The text ends in it.
# A special token that opens or closes reasoning, whatever else is in its name.
THOUGHT_TOKEN = r"<\|/?[\w:]{0,32}?(?i:think|thought|reasoning)[\w:]{0,32}\|>"
# The name of any other tag that holds reasoning, such as `<inner_thoughts>`. Such an element stays in the text.
THOUGHT_NAME = r"[\w:-]{0,24}?(?i:think|thought|reasoning|scratchpad|reflection|monologue)[\w:-]{0,24}"
THOUGHT_START = rf"<{THOUGHT_NAME}[ >]|\[(?:THOUGHTS?|THINKING|REASONING)\]"
THOUGHT_END = rf"</{THOUGHT_NAME}>"
_OPENS, _CLOSES = re.compile("begin|start|open|prefix", re.I), re.compile("/|(?<![a-z])(?:end|close|suffix)", re.I)


class Affix(NamedTuple):
    prefix: str
    suffix: str

    def on_text(self, text: str) -> str:
        return _STEM.sub(lambda tag: tag["start"] + self.prefix + tag["stem"] + self.suffix, text)

    def on_row(self, row: Row) -> Row:
        on_pattern, tags = Affix(re.escape(self.prefix), re.escape(self.suffix)).on_text, row.tags
        return row._replace(
            openers=tuple(spelt for opener in row.openers if (spelt := self.on_text(opener)) != opener),
            head=on_pattern(row.head),
            closers=tuple(map(self.on_text, row.closers)),
            tags=tags
            and tags._replace(start=self.on_text(tags.start), key=on_pattern(tags.key), end=self.on_text(tags.end)),
        )


def under_any_affix(text: str) -> str:
    """A pattern for the start of a tag."""
    return Affix(f"{_PREFIX}?", f"(?:{_SUFFIX})?").on_text(re.escape(text))


def closers_of(token: str) -> tuple[str, ...]:
    """What may end the reasoning that a `THOUGHT_TOKEN` opens. There is none if it is a closer itself."""
    if _CLOSES.search(token):
        return ()
    name = token[2:-2]
    names = [_OPENS.sub(word, name) for word in ("end", "END", "close", "suffix")]
    names += [f"/{name}", f"end_{name}", f"end_of_{name}", f"{name}_end", "end"]
    return tuple(f"<|{it}|>" for it in names if it != name)
