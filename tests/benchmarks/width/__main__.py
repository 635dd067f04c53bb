"""Times every public interface of toolcall_raw beside the fastest peer, or beside a stated floor.

    python -m tests.benchmarks.width [--seed N] [--only WORD ...] [--without-fast] [--profile WORD]

A ratio is our CPU time divided by the other side's, so below 1 we are faster. A *peer* does about the same job. A
*floor* does less, and shows how much room is left. *Growth* is our time on the large input divided by our time on a
tenth of it: 10 is linear, and 100 is quadratic. The sides take turns, each gets its best time, and the garbage
collector is off while one runs. Our readings are checked before they are timed. No server is needed. The status is 1
if a row falls short of `GOALS`.

It needs the `bench` extra. Native JSON repairers, such as repairjson, are timed too if they are installed.
"""

import argparse
import collections
import contextlib
import cProfile
import functools
import gc
import importlib
import importlib.metadata
import json
import platform
import pstats
import random
import sys
import time
from pathlib import Path

from .measuring import ROWS, Fresh, best, drain, optional, sample

AREAS = ("parsing", "streams", "answers", "tools", "histories", "running", "commands")

# The most that a row's first ratio may be, on its small and its large input. None: no goal.
GOALS = {
    "parse: native call, nested": (1.5, 1),
    "parse: the same, one price is 20.0": (2, 1.5),
    "parse: native call, flat": (2, 3),
    "parse: the schema has one pattern": (2.5, 2),
    "parse: values to coerce": (6, 6),
    "parse: one wrong value, its error": (8, 5),
    "parse + messages, round trip": (1.5, 1),
    "parse: <tool> text call": (5, 2),
    "parse: Hermes text call": (5, 2),
    "parse: Qwen XML call": (8, 1.3),
    "stream: argument deltas, dicts": (0.1, 0.04),
    "stream: text tokens, prose": (20, 8),
    "partial() each chunk: a file": (10, 1),
    "partial() each chunk: records": (10, 3),
    "loads: valid": (2, 2),
    "loads: fenced": (1, 1),
    "loads: fenced, among prose": (1, 1),
    "loads: one trailing comma": (0.5, 0.2),
    "loads: Python literal": (0.5, 0.5),
    "loads(text, Model)": (5, 4),
    "loads(text, Model), one price is 20.0": (5, 4),
    "schemas(strict=True)": (2, 2),
    "schemas()": (3, 3),
    "check_history: sound": (10, 8),
    "fix_history: sound": (12, 10),
    "convert_history: Anthropic to OpenAI": (4, 4),
    "trim_history: to half": (1, 1),
    "run: native calls": (0.6, 0.5),
    'run: api="text"': (45, 60),
    "run: calls that a server left in text": (60, 80),
    "CLI check: OpenAI": (None, 7),
    "CLI check: Anthropic": (None, 15),
    "CLI check: ShareGPT": (None, 30),
    "CLI check: new tools on each line": (None, 25),
    "CLI convert: OpenAI to Anthropic": (None, 60),
}


def measure(it, seed, budget):
    """For each other side its two ratios, and our growth. None if an optional package is missing."""
    ratios, growth, seconds = collections.defaultdict(dict), None, {}
    for column, size in (("small", it.small), ("large", it.large)):
        if size is None:
            continue
        if not (built := it.build(size, random.Random(f"{seed} {it.name} {size}"))):
            return None
        ours, others = built
        tenth = [it.build(size // 10, random.Random(f"{seed} {it.name}"))[0]] if column == "large" else []
        mine, *times = best([ours, *others.values(), *tenth], budget if tenth else budget / 3)
        seconds[column] = mine
        for name, theirs in zip(others, times, strict=False):
            ratios[name][column] = mine / theirs
        growth = mine / times[-1] if tenth else None
    natives = sorted(
        (name for name in ratios if name.startswith("native")), key=lambda name: ratios[name].get("large", 0)
    )
    return {
        "row": it.name,
        "ratios": {k: v for k, v in ratios.items() if k not in natives[:-1]},
        "growth": growth,
        "seconds": seconds,
    }


def shortfalls(result):
    ratio = next(iter(result["ratios"].values()))
    for column, goal in zip(("small", "large"), GOALS.get(result["row"], ()), strict=False):
        if goal and ratio[column] > goal:
            yield f"{result['row']}, {column}: {figure(ratio[column])}, and the goal is {goal}"


def figure(value):
    return "" if value is None else f"{value:.0f}" if value >= 10 else f"{value:.1f}" if value >= 1 else f"{value:.2g}"


def profile(it, seed):
    for size in filter(None, (it.small, it.large)):
        ours, _ = it.build(size, random.Random(seed))
        number, profiler = max(1, int(0.1 / min(sample(ours, 1), sample(ours, 1)))), cProfile.Profile()
        calls = [functools.partial(ours.work, ours.make()) if isinstance(ours, Fresh) else ours for _ in range(number)]
        profiler.runcall(lambda: [call() for call in calls])  # noqa: B023
        print(f"{it.name}, {size} {it.unit}, {number} times")
        pstats.Stats(profiler).strip_dirs().sort_stats("cumulative").print_stats(32)


def versions():
    names = [
        "json-repair",
        "jsonschema",
        "jsonschema-rs",
        "langchain-core",
        "openai",
        "jiter",
        "pydantic",
        "repairjson",
        "fast-json-repair",
        "safe-json-repair",
    ]
    for name in names:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            yield f"{name} {importlib.metadata.version(name)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0, help="varies the inputs")
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="only rows whose names hold a word")
    parser.add_argument("--budget", type=float, default=0.05, help="CPU seconds of repeats for a large input")
    parser.add_argument("--json", metavar="FILE", help="also write the results there")
    parser.add_argument("--profile", metavar="WORD", help="profile our side of those rows instead")
    parser.add_argument("--without-fast", action="store_true", help="as if jsonschema-rs were not installed")
    options = parser.parse_args()
    if options.without_fast:
        sys.modules["jsonschema_rs"] = None
    for area in AREAS:
        importlib.import_module(f"{__package__}.{area}")
    if options.profile:
        return drain(profile(it, options.seed) for it in ROWS if options.profile in it.name)
    gc.freeze()
    start, results, line = time.perf_counter(), [], "{:38} {:21} {:44} {:>6} {:>6} {:>6}".format
    has_fast = "with" if optional("jsonschema_rs") else "WITHOUT"
    print(f"Python {platform.python_version()}, seed {options.seed}, {has_fast} the `fast` extra")
    print(", ".join(versions()))
    print("Our CPU time / theirs: below 1 we are faster. Growth is for ten times the input: 10 is linear.\n")
    print(line("Interface", "Small / large", "Beside", "Small", "Large", "Growth"))
    for it in (it for it in ROWS if any(word in it.name for word in options.only)):
        if not (result := measure(it, options.seed, options.budget)):
            print(line(it.name, "", "(skipped: an extra is not installed)", "", "", ""))
            continue
        results.append(result)
        left, growth = (it.name, f"{it.small} / {it.large} {it.unit}" if it.large else ""), figure(result["growth"])
        for name, ratio in result["ratios"].items():
            beside = "floor: " + name[1:] if name[0] == "~" else name
            print(
                line(*left, beside, figure(ratio.get("small")), figure(ratio.get("large")), growth).rstrip(), flush=True
            )
            left, growth = ("", ""), ""
    if options.json:
        Path(options.json).write_text(json.dumps(results, indent=1))
    short = [each for result in results for each in shortfalls(result)]
    goals = sum(bool(goal) for result in results for goal in GOALS.get(result["row"], ()))
    print("", *short, f"{len(results)} rows in {time.perf_counter() - start:.0f} s", sep="\n")
    print(f"{goals - len(short)} of {goals} goals are met")
    return bool(short)


if __name__ == "__main__":
    sys.exit(main())
