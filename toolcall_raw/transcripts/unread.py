"""The rule for formats that nobody has listed: whatever looks like a call is read, or else reported.

A log repeats its calls in many places, and results and prompts may quote some. So each thing that looks like a call is
compared with what was read, and only one that matches nothing is reported.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from ..model.exact import load
from ..model.message import CallPart, Message, Opaque, Part, Reasoning, Refusal, Reply, Text, is_marked
from ..model.plain import as_dict
from ..wire.openai import is_wholly_read
from ..wire.stored import read_history
from .conversation import SHORTEST_UNIQUE_ID, Conversation
from .sightings import Likeness, Sighting, as_compared, sightings_in


class Read:
    """What was read from one record; or, with `is_log`, from the whole file of a known log."""

    def __init__(self, conversations: Sequence[Conversation], is_log: bool = False, also: Sequence[Any] = ()) -> None:
        """`also`: stored messages that were converted with nothing left behind."""
        self._also = also
        self._conversations = [side for it in conversations for side in it.sides]
        self._is_log = is_log

    def why_unread(self, value: Any) -> str | None:
        """Names the first thing in the value that looks like a call and was not read."""
        for found in sightings_in(value, *self._passed_over):
            if found.likeness < Likeness.SURE and found.arguments is None and found.id in self._unanswered:
                return f"what stands at {found.where} looks like a call's result, but was not read"
            if found.likeness >= self._least and not self._is_copy(found) and found[2:] not in self._quoted:
                return f"what stands at {found.where} looks like a call, but was not read"
        return None

    @functools.cached_property
    def _passed_over(self) -> tuple[set[int], set[str]]:
        """The very objects and strings that were read. Most records hold nothing else, and cost no more than this."""
        objects, texts = set(map(id, self._also)), set[str]()
        for conversation in self._conversations:
            texts.update(conversation.texts)
            messages = conversation.lead_up + conversation.messages
            if conversation.is_plain or all(map(is_wholly_read, messages)):
                objects.update([id(conversation.messages)] if conversation.is_plain else (), map(id, messages))
                continue
            for part in (part for message in conversation.stored.messages for part in message.parts):
                if isinstance(part, (Text, Reasoning, Refusal)):
                    texts.add(part.text)
                elif part.native is not None and _is_understood(part):
                    objects.add(id(part.native))
        return objects, texts

    @functools.cached_property
    def _messages(self) -> list[Message]:
        """Each as its own API reads it."""
        stored = (read_history(it.lead_up + it.messages, mixed=True) for it in self._conversations)
        return [message for it in stored for message in it.messages]

    @functools.cached_property
    def _parts(self) -> list[Part]:
        return [part for message in self._messages for part in message.parts]

    @functools.cached_property
    def _calls(self) -> list[CallPart]:
        return [part for part in self._parts if isinstance(part, CallPart)]

    @functools.cached_property
    def _least(self) -> Likeness:
        """Beside calls that were read, a hint is one of their traces. A log also holds the files that were opened."""
        has_calls = self._calls or any(sightings_in(it.text) for it in self._messages if it.role == "assistant")
        if self._is_log or not self._conversations:
            return Likeness.SURE if has_calls else Likeness.NAME
        return Likeness.LIKELY if has_calls else Likeness.HINT

    @functools.cached_property
    def _unanswered(self) -> set[str]:
        earlier = {call.id for it in self._conversations for call in it.calls_before_last_turn if call.id}
        return earlier - {part.id for part in self._parts if isinstance(part, Reply)}

    @functools.cached_property
    def _ids(self) -> set[str]:
        return {part.id for part in self._parts if isinstance(part, (CallPart, Reply, Opaque)) and part.id}

    @functools.cached_property
    def _names(self) -> set[str]:
        return {call.name for call in self._calls if call.name}

    @functools.cached_property
    def _calls_by(self) -> dict[Hashable, set[tuple[str, bool]]]:
        """Each call's name, and whether it has an id: under its arguments, and under its id if that shows a copy."""
        found: dict[Hashable, set[tuple[str, bool]]] = collections.defaultdict(set)
        for call in (it for it in self._calls if it.name):
            found["arguments", as_compared(call.arguments or {})].add((call.name, bool(call.id)))
            # Short ids such as `call_1` are often used again.
            if call.id and (self._is_log or len(call.id) >= SHORTEST_UNIQUE_ID or is_marked(load(call.arguments))):
                found["id", call.id].add((call.name, True))
        return found

    def _is_copy(self, found: Sighting) -> bool:
        # A tracer may give its copy of a call another id. Anywhere else, another id is another call.
        has_other_id = bool(found.id) and found.id not in self._ids and not self._is_log
        if found.arguments is None:
            return found.id in self._ids or (found.name in self._names and not has_other_id)
        alike = (*self._calls_by.get(("arguments", found.arguments), ()), *self._calls_by.get(("id", found.id), ()))
        return any(_is_same_tool(name, found.name) and not (has_id and has_other_id) for name, has_id in alike)

    @functools.cached_property
    def _quoted(self) -> set[tuple[Any, ...]]:
        """What looks like a call within the texts, arguments and results that were read."""
        data = [*(text for it in self._conversations for text in (it.system, *it.texts)), *self._data()]
        nameless = (
            it
            for call in self._calls
            if not call.name
            for it in sightings_in({"tool_calls": call.native or call.arguments})
        )
        found = [*sightings_in(data), *(it for it in nameless if it.arguments is None)]
        return {it[2:] for it in found}

    def _data(self) -> Iterator[Any]:
        for part in self._parts:
            if isinstance(part, (Text, Reasoning, Refusal, Reply)):
                yield part.text
            if _is_understood(part):
                yield from (part.native, getattr(part, "arguments", None))


def _is_same_tool(first: str, second: str) -> bool:
    """An MCP server's prefix may stand in only one of the two names."""
    return first.endswith(second) or second.endswith(first)


def _is_understood(part: Part) -> bool:
    """A call that was read with no name may have one in a place that we do not know."""
    if isinstance(part, Reply):
        return "tool_calls" not in as_dict(part.native)
    return bool(part.name) if isinstance(part, CallPart) else isinstance(part, Opaque) and part.known
