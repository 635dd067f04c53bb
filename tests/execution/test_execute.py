"""Each test that takes `execute` runs through both `execute` and `aexecute`."""

import asyncio
import contextvars
import datetime
import subprocess
import sys
import threading

import pytest

from toolcall_raw import Result, Tool, Toolbox, UsageError

from ..support.common import assistant, native, tagged


def prepare(*functions, **options):
    box = Toolbox([Tool(f"t{index}", function=function, **options) for index, function in enumerate(functions)])
    return box, box.parse(assistant(*(native(tool.name, "{}", tool.name) for tool in box.tools)))


@pytest.fixture(params=["sync", "async"])
def execute(request):
    def call(box, turn, **options):
        results = (
            box.execute(turn, **options) if request.param == "sync" else asyncio.run(box.aexecute(turn, **options))
        )
        assert list(results) == [call.id for call in turn.calls]
        return list(results.values())

    return call


@pytest.fixture
def hang():
    release = threading.Event()
    yield lambda: release.wait(60)
    release.set()


async def answer():
    return 42


def test_failures_become_error_results(execute):
    async def late():
        raise TimeoutError("its own")

    results = execute(*prepare(lambda: 1 / 0, sys.exit, late, lambda: next(iter(())), answer))
    assert [type(it.exception) for it in results[:3]] == [ZeroDivisionError, SystemExit, TimeoutError]
    assert [result.status for result in results] == ["error"] * 4 + ["success"]
    assert results[0].content == "Error: t0 failed with ZeroDivisionError: division by zero"


def test_a_returned_result_keeps_its_artifact_from_the_model(execute):
    box, turn = prepare(lambda: Result("3 rows", artifact=["secret"]))
    [result] = execute(box, turn)
    assert (result.artifact, turn.replies({"t0": result})[0]["content"]) == (["secret"], "3 rows")


@pytest.mark.parametrize("options", [{}, {"max_workers": 2}, {"timeout": 30}])
def test_keyboard_interrupt_passes_through(execute, options):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        execute(*prepare(interrupt), **options)


def test_cancellation_passes_through_and_reaches_the_tool():
    async def main():
        started, stopped = asyncio.Event(), asyncio.Event()

        async def wait():
            started.set()
            try:
                await asyncio.sleep(60)
            finally:
                stopped.set()

        box, turn = prepare(wait)
        task = asyncio.create_task(box.aexecute(turn))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await asyncio.wait_for(stopped.wait(), 30)

    asyncio.run(main())


def test_by_default_calls_run_in_order_in_the_callers_thread():
    seen = []
    box, turn = prepare(*(lambda n=n: seen.append((n, threading.get_ident())) for n in range(3)))
    box.execute(turn)
    assert seen == [(n, threading.get_ident()) for n in range(3)]


def test_results_stay_with_their_calls_when_they_finish_out_of_order(execute):
    done = threading.Event()
    results = execute(*prepare(lambda: done.wait(30) and "first", lambda: done.set() or "second"), max_workers=2)
    assert [result.content for result in results] == ["first", "second"]


@pytest.mark.parametrize("max_workers", [1, 2])
def test_a_hung_tool_does_not_hold_up_its_siblings(execute, hang, max_workers):
    async def sleep():
        await asyncio.sleep(60)

    results = execute(*prepare(hang, sleep, answer), timeout=0.3, max_workers=max_workers)
    assert [type(result.exception) for result in results] == [TimeoutError, TimeoutError, type(None)]
    assert "timed out after 0.3 seconds" in results[0].content


def test_a_tools_own_timeout_wins(execute, hang):
    assert "0.01 seconds" in execute(*prepare(hang, timeout=0.01), timeout=60)[0].content


@pytest.mark.parametrize("call", ["box.execute(turn, timeout=0.01)", "asyncio.run(box.aexecute(turn, timeout=0.01))"])
def test_a_hung_tool_does_not_hold_up_the_interpreters_exit(call):
    program = (
        "import asyncio, threading; from toolcall_raw import *\n"
        "box = Toolbox([Tool('hang', function=threading.Event().wait)]); turn = box.parse('[hang()]')\n"
        f"print(*{call}.values())"
    )
    assert (
        "timed out"
        in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60).stdout
    )


def test_context_variables_reach_the_tool(execute):
    user = contextvars.ContextVar("user")
    user.set("ada")
    assert [result.content for result in execute(*prepare(user.get, user.get), max_workers=2)] == ["ada", "ada"]


def test_approve_holds_a_call_back(execute):
    ran = []
    box, turn = prepare(lambda: ran.append(0), lambda: ran.append(1))
    held, _ = execute(box, turn, approve=lambda call: call.name == "t1")
    assert (ran, held.status, "not approved" in held.content) == ([1], "error", True)


def test_an_async_approve_is_awaited_and_never_taken_for_a_yes():
    async def no(call):
        return False

    box, turn = prepare(answer)
    assert asyncio.run(box.aexecute(turn, approve=no))["t0"].status == "error"
    with pytest.raises(UsageError, match="aexecute"):
        box.execute(turn, approve=no)


def test_execute_runs_an_async_tool_inside_a_running_loop():
    async def main():
        box, turn = prepare(answer)
        return box.execute(turn)["t0"].content

    assert asyncio.run(main()) == 42


def test_a_tool_cannot_change_the_call():
    box = Toolbox([Tool("pop", function=lambda items: items.pop())])
    turn = box.parse("[pop(items=[1])]")
    box.execute(turn)
    assert turn.calls[0].args == {"items": [1]}


def test_a_generator_tool_is_run_to_its_end():
    def count():
        yield from (1, 2)

    async def acount():
        yield 3

    box = Toolbox([count, acount])
    turn = box.parse(tagged("count") + tagged("acount"))
    for results in (box.execute(turn), asyncio.run(box.aexecute(turn))):
        assert [result.content for result in results.values()] == [[1, 2], [3]]


def test_a_value_that_fits_the_schema_but_not_the_type():
    def book(day: datetime.date):
        raise AssertionError("it must not run")

    box = Toolbox([book])
    [result] = box.execute(box.parse(tagged("book", day="tomorrow"))).values()
    assert result.content.startswith("Error: book failed with ValueError: day: Input should be a valid date")
    assert "http" not in result.content
