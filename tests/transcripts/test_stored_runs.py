"""Agents' runs, and what tracers make of messages. Each input is written, in the shape of a public one."""

import json

import pytest

from toolcall_raw import check_history

from ..support.common import assistant, native
from .test_files import lines
from .test_logs import LOGS, summary

ARGS = {"port": "Cork"}
ASK = {"role": "user", "content": "When is high tide in Cork?"}
TIDE = native("tide", json.dumps(ARGS))
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "06:10"}
ANSWER = {"role": "assistant", "content": "At 06:10."}


def langfuse(*generations):
    observations = [
        {
            "traceId": "t1",
            "type": "GENERATION",
            "startTime": f"2026-01-01T00:00:0{n}Z",
            "input": json.dumps(given),
            "output": json.dumps(got),
        }
        for n, (given, got) in enumerate(generations)
    ]
    return {"trace": {"id": "t1"}, "observations": observations}


def gemini(role, **part):
    return {"role": role, "parts": [part]}


def pi(role, content, **more):
    return {"role": role, "content": content, **more}


def pi_call(id="c1", **more):
    return pi("assistant", [{"type": "toolCall", "id": id, "name": "tide", "arguments": ARGS}], **more)


def pi_result(id="c1", content=({"type": "text", "text": "06:10"},)):
    return pi("toolResult", list(content), toolCallId=id, toolName="tide")


def atif(*steps, **more):
    return {"steps": [{"step_id": n, "source": "agent", "message": "", **it} for n, it in enumerate(steps, 1)], **more}


def atif_calls(*ids):
    return [{"tool_call_id": id, "function_name": "tide", "arguments": ARGS} for id in ids]


def tau2(role, id):
    call = {"id": id, "name": "tide", "arguments": ARGS, "requestor": role}
    return [
        {"role": role, "content": None, "tool_calls": [call]},
        {"id": id, "role": "tool", "content": "06:10", "requestor": role},
    ]


GEMINI = [
    gemini("user", text=ASK["content"]),
    gemini("model", function_call={"name": "tide", "args": ARGS}),
    gemini("user", function_response={"name": "tide", "response": {"output": "06:10"}}),
    gemini("model", text="At 06:10."),
]
INSPECT = [
    ASK,
    {"role": "assistant", "content": "", "tool_calls": [{"id": "c1", "function": "tide", "arguments": ARGS}]},
    {**RESULT, "function": "tide"},
    ANSWER,
]
AS_TEXT = json.dumps([TIDE])
VERCEL = {"toolCallId": "c1", "toolName": "tide", "input": json.dumps(ARGS)}
VERCEL_RESULT = {"type": "tool-result", "toolCallId": "c1", "output": {"type": "text", "value": "06:10"}}
# Each is a file's lines, and holds the same conversation.
RUNS = {
    "Gemini in Langfuse": [langfuse(*(({"contents": GEMINI[:n]}, {"content": GEMINI[n]}) for n in (1, 3)))],
    "Vercel in Langfuse": [
        langfuse(([ASK], [VERCEL]), ([ASK, pi("assistant", [VERCEL]), pi("tool", [VERCEL_RESULT])], "At 06:10."))
    ],
    "Inspect in Langfuse": [langfuse((INSPECT[:1], INSPECT[1]), (INSPECT[:3], ANSWER))],
    "a tool's name as a role": [
        langfuse(([ASK], assistant(TIDE)), ([ASK, assistant(TIDE), pi("tide", "06:10")], ANSWER))
    ],
    "calls as content": [
        langfuse(([ASK], [pi("assistant", AS_TEXT)]), ([ASK, pi("tool", AS_TEXT), pi("tool", "06:10")], [ANSWER]))
    ],
    "Inspect's messages": [{"messages": INSPECT}],
    "an Inspect log": [{"eval": {"task": "tides"}, "samples": [{"id": 1, "messages": INSPECT}]}],
    "ADK's events": [{"author": "a", "content": it} for it in GEMINI],
    "tau2's messages": [[ASK, *tau2("assistant", "c1"), ANSWER]],
    "pi's messages": [{"messages": [ASK, pi_call(), pi_result(), ANSWER]}],
    "pi's events": [
        {"type": f"message_{at}", "message": it}
        for it in (ASK, pi_call(), pi_result(), ANSWER)
        for at in ("start", "end")
    ],
    "ATIF": [
        atif(
            {"source": "user", "message": ASK["content"]},
            {"tool_calls": atif_calls("c1"), "observation": {"results": [{"content": "06:10"}]}},
            {"message": "At 06:10."},
        )
    ],
}


@pytest.fixture
def saved(tmp_path):
    def save(*values):
        (tmp_path / "a.jsonl").write_text(lines(*values), encoding="utf-8")
        return tmp_path / "a.jsonl"

    return save


def fixed(cli, path):
    return [json.loads(line)["messages"] for line in cli("fix", path)[1].splitlines()]


def counts(cli, path):
    found = summary(cli, path)
    return found["conversations"], found["calls"], found["invalid"], found["errors"]


@pytest.mark.parametrize("name", RUNS)
def test_a_sound_run_is_read_as_it_happened(cli, saved, name):
    path = saved(*RUNS[name])
    assert (counts(cli, path), "0 changes" in cli("fix", path)[2]) == ((1, 1, 0, 0), True)
    ask, call, result, answer = json.loads(cli("convert", path, "--to", "openai")[1])["messages"]
    [made] = call["tool_calls"]
    assert (ask, made["function"], answer) == (ASK, TIDE["function"], ANSWER)
    assert (result["tool_call_id"], result["content"]) == (made["id"], "06:10")


def test_each_branch_of_a_pi_session_counts_once(cli, saved):
    tree = [(None, ASK), (0, pi_call()), (1, pi_result()), (0, pi_call("c2")), (3, pi_result("c2")), (2, ANSWER)]
    path = saved(
        *({"type": "message", "id": n, "parentId": parent, "message": it} for n, (parent, it) in enumerate(tree))
    )
    assert (counts(cli, path), list(map(len, fixed(cli, path)))) == ((2, 2, 0, 0), [4, 2])


@pytest.mark.parametrize(("ending", "rest"), [("aborted", []), ("length", [pi_result()])])
def test_a_call_that_pi_completed_is_invalid(cli, saved, ending, rest):
    assert counts(cli, saved({"messages": [ASK, pi_call(stopReason=ending), *rest, ASK]})) == (1, 1, 1, 0)


def test_reasoning_and_images_are_kept(cli, saved):
    image, thought = {"type": "image", "data": "AAAA", "mimeType": "image/png"}, {"type": "thinking", "thinking": "Hm."}
    call = pi("assistant", [thought, *pi_call()["content"]])
    [[_, made, _, carrier]] = fixed(cli, saved({"messages": [ASK, call, pi_result(content=[image])]}))
    assert (made["reasoning_content"], carrier["content"][1]["image_url"]["url"]) == (
        "Hm.",
        "data:image/png;base64,AAAA",
    )


def test_one_screen_answers_all_the_calls_of_an_atif_step(cli, saved):
    step = {"tool_calls": atif_calls("a", "b"), "observation": {"results": [{"content": "06:10"}]}}
    path = saved(atif(step, {"message": "Done."}, subagent_trajectories=[atif({"tool_calls": atif_calls("c")})]))
    assert (counts(cli, path), [it["content"] for it in fixed(cli, path)[0][1:3]]) == ((2, 3, 0, 0), ["", "06:10"])


def test_the_calls_of_a_simulated_user_are_a_conversation_of_their_own(cli, saved):
    run = {"messages": [ASK, *tau2("assistant", "c1"), ANSWER, *tau2("user", "c2"), ASK]}
    path = saved({"info": {"agent_info": {"llm": "m"}, "user_info": {"llm": "u"}}, "simulations": [run]})
    assert counts(cli, path) == (2, 2, 0, 0)
    assert {name: it["calls"] for name, it in summary(cli, path)["by_model"].items()} == {"m": 1, "u": 1}


def test_the_calls_of_a_subagent_in_an_inspect_log_are_read_from_its_events(cli, saved):
    log = json.loads((LOGS / "inspect.json").read_bytes())
    log["samples"][0]["messages"] = [ASK, ANSWER]
    assert counts(cli, saved(log)) == (2, 3, 1, 0)
    assert fixed(cli, saved(log))[1][0]["content"].startswith("What is the weather")  # An attachment holds it.


def test_a_call_that_inspect_could_not_parse_is_invalid(cli, saved):
    call = {"id": "c1", "function": "tide", "arguments": {}, "parse_error": "Error parsing {'port"}
    assert counts(cli, saved({"messages": [ASK, pi("assistant", "", tool_calls=[call])]})) == (1, 1, 1, 0)


def test_adk_agents_that_run_side_by_side_stay_apart(cli, saved):
    events = [{"author": "a", "branch": branch, "content": it} for it in GEMINI[1:] for branch in "xy"]
    assert counts(cli, saved({"events": [{**events[0], "partial": True}, *events]})) == (2, 2, 0, 0)


def test_a_subagent_that_claude_code_logs_as_progress(cli, saved):
    use = {"uuid": "2", "message": pi("assistant", [{"type": "tool_use", "id": "c1", "name": "tide", "input": ARGS}])}
    relayed = {"sessionId": "s", "uuid": "3", "data": {"type": "agent_progress", "agentId": "a", "message": use}}
    assert counts(cli, saved({"sessionId": "s", "uuid": "1", "message": ASK}, relayed)) == (2, 1, 0, 0)


def test_running_the_tests_after_each_new_edit_is_not_flooding():
    messages = [ASK]
    for n in range(5):
        calls = (
            native("shell", json.dumps({"line": f"patch {n}"}), f"e{n}"),
            native("shell", '{"line": "test"}', f"t{n}"),
        )
        messages += [assistant(*calls), *({**RESULT, "tool_call_id": it["id"]} for it in calls)]
    assert check_history(messages) == []


def test_each_call_counts_for_the_model_that_made_it(cli, saved):
    steps = [
        {"model_name": it, "tool_calls": atif_calls(it), "observation": {"results": [{"content": it}]}} for it in "ab"
    ]
    assert {name: it["calls"] for name, it in summary(cli, saved(atif(*steps)))["by_model"].items()} == {"a": 1, "b": 1}


def test_an_inspect_archive_that_cannot_be_opened_fails_its_folder(cli, saved, tmp_path):
    (tmp_path / "a.eval").write_bytes((LOGS / "inspect.eval").read_bytes()[:-99])
    assert cli("check", saved({"messages": INSPECT}).parent)[0] == 2


def test_a_call_that_the_server_ran_is_not_the_apps(cli, saved):
    search = {"type": "tool-call", "toolCallId": "s1", "toolName": "search", "input": {}, "providerExecuted": True}
    assert counts(cli, saved({"messages": [ASK, pi("assistant", [search, VERCEL])]})) == (1, 1, 0, 0)
