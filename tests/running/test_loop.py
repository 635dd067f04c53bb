"""The loop over real HTTP, against a server that rejects illegal histories."""

import asyncio
import logging
import threading

import openai
import pytest

from toolcall_raw import (
    CallStarted,
    RunError,
    TextDelta,
    Tool,
    Toolbox,
    ToolResult,
    ToolStarted,
    Turn,
    Usage,
    UsageError,
    arun,
    run,
)

from ..support.apis import APIS, Say, sse
from ..support.common import TOOLS, assistant, native, tagged

QUESTION = [{"role": "user", "content": "How is the weather?"}]
OSLO = ("get_weather", {"city": "Oslo"})


def weather(function=lambda city: f"Fog in {city}"):
    return Toolbox([Tool.from_dict(TOOLS[0], function)])


@pytest.fixture(
    params=["sdk", "sdk stream", "async sdk", "async sdk stream", "urllib", "urllib stream", "urllib lines"]
)
def drive(request, server):
    stream = request.param.endswith(("stream", "lines"))
    settings = {"base_url": f"{server.url}/v1", "api_key": "-", "max_retries": 0}

    def with_urllib(messages):
        with server.post("openai", messages, stream=stream) as response:
            yield from (line.decode().rstrip() for line in response) if "lines" in request.param else response

    def read_whole(messages):
        with server.post("openai", messages) as response:
            return response.read()

    def asking(client):
        return lambda messages: client.chat.completions.create(model="m", messages=messages, stream=stream)

    async def with_async_sdk(box, options):
        async with openai.AsyncOpenAI(**settings) as client:
            return await arun(asking(client), QUESTION, box, **options)

    def drive(box, *script, **options):
        server.play(*script)
        if "async" in request.param:
            outcome = asyncio.run(with_async_sdk(box, options))
        elif "sdk" in request.param:
            with openai.OpenAI(**settings) as client:
                outcome = run(asking(client), QUESTION, box, **options)
        else:
            outcome = run(with_urllib if stream else read_whole, QUESTION, box, **options)
        assert server.accepts("openai", outcome.messages)
        assert len(QUESTION) == 1
        return outcome

    return drive


def replies(outcome):
    return [message["content"] for message in outcome.messages if message["role"] == "tool"]


def test_the_server_rejects_what_openai_rejects(server):
    reply = {"role": "tool", "tool_call_id": "c1", "content": "ok"}
    assert server.accepts("openai", [assistant(native("f", "{}")), reply])
    for history in ([assistant(native("f", "{}"))], [reply], [assistant()], [assistant(native("f", "{")), reply]):
        assert not server.accepts("openai", history)


def test_a_broken_call_is_mended_by_the_model(drive):
    outcome = drive(weather(), Say(calls=[("get_weather", '{"city": "Os')]), Say(calls=[OSLO]), Say("Foggy."))
    assert (outcome.stop_reason, outcome.content, outcome.usage) == ("answered", "Foggy.", Usage(33, 21, 54))
    assert "ends inside a string" in replies(outcome)[0]
    assert [[result.content for result in each.values()] for each in outcome.results] == [[], ["Fog in Oslo"], []]


def test_a_time_out(drive):
    release = threading.Event()
    outcome = drive(weather(lambda city: release.wait(60)), Say(calls=[OSLO]), timeout=0.05)
    release.set()
    assert (outcome.stop_reason, "timed out" in replies(outcome)[0]) == ("answered", True)


def test_parallel_calls_that_finish_out_of_order(drive):
    rome_is_done = threading.Event()
    box = weather(lambda city: (rome_is_done.wait(30) if city == "Oslo" else rome_is_done.set() or True) and city)
    outcome = drive(box, Say(calls=[OSLO, ("get_weather", {"city": "Rome"})]), max_workers=2)
    assert replies(outcome) == ["Oslo", "Rome"]


def test_a_flood(drive):
    ran = []
    outcome = drive(weather(lambda city: ran.append(city)), *[Say(calls=[OSLO])] * 9, max_rounds=9)
    assert (outcome.stop_reason, len(ran), len(outcome.turns)) == ("flooding", 3, 5)
    assert ["already" in reply for reply in replies(outcome)] == [False] * 3 + [True] * 2


def test_a_flood_in_one_turn_that_the_model_then_gives_up(drive):
    outcome = drive(weather(), Say(calls=[OSLO] * 4), max_repeats=2)
    assert (outcome.stop_reason, replies(outcome).count("Fog in Oslo"), len(replies(outcome))) == ("answered", 2, 4)


def test_other_reasons_to_stop(drive):
    alternating = [Say(calls=[("get_weather", {"city": city})]) for city in "ABABAB"]
    outcome = drive(weather(), *alternating, max_repeats=1)
    assert (outcome.stop_reason, replies(outcome)) == ("max_rounds", [f"Fog in {city}" for city in "ABABA"])
    assert drive(weather(), Say("It is", cut=True)).stop_reason == "truncated"
    assert drive(weather(), Say(cut=True)).stop_reason == "truncated"


def test_when_chat_fails_the_history_is_not_lost(drive, server):
    with pytest.raises(RunError, match="round 2") as caught:
        drive(weather(), Say(calls=[OSLO]), (500, {"error": {"message": "down"}}))
    assert replies(caught.value.run) == ["Fog in Oslo"]
    assert caught.value.cause is caught.value.__cause__
    assert server.accepts("openai", caught.value.run.messages)


def test_an_error_in_mid_stream_runs_nothing():
    ran = []
    body = sse([*APIS["openai"].chunks(Say(calls=[OSLO]))[:-2], {"error": {"message": "went away"}}])
    with pytest.raises(RunError, match="went away") as caught:
        run(lambda messages: iter([body]), QUESTION, weather(lambda city: ran.append(city)))
    assert (ran, caught.value.run.messages) == ([], QUESTION)


def test_a_call_that_groq_refused_goes_back_to_the_model(server):
    error = {
        "code": "tool_use_failed",
        "message": "bad",
        "failed_generation": '{"name": "get_weather", "arguments": {}}',
    }
    server.play((400, {"error": error}))
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="-") as client:
        outcome = run(
            lambda messages: client.chat.completions.create(model="m", messages=messages), QUESTION, weather()
        )
    assert (outcome.stop_reason, "city: is required" in replies(outcome)[0]) == ("answered", True)


def test_a_refusal():
    outcome = run(lambda messages: {"role": "assistant", "content": None, "refusal": "No."}, QUESTION, weather())
    assert (outcome.stop_reason, outcome.turns[0].refusal) == ("refused", "No.")


def test_the_callback_and_the_log(caplog):
    outputs, seen = iter([iter(["Looking.", tagged("get_weather", city="Oslo")]), "Foggy."]), []
    with caplog.at_level(logging.INFO, "toolcall_raw"):
        outcome = run(
            lambda messages: messages.clear() or next(outputs), QUESTION, weather(), api="text", on_event=seen.append
        )
    assert list(map(type, seen)) == [TextDelta, CallStarted, Turn, ToolStarted, ToolResult, Turn]
    assert (seen[4].call.name, seen[4].content) == ("get_weather", "Fog in Oslo")
    assert [message["role"] for message in outcome.messages] == ["user", "assistant", "user", "assistant"]
    assert [record.getMessage()[:14] for record in caplog.records] == ["round 1: 1 run", "round 2: 0 run"]


def test_the_callbacks_own_exception_is_not_blamed_on_chat():
    with pytest.raises(ZeroDivisionError):
        run(lambda messages: iter(["Hi"]), QUESTION, weather(), on_event=lambda event: 1 / 0)


def test_wrong_arguments_are_named_before_any_request():
    async def chat(messages): ...

    for options, words in [
        ({"max_rounds": 0}, "max_rounds"),
        ({"api": "x"}, "unknown api"),
        ({"timeout": -1}, "timeout"),
    ]:
        with pytest.raises(UsageError, match=words):
            run(pytest.fail, QUESTION, weather(), **options)
    with pytest.raises(UsageError, match="arun"):
        run(chat, QUESTION, weather())
