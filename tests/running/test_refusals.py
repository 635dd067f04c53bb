"""A server's own parser refuses a call, and the loop goes on."""

import json

import anthropic
import httpx2
import ollama
import openai
import pytest

from toolcall_raw import RunError, Tool, Toolbox, run

from ..support.apis import APIS, Say
from ..support.common import BOX, TOOLS, reasons_of, tagged
from ..support.server import PATHS

ASK = [{"role": "user", "content": "Go."}]
OLLAMA = """error parsing tool call: raw='{"prefix": "a"}]', err=invalid character ']' after top-level value"""
LLAMA = f"Failed to parse input at pos 12: {tagged('purge', prefix='a')}"


def chat_with(client, server):
    url, options = server.url, {"api_key": "-", "max_retries": 0}
    return {
        "openai": lambda it: openai.OpenAI(base_url=f"{url}/v1", **options).chat.completions.create(
            model="m", messages=it
        ),
        "responses": lambda it: openai.OpenAI(base_url=f"{url}/v1", **options).responses.create(model="m", input=it),
        "anthropic": lambda it: anthropic.Anthropic(base_url=url, **options).messages.create(
            model="m", messages=it, max_tokens=9
        ),
        "ollama": lambda it: ollama.Client(url).chat("m", it),
        "httpx": lambda it: httpx2.post(url + PATHS["ollama"], json={"messages": it}).raise_for_status().json(),
        "urllib": lambda it: json.load(server.post("openai", it)),
    }[client]


@pytest.mark.parametrize("client", ["openai", "responses", "anthropic", "ollama", "httpx", "urllib"])
@pytest.mark.parametrize(
    ("message", "ran", "failed"), [(OLLAMA, [], True), (LLAMA, ["a"], False)], ids=["asked", "mended"]
)
def test_it_is_mended_or_asked_for_again_in_the_apis_own_form(server, client, message, ran, failed):
    made = []
    server.play((500, {"error": message if client in ("ollama", "httpx") else {"message": message}}), Say("Done."))
    outcome = run(
        chat_with(client, server), ASK, Toolbox([Tool.from_dict(TOOLS[2], lambda prefix: made.append(prefix))])
    )
    assert (outcome.content, made, [it for _, it in server.results]) == ("Done.", ran, [failed])


def test_urllibs_error_is_read_whole_and_stays_readable_for_the_app(server):
    long = "a" * 100_000  # More than one read of the socket gives.
    server.play((500, {"error": f"Failed to parse input at pos 0: {tagged('purge', prefix=long)}"}), (500, {"x": long}))
    made = []
    with pytest.raises(RunError) as caught:
        run(chat_with("urllib", server), ASK, Toolbox([Tool.from_dict(TOOLS[2], lambda prefix: made.append(prefix))]))
    with caught.value.__cause__ as error:
        assert (made, error.code, json.load(error)) == ([long], 500, {"x": long})


@pytest.mark.parametrize(
    "error",
    [
        {"message": "Failed to parse tool call arguments as JSON: the history is at fault"},
        {"message": f"Invalid value: '{LLAMA}'"},
        {"code": "json_validate_failed", "failed_generation": tagged("purge")},
    ],
)
def test_other_errors_end_the_run(server, error):
    server.play((500, {"error": error}))
    with pytest.raises(RunError):
        run(chat_with("openai", server), ASK, BOX)


@pytest.mark.parametrize("error", [{}, {"error": {"code": 502, "message": "Provider error"}}])
def test_a_router_says_so_only_in_the_vendors_finish_reason(error):
    def response(reason):
        message = {"role": "assistant", "content": ""}
        return {"choices": [{"message": message, "finish_reason": "error", "native_finish_reason": reason, **error}]}

    replies = iter([response("MALFORMED_FUNCTION_CALL"), "Done."])
    outcome = run(lambda _: next(replies), ASK, BOX)
    assert (reasons_of(outcome.turns[0]), outcome.content) == (["rejected_by_server"], "Done.")
    with pytest.raises(RunError):
        run(lambda _: response("OTHER"), ASK, BOX)


@pytest.mark.parametrize("before", [0, 1])
def test_a_refusal_in_ollamas_stream(before):
    chunks = [*APIS["ollama"].chunks(Say(thought="Hm."))[:before], {"error": OLLAMA}]
    replies = iter([iter(chunks), APIS["ollama"].response(Say("Done."))])
    outcome = run(lambda _: next(replies), ASK, BOX)
    assert (outcome.content, [failed for _, failed in APIS["ollama"].check(outcome.messages)]) == ("Done.", [True])
