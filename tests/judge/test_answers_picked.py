"""`loads` gives the value that the answer means, or `RepairError`; never another value, and no needless refusal."""

import dataclasses

import pydantic
import pytest

from toolcall_raw import RepairError, loads, repair_json


class Row(pydantic.BaseModel):
    item: str
    count: int


class Filter(pydantic.BaseModel):
    item: str | None = None
    count: int | None = None


class Basket(pydantic.BaseModel):
    rows: list[Row] = []


TEA, JAM = '{"item": "tea", "count": 2}', '{"item": "jam", "count": 5}'
UNFIT = '{"item": "jam", "count": "some"}'
REFUSED = "refused"


def read(text, into=None):
    try:
        return loads(text, into)
    except RepairError:
        return REFUSED


def cases(name, table):
    return pytest.mark.parametrize(name, table.values(), ids=table.keys())


# No other value is returned.


@cases(
    ("text", "into"),
    {
        "labelled": (f"First: {TEA}\nSecond: {UNFIT}", Row),
        "numbered": (f"1. {UNFIT}\n2. {TEA}", Row),
        "a missing field": (f'Monday: {TEA}\nTuesday: {{"item": "jam"}}', Row),
        "fenced": (f"```json\n{TEA}\n```\n```json\n{UNFIT}\n```", Row),
        "lists": (f"Page one: [{TEA}]\nPage two: [{UNFIT}]", list[Row]),
        "a JSON Schema": (f"First: {TEA}\nSecond: {UNFIT}", Row.model_json_schema()),
    },
)
def test_a_row_is_not_dropped_because_it_is_invalid(text, into):
    """Two values of the same shape are several answers, though only one validates: refused."""
    assert read(text, into) == REFUSED


@cases(
    "text",
    {
        "to null": f'{TEA}\nWait, the note gives no number. It should be {{"item": "tea", "count": null}}',
        "to words": f'I first read {TEA}, which is wrong. Right is {{"item": "tea", "count": "a few"}}',
        "an example first": f'The form is {TEA}. My answer: {{"item": "jam"}}',
    },
)
def test_a_value_that_is_taken_back_is_not_the_answer(text):
    """The later value of the same shape does not fit, so the answer is refused; the earlier one is not used."""
    assert read(text, Row) == REFUSED


@pytest.mark.parametrize("into", [None, Row], ids=["untyped", "typed"])
@cases(
    "text",
    {
        "a correction": f"```json\n{TEA}\n```\nSorry, I misread the note. Corrected: {JAM}",
        "an example first": f"The form is:\n```json\n{TEA}\n```\nAnd for your note:\n{JAM}",
    },
)
def test_a_fenced_value_does_not_beat_a_later_one_of_the_same_shape(text, into):
    assert read(text, into) == REFUSED


@cases(
    ("text", "into"),
    {
        "braces in prose": ("I could send {} here, but the note is unreadable.", Filter),
        "braces beside an unfit value": (f"I did not leave it as {{}} this time: {UNFIT}", Filter),
        "brackets beside an unfit value": (f"An empty list [] would be wrong. Here: [{UNFIT}]", list[Row]),
        "a checkbox": ("- [ ] buy tea", list[str]),
        "a checklist": ("To do:\n- [ ] buy tea\n- [x] buy jam", list[str]),
        "a citation after a full stop": ("The paper gives no figures. [3]", list[int]),
        "two citations": ("The sources [1, 2] give no figures.", list[int]),
        "an unrelated object": (f'For the request {{"id": 3}} I get {UNFIT}', Filter),
    },
)
def test_brackets_of_the_prose_are_not_the_answer(text, into):
    """An empty pair, a checkbox, a citation or an object with none of the fields is no answer: refused."""
    assert read(text, into) == REFUSED


@cases(
    ("text", "into"),
    {
        "result": (f'{{"result": {TEA}}}', Filter),
        "the type's name": (f'{{"Filter": {TEA}}}', Filter),
        "properties": (f'{{"properties": {TEA}}}', Filter),
        "data": (f'{{"data": {{"rows": [{TEA}]}}}}', Basket),
        "a list beside a note": (f'Rows: [{TEA}] and {{"note": "ok"}}', Basket),
        "an item": (f'[{TEA}, {{"result": {JAM}}}]', list[Filter]),
        "a value of a mapping": (f'{{"a": {{"result": {JAM}}}}}', dict[str, Filter]),
        "a dataclass": (f'{{"result": {TEA}}}', dataclasses.make_dataclass("Plain", [("item", str, "")])),
    },
)
def test_a_type_with_no_required_field_does_not_swallow_the_data(text, into):
    """Never an empty object, with all that the model wrote thrown away."""
    assert read(text, into) == REFUSED


# No needless refusal.


@cases(
    "text",
    {
        "a final full stop": f"The answer is {TEA}.",
        "only a full stop": f"{TEA}.\n",
        "Chinese": f"结果是{TEA}。",
        "Japanese": f"答えは{TEA}です。",
        "bold": f"**{TEA}**",
        "a comma before": f"Sure, {TEA}",
        "brackets before": f"(As you asked) {TEA}",
        "a quoted word before": f'"Tea" gives: {TEA}',
        "an emoji before": f"✅ {TEA}",
        "rules around": f"---\n{TEA}\n---",
        "a smiley after": f"{TEA}\nHope it helps :)",
        "a range": f"Lines [1-3] of the note give {TEA}",
        "a date": f"The entry of [2024-01-05] gives {TEA}",
        "low quotes": "{„item“: „tea“, „count“: 2}",
    },
)
def test_the_one_object_in_an_answer_is_read(text):
    """There is one object and one reading of it, so `loads` and `repair_json` give it."""
    assert read(text, Row) == Row(item="tea", count=2)
    assert read(text) == {"item": "tea", "count": 2}
    assert repair_json(text).value == {"item": "tea", "count": 2}


@pytest.mark.parametrize("text", ["No", "No.", "Yes"])
def test_a_word_is_not_called_truncated(text):
    """An answer with no JSON is refused for that; `truncated` would send the user to raise `max_tokens`."""
    with pytest.raises(RepairError) as caught:
        loads(text, Row)
    assert "no JSON" in caught.value.message
    assert caught.value.reason != "truncated"


# Plain answers.


@cases(
    ("text", "into", "value"),
    {
        "empty": ("[]", list[Row], []),
        "empty, fenced": ("Nothing matches.\n```json\n[]\n```", list[Row], []),
        "empty, on its line": ("Nothing matches:\n{}", Filter, Filter()),
        "another shape before": (f'For the request {{"id": 3}} I get {TEA}', Row, Row(item="tea", count=2)),
        "a citation after a fence": (f"```json\n{TEA}\n```\nSee [2].", Row, Row(item="tea", count=2)),
        "an extra key": ('{"item": "tea", "why": "asked for"}', Filter, Filter(item="tea")),
        "numbers": ("The counts are: [1, 2]", list[int], [1, 2]),
    },
)
def test_guard_a_plain_answer_is_still_read(text, into, value):
    """An empty answer that is meant, and the one value of the right shape, are returned."""
    assert read(text, into) == value


@pytest.mark.parametrize("text", ['{"item": "tea"}, "count": 2}', '"count": 2, "row": {"item": "tea"}', '{"item": "te'])
def test_guard_a_piece_of_a_value_is_still_refused(text):
    """What may be the start or the rest of the object is no prose."""
    assert read(text) == REFUSED


def test_an_object_with_none_of_a_schemas_keys_does_not_fit_it():
    assert read(f'For {{"id": 3}} I get {TEA}', Filter.model_json_schema()) == {"item": "tea", "count": 2}


@pytest.mark.parametrize("item", ['<a href="x">t</a>', 'set mode="fast" now'])
def test_an_item_with_a_quoted_attribute_is_read(item):
    assert read(f'["{item}"]') == [item]


def test_long_runs_in_the_prose_are_not_read_again_from_each_character():
    """Where they are, this does not end."""
    blank = "\n \n" * 50_000
    assert read(f"Here{blank}it is: {TEA} Done{blank}now.") == {"item": "tea", "count": 2}
    for unclosed in ("{" + "a" * 1_000_000, "[" + " " * 1_000_000, "{" + '"a": ... ' * 100):
        assert read(f"Here {unclosed}") == REFUSED
