"""`loads` finds the answer, and never picks one. The answers are generated, in several scripts."""

import json
from random import Random

import pytest

from toolcall_raw import RepairError, loads

from ..support import generate
from ..support.common import exact
from ..support.sentences import SCRIPTS, sentence, words

ROW = {"type": "object", "properties": {"item": {"type": "string"}, "n": {"type": "integer"}}, "required": ["item"]}
ASIDES = ["[1]", "[2, 3]", "[the docs](x)", "{name}", "{{name}}", "[1-3]", "[0, 1)", "{}", "[]", "}", "]", ":)", "x[0]"]
REFUSED = object()


def read(text, into=None):
    try:
        return loads(text, into)
    except RepairError:
        return REFUSED


def placed(random, script, written):
    start, end = words(random, script), random.choice(script.ends)
    return random.choice(
        [
            f"{start}:\n```json\n{written}\n```",
            f"{start}\n```\n{written}\n```",
            f"{start}:\n{written}",
            f"{start}{script.space}{written}{end}",
            f"{start}, {written}{script.space}{sentence(random, script)}",
            f"{start} **{written}**",
            f"{start} `{written}`{end}",
            f"({start}: {written})",
            f"- {written}",
        ]
    )


def row(random):
    return {"item": random.choice(["tea", "果酱", "it's", "a [b]"]), "n": random.choice([1, 2, 30, "some", None])}


SHAPES = {
    "rows": (row, ROW),
    "lists of rows": (lambda random: [row(random)], {"type": "array", "items": ROW}),
    "lists of numbers": (lambda random: random.sample(range(9), random.randint(1, 5)), {"type": "array"}),
    "lists of words": (lambda random: random.sample(["a", "b", "c"], 2), {"type": "array"}),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_no_value_is_given_while_another_of_its_shape_stands_in_the_answer(shape):
    (make, schema), random = SHAPES[shape], Random(shape)
    for script in [*SCRIPTS.values()] * 40 * generate.SCALE:
        first, second = make(random), make(random)
        written = [random.choice([json.dumps, repr])(it) for it in (first, second)]
        if random.random() < 0.2:  # A value that is broken counts too.
            written[1] = written[1][:-1] + ", oops" + written[1][-1]
        text = "\n".join(placed(random, script, it) for it in random.sample(written, 2))
        if first != second:
            assert read(text) is read(text, schema) is REFUSED, text


def test_one_value_is_the_answer_whatever_prose_is_around_it():
    random = Random(1)
    for script in [*SCRIPTS.values()] * 100 * generate.SCALE:
        value = random.choice([row(random), [row(random)], generate.arguments(random)])
        before, after = (f"{words(random, script)} {random.choice(ASIDES)} {sentence(random, script)}" for _ in "ab")
        text = f"{before}\n{placed(random, script, json.dumps(value, ensure_ascii=False))}\n{after}"
        assert read(text) is not REFUSED, text
        assert exact(read(text)) == exact(value), text


def test_prose_alone_has_no_value():
    random = Random(2)
    for script in [*SCRIPTS.values()] * 30 * generate.SCALE:
        text = f"{words(random, script)} {random.choice(ASIDES)} {sentence(random, script)}"
        assert read(text) is REFUSED, text


def test_no_part_of_a_value_is_taken_for_the_answer():
    """Its start or its end is lost."""
    random = Random(3)
    for _ in range(60 * generate.SCALE):
        text = json.dumps({"rows": [row(random), row(random)], "total": row(random), "tags": ["a", "b"]})
        for cut in range(1, len(text) - 1):
            assert read(text[:cut]) is read(f"Here: {text[:cut]}") is REFUSED, text[:cut]
        for cut in range(1, text.rindex("tags")):
            assert read(text[cut:]) is REFUSED, text[cut:]
