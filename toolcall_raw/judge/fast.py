"""`FastValidator`: jsonschema-rs, set up so that it agrees with our own rules. It is used only if it is installed.

It has two jobs. It says yes to a value that fits, and for one that does not it finds the places at fault, so that
`keywords.py` need look at those alone. It never words an error, and its no is never final.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

from ..model.values import Json
from ..tools.schema import map_children

# The members that hold a fault, as a tree: {"items": {3: {"count": {}}}}
Places = dict[Any, "Places"]

OWN_KEYWORDS = ("pattern", "multipleOf")  # The two validators disagree on these, so it calls our checks.
# Only in draft 4 is 5.0 no integer. It must fail, so that coercion sees it and the function gets 5.
_NO_WHOLE_FLOAT = "urn:toolcall-raw:integer"
_IN_DRAFT_4 = {
    "$schema": "http://json-schema.org/draft-04/schema#",
    "type": ["integer", "null", "boolean", "string", "array", "object"],
}
# jsonschema-rs takes any exception in a check for a no, even a time-out or Ctrl-C. So it is kept, and raised later.
_interrupted = threading.local()


@functools.cache
def library() -> Any:
    try:
        import jsonschema_rs
    except ImportError:
        return None
    return jsonschema_rs


class FastValidator:
    """It raises for a schema that jsonschema-rs will not take. `checks` has our test for each of the `OWN_KEYWORDS`."""

    def __init__(self, schema: Json, checks: dict[str, Callable[[Any, Any], bool]]) -> None:
        keywords = {keyword: _as_keyword(check) for keyword, check in checks.items()}
        options = {"registry": _registry(), "keywords": keywords, "validate_formats": False, "offline": True}
        self._validator = library().Draft202012Validator(_with_true_integers(schema), **options)
        self.accepts = functools.partial(_guarded, self._validator.is_valid) if checks else self._validator.is_valid

    def places_in(self, value: Any) -> Places:
        places: Places = {}
        for error in _guarded(lambda it: list(self._validator.iter_errors(it)), value):
            branch = places
            for step in error.instance_path:
                branch = branch.setdefault(step, {})
        return places


@functools.cache
def _registry() -> Any:
    return library().Registry([(_NO_WHOLE_FLOAT, _IN_DRAFT_4)])


def _with_true_integers(schema: Json) -> Json:
    """A copy in which each integer refers to draft 4's. A schema with a `$dynamicRef` of its own never comes here."""
    copy, kinds = map_children(schema, _with_true_integers), str(schema.get("type"))
    return copy | {"$dynamicRef": _NO_WHOLE_FLOAT} if "integer" in kinds and "number" not in kinds else copy


def _as_keyword(check: Callable[[Any, Any], bool]) -> type:
    class Keyword:
        def __init__(self, schema: Json, rule: Any, path: object) -> None:
            self._rule = rule

        def validate(self, value: Any) -> None:
            try:
                if _interrupted.by or check(self._rule, value):
                    return
            except BaseException as error:
                _interrupted.by = error
            raise ValueError

    return Keyword


def _guarded(validate: Callable[[Any], Any], value: Any) -> Any:
    _interrupted.by = None
    outcome = validate(value)
    if _interrupted.by:
        raise _interrupted.by
    return outcome
