"""Reads a tool's definition, given as a dict in any API's form, into the fields of a `Tool`.

Each form has one small reader, and the first that knows the dict wins. What only that API understands is kept as the
tool's `Origin`, so that it goes back there unchanged. The second part finds the parameters, and the third has the
schemas of the tools that a vendor defines.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, TypedDict

from ..model.jsondata import as_dict, as_list, as_text, dump_model, load, sendable, shorten, without, without_nulls
from ..model.values import Json, SchemaError
from .schema import TYPE_NAMES, map_children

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
    """Gives the keyword arguments for each `Tool` in the definition. Gemini's and a toolset's hold several."""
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
    advice = "A tool that the server runs itself goes into the request beside box.schemas(), not into the Toolbox"
    raise SchemaError(f"not the definition of a tool that the app runs: {shorten(repr(data), 120)}. {advice}")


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
    origin = Origin(api=api, options=options, wrapper=sendable(without_nulls(wrapper or {}))) if api else None
    head = {"name": definition.get("name", ""), "description": as_text(definition.get("description"))}
    return head | {"parameters": parameters_in(definition), "strict": definition.get("strict"), "_origin": origin}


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
    declared = map(as_dict, map(dump_model, as_list(listed) or ([definition] if is_bare else [])))
    return [_fields(it | {"parameters": _plain_schema(it.get("parameters"))}, "gemini", wrapper) for it in declared]


def _plain_schema(schema: Any) -> Any:
    """Turns Gemini's `Schema` object into JSON. Its dump has every keyword, most as None, and its types as enums."""
    schema = dump_model(schema)
    return map_children(without_nulls(sendable(schema)), _plain_schema) if isinstance(schema, dict) else schema


def _read_openai(definition: Json) -> list[Json]:
    """Reads a function or a custom tool: wrapped as in Chat Completions, flat as in Responses, or bare."""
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
    each = ({"name": name, "parameters": it, "_origin": origin | {"name": name}} for name, it in tools.items())
    return [it | {"description": description} for it in each]


_READERS = (_read_mcp_or_anthropic, _read_bedrock, _read_gemini, _read_openai, _read_built_in)


# Finds a definition's parameters, and gives them as a JSON Schema.
#
# They are read where that is certain, and else `SchemaError` names the key. They never become "no parameters", since
# the
# model would then be offered none, and every call would pass.


API_KEYS = ("inputSchema", "input_schema", "parametersJsonSchema", "parameters_json_schema", "parameters")
_OTHERS_KEYS = ("arguments", "args", "params", "inputs", "input_parameters", "parameter_definitions", "properties")
PARAMETER_KEYS = (*API_KEYS, *_OTHERS_KEYS)  # Registries and data sets have those.
# Keys whose schema is not that of the parameters, such as "outputSchema".
_ABOUT_OTHER_THINGS = r"output|response|re(?:turn|sult)|.*example|x-|[$_]|dependent"
_ON_OTHER_KEYS = ("additionalProperties", "unevaluatedProperties", "propertyNames", "not", "if", "then", "else")
_KEYWORDS = r"type|title|description|default|required|(?:patternP|p)roperties|definitions|\$\w+|x-.*"
_TYPES = TYPE_NAMES | {it: it for it in TYPE_NAMES.values()} | {"set": "array"}


_UNIONS, _TELLING = ("anyOf", "oneOf", "allOf"), {"type", "description", "desc", "enum", "anyOf"}


def parameters_in(definition: Json) -> Any:
    """The schema under the first key that holds any. It is None for a tool that says nothing of parameters."""
    name, given = definition.get("name"), [definition[it] for it in PARAMETER_KEYS if definition.get(it) is not None]
    schemas = (as_schema(it, name, definition.get("required")) for it in given)
    if (found := next(filter(_declares, schemas), None)) is not None:
        return found
    for key, value in without(definition, *PARAMETER_KEYS).items():
        if _may_hold_parameters(str(key), load(value), by_shape=not given):
            raise SchemaError(f'tool {name!r} has its schema under {key!r}; give it as "parameters"')
    return as_schema(given[0], name) if given else None


def _may_hold_parameters(key: str, value: Any, by_shape: bool = True) -> bool:
    """Whether an unknown key seems to hold the parameters, by its name or by its value.

    With `by_shape`, members that look like parameters count under any key, though an MCP tool's icons look so too.
    """
    members = as_list(value) or as_dict(value).values()
    is_named_so = members and re.search(r"(?i)param|arg(?:s|ument)|schema|input\Z|fields", key)
    looks_so = isinstance(value, type) or _declares(value) or (by_shape and any(map(_is_parameter, members)))
    return bool(is_named_so or looks_so) and not re.match(_ABOUT_OTHER_THINGS, key)


def _declares(schema: Any) -> bool:
    """Whether it is a JSON Schema that declares parameters. A flat map may have one that is called "properties"."""
    fields = as_dict(schema)
    has_properties = bool(fields.get("properties")) and not _is_parameter(fields["properties"])
    return has_properties or bool(as_text(fields.get("$ref"))) or any(as_list(fields.get(it)) for it in _UNIONS)


def _is_parameter(value: Any) -> bool:
    return isinstance(value, dict) and any(isinstance(value[it], (str, list)) for it in value.keys() & _TELLING)


def as_schema(given: Any, tool: object, required: Any = None) -> Any:
    """Reads a JSON Schema, a flat map such as `{"days": {"type": "int"}}`, a list of such, or any of them as JSON text.

    `required` is a list that stood beside them.
    """
    given = load(given) or {}
    if isinstance(given, list) and len({as_text(as_dict(it).get("name")) for it in given} - {""}) == len(given):
        # OpenAPI's lists keep the type under "schema".
        members = ({"type": "any", **without(it, "name", "schema"), **as_dict(it.get("schema"))} for it in given)
        given = dict(zip([it["name"] for it in given], members, strict=True))
    if not isinstance(given, dict):
        raise SchemaError(f"the parameters of tool {tool!r} must be a JSON Schema, given as a dict")
    listed = next((it for it in (given.get("required"), required) if isinstance(it, list)), None)
    if _declares(given):
        return given | {"required": listed} if listed else given
    is_typed = isinstance(given.get("type"), (str, list))  # Then it is a schema, and whatever else it holds is astray.
    own_keys = ("type", "title", "description") if is_typed else ()
    others = without_nulls(without(given, *_ON_OTHER_KEYS, *own_keys))
    spelt = {str(key): {"type": it} if as_text(it) in _TYPES else it for key, it in others.items()}
    flat = {key: it for key, it in spelt.items() if _is_meant_as_parameter(key, it, is_typed)}
    for key, it in flat.items():  # A lone object, as in {"json": {"properties": …}}, may as well be a wrapper.
        if is_typed or not _is_parameter(it) or (len(flat) == 1 and _declares(it) and "description" not in it):
            raise SchemaError(f'in the parameters of tool {tool!r}, {key!r} cannot be read; list each in "properties"')
    return _schema_of(flat, listed) if flat else given


def _is_meant_as_parameter(key: str, value: Any, is_in_schema: bool) -> bool:
    """Whether this member of a flat map is a parameter, and no keyword such as "title"."""
    if re.fullmatch(_KEYWORDS, key):
        return _is_parameter(value) and not key.startswith("x-")
    return not is_in_schema or _is_parameter(value) or _may_hold_parameters(key, value)


def _schema_of(flat: Json, required: list[str] | None) -> Json:
    """The schema for a flat map.

    Unless a list or a mark says which parameters are required, all with no default are.
    """
    marks = {name: str(it.get("required")).lower() for name, it in flat.items()}
    marked = [name for name in flat if marks[name] == "true"]
    needed = [name for name, it in flat.items() if marks[name] != "false" and not _is_optional(it)]
    names = (marked or needed) if required is None else required + [it for it in marked if it not in required]
    return {"type": "object", "properties": {name: _property(it) for name, it in flat.items()}, "required": names}


def _is_optional(parameter: Json) -> bool:
    says_so = parameter.get("optional") or re.search("(?i)optional|default", as_text(parameter.get("type")))
    return bool(says_so) or "default" in parameter


def _property(parameter: Json) -> Json:
    """Reads a Python type such as `List[int]`. One with no plain schema takes any value, and is told in words."""
    written = parameter.get("type")
    outer, _, inner = as_text(written).lower().partition("[")
    kind = as_list(written) or _TYPES.get(outer.partition(",")[0].strip())
    items = _TYPES.get(inner.partition("]")[0]) if kind == "array" else None
    told = f" ({written})" if outer not in ("", "any") and not kind else ""
    words = as_text(parameter.get("description") or parameter.get("desc")) + told
    mark = () if isinstance(parameter.get("required"), list) else ("required",)  # A list is a nested object's own.
    read = {"type": kind, "items": items and {"type": items}, "description": words.strip() or None}
    return without_nulls(read) | without(parameter, "type", "optional", "desc", "description", *mark)


# Tools that a vendor defines and the app runs. A request gives only their type, so their schemas stand here.
#
# Each schema asks for no more than every call must have, since vendors add parameters without notice.


def _needs(**properties: str) -> Json:
    """A schema that requires these properties, with these types, and allows any others."""
    declared = {name: {"type": kind} for name, kind in properties.items()}
    return {"type": "object", "properties": declared, "required": list(properties), "additionalProperties": True}


# By type, the tools that a Responses definition offers.
RESPONSES = {
    "shell": {"shell": _needs(commands="array")},
    "local_shell": {"local_shell": _needs(command="array")},
    "apply_patch": {"apply_patch": _needs(type="string", path="string")},
    "computer": {"computer": _needs(actions="array")},
    "computer_use_preview": {"computer": _needs(actions="array")},
    "tool_search": {"tool_search": _needs()},
    "video_read": {"video_read": _needs(), "video_metadata": _needs()},
}
_ON_EITHER_SIDE = ("tool_search", "video_read")

# By type, less its date. The definition gives the name.
ANTHROPIC = {
    "bash": _needs(),
    "memory": _needs(command="string"),
    "text_editor": _needs(command="string", path="string"),
    "computer": _needs(action="string"),
    "wait": _needs(),
}
_POINTER = "double_click hold_key key left_click left_click_drag left_mouse_down left_mouse_up middle_click mouse_move"
_SCREEN = f"{_POINTER} right_click screenshot scroll triple_click type wait zoom"
ANTHROPIC_TOOLSETS = {
    "computer_toolset": f"{_SCREEN} cursor_position",
    "browser_toolset": f"{_SCREEN} close_tab file_upload find form_input get_page_text hover javascript_exec "
    "list_tabs navigate new_tab read_console read_network read_page scroll_to switch_tab",
}


def built_in_tools(definition: Json) -> tuple[str, str, dict[str, Json]]:
    """Gives the API, the namespace and the schemas by name for a definition such as `{"type": "shell"}`.

    There are no schemas if the server runs the tool itself.
    """
    kind = as_text(definition.get("type"))
    family, _, date = kind.rpartition("_")
    if date.isdecimal() and family in ANTHROPIC:
        return "anthropic", "", {definition.get("name", family): ANTHROPIC[family]}
    if date.isdecimal() and family in ANTHROPIC_TOOLSETS:
        configs = as_dict(definition.get("configs"))
        members = ANTHROPIC_TOOLSETS[family].split()
        names = (it for it in members if as_dict(configs.get(it)).get("enabled") is not False)
        return "anthropic", family.removesuffix("_toolset"), dict.fromkeys(names, _needs())
    if kind == "mcp":  # The server runs its tools, but asks the app to approve each call.
        return "responses", "", {definition.get("server_label", ""): _needs(name="string")}
    hosted = as_text(as_dict(definition.get("environment")).get("type")).startswith("container")
    if hosted or (kind in _ON_EITHER_SIDE and definition.get("execution") != "client"):
        return "", "", {}
    own = definition.get("parameters")
    return "responses", "", {name: own or schema for name, schema in RESPONSES.get(kind, {}).items()}
