"""Time and memory on very large inputs: python -m tests.benchmarks.large [ROW…]

The two sides of a row take turns, and each is given its best time.
"""

import argparse
import collections
import contextlib
import inspect
import io
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from toolcall_raw import repair_json
from toolcall_raw.cli.main import main

from ..support.common import BOX, FIXTURES, native, tagged
from .timing import at_most, best, faster, report


def source_code(size):
    """Real Python, with its quotes, backslashes and newlines."""
    text = inspect.getsource(argparse)
    return (text * (size // len(text) + 1))[:size]


def write_file(size):
    return {"path": "a.py", "content": source_code(size)}


def read_stream(chunks):
    stream = BOX.stream()
    for chunk in chunks:
        stream.feed(chunk)
    assert stream.close().calls


def trailing_comma(size):
    return json.dumps(write_file(size))[:-1] + ",}"


def each_delta(text):
    """Made one at a time, as from a socket."""
    yield {"choices": [{"delta": {"tool_calls": [{"index": 0, **native("write_file", "")}]}}]}
    for start in range(0, len(text), 4):
        yield {
            "choices": [{"delta": {"tool_calls": [{"index": 0, "function": {"arguments": text[start : start + 4]}}]}}]
        }


def each_of(work, texts):
    return lambda: collections.deque(map(work, texts), maxlen=0)


def scaling():
    works = {
        "text": (lambda size: tagged("write_file", **write_file(size)), lambda text: BOX.parse(text).calls[0]),
        "streamed text": (
            lambda size: tagged("write_file", **write_file(size)),
            lambda text: read_stream(text[start : start + 16] for start in range(0, len(text), 16)),
        ),
        "deltas": (lambda size: json.dumps(write_file(size)), lambda text: read_stream(each_delta(text))),
        "repair": (trailing_comma, repair_json),
    }
    for name, (make, work) in works.items():
        large, small = make(10_000_000), make(1_000_000)
        # Ten small inputs are timed together: a short run finds a quiet moment more easily than a long one.
        one_large, ten_small = best(each_of(work, [large]), each_of(work, [small] * 10), rounds=5)
        at_most(f"{name}, 10 MB beside 1 MB", one_large, ten_small / 10, 12)
        tracemalloc.start()
        work(large)
        ratio = tracemalloc.get_traced_memory()[1] / len(large)
        tracemalloc.stop()
        report(f"{name}, peak memory at 10 MB", ratio, "times the input", 10, ratio < 10, "by tracemalloc")


def check():
    records = [
        line
        for path in sorted(FIXTURES.glob("transcripts/written/*.jsonl"))
        if path.name != "rounds.jsonl"  # A request log has fewer conversations than lines, and is never split.
        for line in path.read_bytes().splitlines(True)
    ]
    # A small parent starts the command, because a child's peak memory begins at its parent's.
    program = (
        "import resource, subprocess, sys; "
        "subprocess.run([sys.executable, '-m', 'toolcall_raw', 'check', *sys.argv[1:]], stdout=subprocess.DEVNULL); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    times, peaks = [], []
    with tempfile.TemporaryDirectory() as folder:
        report_to = ["--html", Path(folder, "report.html")]
        for count, options in (
            (100_000, []),
            (10_000, []),
            (100_000, report_to),
            (100_000, [*report_to, "--jobs", "2"]),
        ):
            path = Path(folder, "log.jsonl")
            path.write_bytes(b"".join(records[index % len(records)] for index in range(count)))
            start = time.perf_counter()
            peaks.append(int(subprocess.check_output([sys.executable, "-c", program, path, *options])))
            times.append(time.perf_counter() - start)
    at_most("check, 100,000 conversations beside 10,000", *times[:2], 12)
    at_most("check --html, beside check", times[2], times[0], 1.5)
    faster("check --html --jobs 2, beside one process", times[3], times[2], 1)
    report("check, peak memory", peaks[0] / peaks[1], "times as much", "flat", peaks[0] < 1.1 * peaks[1], f"{peaks} KB")


def audit():
    """The data set is CHECK_FILE's, repeated to 30 MB. Without that, it is the project's recorded runs."""
    records = Path(os.environ.get("CHECK_FILE", FIXTURES / "transcripts/recorded/agent.jsonl")).read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.jsonl")
        path.write_bytes(records * (30_000_000 // len(records) + 1))

        def command(*options):
            with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())):
                main(["check", str(path), *options])

        def loads():
            with path.open(encoding="utf-8") as lines:
                collections.deque(map(json.loads, lines), maxlen=0)

        alone, bare, shared = best(command, loads, lambda: command("--jobs", "2"), rounds=4)
    at_most("check, beside json.loads", alone, bare, 5)
    faster("check --jobs 2, beside one process", shared, alone, 1)


ROWS = {row.__name__: row for row in (scaling, check, audit)}

if __name__ == "__main__":
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
    for row in sys.argv[1:] or ROWS:
        ROWS[row]()
