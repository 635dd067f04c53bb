"""Finds the conversation in one stored record, and knows how to put a mended one back in its place."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ..history.pairing import History, Original
from ..model import exact
from ..model.errors import ResponseError
from ..model.plain import as_dict, as_text, without
from ..model.values import Json
from ..turns.toolbox import Toolbox
from ..wire.codec import Path
from ..wire.codecs import is_message
from ..wire.decoder import Decoder
from ..wire.fields import error_message
from ..wire.framing import Frame, Framing, frame_of
from ..wire.requests import other_keys, system_in, tools_in
from ..wire.stored import (
    Answer,
    answer_in,
    answer_of,
    as_response,
    is_response,
    is_result,
    read_history,
    what_is_unread,
)
from . import foreign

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
    system: str = ""  # A prompt that stands outside the messages.
    model: str = ""
    run: Json = field(default_factory=dict)  # What `run(record=…)` says of the round.
    originals: dict[int, Original] = field(default_factory=dict)  # Of the earlier rounds, by where their echoes are.
    other_keys: Json = field(default_factory=dict)  # Of a record that is no log.
    # The request of a try that the gateway discarded. It is audited with the try that the gateway took.
    lead_up: list[Json] = field(default_factory=list)

    @property
    def asked(self) -> int | None:
        """In a log, how many of the messages are the request's."""
        return self.split if self.is_log else None

    @functools.cached_property
    def call_ids(self) -> set[str]:
        return {call.id for message in read_history(self.messages).messages for call in message.calls}

    def history(self, box: Toolbox | None) -> History:
        history = History(self.messages, box, self.positional, self.finish_reason, self.asked)
        history.restore(self.with_own_original() if self.run.get("in_reasoning") else self.originals)
        return history

    def with_own_original(self) -> dict[int, Original]:
        own = Original(self.messages[self.asked :], self.finish_reason, bool(self.run.get("in_reasoning")))
        return self.originals | ({self.asked or 0: own} if own.messages else {})

    def line_of(self, index: int | None) -> int:
        return self.lines[index] if index is not None and index < len(self.lines) else self.line


def of_messages(messages: list[Json], line: int, **more: Any) -> Conversation:
    """A conversation whose stored form is no list of messages."""
    failure = {"error": more["failure"]} if more.get("failure") else {}
    return Conversation(messages, lambda mended, _: {"messages": mended, **failure}, line=line, converted=True, **more)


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
    if key is not None and not request_path and not found:
        is_pair = key != "completion" and _is_message_list(record.get("completion"))
        return _from_prompt_and_completion(record, key) if is_pair else _from_list(record[key], record, key)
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
    if not is_response(record) or is_message(record):
        yield from (((), key) for key, value in record.items() if _is_message_list(value))
    if record.get("messages") == []:
        yield (), "messages"


def _find_response(record: Json, may_be_bare: bool) -> tuple[Path, Answer] | None:
    for path in (*_RESPONSES, *([()] if may_be_bare else [])):
        response = _get(record, path)
        if isinstance(response, str) and frame_of(response) is Frame.SSE:
            framing = Framing()
            answer = assemble((*framing.feed(response.encode("utf-8", "surrogatepass")), *framing.close()))
            if not isinstance(answer, str):
                return path, answer
        elif is_response(response):
            try:
                return path, answer_in(response)
            except ResponseError as error:
                raise UnknownForm(str(error)) from None
    return None


def assemble(chunks: Iterable[Any]) -> Answer | str:
    """What a recorded stream adds up to, or why it holds no model output."""
    decoder = Decoder()
    for chunk in chunks:
        decoder.feed_framed(chunk)
    output = decoder.close()
    answer = answer_of(output)
    is_output = decoder.codec and all(map(is_message, answer.messages))
    return answer if is_output else output.ending.error or "it is empty"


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
    return foreign.load(tools_in(holder))


def _checked(messages: list[Any]) -> list[Json]:
    for index, message in enumerate(messages):
        if cause := what_is_unread(message):
            raise UnknownForm(f"message {index} {cause}")
    return messages


def _from_list(stored: list[Any], record: Json, key: str | None) -> Conversation:
    tools, others = _tools_of(record), other_keys(record, key or "")
    sharegpt, langchain = any(map(foreign.is_sharegpt, stored)), any(map(foreign.is_langchain, stored[:1]))
    if not sharegpt and not langchain:
        conversation = Conversation(_checked(stored), lambda it, _: {**record, key: it} if key else it, tools)
        conversation.system, conversation.other_keys = system_in(record), others
        conversation.model = as_text(record.get("model"))
        return conversation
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
        messages,
        lambda mended, _: {"messages": mended, **rest},
        tools,
        converted=True,
        positional=sharegpt,
        other_keys=others,
    )


def _from_prompt_and_completion(record: Json, key: str) -> Conversation:
    prompt, completion = _checked(record[key]), _checked(record["completion"])

    def rewrite(first: list[Json], second: list[Json]) -> Json:
        return {**record, key: first, "completion": second}

    return Conversation(prompt + completion, rewrite, _tools_of(record), split=len(prompt))


def _from_log(
    record: Json, path: Path | None, request: Json, found: tuple[Path, Answer] | None, failure: str | None
) -> Conversation:
    given = _get(record, path) if path else []
    asked = _checked(given) if isinstance(given, list) else [foreign.said("user", as_text(given))]
    # With the earlier turns kept on the server, a request rightly begins with results.
    on_server = request.get("previous_response_id") or request.get("conversation")
    continued = list(itertools.takewhile(is_result, asked if on_server else ()))
    is_discarded = as_dict(record.get("run")).get("discarded")
    continued = asked if is_discarded else continued
    asked = asked[len(continued) :]
    place, answer = found or ((), Answer([], None, None))

    def rewrite(first: list[Json], second: list[Json]) -> Any:
        mended: Any = record
        if path and first != asked:
            mended = _set(mended, path, continued + first)
        if second == answer.messages or not second:
            return mended
        if answer.path is None:  # A stream cannot be mended where it stands.
            return _set({**mended, "recorded_stream": _get(record, place)}, place, as_response(second))
        is_list = isinstance(_get(record, place + answer.path), list)
        return _set(mended, place + answer.path, second if is_list else second[0])

    tools = _tools_of(request) or _tools_of(record) or _tools_of(as_dict(_get(record, place)))
    return Conversation(
        asked + answer.messages,
        rewrite,
        tools,
        finish_reason=as_text(as_dict(record.get("run")).get("finish_reason")) or answer.finish_reason,
        run=as_dict(record.get("run")),
        failure=failure,
        split=len(asked),
        is_log=True,
        model=as_text(as_dict(_get(record, place)).get("model") or request.get("model")),
        system=system_in(request),
        lead_up=continued if is_discarded else [],
    )


def _get(value: Any, path: Path) -> Any:
    """A log often keeps an HTTP body as text."""
    for key in path:
        value = as_dict(value).get(key) if isinstance(key, str) else value[key]
        if key in ("request", "response", "body"):
            value = foreign.load(value)
    return value


def _set(holder: Any, path: Path, value: Any) -> Any:
    if path:
        fields = foreign.load(holder)
        value, inner = copy.copy(fields), _set(fields[path[0]], path[1:], value)
        value[path[0]] = inner
    return exact.dumps(value) if isinstance(holder, str) else value
