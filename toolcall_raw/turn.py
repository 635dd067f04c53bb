"""`Turn`: one model output, judged; and the messages that answer it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .attempt import Attempt
from .errors import PairingError, UsageError
from .plain import encodable, sendable, to_json
from .values import Call, InvalidCall, Json, Result, Usage
from .wire import formats, mcp
from .wire.base import Format, Outgoing, Reading


class Origin(NamedTuple):
    """What a turn was read from, which its echo needs."""

    reading: Reading
    sources: list[Attempt]  # One for each of the turn's attempts.


@dataclass(frozen=True, init=False)
class Turn:
    """Made by `Toolbox.parse` and `Stream.close`."""

    calls: tuple[Call, ...]
    invalid_calls: tuple[InvalidCall, ...]
    attempts: tuple[Call | InvalidCall, ...] = field(repr=False)
    content: str
    reasoning: str
    refusal: str | None
    error: str | None
    finish_reason: str | None
    usage: Usage | None
    api: str

    def __init__(self, attempts: list[Call | InvalidCall], sources: list[Attempt], reading: Reading, api: str) -> None:
        everything = tuple(attempts)
        invalid = [attempt for attempt in everything if type(attempt) is InvalidCall]
        # One assignment: a frozen dataclass's own __init__ would be a third of the cost of parsing a call.
        object.__setattr__(self, "__dict__", {
            "calls": tuple([attempt for attempt in everything if type(attempt) is Call]) if invalid else everything,
            "invalid_calls": tuple(invalid),
            "attempts": everything,
            "content": reading.content,
            "reasoning": reading.reasoning,
            "refusal": reading.refusal,
            "error": reading.error,
            "finish_reason": reading.finish_reason,
            "usage": reading.usage,
            "api": api,
            "_reading": reading,
            "_sources": sources,
        })  # fmt: skip

    def replies(
        self, results: Mapping[str, Any] | None = None, *, api: str | None = None, max_chars: int | None = 2000
    ) -> list[Json]:
        """One reply for each attempt, in the model's order. `results` maps each call's id to its outcome."""
        format = self._format(api)
        return self._replies(format, _outgoing_calls(self, format), results, max_chars)

    def messages(
        self, results: Mapping[str, Any] | None = None, *, api: str | None = None, max_chars: int | None = 2000
    ) -> list[Json]:
        """The assistant message to echo, then the replies: all that this turn adds to the history."""
        format, reading = self._format(api), origin_of(self).reading
        calls = _outgoing_calls(self, format)
        replies = self._replies(format, calls, results, max_chars)
        own = format.name == self.api and reading.message is not None
        content = None if own and not reading.rewritten else self.content or self.refusal or ""
        return format.echo(reading.message if own else None, calls, content) + replies

    def _replies(
        self, format: Format, calls: list[Outgoing], results: Mapping[str, Any] | None, max_chars: int | None
    ) -> list[Json]:
        results = self._checked(results, max_chars)
        parts = []
        for attempt, call in zip(self.attempts, calls, strict=True):
            if isinstance(attempt, InvalidCall):
                parts.append(format.result(call, attempt.error, True))
            else:
                result = as_result(results[attempt.id])
                parts.append(format.result(call, _cut(_as_text(result.content), max_chars), result.status == "error"))
        return format.group(parts)

    def _format(self, api: str | None) -> Format:
        return formats.named(api if api is not None else "openai" if self.api == "text" else self.api)

    def _checked(self, results: Mapping[str, Any] | None, max_chars: int | None) -> Mapping[str, Any]:
        check_max_chars(max_chars)
        results = {} if results is None else results
        if not isinstance(results, Mapping):
            raise PairingError(f"results must map each call's id to its result, not be a {type(results).__name__}")
        ids = {call.id: call.name for call in self.calls}
        faults = [f"no result for {call_id!r} ({name})" for call_id, name in ids.items() if call_id not in results]
        faults += [f"{key!r} is the id of no runnable call in this turn" for key in results if key not in ids]
        if faults:
            raise PairingError("; ".join(faults))
        return results


def origin_of(turn: Turn) -> Origin:
    return Origin(vars(turn)["_reading"], vars(turn)["_sources"])


def _outgoing_calls(turn: Turn, format: Format) -> list[Outgoing]:
    """Each attempt with a legal name, a unique id and arguments that are an object."""
    own, offered, calls = format.name == turn.api, origin_of(turn).reading.offered, []
    for attempt, source in zip(turn.attempts, origin_of(turn).sources, strict=True):
        slot = source.slot if own else None
        call_id = format.legal_id(attempt.id) if format.needs_ids or (source.id and own) else ""
        if isinstance(attempt, Call):
            as_written = isinstance(source.arguments, str) and not attempt.repairs and attempt.raw.lstrip()[:1] == "{"
            text = attempt.raw if as_written and not source.dialect else None
            args = attempt.args
        else:
            text, args = None, {"input": attempt.raw} if source.custom else source.readable or {}
        name = encodable(attempt.name) if attempt.name in offered else format.make_legal(attempt.name)
        calls.append(Outgoing(slot, call_id, name, args, text, source.custom))
    return calls


def as_result(value: Any) -> Result:
    return value if isinstance(value, Result) else mcp.read_result(value) or Result(value)


def check_max_chars(max_chars: int | None) -> None:
    if max_chars is not None and not (isinstance(max_chars, int) and max_chars >= 0):
        raise UsageError(f"max_chars must be a number of characters or None, not {max_chars!r}")


def _as_text(content: Any) -> str:
    plain = sendable(content)
    return plain if isinstance(plain, str) else to_json(plain)


def _cut(text: str, max_chars: int | None) -> str:
    if max_chars is None or len(text) <= max_chars:
        return text
    return f"{text[:max_chars]}\n[truncated: {len(text) - max_chars} more characters are not shown]"
