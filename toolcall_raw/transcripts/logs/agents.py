"""The logs of coding agents: Claude Code, Codex and Gemini CLI."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from typing import Any

from ...model.message import Text
from ...model.plain import as_dict, as_list, as_text
from ...model.values import Json
from ...wire.codecs import named
from ...wire.fields import text_of
from ..files import Item
from .found import Found, Thread, call, reply, written


def _thread(placed: Sequence[tuple[int, Json]], **more: Any) -> Thread:
    return Thread([message for _, message in placed], placed[0][0], tuple(line for line, _ in placed), **more)


def is_claude_code(value: Any) -> bool:
    return {"sessionId", "uuid"} <= as_dict(value).keys() and isinstance(value.get("message"), dict)


def read_claude_code(items: Sequence[Item]) -> Iterator[Found]:
    """Each block of a response has its own line, and a result may come before the response's next block."""
    chains: dict[str, dict[str, Item]] = collections.defaultdict(dict)
    for item in items:
        if is_claude_code(entry := item.value):
            chain = str((entry["sessionId"], entry.get("isSidechain") and (entry.get("agentId") or True)))
            chains[chain][str(entry["uuid"])] = item
    for chain_items in chains.values():
        placed: list[tuple[int, Json]] = []
        responses: dict[str, Json] = {}
        model, results = "", None
        for item in chain_items.values():
            given = item.value["message"]
            message = {"role": given.get("role"), "content": given.get("content")}
            model = as_text(given.get("model")) or model
            blocks = as_list(message["content"])
            kinds = {as_text(as_dict(it).get("type")) for it in blocks}
            is_results = kinds == {"tool_result"}
            whole = results if is_results else responses.get(as_text(given.get("id")))
            # A local server may give every response the same id, so after a result only a call joins the last one.
            if whole is not None and (whole is placed[-1][1] or is_results or "tool_use" in kinds):
                whole["content"] = as_list(whole["content"]) + blocks
                continue
            placed.append((item.line, message))
            results = message if is_results else None
            if as_text(given.get("id")):
                responses[given["id"]] = message
        filled = [(line, sent) for line, it in placed if (sent := _without_blanks(it))["content"]]
        yield _thread(filled, model=model) if filled else Thread([], placed[0][0])


def _without_blanks(message: Json) -> Json:
    """The agent leaves these out when it sends the message."""
    blocks = [it for it in as_list(message["content"]) if as_dict(it).get("type") != "text" or text_of([it]).strip()]
    return {**message, "content": blocks} if isinstance(message["content"], list) else message


def is_codex(value: Any) -> bool:
    return as_dict(value).get("type") in ("session_meta", "response_item") and isinstance(value.get("payload"), dict)


def read_codex(items: Sequence[Item]) -> Iterator[Found]:
    """Its `event_msg` lines only repeat the items, for its own display."""
    payloads = [
        (item.line, as_dict(item.value).get("type"), as_dict(as_dict(item.value).get("payload"))) for item in items
    ]
    models = (as_text(payload.get("model")) for _, kind, payload in reversed(payloads) if kind == "turn_context")
    if placed := [(line, payload) for line, kind, payload in payloads if kind == "response_item"]:
        yield _thread(placed, model=next(models, ""))


def is_gemini_cli(value: Any) -> bool:
    return {"sessionId", "projectHash"} <= as_dict(value).keys()


def read_gemini_cli(items: Sequence[Item]) -> Iterator[Found]:
    """One JSON object, or a line for each message. A later line with a message's id takes its place."""
    sessions: list[dict[str, tuple[int, Json]]] = [{}]
    for item in items:
        fields = as_dict(item.value)
        sessions += [{}] * (is_gemini_cli(fields) and "messages" in fields)
        for entry in map(as_dict, as_list((as_dict(fields.get("$set")) or fields).get("messages")) or [fields]):
            if entry.get("type") in ("user", "gemini") or entry.get("toolCalls"):
                sessions[-1][str(entry.get("id") or len(sessions[-1]))] = item.line, entry
    for session in sessions:
        if placed := [(line, message) for line, entry in session.values() for message in _from_gemini_cli(entry)]:
            yield _thread(placed, model=max(as_text(entry.get("model")) for _, entry in session.values()))


def _from_gemini_cli(entry: Json) -> list[Json]:
    calls, text = list(map(as_dict, as_list(entry.get("toolCalls")))), text_of(entry.get("content"))
    made = [call(it.get("name"), it.get("args"), it.get("id")) for it in calls]
    results = [
        reply(
            "\n".join(getattr(part, "text", "") for part in named("gemini").decode({"parts": it["result"]}).parts),
            it.get("id"),
            it.get("name"),
            it.get("status") != "success",
        )
        for it in calls
        if it.get("result")
    ]
    return written(
        "user" if entry.get("type") == "user" else "assistant", [Text(text) if text else None, *made, *results]
    )
