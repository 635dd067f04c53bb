"""Damaged JSON is read exactly or refused, never wrongly."""

import json
import re
from random import Random

import pytest

from toolcall_raw import RepairError, repair_json

from ..support import generate
from ..support.common import exact


def write(value, string=None, key=None, comma=", ", colon=": ", trailing="", scalar=json.dumps):
    string = string or (lambda text: json.dumps(text, ensure_ascii=False))

    def inner(item):
        if isinstance(item, dict):
            members = [(key or string)(name) + colon + inner(each) for name, each in item.items()]
            return "{" + comma.join(members) + trailing * bool(item) + "}"
        if isinstance(item, list):
            return "[" + comma.join(map(inner, item)) + trailing * bool(item) + "]"
        return string(item) if isinstance(item, str) else scalar(item)

    return inner(value)


def unescaping(*characters):
    """Writes strings as JSON does, but leaves these characters raw."""
    return lambda text: (
        '"' + "".join(c if c in characters else json.dumps(c, ensure_ascii=False)[1:-1] for c in text) + '"'
    )


def lose_a_quote(value, random):
    marked = write(value, string=lambda text: "\x01" + json.dumps(text)[1:-1] + "\x01")
    lost = random.choice([match.start() for match in re.finditer("\x01", marked)])
    return (marked[:lost] + marked[lost + 1 :]).replace("\x01", '"')


ALWAYS_RECOVERED = {
    "trailing_comma": lambda v, r: write(v, trailing=","),
    "single_quotes": lambda v, r: repr(v),
    "python_literal": lambda v, r: write(v, scalar=repr),
    "bare_key": lambda v, r: write(v, key=str),
    "comment": lambda v, r: write(v, comma=r.choice([", // it's next\n", ", /* } */ ", ", # note\n"])),
    "raw_newline": lambda v, r: write(v, string=unescaping("\n", "\t")),
    "full_width": lambda v, r: write(v, comma="，", colon="："),
    "fence": lambda v, r: f"```json\n{write(v)}\n```",
    "stray_bracket": lambda v, r: write(v) + r.choice(["}", "]", "}}"]),
    "leaked_token": lambda v, r: write(v) + r.choice(["<|call|>", "</tool_call>", "\n<|im_end|>"]),
    "double_encoded": lambda v, r: json.dumps(write(v)),
    "repeated_object": lambda v, r: r.choice(["{}", write(v)]) + write(v),
    "several": lambda v, r: f"```\n{write(v, key=str, trailing=',', scalar=repr, string=unescaping(chr(10)))}\n```",
}
MAY_BE_REFUSED = {
    "trailing_text": lambda v, r: write(v) + "\n\nThat should do it.",
    "missing_comma": lambda v, r: write(v, comma=r.choice([" ", "\n"])),
    "inner_quotes": lambda v, r: write(v, string=unescaping('"')),
    "undoubled_backslashes": lambda v, r: write(v, string=unescaping("\\")),
    "lost_quote": lose_a_quote,
}


def outcome(text):
    try:
        return exact(repair_json(text).value)
    except RepairError as error:
        assert 0 <= error.position <= len(text)
        return None


def values(seed, count=400):
    random = Random(seed)
    return ((generate.arguments(random), random) for _ in range(count * generate.SCALE))


@pytest.mark.parametrize("damage", ALWAYS_RECOVERED)
def test_damage_with_one_reading_is_recovered_exactly(damage):
    for value, random in values(damage):
        text = ALWAYS_RECOVERED[damage](value, random)
        assert outcome(text) == exact(value), text


def reads_as_other_json(text):
    """Damage can make other well-formed JSON, as of "C:\\temp" or ["a", "b"], and no syntax check sees that."""
    try:
        json.loads(text, strict=False)
    except ValueError:
        return False
    return True


@pytest.mark.parametrize("damage", MAY_BE_REFUSED)
def test_other_damage_is_exact_or_refused(damage):
    recovered = 0
    for value, random in values(damage, 1500):
        text = MAY_BE_REFUSED[damage](value, random)
        if not reads_as_other_json(text):
            assert outcome(text) in (exact(value), None), text
            recovered += outcome(text) is not None
    assert recovered or damage == "lost_quote"


def test_valid_json_is_untouched_and_every_proper_prefix_is_refused():
    for value, random in values("prefixes", 150):
        text = json.dumps(value, ensure_ascii=random.random() < 0.5, indent=random.choice([None, 2]))
        assert (exact(repair_json(text).value), repair_json(text).repairs) == (exact(value), ())
        for end in range(len(text)):
            with pytest.raises(RepairError) as caught:
                repair_json(text[:end])
            assert caught.value.reason == "truncated", text[:end]


@pytest.mark.parametrize("damage", ["trailing_comma", "single_quotes", "bare_key", "comment", "full_width"])
def test_damaged_json_that_is_also_cut_off_is_refused(damage):
    for value, random in values(damage, 30):
        text = ALWAYS_RECOVERED[damage](value, random)
        assert not any(outcome(text[:end]) for end in range(len(text))), text
