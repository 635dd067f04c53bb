"""`Execution`: the options of `execute`, and all that the sync and the async way share."""

from __future__ import annotations

import copy
import functools
import inspect
import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from ..model.errors import UsageError
from ..model.judged import identity
from ..model.values import Call, Result, check_positive
from ..tools.injected import injected_parameters
from ..tools.tool import Tool, check_timeout
from .results import as_reply_text, plain_of, read_lazy, split_media

OnError = Callable[[Call, BaseException], str]


class Execution:
    def __init__(
        self,
        tools: Iterable[Tool] | None,
        timeout: float | None,
        max_workers: int,
        approve: Callable[[Call], Any] | None,
        context: Mapping[str, Any] | None,
        on_error: OnError | None,
    ) -> None:
        check_timeout(timeout)
        check_positive("max_workers", max_workers)
        for name, callback in (("approve", approve), ("on_error", on_error)):
            if callback is not None and not callable(callback):
                raise UsageError(f"{name} takes a function or None, not {callback!r}")
        if not isinstance(context, Mapping | None):
            raise UsageError(f"context takes a dict of values by their parameters' names, not {type(context).__name__}")
        self.tools = {tool.name: tool for tool in tools or ()}
        self._timeout = timeout
        self._context = context or {}
        self._on_error = on_error
        self.max_workers = max_workers
        self.approve = (lambda call: True) if approve is None else approve
        self.done: dict[Hashable, Any] = {}  # What each call to a `once` tool gave, if it succeeded.

    @property
    def needs_threads(self) -> bool:
        return self.max_workers > 1 or bool(self._timeout) or any(tool.timeout for tool in self.tools.values())

    def timeout_of(self, call: Call) -> float | None:
        tool = self.tools.get(call.name)
        return tool.timeout if tool and tool.timeout else self._timeout

    def is_async(self, call: Call) -> bool:
        function = self.tools[call.name].function if call.name in self.tools else None
        return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)

    def check_context(self, names: Iterable[str]) -> None:
        for tool in (self.tools[name] for name in dict.fromkeys(names) if name in self.tools):
            for it in injected_parameters(tool.function):
                if it.name not in self._context and it.default is it.empty:
                    raise UsageError(f"the tool {tool.name} needs {it.name!r} in context={{…}}")

    def invoke(self, call: Call) -> Any:
        tool, deadline = self.tools.get(call.name), time.monotonic() + (self.timeout_of(call) or float("inf"))
        if tool is None or tool.function is None:
            raise UsageError(f"the tool {call.name} has no function to run")
        args = copy.deepcopy(call.args)  # The call is echoed later, as the model made it.
        injected = [it.name for it in injected_parameters(tool.function)]
        bound = tool.function.keywords if isinstance(tool.function, functools.partial) else {}
        if overridden := sorted(args.keys() & {*bound, *injected}):
            raise TypeError(f"{call.name} takes no parameter {overridden[0]!r}")
        positional, keywords = tool._binder(args) if tool._binder else ([], args)
        value = tool.function(
            *positional, **keywords, **{it: self._context[it] for it in injected if it in self._context}
        )
        return read_lazy(value, deadline)

    def failed(self, call: Call, error: BaseException) -> Result:
        if self._on_error:
            return Result(self._on_error(call, error), "error", exception=error)
        try:
            words = str(error)
        except Exception:
            words = "(its message cannot be shown)"
        return Result(f"Error: {call.name} failed with {type(error).__name__}: {words}", "error", exception=error)

    def timed_out(self, call: Call) -> Result:
        message = f"{call.name} timed out after {self.timeout_of(call):g} seconds"
        return Result(f"Error: {message}. It may still take effect.", "error", exception=TimeoutError(message))

    # Tools that run once.

    def is_once(self, call: Call) -> bool:
        return call.name in self.tools and self.tools[call.name].once

    def fresh(self, calls: Sequence[Call]) -> list[Call]:
        """The calls without those that repeat one to a `once` tool, in this turn or before."""
        first = {identity(call): call for call in reversed(calls) if self.is_once(call)}
        return [
            it for it in calls if not self.is_once(it) or (first[identity(it)] is it and identity(it) not in self.done)
        ]

    def with_repeats(self, calls: Sequence[Call], results: Mapping[str, Result]) -> dict[str, Result]:
        """A result for every call, given those of the `fresh` ones."""
        for call in filter(self.is_once, calls):
            if call.id in results and results[call.id].status == "success":
                self.done.setdefault(identity(call), results[call.id].content)
        return {call.id: results.get(call.id) or self._answer_repeat(call) for call in calls}

    def _answer_repeat(self, call: Call) -> Result:
        if identity(call) not in self.done:
            return Result(f"Error: this repeats a call to {call.name} that failed, so it was not run.", "error")
        earlier = as_reply_text(plain_of(split_media(self.done[identity(call)])[0]), None)
        return Result(f"This call to {call.name} is already done, so it was not run again. Its result was: {earlier}")
