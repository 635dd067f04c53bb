"""What a server would reject in one stored call or message, by its API's `Rules`.

`check` reports these faults and `fix` mends them. Both ask here, so what one finds the other removes.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import NamedTuple

from ..model.jsondata import shorten
from ..model.message import CallPart, Kind, Message, Opaque, Part, Reasoning, Reply, Text
from ..model.values import Json
from ..repair.strict import refuse_constant
from ..turns.pairing import History, StoredCall
from ..wire.codec import Rules
from ..wire.fields import result_text
from ..wire.mending import shape_fault_of, without_item_id
from ..wire.outgoing import holds_reasoning, is_rejected_text
from ..wire.stored import is_foreign, is_whole_response, other_api

ORPHAN_HEADING = "The result of a tool call that is not in this history"
# They stand in where an API demands a turn that nobody took.
FIRST_WORDS, GO_ON, _SEEN = "(The conversation begins.)", "(Go on.)", "(I have the results.)"


def show_id(call_id: str) -> str:
    return repr(shorten(call_id, 64))


def label(call: StoredCall) -> str:
    """Names a call in a finding, as "the call to search (call_1)"."""
    return f"the call to {shorten(call.name, 64) or '(no name)'}" + (f" ({shorten(call.id, 64)})" if call.id else "")


def foreign_messages(history: History) -> list[tuple[int, str]]:
    """The index and the API of each message that is in another API's form than the rest."""
    return [(index, api) for index, it in enumerate(history.given) if (api := other_api(it, history.codec))]


def faults_of_calls(history: History, rules: Rules) -> Iterator[tuple[StoredCall, str, str]]:
    """Each faulty call, with the code and a description of the fault."""
    first_use: dict[str, StoredCall] = {}
    for stored in history.calls:
        if stored.turn.in_text:
            continue
        call, earlier = stored.part, first_use.get(stored.id)
        if not stored.id and rules.needs_ids and call.kind is not Kind.LEGACY:
            yield stored, "missing_id", f"{label(stored)} has no id"
        elif earlier and earlier.turn is stored.turn:
            yield stored, "duplicate_id", f"two calls in one turn have the id {show_id(stored.id)}"
        elif stored.id and not rules.takes_id(stored.id):
            fault = "is too long for this API, or has characters that it rejects"
            yield stored, "wrong_id", f"the id {show_id(stored.id)} {fault}"
        elif earlier:
            code = "duplicate_id" if rules.ids_unique_in_history else "reused_id"
            yield stored, code, f"the id {show_id(stored.id)} was already used in message {earlier.turn.entry.index}"
        if stored.id:
            first_use[stored.id] = stored
        if rules.results_need_names and stored.reply and not stored.reply.name:
            yield stored, "wrong_shape", f"the result of {label(stored)} has no name"
        if call.kind is Kind.BUILT_IN:  # Its name and the form of its arguments are the vendor's.
            continue
        if not rules.takes_name(call.name):
            yield stored, "illegal_name", f"the name {shorten(call.name, 80)!r} is not {rules.name_rule}"
        if cause := _fault_of_arguments(call, rules):
            yield stored, "bad_arguments", f"the arguments of {label(stored)} {cause}"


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


class ContentFault(NamedTuple):
    place: int
    code: str
    message: str
    change: str
    mended: list[Json]  # What goes in the message's place.


def faults_of_content(history: History) -> Iterator[ContentFault]:
    """Yields each message's first fault, with its mend. A logged response was never sent, and so is let be."""
    codec, messages, run_by_server = history.codec, history.messages, set[str]()
    is_unbound = False  # The reasoning that the model's next items came with has been removed.
    for index, (message, given) in enumerate(zip(messages[: history.asked], history.given, strict=False)):
        following = messages[index + 1] if index + 1 < len(messages) else None
        is_unbound = is_unbound and not any(isinstance(it, (Reasoning, Reply)) for it in message.parts)
        if (shape_fault := shape_fault_of(given, codec)) and not other_api(given, codec):
            cause, mended = shape_fault
            yield ContentFault(index, "wrong_shape", cause, f"mended its shape: {cause}", mended)
        elif _is_orphan_reasoning(message, following):
            fault = "the reasoning item is not followed by the item that it came with"
            yield ContentFault(index, "orphan_reasoning", fault, f"removed it, as {fault}", [])
            is_unbound = True
        elif is_unbound and message.role == "assistant" and (bare := without_item_id(given)):
            fault = "the item is parted from its reasoning item"
            yield ContentFault(index, "orphan_reasoning", fault, f"removed its id, as {fault}", [bare])
        elif (not index or codec.rules.model_follows_results) and (missing := _turn_missing_before(index, history)):
            fault, change = "the API demands another turn before this one", f"put in a turn that says {missing.text!r}"
            yield ContentFault(index, "missing_turn", fault, change, [*codec.encode(missing), given])
        elif codec.rules.rejects_empty_content and message.role in ("user", "assistant"):
            run_by_server.update(part.id for part in message.parts if isinstance(part, Opaque))
            parts = tuple(_unless_orphan(part, run_by_server) for part in message.parts)
            kept = tuple(part for part in parts if not is_rejected_text(part, codec.rules))
            if kept and codec.rules.takes_users_spaces and message.role == "user":
                kept = tuple(part for part in parts if not isinstance(part, Text) or part.text)
            # The last one may be the start of the model's answer.
            may_be_empty = not following and message.role == "assistant" and codec.rules.roles_alternate
            has_fault = len(kept) < len(parts) if kept else not may_be_empty
            if parts != message.parts:
                fault, mended = "a server's result answers no call", codec.encode(message._replace(parts=parts))
                yield ContentFault(index, "orphan_reply", fault, "kept the server's result as text", mended)
            elif has_fault and not (is_whole_response(given) or is_foreign(given, codec)):
                fault = "a text block is blank" if kept else "the message is empty"
                if not (kept or following) and index and messages[index - 1].role == "assistant":
                    kept = (Text(GO_ON),)  # Or else the request would end on the model.
                mended = codec.encode(message._replace(parts=kept)) if kept else []
                yield ContentFault(index, "empty_content", fault, "removed the empty content", mended)


def _turn_missing_before(index: int, history: History) -> Message | None:
    """The stand-in turn that the API demands before that message, if it does."""
    rules, roles = history.codec.rules, [it.role for it in history.messages[max(index - 1, 0) : index + 1]]
    if rules.calls_follow_user and roles == ["assistant"] and history.turns[0].calls and not history.turns[0].pending:
        return Message("user", (Text(FIRST_WORDS),))
    return Message("assistant", (Text(_SEEN),)) if rules.model_follows_results and roles == ["tool", "user"] else None


def _is_orphan_reasoning(message: Message, following: Message | None) -> bool:
    if not (message.parts and isinstance(first := message.parts[0], Reasoning) and first.bound):
        return False
    return not (following and following.role == "assistant" and holds_reasoning(following.parts[0]))


def _unless_orphan(part: Part, run_by_server: set[str]) -> Part:
    """Turns the result of a server's own tool into text, if its call is not in the history."""
    if isinstance(part, Opaque) and part.answers and part.answers not in run_by_server:
        return Text(f"[{ORPHAN_HEADING}]\n{result_text(part.native)}")
    return part
