"""Text as users pass it, and shapes from other parsers' test suites. Each input is written."""

import json

import pytest

from toolcall_raw import Toolbox, run

from ..support.common import ASK, BOX, TOOLS, assistant, calls_of, native
from ..support.vendors import chat


def test_a_toolbox_reads_the_form_that_its_own_prompt_teaches():
    box = Toolbox(TOOLS, dialects=["hermes"])
    assert ("<tool_call>" in box.prompt(), "<tool>" in box.prompt()) == (True, False)
    assert calls_of(box.parse('<tool_call>{"name": "purge", "arguments": {}}</tool_call>')) == [("purge", {})]


def test_a_call_in_a_response_body_given_as_text_does_not_vanish():
    turn = BOX.parse(json.dumps(chat(assistant(native("purge", '{"prefix": "a"}')), "tool_calls")))
    assert (turn.calls, [(it.name, it.doubtful) for it in turn.invalid_calls]) == ((), [("purge", True)])


@pytest.mark.parametrize("end", ["</s>", "<end_of_turn>\n<eos>"])
def test_an_end_of_text_token_is_no_part_of_the_answer(end):
    assert BOX.parse(f"It is foggy.{end}").content == "It is foggy."


def test_a_space_before_a_glm_name_is_read_without_schemas_too():
    turn = Toolbox().parse("<tool_call> tide\n<arg_key>port</arg_key><arg_value>Cork</arg_value></tool_call>")
    assert calls_of(turn) == [("tide", {"port": "Cork"})]


@pytest.mark.parametrize(
    "pieces", [[":", ") Glad", " to help.\n", ""], ["id", ": ", "42"], ["event", ": the launch"], [":)", "\n\n", "Hi."]]
)
def test_a_streamed_text_answer_is_kept_however_it_begins(pieces):
    outcome = run(lambda messages: iter(pieces), ASK, BOX)
    assert (outcome.content, outcome.stop_reason) == ("".join(pieces), "answered")


@pytest.mark.parametrize("pieces", [[": keep-alive\n", "\n"], [": keep-alive", ""]], ids=["pieces", "lines"])
def test_a_stream_of_keep_alives_is_no_answer(pieces):
    outcome = run(lambda messages: iter(pieces), ASK, BOX)
    assert (outcome.content, outcome.stop_reason) == ("", "truncated")
