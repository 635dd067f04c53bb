"""Each vendor's real SDK runs the loop against the loopback server, and its request types accept what we send."""

import base64
import json

import anthropic
import mcp.types
import ollama
import openai
import pydantic
import pytest
from google import genai
from google.genai import types as gemini

from toolcall_raw import Toolbox, Usage, check_history, run

from ..support.apis import APIS, SIGNATURE, Say
from ..support.common import assistant, calls_of, native, reasons_of
from ..support.sdks import REQUEST_TYPES, bedrock_client, validate


def get_weather(city: str, days: int = 1) -> str:
    """Current weather in a city."""
    return f"Fog in {city}"


BOX = Toolbox([get_weather])


def with_openai(url, stream):
    create = openai.OpenAI(base_url=f"{url}/v1", api_key="-").chat.completions.create
    options = {"tools": BOX.schemas(strict=True), "tool_choice": BOX.tool_choice("get_weather")}
    return lambda history: create(model="m", messages=history, stream=stream, **options)


def with_responses(url, stream):
    create = openai.OpenAI(base_url=f"{url}/v1", api_key="-").responses.create
    options = {"tools": BOX.schemas("responses"), "tool_choice": BOX.tool_choice("get_weather", "responses")}
    return lambda history: create(model="m", input=history, stream=stream, **options)


def with_anthropic(url, stream):
    create = anthropic.Anthropic(base_url=url, api_key="-").messages.create
    options = {"tools": BOX.schemas("anthropic"), "tool_choice": BOX.tool_choice("get_weather", "anthropic")}
    return lambda history: create(model="m", max_tokens=99, messages=history, stream=stream, **options)


def with_gemini(url, stream):
    client = genai.Client(api_key="-", vertexai=False, http_options={"base_url": url})
    config = {"tools": BOX.schemas("gemini"), "tool_config": BOX.tool_choice("get_weather", "gemini")}
    method = "generate_content_stream" if stream else "generate_content"
    return lambda history: getattr(client.models, method)(model="m", contents=history, config=config)


def with_ollama(url, stream):
    client = ollama.Client(host=url)
    return lambda history: client.chat(model="m", messages=history, tools=BOX.schemas("ollama"), stream=stream)


def with_bedrock(url, stream):
    client = bedrock_client(url)
    config = {"tools": BOX.schemas("bedrock"), "toolChoice": BOX.tool_choice("get_weather", "bedrock")}
    return lambda history: (client.converse_stream if stream else client.converse)(
        modelId="m", messages=history, toolConfig=config
    )


CHATS = {
    "openai": with_openai,
    "responses": with_responses,
    "anthropic": with_anthropic,
    "gemini": with_gemini,
    "ollama": with_ollama,
    "bedrock": with_bedrock,
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_two_rounds(server, api, stream):
    calls = [("get_weather", {"city": "北京", "days": "2"}), ("get_weather", {"days": 1})]
    server.play(Say("Looking.", calls, thought="I need the tool."), Say("Foggy."))
    outcome = run(CHATS[api](server.url, stream), [APIS[api].user("How is the weather?")], BOX)

    first = outcome.turns[0]
    assert (first.api, first.content, first.reasoning) == (api, "Looking.", "I need the tool.")
    assert (calls_of(first), reasons_of(first)) == ([("get_weather", {"city": "北京", "days": 2})], ["schema"])
    cached = 6 if api in ("anthropic", "bedrock") else 0
    assert (outcome.stop_reason, outcome.content, outcome.usage) == ("answered", "Foggy.", Usage(22, 14, 36, cached))
    assert [failed for _, failed in server.results] == [False, True]
    assert server.results[0][0] == "Fog in 北京"
    assert (SIGNATURE in json.dumps(server.requests[1])) == (api not in ("openai", "ollama"))
    assert [finding.code for finding in check_history(outcome.messages, BOX)] == ["schema_violation"]

    message_type, tool_type, choice_type = REQUEST_TYPES[api]
    validate(message_type, json.loads(json.dumps(outcome.messages)))
    validate(tool_type, BOX.schemas(api))
    if choice_type:
        choices = ("auto", "any", "get_weather", *["none"] * (api != "bedrock"))
        validate(choice_type, [BOX.tool_choice(choice, api) for choice in choices])


def test_the_request_types_can_say_no():
    with pytest.raises(pydantic.ValidationError):
        validate(anthropic.types.MessageParam, [{"role": "user", "content": [{"type": "tool_result"}]}])


def test_anthropics_sdk_closes_cut_off_arguments_and_we_refuse_them(server):
    server.play(Say(calls=[("get_weather", {"city": "Rome"}), ("get_weather", '{"city": "Oslo", "days": ')], cut=True))
    client = anthropic.Anthropic(base_url=server.url, api_key="-")
    with client.messages.stream(model="m", max_tokens=9, messages=[APIS["anthropic"].user("Hi")]) as stream:
        message = stream.get_final_message()
    assert message.content[1].input == {"city": "Oslo"}
    turn = BOX.parse(message)
    assert (calls_of(turn), reasons_of(turn)) == ([("get_weather", {"city": "Rome"})], ["truncated"])
    assert reasons_of(BOX.parse(message.model_copy(update={"stop_reason": None}))) == ["truncated"]


def test_geminis_snake_case_dump_and_its_bytes():
    response = gemini.GenerateContentResponse.model_validate(
        APIS["gemini"].response(Say(calls=[("get_weather", {"city": "Oslo"})]))
    )
    for output in (response.model_dump(), response.candidates[0].content):
        turn = BOX.parse(output)
        echo, reply = map(gemini.Content.model_validate, json.loads(json.dumps(turn.messages(BOX.execute(turn)))))
        assert echo.parts[0].thought_signature == base64.b64decode(SIGNATURE)
        assert reply.parts[0].function_response.response == {"output": "Fog in Oslo"}


def test_parts_of_a_response():
    say = Say(calls=[("get_weather", {"city": "Oslo"})])
    items = openai.types.responses.Response.construct(**APIS["responses"].response(say)).output
    message = ollama.ChatResponse(**APIS["ollama"].response(say)).message
    assert [(BOX.parse(it).api, calls_of(BOX.parse(it))) for it in (items, message)] == [
        ("responses", say.calls),
        ("ollama", say.calls),
    ]


def test_tool_definitions_as_sdk_objects():
    schema = {"type": "object", "properties": {"n": {"type": "array", "minItems": 1}}}
    declaration = gemini.FunctionDeclaration(
        name="f", parameters={"type": "OBJECT", "properties": {"n": {"type": "ARRAY", "min_items": 1}}}
    )
    for definition in (
        mcp.types.Tool(name="f", inputSchema=schema),
        declaration,
        gemini.Tool(function_declarations=[declaration]),
        gemini.Tool(function_declarations=[declaration]).model_dump(),
    ):
        assert Toolbox([definition]).schemas("anthropic") == [{"name": "f", "input_schema": schema}]


def test_an_mcp_error_becomes_an_error_status():
    turn = BOX.parse(assistant(native("get_weather", {"city": "Oslo"})))
    fields = {"content": [{"type": "text", "text": "No such city"}], "isError": True}
    for result in (fields, mcp.types.CallToolResult(**fields)):
        [block] = turn.replies({"c1": result}, api="anthropic")[0]["content"]
        assert (block["content"], block["is_error"]) == ("No such city", True)
    assert turn.replies({"c1": mcp.types.CallToolResult(content=fields["content"])})[0]["content"] == "No such city"
