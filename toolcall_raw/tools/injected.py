"""`Injected[T]`: a parameter that the app fills, and that the model never sees."""

from __future__ import annotations

import functools
import inspect
import re
import types
import typing
from typing import Annotated, Any, TypeVar

_T = TypeVar("_T")


class _FromContext:
    pass


Injected = Annotated[_T, _FromContext]


def is_injected(hint: Any, namespace: dict[str, Any] | None = None) -> bool:
    """A postponed annotation is not evaluated, since its type may be imported for type checkers alone."""
    if isinstance(hint, str):
        heads: list[Any] = [functools.reduce(_member, it.split("."), namespace) for it in re.findall(r"[\w.]+", hint)]
        return re.search(r"\bInjected\[", hint) is not None or any(
            is_injected(it) for it in heads if type(it) is not str
        )
    return hint is _FromContext or any(map(is_injected, (it for it in typing.get_args(hint) if type(it) is not str)))


def _member(holder: Any, name: str) -> Any:
    fields = vars(holder) if isinstance(holder, types.ModuleType) else holder
    return fields.get(name) if isinstance(fields, dict) else None


def injected_parameters(function: Any) -> list[inspect.Parameter]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        return []
    bound: dict[str, Any] = {}
    while isinstance(function, functools.partial):
        function, bound = function.func, function.keywords | bound
    function = inspect.unwrap(function if inspect.isroutine(function) else function.__call__)
    namespace = getattr(function, "__globals__", None)
    return [it for it in parameters if it.name not in bound and is_injected(it.annotation, namespace)]
