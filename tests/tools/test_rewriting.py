"""`schemas` gives what each API takes, and calls are still held to the original. All schemas here were written."""

import enum
import json
from random import Random

import jsonschema
import ollama
import pytest
from pydantic import BaseModel

from toolcall_raw import SchemaError, Tool, Toolbox, UsageError
from toolcall_raw.judge.validate import compile_schema

from ..support import generate
from ..support.common import assistant, calls_of, define, native, reasons_of, tagged
from ..support.schemas import SCHEMA_APIS, STRICT_APIS, assert_legal_tools, offered, random_tool

DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
TEXT, NUMBER = {"type": "string"}, {"type": "number"}


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Address(BaseModel):
    street: str


class Folder(BaseModel):
    name: str
    folders: list["Folder"]


def ship(to: Address, speed: Speed, days: int | None = None) -> str:
    """Send a parcel."""


def mark(point: tuple[float, float], labels: set[str]) -> str:
    """Mark a place on the map."""


def create(root: Folder) -> str:
    """Make the folders."""


def box_of(schema):
    return Toolbox([{"name": "f", "inputSchema": schema}])


def one(schema, **keywords):
    return {"type": "object", "properties": {"x": schema}, "required": ["x"], **keywords}


def sent(schema, api, **options):
    return offered(box_of(schema), api, **options)["f"]


def fits(schema, value):
    return not compile_schema(schema, "the test").errors(value)


@pytest.mark.parametrize("api", SCHEMA_APIS)
def test_any_schema_is_sent_legal_and_still_takes_what_fitted(api):
    random = Random(api)
    for _ in range(25 * generate.SCALE):
        schema, arguments = random_tool(random, is_closed=False)
        box = box_of(schema)
        before = json.dumps(box.tools[0].parameters)
        assert_legal_tools(box, api)
        assert fits(offered(box, api)["f"], arguments), schema
        assert json.dumps(box.tools[0].parameters) == before
        assert fits(box.call_schema(), {"name": "f", "arguments": arguments}), schema


def with_nulls(value, schema, root):
    """The value as a model in OpenAI's strict mode must write it."""
    if "$ref" in schema:
        return with_nulls(value, root["$defs"][schema["$ref"].split("/")[-1]], root)
    if "anyOf" in schema:
        options = (with_nulls(value, it, root) for it in schema["anyOf"])
        return next((it for it in options if fits({**schema, "$defs": root.get("$defs", {})}, it)), value)
    if isinstance(value, dict) and "properties" in schema:
        declared = schema["properties"].items()
        return value | {key: with_nulls(value[key], it, root) if key in value else None for key, it in declared}
    is_list = isinstance(value, list) and "items" in schema
    return [with_nulls(it, schema["items"], root) for it in value] if is_list else value


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_a_closed_schema_can_be_strict_and_what_the_model_must_write_is_a_valid_call(api):
    random = Random(api)
    for _ in range(25 * generate.SCALE):
        schema, arguments = random_tool(random, is_closed=True)
        if ("oneOf" in schema and api == "openai") or json.dumps(schema).count('"properties"') > 5:
            continue  # These may be refused, as test_strict_mode_says_what_prevents_it shows.
        box = box_of(schema)
        assert_legal_tools(box, api, strict=True)
        strict = offered(box, api, strict=True)["f"]
        written = with_nulls(arguments, strict, strict) if api == "openai" else arguments
        assert fits(strict, written), schema
        assert reasons_of(box.parse(assistant(native("f", written)))) == [], (schema, written)


def test_a_choice_of_two_parameters_can_be_strict():
    box = box_of({"properties": {"id": TEXT, "name": TEXT}, "oneOf": [{"required": ["id"]}, {"required": ["name"]}]})
    assert offered(box, "openai", strict=True)["f"]["required"] == ["id", "name"]
    assert calls_of(box.parse(tagged("f", id=None, name="a"))) == [("f", {"name": "a"})]


def test_an_array_has_items_for_openai():
    # github.com/garrytan/gbrain/issues/1103 and github.com/AnswerDotAI/fastcore/issues/798
    assert sent(one({"type": "array"}), "openai")["properties"]["x"] == {"type": "array", "items": {}}
    assert offered(Toolbox([mark]), "openai")["mark"]["properties"]["point"]["items"] == NUMBER


@pytest.mark.parametrize("api", SCHEMA_APIS)
def test_a_tool_with_no_parameters_has_properties(api):
    # github.com/github/github-mcp-server/issues/1548
    assert sent({"type": "object"}, api) == {"type": "object", "properties": {}}


@pytest.mark.parametrize("api", SCHEMA_APIS)
def test_a_union_at_the_root_becomes_one_object_and_is_still_enforced(api):
    # github.com/chatanywhere/GPT_API_free/issues/403 and github.com/anthropics/claude-code/issues/5319
    schema = {"oneOf": [one(TEXT), {"properties": {"x": NUMBER, "y": TEXT}, "required": ["x", "y"]}]}
    written = sent(schema, api)
    assert (written["properties"]["x"]["anyOf"], written["required"]) == ([TEXT, NUMBER], ["x"])
    if api in ("bedrock", "ollama"):  # They take no description at the root, so the tool's own says it.
        assert json.dumps(json.dumps(schema))[1:-1] in json.dumps(box_of(schema).schemas(api))
        assert "description" not in written
    else:
        assert json.loads(written["description"]) == schema
    assert reasons_of(box_of(schema).parse(tagged("f", x=[1]))) == ["schema"]


@pytest.mark.parametrize(
    ("pattern", "strict", "wrong"),
    # github.com/BerriAI/litellm/pull/40485 and github.com/vercel/ai/pull/21037
    [(r"^\p{L}+$", False, "1"), ("^(?<word>[a-z]+)$", False, "1"), ("^(?!-)[a-z-]+$", True, "-a")],
)
@pytest.mark.parametrize("api", ["openai", "responses"])
def test_a_pattern_that_openai_rejects_moves_into_the_description(api, pattern, strict, wrong):
    schema = one({**TEXT, "pattern": pattern})
    assert sent(schema, api, strict=strict)["properties"]["x"] == {
        **TEXT,
        "description": json.dumps({"pattern": pattern}),
    }
    assert reasons_of(box_of(schema).parse(tagged("f", x=wrong))) == ["schema"]


def test_ollamas_own_sdk_keeps_what_the_model_needs():
    [tool] = Toolbox([ship]).schemas("ollama")
    to, speed, days = ollama.Tool.model_validate(tool).function.parameters.properties.values()
    assert (speed.enum, to.type, days.type) == (["slow", "fast"], "object", ["integer", "null"])
    assert json.loads(to.description) == {"properties": {"street": TEXT}, "required": ["street"]}


def test_a_recursive_schema_is_written_out_once_for_ollama():
    root = offered(Toolbox([create]), "ollama")["create"]["properties"]["root"]
    assert root["properties"]["folders"]["items"] == {"type": "object", "$ref": "#/$defs/Folder"}


@pytest.mark.parametrize("api", SCHEMA_APIS)
def test_references_that_double_at_each_level_do_not_blow_up(api):
    pair = lambda name: {"type": "object", "properties": {it: {"$ref": f"#/$defs/{name}"} for it in "ab"}}  # noqa: E731
    definitions = {f"D{level}": pair(f"D{level + 1}") for level in range(40)} | {"D40": TEXT}
    assert len(json.dumps(sent(pair("D0") | {"$defs": definitions}, api))) < 400_000


@pytest.mark.parametrize("api", STRICT_APIS)
def test_tuples_and_sets_can_be_strict(api):
    box = Toolbox([mark])
    assert_legal_tools(box, api, strict=True)
    assert "uniqueItems" in offered(box, api, strict=True)["mark"]["properties"]["labels"]["description"]
    assert reasons_of(box.parse(tagged("mark", point=[1, 2], labels=["a", "a"]))) == ["schema"]


def test_anthropics_strict_mode_has_no_type_beside_a_union_and_no_list_in_an_enum():
    # platform.claude.com/docs/en/build-with-claude/structured-outputs/schema-rules
    when = sent(one({**TEXT, "oneOf": [{"const": "now"}, {"const": "later"}]}), "anthropic", strict=True)
    assert when["properties"]["x"] == {"anyOf": [{"const": "now", **TEXT}, {"const": "later", **TEXT}]}
    size = sent(one({"type": "array", "items": NUMBER, "enum": [[4, 3]]}), "anthropic", strict=True)
    assert size["properties"]["x"] == {"type": "array", "items": NUMBER, "description": '{"enum": [[4, 3]]}'}


@pytest.mark.parametrize(
    ("api", "tools", "cause"),
    [
        ("openai", [define("f", x={"not": {"type": "null"}})], 'no "type"'),
        ("openai", [define("f", x={"type": "object", "additionalProperties": TEXT})], '"additionalProperties"'),
        ("openai", [define("f", x="object")], '"additionalProperties"'),
        ("openai", [define("f", x="array")], '"items"'),
        ("openai", [define("f", ["y"], x="string")], "\"required\" names 'y'"),
        ("openai", [define("f", x={"enum": list(range(1001))})], "1,002 enum values"),
        ("openai", [Tool("f", "", {"oneOf": [one(TEXT), {"properties": {"y": TEXT}}]})], "properties of their own"),
        ("anthropic", [create], "recursive"),
        ("anthropic", [define(f"f{it}") for it in range(21)], "21 strict tools"),
        ("bedrock", [define(f"f{it}", **dict.fromkeys("abcde", "string")) for it in range(5)], "25 optional"),
        ("anthropic", [define(f"f{it}", ["x"], x={"type": ["string", "null"]}) for it in range(17)], "17 unions"),
    ],
)
def test_strict_mode_says_what_prevents_it(api, tools, cause):
    with pytest.raises(SchemaError, match=f"' cannot be strict.*{cause}"):
        Toolbox(tools).schemas(api, strict=True)


def test_a_strict_flag_from_another_api_brings_the_targets_rules_or_is_left_out():
    count = {"type": "function", "function": {"name": "f", "parameters": one({**NUMBER, "minimum": 1}), "strict": True}}
    box = Toolbox([count, Tool("g", "", one({"type": "object"}), strict=True)])
    first, second = box.schemas("anthropic")
    assert (first["strict"], "minimum" in first["input_schema"]["properties"]["x"]) == (True, False)
    assert "strict" not in second and box.schemas()[0] == count


@pytest.mark.parametrize("api", ["gemini", "ollama", "transformers"])
def test_an_api_with_no_strict_mode_is_sent_the_usual_schema(api):
    assert Toolbox([ship]).schemas(api, strict=True) == Toolbox([ship]).schemas(api)


@pytest.mark.parametrize("api", ["anthropic", "bedrock"])
def test_a_parameter_that_anthropic_rejects_is_respelt_and_read_back(api):
    # github.com/n8n-io/n8n/issues/30590
    own = {"$filter": "a", "filter": "b", "page[size]": "c", "城市": "d"}
    box = Toolbox([define("f", list(own), **dict.fromkeys(own, "string"))])
    assert_legal_tools(box, api)
    written = dict(zip(offered(box, api)["f"]["required"], own.values(), strict=True))
    assert calls_of(box.parse(assistant(native("f", written)))) == [("f", own)]
    assert reasons_of(box.parse(assistant(native("f", written | own)))) == ["schema"]


@pytest.mark.parametrize(
    "properties",
    [
        {"x": {"type": "array", "items": [NUMBER, {"$ref": "#/properties/x/items/0"}]}},
        {"items": {"items": [NUMBER]}, "x": {"items": {"$ref": "#/properties/items/items/0"}}},
        {"y": {"items": [TEXT], "additionalItems": NUMBER}, "x": {"items": {"$ref": "#/properties/y/additionalItems"}}},
        {"y": {"dependencies": {"k": NUMBER}}, "x": {"items": {"$ref": "#/properties/y/dependencies/k"}}},
        {"y": {"$id": "#a:number", **NUMBER}, "x": {"items": {"$ref": "#a:number"}}},
        {"x": {"$id": "#/properties/x", "items": {"$id": "#/properties/x/items", **NUMBER}}},
    ],
)
def test_draft_7_schemas_compile_and_keep_their_meaning(properties):
    box = box_of({"type": "object", "properties": properties, **DRAFT_7})
    assert [reasons_of(box.parse(tagged("f", x=it))) for it in ([1, 2], [1, "two"])] == [[], ["schema"]]
    for api in SCHEMA_APIS:
        assert_legal_tools(box, api)


def test_call_schema_takes_the_calls_that_parse_takes():
    tree = Tool("tree.add", "", {"type": "object", "properties": {"child": {"$ref": "#"}}})
    other = Tool("other", "", one({"$ref": "#/$defs/Address"}, **{"$defs": {"Address": NUMBER}}))
    box = Toolbox([ship, create, tree, other, Tool("ping")])
    validator = jsonschema.Draft202012Validator(box.call_schema())
    for name, arguments, is_valid in [
        ("ship", {"to": {"street": "a"}, "speed": "fast"}, True),
        ("ship", {"to": {}, "speed": "fast"}, False),
        ("ship", {"to": {"street": "a"}, "speed": "fast", "more": 1}, False),
        ("create", {"root": {"name": "a", "folders": [{"name": "b", "folders": []}]}}, True),
        ("create", {"to": {"street": "a"}, "speed": "fast"}, False),
        ("tree.add", {"child": {"child": {}}}, True),
        ("tree.add", {"child": {"child": 1}}, False),
        ("other", {"x": 1}, True),
        ("ping", {}, True),
        ("pong", {}, False),
    ]:
        is_run = bool(box.parse(tagged(name, **arguments)).calls)
        assert validator.is_valid({"name": name, "arguments": arguments}) == is_run == is_valid, (name, arguments)


def test_call_schema_with_unknown_tools_and_with_none():
    assert Toolbox().call_schema()["properties"] == {"name": TEXT, "arguments": {"type": "object"}}
    with pytest.raises(UsageError, match="no tools"):
        Toolbox([]).call_schema()


@pytest.mark.parametrize("api", STRICT_APIS)
def test_a_definition_that_is_never_used_does_not_prevent_strict_mode(api):
    definitions = {
        "A": {"$ref": "#/$defs/B"},
        "B": TEXT,
        "Map": {"type": "object"},
        "Tree": one({"$ref": "#/$defs/Tree"}),
    }
    assert list(sent(one({"$ref": "#/$defs/A"}, **{"$defs": definitions}), api, strict=True)["$defs"]) == ["A", "B"]
