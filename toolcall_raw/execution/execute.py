"""Runs calls. Threads are daemons of our own, since a pool's would hold up the interpreter's exit for a hung tool."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import contextvars
import copy
import functools
import inspect
import queue
import threading
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Sequence
from typing import Any

from ..model.errors import UsageError
from ..model.values import Call, Result, check_positive
from ..tools.tool import Tool, check_timeout
from .approval import refusal_in
from .results import as_result

# A tool that calls sys.exit(), as argparse does, has failed. KeyboardInterrupt and cancellation pass through.
_FAILURES = (Exception, SystemExit)


class Execution:
    """The settings of one `execute`, and all that the sync and the async way share."""

    def __init__(
        self,
        tools: Iterable[Tool] | None,
        timeout: float | None,
        max_workers: int,
        approve: Callable[[Call], Any] | None,
    ) -> None:
        check_timeout(timeout)
        check_positive("max_workers", max_workers)
        if approve is not None and not callable(approve):
            raise UsageError(f"approve takes a function or None, not {approve!r}")
        self._tools = {tool.name: tool for tool in tools or ()}
        self._timeout = timeout
        self.max_workers = max_workers
        self.approve = (lambda call: True) if approve is None else approve

    def timeout_of(self, call: Call) -> float | None:
        tool = self._tools.get(call.name)
        return tool.timeout if tool and tool.timeout else self._timeout

    def is_async(self, call: Call) -> bool:
        function = self._tools[call.name].function if call.name in self._tools else None
        return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)

    def invoke(self, call: Call) -> Any:
        tool = self._tools.get(call.name)
        if tool is None or tool.function is None:
            raise UsageError(f"the tool {call.name} has no function to run")
        args = copy.deepcopy(call.args)  # The call is echoed later, as the model made it.
        bound = tool.function.keywords if isinstance(tool.function, functools.partial) else {}
        if overridden := sorted(bound.keys() & args.keys()):
            raise TypeError(f"{call.name} takes no parameter {overridden[0]!r}")
        positional, keywords = tool._binder(args) if tool._binder else ([], args)
        value = tool.function(*positional, **keywords)
        # A generator has done none of its work yet.
        return list(value) if inspect.isgenerator(value) else _collect(value) if inspect.isasyncgen(value) else value

    def timed_out(self, call: Call) -> Result:
        message = f"{call.name} timed out after {self.timeout_of(call):g} seconds"
        return Result(f"Error: {message}. It may still take effect.", "error", exception=TimeoutError(message))


async def _collect(items: AsyncIterable[Any]) -> list[Any]:
    return [item async for item in items]


def _failed(call: Call, error: BaseException) -> Result:
    return Result(f"Error: {call.name} failed with {type(error).__name__}: {error}", "error", exception=error)


def _in_thread(work: Callable[[], Any], deliver: Callable[[Any, BaseException | None], object]) -> None:
    def attempt() -> None:
        try:
            value = work()
        except BaseException as error:
            deliver(None, error)
        else:
            deliver(value, None)

    threading.Thread(target=contextvars.copy_context().run, args=(attempt,), daemon=True, name="toolcall-raw").start()


def execute(calls: Sequence[Call], execution: Execution) -> dict[str, Result]:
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
            if timeout is None and execution.max_workers == 1 and not (execution.is_async(call) and _loop_is_running()):
                results[call.id] = _run(call, execution)
            else:
                running[call.id] = time.monotonic() + (timeout or threading.TIMEOUT_MAX), call
                _in_thread(functools.partial(_run, call, execution), functools.partial(deliver, call))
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
    return {call.id: results[call.id] for call in calls}


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _run(call: Call, execution: Execution) -> Result:
    try:
        value = execution.invoke(call)
        if inspect.isawaitable(value):
            return asyncio.run(_within_timeout(call, execution, _settle(call, lambda: value)))
        return as_result(value)
    except _FAILURES as error:
        return _failed(call, error)


async def aexecute(calls: Sequence[Call], execution: Execution) -> dict[str, Result]:
    refusals = [refusal_in(await resolve(execution.approve(call)), call) for call in calls]
    workers = asyncio.Semaphore(execution.max_workers)

    async def run(call: Call, refusal: Result | None) -> Result:
        if refusal:
            return refusal
        invoke = functools.partial(execution.invoke, call)
        start = invoke if execution.is_async(call) else functools.partial(_await_thread, invoke)
        async with workers:
            return await _within_timeout(call, execution, _settle(call, start))

    tasks = list(map(asyncio.ensure_future, map(run, calls, refusals)))
    try:
        return {call.id: result for call, result in zip(calls, await asyncio.gather(*tasks), strict=True)}
    finally:
        for task in tasks:
            task.cancel()


async def resolve(value: Any) -> Any:
    while inspect.isawaitable(value):
        value = await value
    return value


async def _settle(call: Call, start: Callable[[], Any]) -> Result:
    try:
        return as_result(await resolve(start()))
    except _FAILURES as error:
        return _failed(call, error)


async def _within_timeout(call: Call, execution: Execution, work: Awaitable[Result]) -> Result:
    """Not `wait_for`, which would wait on a tool that ignores its cancellation."""
    task = asyncio.ensure_future(work)
    try:
        done, _ = await asyncio.wait([task], timeout=execution.timeout_of(call))
        return task.result() if done else execution.timed_out(call)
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
