"""The requests that go to the upstream: the client's own, its emulated form, and those that ask again."""

from __future__ import annotations

from ..history.convert import convert_history
from ..history.pairing import History
from ..model.message import Message, Text
from ..model.plain import as_list
from ..model.values import Call, Json, Result
from ..turns.toolbox import Toolbox
from ..turns.turn import Turn
from ..wire import codecs
from ..wire.codec import Codec
from ..wire.fields import is_flagged
from ..wire.requests import messages_key
from ..wire.serving.chat import demanded_call, without_tools

_NOT_RUN = Result(
    "Error: this call was not run, because another in the same turn was invalid. Send all of them again.", "error"
)


def history_in(request: Json, codec: Codec) -> list[Json]:
    given = request.get(messages_key(codec.name))
    return codec.encode(Message("user", (Text(given),))) if isinstance(given, str) else as_list(given)


def emulated(request: Json, box: Toolbox | None) -> Json:
    """For a model with no tool support. Many chat templates take one system message, and only as the first."""
    messages = convert_history(history_in(request, codecs.OPENAI), "text").messages
    decoded = list(map(codecs.OPENAI.decode, messages))
    prompts = [it.text for it in decoded if it.role == "system"] + ([box.prompt()] if box else [])
    if box and (demanded := demanded_call(request)) is not None:
        prompts.append(f"You must call {demanded or 'a tool'} now.")
    system = codecs.OPENAI.encode(Message("system", (Text("\n\n".join(prompts)),))) if prompts else []
    rest = [message for message, it in zip(messages, decoded, strict=True) if it.role != "system"]
    return without_tools(request) | {messages_key("text"): system + rest}


def again(request: Json, turn: Turn, codec: Codec) -> Json:
    """The request with the refused turn and its errors added."""
    added = turn.messages({call.id: _NOT_RUN for call in turn.calls}, api=codec.name)
    return request | {messages_key(codec.name): history_in(request, codec) + added}


def just_succeeded(request: Json, codec: Codec, box: Toolbox) -> list[Call]:
    steps = History(history_in(request, codec), box).steps
    answered = (
        slot
        for step in steps[-1:]
        for slot in step.slots
        if slot.reply and not (slot.reply.reply.failed or is_flagged(slot.reply.text))
    )
    return [it for slot in answered for it in slot.verdicts if isinstance(it, Call)]
