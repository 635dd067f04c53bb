"""Reads the messages that frameworks store in forms of their own, as Chat Completions messages.

Each form has two functions: `is_…` knows one of its messages, and `from_…` converts one. `records.py` lists them in a
table. They build their messages with the helpers at the top, which the readers of logs use too.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from ..model.jsondata import as_dict, as_list, as_text, dicts_in, without
from ..model.message import Attachment, CallPart, Message, Part, Reasoning, Reply, Text, marked
from ..model.values import Json
from ..wire import langchain
from ..wire.codecs import OPENAI
from ..wire.fields import (
    arguments_as_text,
    as_id,
    as_key,
    attachment,
    error_message,
    flagged,
    from_url,
    result_text,
    text_of,
)

# Builds the messages that the readers of other forms give.


_REASONING = ("reasoning", "thinking")


def said(role: str, words: str) -> Json:
    """A Chat Completions message that holds only text."""
    return OPENAI.encode(Message(role, (Text(words),)))[0]


def parts_of(message: Any) -> list[Json]:
    return list(map(as_dict, as_list(as_dict(message).get("parts")) or as_list(as_dict(message).get("content"))))


def _id_of(given: Any) -> str:
    """A call's id. Microsoft's Agent Framework writes a list, of the run's id and the call's."""
    return as_id(given[-1] if as_list(given) else given)


def call(name: Any, arguments: Any, call_id: Any, is_broken: bool = False) -> CallPart:
    """A call from a log's fields. `is_broken`: the log says that its arguments were cut off, however sound they look
    now.
    """
    part = CallPart(as_text(name), {} if arguments is None else arguments, _id_of(call_id))
    part = part._replace(arguments=marked(part, part.source)) if is_broken else part
    return part._replace(arguments=arguments_as_text(part))


def flat_or_nested_call(given: Json) -> CallPart:
    """Reads `{"id": …, "name": …, "arguments": …}`, with or without "function" around the last two."""
    fields = as_dict(given.get("function")) or given
    return call(fields.get("name"), fields.get("arguments", given.get("args")), given.get("id"))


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
    role = {"model": "assistant", "tool": "user"}.get(role, role)
    rest = Message(role, tuple(it for it in given if type(it) is not Reply))
    results = OPENAI.encode(Message("tool", replies)) if replies else []
    thought = {"reasoning_content": rest.reasoning} if rest.reasoning else {}
    own = [it | thought for it in OPENAI.encode(rest)] if rest.parts else []
    return own + results if rest.role == "assistant" else results + own


# The stored messages of pydantic-ai, Vercel's AI SDK, OpenTelemetry's GenAI conventions, Inspect and pi.


_PI_NOTES = ("bashExecution", "custom", "hookMessage", "branchSummary", "compactionSummary")


def is_pydantic_ai(message: Json) -> bool:
    return any("part_kind" in it for it in parts_of(message))


def from_pydantic_ai(message: Json, before: Json) -> list[Json]:
    if message.get("kind") == "response":
        return written("assistant", map(_pydantic_ai_part, parts_of(message)))
    prompts = [it for it in parts_of(message) if it.get("part_kind") == "system-prompt"]
    others = [it for it in parts_of(message) if it.get("part_kind") != "system-prompt"]
    return written("system", map(_pydantic_ai_part, prompts)) + written("user", map(_pydantic_ai_part, others))


def _pydantic_ai_part(part: Json) -> Part | None:
    kind, name, call_id = part.get("part_kind"), part.get("tool_name"), part.get("tool_call_id")
    if kind == "tool-call":
        return call(name, part.get("args"), call_id)
    if name and kind in ("tool-return", "retry-prompt"):
        failed = kind == "retry-prompt" or part.get("outcome") not in (None, "success")
        return reply(part.get("content"), call_id, name, failed)
    if kind in ("text", "user-prompt", "system-prompt", "retry-prompt"):
        return Text(text_of(part.get("content")))
    return Reasoning(as_text(part.get("content"))) if kind == "thinking" else None


def is_vercel(message: Json) -> bool:
    return any("toolCallId" in it or it.get("type") in ("step-start", "tool-invocation") for it in parts_of(message))


def from_vercel(message: Json, before: Json) -> list[Json]:
    """Converts a UI message, which holds all the steps of a turn, and each call with its result."""
    if not (parts := parts_of(message)):
        return written(message.get("role"), contents(message.get("content")))
    steps = (step for starts, step in itertools.groupby(parts, lambda it: it.get("type") == "step-start") if not starts)
    read = ([it for part in step for it in _vercel_parts(part)] for step in steps)
    return [it for own in read for it in written(message.get("role"), own)]


def _vercel_parts(given: Json) -> Iterator[Part]:
    part, kind = as_dict(given.get("toolInvocation")) or given, as_text(given.get("type"))
    name, call_id = part.get("toolName") or kind.removeprefix("tool-"), part.get("toolCallId")
    if kind == "tool-result":
        output = as_dict(part.get("output"))
        failed = as_text(output.get("type")).startswith("error")
        yield reply(output.get("value", part.get("result")), call_id, name, failed)
    elif not call_id:
        yield from contents([part])
    elif not part.get("providerExecuted") and not kind.startswith("tool-approval"):
        arguments = next((part[key] for key in ("input", "rawInput", "args") if part.get(key) is not None), None)
        yield call(name, arguments, call_id, is_broken=part.get("state") in ("input-streaming", "partial-call"))
        if as_text(part.get("state")).startswith(("output-", "result")):
            failed = part["state"] in ("output-error", "output-denied")
            yield reply(part.get("errorText") or part.get("output", part.get("result")), call_id, name, failed)


def is_gen_ai(message: Json) -> bool:
    parts = parts_of(message)
    has_text = "parts" in message and any(it.get("type") == "text" and "content" in it for it in parts)
    of_tools = (it for it in parts if it.get("type") in ("tool_call", "tool_call_response"))
    return has_text or any(it.keys() & {"arguments", "response", "result"} for it in of_tools)


def from_gen_ai(message: Json, before: Json) -> list[Json]:
    parts = parts_of(message)
    return written(message.get("role"), map(_gen_ai_part, parts) if parts else contents(message.get("content")))


def _gen_ai_part(part: Json) -> Part | None:
    kind, text = part.get("type"), as_text(part.get("content") or part.get("text"))
    if kind == "tool_call":
        return call(part.get("name"), part.get("arguments"), part.get("id"))
    if kind == "tool_call_response":
        return reply(part.get("response", part.get("result")), part.get("id"), part.get("name"))
    return Text(text) if kind == "text" else Reasoning(text) if kind == "reasoning" else None


def is_inspect(message: Json) -> bool:
    """Whether a call has its name under `function`, where OpenAI has an object."""
    calls = dicts_in(message.get("tool_calls"))
    return any(as_text(it.get("function")) and "arguments" in it for it in calls)


def from_inspect(message: Json, before: Json) -> list[Json]:
    role, content, error = message.get("role"), message.get("content"), message.get("error")
    if role == "tool":
        said = error_message(error) if error else content
        return written(role, [reply(said, message.get("tool_call_id"), message.get("function"), bool(error))])
    given = ((it, it.get("parse_error")) for it in dicts_in(message.get("tool_calls")))
    calls = (call(it.get("function"), fault or it.get("arguments"), it.get("id"), bool(fault)) for it, fault in given)
    return written(role, [*contents(content), *calls])


def is_pi(message: Json) -> bool:
    has_call = any(it.get("type") == "toolCall" for it in parts_of(message))
    return has_call or message.get("role") in ("toolResult", "bashExecution")


def from_pi(message: Json, before: Json) -> list[Json]:
    """Converts a message. pi completes the arguments of a call that was cut off, and runs no call of a turn that
    failed.
    """
    role, content, ending = message.get("role"), message.get("content"), message.get("stopReason")
    if role == "toolResult":
        failed = bool(message.get("isError"))
        return written("tool", [reply(content, message.get("toolCallId"), message.get("toolName"), failed)])
    if role in _PI_NOTES:
        said = "\n".join(filter(None, (as_text(message.get(key)) for key in ("command", "output", "summary"))))
        return written("user", contents(content or said))
    has_failed, parts = ending in ("error", "aborted"), parts_of(message)
    cut = parts if has_failed else parts[-1:] if ending == "length" else []
    made = (it for it in parts if it.get("type") == "toolCall")
    calls = [call(it.get("name"), it.get("arguments"), it.get("id"), is_broken=it in cut) for it in made]
    errors = [reply(message.get("errorMessage") or ending, it.id, it.name, True) for it in calls if has_failed]
    return written(role, [*contents(content), *calls, *errors])


# LangChain's dumps: `messages_to_dict`, `dumpd` and `model_dump`.


_READ = ("type", "additional_kwargs", "tool_calls", "invalid_tool_calls")


def is_langchain(item: Any) -> bool:
    return langchain.fields_of(item) is not None


def from_langchain(item: Json, before: Json) -> list[Json]:
    """Converts a message, and keeps all that says something. Only blank fields go, and the names of LangChain's
    classes.
    """
    fields = langchain.fields_of(item) or {}
    wrapper = ("type", "data", "kwargs", "lc", "id") if "lc" in item else ("type", "data", "kwargs")
    outer = {} if "additional_kwargs" in item else without(item, *wrapper)
    extra = without(as_dict(fields.get("additional_kwargs")), "tool_calls", "function_call")
    own = without(fields, *_READ, *(["status"] if fields.get("status") == "success" else []))
    kept = (it for it in (outer | extra | own).items() if it[1] not in (None, "", [], {}) and it != ("example", False))
    message, broken = langchain.as_message(fields), dicts_in(fields.get("invalid_tool_calls"))
    errors = {as_key(it.get("id")): it["error"] for it in broken if it.get("error")}
    for call in message.get("tool_calls", ()):
        if error := errors.get(as_key(call.get("id"))):
            call["error"] = error
    return [message | without(dict(kept), *message)]
