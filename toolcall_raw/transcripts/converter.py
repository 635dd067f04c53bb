"""A stored conversation and its tools as a request in another API's form."""

from __future__ import annotations

from ..history.convert import convert
from ..history.fix import Change
from ..model.errors import SchemaError
from ..model.plain import as_list
from ..model.values import Json
from ..tools.tool import Tool
from ..turns.pairing import History
from ..turns.toolbox import Toolbox
from ..wire import codecs
from ..wire.codec import Codec
from ..wire.offering import as_offered
from ..wire.requests import as_request, messages_key
from .conversation import Conversation
from .renaming import with_legal_names
from .toolboxes import NOT_READ, toolbox_of


def convert_record(conversation: Conversation, given: Toolbox | None, codec: Codec) -> tuple[Json, list[Change]]:
    """A preference pair becomes two whole conversations, under `chosen` and `rejected`."""
    history = _history(conversation, conversation.lead_up + conversation.messages, codec)
    box, faults = toolbox_of(conversation, given)
    tools, losses = _tools_for(box, history, codec)
    losses += (Change("tool_dropped", f"left out a tool: {it.message}", -1) for it in faults)
    if len(as_list(conversation.tools)) > len(_readable(box)) + len(faults):
        losses.append(Change("tool_dropped", "left out a tool that the server runs", -1))
    system = conversation.system
    if codec is codecs.TEXT and box and not history.teaches_tags:
        system = "\n\n".join(filter(None, (system, Toolbox(_readable(box)).prompt())))
    if rejected := conversation.rejected:  # The prompt is converted once, so that both sides have the same ids in it.
        prompt = convert(_history(conversation, rejected.lead_up, codec), codec, system)
        answers = conversation.messages[conversation.split :], rejected.messages
        converted, other = (
            convert(_history(conversation, prompt.messages + it, codec), codec, prompt.system or "") for it in answers
        )
        losses += prompt.losses + other.losses
    else:
        converted = convert(history, codec, system)
    request = as_request(codec, converted.messages, converted.system, [] if codec is codecs.TEXT else tools)
    if rejected:
        request = {"chosen": request.pop(messages_key(codec.name)), "rejected": other.messages, **request}
    return with_legal_names(conversation.other_keys, box, codec) | request, losses + converted.losses


def _history(conversation: Conversation, messages: list[Json], codec: Codec) -> History:
    positional = conversation.positional or conversation.ends_in_text
    return History(messages, None, positional, conversation.finish_reason, codec=codec, mixed=True)


def _readable(box: Toolbox | None) -> list[Tool]:
    return [it for it in (box.tools if box else None) or () if it.description != NOT_READ]


def _tools_for(box: Toolbox | None, history: History, codec: Codec) -> tuple[list[Json], list[Change]]:
    kept, losses = [], []
    for tool in _readable(box):
        try:
            codec.write_tools(as_offered([tool], codec))
        except SchemaError as error:
            losses.append(Change("tool_dropped", f"left out a tool: {error}", -1))
        else:
            kept.append(tool)
    if codec.rules.calls_need_tools and not kept:
        kept = list(map(Tool, dict.fromkeys(it.name or "invalid_call" for it in history.slots)))
        added = "listed the tool {!r} with no parameters, since the API demands tools beside calls"
        losses += (Change("tool_added", added.format(it.name[:80]), -1) for it in kept)
    offered = as_offered(kept, codec)
    renamed = ((own.name, it.name) for own, it in zip(kept, offered, strict=True) if own.name != it.name)
    losses += (Change("illegal_name", f"renamed the tool {own[:80]!r} to {name!r}", -1) for own, name in renamed)
    return codec.write_tools(offered), losses
