"""What the vendors really send and accept. tests/support/vendors.py explains the evidence."""

from toolcall_raw import fix_history

from ..support.vendors import ASK, errors, function_call, tool_result, tool_use


def test_anthropic_neighbouring_assistant_messages_are_one_turn():
    """PAI test_cross_provider_capability_replay: accepted 4 times."""
    turns = [{"role": "assistant", "content": [tool_use(call_id)]} for call_id in ("t1", "t2")]
    history = [ASK, *turns, {"role": "user", "content": [tool_result("t1"), tool_result("t2")]}]
    assert not errors(history) and fix_history(history).messages == history, errors(history)


def test_anthropic_running_result_may_be_followed_by_another():
    """anthropic ToolResultBlockParam.status: "running" keeps the call open for later results."""
    history = [
        ASK,
        {"role": "assistant", "content": [tool_use()]},
        {"role": "user", "content": [tool_result(status="running")]},
        {"role": "assistant", "content": [{"type": "text", "text": "Still waiting."}]},
        {"role": "user", "content": [tool_result(status="completed")]},
    ]
    assert not errors(history), errors(history)


def test_responses_reasoning_without_its_item_is_an_error():
    """PAI test_openai_responses_thinking_with_modified_history: a 400. The item after it had lost its id."""
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "b3BhcXVl"}
    assert errors([ASK, thought, ASK]), "no error for a reasoning item before a user message"
    assert errors([ASK, thought, {"role": "assistant", "content": "Edited."}, ASK]), "no error before an edited answer"


def test_anthropic_empty_text_block_is_an_error():
    """A 400 (BerriAI/litellm#22930, anthropics/anthropic-sdk-python#461)."""
    turn = {"role": "assistant", "content": [{"type": "text", "text": ""}, tool_use()]}
    history = [ASK, turn, {"role": "user", "content": [tool_result()]}]
    assert errors(history), "no error"
    assert fix_history(history).messages[1]["content"] == [tool_use()]


def test_responses_call_id_over_64_characters_is_an_error():
    """A 400 (AnswerDotAI/fastllm#45). Gateways make such ids by packing a signature into them
    (BerriAI/litellm#18160).
    """
    call_id = "call_1__thought__" + "A" * 200
    history = [
        ASK,
        function_call(call_id=call_id),
        {"type": "function_call_output", "call_id": call_id, "output": "fog"},
    ]
    assert errors(history), "no error"
    assert len(fix_history(history).messages[1]["call_id"]) <= 64
