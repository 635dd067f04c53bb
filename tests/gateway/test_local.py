"""What users of local servers need: Ollama's own API, hidden calls, refusals, and what a request rules out."""

import asyncio
import json

import httpx
import httpx2
import ollama
import pytest

from toolcall_raw.gateway import Transport

from ..support.apis import APIS, Say, sse
from ..support.common import BOX, answered, calls_of, tagged
from ..support.gateway import PROTOCOLS, QUESTION, ask
from ..support.server import PATHS

ALL = (*PROTOCOLS, "ollama")
OSLO = ("get_weather", {"city": "Oslo", "days": 2})
BAD = Say(calls=[("get_weather", {"town": "Oslo"})])
PURGE = '<tool_call>\n{"name": "purge", "arguments": {"prefix": "a"}}\n</tool_call>'
ASKING = 'If you confirm, I will call:\n\npurge(prefix="a")'
every_api, whole_and_streamed = pytest.mark.parametrize("api", ALL), pytest.mark.parametrize("stream", [False, True])


def post(server, api, stream=False, history=QUESTION, options=None, **fields):
    """Each request has a new gateway, as after a restart."""
    body = {"model": "m", APIS[api].key: history, "tools": BOX.schemas(api), "stream": stream, **fields}
    with httpx2.Client(transport=Transport(**options or {})) as client:
        return client.post(server.url + PATHS[api], json=body)


@whole_and_streamed
@pytest.mark.parametrize("way", ["transport", "async", "server"])
def test_ollamas_sdk(pair, way, stream):
    upstream, gateway = pair

    def go(*script):
        upstream.play(*script)
        url, transport = (gateway.url, None) if way == "server" else (upstream.url, Transport())
        seen = ask("ollama", url, stream, transport, is_async=way == "async")
        return seen.text, seen.calls

    assert go(Say("Looking.", [OSLO], "Hm.")) == ("Looking.", [OSLO])
    assert go(Say("Looking.", [("get_weather", {"city": "Oslo", "days": "2"})])) == ("Looking.", [OSLO])
    assert go(Say(f"Looking.\n{PURGE}")) == ("Looking.", [("purge", {"prefix": "a"})])
    assert go(BAD, Say(calls=[OSLO])) == ("", [OSLO])
    assert go((500, {"error": "error parsing tool call: raw='{]', err=bad"}), Say(calls=[OSLO])) == ("", [OSLO])
    assert go((400, {"error": "library/gemma:2b does not support tools"}), Say(tagged("purge"))) == (
        "",
        [("purge", {})],
    )
    with pytest.raises(ollama.ResponseError, match="town: no such parameter"):
        go(BAD, BAD, BAD)
    with pytest.raises(ollama.ResponseError, match="not found"):
        go((404, {"error": "model not found"}))


@pytest.mark.parametrize(
    "inner", [lambda: None, httpx.HTTPTransport, httpx2.HTTPTransport], ids=["none", "httpx", "httpx2"]
)
@pytest.mark.parametrize("package", [httpx, httpx2], ids=["httpx", "httpx2"])
def test_either_client_with_either_inner_transport(server, package, inner):
    server.play(Say(PURGE), Say(PURGE))
    with package.Client(transport=Transport(inner()), base_url=server.url) as client:
        answers = [client.post(PATHS["openai"], json={"messages": QUESTION, "tools": it}) for it in (BOX.schemas(), [])]
    assert [it.json()["choices"][0]["finish_reason"] for it in answers] == ["tool_calls", "stop"]


def test_an_async_httpx_client_with_an_httpx2_transport(server):
    async def main():
        async with httpx.AsyncClient(transport=Transport(httpx2.AsyncHTTPTransport())) as client:
            return await client.post(server.url + PATHS["openai"], json={"messages": QUESTION})

    assert asyncio.run(main()).json()["choices"][0]["message"]["content"] == "Done."


@every_api
@whole_and_streamed
def test_a_model_sees_its_own_call_after_a_restart(server, api, stream):
    server.play(Say(PURGE))
    history = QUESTION + answered(BOX.parse(post(server, api, stream).content))
    assert [text for text, _ in APIS[api].check(history)] == ["done"]
    post(server, api, stream, history)
    sent = server.requests[1]
    assert (server.results, json.dumps(PURGE) in json.dumps(sent), sent["tools"]) == ([], True, BOX.schemas(api))


@every_api
@pytest.mark.parametrize(
    "first", [PURGE, '{"name": "purge", "arguments": {"prefix": "a"}}'], ids=["ids lost", "untagged"]
)
def test_a_call_that_is_repeated_because_it_was_hidden_does_not_reach_the_client(server, api, first):
    def model(handler):
        sees_it = "<tool_result" in json.dumps(server.requests[-1])
        handler.answer(200, APIS[api].response(Say("Purged." if sees_it else first)))

    server.play(*[model] * 3)
    history = QUESTION + answered(BOX.parse(post(server, api).content))
    if api == "ollama":
        history = [ollama.Message(**it).model_dump(exclude_none=True) for it in history]
    turn = BOX.parse(post(server, api, history=history).content)
    assert (turn.content, turn.attempts) == ("Purged.", ())


def test_but_a_turn_in_which_the_server_ran_a_tool_is_never_asked_for_again(server):
    untagged = APIS["anthropic"].response(Say('{"name": "purge", "arguments": {"prefix": "a"}}'))
    searched = [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "a"}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
    ]
    server.play((200, untagged), (200, untagged | {"content": searched + untagged["content"]}))
    history = QUESTION + answered(BOX.parse(post(server, "anthropic").content))
    blocks = post(server, "anthropic", history=history).json()["content"]
    assert (blocks[:2], len(server.requests)) == (searched, 2)


@every_api
@whole_and_streamed
def test_a_call_in_a_servers_error_is_mended(server, api, stream):
    server.play((500, {"error": {"message": f"Failed to parse input at pos 3: {PURGE}"}}))
    seen = ask(api, server.url, stream, Transport())
    assert (seen.calls, seen.end, len(server.requests)) == ([("purge", {"prefix": "a"})], "tool_calls", 1)


@every_api
def test_a_refusal_in_mid_stream_is_asked_for_again(server, api):
    message = "XML syntax error on line 3: unexpected EOF"
    events = APIS[api].chunks(Say("Looking."))
    events = events[
        : max(at for at, it in enumerate(events) if '"ing."' in json.dumps(it) or '"ng."' in json.dumps(it)) + 1
    ]
    if api == "ollama":
        body = "".join(json.dumps(it) + "\n" for it in (*events, {"error": message})).encode()
    else:
        body = sse([*events, {"type": "error", "error": {"message": message}}], named=api != "openai")
    server.play((200, body), Say("Sorry.", [OSLO]))
    seen = ask(api, server.url, True, Transport())
    assert (seen.text, seen.calls, seen.end) == ("Looking.", [OSLO], "tool_calls")


@whole_and_streamed
def test_a_routers_refusal_is_asked_for_again(server, stream):
    ending = {"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL", "error": {"message": "Bad."}}
    choices = {"id": "r", "choices": [{"index": 0, "delta" if stream else "message": {"content": ""}, **ending}]}
    server.play((200, sse([choices]) if stream else choices), Say(calls=[OSLO]))
    assert ask("openai", server.url, stream, Transport()).calls == [OSLO]


@every_api
@whole_and_streamed
def test_tools_that_the_server_refuses_are_emulated(server, api, stream):
    refusal = (400, {"error": {"message": "tools param requires --jinja flag"}})
    history = QUESTION + answered(BOX.parse(APIS[api].response(Say(calls=[OSLO]))))
    server.play(refusal, Say(tagged("purge", nope=1)), Say(PURGE))
    assert calls_of(BOX.parse(post(server, api, stream, history).content)) == [("purge", {"prefix": "a"})]
    for request in server.requests[1:]:
        assert ("tools" in request, "The purge tool." in str(request), APIS[api].check(request[APIS[api].key])) == (
            False,
            True,
            [],
        )


@every_api
@whole_and_streamed
@pytest.mark.parametrize(
    "second", [Say("I only asked."), BAD, (503, {}), lambda it: None], ids=["text", "bad", "503", "cut"]
)
def test_a_doubtful_answer_is_asked_about_once_and_then_arrives_untouched(server, api, stream, second):
    body = APIS[api].body(Say(ASKING)) if stream else json.dumps(APIS[api].response(Say(ASKING)), indent=1).encode()
    server.play((200, body), second)
    assert (post(server, api, stream).content, len(server.requests)) == (body, 2)


@every_api
@whole_and_streamed
def test_a_doubtful_call_that_is_then_made(server, api, stream):
    server.play(Say(ASKING), Say("Sorry.", [("purge", {"prefix": "a"})]))
    seen = ask(api, server.url, stream, Transport())
    assert (seen.text, seen.calls) == (ASKING, [("purge", {"prefix": "a"})])


def test_a_doubtful_call_beside_a_valid_one_is_only_text(server):
    server.play((200, sent := APIS["openai"].response(Say(ASKING, [OSLO]))))
    assert (post(server, "openai").json(), len(server.requests)) == (sent, 1)


def test_where_a_call_is_demanded_a_doubtful_one_counts_as_made(server):
    server.play(Say(ASKING), Say(ASKING), Say('{"prefix": "a"}'))
    assert calls_of(BOX.parse(post(server, "openai", tool_choice="required").content)) == [("purge", {"prefix": "a"})]


@pytest.mark.parametrize(
    "tries",
    [[Say("You would write <function=purge><prefix>")] * 2, [BAD, Say(tagged("purge", nope=1))]],
    ids=["in a sentence", "two tools"],
)
def test_the_last_try_is_constrained_only_to_what_was_surely_meant(server, tries):
    server.play(*tries, Say("Never mind."))
    post(server, "openai")
    assert ["response_format" in it for it in server.requests] == [False] * 3


ONE_CALL = {"anthropic": {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}}
ONLY_WEATHER = {api: {"tool_choice": BOX.tool_choice("get_weather", api)} for api in PROTOCOLS}


@pytest.mark.parametrize("api", PROTOCOLS)
@whole_and_streamed
def test_what_a_request_rules_out_is_never_made_of_text(server, api, stream):
    two = tagged("purge") + tagged("get_weather", city="Oslo")
    for text, fields in ((two, ONE_CALL.get(api, {"parallel_tool_calls": False})), (PURGE, ONLY_WEATHER[api])):
        server.play(Say(text), Say(text))
        seen = ask(api, server.url, stream, Transport(), **fields)
        assert (seen.text, seen.calls, len(server.requests)) == (text, [], 2)
        server.play(Say(text), Say(tagged(OSLO[0], **OSLO[1])))
        seen = ask(api, server.url, stream, Transport(), **fields)
        assert (seen.text, seen.calls) == ("", [OSLO])


@pytest.mark.parametrize("api", PROTOCOLS)
def test_but_the_servers_own_sound_call_is_left_alone(server, api):
    server.play((200, sent := APIS[api].response(Say(calls=[("purge", {})]))))
    assert post(server, api, **ONLY_WEATHER[api]).json() == sent


@every_api
def test_an_answer_in_the_format_that_was_asked_for_stays_one(server, api):
    form = {"type": "json_schema", "schema": {}}
    fields = {
        "openai": {"response_format": form},
        "responses": {"text": {"format": form}},
        "ollama": {"format": "json"},
    }
    server.play((200, sent := APIS[api].response(Say('{"name": "purge", "arguments": {}}'))))
    assert post(server, api, **fields.get(api, {"output_config": {"format": form}})).json() == sent


def test_dialects_narrow_what_is_read_and_what_emulation_teaches(server):
    server.play(Say(tagged("purge")), Say("[TOOL_CALLS]purge[ARGS]{}"))
    answers = [post(server, "openai", options={"dialects": ["mistral"], "emulate": True}).json() for _ in range(2)]
    assert [it["choices"][0]["finish_reason"] for it in answers] == ["stop", "tool_calls"]
    assert "[TOOL_CALLS]tool_name" in server.requests[0]["messages"][0]["content"]


def test_a_request_that_is_passed_on_unread_is_logged(server, caplog):
    with caplog.at_level("INFO", "toolcall_raw.gateway"):
        post(server, "responses", previous_response_id="r0")
    assert caplog.messages == ["/v1/responses: passed on untouched: it has previous_response_id"]


def test_text_that_came_before_the_connection_broke_still_arrives():
    def pieces():
        yield sse(APIS["openai"].chunks(Say("See [1", [("purge", {"prefix": "a"})]))[:-3])
        raise httpx2.ReadError("gone")

    seen, transport = b"", Transport(httpx2.MockTransport(lambda _: httpx2.Response(200, content=pieces())))
    body = {"messages": QUESTION, "tools": BOX.schemas(), "stream": True}
    with (
        pytest.raises(httpx2.ReadError),
        httpx2.Client(transport=transport).stream("POST", "http://127.0.0.1" + PATHS["openai"], json=body) as response,
    ):
        for piece in response.iter_bytes():
            seen += piece
    assert (BOX.parse(seen).content, b"purge" in seen) == ("See [1", False)
