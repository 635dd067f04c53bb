"""The SDKs' own request types, as a check on what we send."""

import collections.abc
import functools

import anthropic
import ollama
import openai
import pydantic
from google.genai import types as gemini

REQUEST_TYPES = {
    "openai": (
        openai.types.chat.ChatCompletionMessageParam,
        openai.types.chat.ChatCompletionToolUnionParam,
        openai.types.chat.ChatCompletionToolChoiceOptionParam,
    ),
    "responses": (
        openai.types.responses.ResponseInputItemParam,
        openai.types.responses.ToolParam,
        openai.types.responses.response_create_params.ToolChoice,
    ),
    "anthropic": (anthropic.types.MessageParam, anthropic.types.ToolParam, anthropic.types.ToolChoiceParam),
    "gemini": (gemini.Content, gemini.Tool, gemini.ToolConfig),
    "ollama": (ollama.Message, ollama.Tool, None),
}


def consume(value):
    """Pydantic checks an `Iterable` field only as it is read."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, collections.abc.Iterator)):
        for item in value:
            consume(item)


@functools.cache
def adapter(kind):
    return pydantic.TypeAdapter(list[kind])


def validate(kind, values):
    consume(adapter(kind).validate_python(values))
