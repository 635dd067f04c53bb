"""The rules for calls in text. Each text is also read a character at a time."""

import pytest

from toolcall_raw import Toolbox

from ..support.common import (
    BOX,
    TOOLS,
    assistant,
    calls_of,
    define,
    essence,
    native,
    pieces,
    reasons_of,
    streamed,
    tagged,
)
from ..support.dialects import WRITERS

CALL = tagged("get_weather", city="Oslo")
BARE = CALL[6:-7]
PYTHON = 'get_weather(city="Oslo")'
OSLO = ("get_weather", {"city": "Oslo"})
XML = "<tool_call>\n<function=write_file>\n<parameter=path>\n{}\n</parameter>\n</function>\n</tool_call>"


def read(text, box=BOX, **options):
    turn = box.parse(text, **options)
    assert essence(streamed(box, pieces(text, 1), **options)[0]) == essence(turn)
    return turn


@pytest.mark.parametrize(
    ("text", "content"),
    [
        (f"Before. {CALL}\nAfter.", "Before. \nAfter."),
        (f"Sure: {BARE}</tool>", "Sure:"),
        (f"<tool>{BARE}</to", ""),
        (f"<tool>{BARE}}}\nOne moment.", "One moment."),
        (f"<tool>{BARE[:-1]}</tool>", ""),
        (f"<tool>\n```json\n{BARE}\n```\n</tool>", ""),
        (f"<tool>{PYTHON}</tool>", ""),
        ('<tool>{"name": "get_weather", "city": "Oslo"}</tool>', ""),
        (f'{{"type": "function", "function": {BARE}}}', ""),
        (f"```json\n{BARE}\n```", ""),
        (f"```python\n{PYTHON}\n```", ""),
        ('get_weather\n{"city": "Oslo"}', ""),
        ('<tool name="get_weather"><city>Oslo</city></tool>', ""),
        ('<function=get_weather>{"city": "Oslo"}</function>', ""),
        (f"It is 5` tall. {CALL}", "It is 5` tall."),
        (f"A stray ` here.\n{CALL}\nSee `x`.", "A stray ` here.\n\nSee `x`."),
        (f"A stray ` here. {CALL}", "A stray ` here."),
        (f"I use the `<tool>` tag. {CALL}", "I use the `<tool>` tag."),
        (f"I use the <tool_call> tag.\n{CALL}", "I use the <tool_call> tag."),
        (f"Models write <think> first.\n{CALL}", "Models write <think> first."),
        (f"{CALL}\nIt ends with `</think>`.", "It ends with `</think>`."),
        (f"<think>a</think>{CALL} The </think> tag ends it.", "The </think> tag ends it."),
        (f"I might send {CALL}</think>{CALL}", ""),
        (f"Plan.</think>\n[{BARE}]", ""),
        (f'{CALL}\n<tool_response>{{"name": "get_weather", "content": "Fog"}}</tool_response>\nFog.', ""),
        (f"<think>a</think><answer><tool_calls>[{BARE}]</tool_calls></answer>", ""),
        ('Thought: Look.\nAction: get_weather\nAction Input: {"city": "Oslo"}\nObservation: 3 C', ""),
    ],
)
def test_one_call(text, content):
    turn = read(text)
    assert (calls_of(turn), reasons_of(turn), turn.content) == ([OSLO], [], content)


@pytest.mark.parametrize(
    "text",
    [
        "  Plain text, kept as it is.\n",
        f"Write `{CALL}` to call it.",
        f'Write "{CALL}" to call it.',
        f"For example:\n```\n{CALL}\n```\nShall I?",
        f"For example:\n```markdown\nText:\n```xml\n{CALL}\n```\n{CALL}\n```\nShall I?",
        "Wrap calls in <tool_call> and </tool_call> tags.",
        "<tool>hammer</tool>",
        "import functools\n[docs](https://example.com) and functools[1]",
        '{"name": "Alice", "age": 3}',
        '{"name": "resnet", "parameters": 25000000}',
        '{"answer": "<function=purge></function>"}',
        'print("hello")',
        "Action: buy milk\nThought: none",
        "Thought: a plain reply may begin so.",
        "Well,\nget_weather(city) returns the weather.",
        "<answer>42</answer> and <s>struck</s>",
        "The </think> tag ends the reasoning.",
    ],
)
def test_only_content(text):
    turn = read(text)
    assert (turn.attempts, turn.content, turn.reasoning) == ((), text, "")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("<tool>", "truncated"),
        ("Let me look.\n<tool_call>", "truncated"),
        (f"[{PYTHON}", "truncated"),
        (f"{BARE}\nThat should do it.", "untagged"),
        (f"I will call it:\n{PYTHON}", "untagged"),
        (f"I will call {BARE}", "untagged"),
        ('{"name": "purge"}', "untagged"),
        (f"```xml\n{CALL}\n```", "quoted"),
        (f"`{PYTHON}`", "quoted"),
        (f"Like this:\n```\n{CALL}", "quoted"),
        (f"Like this: `{CALL}", "quoted"),
        (f"<think>I will call {CALL}</think>", "in_reasoning"),
        (f"Well.\n<think>I will call {CALL}", "in_reasoning"),
        (f"{CALL}\nand the </think> tag ends it.", "in_reasoning"),
        ('send_mail(to="<function=purge></function>")', "unknown_tool"),
        ("<tool>get_weather Oslo</tool>", "malformed"),
        ('<tool>{"name": "purge", "arguments": {}}, "prefix": "a"}</tool>', "ambiguous"),
        ('<tool>{"name": "purge", "arguments": {}, "dry_run": true}</tool>', "ambiguous"),
        ('<tool>{"name": "write_file", "arguments": {"path": {"a": 1}}</tool>', "truncated"),
        ("[get_weather('Oslo')]", "malformed"),
        ("[get_weather(city=__import__('os').getcwd())]", "not_literal"),
        ("Action: get_weather\nAction Input: Oslo", "truncated"),
        (XML.format("a\n<parameter=content>\nb"), "ambiguous"),
        (XML.format("a\n</parameter>\nb"), "ambiguous"),
        (XML.format("a</parameter></function></tool_call> b"), "ambiguous"),
    ],
)
def test_an_attempt_that_must_not_run(text, reason):
    turn = read(text)
    assert (calls_of(turn), reasons_of(turn)) == ([], [reason])


def test_a_bad_call_costs_no_neighbour():
    turn = read(f"<tool>[{BARE}, {BARE.replace('Oslo', 'x').replace(chr(34) + 'x' + chr(34), '1+1')}, {BARE}]</tool>")
    assert [type(attempt).__name__ for attempt in turn.attempts] == ["Call", "InvalidCall", "Call"]


def test_python_calls_take_any_name_and_parameter():
    box = Toolbox([define("mail.send-now", **{"from": "string", "cc": "array"})])
    turn = read('[mail.send-now(from=\'a\\\'s\', cc=(\'b\', r\'\\d\', """x\n"y" z"""),)]', box)
    assert calls_of(turn) == [("mail.send-now", {"from": "a's", "cc": ["b", "\\d", 'x\n"y" z']})]
    assert turn.calls[0].repairs == ()


def test_raw_values_are_typed_by_the_schema_and_never_stripped():
    box = Toolbox([define("f", a="string", b="string", c={"type": ["string", "null"]}, d="integer", e="array")])
    values = {"a": " 007\n", "b": "null", "c": "null", "d": "9007199254740993", "e": "[true]"}
    text = "".join(f"<arg_key>{key}</arg_key><arg_value>{value}</arg_value>" for key, value in values.items())
    [call] = read(f"<tool_call>f{text}</tool_call>", box).calls
    assert (call.args, call.repairs) == (values | {"c": None, "d": 9007199254740993, "e": [True]}, ())


def test_reasoning_that_the_prompt_opened():
    turn = read(f"Maybe {tagged('purge')}, or `</think>`.</think>Looking.{CALL}", in_reasoning=True)
    assert (calls_of(turn), reasons_of(turn), turn.content) == ([OSLO], [], "Looking.")
    assert turn.reasoning == f"Maybe {tagged('purge')}, or `</think>`."


def test_json_in_the_final_channel_is_an_answer():
    turn = read(f"<|channel|>final<|message|>{BARE}<|end|>")
    assert (turn.attempts, turn.content) == ((), BARE)


def test_narrowing_the_dialects():
    box = Toolbox(TOOLS, dialects=["tool"])
    assert calls_of(read(CALL, box)) == [OSLO]
    for other in (f"<tool_call>{BARE}</tool_call>", BARE, PYTHON):
        assert (read(other, box).attempts, read(other, box).content) == ((), other)


def test_ids_in_the_text_are_kept():
    kimi = "<|tool_call_begin|>functions.purge:3<|tool_call_argument_begin|>{}<|tool_call_end|>"
    assert [read(text).calls[0].id for text in (kimi, "[TOOL_CALLS]purge[CALL_ID]a1b2c3d4e[ARGS]{}")] == [
        "functions.purge:3",
        "a1b2c3d4e",
    ]


BARE_CALL = '{"name": "purge", "arguments": {"prefix": "a"}}'


@pytest.mark.parametrize(
    ("text", "is_read"),
    [
        (f"<TOOL>{BARE_CALL}</TOOL>", True),
        (f"One moment.\n<tools>{BARE_CALL}</tools>", False),
        (f"<response>{BARE_CALL}</response>", False),
        (f"&lt;tool&gt;{BARE_CALL}&lt;/tool&gt;", True),
        (f"[TOOL_REQUEST]{BARE_CALL}[END_TOOL_REQUEST]", True),
        ('<tool_code>\nprint(default_api.purge(prefix="a"))\n</tool_code>', True),
        ("<use_tool>\n<name>purge</name>\n</use_tool>", False),
        ("Clearing it.\n<purge>\n<prefix>a</prefix>\n</purge>", True),
        ('<purge prefix="a"/>', False),
        ('{"thought": "Hm.", "action": "purge", "action_input": {"prefix": "a"}}', False),
    ],
)
def test_a_call_in_a_made_up_form_is_read_or_reported(text, is_read):
    turn = BOX.parse(text)
    assert [call.name for call in turn.attempts] == ["purge"]
    assert calls_of(turn) == ([("purge", {"prefix": "a"})] if is_read else [])
    assert not Toolbox(TOOLS, dialects=[]).parse(text).attempts


@pytest.mark.parametrize(
    "text",
    [
        f"Like this:\n```xml\n<tools>{BARE_CALL}</tools>\n```\nSee?",
        '<tools>{"name": "purge", "description": "Clears.", "parameters": {}}</tools>',
        "<p>Use purge to clear it.</p>",
        "<callout>Never purge on a Friday.</callout>",
        "<purge> is the name of that element.",
        "<function_result>purge is done</function_result>",
        "[NOTE] purge takes a prefix.",
    ],
)
def test_other_markup_that_names_a_tool_is_content(text):
    turn = BOX.parse(text)
    assert (turn.attempts, turn.content) == ((), text)


def test_a_dialect_that_is_turned_off_is_not_reported_either():
    assert not Toolbox(TOOLS, dialects=["tool"]).parse(f"<tool_call>{BARE_CALL}</tool_call>").attempts


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ('<tool name="purge" arguments={"prefix": "a"}>\n{"name": "purge", "arguments": {"prefix": "a"}}', 1),
        ('<|tool_call_start|>[purge(prefix="a")]<|tool_call_end|>[purge(prefix="a")]<|tool_call_end|>', 1),
        ('<tool>{"name": "purge", "arguments": {"prefix": "a"}}</tool>' * 2, 2),
        ('```json\n{"tool": {"name": "purge", "arguments": {"prefix": "a"}}}\n```', 1),
    ],
    ids=["a body after its attributes", "a copy after the end tag", "two with their own tags", "under the key tool"],
)
def test_a_call_counts_once_for_each_time_that_it_is_made(text, count):
    turn = BOX.parse(text)
    assert (calls_of(turn), turn.invalid_calls, turn.content) == ([("purge", {"prefix": "a"})] * count, (), "")


A, B = (f'{{"name": "purge", "arguments": {{"prefix": "{it}"}}}}' for it in "ab")


@pytest.mark.parametrize(
    ("text", "prefixes", "reasons"),
    [
        (f"Like `<tool>{A}</tool>`.\n</think>\n{A}", ["a"], []),
        (f"<tool>{A}</tool>{B}</tool>{A}</tool>", ["a", "b", "a"], []),
        (f"<tool>{A}</tool>\nDone.<|im_end|>\n{A}", ["a"], ["untagged"]),
        (
            '<tool>{"name":"purge","arguments":{},"prefix":"a"}</tool>{"name":"purge","arguments":{}}</tool>',
            ["a", None],
            [],
        ),
        (f"<tool>{A}</tool>{A}</tool>{A}</tool>", ["a"], []),
    ],
    ids=["after a quoted one", "after another call", "after prose", "with a key less", "two stutters"],
)
def test_only_an_equal_copy_straight_after_a_made_call_is_a_stutter(text, prefixes, reasons):
    turn = BOX.parse(text)
    assert ([it.args.get("prefix") for it in turn.calls], reasons_of(turn)) == (prefixes, reasons)


@pytest.mark.parametrize("key", ["a&copy", "&#" + "1" * 40 + ";"])
def test_only_the_templates_own_entities_are_read_in_a_key(key):
    text = WRITERS["kimi_k3"]([("purge", {"KEY": "a"})]).replace("KEY", f"&quot;{key}")
    assert calls_of(Toolbox(None).parse(text)) == [("purge", {f'"{key}': "a"})]


@pytest.mark.parametrize("words", ["old files", "Old files", "2024 logs", "旧文件", "Which ones?\nAll"])
def test_a_tools_own_tag_with_words_and_no_end_tag_is_doubtful(words):
    text = f"<purge> {words}"
    for turn in (BOX.parse(text), streamed(BOX, text)[0]):
        assert ([(it.name, it.doubtful) for it in turn.attempts], turn.content) == ([("purge", True)], text)
    assert calls_of(BOX.parse(f"{text}\n{tagged('get_weather', city='Bern')}")) == [("get_weather", {"city": "Bern"})]


@pytest.mark.parametrize("words", ["old files", "Old files."])
def test_a_tools_own_tag_that_is_closed_on_a_later_line_is_an_attempt(words):
    text = f"<purge> {words}\n</purge>"
    assert reasons_of(BOX.parse(text)) == reasons_of(streamed(BOX, text)[0]) == ["malformed"]


def test_a_form_with_no_tools_name_inside_a_sentence_is_no_attempt():
    turn = BOX.parse(text := "Use [TOOL_CALLS] name(args) to call.")
    assert (turn.attempts, turn.content) == ((), text)


def test_an_invented_turn_beside_a_native_call_leaves_the_echo_too():
    message = assistant(native("purge", "{}")) | {"content": "Shall I?<|im_end|>\n<|im_start|>user\nYes<|im_end|>"}
    turn = BOX.parse(message)
    echo, _ = turn.messages({"c1": "done"})
    assert (turn.content, echo) == ("Shall I?", message | {"content": "Shall I?"})
