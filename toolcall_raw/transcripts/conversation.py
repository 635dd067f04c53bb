"""`Conversation`: one conversation as it was read from a file, whatever the format.

It has the messages in an API's form, what the record said beside them, and a function that puts mended messages back.
The values at the end are what the reader of a log yields, from which `reader.py` makes conversations.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ..model.jsondata import as_text
from ..model.message import CallPart
from ..model.values import Json
from ..turns.pairing import History, RecordedResponse
from ..turns.toolbox import Toolbox, parser_of
from ..wire.stored import StoredMessages, read_history

SHORTEST_UNIQUE_ID = 16


class UnknownForm(Exception):
    """The record holds calls, but in a form that is not read."""


class BadMessage(UnknownForm):
    """The record holds a list of messages, but one of those cannot be read."""


@dataclass
class Conversation:
    messages: list[Json]
    rewrite: Callable[[list[Json], list[Json]], Any]  # The record, given the messages before and from `split`.
    tools: Any = None
    line: int = 1
    lines: Sequence[int] = ()  # Each message's own line, where it has one.
    origins: Sequence[int] = ()  # Where it was converted, the place of the stored message that each one comes from.
    converted: bool = False  # Its stored form is not the one that `rewrite` gives.
    as_read: Any = None  # The record after a conversion that left nothing behind.
    texts: Sequence[str] = ()  # Strings of the record that were read, beside those in the messages.
    is_plain: bool = False  # It is one list, of messages that are known to be `is_wholly_read`.
    positional: bool = False
    ends_in_text: bool = False  # Its last message was stored as a string, so a call can only be in that text.
    finish_reason: str | None = None
    failure: str | None = None
    split: int | None = None  # Where the second list begins, if the record keeps the messages in two.
    is_log: bool = False  # Those two are a request and its response.
    is_try: bool = False  # It is a response that was discarded, in a conversation that another record holds.
    system: str = ""  # A prompt that stands outside the messages.
    model: str = ""
    models: dict[int, str] = field(default_factory=dict)  # By a message's place, where that names its own.
    run: Json = field(default_factory=dict)  # What `run(record=…)` says of the round.
    originals: dict[int, RecordedResponse] = field(
        default_factory=dict
    )  # Of the earlier rounds, by where their echoes are.
    other_keys: Json = field(default_factory=dict)  # Of a record that is no log.
    lead_up: list[Json] = field(default_factory=list)  # Earlier messages, which are audited with another conversation.
    rejected: Conversation | None = None  # In a preference pair, what stands against the messages from `split` on.

    @property
    def asked(self) -> int | None:
        """In a log, how many of the messages are the request's."""
        return self.split if self.is_log else None

    @property
    def sides(self) -> tuple[Conversation, ...]:
        return (self, self.rejected) if self.rejected else (self,)

    @property
    def said(self) -> Iterator[Json]:
        """All of its messages, on both sides."""
        return (message for side in self.sides for message in side.lead_up + side.messages)

    @functools.cached_property
    def stored(self) -> StoredMessages:
        return read_history(self.messages)

    @functools.cached_property
    def call_ids(self) -> set[str]:
        return {call.id for message in self.stored.messages for call in message.calls}

    @property
    def calls_before_last_turn(self) -> list[CallPart]:
        earlier = itertools.dropwhile(lambda it: it.role == "assistant", reversed(self.stored.messages))
        return [call for message in earlier for call in message.calls]

    @property
    def sent(self) -> int | None:
        """How many of the messages were meant for an API, or None for all. A run never sends an output as it came."""
        return self.asked if self.run or self.is_try else None

    def history(self, box: Toolbox | None) -> History:
        """Its messages, read and paired, as the run that recorded them read them."""
        response = self.original._replace(request=self.lead_up + self.messages[: self.asked]) if self.run else None
        parser = parser_of(box)
        history = History(self.stored, parser, self.positional, self.finish_reason, self.asked, response=response)
        if self.originals:
            history.restore(self.originals)
        return history

    @property
    def original(self) -> RecordedResponse:
        """A log's response, with the settings under which its run read it."""
        how = bool(self.run.get("in_reasoning")), as_text(self.run.get("until"))
        return RecordedResponse(self.messages[self.asked :], self.finish_reason, *how, [] if self.run else None)

    def as_answered_by(self, answer: list[Json], is_try: bool) -> Conversation:
        """This logged request with only `answer` to be audited, since a later request holds the rest."""
        lead_up = self.lead_up + self.messages[: self.asked]
        return replace(self, messages=answer, lead_up=lead_up, split=0, originals={}, models={}, is_try=is_try)

    def line_of(self, index: int | None) -> int:
        return self.lines[index] if index is not None and 0 <= index < len(self.lines) else self.line

    def model_at(self, index: int | None) -> str:
        return self.models.get(-1 if index is None else index) or self.model


def of_messages(messages: list[Json], line: int, **more: Any) -> Conversation:
    """Makes a conversation whose stored form is no list of messages, such as a stream. `fix` writes it as one."""
    failure = {"error": more["failure"]} if more.get("failure") else {}
    return Conversation(messages, lambda mended, _: {"messages": mended, **failure}, line=line, converted=True, **more)


def goes_on_from(later: list[Json], earlier: list[Json], length: int) -> bool:
    """Whether a request begins with the first `length` messages of an earlier one. The last of those tells soonest."""
    return length > 0 and later[length - 1] == earlier[length - 1] and later[:length] == earlier[:length]


# What a log's reader yields.


class LoggedMessage(NamedTuple):
    message: Json
    line: int
    model: str = ""


class Thread(NamedTuple):
    """One conversation."""

    placed: Sequence[LoggedMessage]
    tools: Any = None


class PlainRecord(NamedTuple):
    """A record in a form that needs no log reader, such as a request with its response."""

    record: Any
    line: int


class Skipped(NamedTuple):
    cause: str
    line: int


LogItem = Thread | PlainRecord | Skipped
