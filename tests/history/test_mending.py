"""Each message is held to its API's shape, and what the real API takes is let be. All histories here were written."""

import json

import pytest

from toolcall_raw import check_history, convert_history, fix_history, run

from ..support.common import ASK, BOX, assistant, native

CALL = native("act", "{}")
REPLY = {"role": "tool", "tool_call_id": "c1", "content": "Done."}
ITEM = {"type": "function_call", "call_id": "c1", "name": "act", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "c1", "output": "Done."}
USE = {"type": "tool_use", "id": "c1", "name": "act", "input": {}}
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
DOCUMENT = {"document": {"format": "txt", "name": "notes", "source": {"bytes": b"Hi."}}}
OPENINGS = {
    "openai": [*ASK, assistant(CALL)],
    "responses": [*ASK, ITEM],
    "anthropic": [*ASK, {"role": "assistant", "content": [USE]}],
    "gemini": [
        {"role": "user", "parts": [{"text": "Go."}]},
        {"role": "model", "parts": [{"functionCall": {"name": "act", "args": {}}}]},
    ],
    "bedrock": [
        {"role": "user", "content": [{"text": "Go."}]},
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c1", "name": "act", "input": {}}}]},
    ],
}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def claude(**fields):
    return user({"type": "tool_result", "tool_use_id": "c1", **fields})


def gemini(response):
    return {"role": "user", "parts": [{"functionResponse": {"name": "act", "response": response}}]}


def bedrock(**fields):
    return user({"toolResult": {"toolUseId": "c1", **fields}})


def errors(messages):
    return [it.code for it in check_history(messages) if it.severity == "error"]


def assert_mended(history, mended, api, code="wrong_shape"):
    assert errors(history) == [code]
    assert (fix_history(history).messages, errors(mended)) == (mended, [])
    if not isinstance(history[0].get("content"), dict):  # `convert_history` refuses that by name.
        assert errors(convert_history(history, api).messages) == []


@pytest.mark.parametrize(
    ("api", "result", "mended"),
    [
        ("openai", REPLY | {"content": {"a": 1}}, REPLY | {"content": '{"a": 1}'}),
        ("openai", REPLY | {"content": None}, REPLY | {"content": ""}),
        ("responses", OUTPUT | {"output": [1]}, OUTPUT | {"output": "[1]"}),
        ("anthropic", claude(content={"a": 1}), claude(content='{"a": 1}')),
        ("anthropic", claude(content="", is_error=True), claude(content="Error", is_error=True)),
        ("gemini", gemini("Done."), gemini({"output": "Done."})),
        # github.com/NousResearch/hermes-agent/issues/93014
        ("gemini", gemini({"a": {"$ref": "#/b"}}), gemini({"output": '{"a": {"$ref": "#/b"}}'})),
        # github.com/aws-samples/sample-multi-agent-orchestration-chat-on-agentcore/issues/15
        ("bedrock", bedrock(content=[], status="error"), bedrock(content=[{"text": "Error"}], status="error")),
        ("bedrock", bedrock(content=0), bedrock(content=[{"text": "0"}])),
        ("bedrock", bedrock(content=False), bedrock(content=[{"text": "false"}])),
        ("bedrock", bedrock(content={}), bedrock(content=[{"json": {}}])),
        ("bedrock", bedrock(content="Done."), bedrock(content=[{"text": "Done."}])),
        ("bedrock", bedrock(content=[{"json": [1]}]), bedrock(content=[{"text": "[1]"}])),
    ],
)
def test_a_result_in_the_wrong_shape(api, result, mended):
    assert_mended([*OPENINGS[api], result], [*OPENINGS[api], mended], api)
    assert convert_history([*OPENINGS[api], result], api).messages[-1] == mended


@pytest.mark.parametrize(
    ("api", "question", "mended"),
    [
        ("openai", {"role": "user", "content": None}, {"role": "user", "content": ""}),
        ("openai", user("Go.", PICTURE), user({"type": "text", "text": "Go."}, PICTURE)),
        ("responses", user({"type": "text", "text": "Go."}), user({"type": "input_text", "text": "Go."})),
        (
            "responses",
            user(PICTURE),
            user({"type": "input_image", "image_url": PICTURE["image_url"]["url"], "detail": "auto"}),
        ),
        ("anthropic", user("Go."), user({"type": "text", "text": "Go."})),
        (
            "anthropic",
            user(PICTURE),
            user({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}),
        ),
        (
            "anthropic",
            {**ASK[0], "name": "ada"},
            user({"type": "text", "text": "[From ada]"}, {"type": "text", "text": "Go."}),
        ),
        ("anthropic", {"role": "user", "content": {"type": "text", "text": "Go."}}, ASK[0]),
        ("bedrock", {"role": "user", "content": {"order": 7}}, user({"text": '{"order": 7}'})),
        ("gemini", user({"type": "text", "text": "Go."}), OPENINGS["gemini"][0]),
        ("gemini", ASK[0], OPENINGS["gemini"][0]),
        ("bedrock", user(DOCUMENT), user(DOCUMENT, {"text": "(A document is attached.)"})),
        ("bedrock", ASK[0], OPENINGS["bedrock"][0]),
        ("bedrock", user({"type": "text", "text": "Go."}), OPENINGS["bedrock"][0]),
    ],
)
def test_a_question_in_the_wrong_shape(api, question, mended):
    assert_mended([question, OPENINGS[api][1]], [mended, OPENINGS[api][1]], api)


def test_a_chat_call_with_no_function_key():
    # github.com/deepseek-ai/awesome-deepseek-integration/issues/520
    flat = assistant({"id": "c1", "name": "act", "arguments": "{}"})
    assert_mended([*ASK, flat, REPLY], [*ASK, assistant(CALL), REPLY], "openai")


def test_an_image_in_a_chat_reply_moves_behind_all_the_replies():
    turn, second = assistant(CALL, native("act", "{}", "c2")), REPLY | {"tool_call_id": "c2"}
    first = REPLY | {"content": [{"type": "text", "text": "Done."}, PICTURE]}
    carrier = user({"type": "text", "text": "[Attached to the result of the call c1]"}, PICTURE)
    assert_mended([*ASK, turn, first, second], [*ASK, turn, REPLY, second, carrier], "openai")


def test_a_responses_item_with_its_calls_id():
    # github.com/nodetool-ai/nodetool/pull/4252
    assert_mended([*ASK, ITEM | {"id": "c1"}, OUTPUT], [*ASK, ITEM, OUTPUT], "responses")
    assert "id" not in BOX.parse([ITEM | {"id": "call_1"}]).messages()[0]


def test_a_servers_result_with_no_call_is_kept_as_text():
    # github.com/anthropics/claude-code/issues/64383
    result = {"type": "advisor_tool_result", "tool_use_id": "s1", "content": {"type": "advisor_result", "text": "Yes."}}
    text = {"type": "text", "text": f"[The result of a tool call that is not in this history]\n{json.dumps(result)}"}
    history, mended = ([*ASK, {"role": "assistant", "content": [it, USE]}] for it in (result, text))
    assert_mended(history, mended, "anthropic", "orphan_reply")
    paused = {"role": "assistant", "content": [{"type": "server_tool_use", "id": "s1", "name": "advisor", "input": {}}]}
    assert errors([*ASK, paused, history[1]]) == []


def test_an_empty_turn_is_a_warning():
    # github.com/labring/FastGPT/issues/3575
    [found] = check_history([*ASK, {"role": "assistant", "content": ""}, *ASK])
    assert (found.code, found.severity, found.index) == ("empty_turn", "warning", 1)


def test_neighbouring_model_messages_are_one_turn_for_gemini():
    # pydantic-ai's recording test_cross_provider_capability_replay has such a request, accepted.
    calls = [{"role": "model", "parts": [{"functionCall": {"id": it, "name": it, "args": {}}}]} for it in "ab"]
    results = [{"functionResponse": {"id": it, "name": it, "response": {"output": "Done."}}} for it in "ab"]
    history = [OPENINGS["gemini"][0], *calls, {"role": "user", "parts": results}]
    assert (check_history(history), convert_history(history, "gemini").messages) == ([], history)


@pytest.mark.parametrize("item_id", ["rs-a", "5d8d1fd2-a0a1", "rs_1"])
def test_reasoning_that_is_sent_as_plain_content_may_stand_anywhere(item_id):
    # pydantic-ai's recording test_deepseek_responses_replay_own_reasoning_history.
    thought = {
        "type": "reasoning",
        "id": item_id,
        "summary": [],
        "content": [{"type": "reasoning_text", "text": "Hm."}],
    }
    history = [*ASK, thought, {"role": "assistant", "content": "Hi."}, ITEM | {"id": "e755f44f"}, OUTPUT, thought, *ASK]
    assert (errors(history), fix_history(history).messages) == ([], history)


@pytest.mark.parametrize("reason", ["tool_calls", "stop"])
def test_check_history_and_parse_agree_on_a_bridges_stop_reason(reason):
    call = {"type": "tool_use", "id": "t1", "name": "purge", "input": {"prefix": "a"}}
    response = {"role": "assistant", "content": [call], "stop_reason": reason}
    assert (len(BOX.parse(response).calls), check_history([*ASK, response], BOX)) == (1, [])


@pytest.mark.parametrize("before", [[], [CALL]])
def test_a_finish_reason_does_not_change_the_api_of_a_message(before):
    message = assistant(*before, {"type": "function", "function": {"index": 0, "name": "purge", "arguments": {}}})
    assert BOX.parse(message).api == BOX.parse(message, finish_reason="stop").api == "ollama"


def test_a_bridges_own_item_id_and_an_empty_call_list_on_a_user_are_let_be():
    history = [
        *ASK,
        ITEM | dict.fromkeys(("id", "call_id"), "chatcmpl-tool-1"),
        OUTPUT | {"call_id": "chatcmpl-tool-1"},
    ]
    assert (errors(history), convert_history(history, "responses").messages) == ([], history)
    assert fix_history([ASK[0] | {"tool_calls": []}]).changes == []


def test_a_paused_gemini_call_after_a_model_message_keeps_the_id_that_was_stored_for_it():
    question, call = OPENINGS["gemini"][0], {"functionCall": {"name": "purge", "args": {}}}
    history = [question, {"role": "model", "parts": [{"text": "Well."}]}, {"role": "model", "parts": [call]}]
    assert "Not now." in str(run(lambda _: "Done.", history, BOX, resume={"KbG15faYL": "Not now."}).messages[3])


def test_a_history_that_loses_its_last_mark_by_mending_is_mended_as_it_is_then_read():
    orphan = {"role": "tool", "tool_name": "act", "content": "Done."}
    history = [*ASK, {"role": "assistant", "content": "Hi.", "tool_calls": []}, orphan]
    assert (errors(history), errors(fix_history(history).messages)) == (["orphan_reply"], [])


def test_an_empty_tool_message_after_a_servers_call_is_a_finding():
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}}
    assert errors([*ASK, {"role": "assistant", "content": [search]}, {"role": "tool", "content": 1}]) == ["mixed_apis"]
