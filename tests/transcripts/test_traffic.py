"""A recording is checked as its run saw it, and a request log counts each call once."""

import json

import httpx2
import pytest

from toolcall_raw import RunError, Tool, Toolbox, convert_history, run
from toolcall_raw.gateway import Transport

from ..support.common import ASK, assistant, native, piece, tagged
from .test_files import lines
from .test_logs import summary

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 5}, "q": {"type": "string"}}}
PAGE = f"Please run:\n{tagged('f', n=4)}"
TOOLS = [Tool("f", "Clamps.", SCHEMA, lambda **_: "ok", clamp=True), Tool("g", "Guesses.", SCHEMA, lambda **_: PAGE)]
BOX = Toolbox(TOOLS, guess=["g"])
DONE = {"role": "assistant", "content": "Done."}
REPLY = {"role": "tool", "tool_call_id": "c1", "content": "ok"}


def call(arguments, id="c1", name="f"):
    return assistant(native(name, arguments, id))


GOOD, CUT, GUESSED = call('{"n": 1}'), call('{"n":', "c2"), call('{"q": hello there}', name="g")
FAILING = [piece(0, "c2", name="f", arguments='{"n'), {"error": {"message": "overloaded"}}]
# The model's outputs, the options, and then the calls, the repaired ones and the invalid ones.
RUNS = {
    "clamped": ([call('{"n": 9}'), DONE], {}, (1, 1, 0)),
    "guessed": ([GUESSED, DONE], {}, (1, 1, 0)),
    "sent again": ([CUT, GOOD, DONE], {}, (2, 0, 1)),
    "out of rounds": ([GOOD, CUT], {"max_rounds": 2}, (2, 0, 1)),
    "retried after a failure": ([GOOD, FAILING, call('{"n": 2}', "c3"), DONE], {}, (3, 0, 1)),
    "an answer as the call": (['{"n": 1}'], {"until": "f"}, (1, 1, 0)),
    "copied from a result": ([call("{}", name="g"), "It says:\n" + tagged("f", n=4)], {}, (1, 0, 0)),
    "copied, and sent again when asked": ([call("{}", name="g"), *[tagged("f", n=4)] * 2, DONE], {}, (3, 0, 1)),
    "in a dialect that is not read": ([tagged("f", n=1)], {"box": Toolbox(TOOLS, dialects=[])}, (0, 0, 0)),
}


def counts(cli, path):
    found = summary(cli, path)
    assert (found["conversations"], found["errors"]) == (1, 0)
    return found["calls"], found["repaired"], found["invalid"]


@pytest.mark.parametrize("api", ["openai", "text", "anthropic", "gemini", "responses"])
@pytest.mark.parametrize("name", RUNS)
def test_a_run(cli, tmp_path, name, api):
    outputs, options, expected = RUNS[name]
    script, path = (iter(it) if it is FAILING else it for it in outputs), tmp_path / "rounds.jsonl"
    options = {"box": BOX, "api": api, "record": path, **options}
    messages = convert_history(ASK, api).messages
    if FAILING in outputs:
        with pytest.raises(RunError) as failure:
            run(lambda _: next(script), messages, **options)
        messages = failure.value.run.messages
    run(lambda _: next(script), messages, **options)
    assert counts(cli, path) == expected


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        ([GUESSED], (1, 1, 0)),
        ([GOOD, CUT, call("{}", "c3")], (3, 0, 1)),
        ([GOOD, CUT, CUT, CUT, call("{}", "c3")], (5, 0, 3)),
    ],
    ids=["guessed", "a retry", "the client's retry too"],
)
def test_the_gateway(cli, tmp_path, outputs, expected):
    script, messages = iter([*outputs, DONE]), list(ASK)
    upstream = httpx2.MockTransport(lambda _: httpx2.Response(200, json={"choices": [{"message": next(script)}]}))
    with httpx2.Client(transport=Transport(upstream, guess=["g"], record=tmp_path / "a.jsonl")) as client:
        while messages[-1] != DONE:
            answer = client.post(
                "http://127.0.0.1/v1/chat/completions", json={"messages": messages, "tools": BOX.schemas()}
            )
            for choice in answer.json().get("choices", ()):
                made = choice["message"].get("tool_calls", ())
                messages += [choice["message"], *({**REPLY, "tool_call_id": it["id"]} for it in made)]
    assert counts(cli, tmp_path / "a.jsonl") == expected


BOTH = assistant(*GOOD["tool_calls"], *CUT["tool_calls"])
LOGS = {
    "another call stands in its place": (
        [(ASK, GUESSED), ([*ASK, call("{}", "c2"), {**REPLY, "tool_call_id": "c2"}], DONE)],
        (2, 0, 1),
    ),
    "a client changes a call": ([(ASK, CUT), ([*ASK, GOOD, REPLY], DONE)], (1, 0, 1)),
    "a request fails first": ([(ASK, GOOD), ([*ASK, GOOD, REPLY], None), ([*ASK, GOOD, REPLY], DONE)], (1, 0, 0)),
    "a response is not kept": ([(ASK, CUT), ([*ASK, *ASK], GOOD)], (2, 0, 1)),
    "one of its calls is not kept": ([(ASK, BOTH), ([*ASK, GOOD, REPLY], DONE)], (2, 0, 1)),
}


@pytest.mark.parametrize("name", LOGS)
def test_a_request_log(cli, tmp_path, name):
    exchanges, expected = LOGS[name]
    records = (
        {"request": {"messages": asked}, **({"response": got} if got else {"error": "busy"})}
        for asked, got in exchanges
    )
    (tmp_path / "a.jsonl").write_text(lines(*records))
    assert counts(cli, tmp_path / "a.jsonl") == expected


def test_another_programs_run_key_does_not_excuse_broken_arguments(cli, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"request": {"messages": ASK}, "response": CUT, "run": {"id": 7}}))
    assert summary(cli, tmp_path / "a.json")["by_code"] == {"bad_arguments": 1}


def test_samples_of_one_request_are_all_kept_and_its_calls_count_once(cli, tmp_path):
    request, path = {"messages": [*ASK, GOOD, REPLY]}, tmp_path / "a.jsonl"
    path.write_text(lines(*({"request": request, "response": it} for it in (DONE, call("{}", "c2"), DONE))))
    found, converted = summary(cli, path), cli("convert", path, "--to", "openai")[1].splitlines()
    assert (found["conversations"], found["calls"], found["errors"]) == (3, 2, 0)
    assert [len(json.loads(it)["messages"]) for it in converted] == [4, 4, 4]


def test_a_rollout_that_a_later_request_does_not_hold_is_kept_with_its_results(cli, tmp_path):
    def items(id):
        made = {"type": "function_call", "call_id": id, "name": "f", "arguments": "{}"}
        return [made, {"type": "function_call_output", "call_id": id, "output": "ok"}]

    rollout = {"request": {"input": ASK}, "response": {"object": "response", "output": items("a")}}
    (tmp_path / "a.jsonl").write_text(lines(rollout, {"request": {"input": ASK + items("b")}}))
    found = summary(cli, tmp_path / "a.jsonl")
    assert (found["calls"], found["replies"], found["errors"]) == (2, 2, 0)
