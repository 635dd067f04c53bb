"""The command line's arguments and exit status."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from typing import Any

from ..model.errors import ToolcallError
from ..model.version import VERSION
from ..wire.codecs import APIS
from . import serve, single
from .audit import Audit, codes_in
from .console import Console
from .convert import Convert
from .fix import Fix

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
    parser = argparse.ArgumentParser(
        prog="toolcall-raw",
        description="Read, check and mend LLM tool calls.",
        epilog="Status 2 is a wrong call or an unreadable file.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, job in _COMMANDS.items():
        command = commands.add_parser(name, help=job, description=job)
        if name == "serve":
            serve.add_arguments(command)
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
        return serve.serve(options, console)
    if options.command == "fix":
        return Fix(options, console).run()
    if options.command == "convert":
        return Convert(options, console).run()
    return single.parse(options, console) if options.command == "parse" else single.repair(options, console)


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
