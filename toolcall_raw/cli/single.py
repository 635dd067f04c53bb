"""`parse` and `repair`: one output in, its reading out."""

from __future__ import annotations

import argparse
import dataclasses

from ..history.show import escape
from ..judge.standalone import repair_json
from ..model import exact
from ..model.errors import RepairError, ResponseError
from ..model.plain import to_json
from ..model.values import Call
from ..transcripts.files import FileError, name_of, read_text
from ..transcripts.toolboxes import read_tools_file
from ..turns.toolbox import Toolbox
from ..turns.turn import Turn, error_replies
from ..wire.codecs import is_body
from .console import Console, safe_json, without_controls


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
    value = exact.with_digits_of(text, repaired.value)
    fields = {"value": value, "repairs": list(map(dataclasses.asdict, repaired.repairs))}
    console.data(without_controls(exact.dumps(fields if options.json else value)) + "\n")
    for made in () if options.json else repaired.repairs:
        console.warn(f"{made.code}: {made.detail}")
    return 0
