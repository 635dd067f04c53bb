"""One table of faults, through every format; then what is particular to each."""

import json

import pytest
from openai.types.chat import ChatCompletionMessageFunctionToolCall

from toolcall_raw import ResponseError, Toolbox, UsageError, run

from ..support.apis import APIS, SIGNATURE, Say
from ..support.common import ASK, BOX, TOOLS, answered, calls_of, native, reasons_of, streamed, tagged

OSLO = ("get_weather", {"city": "Oslo"})
FAULTS = {
    "none": (Say("Looking.", [OSLO], thought="Hmm."), [OSLO], []),
    "no call": (Say("Hello."), [], []),
    "empty": (Say(), [], []),
    "only reasoning, cut": (Say(thought="Hm", cut=True), [], []),
    "no arguments": (Say(calls=[("purge", {})]), [("purge", {})], []),
    "wrong type": (
        Say(calls=[("get_weather", {"city": 5, "days": "2"})]),
        [("get_weather", {"city": "5", "days": 2})],
        [],
    ),
    "damaged text": (Say(calls=[("get_weather", "{'city': 'Oslo',}")]), [OSLO], []),
    "envelope": (Say(calls=[("get_weather", {"arguments": OSLO[1]})]), [OSLO], []),
    "two objects": (
        Say(calls=[("get_weather", '{"city": "Oslo"}{"city": "Rome"}')]),
        [OSLO, ("get_weather", {"city": "Rome"})],
        [],
    ),
    "not an object": (Say(calls=[("get_weather", ["Oslo"])]), [], ["not_object"]),
    "NaN": (Say(calls=[("get_weather", {"city": "Oslo", "days": float("nan")})]), [], ["not_literal"]),
    "lone surrogate": (Say("\udc00", calls=[("get_weather", {"city": "\ud800"})]), [], ["malformed"]),
    "missing parameter": (Say(calls=[("get_weather", {}), OSLO]), [OSLO], ["schema"]),
    "unknown tool": (Say(calls=[("1 odd.name", {}), ("", {})]), [], ["unknown_tool", "missing_name"]),
    "one id twice": (Say(calls=[OSLO, ("purge", {})], ids=["a", "a"]), [OSLO, ("purge", {})], []),
    "no ids": (Say(calls=[OSLO, OSLO], ids=["", None]), [OSLO, OSLO], []),
    "cut off": (Say(calls=[OSLO, ("purge", '{"prefix": "tm')], cut=True), [OSLO], ["truncated"]),
    "left in the text": (Say("Looking. " + tagged("get_weather", city="Oslo"), thought="Hmm."), [OSLO], []),
    "left in the reasoning": (Say(thought=tagged("get_weather", city="Oslo")), [], ["in_reasoning"]),
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("fault", FAULTS)
def test_fault(fault, api, stream):
    say, calls, reasons = FAULTS[fault]
    turn = streamed(BOX, APIS[api].chunks(say))[0] if stream else BOX.parse(APIS[api].response(say))
    assert (turn.api, calls_of(turn), reasons_of(turn)) == (api, calls, reasons)
    assert (turn.finish_reason == "length") == say.cut
    for target in {api, "openai", "anthropic", "gemini"}:
        history = json.loads(json.dumps(answered(turn, api=target), ensure_ascii=False, allow_nan=False).encode())
        flags = [failed for _, failed in APIS[target].check(history)]
        assert flags == [attempt in turn.invalid_calls for attempt in turn.attempts]
        assert "<tool>" not in json.dumps(history) or "reasoning" in fault
    assert {message["role"] for message in answered(turn, api="text")} <= {"assistant", "user"}


@pytest.mark.parametrize("api", APIS)
def test_tools_survive_a_round_trip_through_each_form(api):
    assert Toolbox(BOX.schemas(api)).tools == (
        BOX.tools if api != "responses" else Toolbox([{**it["function"], "strict": False} for it in TOOLS]).tools
    )


def test_what_an_api_cannot_say():
    with pytest.raises(UsageError, match="Ollama has no tool_choice"):
        BOX.tool_choice("any", "ollama")


def test_server_side_tools_are_kept_in_order_and_are_no_calls():
    blocks = [
        {"type": "redacted_thinking", "data": "xyz"},
        {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "a"}},
        {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": []},
        {"type": "thinking", "thinking": "", "signature": SIGNATURE},
    ]
    paused = {**APIS["anthropic"].response(Say()), "content": blocks, "stop_reason": "pause_turn"}
    outputs = iter([paused, APIS["anthropic"].response(Say("Found."))])
    outcome = run(lambda messages: next(outputs), [], BOX)
    assert (outcome.content, outcome.messages[0]) == ("Found.", {"role": "assistant", "content": blocks})

    response = APIS["responses"].response(Say("Found.", thought="Hmm."))
    response["output"].insert(1, {"type": "web_search_call", "id": "ws_1", "status": "completed"})
    assert BOX.parse(response).messages() == response["output"]


def test_calls_whose_schema_the_server_could_not_enforce():
    response = {**APIS["anthropic"].response(Say(calls=[OSLO])), "stop_reason": "schema_enforcement_failed"}
    assert reasons_of(BOX.parse(response)) == ["rejected_by_server"]


def test_geminis_malformed_call_surfaces():
    candidate = {"finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": "Malformed function call: purge(prefix="}
    for turn in (BOX.parse({"candidates": [candidate]}), streamed(BOX, [{"candidates": [candidate]}])[0]):
        [(text, failed)] = APIS["gemini"].check(turn.messages())
        assert (reasons_of(turn), failed, "purge(prefix=" in text) == (["rejected_by_server"], True, True)


@pytest.mark.parametrize(
    ("generation", "calls", "reasons"),
    [
        ('<function=get_weather>{"city": "Oslo"}</function>', [OSLO], []),
        ("I cannot.", [], ["rejected_by_server"]),
        ("", [], ["rejected_by_server"]),
    ],
)
def test_groqs_failed_generation_surfaces(generation, calls, reasons):
    body = json.dumps({"error": {"code": "tool_use_failed", "message": "Failed", "failed_generation": generation}})
    for turn in (BOX.parse(json.loads(body)), BOX.parse(f"event: error\ndata: {body}\n\n".encode())):
        assert (calls_of(turn), reasons_of(turn), turn.error) == (calls, reasons, None)
        assert len(APIS["openai"].check(answered(turn))) == 1


def test_ids_are_echoed_only_where_gemini_and_ollama_gave_them():
    for api in ("gemini", "ollama"):
        turn = BOX.parse(APIS[api].response(Say(calls=[OSLO])))
        assert turn.calls[0].id not in json.dumps(answered(turn))
    turn = BOX.parse({"role": "model", "parts": [{"functionCall": {"id": "g1", "name": "purge"}}]})
    assert answered(turn)[1]["parts"] == [
        {"functionResponse": {"id": "g1", "name": "purge", "response": {"output": "done"}}}
    ]


def test_a_responses_custom_tool():
    grammar = {"syntax": "regex", "definition": ".*"}
    box = Toolbox([{"type": "custom", "name": "sql", "format": {"type": "grammar", **grammar}}])
    assert box.schemas()[0]["custom"]["format"] == {"type": "grammar", "grammar": grammar}
    assert Toolbox(box.schemas()).schemas("responses") == box.schemas("responses")
    item = {"type": "custom_tool_call", "id": "ctc_1", "call_id": "c1", "name": "sql", "input": "SELECT 1"}
    assert answered(box.parse({"output": [item]})) == [
        item,
        {"type": "custom_tool_call_output", "call_id": "c1", "output": "done"},
    ]


def test_anthropics_streamed_citations_reach_the_echo():
    chunks, citations = APIS["anthropic"].chunks(Say("Fog.")), [{"cited_text": "a"}, {"cited_text": "b"}]
    deltas = [{"type": "citations_delta", "citation": citation} for citation in citations]
    chunks[3:3] = [{"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas]
    [echo] = streamed(BOX, chunks)[0].messages()
    assert echo["content"] == [{"type": "text", "text": "Fog.", "citations": citations}]


@pytest.mark.parametrize("api", ["openai", "anthropic", "gemini", "bedrock", "ollama", "responses"])
def test_a_messages_calls_alone_are_read_and_answered_in_their_api(api):
    whole = BOX.parse(APIS[api].response(Say(calls=[("purge", {"prefix": "a"}), ("get_weather", {"city": "Oslo"})])))
    echo = answered(whole)[0]
    calls = (
        answered(whole)[:2] if api == "responses" else echo.get("tool_calls") or echo.get("parts") or echo["content"]
    )
    for given, count in ((calls, 2), (calls[0], 1)):
        turn = BOX.parse(given)
        assert (calls_of(turn), turn.api) == (calls_of(whole)[:count], api)
        assert len(APIS[api].check(answered(turn))) == count


def test_an_sdks_calls_alone_are_read_also_as_what_chat_gives():
    given = [ChatCompletionMessageFunctionToolCall(**native("purge", "{}"))]
    assert [it.id for it in BOX.parse(given).calls] == [it.id for it in BOX.parse(given[0]).calls] == ["c1"]
    assert run(lambda _: given, ASK, BOX, pause=lambda call: True).pending[0].name == "purge"


@pytest.mark.parametrize("given", [TOOLS, TOOLS[0], [native("purge", "{}"), "text"], [native("purge", "{}"), {"a": 1}]])
def test_what_is_not_all_calls_is_refused(given):
    with pytest.raises(ResponseError):
        BOX.parse(given)
