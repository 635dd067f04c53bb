"""Recorded streams. Each becomes one item, however many a file holds and whatever stands between them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ..wire.captures import Boundaries, is_chunk
from ..wire.framing import DONE, Framing, Unreadable
from .conversation import Conversation, UnknownForm, of_messages
from .files import Item
from .forms.table import is_any_message
from .lists import from_list
from .records import assemble, read_record

_FOREIGN = "this is no chunk of the stream around it"


@dataclass
class Capture:
    items: list[Item] = field(default_factory=list)
    boundaries: Boundaries = field(default_factory=Boundaries)

    @property
    def skipped(self) -> list[Item]:
        return [item for item in self.items if item.problem]

    def as_item(self) -> Item:
        first, *rest = self.items
        return first._replace(text=first.text + "".join(item.gap + item.text for item in rest), value=self)


def with_streams_joined(items: Iterable[Item], all_are_chunks: bool = False) -> Iterator[Item]:
    capture = Capture()
    for item in items:
        value, is_open = item.value, bool(capture.items)
        belongs = value is not DONE and (
            all_are_chunks or is_chunk(value) or (is_open and capture.boundaries.is_trailer(value))
        )
        if is_open and not (belongs or value is DONE or _is_record(value)):
            capture.items.append(item._replace(problem=item.problem or _FOREIGN))
            continue
        if is_open and (not belongs or capture.boundaries.starts_another(value)):
            yield capture.as_item()
            capture = Capture()
        if belongs:
            capture.boundaries.note(value)
            capture.items.append(item)
        elif value is not DONE:
            yield item
    if capture.items:
        yield capture.as_item()


def _is_record(value: Any) -> bool:
    try:
        return is_any_message(value) or read_record(value) is not None
    except UnknownForm:
        return True


def streams_in_sse(text: str) -> Iterator[Item]:
    framing = Framing()
    lines = enumerate([*text.encode().splitlines(keepends=True), b""], 1)
    events = (
        Item(number, "", it) for number, line in lines for it in (framing.feed(line) if line else framing.close())
    )
    return with_streams_joined(events, all_are_chunks=True)


def read_capture(capture: Capture, line: int) -> Conversation:
    items = [item for item in capture.items if item.problem != _FOREIGN]
    while items[-1].problem:  # Only a line that chunks follow is sure to have been one.
        items.pop()
    answer = assemble(Unreadable(item.text) if item.problem else item.value for item in items)
    if isinstance(answer, str):
        raise UnknownForm(f"the stream on line {line} holds no model output: {answer}")
    messages = from_list(answer.messages, {}, None).messages  # As they would be read once they are stored.
    return of_messages(messages, line, finish_reason=answer.finish_reason, failure=answer.error)
