"""Markup that no row knows, and known markup under a vendor's affix. The formats here are invented."""

import pytest

from toolcall_raw import TextDelta, Toolbox
from toolcall_raw.scan.dialects import DIALECTS
from toolcall_raw.scan.writing import right_form

from ..benchmarks import unknown
from ..support.common import BOX, TOOLS, answered, calls_of, essence, pieces, reasons_of, streamed
from ..support.dialects import SWEPT

OSLO = [("get_weather", {"city": "Oslo", "days": 2})]
ARGUMENTS = '{"city": "Oslo", "days": 2}'
CALL = f'{{"name": "get_weather", "arguments": {ARGUMENTS}}}'
READ = [
    f"<acme|tool_call>{CALL}</acme|tool_call>",
    '<z:invoke name="get_weather"><z:parameter name="city">Oslo</z:parameter>'
    '<z:parameter name="days">2</z:parameter></z:invoke>',
    f"<|use_function|>{CALL}<|done|>",
    f"[FUNCTION_REQUEST][{CALL}][/FUNCTION_REQUEST]",
    f"✿FUNCTION✿: get_weather\n✿ARGS✿: {ARGUMENTS}",
    f"◁tool▷{CALL}◁/tool▷",
    f"<|call_begin|>get_weather<|call_args|>{ARGUMENTS}<|call_end|>",
    f'<call id="7" tool="get_weather">{ARGUMENTS}</call>',
    f"<tool_use><name>get_weather</name><input>{ARGUMENTS}</input></tool_use>",
    '<|fn_call|>get_weather(city="Oslo", days=2)<|fn_end|>',
    "<get_weather>\n<city>Oslo</city>\n<days>2</days>\n</get_weather>",
    '<action name="get_weather"><arg name="city">Oslo</arg><arg name="days">2</arg></action>',
    "<tool_request>get_weather<k>city</k><v>Oslo</v><k>days</k><v>2</v></tool_request>",
]
REPORTED = [
    '<get_weather city="Oslo" days="2"/>',
    '<call tool="get_weather" days="2"><city>Oslo</city></call>',
    '<action name="get_weather"><arg name="city">\nOslo\n</arg></action>',
    '<action name="get_weather"><arg name="city">"Oslo"</arg></action>',
    "<|tool|>get_weather<|key|>city<|value|>Oslo<|end_tool|>",
    "<tool_request>\nname: get_weather\ncity: Oslo\n</tool_request>",
    "<get_weather><place>Oslo town</place><days>2</days></get_weather>",
    f"Tool: get_weather\nArguments: {ARGUMENTS}",
    "tool: get_weather\ncity: Oslo",
    f"<|call_begin|>get_weather<|call_args|>{ARGUMENTS}<|call_end|> is what I would send.",
    '<|call_begin|>get_weather<|call_args|>{"city": "Oslo"}<|more|>{"days": 2}<|call_end|>',
]


def read(text, box=BOX):
    turn = box.parse(text)
    assert essence(streamed(box, pieces(text, 1))[0]) == essence(turn)
    return turn


@pytest.mark.parametrize("dialect", SWEPT)
def test_without_its_rows_no_call_is_lost_or_wrong(dialect):
    found = unknown.outcomes(dialect)
    assert (found["lost"], found["wrong"]) == ([], [])
    assert found["read"] or found["reported"]


@pytest.mark.parametrize("text", READ)
def test_it_is_read_and_no_markup_goes_out(text):
    turn, events = streamed(BOX, pieces(f"One moment.\n{text}\n{text}", 3))
    assert (calls_of(turn), reasons_of(turn), turn.content) == (OSLO * 2, [], "One moment.")
    assert "".join(it.text for it in events if isinstance(it, TextDelta)) == "One moment."


@pytest.mark.parametrize("text", READ)
def test_no_prefix_gives_a_wrong_call_and_none_past_a_parameter_is_lost(text):
    for end in range(len(text)):
        turn = read(text[:end])
        assert calls_of(turn) in ([], OSLO), text[:end]
        assert turn.attempts or end < text.index("Oslo"), text[:end]


@pytest.mark.parametrize("text", READ)
def test_a_draft_or_an_example_never_runs(text):
    for start, end in (("<|begin_of_thought|>", "<|end_of_thought|>"), ("<a:think>", "</a:think>"), ("```\n", "\n```")):
        assert not read(f"{start}Maybe\n{text}\nor not.{end}\nWhich city?").attempts
    assert not read(text, Toolbox(TOOLS, dialects=["mistral"])).calls


@pytest.mark.parametrize("text", REPORTED)
def test_it_is_reported(text):
    turn = read(f"One moment.\n{text}")
    assert (turn.calls, [call.name for call in turn.invalid_calls]) == ((), ["get_weather"])
    [call], stays_in_the_answer = turn.invalid_calls, turn.content.endswith(text)
    shows_form = call.error.endswith('<tool>{"name": "get_weather", "arguments": {"city": …}}</tool>')
    assert (call.doubtful, shows_form) == (stays_in_the_answer, not stays_in_the_answer)


def test_a_closer_must_have_the_openers_affix():
    text = '<a:invoke name="purge"><a:parameter name="prefix">x</parameter></invoke>y</a:parameter></a:invoke>'
    assert calls_of(read(text)) == [("purge", {"prefix": "x</parameter></invoke>y"})]


def test_a_stream_holds_back_at_most_a_word_of_prose():
    stream, shown = BOX.stream(), ""
    text = "To see <b>bold</b> words, use [a link](x) or <my-tag>any tag</my-tag> here.\nTools help a lot."
    for end, char in enumerate(text, 1):
        shown += "".join(event.text for event in stream.feed(char))
        assert end - len(shown) <= len(" <my-tag>any"), text[:end]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_form_that_an_error_shows_is_read(dialect):
    form = right_form(dialect, "get_weather", ["city"]).replace(": …", ': "…"').replace("=…", '="…"')
    assert calls_of(BOX.parse(form.replace("…", "Oslo"))) == [("get_weather", {"city": "Oslo"})]


def test_an_error_shows_the_form_that_the_model_was_using():
    turn = BOX.parse("<tool_call>\n<function=get_weather>\n<city>Oslo</city>\n</function>\n</tool_call>")
    assert "<function=get_weather>\n<parameter=city>\n…\n</parameter>" in turn.invalid_calls[0].error
    assert answered(turn, api="text")[1]["content"].endswith('{"parameter": "value"}}</tool>')


@pytest.mark.parametrize("tag", ["<tool", "<tool_call", "<function"])
@pytest.mark.parametrize("after", ["", "\n\nIt is foggy."])
def test_a_call_that_lost_its_first_brace_with_the_end_of_its_tag_is_invalid(tag, after):
    """SmolLM3 writes `<tool"name": …`."""
    text = f'{tag}"name": "get_weather", "arguments": {{"city": "Oslo"}}}}{after}'
    turn = BOX.parse(text)
    assert (turn.calls, [(it.name, it.reason) for it in turn.invalid_calls]) == ((), [("get_weather", "malformed")])
    assert essence(streamed(BOX, pieces(text, 1))[0]) == essence(turn)
