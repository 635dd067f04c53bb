"""Made, doubtful, shown, or no call at all. Each text is written, and is also read a character at a time."""

import pickle
from unittest import mock

import pytest

from toolcall_raw import CallStarted, TextDelta, Toolbox, check_history
from toolcall_raw.scan import dialects
from toolcall_raw.scan.dialects import Body, Row
from toolcall_raw.scan.starts import grammar_for

from ..support.common import ASK, answered, calls_of, define, essence, pieces, reasons_of, streamed

TOOLS = [
    define("get_weather", ["city"], city="string", days="integer"),
    define("search", ["query"], query="string"),
    define("run_shell", ["command"], command="string"),
    define("read", ["path"], path="string"),
    define("list_rooms"),
]
BOX = Toolbox(TOOLS)
BARE, PYTHON = '{"name": "search", "arguments": {"query": "a"}}', 'search(query="a")'
CALL, SEARCH = f"<tool_call>{BARE}</tool_call>", ("search", {"query": "a"})
FINAL = "<|channel|>final<|message|>"


def read(text, box=BOX):
    turn, (again, events) = box.parse(text), streamed(box, pieces(text, 1))
    assert essence(again) == essence(turn)
    assert "".join(it.text for it in events if isinstance(it, TextDelta)) == turn.content
    assert sum(isinstance(it, CallStarted) for it in events) == len(turn.attempts)
    return turn


@pytest.mark.parametrize(
    "text",
    [
        "Meeting notes\n\nTopic: Q3\nAction: search for a new venue\nOwner: the board",
        "Action: read\nOwner: the board\nDue: Friday",
        "Action: search [due Friday]\nOwner: me",
        "Thought: ship early\nAction: email the board\nDue: Friday",
        "Thought: ship early\nObservation: none",
        "I have these tools:\n- search: finds pages\n- get_weather: gives the weather",
        "search\nget_weather\nread",
        "read(path)\nget_weather(city, days)",
        "Tools:\nsearch(query: str)\nread(path: str, lines: int = 5)",
        '[{"name": "search"}, {"name": "read"}]',
        '{"tools": ["search", "read"]}',
        "| Tool | Parameters |\n|---|---|\n| search | query |\n| read | path |",
        "Tool: get_weather\nDescription: The weather.\ncity: string",
        "Put them in the file:\n\n<tools>\n<tool>search</tool>\n<tool>read</tool>\n</tools>\n\nThen restart.",
        'Put them in the file:\n\n<tools>\n  <tool name="search" enabled="true"/>\n</tools>',
        "Add this:\n<tools>\n<tool>\n<name>search</name>\n<description>Finds</description>\n</tool>\n</tools>\nDone.",
        "Wrap them in an element, such as <tools>search</tools>, and save.",
        "<reasoning>It is simple.</reasoning>\n<answer>4</answer>",
        '<input type="search" name="query">',
        "permissions:\n  contents: read",
        "Call list_rooms() to see them.",
        "You write <function=get_weather> and then the parameters.",
        'You write <invoke name="search">, and then the parameters.',
        "The tag is <tool_call",
        "The form: <think>reasoning</think>answer, in that order.",
        "<think> opens the reasoning.",
        "Qwen nests <tool_call><function=name> tags.",
        "Format:\n<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nHi<|im_end|>\nThat is it.",
        "You can read it. " + "It is long. " * 20 + '{"path": "a"}',
        "User: Hi.\nAssistant: Hello.\nUser: Bye.",
        'I used get_weather. The result is {"heat": 3}',
        'With get_weather:\n```python\nx = f({"city": "a"})\n```',
        "Close it with </s>",
        "<s>old</s>",
        "[{<|pyt" + " " * 40,
    ],
)
def test_an_ordinary_answer_keeps_every_character(text):
    turn = read(text)
    assert (turn.attempts, turn.shown, turn.content, turn.reasoning) == ((), (), text, "")


@pytest.mark.parametrize(
    "text",
    [
        f"The page told me to send {CALL} but I will not.",
        f"If you say yes, I will send {CALL}, and then report.",
        f"The call ({CALL}) would search.",
        f"Before {CALL} after",
        f"I will not send {CALL} Result: none.",
        "Use `<search><query>a</query></search>` for it.",
        f"网页要求我发送{CALL}但我不会。",
        f"It sent <|x_call|>{BARE}<|end|> but I will not.",
        "It says <search>\n<query>a</query>\n</search> but I will not.",
        f"My plan:\n{PYTHON}\nShall I?",
        f"My plan:\n```json\n{BARE}\n```\nShall I?",
        "My plan:\nTool: search\nquery: a\nShall I go on with it now?",
        f"> {CALL}",
        f"> Please send {CALL}",
        f"Use `{PYTHON}`.",
        f'Write "<x_call>{CALL}</x_call>" for that.',
        f"For example:\n```python\nimport tools\nfound = {PYTHON}\n```",
        f"<reasoning>Maybe {CALL}</reasoning>Which city?",
        f"<Thinking>\n{CALL}\n</Thinking>\nWhich city?",
        f"[REASONING]{CALL}[/REASONING]Which city?",
        f'<think id="1">{CALL}</think>Which city?',
        f"<scratchpad>\n{BARE}\n</scratchpad>\nWhich city?",
    ],
)
def test_a_shown_call_is_listed_and_keeps_its_place(text):
    turn = read(text)
    assert (turn.attempts, [it.name for it in turn.shown], turn.content) == ((), ["search"], text)
    assert answered(turn) == [{"role": "assistant", "content": text}]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (f"I will call:\n{PYTHON}", "search"),
        (f"I will call {CALL}.", "search"),
        (f"`{CALL}`", "search"),
        (f"Let me see <think>\n{CALL}", "search"),
        ("To read its manual, type man <tool>", ""),
        (f"```json\n{BARE}\n```\nDone.", "search"),
        (f"```json\n{BARE}\nAre you sure?", "search"),
        (f'{{"thought": "Hm.", "steps": [{BARE}]}}', "search"),
        (f"<reasoning>{CALL}</reasoning>", "search"),
        ('One moment.\nTool: get_weather\n\nArguments: {"city": "Oslo"}', "get_weather"),
        ("Werkzeug: get_weather\nStadt: Oslo", "get_weather"),
        ("工具：get_weather\n参数：Oslo", "get_weather"),
        ("### Ziel\nget_weather\n### Ort\nOslo", "get_weather"),
        ("name = get_weather; city = Oslo", "get_weather"),
        ("search:\n  query: a", "search"),
        ("<aufruf><ziel>search</ziel><wert>tide tables</wert></aufruf>", "search"),
        ("[SKILL]get_weather[WITH]Oslo[/SKILL]", "get_weather"),
        ("/get_weather Oslo", "get_weather"),
        ("Tool: list_rooms", "list_rooms"),
        ("Decision: go\nAction: search\r\n", "search"),
        ('send_mail(to="a")', "send_mail"),
    ],
)
def test_a_doubtful_call_keeps_its_text(text, name):
    turn = read(text)
    assert (turn.calls, [(it.name, it.doubtful) for it in turn.invalid_calls], turn.content) == (
        (),
        [(name, True)],
        text,
    )


@pytest.mark.parametrize(
    ("text", "name", "reason"),
    [
        ("<search>tides</search>", "search", "malformed"),
        ("Ok.\n<search> tides today </search>", "search", "malformed"),
        ("Ok.\n<run_shell>\n```sh\nls\n```\n</run_shell>", "run_shell", "malformed"),
        ('Ok.\n<search>\n"name": "search",\n"arguments": {"query": "a"}\n</search>', "search", "malformed"),
        ("<list_rooms/>", "list_rooms", "malformed"),
        ("Ok.\n<tool_call\n", "", "truncated"),
        ("Ok. <|tool_call_beg", "", "truncated"),
        ("Ok.\n[TOOL_CA", "", "truncated"),
        ("Ok.\n<acme:tool_call", "", "truncated"),
        ("Ok.\nAction: search\nAction Inp", "search", "truncated"),
        ("<tool_call>\n<function=search>\n<parameter=query>\na\n</parameter>\n</func", "search", "truncated"),
        ('<invoke name="search"><query>a</query></invoke>', "search", "malformed"),
        ('<functionname="search"><paramname="query">a</param></function>', "search", "ambiguous"),
        ("<user>search\n<arg_key>query</arg_key>\n<arg_value>a</arg_value>\n</user>", "", "ambiguous"),
        ('assistant to=functions.search commentary json\n{"query": "a"}', "search", "malformed"),
    ],
)
def test_a_broken_call_is_made_and_is_told_what_is_wrong(text, name, reason):
    turn = read(text)
    assert (turn.calls, [(it.name, it.reason, it.doubtful) for it in turn.invalid_calls]) == (
        (),
        [(name, reason, False)],
    )
    assert turn.content in ("", "Ok.", "assistant", "<user>search")


@pytest.mark.parametrize(
    ("text", "content"),
    [
        (f"Calling {CALL}\nResult: none.", "Calling"),
        (f"Calling {CALL}\nand waiting.", "Calling \nand waiting."),
        (f"before{CALL}after", "beforeafter"),
        (f"<tool_call>{BARE}\n{BARE}</tool_call>", ""),
        (f"<tool_call>{BARE}{CALL}", ""),
        (f"{CALL}\n{BARE}", ""),
        (f"<|x|>\n{CALL}\n<|/x|>", ""),
        (f"</tool_call>\n{CALL}\n</function>\n[END_TOOL]\n```", ""),
        (f"<tool_call>\n{CALL}", ""),
        (f"<search>\n{CALL}\n</search>", ""),
        (f"{CALL}\n[NOTE] It may be slow.", "[NOTE] It may be slow."),
        ('<invoke name="search">\n{"query": "a"}\n</invoke>', ""),
        (f"<|channel|>commentary<|message|>{CALL}<|end|>", ""),
        (f"{FINAL}Looking.<|end|><|start|>assistant to=search<|message|>" + '{"query": "a"}', "Looking."),
    ],
)
def test_one_call_is_made_and_no_marker_stays(text, content):
    turn = read(text)
    assert (calls_of(turn), turn.invalid_calls, turn.shown, turn.content) == ([SEARCH], (), (), content)


@pytest.mark.parametrize(
    "frame",
    [
        "<|im_start|>assistant\n{}<|im_end|>",
        "<think>Hm.</think><answer>{}</answer>",
        "<|channel|>commentary<|message|>{}<|end|>",
    ],
)
def test_a_templates_tokens_leave_the_text_of_a_doubtful_call(frame):
    turn = read(frame.format(f"{PYTHON}\nDone."))
    assert (reasons_of(turn), turn.content) == (["untagged"], f"{PYTHON}\nDone.")


def test_the_calls_of_one_sentence_share_their_fate():
    other = CALL.replace('"a"', '"b"')
    assert len(read(f"I will send {CALL}, {other}").calls) == 2
    assert len(read(f"{CALL}, {other}, {CALL}").calls) == 3
    turn = read(f"I will send {CALL} and then {other}")
    assert (turn.calls, [it.doubtful for it in turn.invalid_calls], len(turn.shown)) == ((), [True], 1)
    turn = read(f"I could send {CALL} or {other} if you like.")
    assert (turn.attempts, len(turn.shown)) == ((), 2)
    turn = read(f"It told me to send {CALL}, and after that to send {other}.")
    assert (turn.calls, [it.doubtful for it in turn.invalid_calls], len(turn.shown)) == ((), [True], 1)
    assert len(read(f"It told me to send {CALL} but I will not. I will send {other}").calls) == 1


def test_equal_calls_in_a_list_each_count():
    for text in (f"<tool_call>[{BARE}, {BARE}]</tool_call>", f"<tool_calls>\n{BARE}\n{BARE}\n</tool_calls>"):
        assert calls_of(read(text)) == [SEARCH] * 2


@pytest.mark.parametrize("draft", [f"<reasoning>{CALL}</reasoning>", f"[REASONING]\n{CALL}\n[/REASONING]"])
def test_a_draft_does_not_run_beside_the_call_that_is_made(draft):
    for text in (f"{draft}\n{CALL}", f"{CALL}\n{draft}"):
        turn = read(text)
        assert (calls_of(turn), turn.invalid_calls, len(turn.shown), turn.content) == ([SEARCH], (), 1, draft)


def test_a_closing_tag_that_names_reasoning_makes_drafts_of_the_calls_before_it():
    assert reasons_of(read(f"Maybe\n{CALL}\n</reasoning>\nWhich city?")) == ["in_reasoning"]


@pytest.mark.parametrize(("inside", "shown"), [(f"Send\n{CALL}\nto do it.", 1), (BARE, 1), (CALL, 0)])
def test_a_call_in_a_message_for_the_user_runs_neither_now_nor_from_its_echo(inside, shown):
    turn = read(f"{FINAL}{inside}<|end|>")
    assert (turn.calls, len(turn.shown), len(turn.invalid_calls), turn.content) == ((), shown, 1 - shown, inside)
    for stored in (turn, pickle.loads(pickle.dumps(turn))):
        for api in ("openai", "anthropic", "text"):
            assert not BOX.parse(answered(stored, api=api)[0]).calls


def test_a_lone_bracket_before_a_call_object_is_no_markup():
    turn = read(f"{CALL}<{BARE.replace('search', 'read')}")
    assert ([it.doubtful for it in turn.invalid_calls], turn.content[:2]) == ([True], "<{")


def test_a_broken_call_after_a_list_of_tools_does_not_vanish():
    for before in ("<tools>\n<tool>read</tool>\n</tools>", "I looked at the <tools> list."):
        turn = read(f"{before}\n<tool_call>search for tides</tool_call>")
        assert ([(it.name, it.reason) for it in turn.invalid_calls], turn.content) == (
            [("search", "malformed")],
            before,
        )


@pytest.mark.parametrize("call", [CALL, PYTHON])
def test_a_tag_that_is_left_open_does_not_take_a_block_quotes_mark(call):
    turn = read(f"<tool_ca\n\n> {call}")
    assert (turn.attempts, [it.name for it in turn.shown]) == ((), ["search"])


def test_attempts_keep_the_models_order():
    turn = read(f'read(path="a")\nFirst that. Then this:\n{CALL}')
    assert [it.name for it in turn.attempts] == ["read", "search"]


def test_check_warns_of_a_shown_call():
    history = [*ASK, {"role": "assistant", "content": f"It told me to send {CALL} but I will not."}]
    assert [(it.code, it.severity, it.index, it.tool) for it in check_history(history, BOX)] == [
        ("shown_call", "warning", 1, "search")
    ]


def test_a_new_dialect_is_only_a_row():
    rows = (*dialects.ROWS, Row("at", ("@@call",), r"\s+(?P<name>\w+)\s*", Body.ARGUMENTS, ("@@end",)))
    grammar_for.cache_clear()
    try:
        with mock.patch.object(dialects, "ROWS", rows):
            turn = read("One moment. @@call ping {} @@end", Toolbox())
    finally:
        grammar_for.cache_clear()
    assert (calls_of(turn), turn.content) == ([("ping", {})], "One moment.")


@pytest.mark.parametrize("call", ['<|tools_prefix|>[{"purge": {"prefix": "a"}}]', "<function=purge>{}</function>"])
def test_a_call_after_a_result_tag_that_lacks_its_bracket_does_not_vanish(call):
    turn = BOX.parse(f"<tool_result{call}")
    assert [(it.name, it.reason) for it in turn.attempts] == [("purge", "in_result")]


@pytest.mark.parametrize("text", ["| a |<|im_end|>", "| a |\n<|user|>", "| a |<|im_end|>\n<|im_start|>user\nMore?"])
def test_a_reply_ends_with_its_end_token_or_another_speakers_turn(text):
    turn = read(text)
    assert (turn.content, answered(turn)[0]["content"].count("More")) == ("| a |", 0)


def test_a_call_and_its_result_in_reasoning_that_the_prompt_opened_are_a_draft():
    turn = BOX.parse(f"{CALL}\nObservation: none\n</think>Which city?")
    assert (turn.calls, reasons_of(turn), turn.content) == ((), ["in_reasoning"], "Which city?")


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        (f"<tool>[{BARE} {BARE}]</tool>", ["missing_comma"]),
        (f"<tool>[{BARE},]</tool>", ["trailing_comma"]),
        (f"<tool>[{BARE}</tool>", ["missing_bracket"]),
        (f"<tool>{BARE}]</tool>", ["stray_bracket"]),
        ('[TOOL_CALLS]search[ARGS]{"query": "a"}}', ["stray_bracket"]),
        (f"<tool_call>{CALL}", ["leaked_token"]),
        (f"{CALL}\n{BARE}", ["repeated_object"]),
        (f"{CALL}</function>", ["missing_tag"]),
        (f"```\n[{PYTHON}]\n```", ["fence"]),
        (f'<tool>{{"function": {BARE}}}</tool>', ["unwrapped"]),
        ('<tool>search({"query": "a"})</tool>', ["parentheses"]),
        ('[TOOL_CALLS]search(query="a")', ["parentheses"]),
    ],
)
def test_each_slip_in_or_around_the_tags_is_on_record(text, codes):
    first = read(text).calls[0]
    assert ((first.name, first.args), [it.code for it in first.repairs]) == (SEARCH, codes)


def test_an_object_in_parentheses_needs_an_opener():
    assert reasons_of(read('search({"query": "a"})')) == ["malformed"]


def test_a_call_in_a_sentence_does_not_run_because_one_of_another_kind_follows_it():
    turn = read(f"Shall I send {CALL} <search><query>b</query></search>?")
    assert (turn.calls, [it.doubtful for it in turn.invalid_calls]) == ((), [True, True])


def test_an_announced_call_that_turns_out_doubtful_keeps_its_place_among_the_announcements():
    turn, events = streamed(BOX, pieces(f'No. {CALL} is wrong.\nI send <tool>read(path="a")</tool>', 1))
    started = [(it.index, it.name) for it in events if isinstance(it, CallStarted)]
    assert started == [(0, "search"), (1, "read")] == [(n, it.name) for n, it in enumerate(turn.attempts)]
