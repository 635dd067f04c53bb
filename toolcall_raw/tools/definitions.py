"""Reads a tool's definition in any API's form, into the fields of a `Tool`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypedDict

from ..model.errors import SchemaError
from ..model.plain import as_dict, as_list, as_text, dump_model, sendable, shorten, without, without_nulls
from ..model.values import Json
from .builtin import built_in_tools
from .parameters import API_KEYS, PARAMETER_KEYS, parameters_in
from .schema import map_children

CUSTOM_PARAMETERS: Json = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


class Origin(TypedDict, total=False):
    """What a definition said that only its own API understands. It is plain data, since pickles hold it."""

    api: str
    options: Json  # Its other keys.
    wrapper: Json  # The other keys of what stood around it.
    namespace: str  # The group that it is in, whose other keys are the `wrapper`.
    name: str  # Its name within that group.
    built_in: Json  # The vendor defines the tool, and this is all that a request says of it.


def read_definition(definition: Any) -> list[Json]:
    """The keywords of each `Tool` that it defines."""
    data = dump_model(definition)
    if not isinstance(data, dict):
        raise SchemaError(f"a tool is a dict, a function, a class or a Tool, not {shorten(repr(definition), 80)}")
    for read in _READERS:
        if tools := read(data):
            # A framework's tool has a name and a description too, but keeps its parameters where we do not look.
            is_bare = tools[0]["parameters"] is None and "name" in data and not isinstance(definition, Mapping)
            if is_bare and not any(hasattr(definition, it) for it in API_KEYS):
                kind = type(definition).__name__
                raise SchemaError(f"the parameters of this {kind} cannot be read; give it as a dict or a Tool")
            return tools
    if _declarations(data) == []:
        return []
    raise SchemaError(
        f"not the definition of a tool that the app runs: {shorten(repr(data), 120)}. "
        "A tool that the server runs itself goes into the request beside box.schemas(), not into the Toolbox"
    )


def namespace_of(definition: Any) -> tuple[Origin, list[Any]] | None:
    """Splits a Responses namespace into what its members share, and those members. Else None."""
    data = as_dict(dump_model(definition))
    if data.get("type") != "namespace":
        return None
    if not as_text(data.get("name")) or not isinstance(data.get("tools"), list):
        raise SchemaError(f'a namespace needs a "name" and a list of "tools": {shorten(repr(data), 120)}')
    return Origin(api="responses", namespace=data["name"], wrapper=sendable(without(data, "tools"))), data["tools"]


def _fields(definition: Json, api: str, wrapper: Json | None = None) -> Json:
    read = ("name", "description", "strict", "format", "required", *PARAMETER_KEYS)
    options = sendable(without_nulls(without(definition, *read)))
    return {
        "name": definition.get("name", ""),
        "description": as_text(definition.get("description")),
        "parameters": parameters_in(definition),
        "strict": definition.get("strict"),
        "_origin": Origin(api=api, options=options, wrapper=sendable(without_nulls(wrapper or {}))) if api else None,
    }


def _read_mcp_or_anthropic(definition: Json) -> list[Json]:
    if definition.get("inputSchema") is None:
        return [] if definition.get("input_schema") is None else [_fields(definition, "anthropic")]
    return [_fields(definition, "") | {"annotations": sendable(without_nulls(as_dict(definition.get("annotations"))))}]


def _read_bedrock(definition: Json) -> list[Json]:
    spec = as_dict(definition.get("toolSpec"))
    schema = as_dict(spec.get("inputSchema")).get("json", spec.get("inputSchema"))
    return [_fields(spec | {"inputSchema": schema}, "bedrock")] if spec else []


def _declarations(definition: Json) -> Any:
    found = definition.get("functionDeclarations")
    return definition.get("function_declarations") if found is None else found


def _read_gemini(definition: Json) -> list[Json]:
    listed = _declarations(definition)
    is_bare = definition.get("parametersJsonSchema") or definition.get("parameters_json_schema")
    wrapper = without(definition, "functionDeclarations", "function_declarations") if listed else None
    return [
        _fields(it | {"parameters": _plain_schema(it.get("parameters"))}, "gemini", wrapper)
        for it in map(as_dict, map(dump_model, as_list(listed) or ([definition] if is_bare else [])))
    ]


def _plain_schema(schema: Any) -> Any:
    """The SDK's `Schema` dumps every keyword that it has, most of them as None, and its types as enums."""
    schema = dump_model(schema)
    return map_children(without_nulls(sendable(schema)), _plain_schema) if isinstance(schema, dict) else schema


def _read_openai(definition: Json) -> list[Json]:
    """Wrapped as in Chat Completions, flat as in Responses, or bare, which is no API's own."""
    kind = definition.get("type") or "function"
    inner = as_dict(definition.get(kind)) if kind in ("function", "custom") else None
    if inner is None or "name" not in (inner or definition):
        return []
    own = (inner or definition) | ({"parameters": CUSTOM_PARAMETERS} if kind == "custom" else {})
    if inner:
        fields = _fields(own, "openai", without(definition, "type", kind))
    else:
        fields = _fields(own, "responses" if definition.get("type") else "")
    return [fields | {"custom_format": as_dict(own.get("format"))} if kind == "custom" else fields]


def _read_built_in(definition: Json) -> list[Json]:
    api, namespace, tools = built_in_tools(definition)
    origin = Origin(api=api, namespace=namespace, built_in=sendable(definition))
    description = as_text(definition.get("description"))
    return [
        {"name": name, "description": description, "parameters": schema, "_origin": origin | {"name": name}}
        for name, schema in tools.items()
    ]


_READERS = (_read_mcp_or_anthropic, _read_bedrock, _read_gemini, _read_openai, _read_built_in)
