"""Writes calls in each dialect, by its chat template's rules and without the scanner's table."""

import json

from .generate import SCALE


def dumps(value):
    return json.dumps(value, ensure_ascii=False)


def call(name, args, key="arguments"):
    return dumps({"name": name, key: args})


def listed(calls):
    return "[" + ", ".join(call(*each) for each in calls) + "]"


def python(calls):
    return "[" + ", ".join(f"{n}({', '.join(f'{k}={v!r}' for k, v in a.items())})" for n, a in calls) + "]"


def raw(value):
    return value if isinstance(value, str) else dumps(value)


def each(write, between="", start="", end=""):
    return lambda calls: start + between.join(write(name, args) for name, args in calls) + end


def parameters(args, template):
    return "".join(
        template.format(k=k, v=raw(v), text=dumps(isinstance(v, str)), type="string" if isinstance(v, str) else "json")
        for k, v in args.items()
    )


def gemma(value, quote='<|"|>'):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{gemma(item, quote)}" for key, item in value.items()) + "}"
    return quote + value + quote if isinstance(value, str) else dumps(value)


def invoke(name, args, prefix=""):
    members = parameters(args, f'<{prefix}parameter name="{{k}}">{{v}}</{prefix}parameter>\n')
    return f'<{prefix}invoke name="{name}">\n{members}</{prefix}invoke>'


def plamo(name, inside):
    return f"<|plamo:begin_{name}:plamo|>{inside}<|plamo:end_{name}:plamo|>"


M3 = "]<]minimax[>["
ELEMENT = "<{k}>{v}</{k}>"
MINICPM = '<param name="{k}">{v}</param>'
BEAM = '<rfl:parameter name="{k}">\n{v}\n</rfl:parameter>'
ARG_KEY = "<arg_key>{k}</arg_key><arg_value>{v}</arg_value>"
QWEN = "<parameter={k}>\n{v}\n</parameter>\n"
SEED = "<parameter={k}>{v}</parameter>"
DSML = '<｜DSML｜parameter name="{k}" string="{text}">{v}</｜DSML｜parameter>\n'
K3 = '<|open|>argument key="{k}" type="{type}"<|sep|>{v}<|close|>argument<|sep|>'
DEEPSEEK = {"start": "<｜tool▁calls▁begin｜>", "end": "<｜tool▁calls▁end｜>"}

WRITERS = {
    "tool": each(lambda n, a: f"<tool>{call(n, a)}</tool>", "\n"),
    "hermes": each(lambda n, a: f"<tool_call>\n{call(n, a)}\n</tool_call>", "\n"),
    "qwen_xml": each(lambda n, a: f"<tool_call>\n<function={n}>\n{parameters(a, QWEN)}</function>\n</tool_call>", "\n"),
    "gpt_oss": each(
        lambda n, a: (
            f"<|start|>assistant<|channel|>commentary to=functions.{n} <|constrain|>json<|message|>{dumps(a)}<|call|>"
        )
    ),
    "deepseek_v3": each(
        lambda n, a: f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>{n}\n```json\n{dumps(a)}\n```<｜tool▁call▁end｜>",
        **DEEPSEEK,
    ),
    "deepseek_v31": each(
        lambda n, a: f"<｜tool▁call▁begin｜>{n}<｜tool▁sep｜>{dumps(a)}<｜tool▁call▁end｜>", **DEEPSEEK
    ),
    "dsml": each(
        lambda n, a: f'<｜DSML｜invoke name="{n}">\n{parameters(a, DSML)}</｜DSML｜invoke>\n',
        start="<｜DSML｜function_calls>\n",
        end="</｜DSML｜function_calls>",
    ),
    "kimi_k2": each(
        lambda n, a: f"<|tool_call_begin|>functions.{n}:0<|tool_call_argument_begin|>{dumps(a)}<|tool_call_end|>",
        start="<|tool_calls_section_begin|>",
        end="<|tool_calls_section_end|>",
    ),
    "kimi_k3": each(
        lambda n, a: f'<|open|>call tool="{n}" index="1"<|sep|>{parameters(a, K3)}<|close|>call<|sep|>',
        start="<|open|>tools<|sep|>",
        end="<|close|>tools<|sep|>",
    ),
    "glm": each(lambda n, a: f"<tool_call>{n}{parameters(a, ARG_KEY)}</tool_call>", "\n"),
    "llama": each(lambda n, a: call(n, a, "parameters"), "; ", "<|python_tag|>"),
    "pythonic": lambda calls: f"<|python_start|>{python(calls)}<|python_end|>",
    "mistral": each(lambda n, a: f"[TOOL_CALLS]{n}[ARGS]{dumps(a)}"),
    "gemma": each(lambda n, a: f"<|tool_call>call:{n}{gemma(a)}<tool_call|>"),
    "minimax_m1": each(call, "\n", "<tool_calls>\n", "\n</tool_calls>"),
    "minimax_m2": each(invoke, "\n", "<minimax:tool_call>\n", "\n</minimax:tool_call>"),
    "seed_oss": each(lambda n, a: f"<seed:tool_call><function={n}>{parameters(a, SEED)}</function></seed:tool_call>"),
    "granite": lambda calls: f"<|tool_call|>{listed(calls)}",
    "phi": lambda calls: f"functools{listed(calls)}",
    "internlm": each(lambda n, a: f"<|action_start|><|plugin|>\n{call(n, a, 'parameters')}<|action_end|>"),
    "cohere": lambda calls: (
        "<|START_ACTION|>"
        + dumps([{"tool_call_id": str(i), "tool_name": n, "parameters": a} for i, (n, a) in enumerate(calls)])
        + "<|END_ACTION|>"
    ),
    "nemotron": lambda calls: f"<TOOLCALL>{listed(calls)}</TOOLCALL>",
    "lfm2": lambda calls: f"<|tool_call_start|>{python(calls)}<|tool_call_end|>",
    "jamba": lambda calls: f"<tool_calls>{listed(calls)}</tool_calls>",
    "xlam": listed,
    "hunyuan": each(
        lambda n, a: f"<tool_call>{n}<tool_sep>{parameters(a, ARG_KEY)}</tool_call>",
        "",
        "<tool_calls>",
        "</tool_calls>",
    ),
    "react": each(lambda n, a: f"Action: {n}\nAction Input: {dumps(a)}", "\n"),
    "invoke": each(invoke, "\n", "<function_calls>\n", "\n</function_calls>"),
    "muse": each(
        lambda n, a: (
            f"<|start|>assistant to={n}<|message|>"
            f"<atem:function_calls>\n{invoke(n, a, 'atem:')}\n</atem:function_calls><|eom|>"
        )
    ),
    "step3": each(
        lambda n, a: f"<｜tool_call_begin｜>function<｜tool_sep｜>{invoke(n, a, 'steptml:')}<｜tool_call_end｜>",
        start="<｜tool_calls_begin｜>",
        end="<｜tool_calls_end｜>",
    ),
    "ernie": each(invoke, "\n", "<ernie:tool_call>\n", "\n</ernie:tool_call>"),
    "dots": each(invoke, "\n", "<dots_function_call>\n", "\n</dots_function_call>"),
    "minicpm": each(lambda n, a: f'<function name="{n}">{parameters(a, MINICPM)}</function>'),
    "beam": each(lambda n, a: f"<|start|>assistant to={n}<|channel|>analysis<|message|>{parameters(a, BEAM)}<|call|>"),
    "xing": each(lambda n, a: f"<tool_call>{n}{parameters(a, ARG_KEY.replace('arg', 'param'))}</tool_call>"),
    "minimax_m3": each(
        lambda n, a: f'{M3}<invoke name="{n}">{parameters(a, M3 + "<{k}>{v}" + M3 + "</{k}>")}{M3}</invoke>',
        start=f"{M3}<tool_call>\n",
        end=f"\n{M3}</tool_call>",
    ),
    "invoke_legacy": each(
        lambda n, a: f"<invoke><tool_name>{n}</tool_name><parameters>{parameters(a, ELEMENT)}</parameters></invoke>",
        start="<function_calls>\n",
        end="\n</function_calls>",
    ),
    "inkling": each(
        lambda n, a: f"<|message_model|>{n}<|content_invoke_tool_json|>{call(n, a, 'args')}<|end_message|>"
    ),
    "apertus": lambda calls: f"<|tools_prefix|>{dumps([{n: a} for n, a in calls])}<|tools_suffix|>",
    "gigachat": each(lambda n, a: f"<|function_call|>{call(n, a)}"),
    "plamo": each(lambda n, a: plamo("tool_request", plamo("tool_name", n) + plamo("tool_arguments", dumps(a)))),
    "solar": each(
        lambda n, a: f"<|tool_call:begin|>k4m9<|tool_call:name|>{n}<|tool_call:args|>{dumps(a)}<|tool_call:end|>"
    ),
    "use_mcp_tool": each(
        lambda n, a: (
            f"<use_mcp_tool><server_name>s</server_name><tool_name>{n}</tool_name>"
            f"<arguments>{dumps(a)}</arguments></use_mcp_tool>"
        )
    ),
    "functionary": each(lambda n, a: f">>>{n}\n{dumps(a)}"),
    "functiongemma": each(lambda n, a: f"<start_function_call>call:{n}{gemma(a, '<escape>')}<end_function_call>"),
    "olmo": each(lambda n, a: python([(n, a)])[1:-1], "\n", "<function_calls>", "</function_calls>"),
    "tool_code": each(lambda n, a: f"print({python([(n, a)])[1:-1]})", "\n", "```tool_code\n", "\n```"),
}
RAW_VALUES = {
    "qwen_xml", "dsml", "kimi_k3", "glm", "minimax_m2", "seed_oss", "hunyuan", "invoke", "muse", "step3", "ernie",
    "dots", "minicpm", "beam", "xing", "minimax_m3", "invoke_legacy",
}  # fmt: skip
# The long sweeps take one dialect for each kind of body, and all of them under PROPERTY_SCALE.
_EACH_KIND = ("hermes", "gpt_oss", "pythonic", "tool_code", "gemma", "qwen_xml", "beam", "minimax_m3", "react")
SWEPT = tuple(WRITERS) if SCALE > 1 else _EACH_KIND
