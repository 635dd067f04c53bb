"""The scanner's speed, by CPU time in one run: python -m tests.benchmarks.scanner

Needs the `bench` extra. Each text is 50 KB and ends in a call. Each side is given its best time.
"""

import argparse
import inspect
import itertools
import json
import string
import time

from markdown_it import MarkdownIt

from toolcall_raw import Toolbox

from ..support.common import define, pieces, tagged

SIZE = 50_000
BOX = Toolbox(
    [
        define("search", ["query"], query="string"),
        define("read_file", ["path"], path="string"),
        define("get_weather", ["city"], city="string"),
    ]
)
CALL = "\n\n " + tagged("search", query="tides")  # With the space, the scanner reads the text, and no short cut.
MARKS = string.punctuation + " \n\t｜“「【◁｛"


def filled(write):
    """Whole units, numbered, up to the size."""
    text, numbers = "", itertools.count(1)
    while len(text) < SIZE:
        text += write(next(numbers))
    return text


def record(n):
    return {"id": n, "name": f"Item {n}", "type": "book", "tags": ["new", "sale"], "price": {"value": n * 1.5}}


PROSE = filled(
    lambda n: "The harbour was calm that morning, and the research vessel left at dawn. " + "\n\n" * (n % 5 < 1)
)
TEXTS = {
    "links": filled(lambda n: f"- See [the guide, part {n}](https://example.com/guide/{n}) for `option_{n}`.\n"),
    "citations": filled(lambda n: f"As shown in [{n}], [{n + 1}] and [Berg 2019], the search effect holds. "),
    "table": "| Item | Price | Note |\n|---|---|---|\n" + filled(lambda n: f"| Item {n} | ${n}.50 | <5 left [new] |\n"),
    "LaTeX": filled(
        lambda n: f"We have \\[ \\frac{{a_{{{n}}}}}{{b}} < \\sum_{{i=0}}^{{n}} x[i] \\] for all $n > {n}$.\n\n"
    ),
    "HTML": filled(
        lambda n: f'<div class="row"><a href="/item/{n}">Item {n}</a><input name="q{n}"><nav>Up</nav></div>\n'
    ),
    "JSON": json.dumps([record(n) for n in range(SIZE // 155)], indent=2),
    "source code": "```python\n" + inspect.getsource(argparse)[:SIZE].replace("```", "") + "\n```",
}


def seconds(work, text, tries=5):
    times = []
    for _ in range(tries):
        start = time.process_time()
        work(text)
        times.append(time.process_time() - start)
    return min(times)


def streamed(deltas):
    stream = BOX.stream()
    for delta in deltas:
        stream.feed(delta)
    return stream.close()


def runs():
    """Each mark alone and each pair of two, repeated."""
    units = [*MARKS, *map("".join, itertools.permutations(MARKS, 2))]
    return {repr(unit): unit * (SIZE // len(unit)) for unit in units}


def slowest(work, given, texts):
    """The worst ratio to plain prose. All are timed once, and the worst ten again, each in turn with the prose."""
    rough = {name: seconds(work, given(text), 1) for name, text in texts.items()}
    ratios = []
    for name in sorted(rough, key=rough.get)[-10:]:
        sides = given(texts[name]), given(PROSE)
        times = [[seconds(work, side, 1) for side in sides] for _ in range(7)]
        ours, prose = map(min, zip(*times, strict=True))
        ratios.append((round(ours / prose, 2), name))
    return max(ratios)


def beside_markdown():
    markdown, totals = MarkdownIt("commonmark").enable("table"), [0, 0]
    for name, text in TEXTS.items():
        turn = BOX.parse(text + CALL)
        assert (len(turn.attempts), len(turn.calls), turn.content) == (1, 1, text.strip()), name
        times = seconds(BOX.parse, text + CALL), seconds(markdown.parse, text + CALL)
        totals = [total + each for total, each in zip(totals, times, strict=True)]
        print(f"{name:12} {times[0] * 1e3:6.1f} ms, and markdown-it-py {times[1] * 1e3:6.1f} ms", flush=True)
    print(f"together {totals[0] / totals[1]:.3f} times markdown-it-py's time (target 0.25)")


def in_deltas(text):
    return pieces(text + CALL, 4)


if __name__ == "__main__":
    beside_markdown()
    print(f"plain prose: {seconds(BOX.parse, PROSE + CALL) * 1e3:.1f} ms whole, ", end="")
    print(f"{seconds(streamed, in_deltas(PROSE)) * 1e3:.1f} ms in deltas", flush=True)
    print(
        "slowest text in deltas: {} times prose, {} (target 2)".format(*slowest(streamed, in_deltas, TEXTS)), flush=True
    )
    print(
        "slowest run: {} times prose, {} (target 20)".format(*slowest(BOX.parse, lambda it: it + CALL, runs())),
        flush=True,
    )
    print("slowest run in deltas: {} times prose, {} (target 2)".format(*slowest(streamed, in_deltas, runs())))
