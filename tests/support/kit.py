"""What the tests of known faults share."""

import subprocess
import sys

from toolcall_raw import Tool, Toolbox

STRING, INTEGER = {"type": "string"}, {"type": "integer"}


ASK = [{"role": "user", "content": "Go."}]


DELETE = '<tool_call>{"name": "run_shell", "arguments": {"command": "rm -rf build"}}</tool_call>'


def define(name, properties, required=()):
    return {"name": name, "parameters": {"type": "object", "properties": properties, "required": list(required)}}


BOX = Toolbox(
    [
        define("search", {"query": STRING}, ["query"]),
        define("run_shell", {"command": STRING}, ["command"]),
        define("read_file", {"path": STRING}, ["path"]),
        define("list", {"path": STRING}),
    ]
)


def calls(turn):
    return [(call.name, call.args) for call in turn.calls]


def native(name, arguments, id="c1"):
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def delta(finish_reason=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def piece(index=0, id=None, **function):
    return delta(tool_calls=[{"index": index, "function": function, **({"id": id} if id else {})}])


def streamed(chunks, finish_reason=None):
    stream = BOX.stream()
    for chunk in chunks:
        stream.feed(chunk)
    return stream.close(finish_reason)


def answer_of(function, **options):
    """What the model is told after one call to `function`."""
    box = Toolbox([Tool("f", "A tool.", {"type": "object", "properties": {}}, function)])
    turn = box.parse(native("f", "{}"))
    return turn.replies(box.execute(turn, **options), max_chars=None)[0]["content"]


def cli(*arguments, text=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    command = [sys.executable, "-m", "toolcall_raw", *map(str, arguments)]
    return subprocess.run(command, input=text, encoding="utf-8", timeout=30, **options)
