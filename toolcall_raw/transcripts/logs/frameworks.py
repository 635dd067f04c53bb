"""Stored messages of pydantic-ai and of Vercel's AI SDK, and those of OpenTelemetry's GenAI conventions."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ...model.message import Part, Text
from ...model.plain import as_dict, as_list, as_text
from ...model.values import Json
from ...wire.fields import text_of
from ..files import Item
from .found import Found, Skipped, Thread, call, reply, written


def _messages_in(value: Any) -> list[Any]:
    return as_list(value) or as_list(as_dict(value).get("messages"))


def _parts(message: Any) -> list[Json]:
    return list(map(as_dict, as_list(as_dict(message).get("parts")) or as_list(as_dict(message).get("content"))))


def holds(is_own: Callable[[Json], bool]) -> Callable[[Any], bool]:
    """Whether a message, a list of them or a record has such a part."""
    return lambda value: any(is_own(part) for message in _messages_in(value) or [value] for part in _parts(message))


def reader(convert: Callable[[Json], list[Json]]) -> Callable[[Sequence[Item]], Iterator[Found]]:
    """The items are the messages of one conversation, or each is a conversation."""

    def read(items: Sequence[Item]) -> Iterator[Found]:
        for are_records, run in itertools.groupby(items, lambda it: bool(_messages_in(it.value))):
            for group in ([it] for it in run) if are_records else [list(run)]:
                given = [(item.line, as_dict(it)) for item in group for it in _messages_in(item.value) or [item.value]]
                placed = [(line, message) for line, it in given for message in convert(it)]
                model, tools = (
                    max(as_text(it.get("model_name")) for _, it in given),
                    as_dict(group[0].value).get("tools"),
                )
                lines = tuple(line for line, _ in placed)
                yield (
                    Thread([it for _, it in placed], group[0].line, lines, tools, model)
                    if placed
                    else Skipped("the record holds no conversation", group[0].line)
                )

    return read


def from_pydantic_ai(message: Json) -> list[Json]:
    if message.get("kind") == "response":
        return written("assistant", map(_pydantic_ai_part, _parts(message)))
    prompts = [it for it in _parts(message) if it.get("part_kind") == "system-prompt"]
    others = [it for it in _parts(message) if it.get("part_kind") != "system-prompt"]
    return written("system", map(_pydantic_ai_part, prompts)) + written("user", map(_pydantic_ai_part, others))


def _pydantic_ai_part(part: Json) -> Part | None:
    kind, name, call_id = part.get("part_kind"), part.get("tool_name"), part.get("tool_call_id")
    if kind == "tool-call":
        return call(name, part.get("args"), call_id)
    if name and kind in ("tool-return", "retry-prompt"):
        return reply(
            part.get("content"), call_id, name, kind == "retry-prompt" or part.get("outcome") not in (None, "success")
        )
    return (
        Text(text_of(part.get("content"))) if kind in ("text", "user-prompt", "system-prompt", "retry-prompt") else None
    )


def is_vercel(part: Json) -> bool:
    return "toolCallId" in part or part.get("type") in ("step-start", "tool-invocation")


def from_vercel(message: Json) -> list[Json]:
    """A UI message holds all the steps of a turn, and each call with its result."""
    if not (parts := _parts(message)):
        return written(message.get("role"), [Text(text) if (text := as_text(message.get("content"))) else None])
    steps = (step for starts, step in itertools.groupby(parts, lambda it: it.get("type") == "step-start") if not starts)
    return [
        it for step in steps for it in written(message.get("role"), [p for part in step for p in _vercel_parts(part)])
    ]


def _vercel_parts(given: Json) -> Iterator[Part]:
    part, kind = as_dict(given.get("toolInvocation")) or given, as_text(given.get("type"))
    name, call_id = part.get("toolName") or kind.removeprefix("tool-"), part.get("toolCallId")
    if kind == "text":
        yield Text(as_text(part.get("text")))
    elif kind == "tool-result":
        output = as_dict(part.get("output"))
        yield reply(
            output.get("value", part.get("result")), call_id, name, as_text(output.get("type")).startswith("error")
        )
    elif call_id and not part.get("providerExecuted") and not kind.startswith("tool-approval"):
        yield call(
            name, next((part[key] for key in ("input", "rawInput", "args") if part.get(key) is not None), None), call_id
        )
        if as_text(part.get("state")).startswith(("output-", "result")):
            failed = part["state"] in ("output-error", "output-denied")
            yield reply(part.get("errorText") or part.get("output", part.get("result")), call_id, name, failed)


def is_gen_ai(part: Json) -> bool:
    return part.get("type") in ("tool_call", "tool_call_response") and not part.keys().isdisjoint(
        ("arguments", "response", "result")
    )


def from_gen_ai(message: Json) -> list[Json]:
    return written(message.get("role"), map(_gen_ai_part, _parts(message)))


def _gen_ai_part(part: Json) -> Part | None:
    if part.get("type") == "tool_call":
        return call(part.get("name"), part.get("arguments"), part.get("id"))
    if part.get("type") == "tool_call_response":
        return reply(part.get("response", part.get("result")), part.get("id"), part.get("name"))
    return Text(as_text(part.get("content") or part.get("text"))) if part.get("type") == "text" else None
