"""Tools, builders and checks that many tests share."""

import builtins
import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import pytest

from toolcall_raw import Call, Tool, Toolbox

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "fixtures"
CASES = [json.loads(line) for path in sorted(FIXTURES.glob("cases/*.jsonl")) for line in path.read_bytes().splitlines()]


def define(name, /, required=(), **properties):
    properties = {key: {"type": kind} if isinstance(kind, str) else kind for key, kind in properties.items()}
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "description": f"The {name} tool.", "parameters": schema}}


TOOLS = [
    define("get_weather", ["city"], city="string", days="integer"),
    define("write_file", ["path"], path="string", content="string", append="boolean"),
    define("purge", prefix="string"),
]
BOX = Toolbox(TOOLS)


def with_functions(box):
    """Each tool gives back its arguments."""
    return Toolbox([dataclasses.replace(it, function=dict) for it in box.tools])


RUNNING_BOX = with_functions(BOX)
# Two of its names are ordinary words too.
SHELL_BOX = Toolbox(
    [
        define("search", ["query"], query="string"),
        define("run_shell", ["command"], command="string"),
        define("read_file", ["path"], path="string"),
        define("list", path="string"),
    ]
)
ASK = [{"role": "user", "content": "Go."}]


def native(name, arguments, id="c1"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def assistant(*calls, content=None):
    return {"role": "assistant", "content": content, "tool_calls": list(calls)}


def tagged(name, /, **arguments):
    return f"<tool>{json.dumps({'name': name, 'arguments': arguments}, ensure_ascii=False)}</tool>"


def calls_of(turn):
    return [(call.name, call.args) for call in turn.calls]


def reasons_of(turn):
    return [call.reason for call in turn.invalid_calls]


def exact(value):
    """A form in which true is not 1, and 5.0 is not 5."""
    return json.dumps(value, sort_keys=True)


def essence(turn):
    """All of a turn but its generated ids."""
    attempts = [
        (it.name, it.raw, exact(it.args), it.repairs) if isinstance(it, Call) else (it.name, it.raw, it.reason)
        for it in turn.attempts
    ]
    return attempts, turn.content, turn.reasoning, [(it.name, it.raw, it.reason) for it in turn.shown]


def streamed(box, chunks, finish_reason=None, **options):
    """The turn, and the events before it."""
    stream = box.stream(**options)
    events = [event for chunk in chunks for event in stream.feed(chunk)] + stream.flush()
    return stream.close(finish_reason), events


def pieces(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def random_pieces(text, random):
    cuts = sorted(random.randrange(len(text) + 1) for _ in range(random.randrange(1, 30)))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]


def answered(turn, **options):
    return turn.messages({call.id: "done" for call in turn.calls}, **options)


def delta(finish_reason=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def piece(index=0, id=None, **function):
    return delta(tool_calls=[{"index": index, "function": function, **({"id": id} if id else {})}])


def answer_of(function, **options):
    """What the model is told after one call to `function`."""
    box = Toolbox([Tool("f", "A tool.", {"type": "object", "properties": {}}, function)])
    turn = box.parse(assistant(native("f", "{}")))
    return turn.replies(box.execute(turn, **options), max_chars=None)[0]["content"]


def cli(*arguments, text=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    command = [sys.executable, "-m", "toolcall_raw", *map(str, arguments)]
    return subprocess.run(command, input=text, encoding="utf-8", timeout=30, **options)


def group(*errors):
    if not hasattr(builtins, "ExceptionGroup"):
        pytest.skip("needs Python 3.11")
    return builtins.ExceptionGroup("unhandled errors in a TaskGroup", errors)
