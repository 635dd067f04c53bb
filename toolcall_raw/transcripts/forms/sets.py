"""Training sets whose records hold no list of messages: xLAM's, Alpaca's and Glaive's. Each becomes ShareGPT's."""

from __future__ import annotations

import re
from typing import Any

from ...model.exact import load
from ...model.plain import as_list, as_text, without
from ...model.values import Json
from ...wire.fields import result_text

_SPEAKERS = {"SYSTEM": "system", "USER": "human", "ASSISTANT": "gpt", "FUNCTION RESPONSE": "observation"}
_SPEAKER = re.compile(rf"(?<!\S)({'|'.join(_SPEAKERS)}):(?!\S)")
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
    """Its `history` holds the earlier turns, as pairs of a question and an answer."""
    asked = "\n".join(filter(None, (record["instruction"], result_text(record.get("input")))))
    pairs = [*map(as_list, as_list(record.get("history"))), [asked, record["output"]]]
    turns = [_turn(speaker, said) for pair in pairs for speaker, said in zip(("human", "gpt"), pair, strict=False)]
    return {"conversations": turns, **without(record, "instruction", "input", "output", "history")}


def is_glaive(record: Json) -> bool:
    return bool(_SPEAKER.match(as_text(record.get("chat")).lstrip()))


def from_glaive(record: Json) -> Json:
    """A record like `{"system": "SYSTEM: …", "chat": "USER: Hi\\n\\nASSISTANT: <functioncall> {…} <|endoftext|>"}`."""
    _, *pieces = _SPEAKER.split(record["chat"])
    turns = [
        _turn(_SPEAKERS[speaker], _with_tags(said) if speaker == "ASSISTANT" else said.strip())
        for speaker, said in zip(pieces[::2], pieces[1::2], strict=True)
    ]
    system = as_text(record.get("system")).strip().removeprefix("SYSTEM:").strip()
    turns[:0] = [_turn("system", system)] if system else []
    return {"conversations": turns, **without(record, "system", "chat")}


def _with_tags(said: str) -> str:
    """The quotes around the arguments are the set's own spelling, and no slip. Only a whole call gets an end tag."""
    text, *calls = said.strip().removesuffix("<|endoftext|>").rstrip().split("<functioncall>")
    for call in calls:
        if quoted := _QUOTED_ARGUMENTS.fullmatch(call.rstrip()):
            call = quoted[1] + re.sub(r"\\(')|(\\\\)", r"\1\2", quoted[2]) + quoted[3]
        text += f"<tool_call>{call.strip()}" + ("</tool_call>" if quoted or isinstance(load(call), dict) else "")
    return text
