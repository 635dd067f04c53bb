"""The ways in which models write a call in text, as data.

Each `Row` says how a call opens, what follows and how it closes. `starts.py` compiles the rows into what it searches
for, so a new dialect needs no code. The tables at the end list the other tags of templates: reasoning, results and
turns. docs/dialects.md has an example of each dialect, and says how to add one.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Iterable
from typing import NamedTuple

from ..model.values import UsageError
from ..repair.literal import Syntax

# What a row is made of.


class Body(enum.Enum):
    """What follows a row's head."""

    CALLS = enum.auto()  # Call objects or Python calls, alone or in a list. Each names its own tool.
    KEYED_CALLS = enum.auto()  # The same, where an object's one key may be the tool's name.
    ARGUMENTS = enum.auto()  # One literal in the row's syntax. The head named the tool.
    PARAMETERS = enum.auto()  # Raw values in the row's tags.
    ELEMENTS = enum.auto()  # Raw values, each in an element that is named after its parameter.
    WRAPPER = enum.auto()  # Nothing: the opener only stands around other rows' calls.
    REASONING = enum.auto()  # Reasoning, up to a closer.
    ANSWER = enum.auto()  # A message for the user, in which no call runs.
    # These have no opener, and are calls only as the whole reply.
    BARE_OBJECTS = enum.auto()
    BARE_PYTHON = enum.auto()
    BARE_NAME = enum.auto()  # A line with the tool's name, then its arguments.


class Tags(NamedTuple):
    """How a dialect writes one parameter."""

    start: str  # How a key's tag begins. For elements, what stands before each tag.
    key: str = ""  # A pattern for all up to the value, with the group `key` and perhaps `type`.
    end: str = ""
    text_type: str = ""  # The `type` that means a string; any other means JSON.
    padded: bool = False  # One newline on each side of a value is markup.
    escaped_keys: bool = False
    cdata: bool = False  # A value may be wrapped in CDATA.


class Row(NamedTuple):
    """One way to write a call. In `<function=f>{"a": 1}</function>`, "<function=" is the opener and "f>" the head.

    The opener selects rows, and the `head` pattern selects one of them; it may capture `name` and `id`. If no head
    fits, the text is still a broken call. A row with a `weak` pattern asks for more than that: what follows must name
    an offered tool or match the pattern. A label needs both, so its pattern has the group `name`.
    """

    dialects: str
    openers: tuple[str, ...]
    head: str
    body: Body
    closers: tuple[str, ...] = ()
    tags: Tags | None = None
    syntax: Syntax = Syntax.JSON
    quote: str = ""  # What stands on both sides of a string that has no escapes.
    weak: str | None = None
    needs_tool: bool = False  # Its markers have other uses, so they are nothing without an offered tool's name.
    is_label: bool = False  # The opener is an ordinary word, which counts only at the start of a line.
    ends_itself: bool = False  # Its closer is a stop token, which servers never send.
    closes_twice: bool = False  # The second of its `closers` follows the first. Other rows take any one.
    is_fenced: bool = False  # A fence around its body is a part of the form.
    prompted: str = ""  # How a reply begins if the prompt held its first opener.

    @property
    def dialect(self) -> str:
        return self.dialects.split()[0]

    @property
    def awaited(self) -> str:
        """The closing tag that must still come after the row's own body, if any."""
        return "".join(self.closers[-1:]) if self.closes_twice or self.body is Body.WRAPPER else ""


# A vendor's prefix or suffix on a known tag changes nothing: `<ifm|tool_call>` is `<tool_call>`.
#
# The affix is taken from the first tag that has it. The rows are then respelt with it, so the closers must have it too,
# and no value is ever rewritten.


_BARS = "[|｜‖]{1,2}"
# "ifm|", "seed:" or "｜DSML｜".
_PREFIX = rf"(?:[A-Za-z][\w-]{{0,23}}[:_|]|{_BARS}\w{{1,24}}{_BARS} ?)"
# ":opensource"
_SUFFIX = r":[\w-]{1,32}"
REASONING_WORD = "think|thought|reasoning"  # In a tag's name, each of these shows that the tag is about reasoning.
# The start of a tag that may have an affix, such as "<tool_call" or "</arg_key".
_STEM = re.compile(
    r"(?P<start></?)(?P<stem>(?:tool_|function_)?calls?|invoke|function|param(?:eter)?|(?:arg|param)_(?:key|type|value)"
    r"|tool_sep|think(?:ing)?|thought)(?![\w:])"
)
# A whole tag that may have an affix: <ifm|tool_call>, </think:abc> or <x:invoke name="f".
# The shortest prefix wins, so that `x_tool_calls` is not `calls` under `x_tool_`.
AFFIXED = (
    rf"</?(?P<prefix>{_PREFIX.replace('{0,23}', '{0,23}?')}??)(?:"
    rf"(?:(?:tool_|function_)calls?|(?<= )calls|think(?:ing)?|thought)(?P<suffix>{_SUFFIX}|(?<=think)_[a-z]{{1,12}})?>"
    rf"""|(?:invoke|function)(?P<late>{_SUFFIX})?(?: name)?=["']?(?P<name>[^"'<>\s]{{1,128}})["'>])"""
)
HALF_AFFIXED = rf"<{_PREFIX}(?:tool_|function_)c[als]{{0,4}}\s{{0,8}}\Z"  # The text ends in it.
# A special token that opens or closes reasoning, such as <|begin_of_thought|>.
THOUGHT_TOKEN = rf"<\|/?[\w:]{{0,32}}?(?i:{REASONING_WORD})[\w:]{{0,32}}\|>"
# The name of any other tag that holds reasoning, such as `<inner_thoughts>`. Such an element stays in the text.
THOUGHT_NAME = rf"[\w:-]{{0,24}}?(?i:{REASONING_WORD}|scratchpad|reflection|monologue)[\w:-]{{0,24}}"
THOUGHT_START = rf"<{THOUGHT_NAME}[ >]|\[(?:THOUGHTS?|THINKING|REASONING)\]"
THOUGHT_END = rf"</{THOUGHT_NAME}>"
_OPENS, _CLOSES = re.compile("begin|start|open|prefix", re.I), re.compile("/|(?<![a-z])(?:end|close|suffix)", re.I)


class Affix(NamedTuple):
    """A vendor's additions to the known tags: "ifm|" and "" for `<ifm|tool_call>`."""

    prefix: str
    suffix: str

    def on_text(self, text: str) -> str:
        return _STEM.sub(lambda tag: tag["start"] + self.prefix + tag["stem"] + self.suffix, text)

    def on_row(self, row: Row) -> Row:
        on_pattern, tags = Affix(re.escape(self.prefix), re.escape(self.suffix)).on_text, row.tags
        if tags:
            tags = tags._replace(start=self.on_text(tags.start), key=on_pattern(tags.key), end=self.on_text(tags.end))
        openers = tuple(spelt for opener in row.openers if (spelt := self.on_text(opener)) != opener)
        closers = tuple(map(self.on_text, row.closers))
        return row._replace(openers=openers, head=on_pattern(row.head), closers=closers, tags=tags)


def under_any_affix(text: str) -> str:
    """A pattern for the start of a tag, with or without an affix."""
    return Affix(f"{_PREFIX}?", f"(?:{_SUFFIX})?").on_text(re.escape(text))


def closers_of(token: str) -> tuple[str, ...]:
    """The tokens that may close a `THOUGHT_TOKEN`: <|end_of_thought|> for <|begin_of_thought|>. A closer has none."""
    if _CLOSES.search(token):
        return ()
    name = token[2:-2]
    names = [_OPENS.sub(word, name) for word in ("end", "END", "close", "suffix")]
    names += [f"/{name}", f"end_{name}", f"end_of_{name}", f"{name}_end", "end"]
    return tuple(f"<|{it}|>" for it in names if it != name)


# The rows.


NAME = r"[\w.\\/:-]{1,128}"
NEVER = "(?!)"
# A call object, a Python call, a list of either, or a string that holds one. But not `[version]` or `{start|stop}`.
_CALLS = rf"""\s*(?=(?:```\w*\s*)?(?:\[\s*(?:[\]"'`]|\Z)|[\["]?\s*(?:[{{｛](?!\s*[\w.-]+\s*[}}|])|{NAME}\()))"""
# The rest of <invoke name="search">, after "name".
_QUOTED_NAME = r"""\s*=\s*["']?(?P<name>[^"'<>\n]*)["']?\s*(?:>|(?=/>))"""
# gpt-oss writes a header before each message: <|channel|>commentary to=functions.f <|message|>
_HEADER = r"(?:(?!<\|(?:message|end|call)\|>)[^`{\n])*?"
_MESSAGE = rf"{_HEADER}<\|message\|>"
_NO_TOOL = r"(?:assistant|user|self|commentary|all)[\s<]"
# The header has no "to=" that names a tool.
_TO_NO_TOOL = rf"(?!{_HEADER}to=(?!{_NO_TOOL}))"
_RECIPIENT = r"(?:functions\.)?(?P<name>[^\s<]+)(?=[\s<])"
_TO_TOOL = rf"{_HEADER}to=(?!{_NO_TOOL}){_RECIPIENT}{_MESSAGE}"
_HARMONY = ("<|start|>assistant", "<|start|> assistant", "<|channel|>")
_HARMONY_ENDS = ("<|call|>", "<|end|>", "<|return|>")
_HAS_RECIPIENT = rf".*to=(?!{_NO_TOOL})"
# After "Action:", an object such as {"action": "search", but not the final answer.
_ACTION_OBJECT = (
    r"""\s*(?=(?:```\w*\s*)?(?:\[\s*)?\{\s*"(?:name|tool_name|tool|action)"\s*:\s*"(?!Final Answer")[^"]*")"""
)
_M3 = "]<]minimax[>["
_DEEPSEEK = ("<｜tool▁call▁begin｜>", "<｜tool▁calls▁begin｜>")
_DEEPSEEK_END = ("<｜tool▁call▁end｜>",)

_FUNCTION_TAGS = Tags("<parameter=", r"<parameter=(?P<key>[^<>\n]*)>", "</parameter>", padded=True)
# The rest of <parameter name="city" string="true">, after "parameter".
_NAMED_KEY = r""" name=["']?(?P<key>[^"'<>\n]*)["']?(?: string="(?P<type>\w*)")?>"""
_INVOKE_TAGS = Tags("<parameter name", f"<parameter{_NAMED_KEY}", "</parameter>", text_type="true")
_BEAM_TAGS = Tags("<rfl:parameter name", f"<rfl:parameter{_NAMED_KEY}", "</rfl:parameter>", padded=True)
_K3_TAGS = Tags(
    "<|open|>argument",
    r'<\|open\|>argument key="(?P<key>[^"]*)"(?: type="(?P<type>\w*)")?<\|sep\|>',
    "<|close|>argument<|sep|>",
    text_type="string",
    escaped_keys=True,
)


def _calls(dialects: str, opener: str, *closers: str) -> Row:
    """A row whose tags hold whole call objects, as `<tool_call>{"name": …}</tool_call>` does."""
    return Row(dialects, (opener,), _CALLS, Body.CALLS, closers)


def _nameless(dialects: str, separator: str, *closers: str) -> Row:
    """A row for what stands between a name and its arguments. Met on its own, it shows a call whose start is lost."""
    return Row(dialects, (separator,), r"\s*(?=\{)", Body.ARGUMENTS, closers, weak=NEVER)


def _wrapper(dialects: str, opener: str, closer: str, inner: str, gap: str = r"\s*") -> Row:
    """A row for tags that only stand around other rows' calls. `inner` is how such a call begins."""
    return Row(dialects, (opener,), rf"{gap}(?={under_any_affix(inner)})", Body.WRAPPER, (closer,))


def _key_then_value(dialects: str, word: str) -> Row:
    """A row like GLM's: `<tool_call>f<arg_key>a</arg_key><arg_value>1</arg_value></tool_call>`."""
    typed = rf"(?:<{word}_type>(?:(?P<type>string)|[^<]*)</{word}_type>\s*)?"
    key = rf"<{word}_key>(?P<key>[^<]*)</{word}_key>\s*{typed}<{word}_value>"
    start = rf"(?:\n|\s+(?={NAME}\s*<{word}_key>))?(?!-|\d+\. )(?P<name>{NAME})\s*(?:<tool_sep>\s*)?"
    head = rf"{start}(?:</{word}_value>(?=</tool_call>)|(?=<{word}_key>|</tool_call>))"
    tags = Tags(f"<{word}_key>", key, f"</{word}_value>", text_type="string")
    return Row(dialects, ("<tool_call>",), head, Body.PARAMETERS, ("</tool_call>",), tags)


def _gemma(dialects: str, opener: str, closer: str, quote: str) -> Row:
    head = rf"\s*call:(?P<name>{NAME})\s*(?=[{{(])"
    return Row(dialects, (opener,), head, Body.ARGUMENTS, (closer,), syntax=Syntax.GEMMA, quote=quote)


def _label(dialects: str, label: str, body: Body, *closers: str) -> Row:
    return Row(dialects, (label,), "", body, closers, is_label=True)


def _plamo(name: str, edge: str = "begin") -> str:
    return f"<|plamo:{edge}_{name}:plamo|>"


def _dsml_rows(prefix: str, *sections: str) -> list[Row]:
    wrappers = (_wrapper("dsml", f"<{name}>", f"</{name}>", "<invoke name") for name in sections)
    return [Affix(prefix, "").on_row(row) for row in (_INVOKE._replace(dialects="dsml"), *wrappers)]


# fmt: off
_INVOKE = Row("invoke minimax_m2 muse step3 ernie dots", ("<invoke name",), _QUOTED_NAME, Body.PARAMETERS,
              ("</invoke>",), _INVOKE_TAGS)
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

    Row("gpt_oss beam", _HARMONY, rf"{_TO_TOOL}(?=\s*(?:[^<\s]|<\|))", Body.ARGUMENTS, _HARMONY_ENDS,
        weak=_HAS_RECIPIENT, prompted="to=", ends_itself=True),
    Row("beam", _HARMONY, rf"{_TO_TOOL}(?=\s*<rfl:)", Body.PARAMETERS, _HARMONY_ENDS[:2], _BEAM_TAGS,
        weak=_HAS_RECIPIENT),
    Row("muse", _HARMONY, rf"{_TO_TOOL}(?=\s*{under_any_affix('<function_calls>')})", Body.WRAPPER,
        weak=_HAS_RECIPIENT),
    Row("gpt_oss", _HARMONY, rf"{_TO_NO_TOOL}{_HEADER}commentary{_HEADER}json{_MESSAGE}", Body.ARGUMENTS, _HARMONY_ENDS,
        weak=NEVER, ends_itself=True),
    Row("gpt_oss beam muse", _HARMONY, rf"{_TO_NO_TOOL}{_HEADER}(?:analysis|to=self){_MESSAGE}", Body.REASONING,
        ("<|end|>", "<|return|>", "<|eom|>", *_HARMONY[:2]), weak=NEVER, prompted="to="),
    Row("gpt_oss beam muse", _HARMONY, rf"{_TO_NO_TOOL}{_HEADER}(?:final|to=user){_MESSAGE}", Body.ANSWER,
        (*_HARMONY_ENDS, "<|eom|>", *_HARMONY), weak=NEVER),
    Row("gpt_oss beam muse", _HARMONY, _TO_NO_TOOL + _MESSAGE, Body.WRAPPER, weak=NEVER),
    Row("gpt_oss", ("to=functions.",), _RECIPIENT + _MESSAGE, Body.ARGUMENTS, _HARMONY_ENDS, ends_itself=True),

    _wrapper("deepseek_v3 deepseek_v31", "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>", "<｜tool▁call▁begin｜>"),
    Row("deepseek_v3", _DEEPSEEK, rf"function<｜tool▁sep｜>(?P<name>{NAME})\s*(?=[`{{(])", Body.ARGUMENTS,
        _DEEPSEEK_END, is_fenced=True),
    Row("deepseek_v31", _DEEPSEEK, rf'\s*(?P<name>{NAME})\s*<｜tool▁sep｜>\s*(?=[{{(<"`])', Body.ARGUMENTS,
        _DEEPSEEK_END),
    _nameless("deepseek_v3 deepseek_v31", "<｜tool▁sep｜>", *_DEEPSEEK_END),
    *_dsml_rows("｜DSML｜", "function_calls", "tool_calls"),
    *_dsml_rows("｜DSML｜ ", "calls"),

    _wrapper("kimi_k2", "<|tool_calls_section_begin|>", "<|tool_calls_section_end|>", "<|tool_call_begin|>",
             gap=r"[^<{(:]*"),
    Row("kimi_k2", ("<|tool_call_begin|>", "<|tool_calls_section_begin|>"),
        r"\s*(?P<id>(?:functions\.)?(?P<name>\w[^\s<]*?(?<!\.))(?::\d+)?)\s*<\|tool_call_argument_begin\|>",
        Body.ARGUMENTS, ("<|tool_call_end|>",)),
    _nameless("kimi_k2", "<|tool_call_argument_begin|>", "<|tool_call_end|>"),
    _wrapper("kimi_k3", "<|open|>tools<|sep|>", "<|close|>tools<|sep|>", "<|open|>call "),
    Row("kimi_k3", ("<|open|>call ",), r'tool="(?P<name>[^"]*)"[^<]*<\|sep\|>', Body.PARAMETERS,
        ("<|close|>call<|sep|>",), _K3_TAGS),

    _key_then_value("glm hunyuan", "arg"),
    _key_then_value("xing", "param"),
    Row("xing", ("<tool_call>",), rf"\s*(?P<name>{NAME})\s*(?=\{{)", Body.ARGUMENTS, ("</tool_call>",)),
    _wrapper("hunyuan", "<tool_calls>", "</tool_calls>", "<tool_call>"),
    _calls("minimax_m1 jamba hunyuan", "<tool_calls>", "</tool_calls>"),

    Row("llama", ("<|python_tag|>",), r"\s*(?P<name>\w+)\.call(?=\()", Body.ARGUMENTS, syntax=Syntax.PYTHON,
        needs_tool=True),
    _calls("llama", "<|python_tag|>"),
    Row("llama", ("<function=",), r"(?P<name>[^<>\s(]+)(?:>\s*(?=[{(`])|(?=\())", Body.ARGUMENTS, ("</function>",)),
    _calls("pythonic", "<|python_start|>", "<|python_end|>"),

    Row("mistral", ("[TOOL_CALLS]",), r"\s*(?=\{|\[\s*[{\]])", Body.CALLS),
    Row("mistral", ("[TOOL_CALLS]",), rf"\s*(?P<name>{NAME})(?:\[CALL_ID\](?P<id>[\w-]+))?(?:\[ARGS\]|(?=[{{(]))",
        Body.ARGUMENTS),
    _nameless("mistral", "[ARGS]"),

    _gemma("gemma", "<|tool_call>", "<tool_call|>", '<|"|>'),
    _gemma("functiongemma", "<start_function_call>", "<end_function_call>", "<escape>"),
    _wrapper("minimax_m2", "<minimax:tool_call>", "</minimax:tool_call>", "<invoke name"),
    _wrapper("invoke muse invoke_legacy", "<function_calls>", "</function_calls>", "<invoke"),
    _wrapper("invoke", "<tool_calls>", "</tool_calls>", "<invoke name")._replace(needs_tool=True),
    _wrapper("invoke", "<calls>", "</calls>", "<invoke name")._replace(needs_tool=True),
    _wrapper("ernie", "<tool_call>", "</tool_call>", "<invoke name"),
    _wrapper("dots", "<function_call>", "</function_call>", "<invoke name"),
    _wrapper("step3", "<｜tool_calls_begin｜>", "<｜tool_calls_end｜>", "<｜tool_call_begin｜>"),
    _wrapper("step3", "<｜tool_call_begin｜>", "<｜tool_call_end｜>", "<invoke", gap=r"\s*function<｜tool_sep｜>\s*"),
    _INVOKE,
    Row("invoke_legacy", ("<invoke>",), rf"\s*<tool_name>(?P<name>{NAME})</tool_name>\s*<parameters>", Body.ELEMENTS,
        ("</parameters>", "</invoke>"), Tags(""), weak="<tool_name>", closes_twice=True),
    _wrapper("minimax_m3", f"{_M3}<tool_call>", f"{_M3}</tool_call>", _M3),
    Row("minimax_m3", (f"{_M3}<invoke name",), _QUOTED_NAME, Body.ELEMENTS, (f"{_M3}</invoke>",),
        Tags(_M3, re.escape(_M3) + r"<\w+>")),
    Row("minicpm", ("<function name",), rf"{_QUOTED_NAME}(?=\s*(?:<param |</function>))", Body.PARAMETERS,
        ("</function>",), Tags("<param name", f"<param{_NAMED_KEY}", "</param>", cdata=True), needs_tool=True),
    _calls("olmo", "<function_calls>", "</function_calls>"),
    Row("tool_code", ("```tool_code",), rf"\s*(?={NAME}\()", Body.CALLS),
    _calls("tool_code", "<tool_code>", "</tool_code>")._replace(weak=NEVER),
    _calls("gigachat", "<|function_call|>"),
    _calls("gigachat", "function call<|role_sep|>"),
    _calls("inkling", "<|content_invoke_tool_json|>", "<|end_message|>"),
    Row("inkling", ("<|content_invoke_tool_text|>",), NEVER, Body.CALLS, ("<|end_message|>",)),
    Row("inkling", ("<|message_model|>",), rf"(?:{NAME})?(?=<\|content_\w+\|>)", Body.WRAPPER, weak=NEVER),
    Row("apertus", ("<|tools_prefix|>",), _CALLS, Body.KEYED_CALLS, ("<|tools_suffix|>",)),
    _wrapper("plamo", _plamo("tool_requests"), _plamo("tool_requests", "end"), "<|plamo:"),
    _wrapper("plamo", _plamo("tool_request"), _plamo("tool_request", "end"), _plamo("tool_name")),
    Row("plamo", (_plamo("tool_name"),), rf"(?P<name>{NAME})(?:<\|plamo:[\w:]+\|>(?:json)?){{2,4}}\s*(?=\{{)",
        Body.ARGUMENTS, (_plamo("tool_arguments", "end"),)),
    Row("solar", ("<|tool_call:begin|>", "<|tool_call:name|>"),
        rf"(?:(?P<id>[\w-]*)<\|tool_call:name\|>)?(?P<name>{NAME})<\|tool_call:args\|>", Body.ARGUMENTS,
        ("<|tool_call:end|>",)),
    _nameless("solar", "<|tool_call:args|>", "<|tool_call:end|>"),
    Row("use_mcp_tool", ("<use_mcp_tool>",),
        rf"\s*(?:<server_name>[^<]*</server_name>\s*)?<tool_name>(?P<name>{NAME})</tool_name>\s*<arguments>",
        Body.ARGUMENTS, ("</arguments>", "</use_mcp_tool>"), closes_twice=True),
    Row("functionary", (">>>",), r"all\n(?=\S)", Body.WRAPPER, needs_tool=True, prompted="all\n"),
    Row("functionary", (">>>",), rf"(?P<name>{NAME})\n(?=\{{)", Body.ARGUMENTS, needs_tool=True),
    _calls("granite phi", "<|tool_call|>", "<|/tool_call|>")._replace(ends_itself=True),
    _calls("granite", "<function_call>", "</function_call>"),
    Row("phi", ("functools[",), r"\s*(?=\{)", Body.CALLS, weak=r"\s*\Z"),
    Row("internlm", ("<|action_start|>",), r"\s*<\|plugin\|>" + _CALLS, Body.CALLS, ("<|action_end|>",)),
    _calls("cohere", "<|START_ACTION|>", "<|END_ACTION|>"),
    _calls("nemotron", "<TOOLCALL>", "</TOOLCALL>"),
    _calls("lfm2", "<|tool_call_start|>", "<|tool_call_end|>"),
    Row("react", ("Action:",), rf"[ \t]*(?P<name>{NAME})[ \t\r]*\n\s*Action Input:", Body.ARGUMENTS,
        weak=rf"""[ \t]*(?P<name>{NAME})(?:\((?=\)|\w+=|["'])|\[|\s*\{{)""", is_label=True),
    Row("react", ("Action:",), rf"[ \t]*(?P<name>{NAME})(?: ?(?=\(\s*\{{)|(?=\((?:\w+ ?=|\))))", Body.ARGUMENTS,
        needs_tool=True, is_label=True),
    Row("react", ("Action:",), _ACTION_OBJECT, Body.CALLS, weak=NEVER, is_label=True, is_fenced=True),
    _nameless("react", "Action Input:")._replace(is_label=True),
    _label("react", "Thought:", Body.REASONING, "Action:", "Final Answer:"),
    _label("react", "Final Answer:", Body.WRAPPER),
    Row("xlam llama", (), "", Body.BARE_OBJECTS),
    Row("pythonic", (), "", Body.BARE_PYTHON),
    Row("glm functionary", (), "", Body.BARE_NAME),
)

DIALECTS = tuple(sorted({name for row in ROWS for name in row.dialects.split()}))

REASONING = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "◁think▷": "◁/think▷",
    "<|inner_prefix|>": "<|inner_suffix|>",
    "<|content_thinking|>": "<|end_message|>",
    _plamo("think"): _plamo("think", "end"),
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
    "<｜tool▁output▁begin｜>": "<｜tool▁output▁end｜>",
}

# How templates open the turn of the user or of a tool. "function" is also the start of gpt-oss's "functions.NAME".
_TURN_STARTS = ("<|im_start|>", "<|start_header_id|>", "<start_of_turn>", "<|turn>", "<|start|>", "<|start_of_role|>")
OTHER_TURNS = (
    *(start + role for start in _TURN_STARTS for role in ("user", "system", "tool", "ipython", "function")),
    "<|user|>", "<|observation|>", "<｜User｜>", "<|USER_TOKEN|>", "<|im_user|>", "<|begin|>user", "[INST]",
)
# Ordinary words, unless they start a line. A server that strips tokens leaves "user" of "<|im_start|>user".
USER_LABELS = ("User:", "**User:", "### User:", "USER:", "Human:", "用户：", "user\n")
SPEAKER_LABELS = (*USER_LABELS, "Observation:", "**Observation:", "Result:", "Tool:", "Tool result:", "Tool output:")

# Template tokens that mean nothing to the reader of an answer.
DROPPED = (
    "<|im_start|>", "<|im_start|>assistant", "<|im_end|>", "<|endoftext|>", "<|end_of_text|>", "<|begin_of_text|>",
    "<|start_header_id|>", "<|end_header_id|>", "<|start_header_id|>assistant<|end_header_id|>",
    "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|eom|>", "<|assistant|>",
    "<｜end▁of▁sentence｜>", "<turn|>", "<end_of_turn>", "<eos>", "<|end_of_msg|>",
    "<|open|>response<|sep|>", "<|close|>response<|sep|>", "<|close|>message<|sep|>",
    "<|START_RESPONSE|>", "<|END_RESPONSE|>", "<|END_OF_TURN_TOKEN|>", "<|START_TEXT|>", "<|END_TEXT|>",
    "<|content_text|>", "<|content_model_end_sampling|>", "<|message_sep|>", "<|plamo:tag|>", "</longcat_s>",
    "<|begin|>assistant", "<|content|>", "<|tool_calls|>", "<|calls|>", "<|flush|>", "[END FINAL RESPONSE]",
)
# fmt: on

ANSWER_TAGS = {"<answer>": "</answer>", "<response>": "</response>"}  # They count only straight after reasoning.
END_OF_REASONING = "[BEGIN FINAL RESPONSE]"  # Apriel's has no opener, so all before this is sure to be reasoning.
RESPONSE_START = "<|open|>response<|sep|>"  # Kimi K3 may go straight to it from a prompt that opened the reasoning.
# They close any message, so they are no sign of a call.
MESSAGE_ENDS = ("<|end|>", "<|return|>", "<|eom|>", "<|end_message|>")
END_OF_SEQUENCE = "</s>"  # Also an HTML tag, so it is dropped only beside a call, or as the last word.


def choose_dialects(names: Iterable[str]) -> frozenset[str]:
    """Checks the names that an app gave as `dialects`."""
    if isinstance(names, str):
        raise UsageError(f"dialects takes a list of names, such as [{names!r}]")
    chosen = frozenset(names)
    if unknown := sorted(chosen.difference(DIALECTS), key=str):
        raise UsageError(f"unknown dialect {unknown[0]!r}; the dialects are: {', '.join(DIALECTS)}")
    return chosen
