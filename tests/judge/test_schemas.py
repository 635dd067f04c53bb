"""Schemas as people write them: JavaScript's patterns, recursive unions, and every kind of reference."""

import functools
import json

import pytest

from toolcall_raw import Toolbox
from toolcall_raw.judge import keywords

from ..support.common import assistant, define, native, reasons_of


def read(schema, value, **root):
    definition = define("f", a=schema)
    definition["function"]["parameters"] |= root
    return Toolbox([definition]).parse(assistant(native("f", json.dumps({"a": value}))))


@pytest.mark.parametrize(
    ("pattern", "fits", "misfits"),
    [
        (r"^\p{L}+$", "Zoë", "4"),
        (r"^\d+$", "42", "৪২"),
        (r"^[\w-]+$", "a-b", "é"),
        (r"^[^\W]\D$", "a৪", "é৪"),
        (r"^a$", "a", "a\n"),
        (r"^\$[.$]\u{1F600}\cC$", "$.😀\x03", "$a😀\x03"),
        (r"^(?<one>.)\k<one>$", "aa", "ab"),
    ],
)
def test_a_pattern_means_what_it_does_in_javascript(pattern, fits, misfits):
    assert [reasons_of(read({"pattern": pattern}, it)) for it in (fits, misfits)] == [[], ["schema"]]
    keyed = {"patternProperties": {pattern: {}}, "additionalProperties": False}
    assert [reasons_of(read(keyed, {it: 1})) for it in (fits, misfits)] == [[], ["schema"]]


def test_a_pattern_that_backtracks_is_given_up(monkeypatch):
    monkeypatch.setattr(keywords, "_SECONDS", 0.01)
    assert reasons_of(read({"pattern": r"^(a|a|aa)*\1$"}, "a" * 80 + "!")) == ["too_large"]


@pytest.mark.parametrize("leaf", [1, "1", "one"])
@pytest.mark.parametrize("tagged", [True, False])
def test_a_recursive_union_enters_each_value_a_few_times(monkeypatch, tagged, leaf):
    def branch(op):
        members = {"args": {"items": {"$ref": "#/$defs/expr"}}, "op": {"const": op} if tagged else {"pattern": op}}
        return {"properties": members, "required": ["op", "args"]}

    branches = [*map(branch, ("and", "or", "not")), {"properties": {"n": {"type": "integer"}}, "required": ["n"]}]
    visits, real = [], keywords._branch_errors
    monkeypatch.setattr(keywords, "_branch_errors", lambda *given: visits.append(1) or real(*given))
    value = functools.reduce(lambda inner, _: {"op": "not", "args": [inner]}, range(20), {"n": leaf})
    turn = read({"$ref": "#/$defs/expr"}, value, **{"$defs": {"expr": {"anyOf": branches}}})
    assert bool(turn.calls) == (leaf == 1 or (tagged and leaf == "1"))
    assert 20 < len(visits) < 10_000


def test_unevaluated_properties():
    schema = {
        "patternProperties": {r"^\p{Lu}": {}},
        "anyOf": [{"properties": {"b": {}}}],
        "unevaluatedProperties": False,
    }
    assert read(schema, {"É": 1, "b": 2}).calls
    assert "a.c: no such parameter" in read(schema, {"c": 1}).invalid_calls[0].error


@pytest.mark.parametrize("ref", ["#place", "#/$defs/a%20place"])
def test_parameters_behind_any_reference_are_declared(ref):
    place = {"$anchor": "place", "properties": {"city": {"type": "string"}}}
    box = Toolbox([{"name": "f", "parameters": {"properties": {"n": {}}, "$ref": ref, "$defs": {"a place": place}}}])
    assert [reasons_of(box.parse(assistant(native("f", it)))) for it in ('{"city": "a"}', '{"x": 1}')] == [
        [],
        ["schema"],
    ]
