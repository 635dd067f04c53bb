"""Finds the conversation in one stored record, and knows how to put a mended one back in its place.

`read_record` is the way in. A record is a list of messages, an object that holds one, a prompt with its completion, a
preference pair, or a logged request with its response. Messages in a framework's own form are converted first, by the
tables at the top.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ..model import jsondata
from ..model.jsondata import as_dict, as_text, dumps, load, without
from ..model.values import Json, ResponseError, SchemaError
from ..tools.definitions import as_schema
from ..wire.codec import Path
from ..wire.codecs import is_message
from ..wire.decoder import Decoder
from ..wire.fields import error_message
from ..wire.framing import Frame, Framing, frame_of
from ..wire.openai import has_no_other_marks, is_wholly_read
from ..wire.requests import other_keys, system_in, tools_in
from ..wire.stored import (
    RecordedOutput,
    answer_in,
    answer_of,
    as_response,
    in_form_of,
    is_response,
    is_result,
    what_is_unread,
)
from . import frameworks, training_sets
from .conversation import BadMessage, Conversation, UnknownForm
from .files import has_filled_in_nulls, without_filled_in_nulls
from .frameworks import said
from .training_sets import tools_in_prompt

# The tables of stored forms. A file's records and a trace's contents are read by the same rows.


class MessageForm(NamedTuple):
    """A way to store a message."""

    name: str
    is_own: Callable[[Json], bool]  # Whether one message shows that its list is in this form.
    read: Callable[[Json, Json], list[Json]]  # Takes a message, and the one before it.
    marks_all: bool = False  # Every message of such a list shows the form.
    keeps_all: bool = False  # Nothing of a message is left behind when it is read.
    positional: bool = False  # It has no ids, and keeps calls in text.

    def messages_in(self, stored: list[Any]) -> Iterator[tuple[int, Json]]:
        """Each Chat Completions message, with the place of the stored one that it comes from."""
        for place, item in enumerate(stored):
            yield from ((place, it) for it in self.read(as_dict(item), as_dict(stored[place - 1] if place else None)))


class SetFormat(NamedTuple):
    """A training set's record that holds no list of messages."""

    name: str
    is_own: Callable[[Json], bool]
    read: Callable[[Json], Json]  # Gives a record that holds one.


FORMS = [
    MessageForm(
        "ShareGPT",
        training_sets.is_sharegpt,
        training_sets.from_sharegpt,
        marks_all=True,
        keeps_all=True,
        positional=True,
    ),
    MessageForm(
        "LLaMA-Factory", training_sets.has_typed_parts, training_sets.from_typed_parts, keeps_all=True, positional=True
    ),
    MessageForm("ms-swift", training_sets.is_swift, training_sets.from_swift, keeps_all=True, positional=True),
    MessageForm("LangChain", frameworks.is_langchain, frameworks.from_langchain, marks_all=True, keeps_all=True),
    MessageForm("pydantic-ai", frameworks.is_pydantic_ai, frameworks.from_pydantic_ai),
    MessageForm("Vercel's AI SDK", frameworks.is_vercel, frameworks.from_vercel),
    MessageForm("GenAI messages", frameworks.is_gen_ai, frameworks.from_gen_ai),
    MessageForm("Inspect", frameworks.is_inspect, frameworks.from_inspect),
    MessageForm("pi", frameworks.is_pi, frameworks.from_pi),
]
SETS = [
    SetFormat("xLAM", training_sets.is_xlam, training_sets.from_xlam),
    SetFormat("Alpaca", training_sets.is_alpaca, training_sets.from_alpaca),
    SetFormat("Glaive", training_sets.is_glaive, training_sets.from_glaive),
]


def form_of(stored: list[Any]) -> MessageForm | None:
    """The form that a list of messages is stored in, or None if that is an API's own."""
    messages = (it for it in stored if isinstance(it, dict))
    marked = [it for it in messages if not has_no_other_marks(it) or training_sets.is_swift(it)]
    return next((form for form in FORMS if any(map(form.is_own, marked))), None) if marked else None


def is_any_message(value: Any) -> bool:
    return training_sets.is_sharegpt(value) or is_message(value) or frameworks.is_langchain(value)


def is_message_list(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_any_message, value))


# Reads the records that hold lists of messages: one list, a prompt with its completion, or a preference pair.


MESSAGE_KEYS = ("messages", "traj", "history", "conversations", "conversation", "contents", "input", "prompt")
PAIRS = [("chosen", "rejected"), ("preferred_output", "non_preferred_output")]
_PROMPT_KEYS = ("prompt", "question", "instruction", "input")


def tools_of(holder: Json) -> Any:
    return load(tools_in(holder))


def checked(messages: list[Any]) -> list[Json]:
    """The messages, unless one of them cannot be audited."""
    for index, message in enumerate(messages):
        if cause := what_is_unread(message):
            raise BadMessage(f"message {index} {cause}")
    return messages


def _listed(stored: list[Any], form: MessageForm | None) -> tuple[list[Json], list[int]]:
    """The messages in an API's form. If they were converted, also the place of the stored one behind each."""
    if form is None:
        return checked(stored), []
    for index, item in enumerate(stored):
        if not (is_any_message(item) and (form.is_own(item) or not form.marks_all)):  # Converting would lose it.
            raise BadMessage(f"message {index} is not in {form.name}'s form, as the others are")
    placed: list[tuple[int, Json]] = []
    for place, message in form.messages_in(stored):
        last = placed[-1][1] if placed and stored[place].get("role") == "tool_call" else {}
        if last.get("role") == "assistant" and isinstance(last.get("content"), str):  # It is the same turn's next call.
            message = last | message | {"content": f"{last['content']}\n{message['content']}"}
            place = placed.pop()[0]
        placed.append((place, message))
    return [message for _, message in placed], [place for place, _ in placed]


def from_list(stored: list[Any], record: Json, key: str | None) -> Conversation:
    """The conversation in a list of messages, which stands in the record under that key."""
    is_plain = all(map(is_wholly_read, stored))
    form = None if is_plain else form_of(stored)
    if is_filled := not (is_plain or form) and has_filled_in_nulls(stored):
        stored = without_filled_in_nulls(stored)
    messages, origins = (stored, []) if is_plain else _listed(stored, form)
    if form is None:
        conversation = Conversation(messages, lambda it, _: _with_list(record, key, it), tools_of(record))
        conversation.is_plain = is_plain
        conversation.as_read = {**record, key: stored} if is_filled or as_text(record.get(key or "")) else None
        return _with_fields(conversation, record, key or "")
    if as_text(record.get("system")):
        messages, origins = [said("system", record["system"]), *messages], [0, *origins]
    tools, rest = _converted_fields(messages, without(record, key or ""))
    conversation = Conversation(messages, lambda it, _: {"messages": it, **rest}, tools, origins=origins)
    named = (as_text(stored[place].get("model") or stored[place].get("model_name")) for place in origins)
    conversation.models = {index: model for index, model in enumerate(named) if model}
    return _as_converted(_with_fields(conversation, without(record, "system"), key or ""), form)


def _with_list(record: Json, key: str | None, messages: list[Json]) -> Any:
    """The record with these messages in it. Messages that were stored as JSON text go back so."""
    return {**record, key: dumps(messages) if isinstance(record[key], str) else messages} if key else messages


def _with_fields(conversation: Conversation, record: Json, *read: str) -> Conversation:
    conversation.system, conversation.other_keys = system_in(record), other_keys(record, *read)
    conversation.model = as_text(record.get("model")) or next(reversed(conversation.models.values()), "")
    return conversation


def _converted_fields(messages: list[Json], record: Json) -> tuple[Any, Json]:
    """The tools, and the record's fields with those as OpenAI takes them."""
    given = tools_in(record)
    tools, wrapped = _read_stored_tools(given) if isinstance(given, str) else _read_tools(given)
    if not tools and messages:
        tools, wrapped = _read_tools(tools_in_prompt(as_text(messages[0].get("content"))))
    return tools, without(record, "tools") | ({"tools": wrapped} if tools else {})


def _read_tools(given: Any) -> tuple[Any, Any]:
    tools = load(given)
    return tools, [_wrapped(load(it)) for it in tools] if isinstance(tools, list) else tools


_read_stored_tools = functools.lru_cache(maxsize=8)(_read_tools)  # A set that stores its tools as text repeats it.


def _wrapped(tool: Any) -> Any:
    """Wraps a bare `{"name": …, "parameters": …}` as an OpenAI tool."""
    is_bare = "name" in as_dict(tool) and "input_schema" not in tool and tool.get("type", "function") == "function"
    if is_bare and tool.get("parameters"):
        with contextlib.suppress(SchemaError):  # `check` names it.
            tool = tool | {"parameters": as_schema(tool["parameters"], "", tool.get("required"))}
    return {"type": "function", "function": without(tool, "type")} if is_bare else tool


def _as_converted(conversation: Conversation, form: MessageForm) -> Conversation:
    for side in conversation.sides:
        side.converted, side.positional = True, form.positional
    if form.keeps_all:
        split = len(conversation.messages) if conversation.split is None else conversation.split
        conversation.as_read = conversation.rewrite(conversation.messages[:split], conversation.messages[split:])
    return conversation


def from_sides(record: Json) -> Conversation | None:
    """Reads a record with a `completion`, or with a `chosen` and a `rejected` one.

    Each is a text, a message or a list.
    """
    keys = next((pair for pair in PAIRS if pair[0] in record and pair[1] in record), ("completion",))
    if not all(_is_side(record.get(key)) for key in keys):
        return None
    holder = as_dict(record.get("input")) or record  # OpenAI's pairs keep the request there.
    listed = (key for key in MESSAGE_KEYS if is_message_list(holder.get(key)))
    key = next(listed, None) or next((key for key in _PROMPT_KEYS if as_text(holder.get(key))), None)
    sides = [_side(record[key], "assistant") for key in keys]
    sides_repeat_prompt = any(as_dict(it).get("role") in ("system", "user") for it in sides[0][:1])
    key = None if sides_repeat_prompt and (len(keys) > 1 or isinstance(holder.get(key or ""), str)) else key
    prompt = _side(holder[key], "user") if key else []
    if prompt and as_dict(prompt[-1]).get("role") == "assistant" and isinstance(record.get("completion"), str):
        return None  # The conversation is whole, and that text only repeats its end.
    stored = [prompt, *sides]
    return _with_sides(record, holder, key, keys, stored) if any(stored) else None


def _is_side(value: Any) -> bool:
    return isinstance(value, str) or is_any_message(value) or is_message_list(value) or value == []


def _side(value: Any, role: str) -> list[Any]:
    if isinstance(value, str):
        listed = load(value)
        return listed if is_message_list(listed) else [said(role, value)]
    return value if isinstance(value, list) else [value]


def _with_sides(
    record: Json, holder: Json, key: str | None, keys: tuple[str, ...], stored: list[list[Any]]
) -> Conversation:
    """Builds that conversation. `stored` has the prompt, which is in `holder` under `key`, and then a list for each of
    `keys`.
    """
    form = form_of([message for each in stored for message in each])
    prompt, first, *others = (it if all(map(_is_plain, it)) else _listed(it, form)[0] for it in stored)
    shared = 0 if key or not others else _shared_start(first, others[0])
    prompt, first, others = prompt + first[:shared], first[shared:], [it[shared:] for it in others]
    tools, fields = _converted_fields(prompt, record) if form else (tools_of(holder) or tools_of(record), record)

    def rewrite(asked: list[Json], answer: list[Json]) -> Json:
        sides = zip(keys, (first, *others), (answer, *others), strict=True)
        if key is None:
            return fields | {name: asked + new for name, old, new in sides if form or (asked, new) != (prompt, old)}
        changed: Json = {key: asked} if form or asked != prompt else {}
        changed = changed if holder is record else {"input": holder | changed}
        return fields | changed | {name: new for name, old, new in sides if form or new != old}

    conversation = Conversation(prompt + first, rewrite, tools, split=len(prompt))
    conversation.ends_in_text = isinstance(record[keys[0]], str)
    conversation.texts = [it for it in (holder.get(key or ""), *map(record.get, keys)) if isinstance(it, str)]
    if others:
        conversation.rejected = Conversation(others[0], rewrite, tools, lead_up=prompt)
        conversation.rejected.ends_in_text = isinstance(record[keys[1]], str)
    conversation = _with_fields(conversation, record, *keys, (key or "") if holder is record else "input")
    return _as_converted(conversation, form) if form else conversation


def _is_plain(message: Any) -> bool:
    return isinstance(message, dict) and "role" in message and has_no_other_marks(message)


def _shared_start(first: list[Json], second: list[Json]) -> int:
    """How many messages of two whole conversations are their prompt. A call is never parted from its result."""
    pairs = zip(first, second, strict=False)
    length = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
    while length and any(map(is_result, first[length : length + 1] + second[length : length + 1])):
        length -= 1
    return length


# Any record, and logged requests.


_REQUESTS: list[Path] = [("request",), ("request", "body"), ("responses_create_params",), ("body",), ("params",), ()]
_RESPONSES: list[Path] = [("response", "body"), ("response",), ("result", "message"), ("completion",), ("output",)]


def read_record(record: Any) -> Conversation | None:
    """The record's conversation, or None if it has none. Raises `UnknownForm` if it has one that cannot be read."""
    if not isinstance(record, dict):
        return from_list(record, {}, None) if is_message_list(record) else None
    request_path, key = next(_find_requests(record), ((), None))
    request = as_dict(_get(record, request_path))
    found = _find_response(record, key is None)
    if not request_path and not found:
        if conversation := from_sides(record):
            return conversation
        if key is not None:
            return from_list(record[key], record, key)
        if known := next((it for it in SETS if it.is_own(record)), None):
            return read_record(known.read(record))
        for text_key in (it for it in MESSAGE_KEYS if is_message_list(load(record.get(it)))):
            return from_list(load(record[text_key]), record, text_key)
    failure = None if found else _failure(record)
    if key is None and not found and not failure:
        return None
    return _from_log(record, (*request_path, key) if key else None, request, found, failure)


def _find_requests(record: Json) -> Iterator[tuple[Path, str]]:
    """Yields each place that holds a request's messages, the likeliest first."""
    for path in (it for it in _REQUESTS if not it or it[0] in record):
        request = as_dict(_get(record, path))
        yield from ((path, key) for key in MESSAGE_KEYS if is_message_list(request.get(key)))
        if path and isinstance(request.get("input"), str):
            yield path, "input"
    if not is_response(record) or is_message(record):
        yield from (((), key) for key, value in record.items() if is_message_list(value))
    if record.get("messages") == []:
        yield (), "messages"


def _find_response(record: Json, may_be_bare: bool) -> tuple[Path, RecordedOutput] | None:
    for path in [it for it in _RESPONSES if it[0] in record] + ([()] if may_be_bare else []):
        response = _get(record, path)
        if isinstance(response, str) and frame_of(response) is Frame.SSE:
            framing = Framing()
            answer = assemble((*framing.feed(response.encode("utf-8", "surrogatepass")), *framing.close()))
            if not isinstance(answer, str):
                return path, answer
        elif is_response(response) and (path or isinstance(response.get("role", ""), str)):
            try:
                return path, answer_in(response)
            except ResponseError as error:
                raise UnknownForm(str(error)) from None
    return None


def assemble(chunks: Iterable[Any]) -> RecordedOutput | str:
    """What a recorded stream adds up to, or why it holds no model output."""
    decoder = Decoder()
    for chunk in chunks:
        decoder.feed_framed(chunk)
    output = decoder.close()
    answer = answer_of(output)
    is_output = decoder.codec and all(map(is_message, answer.messages))
    return answer if is_output else output.ending.error or "it is empty"


def _failure(record: Json) -> str | None:
    """The error of a batch or log entry whose request the server did not answer."""
    if record.keys().isdisjoint(("custom_id", "request", "response")):
        return None
    paths: tuple[Path, ...] = (("error",), ("response", "error"), ("response", "body", "error"), ("result", "error"))
    error = next(filter(None, (_get(record, path) for path in paths)), None)
    kind = _get(record, ("result", "type"))
    if error:
        return error_message(as_dict(error).get("error") or error)
    return kind if kind in ("canceled", "expired") else None


def _from_log(
    record: Json, path: Path | None, request: Json, found: tuple[Path, RecordedOutput] | None, failure: str | None
) -> Conversation:
    """The conversation of a logged request and its response. `path` leads to the request's messages."""
    given = _get(record, path) if path else []
    asked = checked(given) if isinstance(given, list) else [said("user", as_text(given))]
    # With the earlier turns kept on the server, a request rightly begins with results.
    on_server = request.get("previous_response_id") or request.get("conversation")
    continued = list(itertools.takewhile(is_result, asked if on_server else ()))
    run = as_dict(record.get("run")) if "round" in as_dict(record.get("run")) else {}
    is_discarded = run.get("discarded")  # By the gateway, which then asked again.
    continued = asked if is_discarded else continued
    asked = asked[len(continued) :]
    place, answer = found or ((), RecordedOutput([], None, None))
    answer = in_form_of(asked, answer) if run else answer  # A run may write its history for another API.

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

    tools = tools_of(request) or tools_of(record) or tools_of(as_dict(_get(record, place)))
    return Conversation(
        asked + answer.messages,
        rewrite,
        tools,
        finish_reason=as_text(run.get("finish_reason")) or answer.finish_reason,
        run=run,
        failure=failure,
        split=len(asked),
        is_log=True,
        is_try=bool(is_discarded),
        model=as_text(as_dict(_get(record, place)).get("model") or request.get("model")),
        system=system_in(request),
        lead_up=continued if is_discarded else [],
        texts=[stream] if isinstance(stream := _get(record, place), str) else (),
    )


def _get(value: Any, path: Path) -> Any:
    """The value at a path. A log often keeps an HTTP body as text, so that is decoded on the way."""
    for key in path:
        value = as_dict(value).get(key) if isinstance(key, str) else value[key]
        if key in ("request", "response", "body"):
            value = load(value)
    return value


def _set(holder: Any, path: Path, value: Any) -> Any:
    """A copy with the value at that path replaced. What was stored as text stays text."""
    if path:
        fields = load(holder)
        value, inner = copy.copy(fields), _set(fields[path[0]], path[1:], value)
        value[path[0]] = inner
    return jsondata.dumps(value) if isinstance(holder, str) else value
