"""The text protocol, for chat templates that have no tool role: `<tool>` blocks out, `<tool_result>` blocks back.

The wording was tuned on a small model, which is sensitive to it; docs/measurements.md has the rates.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

from ..errors import UsageError
from ..plain import encodable, to_json
from ..tools.tool import Tool
from ..values import Json
from .base import Outgoing
from .fields import flagged, without
from .openai import OpenAI, function_definition

_PROMPT = """You are an assistant that calls tools.

Tools:
{tools}

To call a tool, reply in exactly this format and write nothing else:
<tool>{{"name": "tool_name", "arguments": {{"parameter": "value"}}}}</tool>
Write one <tool> block per call. If no tool is needed, answer in plain text."""
_AFTER_RESULTS = "Now answer my question in plain text, using this result, unless you need a different call first."
_AFTER_ERRORS = "Correct the call and send it again in a <tool> block, or tell me in plain text what went wrong."
RESULT = re.compile(r"<tool_re(?:sult|sponse)\b([^<>]*)>\n?(.*?)\n?(?:</tool_re(?:sult|sponse)>|\Z)", re.DOTALL)


@functools.cache
def _markup() -> re.Pattern[str]:
    """Every tag that a model or our scanner could take for the edge of a call or of a result."""
    from ..scan import dialects

    tags = [tag for row in dialects.ROWS for tag in (*row.openers, *row.closers) if not row.line_start]
    tags += [
        *dialects.DROPPED,
        *(tag for pairs in (dialects.REASONING, dialects.RESULTS) for pair in pairs.items() for tag in pair),
    ]
    return re.compile("|".join([r"(?i:<\s{0,20}/?\s{0,20}tool)", r"Action Input:", *map(re.escape, tags)]))


def _disarm(text: str, escape: str) -> str:
    """Write the first punctuation mark of each tag as `escape`. All other text stays as it is."""

    def replace(tag: re.Match[str]) -> str:
        return re.sub(r"[^\w\s]", lambda mark: escape.format(ord(mark[0])), tag[0], count=1)

    return _markup().sub(replace, text).replace("&#60;", "&lt;") if _markup().search(text) else text


def prompt(tools: Sequence[Tool]) -> str:
    return _PROMPT.format(tools="\n".join(to_json(without(function_definition(tool), "strict")) for tool in tools))


def results_in(text: str) -> list[tuple[str, bool]]:
    """Each result block's text, and whether it is an error."""
    return [(match[2], 'status="error"' in match[1]) for match in RESULT.finditer(text)]


class Text(OpenAI):
    name = "text"
    legal_name = re.compile(r"[^\s<>\"\ud800-\udfff]{1,128}")
    name_rule = "1 to 128 characters, with no space, quote or angle bracket"

    def tool_choice(self, choice: str | Tool) -> Any:
        raise UsageError("the text protocol has no tool_choice; say what you want in the prompt")

    def echo(self, message: Any, calls: Sequence[Outgoing], content: str | None) -> list[Json]:
        bodies = [_disarm(to_json({"name": call.name, "arguments": call.args}), "\\u{:04x}") for call in calls]
        lines = [*([content] if content else []), *(f"<tool>{body}</tool>" for body in bodies)]
        return [{"role": "assistant", "content": encodable("\n".join(lines))}]

    def result(self, call: Outgoing, content: str, failed: bool) -> Json:
        attributes = f'name="{self.make_legal(call.name)}"' + ' status="error"' * failed
        body = _disarm(flagged(content, failed), "&#{};")
        return {"text": f"<tool_result {attributes}>{body}</tool_result>", "failed": failed}

    def group(self, results: list[Json], original: Json | None = None, rest: Any = None) -> list[Json]:
        advice = _AFTER_ERRORS if any(result["failed"] for result in results) else _AFTER_RESULTS
        return [self.user_message("\n".join([*(result["text"] for result in results), advice]))] if results else []
