"""`run` and `arun`: thin drivers that do the I/O for the loop's core."""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Generator, Iterable, Mapping
from typing import Any

from ..execution.event_loop import SharedLoop
from ..execution.execute import aexecute, execute, resolve
from ..execution.settings import OnError
from ..history.repeats import MAX_REPEATS
from ..model.errors import UsageError
from ..model.events import Event
from ..model.values import Call, Decision, Json, Result
from ..turns.toolbox import Toolbox
from ..turns.turn import Turn
from ..wire.body_or_text import chunks_in
from .loop import Loop
from .options import Options
from .outcome import Run, ToolResult
from .recorder import Recorder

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
    context: Mapping[str, Any] | None = None,
    on_error: OnError | None = None,
    pause: Callable[[Call], bool] | None = None,
    resume: Mapping[str, bool | str | Result] | None = None,
    until: str | None = None,
    record: str | os.PathLike[str] | None = None,
) -> Run:
    """Ask `chat`, run the calls and answer them, until the model answers or a limit stops it.

    `chat(messages)` returns what `box.parse` takes, or an iterator of what `Stream.feed` takes.
    """
    loop = Loop(messages, Options.among(locals()))
    if inspect.isasyncgenfunction(chat) or any(map(inspect.iscoroutinefunction, (chat, on_event, pause))):
        raise UsageError("an async chat, on_event or pause needs arun")
    recorder, notify, turn = Recorder(record), on_event or _ignore, loop.resumed
    with contextlib.closing(SharedLoop(loop.execution.needs_threads)) as event_loop:
        while not loop.stop_reason:
            if turn is None:
                with contextlib.closing(_ask(loop, lambda: chat(loop.request()))) as events:
                    for event in events:
                        if isinstance(event, Turn):
                            recorder.write(loop.recording(turn := event))
                        notify(event)
            assert turn
            if loop.asks_again(turn):
                turn = None
                continue
            calls = loop.admit(turn, [pause(call) for call in loop.to_ask_about(turn) if pause])
            for result in () if calls is None else loop.answer(turn, execute(calls, loop.execution, event_loop)):
                notify(result)
            turn = None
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
    context: Mapping[str, Any] | None = None,
    on_error: OnError | None = None,
    pause: Callable[[Call], bool | Awaitable[bool]] | None = None,
    resume: Mapping[str, bool | str | Result] | None = None,
    until: str | None = None,
    record: str | os.PathLike[str] | None = None,
) -> Run:
    """As `run`. `chat`, its stream, `on_event`, `approve`, `pause` and the tools may each be async."""
    loop = Loop(messages, Options.among(locals()))
    recorder, notify, turn = Recorder(record), on_event or _ignore, loop.resumed
    while not loop.stop_reason:
        if turn is None:
            async with contextlib.aclosing(_aask(loop, chat)) as events:
                async for event in events:
                    if isinstance(event, Turn):
                        recorder.write(loop.recording(turn := event))
                    await resolve(notify(event))
        assert turn
        if loop.asks_again(turn):
            turn = None
            continue
        calls = loop.admit(turn, [await resolve(pause(call)) for call in loop.to_ask_about(turn) if pause])
        for result in () if calls is None else loop.answer(turn, await aexecute(calls, loop.execution)):
            await resolve(notify(result))
        turn = None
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
