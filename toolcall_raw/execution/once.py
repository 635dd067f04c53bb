"""What makes two calls to a `once` tool the same."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Hashable
from typing import Any

from ..model.plain import as_dict, as_list, fingerprint, sendable
from ..model.values import Call, Json
from ..tools.references import Targets, applied, resolve_all
from ..tools.schema import normalise
from ..tools.tool import Tool

_PLAIN = (str, int, float, list, tuple, dict, type(None))
_EMPTY: tuple[Any, ...] = (None, [], {})  # What a parameter is taken to default to where its schema does not say.


def key_of(call: Call, tool: Tool) -> Hashable:
    """Equal for `pay(amount=5)` and `pay(amount=5, currency="EUR")`, where that is the default."""
    root = normalise(tool.parameters or {})
    targets = resolve_all(root, lambda _: None)  # The toolbox has checked the schema.
    own = {"properties": {name: {"default": value} for name, value in _defaults_of(tool.function).items()}}
    return call.name, fingerprint(_without_defaults(call.args, [root, own], targets))


def _defaults_of(function: Any) -> Json:
    with contextlib.suppress(TypeError, ValueError):  # Some built-in functions have no signature.
        defaults = {name: it.default for name, it in inspect.signature(function).parameters.items()}
        return {name: sendable(it) for name, it in defaults.items() if isinstance(it, _PLAIN)}
    return {}


def _without_defaults(value: Any, schemas: list[Any], targets: Targets, inside: tuple[int, ...] = ()) -> Any:
    """`inside` has the ids of the defaults that `value` is a part of, since one may hold its own parameter."""
    if not isinstance(value, (dict, list)):
        return value
    nodes = applied(schemas, targets)
    if isinstance(value, list):
        return [_without_defaults(it, _of_item(nodes, place), targets, inside) for place, it in enumerate(value)]
    kept = {}
    for name, member in value.items():
        own = [as_dict(it.get("properties")).get(name, it.get("additionalProperties")) for it in nodes]
        defaults = [it["default"] for it in applied(own, targets) if "default" in it] or _EMPTY
        member = _without_defaults(member, own, targets, inside)
        bare = (_without_defaults(it, own, targets, (*inside, id(it))) for it in defaults if id(it) not in inside)
        if fingerprint(member) not in map(fingerprint, bare):
            kept[name] = member
    return kept


def _of_item(nodes: list[Json], place: int) -> list[Any]:
    return [next(iter(as_list(it.get("prefixItems"))[place : place + 1]), it.get("items")) for it in nodes]
