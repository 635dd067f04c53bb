"""The table of formats, and telling them apart by shape. A new format is one module and one entry here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..errors import ResponseError, SchemaError, UsageError
from ..plain import dump_model, shorten
from ..tools.tool import Tool
from ..values import Json
from . import mcp
from .anthropic import Anthropic
from .base import Assembler, Format, Listener
from .fields import api_error
from .gemini import Gemini
from .ollama import Ollama
from .openai import OpenAI
from .responses import Responses
from .text import Text

OPENAI, RESPONSES, OLLAMA, TEXT = OpenAI(), Responses(), Ollama(), Text()
# OpenAI's comes last, since its shapes are the loosest.
_BY_SHAPE: tuple[Format, ...] = (RESPONSES, Anthropic(), Gemini(), OLLAMA, OPENAI)
_BY_NAME = {format.name: format for format in (OPENAI, TEXT, *_BY_SHAPE)}
_FINISH_REASONS = {word: usual for format in _BY_SHAPE for word, usual in format.finish_reasons.items()}


def named(api: str) -> Format:
    if api not in _BY_NAME:
        raise UsageError(f"unknown api {api!r}; the choices are: {', '.join(_BY_NAME)}")
    return _BY_NAME[api]


def usual_finish_reason(reason: str | None) -> str | None:
    return _FINISH_REASONS.get(reason, reason) if reason else None


def find_format(output: Json) -> Format | None:
    if "choices" in output or OPENAI.surely_owns(output):
        return OPENAI
    return next((format for format in _BY_SHAPE if format.recognises(output)), None)


def recognise(output: Any) -> tuple[Format, Any]:
    """The format of a model's output, and that output as plain data."""
    data = output if type(output) is dict else dump_model(output)
    if isinstance(data, dict):
        # An Ollama message without its response has no mark of its own.
        format = OLLAMA if data is not output and type(output).__module__.startswith("ollama") else find_format(data)
        if format:
            return format, data
        if data.get("error") or data.get("object") == "error":
            raise api_error(data.get("error") or data)
        found = f"a dict with the keys {shorten(str(list(data)), 120)}"
    elif is_item_list(data):
        return RESPONSES, data
    else:
        found = f"a value of type {type(output).__name__}"
    raise ResponseError(f"expected a response, an assistant message, bytes or text, but got {found}")


def is_item_list(output: Any) -> bool:
    """Whether this is a Responses `output`, the one list that is no list of chunks."""
    return isinstance(output, list) and all(RESPONSES.is_output_item(dump_model(item)) for item in output)


def assembler_for(chunk: Json, listener: Listener) -> tuple[Format, Assembler] | None:
    for format in _BY_SHAPE:
        if assembler := format.assembler_for(chunk, listener):
            return format, assembler
    return None


def format_of_history(messages: Sequence[Json]) -> Format:
    """The format whose marks the most messages bear, so that one faulty message does not decide."""
    votes = {format: sum(map(format.claims, messages)) for format in _BY_SHAPE}
    return max(votes, key=votes.__getitem__) if any(votes.values()) else OPENAI


def read_tools(definition: Any) -> list[Tool]:
    data = dump_model(definition)
    if not isinstance(data, dict):
        raise SchemaError(f"a tool is a dict, a function, a class or a Tool, not {shorten(repr(definition), 80)}")
    for read in (mcp.read_tools, *(format.read_tools for format in _BY_SHAPE)):
        if (tools := read(data)) is not None:
            return tools
    raise SchemaError(
        f"not the definition of a function tool: {shorten(repr(data), 120)}. "
        "A tool that the server runs itself goes into the request beside box.schemas(), not into the Toolbox"
    )
