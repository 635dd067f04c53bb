"""The dialects, as data. docs/dialects.md has an example of each, and says how to add one."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterable
from typing import NamedTuple

from ..model.errors import UsageError


class Body(enum.Enum):
    """What follows a row's head."""

    CALLS = enum.auto()  # Call objects or Python calls, alone or in a list. Each names its own tool.
    ARGUMENTS = enum.auto()  # A JSON object. The head named the tool.
    GEMMA = enum.auto()  # The same in Gemma's syntax.
    PARAMETERS = enum.auto()  # Tagged raw values.
    WRAPPER = enum.auto()  # Nothing: the opener only stands around other rows' calls.
    REASONING = enum.auto()  # A gpt-oss message on the analysis channel.
    ANSWER = enum.auto()  # A gpt-oss message for the user, in which JSON is never a call.


class Tags(NamedTuple):
    """How a dialect writes one parameter."""

    start: str  # How a key's tag begins.
    key: str  # A pattern for all up to the value, with the group `key` and perhaps `type`.
    end: str
    text_type: str = ""  # The `type` that means a string; any other means JSON.
    padded: bool = False  # One newline on each side of a value is markup.
    escaped_keys: bool = False


class Row(NamedTuple):
    """One way to write a call.

    The opener selects rows, and the `head` pattern selects one of them; it may capture `name` and `id`. If no head
    fits, the text is still an attempt, unless the row is `weak`: then only if what follows names an offered tool
    or matches that pattern.
    """

    dialects: str
    openers: tuple[str, ...]
    head: str
    body: Body
    closers: tuple[str, ...] = ()
    tags: Tags | None = None
    weak: str | None = None
    line_start: bool = False  # The opener is an ordinary word anywhere else.


NAME = r"[\w.\\/:-]{1,128}"
NEVER = "(?!)"
_CALLS = rf"\s*(?=(?:```\w*\s*)?(?:[\[{{]|{NAME}\())"
_QUOTED_NAME = r"""\s*=\s*["']?(?P<name>[^"'<>\n]*)["']?\s*(?:>|(?=/>))"""
_HEADER = r"(?:(?!<\|(?:message|end|call)\|>)[^`{\n])*?"
_MESSAGE = rf"{_HEADER}<\|message\|>"
_RECIPIENT = r"(?:functions\.)?(?P<name>[^\s<]+)(?=[\s<])"
_HARMONY = ("<|start|>assistant", "<|channel|>")
_HARMONY_ENDS = ("<|call|>", "<|end|>", "<|return|>")
_HAS_RECIPIENT = r".*to=(?!assistant)"
_DEEPSEEK = ("<｜tool▁call▁begin｜>", "<｜tool▁calls▁begin｜>")
_DEEPSEEK_END = ("<｜tool▁call▁end｜>",)

_FUNCTION_TAGS = Tags("<parameter=", r"<parameter=(?P<key>[^<>\n]*)>", "</parameter>", padded=True)
_INVOKE_TAGS = Tags("<parameter name", r"""<parameter name=["']?(?P<key>[^"'<>\n]*)["']?>""", "</parameter>")
_K3_TAGS = Tags(
    "<|open|>argument",
    r'<\|open\|>argument key="(?P<key>[^"]*)"(?: type="(?P<type>\w*)")?<\|sep\|>',
    "<|close|>argument<|sep|>",
    text_type="string",
    escaped_keys=True,
)


def _calls(dialects: str, opener: str, *closers: str) -> Row:
    return Row(dialects, (opener,), _CALLS, Body.CALLS, closers)


def _nameless(dialects: str, separator: str, *closers: str) -> Row:
    """What stands between a name and its arguments. Met on its own, it shows a call whose start tag is lost."""
    return Row(dialects, (separator,), r"\s*(?=\{)", Body.ARGUMENTS, closers, weak=NEVER)


def _wrapper(dialects: str, opener: str, closer: str, inner: str, gap: str = r"\s*") -> Row:
    """`inner` is how the call inside begins."""
    return Row(dialects, (opener,), rf"{gap}(?={re.escape(inner)})", Body.WRAPPER, (closer,))


def _arg_key_rows(dialects: str, suffix: str) -> list[Row]:
    key, value, closer = f"arg_key{suffix}>", f"arg_value{suffix}>", f"</tool_call{suffix}>"
    tags = Tags(f"<{key}", rf"<{key}(?P<key>[^<]*)</{key}\s*<{value}", f"</{value}")
    head = rf"\n?(?P<name>{NAME})\s*(?:<tool_sep{suffix}>\s*)?(?=<{key}|{closer})"
    return [
        Row(dialects, (f"<tool_call{suffix}>",), head, Body.PARAMETERS, (closer,), tags),
        _wrapper("hunyuan", f"<tool_calls{suffix}>", f"</tool_calls{suffix}>", f"<tool_call{suffix}>"),
    ]


def _dsml_rows(prefix: str, *sections: str) -> list[Row]:
    key = rf'<{prefix}parameter name="(?P<key>[^"]*)"(?: string="(?P<type>\w*)")?>'
    tags = Tags(f"<{prefix}parameter", key, f"</{prefix}parameter>", text_type="true")
    closers = (f"</{prefix}invoke>",)
    return [
        Row("dsml", (f"<{prefix}invoke name",), _QUOTED_NAME, Body.PARAMETERS, closers, tags),
        *(_wrapper("dsml", f"<{prefix}{name}>", f"</{prefix}{name}>", f"<{prefix}invoke name") for name in sections),
    ]


# fmt: off
ROWS = (
    Row("tool", ("<tool>",), _CALLS, Body.CALLS, ("</tool>",), weak=r"\s*\Z|[^<]*[{(]"),
    # Tags that no model was trained on have no reader, but must not pass for an answer.
    Row("tool", ("<tool ", "<tool_call ", "<tool_use>", "<function name"), NEVER, Body.CALLS, ("</tool>",),
        weak=NEVER),
    _calls("hermes granite xlam", "<tool_call>", "</tool_call>"),

    _wrapper("qwen_xml granite nemotron", "<tool_call>", "</tool_call>", "<function="),
    _wrapper("seed_oss", "<seed:tool_call>", "</seed:tool_call>", "<function="),
    Row("qwen_xml seed_oss granite nemotron", ("<function=",), r"(?P<name>[^<>\s]+)>\s*(?=<)", Body.PARAMETERS,
        ("</function>", "</tool_call>", "</seed:tool_call>"), _FUNCTION_TAGS),

    Row("gpt_oss", _HARMONY, rf"{_HEADER}to=(?!assistant){_RECIPIENT}{_MESSAGE}", Body.ARGUMENTS, _HARMONY_ENDS,
        weak=_HAS_RECIPIENT),
    Row("gpt_oss", _HARMONY, rf"{_HEADER}commentary{_HEADER}json{_MESSAGE}", Body.ARGUMENTS, _HARMONY_ENDS, weak=NEVER),
    Row("gpt_oss", _HARMONY, rf"{_HEADER}analysis{_MESSAGE}", Body.REASONING,
        ("<|end|>", "<|return|>", "<|start|>assistant"), weak=NEVER),
    Row("gpt_oss", _HARMONY, _MESSAGE, Body.ANSWER, _HARMONY_ENDS, weak=NEVER),
    Row("gpt_oss", ("to=functions.",), _RECIPIENT + _MESSAGE, Body.ARGUMENTS, _HARMONY_ENDS),

    _wrapper("deepseek_v3 deepseek_v31", "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>", "<｜tool▁call▁begin｜>"),
    Row("deepseek_v3", _DEEPSEEK, rf"function<｜tool▁sep｜>(?P<name>{NAME})\s*(?=[`{{])", Body.ARGUMENTS,
        _DEEPSEEK_END),
    Row("deepseek_v31", _DEEPSEEK, rf'\s*(?P<name>{NAME})\s*<｜tool▁sep｜>\s*(?=[{{<"`])', Body.ARGUMENTS,
        _DEEPSEEK_END),
    _nameless("deepseek_v3 deepseek_v31", "<｜tool▁sep｜>", *_DEEPSEEK_END),
    *_dsml_rows("｜DSML｜", "function_calls", "tool_calls"),
    *_dsml_rows("｜DSML｜ ", "calls"),

    _wrapper("kimi_k2", "<|tool_calls_section_begin|>", "<|tool_calls_section_end|>", "<|tool_call_begin|>",
             gap=r"[^<{(:]*"),
    Row("kimi_k2", ("<|tool_call_begin|>", "<|tool_calls_section_begin|>"),
        r"\s*(?P<id>(?:functions\.)?(?P<name>[^\s<]+?)(?::\d+)?)\s*<\|tool_call_argument_begin\|>", Body.ARGUMENTS,
        ("<|tool_call_end|>",)),
    _nameless("kimi_k2", "<|tool_call_argument_begin|>", "<|tool_call_end|>"),
    _wrapper("kimi_k3", "<|open|>tools<|sep|>", "<|close|>tools<|sep|>", "<|open|>call "),
    Row("kimi_k3", ("<|open|>call ",), r'tool="(?P<name>[^"]*)"[^<]*<\|sep\|>', Body.PARAMETERS,
        ("<|close|>call<|sep|>",), _K3_TAGS),

    *_arg_key_rows("glm hunyuan", ""),
    *_arg_key_rows("hunyuan", ":opensource"),
    _calls("minimax_m1 jamba hunyuan", "<tool_calls>", "</tool_calls>"),

    _calls("llama", "<|python_tag|>"),
    Row("llama", ("<function=",), r"(?P<name>[^<>\s]+)>\s*(?=\{)", Body.ARGUMENTS, ("</function>",)),
    _calls("pythonic", "<|python_start|>", "<|python_end|>"),

    Row("mistral", ("[TOOL_CALLS]",), r"\s*(?=\{|\[\s*[{\]])", Body.CALLS),
    Row("mistral", ("[TOOL_CALLS]",), rf"\s*(?P<name>{NAME})(?:\[CALL_ID\](?P<id>[\w-]+))?(?:\[ARGS\]|(?=\{{))",
        Body.ARGUMENTS),
    _nameless("mistral", "[ARGS]"),

    Row("gemma", ("<|tool_call>",), rf"\s*call:(?P<name>{NAME})\s*(?=\{{)", Body.GEMMA, ("<tool_call|>",)),

    _wrapper("minimax_m2", "<minimax:tool_call>", "</minimax:tool_call>", "<invoke name"),
    _wrapper("invoke", "<function_calls>", "</function_calls>", "<invoke name"),
    Row("invoke minimax_m2", ("<invoke name",), _QUOTED_NAME, Body.PARAMETERS, ("</invoke>",), _INVOKE_TAGS),

    _calls("granite phi", "<|tool_call|>", "<|/tool_call|>"),
    _calls("granite", "<function_call>", "</function_call>"),
    Row("phi", ("functools[",), r"\s*(?=\{)", Body.CALLS, weak=r"\s*\Z"),
    Row("internlm", ("<|action_start|>",), r"\s*<\|plugin\|>" + _CALLS, Body.CALLS, ("<|action_end|>",)),
    _calls("cohere", "<|START_ACTION|>", "<|END_ACTION|>"),
    _calls("nemotron", "<TOOLCALL>", "</TOOLCALL>"),
    _calls("lfm2", "<|tool_call_start|>", "<|tool_call_end|>"),
    Row("react", ("Action:",), rf"[ \t]*(?P<name>{NAME})[ \t\r]*\n\s*Action Input:", Body.ARGUMENTS, weak=NEVER,
        line_start=True),
    _nameless("react", "Action Input:")._replace(line_start=True),
)

# The dialects that write a call with no tag, as the whole reply.
BARE_JSON = frozenset({"llama", "xlam"})
BARE_PYTHON = frozenset({"pythonic"})
BARE_NAME_LINE = frozenset({"glm"})

DIALECTS = tuple(sorted({name for row in ROWS for name in row.dialects.split()}))

REASONING = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<think:opensource>": "</think:opensource>",
    "<mm:think>": "</mm:think>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "<|channel>thought": "<channel|>",
    "<|open|>think<|sep|>": "<|close|>think<|sep|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
}

# Blocks in which a template shows results. A model that writes one after its own call has made it up.
RESULTS = {
    "<tool_result": "</tool_result>",
    "<tool_results>": "</tool_results>",
    "<tool_response>": "</tool_response>",
    "<function_results>": "</function_results>",
    "[TOOL_RESULTS]": "[/TOOL_RESULTS]",
    "<|tool_response>": "<tool_response|>",
    "<|START_TOOL_RESULT|>": "<|END_TOOL_RESULT|>",
    "<｜tool▁outputs▁begin｜>": "<｜tool▁outputs▁end｜>",
}

# Template tokens that mean nothing to the reader of an answer.
DROPPED = (
    "<|im_start|>", "<|im_start|>assistant", "<|im_end|>", "<|endoftext|>", "<|end_of_text|>", "<|begin_of_text|>",
    "<|start_header_id|>", "<|end_header_id|>", "<|start_header_id|>assistant<|end_header_id|>",
    "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|eom|>", "<|assistant|>", "<|observation|>", "<|user|>",
    "<｜end▁of▁sentence｜>", "<turn|>", "<end_of_turn>", "<|end_of_msg|>",
    "<|open|>response<|sep|>", "<|close|>response<|sep|>", "<|close|>message<|sep|>",
    "<|START_RESPONSE|>", "<|END_RESPONSE|>", "<|END_OF_TURN_TOKEN|>",
)
# fmt: on

THOUGHT, OBSERVATION, FINAL_ANSWER = "Thought:", "Observation:", "Final Answer:"
ANSWER_TAGS = ("<answer>", "</answer>")  # Hunyuan's, straight after its reasoning.
RESPONSE_START = "<|open|>response<|sep|>"  # Kimi K3 may go straight to it from a prompt that opened the reasoning.
MESSAGE_ENDS = ("<|end|>", "<|return|>")  # They close any message, so they are no sign of a call.
END_OF_SEQUENCE = "</s>"  # Also an HTML tag, so it is dropped only beside a call.


def choose_dialects(names: Iterable[str]) -> frozenset[str]:
    if isinstance(names, str):
        raise UsageError(f"dialects takes a list of names, such as [{names!r}]")
    chosen = frozenset(names)
    if unknown := sorted(chosen.difference(DIALECTS), key=str):
        raise UsageError(f"unknown dialect {unknown[0]!r}; the dialects are: {', '.join(DIALECTS)}")
    return chosen
