"""What a chat template takes: OpenAI's form, with `arguments` as an object and `content` never null.

A template writes `arguments` out as JSON itself, or loops over its items, so text there is encoded twice or raises.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..model.jsondata import as_dict, as_list, as_text, dicts_in, without
from ..model.message import CallPart, Message, Reply
from ..model.values import Json, UsageError
from ..tools.rewriting import FOR_TEMPLATES
from ..tools.tool import Tool
from . import openai, text
from .codec import Codec, must_be_text
from .fields import ARGUMENT_KEYS, PDF, SPEAKERS, USUAL_TYPES, built_in_definition


def _takes_plain(message: Json) -> bool:
    """Whether a template takes this unmarked message. It ignores unknown keys, but may raise on a list of texts."""
    types = {as_text(as_dict(block).get("type")) for block in as_list(message.get("content"))}
    is_taken = isinstance(message.get("content"), str) or not types <= {"text", "file"}
    return is_taken and message.get("role") in SPEAKERS


RULES = openai.RULES._replace(
    legal_name=text.RULES.legal_name,
    name_rule=text.RULES.name_rule,
    foreign_id=r"[A-Za-z0-9]{9}",  # Mistral's templates raise on any other.
    converted_id=r"(?s).+",
    arguments_are_text=False,
    shows_reasoning=True,
    system_roles=("system",),
    media_types=tuple(it for it in USUAL_TYPES if it != PDF),
    takes_plain=_takes_plain,
    shape_rules=[("its content is not text", must_be_text("content", "text", "role", ("system", "user")))],
    rewrites=FOR_TEMPLATES,
    strict_rewrites=(),
)


def is_in_this_form(messages: Sequence[Json]) -> bool:
    """Whether a history is for a chat template.

    Object arguments alone do not tell, being a common fault with OpenAI.
    """
    calls = (call for it in messages for call in dicts_in(it.get("tool_calls")))
    has_objects = all(isinstance(as_dict(call.get("function")).get("arguments"), dict) for call in calls)
    names_results = all("name" in it for it in messages if "tool_call_id" in it)
    return has_objects and names_results and all(it.get("content") is not None for it in messages)


def _decode(message: Json) -> Message:
    return openai.decode(message)._replace(api="transformers")


def _encode(message: Message) -> list[Json]:
    written = openai.encode(message, _write_call, _write_reply)
    if message.reasoning and message.reasoning != openai.decode(message.native or {}).reasoning:
        written[0]["reasoning_content"] = message.reasoning
    return [it if it.get("content") is not None else {**it, "content": ""} for it in written]


def _write_call(call: CallPart) -> Json:
    kept = without(call.native or {}, "name", *ARGUMENT_KEYS)
    return kept | {"id": call.id, "type": "function", "function": openai.function_with_object(call)}


def _write_reply(reply: Reply) -> Json:
    """Writes a result with its tool's name, under which some templates show it."""
    return openai.write_reply(reply) | ({"name": reply.call.name} if reply.call else {})


def _write_tools(tools: Sequence[Tool]) -> list[Json]:
    """Writes each tool with a description and properties, even empty ones, since many templates raise without them."""
    return [built_in_definition(tool, "transformers") or _write_tool(tool) for tool in tools]


def _write_tool(tool: Tool) -> Json:
    parameters = tool.parameters or {"type": "object", "properties": {}}
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


def _tool_choice(choice: str | Tool) -> Any:
    raise UsageError("a chat template has no tool_choice; constrain the model's answer with box.call_schema()")


TRANSFORMERS: Codec = openai.OPENAI._replace(
    name="transformers", rules=RULES, decode=_decode, encode=_encode, write_tools=_write_tools, tool_choice=_tool_choice
)
