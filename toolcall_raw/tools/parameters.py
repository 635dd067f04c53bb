"""Finds a definition's parameters, and gives them as a JSON Schema.

They are read where that is certain, and else `SchemaError` names the key. They never become "no parameters", since the
model would then be offered none, and every call would pass.
"""

from __future__ import annotations

import re
from typing import Any

from ..model.errors import SchemaError
from ..model.exact import load
from ..model.plain import as_dict, as_list, as_text, without, without_nulls
from ..model.values import Json
from .schema import TYPE_NAMES

API_KEYS = ("inputSchema", "input_schema", "parametersJsonSchema", "parameters_json_schema", "parameters")
_OTHERS_KEYS = ("arguments", "args", "params", "inputs", "input_parameters", "parameter_definitions", "properties")
PARAMETER_KEYS = (*API_KEYS, *_OTHERS_KEYS)  # Registries and data sets have those.
_ABOUT_OTHER_THINGS = r"output|response|re(?:turn|sult)|.*example|x-|[$_]|dependent"
_ON_OTHER_KEYS = ("additionalProperties", "unevaluatedProperties", "propertyNames", "not", "if", "then", "else")
_KEYWORDS = r"type|title|description|default|required|(?:patternP|p)roperties|definitions|\$\w+|x-.*"
_TYPES = TYPE_NAMES | {it: it for it in TYPE_NAMES.values()} | {"set": "array"}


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
    """`by_shape`: members that look like parameters count under any key, though an MCP tool's icons look so too."""
    members = as_list(value) or as_dict(value).values()
    is_named_so = members and re.search(r"(?i)param|arg(?:s|ument)|schema|input\Z|fields", key)
    looks_so = isinstance(value, type) or _declares(value) or (by_shape and any(map(_is_parameter, members)))
    return bool(is_named_so or looks_so) and not re.match(_ABOUT_OTHER_THINGS, key)


def _declares(schema: Any) -> bool:
    """Whether it is a JSON Schema that declares parameters. A flat map may have one that is called "properties"."""
    fields = as_dict(schema)
    refers = as_text(fields.get("$ref")) or any(as_list(fields.get(it)) for it in ("anyOf", "oneOf", "allOf"))
    return bool(refers or (fields.get("properties") and not _is_parameter(fields["properties"])))


def _is_parameter(value: Any) -> bool:
    telling = ("type", "description", "desc", "enum", "anyOf")
    return any(isinstance(as_dict(value).get(it), (str, list)) for it in telling)


def as_schema(given: Any, tool: object, required: Any = None) -> Any:
    """Reads a JSON Schema, a flat map such as `{"days": {"type": "int"}}`, a list of such, or any of them as JSON text.

    `required` is a list that stood beside them.
    """
    given = load(given) or {}
    if isinstance(given, list) and len({as_text(as_dict(it).get("name")) for it in given} - {""}) == len(given):
        # OpenAPI's lists keep the type under "schema".
        given = {
            it["name"]: {"type": "any", **without(it, "name", "schema"), **as_dict(it.get("schema"))} for it in given
        }
    if not isinstance(given, dict):
        raise SchemaError(f"the parameters of tool {tool!r} must be a JSON Schema, given as a dict")
    listed = next((it for it in (given.get("required"), required) if isinstance(it, list)), None)
    if _declares(given):
        return given | {"required": listed} if listed else given
    is_typed = isinstance(given.get("type"), (str, list))  # Then it is a schema, and whatever else it holds is astray.
    others = without_nulls(without(given, *_ON_OTHER_KEYS, *["type", "title", "description"] * is_typed))
    spelt = {str(key): {"type": it} if as_text(it) in _TYPES else it for key, it in others.items()}
    flat = {key: it for key, it in spelt.items() if _is_meant_as_parameter(key, it, is_typed)}
    for key, it in flat.items():  # A lone object, as in {"json": {"properties": …}}, may as well be a wrapper.
        if is_typed or not _is_parameter(it) or (len(flat) == 1 and _declares(it) and "description" not in it):
            raise SchemaError(f'in the parameters of tool {tool!r}, {key!r} cannot be read; list each in "properties"')
    return _schema_of(flat, listed) if flat else given


def _is_meant_as_parameter(key: str, value: Any, is_in_schema: bool) -> bool:
    if re.fullmatch(_KEYWORDS, key):
        return _is_parameter(value) and not key.startswith("x-")
    return not is_in_schema or _is_parameter(value) or _may_hold_parameters(key, value)


def _schema_of(flat: Json, required: list[str] | None) -> Json:
    """Unless a list or a mark tells which are required, all are that have no default and are not called optional."""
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
