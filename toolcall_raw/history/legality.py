"""What a server would reject in one stored call or message. `check` reports these faults, and `fix` mends them."""

from __future__ import annotations

import json
from collections.abc import Iterator

from ..model.message import CallPart, Kind, Part, Reasoning, Text
from ..model.plain import shorten
from ..repair.strict import refuse_constant
from ..wire.codec import Rules
from ..wire.sending import holds_reasoning
from ..wire.stored import is_foreign, is_whole_response, other_api
from .pairing import History, StoredCall


def show_id(call_id: str) -> str:
    return repr(shorten(call_id, 64))


def label(slot: StoredCall) -> str:
    return f"the call to {shorten(slot.name, 64) or '(no name)'}" + (f" ({shorten(slot.id, 64)})" if slot.id else "")


def foreign_messages(history: History) -> list[tuple[int, str]]:
    """The index and the API of each message that is in another API's form than the rest."""
    return [(index, api) for index, it in enumerate(history.given) if (api := other_api(it, history.codec))]


def faults_of_calls(history: History) -> Iterator[tuple[StoredCall, str, str]]:
    """Each faulty call, with the code and a description of the fault."""
    rules = history.codec.rules
    first_use: dict[str, StoredCall] = {}
    for slot in history.slots:
        if slot.step.in_text:
            continue
        call, earlier = slot.part, first_use.get(slot.id)
        if not slot.id and rules.needs_ids and call.kind is not Kind.LEGACY:
            yield slot, "missing_id", f"{label(slot)} has no id"
        elif earlier and earlier.step is slot.step:
            yield slot, "duplicate_id", f"two calls in one turn have the id {show_id(slot.id)}"
        elif slot.id and not rules.takes_id(slot.id):
            yield (
                slot,
                "wrong_id",
                f"the id {show_id(slot.id)} is too long for this API, or has characters that it rejects",
            )
        elif earlier:
            code = "duplicate_id" if rules.ids_unique_in_history else "reused_id"
            yield slot, code, f"the id {show_id(slot.id)} was already used in message {earlier.step.entry.index}"
        if slot.id:
            first_use[slot.id] = slot
        if call.kind is Kind.BUILT_IN:  # Its name and the form of its arguments are the vendor's.
            continue
        if not rules.takes_name(call.name):
            yield slot, "illegal_name", f"the name {shorten(call.name, 80)!r} is not {rules.name_rule}"
        if cause := _fault_of_arguments(call, rules):
            yield slot, "bad_arguments", f"the arguments of {label(slot)} {cause}"


def _fault_of_arguments(call: CallPart, rules: Rules) -> str | None:
    arguments = call.arguments
    if call.kind is Kind.CUSTOM:
        return None if isinstance(arguments, str) else "are not text"
    if not rules.arguments_are_text:
        is_legal = isinstance(arguments, dict) or (arguments is None and rules.arguments_are_optional)
        return None if is_legal else "are not an object"
    if not isinstance(arguments, str):
        return "are missing" if arguments is None else "are not JSON text"
    try:
        value = json.loads(arguments, parse_constant=refuse_constant)
    except (ValueError, RecursionError):
        return f"are not valid JSON: {shorten(arguments, 80)}" if arguments.strip() else "are blank"
    return None if isinstance(value, dict) else f"are not a JSON object: {shorten(arguments, 80)}"


def faults_of_content(history: History) -> Iterator[tuple[int, str, str, tuple[Part, ...]]]:
    """Each faulty message's index, the code and a description of the fault, and the parts that can stay.

    A logged response is what the server said, not what it was sent, and so is let be.
    """
    rules, messages = history.codec.rules, history.messages
    for index, message in enumerate(messages[: history.asked]):
        following = messages[index + 1] if index + 1 < len(messages) else None
        if message.parts and isinstance(first := message.parts[0], Reasoning) and first.bound:
            if not (following and following.role == "assistant" and holds_reasoning(following.parts[0])):
                yield index, "orphan_reasoning", "the reasoning item is not followed by the item that it came with", ()
        elif rules.rejects_empty_content and message.role in ("user", "assistant"):
            kept = tuple(it for it in message.parts if not (rules.rejects_blank_text and _is_blank(it)))
            may_be_empty = not following and message.role == "assistant"  # It is the start of the model's answer.
            is_faulty = len(kept) < len(message.parts) if kept else not may_be_empty
            given = history.given[index]
            if is_faulty and not is_whole_response(given) and not is_foreign(given, history.codec):
                yield index, "empty_content", "a text block is blank" if kept else "the message is empty", kept


def _is_blank(part: Part) -> bool:
    return isinstance(part, Text) and not part.text.strip()
