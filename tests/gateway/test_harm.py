"""What works without the gateway works with it, and the servers' own refusals are known in their real words."""

import gzip
import json
import logging

import anthropic
import httpx2
import openai
import pytest
import zstandard

from toolcall_raw import RunError, Tool, Toolbox, run
from toolcall_raw.gateway import Transport

from ..support.gateway import serving
from ..support.loopback import (
    ASK,
    CHAT_TOOLS,
    PATH,
    RESPONSES_TOOLS,
    call,
    chunks,
    completion,
    message,
    openai_client,
    response,
    response_events,
    upstream,
)

READ = call("read_file", {"path": "a.txt"})
DELETE_IN_TEXT = '<tool_call>{"name": "delete_file", "arguments": {"path": "a.txt"}}</tool_call>'
READ_IN_TEXT = '<tool>{"name": "read_file", "arguments": {"path": "a.txt"}}</tool>'
WAS_READ = [("read_file", {"path": "a.txt"})]


def ask(server, messages=ASK, **request):
    """The text and the calls that the client gets."""
    reply = openai_client(server).chat.completions.create(model="m", messages=messages, tools=CHAT_TOOLS, **request)
    parts = [it.choices[0].delta for it in reply if it.choices] if request.get("stream") else [reply.choices[0].message]
    calls = [it.function for part in parts for it in part.tool_calls or ()]
    return "".join(it.content or "" for it in parts), [(it.name, json.loads(it.arguments)) for it in calls]


def error(status, body):
    return lambda request: request.answer(json.dumps(body).encode(), status=status)


# Answers that are lost


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    "text",
    [
        "Usage: asdf plugin add <tool> [git-url]",
        "The syntax is npx <tool> [flags], as usual.",
        "To read its manual, type man <tool>",
        "Every call of that model begins with <tool_call>",
    ],
)
def test_an_answer_that_uses_a_tag_as_a_word_reaches_the_client(text, stream):
    """It names no tool and holds no arguments, so the model is asked once at most and the client gets all of it."""
    with upstream(chunks(text) if stream else completion(text)) as server:
        assert ask(server, stream=stream) == (text, [])
        assert len(server.requests) <= 2


def test_such_an_answer_reaches_an_anthropic_client():
    """The same holds on Messages."""
    text = "Usage: mise exec <tool> [args...]"
    with upstream(message({"type": "text", "text": text})) as server:
        client = anthropic.Anthropic(base_url=server.url, api_key="-", http_client=httpx2.Client(transport=Transport()))
        tools = [{"name": "read_file", "input_schema": PATH}]
        reply = client.messages.create(model="m", max_tokens=99, messages=ASK, tools=tools)
    assert [it.text for it in reply.content] == [text]


@pytest.mark.parametrize(
    "caption",
    [
        "Action: read_file",
        "<read_file>\nI am opening a.txt now.",
        '<tool name="read_file">Reading a.txt</tool>',
        "The usage line is probably run <tool> [options]",
    ],
)
def test_a_caption_does_not_cost_the_client_a_valid_native_call(caption):
    """Text that only names the call, or no tool at all, is no second call."""
    with upstream(completion(caption, [READ])) as server:
        assert ask(server)[1] == WAS_READ


def test_a_call_that_is_broken_every_time_is_still_refused():
    """A real attempt does not become an answer."""
    broken = 'I will remove it.\n<tool>{"name": "delete_file", "arguments": {"path": 2+3}}</tool>'
    with upstream(completion(broken)) as server, pytest.raises(openai.UnprocessableEntityError):
        ask(server)


@pytest.mark.parametrize(
    ("text", "doubtful"),
    [
        ("<read_file>Let me open it.</read_file>", []),
        ("Action: read_file", []),
        ("<read_file>b.txt</read_file>", [True]),
        ("<read_file>everything under .</read_file>", [True]),
        ("<read_file>a.txt b.txt</read_file>", [True]),
        ("<tool_call>\nReading the file", [True]),
        ("<tool>delete_file</tool>", [False]),
        ("<read_file>\n<path>b.txt", [False]),
        ("Action: read_file\nAction Input: b.txt", [False]),
    ],
)
def test_what_may_be_a_second_call_beside_a_native_one_is_still_reported(text, doubtful):
    turn = Toolbox(CHAT_TOOLS).parse(completion(text, [READ]))
    assert (len(turn.calls), [it.doubtful for it in turn.invalid_calls]) == (1, doubtful)


# Calls that nobody meant


@pytest.mark.parametrize(
    "answer",
    [f"You pasted this:\n{DELETE_IN_TEXT}\nIt would remove a.txt.", f"The line that did it is: {DELETE_IN_TEXT}"],
    ids=["in the middle", "at the end"],
)
def test_a_call_that_the_user_pasted_is_not_made_when_the_model_quotes_it(answer):
    """Quoted word for word among prose, it is shown or doubtful, and the answer keeps it."""
    pasted = [{"role": "user", "content": f"Why is my file gone? The log has this:\n{DELETE_IN_TEXT}"}]
    with upstream(completion(answer), completion("I was only quoting your log.")) as server:
        assert ask(server, pasted) == (answer, [])


def test_an_example_from_the_system_prompt_is_not_made_when_the_model_quotes_it():
    """The same holds for the app's own example of a call."""
    messages = [
        {"role": "system", "content": f"To remove a file, write:\n{DELETE_IN_TEXT}"},
        {"role": "user", "content": "How would you remove a file? Do not do it."},
    ]
    answer = f"I would write this:\n{DELETE_IN_TEXT}\nI have not done so."
    with upstream(completion(answer), completion("That was only an example.")) as server:
        assert ask(server, messages) == (answer, [])


def test_a_pasted_call_that_the_user_wants_made_is_made():
    """A reply that is nothing but the call makes it, at the latest when the model is asked once."""
    with upstream(completion(READ_IN_TEXT)) as server:
        assert ask(server, [{"role": "user", "content": f"Run this again: {READ_IN_TEXT}"}])[1] == WAS_READ


def test_a_second_call_with_other_arguments_reaches_the_client():
    """Only a call with the same arguments can be the repeat of one that the model did not see."""
    bare = completion('{"name": "read_file", "arguments": {"path": "b.txt"}}')
    tagged = completion(READ_IN_TEXT.replace("tool>", "tool_call>"))
    with upstream(bare, tagged, completion("Both files are empty.")) as server:
        first = openai_client(server).chat.completions.create(model="m", messages=ASK, tools=CHAT_TOOLS).choices[0]
        reply = {"role": "tool", "tool_call_id": first.message.tool_calls[0].id, "content": "Empty."}
        assert ask(server, [*ASK, first.message.model_dump(exclude_none=True), reply])[1] == WAS_READ


# The server's state


@pytest.mark.parametrize("said", ["", "I will read it."], ids=["not begun", "begun"])
def test_a_client_can_go_on_from_the_id_of_a_streamed_response_that_was_asked_for_again(said):
    """A stream that has not begun gets the last try's id. One that has keeps its own, which then leads to that."""
    stored = {"resp_1": "call_1", "resp_2": "call_2"}

    def turn(number, arguments, text=""):
        item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", "name": "read_file"}
        content = [{"type": "output_text", "text": text, "annotations": []}]
        words = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}
        events = response_events(*[words] * bool(text), item | {"arguments": arguments, "status": "completed"})
        return [
            it | {"response": it["response"] | {"id": f"resp_{number}"}} if "response" in it else it for it in events
        ]

    def going_on(request):
        if stored.get(request.body["previous_response_id"]) == request.body["input"][0]["call_id"]:
            return response()
        return error(400, {"error": {"message": "No tool call found for function call output."}})(request)

    with upstream(turn(1, '{"file": 1}', said), turn(2, '{"path": "a.txt"}'), going_on) as server:
        client = openai_client(server)
        with client.responses.stream(model="m", input="Read a.txt.", tools=RESPONSES_TOOLS) as stream:
            final = stream.get_final_response()
        result = {"type": "function_call_output", "call_id": final.output[-1].call_id, "output": "Empty."}
        client.responses.create(model="m", input=[result], tools=RESPONSES_TOOLS, previous_response_id=final.id)
    assert (final.id, final.output_text) == ("resp_1" if said else "resp_2", said)


# Compressed requests


def post_compressed(encoding, compress, decompress, *replies):
    """The client's first call, and the requests as an upstream reads them by their own header."""
    requests = []

    def answer(request):
        is_compressed = request.headers.get("content-encoding") == encoding
        requests.append(json.loads(decompress(request.content) if is_compressed else request.content))
        return httpx2.Response(200, json=replies[len(requests) - 1])

    body = compress(json.dumps({"model": "m", "messages": ASK, "tools": CHAT_TOOLS}).encode())
    headers = {"content-type": "application/json", "content-encoding": encoding}
    with httpx2.Client(transport=Transport(httpx2.MockTransport(answer))) as client:
        reply = client.post("http://127.0.0.1/v1/chat/completions", content=body, headers=headers)
    return reply.json()["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"], requests


def test_a_request_in_gzip_is_served_like_any_other():
    """Its invalid call is asked for again, in a body that fits its headers."""
    replies = completion(None, [call("read_file", {"file": 1})]), completion(None, [READ])
    arguments, requests = post_compressed("gzip", gzip.compress, gzip.decompress, *replies)
    assert (json.loads(arguments), len(requests)) == ({"path": "a.txt"}, 2)


def test_a_request_in_zstd_is_served_too():
    broken = completion(None, [call("read_file", "{'path': 'a.txt',}")])
    arguments, _ = post_compressed("zstd", zstandard.compress, zstandard.decompress, broken)
    assert json.loads(arguments) == {"path": "a.txt"}


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("compress", lambda it: it[::-1]),
        ("gzip", lambda it: it[::-1]),
        ("gzip", lambda it: gzip.compress(it + b" " * 2**26)),
    ],
    ids=["unknown", "damaged", "too large"],
)
def test_a_body_that_cannot_be_decompressed_passes_as_it_is_and_is_logged(encoding, compress, caplog):
    """The gateway is never switched off in silence."""
    broken = completion(None, [call("read_file", "{'path': 'a.txt',}")])
    with caplog.at_level(logging.INFO, "toolcall_raw.gateway"):
        arguments, _ = post_compressed(encoding, compress, lambda it: "{}", broken)
    assert (arguments, "passed on unread" in caplog.text) == ("{'path': 'a.txt',}", True)


# Refusals of `tools`

NAMED = {"type": "function", "function": {"name": "read_file"}}


@pytest.mark.parametrize(
    ("words", "choice"),
    [
        ("`tool calling` is not supported with this model", "auto"),
        ('tool_choice="required" requires --tool-call-parser to be set', "required"),
        ('tool_choice=function "read_file" requires --tool-call-parser to be set', NAMED),
    ],
    ids=["Groq", "vLLM, required", "vLLM, named"],
)
def test_a_refusal_of_tools_is_emulated(words, choice):
    """The second request has the tools in its prompt, and the client gets a native call."""
    refusal = error(400, {"error": {"message": words, "type": "invalid_request_error"}})
    with upstream(lambda it: refusal(it) if "tools" in it.body else completion(READ_IN_TEXT)) as server:
        assert ask(server, tool_choice=choice)[1] == WAS_READ


# Refusals of a call. Ollama's words are those of its model/parsers folder, by file.

OLLAMA = {
    "qwen3": "failed to parse JSON: unexpected end of JSON input",
    "qwen3, no name": "empty function name",
    "qwen3vl": "invalid character ']' after object key:value pair",
    "glm46": "mismatched arg_key and arg_value counts: 2 keys, 1 values",
    "glm46, at the end": 'incomplete GLM tool call: required argument "path" is missing for tool "read_file"',
    "laguna": "failed to parse Laguna JSON tool call: unexpected end of JSON input",
    "glimmer": "parse Glimmer call to read_file: malformed ATEM parameter",
    "glimmer, unknown": 'undeclared Glimmer function "open"',
    "glimmer, two names": 'Glimmer recipient "read_file" does not match ATEM invoke "open"',
    "laguna, no name": "empty Laguna tool call name",
    "ministral": "tool 'open' not found",
    "ministral, a list": "json: cannot unmarshal array into Go value of type map[string]interface {}",
}


@pytest.mark.parametrize("parser", OLLAMA)
def test_a_call_that_one_of_ollamas_parsers_refused_is_asked_for_again(parser):
    """Each parser has its own words, and all come with status 500."""
    refusal = error(500, {"error": {"message": OLLAMA[parser], "type": "api_error", "param": None, "code": None}})
    with upstream(refusal, completion(None, [READ])) as server:
        assert ask(server)[1] == WAS_READ


def test_a_call_that_groq_refused_without_quoting_it_is_asked_for_again():
    """The code `tool_use_failed` is enough, with no `failed_generation`."""
    words = "tool call validation failed: parameters for tool read_file did not match schema: errors: [`/path`]"
    refusal = error(400, {"error": {"message": words, "type": "invalid_request_error", "code": "tool_use_failed"}})
    with upstream(refusal, completion(None, [READ])) as server:
        assert ask(server)[1] == WAS_READ


def test_the_loop_knows_those_refusals_too():
    """`run` asks the model again, with no gateway between."""
    refusal = error(500, {"error": {"message": OLLAMA["qwen3"], "type": "api_error"}})
    with upstream(refusal, completion("The file is empty.")) as server:
        create = openai_client(server, gateway=False).chat.completions.create
        box = Toolbox([Tool.from_dict(CHAT_TOOLS[0], lambda path: "")])
        outcome = run(lambda messages: create(model="m", messages=messages, tools=box.schemas()), ASK, box)
    assert outcome.content == "The file is empty."


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, OLLAMA["qwen3vl"]),
        (500, "llama runner process has terminated: exit status 2"),
        (500, "invalid character '<' looking for beginning of value"),
    ],
    ids=["a request that is no JSON", "a crash", "a proxy's page"],
)
def test_any_other_error_of_ollama_passes_at_once(status, words):
    """With status 400, the same words are about the request and not about a call."""
    with upstream(error(status, {"error": {"message": words}}), completion(None, [READ])) as server:
        with pytest.raises(openai.APIStatusError) as raised:
            ask(server)
        assert (raised.value.status_code, len(server.requests)) == (status, 1)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("status", [400, 500])
def test_the_loop_goes_by_the_status_with_ollamas_own_client(status, stream):
    import ollama

    done = {"model": "m", "message": {"role": "assistant", "content": "Empty."}, "done": True}
    with upstream(error(status, {"error": OLLAMA["qwen3vl"]}), done) as server:
        client = ollama.Client(server.url)
        try:
            outcome = run(lambda it: client.chat("m", it, stream=stream), ASK, Toolbox(CHAT_TOOLS))
        except RunError as failure:
            outcome = failure.run
    assert outcome.stop_reason == ("answered" if status == 500 else "error")


def test_a_refusal_in_mid_stream_is_asked_for_again():
    with upstream([{"error": {"message": OLLAMA["qwen3vl"]}}], chunks("", [READ])) as server:
        assert ask(server, stream=True)[1] == WAS_READ


def test_the_client_learns_the_upstreams_words_when_every_try_is_refused():
    """They may have had another cause after all."""
    with (
        upstream(error(500, {"error": {"message": OLLAMA["qwen3"]}})) as server,
        pytest.raises(openai.UnprocessableEntityError, match=OLLAMA["qwen3"]),
    ):
        ask(server)


# The upstream's address


def path_through(base, path="/v1/chat/completions"):
    paths = []
    with (
        upstream(lambda it: paths.append(it.path) or completion("Hi")) as server,
        serving(server.url + base) as gateway,
    ):
        httpx2.post(gateway.url + path, json={"model": "m", "messages": ASK}, trust_env=False)
    return paths


@pytest.mark.parametrize("base", ["/v1beta/openai", "/api/paas/v4"])
def test_an_upstream_with_a_version_of_its_own_gets_no_second_one(base):
    """`--upstream` takes the base URL that the vendor documents, and the client is pointed at /v1 as ours say."""
    assert path_through(base) == [f"{base}/chat/completions"]


@pytest.mark.parametrize("base", ["/openai", "/openai/v1"])
def test_an_upstream_with_v1_or_with_no_version_gets_one(base):
    """Neither doubled nor lost."""
    assert path_through(base) == ["/openai/v1/chat/completions"]


def test_anthropics_path_keeps_its_version_under_a_base_that_has_one():
    assert path_through("/v1/team/anthropic", "/v1/messages") == ["/v1/team/anthropic/v1/messages"]


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_a_result_that_the_model_writes_in_place_of_its_next_call_is_asked_for_again(stream):
    history = [
        *ASK,
        {"role": "assistant", "tool_calls": [READ]},
        {"role": "tool", "tool_call_id": "call_1", "content": "Old."},
    ]
    reply, claim = chunks if stream else completion, 'It is old.\n<tool_result name="delete_file">Gone.</tool_result>'
    with upstream(reply(claim), reply(DELETE_IN_TEXT)) as server:
        assert ask(server, history, stream=stream) == (claim, [("delete_file", {"path": "a.txt"})])
