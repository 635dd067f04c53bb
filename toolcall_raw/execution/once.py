"""For a `once` tool, such as a payment: when two calls are the same, and what the model is told in place of a second
run.

Doubt counts as done. A call that failed in a way which may have had its effect is not run again either, and its reply
says so in fixed words, by which a later run knows it from the history.
"""

from __future__ import annotations

import contextlib
import inspect
from typing import Any

from ..model.jsondata import as_dict, as_list, copied, fingerprint, sendable
from ..model.values import Call, Json, Result
from ..tools.schema import Targets, applied, normalise, resolve_all
from ..tools.tool import Tool
from .results import OUTCOME_UNKNOWN, is_in_doubt, text_and_media

_PLAIN = (str, int, float, list, tuple, dict, type(None))
_EMPTY: tuple[Any, ...] = (None, [], {})  # What a parameter is taken to default to where its schema does not say.


class OnceKey:
    """A key that is equal for two calls which would do the same.

    That is so if each parameter has the same JSON, defaults aside, or reaches the function as an equal value. The first
    catches `pay(amount=5)` and `pay(amount=5, currency="EUR")`, and the second "19.90" and 19.9 for a `Decimal`. The
    second alone would miss a default that is new each time, and a class that has no `__eq__`.
    """

    def __init__(self, call: Call, tool: Tool) -> None:
        defaults, root = _defaults_of(tool.function), normalise(tool.parameters or {})
        targets = resolve_all(root, lambda _: None)  # The toolbox has checked the schema.
        own = {name: {"default": sendable(it)} for name, it in defaults.items() if isinstance(it, _PLAIN)}
        written = _without_defaults(call.args, [root, {"properties": own}], targets)
        self._name = call.name
        self._written = {name: (fingerprint(it),) for name, it in written.items()}  # A null differs from no value.
        self._values: Json = {}
        if bind := tool._binder or getattr(tool.function, "own_binder", None):
            with contextlib.suppress(Exception):  # It fails again when the call runs, and the model is told then.
                positional, keywords = bind(copied(call.args))
                self._values = defaults | dict(zip(defaults, positional, strict=False)) | keywords

    def __hash__(self) -> int:
        return hash(self._name)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, OnceKey) or self._name != other._name:
            return False
        differing = {name for name, _ in self._written.items() ^ other._written.items()}
        try:
            return all(self._values[name] == other._values[name] for name in differing)
        except Exception:  # There is no such value, or the app's class refuses to be compared.
            return False


def counts_as_done(result: Result) -> bool:
    return result.status == "success" or is_in_doubt(result.content)


def in_doubt(failure: Result) -> Result:
    """Puts `OUTCOME_UNKNOWN` before a failure's text, so that any later reader knows not to try again."""
    text, media = text_and_media(failure.content)
    said = f"{OUTCOME_UNKNOWN} {text}"
    return Result([said, *media] if media else said, "error", failure.artifact, exception=failure.exception)


def answer_to_repeat(call: Call, earlier: Result | None) -> Result:
    """The result for a call that is not run again. `earlier` is None where its twin in the same turn surely failed."""
    if earlier is None:
        return Result(f"Error: this repeats a call to {call.name} that failed, so it was not run.", "error")
    text = text_and_media(earlier.content)[0]
    if is_in_doubt(text) or (text and OUTCOME_UNKNOWN.startswith(text)):  # A tiny `max_chars` cuts those words too.
        return in_doubt(Result(f"It repeats an earlier call to {call.name}, so it was not run again."))
    return Result(f"This call to {call.name} is already done, so it was not run again. Its result was: {text}")


def _defaults_of(function: Any) -> Json:
    with contextlib.suppress(TypeError, ValueError):  # Some built-in functions have no signature.
        return {name: it.default for name, it in inspect.signature(function).parameters.items()}
    return {}


def _without_defaults(value: Any, schemas: list[Any], targets: Targets, inside: tuple[int, ...] = ()) -> Any:
    """Drops each member that equals its default, at any depth.

    `inside` has the ids of the defaults that `value` is a part of, since a default may hold its own parameter.
    """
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
