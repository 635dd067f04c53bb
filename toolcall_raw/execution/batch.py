"""`Batch`: one turn's calls, from their approval to their results.

It says what runs next and keeps each outcome, but starts no thread and awaits nothing. So the sync and the async driver
in `execute.py` share every rule. Its results can be read at any moment, which is how a run that is stopped still has a
legal history.
"""

from __future__ import annotations

import collections
import concurrent.futures
import contextlib
import dataclasses
import enum
import functools
import inspect
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..model.events import ToolResult, ToolStarted
from ..model.jsondata import copied
from ..model.values import Call, Result, UsageError, check_positive
from ..tools.injected import injected_parameters
from ..tools.tool import Tool, check_timeout
from .once import OnceKey, answer_to_repeat, counts_as_done, in_doubt
from .results import as_result, frozen
from .secrets import describe_exception

# `Execution`: the options of `execute`, and how one tool is called.


OnError = Callable[[Call, BaseException], str]


def check_callbacks(**callbacks: object) -> None:
    for name, callback in callbacks.items():
        if callback is not None and not callable(callback):
            raise UsageError(f"{name} takes a function or None, not {callback!r}")


class Execution:
    """The options of `execute`, and how one tool is called. `until` names the tool whose first success ends a run."""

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
        known = self.tools
        self._injected = functools.cache(lambda name: injected_parameters(known[name].function))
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
            for it in self._injected(tool.name):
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
        args = copied(call.args)  # The tool may change them.
        injected = self._injected(tool.name)
        bound = tool.function.keywords if isinstance(tool.function, functools.partial) else {}
        if overridden := sorted(args.keys() & {*bound, *(it.name for it in injected)}):
            raise TypeError(f"{call.name} takes no parameter {overridden[0]!r}")
        positional, keywords = tool._binder(args) if tool._binder else ([], args)
        filled: dict[str, Any] = {it.name: call for it in injected if it.annotation is Call}
        filled |= {it.name: self._context[it.name] for it in injected if it.name in self._context}
        return functools.partial(tool.function, *positional, **keywords, **filled)

    def failed(self, call: Call, error: BaseException) -> Result:
        """The result for an exception. With `on_error`, the message is the app's to give, so only the type is named
        here.
        """
        words = type(error).__name__ if self.on_error else describe_exception(error, self._context)
        return Result(f"Error: {call.name} failed with {words}", "error", exception=error)

    def timed_out(self, call: Call) -> Result:
        message = f"{call.name} timed out after {self.timeout_of(call):g} seconds"
        return Result(f"Error: {message}. It may still take effect.", "error", exception=TimeoutError(message))


class Batch:
    """One turn's calls and their results. `settled` has the results of the calls that are known not to run.

    `checks` has a function for each call that must wait for all before it. If that gives a result, the call does not
    run.
    """

    def __init__(
        self,
        calls: Sequence[Call],
        execution: Execution,
        settled: Mapping[str, Result],
        checks: Mapping[str, Callable[[], Result | None]] | None = None,
    ) -> None:
        self.calls = calls
        self.execution = execution
        self.started: set[str] = set()
        self.running: dict[str, Call] = {}  # Those that have started, and whose end has not been reported.
        self._keys = {call.id: key for call in calls if (key := execution.once_key(call)) is not None}
        self._answers = {it.id: Result(copied(it.args)) for it in calls if execution.is_only_an_answer(it)}
        self._first: dict[OnceKey, str] = {}  # For each key, the id of the only call that may run.
        self._waiting = collections.deque(calls)
        self._settled = dict(settled)
        self._checks = checks or {}
        self._had_no_effect: set[str] = set()  # Those that have started, and have surely failed.
        self._outcomes: dict[str, Result | BaseException] = {}
        self._unreported: collections.deque[Call] = collections.deque()
        self._results: dict[str, Result] = {}
        self._frozen: dict[str, Result] = {}
        self._has_answer = False
        self._lock = threading.Lock()
        for call_id, key in self._keys.items():
            if call_id not in settled:
                self._first.setdefault(key, call_id)
            elif counts_as_done(settled[call_id]):
                execution.done.setdefault(key, settled[call_id])

    # Before any tool runs.

    def to_approve(self) -> list[Call]:
        """The calls that may run: those that have no result yet, and do not repeat one to a `once` tool."""
        return [call for call in self.calls if call.id not in self._settled and not self._is_repeat(call)]

    def take_approval(self, call: Call, answer: object) -> None:
        if refusal := refusal_in(answer, call):
            self._settled[call.id] = refusal

    # Running.

    @property
    def is_done(self) -> bool:
        return len(self._results) == len(self.calls)

    def next_event(self) -> ToolStarted | ToolResult | None:
        """A result that has come, or else the next call to start. None: wait until a tool ends."""
        while not self._unreported:
            if not self._waiting or self._must_wait(self._waiting[0]):
                return None
            call = self._waiting.popleft()
            if not (instead := self._instead_of_running(call)):
                return ToolStarted(call)
            self.end(call, instead)
        return self._report(self._unreported.popleft())

    def start(self, call: Call) -> None:
        self.started.add(call.id)
        self.running[call.id] = call

    def enter(self, call: Call) -> Any:
        """Calls the tool's function. If its arguments cannot be converted, the call is known to have had no effect."""
        try:
            function = self.execution.bound(call)
        except Exception:
            self._had_no_effect.add(call.id)
            raise
        return function()

    def returned(self, call: Call, value: Any) -> None:
        """Takes what a tool returned. Only an error `Result` says that nothing happened; MCP makes an error of any
        exception.
        """
        if isinstance(value, Result) and value.status == "error":
            self._had_no_effect.add(call.id)
        self.end(call, as_result(value))

    def end(self, call: Call, outcome: Result | BaseException) -> None:
        """Takes a call's outcome, from any thread. The first one counts, so a tool that has timed out stays so."""
        with self._lock:
            if call.id not in self._outcomes:
                self._outcomes[call.id] = outcome
                self._unreported.append(call)

    def _must_wait(self, call: Call) -> bool:
        """Whether the call must wait: for a free worker, for the call that it repeats, or for an earlier answer."""
        if len(self.running) >= (1 if call.id in self._checks else self.execution.max_workers):
            return True
        if call.name == self.execution.until and any(it.name == call.name for it in self.running.values()):
            return True
        return call.id in self._keys and self._first.get(self._keys[call.id]) in self.running

    def _is_repeat(self, call: Call) -> bool:
        key = self._keys.get(call.id)
        return key is not None and (key in self.execution.done or self._first[key] != call.id)

    def _instead_of_running(self, call: Call) -> Result | None:
        """The result of a call that is not to run, or None if it is."""
        if call.id in self._settled:
            return self._settled[call.id]
        if call.id in self._checks and (instead := self._checks[call.id]()):
            return instead
        if self._has_answer and call.name == self.execution.until:
            return Result("Error: this call was not run, since an earlier one has given the answer.", "error")
        if self._is_repeat(call):
            return answer_to_repeat(call, self.execution.done.get(self._keys[call.id]))
        return self._answers.get(call.id)

    def _report(self, call: Call) -> ToolResult:
        outcome, on_error = self._outcomes[call.id], self.execution.on_error
        if on_error and isinstance(outcome, BaseException):
            result = self._with_doubt(call, Result(on_error(call, outcome), "error", exception=outcome))
        else:
            result = self.result_of(call)
        self._results[call.id] = result
        self.running.pop(call.id, None)
        if call.id in self._keys and call.id in self.started and counts_as_done(result):
            self.execution.done[self._keys[call.id]] = self.for_reply(call)
        self._has_answer |= call.name == self.execution.until and result.status == "success"
        return ToolResult(result.content, result.status, result.artifact, exception=result.exception, call=call)

    def _with_doubt(self, call: Call, result: Result) -> Result:
        """Marks the failure of a `once` tool that may still have had its effect."""
        may_have_acted = call.id in self._keys and call.id in self.started and call.id not in self._had_no_effect
        return in_doubt(result) if may_have_acted and result.status == "error" else result

    # The results, at any time.

    def result_of(self, call: Call) -> Result:
        return self._results.get(call.id) or self._with_doubt(call, self._result_so_far(call))

    def _result_so_far(self, call: Call) -> Result:
        """The call's result as things stand.

        One that has not ended gets an error which says that the run was stopped.
        """
        outcome = self._outcomes.get(call.id, self._settled.get(call.id))
        if outcome is not None:
            return outcome if isinstance(outcome, Result) else self.execution.failed(call, outcome)
        if call.id not in self.started:
            return Result(f"Error: the run was stopped, so this call to {call.name} was not run.", "error")
        stopped = concurrent.futures.CancelledError("the run was stopped")
        return Result(f"Error: {stopped} while {call.name} ran. It may still take effect.", "error", exception=stopped)

    def results(self) -> dict[str, Result]:
        return {call.id: self.result_of(call) for call in self.calls}

    @contextlib.contextmanager
    def telling_results(self) -> Iterator[None]:
        """Gives an exception that passes through the attribute `results`, so that the app can still answer the turn."""
        try:
            yield
        except BaseException as error:
            vars(error)["results"] = self.results()
            raise

    def for_reply(self, call: Call) -> Result:
        """The result as it was when it was first asked for, whatever has since become of the tool's value."""
        if call.id in self._frozen:
            return self._frozen[call.id]
        result = self.result_of(call)
        if result is self._outcomes.get(call.id):
            result = self._frozen[call.id] = frozen(result)
        return result


# What an answer of `approve` means. It fails closed: only a clear yes lets a call run.


def refusal_in(answer: object, call: Call) -> Result | None:
    """What the model is told in place of the call's result, or None if the call may run."""
    if answer is not True and inspect.isawaitable(answer):
        if inspect.iscoroutine(answer):
            answer.close()
        raise UsageError("an async approve needs aexecute or arun")
    if isinstance(answer, Result):
        return dataclasses.replace(answer, status="error")
    refused = f"Error: the call to {call.name} was not approved, so it was not run."
    if not answer:
        return Result(f"{refused} Do not repeat it.", "error")
    if isinstance(answer, str):
        return Result(f"{refused} {answer}", "error")
    # Python takes `(False, "why")`, `Verdict.DENY` and a future for true, though none of them says yes.
    if isinstance(answer, re.Match) or (hasattr(type(answer), "__bool__") and not isinstance(answer, enum.Enum)):
        return None
    raise UsageError(f"approve must return True, False, a string or a Result, not a {type(answer).__name__}")
