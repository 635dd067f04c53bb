"""The command line's arguments and exit status, and the three small commands: `parse`, `repair` and `serve`.

Status 1 is a verdict on the input, and status 2 a wrong call or an unreadable file. The commands that read transcripts
are in `replay_and_check.py` and `fix_and_convert.py`.
"""

from __future__ import annotations

import argparse
import dataclasses
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any

from ..history.show import escape
from ..judge.loads import repair_json
from ..model import VERSION, jsondata
from ..model.jsondata import to_json
from ..model.values import Call, RepairError, ResponseError, ToolcallError, missing_extra
from ..transcripts.files import FileError, name_of, read_text
from ..transcripts.toolboxes import read_tools_file
from ..turns.toolbox import Toolbox
from ..turns.turn import Turn, error_replies
from ..wire.codecs import APIS, is_body
from .console import Console, safe_json, without_controls
from .fix_and_convert import Convert, Fix
from .replay_and_check import Audit, codes_in

_COMMANDS = {
    "replay": "walk recorded conversations: each call's verdict, its repairs and its reply",
    "check": "find what makes an API reject a history, or a model loop (status 1 if there is an error)",
    "fix": "write the same conversations with legal histories",
    "convert": "write the conversations and their tools in another API's form, as JSONL",
    "serve": "a gateway that mends tool calls between any client and a model's server",
    "parse": "read one model output, and show its calls and error replies (status 1 if a call is invalid)",
    "repair": "broken JSON in, JSON out (status 1 if it has no certain reading)",
}


def _parser() -> argparse.ArgumentParser:
    about, statuses = "Read, check and mend LLM tool calls.", "Status 2 is a wrong call or an unreadable file."
    parser = argparse.ArgumentParser(prog="toolcall-raw", description=about, epilog=statuses)
    parser.add_argument("--version", action="version", version=f"%(prog)s {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, job in _COMMANDS.items():
        command = commands.add_parser(name, help=job, description=job)
        if name == "serve":
            add_arguments(command)
            continue
        if name in ("replay", "check"):
            command.add_argument("paths", nargs="+", metavar="PATH", help="a file, a folder, or - for standard input")
        else:
            kinds = "a file, a folder," if name in ("fix", "convert") else "a file,"
            piped: dict[str, Any] = {"nargs": "?", "default": "-"} if name == "repair" else {}
            command.add_argument("path", metavar="PATH", help=f"{kinds} or - for standard input", **piped)
        if name != "repair":
            command.add_argument("--tools", metavar="FILE", help="a JSON list of tools, for input that has none")
        command.add_argument("--json", action="store_true", help="print for programs")
        codes: dict[str, Any] = {"action": "extend", "type": codes_in, "default": [], "metavar": "CODE"}
        if name == "replay":
            command.add_argument("--full", action="store_true", help="do not cut long texts")
        elif name == "check":
            command.add_argument("--fail-on", help='fail on this finding too, or on any with "warning"', **codes)
            command.add_argument("--ignore", help="leave this finding out", **codes)
            command.add_argument("--html", metavar="FILE", help="also write a report to look at")
            command.add_argument("--jobs", type=int, default=1, metavar="N", help="use N processes")
            command.add_argument("--scheduler", metavar="ADDRESS", help="use the Dask cluster at that address")
        elif name in ("fix", "convert"):
            command.add_argument("-o", "--output", metavar="OUT", help="where to write (default: standard output)")
            if name == "convert":
                command.add_argument("--to", required=True, choices=APIS, metavar="API", help=", ".join(APIS))
            else:
                unfit = "leave out each record that needs a stand-in, or would still fail check --fail-on warning"
                command.add_argument("--drop", action="store_true", help=unfit)
                command.add_argument("--ignore", help="do not drop a record for this warning", **codes)
                command.add_argument("--rejects", metavar="FILE", help="keep the dropped records there, as they were")
        elif name == "repair":
            command.add_argument("--guess", action="store_true", help="guess at whole text with no certain reading")
        elif name == "parse":
            command.add_argument("--finish-reason", metavar="REASON", help='why the output ended, such as "length"')
            command.add_argument("--in-reasoning", action="store_true", help="the prompt had opened <think>")
    return parser


def _run(options: argparse.Namespace, console: Console) -> int:
    if options.command in ("replay", "check"):
        return Audit(options, console).run()
    if options.command == "serve":
        return serve(options, console)
    if options.command == "fix":
        return Fix(options, console).run()
    if options.command == "convert":
        return Convert(options, console).run()
    return parse(options, console) if options.command == "parse" else repair(options, console)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    console = Console(full=getattr(options, "full", False))
    try:
        status = _run(options, console)
        sys.stdout.flush()
    except ToolcallError as error:
        console.warn(f"toolcall-raw: {error}")
        return 2
    except OSError as error:  # Files name themselves in a FileError, so this is standard output.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # The reader, such as `head`, has seen enough.
            return 141
        console.warn(f"toolcall-raw: {error.filename or '<stdout>'}: {error.strerror}")
        return 2
    except KeyboardInterrupt:
        return 130
    return status


# `parse` and `repair`: one output in, its reading out.


def parse(options: argparse.Namespace, console: Console) -> int:
    box = read_tools_file(options.tools) if options.tools else Toolbox()
    text = read_text(options.path)
    output = text.encode() if is_body(text) else text
    try:
        turn = box.parse(output, finish_reason=options.finish_reason, in_reasoning=options.in_reasoning)
    except ResponseError as error:
        raise FileError(options.path, error) from None
    if options.json:
        fields = {key: value for key, value in dataclasses.asdict(turn).items() if key != "attempts"}
        console.data(safe_json({**fields, "replies": error_replies(turn)}, indent=2) + "\n")
    else:
        _print_turn(turn, console)
    return int(bool(turn.invalid_calls))


def _print_turn(turn: Turn, console: Console) -> None:
    style = console.style
    for field in ("reasoning", "content", "refusal", "error", "finish_reason"):
        if value := getattr(turn, field):
            console.say(f"{style.paint(field, 'faint')}: {escape(value)}")
    for attempt in turn.attempts:
        if isinstance(attempt, Call):
            state = "repaired" if attempt.repairs else "ok"
            lines = [f"{repair.code}: {repair.detail}" for repair in attempt.repairs]
            detail = to_json(attempt.args)
        else:
            state, detail, lines = "invalid", f"({attempt.reason})", attempt.error.split("\n")
        console.say(f"{style.paint(f'[{state}]', state)} {escape(attempt.name) or '(no name)'} {escape(detail)}")
        for line in lines:
            console.say(f"  {escape(line)}")
    if not turn.attempts:
        console.say("No tool call.")


def repair(options: argparse.Namespace, console: Console) -> int:
    text = read_text(options.path)
    try:
        repaired = repair_json(text, guess=options.guess)
    except RepairError as error:
        line, column = text.count("\n", 0, error.position) + 1, error.position - text.rfind("\n", 0, error.position)
        if options.json:
            fields = {"reason": error.reason, "message": error.message, "position": error.position}
            console.data(safe_json({"error": {**fields, "line": line, "column": column}}) + "\n")
        console.warn(f"{name_of(options.path)}:{line}:{column}: {error.reason}: {error.message}")
        return 1
    value = jsondata.with_digits_of(text, repaired.value)
    fields = {"value": value, "repairs": list(map(dataclasses.asdict, repaired.repairs))}
    console.data(without_controls(jsondata.dumps(fields if options.json else value)) + "\n")
    for made in () if options.json else repaired.repairs:
        console.warn(f"{made.code}: {made.detail}")
    return 0


# `serve`: the gateway as a server.


def add_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--upstream", required=True, metavar="URL", help="the model's server; its key is TOOLCALL_RAW_UPSTREAM_KEY")
    add("--port", type=int, default=8400, help="default: 8400")
    add("--host", default="127.0.0.1", help="any address but the default, 127.0.0.1, needs a key")
    add("--key", help="what clients must send as their API key (default: TOOLCALL_RAW_KEY)")
    add("--allow-host", action="append", default=[], metavar="NAME", help="another name under which clients reach it")
    add("--retries", type=int, default=2, metavar="N", help="how often to ask again for a valid call (default: 2)")
    add("--emulate", action="store_true", help="put the tools into the prompt, for a model with no tool support")
    add("--guess", action="append", default=[], metavar="TOOL", help="a tool for which a wrong guess is harmless")
    add("--dialects", metavar="NAMES", help="the only text dialects to read, with commas between; empty for none")
    add("--forward-header", action="append", default=[], metavar="NAME", help="another header to pass on")
    add("--record", metavar="FILE", help="append each request and response, for replay and check")
    silence = "how long the upstream may be silent (default: 600)"
    add("--timeout", type=float, default=600, metavar="SECONDS", help=silence)


def serve(options: argparse.Namespace, console: Console) -> int:
    try:
        from ..gateway import Transport, server
        from ..gateway.server import Guard
    except ModuleNotFoundError as error:
        raise missing_extra(f"serve needs {error.name}", "gateway") from None
    key, upstream_key = options.key or os.environ.get("TOOLCALL_RAW_KEY"), os.environ.get("TOOLCALL_RAW_UPSTREAM_KEY")
    guard = Guard(options.host, key, upstream_key, options.allow_host, options.forward_header)
    dialects = None if options.dialects is None else options.dialects.replace(",", " ").split()
    given = {name: getattr(options, name) for name in ("retries", "emulate", "guess", "record")}
    transport = Transport(server.direct(), dialects=dialects, **given)
    app = server.Gateway(options.upstream, transport, guard, options.timeout)
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("toolcall_raw.gateway").setLevel(logging.INFO)
    with server.listen(options.host, options.port) as listener:
        host = f"[{options.host}]" if ":" in options.host else options.host
        console.warn(f"Serving on http://{host}:{listener.getsockname()[1]}")
        server.run_server(app, listener)
    return 0
