"""The command line, in this process so that starting Python is not counted; and the imports, in a new one."""

import contextlib
import importlib
import importlib.metadata
import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import toolcall_raw as tr

from .inputs import BOX, SERIAL, TOOLS, history, new_tools, order, tagged
from .measuring import Fresh, Timed, drain, row

command_line = importlib.metadata.entry_points(group="console_scripts")["toolcall-raw"].load()


FOLDER = tempfile.TemporaryDirectory()


def command(*arguments):
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())), contextlib.redirect_stderr(io.StringIO()):
        assert command_line([str(it) for it in arguments]) == 0, arguments


def record(rng, api, tools):
    messages, functions = history(rng, 8, api), [it["function"] for it in tools]
    if api == "anthropic":
        tools = [
            {"name": it["name"], "description": it["description"], "input_schema": it["parameters"]} for it in functions
        ]
    return (
        {"conversations": messages, "tools": json.dumps(functions)}
        if api == "sharegpt"
        else {"messages": messages, "tools": tools}
    )


@row("CLI replay: OpenAI", 10, 100, "lines", api="openai", verb=["replay"])
@row("CLI convert: OpenAI to Anthropic", 10, 100, "lines", api="openai", verb=["convert", "--to", "anthropic"])
@row("CLI fix: OpenAI", 10, 100, "lines", api="openai", verb=["fix"])
@row("CLI check: new tools on each line", 10, 100, "lines", api="openai", verb=["check"], vary=True)
@row("CLI check: ShareGPT", 10, 200, "lines", api="sharegpt", verb=["check"])
@row("CLI check: Anthropic", 10, 200, "lines", api="anthropic", verb=["check"])
@row("CLI check: OpenAI", 10, 500, "lines", api="openai", verb=["check"])
def on_files(size, rng, api, verb, vary=False):
    """Each line has eight messages, two calls and three tools, and no fault."""
    tools = new_tools(rng, 3)

    def make():
        path = Path(FOLDER.name, f"{next(SERIAL)}.jsonl")
        path.write_text(
            "".join(json.dumps(record(rng, api, new_tools(rng, 3) if vary else tools)) + "\n" for _ in range(size))
        )
        return path

    def each_line():
        with path.open() as lines:
            drain(map(json.loads, lines))

    path = make()
    return Fresh(make if vary else lambda: path, lambda it: command(*verb, it)), {"~json.loads of each line": each_line}


FIRST_CALL = (
    "from toolcall_raw import Toolbox; "
    "box = Toolbox([{'name': 'f', 'parameters': {'properties': {'a': {'type': 'integer'}}}}]); "
    f"box.parse({tagged('f', {'a': 1})!r})"
)


@row("CLI repair", 1, 300, "items", verb="repair")
@row("CLI parse", 1, 300, "items", verb="parse")
def on_one_file(size, rng, verb):
    path, value = Path(FOLDER.name, f"{next(SERIAL)}.txt"), order(rng, size)
    path.write_text(text := repr(value) if verb == "repair" else tagged("order", value))
    work = tr.loads if verb == "repair" else BOX.parse
    (tools := Path(FOLDER.name, "tools.json")).write_text(json.dumps(TOOLS))
    return lambda: command(verb, path, *(["--tools", tools] if verb == "parse" else [])), {
        "~the library's call": lambda: work(text)
    }


@row(
    "import, one Toolbox, one call",
    1,
    None,
    "",
    statement=FIRST_CALL,
    others={"~import jsonschema": "import jsonschema"},
)
@row(
    "import, one loads",
    1,
    None,
    "",
    statement="from toolcall_raw import loads; loads('{a: 1}')",
    others={"json_repair": "import json_repair; json_repair.loads('{a: 1}')"},
)
@row(
    "import Toolbox",
    1,
    None,
    "",
    statement="from toolcall_raw import Toolbox",
    others={"LangChain AIMessage": "from langchain_core.messages import AIMessage"},
)
def importing(size, rng, statement, others):  # fmt: skip
    def side(code):
        program = f"import time; start = time.process_time(); {code}; print(time.process_time() - start)"
        env = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
        return Timed(lambda: float(subprocess.check_output([sys.executable, "-c", program], env=env)))

    return side(statement), {name: side(code) for name, code in others.items()}
