"""Fuzz one part with atheris: python -m tests.fuzz scanner|repair|stream|reader FOLDER [-max_total_time=600 …]

FOLDER keeps the corpus between runs. A failing input is written to a crash-… file; make it a test in test_fuzz.py.
"""

import importlib
import json
import pkgutil
import sys
from pathlib import Path
from random import Random

import atheris

with atheris.instrument_imports(include=["toolcall_raw"]):
    for module in pkgutil.walk_packages([str(Path(__file__).parents[2] / "toolcall_raw")], "toolcall_raw."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)  # The package loads most of itself on first use, too late for this.
    from toolcall_raw.scan import dialects, starts

    from .seeds import SEEDS
    from .targets import TARGETS

name, folder, *flags = sys.argv[1:]
TOKENS = [
    *sorted(starts.grammar_for(frozenset(dialects.DIALECTS)).stops),
    *(tag for pair in dialects.REASONING.items() for tag in pair),
    *("<x_call>", "</x_call>", "<purge>", "</purge>", "<reasoning>", "<tools>", "Tool: purge\n", "\n> ", " and so on"),
    *("\nUser: ", "\nAssistant: ", "?", ". ", "。", "- ", " | ", "[1]", "{}", " purge with "),
    *("`", "```", "```json\n", "\n", '"', "'", "\\", "\\ud83d", "Thought:", "purge(", "True", "5.0", "1e999", "，"),
]
ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    float("nan"),
    "",
    " ",
    "\ud83d",
    "\x1b[31m",
    [],
    {},
    [None],
    [{}],
    [[]],
    {"a": {}},
]


def json_lines(data):
    """Each line's number, prefix and value. Flipping bytes would rarely get past the JSON decoder."""
    for number, line in enumerate(data.splitlines()):
        prefix = b"data: " * line.startswith(b"data: ")
        try:
            yield number, prefix, [json.loads(line.removeprefix(prefix))]
        except (ValueError, RecursionError):
            continue


def places(holder):
    for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], (dict, list)):
            yield from places(holder[key])


MEMBERS = [(key, it[key]) for seed in SEEDS[name] for *_, value in json_lines(seed) for it, key in places(value)]


def change_a_value(data, random):
    lines, found = data.splitlines(), list(json_lines(data))
    if not found:
        return data
    number, prefix, root = random.choice(found)
    holder, key = random.choice(list(places(root)))
    other_key, other = random.choice(MEMBERS)
    kind = random.randrange(5)
    if kind < 2:
        holder[key] = other if kind else random.choice(ODD_VALUES)
    elif kind == 2:
        del holder[key]
    elif isinstance(holder, dict):
        holder[str(other_key)] = other
    else:
        holder.insert(random.randrange(len(holder)), holder[key] if kind == 3 else other)
    lines[number : number + 1] = [prefix + json.dumps(value).encode() for value in root]
    return b"\n".join(lines) + b"\n"


def mutate(data, max_size, seed):
    random = Random(seed)
    if random.random() < 0.3 or not data:
        return atheris.Mutate(data, max_size)
    if name in ("stream", "reader"):
        return (data[:1] + change_a_value(data[1:], random))[:max_size]
    cut = random.randint(1, len(data))
    return (data[:cut] + random.choice(TOKENS).encode() + data[cut + random.choice([0, 0, 1, 9]) :])[:max_size]


Path(folder).mkdir(exist_ok=True)
for index, each in enumerate(SEEDS[name]):
    Path(folder, f"seed-{index}").write_bytes(b"\0" + each)
atheris.Setup(
    [sys.argv[0], folder, "-timeout=20", "-len_control=0", *flags],
    lambda data: TARGETS[name](data[0], data[1:]) if data else None,
    custom_mutator=mutate,
)
atheris.Fuzz()
