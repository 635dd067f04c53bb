"""Time on awkward input, at one size and at ten times it: python -m tests.benchmarks.awkward [SIZE]

Each input runs in a process of its own, under a cap on memory and on CPU time (POSIX only).
"""

import contextlib
import json
import multiprocessing
import sys
import time

from toolcall_raw import RepairError, Toolbox, repair_json

from ..support.common import BOX, assistant, native, pieces

CALL = '<tool>{"name": "write_file", "arguments": {"path": '
XML = "<tool_call><function=write_file><parameter=path>"


def repeated(unit, start="", end=""):
    return lambda size: start + unit * (size // len(unit)) + end


UNITS = [
    "<tool>", "<tool>{", "<tool_call>", "</tool>", "</think>", "<think>", "<think></think>", "<function=f>",
    "[TOOL_CALLS]", "<|channel|>", "<|channel|>to=a ", "<parameter=a>", "</parameter>", "<tool_result>\n", "{", "[",
    "(", "}", '{"a":', '"', "'", "\\", "`", "``a`", "```\n", "\n```a", "` <tool>{}", "\n", " ", "a\n", "[f(",
    "purge(", "purge()\n", "Thought:\n", "Action: purge\n", '{"name":"a"} b\n', "<tool>{}</tool>", '<|"|>',
    "<|im_end|>", "9", "<a>", "<x_call>", "<|a|>", "[A]", "tool:\n", "<purge>", "<purge><prefix>", "> ", "a\n\n    ",
    "<code>", ' "<tool>', "<a:think>", '<b>{"name":', "<|call|>purge ", "<tool_response></tool_response>\n", "<", "<-",
    "\nUser: a", "<|im_start|>user\n", "a <tool> ", "a <tool>{} b ", "purge {a: 1} ", "a <|im_end|>", "<think> a\n",
    "[1] ", "[a, b] ", '{"a": 1} or ', '{"a" ', "{ a. ", "```json\n'", "a, ", "<think></think>'", "$\\times$\\n\\t",
]  # fmt: skip
INPUTS = {
    **{repr(unit): repeated(unit) for unit in UNITS},
    "json-repair's braces": repeated("{k: ", '{"a": "'),
    "json-repair's quotes": repeated('x"', '{"a": "[', '"}'),
    "inner quotes": repeated(' "x"', '{"a": "say', '."}'),
    "spaces after a quote": repeated(" ", '{"a": "say "x', '" x'),
    "backslashes in a string": repeated("\\\\", CALL + '"', '",}}'),
    "invalid escapes": repeated('"\\d",', '{"a": [', "]}"),
    "a long list": repeated("1,", '{"a": [', "]}"),
    "many small lists": repeated("[1,],", '{"a": [', "]}"),
    "missing commas": repeated('"a":1 ', "{", "}"),
    "objects in a row": repeated('{"a":1}'),
    "comments": repeated("/*", "{"),
    "closers after an object": repeated("} ", '{"a":1', "x"),
    "spaces after an object": repeated(" ", '{"a":1}', "x"),
    "end tags in a value": repeated("</parameter> ", XML),
    "keys in a value": repeated("<parameter=a>", XML),
    "many parameters": repeated("a</parameter><parameter=path>", XML),
    "many faults": lambda size: "{" + "".join(f'"k{n}":1,' for n in range(size // 10)) + '"path":1}',
    "results after a call": repeated("\nObservation: a </think> b", '<tool>{"name": "purge"}</tool>'),
    "commas after a call in a sentence": repeated(", ", 'a <tool>{"name": "purge"}</tool>'),
    "tokens after a call in a sentence": repeated("<|im_end|>", 'a <tool>{"name": "purge"}</tool>'),
    "elements in a value": repeated("<parameter=a></parameter>", XML),
    "commas before an answer": repeated("1, ", "", 'a {"a": 1}'),
    "quotes after an answer": repeated('" ,', '{"a": 1} a\n'),
    "citations after a long answer": lambda size: json.dumps(["a"] * (size // 10)) + " see [1]" * (size // 16),
    "whole and broken answers": repeated('a {"a": 1} b {"a": x} '),
    "made-up tags": repeated("<tools>\n"),
    "an unknown call": repeated(") ", "f(a=1", "x"),
    "spaces after an unknown call": repeated(" ", "f(a=1)", "x"),
}


def stream_text(text):
    stream = BOX.stream()
    for piece in pieces(text, 16):
        stream.feed(piece)
    stream.close()


def repair(text):
    with contextlib.suppress(RepairError):
        repair_json(text)


WAYS = [BOX.parse, Toolbox().parse, stream_text, repair, lambda text: BOX.parse(assistant(native("write_file", text)))]


def seconds(text):
    start = time.thread_time()  # Under a cap on CPU time, the clock of the process counts only whole ticks.
    for way in WAYS:
        way(text)
    return time.thread_time() - start


def measure(name, size):
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
    small = min(seconds(INPUTS[name](size)) for _ in range(3))
    large = seconds(INPUTS[name](size * 10))
    print(f"{large / small:5.1f} times the time ({large:6.2f} s)  {name}", flush=True)


if __name__ == "__main__":
    for each in INPUTS:
        process = multiprocessing.Process(target=measure, args=(each, int(sys.argv[1]) if sys.argv[1:] else 20_000))
        process.start()
        process.join()
        if process.exitcode:
            print(f"past the cap  {each}", flush=True)
