"""A `once` tool runs once in any loop, after any exception, and however its arguments are spelt."""

import asyncio
import datetime
import http.client
import json
import pickle
import urllib.error
import uuid
from decimal import Decimal

import pydantic
import pytest

from toolcall_raw import (
    Result,
    Toolbox,
    for_model,
    run,
    tool,
    trim_history,
)
from toolcall_raw.execution.batch import Batch, Execution

from ..support.common import ASK, group, tagged
from ..support.scripts import replying


def native(id, name, **arguments):
    made = {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"role": "assistant", "content": None, "tool_calls": [made]}


def payments(outcome="Receipt 77."):
    """What was paid, and a toolbox whose tool pays and then returns or raises `outcome`."""
    paid = []

    @tool(once=True)
    def pay(amount: Decimal) -> object:
        """Pay an amount."""
        paid.append(amount)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    return paid, Toolbox([pay])


def own_loop(box, *outputs, messages=ASK):
    """The round trip of the README."""
    messages = list(messages)
    for output in outputs:
        turn = box.parse(output, history=messages)
        messages += turn.messages(box.execute(turn))
    return messages


def test_once_holds_in_an_apps_own_loop():
    """With `history`, `execute` answers a repeated payment with the earlier result, and does not make it again."""
    paid, box = payments()
    messages = own_loop(box, native("c1", "pay", amount=5), native("c2", "pay", amount=5))
    assert paid == [5]
    assert "Receipt 77." in messages[-1]["content"]


def test_once_holds_in_an_apps_own_streaming_async_loop():
    """The same holds for a turn from `stream(history=…)` that is run by `aexecute`."""
    paid, box = payments()
    stream = box.stream(history=own_loop(box, tagged("pay", amount=5)))
    stream.feed(tagged("pay", amount=5))
    asyncio.run(box.aexecute(stream.close()))
    assert paid == [5]


FAILURES = {
    "504": lambda: urllib.error.HTTPError("http://127.0.0.1/pay", 504, "Gateway Timeout", {}, None),
    "disconnected": lambda: http.client.RemoteDisconnected("Remote end closed connection without response"),
    "group": lambda: group(TimeoutError()),
    "unreadable receipt": lambda: json.JSONDecodeError("Expecting value", "<html>", 0),
    "bug after paying": lambda: KeyError("receipt"),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_once_tool_that_raised_is_not_run_again(failure):
    """After any exception from its own body the payment may have gone through, so it is not made again."""
    paid, box = payments(FAILURES[failure]())
    run(replying(tagged("pay", amount=5), tagged("pay", amount=5), "Sorry."), ASK, box)
    assert paid == [5]


@pytest.mark.parametrize("api", ["openai", "anthropic", "text"])
def test_a_once_tool_that_raised_is_not_run_again_by_a_later_run(api):
    """The stored history alone tells a later run that the call has raised, also where `on_error` worded the reply."""
    paid, box = payments(ConnectionResetError("Connection reset by peer"))
    options = {"api": api, "on_error": lambda call, error: "The bank had a problem."}
    first = run(replying(tagged("pay", amount=5)), ASK, box, max_rounds=1, **options)
    run(replying(tagged("pay", amount=5), "Sorry."), json.loads(json.dumps(first.messages)), box, **options)
    assert paid == [5]


@pytest.mark.parametrize(("first", "second"), [("19.90", "19.9"), ("19.90", 19.9), (20, "20.00")])
def test_an_amount_in_another_spelling_is_the_same_call(first, second):
    """Two calls are the same if the function would get equal values."""
    paid, box = payments()
    run(replying(tagged("pay", amount=first), tagged("pay", amount=second), "Done."), ASK, box)
    assert len(paid) == 1


ROOM = "0f8fad5b-d9cb-469f-a165-70867728950e"


@pytest.mark.parametrize("change", [{"at": "2030-01-05T10:00:00+00:00"}, {"room": ROOM.upper()}], ids=["time", "uuid"])
def test_a_time_or_an_id_in_another_spelling_is_the_same_call(change):
    """That holds for every annotated type, not only for `Decimal`."""
    booked = []

    @tool(once=True)
    def book(room: uuid.UUID, at: datetime.datetime) -> str:
        """Book a room."""
        booked.append((room, at))
        return "Booked."

    first = {"room": ROOM, "at": "2030-01-05T10:00:00Z"}
    run(replying(tagged("book", **first), tagged("book", **first | change), "Done."), ASK, Toolbox([book]))
    assert len(booked) == 1


def test_a_once_tool_that_returned_an_error_may_be_tried_again():
    """An error `Result` says that nothing happened, in `run` and in an app's own loop."""
    paid, box = payments(Result("The card was declined.", "error"))
    run(replying(tagged("pay", amount=5), tagged("pay", amount=5), "Sorry."), ASK, box)
    own_loop(box, native("c1", "pay", amount=5), native("c2", "pay", amount=5))
    assert len(paid) == 4


@pytest.mark.parametrize("outcome", ["Paid.", ConnectionResetError()], ids=["succeeded", "raised"])
def test_the_users_next_message_allows_the_call_again(outcome):
    """The user may ask for the same payment again, and another conversation on the same toolbox knows of none."""
    paid, box = payments(outcome)
    messages = [*own_loop(box, native("c1", "pay", amount=5)), {"role": "user", "content": "Once more, please."}]
    own_loop(box, native("c2", "pay", amount=5), messages=messages)
    own_loop(box, native("c3", "pay", amount=5))
    assert len(paid) == 3


def test_texts_that_only_look_like_equal_numbers_are_different_calls():
    """Version "1.10" is not version "1.1"."""
    released = []

    @tool(once=True)
    def release(version: str) -> None:
        """Release a version."""
        released.append(version)

    run(replying(tagged("release", version="1.1"), tagged("release", version="1.10"), "Done."), ASK, Toolbox([release]))
    assert released == ["1.1", "1.10"]


def test_values_in_a_class_with_a_default_that_changes():
    class Payment(pydantic.BaseModel):
        amount: Decimal
        note: str = ""

    paid = []

    @tool(once=True)
    def pay(payment: Payment, currency: str = "EUR", key: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)):  # noqa: B008
        paid.append(payment)

    first, second = {"payment": {"amount": "19.90"}}, {"payment": {"amount": 19.9, "note": ""}, "currency": "EUR"}
    own_loop(Toolbox([pay]), tagged("pay", **first), tagged("pay", **first), tagged("pay", **second))
    assert len(paid) == 1


def test_a_langchain_tools_values_are_compared_as_it_converts_them():
    from langchain_core.tools import StructuredTool

    paid, box = payments()
    box = Toolbox([tool(StructuredTool.from_function(box.tools[0].function), once=True)])
    own_loop(box, tagged("pay", amount="19.90"), tagged("pay", amount=19.9), tagged("pay", amount=20))
    assert paid == [Decimal("19.9"), 20]


def test_arguments_that_never_reached_the_body_are_a_plain_error():
    @tool(once=True)
    def book(day: datetime.date): ...

    assert own_loop(Toolbox([book]), tagged("book", day="2030-02-30"))[-1]["content"].startswith("Error: book failed")


def test_a_turn_knows_its_repeats_after_pickling_and_with_the_sdks_objects_in_its_history():
    from openai.types.chat import ChatCompletionMessage

    paid, box = payments()
    ask, made, reply = own_loop(box, native("c1", "pay", amount=5))
    turn = box.parse(
        json.dumps(native("c2", "pay", amount=5)).encode(), history=[ask, ChatCompletionMessage(**made), reply]
    )
    assert "Receipt 77." in box.execute(pickle.loads(pickle.dumps(turn)), approve=pytest.fail)["c2"].content
    assert paid == [5]


def test_a_receipt_that_comes_just_after_the_time_out_does_not_lift_the_doubt():
    """No real thread can be made to end in that gap, so the steps are taken by hand."""
    _, box = payments()
    [call] = box.parse(tagged("pay", amount=5)).calls
    batch = Batch([call], execution := Execution(box.tools, 1, 1, None, None, None), {})
    batch.start(batch.next_event().call)
    batch.end(call, execution.timed_out(call))
    batch.returned(call, Result("Paid."))
    assert batch.next_event().content.startswith("The outcome of this call is unknown")


def test_the_doubt_outlasts_a_trim_that_leaves_only_the_repeat():
    paid, box = payments(ConnectionResetError())
    messages = own_loop(box, tagged("pay", amount=5), tagged("pay", amount=5))
    own_loop(box, tagged("pay", amount=5), messages=trim_history(messages, 0))
    assert paid == [5]


@pytest.mark.parametrize(
    ("tag", "prompt", "advice"),
    [
        ("tool", "Be brief.", "Now answer my question"),
        ("tool_call", "Write each call in <tool_call> tags.", "Now answer my question"),
        ("tool_call", "Be brief.", "has another step"),
    ],
)
def test_our_advice_after_a_result_in_text_is_not_the_user_asking_again(tag, prompt, advice):
    """Only a model that needed no teaching is urged to go on."""
    paid, box = payments()
    left = {"role": "assistant", "content": tagged("pay", amount=5).replace("tool>", f"{tag}>")}
    as_text = for_model(own_loop(box, left, messages=[{"role": "system", "content": prompt}, *ASK]))
    own_loop(box, left, messages=as_text)
    assert (paid, advice in as_text[-1]["content"]) == ([5], True)


def test_a_bare_string_in_geminis_history_is_the_user_asking_again():
    paid, box = payments()
    made = {"role": "model", "parts": [{"functionCall": {"name": "pay", "args": {"amount": 5}}}]}
    own_loop(box, made, made, messages=[*own_loop(box, made, messages=["Pay."]), "Once more."])
    assert paid == [5, 5]
