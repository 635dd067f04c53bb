"""From the finished text of one call object or Python call to calls."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ...model.errors import RepairError
from ...model.faults import Fault, fault_of
from ...model.message import CallPart
from ...model.names import resolve_name
from ...model.values import Json, Repair
from ...repair.document import decode, decode_object, preview, repair_of
from ...repair.literal import IfUnclosed, Syntax
from ..pieces import amended, call_of, refused, repaired
from ..shapes import CALL_KEYS, NAME_KEYS, NESTING_KEYS, OTHER_ARGUMENT_KEYS, USUAL_ARGUMENT_KEYS

_NAME_MEMBER = rf"""["'“]?(?:{"|".join(NAME_KEYS)})["'”]?\s*[:：]\s*["'“](?P<name>[^"'”\n]{{0,128}})"""
NAME_FIRST = (
    r"""\{\s*(?:"tool_call_id"\s*:\s*"\w*"\s*,\s*)?"""
    r"""["'](?:name|tool_name)["']\s*:\s*["'](?P<name>[^"'\n]{0,128})["']"""
)
_ANY_NAME = re.compile(r"(?<!\w)" + _NAME_MEMBER)
_ARGUMENTS_MEMBER = re.compile(r"""["'](?:arguments|parameters)["']\s*:\s*\{""")
_GIVES_ARGUMENTS = re.compile(r"""["']arguments["']\s*:""")
_SCHEMA = r"""["'](?:parameters|input_schema)["']\s*:\s*\{\s*(?:.type.\s*:\s*.(?:object|dict)|.properties|\})"""
_DESCRIBED = re.compile(r"""["']name["']\s*:\s*["'][^"'\n]*["']\s*,\s*["']description["']""")
_GIVES_PARAMETERS = re.compile(r"""["']parameters["']\s*:\s*\{\s*["'](?!type["'])\w+["']\s*:""")

_FLAT = Fault("ambiguous", 'its name must be under "name", and its parameters inside "arguments"')
_UNWRAPPED = Repair("unwrapped", "took the call out of an API's envelope")
_QUOTED = Fault("malformed", "a call and its name must not be in quotes")


@dataclass
class Envelopes:
    """Reads calls for one toolbox. `offered` has each tool's parameters, and is None where the tools are unknown."""

    offered: Mapping[str, Collection[str]] | None
    depth: int

    def is_offered(self, name: str) -> bool:
        return self.offered is not None and resolve_name(name.replace("\\_", "_"), self.offered) in self.offered

    def may_be_offered(self, name: str) -> bool:
        return bool(name) if self.offered is None else self.is_offered(name)

    def parameters_of(self, name: str) -> Collection[str]:
        return (self.offered or {}).get(resolve_name(name, self.offered), ())

    def read_object(self, raw: str, end_tag_follows: bool = False, keyed: bool = False) -> tuple[list[CallPart], bool]:
        """The calls, and whether the text has a call's shape even without a tag around it."""
        try:
            decoded = decode_object(raw, self.depth + 1, IfUnclosed.TAGGED if end_tag_follows else IfUnclosed.REFUSE)
            value = decoded.only()
        except RepairError as error:
            return self._unreadable(raw, fault_of(error))
        calls = _calls_within(value)
        repairs = decoded.repairs if calls[0] is value else (*decoded.repairs, _UNWRAPPED)
        read = [self._from_object(call, raw, repairs, keyed) for call in calls]
        return [call for call, _ in read], any(shaped for _, shaped in read)

    def _unreadable(self, raw: str, fault: Fault) -> tuple[list[CallPart], bool]:
        first = _ANY_NAME.search(raw)
        offered = next((match["name"] for match in _ANY_NAME.finditer(raw) if self.is_offered(match["name"])), None)
        cut_in_name = first is not None and first.end() == len(raw) and self._begins_a_name(first["name"])
        arguments = _ARGUMENTS_MEMBER.search(raw)
        shaped = offered or cut_in_name or (arguments and (first or arguments.start() < 8))
        return [refused(fault, raw, offered or (first["name"] if first else ""))], bool(shaped)

    def _begins_a_name(self, start: str) -> bool:
        return bool(start) and any(name.startswith(start.removeprefix("functions.")) for name in self.offered or ())

    def _from_object(self, value: Any, raw: str, repairs: tuple[Repair, ...], keyed: bool) -> tuple[CallPart, bool]:
        rest: Json = dict(value) if isinstance(value, dict) else {}
        if keyed and len(rest) == 1 and isinstance(only := next(iter(rest.values())), dict):
            rest = {"name": next(iter(rest)), "arguments": only}
        name_key = next((key for key in NAME_KEYS if isinstance(rest.get(key), str)), None)
        name = rest.pop(name_key) if name_key else ""
        key = _arguments_key(rest)
        call = call_of(name, rest.pop(key) if key else None, raw=raw, repairs=repairs, decoded=True)
        if not name:
            name = next((key for key in rest if len(rest) == 1 and self.is_offered(key)), "")
            return call._replace(name=name, fault=_FLAT if name else None), bool(name)
        call_id = next((rest[it] for it in ("id", "tool_call_id") if key and isinstance(rest.get(it), str)), "")
        usual = key in USUAL_ARGUMENT_KEYS and isinstance(call.arguments, dict if key == "parameters" else object)
        is_shaped = self.is_offered(name) or (usual and rest.keys() <= CALL_KEYS)
        return amended(call._replace(id=call_id), beside=rest), is_shaped

    def read_python(self, head: re.Match[str], raw: str) -> CallPart:
        """`raw` is the whole call, of which `head` is the start."""
        name = head["name"].replace("\\_", "_")
        call = amended(self.read_arguments(name, raw[head.end() - 1 :], Syntax.PYTHON), raw=raw)
        if name != head["name"]:
            call = repaired(call, repair_of("markdown_escape"))
        return call.refused(_QUOTED) if head["quote"] or head["closed"] else call

    def read_arguments(self, name: str, raw: str, syntax: Syntax) -> CallPart:
        try:
            decoded = decode(raw, self.depth, syntax)
            return call_of(name, decoded.only(), raw=raw, repairs=decoded.repairs, decoded=True)
        except RepairError as error:
            return refused(fault_of(error), raw, name)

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
    return call[key] if key and any(call.get(it) == name for it in NAME_KEYS) else None


def _arguments_key(value: Json) -> str | None:
    usual = (key for key in USUAL_ARGUMENT_KEYS if key in value)
    return next(usual, None) or next((key for key in OTHER_ARGUMENT_KEYS if isinstance(value.get(key), dict)), None)


def _calls_within(value: Any) -> list[Any]:
    """The call objects themselves, where the model imitates an API's message around them."""
    if isinstance(value, dict):
        for key in NESTING_KEYS:
            inner = value.get(key)
            if inner and isinstance(inner, (dict, list)) and value.keys() <= {key, "id", "type", "index"}:
                items = inner if isinstance(inner, list) else [inner]
                return [call for item in items for call in _calls_within(item)]
    return [value]
