"""ShareGPT's turns, with Hermes's tags or ToolACE's lists; ms-swift's roles; and LLaMA-Factory's typed parts.

Their calls stay in the text, so that they are read, repaired and paired as the model wrote them.
"""

from __future__ import annotations

import re
from typing import Any

from ..history.check import ANY_TOOLS
from ..model.jsondata import DECODER, as_dict, as_list, as_text, dumps, load, with_digits_of, without
from ..model.values import Json
from ..wire import text
from ..wire.fields import result_text
from .frameworks import parts_of

_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "bot": "assistant"}
_CALLS = ("function_call", "function-call", "tool_call")
_RESULTS = ("observation", "tool", "function", "function_response", "function-response", "tool_response")
_KINDS = ("text", "reasoning", "tool_call", "image_url")
# <tools>…</tools>, with no other such tag inside.
_TOOLS_BLOCK = re.compile(r"<tools>([^<]*(?:<(?!/?tools>)[^<]*)*)</tools>")
_OBJECT_START = re.compile(r'\{\s*"')
_MOST_FALSE_STARTS = 100  # Each costs as much as the text before it.
# ToolACE writes [Tide Table(port="Cork"), …], with any characters in a name.
_STRING = r"""(?<!\\)(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_CALL_START = r"""[\[,] ?([^\[\],="\n]{1,128}?)(?=\((?:\)|[\w$. -]{1,64}=))"""
# One call of such a list. The groups are its name, and its arguments with their brackets.
_LISTED_CALL = rf"""{_CALL_START}(\((?:{_STRING}|[^"'()]|\([^()]*\))*\))"""


def is_sharegpt(item: Any) -> bool:
    return isinstance(item, dict) and "from" in item and "value" in item


def from_sharegpt(turn: Json, before: Json) -> list[Json]:
    """Converts a turn such as `{"from": "gpt", "value": "Hi"}`. `before` is the turn before it."""
    speaker, value, rest = as_text(turn.get("from")), result_text(turn.get("value")), without(turn, "from", "value")
    if speaker in _RESULTS:
        calls = len(as_list(load(before.get("value")))) if before.get("from") in _CALLS and "[" in value else 0
        return [{"role": "tool", "content": result, **rest} for result in _results(value, calls)]
    if speaker in _CALLS:
        thought, end, call = value.rpartition("</think>") if value.startswith("<think>") else ("", "", value)
        return [{"role": "assistant", "content": thought + end + _tagged(call), **rest}]
    role = _ROLES.get(speaker, speaker)
    return [{"role": role, "content": value if role in ("user", "system") else _with_odd_names_tagged(value), **rest}]


def _with_odd_names_tagged(said: str) -> str:
    """Rewrites ToolACE's `[Tide Table(port="Cork")]` in tags, since its names are not Python's. Other text stays."""
    is_list = said.startswith("[") and (said.rstrip().endswith(")]") or "]" not in said)
    if not is_list or all(re.fullmatch(r"[\w.-]+", it) for it in re.findall(_CALL_START, re.sub(_STRING, "", said))):
        return said
    if re.sub(_LISTED_CALL, "", said).strip() != "]":
        return _tagged(said)  # It is cut off or malformed, and so counts as an invalid call.
    calls = re.findall(_LISTED_CALL, said)
    read = ((name, raw, ANY_TOOLS.parse(f"[f{raw}]").calls) for name, raw in calls)
    objects = ({"name": name, "arguments": with_digits_of(raw, it[0].args) if it else raw} for name, raw, it in read)
    return "\n".join(_tagged(dumps(it)) for it in objects)


def is_swift(message: Json) -> bool:
    return message.get("role") in ("tool_call", "tool_response")


def from_swift(message: Json, before: Json) -> list[Json]:
    """Converts a message of ms-swift, which has one for each call and one for each result."""
    turn = {"from": message.get("role"), "value": message.get("content"), **without(message, "role", "content")}
    return from_sharegpt(turn, {}) if is_swift(message) else [message]


def has_typed_parts(message: Json) -> bool:
    return any(map(_kind_of, as_list(message.get("content"))))


def _kind_of(part: Any) -> str:
    """The type of a part such as `{"type": "text", "value": "Hi"}`. Empty for any other part."""
    return part["type"] if as_dict(part).get("type") in _KINDS and "value" in part and "text" not in part else ""


def from_typed_parts(message: Json, before: Json) -> list[Json]:
    """A message whose content is like `[{"type": "tool_call", "value": "{…}"}]`. Any other stays as it is."""
    if not has_typed_parts(message):
        return [message]
    texts, thoughts, others = [], [], []
    for part in message["content"]:
        kind, value = _kind_of(part), result_text(as_dict(part).get("value"))
        if kind == "reasoning":
            thoughts.append(value)
        elif kind in ("text", "tool_call"):
            texts.append(_tagged(value) if kind == "tool_call" else value)
        else:
            others.append({"type": kind, kind: {"url": value}} if kind == "image_url" else part)
    said = "\n".join(texts)
    if message.get("role") == "tool" and not others:
        calls = sum(it.get("type") == "tool_call" for it in parts_of(before))
        results = texts if len(texts) == calls else _results(said, calls)
        return [{**message, "content": result} for result in results]
    thought = {"reasoning_content": "\n".join(thoughts)} if thoughts else {}
    return [{**message, "content": [{"type": "text", "text": said}, *others] if others else said, **thought}]


def _tagged(call: str) -> str:
    return call if call.lstrip().startswith("<") else f"<tool_call>{call}</tool_call>"


def _results(value: str, calls: int) -> list[str]:
    """Splits a turn that holds the results of parallel calls: as tagged blocks, or as a list with an item for each."""
    if value.rstrip().endswith(("</tool_response>", "</tool_result>")) and not re.sub(text.RESULT, "", value).strip():
        return [content for content, _ in text.results_in(value)] or [value]
    listed = as_list(load(value)) if value.lstrip().startswith("[") else []
    is_one_each = len(listed) == calls or all(as_dict(it).keys() == {"name", "results"} for it in listed)
    return list(map(result_text, listed)) if len(listed) > 1 and is_one_each else [value]


def tools_in_prompt(prompt: str) -> list[Any]:
    """The definitions that a prompt lists as JSON. Outside Hermes's <tools> tags, each must show its parameters."""
    listed = "".join(it for it in _TOOLS_BLOCK.findall(prompt) if "{" in it)
    prompt, tools, end, tries = listed or prompt, [], 0, _MOST_FALSE_STARTS
    while tries and (start := _OBJECT_START.search(prompt, end)):
        try:
            value, end = DECODER.raw_decode(prompt, start.start())
        except (ValueError, RecursionError) as error:
            end, tries = max(getattr(error, "pos", len(prompt)), start.end()), tries - 1
            continue
        fields = as_dict(value.get("function")) or value
        is_tool = fields.keys() >= {"description", "parameters"} or "properties" in as_dict(fields.get("parameters"))
        tools += [value] if as_text(fields.get("name")) and (listed or is_tool) else []
    return tools


# Training sets whose records hold no list of messages: xLAM's, Alpaca's and Glaive's. Each becomes ShareGPT's.


_SPEAKERS = {"SYSTEM": "system", "USER": "human", "ASSISTANT": "gpt", "FUNCTION RESPONSE": "observation"}
_SPEAKER = re.compile(rf"(?<!\S)({'|'.join(_SPEAKERS)}):(?!\S)")
# Glaive's {"name": "f", "arguments": '{…}'}
_QUOTED_ARGUMENTS = re.compile(r"""(\s*\{\s*"name":\s*"[^"]*",\s*"arguments":\s*)'(.*)'(\s*\})""", re.DOTALL)


def _turn(speaker: str, value: Any) -> Json:
    return {"from": speaker, "value": value}


def is_xlam(record: Json) -> bool:
    return "answers" in record and "tools" in record and isinstance(record.get("query"), str)


def from_xlam(record: Json) -> Json:
    answers = record["answers"]
    speaker = "gpt" if isinstance(answers, str) and not answers.lstrip().startswith(("[", "{")) else "function_call"
    turns = [_turn("human", record["query"]), *([_turn(speaker, answers)] if load(answers) else [])]
    return {"conversations": turns, **without(record, "query", "answers")}


def is_alpaca(record: Json) -> bool:
    return isinstance(record.get("instruction"), str) and isinstance(record.get("output"), str)


def from_alpaca(record: Json) -> Json:
    """Converts a record. Its `history` holds the earlier turns, as pairs of a question and an answer."""
    asked = "\n".join(filter(None, (record["instruction"], result_text(record.get("input")))))
    pairs = [*map(as_list, as_list(record.get("history"))), [asked, record["output"]]]
    turns = [_turn(speaker, said) for pair in pairs for speaker, said in zip(("human", "gpt"), pair, strict=False)]
    return {"conversations": turns, **without(record, "instruction", "input", "output", "history")}


def is_glaive(record: Json) -> bool:
    return bool(_SPEAKER.match(as_text(record.get("chat")).lstrip()))


def from_glaive(record: Json) -> Json:
    """A record like `{"system": "SYSTEM: …", "chat": "USER: Hi\\n\\nASSISTANT: <functioncall> {…} <|endoftext|>"}`."""
    _, *pieces = _SPEAKER.split(record["chat"])
    spoken = zip(pieces[::2], pieces[1::2], strict=True)
    turns = [_turn(_SPEAKERS[who], _with_tags(said) if who == "ASSISTANT" else said.strip()) for who, said in spoken]
    system = as_text(record.get("system")).strip().removeprefix("SYSTEM:").strip()
    turns[:0] = [_turn("system", system)] if system else []
    return {"conversations": turns, **without(record, "system", "chat")}


def _with_tags(said: str) -> str:
    """Rewrites `<functioncall> {…}` in Hermes's tags. Only a whole call gets an end tag.

    The quotes around its arguments are the set's own spelling, and no slip of the model's.
    """
    text, *calls = said.strip().removesuffix("<|endoftext|>").rstrip().split("<functioncall>")
    for call in calls:
        if quoted := _QUOTED_ARGUMENTS.fullmatch(call.rstrip()):
            call = quoted[1] + re.sub(r"\\(')|(\\\\)", r"\1\2", quoted[2]) + quoted[3]
        text += f"<tool_call>{call.strip()}" + ("</tool_call>" if quoted or isinstance(load(call), dict) else "")
    return text
