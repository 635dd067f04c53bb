"""Rewrites a schema by the rules of OpenAI's strict mode, or says which keyword prevents it."""

from __future__ import annotations

from ..errors import SchemaError
from ..values import Json
from .schema import allow_null, map_children, walk

_UNSUPPORTED = (
    "allOf", "oneOf", "not", "if", "then", "else", "dependentRequired", "dependentSchemas", "patternProperties",
    "propertyNames", "unevaluatedProperties", "minProperties", "maxProperties",
    "prefixItems", "unevaluatedItems", "contains", "uniqueItems",
)  # fmt: skip
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_MOST_PROPERTIES, _MOST_ENUM_VALUES, _MOST_LEVELS = 5000, 1000, 10


def make_strict(tool: str, schema: Json) -> Json:
    """Every property becomes required; an optional one may be null instead, which `parse` then drops."""

    def refuse(cause: str) -> SchemaError:
        return SchemaError(f"tool {tool!r} cannot be strict: {cause}")

    def convert(node: Json, level: int, is_root: bool = False) -> Json:
        node = _simplify(node)
        kinds = node.get("type", [])
        level += "object" in kinds
        if cause := _obstacle(node, is_root, level):
            raise refuse(cause)
        node = map_children(node, lambda child: convert(child, level))
        if "object" in kinds or "properties" in node:
            required = node.get("required", [])
            properties = {k: v if k in required else allow_null(v) for k, v in node.get("properties", {}).items()}
            node.update(type=kinds or "object", properties=properties, required=list(properties))
            node["additionalProperties"] = False
        return node

    strict = convert({"type": "object", **schema}, 0, is_root=True)
    for keyword, most in (("properties", _MOST_PROPERTIES), ("enum", _MOST_ENUM_VALUES)):
        if sum(len(node.get(keyword, ())) for node in walk(strict)) > most:
            raise refuse(f'it has more than {most:,} entries under "{keyword}"')
    return strict


def _simplify(node: Json) -> Json:
    """Drop the annotations that strict mode rejects, and respell what it can say in another way."""
    node = {keyword: value for keyword, value in node.items() if keyword not in ("default", "examples")}
    if node.get("format") not in _FORMATS:
        node.pop("format", None)
    if node.pop("discriminator", None) and "oneOf" in node:  # The branches exclude each other anyway.
        node["anyOf"] = node.pop("oneOf")
    if len(node.get("allOf", ())) == 1 and not node.keys() & node["allOf"][0].keys():
        node.update(node.pop("allOf")[0])
    if "$ref" in node and len(node) > 1 and "properties" not in node and "$defs" not in node:
        node["anyOf"] = [{"$ref": node.pop("$ref")}]
    return node


def _obstacle(node: Json, is_root: bool, level: int) -> str | None:
    for keyword in (*_UNSUPPORTED, *(("anyOf", "$ref") if is_root else ())):
        if keyword in node:
            return f'strict mode does not take "{keyword}"' + (" at the root" if keyword in ("anyOf", "$ref") else "")
    kinds = node.get("type", [])
    is_map = "object" in kinds and not is_root and "properties" not in node
    if node.get("additionalProperties", is_map) is not False:
        return 'an object takes any keys ("additionalProperties"), and strict mode needs each one listed'
    if undeclared := [name for name in node.get("required", ()) if name not in node.get("properties", ())]:
        return f'"required" names {undeclared[0]!r}, which "properties" does not declare'
    if "array" in kinds and not node.get("items"):
        return 'an array does not give the type of its "items"'
    untyped = not node.keys() & {"type", "anyOf", "$ref", "enum", "const", "properties"}
    if untyped or any(isinstance(child, bool) for child in node.get("properties", {}).values()):
        return 'a value has no "type"'
    return f'"properties" nest more than {_MOST_LEVELS} levels deep' if level > _MOST_LEVELS else None
