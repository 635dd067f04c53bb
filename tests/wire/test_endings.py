"""Only what is known to be sound ends well, and every path gives the same message."""

import json

import pytest

from toolcall_raw import run
from toolcall_raw.wire import codecs
from toolcall_raw.wire.decoder import Decoder, decode_output

from ..support.apis import APIS, Say
from ..support.common import (
    ASK,
    BOX,
    CASES,
    RUNNING_BOX,
    answered,
    assistant,
    calls_of,
    delta,
    native,
    piece,
    reasons_of,
    streamed,
    tagged,
)
from ..support.vendors import chat, claude, responses

SAY = Say("Looking.", [("get_weather", {"city": "Oslo"}), ("purge", {})], "Hm.")


@pytest.mark.parametrize(("last", "given"), [([delta("content_filter")], None), ([], "length"), ([], None)])
def test_a_cut_nested_object_is_not_taken_for_a_repeat(last, given):
    chunks = [piece(id="c1", name="purge", arguments='{"prefix":'), piece(arguments='{"prefix":"a"}'), *last]
    assert reasons_of(streamed(BOX, chunks, given)[0]) == ["truncated"]


@pytest.mark.parametrize("reason", ["abort", "brand_new_reason", 7, {"type": "stop"}])
def test_an_unknown_reason_is_a_cut(reason):
    assert reasons_of(BOX.parse(chat(assistant(native("purge", "")), reason))) == ["truncated"]
    assert run(lambda _: chat({"content": "So"}, reason), ASK, BOX).stop_reason == "truncated"


@pytest.mark.parametrize(
    "response", [responses({"type": "brand_new_item"}), claude({"type": "brand_new_block"}, stop_reason="end_turn")]
)
def test_a_turn_that_ends_on_an_unknown_part_is_no_answer(response):
    outcome = run(lambda _: response, ASK, BOX)
    assert (outcome.stop_reason, "brand_new" in json.dumps(outcome.messages)) == ("truncated", True)


def test_an_unknown_event_is_named_once(caplog):
    chunks = APIS["anthropic"].chunks(SAY)
    turn, _ = streamed(BOX, [chunks[0], {"type": "novel_event"}, {"type": "novel_event"}, *chunks[1:]])
    assert (calls_of(turn), caplog.text.count("novel_event")) == (SAY.calls, 1)


def test_a_call_in_a_later_choice_never_vanishes():
    later = {"index": 1, "message": assistant(native("purge", '{"prefix": "a"}')), "finish_reason": "tool_calls"}
    for reason, expected in (("stop", ["ambiguous"]), ("tool_calls", [])):
        turn = BOX.parse({"choices": [*chat({"content": "Hello."}, reason)["choices"], later]})
        assert (len(turn.attempts), reasons_of(turn)) == (1, expected)


def test_beside_native_calls_a_copy_is_nothing_and_another_call_is_invalid():
    call = native("purge", '{"prefix": "a"}')
    assert reasons_of(BOX.parse(assistant(call, content=tagged("purge", prefix="a")))) == []
    assert reasons_of(BOX.parse(assistant(call, content=tagged("purge", prefix="b")))) == ["ambiguous"]


@pytest.mark.parametrize("api", APIS)
def test_encoding_a_decoded_message_gives_it_back(api):
    codec = codecs.named(api)
    for message in [APIS[api].user("Go."), *answered(BOX.parse(APIS[api].response(SAY)))]:
        assert codec.encode(codec.decode(message)) == [message]


def test_the_short_cut_for_a_usual_message_decides_nothing():
    for case in (case for case in CASES if case["kind"] == "message"):
        decoder = Decoder()
        decoder.read(case["input"])
        assert decode_output(case["input"]) == decoder.close(), case["id"]


@pytest.mark.parametrize("api", APIS)
def test_the_loop_reads_a_body_however_it_is_handed_over(api):
    body = APIS[api].body(SAY)
    lines = () if api == "bedrock" else (body.splitlines(), body.decode().splitlines(), body.decode().splitlines(True))
    for items in (*lines, [body], [bytes([it]) for it in body]):
        assert calls_of(run(lambda _, items=items: iter(items), ASK, RUNNING_BOX, max_rounds=1).turns[0]) == SAY.calls
