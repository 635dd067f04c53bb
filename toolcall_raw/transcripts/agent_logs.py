"""Reads the session logs of coding agents: Claude Code, Codex, Gemini CLI and pi.

Such a log has a line for each event, and only makes sense as a whole. Each format has two functions: `is_…` knows one
of its lines, and `read_…` turns all of them into threads of messages. `reader.py` lists them in a table.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from typing import Any

from ..model.jsondata import as_dict, as_list, as_text, dicts_in
from ..model.values import Json
from ..wire.codecs import named
from ..wire.fields import text_of
from .conversation import LoggedMessage, LogItem, Thread
from .files import Item
from .frameworks import call, contents, from_pi, is_pi, reply, written


def is_claude_code(value: Any) -> bool:
    return {"sessionId", "uuid"} <= as_dict(value).keys() and isinstance(value.get("message"), dict)


def read_claude_code(items: Sequence[Item]) -> Iterator[LogItem]:
    """Reads a thread for the session and each subagent.

    Each block of a response has its own line, so those are joined.
    """
    chains: dict[str, dict[str, Item]] = collections.defaultdict(dict)
    for item in items:
        if is_claude_code(entry := _unless_relayed(item.value)):
            chain = str((entry["sessionId"], entry.get("isSidechain") and (entry.get("agentId") or True)))
            chains[chain][str(entry["uuid"])] = item._replace(value=entry)
    for chain_items in chains.values():
        placed: list[LoggedMessage] = []
        responses: dict[str, Json] = {}
        results = None
        for item in chain_items.values():
            given = item.value["message"]
            message = {"role": given.get("role"), "content": given.get("content")}
            blocks = as_list(message["content"])
            kinds = {as_text(as_dict(it).get("type")) for it in blocks}
            is_results = kinds == {"tool_result"}
            whole = results if is_results else responses.get(as_text(given.get("id")))
            # A local server may give every response the same id, so after a result only a call joins the last one.
            if whole is not None and (whole is placed[-1].message or is_results or "tool_use" in kinds):
                whole["content"] = as_list(whole["content"]) + blocks
                continue
            placed.append(LoggedMessage(message, item.line, as_text(given.get("model"))))
            results = message if is_results else None
            if as_text(given.get("id")):
                responses[given["id"]] = message
        yield Thread([it._replace(message=sent) for it in placed if (sent := _without_blanks(it.message))["content"]])


def _unless_relayed(entry: Any) -> Any:
    """Unwraps a subagent's entry, which may be logged within a `progress` entry of its parent."""
    data = as_dict(as_dict(entry).get("data"))
    if data.get("type") != "agent_progress":
        return entry
    chain = {"sessionId": entry.get("sessionId"), "isSidechain": True, "agentId": data.get("agentId")}
    return chain | as_dict(data.get("message"))


def _without_blanks(message: Json) -> Json:
    """Drops blank texts, as the agent does when it sends the message."""
    blocks = [it for it in as_list(message["content"]) if as_dict(it).get("type") != "text" or text_of([it]).strip()]
    return {**message, "content": blocks} if isinstance(message["content"], list) else message


def is_codex(value: Any) -> bool:
    return as_dict(value).get("type") in ("session_meta", "response_item") and isinstance(value.get("payload"), dict)


def read_codex(items: Sequence[Item]) -> Iterator[LogItem]:
    """Reads the `response_item` lines. The `event_msg` lines only repeat them, for Codex's display."""
    placed, model = [], ""
    for item in items:
        kind, payload = as_dict(item.value).get("type"), as_dict(as_dict(item.value).get("payload"))
        model = as_text(payload.get("model")) if kind == "turn_context" else model
        placed += [LoggedMessage(payload, item.line, model)] if kind == "response_item" else []
    yield Thread(placed)


def is_gemini_cli(value: Any) -> bool:
    return {"sessionId", "projectHash"} <= as_dict(value).keys()


def read_gemini_cli(items: Sequence[Item]) -> Iterator[LogItem]:
    """Reads one JSON object, or a line for each message. A later line with a message's id takes its place."""
    sessions: list[dict[str, tuple[int, Json]]] = [{}]
    for item in items:
        fields = as_dict(item.value)
        if is_gemini_cli(fields) and "messages" in fields:
            sessions.append({})
        for entry in map(as_dict, as_list((as_dict(fields.get("$set")) or fields).get("messages")) or [fields]):
            if entry.get("type") in ("user", "gemini") or entry.get("toolCalls"):
                sessions[-1][str(entry.get("id") or len(sessions[-1]))] = item.line, entry
    for session in sessions:
        entries = session.values()
        said = ((line, as_text(entry.get("model")), _from_gemini_cli(entry)) for line, entry in entries)
        yield Thread([LoggedMessage(it, line, model) for line, model, messages in said for it in messages])


def _from_gemini_cli(entry: Json) -> list[Json]:
    calls, text = dicts_in(entry.get("toolCalls")), text_of(entry.get("content"))
    made = [call(it.get("name"), it.get("args"), it.get("id")) for it in calls]
    results = []
    for it in (it for it in calls if it.get("result")):
        parts = named("gemini").decode({"parts": it["result"]}).parts
        content = "\n".join(getattr(part, "text", "") for part in parts)
        results.append(reply(content, it.get("id"), it.get("name"), it.get("status") != "success"))
    role = "user" if entry.get("type") == "user" else "assistant"
    return written(role, [*contents(text), *made, *results])


def is_pi_session(value: Any) -> bool:
    entry = as_dict(value)
    return entry.get("type") in ("message", "message_end") and is_pi(as_dict(entry.get("message")))


def read_pi_session(items: Sequence[Item]) -> Iterator[LogItem]:
    """Reads a session, which is a tree. Each branch is a thread from where it forks, so that each call counts once."""
    threads: list[list[LoggedMessage]] = [[]]
    ends: dict[str, list[LoggedMessage]] = {}  # Each thread, by the id of its last entry.
    for item in items:
        entry = as_dict(item.value)
        if entry.get("type") == "session" or "parentId" in entry:
            thread = ends.pop(str(entry.get("parentId")), None)
            threads.append([] if thread is None else thread)
            ends[str(entry.get("id"))] = threads[-1]
        if entry.get("type") in ("message", "message_end"):
            message = as_dict(entry.get("message"))
            threads[-1] += (LoggedMessage(it, item.line, as_text(message.get("model"))) for it in from_pi(message, {}))
    yield from map(Thread, {id(it): it for it in threads}.values())
