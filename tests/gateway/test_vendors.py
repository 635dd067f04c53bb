"""The gateway, against what real servers send and real clients need."""

import json

import httpx2
import pytest

from toolcall_raw import Toolbox, run
from toolcall_raw.gateway import Transport

from ..support.gateway import serving

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
BOX = Toolbox([{"name": "weather", "parameters": SCHEMA}])
ASK = [{"role": "user", "content": "Is it raining in Oslo?"}]
PATHS = {"openai": "/v1/chat/completions", "responses": "/v1/responses", "anthropic": "/v1/messages"}
GOOD, BAD = '{"city": "Oslo"}', '{"town": "Oslo"}'


def body_for(api, **fields):
    return {"model": "m", "input" if api == "responses" else "messages": ASK, "tools": BOX.schemas(api), **fields}


def through(api, *answers, headers=None, content=None, **fields):
    """The client's response, and the requests that the upstream got. The last answer repeats."""
    seen = []

    def upstream(request):
        seen.append(request)
        answer = answers[min(len(seen), len(answers)) - 1]
        if isinstance(answer, list):
            text = "".join(f"data: {json.dumps(event)}\n\n" for event in answer)
            return httpx2.Response(200, text=text, headers={"content-type": "text/event-stream"})
        status, body = answer if isinstance(answer, tuple) else (200, answer)
        return httpx2.Response(status, json=body)

    content = content or json.dumps(body_for(api, **fields)).encode()
    with httpx2.Client(transport=Transport(httpx2.MockTransport(upstream))) as client:
        return client.post("http://127.0.0.1" + PATHS[api], content=content, headers=headers), seen


def events(response):
    return [json.loads(line[5:]) for line in response.text.split("\n") if line.startswith("data: {")]


def chunk(finish_reason=None, extra=(), **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {"id": "c1", "object": "chat.completion.chunk", "model": "m", "choices": [choice], **dict(extra)}


def completion(arguments):
    call = {"id": "a1", "type": "function", "function": {"name": "weather", "arguments": arguments}}
    message = {"role": "assistant", "content": None, "tool_calls": [call]}
    return {"id": "c1", "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}]}


def call_item(id, arguments):
    item = {"type": "function_call", "id": id, "call_id": "call_" + id, "status": "completed"}
    return item | {"name": "weather", "arguments": arguments}


def said(text, **fields):
    part = {"type": "output_text", "text": text, "annotations": [], **fields}
    return {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]}


def response_of(*items):
    return {"id": "resp_1", "object": "response", "status": "completed", "output": list(items)}


def stream_of(*items, final=None):
    made = [{"type": "response.created", "response": {"id": "resp_1", "status": "in_progress", "output": []}}]
    for index, item in enumerate(items):
        added = item | {"content": []} if item["type"] == "message" else item
        made.append({"type": "response.output_item.added", "output_index": index, "item": added})
        for part in item.get("content", ()):
            place = {"output_index": index, "item_id": item["id"], "content_index": 0}
            made.append({"type": "response.output_text.delta", **place, "delta": part["text"]})
            for note in part["annotations"]:
                made.append({"type": "response.output_text.annotation.added", **place, "annotation": note})
        made.append({"type": "response.output_item.done", "output_index": index, "item": item})
    return [*made, {"type": "response.completed", "response": response_of(*(final or items))}]


OLLAMA_FAULT = """error parsing tool call: raw='{"city": "Oslo"}]', err=invalid character ']' after top-level value"""
LLAMA_FAULT = "The model produced output that does not match the expected peg-native format"
GROQ_TEXT = '{"name": "weather", "arguments": {"town": "Oslo"}}'
REFUSALS = {
    "ollama": (500, {"error": {"message": OLLAMA_FAULT, "type": "api_error", "param": None, "code": None}}),
    "llama.cpp": (500, {"error": {"code": 500, "message": LLAMA_FAULT, "type": "server_error"}}),
    "groq": (400, {"error": {"code": "tool_use_failed", "message": "Bad call.", "failed_generation": GROQ_TEXT}}),
}


@pytest.mark.parametrize("server", REFUSALS)
def test_call_that_the_servers_parser_refused_is_asked_for_again(server):
    # github.com/ollama/ollama/issues/17638; github.com/ggml-org/llama.cpp/issues/27025; pydantic-ai, test_groq
    response, seen = through("openai", REFUSALS[server], completion(GOOD))
    assert (response.json(), len(seen)) == (completion(GOOD), 2)


def test_loop_goes_on_after_ollama_refuses_a_call():
    # ollama, harmony/harmonyparser.go: the error holds the model's text, as Groq's failed_generation does.
    import openai

    answers = iter([REFUSALS["ollama"], (200, {"choices": [{"message": {"role": "assistant", "content": "No."}}]})])

    def upstream(request):
        status, body = next(answers)
        return httpx2.Response(status, json=body)

    http = httpx2.Client(transport=httpx2.MockTransport(upstream))
    client = openai.OpenAI(base_url="http://127.0.0.1/v1", api_key="dummy", http_client=http, max_retries=0)
    outcome = run(lambda messages: client.chat.completions.create(model="m", messages=messages), ASK, BOX)
    assert outcome.content == "No."


def test_stream_that_ollama_broke_off_is_not_closed_as_whole():
    # ollama, middleware/openai.go: after the first byte, a parser's error becomes an empty chunk, with no [DONE].
    broken = [chunk(role="assistant", reasoning="I must look."), chunk(content="")]
    call = completion(GOOD)["choices"][0]["message"]["tool_calls"][0] | {"index": 0}
    response, seen = through("openai", broken, [chunk("tool_calls", tool_calls=[call])], stream=True)
    assert (len(seen), events(response), "[DONE]" in response.text) == (1, broken, False)


@pytest.mark.parametrize("code", ["insufficient_quota", "context_length_exceeded"])
def test_responses_stream_error_keeps_its_code(code):
    # vercel/ai, __fixtures__/openai-error.1.chunks.txt; openai/codex, codex-api/src/sse/responses.rs acts on the code.
    failed = {"id": "resp_1", "status": "failed", "output": [], "error": {"code": code, "message": "Too much."}}
    response, _ = through("responses", [stream_of()[0], {"type": "response.failed", "response": failed}], stream=True)
    assert events(response)[-1]["response"]["error"]["code"] == code


def test_anthropic_stream_error_keeps_its_type():
    # vercel/ai, packages/anthropic/src: only a stream's `overloaded_error` is retried.
    start = {"type": "message_start", "message": {"id": "m1", "role": "assistant", "content": [], "usage": {}}}
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    response, _ = through("anthropic", [start, error], stream=True)
    assert events(response)[-1]["error"]["type"] == "overloaded_error"


def test_search_that_xai_ran_is_no_invalid_call():
    # vercel/ai, packages/xai/src/responses/__fixtures__/xai-x-search-tool.chunks.txt
    search = {"type": "custom_tool_call", "id": "ctc_1", "call_id": "xs_call_1", "status": "completed"}
    search |= {"name": "x_keyword_search", "input": '{"query": "rain in Oslo"}'}
    tools = [*BOX.schemas("responses"), {"type": "x_search"}]
    response, seen = through("responses", response_of(search, said("It is dry.")), tools=tools)
    assert (response.status_code, len(seen)) == (200, 1)


VERDICT = {"choices": [], "moderation": {"output": {"results": [{"flagged": True}]}}}
FILTERS = {"id": "", "choices": [], "prompt_filter_results": [{"prompt_index": 0, "content_filter_results": {}}]}
ENDINGS = {
    "moderation": [chunk(content="No."), chunk("stop"), chunk(extra=VERDICT)],
    "prompt_filter_results": [FILTERS, chunk(content="No."), chunk("stop")],
    "x_groq": [chunk(content="No."), chunk("stop", {"x_groq": {"usage": {"total_tokens": 7}}})],
}


@pytest.mark.parametrize("field", ENDINGS)
def test_field_of_a_chunk_with_no_text_passes_through(field):
    # pydantic-ai, test_openai_moderation_stream.yaml and test_groq; vercel/ai, azure-model-router.1.chunks.txt
    response, _ = through("openai", ENDINGS[field], stream=True)
    assert any(field in event for event in events(response))


def test_tool_that_is_loaded_later_does_not_switch_the_gateway_off():
    # pydantic-ai, test_openai_promotes_local_search_history_round_trip.yaml: it is in `tools` and in the input.
    [tool] = BOX.schemas("responses")
    loaded = [*ASK, {"type": "tool_search_output", "execution": "client", "call_id": "s1", "tools": [tool]}]
    answer = response_of(call_item("fc_1", "{'city': 'Oslo'}"))
    response, _ = through("responses", answer, input=loaded, tools=[tool | {"defer_loading": True}])
    assert response.json()["output"][0]["arguments"] == GOOD


def test_signed_request_is_not_sent_again_with_another_body():
    # openai, lib/_bedrock_auth.py; anthropic, _cloud_clients/aws/_client.py: the signature covers the body.
    signature = "AWS4-HMAC-SHA256 Credential=dummy/20260101/us-east-1/bedrock/aws4_request, Signature=00"
    response, seen = through("openai", completion(BAD), completion(GOOD), headers={"authorization": signature})
    assert (response.status_code, len(seen)) == (422, 1)


def test_upstream_key_reaches_a_messages_server_that_reads_only_bearer(server):
    # vllm, AuthenticationMiddleware.verify_token: it reads only `Authorization`, on /v1/messages too.
    with serving(server.url, TOOLCALL_RAW_UPSTREAM_KEY="dummy") as gateway:
        httpx2.post(
            f"{gateway.url}/v1/messages", json=body_for("anthropic"), headers={"authorization": "Bearer unused"}
        )
    assert (server.headers[0]["authorization"], server.headers[0]["x-api-key"]) == ("Bearer dummy", "dummy")


def test_bearer_in_lower_case_is_accepted(server):
    # RFC 9110, section 11.1: the scheme's name is case-insensitive.
    with serving(server.url, TOOLCALL_RAW_KEY="dummy") as gateway:
        headers = {"authorization": "bearer dummy"}
        assert httpx2.post(gateway.url + PATHS["openai"], json=body_for("openai"), headers=headers).status_code == 200
