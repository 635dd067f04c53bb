"""Finds the conversation in one stored record, and knows how to put a mended one back in its place."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .. import exact
from ..errors import ResponseError
from ..history.pairing import History
from ..stream import assembled
from ..toolbox import Toolbox
from ..values import Json
from ..wire import formats
from ..wire.base import Format
from ..wire.fields import as_dict, as_list, as_text, error_message, without
from . import foreign

Path = tuple[str, ...]

_MESSAGE_KEYS = ("messages", "traj", "history", "conversations", "conversation", "contents", "input", "prompt")
_REQUESTS: tuple[Path, ...] = (
    ("request",),
    ("request", "body"),
    ("responses_create_params",),
    ("body",),
    ("params",),
    (),
)
_RESPONSES: tuple[Path, ...] = (
    ("response", "body"),
    ("response",),
    ("result", "message"),
    ("completion",),
    ("output",),
)
_OTHER_CALL_PARTS = ("tool_call", "tool-call", "tool_call_response")


class UnknownForm(Exception):
    """The record holds calls, but in a form that is not read."""


@dataclass
class Conversation:
    messages: list[Json]
    rewrite: Callable[[list[Json], list[Json]], Any]  # The record, given the messages before and from `split`.
    tools: Any = None
    line: int = 1
    lines: list[int] = field(default_factory=list)  # Each message's own line, where it has one.
    converted: bool = False  # Its stored form is not the one that `rewrite` gives.
    positional: bool = False
    finish_reason: str | None = None
    failure: str | None = None
    split: int | None = None  # Where the second list begins, if the record keeps the messages in two.
    is_log: bool = False  # Those two are a request and its response.

    @property
    def asked(self) -> int | None:
        """In a log, how many of the messages are the request's."""
        return self.split if self.is_log else None

    def history(self, box: Toolbox | None) -> History:
        return History(self.messages, box, self.positional, self.finish_reason, self.asked)

    def line_of(self, index: int | None) -> int:
        return self.lines[index] if index is not None and index < len(self.lines) else self.line


def of_messages(messages: list[Json], line: int, **more: Any) -> Conversation:
    """A conversation whose stored form is no list of messages."""
    failure = {"error": more["failure"]} if more.get("failure") else {}
    return Conversation(messages, lambda mended, _: {"messages": mended, **failure}, line=line, converted=True, **more)


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and (
        isinstance(value.get("role"), str) or isinstance(value.get("parts"), list) or formats.RESPONSES.claims(value)
    )


def is_any_message(value: Any) -> bool:
    return is_message(value) or foreign.is_sharegpt(value) or foreign.is_langchain(value)


def _is_message_list(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_any_message, value))


def read_record(record: Any) -> Conversation | None:
    if _is_message_list(record):
        return _from_list(record, {}, None)
    if not isinstance(record, dict):
        return None
    request_path, key = next(_find_requests(record), ((), None))
    request = as_dict(_get(record, request_path))
    found = _find_response(record, key is None)
    if key is not None and not found and not request_path and _is_message_list(record.get("completion")):
        return _from_prompt_and_completion(record, key)
    if key is not None and not request_path and not found:
        return _from_list(record[key], record, key)
    failure = None if found else _failure(record)
    if key is None and not found and not failure:
        return None
    return _from_log(record, (*request_path, key) if key else None, request, found, failure)


def _find_requests(record: Json) -> Iterator[tuple[Path, str]]:
    for path in _REQUESTS:
        request = as_dict(_get(record, path))
        yield from ((path, key) for key in _MESSAGE_KEYS if _is_message_list(request.get(key)))
        if path and isinstance(request.get("input"), str):
            yield path, "input"
    if "choices" not in record and not formats.RESPONSES.recognises(record):
        yield from (((), key) for key, value in record.items() if _is_message_list(value))
    if record.get("messages") == []:
        yield (), "messages"


def _find_response(record: Json, may_be_bare: bool) -> tuple[Path, Format, Json] | None:
    for path in (*_RESPONSES, *([()] if may_be_bare else [])):
        response = _get(record, path)
        if isinstance(response, str) and response.lstrip().startswith(("data:", "event:", ":")):
            response, _ = assemble([response.encode("utf-8", "replace")])
        if isinstance(response, dict) and not response.keys().isdisjoint(
            ("role", "choices", "output", "candidates", "done")
        ):
            format = formats.find_format(response)
            if format and (response.get("choices") or not response.get("error")):
                return path, format, response
    return None


def assemble(chunks: list[Any]) -> tuple[Json | None, str | None]:
    """The response that a recorded stream adds up to, and the error that it ended in."""
    stream = Toolbox().stream()
    for chunk in chunks:
        stream.feed(chunk)
    return assembled(stream)


def _failure(record: Json) -> str | None:
    """A batch or log entry for a request that the server did not answer."""
    if record.keys().isdisjoint(("custom_id", "request", "response")):
        return None
    paths: tuple[Path, ...] = (("error",), ("response", "error"), ("response", "body", "error"), ("result", "error"))
    error = next(filter(None, (_get(record, path) for path in paths)), None)
    kind = _get(record, ("result", "type"))
    return (
        error_message(as_dict(error).get("error") or error)
        if error
        else kind
        if kind in ("canceled", "expired")
        else None
    )


def _tools_of(holder: Json) -> Any:
    return foreign.load(holder.get("tools") or holder.get("functions") or as_dict(holder.get("config")).get("tools"))


def _checked(messages: list[Any]) -> list[Json]:
    for index, message in enumerate(messages):
        if not isinstance(message, dict) or not ("role" in message or "type" in message or "parts" in message):
            raise UnknownForm(f"message {index} has no role")
        for part in as_list(message.get("content") or message.get("parts")):
            if as_dict(part).get("type") in _OTHER_CALL_PARTS or "toolUse" in as_dict(part):
                raise UnknownForm(f"message {index} holds a call as a content part of a kind that is not read")
    return messages


def _from_list(stored: list[Any], record: Json, key: str | None) -> Conversation:
    tools = _tools_of(record)
    sharegpt, langchain = any(map(foreign.is_sharegpt, stored)), any(map(foreign.is_langchain, stored[:1]))
    if not sharegpt and not langchain:
        return Conversation(_checked(stored), lambda mended, _: {**record, key: mended} if key else mended, tools)
    form, is_of_form = ("ShareGPT", foreign.is_sharegpt) if sharegpt else ("LangChain", foreign.is_langchain)
    for index, item in enumerate(stored):
        if not is_of_form(item):  # Converting it would lose what it holds.
            raise UnknownForm(f"message {index} is not in {form}'s form, as the others are")
    messages = foreign.from_sharegpt(stored, record.get("system")) if sharegpt else foreign.from_langchain(stored)
    tools = tools or foreign.tools_in_prompt(as_text(messages[0]["content"]))
    rest = without(record, key or "", "tools")
    if isinstance(tools, list) and tools:
        rest["tools"] = [it if "function" in as_dict(it) else {"type": "function", "function": it} for it in tools]
    elif tools:
        rest["tools"] = tools
    return Conversation(
        messages, lambda mended, _: {"messages": mended, **rest}, tools, converted=True, positional=sharegpt
    )


def _from_prompt_and_completion(record: Json, key: str) -> Conversation:
    prompt, completion = _checked(record[key]), _checked(record["completion"])

    def rewrite(first: list[Json], second: list[Json]) -> Json:
        return {**record, key: first, "completion": second}

    return Conversation(prompt + completion, rewrite, _tools_of(record), split=len(prompt))


def _from_log(
    record: Json, path: Path | None, request: Json, found: tuple[Path, Format, Json] | None, failure: str | None
) -> Conversation:
    given = _get(record, path) if path else []
    asked = _checked(given) if isinstance(given, list) else [{"role": "user", "content": as_text(given)}]
    # With the earlier turns kept on the server, a request rightly begins with results.
    on_server = request.get("previous_response_id") or request.get("conversation")
    answers = 0
    while on_server and answers < len(asked) and as_text(asked[answers].get("type")).endswith("_output"):
        answers += 1
    continued, asked = asked[:answers], asked[answers:]
    try:
        answered = found[1].messages_in(found[2]) if found else []
        finish_reason = found[1].read(found[2]).finish_reason if found else None
    except ResponseError as error:
        raise UnknownForm(str(error)) from None

    def rewrite(first: list[Json], second: list[Json]) -> Any:
        mended: Any = record
        if path and first != asked:
            mended = _set(mended, path, continued + first)
        if found and second != answered:
            if isinstance(captured := _get(record, found[0]), str):  # A stream cannot be mended where it stands.
                mended = {**mended, "recorded_stream": captured}
            mended = _set(mended, found[0], found[1].with_messages(found[2], second))
        return mended

    tools = _tools_of(request) or _tools_of(record) or (found and _tools_of(found[2]))
    return Conversation(
        asked + answered, rewrite, tools, finish_reason=finish_reason, failure=failure, split=len(asked), is_log=True
    )


def _get(value: Any, path: Path) -> Any:
    """A log often keeps an HTTP body as text."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
        if key in ("request", "response", "body"):
            value = foreign.load(value)
    return value


def _set(holder: Any, path: Path, value: Any) -> Any:
    if path:
        fields = foreign.load(holder)
        value = {**fields, path[0]: _set(fields[path[0]], path[1:], value)}
    return exact.dumps(value) if isinstance(holder, str) else value
