"""Rewrites a schema by the rules of OpenAI's or Anthropic's strict mode, or says which keyword prevents it."""

from __future__ import annotations

from ..model.errors import SchemaError
from ..model.plain import to_json
from ..model.values import Json
from .schema import allow_null, map_children, walk

_UNSUPPORTED = (
    "allOf", "oneOf", "not", "if", "then", "else", "dependentRequired", "dependentSchemas", "patternProperties",
    "propertyNames", "unevaluatedProperties", "minProperties", "maxProperties",
    "prefixItems", "unevaluatedItems", "contains", "uniqueItems",
)  # fmt: skip
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_ANTHROPIC_TAKES = (
    "type", "description", "title", "enum", "const", "anyOf", "allOf", "$ref", "$defs", "definitions",
    "properties", "required", "additionalProperties", "items",
)  # fmt: skip
_MOST_PROPERTIES, _MOST_ENUM_VALUES, _MOST_LEVELS = 5000, 1000, 10


def strict_for_openai(tool: str, schema: Json) -> Json:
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


def strict_for_anthropic(tool: str, schema: Json) -> Json:
    """A keyword that Anthropic cannot enforce moves into the description. `parse` still holds the call to it."""

    def convert(node: Json, is_root: bool = False) -> Json:
        if "oneOf" in node and "anyOf" not in node:
            node = {"anyOf" if keyword == "oneOf" else keyword: value for keyword, value in node.items()}
        if cause := _open_ended(node, is_root):
            raise SchemaError(f"tool {tool!r} cannot be strict: {cause}")
        kept = {keyword: value for keyword, value in node.items() if _anthropic_takes(keyword, value)}
        if moved := {keyword: value for keyword, value in node.items() if keyword not in kept}:
            kept["description"] = f"{node.get('description', '')} {to_json(moved)}".lstrip()
        if "object" in node.get("type", ()) or "properties" in node:
            kept = {"type": "object", "properties": {}, **kept, "additionalProperties": False}
        return map_children(kept, convert)

    return convert({"type": "object", **schema}, is_root=True)


def _anthropic_takes(keyword: str, value: object) -> bool:
    if keyword == "format":
        return value in (*_FORMATS, "uri")
    return keyword in _ANTHROPIC_TAKES or (keyword == "minItems" and value in (0, 1))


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
    if undeclared := [name for name in node.get("required", ()) if name not in node.get("properties", ())]:
        return f'"required" names {undeclared[0]!r}, which "properties" does not declare'
    if "array" in node.get("type", []) and not node.get("items"):
        return 'an array does not give the type of its "items"'
    if level > _MOST_LEVELS:
        return f'"properties" nest more than {_MOST_LEVELS} levels deep'
    return _open_ended(node, is_root)


def _open_ended(node: Json, is_root: bool) -> str | None:
    """No strict mode takes a schema that leaves its keys or its type open."""
    is_map = "object" in node.get("type", []) and not is_root and "properties" not in node
    if node.get("additionalProperties", is_map) is not False:
        return 'an object takes any keys ("additionalProperties"), and strict mode needs each one listed'
    untyped = not node.keys() & {"type", "anyOf", "allOf", "$ref", "enum", "const", "properties"}
    if untyped or any(isinstance(child, bool) for child in node.get("properties", {}).values()):
        return 'a value has no "type"'
    return None
