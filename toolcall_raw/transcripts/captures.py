"""Recorded streams. Each becomes one item, however many a file holds and whatever stands between them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .. import exact
from ..wire import formats
from ..wire.captures import Boundaries, is_chunk
from ..wire.framing import Framing, Unreadable
from .files import Item
from .records import Conversation, UnknownForm, assemble, is_any_message, is_message, of_messages, read_record

_DONE = re.compile(r"data: ?\[DONE\]")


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


def with_streams_joined(items: Iterable[Item]) -> Iterator[Item]:
    capture = Capture()
    for item in items:
        belongs = is_chunk(item.value) or (bool(capture.items) and capture.boundaries.is_trailer(item.value))
        if capture.items and not belongs and not _is_record(item.value):
            capture.items.append(item._replace(problem=item.problem or "this is no chunk of the stream around it"))
            continue
        if capture.items and (not belongs or capture.boundaries.starts_another(item.value)):
            yield capture.as_item()
            capture = Capture()
        if not belongs:
            yield item
            continue
        if not capture.items:
            capture.boundaries.starts_another(item.value)
        capture.items.append(item)
    if capture.items:
        yield capture.as_item()


def _is_record(value: Any) -> bool:
    try:
        return is_any_message(value) or read_record(value) is not None
    except UnknownForm:
        return True


def streams_in_sse(text: str) -> Iterator[Item]:
    framing, capture = Framing(), Capture()
    for number, line in enumerate([*text.encode().splitlines(keepends=True), b""], 1):
        for value in framing.feed(line) if line else framing.close():
            if isinstance(value, dict) and capture.boundaries.starts_another(value):
                yield capture.as_item()
                capture = Capture()
                capture.boundaries.starts_another(value)
            capture.items.append(Item(number, "", value))
        if capture.items and (not line or _DONE.match(line.decode())):
            yield capture.as_item()
            capture = Capture()


def read_capture(capture: Capture, line: int) -> Conversation:
    lines = (
        it.value.text if isinstance(it.value, Unreadable) else it.text or exact.dumps(it.value) for it in capture.items
    )
    response, failure = assemble(
        [f"data: {' '.join(text.splitlines())}\n\n".encode(errors="replace") for text in lines]
    )
    format = response and formats.find_format(response)
    messages = format.messages_in(response) if response and format else []
    if not response or not format or (messages and not any(map(is_message, messages))):
        raise UnknownForm(f"the stream on line {line} holds no model output: {failure or 'it is empty'}")
    return of_messages(messages, line, finish_reason=format.read(response).finish_reason or "aborted", failure=failure)
