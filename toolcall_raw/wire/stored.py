"""Decodes messages as they were stored: in a history, or in a logged response.

Unlike a fresh output, these may be wrong in any way, and `check` must see that. So nothing here mends a message, apart
from a misspelt role, which is noted. The last part finds the model's messages inside a recorded response.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..model.jsondata import as_dict, as_list, dicts_in, without
from ..model.message import CUT_OFF, CallPart, Message, Opaque, Reply, Text, marked
from ..model.values import Json, UsageError, check_is_list
from . import codecs
from .assembler import OutputReport
from .codec import Codec, Path, Shape
from .decoder import apply_ending, decode_output, ending_of
from .langchain import as_plain
from .openai import has_no_other_marks
from .outgoing import kept_apart, portable

_ROLES = frozenset({"system", "developer", "user", "assistant", "model", "tool", "function", "ipython"})
SYSTEM_ROLES = ("system", "developer")
_OTHER_CALL_PARTS = ("tool_call", "tool-call", "tool_call_response")


class OddRole(NamedTuple):
    """A role that no API takes. Left unnoticed, it would hide its message's calls or result."""

    place: int
    spelling: str
    meant: str | None  # Set where only its case, spaces or punctuation differ from a known role's.


class StoredMessages(NamedTuple):
    codec: Codec
    given: list[Json]  # With each misspelt role put right.
    messages: list[Message]  # One for each of those.
    odd_roles: list[OddRole]


def read_history(messages: Iterable[Any], codec: Codec | None = None, mixed: bool = False) -> StoredMessages:
    """Decodes a list of messages with `codec`, or else with the one that most of them are written for.

    With `mixed`, each is read by its own API's codec, and `codec` serves only for a history with no API's marks.
    """
    check_is_list(messages)
    given, odd = [it if type(it) is dict and "type" not in it else as_plain(it) for it in messages], []
    for index, message in enumerate(given):
        if not isinstance(message, dict):
            raise UsageError(f"message {index} is a {type(message).__name__}, not a dict")
        if isinstance(role := message.get("role"), str) and role not in _ROLES:
            plain = unicodedata.normalize("NFKC", role).strip().rstrip(".:").lower()
            odd.append(OddRole(index, role, plain if plain in _ROLES else None))
            if plain in _ROLES:
                given[index] = {**message, "role": plain}
    usual = codec if codec and not mixed else codecs.codec_of_history(given, codec or codecs.OPENAI)
    decoded = [(codecs.codec_of_message(it, usual) if mixed else usual).decode(it) for it in given]
    return StoredMessages(usual, given, _with_servers_results(decoded), odd)


def check_readable(given: list[Json], messages: list[Message]) -> None:
    """Raises for a message that `convert_history` and `trim_history` could not handle without losing it."""
    for index, (each, message) in enumerate(zip(given, messages, strict=True)):
        content = each.get("content", each.get("parts"))
        if cause := what_is_unread(each):
            raise UsageError(f"message {index} {cause}")
        if not message.parts and not isinstance(content, str | list | None):
            raise UsageError(f"message {index} has content of the type {type(content).__name__}, not text or a list")
        if message.role not in _ROLES and not codecs.named(message.api).rules.has_items:
            raise UsageError(f"message {index} has the role {message.role[:40]!r}, which no API takes")


def may_need_user_first(given: list[Json], codec: Codec) -> bool:
    """Whether the history must open with the user. One with no API's marks may be meant for any, so it must."""
    return codec.rules.roles_alternate or not bears_marks_of(given, codec)


def bears_marks_of(given: list[Json], codec: Codec) -> bool:
    return any(codec.shape(it) not in (None, Shape.PLAIN) for it in given)


def other_api(given: Json, codec: Codec) -> str | None:
    """The name of the API whose form the message is in, if this one would reject it for that."""
    has_tool_role = codec.rules.has_tool_role
    if has_tool_role and has_no_other_marks(given):
        return None
    has_parts = isinstance(given.get("content", given.get("parts")), list)
    if given.get("role") == "tool" and not (has_parts or has_tool_role):
        return codecs.OPENAI.name  # That role tells, even with no id.
    other = codecs.codec_of_message(given, codec) if is_foreign(given, codec) else codec
    return None if other is codec or (has_tool_role and other.rules.has_tool_role) else other.name


def _with_servers_results(messages: list[Message]) -> list[Message]:
    """Makes the result of each call that the server ran a part of the model's turn."""
    ran: set[str] = set()
    for index, message in enumerate(messages):
        for part in message.parts:
            if type(part) is Opaque and part.id:
                ran.add(part.id)
            elif ran and isinstance(part, CallPart):
                ran.discard(part.id)
        reply = message.parts[0] if ran and message.role == "tool" and message.parts else None
        if isinstance(reply, Reply) and reply.id in ran:
            messages[index] = message._replace(role="assistant", parts=(Opaque(reply.native),))
    return messages


def as_one_output(messages: list[Message], codec: Codec, finish_reason: str | None) -> Message:
    """The stored messages of one turn, as the model's output."""
    output = messages[-1]
    if len(messages) > 1:
        output = output._replace(parts=tuple(part for message in messages for part in message.parts))
    if len(output.parts) > 1 and not codecs.named(output.api).rules.stores_chunks:
        output = output._replace(parts=kept_apart(output.parts, by_media=False))
    if finish_reason or output.ending.reason:
        report = OutputReport()
        report.end(output.ending.reason or "")
        output = output._replace(ending=ending_of(finish_reason, report))
    return apply_ending(output, codec.rules)


def has_empty_call_list(message: Message, codec: Codec) -> bool:
    is_held_to_it = codec.rules.rejects_empty_call_list and message.role == "assistant"
    return is_held_to_it and as_dict(message.native).get("tool_calls") == []


def is_foreign(given: Json, codec: Codec) -> bool:
    """Whether a message bears another API's marks and not this one's, so that this codec may not see all of it."""
    other, shape = codecs.identify(given)
    return other is not codec and shape not in (None, Shape.PLAIN)


def as_user_text(reply: Reply, text: str, envelope: Json | None, codec: Codec) -> Message:
    """Turns a result that answers no call into a user message with that text. Its other keys stay."""
    others = without(reply.native or {}, *codec.rules.reply_keys) or None
    if codec.rules.results_in_one_message:
        return Message("user", (Text(text, others), *reply.media), codec.name, envelope)
    return Message("user", (Text(text), *reply.media), codec.name, others)


def with_other_result(message: Message, reply: Reply, call: CallPart, text: str) -> Message:
    """The message with `text` in place of what that reply holds. Its other keys stay."""
    codec, old = codecs.named(message.api), reply.native or {}
    address = call._replace(id=reply.id, name=reply.name or call.name)
    [written] = codec.encode(Message("tool", (Reply(text, failed=reply.failed, call=address),)))
    new = codec.decode(written).parts[0].native or {}
    native = without(old, *codec.rules.reply_keys if codec.rules.results_in_one_message else ("images",)) | new
    return message._replace(parts=tuple(Reply(text, native=native) if it is reply else it for it in message.parts))


def with_item_type(message: Json, codec: Codec) -> Json:
    """Gives an assistant's message in Responses its `type`. OpenAI does without that, but llama.cpp does not."""
    return {"type": "message", **message} if codec.rules.has_items and message.get("role") == "assistant" else message


def is_servers_work(part: Opaque) -> bool:
    """Whether it shows that the server ran a tool."""
    return str(as_dict(part.native).get("type")).endswith(("_call", "_tool_use", "_tool_result", "program"))


def is_result(message: Json) -> bool:
    return codecs.codec_of_history([message]).decode(message).role == "tool"


def what_is_unread(message: Any) -> str | None:
    """Why a stored value cannot be audited as a message, if it cannot."""
    if not isinstance(message, dict) or message.keys().isdisjoint(("role", "type", "parts")):
        return "has no role"
    for part in dicts_in(message.get("content") or message.get("parts")):
        if part.get("type") in _OTHER_CALL_PARTS:
            return "holds a call as a content part of a kind that is not read"
    return None


class RecordedOutput(NamedTuple):
    """What a recorded response adds to a history."""

    messages: list[Json]
    path: Path | None  # Where the response holds them. None if it holds them in no such form.
    finish_reason: str | None
    error: str | None = None


def is_whole_response(value: Json) -> bool:
    """Whether this is more than a message, though it may be one too."""
    return codecs.identify(value)[1] is Shape.RESPONSE


def is_response(value: Any) -> bool:
    if not isinstance(value, dict) or (value.get("error") and not value.get("choices")):
        return False
    shape = codecs.identify(value)[1]
    return shape is Shape.RESPONSE or (shape is not None and "role" in value)


def answer_in(response: Json) -> RecordedOutput:
    """Finds the model's messages in a whole recorded response."""
    output = decode_output(response)
    codec = codecs.named(output.api)
    for path in ((),) if "role" in response else codec.rules.outputs:
        held: Any = response
        for step in path:
            held = as_dict(held).get(step) if isinstance(step, str) else next(iter(as_list(held)), None)
        if isinstance(held, list):
            return RecordedOutput(list(map(as_dict, held)), path, output.ending.reason)
        if isinstance(held, dict) and (path or codecs.is_message(held) or "content" in held):
            is_whole = codec.decode(held).role == "assistant"
            message = held if is_whole else {**held, "role": codec.rules.own_role}
            return RecordedOutput([message], path, output.ending.reason)
    return answer_of(output)


def answer_of(output: Message) -> RecordedOutput:
    """Writes an output as it came, faults and all.

    A call is marked only if its form could not show why it is invalid.
    """
    ending, codec = output.ending, codecs.named(output.api)
    parts = list(output.parts)
    for place, part in enumerate(parts):
        if isinstance(part, CallPart) and part.fault and (part.fault is not CUT_OFF or ending.is_sound):
            parts[place] = part._replace(arguments=marked(part, part.source), outside_call_field=False)
    reason = ending.reason if ending.is_sound or (ending.reason and not ending.error) else "aborted"
    return RecordedOutput(codec.encode(output._replace(parts=tuple(parts))), None, reason, ending.error)


def in_form_of(request: list[Json], answer: RecordedOutput) -> RecordedOutput:
    """The answer as it stands in a history like the request's, which may be another API's."""
    codec = codecs.codec_of_history(request)
    if not bears_marks_of(request, codec) or not any(other_api(it, codec) for it in answer.messages):
        return answer
    output = read_history(answer.messages).messages
    parts = tuple(it for message in output for part in message.parts for it in portable(part))
    return answer._replace(messages=codec.encode(Message("assistant", parts, codec.name)), path=None)


def as_response(messages: list[Json]) -> Json:
    """The smallest response that holds these messages."""
    return messages[0] if len(messages) == 1 and "role" in messages[0] else {"output": messages}
