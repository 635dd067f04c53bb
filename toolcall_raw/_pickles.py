"""Opens the pickles of 0.1.0, which name modules that have since moved, and classes that were never public.

Later pickles name only `toolcall_raw.Name`, and need nothing here. pickle finds a module in `sys.modules` before it
looks for a file, so each old module gets a stand-in there, which hands out today's class for each old name.
"""

from __future__ import annotations

import collections
import sys
import types
from typing import Any

_OLD_MODULES: tuple[str, ...] = ("values", "errors", "events", "toolbox", "turn", "attempt", "wire.base")
_OLD_MODULES += ("history.findings", "judge.standalone")
_CALLS_AT = {"anthropic": "content", "gemini": "parts"}


class _Attempt:
    """The old record of a call's source. The class attributes are the defaults for fields that a pickle may lack."""

    custom = False
    readable = dialect = None
    slot: int | None


class _Reading:
    rewritten = False
    offered = frozenset[str]()


class _Turn:
    """Takes the state of an old `Turn`, and turns itself into today's.

    The old one held the vendor's message, and for each verdict the place of its call in that message.
    """

    def __setstate__(self, state: dict[str, Any]) -> None:
        from .judge.rules import accepted
        from .model.message import CallPart, CheckedCall, Ending, Kind, Message
        from .model.values import Call
        from .turns.parser import ParsedOutput, ToolFacts
        from .turns.turn import Turn
        from .wire.decoder import decode_output

        api, old = state["api"], state["_reading"]
        given = {"output": old.message} if api == "responses" else old.message
        message = decode_output(given, api=api) if old.message else Message("assistant", (), api)
        places = {id(call.native): place for place, call in enumerate(message.calls)}
        checked = []
        for verdict, source in zip(state["attempts"], state["_sources"], strict=True):
            place = places.get(id(_native_call(api, old.message, source.slot)), len(message.calls))
            kind = Kind.CUSTOM if source.custom else Kind.FUNCTION
            made_up = CallPart(source.name, None, source.id, kind=kind)
            part = message.calls[place] if place < len(message.calls) else made_up
            if isinstance(verdict, Call):
                checked.append(accepted(verdict, part, place))
            else:
                echo_arguments = None if source.custom else source.readable or {}
                checked.append(CheckedCall(verdict, part, place, None, echo_arguments))
        ending = Ending(reason=state["finish_reason"], error=state["error"])
        message = message._replace(ending=ending, usage=state["usage"])
        said = state["content"], state["reasoning"], state["refusal"]
        offered = dict.fromkeys(old.offered, ToolFacts())
        self.__class__ = Turn  # type: ignore[assignment]
        Turn.__init__(self, ParsedOutput(message, checked, *said, old.rewritten, offered))  # type: ignore[arg-type]


def _native_call(api: str, message: Any, slot: int | None) -> Any:
    """The call that an old `slot` points to: None was a call in the text, and -1 the legacy `function_call`."""
    if slot is None or slot < 0:
        return object() if slot is None else message["function_call"]
    calls = message if api == "responses" else message[_CALLS_AT.get(api, "tool_calls")]
    return calls[slot] if isinstance(calls, list) else calls


def _restore(tools: Any, dialects: Any, limits: Any) -> Any:
    return sys.modules[__package__].Toolbox(tools, dialects=dialects, limits=limits)


def _old_name(name: str) -> Any:
    if name == "Fault":
        return collections.namedtuple("Fault", "reason message position")
    private = {"Attempt": _Attempt, "Reading": _Reading, "Turn": _Turn, "_restore": _restore}
    if name in private or name in sys.modules[__package__].__all__:
        return private.get(name) or getattr(sys.modules[__package__], name)
    raise AttributeError(name)


def install() -> None:
    for old in _OLD_MODULES:
        module = sys.modules[f"{__package__}.{old}"] = types.ModuleType(f"{__package__}.{old}")
        vars(module)["__getattr__"] = _old_name
