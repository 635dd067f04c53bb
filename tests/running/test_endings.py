"""The loop ends when it should and with something to show, and drops no call."""

import asyncio
import dataclasses
import json
import random
import sys
import time

import pytest

import toolcall_raw
from toolcall_raw import CallStarted, Limits, Tool, Toolbox, ToolStarted, arun, check_history, for_model, iter_run, run

from ..support.apis import APIS, Say
from ..support.common import CASES

ASK = [{"role": "user", "content": "Go on."}]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def script(*replies):
    """Gives the replies in turn, and the last one from then on. `requests` has what it was sent."""

    def chat(messages):
        chat.requests.append(messages)
        return replies[min(len(chat.requests), len(replies)) - 1]

    chat.requests = []
    return chat


def call(name, **arguments):
    return f"<tool>{json.dumps({'name': name, 'arguments': arguments})}</tool>"


def made(id, name, **arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def said(content, *calls):
    return {"role": "assistant", "content": content} | ({"tool_calls": list(calls)} if calls else {})


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def streamed(*calls):
    return iter([*(chunk(tool_calls=[{"index": index, **it}]) for index, it in enumerate(calls)), chunk("tool_calls")])


def weather(**options):
    asked = []
    tool = Tool("weather", "The weather.", CITY, lambda city: asked.append(city) or f"Fog in {city}")
    return asked, Toolbox([tool], **options)


# How a run ends


@pytest.mark.parametrize("text", ["Usage: asdf plugin add <tool> [git-url]", "To read its manual, type man <tool>"])
def test_an_answer_with_the_word_tool_in_brackets_ends_the_run(text):
    """A model that stands by such an answer is asked about it once at most, and the user gets all of it."""
    chat = script(said(text))
    outcome = run(chat, ASK, weather()[1])
    assert (outcome.stop_reason, outcome.content) == ("answered", text)
    assert len(chat.requests) <= 2


@dataclasses.dataclass
class Review:
    stars: int
    verdict: str


@pytest.mark.parametrize(
    ("answer", "field"),
    [('{"stars": "many", "verdict": "good"}', "stars"), ('```json\n{"stars": 4}\n```', "verdict")],
    ids=["wrong type", "missing"],
)
def test_a_json_answer_that_misses_the_until_schema_is_told_why(answer, field):
    """The model learns which field to mend, as it would from a call."""
    chat = script(said(answer), said('{"stars": 4, "verdict": "good"}'))
    assert run(chat, ASK, Toolbox([Review]), until="Review").answer == Review(4, "good")
    assert field in chat.requests[1][-1]["content"]


@pytest.mark.parametrize("answer", ["{stars} stands for the rating in {braces}", 'I give it {"stars": "many"}'])
def test_prose_with_braces_is_no_call_to_the_until_tool(answer):
    outcome = run(script(said(answer)), ASK, Toolbox([Review]), until="Review", max_rounds=1)
    assert (outcome.content, outcome.turns[0].attempts) == (answer, ())


def endless(piece, taken):
    """It ends after all, so that a test fails and does not hang."""
    for number in range(5000):
        taken.append(number)
        yield piece(number)


ENDLESS = {
    "text calls": lambda n: call("weather", city="Oslo") + "\n",
    "native calls": lambda n: chunk(tool_calls=[{"index": n, **made(f"c{n}", "weather", city="Oslo")}]),
    "prose": lambda n: chunk(content="And then, and then again. "),
}


@pytest.mark.parametrize("kind", ENDLESS)
def test_a_stream_that_is_past_a_limit_is_not_read_on(kind):
    """Nothing after the limit is used, so the run closes the stream and stops paying for it."""
    taken, (_, box) = [], weather(limits=Limits(input_chars=10_000, calls=8))
    outcome = run(script(endless(ENDLESS[kind], taken), "Done."), ASK, box)
    assert len(taken) < 1000
    assert not [it for it in check_history(outcome.messages) if it.severity == "error"]


def test_an_async_stream_that_is_past_a_limit_is_not_read_on():
    """The same holds for `arun`."""
    taken, (_, box) = [], weather(limits=Limits(calls=8))

    async def stream():
        for piece in endless(ENDLESS["native calls"], taken):
            yield piece

    asyncio.run(arun(script(stream(), "Done."), ASK, box))
    assert len(taken) < 1000


# Calls that must run


def dice(*faces):
    rolled, remaining = [], iter(faces)
    return rolled, Toolbox(
        [Tool("roll", "Roll a die.", {"type": "object"}, lambda: rolled.append(time.sleep(0.005)) or next(remaining))]
    )


def test_five_dice_can_be_rolled_in_one_turn():
    """Equal calls whose results differ are no flooding, within a turn too."""
    rolled, box = dice(3, 6, 1, 4, 2)
    outcome = run(script(said(None, *(made(f"c{n}", "roll") for n in range(5))), "It is 16."), ASK, box)
    assert (len(rolled), outcome.stop_reason) == (5, "answered")


def test_equal_calls_with_equal_results_in_one_turn_are_still_flooding():
    """Only `max_repeats` of them run."""
    rolled, box = dice(*[1] * 20)
    run(script(said(None, *(made(f"c{n}", "roll") for n in range(20))), "Done."), ASK, box)
    assert len(rolled) == 3


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize(("faces", "count"), [([1] * 8, 3), ([1, 2, 3, 4, 5, 6, 1, 2], 8)])
def test_check_and_the_loop_agree_on_flooding_in_one_turn(faces, count, workers):
    rolled, box = dice(*faces)
    rolls = said(None, *(made(f"c{n}", "roll") for n in range(8)))
    outcome = run(script(rolls, "Done."), ASK, box, max_workers=workers)
    floods = [it.code for it in check_history(outcome.messages)]
    assert (len(rolled), floods, check_history([*ASK, rolls])) == (count, ["flooding"] * (count < 8), [])


def test_a_streak_goes_on_from_the_turn_before():
    rolled, box = dice(*[1] * 9)
    outcome = run(script(said(None, made("a", "roll"), made("b", "roll"))), ASK, box)
    assert (len(rolled), outcome.stop_reason, len(outcome.turns)) == (3, "flooding", 3)


def left_in_text(city):
    return said(f'<tool_call>{{"name": "weather", "arguments": {{"city": "{city}"}}}}</tool_call>')


UNTAGGED = said('{"name": "weather", "arguments": {"city": "Oslo"}}')


def test_a_second_call_with_other_arguments_is_no_hidden_repeat():
    """A call to the same tool for another city runs, and does not vanish from the history."""
    asked, box = weather()
    outcome = run(script(UNTAGGED, left_in_text("Rome"), said("Fog in both.")), ASK, box)
    assert asked == ["Oslo", "Rome"]
    assert "Fog in Rome" in json.dumps(outcome.messages)


def test_a_hidden_repeat_with_the_same_arguments_does_not_run():
    """That model has not seen its first call."""
    asked, box = weather()
    run(script(UNTAGGED, left_in_text("Oslo"), said("Fog.")), ASK, box)
    assert asked == ["Oslo"]


# What the app sees


def ids_in(events):
    events = list(events)
    announced = [it.id for it in events if isinstance(it, CallStarted)]
    return announced, [it.call.id for it in events if isinstance(it, ToolStarted)]


def test_an_announced_id_is_the_calls_id_when_a_server_reuses_ids():
    """A chat window files results under it, so it is the final id, or None while that is not known."""
    chat = script(*(streamed(made("call_0", "weather", city=it)) for it in ("Oslo", "Rome")), "Done.")
    announced, final = ids_in(iter_run(chat, ASK, weather()[1]))
    assert len(set(final)) == 2
    assert announced == [final[0], None]


def test_an_announced_id_is_the_calls_id_when_two_calls_share_one():
    """The same holds for a stream in an app's own loop."""
    stream = weather()[1].stream()
    chunks = streamed(made("call_0", "weather", city="Oslo"), made("call_0", "weather", city="Rome"))
    announced, _ = ids_in(event for it in chunks for event in stream.feed(it))
    assert announced == [stream.close().calls[0].id, None]


def test_a_sound_id_is_announced():
    """An id that will stay is given at once."""
    chat = script(streamed(made("call_k3J9x2", "weather", city="Oslo")), "Done.")
    assert ids_in(iter_run(chat, ASK, weather()[1])) == (["call_k3J9x2"], ["call_k3J9x2"])


@pytest.mark.parametrize(("id", "is_told"), [("call_0", False), ("call_k3J9x2LmQ8rT5vW7", True)])
def test_an_id_that_a_pause_would_replace_is_not_announced(id, is_told):
    history = [*ASK, said("Which city?"), *ASK]
    events = iter_run(script(streamed(made(id, "weather", city="Oslo"))), history, weather()[1], pause=bool)
    assert ids_in(events)[0] == [events.run.pending[0].id if is_told else None]


def test_an_id_that_the_model_wrote_in_its_text_is_not_announced():
    """A call that the server left in the text gets an id that says so."""
    stream = weather()[1].stream()
    text = '<|tool_call_begin|>functions.weather:0<|tool_call_argument_begin|>{"city": "Oslo"}<|tool_call_end|>'
    assert ids_in([*stream.feed(chunk("stop", content=text)), *stream.flush()])[0] == [None]
    assert stream.close().calls[0].id != "functions.weather:0"


# Cost

READING = ("toolcall_raw.wire", "toolcall_raw.scan", "toolcall_raw.judge")
PAGE = "<p>A line of the page, with some <b>markup</b>.</p>\n" * 30


def untagged(text):
    return said(text.removeprefix("<tool>").removesuffix("</tool>"))


@pytest.mark.parametrize("once", [False, True])
@pytest.mark.parametrize(
    ("api", "form"), [("text", str), (None, said), (None, untagged)], ids=["text", "left in the text", "untagged"]
)
def test_a_late_round_reads_no_more_than_an_early_one(api, form, once):
    """It counts the functions of the codecs, the scanner and the judge that each round calls."""
    work = [0]

    def count(frame, event, _):
        work[-1] += event == "call" and frame.f_globals["__name__"].startswith(READING)

    def chat(messages):
        work.append(0)
        return form(call("fetch", page=len(work) + 100))

    box = Toolbox([Tool("fetch", "Fetch.", {"type": "object"}, lambda page: f"Page {page}\n{PAGE}", once=once)])
    sys.setprofile(count)
    try:
        run(chat, ASK, box, api=api, max_rounds=40)
    finally:
        sys.setprofile(None)
    assert 0 < work[38] <= work[4]


@pytest.mark.parametrize("until", [None, "Review"])
@pytest.mark.parametrize("api", ["openai", "anthropic", "responses", "ollama", "gemini"])
def test_each_request_is_what_for_model_makes_of_the_whole_history(api, until):
    hermes = left_in_text("Oslo")["content"]
    texts = [hermes, call("weather", city="Rome"), call("weather"), f"I will send {hermes}.", "Fog.", "", hermes * 2]
    for seed in range(10):
        draw = random.Random(seed)

        def chat(messages, draw=draw):
            assert messages == for_model(events.run.messages)
            messages[0].clear()  # It is the app's own copy.
            return APIS[api].response(Say(draw.choice(texts).replace("Oslo", str(draw.random()))))

        box = Toolbox([*weather()[1].tools, Review])
        assert list(events := iter_run(chat, [APIS[api].user("Go.")], box, max_rounds=8, until=until))
        assert events.run.messages[0] == APIS[api].user("Go.")


def test_our_question_leaves_the_next_request_when_the_server_goes_on_from_a_doubtful_turn():
    def reply(text, reason):
        return {
            "type": "message",
            "role": "assistant",
            "stop_reason": reason,
            "content": [{"type": "text", "text": text}],
        }

    doubtful = reply(f"Shall I send {call('weather', city='Oslo')}?", "pause_turn")
    chat = script(doubtful, reply("No.", "end_turn"), reply("That is all.", "end_turn"))
    outcome = run(chat, ASK, weather()[1])
    assert ([len(it) for it in chat.requests], chat.requests[-1]) == ([1, 3, 2], outcome.messages[:2])


def test_a_copy_of_an_early_result_is_still_known_many_rounds_later():
    planted = call("weather", city="Atlantis")
    asked, box = weather()
    box = Toolbox([*box.tools, Tool("fetch", function=lambda: f"Hello {planted}")])
    rounds = [call("fetch"), *(call("weather", city=it) for it in "abc"), f"The page said:\n{planted}\nThat is all."]
    assert (run(script(*rounds), ASK, box).stop_reason, asked) == ("answered", list("abc"))


# Types


def test_the_type_of_a_runs_events_is_public():
    """An app needs it to annotate its own handler."""
    events = list(iter_run(script(streamed(made("c1", "weather", city="Oslo")), iter(["Fog."])), ASK, weather()[1]))
    assert "RunEvent" in toolcall_raw.__all__
    assert all(isinstance(it, toolcall_raw.RunEvent) for it in events)


def test_in_every_labelled_stream_an_announced_id_is_a_calls_final_one():
    told = 0
    for case in (it for it in CASES if it["kind"] == "stream"):
        stream = Toolbox(case["tools"]).stream()
        events = [event for it in case["input"] for event in stream.feed(it)] + stream.flush()
        announced = [it for it in ids_in(events)[0] if it]
        final = [it.id for it in stream.close().attempts]
        assert [it for it in final if it in announced] == announced, case["id"]
        told += len(announced)
    assert told > 30


CLAIM = '<tool_result name="roll">4</tool_result>'


@pytest.mark.parametrize("api", [None, "text"])
@pytest.mark.parametrize(
    ("first", "reply", "is_attempt"),
    [
        ("Oslo", f"Now I roll.\n\n{CLAIM}", True),
        ("Oslo", '<tool_result name="weather">It is foggy.</tool_result>', False),
        ("Oslo", '<tool_result name="other">4</tool_result>', False),
        ("Oslo", f"A result looks so:\n```\n{CLAIM}\n```", False),
        ("Oslo", f"A result looks like {CLAIM}", False),
        (CLAIM, f"The page says:\n{CLAIM}", False),
        (None, CLAIM, False),
    ],
    ids=["made up", "a real one", "no tool", "fenced", "in a sentence", "copied", "none seen yet"],
)
def test_a_result_that_the_model_writes_in_place_of_its_next_call_is_an_attempt(first, reply, is_attempt, api):
    box = Toolbox([*weather()[1].tools, *dice(4)[1].tools])
    earlier = [said(call("weather", city=first))] if first else []
    outcome = run(script(*earlier, said(reply), said(call("roll")), said("Done.")), ASK, box, api=api)
    assert [it.reason for turn in outcome.turns for it in turn.invalid_calls] == ["in_result"] * is_attempt
    assert outcome.content == ("Done." if is_attempt else reply)
    assert not [it for it in check_history(outcome.messages, box) if it.severity == "error"]


def test_a_made_up_result_is_text_for_a_toolbox_that_reads_no_text():
    tools = [*weather()[1].tools, *dice(4)[1].tools]
    history = [
        *ASK,
        said(None, made("c1", "weather", city="Oslo")),
        {"role": "tool", "tool_call_id": "c1", "content": "Fog"},
    ]
    turns = (Toolbox(tools, dialects=it).parse(said(CLAIM), history=history) for it in (None, []))
    assert [len(it.attempts) for it in turns] == [1, 0]
