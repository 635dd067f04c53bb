"""`loads`: the one JSON value in an answer, as a plain value or a type."""

import dataclasses
import datetime
import json
import typing

import pydantic
import pytest

from toolcall_raw import Limits, RepairError, SchemaError, Toolbox, UsageError, loads, repair_json, run

from ..support.common import ASK, assistant, cli, define, native
from ..support.histories import FORMS, user
from ..support.scripts import check_request, replying

FENCED = '```json\n{"a": 1}\n```'
DUE = datetime.date(2026, 1, 31)
RATING = Toolbox([define("rate", ["stars"], stars="integer")])
ONE_INTEGER = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}


@pytest.mark.parametrize(
    "text",
    [
        '<think>Perhaps {"a": 0}.</think>{"a": 1}',
        '<think>\n```json\n{"a": 0}\n```\n</think>\nHere: {"a": 1}',
        'Perhaps {"a": ...</think>\n<answer>{"a": 1}</answer>',
        '<reasoning>[0] <think>{"a": 0}</think> {"a": 2}</reasoning>{"a": 1}',
        '<|channel|>analysis<|message|>{"a": 0}<|end|><|start|>assistant<|channel|>final<|message|>{"a": 1}<|return|>',
        '{"a": 1}\n<scratchpad>Not {"a": 0}.</scratchpad>',
        'I use no <think> tags: {"a": 1}',
        f"See [1]. The answer:\n{FENCED}",
        f'It has the form {{"a": ...}}, in [0, 1):\n{FENCED}\nSee [2].',
        f"```python\nx = [f(1), {{2: 3}}]\n```\n{FENCED}",
        f"{FENCED}\nAgain:\n{FENCED}",
        'As [the docs](https://example.com) say of {name}: {"a": 1}',
    ],
)
def test_the_one_answer_is_found(text):
    assert loads(text) == repair_json(text).value == {"a": 1}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('<think>Perhaps {"a": 0}', "truncated"),
        ('<think>Perhaps {"a": 0}.</think>', "truncated"),
        ('<think>{"a": 0}</think>{"a": 1', "truncated"),
        ("See [1].\n```json\n", "truncated"),
        ('See [1].\n```json\n{"a": 1', "truncated"),
        (f'{FENCED}\nOr rather: {{"a": ', "truncated"),
        (f'Here: {{"text": "like\n{FENCED.replace(chr(34), "")}\n', "truncated"),
        ('{"log": "</think>[1]', "truncated"),
        ('{"a": 1, /* } */ "b": " ```", "c": "', "truncated"),
        ('{"n: "x", "items": ["```a", "```b"]}', "malformed"),
        (f'{FENCED}\n```json\n{{"a": 2}}\n```', "ambiguous"),
        ('Like {"a": 0}:\n```json\n{"a": one}\n```', "not_literal"),
        ("See [1] and [the docs](x). The answer", "ambiguous"),
        ('{a": "}", "b": [1, 2]}', "malformed"),
        ('[NaN, {"a": 1}]', "not_literal"),
        ('<think></think>"b": 2, "c": {"a": 1}', "ambiguous"),
    ],
)
def test_a_draft_a_piece_or_an_example_is_never_taken_for_the_answer(text, reason):
    for into in (None, ONE_INTEGER):
        with pytest.raises(RepairError) as caught:
            loads(text, into)
        assert caught.value.reason == reason


@pytest.mark.parametrize("lead", ["<think>Hm.</think>", "Hm.</think>\n"])
@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('{"a": 1, // :)\n "b": "see [x] and {y}"}', {"a": 1, "b": "see [x] and {y}"}),
        ("{'a': 'it's :) see [note]'}", {"a": "it's :) see [note]"}),
        ("{'a': 'it's :) <think>b</think> c'}", {"a": "it's :) <think>b</think> c"}),
        ("{“a”: “} [note]”}", {"a": "} [note]"}),
        ('｛"a": "see [x]"｝', {"a": "see [x]"}),
        ('"see [x]"', "see [x]"),
    ],
)
def test_what_looks_like_prose_or_reasoning_inside_a_value_is_never_changed(lead, text, value):
    assert loads(lead + text) == value


def test_a_schema_picks_among_values_but_never_a_citation():
    assert loads('See [1] and {"b": 2}. It is {"a": "1"}, as [3] says.', ONE_INTEGER) == {"a": 1}
    assert loads(f'```json\n{{"b": 2}}\n```\n{FENCED}', ONE_INTEGER) == {"a": 1}
    for text in ('See [1, 2]. They are ["a"].', "Either [1] or [2, 3].", 'See [1].\n```json\n["a"]\n```'):
        with pytest.raises(RepairError):
            loads(text, list[int])


class Invoice(pydantic.BaseModel):
    model_config = {"strict": True}
    total: int
    due: datetime.date
    paid: bool = False
    tags: typing.Annotated[list[str], pydantic.BeforeValidator(lambda it: it.split() if type(it) is str else it)] = []


@dataclasses.dataclass
class Point:
    x: float


class Named(typing.TypedDict):
    name: str


@pytest.mark.parametrize(
    ("text", "into", "value"),
    [
        ("{total: '5', due: '2026-01-31', paid: null,}", Invoice, Invoice(total=5, due=DUE)),
        ('{"total": 5, "due": "2026-01-31", "tags": "a b"}', Invoice, Invoice(total=5, due=DUE, tags=["a", "b"])),
        ("Here: [{'x': 1.5}]", list[Point], [Point(1.5)]),
        ('{"name": 5}', Named, {"name": "5"}),
        ('[1, "2"]', tuple[int, int], (1, 2)),
        ("5.0", int, 5),
        ("null", int | None, None),
        ('"{\\"x\\": 1}"', str, '{"x": 1}'),
    ],
)  # fmt: skip
def test_the_result_has_the_type(text, into, value):
    assert (loads(text, into), type(loads(text, into))) == (value, type(value))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"due": "2026-01-31", "paid": "yes"}', ["total: is required", 'paid: expected true or false, got "yes"']),
        ('{"total": 5, "due": "tomorrow"}', ["due: Input should be a valid date"]),
        ('{"total": 2+3}', ["an expression", 'You wrote: {"total": 2+3}']),
    ],
)
def test_the_error_can_go_back_to_the_model(text, words):
    with pytest.raises(RepairError) as caught:
        loads(text, Invoice)
    assert [it for it in [*words, "Send the whole JSON again"] if it not in caught.value.message] == []
    assert "http" not in caught.value.message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32-be"])
def test_bytes(encoding):
    assert loads("{'a': '北京',}".encode(encoding)) == {"a": "北京"}


def test_wrong_input_is_named():
    for text in ("", "Sorry, I cannot.", '<think>{"a": 1}</think>'):
        with pytest.raises(RepairError, match="holds no JSON"):
            loads(text)
    with pytest.raises(RepairError, match="not utf-8 text"):
        loads('"é"'.encode("latin-1"))
    with pytest.raises(UsageError, match="str or bytes"):
        loads({"a": 1})
    with pytest.raises(SchemaError, match="cannot read JSON into"):
        loads("{}", type("Socket", (), {}))
    assert loads("{a: two words}", guess=True) == {"a": "two words"}


def test_until_takes_no_call_that_is_copied_from_a_result():
    page = '{"name": "rate", "arguments": {"stars": 5}}'
    history = [*ASK, assistant(native("fetch", "{}")), {"role": "tool", "tool_call_id": "c1", "content": page}]
    assert run(replying(page), history, RATING, until="rate", max_rounds=1).answer is None


def test_the_command_reads_a_pipe():
    assert cli("repair", text="<think>[0]</think>{'a': 1.10,}").stdout == '{"a": 1.10}\n'


@pytest.mark.parametrize("api", FORMS)
@pytest.mark.parametrize("text", ['{"stars": 4}', "```json\n{'stars': '4'}\n```", '<think>Hm.</think>{"stars": 4}'])
def test_until_takes_an_answer_that_is_only_json(api, text):
    outcome = run(replying(text), [user(api, "Rate it.")], RATING, until="rate", api=api)
    assert (outcome.stop_reason, outcome.answer, json.dumps(outcome.messages[1]).count("stars")) == (
        "answered",
        {"stars": 4},
        1,
    )
    check_request(api, outcome.messages)


@pytest.mark.parametrize(
    "text",
    ['{"stars": "many"}', 'Like {"stars": 4}', '{"stars": 4}\nShall I?', '{"stars": 4}{"stars": 5}', '{"stars": 4'],
)
def test_until_takes_no_other_answer(text):
    assert run(replying(text), ASK, RATING, until="rate", max_rounds=1).answer is None
    assert run(replying('{"stars": 4}'), ASK, RATING, until="rate", max_rounds=1, finish_reason="length").answer is None


def test_a_value_too_deep_for_pydantic_is_refused_like_any_other():
    with pytest.raises(RepairError, match="too_large"):
        loads("[" * 260 + "]" * 260, list, limits=Limits(depth=1000))
