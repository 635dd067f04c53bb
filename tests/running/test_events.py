"""`iter_run` and `aiter_run`: their events, and the run that is left when they are stopped."""

import asyncio
import collections
import contextlib
import json
import random
import threading
import time

import pytest

from toolcall_raw import (
    CallProgress,
    CallStarted,
    RunError,
    TextDelta,
    Tool,
    Toolbox,
    ToolResult,
    ToolStarted,
    Turn,
    aiter_run,
    arun,
    check_history,
    iter_run,
    run,
)
from toolcall_raw.repair.growing import GrowingValue

from ..support.apis import Say
from ..support.common import ASK, BOX, RUNNING_BOX, define, delta, piece, pieces, tagged
from ..support.generate import SCALE
from ..support.histories import FORMS, user
from ..support.previews import leads_to
from ..support.scripts import check_request, replying, script


class Shop:
    """Each of its tools notes its start, and then its result."""

    def __init__(self):
        self.started, self.ended = [], []

        async def fetch(n):
            self.started.append(("fetch", n))
            await asyncio.sleep(0)
            return self.end(f"fetched {n} #{len(self.started)}.")

        def pay(n):
            self.started.append(("pay", n))
            return self.end(f"paid {n}.")

        def fail(n):
            raise ValueError(self.end(f"failed {n}."))

        tools = [(fetch, False), (pay, True), (fail, False)]
        self.box = Toolbox([Tool.from_dict(define(it.__name__, n="integer"), it, once=once) for it, once in tools])

    def end(self, words):
        self.ended.append(words)
        return words


def random_turns(draw):
    def call():
        return draw.choice(["pay", "pay", "fetch", "fail"]), {"n": draw.choice([1, 2, 3, "x"])}

    return [
        Say(draw.choice(["", "Looking."]), [call() for _ in range(draw.randint(1, 4))], serial=draw.randrange(2))
        for _ in range(draw.randint(1, 3))
    ]


def stop_sync(start, at, how):
    with contextlib.suppress(ZeroDivisionError):
        for _ in (events := start(iter_run, on_event=at if how == "callback" else None)):
            if how != "callback" and at.is_now():
                break
    return events


def stop_async(start, at, how):
    async def consume():
        async for _ in events:
            if how != "callback" and at.is_now():
                if how == "break":
                    break
                asyncio.current_task().cancel()

    async def main():
        with contextlib.suppress(ZeroDivisionError, asyncio.CancelledError):
            await asyncio.ensure_future(consume())

    events = start(aiter_run, on_event=at if how == "callback" else None)
    asyncio.run(main())
    return events


class Countdown:
    def __init__(self, events):
        self.left = events

    def is_now(self):
        self.left -= 1
        return self.left == -1

    def __call__(self, event):
        return 1 / (not self.is_now())


def wait_for_tools(before):
    for thread in set(threading.enumerate()) - before:
        thread.join(30)


@pytest.mark.parametrize("stop", [stop_sync, stop_async])
@pytest.mark.parametrize("api", FORMS)
def test_a_run_that_is_stopped_at_any_event_loses_nothing_and_repeats_nothing(api, stop):
    stops = collections.Counter()
    for seed in range(20 * SCALE):
        draw, threads = random.Random(f"{api} {seed}"), set(threading.enumerate())
        turns, streamed, workers = random_turns(draw), draw.random() < 0.5, draw.choice([1, 3])

        def start(iterate, shop, turns=turns, streamed=streamed, workers=workers, **options):
            chat = script(api, *turns, streamed=streamed)
            return iterate(chat, [user(api, "Go.")], shop.box, api=api, max_workers=workers, **options)

        at, shop = Countdown(draw.randrange(len(list(start(iter_run, Shop()))))), Shop()
        how = draw.choice(["break", "callback", "cancel"])
        events = stop(lambda iterate, start=start, shop=shop, **options: start(iterate, shop, **options), at, how)
        at_once = events.run  # A tool in a thread may still be running.
        wait_for_tools(threads)
        later = events.run
        stops[later.stop_reason] += 1
        assert [it for it in shop.ended if it not in str(later.messages)] == [], seed
        for outcome in (at_once, later):
            check_request(api, outcome.messages)
            assert [it for it in check_history(outcome.messages) if it.severity == "error"] == [], seed
            assert len(outcome.results) == len(outcome.turns), seed
        run(script(api, *turns), draw.choice([at_once, later]).messages, shop.box, api=api)
        paid = [it for it in shop.started if it[0] == "pay"]
        assert len(paid) == len(set(paid)), seed
    assert stops["stopped"] > stops["answered"]  # A cancellation arrives only where the run waits.
    assert stops.keys() <= {"stopped", "answered"}


def test_the_events_of_a_streamed_round_in_order(go):
    chunks = [delta(content="Hm."), piece(0, "c1", name="pay"), piece(arguments='{"n": 1'), piece(arguments="2}")]
    seen = []
    go(replying(iter([*chunks, delta("tool_calls")]), "Done."), ASK, Shop().box, on_event=seen.append)
    assert [type(it) for it in seen if type(it) is not CallProgress] == [
        *(TextDelta, CallStarted, Turn, ToolStarted, ToolResult, Turn)
    ]
    assert seen[seen.index(CallStarted(0, "pay", "c1")) + 1] == CallProgress(0, "pay", {"n": 12})  # Never 1.


def previews(chunks):
    return [it for it in iter_run(replying(iter(chunks)), ASK, RUNNING_BOX, max_rounds=1) if type(it) is CallProgress]


def test_each_preview_belongs_to_its_own_call():
    first, second = (piece(n, f"c{n}", name=name) for n, name in enumerate(["get_weather", "purge"]))
    parts = [(0, '{"city": "Os'), (1, '{"prefix": "t'), (0, 'lo"}'), (1, 'mp"}')]
    assert previews([first, second, *(piece(n, arguments=text) for n, text in parts)]) == [
        CallProgress(0, "get_weather", {"city": "Os"}),
        CallProgress(1, "purge", {"prefix": "t"}),
        CallProgress(0, "get_weather", {"city": "Oslo"}),
        CallProgress(1, "purge", {"prefix": "tmp"}),
    ]
    only_shown = f"Or I could {tagged('purge', prefix='x')} too."
    text = "\n".join([tagged("get_weather", city="Oslo"), tagged("purge", prefix="tmp"), only_shown])
    assert {it.index: (it.name, it.args) for it in previews(text)} == {
        0: ("get_weather", {"city": "Oslo"}),
        1: ("purge", {"prefix": "tmp"}),
    }


@pytest.mark.parametrize("in_text", [False, True])
def test_a_long_call_has_a_preview_for_each_chunk_and_is_read_once(monkeypatch, in_text):
    read, add, args = [], GrowingValue.add, {"path": "a", "content": "word " * 1000}
    monkeypatch.setattr(GrowingValue, "add", lambda self, text: read.append(text) or add(self, text))
    native = [piece(0, "c1", name="write_file"), *(piece(arguments=it) for it in pieces(json.dumps(args), 8))]
    shown = previews(pieces(tagged("write_file", **args), 8) if in_text else native)
    assert len("".join(read)) < len(args["content"]) + 100
    assert len(shown) >= len(args["content"]) // 8
    assert all(leads_to(it.args, args) for it in shown)


def test_a_break_before_a_tool_starts_keeps_it_from_running():
    shop = Shop()
    for event in (events := iter_run(replying(tagged("pay", n=1) + tagged("pay", n=2)), ASK, shop.box)):
        if type(event) is ToolStarted and event.call.args == {"n": 2}:
            break
    replies = [it["content"] for it in events.run.messages[2:]]
    assert replies == ["paid 1.", "Error: the run was stopped, so this call to pay was not run."]
    assert (shop.ended, list(events), events.run.stop_reason) == (["paid 1."], [], "stopped")


def test_a_break_closes_the_models_stream():
    def words():
        try:
            yield from ["One ", "two ", "three."]
        finally:
            closed.append(True)

    async def async_words():
        for word in words():
            yield word

    async def main():
        async for _ in (events := aiter_run(lambda messages: stream, ASK, BOX)):
            break
        await events.aclose()
        return len(closed), events.run.messages

    closed, stream = [], words()
    for _ in (events := iter_run(lambda messages: stream, ASK, BOX)):
        break
    assert (closed, events.run.messages) == ([True], ASK)
    stream = async_words()
    assert asyncio.run(main()) == (2, ASK)


def test_a_cancelled_run_cancels_its_tool_and_says_that_the_outcome_is_unknown():
    async def main():
        started, cancelled = asyncio.Event(), asyncio.Event()

        async def pay():
            started.set()
            try:
                await asyncio.sleep(60)
            finally:
                cancelled.set()

        async def answer():
            try:
                await arun(replying(tagged("pay")), ASK, Toolbox([Tool("pay", function=pay, once=True)]))
            except asyncio.CancelledError as error:
                return error.run

        task = asyncio.ensure_future(answer())
        await started.wait()
        task.cancel()
        await asyncio.wait_for(cancelled.wait(), 30)
        return await task

    assert asyncio.run(main()).messages[-1]["content"].startswith("The outcome of this call is unknown")


@pytest.mark.parametrize("callback", ["on_event", "approve", "pause", "on_error"])
def test_a_callback_that_fails_leaves_the_run_on_its_exception(go, callback):
    def fail_later(*given):
        return callback == "approve" if len(shop.ended) < 2 else 1 / 0

    shop, chat = Shop(), replying(tagged("pay", n=1) + tagged("fail", n=2), tagged("pay", n=3))
    with pytest.raises(ZeroDivisionError) as caught:
        go(chat, ASK, shop.box, **{callback: fail_later})
    left = caught.value.run
    check_request("openai", left.messages)
    assert (left.stop_reason, left.messages[2]["content"], shop.ended) == (
        "stopped",
        "paid 1.",
        ["paid 1.", "failed 2."],
    )
    assert ("failed 2." in left.messages[3]["content"]) == (callback != "on_error")


def test_an_exception_that_is_raised_twice_never_holds_another_users_run():
    def fail(event):
        raise error

    error = ValueError()
    for name in ("Ada", "Bob"):
        with pytest.raises(ValueError) as caught:
            run(replying("Hi."), [user("openai", name)], BOX, on_event=fail)
        assert caught.value.run.messages[0]["content"] == name


def test_when_chat_fails_the_iterator_still_has_the_run():
    events = iter_run(replying(tagged("pay", n=1)), ASK, Shop().box)
    with pytest.raises(RunError) as caught:
        list(events)
    assert (events.run.stop_reason, events.run.messages) == ("stopped", caught.value.run.messages)
    assert events.run.messages[-1]["content"] == "paid 1."


def test_a_generator_that_is_stopped_by_its_time_out_has_not_succeeded():
    box = Toolbox(
        [Tool("follow", function=lambda: (time.sleep(0.001) for _ in range(99_999))), Tool("f", function=str)]
    )
    threads = set(threading.enumerate())
    for event in (
        events := iter_run(replying(tagged("follow") + tagged("f"), ""), ASK, box, timeout=0.01, max_workers=2)
    ):
        if type(event) is ToolStarted:
            wait_for_tools(threads)  # A slow reader of events does not see the deadline pass.
    assert "timed out" in events.run.messages[2]["content"]


@pytest.mark.parametrize("looks", [False, True])
def test_neither_a_later_tool_nor_a_look_at_the_run_changes_a_result(looks):
    state = {"rows": iter("ab")}
    box = Toolbox([Tool("read", function=lambda: state), Tool("wipe", function=state.clear)])
    for _ in (events := iter_run(replying(tagged("read") + tagged("wipe"), "Done."), ASK, box)):
        assert not looks or events.run.stop_reason == "stopped"
    assert (events.run.stop_reason, events.run.messages[2]["content"]) == ("answered", '{"rows": ["a", "b"]}')
