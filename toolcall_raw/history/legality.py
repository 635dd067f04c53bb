"""What a server would reject in one recorded call. `check` reports these faults, and `fix` mends the same ones."""

from __future__ import annotations

import json
from collections.abc import Iterator

from ..plain import shorten
from ..repair.strict import refuse_constant
from .pairing import History, Slot


def show_id(call_id: str) -> str:
    return repr(shorten(call_id, 64))


def label(slot: Slot) -> str:
    return f"the call to {shorten(slot.name, 64) or '(no name)'}" + (f" ({shorten(slot.id, 64)})" if slot.id else "")


def faults_of_calls(history: History) -> Iterator[tuple[Slot, str, str]]:
    """Each faulty call, with the code and a description of the fault."""
    format = history.format
    first_use: dict[str, Slot] = {}
    for slot in history.slots:
        if slot.step.in_text:
            continue
        earlier = first_use.get(slot.id)
        if not slot.id and history.needs_id(slot):
            yield slot, "missing_id", f"{label(slot)} has no id"
        elif earlier and earlier.step is slot.step:
            yield slot, "duplicate_id", f"two calls in one turn have the id {show_id(slot.id)}"
        elif earlier:
            code = "duplicate_id" if format.ids_unique_in_history else "reused_id"
            yield slot, code, f"the id {show_id(slot.id)} was already used in message {earlier.step.entry.index}"
        elif format.legal_id(slot.id) != slot.id:
            yield slot, "wrong_id", f"the id {show_id(slot.id)} has characters that this API rejects"
        if slot.id:
            first_use[slot.id] = slot
        if not format.legal_name.fullmatch(slot.attempt.name):
            yield slot, "illegal_name", f"the name {shorten(slot.attempt.name, 80)!r} is not {format.name_rule}"
        if cause := _fault_of_arguments(slot, format.arguments_are_text):
            yield slot, "bad_arguments", f"the arguments of {label(slot)} {cause}"


def _fault_of_arguments(slot: Slot, must_be_text: bool) -> str | None:
    arguments = slot.attempt.arguments
    if slot.attempt.custom:
        return None if isinstance(arguments, str) else "are not text"
    if not must_be_text:
        return None if isinstance(arguments, dict) else "are not an object"
    if not isinstance(arguments, str):
        return "are missing" if arguments is None else "are not JSON text"
    try:
        value = json.loads(arguments, parse_constant=refuse_constant)
    except (ValueError, RecursionError):
        return f"are not valid JSON: {shorten(arguments, 80)}" if arguments.strip() else "are blank"
    return None if isinstance(value, dict) else f"are not a JSON object: {shorten(arguments, 80)}"
