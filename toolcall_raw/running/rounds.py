"""The rounds of a run as a generator of events, sync and async. They do the I/O for the loop's core."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Iterator
from typing import Any

from ..execution.event_loop import SharedLoop
from ..execution.execute import AsyncExecution, execute, resolve
from ..model.events import ToolResult
from ..turns.turn import Turn
from ..wire.body_or_text import chunks_in
from .loop import Loop
from .options import RunEvent
from .outcome import RunError
from .recorder import Recorder
from .response import Response


def rounds(loop: Loop, recorder: Recorder) -> Generator[RunEvent, None, None]:
    options = loop.options
    with contextlib.closing(SharedLoop(loop.execution.needs_threads)) as event_loop:
        while not loop.stop_reason:
            if not (batch := loop.batch):
                messages, response = loop.request()
                try:
                    yield from _read(options.chat(messages), response)
                except Exception as error:
                    loop.recover(response, error)
                yield (turn := _take(loop, response, recorder))
                loop.check_ending(turn)
            elif options.pause and any([options.pause(call) for call in loop.to_ask_about()]):  # noqa: C419
                loop.pause()
            else:
                for event in execute(batch, event_loop):
                    yield _noted(event, loop)
                loop.answer()


async def async_rounds(loop: Loop, recorder: Recorder) -> AsyncGenerator[RunEvent, None]:
    """It is one generator, since asyncio closes nested ones in any order."""
    options = loop.options
    while not loop.stop_reason:
        if not (batch := loop.batch):
            messages, response = loop.request()
            try:
                output = await resolve(options.chat(messages))
                if is_async := isinstance(chunks := chunks_in(output), AsyncIterable):
                    try:
                        async for chunk in chunks:
                            for event in response.feed(chunk):
                                yield event
                            if response.is_past_a_limit:
                                break
                    finally:
                        if close := getattr(chunks, "aclose", None) or getattr(chunks, "close", None):
                            await resolve(close())
                for last in response.end() if is_async else _read(output, response):
                    yield last
            except Exception as error:
                loop.recover(response, error)
            yield (turn := _take(loop, response, recorder))
            loop.check_ending(turn)
        elif options.pause and any([await resolve(options.pause(call)) for call in loop.to_ask_about()]):
            loop.pause()
        else:
            with contextlib.closing(AsyncExecution(batch)) as execution:
                while step := await execution.next_event():
                    yield _noted(step, loop)
            loop.answer()


def _read(output: Any, response: Response) -> Iterator[RunEvent]:
    if not isinstance(chunks := chunks_in(output), Iterable):
        response.read_whole(output)
        return
    try:
        for chunk in chunks:
            yield from response.feed(chunk)
            if response.is_past_a_limit:
                break
    finally:
        if close := getattr(chunks, "close", None):
            close()
    yield from response.end()


def _take(loop: Loop, response: Response, recorder: Recorder) -> Turn:
    """A round that cannot be recorded stays in the history, but none of its tools runs."""
    line = loop.recording(response) if loop.options.record else None
    turn = loop.take(response)
    try:
        recorder.write(line)
    except OSError as error:
        raise RunError(error, loop.outcome("error"), "the recording failed") from error
    return turn


def _noted(event: RunEvent, loop: Loop) -> RunEvent:
    """A result is copied for the history before the app, or a later tool, can change its value."""
    if isinstance(event, ToolResult) and loop.batch:
        loop.batch.for_reply(event.call)
    return event
