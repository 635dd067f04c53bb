"""Schemas, coercion and the wording of errors, with and without the fast validator."""

import json
import socket
from random import Random

import pytest

from toolcall_raw import SchemaError, Tool, Toolbox, UsageError
from toolcall_raw.judge import fast as fast_validator
from toolcall_raw.judge import keywords, validate

from ..support import generate
from ..support.common import BOX, TOOLS, assistant, calls_of, define, essence, exact, native, reasons_of, tagged

INTEGER, STRING, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}
SHAPES = {
    "anyOf": [
        {"type": "object", "properties": {"kind": {"const": kind}, size: INTEGER}, "required": ["kind", size]}
        for kind, size in (("circle", "radius"), ("square", "side"))
    ]
}
UNCACHED = validate._compile.__wrapped__


def use_fast(monkeypatch, fast):
    monkeypatch.setattr(
        fast_validator, "library", (lambda: pytest.importorskip("jsonschema_rs")) if fast else lambda: None
    )
    monkeypatch.setattr(validate, "_compile", UNCACHED)


@pytest.fixture(params=[True, False], ids=["fast", "plain"], autouse=True)
def both_validators(request, monkeypatch):
    use_fast(monkeypatch, request.param)


def judge(schema, written, clamp=False, **root):
    parameters = {"type": "object", "properties": {"x": schema}, "required": ["x"], **root}
    box = Toolbox([Tool("f", "", parameters, clamp=clamp)])
    [attempt] = box.parse(assistant(native("f", f'{{"x": {written}}}'))).attempts
    return attempt


@pytest.mark.parametrize(
    ("schema", "written", "value"),
    [
        (INTEGER, '"9007199254740993"', 9007199254740993),
        (INTEGER, "9007199254740993.0", 9007199254740993),
        (INTEGER, "5.0", 5),
        (INTEGER, '"5.0"', 5),
        (INTEGER, "1e3", 1000),
        ({"type": "number"}, '"9007199254740993"', 9007199254740993),
        ({"type": "number"}, "5.0", 5.0),
        ({"type": "boolean"}, '"false"', False),
        (STRING, "5", "5"),
        (STRING, "2.5", "2.5"),
        (STRING, '"5"', "5"),
        ({"enum": [1, 2]}, '"2"', 2),
        ({"anyOf": [INTEGER, NULL]}, '"5"', 5),
        ({"anyOf": [INTEGER, STRING]}, '"5"', "5"),
        ({"anyOf": [STRING, INTEGER]}, "5.0", 5),
        ({"type": "array", "items": {"anyOf": [INTEGER, NULL]}}, '"[\\"1\\", null]"', [1, None]),
        (SHAPES, '{"kind": "square", "side": "2"}', {"kind": "square", "side": 2}),
        ({"properties": {"a": INTEGER, "b": {"default": 1}}}, '{"a": null}', {}),
        ({"type": "STRING", "nullable": True, "enum": ["a"]}, "null", None),
        ({"type": "array", "items": [INTEGER, STRING]}, '["1", 2]', [1, "2"]),
        ({"multipleOf": 0.01}, "19.99", 19.99),
    ],
)
def test_accepted(schema, written, value):
    call = judge(schema, written)
    assert exact(call.args) == exact({"x": value})
    assert bool(call.repairs) == (exact(json.loads(written)) != exact(value))


@pytest.mark.parametrize(
    ("schema", "written", "words"),
    [
        (INTEGER, "2.5", "x: expected an integer, got 2.5"),
        (INTEGER, "true", "expected an integer, got true"),
        (INTEGER, '"007"', "expected an integer"),
        (INTEGER, '"1_0"', "expected an integer"),
        (INTEGER, "null", "x: is required, so it cannot be null"),
        (STRING, "1.10", "expected a string"),
        (STRING, "true", "expected a string"),
        ({"type": "boolean"}, '"yes"', "expected true or false"),
        ({"type": "array"}, '"a"', "expected an array"),
        ({"enum": ["C", "F"]}, '"c"', 'expected one of "C", "F", got "c"'),
        ({"type": "integer", "maximum": 10}, '"11"', "expected at most 10, got 11"),
        ({"minimum": 1, "exclusiveMinimum": True}, "1", "expected more than 1"),
        ({"anyOf": [INTEGER, NULL]}, '"x"', 'x: expected an integer or null, got "x"'),
        (SHAPES, '{"kind": "square"}', "x.side: is required but missing"),
        (SHAPES, '{"kind": "star"}', 'x.kind: expected "circle" or "square", got "star"'),
        ({"additionalProperties": STRING}, '{"k": null}', "x.k: expected a string, got null"),
        (
            {"items": {"properties": {"a": {}}, "additionalProperties": False}},
            '[{"b": 1}]',
            "x[0].b: no such parameter",
        ),
        ({"uniqueItems": True}, '[{"a": 1}, {"a": 1}]', "no item twice"),
        ({"pattern": "^\\w+$"}, '"北京"', "a string that matches"),
    ],
)
def test_refused(schema, written, words):
    attempt = judge(schema, written)
    assert attempt.reason == "schema"
    assert words in attempt.error


def test_coercion_follows_recursive_references():
    node = {"type": "object", "properties": {"n": INTEGER, "next": {"anyOf": [{"$ref": "#/$defs/node"}, NULL]}}}
    call = judge({"$ref": "#/$defs/node"}, '{"n": "1", "next": {"n": 2.0, "next": null}}', **{"$defs": {"node": node}})
    assert exact(call.args) == exact({"x": {"n": 1, "next": {"n": 2, "next": None}}})
    assert [repair.detail for repair in call.repairs] == ['x.n: "1" -> 1', "x.next.n: 2.0 -> 2"]


def test_clamping_is_asked_for_and_recorded():
    schema = {"anyOf": [{"type": "integer", "exclusiveMinimum": 0, "maximum": 20}, NULL]}
    assert judge(schema, "1000").reason == "schema"
    assert [judge(schema, written, clamp=True).args["x"] for written in ("1000", '"1000"', "-4", "7")] == [20, 20, 1, 7]
    assert judge(schema, "1000", clamp=True).repairs[0].code == "clamped"


def test_an_error_names_every_fault_and_stays_short():
    [attempt] = BOX.parse(tagged("get_weather", days="x" * 100_000, town="Oslo")).attempts
    for words in (
        "get_weather",
        "city: is required",
        "days: expected an integer",
        "town: no such parameter",
        "You wrote",
    ):
        assert words in attempt.error
    assert len(attempt.error) < 700


@pytest.mark.parametrize(
    ("parameters", "accepted"),
    [
        ({"properties": {"a": {}}}, False),
        ({"allOf": [{"properties": {"a": {}}}]}, False),
        ({"allOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]}, True),
        ({"properties": {"a": {}}, "additionalProperties": True}, True),
        ({"properties": {"a": {}}, "required": ["b"]}, True),
        ({"properties": {}}, True),
        (None, True),
    ],
)
def test_an_undeclared_parameter(parameters, accepted):
    assert bool(Toolbox([Tool("f", "", parameters)]).parse(assistant(native("f", '{"b": 1}'))).calls) == accepted


def test_an_envelope_is_opened_only_where_it_cannot_be_a_parameter():
    def read(box, name, arguments):
        return calls_of(box.parse(assistant(native(name, json.dumps(arguments)))))

    assert read(BOX, "purge", {"name": "purge", "arguments": '{"prefix": "a"}'}) == [("purge", {"prefix": "a"})]
    assert read(BOX, "purge", {"name": "other", "arguments": {"prefix": "a"}}) == []
    assert read(BOX, "purge", {"arguments": {}, "prefix": "a"}) == []
    assert read(Toolbox([define("f", arguments="object")]), "f", {"arguments": {}}) == [("f", {"arguments": {}})]


def test_names_are_suggested_but_never_guessed():
    turn = BOX.parse(assistant(native("get_wether", "{}"), native(" functions.purge<|channel|>x", "{}", "c2")))
    assert (reasons_of(turn), calls_of(turn)) == (["unknown_tool"], [("purge", {})])
    assert "get_weather, write_file, purge. Did you mean get_weather?" in turn.invalid_calls[0].error
    assert calls_of(Toolbox().parse(tagged("anything", a=1))) == [("anything", {"a": 1})]
    assert reasons_of(Toolbox([]).parse(tagged("anything", a=1))) == ["unknown_tool"]


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"properties": {"a": {"type": "strng"}}}, "properties/a/type"),
        ({"properties": {"a": {"pattern": "("}}}, "properties/a/pattern"),
        ({"properties": {"a": {"$ref": "#/$defs/gone"}}}, "#/$defs/gone"),
        ({"$ref": "#"}, "leads back to itself"),
        ({"required": "a"}, "required"),
        ({"type": "array"}, '"object"'),
        ({"default": {1, 2}}, "not JSON serializable"),
    ],
)
def test_a_broken_schema_is_named_at_registration(parameters, words):
    with pytest.raises(SchemaError) as caught:
        Toolbox([{"name": "faulty", "parameters": parameters}])
    assert "faulty" in str(caught.value)
    assert words in str(caught.value)


def test_no_reference_is_ever_fetched():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/schema.json"
        with pytest.raises(SchemaError, match="none is ever fetched"):
            Toolbox([define("f", x={"$ref": url})])
        assert judge(INTEGER, '"1"', **{"$schema": url}).args == {"x": 1}
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_mistakes_in_the_list_of_tools():
    with pytest.raises(SchemaError, match="two tools are named 'purge'"):
        Toolbox([*TOOLS, TOOLS[-1]])
    with pytest.raises(UsageError, match="list of tools"):
        Toolbox(TOOLS[0])
    with pytest.raises(SchemaError, match="server runs itself"):
        Toolbox([{"type": "web_search_20250305", "name": "web_search"}])
    with pytest.raises(UsageError, match="unknown dialect 'hermez'"):
        Toolbox(TOOLS, dialects=["hermez"])


def random_schema(random, depth=2):
    inner = (lambda: random_schema(random, depth - 1)) if depth else lambda: random.choice([INTEGER, STRING, {}])
    return random.choice([
        lambda: {"type": random.choice(["string", "integer", "number", "boolean", ["integer", "null"]])},
        lambda: {"enum": random.sample([0, 1, 3, 3.5, True, False, None, "a", [], 2**64 + 1], 4)},
        lambda: {"const": random.choice([0, False, 3, 2**64])},
        lambda: {random.choice(["minimum", "exclusiveMaximum", "multipleOf"]): random.choice([0.5, 3, 2.0**64])},
        lambda: {random.choice(["minLength", "maxLength", "maxItems", "minProperties"]): random.randrange(4)},
        lambda: {"pattern": random.choice(["^\\w+$", "^\\W+$", "a$"])},
        lambda: {"type": "string", "format": "email"},
        lambda: {"items": inner(), "uniqueItems": random.random() < 0.5},
        lambda: {"properties": {key: inner() for key in generate.KEYS[:4]}, "additionalProperties": inner()},
        lambda: {random.choice(["anyOf", "oneOf", "allOf"]): [inner(), inner()]},
        lambda: {"not": inner()},
        lambda: {"if": inner(), "then": inner(), "else": random.choice([False, inner()])},
        lambda: {"prefixItems": [inner()], "items": inner(), "contains": inner()},
        lambda: {"properties": {key: inner() for key in generate.KEYS}, "required": random.sample(generate.KEYS, 1)},
        lambda: {"propertyNames": inner(), "properties": {"n": inner()}, "unevaluatedProperties": inner()},
        lambda: {"type": ["integer", "object"], "$ref": "#/$defs/shared", "properties": {"path": inner()}},
        lambda: {"$ref": "#/$defs/shared"},
    ])()  # fmt: skip


def test_outcomes_agree_with_and_without_the_fast_validator(monkeypatch):
    random, accepted = Random(1), 0
    for _ in range(200 * generate.SCALE):
        parameters = {"properties": {"x": random_schema(random)}, "$defs": {"shared": {"type": ["integer", "array"]}}}
        boxes = []
        for fast in (True, False):
            use_fast(monkeypatch, fast)
            boxes.append(Toolbox([Tool("f", "", parameters)]))
        for _ in range(25):
            message = assistant(native("f", json.dumps({"x": generate.value(random)})))
            quick, plain = (box.parse(message) for box in boxes)
            assert (essence(quick), quick.invalid_calls) == (essence(plain), plain.invalid_calls), parameters
            accepted += len(quick.calls)
    assert accepted > 500


def facts_of(error):
    inner = [facts_of(it) for it in error.context]
    return error.validator, error.validator_value, error.instance, error.schema, error.path, error.schema_path, inner


def test_our_walk_gives_the_errors_that_jsonschemas_gives():
    random, found = Random(2), 0
    for _ in range(200 * generate.SCALE):
        schema = {"allOf": [{}], **random_schema(random), "$defs": {"shared": {"type": ["integer", "array"]}}}
        ours, theirs = validate.Validator(schema), validate.Validator(schema | {"$id": "urn:scoped"})
        for value in (generate.value(random) for _ in range(20)):
            walked, descended = (str(list(map(facts_of, it.errors(value)))) for it in (ours, theirs))
            assert walked == descended.replace(", '$id': 'urn:scoped'", ""), (schema, value)
            found += walked != "[]"
    assert found > 1000


@pytest.mark.parametrize("error", [TimeoutError, KeyboardInterrupt])
def test_an_exception_in_a_pattern_is_never_taken_for_no_match(monkeypatch, error):
    def interrupted(*given, **options):
        raise error

    monkeypatch.setattr(keywords, "matches", interrupted)
    validator = validate.Validator({"not": {"pattern": "a"}})
    with pytest.raises(error):
        validator.accepts("a")


def test_a_schema_under_an_unknown_key_keeps_our_rules():
    root = {"parts": {"n": INTEGER, "word": {"pattern": "^a$"}}}
    assert judge({"$ref": "#/parts/n"}, "5.0", **root).repairs[0].code == "whole_float"
    assert judge({"$ref": "#/parts/word"}, '"a\\n"', **root).reason == "schema"


def test_a_parameter_that_takes_no_value_is_named():
    assert "x: expected no value here" in judge(False, "1").error


def test_a_value_is_refused_even_if_the_fast_validator_names_the_wrong_place(monkeypatch):
    monkeypatch.setattr(fast_validator.FastValidator, "places_in", lambda *_: {0: {}, "x": {"a": {}}})
    assert "x.0: expected a string" in judge({"properties": {"0": STRING, "a": {}}}, '{"0": []}').error


def test_a_union_by_format_under_a_not_has_one_outcome():
    assert judge({"not": {"oneOf": [{"format": "email"}, STRING]}}, '"a"').reason == "schema"
