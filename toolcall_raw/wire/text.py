"""The text protocol, for chat templates that have no tool role: calls go out as `<tool>` blocks, and results as
`<tool_result>` blocks in a user message.

Whatever a model or a tool wrote is escaped, so that it can never close one of our tags. The wording of the prompt and
the advice was tuned on a small model, which is sensitive to it; docs/measurements.md has the rates.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from ..model import jsondata
from ..model.jsondata import to_json, without
from ..model.message import IN_THIS_FORM, CallPart, Message, Placement, Reply, Text
from ..model.values import Json, Limits, UsageError
from ..scan import dialects
from ..scan.scanner import Scanner
from ..scan.starts import Starts, grammar_for
from ..scan.writing import DOUBTED, mark_of, written_call
from ..tools.tool import Tool
from .codec import Codec
from .fields import arguments_as_object, carried, flagged, is_flagged
from .openai import OPENAI, function_definition

_PROMPT = """You are an assistant that calls tools.

Tools:
{tools}

To call a tool, reply in exactly this format and write nothing else:
{example}
Write one {block} block per call. If no tool is needed, answer in plain text."""
_AFTER_RESULTS = "Now answer my question in plain text, using this result, unless you need a different call first."
# For a model that was trained for tools. One that a prompt has to teach them would call again and again.
_AFTER_OWN_CALLS = (
    "Only the calls above have been made. If my request has another step, make the next call now. "
    "Otherwise answer me in plain text, using this result."
)
_AFTER_ERRORS = (
    "Correct the call and send it again. If you need no tool for this, answer my question in plain text instead."
)
_FORM = "The form is: {}"
_EXAMPLE = CallPart("tool_name", {"parameter": "value"})
Parameters = Mapping[str, Collection[str]]  # Each tool's name, with the names of its parameters.
REMINDER = "Give your answer by calling the tool {}, not in plain text."
_ANY_REMINDER = re.compile(re.escape(REMINDER).replace(r"\{\}", r"\S+"))
# A result block, ours or Hermes's. The groups are its attributes and its text.
RESULT = r"(?s)<tool_re(?:sult|sponse)\b([^<>]*)>\n?(.*?)\n?(?:</tool_re(?:sult|sponse)>|\Z)"
_SPELT_OUT = re.compile(r"(?i)\\u00(?:0[89acd]|2f|7c|65)")  # Written any other way, the judge might refuse the value.
# A stored history holds our advice as plain text after the last result, where an app may also add the user's words.
# Only the exact sentences tell the two apart, so they are a part of the stored format: keep matching them if the
# wording changes.
# Older histories have other endings to the advice after errors. A form may have several lines, but no blank one.
_SENTENCES = "|".join(map(re.escape, (_AFTER_RESULTS, _AFTER_OWN_CALLS)))
_SHOWN_FORM = _FORM.format(r"(?=(?:[^\n]+\n){0,9}?[^\n]*tool_name)[^\n]+(?:\n[^\n]+)*")
# It stands straight after the last result.
_ADVICE = rf"(?:\n(?:{_SENTENCES}|{_AFTER_ERRORS.partition('.')[0]}[^\n]*))?(?:\n{_SHOWN_FORM})?"


@functools.cache
def _markup() -> re.Pattern[str]:
    """Every tag that a model or our scanner could take for the edge of a call or of a result."""
    tags = [tag for row in dialects.ROWS for tag in (*row.openers, *row.closers) if not row.is_label]
    tags += [*dialects.DROPPED, *dialects.OTHER_TURNS]
    tags += (tag for pairs in (dialects.REASONING, dialects.RESULTS) for pair in pairs.items() for tag in pair)
    patterns = [r"(?i:<\s{0,20}/?\s{0,20}tool)", "Action Input:", r"<[|｜](?=[^<>\s]{1,80}>)", dialects.AFFIXED]
    return re.compile("|".join([*patterns, *(re.escape(tag) for tag in tags if tag != ">>>"), r">>>(?=\S)"]))


def _disarm(text: str, escape: str) -> str:
    """Escapes the first punctuation mark of each tag, so that `</tool>` becomes `&lt;/tool>`. Other text stays."""

    def replace(tag: re.Match[str]) -> str:
        return re.sub(r"[^\w\s]", lambda mark: escape.format(ord(mark[0])), tag[0], count=1)

    if not _markup().search(text):
        return text
    return _markup().sub(replace, _markup().sub(replace, text)).replace("&#60;", "&lt;")  # One tag may hold another.


def _disarm_result(text: str) -> str:
    """Escapes a result's tags.

    If it has any, even escaped ones, its own entities are too, so that it can be read back.
    """
    if "&" in text and _markup().search(_unescaped(re.sub("&(?:amp;)+", "&", text))):
        text = re.sub(r"&(?=amp;|lt;|#[0-9]+;)", "&amp;", text)
    return _disarm(text, "&#{};")


def _unescaped(text: str) -> str:
    return re.sub(r"&(?:lt|#([1-9][0-9]{1,4}));", lambda it: chr(int(it[1] or 60)), text)


def rearmed(text: str) -> str:
    """Undoes `_disarm_result`: the result as it was before it went into its block."""
    plain = re.sub("&amp;(?=amp;|lt;|#[0-9]+;)", "&", _unescaped(text))
    return plain if _disarm_result(plain) == text else text


def prompt(tools: Sequence[Tool], dialect: str) -> str:
    listed = "\n".join(to_json(without(function_definition(tool), "strict")) for tool in tools)
    example = example_call(dialect)
    tag = re.match(r"<\w+>", example)
    return _PROMPT.format(tools=listed, example=example, block=tag[0] if tag else "such")


def results_in(text: str) -> list[tuple[str, bool]]:
    """Each result block's text, and whether it is an error."""
    return [(match[2], 'status="error"' in match[1] or is_flagged(match[2])) for match in re.finditer(RESULT, text)]


def named_results_in(text: str) -> list[tuple[str, str]]:
    """Each result block that names its tool, after that name."""
    return [(name[1], it[0]) for it in re.finditer(RESULT, text) if (name := re.match(r' name="([^"]*)"', it[1]))]


def failed_tools_in(text: str) -> list[str]:
    return re.findall(r'<tool_result name="([^"]*)" status="error">', text)


def with_other_result_block(message: Message, place: int, count: int, said: str) -> Message:
    """The message with `said` in the result block in that place, if it has one block for each of `count` calls."""
    for at, part in enumerate(message.parts):
        if isinstance(part, Text) and len(blocks := list(re.finditer(RESULT, part.text))) == count:
            block = blocks[place]
            text = part.text[: block.start(2)] + flagged(said, is_flagged(block[2])) + part.text[block.end(2) :]
            return message._replace(parts=(*message.parts[:at], part._replace(text=text), *message.parts[at + 1 :]))
    return message


def beside_results(text: str) -> str:
    """What a message holds apart from its result blocks and our advice: "Thanks" in "<tool_result…>…\\nThanks"."""
    return re.sub(RESULT + _ADVICE, "\n", text).strip()


def is_reminder(text: str) -> bool:
    return _ANY_REMINDER.fullmatch(text) is not None


def _encode(tools: Parameters, with_ids: bool, message: Message) -> list[Json]:
    if replies := [part for part in message.parts if isinstance(part, Reply)]:
        return OPENAI.encode(results_as_text(replies, "tool"))
    if message.role != "assistant":
        return OPENAI.encode(message)
    content = with_calls(message.text, (call_as_text(it, "tool", with_ids) for it in message.calls), tools)
    return [{"role": message.role, "content": content}]


def with_calls(said: str, calls: Iterable[str], tools: Parameters) -> str:
    """Joins a message's text and its calls, so that reading the whole again finds those calls and no others.

    The calls usually follow the text. They come first if the text would hide them, as by leaving a fence open. If it
    would spoil them there too, as a stray `</think>` does, the text becomes a block quote.
    """
    written = "\n".join(filter(None, calls))
    if not (said and written):
        return said or written
    if all(line.startswith(">") for line in said.split("\n")):  # It may have been quoted because it hides calls.
        return f"{written}\n{said}"
    if _reads_one_more_call(f"{said}\n{example_call()}", said, tools):
        return f"{said}\n{written}"
    is_harmless = _reads_one_more_call(f"{example_call()}\n{said}", said, tools)
    return f"{written}\n{said if is_harmless else block_quote(said)}"


def _reads_one_more_call(with_example: str, said: str, tools: Parameters) -> bool:
    """Whether the example is read as a call beside `said`, and turns nothing in `said` into one."""

    def made_in(text: str) -> list[CallPart]:
        found = Scanner(Starts(grammar_for(None), offered), offered, Limits()).close(text).calls
        return [it for it in found if it.placement is not Placement.DOUBTFUL]

    offered = {**tools, _EXAMPLE.name: _EXAMPLE.arguments}
    made = made_in(with_example)
    others = [it for it in made if (it.name, it.fault, it.placement) != (_EXAMPLE.name, None, Placement.TAGGED)]
    return len(made) == len(others) + 1 and (not others or len(others) == len(made_in(said)))


def block_quote(text: str) -> str:
    return "> " + text.strip().replace("\n", "\n> ")


def call_as_text(call: CallPart, dialect: str, with_id: bool = False) -> str:
    """Writes a call in that dialect, or as escaped JSON if it holds a tag.

    A doubtful call gives "", since it is still in its message's text.
    """
    if _is_doubted(call):
        return ""
    args = arguments_as_object(call)
    is_spelt_out = isinstance(args, dict) and isinstance(call.arguments, str) and _SPELT_OUT.search(call.arguments)
    arguments = call.arguments.strip() if is_spelt_out else jsondata.dumps(args)
    own_id = f', "id": {to_json(call.id)}' if with_id else ""
    body = f'{{"name": {to_json(call.name)}, "arguments": {arguments}{own_id}}}'
    is_plain = isinstance(args, dict) and not (with_id or _SPELT_OUT.search(body) or _markup().search(body))
    if is_plain and (written := written_call(dialect, call.name, args)):
        return written
    tag = "tool" if dialect == "tool" else "tool_call"
    return f"<{tag}>" + _disarm(body, "\\u{:04x}") + f"</{tag}>"


def results_as_text(replies: Sequence[Reply], dialect: str, is_taught: bool = False) -> Message:
    """One user message with a turn's results, and what the model should do next.

    `is_taught`: the model knows its dialect from a prompt. No model is trained on ours.
    """
    failed = [reply for reply in replies if reply.failed and not _is_doubted(reply.call)]
    going_on = _AFTER_RESULTS if is_taught or dialect == "tool" else _AFTER_OWN_CALLS
    advice = [_AFTER_ERRORS] if failed else [] if all(it.failed for it in replies) else [going_on]
    if any(reply.failed and IN_THIS_FORM in reply.text for reply in replies):
        advice.append(_FORM.format(example_call(dialect)))
    return Message("user", (Text("\n".join([*map(_write_reply, replies), *advice])), *carried(replies)))


def _is_doubted(call: CallPart | None) -> bool:
    return call is not None and mark_of(call.id) == DOUBTED


def example_call(dialect: str = "tool") -> str:
    return call_as_text(_EXAMPLE, dialect)


def _write_reply(reply: Reply) -> str:
    name = RULES.make_legal(reply.call.name if reply.call else reply.name)
    # No tag may stand in a result, so the right form is shown by the advice after it.
    text = reply.text.partition(f"\n{IN_THIS_FORM}")[0] if reply.failed else reply.text
    attributes = f'name="{name}" status="error"' if reply.failed else f'name="{name}"'
    return f"<tool_result {attributes}>{_disarm_result(flagged(text, reply.failed))}</tool_result>"


def _tool_choice(choice: str | Tool) -> Any:
    raise UsageError("the text protocol has no tool_choice; say what you want in the prompt")


RULES = OPENAI.rules._replace(
    calls_in_text=True,
    has_tool_role=False,
    system_roles=("system",),
    shape_rules=(),
    legal_name=r"[^\s<>\"\ud800-\udfff]{1,128}",
    name_rule="1 to 128 characters, with no space, quote or angle bracket",
    rewrites=(),
    strict_rewrites=(),
)


def codec_for(tools: Parameters, with_ids: bool = False) -> Codec:
    """The codec for a toolbox. It must know the tools, since a name such as `purge(` in a text can hide a call."""
    encode = functools.partial(_encode, tools, with_ids)
    return OPENAI._replace(name="text", rules=RULES, encode=encode, tool_choice=_tool_choice)


TEXT = codec_for({})
