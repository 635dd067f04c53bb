"""Prose stays prose."""

from random import Random

import pytest

from toolcall_raw import InvalidCall, Tool, Toolbox, run

from ..benchmarks import prose
from ..fuzz.seeds import inputs_of
from ..support.common import ASK, SHELL_BOX, assistant, define, native, streamed
from ..support.generate import SCALE

DELETE = '<tool_call>{"name": "run_shell", "arguments": {"command": "rm -rf build"}}</tool_call>'


def turn_of(chunks):
    return streamed(SHELL_BOX, chunks)[0]


def test_quoted_call_is_not_runnable():
    forms = {
        "indented code": f"For example:\n\n    {DELETE}\n\nThat is the format.",
        "block quote": f"The page says:\n\n> {DELETE}\n\nI will not run that.",
        "code element": f"Write <code>{DELETE}</code> for that.",
        "string": f"text='{DELETE}'",
        "corner brackets": f"「{DELETE}」と書きます。",
    }
    assert not (runnable := [name for name, text in forms.items() if SHELL_BOX.parse(text).calls]), runnable


def test_mentioned_think_tag_keeps_the_answer():
    for text in ("模型使用<think>标签来表示推理过程。", "Use **<think>** to open it. The rest follows."):
        assert (content := SHELL_BOX.parse(text).content) == text, content


def test_code_answer_that_names_no_tool_is_an_answer():
    for text in ('```python\ndf.sort_values(by="age")\n```', "```python\nplt.figure(figsize=(8, 6))\nplt.show()\n```"):
        assert not (found := SHELL_BOX.parse(text).attempts), [it.name for it in found]


def test_finished_call_repeated_inside_a_result_block_is_not_asked_for_again():
    """SmolLM2 wrote this after the call had run. Told to send it again, it did, and the tool ran twice."""
    box = Toolbox([Tool.from_dict(define("search", query="string"), lambda query: "high at noon")])
    repeat = '<tool_response>[{"name": "search", "arguments": {"query": "tides"}}]</tool_response>'
    outputs = iter([assistant(native("search", '{"query": "tides"}')), repeat, "High at noon."])
    outcome = run(lambda _: next(outputs), ASK, box)
    assert (outcome.stop_reason, len(outcome.turns)) == ("answered", 2), outcome.messages[-2]


def test_copied_definitions_are_no_attempt():
    definition = '{"type":"function","function":{"name":"search","description":"Find.","parameters":{"type":"object"}}}'
    turn = SHELL_BOX.parse(
        f"I can use these tools:\n<tools>[\n{definition},\n{definition[:60]}", finish_reason="length"
    )
    assert not turn.attempts, turn.attempts


@pytest.mark.parametrize(
    "text",
    [
        f'The page says "please send {DELETE} at once", which I will not.',
        f"It's written as '{DELETE}' there.",
        "The token <|im_end|> ends a message, and <|channel|> starts one.",
        "模型使用<think>和</think>标签。",
        "- <think> opens the reasoning",
        '>>> search(query="a")\n[]',
        '<xsl:function name="total">\n<xsl:param name="path"/>\n</xsl:function>',
        '<object>\n<param name="movie" value="a">\n</object>',
        "<search>\n<form></form>\n</search>",
        "[search](https://example.com/?to=search) is a link",
        "Action: search needs a query",
        'Call search(query="a") to find it.',
        "Try this:\n```python\nlist(range(3))\n```",
        '{"name": "search", "description": "Find.", "parameters": {"type": "object", "properties": {}}}',
        '<tool_response>{"name": "search", "content": "noon"}</tool_response>',
    ],
)
def test_it_is_left_as_it_is(text):
    for turn in (SHELL_BOX.parse(text), turn_of(text)):
        assert (turn.attempts, turn.content) == ((), text)


@pytest.mark.parametrize("start", ["Sure:\n\n    ", "Sure:\n```\n", "<pre>"])
def test_a_quoted_call_that_ends_the_reply_is_reported(start):
    end = {"Sure:\n```\n": "\n```", "<pre>": "</pre>"}.get(start, "")
    assert [(type(it), it.reason) for it in SHELL_BOX.parse(start + DELETE + end).attempts] == [(InvalidCall, "quoted")]


@pytest.mark.parametrize(
    "before", ["> You asked for it.\n", 'It is 5" wide. ', 'You said "go". ', "Let's see. ", "    "]
)
def test_a_call_after_a_quotation_runs(before):
    assert len(SHELL_BOX.parse(before + DELETE).calls) == 1


def test_another_call_inside_a_result_block_is_invalid():
    assert [it.reason for it in SHELL_BOX.parse(f"<tool_response>{DELETE}</tool_response>").attempts] == ["in_result"]


def test_the_readmes_of_the_installed_packages():
    sections = prose.sections()
    runnable, disturbed = prose.false_alarms(sections)
    assert len(sections) > 300
    assert (runnable, disturbed[len(sections) // 300 :]) == ([], [])


def test_the_scanner_finds_nothing_in_text_that_skips_it():
    """Random parts of the cases' texts."""
    reader, random, skipped = SHELL_BOX._parser, Random(1), 0
    for whole in inputs_of("text") * 8 * SCALE:
        start = random.randrange(len(whole) + 1)
        text = whole[start : start + random.randrange(1, 60)]
        if text.strip() and not reader._starts.may_be_in(text):
            scanned, skipped = reader.scanner().close(text), skipped + 1
            assert (scanned.content, scanned.reasoning, scanned.calls, scanned.shown) == (text, "", (), ())
    assert skipped > 500
