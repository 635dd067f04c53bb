"""Reads the runs that agent frameworks and benchmarks store: ATIF, Inspect, Google's ADK and tau2.

As in `agent_logs.py`, each format has an `is_…` and a `read_…`, which `reader.py` lists in a table. One run may give
several threads, such as a subagent's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..model.jsondata import as_dict, as_list, as_text, dicts_in
from ..model.message import Part, Reasoning
from ..model.values import Json
from .conversation import LoggedMessage, LogItem, PlainRecord, Thread
from .files import Item
from .frameworks import call, contents, flat_or_nested_call, from_inspect, reply, written
from .traces import Generation, stitched

_ATTACHMENT = "attachment://"


def each_run(
    is_own: Callable[[Any], bool], read: Callable[[Json, int], Iterator[LogItem]]
) -> Callable[[Sequence[Item]], Iterator[LogItem]]:
    """Makes the reader of a file in which each value is a whole run. Any other value is read as a record."""

    def read_all(items: Sequence[Item]) -> Iterator[LogItem]:
        for item in items:
            yield from read(item.value, item.line) if is_own(item.value) else [PlainRecord(item.value, item.line)]

    return read_all


def is_atif(value: Any) -> bool:
    return any({"step_id", "source"} <= it.keys() for it in dicts_in(as_dict(value).get("steps")))


def read_atif(run: Json, line: int) -> Iterator[LogItem]:
    agent = as_dict(run.get("agent"))
    placed: list[LoggedMessage] = []
    for step in dicts_in(run.get("steps")):
        model = as_text(step.get("model_name") or agent.get("model_name"))
        placed += (LoggedMessage(it, line, model) for it in _from_step(step))
    yield Thread(placed, agent.get("tool_definitions"))
    for subagent in dicts_in(run.get("subagent_trajectories")):
        yield from read_atif(subagent, line)


def _from_step(step: Json) -> list[Json]:
    """Converts a step. A result that names no call is the screen after it, and answers the calls that have no other."""
    made = dicts_in(step.get("tool_calls"))
    calls = [call(it.get("function_name"), it.get("arguments"), it.get("tool_call_id")) for it in made]
    results = dicts_in(as_dict(step.get("observation")).get("results"))
    named = [reply(it.get("content"), it["source_call_id"]) for it in results if it.get("source_call_id")]
    others = [it.get("content") for it in results if not it.get("source_call_id")]
    answered = {it.call.id for it in named if it.call}
    if others and (waiting := [it for it in calls if it.id not in answered]):
        shares = [""] * (len(waiting) - len(others)) + others
        named += (reply(content, it.id) for it, content in zip(waiting, shares, strict=False))
        others = shares[len(waiting) :]
    own: list[Part] = [Reasoning(as_text(step.get("reasoning_content"))), *contents(step.get("message")), *calls]
    role = "assistant" if step.get("source") == "agent" else step.get("source")
    seen = [part for content in others for part in contents(content)]
    return written(role, [*own, *named] if len(own) > 1 else named) + written("user", seen)


def is_inspect_log(value: Any) -> bool:
    """Whether it is a whole log, or one sample of an `.eval` archive."""
    fields = as_dict(value)
    is_sample = {"epoch", "messages", "events"} <= fields.keys()
    return is_sample or ("task" in as_dict(fields.get("eval")) and "samples" in fields)


def read_inspect_log(log: Json, line: int) -> Iterator[LogItem]:
    for sample in dicts_in(log["samples"]) if "samples" in log else [log]:
        yield from stitched(_generations_in(sample, line))


def _generations_in(sample: Json, line: int) -> Iterator[Generation]:
    """The sample's own messages, and then the requests that made other calls, such as a subagent's or a scorer's."""
    attachments, pool = as_dict(sample.get("attachments")), as_list(as_dict(sample.get("events_data")).get("messages"))

    def messages(stored: Any) -> list[Json]:
        return [it for message in dicts_in(_attached(stored, attachments)) for it in from_inspect(message, {})]

    events = [it for it in dicts_in(sample.get("events")) if it.get("event") == "model"]
    tools = {as_text(it.get("name")): it for event in events for it in dicts_in(event.get("tools"))}
    listed = [{key: it[key] for key in ("name", "description", "parameters") if key in it} for it in tools.values()]
    offered = _attached(listed, attachments)
    model = as_text(as_dict(sample.get("output")).get("model"))
    known = _call_ids(dicts_in(sample.get("messages")))
    yield Generation("", "", messages(sample.get("messages")), [], offered, model, line)
    awaits_results = False
    for event in events:
        output = as_dict(event.get("output"))
        answer = [as_dict(it.get("message")) for it in dicts_in(output.get("choices"))[:1]]
        made = _call_ids(answer)
        if made - known or (awaits_results and not made):
            spans = [it for it in as_list(event.get("input_refs")) if [*map(type, as_list(it))] == [int, int]]
            asked = event.get("input") or [it for start, end in spans for it in pool[start:end]]
            yield Generation("", "", messages(asked), messages(answer), offered, as_text(output.get("model")), line)
        awaits_results = bool(made - known)


def _call_ids(messages: list[Json]) -> set[str]:
    return {str(it.get("id")) for message in messages for it in dicts_in(message.get("tool_calls"))}


def _attached(value: Any, attachments: Json) -> Any:
    """Puts each long text back in, which Inspect keeps once and refers to as `attachment://…`."""
    if isinstance(value, dict):
        return {key: _attached(item, attachments) for key, item in value.items()}
    if isinstance(value, list):
        return [_attached(item, attachments) for item in value]
    return attachments.get(value[len(_ATTACHMENT) :], value) if as_text(value).startswith(_ATTACHMENT) else value


def is_adk(value: Any) -> bool:
    """Whether it is a session, or one of its events."""
    events = dicts_in(as_dict(value).get("events")) or [as_dict(value)]
    return any("author" in it and "parts" in as_dict(it.get("content")) for it in events)


def read_adk(items: Sequence[Item]) -> Iterator[LogItem]:
    """Reads events, whose contents are Gemini messages. Agents that run side by side each have a `branch`."""
    threads: dict[tuple[int, str], list[LoggedMessage]] = {}
    for number, item in enumerate(items, 1):
        listed = dicts_in(as_dict(item.value).get("events"))
        for event in listed or [as_dict(item.value)]:
            if as_list((content := as_dict(event.get("content"))).get("parts")) and not event.get("partial"):
                thread = threads.setdefault((number if listed else 0, as_text(event.get("branch"))), [])
                role = content.get("role") or ("user" if event.get("author") == "user" else "model")
                model = as_text(event.get("model_version") or event.get("modelVersion"))
                thread.append(LoggedMessage({**content, "role": role}, item.line, model))
    yield from map(Thread, threads.values())


def is_tau2(value: Any) -> bool:
    """Whether it is a benchmark's results, one simulation, its list of messages, or one of those."""
    messages = (message for run in _simulations(value) for message in run)
    return any("requestor" in it for message in messages for it in (message, *dicts_in(message.get("tool_calls"))))


def _simulations(value: Any) -> list[list[Json]]:
    fields = as_dict(value)
    listed = [it.get("messages") for it in dicts_in(fields.get("simulations"))]
    return list(map(dicts_in, listed or [as_list(value) or fields.get("messages") or [value]]))


def read_tau2(items: Sequence[Item]) -> Iterator[LogItem]:
    """Reads each simulation.

    The simulated user may have tools too: that is a second thread, with it as the assistant.
    """
    loose = [(it.line, it.value) for it in items if "role" in as_dict(it.value)]
    whole = [it for it in items if "role" not in as_dict(it.value)]
    runs = [(it, [(it.line, each) for each in run]) for it in whole for run in _simulations(it.value)]
    for item, run in [*runs, (items[0], loose)]:
        fields = as_dict(item.value)
        info = as_dict(fields.get("info"))
        yield _thread_of("assistant", run, as_dict(info.get("agent_info")), fields.get("tools"))
        if any(each.get("role") == "user" and each.get("tool_calls") for _, each in run):
            yield _thread_of("user", run, as_dict(info.get("user_info")), None)


def _thread_of(speaker: str, run: list[tuple[int, Json]], about: Json, tools: Any) -> Thread:
    model = as_text(about.get("llm"))
    return Thread([LoggedMessage(it, line, model) for line, each in run for it in _seen_by(speaker, each)], tools)


def _seen_by(speaker: str, message: Json) -> list[Json]:
    """Converts a message for the thread in which `speaker` is the assistant."""
    role = message.get("role")
    if role == "tool":
        given = dicts_in(message.get("tool_messages")) or [message]
        own = (it for it in given if it.get("requestor", "assistant") == speaker)
        results = ((it.get("content"), it.get("id") or it.get("tool_call_id"), bool(it.get("error"))) for it in own)
        return written(role, [reply(content, call_id, failed=failed) for content, call_id, failed in results])
    if role != speaker:
        return written("user" if role == "assistant" else role, contents(message.get("content")))
    calls = map(flat_or_nested_call, dicts_in(message.get("tool_calls")))
    return written("assistant", [*contents(message.get("content")), *calls])
