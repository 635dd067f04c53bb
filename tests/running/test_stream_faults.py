"""Streams as the loop gets them."""

import json

import pytest

from toolcall_raw import run

from ..support.common import ASK, SHELL_BOX, calls_of, delta, piece, with_functions


def sse_lines(first):
    chunks = [piece(id="c1", name="list", arguments='{"path": "a"}'), delta("tool_calls")]
    return [first, "", *(line for chunk in chunks for line in (f"data: {json.dumps(chunk)}", "")), "data: [DONE]"]


def assert_loop_finds_the_call(lines):
    outcome = run(lambda _: iter(lines), ASK, with_functions(SHELL_BOX), max_rounds=1)
    assert calls_of(outcome.turns[0]) == [("list", {"path": "a"})], (outcome.stop_reason, outcome.content[:40])


def test_loop_reads_sse_lines_after_a_keep_alive():
    assert_loop_finds_the_call(sse_lines(": keep-alive"))


def test_loop_reads_sse_lines_as_bytes():
    assert_loop_finds_the_call([line.encode() for line in sse_lines("")])  # As requests' iter_lines() gives them.


@pytest.mark.parametrize("chunks", [[delta(content="The answer is")], []])
def test_stream_that_just_stops_is_not_an_answer(chunks):
    assert run(lambda _: iter(chunks), ASK, SHELL_BOX).stop_reason == "truncated"
