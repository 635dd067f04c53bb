"""`Tool` and the `@tool` decorator."""

from __future__ import annotations

import dataclasses
import inspect
import types
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, overload

from ..errors import SchemaError, UsageError
from ..values import Json

# Turns validated JSON arguments into the positional and keyword arguments that a function is annotated for.
Binder = Callable[[Json], tuple[list[Any], Json]]

CUSTOM_PARAMETERS: Json = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


@dataclass(frozen=True)
class Tool:
    """One tool. With a `function` it can be executed, and can be called like that function.

    `strict` is the definition's own flag. `custom_format` makes it a custom tool, whose input is free text.
    """

    name: str
    description: str = ""
    parameters: Json | None = field(default=None, hash=False)
    function: Callable[..., Any] | None = None
    _: KW_ONLY
    timeout: float | None = None
    clamp: bool = False
    strict: bool | None = None
    custom_format: Json | None = field(default=None, hash=False)
    _binder: Binder | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise SchemaError(f"a tool's name must be a non-empty string, not {self.name!r}")
        if not isinstance(self.parameters, dict | None):
            raise SchemaError(f"the parameters of tool {self.name!r} must be a JSON Schema, given as a dict")
        if self.function is not None and not callable(self.function):
            raise UsageError(f"the function of tool {self.name!r} is not callable")
        check_timeout(self.timeout)

    @classmethod
    def from_dict(
        cls,
        definition: Any,
        function: Callable[..., Any] | None = None,
        *,
        timeout: float | None = None,
        clamp: bool = False,
    ) -> Tool:
        """A tool from its definition in any API's form, with a function that takes the arguments as keywords."""
        from ..wire.formats import read_tools

        tools = read_tools(definition)
        if len(tools) != 1:
            raise SchemaError(f"expected the definition of one tool, but it holds {len(tools)}")
        return dataclasses.replace(tools[0], function=function, timeout=timeout, clamp=clamp)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.function is None:
            raise UsageError(f"tool {self.name!r} has no function")
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Tool:
        """Lets `@tool` decorate a method."""
        if instance is None or not takes_self(self.function):
            return self
        assert self.function is not None
        return dataclasses.replace(self, function=types.MethodType(self.function, instance))


def takes_self(function: Any) -> bool:
    """Whether this is a method that is not yet bound."""
    if not isinstance(function, types.FunctionType):
        return False
    return next(iter(inspect.signature(function).parameters), None) == "self"


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and not (isinstance(timeout, (int, float)) and timeout > 0):
        raise UsageError(f"timeout must be a positive number of seconds or None, not {timeout!r}")


@overload
def tool(
    function: Callable[..., Any],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    clamp: bool = False,
) -> Tool: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, timeout: float | None = None, clamp: bool = False
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    clamp: bool = False,
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Build a `Tool` from a function's signature and docstring, or from a class's fields."""

    def build(target: Callable[..., Any]) -> Tool:
        if not callable(target):
            raise UsageError(f"@tool takes a function or a class, not {target!r}; give a name as name=…")
        try:
            from .signatures import describe
        except ModuleNotFoundError as error:
            raise UsageError(
                "tools from functions and classes need pydantic and docstring-parser: "
                "install toolcall-raw with its extra, as toolcall-raw[functions]"
            ) from error
        found = describe(target)
        return dataclasses.replace(
            found,
            name=name or found.name,
            description=found.description if description is None else description,
            timeout=found.timeout if timeout is None else timeout,
            clamp=clamp or found.clamp,
        )

    return build if function is None else build(function)
