"""What only Bedrock has: binary framing, bytes in messages, and blocks that are known by their one key."""

import base64

import pytest

from toolcall_raw import RunError, check_history, run

from ..support.apis import APIS, Say, aws_event
from ..support.common import BOX, RUNNING_BOX, answered, calls_of, reasons_of, streamed
from ..support.sdks import bedrock_client, validate

API = APIS["bedrock"]
SAY = Say("Looking.", [("get_weather", {"city": "Oslo"})])


def block(index, *deltas, start=None):
    place = {"contentBlockIndex": index}
    events = [{"contentBlockStart": {**place, "start": start}}] * bool(start)
    return [*events, *({"contentBlockDelta": {**place, "delta": it}} for it in deltas), {"contentBlockStop": place}]


def body(*events):
    return b"".join(aws_event(*item) for event in events for item in event.items())


def test_redacted_reasoning_goes_back_as_bytes_through_boto3(server):
    pieces = [{"reasoningContent": {"redactedContent": base64.b64encode(it).decode()}} for it in (b"\xff", b"\x00ab")]
    start, *rest = API.chunks(SAY)
    sent = body(start, *block(7, *pieces), *rest)
    server.play((200, sent))
    client = bedrock_client(server.url)
    outcome = run(lambda history: client.converse_stream(modelId="m", messages=history), [API.user("Go.")], RUNNING_BOX)
    assert outcome.messages[1]["content"][0] == {"reasoningContent": {"redactedContent": b"\xff\x00ab"}}
    assert server.requests[1]["messages"][1]["content"][0] == {"reasoningContent": {"redactedContent": "/wBhYg=="}}
    assert answered(BOX.parse(sent))[0] == outcome.messages[1]


def test_a_tool_that_the_server_runs_is_no_call():
    use = {"toolUseId": "s1", "name": "nova_code_interpreter", "type": "server_tool_use"}
    turn, _ = streamed(
        BOX,
        [
            *block(0, {"toolUse": {"input": '{"snippet":'}}, {"toolUse": {"input": '"1"}'}}, start={"toolUse": use}),
            *block(1, {"toolResult": [{"json": {"stdOut": "1"}}]}, start={"toolResult": {"toolUseId": "s1"}}),
            *block(2, {"text": "One."}, {"citation": {"title": "t"}}),
            {"messageStop": {"stopReason": "end_turn"}},
        ],
    )
    [echo] = turn.messages()
    assert (turn.attempts, turn.content, echo["content"][0]) == (
        (),
        "One.",
        {"toolUse": {**use, "input": {"snippet": "1"}}},
    )
    validate("Message", [echo])
    assert not check_history([API.user("Go."), echo, API.user("Thanks.")])


def test_an_error_in_mid_stream(server):
    sent = body(*API.chunks(SAY)[:-5]) + aws_event("throttlingException", {"message": "Slow down."}, "exception")
    turn = BOX.parse(sent)
    assert (turn.error, reasons_of(turn)) == ("throttlingException: Slow down.", ["truncated"])
    server.play((200, sent))
    with pytest.raises(RunError, match="Slow down"):
        run(lambda it: bedrock_client(server.url).converse_stream(modelId="m", messages=it), [API.user("Go.")], BOX)


def test_no_damaged_byte_gives_a_wrong_call():
    sent = API.body(SAY)
    for place in range(1, len(sent), 3):
        turn, _ = streamed(BOX, [sent[:place] + bytes([sent[place] ^ 1]) + sent[place + 1 :]])
        assert (turn.error is not None, calls_of(turn) in ([], SAY.calls)) == (True, True)


def test_malformed_tool_use_is_an_attempt():
    response = {"output": {"message": {"role": "assistant", "content": []}}, "stopReason": "malformed_tool_use"}
    assert reasons_of(BOX.parse(response)) == ["rejected_by_server"]


def test_the_keys_beside_content_that_has_no_role_are_not_echoed():
    turn = BOX.parse(b'{"id": "c1", "index": 0, "content": [{"text": "Hi."}]}')
    assert (turn.api, turn.messages()) == ("bedrock", [{"role": "assistant", "content": [{"text": "Hi."}]}])


def test_a_text_that_is_no_string_is_echoed_as_one():
    turn = BOX.parse({"output": {"message": {"role": "assistant", "content": [{"text": None}, {"text": 0}]}}})
    assert (turn.content, turn.messages()[0]["content"]) == ("0", [{"text": "0"}])
