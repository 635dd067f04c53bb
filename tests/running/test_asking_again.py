"""A turn that may be an answer is asked about once, and then stands."""

import pytest

from toolcall_raw import TextDelta, Tool, Toolbox, run

from ..support.common import BOX, TOOLS, pieces, tagged

ASK = [{"role": "user", "content": "Clean up, but ask me first."}]
PURGE = tagged("purge", prefix="a")
DOUBTFUL = [
    'If you confirm, I will call:\n\npurge(prefix="a")',
    f"This is what I would send:\n\n```xml\n{PURGE}\n```",
    f"Write `{PURGE}",
    "[Point(x=1, y=2), Point(x=3, y=4)]",
    '```json\n{"name": "build", "arguments": ["-O2"]}\n```',
]


def loop(*replies, **options):
    ran, requests, shown = [], [], []

    def chat(messages):
        requests.append(messages)
        return iter(pieces(replies[min(len(requests), len(replies)) - 1], 3))

    box = Toolbox([Tool.from_dict(TOOLS[2], lambda prefix: ran.append(prefix))])
    outcome = run(chat, ASK, box, on_event=shown.append, **options)
    return outcome, ran, requests, "".join(it.text for it in shown if isinstance(it, TextDelta))


@pytest.mark.parametrize("text", DOUBTFUL)
def test_a_doubtful_attempt_keeps_its_text_and_is_not_told_to_send_the_call(text):
    turn = BOX.parse(text)
    assert (turn.calls, turn.content, {it.doubtful for it in turn.invalid_calls}) == ((), text, {True})
    assert "Send the call again" not in turn.invalid_calls[0].error


@pytest.mark.parametrize(
    "text",
    [
        tagged("purge", nope=1),
        tagged("nope"),
        "purge(nope=1)",
        'Tool: purge\nArguments: {"prefix": "a"}',
        f"<think>{PURGE}</think>",
    ],
)
def test_a_call_that_was_made_is_not_doubtful(text):
    assert [it.doubtful for it in BOX.parse(text).invalid_calls] == [False]


def test_a_draft_that_an_answer_follows_is_doubtful():
    assert [it.doubtful for it in BOX.parse(f"Maybe\n{PURGE}\nNo.\n</think>\nI will not.").invalid_calls] == [True]


@pytest.mark.parametrize("second", ["Sorry, I was only asking.", DOUBTFUL[1], tagged("purge", nope=1)])
@pytest.mark.parametrize("text", DOUBTFUL)
def test_the_first_reply_is_the_answer_unless_a_valid_call_follows(text, second):
    outcome, ran, requests, shown = loop(text, second)
    assert (outcome.stop_reason, outcome.content, shown, ran, len(requests)) == ("answered", text, text, [], 2)
    assert (outcome.messages, len(outcome.turns)) == ([*ASK, {"role": "assistant", "content": text}], 2)


def test_a_model_that_meant_it_makes_the_call():
    outcome, ran, _, _ = loop(DOUBTFUL[1], PURGE, "Done.")
    assert (outcome.content, ran) == ("Done.", ["a"])


def test_with_no_round_left_it_is_the_answer_at_once():
    outcome, _, requests, _ = loop(DOUBTFUL[0], max_rounds=1)
    assert (outcome.stop_reason, outcome.content, len(requests)) == ("answered", DOUBTFUL[0], 1)


def test_where_a_call_is_demanded_it_is_no_answer():
    outcome, ran, requests, _ = loop(DOUBTFUL[0], DOUBTFUL[0], PURGE, until="purge")
    assert (outcome.stop_reason, ran, len(requests)) == ("answered", ["a"], 3)
