"""A history as the steps that matter for pairing: the model's turns, single results, and all else."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ..model.message import Message, Part, Reply, Text
from ..wire.codec import Rules


@dataclass(eq=False)
class Entry:
    """An "update" is a further result of a call whose last one said that it was still running."""

    kind: Literal["model", "result", "update", "other"]
    index: int  # Of the message that it is in, or begins in.
    messages: list[Message]  # That one, or for the model all of its turn's.
    parts: tuple[Part, ...] = ()  # Its share of that message.
    reply: Reply = Reply("")  # noqa: RUF009

    @property
    def role(self) -> str:
        return self.messages[0].role

    @property
    def text(self) -> str:
        return self.reply.text or "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def id(self) -> str:
        return self.reply.id

    @property
    def name(self) -> str:
        return self.reply.name


def entries_of(messages: list[Message], rules: Rules) -> list[Entry]:
    entries: list[Entry] = []
    running: set[str] = set()
    for index, message in enumerate(messages):
        if message.role != "assistant":
            entries += _split(index, message, rules, running)
            continue
        if rules.neighbours_are_one_turn and entries and entries[-1].kind == "model":
            entries[-1].messages.append(message)
        else:
            entries.append(Entry("model", index, [message]))
        if running:
            running -= {call.id or call.name for call in message.calls}
    return entries


def _split(index: int, message: Message, rules: Rules, running: set[str]) -> Iterator[Entry]:
    if not message.parts:
        yield Entry("other", index, [message])
    for is_reply, run in itertools.groupby(message.parts, lambda part: isinstance(part, Reply)):
        if not is_reply:
            yield Entry("other", index, [message], tuple(run))
            continue
        for reply in run:
            assert isinstance(reply, Reply)
            key, has_its_role = reply.id or reply.name, message.role == "tool" or rules.results_in_one_message
            yield Entry(
                "update" if key in running else "result" if has_its_role else "other", index, [message], (reply,), reply
            )
            (running.add if reply.running else running.discard)(key)
