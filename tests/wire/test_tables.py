"""Every value that the SDKs' types know has a row in our tables."""

import importlib.metadata
import re
import typing
import warnings

import anthropic.types
import anthropic.types.beta as beta
import ollama
import pytest
from google.genai import types as genai
from openai.types import chat, responses
from openai.types.chat import chat_completion, chat_completion_chunk

from toolcall_raw.tools.schema import normalise
from toolcall_raw.wire import anthropic as our_anthropic
from toolcall_raw.wire import bedrock, gemini, openai
from toolcall_raw.wire import responses as our_responses
from toolcall_raw.wire import responses_items as items

from ..support.sdks import bedrock_model

CHECKED = {"openai": "3.76.1", "anthropic": "2.25.0", "google-genai": "3.12.0", "ollama": "0.6.5", "botocore": "1.45.8"}


def members(kind):
    """The classes or literal values of a union."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if hasattr(kind, "__value__"):
        return members(kind.__value__)
    if origin is typing.Literal:
        return set(arguments)
    if origin is None:
        return {kind} - {type(None)}
    return {it for each in (arguments[:1] if origin is typing.Annotated else arguments) for it in members(each)}


def field(model, name):
    return members(model.model_fields[name].annotation)


def tags(*unions):
    return {tag for union in unions for model in members(union) for tag in field(model, "type")}


def shape(name):
    return bedrock_model().shape_for(name)


def is_json_schema(keyword):
    import jsonschema

    notes = {"description", "title", "default", "example", "propertyOrdering", "$defs"}
    sample = {"defs": {}, "ref": "#/defs/a", "nullable": True}.get(keyword, 1)
    return normalise({keyword: sample}).keys() <= {*jsonschema.Draft202012Validator.VALIDATORS, *notes}


RESPONSES_EVENTS = {*our_responses.DELTAS, *our_responses.ARGUMENTS_DONE, *our_responses.ITEM_EVENTS, "error"}
# For each table: the SDK, its values, and ours.
TABLES = {
    "chat finish reasons": (
        "openai",
        lambda: field(chat_completion.Choice, "finish_reason") | field(chat_completion_chunk.Choice, "finish_reason"),
        openai.FINISH_REASONS,
    ),
    "chat call types": ("openai", lambda: tags(chat.ChatCompletionMessageToolCallUnion), {"function", "custom"}),
    "response statuses": (
        "openai",
        lambda: members(responses.ResponseStatus) | field(responses.response.IncompleteDetails, "reason"),
        our_responses.FINISH_REASONS,
    ),
    "call statuses": ("openai", lambda: field(responses.ResponseFunctionToolCall, "status"), items.STATUSES),
    "output items": (
        "openai",
        lambda: tags(responses.ResponseOutputItem),
        {*items.CALLS, *items.REPLIES, *items.FROM_THE_SERVER, *items.FROM_THE_APP, "message", "reasoning"},
    ),
    "response events": (
        "openai",
        lambda: {
            it for it in tags(responses.ResponseStreamEvent) if not re.fullmatch(our_responses.PROGRESS_EVENTS, it)
        },
        {*RESPONSES_EVENTS, *our_responses.END_EVENTS},
    ),
    "stop reasons": (
        "anthropic",
        lambda: members(anthropic.types.StopReason) | members(beta.BetaStopReason),
        our_anthropic.FINISH_REASONS,
    ),
    "content blocks": (
        "anthropic",
        lambda: tags(anthropic.types.ContentBlock, beta.BetaContentBlock),
        {*our_anthropic.OPAQUE_BLOCKS, "text", "thinking", "tool_use"},
    ),
    "block deltas": ("anthropic", lambda: tags(beta.BetaRawContentBlockDelta), our_anthropic.DELTAS),
    "message events": ("anthropic", lambda: tags(beta.BetaRawMessageStreamEvent), our_anthropic.EVENTS),
    "gemini finish reasons": (
        "google-genai",
        lambda: {reason.value.lower() for reason in genai.FinishReason},
        gemini.FINISH_REASONS,
    ),
    "gemini parts": (
        "google-genai",
        lambda: {it.alias for it in genai.Part.model_fields.values()},
        {*gemini.OPAQUE_FIELDS, "text", "functionCall", "functionResponse"},
    ),
    "gemini schema fields": (
        "google-genai",
        lambda: {name for name in genai.Schema.model_fields if name == "type" or not is_json_schema(name)},
        {"type"},
    ),
    "bedrock stop reasons": ("botocore", lambda: set(shape("StopReason").enum), bedrock.FINISH_REASONS),
    "bedrock blocks": ("botocore", lambda: set(shape("ContentBlock").members), bedrock.BLOCKS),
    "bedrock deltas": ("botocore", lambda: set(shape("ContentBlockDelta").members), bedrock.DELTAS),
    "bedrock events": (
        "botocore",
        lambda: {it for it in shape("ConverseStreamOutput").members if not it.endswith("Exception")},
        bedrock.EVENTS,
    ),
    "ollama message fields": (
        "ollama",
        lambda: set(ollama.Message.model_fields),
        {"role", "content", "thinking", "images", "tool_name", "tool_calls"},
    ),
}


@pytest.mark.parametrize("table", TABLES)
def test_no_value_of_an_sdk_is_missing(table):
    """In another version than the one that was checked, a missing value is named in a warning."""
    sdk, values, ours = TABLES[table]
    version = importlib.metadata.version(sdk)
    try:
        missing = sorted(values() - set(ours)) if values() else ["(the SDK has none)"]
    except (AttributeError, KeyError) as error:
        missing = [f"(the SDK's types have moved: {error})"]
    if missing and version != CHECKED[sdk]:
        warnings.warn(f"{sdk} {version} has {table} that we lack: {missing}", stacklevel=1)
    else:
        assert not missing
