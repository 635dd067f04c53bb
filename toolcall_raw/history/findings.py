"""`Finding`, and the table of codes. docs/codes.md lists the same codes, and a test keeps the two in step."""

from dataclasses import dataclass
from typing import Literal

from ..model.public import public

ERRORS = {
    "unanswered_call": "Answer every call, failed and invalid ones too, before any other message.",
    "orphan_reply": "Keep the assistant message with the call; when you trim a history, drop both or neither.",
    "wrong_id": "Copy the id from the call that the reply answers.",
    "missing_id": "Give each call an id, and each reply the id of its call.",
    "misplaced_reply": "Put all of a turn's replies straight after it, before any other text.",
    "duplicate_reply": "Send one reply for each call.",
    "duplicate_id": "Give each call an id of its own.",
    "bad_arguments": "Echo the message that turn.messages() builds, in which the arguments are always an object.",
    "illegal_name": "Echo the message that turn.messages() builds, in which the name is always legal.",
    "empty_tool_calls": "Leave the key out when there are no calls.",
    "empty_content": "Leave out blank text blocks, and messages with nothing in them.",
    "wrong_shape": "Write the message as its API documents it; convert_history and fix_history do so.",
    "orphan_reasoning": "Keep a reasoning item together with the item after it, id included, or drop both.",
    "missing_turn": "Begin with a message of the user's; when you trim a history, cut it before one.",
    "misspelt_role": "Write the role in lower case, with nothing around it.",
    "mixed_apis": "Write the whole history in one API's form, with convert_history or the convert command.",
    "unread_call": "Store the calls in a form that is read; until then they go unchecked.",
    "unreadable_record": "Mend or remove the record.",
}
WARNINGS = {
    "schema_violation": "Answer with the error instead of running the call, and describe the parameter better.",
    "unknown_tool": "Answer with the list of tools, and check that the prompt names no other.",
    "invalid_call": "Answer with the error, so that the model sends the call again.",
    "repaired_call": "Write the call again as sound JSON in whole tags; a model would learn the slip.",
    "call_in_content": "Turn on the server's tool-call parser, or read the message with box.parse().",
    "shown_call": "Check that the model did not mean it, and where it got the call from.",
    "result_as_user": "Send the result as a tool reply under the call's id.",
    "reused_id": "Keep ids unique in the whole conversation; Anthropic rejects a repeat.",
    "long_result": "Cut or summarise the result; turn.messages() does so with max_chars.",
    "flooding": "Mend the cause, and stop repeats with run(max_repeats=…).",
    "empty_turn": "Leave the message out; some servers, such as Moonshot's, reject it.",
    "unknown_role": "Use a role that your API or chat template takes.",
    "no_description": "Say what the tool does and when to use it.",
    "broken_schema": "Mend the tool's definition; until then its arguments go unchecked.",
    "in_rejected": "Nothing, if this fault is why that side of the pair was rejected.",
    "failed_request": "Send the request again.",
}
# For each reason that a call is invalid.
CURES = {
    "truncated": "Raise max_tokens, and check your stop strings.",
    "malformed": "Show the form in the prompt, or use constrained decoding.",
    "ambiguous": "Show the form in the prompt, or use constrained decoding.",
    "not_literal": "Offer a tool that computes it.",
    "duplicate_key": "Take a list for that parameter.",
    "not_object": "Show an example call.",
    "schema": "Describe the parameter better, or use clamp.",
    "unknown_tool": "Check that the prompt names no other tool.",
    "missing_name": "Show an example call.",
    "untagged": "Use box.prompt().",
    "quoted": "Do not fence the examples in your prompt.",
    "in_reasoning": "Check in_reasoning, and raise max_tokens.",
    "in_result": "Check that the chat template shows tool replies.",
    "rejected_by_server": "Simplify the schema.",
    "too_large": "Raise Limits.",
}


@public
@dataclass(frozen=True)
class Finding:
    """A server would reject a history with an "error". `index` is the message's place, or None for the whole."""

    code: str
    severity: Literal["error", "warning"]
    message: str
    advice: str
    index: int | None = None
    tool: str | None = None
    call_id: str | None = None


def finding(code: str, message: str, index: int | None = None, tool: str = "", call_id: str = "") -> Finding:
    if code in ERRORS:
        return Finding(code, "error", message, ERRORS[code], index, tool or None, call_id or None)
    return Finding(code, "warning", message, WARNINGS[code], index, tool or None, call_id or None)
