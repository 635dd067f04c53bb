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
_ABOUT_OTHER_THINGS = r"output|response|return|.*example|x-|[$_]"
_DECLARING = {"$ref": str, "anyOf": list, "oneOf": list, "allOf": list}
_ON_OTHER_KEYS = ("additionalProperties", "unevaluatedProperties", "propertyNames", "not", "if", "then", "else")
_NOTES = (
    "title",
    "description",
    "default",
    "required",
    "properties",
    "patternProperties",
    "definitions",
    "$defs",
    "$schema",
)
_TYPES = TYPE_NAMES | {it: it for it in TYPE_NAMES.values()} | {"set": "array"}


def parameters_in(definition: Json) -> Any:
    """The schema under the first key that holds any. It is None for a tool that says nothing of parameters."""
    name, given = definition.get("name"), [definition[it] for it in PARAMETER_KEYS if definition.get(it) is not None]
    schemas = (as_schema(it, name, definition.get("required")) for it in given)
    if (found := next(filter(_declares, schemas), None)) is not None:
        return found
    for key, value in without(definition, *PARAMETER_KEYS).items():
        if not re.match(_ABOUT_OTHER_THINGS, str(key)) and _holds_parameters(str(key), load(value)):
            raise SchemaError(f'tool {name!r} has its schema under {key!r}; give it as "parameters"')
    return as_schema(given[0], name) if given else None


def _holds_parameters(key: str, value: Any) -> bool:
    members = as_list(value) or as_dict(value).values()
    is_named_so = members and re.search(r"(?i)param|arg(?:s|ument)|schema", key)
    return isinstance(value, type) or bool(is_named_so) or _declares(value) or any(map(_is_parameter, members))


def _declares(schema: Any) -> bool:
    """Whether it is a JSON Schema that declares parameters. A flat map may have one that is called "properties"."""
    fields = as_dict(schema)
    has_properties = fields.get("properties") and not _is_parameter(fields["properties"])
    return bool(has_properties) or any(isinstance(fields.get(key), kind) for key, kind in _DECLARING.items())


def _is_parameter(value: Any) -> bool:
    return any(isinstance(as_dict(value).get(key), str) for key in ("type", "description", "desc"))


def as_schema(given: Any, tool: object, required: Any = None) -> Any:
    """Reads a JSON Schema, a flat map such as `{"days": {"type": "int"}}`, a list of such, or any of them as JSON text.

    `required` is a list that stood beside them.
    """
    given = load(given) or {}
    if isinstance(given, list) and all(as_text(as_dict(it).get("name")) for it in given):
        given = {it["name"]: {"type": "any"} | without_nulls(without(it, "name")) for it in given}
    if not isinstance(given, dict):
        raise SchemaError(f"the parameters of tool {tool!r} must be a JSON Schema, given as a dict")
    listed = next((it for it in (given.get("required"), required) if isinstance(it, list)), None)
    if _declares(given):
        return given | {"required": listed} if listed else given
    is_typed = isinstance(given.get("type"), (str, list))
    flat = {
        key: {"type": it} if as_text(it).lower() in _TYPES else it
        for key, it in without_nulls(without(given, *_ON_OTHER_KEYS)).items()
        if not str(key).startswith("x-") and (_is_parameter(it) or not (is_typed or key in _NOTES))
    }
    for key, it in flat.items():  # A lone object, as in {"json": {"properties": …}}, may as well be a wrapper.
        if is_typed or not _is_parameter(it) or (len(flat) == 1 and _declares(it) and "description" not in it):
            raise SchemaError(f'in the parameters of tool {tool!r}, {key!r} cannot be read; list each in "properties"')
    return _schema_of(flat, listed) if flat else given


def _schema_of(flat: Json, required: list[str] | None) -> Json:
    """Unless a list or a mark tells which are required, all are that have no default and are not called optional."""
    marked = [name for name, it in flat.items() if it.get("required") is True]
    needed = [name for name, it in flat.items() if not _is_optional(it)]
    names = (marked or needed) if required is None else list(dict.fromkeys(required + marked))
    return {"type": "object", "properties": {name: _property(it) for name, it in flat.items()}, "required": names}


def _is_optional(parameter: Json) -> bool:
    says_so = parameter.get("optional") or re.search("(?i)optional|default", as_text(parameter.get("type")))
    return bool(says_so) or "default" in parameter or parameter.get("required") is False


def _property(parameter: Json) -> Json:
    """Reads a Python type such as `List[int]`. One with no plain schema, such as a union, takes any value."""
    written = parameter.get("type")
    outer, _, inner = as_text(written).lower().partition("[")
    kind = written if isinstance(written, list) else _TYPES.get(outer.partition(",")[0].strip())
    items = _TYPES.get(inner.partition("]")[0]) if kind == "array" else None
    read = {"type": kind, "items": items and {"type": items}, "description": parameter.get("desc")}
    mark = () if isinstance(parameter.get("required"), list) else ("required",)  # A list is a nested object's own.
    return without_nulls(read) | without(parameter, "type", "optional", "desc", *mark)
