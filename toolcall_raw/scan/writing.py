"""The way back from a call to text: a call written in any dialect, and an id that says how a call was written.

A model that made a call in text must later see it in the same form, and an error reply shows it a right one. The
history itself stays native, so the dialect is kept in the call's id.
"""

from __future__ import annotations

import functools
import itertools
import os
import zlib
from collections.abc import Sequence

from ..model import jsondata
from ..model.jsondata import to_json
from ..model.message import CallPart, Placement
from ..model.names import ALPHABET, new_id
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
        text = value if isinstance(value, str) else jsondata.dumps(value)
        if (closer := end.strip(",\n")) and closer in text:
            return None
        each.append(start + text + end)
    keywords = ", ".join(f"{key}={value!r}" for key, value in args.items())
    return _filled(whole, name, jsondata.dumps(args), keywords, "".join(each))


def _form_of(dialect: str) -> tuple[str, str]:
    form = FORMS.get(dialect, FORMS["tool"])
    return form if isinstance(form, tuple) else (form, "")


def _filled(form: str, name: str, arguments: str, keywords: str, each: str) -> str:
    call = f'{{"name": {to_json(name)}, "arguments": {arguments}}}'
    return form.format(name=name, arguments=arguments, call=call, keywords=keywords, each=each.removesuffix(","))


# Ids for calls that stood in the text. Each is nine letters and digits, and holds a "mark": most often the dialect.
#
# Four characters are a serial number, and five are a checksum of that and the mark. Apps store these ids, so neither
# the sum nor a mark's name may change. Of random ids, one in 20 million passes for one of ours.


# The other marks are the dialects. Such a call was sound and tagged, so its server does not parse calls at all.
UNSURE = "unsure"  # Any server might have left it in the text.
DOUBTED = "doubted"  # It may be no call, and its text is still in the message.

_SERIALS, _SUMS = len(ALPHABET) ** 4, len(ALPHABET) ** 5
_MARKS = {zlib.crc32(mark.encode()) % _SUMS: mark for mark in (*FORMS, UNSURE, DOUBTED)}
_count = itertools.count()


def id_for(call: CallPart, from_server: bool) -> str | None:
    """A new, marked id for a call in the text. None for a native call, and where the model's own id will do."""
    written = call.text_form
    if written is None or written.placement is Placement.DOUBTFUL:
        return written and marked_id(DOUBTED)
    # Servers strip an end tag that is a stop string.
    is_whole = all(it.code in ("missing_tag", "leaked_token") for it in written.repairs)
    is_sound = is_whole and not call.fault and written.placement is not Placement.WHOLE_REPLY
    if from_server and is_sound:
        return marked_id(written.dialect if written.dialect in FORMS else "tool")
    return None if call.id else marked_id(UNSURE)


def marked_id(mark: str) -> str:
    serial = _spelt((_first_serial(os.getpid()) + next(_count)) % _SERIALS, 4)
    return serial + _spelt((_sum_of(serial) + zlib.crc32(mark.encode())) % _SUMS, 5)


def mark_of(call_id: str) -> str | None:
    """The mark in one of our ids, such as "hermes" or `DOUBTED`. None for any other id."""
    if len(call_id) != 9 or not (call_id.isascii() and call_id.isalnum()):
        return None
    given = functools.reduce(lambda value, char: value * len(ALPHABET) + ALPHABET.index(char), call_id[4:], 0)
    return _MARKS.get((given - _sum_of(call_id[:4])) % _SUMS)


def renewed(call_id: str) -> str:
    """Another id, with the same mark if this has one."""
    mark = mark_of(call_id)
    return marked_id(mark) if mark else new_id()


@functools.cache
def _first_serial(process: int) -> int:
    """Counting keeps one process's ids apart, and a random start those of several, forked ones too."""
    return int.from_bytes(os.urandom(8), "big")


def _sum_of(serial: str) -> int:
    return zlib.crc32(serial.encode())


def _spelt(value: int, length: int) -> str:
    text = ""
    for _ in range(length):
        value, digit = divmod(value, len(ALPHABET))
        text = ALPHABET[digit] + text
    return text
