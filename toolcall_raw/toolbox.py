"""`Toolbox`: the offered tools, and the way in to everything else."""

from __future__ import annotations

import copy
import dataclasses
import json
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from .errors import SchemaError, UsageError
from .judge.validate import compile_schema
from .judge.verdicts import Offered
from .pipeline import Pipeline
from .scan.dialects import choose_dialects
from .tools.strict import make_strict
from .tools.tool import Tool, tool
from .turn import Turn
from .values import Call, Decision, Json, Limits, Result
from .wire import formats, text
from .wire.base import CHOICES, Format, Reading

if TYPE_CHECKING:
    from .stream import Stream


class Toolbox:
    """The offered tools, compiled once. It never changes, so threads can share it.

    With `tools=None` the tools are unknown, and names and schemas go unchecked. `dialects` names the text dialects
    to read: None is all of them, and `[]` never looks for calls in text.
    """

    def __init__(
        self, tools: Iterable[Any] | None = None, *, dialects: Iterable[str] | None = None, limits: Limits = Limits()
    ) -> None:
        if not isinstance(limits, Limits):
            raise UsageError(f"limits takes a Limits, not {type(limits).__name__}")
        self._offered = None if tools is None else _offer(tools)
        self._dialects = choose_dialects(dialects)
        self._pipeline = Pipeline(self._offered, self._dialects, limits)

    @property
    def tools(self) -> tuple[Tool, ...] | None:
        """The tools with their schemas normalised, or None if they are unknown."""
        return None if self._offered is None else tuple(offered.tool for offered in self._offered.values())

    def __repr__(self) -> str:
        return f"Toolbox({None if self._offered is None else list(self._offered)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.tools, self._dialects, self._pipeline.limits)

    def schemas(self, api: str = "openai", *, strict: bool = False) -> list[Json]:
        """The request's `tools` value."""
        format, tools = formats.named(api), []
        for each in self.tools or ():
            if not format.legal_name.fullmatch(each.name):
                raise SchemaError(f"the {api} API rejects the tool name {each.name!r}: a name is {format.name_rule}")
            if strict and each.custom_format is None:
                each = dataclasses.replace(each, parameters=make_strict(each.name, each.parameters or {}), strict=True)
            tools.append(each)
        return copy.deepcopy(format.write_tools(tools))

    def tool_choice(self, choice: str, api: str = "openai") -> Any:
        """The request's value for "auto", "any", "none" or a tool's name."""
        format, offered = formats.named(api), self._offered
        if choice in CHOICES:
            return format.tool_choice(choice)
        if offered is not None and choice not in offered:
            raise UsageError(f"tool_choice takes one of {[*CHOICES, *offered]}, not {choice!r}")
        return format.tool_choice(offered[choice].tool if offered else Tool(choice))

    def prompt(self) -> str:
        """System-prompt text that lists the tools and teaches the `<tool>` form."""
        return text.prompt(self.tools or ())

    def parse(self, output: Any, *, finish_reason: str | None = None, in_reasoning: bool = False) -> Turn:
        """Read an assistant message, a whole response, an SDK object, an HTTP body (bytes) or model text (str)."""
        if type(output) is not dict:
            if isinstance(output, str):
                reading = Reading(None, [])
                reading.content = output
                return self._pipeline.read(reading, "text", finish_reason, in_reasoning)
            if isinstance(output, (bytes, bytearray, memoryview)):
                return self._parse_body(output, finish_reason, in_reasoning)
        format, data = formats.recognise(output)
        return self._pipeline.read(format.read(data), format.name, finish_reason, in_reasoning)

    def _parse_body(self, body: bytes | bytearray | memoryview, finish_reason: str | None, in_reasoning: bool) -> Turn:
        from .stream import read_body
        from .wire.framing import to_text

        try:
            value = json.loads(to_text(body))
        except (ValueError, RecursionError):
            value = None
        if isinstance(value, dict):
            return self.parse(value, finish_reason=finish_reason, in_reasoning=in_reasoning)
        return read_body(self._pipeline, body, finish_reason, in_reasoning)

    def stream(self, *, in_reasoning: bool = False) -> Stream:
        """Start reading one streamed response."""
        from .stream import Stream

        return Stream(self._pipeline, in_reasoning)

    def execute(
        self,
        turn: Turn,
        *,
        timeout: float | None = None,
        max_workers: int = 1,
        approve: Callable[[Call], Decision] | None = None,
    ) -> dict[str, Result]:
        """Run the turn's calls. A tool's exception or time-out becomes an error `Result`, and is never raised."""
        from .running.execute import Execution, execute

        return execute(turn.calls, Execution(self.tools, timeout, max_workers, approve))

    async def aexecute(
        self,
        turn: Turn,
        *,
        timeout: float | None = None,
        max_workers: int = 1,
        approve: Callable[[Call], Decision | Awaitable[Decision]] | None = None,
    ) -> dict[str, Result]:
        """As `execute`. Async tools run on the event loop, and the others in threads, so as not to block it."""
        from .running.execute import Execution, aexecute

        return await aexecute(turn.calls, Execution(self.tools, timeout, max_workers, approve))


def parse_as(box: Toolbox, format: Format, output: Any, finish_reason: str | None = None) -> Turn:
    """`box.parse` for a message of a history, whose format is known from the whole."""
    return box._pipeline.read(format.read(output), format.name, finish_reason)


def _restore(tools: Iterable[Tool] | None, dialects: Iterable[str], limits: Limits) -> Toolbox:
    """Stored pickles name this function, so it keeps its name, place and arguments."""
    return Toolbox(tools, dialects=dialects, limits=limits)


def _offer(definitions: Iterable[Any]) -> dict[str, Offered]:
    if isinstance(definitions, (str, Mapping)) or not isinstance(definitions, Iterable):
        raise UsageError(f"tools takes a list of tools, not one {type(definitions).__name__}")
    offered: dict[str, Offered] = {}
    for each in _tools_in(definitions):
        if each.name in offered:
            raise SchemaError(f"two tools are named {each.name!r}")
        validator = compile_schema(each.parameters or {}, f"tool {each.name!r}")
        if "object" not in validator.schema.get("type", "object"):
            raise SchemaError(f'the schema of tool {each.name!r} must have the type "object"')
        schema = None if each.parameters is None else validator.schema
        offered[each.name] = Offered(dataclasses.replace(each, parameters=schema), validator)
    return offered


def _tools_in(definitions: Iterable[Any]) -> Iterator[Tool]:
    for definition in definitions:
        if isinstance(definition, Tool):
            yield definition
        elif callable(definition):
            yield tool(definition)
        else:
            yield from formats.read_tools(definition)
