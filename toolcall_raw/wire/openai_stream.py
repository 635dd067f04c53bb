"""The streaming half of the OpenAI format: deltas as servers really send them."""

from __future__ import annotations

import io
from typing import Any

from ..plain import sendable, to_json
from ..repair.strict import NOT_STRICT, decode_strict
from ..values import Json, Limits
from .base import Assembler, Listener
from .fields import as_dict, as_id, as_key, as_list, as_text, joined, text_of, without

_REASONING_KEYS = ("reasoning_content", "reasoning")
_TEXT_KEYS = frozenset({"content", "refusal", *_REASONING_KEYS})
_CALL_KEYS = frozenset({"index", "id", "type", "function", "custom"})
_DETAIL_TEXTS = ("text", "summary")


def _is_whole(text: str) -> bool:
    return decode_strict(text, Limits.depth) is not NOT_STRICT


class _Call:
    def __init__(self) -> None:
        self.id = ""
        self.name = ""
        self.custom = False
        self.announced = False
        self.extra: Json = {}
        self.text = io.StringIO()
        self.last = ""  # The latest fragment.
        self.growing = True  # Each fragment has repeated the one before it.

    @property
    def looks_finished(self) -> bool:
        return self.last.rstrip().endswith("}")

    def add(self, fragment: str) -> None:
        if self.growing and self.last != "{}" and not fragment.startswith(self.last):
            self.growing = False
        self.last = fragment
        self.text.write(fragment)

    def arguments(self, cut_off: bool) -> str:
        """The plain join comes first. Only if that fails may the last fragment be a copy of the whole."""
        plain = joined(self.text)
        if self.custom or cut_off or _is_whole(plain):  # Cut off, `{"a":` and `{"a":1}` would look cumulative too.
            return plain
        repeats = self.growing or self.last.startswith(plain[: -len(self.last)])
        return self.last if repeats and _is_whole(self.last) else plain


class ChunkAssembler(Assembler):
    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self._texts: dict[str, io.StringIO] = {}
        self._others: dict[str, list[Any]] = {}
        self._calls: list[_Call] = []
        self._by_index: dict[object, _Call] = {}
        self._by_id: dict[str, _Call] = {}
        self._latest: _Call | None = None
        self._finish_reason: Any = None
        self._usage: Any = None

    def feed(self, chunk: Json) -> None:
        if usage := chunk.get("usage"):
            self._usage = usage
        choices = chunk.get("choices")
        for choice in choices if type(choices) is list else ():
            if not isinstance(choice, dict) or choice.get("index"):  # With n > 1, only the first choice is read.
                continue
            # Some servers send a last "stop" after the real reason.
            if (reason := choice.get("finish_reason")) and (reason != "stop" or not self._finish_reason):
                self._finish_reason = reason
            delta = choice.get("delta")
            if not isinstance(delta, dict):
                delta = self._in_place_of_delta(choice)
            for key, value in delta.items():
                if key == "tool_calls":
                    for piece in value if type(value) is list else [value] if value else ():
                        self._feed_call(piece if isinstance(piece, dict) else {"function": {"arguments": piece}})
                elif value is not None:
                    self._feed_field(key, value, delta)

    def _in_place_of_delta(self, choice: Json) -> Json:
        """A whole message, from a server that ignored `stream`; or the Completions endpoint's text."""
        if self.size or self._calls or "message" not in choice:
            return {"content": choice.get("text")}
        message = as_dict(choice["message"])
        calls = [{**as_dict(call), "index": index} for index, call in enumerate(as_list(message.get("tool_calls")))]
        return {**message, "tool_calls": calls}

    def _feed_field(self, key: str, value: Any, delta: Json) -> None:
        if key == "function_call":
            self._feed_call({"index": "legacy", "function": value})
        elif key in _TEXT_KEYS:
            for part in as_list(value):  # Mistral streams its reasoning as parts of the content.
                self.listener.on_reasoning(text_of(as_dict(part).get("thinking")))
            text = text_of(value)
            self.size += len(text)
            if key not in self._texts:
                self._texts[key] = io.StringIO()
            self._texts[key].write(text)
            if key == "content":
                self.listener.on_text(text)
            elif key == "reasoning_content" or (key == "reasoning" and not delta.get("reasoning_content")):
                self.listener.on_reasoning(text)
        elif key != "role":
            value = sendable(value)
            self.size += len(str(value))
            self._others.setdefault(key, []).append(value)

    def _feed_call(self, piece: Json) -> None:
        inner = piece.get("function")
        if len(piece) == 2 and type(inner) is dict and len(inner) == 1 and type(index := piece.get("index")) is int:
            # Nearly every chunk is just one more fragment of an open call.
            call, fragment = self._by_index.get(index), inner.get("arguments")
            if call and call.announced and fragment and type(fragment) is str:
                self.size += len(fragment)
                self._latest = call
                call.add(fragment)
                return
        custom = piece.get("type") == "custom" or (not inner and bool(piece.get("custom")))
        inner = as_dict(piece.get("custom") if custom else piece.get("function", piece))
        name, fragment = as_text(inner.get("name")), inner.get("input" if custom else "arguments")
        fragment = "" if fragment is None else fragment if isinstance(fragment, str) else to_json(sendable(fragment))
        call_id = as_id(piece.get("id"))
        call = self._latest = self._route(as_key(piece.get("index")), call_id, name, fragment)
        call.custom |= custom
        if call_id and not call.id:
            call.id = call_id
            self._by_id[call_id] = call
        if name:
            call.name = (name if name.startswith(call.name) else call.name + name)[:1000]
        if extra := {key: value for key, value in without(piece, *_CALL_KEYS, "name", "arguments").items() if value}:
            call.extra.update(sendable(extra))
        self.size += len(fragment) + len(name) + 1
        if fragment:
            call.add(fragment)
        if call.name and not call.announced and (fragment or self.listener.offers(call.name)):
            call.announced = True
            self.listener.on_call(call.name, call.id)

    def _route(self, index: object, call_id: str, name: str, fragment: str) -> _Call:
        call = self._latest if index is None else self._by_index.get(index)
        known = self._by_id.get(call_id)
        if known and (call or not name) and not (call and call.id == call_id):
            call = known
        if call is None or (name and call.name and self._starts_another(call, index, call_id, name, fragment)):
            call = _Call()
            self._calls.append(call)
        self._by_index[index] = call
        return call

    def _starts_another(self, call: _Call, index: object, call_id: str, name: str, fragment: str) -> bool:
        """A piece has a name, and so has the call that it points to."""
        if call_id and call.id and call_id != call.id:
            # Some servers give each fragment an id of its own.
            return name != call.name or not fragment or fragment.lstrip().startswith("{") or call.custom
        if name != call.name:
            return call.looks_finished or (self.listener.offers(call.name) and self.listener.offers(name))
        return index is None and not call_id and _is_whole(fragment) and call.looks_finished and _is_whole(call.last)

    def open_arguments(self) -> Any:
        call = self._latest
        if call is None:
            return None
        text = call.last if call.growing else joined(call.text)
        return {"input": joined(call.text)} if call.custom else text.removeprefix("{}") or "{}"

    def response(self, cut_off: bool) -> Json:
        cut_off = self._finish_reason == "length" or (cut_off and not self._finish_reason)
        message: Json = {"role": "assistant", "content": None}
        message.update({key: _merge(values) for key, values in self._others.items()})
        message.update({key: joined(text) for key, text in self._texts.items()})
        calls = [call for call in self._calls if call.name or call.id or call.last]
        if calls:
            message["tool_calls"] = [_write(call, cut_off) for call in calls]
        return {"choices": [{"message": message, "finish_reason": self._finish_reason}], "usage": self._usage}


def _write(call: _Call, cut_off: bool) -> Json:
    kind, key = ("custom", "input") if call.custom else ("function", "arguments")
    return {"id": call.id, "type": kind, kind: {"name": call.name, key: call.arguments(cut_off)}, **call.extra}


def _merge(values: list[Any]) -> Any:
    """The pieces of a field that we do not know, such as a signature or OpenRouter's `reasoning_details`."""
    if all(isinstance(value, list) for value in values):
        return _join_details([item for value in values for item in value])
    if all(isinstance(value, dict) for value in values):
        grouped: dict[str, list[Any]] = {}
        for value in values:
            for key, item in value.items():
                grouped.setdefault(key, []).append(item)
        return {key: _merge(items) for key, items in grouped.items()}
    if all(isinstance(value, str) for value in values) and len(set(values)) > 1:
        return "".join(values)
    return values[-1]


def _join_details(items: list[Any]) -> list[Any]:
    """Neighbouring pieces of one text item are that item. All others stay as they came."""
    runs: list[list[Any]] = []
    for item in items:
        if runs and _detail_key(item) and _detail_key(item) == _detail_key(runs[-1][0]):
            runs[-1].append(item)
        else:
            runs.append([item])
    return [run[0] if len(run) == 1 else _join_run(run) for run in runs]


def _detail_key(item: Any) -> tuple[Any, Any] | None:
    kind = as_text(as_dict(item).get("type"))
    return (kind, item.get("index")) if kind.removeprefix("reasoning.") in _DETAIL_TEXTS and "index" in item else None


def _join_run(run: list[Json]) -> Json:
    merged = {**run[0], **{key: value for item in run for key, value in item.items() if value}}
    return merged | {key: "".join(as_text(item.get(key)) for item in run) for key in _DETAIL_TEXTS if key in merged}
