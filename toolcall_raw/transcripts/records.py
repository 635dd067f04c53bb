"""Finds the conversation in one stored record, and knows how to put a mended one back in its place."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from ..model import exact
from ..model.errors import ResponseError
from ..model.exact import load
from ..model.plain import as_dict, as_text
from ..model.values import Json
from ..wire.codec import Path
from ..wire.codecs import is_message
from ..wire.decoder import Decoder
from ..wire.fields import error_message
from ..wire.framing import Frame, Framing, frame_of
from ..wire.requests import system_in
from ..wire.stored import Answer, answer_in, answer_of, as_response, in_form_of, is_response, is_result
from .conversation import Conversation, UnknownForm
from .forms.parts import said
from .forms.table import SETS, is_message_list
from .lists import MESSAGE_KEYS, checked, from_list, from_sides, tools_of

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


def read_record(record: Any) -> Conversation | None:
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
    for path in (it for it in _REQUESTS if not it or it[0] in record):
        request = as_dict(_get(record, path))
        yield from ((path, key) for key in MESSAGE_KEYS if is_message_list(request.get(key)))
        if path and isinstance(request.get("input"), str):
            yield path, "input"
    if not is_response(record) or is_message(record):
        yield from (((), key) for key, value in record.items() if is_message_list(value))
    if record.get("messages") == []:
        yield (), "messages"


def _find_response(record: Json, may_be_bare: bool) -> tuple[Path, Answer] | None:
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


def _from_log(
    record: Json, path: Path | None, request: Json, found: tuple[Path, Answer] | None, failure: str | None
) -> Conversation:
    given = _get(record, path) if path else []
    asked = checked(given) if isinstance(given, list) else [said("user", as_text(given))]
    # With the earlier turns kept on the server, a request rightly begins with results.
    on_server = request.get("previous_response_id") or request.get("conversation")
    continued = list(itertools.takewhile(is_result, asked if on_server else ()))
    run = as_dict(record.get("run")) if "round" in as_dict(record.get("run")) else {}
    is_discarded = run.get("discarded")  # By the gateway, which then asked again.
    continued = asked if is_discarded else continued
    asked = asked[len(continued) :]
    place, answer = found or ((), Answer([], None, None))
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
    """A log often keeps an HTTP body as text."""
    for key in path:
        value = as_dict(value).get(key) if isinstance(key, str) else value[key]
        if key in ("request", "response", "body"):
            value = load(value)
    return value


def _set(holder: Any, path: Path, value: Any) -> Any:
    if path:
        fields = load(holder)
        value, inner = copy.copy(fields), _set(fields[path[0]], path[1:], value)
        value[path[0]] = inner
    return exact.dumps(value) if isinstance(holder, str) else value
