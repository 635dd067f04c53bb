"""The SDKs' own request types, as a check on what we send."""

import collections.abc
import functools

import anthropic
import boto3
import botocore.session
import botocore.validate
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
    "bedrock": ("Message", "Tool", "ToolChoice"),
}


@functools.cache
def bedrock_model():
    return botocore.session.get_session().get_service_model("bedrock-runtime")


def bedrock_client(url):
    keys = {"aws_access_key_id": "-", "aws_secret_access_key": "-"}
    return boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)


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
    if isinstance(kind, str):
        for value in values:
            botocore.validate.validate_parameters(value, bedrock_model().shape_for(kind))
        return
    if kind is ollama.Message:  # Its client does the same before it checks them.
        values = [{**it, "images": [{"value": data} for data in it.get("images", ())]} for it in values]
    consume(adapter(kind).validate_python(values))
