"""The fuzzers' checks hold on their seeds, and each thing that they found stays mended."""

import json

import pytest

from toolcall_raw import check_history, fix_history

from .fuzz.seeds import SEEDS, lines
from .fuzz.targets import TARGETS
from .support.apis import APIS, Say
from .support.common import BOX, answered, assistant, calls_of, native, reasons_of, streamed, tagged

USER = {"role": "user", "content": "Hi."}
REPLY = {"role": "tool", "tool_call_id": "c1", "content": "done"}
PURGE = Say(calls=[("purge", {})], ids=["c1"])


@pytest.fixture
def fixed(cli, tmp_path):
    def fix(record):
        (tmp_path / "log.json").write_bytes(lines(record))
        TARGETS["reader"](0, lines(record))
        return json.loads(cli("fix", tmp_path / "log.json")[1])

    return fix


@pytest.mark.parametrize("name", TARGETS)
def test_seeds(name):
    assert len(SEEDS[name]) >= 10
    for settings, seed in enumerate(SEEDS[name]):
        TARGETS[name](settings, seed)


@pytest.mark.parametrize(
    ("arguments", "prefix", "code"),
    [
        ('{"prefix": "a\x00"}', "a\x00", "raw_newline"),
        ('{"prefix":\xa0"a"}', "a", "odd_character"),
        ('{"prefix": "a"}\x1c', "a", "odd_character"),
        ('{"prefix": "\ud83d\ude00"}', "😀", "odd_character"),
    ],
    ids=ascii,
)
def test_what_strict_json_refuses_is_a_repair_and_is_not_echoed(arguments, prefix, code):
    turn = BOX.parse(assistant(native("purge", arguments)))
    assert [repair.code for repair in turn.calls[0].repairs] == [code]
    assert json.loads(answered(turn)[0]["tool_calls"][0]["function"]["arguments"]) == {"prefix": prefix}


def test_a_draft_with_no_text_of_its_own():
    assert reasons_of(BOX.parse("<function=r><function=</tool_call></think>")) == ["in_reasoning"] * 2


@pytest.mark.parametrize("chunk", [{"role": "user", "content": "a"}, {"content": 1, "delta": {}}])
def test_a_chunk_that_is_no_model_output_is_the_turns_error(chunk):
    assert streamed(BOX, [chunk])[0].error.startswith("a chunk is no model output")


@pytest.mark.parametrize("reason", [None, "length"])
def test_a_call_in_a_span_that_is_left_open_does_not_run(reason):
    assert reasons_of(streamed(BOX, ["Write `like " + tagged("purge")], reason)[0]) == ["quoted"]


def test_chunking_does_not_decide_what_stands_before_a_name():
    for settings in range(8):
        TARGETS["scanner"](settings, b'<|im_start|>userpurge(prefix="a") ')


def test_chunking_does_not_decide_how_far_a_lone_tag_looks_ahead():
    for settings in range(8):
        TARGETS["scanner"](settings, b'<tool>`" ("\n')


def test_an_anthropic_block_that_starts_with_no_type():
    delta = {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi."}}
    turn, _ = streamed(BOX, [{"type": "content_block_start", "index": 0}, delta])
    assert turn.messages() == [{"role": "assistant", "content": [{"type": "text", "text": "Hi."}]}]


def test_a_log_is_mended_as_one_conversation(fixed):
    response = APIS["anthropic"].response(PURGE)
    request = {"messages": [USER, *answered(BOX.parse(response))]}
    record = fixed({"request": request, "response": response})
    assert record["request"] == request
    assert record["response"]["content"][0]["id"] != "c1"


def test_a_request_cannot_answer_its_own_response(fixed):
    response = APIS["openai"].response(PURGE)
    record = fixed({"request": {"messages": [USER, REPLY]}, "response": response})
    assert [message["role"] for message in record["request"]["messages"]] == ["user", "user"]
    assert record["response"] == response


def test_a_completion_may_answer_its_prompt(fixed):
    record = {"prompt": [USER, assistant(native("purge", "{'prefix': 'a'}"))], "completion": [REPLY]}
    assert fixed(record) == {**record, "prompt": [USER, assistant(native("purge", '{"prefix": "a"}'))]}


def test_a_response_is_mended_where_it_was_read(fixed):
    record = fixed({"response": {**assistant(native("purge", "")), "message": {"content": "a"}}})
    assert record == {"response": {**assistant(native("purge", "{}")), "message": {"content": "a"}}}


def test_a_history_that_mixes_two_apis():
    messages = [{"type": "function_call", "tool_name": "f"}, {"role": "tool", "tool_name": "g", "content": "done"}]
    assert "mixed_apis" in [it.code for it in check_history(messages)]
    assert fix_history(messages).messages == messages


@pytest.mark.parametrize("api", ["anthropic", "gemini", "bedrock", "responses"])
@pytest.mark.parametrize("fields", [{"content": "done"}, {"content": None}, {"tool_name": "purge"}])
def test_a_tool_message_with_no_id_in_an_api_that_has_none(api, fields):
    messages = [*answered(BOX.parse(APIS[api].response(PURGE))), {"role": "tool", **fields}]
    assert [it.index for it in check_history(messages) if it.code == "mixed_apis"] == [len(messages) - 1]


def test_a_file_that_starts_with_a_comma(cli, tmp_path):
    (tmp_path / "a.json").write_text(",")
    assert cli("check", tmp_path / "a.json")[2].endswith("not valid JSON on line 1: Expecting value at column 1\n")


def test_a_message_of_another_form_is_named_and_not_converted(cli, tmp_path):
    (tmp_path / "a.json").write_bytes(lines([{"from": "human", "value": "Hi."}, REPLY]))
    status, output, error = cli("fix", tmp_path / "a.json")
    assert (status, output) == (2, "")
    assert "message 1 is not in ShareGPT's form" in error


def test_a_conversation_after_loose_messages_is_checked_too(cli, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(lines(USER, {"messages": [REPLY]}, USER))
    summary = json.loads(cli("check", "--json", tmp_path / "a.jsonl")[1])["summary"]
    assert (summary["conversations"], summary["by_code"]) == (3, {"orphan_reply": 1})


def test_an_output_item_that_is_nothing(cli, tmp_path):
    (tmp_path / "a.sse").write_text('data: {"type": "response.completed", "response": {"output": [{}]}}\n')
    assert json.loads(cli("fix", tmp_path / "a.sse")[1]) == {"messages": []}
    (tmp_path / "a.sse").write_text('data: {"type": "response.output_item.added", "item": {"type": {}}}\n')
    assert "holds no model output" in cli("fix", tmp_path / "a.sse")[2]


@pytest.mark.parametrize("text", ["<|DSML| calls> are its tags.", "<|x| calls>"])
def test_a_token_that_means_nothing_without_a_tools_name_is_text(text):
    turn = BOX.parse(text)
    assert (turn.content, turn.attempts) == (text, ())


@pytest.mark.parametrize("servers_first", [True, False])
def test_a_result_belongs_to_the_last_call_before_it_with_its_id(servers_first):
    ours = answered(BOX.parse(APIS["responses"].response(PURGE)))
    servers = [
        {"type": "tool_search_call", "execution": "server", "call_id": "c1", "arguments": {}},
        {"type": "tool_search_output", "execution": "server", "call_id": "c1", "tools": []},
    ]
    first, second = (servers, ours) if servers_first else (ours, servers)
    messages = [USER, *first, USER, *second, USER]
    assert (check_history(messages), fix_history(messages).messages) == ([], messages)


TWICE = (
    '{"role": "assistant", "tool_calls": [{"id": "c0", "id": "c1", "type": "function",'
    """ "function": {"name": "old", "name": "purge", "input": "old", "input": "{'prefix': 'a'}"}}]}"""
)


def test_the_earlier_of_two_equal_keys_never_wins_in_what_we_write(cli, tmp_path):
    (tmp_path / "a.json").write_text(f"[{json.dumps(USER)}, {TWICE}]")
    echoed, mended = answered(BOX.parse(TWICE.encode()))[0], json.loads(cli("fix", tmp_path / "a.json")[1])[1]
    assert echoed["tool_calls"] == mended["tool_calls"] == [native("purge", '{"prefix": "a"}')]


def test_a_stray_chunk_among_anthropics_events_adds_no_key_to_the_echo():
    *events, end = APIS["anthropic"].chunks(PURGE)
    turn, _ = streamed(BOX, [*events, {"index": 3, "content": []}, end])
    assert answered(turn)[0].keys() == {"role", "content"}


def test_a_built_in_call_that_holds_no_json_number_is_legal_in_another_api():
    turn = BOX.parse(b'{"output": [{"type": "new_call", "call_id": "c1", "size": NaN}]}')
    assert json.loads(answered(turn, api="openai")[0]["tool_calls"][0]["function"]["arguments"]) == {"size": "nan"}


def test_one_odd_block_does_not_hide_a_bedrock_call():
    message, _ = answered(BOX.parse(APIS["bedrock"].response(PURGE)))
    message["content"].append({"text": "Hi.", "note": 1})
    assert calls_of(BOX.parse(message)) == [("purge", {})]
    user = APIS["bedrock"].user("Go.")
    assert [it.code for it in check_history([user, message, user])] == ["unanswered_call"]


@pytest.mark.parametrize("prompt", ["Hi.", USER])
def test_a_completion_is_read_once_where_its_prompt_is_no_list(fixed, prompt):
    record = {"prompt": prompt, "completion": [assistant(native("purge", "{}"))]}
    assert fixed(record) == record
