"""From the finished text of one call object or Python call to attempts."""

from __future__ import annotations

import bisect
import re
from collections.abc import Collection, Mapping
from typing import Any

from ..model.errors import RepairError
from ..model.faults import Fault, fault_of
from ..model.names import resolve_name
from ..model.values import Json, Repair
from ..repair.document import decode, preview, repair_of
from ..repair.literal import Ending, Syntax
from .attempt import Attempt, refused

_NAME_KEYS = ("name", "tool_name", "function_name", "tool", "function", "func", "call", "action", "recipient_name")
_USUAL_ARGUMENT_KEYS = ("arguments", "parameters")
# These are also likely names of parameters, so they count only when they hold an object.
_OTHER_ARGUMENT_KEYS = ("args", "params", "input", "action_input", "tool_input")
_NESTING_KEYS = ("function", "function_call", "tool", "tool_call", "tool_calls")
CALL_KEYS = frozenset(
    (*_NAME_KEYS, *_USUAL_ARGUMENT_KEYS, *_OTHER_ARGUMENT_KEYS, *_NESTING_KEYS, "id", "tool_call_id", "type")
)

_NAME_MEMBER = rf"""["'“]?(?:{"|".join(_NAME_KEYS)})["'”]?\s*[:：]\s*["'“](?P<name>[^"'”\n]{{0,128}})"""
NAME_FIRST = re.compile(
    r"""\{\s*(?:"tool_call_id"\s*:\s*"\w*"\s*,\s*)?"""
    r"""["'](?:name|tool_name)["']\s*:\s*["'](?P<name>[^"'\n]{0,128})["']"""
)
_ANY_NAME = re.compile(r"(?<!\w)" + _NAME_MEMBER)
_ARGUMENTS_MEMBER = re.compile(r"""["'](?:arguments|parameters)["']\s*:\s*\{""")
_GIVES_ARGUMENTS = re.compile(r"""["']arguments["']\s*:""")
_SCHEMA = r"""["'](?:parameters|input_schema)["']\s*:\s*\{\s*(?:.type.\s*:\s*.(?:object|dict)|.properties|\})"""
_DESCRIBED = re.compile(r"""["']name["']\s*:\s*["'][^"'\n]*["']\s*,\s*["']description["']""")
_GIVES_PARAMETERS = re.compile(r"""["']parameters["']\s*:\s*\{\s*["'](?!type["'])\w+["']\s*:""")
PYTHON_HEAD = re.compile(r"""(?P<quote>["'`]?)(?P<name>[^\W\d][\w.\\-]{0,127})(?P<closed>["']?)\(""")

_FLAT = Fault("ambiguous", 'its name must be under "name", and its parameters inside "arguments"')
_QUOTED = Fault("malformed", "a call and its name must not be in quotes")


class Envelopes:
    """Reads calls for one toolbox. `offered` has each tool's parameters, and is None where the tools are unknown."""

    def __init__(self, offered: Mapping[str, Collection[str]] | None, depth: int) -> None:
        self.offered = offered
        self.depth = depth
        self._names = sorted((*offered, "functions.", "default_api.")) if offered else []

    def is_offered(self, name: str) -> bool:
        return self.offered is not None and resolve_name(name.replace("\\_", "_"), self.offered) in self.offered

    def parameters_of(self, name: str) -> Collection[str]:
        return (self.offered or {}).get(resolve_name(name, self.offered), ())

    def begins_offered(self, start: str) -> bool:
        start = start.replace("\\", "").removeprefix("functions.").removeprefix("default_api.")
        place = bisect.bisect_left(self._names, start)
        return place < len(self._names) and self._names[place].startswith(start)

    def read_object(self, raw: str, end_tag_follows: bool = False, keyed: bool = False) -> tuple[list[Attempt], bool]:
        """The attempts, and whether the text has a call's shape even without a tag around it."""
        try:
            decoded = decode(raw, self.depth + 1, ending=Ending.TAGGED if end_tag_follows else Ending.REFUSE)
            value = decoded.only()
        except RepairError as error:
            return self._unreadable(raw, fault_of(error))
        read = [self._from_object(call, raw, decoded.repairs, keyed) for call in _calls_within(value)]
        return [attempt for attempt, _ in read], any(shaped for _, shaped in read)

    def _unreadable(self, raw: str, fault: Fault) -> tuple[list[Attempt], bool]:
        first = _ANY_NAME.search(raw)
        offered = next((match["name"] for match in _ANY_NAME.finditer(raw) if self.is_offered(match["name"])), None)
        cut_in_name = first is not None and first.end() == len(raw) and self.begins_offered(first["name"] or "\0")
        arguments = _ARGUMENTS_MEMBER.search(raw)
        shaped = offered or cut_in_name or (arguments and (first or arguments.start() < 8))
        return [refused(fault, raw, offered or (first["name"] if first else ""))], bool(shaped)

    def _from_object(self, value: Any, raw: str, repairs: tuple[Repair, ...], keyed: bool) -> tuple[Attempt, bool]:
        rest: Json = dict(value) if isinstance(value, dict) else {}
        if keyed and len(rest) == 1 and isinstance(only := next(iter(rest.values())), dict):
            rest = {"name": next(iter(rest)), "arguments": only}
        name_key = next((key for key in _NAME_KEYS if isinstance(rest.get(key), str)), None)
        name = rest.pop(name_key) if name_key else ""
        key = _arguments_key(rest)
        attempt = Attempt(name, rest.pop(key) if key else None)
        attempt.raw, attempt.repairs, attempt.decoded, attempt.beside = raw, repairs, True, rest
        if not name:
            attempt.name = next((key for key in rest if len(rest) == 1 and self.is_offered(key)), "")
            attempt.beside = None
            return attempt.refuse(_FLAT) if attempt.name else attempt, bool(attempt.name)
        if key:
            attempt.id = next((rest[k] for k in ("id", "tool_call_id") if isinstance(rest.get(k), str)), "")
        usual = key in _USUAL_ARGUMENT_KEYS and isinstance(attempt.arguments, dict if key == "parameters" else object)
        return attempt, self.is_offered(name) or (usual and rest.keys() <= CALL_KEYS)

    def read_python(self, head: re.Match[str], raw: str) -> Attempt:
        """`raw` is the whole call, of which `head` is the start."""
        name = head["name"].replace("\\_", "_")
        attempt = self.read_arguments(name, raw[head.end() - 1 :], Syntax.PYTHON)
        attempt.raw = raw
        if name != head["name"]:
            attempt.repairs = tuple(dict.fromkeys((*attempt.repairs, repair_of("markdown_escape"))))
        return attempt.refuse(_QUOTED) if head["quote"] or head["closed"] else attempt

    def read_arguments(self, name: str, raw: str, syntax: Syntax) -> Attempt:
        try:
            decoded = decode(raw, self.depth, syntax)
            attempt = Attempt(name, decoded.only())
        except RepairError as error:
            return refused(fault_of(error), raw, name)
        attempt.raw, attempt.repairs, attempt.decoded = raw, decoded.repairs, True
        return attempt

    def preview_object(self, raw: str) -> Any:
        value = preview(raw, self.depth + 1)
        key = _arguments_key(value) if isinstance(value, dict) else None
        is_keyed = isinstance(value, dict) and len(value) == 1 and self.is_offered(next(iter(value)))
        return value[key] if key else next(iter(value.values())) if is_keyed else {}


def is_definition(raw: str) -> bool:
    """Whether this is a tool's definition, whole or cut off, as a model copies it from its prompt."""
    start = raw[:4000]
    described = _DESCRIBED.search(start)
    if not described or _GIVES_ARGUMENTS.search(start):
        return False
    return bool(re.search(_SCHEMA, start)) or not _GIVES_PARAMETERS.search(start)


def arguments_in(call: Any, name: str) -> Any:
    """The arguments of a call object that holds them, that name, and nothing else; or None."""
    key = _arguments_key(call) if isinstance(call, dict) and len(call) == 2 else None
    return call[key] if key and any(call.get(it) == name for it in _NAME_KEYS) else None


def _arguments_key(value: Json) -> str | None:
    usual = (key for key in _USUAL_ARGUMENT_KEYS if key in value)
    return next(usual, None) or next((key for key in _OTHER_ARGUMENT_KEYS if isinstance(value.get(key), dict)), None)


def _calls_within(value: Any) -> list[Any]:
    """The call objects themselves, where the model imitates an API's message around them."""
    if isinstance(value, dict):
        for key in _NESTING_KEYS:
            inner = value.get(key)
            if inner and isinstance(inner, (dict, list)) and value.keys() <= {key, "id", "type", "index"}:
                return [
                    call for item in (inner if isinstance(inner, list) else [inner]) for call in _calls_within(item)
                ]
    return [value]
