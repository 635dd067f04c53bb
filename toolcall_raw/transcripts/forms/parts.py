"""Builds the messages that the readers of other forms give."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ...model.message import Attachment, CallPart, Message, Part, Reasoning, Reply, Text, marked
from ...model.plain import as_dict, as_list, as_text
from ...model.values import Json
from ...wire.codecs import OPENAI
from ...wire.fields import arguments_as_text, as_id, flagged, result_text
from ...wire.media import attachment, from_url

_REASONING = ("reasoning", "thinking")


def said(role: str, words: str) -> Json:
    return OPENAI.encode(Message(role, (Text(words),)))[0]


def parts_of(message: Any) -> list[Json]:
    return list(map(as_dict, as_list(as_dict(message).get("parts")) or as_list(as_dict(message).get("content"))))


def _id_of(given: Any) -> str:
    """Microsoft's Agent Framework writes a list, of the run's id and the call's."""
    return as_id(given[-1] if as_list(given) else given)


def call(name: Any, arguments: Any, call_id: Any, is_broken: bool = False) -> CallPart:
    """`is_broken`: the log says that the arguments were cut off or unreadable, however sound they look now."""
    part = CallPart(as_text(name), {} if arguments is None else arguments, _id_of(call_id))
    part = part._replace(arguments=marked(part, part.source)) if is_broken else part
    return part._replace(arguments=arguments_as_text(part))


def reply(content: Any, call_id: Any, name: Any = "", failed: bool = False) -> Reply:
    parts = contents(content)
    media = tuple(it for it in parts if isinstance(it, Attachment))
    text = "\n".join(it.text for it in parts if isinstance(it, Text)) if media else result_text(content)
    return Reply(flagged(text, failed), failed=failed, call=CallPart(as_text(name), None, _id_of(call_id)), media=media)


def contents(content: Any) -> list[Part]:
    """The text, reasoning and images in a string, or in a list of parts such as `{"type": "text", "text": "Hi"}`."""
    if isinstance(content, str):
        return [Text(content)] if content else []
    return [part for it in as_list(content) if (part := _content(as_dict(it)))]


def _content(part: Json) -> Part | None:
    kind = part.get("type")
    if kind == "text":
        return Text(as_text(part.get("text")))
    if kind in _REASONING and not part.get("redacted"):
        return Reasoning(as_text(part.get(as_text(kind)) or part.get("text")))
    if kind == "image" and part.get("data"):
        return attachment(part.get("mimeType"), part["data"], None)
    url = as_text(part.get("image") or as_dict(part.get("source")).get("path")) if kind == "image" else ""
    return from_url(url, {})._replace(native=None) if url else None


def written(role: Any, parts: Iterable[Part | None]) -> list[Json]:
    """Writes parts as Chat Completions messages. Results come after the model's parts, and before anyone else's."""
    given, role = [part for part in parts if part is not None], as_text(role)
    replies = tuple(part for part in given if isinstance(part, Reply))
    rest = Message(
        {"model": "assistant", "tool": "user"}.get(role, role), tuple(it for it in given if type(it) is not Reply)
    )
    results = OPENAI.encode(Message("tool", replies)) if replies else []
    thought = {"reasoning_content": rest.reasoning} if rest.reasoning else {}
    own = [it | thought for it in OPENAI.encode(rest)] if rest.parts else []
    return own + results if rest.role == "assistant" else results + own
