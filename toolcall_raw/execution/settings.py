"""`Execution`: the options of `execute`, and how one tool is called."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..model.errors import UsageError
from ..model.values import Call, Result, check_positive
from ..tools.injected import injected_parameters
from ..tools.tool import Tool, check_timeout
from .once import OnceKey
from .secrets import told_of

OnError = Callable[[Call, BaseException], str]


def check_callbacks(**callbacks: object) -> None:
    for name, callback in callbacks.items():
        if callback is not None and not callable(callback):
            raise UsageError(f"{name} takes a function or None, not {callback!r}")


class Execution:
    """`until` names the tool whose first success ends a run."""

    def __init__(
        self,
        tools: Iterable[Tool] | None,
        timeout: float | None,
        max_workers: int,
        approve: Callable[[Call], Any] | None,
        context: Mapping[str, Any] | None,
        on_error: OnError | None,
        until: str | None = None,
    ) -> None:
        check_timeout(timeout)
        check_positive("max_workers", max_workers)
        check_callbacks(approve=approve, on_error=on_error)
        if not isinstance(context, Mapping | None):
            raise UsageError(f"context takes a dict of values by their parameters' names, not {type(context).__name__}")
        self.tools = {tool.name: tool for tool in tools or ()}
        self._timeout = timeout
        self._context = context or {}
        self.on_error = on_error
        self.max_workers = max_workers
        self.until = until
        self.approve = (lambda call: True) if approve is None else approve
        self.done: dict[OnceKey, Result] = {}  # Each call to a `once` tool that has succeeded, or may have.

    @property
    def needs_threads(self) -> bool:
        return self.max_workers > 1 or bool(self._timeout) or any(tool.timeout for tool in self.tools.values())

    def timeout_of(self, call: Call) -> float | None:
        tool = self.tools.get(call.name)
        return tool.timeout if tool and tool.timeout else self._timeout

    def is_async(self, call: Call) -> bool:
        function = self.tools[call.name].function if call.name in self.tools else None
        return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)

    def is_only_an_answer(self, call: Call) -> bool:
        """Whether it is a call to the `until` tool, and that has no function to run."""
        return call.name == self.until and not (call.name in self.tools and self.tools[call.name].function)

    def once_key(self, call: Call) -> OnceKey | None:
        """Equal for the calls of which only one may run. None for a tool that may run any number of times."""
        tool = self.tools.get(call.name)
        return OnceKey(call, tool) if tool and tool.once else None

    def check_context(self, names: Iterable[str]) -> None:
        for tool in (self.tools[name] for name in dict.fromkeys(names) if name in self.tools):
            for it in injected_parameters(tool.function):
                if it.name not in self._context and it.default is it.empty and it.annotation is not Call:
                    raise UsageError(f"the tool {tool.name} needs {it.name!r} in context={{…}}")

    def check_runnable(self, calls: list[Call]) -> None:
        for call in calls:
            if not (self.is_only_an_answer(call) or (call.name in self.tools and self.tools[call.name].function)):
                raise UsageError(f"the tool {call.name} has no function to run")
        self.check_context(call.name for call in calls)

    def bound(self, call: Call) -> Callable[[], Any]:
        """The tool's function with its arguments. Nothing of its body has run yet."""
        tool = self.tools[call.name]
        assert tool.function
        args = copy.deepcopy(call.args)  # The tool may change them.
        injected = injected_parameters(tool.function)
        bound = tool.function.keywords if isinstance(tool.function, functools.partial) else {}
        if overridden := sorted(args.keys() & {*bound, *(it.name for it in injected)}):
            raise TypeError(f"{call.name} takes no parameter {overridden[0]!r}")
        positional, keywords = tool._binder(args) if tool._binder else ([], args)
        filled: dict[str, Any] = {it.name: call for it in injected if it.annotation is Call}
        filled |= {it.name: self._context[it.name] for it in injected if it.name in self._context}
        return functools.partial(tool.function, *positional, **keywords, **filled)

    def failed(self, call: Call, error: BaseException) -> Result:
        """The result without `on_error`. Where there is one, the message is the app's to give, and is left out."""
        words = type(error).__name__ if self.on_error else told_of(error, self._context)
        return Result(f"Error: {call.name} failed with {words}", "error", exception=error)

    def timed_out(self, call: Call) -> Result:
        message = f"{call.name} timed out after {self.timeout_of(call):g} seconds"
        return Result(f"Error: {message}. It may still take effect.", "error", exception=TimeoutError(message))
