"""Builds an object from values that are given one at a time, each with its JSON path."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any

from ..model.plain import pair_surrogates
from ..model.values import Json

_STEP = r"""\.(?P<name>[^.\[\]]+)|\[(?P<index>[0-9]{1,9})\]|\[(?P<quoted>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')\]"""
_MOST_STEPS = 256


def assign_all(pieces: Iterable[tuple[str, Any, bool]]) -> tuple[Json, bool]:
    """The object, and whether no string in it is left open. Raises ValueError if the pieces contradict each other.

    A piece is a path, a value (`...` for none), and whether more of that string is to come.
    """
    values: dict[tuple[str | int, ...], list[Any]] = {}
    still_open: set[tuple[str | int, ...]] = set()
    for path, value, goes_on in pieces:
        steps = _steps(path)
        if value is not ... and not (value == "" and steps in values):
            if steps in values and steps not in still_open:
                raise ValueError(path)
            values.setdefault(steps, []).append(value)
        (still_open.add if goes_on else still_open.discard)(steps)
    root: Json = {}
    for steps, parts in values.items():
        if len(parts) > 1 and not all(isinstance(part, str) for part in parts):
            raise ValueError(steps)
        _assign(root, steps, pair_surrogates("".join(parts)) if isinstance(parts[0], str) else parts[0])
    return root, not still_open


def _steps(path: str) -> tuple[str | int, ...]:
    steps: list[str | int] = []
    step, pos = re.compile(_STEP), 1
    while pos < len(path) and len(steps) < _MOST_STEPS and (match := step.match(path, pos)):
        quoted = match["quoted"] or ""
        if quoted.startswith("'"):
            quoted = '"' + re.sub(r'\\.|"', lambda it: {"\\'": "'", '"': '\\"'}.get(it[0], it[0]), quoted[1:-1]) + '"'
        steps.append(json.loads(quoted) if quoted else match["name"] or int(match["index"]))
        pos = match.end()
    if not path.startswith("$") or pos < len(path) or not steps:
        raise ValueError(path)
    return tuple(steps)


def _assign(holder: Any, steps: tuple[str | int, ...], value: Any) -> None:
    for step, following in zip(steps, (*steps[1:], None), strict=True):
        blank = value if following is None else [] if isinstance(following, int) else {}
        if isinstance(holder, dict) and isinstance(step, str):
            is_new = step not in holder
            holder.setdefault(step, blank)
        elif isinstance(holder, list) and isinstance(step, int) and step <= len(holder):  # A gap is a lost piece.
            is_new = step == len(holder)
            holder += [blank] * is_new
        else:
            raise ValueError(steps)
        if following is None and not is_new:
            raise ValueError(steps)
        holder = holder[step]
