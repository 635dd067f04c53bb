"""Streams and echoes that must give no wrong call, and lose no attempt."""

import json

from toolcall_raw import check_history

from ..support.common import (
    ASK,
    BOX,
    SHELL_BOX,
    answered,
    assistant,
    calls_of,
    delta,
    native,
    piece,
    reasons_of,
    streamed,
)

LISTED = [("list", {"path": "a"})], []


def outcome(turn):
    return calls_of(turn), reasons_of(turn)


def turn_of(chunks):
    return streamed(SHELL_BOX, chunks)[0]


def test_abort_is_a_cut():
    turn = turn_of([piece(id="c1", name="list", arguments=""), delta("abort")])
    assert outcome(turn) == ([], ["truncated"])


def test_leading_empty_object_then_cut_is_not_runnable():
    turn = turn_of([piece(id="c1", name="list", arguments="{}")])  # The real arguments were still to come.
    assert outcome(turn) == ([], ["truncated"])


def test_first_call_made_again_is_kept():
    commands = ["git status", "git add .", "git status"]
    pieces = [piece(name="run_shell", arguments=json.dumps({"command": it})) for it in commands]
    turn = turn_of([*pieces, delta("tool_calls")])
    assert outcome(turn) == ([("run_shell", {"command": it}) for it in commands], [])


def test_arguments_under_another_index_do_not_run_as_empty():
    turn = turn_of([piece(0, "c1", name="list"), piece(1, arguments='{"path": "a"}'), delta("tool_calls")])
    assert outcome(turn) == LISTED


def test_calls_in_a_final_message_chunk_are_read():
    last = {
        "choices": [{"index": 0, "finish_reason": "tool_calls", "message": assistant(native("list", '{"path": "a"}'))}]
    }
    assert outcome(turn_of([delta(content="One moment."), last])) == LISTED


def block(id, name, text):
    return [
        {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "id": id, "name": name}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": text}},
        {"type": "content_block_stop", "index": 0},
    ]


def test_anthropic_reused_index_keeps_each_tool_its_arguments():
    end = {"type": "message_delta", "delta": {"stop_reason": "tool_use"}}
    turn = turn_of([*block("t1", "read_file", '{"path": "a"}'), *block("t2", "list", '{"path": "b"}'), end])
    assert outcome(turn) == ([("read_file", {"path": "a"}), ("list", {"path": "b"})], [])


def test_anthropic_call_in_message_start_is_read():
    use = {"type": "tool_use", "id": "t1", "name": "list", "input": {"path": "a"}}
    message = {"type": "message", "role": "assistant", "content": [use], "stop_reason": "tool_use"}
    turn = turn_of([{"type": "message_start", "message": message}, {"type": "message_stop"}])
    assert outcome(turn) == LISTED


def item_events(call_id, path, done_arguments=None):
    item = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, "name": "list", "arguments": ""}
    text = json.dumps({"path": path})
    done = {**item, "status": "completed", "arguments": text if done_arguments is None else done_arguments}
    return [
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        {"type": "response.function_call_arguments.delta", "output_index": 0, "item_id": item["id"], "delta": text},
        {"type": "response.output_item.done", "output_index": 0, "item": done},
    ]


def completed(*output):
    return {"type": "response.completed", "response": {"status": "completed", "output": list(output)}}


def test_responses_blank_done_item_does_not_erase_the_deltas():
    turn = turn_of([*item_events("c1", "a", done_arguments=""), completed()])
    assert outcome(turn) == LISTED


def test_responses_call_missing_from_the_last_event_is_kept():
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ""}]}
    assert outcome(turn_of([*item_events("c1", "a"), completed(message)])) == LISTED


def test_arguments_beside_the_function_do_not_run_as_empty():
    call = {"id": "c1", "type": "function", "function": {"name": "list"}, "arguments": '{"path": "a"}'}
    turn = SHELL_BOX.parse({"role": "assistant", "tool_calls": [call]})
    assert outcome(turn) == LISTED


def test_raw_body_with_a_key_twice_is_invalid():
    use = b'{"type": "tool_use", "id": "t1", "name": "list", "input": {"path": "a", "path": "b"}}'
    turn = SHELL_BOX.parse(b'{"role": "assistant", "stop_reason": "tool_use", "content": [%s]}' % use)
    assert outcome(turn) == ([], ["duplicate_key"])


def test_anthropic_echo_has_distinct_ids():
    uses = [{"type": "tool_use", "id": id, "name": "list", "input": {"path": id}} for id in ("a.0", "a:0")]
    turn = SHELL_BOX.parse({"role": "assistant", "stop_reason": "tool_use", "content": uses})
    history = ASK + turn.messages({call.id: "done" for call in turn.calls})
    assert not (codes := [it.code for it in check_history(history) if it.severity == "error"]), codes


def test_stored_echo_of_a_cut_call_is_not_runnable():
    echo = SHELL_BOX.parse(assistant(native("list", '{"path": "/tmp/bu'))).messages()[0]
    assert not (found := calls_of(SHELL_BOX.parse(json.loads(json.dumps(echo))))), found


def test_a_legacy_call_in_ollamas_stream_is_echoed_as_ollama_takes_it():
    stream = BOX.stream()
    stream.feed({"model": "m", "message": {"role": "assistant", "content": "Hi."}, "done": False})
    stream.feed({"role": "assistant", "function_call": {"name": "purge", "arguments": "{}"}})
    echo, reply = answered(stream.close())
    assert ([it["function"]["name"] for it in echo["tool_calls"]], reply["tool_name"]) == (["purge"], "purge")
