"""What the vendors really send and accept. tests/support/vendors.py explains the evidence."""

from ..support.vendors import (
    ASK,
    BOX,
    OSLO,
    answer,
    block,
    chat,
    claude,
    claude_stream,
    errors,
    function_call,
    gemini,
    outcome,
    responses,
    streamed,
    tool_use,
)


def test_anthropic_block_marked_incomplete_never_runs():
    """anthropic BetaRawContentBlockStopEvent.incomplete."""
    events = block(0, tool_use(name="purge", input={}), incomplete=True)
    turn = claude_stream(*events, stop_reason="server_timeout")
    assert not turn.calls and len(turn.invalid_calls) == 1, turn.attempts


def test_anthropic_call_inside_message_start_is_read():
    """AISDK anthropic-programmatic-tool-calling.1: 13 streams are only message_start, with the call, and
    message_stop.
    """
    call = tool_use(caller={"type": "code_execution_20250825", "tool_id": "srvtoolu_1"})
    turn = streamed({"type": "message_start", "message": claude(call)}, {"type": "message_stop"})
    assert [it.args for it in turn.calls] == [OSLO] and turn.finish_reason == "tool_calls", turn
    assert answer(turn)[0]["content"] == [call]


def test_responses_built_in_call_for_the_app_does_not_vanish():
    """PAI test_openai_execution_client_round_trip; AISDK openai-shell-tool.1, -apply-patch-tool.1, -local-shell-tool.1.

    The app must answer these.
    """
    for item in (
        {"type": "shell_call", "action": {"commands": ["ls"]}},
        {"type": "local_shell_call", "action": {"type": "exec", "command": ["ls"], "env": {}}},
        {"type": "apply_patch_call", "operation": {"type": "delete_file", "path": "a.txt"}},
        {"type": "computer_call", "action": {"type": "screenshot"}, "pending_safety_checks": []},
        {"type": "tool_search_call", "execution": "client", "arguments": {"query": "weather"}},
    ):
        item = {"id": "item_1", "call_id": "c1", "status": "completed", **item}
        assert outcome(responses(item)) != "answered", f"the run is answered after a {item['type']}"
        assert errors([ASK, item, ASK]) == ["unanswered_call"], item["type"]


def test_gemini_malformed_call_through_chat_completions_is_an_attempt():
    """Google's OpenAI-compatible endpoint shows it only in the finish reason (NousResearch/hermes-agent#11171)."""
    turn = BOX.parse(chat({}, "function_call_filter: MALFORMED_FUNCTION_CALL"))
    assert [it.reason for it in turn.invalid_calls] == ["rejected_by_server"], turn.attempts


def test_blank_legacy_function_call_is_no_call():
    """PAI test_snowflake: all 6 plain answers that were not streamed."""
    response = chat({"content": "Fog.", "function_call": {"name": "", "arguments": ""}, "tool_calls": None}, "")
    assert not BOX.parse(response).attempts and outcome(response) == "answered", outcome(response)


def test_responses_call_in_progress_in_a_completed_response_is_sound():
    """AISDK programmatic-tool-calling.1 and .2: a call that a program makes keeps the status "in_progress"."""
    call = function_call(status="in_progress", caller={"type": "program", "caller_id": "p1"})
    done = {"type": "response.output_item.done", "output_index": 0, "item": call}
    for turn in (
        BOX.parse(responses(call)),
        streamed(done, {"type": "response.completed", "response": responses(call)}),
    ):
        assert [it.args for it in turn.calls] == [OSLO], turn.attempts


def test_gemini_unexpected_tool_call_is_one_attempt():
    """PAI test_multimodal_tool_return_matrix, 5 times on Vertex: the part is there, and the reason is about that
    part.
    """
    part = {"functionCall": {"name": "list_files", "args": {}}, "thoughtSignature": "c2ln"}
    turn = BOX.parse(
        gemini(part, finishReason="UNEXPECTED_TOOL_CALL", finishMessage="Unexpected tool call: list_files")
    )
    assert [it.name for it in turn.attempts] == ["list_files"], [it.name for it in turn.attempts]


def test_gemini_call_in_pieces_is_one_call():
    """AISDK google-stream-tool-call-arguments."""
    pieces = [
        {"jsonPath": "$.city", "stringValue": "Os", "willContinue": True},
        {"jsonPath": "$.city", "stringValue": "lo"},
    ]
    turn = streamed(
        gemini({"functionCall": {"name": "weather", "willContinue": True}, "thoughtSignature": "c2ln"}),
        *(gemini({"functionCall": {"partialArgs": [piece], "willContinue": True}}) for piece in pieces),
        gemini({"functionCall": {}}, finishReason="STOP"),
    )
    assert [it.name for it in turn.attempts] == ["weather"], [it.name for it in turn.attempts]
    assert [it.args for it in turn.calls] == [OSLO], turn.attempts


def test_anthropic_streamed_compaction_keeps_its_summary():
    """PAI test_anthropic_compaction_usage_with_cache_streaming."""
    delta = {"type": "compaction_delta", "content": "They asked about Oslo.", "encrypted_content": "b3BhcXVl"}
    turn = claude_stream(*block(0, {"type": "compaction", "content": None}, delta), stop_reason="end_turn")
    assert answer(turn)[0]["content"] == [{**delta, "type": "compaction"}], answer(turn)


def test_responses_echo_of_a_dumped_response_has_no_null_status():
    """`response.model_dump()` adds nulls and spells "async" as "async_". A null status gets a 400 (openai/openai-
    python#3008).
    """
    thought = {
        "type": "reasoning",
        "id": "rs_1",
        "summary": [],
        "content": None,
        "encrypted_content": None,
        "status": None,
    }
    sent = answer(BOX.parse(responses(thought, function_call(status="completed", async_=None, caller=None))))
    assert "status" not in sent[0] and "async_" not in sent[1], sent[:2]


def test_responses_result_names_its_caller():
    """openai FunctionCallOutput.caller ties the result to the program that waits for it; AISDK sends it back."""
    caller = {"type": "program", "caller_id": "p1"}
    result = answer(BOX.parse(responses(function_call(status="completed", caller=caller))))[-1]
    assert result.get("caller") == caller, result


def test_anthropic_fallback_block_replaces_the_incomplete_one():
    """anthropic BetaRawContentBlockStopEvent: it takes the same index."""
    fallback = {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}, "trigger": {"type": "refusal"}}
    turn = claude_stream(
        *block(0, {"type": "text", "text": ""}, {"type": "text_delta", "text": "Well"}, incomplete=True),
        *block(0, fallback),
        *block(1, {"type": "text", "text": ""}, {"type": "text_delta", "text": "Fog."}),
        stop_reason="end_turn",
    )
    assert answer(turn)[0]["content"] == [fallback, {"type": "text", "text": "Fog."}], answer(turn)


def test_gemini_blocked_or_broken_turn_is_not_answered():
    """google-genai FinishReason."""
    blocked = ("IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "MODEL_ARMOR", "ESCALATION", "PUP_LIMITED_DISABLED")
    broken = ("MALFORMED_RESPONSE", "MISSING_THOUGHT_SIGNATURE", "CONTINUATION", "LANGUAGE")
    answered = [it for it in blocked + broken if outcome({"candidates": [{"finishReason": it}]}) == "answered"]
    assert not answered, answered


def test_responses_output_list_may_hold_any_item():
    """`box.parse(response.output)` raises on these; PAI has tool_search_output and compaction, AISDK has program."""
    for item in (
        {"type": "tool_search_output", "id": "tso_1", "execution": "server", "tools": []},
        {"type": "compaction", "id": "cmp_1", "encrypted_content": "b3BhcXVl"},
        {"type": "program", "id": "cm_1", "call_id": "p1", "code": "1", "fingerprint": "f"},
    ):
        assert len(BOX.parse([item, function_call()]).calls) == 1


def test_usage_counts_reasoning_that_completion_tokens_leaves_out():
    """AISDK xai-text; PAI test_compatible_api_with_tool_calls_without_id (Gemini)."""
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 312}
    for extra in ({"completion_tokens_details": {"reasoning_tokens": 300}}, {}):
        found = BOX.parse(chat({"content": "Fog."}, usage=usage | extra)).usage
        assert found.output_tokens == 302, found


def test_usage_of_a_groq_stream_is_read():
    """PAI test_groq_model_thinking_part_iter: it comes under x_groq only."""
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}
    turn = streamed(
        {"choices": [{"index": 0, "delta": {"content": "Fog."}, "finish_reason": "stop"}], "x_groq": {"usage": usage}}
    )
    assert turn.usage and turn.usage.total_tokens == 12, turn.usage
