"""The one event loop on which a sync `execute` or `run` awaits its async tools, so that they can share a client."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any


class SharedLoop:
    """It runs in the caller's thread, unless that has a loop already or tools run in threads."""

    def __init__(self, needs_threads: bool) -> None:
        self._has_thread = needs_threads or _loop_is_running()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_closed = False
        self._lock = threading.Lock()

    def run(self, work: Coroutine[Any, Any, None]) -> None:
        """Once it is closed nothing runs, though a tool's thread may come only then."""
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
