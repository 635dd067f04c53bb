"""Runs a batch's tools: `execute` in the caller's thread or in others, and `AsyncExecution` on an event loop.

Both give `ToolStarted` and `ToolResult` events. The threads are daemons of our own, since a pool's would hold up the
program's exit for a tool that hangs.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import inspect
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from ..model.events import ToolResult, ToolStarted
from ..model.values import Call
from .batch import Batch
from .results import read_lazy

# The one event loop on which a sync `execute` or `run` awaits its async tools, so that they can share a client.


class SharedLoop:
    """The one event loop on which a sync `execute` or `run` awaits its async tools, so that they can share a client.

    It runs in the caller's thread, unless that has a loop already or tools run in threads.
    """

    def __init__(self, needs_threads: bool) -> None:
        self._has_thread = needs_threads or _loop_is_running()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_closed = False
        self._lock = threading.Lock()

    def run(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs the coroutine to its end. Once the loop is closed nothing runs, though a tool's thread may come only
        then.
        """
        with self._lock:
            if self._is_closed:
                return work.close()
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                if self._has_thread:
                    threading.Thread(target=_serve, args=(self._loop,), daemon=True, name="toolcall-raw").start()
            loop = self._loop
            handed_over = asyncio.run_coroutine_threadsafe(work, loop) if self._has_thread else None
        return handed_over.result() if handed_over else loop.run_until_complete(work)

    def close(self) -> None:
        with self._lock:
            loop, self._loop, self._is_closed = self._loop, None, True
        if loop and self._has_thread:
            loop.call_soon_threadsafe(loop.stop)
        elif loop:
            _wind_up(loop)


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    loop.run_forever()
    _wind_up(loop)


def _wind_up(loop: asyncio.AbstractEventLoop) -> None:
    if tasks := asyncio.all_tasks(loop):
        for task in tasks:
            task.cancel()
        loop.run_until_complete(asyncio.wait(tasks, timeout=1))
    loop.run_until_complete(loop.shutdown_asyncgens())
    loop.close()


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


_LONGEST_WAIT = 3600.0


def execute(batch: Batch, event_loop: SharedLoop) -> Iterator[ToolStarted | ToolResult]:
    """Runs the calls.

    A tool starts only once its `ToolStarted` has been taken, so whoever stops there stops the tool.
    """
    execution, has_ended = batch.execution, threading.Event()
    deadlines: dict[str, float] = {}
    interrupts: list[BaseException] = []
    execution.check_runnable(batch.to_approve())
    for call in batch.to_approve():
        batch.take_approval(call, execution.approve(call))

    def run(call: Call) -> None:
        if pending := _call(batch, call):
            try:
                event_loop.run(_within_timeout(batch, call, lambda: pending))
            finally:  # If the run was stopped before it began, Python would warn that it was never awaited.
                if inspect.iscoroutine(work := pending[0]) and inspect.getcoroutinestate(work) == inspect.CORO_CREATED:
                    work.close()

    def on_thread_end(value: Any, error: BaseException | None) -> None:
        interrupts.extend([error] if error else [])
        has_ended.set()

    while not batch.is_done:
        has_ended.clear()
        if interrupts:
            raise interrupts[0]
        if (event := batch.next_event()) is None:
            first_due = min(batch.running, key=deadlines.__getitem__)
            if (time_left := deadlines[first_due] - time.monotonic()) > 0:
                has_ended.wait(min(time_left, _LONGEST_WAIT))
            else:
                batch.end(batch.running[first_due], execution.timed_out(batch.running[first_due]))
            continue
        yield event
        if isinstance(event, ToolStarted):
            call = event.call
            batch.start(call)
            if (timeout := execution.timeout_of(call)) is None and execution.max_workers == 1:
                run(call)
            else:
                deadlines[call.id] = time.monotonic() + (timeout or float("inf"))
                _in_thread(functools.partial(run, call), on_thread_end)


class AsyncExecution:
    """As `execute`. It is no generator, since closing it must cancel its tools at once, with nothing to await."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._is_approved = False
        self._to_start: Call | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    async def next_event(self) -> ToolStarted | ToolResult | None:
        """The next event, or None once every call has its result."""
        batch, execution = self._batch, self._batch.execution
        if not self._is_approved:
            execution.check_runnable(batch.to_approve())
            for call in batch.to_approve():
                batch.take_approval(call, await resolve(execution.approve(call)))
            self._is_approved = True
        if self._to_start:
            self._start(self._to_start)
        while (event := batch.next_event()) is None and not batch.is_done:
            ended, self._tasks = await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in ended:
                task.result()
        self._to_start = event.call if isinstance(event, ToolStarted) else None
        return event

    def _start(self, call: Call) -> None:
        self._batch.start(call)
        begin = functools.partial(_call, self._batch, call)
        work = begin if self._batch.execution.is_async(call) else functools.partial(_await_thread, begin)
        self._tasks.add(asyncio.ensure_future(_within_timeout(self._batch, call, work)))

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()


async def resolve(value: Any) -> Any:
    """Awaits the value until it is no awaitable. An app's callback may be sync or async."""
    while inspect.isawaitable(value):
        value = await value
    return value


def _call(batch: Batch, call: Call) -> list[Any]:
    """Calls the tool, and notes its outcome in the batch. An async tool's awaitable is given back, in a list."""
    deadline = time.monotonic() + (batch.execution.timeout_of(call) or float("inf"))
    with _failure_noted(batch, call, passing=(KeyboardInterrupt,)):
        value = batch.enter(call)
        read = read_lazy(value, deadline)
        if isinstance(value, Iterator) and time.monotonic() >= deadline:
            batch.end(call, batch.execution.timed_out(call))
        elif inspect.isawaitable(read):
            return [read]
        else:
            batch.returned(call, read)
    return []


@contextlib.contextmanager
def _failure_noted(batch: Batch, call: Call, passing: tuple[type[BaseException], ...]) -> Iterator[None]:
    """Takes any exception as the call's outcome, even the `SystemExit` of a tool that uses argparse,
    but for `passing`.
    """
    try:
        yield
    except passing:
        raise
    except BaseException as error:
        batch.end(call, error)


async def _finish(batch: Batch, call: Call, begin: Callable[[], Any]) -> None:
    with _failure_noted(batch, call, passing=(KeyboardInterrupt, asyncio.CancelledError, GeneratorExit)):
        for pending in await resolve(begin()):
            value = await resolve(pending)
            batch.returned(call, await resolve(read_lazy(value)))


async def _within_timeout(batch: Batch, call: Call, begin: Callable[[], Any]) -> None:
    """Runs the call until its time is up.

    `wait_for` would not do, as it waits on a tool that ignores its cancellation.
    """
    task = asyncio.ensure_future(_finish(batch, call, begin))
    try:
        if not (await asyncio.wait([task], timeout=batch.execution.timeout_of(call)))[0]:
            batch.end(call, batch.execution.timed_out(call))
        elif task.cancelled():  # We have not cancelled it yet, so it was waiting for something that was cancelled.
            batch.end(call, asyncio.CancelledError("what it waited for was cancelled"))
        else:
            task.result()
    finally:
        task.cancel()


def _in_thread(work: Callable[[], Any], deliver: Callable[[Any, BaseException | None], object]) -> None:
    def attempt() -> None:
        try:
            value = work()
        except BaseException as error:
            deliver(None, error)
        else:
            deliver(value, None)

    threading.Thread(target=contextvars.copy_context().run, args=(attempt,), daemon=True, name="toolcall-raw").start()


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
