"""Seeded values that are heavy in what repair libraries get wrong."""

import os

# PROPERTY_SCALE=50 python -m pytest runs the property tests on fifty times as many inputs.
SCALE = int(os.environ.get("PROPERTY_SCALE", "1"))

SNIPPETS = [
    "", " ", "a", "Paris", "it's", "北京，你好：“引号”", "😀 👨‍👩‍👧", "line\n", "\n\tindented\n", "  padded  ",
    "C:\\Users\\new\\table.txt", "\\\\server\\share", "\\d+\\.\\d*\\s", "a\\", 'say "hi"', '"', "'", "`code`", "```",
    'print("a", "b")', 'x = {"k": [1, 2]}', "}", "]}", "{", ",}", '", "', '": "', "// not a comment", "# nor this",
    "/* or this */", "http://example.com/a?b=1&c=2", "true", "null", "007", "1.10", "[1, 2]", "&lt;b&gt;", "\\u0041",
    "$\\frac{a}{b}$", "\x00\x1b[31m", "\u2028", "rm -rf /tmp/build",
]  # fmt: skip
KEYS = ["path", "content", "query", "n", "_id", "from", "items", "city_name", "k2"]


def text(random):
    return "".join(random.choices(SNIPPETS, k=random.randint(1, 3)))


def value(random, depth=2):
    kind = random.randrange(10 if depth else 7)
    if kind < 4:
        return text(random)
    if kind < 7:
        return random.choice([0, -1, 25, 2**64 + 1, 0.5, -1.25e-7, 3.0, True, False, None])
    if kind < 9:
        return [value(random, depth - 1) for _ in range(random.randrange(4))]
    return arguments(random, depth - 1, fewest=0)


def arguments(random, depth=2, fewest=1):
    return {key: value(random, depth) for key in random.sample(KEYS, random.randint(fewest, 4))}
