"""What a log's reader yields."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from ...model.message import CallPart, Message, Part, Reply
from ...model.plain import as_text
from ...model.values import Json
from ...wire.codecs import OPENAI
from ...wire.fields import arguments_as_text, as_id, flagged, result_text


class Thread(NamedTuple):
    """One conversation."""

    messages: list[Json]
    line: int
    lines: tuple[int, ...] = ()  # Of each message, where it has its own.
    tools: Any = None
    model: str = ""


class LoggedRequest(NamedTuple):
    """One request and its response, as a line of a request log holds them."""

    record: Json
    line: int


class Skipped(NamedTuple):
    cause: str
    line: int


Found = Thread | LoggedRequest | Skipped


def call(name: Any, arguments: Any, call_id: Any) -> CallPart:
    part = CallPart(as_text(name), {} if arguments is None else arguments, as_id(call_id))
    return part._replace(arguments=arguments_as_text(part))


def reply(content: Any, call_id: Any, name: Any = "", failed: bool = False) -> Reply:
    text = flagged(result_text(content), failed)
    return Reply(text, failed=failed, call=CallPart(as_text(name), None, as_id(call_id)))


def written(role: Any, parts: Iterable[Part | None]) -> list[Json]:
    """As Chat Completions messages: first the results, and then all else."""
    given = [part for part in parts if part is not None]
    replies = tuple(part for part in given if isinstance(part, Reply))
    rest = tuple(part for part in given if not isinstance(part, Reply))
    results = OPENAI.encode(Message("tool", replies)) if replies else []
    own = (
        OPENAI.encode(Message({"model": "assistant", "tool": "user"}.get(role := as_text(role), role), rest))
        if rest
        else []
    )
    return own + results if role in ("assistant", "model") else results + own
