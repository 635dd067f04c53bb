"""Writes a call in each dialect: for a history that a model reads as text, and to show it the right form."""

from __future__ import annotations

from collections.abc import Sequence

from ..model import exact
from ..model.plain import to_json
from ..model.values import Json

_INVOKE = '<invoke name="{name}">{each}</invoke>', '<parameter name="{key}">…</parameter>'
_FUNCTION = "<function={name}>\n{each}</function>", "<parameter={key}>\n…\n</parameter>\n"
_HARMONY = "<|start|>assistant to={name}"
# A call, and where it has `{each}`, one parameter. Dialects that share a row share the first one's form.
FORMS: dict[str, str | tuple[str, str]] = {
    "tool": "<tool>{call}</tool>",
    "hermes": "<tool_call>\n{call}\n</tool_call>",
    "qwen_xml": (f"<tool_call>\n{_FUNCTION[0]}\n</tool_call>", _FUNCTION[1]),
    "seed_oss": (f"<seed:tool_call>{_FUNCTION[0]}</seed:tool_call>", _FUNCTION[1]),
    "gpt_oss": "<|channel|>commentary to=functions.{name} <|constrain|>json<|message|>{arguments}",
    "beam": (f"{_HARMONY}<|message|>{{each}}<|call|>", '<rfl:parameter name="{key}">\n…\n</rfl:parameter>'),
    "deepseek_v3": "<｜tool▁call▁begin｜>function<｜tool▁sep｜>{name}\n```json\n{arguments}\n```<｜tool▁call▁end｜>",
    "deepseek_v31": "<｜tool▁call▁begin｜>{name}<｜tool▁sep｜>{arguments}<｜tool▁call▁end｜>",
    "dsml": (
        '<｜DSML｜invoke name="{name}">{each}</｜DSML｜invoke>',
        '<｜DSML｜parameter name="{key}" string="true">…</｜DSML｜parameter>',
    ),
    "kimi_k2": "<|tool_call_begin|>functions.{name}:0<|tool_call_argument_begin|>{arguments}<|tool_call_end|>",
    "kimi_k3": (
        '<|open|>call tool="{name}" index="1"<|sep|>{each}<|close|>call<|sep|>',
        '<|open|>argument key="{key}" type="string"<|sep|>…<|close|>argument<|sep|>',
    ),
    "glm": ("<tool_call>{name}{each}</tool_call>", "<arg_key>{key}</arg_key><arg_value>…</arg_value>"),
    "xing": ("<tool_call>{name}{each}</tool_call>", "<param_key>{key}</param_key><param_value>…</param_value>"),
    "minimax_m1": "<tool_calls>{call}</tool_calls>",
    **dict.fromkeys(("jamba", "hunyuan"), "<tool_calls>[{call}]</tool_calls>"),
    "minimax_m3": (
        '@<tool_call>@<invoke name="{name}">{each}@</invoke>@</tool_call>'.replace("@", "]<]minimax[>["),
        "@<{key}>…@</{key}>".replace("@", "]<]minimax[>["),
    ),
    "llama": "<|python_tag|>{call}",
    "pythonic": "[{name}({keywords})]",
    "xlam": "[{call}]",
    "mistral": "[TOOL_CALLS]{name}[ARGS]{arguments}",
    "gemma": ("<|tool_call>call:{name}{{{each}}}<tool_call|>", '{key}:<|"|>…<|"|>,'),
    "functiongemma": ("<start_function_call>call:{name}{{{each}}}<end_function_call>", "{key}:<escape>…<escape>,"),
    **dict.fromkeys(("invoke", "minimax_m2", "muse", "step3", "ernie", "dots"), _INVOKE),
    "invoke_legacy": (
        "<invoke><tool_name>{name}</tool_name><parameters>{each}</parameters></invoke>",
        "<{key}>…</{key}>",
    ),
    "minicpm": ('<function name="{name}">{each}</function>', '<param name="{key}">…</param>'),
    "granite": "<|tool_call|>[{call}]",
    "phi": "functools[{call}]",
    "internlm": "<|action_start|><|plugin|>\n{call}<|action_end|>",
    "cohere": "<|START_ACTION|>[{call}]<|END_ACTION|>",
    "nemotron": "<TOOLCALL>[{call}]</TOOLCALL>",
    "lfm2": "<|tool_call_start|>[{name}({keywords})]<|tool_call_end|>",
    "olmo": "<function_calls>{name}({keywords})</function_calls>",
    "tool_code": "```tool_code\n{name}({keywords})\n```",
    "react": "Action: {name}\nAction Input: {arguments}",
    "gigachat": "<|function_call|>{call}",
    "inkling": "<|content_invoke_tool_json|>{call}<|end_message|>",
    "apertus": '<|tools_prefix|>[{{"{name}": {arguments}}}]<|tools_suffix|>',
    "plamo": "<|plamo:begin_tool_name:plamo|>{name}<|plamo:end_tool_name:plamo|>"
    "<|plamo:begin_tool_arguments:plamo|>{arguments}<|plamo:end_tool_arguments:plamo|>",
    "solar": "<|tool_call:name|>{name}<|tool_call:args|>{arguments}<|tool_call:end|>",
    "use_mcp_tool": "<use_mcp_tool><tool_name>{name}</tool_name><arguments>{arguments}</arguments></use_mcp_tool>",
    "functionary": ">>>{name}\n{arguments}",
}
# A parameter whose value is no string, where that is written in another way.
_OTHER_VALUES = {
    "dsml": '<｜DSML｜parameter name="{key}" string="false">…</｜DSML｜parameter>',
    "kimi_k3": '<|open|>argument key="{key}" type="json"<|sep|>…<|close|>argument<|sep|>',
    **dict.fromkeys(("gemma", "functiongemma"), "{key}:…,"),
}


def right_form(dialect: str, name: str, keys: Sequence[str]) -> str:
    """A sample call in that dialect, with … for each value. With no dialect, it is `{"city": …}`."""
    whole, parameter = _form_of(dialect) if dialect else ("{arguments}", "")
    arguments = "{" + ", ".join(f"{to_json(key)}: …" for key in keys) + "}"
    each = "".join(parameter.format(key=key) for key in keys)
    return _filled(whole, name, arguments, ", ".join(f"{key}=…" for key in keys), each)


def written_call(dialect: str, name: str, args: Json) -> str | None:
    """Writes a call in that dialect, or gives None if a value holds the tag that would end it."""
    (whole, parameter), each = _form_of(dialect), []
    for key, value in args.items() if parameter else ():
        form = parameter if isinstance(value, str) else _OTHER_VALUES.get(dialect, parameter)
        start, _, end = (it.format(key=key) for it in form.partition("…"))
        text = value if isinstance(value, str) else exact.dumps(value)
        if (closer := end.strip(",\n")) and closer in text:
            return None
        each.append(start + text + end)
    keywords = ", ".join(f"{key}={value!r}" for key, value in args.items())
    return _filled(whole, name, exact.dumps(args), keywords, "".join(each))


def _form_of(dialect: str) -> tuple[str, str]:
    form = FORMS.get(dialect, FORMS["tool"])
    return form if isinstance(form, tuple) else (form, "")


def _filled(form: str, name: str, arguments: str, keywords: str, each: str) -> str:
    call = f'{{"name": {to_json(name)}, "arguments": {arguments}}}'
    return form.format(name=name, arguments=arguments, call=call, keywords=keywords, each=each.removesuffix(","))
