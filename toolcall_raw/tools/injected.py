"""`Injected[T]`: marks a parameter that the app fills, such as a database handle, and that the model never sees.

`signatures.py` leaves such a parameter out of the schema, and `execution/` fills it from `context`. Annotations may be
strings, and their types may exist for type checkers alone, so they are inspected and never evaluated.
"""

from __future__ import annotations

import functools
import inspect
import re
import types
import typing
from typing import Annotated, Any, TypeVar

from ..model.values import Call

_T = TypeVar("_T")
_MARK = "toolcall_raw_injected"


class _FromContext:
    @staticmethod
    def __get_pydantic_core_schema__(source: Any, handler: Any) -> Any:
        """Leaves a mark in pydantic's own description of a type, for `has_injected_field`."""
        schema = handler(source)
        return {**schema, "metadata": {**schema.get("metadata", {}), _MARK: True}}


Injected = Annotated[_T, _FromContext]


def is_injected(hint: Any, namespace: dict[str, Any] | None = None) -> bool:
    """Whether an annotation, or its text, is `Injected[…]`. `namespace` resolves an alias in such a text."""
    if isinstance(hint, str):
        heads: list[Any] = [functools.reduce(_member, it.split("."), namespace) for it in re.findall(r"[\w.]+", hint)]
        is_alias = any(is_injected(it) for it in heads if type(it) is not str)
        return is_alias or re.search(r"\bInjected\[", hint) is not None
    return hint is _FromContext or any(map(is_injected, (it for it in typing.get_args(hint) if type(it) is not str)))


def has_injected_field(core_schema: Any) -> bool:
    """Whether the type that pydantic has described holds an `Injected` value, at any depth."""
    pending, seen = [core_schema], set[int]()
    while pending:
        if isinstance(node := pending.pop(), (dict, list, tuple)) and id(node) not in seen:
            if isinstance(node, dict) and _MARK in node:
                return True
            seen.add(id(node))
            pending += node.values() if isinstance(node, dict) else node
    return False


def _holds_call(hint: Any, namespace: dict[str, Any] | None) -> bool:
    """Whether it is `Injected[Call]`. A postponed `Call` is ours unless its module has another of that name."""
    if isinstance(hint, str):
        name = re.split(r"[^\w.]", hint.rpartition("Injected[")[2].lstrip("'\" "))[0]
        meant: Any = functools.reduce(_member, name.split("."), namespace)
        return name == "Call" if meant is None else not isinstance(meant, str) and _holds_call(meant, namespace)
    if isinstance(hint, typing.ForwardRef):
        return _holds_call(hint.__forward_arg__, namespace)
    is_wrapper = typing.get_origin(hint) in (Annotated, typing.Union, types.UnionType)
    return hint is Call or (is_wrapper and any(_holds_call(it, namespace) for it in typing.get_args(hint)))


def _member(holder: Any, name: str) -> Any:
    fields = vars(holder) if isinstance(holder, types.ModuleType) else holder
    return fields.get(name) if isinstance(fields, dict) else None


def injected_parameters(function: Any) -> list[inspect.Parameter]:
    """The function's `Injected` parameters. One that takes the call itself has `Call` as its annotation."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        return []
    bound: dict[str, Any] = {}
    while isinstance(function, functools.partial):
        function, bound = function.func, function.keywords | bound
    function = inspect.unwrap(function if inspect.isroutine(function) else function.__call__)
    namespace = getattr(function, "__globals__", None)
    injected = (it for it in parameters if it.name not in bound and is_injected(it.annotation, namespace))
    return [it.replace(annotation=Call) if _holds_call(it.annotation, namespace) else it for it in injected]
