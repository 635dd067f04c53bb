"""Answers with one reading that `loads` must give, errors that must be true, and neighbours that stay refused.

The kinds were found with BAML's parser tests. The inputs are invented.
"""

import pytest

from toolcall_raw import RepairError, loads


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def list_of(schema):
    return {"type": "array", "items": schema}


TEXT, NUMBER = {"type": "string"}, {"type": "number"}
MOOD = {"type": "string", "enum": ["calm", "tense", "not sure", "tier-2"]}
SEATS = record(seats={"type": "integer"})


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("calm", "calm"),
        ("tense\n", "tense"),
        ("not sure", "not sure"),
        ("tier-2", "tier-2"),
        ("<think>No one shouts.</think>\ncalm", "calm"),
    ],
)
def test_an_answer_that_is_exactly_one_of_the_allowed_values(text, value):
    assert loads(text, MOOD) == value


def test_an_allowed_value_that_is_also_a_python_word():
    assert loads("None", {"type": "string", "enum": ["None", "Mild", "Severe"]}) == "None"


@pytest.mark.parametrize(
    "lead",
    [
        "]\n",
        "Ratings lie in (0, 5]. Here is the booking:\n",
        "Your draft had one } too many. Here is the booking:\n",
        "I left {{guest}} as it is. Here is the booking:\n",
    ],
)
def test_a_bracket_in_the_prose_before_the_only_value(lead):
    assert loads(lead + '{"seats": 4}', SEATS) == {"seats": 4}


def test_one_object_a_line_in_a_closed_fence_where_a_list_is_wanted():
    """With no fence, nothing shows that the list has ended."""
    assert loads('```json\n{"seats": 2}\n{"seats": 6}\n```', list_of(SEATS)) == [{"seats": 2}, {"seats": 6}]


def refusal(text, schema=None):
    with pytest.raises(RepairError) as caught:
        loads(text, schema)
    return caught.value


def test_a_word_in_a_closed_fence_is_not_called_cut_off():
    """The cure for `truncated` is to raise `max_tokens`, which cannot help here."""
    assert refusal("```\nunavailable\n```", SEATS).reason != "truncated"


def test_an_error_about_an_answer_does_not_speak_of_arguments():
    assert "arguments" not in refusal('"four"', SEATS).message


def test_an_error_names_no_bracket_or_quote_that_is_not_there():
    assert "closing bracket" not in refusal("3/4", NUMBER).message


@pytest.mark.parametrize(
    ("text", "schema"),
    [
        ("calm", {"enum": ["calm", "calmer"]}),  # It may be cut off.
        ("calm or tense", MOOD),
        ("It is not calm", MOOD),
        ('{"mood": other}', record(mood=MOOD)),
        ('{"line": previous_line}', record(line=TEXT)),  # It may be a variable.
        ("1,450", NUMBER),  # The comma may be a decimal mark.
        ('{"seats": 2}\n{"seats": 6}', SEATS),
        ('{"seats": 2}\n{"seats": 6}\n{"sea', list_of(SEATS)),
        ('"rooms": [1]}, {"seats": 4}', SEATS),  # It is the end of something larger.
        ('{"line": `echo ${HOME}`}', record(line=TEXT)),
    ],
)
def test_guard_stays_refused(text, schema):
    refusal(text, schema)


@pytest.mark.parametrize("label", ["true", "null", "1.10", "True"])
def test_a_label_that_is_also_json(label):
    assert loads(label, {"enum": [label, None]}) == label


@pytest.mark.parametrize(
    ("lines", "value"),
    [
        ('{"seats": 2}\n\n{"seats": 2}', [{"seats": 2}] * 2),
        ('{"seats": 2}', [{"seats": 2}]),
        ("1\n2", [1, 2]),
        ("[1]\n[2]", [[1], [2]]),
        ("[1]", [1]),
    ],
)
def test_each_line_of_a_fence_is_an_item(lines, value):
    assert loads(f"The rows:\n```\n{lines}\n```", {"type": "array"}) == value


@pytest.mark.parametrize(
    "text", ['```\n{"a": 1}\n{"a": 2}\n', '```\n{"a": 1} or\n{"a": 2}\n```', '```\n{"a": 1}\n{"a": 2}\n```\n{"a": 3}']
)
def test_lines_that_may_not_be_all_of_the_items(text):
    assert refusal(text, {"type": "array"}).reason == "ambiguous"


@pytest.mark.parametrize("aside", ["[it's fine]", "[Smith, 2020]", 'd["x"]', '"{" ', "one { too many."])
def test_more_brackets_of_the_prose(aside):
    assert loads(f'See {aside} Here: {{"a": [1_000]}}') == {"a": [1000]}
