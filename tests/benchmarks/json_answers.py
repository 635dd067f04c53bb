"""`loads` beside json-repair, on fresh damage and fresh cuts: python -m tests.benchmarks.json_answers [SEED]

Without a seed it draws one, and prints it. Half of the documents hold plain records, and half strings that are heavy
in quotes, brackets and backslashes.
"""

import collections
import json
import sys
from random import Random, randrange

import json_repair

from toolcall_raw import RepairError, loads

from ..repair.test_repair_properties import ALWAYS_RECOVERED, MAY_BE_REFUSED, write
from ..support import generate
from ..support.common import exact

DAMAGES = ALWAYS_RECOVERED | MAY_BE_REFUSED
EACH = 400
WORDS = [
    "the",
    "order",
    "was",
    "sent",
    "to",
    "Oslo",
    "on",
    "Monday",
    "and",
    "it's",
    "late",
    "12",
    "items",
    "北京",
    "a,",
]


def record(random):
    def words(most):
        return " ".join(random.choices(WORDS, k=random.randint(1, most)))

    note = words(12) + random.choice(["", "", f"\n{words(5)}", f' "{words(2)}" {words(2)}', " in C:\\data\\in"])
    lines = [{"sku": random.randrange(9999), "price": random.randrange(9999) / 100} for _ in range(random.randrange(3))]
    return {
        "id": random.randrange(10**6),
        "name": words(3),
        "paid": random.random() < 0.5,
        "note": note,
        "lines": lines,
    }


def documents(random):
    for number in range(EACH):
        yield record(random) if number % 2 else generate.arguments(random)


def ours(text):
    try:
        return exact(loads(text))
    except RepairError:
        return None


def theirs(text):
    """It gives an empty string where it finds no JSON."""
    try:
        return None if (value := json_repair.loads(text)) == "" else exact(value)
    except (ValueError, RecursionError):
        return None


def is_json(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def inputs(random):
    """The group, the kind of damage, the text, and the value that was meant. A cut text has none."""
    for name, damage in DAMAGES.items():
        for value in documents(random):
            if (text := damage(value, random)) != write(value):
                yield "damaged, but still valid JSON" if is_json(text) else "damaged", name, text, exact(value)
    for _ in range(5):
        for value in documents(random):
            name = random.choice(["none", "trailing_comma", "single_quotes", "bare_key", "raw_newline", "fence"])
            text = DAMAGES[name](value, random) if name in DAMAGES else write(value)
            yield "cut", name, text[: random.randrange(1, text.rindex("}"))], "cut"


def accuracy(random):
    counts = collections.defaultdict(collections.Counter)
    for group, name, text, meant in inputs(random):
        for reader in (ours, theirs):
            got = reader(text)
            outcome = "refused" if got is None else "right" if got == meant else "silently wrong"
            counts[group, reader.__name__][outcome] += 1
            if reader is ours and outcome == "silently wrong":
                print(f"{group} ({name}): {text!r:.200}")
    for (group, reader), count in sorted(counts.items()):
        print(f"{group}, {reader}:", ", ".join(f"{count[it]:,} {it}" for it in ("right", "refused", "silently wrong")))


if __name__ == "__main__":
    seed = int(sys.argv[1]) if sys.argv[1:] else randrange(10**6)
    print("seed", seed)
    accuracy(Random(seed))
