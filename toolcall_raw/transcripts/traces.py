"""Reads traces: OpenTelemetry's GenAI and OpenInference spans, and Langfuse's observations.

A trace has one `Generation` for each request to a model, and each request repeats the history. The first part joins
them into threads, so that each call counts once. The second reads messages as tracers keep them, and the third has the
formats.
"""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..model.jsondata import as_dict, as_list, as_text, dicts_in, load
from ..model.message import CallPart, Message, Part, Reply, Text
from ..model.values import Json
from ..wire.codecs import OPENAI, codec_of_history, is_message
from ..wire.fields import text_of
from ..wire.mending import in_shape
from ..wire.requests import tools_in
from ..wire.stored import answer_in, is_response, read_history
from .conversation import LoggedMessage, LogItem, Thread, goes_on_from
from .files import Item
from .frameworks import call, flat_or_nested_call, reply, written
from .records import MESSAGE_KEYS, form_of, is_any_message, is_message_list

# Joins the requests of a trace into conversations, so that what several of them repeat is there once.


_OPEN_THREADS = 64


class Generation(NamedTuple):
    """One request to a model, with its answer."""

    trace: str
    start: str
    asked: list[Json]
    answer: list[Json]
    tools: Any
    model: str
    line: int
    is_summary: bool = False  # It counts only in a trace that has nothing else.


@dataclass
class _Open:
    """A thread that a later request may go on from."""

    placed: list[LoggedMessage]
    last: Generation
    tools: list[Any]
    awaited: set[str]  # The ids of the calls in its last answer.


def stitched(generations: Iterable[Generation]) -> Iterator[Thread]:
    """Joins the requests of each trace into threads, in the order of their start."""
    traces: dict[str, list[Generation]] = collections.defaultdict(list)
    for generation in generations:
        traces[generation.trace].append(generation)
    for trace in traces.values():
        threads, seen = list[_Open](), set[str]()
        for it in sorted([it for it in trace if not it.is_summary] or trace, key=lambda it: (len(it.start), it.start)):
            _add(it, threads, seen)
        for thread in threads:
            codec = codec_of_history([it.message for it in thread.placed])
            shaped = [it._replace(message=new) for it in thread.placed for new in in_shape(it.message, codec)]
            yield Thread(shaped, thread.tools)


def _ids(messages: list[Message], kind: type[CallPart | Reply]) -> set[str]:
    return {part.id for message in messages for part in message.parts if isinstance(part, kind) and part.id}


def _add(new: Generation, threads: list[_Open], seen: set[str]) -> None:
    """Adds what is new in a request to the thread that it goes on from, or starts one.

    A tracer may rewrite the ids in a request's copy of an answer, so the answer itself is what is kept.
    """
    asked, made = read_history(new.asked).messages, _ids(read_history(new.answer).messages, CallPart)
    for thread in reversed(threads[-_OPEN_THREADS:]):
        last, length = thread.last, len(thread.last.asked)
        if len(new.asked) == length and (made == thread.awaited if made else new[2:4] == last[2:4]):
            return  # Two layers traced one request.
        is_repeat = made and made == thread.awaited and not made & _ids(asked, Reply)
        if is_repeat and not (last.asked and new.asked):  # The same, but one of them kept only a prompt.
            thread.placed[:0] = (LoggedMessage(it, new.line, new.model) for it in new.asked)
            thread.last = new if new.asked else last
            return
        first_new = length if len(asked) > length else 0
        start = next((at for at in range(first_new, len(asked)) if _ids([asked[at]], Reply) & thread.awaited), None)
        if start is None and len(new.asked) > length and goes_on_from(new.asked, last.asked, length):
            start = length + len(list(itertools.takewhile(lambda it: it.role == "assistant", asked[length:])))
        if start is not None:
            break
    else:  # It may begin with what another conversation holds, as after a handover.
        known = [at + 1 for at, it in enumerate(asked) if (_ids([it], Reply) | _ids([it], CallPart)) & seen]
        thread, start = _Open([], new, [], set()), max(known, default=0)
        threads.append(thread)
    # The request may have each of the last answer's calls just before its result, and so holds the later ones itself.
    resent = _ids(asked[start:], CallPart) & thread.awaited
    for message in reversed(thread.last.answer[1:] if resent else ()):
        if thread.placed[-1].message is message and _ids(read_history([message]).messages, CallPart) & resent:
            thread.placed.pop()
    thread.placed += (LoggedMessage(it, new.line, new.model) for it in new.asked[start:] + new.answer)
    thread.tools += [it for it in new.tools if it not in thread.tools] if isinstance(new.tools, list) else []
    thread.last, thread.awaited = new, made
    seen |= made | _ids(asked, CallPart)


# Reads what a tracer kept of a request or a response: any API's form, any stored form, or a loose copy of one.


def traced_messages(value: Any) -> list[Json]:
    """The messages in what a tracer kept of a request or a response, in an API's form."""
    value = load(value)
    if is_response(value) and "role" not in value and not is_message(value.get("content")):
        return answer_in(value).messages
    given = [it for it in map(as_dict, _list_in(value)) if not _lists_a_tool(it)]
    if given and not any(map(is_any_message, given)) and form_of([parts := {"role": "assistant", "content": given}]):
        given = [parts]
    if (form := form_of(given)) and not form.positional and (all(map(form.is_own, given)) or not form.marks_all):
        return [message for _, message in form.messages_in(given)]
    return list(_with_results_addressed(it for message in given for it in _with_usual_calls(message)))


def _list_in(value: Any) -> list[Any]:
    fields = as_dict(value)
    if is_any_message(value) or "additional_kwargs" in fields:
        return [value]
    listed = (fields[key] for key in MESSAGE_KEYS if is_message_list(fields.get(key)))
    return as_list(value) or next(listed, [fields["content"] if is_message(fields.get("content")) else value])


def _lists_a_tool(message: Json) -> bool:
    """Whether it is a tool's definition. Langfuse's LangChain handler lists those among the messages."""
    function = as_dict(as_dict(message.get("content")).get("function"))
    return message.get("role") == "tool" and "tool_call_id" not in message and "name" in function


def _with_usual_calls(message: Json) -> list[Json]:
    """Puts a message's calls into `tool_calls`. A tracer may keep them as LangChain does, or as JSON text in the
    content.
    """
    listed = dicts_in(load(as_text(message.get("content"))))
    if listed and all("id" in it and {"name", "arguments"} <= as_dict(it.get("function")).keys() for it in listed):
        return written("assistant", map(flat_or_nested_call, listed))
    own = as_dict(message.get("additional_kwargs")).get("tool_calls") or message.get("tool_calls")
    calls = dicts_in(own)
    if "additional_kwargs" not in message and all("function" in it for it in calls):
        return [message] if is_message(message) else []
    if message.get("tool_call_id"):
        return written("tool", [reply(message.get("content"), message["tool_call_id"])])
    if message.get("role") == "tool":
        return [{"role": "tool", "content": message.get("content")}]
    parts: list[Part] = [Text(text_of(message.get("content"))), *map(flat_or_nested_call, calls)]
    return written(message.get("role") or "assistant", parts)


def _with_results_addressed(messages: Iterable[Json]) -> Iterator[Json]:
    """Gives each result its call's id. A tracer may drop that, or write the tool's name as the role."""
    waiting: list[CallPart] = []
    for message in messages:
        role, own_id = as_text(message.get("role")), message.get("tool_call_id")
        fitting = (it for it in waiting if it.id and (it.id == own_id if own_id else role in ("tool", it.name)))
        if role in ("assistant", "user", "system"):
            waiting = OPENAI.decode(message).calls
        elif found := next(fitting, None):
            waiting.remove(found)
            message = {**message, "role": "tool", "tool_call_id": found.id}
        yield message


# Traces: OpenTelemetry's GenAI and OpenInference spans, and Langfuse's observations.


_LEVELS = ("resourceSpans", "resource_spans", "batches", "scopeSpans", "scope_spans", "spans", "data")
_MODEL_KEYS = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_SUMMARIES = ("invoke_agent", "execute_event_loop_cycle", "AGENT", "CHAIN")
_DETAILS = "gen_ai.client.inference.operation.details"
_ASKING = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_ANSWERING = {"gen_ai.choice": "assistant"}
_BLOCKS = {"text", "toolUse", "toolResult", "reasoningContent", "image"}


def is_span(value: Any) -> bool:
    return next(_spans_in(value), None) is not None


def _spans_in(value: Any) -> Iterator[Json]:
    for fields in map(as_dict, as_list(value) or [value]):
        if "attributes" in fields and _trace_of(fields):
            yield fields
        else:
            yield from (span for key in _LEVELS if as_list(fields.get(key)) for span in _spans_in(fields[key]))


def _trace_of(span: Json) -> str:
    return as_text(span.get("traceId") or span.get("trace_id") or as_dict(span.get("context")).get("trace_id"))


def _plain(value: Any) -> Any:
    """Unwraps OTLP's values: `[{"key": "a", "value": {"intValue": 1}}]` gives `{"a": 1}`."""
    if isinstance(value, list):
        return {as_text(as_dict(it).get("key")): _plain(as_dict(it).get("value")) for it in value}
    [(kind, inner), *_] = [*as_dict(value).items(), ("", None)]
    if kind == "arrayValue":
        return list(map(_plain, as_list(as_dict(inner).get("values"))))
    return _plain(as_list(as_dict(inner).get("values"))) if kind == "kvlistValue" else inner


def read_spans(items: Sequence[Item]) -> Iterator[LogItem]:
    return stitched(it for item in items for span in _spans_in(item.value) if (it := _from_span(span, item.line)))


def _attributes_of(holder: Any) -> Json:
    given = as_dict(holder).get("attributes")
    return as_dict(_plain(given) if isinstance(given, list) else given)


def _from_span(span: Json, line: int) -> Generation | None:
    """The request in a span, or None. An agent's span only repeats those of its requests, and a tool's holds none."""
    listed = dicts_in(span.get("events") or span.get("span_events"))
    events = [(as_text(it.get("name") or it.get("event_name")), _attributes_of(it)) for it in listed]
    details = {key: it for name, fields in events if name == _DETAILS for key, it in fields.items()}
    given = details | _attributes_of(span)
    operation = as_text(given.get("gen_ai.operation.name") or given.get("openinference.span.kind"))
    asked, answer = (
        traced_messages(given.get(f"gen_ai.{side}.messages"))
        or _flat_messages(given, f"llm.{side}_messages", f"gen_ai.{older}")
        or [it for name, fields in events if name in roles for it in _from_event(roles[name], fields)]
        for side, older, roles in (("input", "prompt", _ASKING), ("output", "completion", _ANSWERING))
    )
    if operation == "execute_tool" or not (asked or answer):
        return None
    defined = [load(it.get("tool.json_schema")) for it in _numbered(given, "llm.tools")]
    tools = load(given.get("gen_ai.tool.definitions")) or defined
    start = str(span.get("startTimeUnixNano") or span.get("start_time") or span.get("startTime") or "")
    model = as_text(next(filter(None, map(given.get, _MODEL_KEYS)), ""))
    is_summary = operation in _SUMMARIES or not (operation or model)
    return Generation(_trace_of(span), start, asked, answer, tools, model, line, is_summary)


def _from_event(role: str, fields: Json) -> list[Json]:
    """Reads one message from an event of the older conventions. Strands fills it with Bedrock's blocks."""
    body = as_dict(load(fields.get("gen_ai.event.content"))) or fields
    body = as_dict(load(body.get("message"))) or {"content": body.get("message"), **body}
    blocks = dicts_in(load(body.get("content")))
    if blocks and all(it.keys() & ({"toolResult"} if role == "tool" else _BLOCKS) for it in blocks):
        return [{"role": "user" if role == "tool" else role, "content": blocks}]
    if role == "tool":
        return written(role, [reply(body.get("content"), body.get("id") or body.get("tool_call_id"))])
    made = as_list(load(body.get("tool_calls")))
    calls = {"tool_calls": made} if made else {}
    return traced_messages([{"role": role, "content": body.get("content"), **calls}])


def _numbered(attributes: Json, prefix: str) -> list[Json]:
    """Gathers the attributes `prefix.0.a` and `prefix.1.a` into a list of objects."""
    found: dict[int, Json] = {}
    for key, value in attributes.items():
        if match := re.fullmatch(rf"{re.escape(prefix)}\.(\d{{1,6}})\.(?:message\.|tool_call\.)?(.+)", key):
            found.setdefault(int(match[1]), {})[match[2].removeprefix("function.")] = value
    return [found[number] for number in sorted(found)]


def _flat_messages(attributes: Json, *prefixes: str) -> list[Json]:
    listed = (fields for prefix in prefixes for fields in _numbered(attributes, prefix))
    return [message for fields in listed for message in _from_flat(fields)]


def _from_flat(fields: Json) -> list[Json]:
    parts = (as_text(it.get("message_content.text")) for it in _numbered(fields, "contents"))
    text = as_text(fields.get("content")) or "".join(parts)
    if fields.get("tool_call_id") or fields.get("role") == "tool":
        return written("tool", [reply(text, fields.get("tool_call_id"), fields.get("name"))])
    calls = [call(it.get("name"), it.get("arguments"), it.get("id")) for it in _numbered(fields, "tool_calls")]
    return written(fields.get("role") or "assistant", [Text(text) if text else None, *calls])


def is_langfuse(value: Any) -> bool:
    observed = _observations_in(value)
    return any({"startTime", "type"} <= it.keys() and ("traceId" in it or "input" in it) for it in observed)


def _observations_in(value: Any) -> list[Json]:
    fields = as_dict(value)
    listed = fields.get("observations") or as_dict(fields.get("trace")).get("observations") or fields.get("data")
    return list(map(as_dict, as_list(listed) or [value]))


def read_langfuse(items: Sequence[Item]) -> Iterator[LogItem]:
    observed = ((item.line, it) for item in items for it in _observations_in(item.value))
    return stitched(_from_observation(it, line) for line, it in observed if it.get("type") == "GENERATION")


def _from_observation(observation: Json, line: int) -> Generation:
    given, output = load(observation.get("input")), load(observation.get("output"))
    attributes = as_dict(as_dict(load(observation.get("metadata"))).get("attributes"))
    listed = [it["content"] for it in dicts_in(given) if _lists_a_tool(it)]
    tools = listed or tools_in(as_dict(given)) or load(attributes.get("gen_ai.tool.definitions"))
    answer = traced_messages([{"role": "assistant", "content": output}] if isinstance(output, str) else output)
    trace, start = str(observation.get("traceId") or line), as_text(observation.get("startTime"))
    return Generation(trace, start, traced_messages(given), answer, tools, as_text(observation.get("model")), line)
