"""Images and PDFs as the APIs spell them, and the user message that carries them where a reply holds only text."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Sequence
from typing import Any

from ..model import exact
from ..model.message import Attachment, Message, Part, Reply, Text
from ..model.plain import as_text
from ..model.values import Json

PDF = "application/pdf"
FILE_NAME = "document.pdf"  # Where an API wants a PDF to have one.
USUAL_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", PDF)
_LABEL = "[Attached to result {number} above, of {name}]"
IS_LABEL = re.compile(r"\[Attached to result (\d{1,6}) above, of .*\]")


def attachment(mime_type: Any, data: Any, native: Json | None) -> Attachment:
    """`data` is bytes, or base64 in either alphabet."""
    text = (
        base64.b64encode(data).decode()
        if isinstance(data, bytes)
        else as_text(data).replace("-", "+").replace("_", "/")
    )
    return Attachment(as_text(mime_type), text + "=" * (-len(text) % 4), native=native)


def from_url(url: Any, native: Json, mime_type: str = "image/*") -> Attachment:
    """An attachment from a URL or a data URL. With neither, it is a file that only its own API can find."""
    head, marker, data = as_text(url).partition(";base64,")
    if marker and head.startswith("data:"):
        return attachment(head[len("data:") :], data, native)
    return Attachment(mime_type, "", as_text(url), native)


def as_url(media: Attachment) -> str:
    return media.url or f"data:{media.mime_type};base64,{media.data}"


def text_and_media(content: Any, read: Callable[[Any], Part]) -> tuple[str, tuple[Attachment, ...]] | None:
    """Splits a result's blocks into text and files, or gives None if none is an image or a PDF."""
    parts = list(map(read, content)) if isinstance(content, list) else []
    media = tuple(part for part in parts if isinstance(part, Attachment))
    texts = (
        it.text if isinstance(it, Text) else exact.dumps(it.native) for it in parts if not isinstance(it, Attachment)
    )
    return ("\n".join(texts), media) if media else None


def with_media(text: str, reply: Reply) -> list[Part]:
    return [Text(text), *reply.media] if text.strip() else [*reply.media]


def carried(replies: Sequence[Reply]) -> tuple[Part, ...]:
    """The replies' media, with a label before each one's."""
    parts: list[Part] = []
    for number, reply in enumerate(replies, 1):
        if reply.media and not reply.native:
            parts += [Text(_LABEL.format(number=number, name=reply.call.name if reply.call else "")), *reply.media]
    return tuple(parts)


def carried_in(parts: Sequence[Part]) -> tuple[dict[int, list[Attachment]], list[Part]]:
    """The media that a user message carries for each result, by its place in its turn; and its other parts."""
    found: dict[int, list[Attachment]] = {}
    others: list[Part] = []
    own: list[Attachment] | None = None
    for part in parts:
        if isinstance(part, Text) and (label := IS_LABEL.fullmatch(part.text)):
            own = found.setdefault(int(label[1]) - 1, [])
        elif isinstance(part, Attachment) and own is not None:
            own.append(part)
        else:
            own = None
            others.append(part)
    return found, others


def without_carried(message: Message, place: int) -> Message:
    """The user message without the media that it carries for the result in that place, and their label."""
    parts, is_its = [], False
    for part in message.parts:
        if not isinstance(part, Attachment):
            label = IS_LABEL.fullmatch(part.text) if isinstance(part, Text) else None
            is_its = label is not None and int(label[1]) == place + 1
        parts += [] if is_its else [part]
    return message._replace(parts=tuple(parts))
