"""`run` and `arun`: thin drivers that do the I/O for the loop's core."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Generator, Iterable
from typing import Any

from ..execution.execute import Execution, aexecute, execute, resolve
from ..history.repeats import MAX_REPEATS
from ..model.errors import UsageError
from ..model.events import Event
from ..model.values import Call, Decision, Json
from ..turns.toolbox import Toolbox
from ..turns.turn import Turn
from ..wire.sorting import chunks_in
from .loop import Loop, Run, ToolResult

Observer = Callable[[Event | Turn | ToolResult], object]


def run(
    chat: Callable[[list[Json]], Any],
    messages: Iterable[Any],
    box: Toolbox,
    *,
    max_rounds: int = 5,
    max_repeats: int = MAX_REPEATS,
    on_event: Observer | None = None,
    finish_reason: str | None = None,
    in_reasoning: bool = False,
    timeout: float | None = None,
    max_workers: int = 1,
    approve: Callable[[Call], Decision] | None = None,
    api: str | None = None,
    max_chars: int | None = 2000,
) -> Run:
    """Ask `chat`, run the calls and answer them, until the model answers or a limit stops it.

    `chat(messages)` returns what `box.parse` takes, or an iterator of what `Stream.feed` takes.
    """
    if inspect.iscoroutinefunction(chat) or inspect.isasyncgenfunction(chat) or inspect.iscoroutinefunction(on_event):
        raise UsageError("an async chat or on_event needs arun")
    loop = Loop(messages, box, max_rounds, max_repeats, api, max_chars, finish_reason, in_reasoning)
    execution, notify = Execution(box.tools, timeout, max_workers, approve), on_event or _ignore
    while not loop.stop_reason:
        with contextlib.closing(_ask(loop, lambda: chat(loop.request()))) as events:
            for event in events:
                notify(event)
        assert isinstance(event, Turn)
        for result in loop.record(event, execute(loop.admit(event), execution)):
            notify(result)
    return loop.outcome()


async def arun(
    chat: Callable[[list[Json]], Any],
    messages: Iterable[Any],
    box: Toolbox,
    *,
    max_rounds: int = 5,
    max_repeats: int = MAX_REPEATS,
    on_event: Observer | None = None,
    finish_reason: str | None = None,
    in_reasoning: bool = False,
    timeout: float | None = None,
    max_workers: int = 1,
    approve: Callable[[Call], Decision | Awaitable[Decision]] | None = None,
    api: str | None = None,
    max_chars: int | None = 2000,
) -> Run:
    """As `run`. `chat`, its stream, `on_event`, `approve` and the tools may each be async."""
    loop = Loop(messages, box, max_rounds, max_repeats, api, max_chars, finish_reason, in_reasoning)
    execution, notify = Execution(box.tools, timeout, max_workers, approve), on_event or _ignore
    while not loop.stop_reason:
        async with contextlib.aclosing(_aask(loop, chat)) as events:
            async for event in events:
                await resolve(notify(event))
        assert isinstance(event, Turn)
        for result in loop.record(event, await aexecute(loop.admit(event), execution)):
            await resolve(notify(result))
    return loop.outcome()


def _ignore(event: object) -> None:
    pass


def _ask(loop: Loop, get_output: Callable[[], Any]) -> Generator[Event | Turn, None, None]:
    """One response's events, and last its turn. A generator, so that the callback's own exceptions stay outside."""
    try:
        whole = get_output()
        if (output := chunks_in(whole)) is not None:
            try:
                for chunk in output:
                    yield from loop.feed(chunk)
            finally:
                if close := getattr(output, "close", None):
                    close()
            yield from loop.end_stream()
        else:
            yield loop.parse(whole)
    except Exception as error:
        yield loop.recover(error)


async def _aask(loop: Loop, chat: Callable[[list[Json]], Any]) -> AsyncGenerator[Event | Turn, None]:
    try:
        output = await resolve(chat(loop.request()))
        if isinstance(output, AsyncIterable):
            try:
                async for chunk in output:
                    for event in loop.feed(chunk):
                        yield event
            finally:
                if close := getattr(output, "aclose", None) or getattr(output, "close", None):
                    await resolve(close())
            rest: Iterable[Event | Turn] = loop.end_stream()
        else:
            rest = _ask(loop, lambda: output)
    except Exception as error:
        rest = [loop.recover(error)]
    for last in rest:
        yield last
