"""A `once` tool runs once, and an old approval fits no new call."""

import asyncio
import dataclasses
import json
import threading
import time
import urllib.error

import pydantic
import pytest

from toolcall_raw import Call, Injected, PairingError, Result, Tool, Toolbox, tool, trim_history

from ..support.apis import Say
from ..support.common import ASK, assistant, define, native, tagged
from ..support.histories import FORMS, user
from ..support.scripts import replying, script

PAY = Say(calls=[("pay", {"amount": 5})])


def paying(outcome, ran, **options):
    def pay(amount):
        ran.append(amount)
        return outcome()

    return Toolbox([Tool.from_dict(define("pay", amount="integer"), pay, once=True)], **options)


def raising(error, cause=None):
    def fail():
        raise error from cause

    return fail


@pytest.mark.parametrize("api", FORMS)
def test_after_a_time_out_the_outcome_is_unknown_in_this_run_and_the_next(go, api):
    ran, release = [], threading.Event()
    box, options = paying(lambda: release.wait(60), ran), {"api": api, "timeout": 0.02, "max_chars": 5}
    first = go(script(api, PAY, PAY), [user(api, "Go.")], box, max_rounds=2, **options)
    second = go(script(api, PAY), first.messages, box, **options)
    release.set()
    results = [result for each in first.results + second.results for result in each.values()]
    assert (ran, [it.status for it in results]) == ([5], ["error"] * 3)
    assert ["outcome of this call is unknown" in it.content for it in results] == [True] * 3


class ReadTimeout(Exception):
    pass


@pytest.mark.parametrize(
    ("outcome", "runs"),
    [
        (lambda: "Error report 17 was filed.", 1),
        (lambda: "Error: none. Filed.", 1),
        (raising(ReadTimeout()), 1),
        (raising(urllib.error.URLError("timed out")), 1),
        (raising(RuntimeError("The bank is down"), TimeoutError()), 1),
        (raising(ValueError("No such order")), 1),
        (lambda: Result("Declined.", "error"), 3),
        (lambda: Result("Declined.", "error", exception=TimeoutError()), 3),
        (lambda: {"content": [{"type": "text", "text": "Error executing tool pay"}], "isError": True}, 1),
    ],
)
@pytest.mark.parametrize("api", ["openai", "text", "anthropic", "responses"])
def test_only_a_sure_failure_may_be_tried_again(go, api, outcome, runs):
    ran = []
    options = {"api": api, "on_error": lambda call, error: "Sorry."}
    first = go(script(api, PAY), [user(api, "Go.")], paying(outcome, ran), max_rounds=1, **options)
    go(script(api, PAY, PAY), first.messages, paying(outcome, ran), **options)
    assert len(ran) == runs


@dataclasses.dataclass
class Line:
    item: str
    count: int = 1
    notes: list[str] = dataclasses.field(default_factory=list)


class Delivery(pydantic.BaseModel):
    express: bool = False


@pytest.mark.parametrize(
    ("again", "runs"),
    [
        ({"currency": "EUR"}, 1),
        ({"currency": "USD"}, 2),
        ({"note": None}, 1),
        ({"lines": [{"item": "tea", "count": 1.0, "notes": []}]}, 1),
        ({"lines": [{"item": "tea", "count": 2}]}, 2),
        ({"delivery": {"express": False}}, 1),
        ({"delivery": {"express": True}}, 2),
        ({"tags": []}, 2),
    ],
)
def test_a_default_that_is_spelt_out_changes_nothing(go, again, runs):
    ran, usual = [], Delivery()

    @tool(once=True)
    def order(
        lines: list[Line],
        currency: str = "EUR",
        note: str | None = None,
        delivery: Delivery = usual,
        tags: tuple[str, ...] = ("web",),
    ):
        ran.append(lines)

    first = {"lines": [{"item": "tea"}]}
    one, other, box = tagged("order", **first), tagged("order", **first | again), Toolbox([order])
    go(replying(one + other, "Done."), ASK, box)
    go(replying(other, "Done."), go(replying(one), ASK, box, max_rounds=1).messages, box)
    assert len(ran) == 2 * runs


def test_a_default_that_only_the_function_has(go):
    ran = []
    pay = Tool.from_dict(define("pay", to="string"), lambda to="Ada": ran.append(to), once=True)
    go(replying(tagged("pay"), tagged("pay", to="Ada"), "Done."), ASK, Toolbox([pay]))
    assert ran == ["Ada"]


@pytest.mark.parametrize("ref", ["#money", "#/$defs/a~1b", "#/$defs/a%20b", "#/$defs/either/anyOf/0", "money.json"])
def test_a_default_behind_any_kind_of_reference(go, ref):
    ran, money = [], {"type": "string", "default": "EUR"}
    named = {"anchored": money | {"$anchor": "money"}, "apart": money | {"$id": "money.json"}}
    definitions = {"a/b": money, "a b": money, "either": {"anyOf": [money]}, **named}
    schema = {"type": "object", "properties": {"currency": {"$ref": ref}}, "$defs": definitions}
    box = Toolbox([Tool("pay", parameters=schema, function=lambda **args: ran.append(args), once=True)])
    go(replying(tagged("pay"), tagged("pay", currency="EUR"), tagged("pay", currency="USD"), "Done."), ASK, box)
    assert ran == [{}, {"currency": "USD"}]


def test_a_default_that_holds_the_parameter_itself(go):
    ran, child = [], {"anyOf": [{"$ref": "#"}, {"type": "null"}], "default": {"child": None}}
    box = Toolbox([Tool.from_dict(define("grow", child=child), lambda **args: ran.append(args), once=True)])
    go(replying(tagged("grow", child={"child": None}), tagged("grow"), tagged("grow", child=None), "Done."), ASK, box)
    assert ran == [{"child": {"child": None}}, {"child": None}]


def test_what_the_app_adds_to_a_call_does_not_make_it_another(go):
    ran = []
    box = Toolbox([Tool("pay", function=lambda nonce: ran.append(nonce), once=True)])
    outcome = go(
        replying(tagged("pay"), tagged("pay"), "Done."), ASK, box, approve=lambda it: not it.args.update(nonce=it.id)
    )
    assert (len(ran), "nonce" in str(outcome.messages)) == (1, False)


def test_twins_do_not_run_side_by_side_nor_after_a_result_that_the_app_gave(go):
    ran, twins = [], Say(calls=PAY.calls * 2)
    slow = paying(lambda: time.sleep(0.02), ran)
    assert "already done" in go(script("openai", twins), ASK, slow, max_workers=2).messages[3]["content"]
    paused = go(script("openai", twins), ASK, paying(str, ran), pause=bool)
    first, second = (call.id for call in paused.pending)
    go(script("openai"), paused.messages, paying(str, ran), resume={first: Result("Paid by card."), second: True})
    assert ran == [5]


def test_our_reminder_is_not_the_user_asking_again(go):
    ran = []
    first = go(script("openai", PAY), ASK, paying(str, ran), max_rounds=1)
    reminded = go(script("openai"), first.messages, paying(str, ran), until="pay", max_rounds=2)
    go(script("openai", PAY), reminded.messages, paying(str, ran))
    assert (reminded.messages[-2]["role"], ran) == ("user", [5])


def test_a_history_in_text_is_read_back_whatever_the_dialects_or_its_text(go):
    ran = []
    box = paying(str, ran, dialects=[])
    first = go(script("openai", Say("Like this:\n```", PAY.calls)), ASK, box, api="text", max_rounds=1)
    go(script("openai", PAY), first.messages, box, api="text")
    assert ran == [5]


@pytest.mark.parametrize("dialects", [[], ["hermes"]])
def test_a_run_in_text_pauses_whatever_the_dialects(go, dialects):
    ran = []
    box = paying(str, ran, dialects=dialects)
    paused = go(script("openai", PAY), ASK, box, api="text", pause=bool)
    refused = go(script("openai"), [*paused.messages, *ASK], box, api="text")
    assert (ran, "not approved" in refused.messages[2]["content"]) == ([], True)
    go(script("openai", PAY), paused.messages, box, api="text", resume={paused.pending[0].id: True})
    assert ran == [5]


@pytest.mark.parametrize("keeps", ["the newest turn", "the same window"])
@pytest.mark.parametrize("api", FORMS)
def test_an_old_approval_fits_no_new_call_after_a_trim(go, api, keeps):
    ran, approvals, history = [], [], []
    for _ in range(3):
        history = [*history, user(api, "Pay.")]
        history = trim_history(history, 0) if keeps == "the newest turn" else history[-3:]
        paused = go(script(api, PAY), history, paying(str, ran), api=api, pause=bool)
        stored = json.loads(json.dumps(paused.messages))
        for old in approvals:
            with pytest.raises(PairingError):
                go(script(api), stored, paying(str, ran), api=api, resume=old)
        approvals.append({paused.pending[0].id: True})
        done = go(script(api), stored, paying(str, ran), api=api, resume=approvals[-1]).messages
        history = done if keeps == "the newest turn" else [user(api, "Pay."), done[-1]]
    assert ran == [5, 5, 5]


def test_a_servers_random_id_is_kept_through_a_pause(go):
    call = native("pay", '{"amount": 5}', "call_Xy12abCD34efGH56ijKL78mn")
    history = [*ASK, {"role": "assistant", "content": "Sure?"}, *ASK]
    assert go(replying(assistant(call)), history, paying(str, []), pause=bool).pending[0].id == call["id"]


def test_a_tool_can_take_its_call_as_an_idempotency_key(go):
    def direct(call: Injected[Call]):
        return call.id

    async def postponed(call: "Injected[Call]", calls: "Injected[list[Call]]"):
        await asyncio.sleep(0)
        return [call.id, *calls]

    box = Toolbox([direct, postponed])
    assert [it["function"]["parameters"]["properties"] for it in box.schemas()] == [{}, {}]
    chat = replying(assistant(native("direct", "{}", "c1"), native("postponed", "{}", "c2")), "Done.")
    results = go(chat, ASK, box, context={"calls": ["x"]}).results[0]
    assert [it.content for it in results.values()] == ["c1", ["c2", "x"]]
