"""Which words are the user's, and which results are errors."""

import pytest

from toolcall_raw import Result, convert_history, for_model, trim_history

from ..support.apis import Say
from ..support.common import BOX
from ..support.histories import FORMS, PNG, turn_in, user

OSLO = Say(calls=[("get_weather", {"city": "Oslo"})])


@pytest.mark.parametrize("api", FORMS)
@pytest.mark.parametrize(
    ("result", "is_error"),
    [("Error report 17 was filed.", False), (Result("Error report", "error"), True), (Result("No.", "error"), True)],
)
def test_only_a_failure_is_read_back_as_one(api, result, is_error):
    converted = convert_history([user(api, "Go."), *turn_in(api, OSLO, [result])], "anthropic")
    assert converted.messages[-1]["content"][0].get("is_error", False) is is_error


def test_a_question_that_begins_like_our_reminder_is_the_users():
    question = user("openai", "Give your answer by calling the tool get_weather: how is Oslo?")
    history = [user("openai", "Hi."), *turn_in("openai", Say("Hello."), []), question, *turn_in("openai", OSLO, ["x"])]
    assert trim_history(history, 0) == history[2:]


def with_words(api, result):
    *history, carrier = [user(api, "Go."), *turn_in(api, OSLO, [result])]
    content = carrier["content"]
    words = content + "\n\nNow Rome." if isinstance(content, str) else [*content, {"type": "text", "text": "Now Rome."}]
    return [*history, carrier | {"content": words}]


@pytest.mark.parametrize(
    ("api", "result"), [("text", "Fog"), ("text", Result("No.", "error")), ("text", PNG), ("openai", PNG)]
)
@pytest.mark.parametrize("target", ["anthropic", "responses", "gemini"])
def test_the_users_words_beside_a_result_cross_and_our_advice_does_not(api, result, target):
    written = str(convert_history(with_words(api, result), target).messages)
    assert (written.count("Now Rome."), "plain text" in written, "Attached" in written) == (1, False, False)


def test_the_users_words_that_for_model_joined_to_a_result_are_the_last_that_they_wrote():
    turn = BOX.parse({"role": "assistant", "content": '<tool>{"name": "purge", "arguments": {}}</tool>'})
    native = [user("openai", "Go."), *turn.messages({turn.calls[0].id: "Done."}), user("openai", "Now Rome.")]
    history = for_model(native) + turn_in("text", OSLO, ["Fog"])
    assert "Now Rome." in str(trim_history(history, 0))
