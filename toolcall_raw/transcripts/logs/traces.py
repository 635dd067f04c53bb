"""Traces: OpenTelemetry's GenAI and OpenInference spans, and Langfuse's observations."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ...model.exact import load
from ...model.message import Text
from ...model.plain import as_dict, as_list, as_text
from ...model.values import Json
from ...wire.requests import tools_in
from ..files import Item
from ..forms.parts import call, reply, written
from .found import Found
from .stitching import Generation, stitched
from .traced import is_definition, traced_messages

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
    """OTLP wraps each value in its type, and writes a map as a list."""
    if isinstance(value, list):
        return {as_text(as_dict(it).get("key")): _plain(as_dict(it).get("value")) for it in value}
    [(kind, inner), *_] = [*as_dict(value).items(), ("", None)]
    if kind == "arrayValue":
        return list(map(_plain, as_list(as_dict(inner).get("values"))))
    return _plain(as_list(as_dict(inner).get("values"))) if kind == "kvlistValue" else inner


def read_spans(items: Sequence[Item]) -> Iterator[Found]:
    return stitched(it for item in items for span in _spans_in(item.value) if (it := _from_span(span, item.line)))


def _attributes_of(holder: Any) -> Json:
    given = as_dict(holder).get("attributes")
    return as_dict(_plain(given) if isinstance(given, list) else given)


def _from_span(span: Json, line: int) -> Generation | None:
    """An agent's span only repeats those of its requests, and a tool's holds no request."""
    listed = map(as_dict, as_list(span.get("events") or span.get("span_events")))
    events = [(as_text(it.get("name") or it.get("event_name")), _attributes_of(it)) for it in listed]
    given = {key: it for name, fields in events if name == _DETAILS for key, it in fields.items()} | _attributes_of(
        span
    )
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
    """The older conventions have an event for each message. Strands fills it with Bedrock's blocks."""
    body = as_dict(load(fields.get("gen_ai.event.content"))) or fields
    body = as_dict(load(body.get("message"))) or {"content": body.get("message"), **body}
    blocks = list(map(as_dict, as_list(load(body.get("content")))))
    if blocks and all(it.keys() & ({"toolResult"} if role == "tool" else _BLOCKS) for it in blocks):
        return [{"role": "user" if role == "tool" else role, "content": blocks}]
    if role == "tool":
        return written(role, [reply(body.get("content"), body.get("id") or body.get("tool_call_id"))])
    calls = {"tool_calls": made} if (made := as_list(load(body.get("tool_calls")))) else {}
    return traced_messages([{"role": role, "content": body.get("content"), **calls}])


def _numbered(attributes: Json, prefix: str) -> list[Json]:
    """`prefix.0.a` and `prefix.1.a` as a list of objects."""
    found: dict[int, Json] = {}
    for key, value in attributes.items():
        if match := re.fullmatch(rf"{re.escape(prefix)}\.(\d{{1,6}})\.(?:message\.|tool_call\.)?(.+)", key):
            found.setdefault(int(match[1]), {})[match[2].removeprefix("function.")] = value
    return [found[number] for number in sorted(found)]


def _flat_messages(attributes: Json, *prefixes: str) -> list[Json]:
    return [
        message for prefix in prefixes for fields in _numbered(attributes, prefix) for message in _from_flat(fields)
    ]


def _from_flat(fields: Json) -> list[Json]:
    text = as_text(fields.get("content")) or "".join(
        as_text(it.get("message_content.text")) for it in _numbered(fields, "contents")
    )
    if fields.get("tool_call_id") or fields.get("role") == "tool":
        return written("tool", [reply(text, fields.get("tool_call_id"), fields.get("name"))])
    calls = [call(it.get("name"), it.get("arguments"), it.get("id")) for it in _numbered(fields, "tool_calls")]
    return written(fields.get("role") or "assistant", [Text(text) if text else None, *calls])


def is_langfuse(value: Any) -> bool:
    return any(
        "startTime" in it and "type" in it and ("traceId" in it or "input" in it) for it in _observations_in(value)
    )


def _observations_in(value: Any) -> list[Json]:
    fields = as_dict(value)
    listed = fields.get("observations") or as_dict(fields.get("trace")).get("observations") or fields.get("data")
    return list(map(as_dict, as_list(listed) or [value]))


def read_langfuse(items: Sequence[Item]) -> Iterator[Found]:
    observed = (
        (item.line, it) for item in items for it in _observations_in(item.value) if it.get("type") == "GENERATION"
    )
    return stitched(_from_observation(it, line) for line, it in observed)


def _from_observation(observation: Json, line: int) -> Generation:
    given, output = load(observation.get("input")), load(observation.get("output"))
    attributes = as_dict(as_dict(load(observation.get("metadata"))).get("attributes"))
    listed = [it["content"] for it in map(as_dict, as_list(given)) if is_definition(it)]
    tools = listed or tools_in(as_dict(given)) or load(attributes.get("gen_ai.tool.definitions"))
    answer = traced_messages([{"role": "assistant", "content": output}] if isinstance(output, str) else output)
    trace, start = str(observation.get("traceId") or line), as_text(observation.get("startTime"))
    return Generation(trace, start, traced_messages(given), answer, tools, as_text(observation.get("model")), line)
