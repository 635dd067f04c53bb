"""Each vendor's rules for a tool's schema, written apart from the rewrites; and random schemas with values that fit."""

import re

import jsonschema

SCHEMA_APIS = ("openai", "responses", "anthropic", "gemini", "ollama", "bedrock", "transformers")
STRICT_APIS = ("openai", "responses", "anthropic", "bedrock")
_STRICT = {"type", "description", "title", "enum", "const", "anyOf", "$ref", "$defs", "definitions", "format", "items"}
_STRICT |= {"properties", "required", "additionalProperties", "minItems"}
_OPENAI_STRICT = _STRICT | {"pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_OPENAI_STRICT |= {"maxItems", "minLength", "maxLength"}


def offered(box, api, **options):
    """Each tool's schema, by the name that it is sent under."""
    tools = box.schemas(api, **options)
    tools = tools[0]["functionDeclarations"] if api == "gemini" else tools
    tools = [it.get("function") or it.get("toolSpec") or it for it in tools]
    keys = ("parameters", "input_schema", "parametersJsonSchema")
    return {
        it["name"]: it["inputSchema"]["json"] if api == "bedrock" else next((it[k] for k in keys if k in it), None)
        for it in tools
    }


def nodes_of(schema):
    yield schema
    if isinstance(schema, dict):
        for key in ("properties", "$defs", "definitions"):
            for child in schema.get(key, {}).values():
                yield from nodes_of(child)
        for key in ("anyOf", "oneOf", "allOf", "prefixItems"):
            for child in schema.get(key, ()):
                yield from nodes_of(child)
        if "items" in schema and schema["items"] is not False:
            yield from nodes_of(schema["items"])


def assert_legal_tools(box, api, strict=False):
    for name, schema in offered(box, api, strict=strict).items():
        longest = 128 if api == "anthropic" else 64
        legal = {"gemini": r"[A-Za-z_][\w.:-]{0,127}", "ollama": r"[\w.:-]+", "transformers": r"\S+"}
        assert re.fullmatch(legal.get(api, rf"[\w-]{{1,{longest}}}"), name, 0 if api == "transformers" else re.ASCII)
        if schema is not None:
            jsonschema.Draft202012Validator.check_schema(schema, format_checker=None)
            assert schema["type"] == "object" and "properties" in schema
            assert schema.keys().isdisjoint(("anyOf", "oneOf", "allOf", "enum", "const", "not", "$ref"))
            if api in ("anthropic", "bedrock"):
                assert all(re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", key) for key in schema["properties"])
            for node in nodes_of(schema):
                _assert_legal_node(node, schema, api)
                if strict and api in STRICT_APIS:
                    _assert_strict_node(node, api)


def _assert_legal_node(node, root, api):
    assert isinstance(node, dict)
    if (reference := node.get("$ref", "#")) != "#":
        _, holder, name = reference.split("/")
        assert name in root[holder]
    if "array" in node.get("type", ()) and api not in ("anthropic", "bedrock"):
        assert isinstance(node["items"], dict)
    if api in ("openai", "responses"):
        re.compile(node.get("pattern", ""))
    if api in ("ollama", "transformers"):
        assert "$ref" not in node or "type" in node or any(node is it for it in nodes_of({"$defs": root["$defs"]}))
    if api == "gemini":
        assert "$ref" not in node or node.keys() <= {"$ref", "description", "default"}
    if api in ("ollama", "gemini"):
        assert "const" not in node


def _assert_strict_node(node, api):
    is_openai = api in ("openai", "responses")
    assert node.keys() <= (_OPENAI_STRICT if is_openai else _STRICT)
    assert len(node.keys() & {"type", "anyOf", "$ref"}) == 1
    assert "$ref" not in node or node.keys() <= ({"$ref"} if is_openai else {"$ref", "description", "title"})
    assert not any(isinstance(it, (dict, list)) for it in (*node.get("enum", ()), node.get("const")))
    assert "(?!" not in node.get("pattern", "") and (is_openai or node.get("minItems", 0) <= 1)
    assert not (is_openai and any('"' in str(it) for it in node.get("enum", ())))
    if "object" in node.get("type", ()):
        assert node["additionalProperties"] is False
        assert not is_openai or node["required"] == list(node["properties"])


_LEAVES = [
    ({"type": "string"}, "a"),
    ({"type": "string", "pattern": r"^\p{L}+$", "minLength": 1}, "é"),
    ({"type": "string", "pattern": "^(?!-)[a-z-]+$", "format": "slug"}, "a-b"),
    ({"type": "integer", "minimum": 1, "default": 3, "description": "How many."}, 2),
    ({"type": ["number", "null"], "exclusiveMaximum": 9}, 1.5),
    ({"type": "boolean"}, True),
    ({"enum": ["a", 'b"']}, 'b"'),
    ({"const": 7}, 7),
    ({"type": "array", "items": {"type": "integer"}, "enum": [[1], [2]]}, [2]),
    ({"type": "string", "oneOf": [{"const": "now"}, {"const": "later"}]}, "now"),
    ({"type": "string", "not": {"const": ""}}, "x"),
]
_OPEN_LEAVES = [(True, [1]), ({}, "a"), ({"type": "array"}, [1, "a"]), ({"type": "object"}, {"k": 1})]


def random_tool(random, is_closed):
    """A schema, and arguments that fit it. `is_closed`: every value has a type, and every object lists its keys."""
    definitions = {}

    def record(depth):
        fields = {name: value(depth) for name in random.sample("abcde", random.randint(1, 3))}
        given = [name for name in fields if random.random() < 0.8]
        properties, required = {name: it[0] for name, it in fields.items()}, given[: random.randint(0, 3)]
        return {"type": "object", "properties": properties, "required": required}, {it: fields[it][1] for it in given}

    def referred(schema):
        name = f"D{len(definitions)}"
        is_anchored = isinstance(schema, dict) and random.random() < 0.3
        definitions[name] = {**schema, "$anchor": name} if is_anchored else schema
        return {"$ref": f"#{name}" if is_anchored else f"#/$defs/{name}"}

    def value(depth):
        kind = random.randrange(12) if depth else 11
        if kind > 7:
            return random.choice(_LEAVES + ([] if is_closed else _OPEN_LEAVES))
        (schema, fit), (other, other_fit) = record(depth - 1) if random.random() < 0.4 else value(depth - 1), value(0)
        return [
            lambda: (schema, fit),
            lambda: ({"type": "array", "items": schema, "uniqueItems": True}, [fit]),
            lambda: ({"type": "array", "prefixItems": [schema, other], "items": False}, [fit, other_fit]),
            lambda: ({"anyOf": [schema, {"type": "null"}], "default": None}, fit),
            lambda: ({"anyOf": [other, schema]}, fit),
            lambda: (referred(schema), fit),
            lambda: ({**referred(schema), "description": "Used.", "title": "It"}, fit),
            lambda: ({"allOf": [referred(schema)], "title": "Old"}, fit),
        ][kind]()

    schema, fit = record(3)
    tagged = {**schema, "properties": {**schema["properties"], "kind": {"const": "one"}}}
    tagged["required"] = [*schema["required"], "kind"]
    another = {"properties": {"kind": {"const": "two"}, "z": {"type": "integer"}}, "required": ["kind", "z"]}
    schema, fit = random.choice(
        [
            lambda: (schema, fit),
            lambda: (referred(schema), fit),
            lambda: ({"allOf": [schema, {"properties": {"y": {"type": "string"}}}]}, {**fit, "y": "y"}),
            lambda: ({"oneOf": [referred(tagged), another]}, {**fit, "kind": "one"}),
        ]
    )()
    return schema | ({"$defs": definitions} if definitions else {}), fit
