"""Runs calls. Threads are daemons of our own, since a pool's would hold up the interpreter's exit for a hung tool."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import contextvars
import functools
import inspect
import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from ..model.values import Call, Result
from .approval import refusal_in
from .event_loop import SharedLoop
from .results import as_result, read_lazy
from .settings import Execution


def _in_thread(work: Callable[[], Any], deliver: Callable[[Any, BaseException | None], object]) -> None:
    def attempt() -> None:
        try:
            value = work()
        except BaseException as error:
            deliver(None, error)
        else:
            deliver(value, None)

    threading.Thread(target=contextvars.copy_context().run, args=(attempt,), daemon=True, name="toolcall-raw").start()


def execute(all_calls: Sequence[Call], execution: Execution, event_loop: SharedLoop) -> dict[str, Result]:
    calls = execution.fresh(all_calls)
    execution.check_context(call.name for call in calls)
    results = {call.id: refusal for call in calls if (refusal := refusal_in(execution.approve(call), call))}
    waiting = collections.deque(call for call in calls if call.id not in results)
    running: dict[str, tuple[float, Call]] = {}
    finished: queue.SimpleQueue[tuple[Call, Any, BaseException | None]] = queue.SimpleQueue()

    def deliver(call: Call, result: Any, error: BaseException | None) -> None:
        finished.put((call, result, error))

    while waiting or running:
        if waiting and len(running) < execution.max_workers:
            call = waiting.popleft()
            timeout = execution.timeout_of(call)
            if timeout is None and execution.max_workers == 1:
                results[call.id] = _run(call, execution, event_loop)
            else:
                running[call.id] = time.monotonic() + (timeout or threading.TIMEOUT_MAX), call
                _in_thread(functools.partial(_run, call, execution, event_loop), functools.partial(deliver, call))
            continue
        deadline, first_due = min(running.values(), key=lambda entry: entry[0])
        try:
            call, result, error = finished.get(timeout=min(max(0, deadline - time.monotonic()), 3600))
        except queue.Empty:
            if time.monotonic() < deadline:
                continue
            call, result, error = first_due, execution.timed_out(first_due), None
        if running.pop(call.id, None):  # Otherwise it finished after its time-out.
            if error:
                raise error
            results[call.id] = result
    return execution.with_repeats(all_calls, results)


def _run(call: Call, execution: Execution, event_loop: SharedLoop) -> Result:
    """A tool that calls sys.exit(), as argparse does, has failed. Only the caller's own interruption passes through."""
    try:
        value = execution.invoke(call)
        if not inspect.isawaitable(value):
            return as_result(value)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return execution.failed(call, error)
    return event_loop.run(_within_timeout(call, execution, lambda: value))


async def aexecute(all_calls: Sequence[Call], execution: Execution) -> dict[str, Result]:
    calls = execution.fresh(all_calls)
    execution.check_context(call.name for call in calls)
    refusals = [refusal_in(await resolve(execution.approve(call)), call) for call in calls]
    workers = asyncio.Semaphore(execution.max_workers)

    async def run(call: Call, refusal: Result | None) -> Result:
        if refusal:
            return refusal
        invoke = functools.partial(execution.invoke, call)
        start = invoke if execution.is_async(call) else functools.partial(_await_thread, invoke)
        async with workers:
            return await _within_timeout(call, execution, start)

    tasks = list(map(asyncio.ensure_future, map(run, calls, refusals)))
    try:
        results = zip(calls, await asyncio.gather(*tasks), strict=True)
        return execution.with_repeats(all_calls, {call.id: result for call, result in results})
    finally:
        for task in tasks:
            task.cancel()


async def resolve(value: Any) -> Any:
    while inspect.isawaitable(value):
        value = await value
    return value


async def _settle(start: Callable[[], Any]) -> Result | BaseException:
    try:
        value = await resolve(start())
        return as_result(await resolve(read_lazy(value)))
    except (KeyboardInterrupt, asyncio.CancelledError, GeneratorExit):
        raise
    except BaseException as error:
        return error


async def _within_timeout(call: Call, execution: Execution, start: Callable[[], Any]) -> Result:
    """Not `wait_for`, which would wait on a tool that ignores its cancellation."""
    task = asyncio.ensure_future(_settle(start))
    try:
        done, _ = await asyncio.wait([task], timeout=execution.timeout_of(call))
        if not done:
            return execution.timed_out(call)
        # We have not cancelled it yet, so it was waiting for something that was cancelled.
        outcome = asyncio.CancelledError("what it waited for was cancelled") if task.cancelled() else task.result()
        return outcome if isinstance(outcome, Result) else execution.failed(call, outcome)
    finally:
        task.cancel()


async def _await_thread(work: Callable[[], Any]) -> Any:
    loop = asyncio.get_running_loop()
    outcome: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def deliver(value: Any, error: BaseException | None) -> None:
        with contextlib.suppress(RuntimeError):  # After a time-out, the loop may have closed.
            loop.call_soon_threadsafe(lambda: None if outcome.done() else outcome.set_result((value, error)))

    _in_thread(work, deliver)
    value, error = await outcome
    if error:
        raise error
    return value
