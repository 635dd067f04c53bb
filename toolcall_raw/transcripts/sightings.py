"""Finds whatever looks like a call in a JSON value, whatever its format. `unread.py` asks which of them were read."""

from __future__ import annotations

import contextlib
import enum
import functools
import re
from collections.abc import Container, Hashable
from typing import Any, NamedTuple

from ..history.check import ANY_TOOLS
from ..judge.standalone import repair_json
from ..model.errors import RepairError
from ..model.exact import load
from ..model.message import UNREADABLE
from ..model.plain import as_dict, as_text, fingerprint, sendable, shorten
from ..model.values import Call, Json

_CALL = r"(?:tool|function|func|fn)[-_. ]?(?:calls?|uses?|invocations?|requests?)"
_NO_CALL = (
    r"\A(?:tools|functions|toolconfig|properties)\Z|(?:definitions|declarations|schema)\Z",
    r"\A(?:usage|metrics)\Z|\A(?:parallel|max)",
    rf"\A(?:{_CALL}|tool|function)(?:results?|responses?|outputs?)\Z",
    r"\A(?:reward|expected|groundtruth|golden)|\A(?:evaluationcriteria|initialstate)\Z",  # A benchmark's own calls.
    r"\Arecordedstream\Z",  # `fix` keeps it beside the response that it has mended.
)
# What a key says of its value. A key is matched in lower case and without punctuation, and the first row wins.
_ROLES = {
    "no call": "|".join(_NO_CALL),
    "id": rf"\A(?!parent).*{_CALL}id\Z|\A(?:source)?callid\Z",
    "calls": rf"{_CALL}\Z",
    "tool": r"(?:tool|function|func|fn|toolcall|recipient|api)name\Z|\A(?:tool|function|func|fn)\Z",
    "name": r"\A(?:name|action)\Z",
    "arguments": r"(?:(?:\A|tool|call|function|action|raw)(?:arguments|args)|(?:tool|action)input)(?:json)?\Z",
    "input": r"(?:\A|tool|call|function)(?:inputs?|parameters|params|kwargs)\Z",
    "type": r"\A(?:event|role)\Z|(?:\A|part|item|content|block|event|span|message|step|action)(?:type|kind)\Z",
    "prompt": r"instructions?|template|prompt|description|system",
}
_CALL_TYPE = re.compile(rf"(?i){_CALL}\Z|\Atool-\w")
_TOOL_TYPE = re.compile(r"(?i)tool|function|call|action|invo[kc]")
_SERVERS_TYPE = re.compile(r"(?i)builtin|server")
_NUMBERED_CALL = re.compile(rf"(?i)({_CALL}\.\d+)\.")
_JSON_START = re.compile(r"\s*[\[{]")
_CALL_IN_JSON = re.compile(rf"""(?i){_CALL}["']\s*:\s*(?:\[\s*)?\{{|["']type["']\s*:\s*["']{_CALL}["']""")
_MARKUP = re.compile(r"(?i)<[^<>\s]{0,24}(?:tool|func|invoke)|\[TOOL_|Action Input:|tool_code|to=functions\.")

Place = tuple[str | int, ...]


class Likeness(enum.IntEnum):
    NAME = enum.auto()  # Only a tool's name.
    HINT = enum.auto()  # Only a call's id, or a call's type with nothing in it.
    LIKELY = enum.auto()  # Markup or broken JSON in a text, or a step of a tool's kind with a name and an input.
    SURE = enum.auto()


class Sighting(NamedTuple):
    place: Place
    likeness: Likeness
    name: str = ""
    arguments: Hashable = None
    id: str = ""

    @property
    def where(self) -> str:
        """The place in words, such as `messages[1].toolUses[0]`."""
        steps = (f".{it}" if isinstance(it, str) else f"[{it}]" for it in self.place)
        return shorten("".join(steps).lstrip("."), 200) or "its top"


def as_compared(arguments: Any) -> Hashable:
    """Equal for the same arguments: as an object or as JSON text, and mended or not. None if they are blank."""
    value = load(arguments)
    value = load(value[UNREADABLE]) if as_dict(value).keys() == {UNREADABLE} else value
    if isinstance(value, str):
        with contextlib.suppress(RepairError):
            value = repair_json(value).value
    return None if value in (None, "") else fingerprint(sendable(value))


def sightings_in(value: Any, read: Container[int] = (), texts: Container[str] = ()) -> list[Sighting]:
    """The objects whose `id()` is in `read`, and the strings in `texts`, are passed over."""
    search = _Search(read, texts)
    search.visit(value, (), False)
    return search.found


@functools.lru_cache(maxsize=4096)
def _role_of(key: Any) -> str:
    plain = re.sub(r"[\W_]", "", as_text(key)[-100:].lower())
    return next((role for role, pattern in _ROLES.items() if re.search(pattern, plain)), "")


class _Search:
    def __init__(self, read: Container[int], texts: Container[str]) -> None:
        self.found: list[Sighting] = []
        self._read = read
        self._texts = texts

    def visit(self, value: Any, place: Place, is_listed: bool, call_id: str = "") -> None:
        """`is_listed`: it stands under a key such as `tool_calls`. `call_id` is that of the object around it."""
        if id(value) in self._read:
            return
        if isinstance(value, str):
            if value not in self._texts:
                self._visit_text(value, place, is_listed)
        elif isinstance(value, dict):
            self._visit_object(value, place, is_listed, call_id)
        elif isinstance(value, list) and value:
            if all(isinstance(it, dict) and it.keys() == {"key", "value"} for it in value):  # OTLP's form of a map.
                self._visit_object({as_text(it["key"]): _unwrapped(it["value"]) for it in value}, place, False, "")
                return
            for index, item in enumerate(value):
                if id(item) not in self._read:
                    self.visit(item, (*place, index), is_listed)

    def _visit_text(self, text: str, place: Place, is_listed: bool) -> None:
        if _JSON_START.match(text) and isinstance(value := load(text), (dict, list)):
            self.visit(value, place, is_listed)
        elif is_listed and text.strip() not in ("", "auto", "none", "null", "required"):
            is_word = re.fullmatch(r"[\w.:-]+", text)
            self.found.append(Sighting(place, Likeness.HINT if is_word else Likeness.LIKELY, text))
        elif len(text) < 12 or (place and _role_of(place[-1]) == "prompt"):
            return
        elif _MARKUP.search(text) and (attempts := (turn := ANY_TOOLS.parse(text)).attempts or turn.shown):
            for it in attempts:
                arguments = as_compared(it.args) if isinstance(it, Call) else None
                self.found.append(
                    Sighting(place, Likeness.LIKELY if turn.attempts else Likeness.HINT, it.name, arguments)
                )
        elif _CALL_IN_JSON.search(text):
            self.found.append(Sighting(place, Likeness.LIKELY, text))

    def _visit_object(self, given: Json, place: Place, is_listed: bool, call_id: str) -> None:
        seen, before = _Object(given, is_listed), len(self.found)
        if seen.is_servers:
            return
        if likeness := seen.as_call():
            self.found.append(Sighting(place, likeness, seen.name, as_compared(seen.arguments), seen.id or call_id))
        for key, role, item in seen.members:
            if role != "no call" and not (likeness and item is seen.arguments):
                is_call = role == "calls" or (seen.is_declared and role == "tool" and isinstance(item, dict))
                self.visit(item, (*place, key), is_call, seen.id)
        # What holds a call, or one that was read, is only its wrapper.
        is_wrapper = len(self.found) > before or any(id(item) in self._read for _, _, item in seen.members)
        if not is_wrapper and (likeness := seen.as_trace()):
            self.found.append(Sighting(place, likeness, seen.name, None, seen.id or call_id))


class _Object:
    """One JSON object, by the roles of its keys."""

    def __init__(self, given: Json, is_listed: bool) -> None:
        self._given = given
        self.members = [
            (key, _role_of(key), it) for key, it in _grouped(given).items() if isinstance(it, (str, dict, list))
        ]
        self._fields = fields = {role: it for _, role, it in reversed(self.members) if not isinstance(it, list)}
        self._kinds = [it[:100] for _, role, it in self.members if role == "type" and isinstance(it, str)]
        self.is_declared = is_listed or any(map(_CALL_TYPE.search, self._kinds))  # A key or a type calls it a call.
        self.id = as_text(fields.get("id")) or (_id_in(given) if self.is_declared else "")
        self.name = as_text(fields.get("tool")) or as_text(fields.get("name")) or _name_in(self._kinds)
        unnamed = as_dict(fields.get("")) or None if self.is_declared and not self.id else None
        self.arguments = fields.get("arguments", fields.get("input", unnamed))

    @property
    def is_servers(self) -> bool:
        """Whether it is a call that the server ran, and so none of the app's."""
        given = self._given
        return (
            bool(given.get("providerExecuted"))
            or ("tool_type" in given and "result" in given)
            or any(map(_SERVERS_TYPE.match, self._kinds))
        )

    def as_call(self) -> Likeness | None:
        """None unless it has a name and arguments. A definition has a schema in their place."""
        if not self.name or self.arguments is None:
            return None
        if self.is_declared or self.id:
            return Likeness.SURE
        if "properties" in as_dict(load(self.arguments)):
            return None
        if as_text(self._fields.get("tool")) or ("arguments" in self._fields and "description" not in self._given):
            return Likeness.SURE
        return Likeness.LIKELY if any(map(_TOOL_TYPE.search, self._kinds)) and "params" not in self._given else None

    def as_trace(self) -> Likeness | None:
        """How much it looks like a call, or its result, though it shows no arguments."""
        if self.is_declared:
            is_piece = "index" in self._given or len(self.members) <= len(self._kinds)
            return Likeness.HINT if is_piece else Likeness.SURE
        has_tool = as_text(self._fields.get("tool"))
        if self.id:
            return Likeness.LIKELY if has_tool else Likeness.HINT
        return Likeness.NAME if has_tool else None


def _id_in(call: Json) -> str:
    ids = (it for key, it in call.items() if as_text(key).endswith(("_id", "Id", "ID")))
    return as_text(call.get("id") or next(ids, ""))


def _name_in(kinds: list[str]) -> str:
    """Vercel's parts have types such as `tool-get_weather`."""
    return next(
        (it[5:] for it in kinds if it.startswith("tool-") and not re.match(r"tool-(call|result|invocation)\Z", it)), ""
    )


def _unwrapped(value: Any) -> Any:
    return next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else value


def _grouped(given: Json) -> Json:
    """A span spreads a call over keys such as `message.tool_calls.0.function.name`. Those become one object."""
    if not any("." in key for key in given if isinstance(key, str)):
        return given
    grouped: Json = {}
    for key, value in given.items():
        if numbered := _NUMBERED_CALL.search(as_text(key)):
            call = grouped.setdefault(key[: numbered.end(1)], {"type": "tool_call"})
            as_dict(call)[key.rpartition(".")[2]] = value
        else:
            grouped[key] = value
    return grouped
