"""Wraps a LangChain tool as a `Tool`, and reads the `ToolMessage` that it returns as a `Result`.

The tool is known by its shape and run through its own `invoke`, so LangChain is never imported.
"""

from __future__ import annotations

import base64
import inspect
from contextlib import suppress
from typing import Any

from ..model.jsondata import as_dict, as_text, without
from ..model.values import Call, Json, Media, Result, SchemaError
from .injected import Injected
from .schema import without_titles
from .tool import Tool

_CALL = "toolcall_raw_call"  # The parameter that is given the call itself.


def tool_from_langchain(tool: Any) -> Tool:
    """Wraps the tool. What LangChain injects, such as an `InjectedToolArg`, is filled from `context`."""

    def request(given: Json) -> Json:
        return {"type": "tool_call", "id": given[_CALL].id, "name": tool.name, "args": without(given, _CALL)}

    def call(**given: Any) -> Any:
        return tool.invoke(request(given))

    async def call_async(**given: Any) -> Any:
        return await tool.ainvoke(request(given))

    function: Any = call_async if getattr(tool, "coroutine", None) and not getattr(tool, "func", None) else call
    parameters = _parameters_of(tool)
    function.__signature__ = inspect.Signature([_injected(_CALL, Injected[Call], True), *_hidden_parameters(tool)])
    function.own_binder = lambda args: ([], dict(tool.tool_call_schema.model_validate(args)))  # For a `once` tool.
    is_pydantics = not isinstance(tool.tool_call_schema, dict)
    return Tool(tool.name, tool.description, parameters, function, _is_pydantics=is_pydantics)


def _parameters_of(tool: Any) -> Json:
    if isinstance(model := tool.tool_call_schema, dict):
        return without(model, "title", "description")
    if not hasattr(model, "model_json_schema"):
        raise SchemaError(f"the arguments of the LangChain tool {tool.name!r} are no pydantic 2 model or JSON Schema")
    schema = without(without_titles(model.model_json_schema()), "description")
    if tool.args.keys() != schema.get("properties", {}).keys():  # A plain `Tool` takes one string.
        return {"type": "object", "properties": tool.args, "required": list(tool.args)}
    return schema if tool.args else {"type": "object", "properties": {}, "additionalProperties": False}


def _hidden_parameters(tool: Any) -> list[inspect.Parameter]:
    if isinstance(model := tool.tool_call_schema, dict):
        return []
    return [
        _injected(name, Injected[object], field.is_required() and "InjectedToolCallId" not in repr(field.metadata))
        for name, field in tool.get_input_schema().model_fields.items()
        if name not in model.model_fields
    ]


def _injected(name: str, annotation: Any, is_required: bool) -> inspect.Parameter:
    default = inspect.Parameter.empty if is_required else None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def result_of(message: Any) -> Result:
    """A `ToolMessage` as a `Result`."""
    items = list(map(_item_of, message.content)) if isinstance(message.content, list) else [message.content]
    content = "\n".join(items) if items and all(isinstance(it, str) for it in items) else items
    return Result(content, message.status, message.artifact)


def _item_of(block: Any) -> Any:
    """A text block as its text, and an image or a PDF as `Media`."""
    fields = as_dict(block)
    head, _, data = as_text(as_dict(fields.get("image_url")).get("url")).partition(";base64,")
    kind, data = as_text(fields.get("mime_type")) or head.removeprefix("data:"), fields.get("base64") or data
    if data and kind.startswith(("image/", "application/pdf")):
        with suppress(TypeError, ValueError):  # The tool has run, so a bad block is passed on and is no failure.
            return Media(base64.b64decode(data), kind)
    return fields.get("text", block) if fields.get("type") == "text" else block
