"""`Turn`: one model output, judged; and the messages that answer it."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from ..execution.results import (
    OUTCOME_UNKNOWN,
    as_reply_text,
    as_result,
    is_in_doubt,
    plain_of,
    split_media,
    without_middle,
)
from ..model.jsondata import shorten
from ..model.message import CallPart, CheckedCall, Ending, Kind, Message, Part, Reasoning, Reply, Text, Verdict, marked
from ..model.names import legal_spelling
from ..model.values import Call, InvalidCall, Json, PairingError, Result, Usage, public
from ..tools.tool import MAX_CHARS, check_max_chars
from ..wire import codecs, text
from ..wire.codec import Codec
from ..wire.fields import attachment, flagged, is_flagged
from ..wire.outgoing import Outgoing, write, write_echo
from .parser import ParsedOutput, ReplyRule


@public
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
    shown: tuple[InvalidCall, ...] = field(default=(), repr=False)

    def __init__(self, parsed: ParsedOutput) -> None:
        message, checked, content, reasoning, refusal, _, offered, shown, _, _ = parsed
        attempts = tuple([each[0] for each in checked])
        invalid = tuple([attempt for attempt in attempts if type(attempt) is InvalidCall])
        # One assignment: a frozen dataclass's own __init__ would be a third of the cost of parsing a call.
        object.__setattr__(self, "__dict__", {
            "calls": tuple([attempt for attempt in attempts if type(attempt) is Call]) if invalid else attempts,
            "invalid_calls": invalid,
            "attempts": attempts,
            "content": content,
            "reasoning": reasoning,
            "refusal": refusal,
            "error": message.ending.error,
            "finish_reason": message.ending.reason,
            "usage": message.usage,
            "api": message.api,
            "shown": tuple([each[0] for each in shown]) if shown else (),
            "_reading": parsed,
            "_offered": offered,
        })  # fmt: skip

    def replies(
        self, results: Mapping[str, Any] | None = None, *, api: str | None = None, max_chars: int | None = MAX_CHARS
    ) -> list[Any]:
        """One reply for each attempt, in the model's order. `results` maps each call's id to its outcome."""
        outgoing = self._outgoing(self._codec(api))
        return self._replies(self._echo_for(outgoing), outgoing, results, max_chars)

    def messages(
        self, results: Mapping[str, Any] | None = None, *, api: str | None = None, max_chars: int | None = MAX_CHARS
    ) -> list[Any]:
        """The assistant message to echo, then the replies: all that this turn adds to the history."""
        outgoing = self._outgoing(self._codec(api))
        echo = self._echo_for(outgoing)
        return write_echo(echo, outgoing.codec) + self._replies(echo, outgoing, results, max_chars)

    def __getstate__(self) -> Json:
        """Only public names and plain data are stored. The echo is in its API's form, which outlasts ours."""
        codec, names = self._codec(None), {attempt.name for attempt in self.attempts}
        names |= set(map(legal_spelling, names))  # A tool of that name changes the spelling.
        offered = {name: rule for name, rule in vars(self)["_offered"].items() if name in names}
        return {each.name: getattr(self, each.name) for each in fields(self)} | {
            "echo": write(self._echo_for(self._outgoing(codec)), codec),
            "echo_text": None if self._echo_text == self.content else self._echo_text,
            "offered": sorted(offered),
            "reply_rules": {name: rule._asdict() for name, rule in offered.items()},
            "repeats": repeats_in(self),
        }

    def __setstate__(self, state: Json) -> None:
        offered = {name: ReplyRule(**state.get("reply_rules", {}).get(name, {})) for name in state["offered"]}
        vars(self).update({it.name: state.get(it.name, it.default) for it in fields(self)}, _offered=offered)
        vars(self).update(_echo_text=state.get("echo_text"), _repeats=state.get("repeats", {}))
        codec = self._codec(None)
        stored = list(map(codec.decode, state["echo"]))
        parts = tuple(
            part for message in stored for part in message.parts if not getattr(part, "outside_call_field", False)
        )
        vars(self)["_echo"] = Message("assistant", parts, codec.name, stored[0].native if stored else None)

    @functools.cached_property
    def _echo(self) -> Message:
        return echo_of(reading_of(self), lambda: self._echo_text)

    @functools.cached_property
    def _echo_text(self) -> str:
        return reading_of(self).said

    def _words(self) -> list[Part]:
        return [Reasoning(self.reasoning), Text(self._echo_text or self.content or self.refusal or "")]

    def _codec(self, api: str | None) -> Codec:
        return codecs.named(api if api is not None else "openai" if self.api == "text" else self.api)

    def _outgoing(self, codec: Codec) -> Outgoing:
        return Outgoing(codec, vars(self)["_offered"])

    def _echo_for(self, outgoing: Outgoing) -> Message:
        echo = self._echo._replace(api="") if outgoing.codec is codecs.TEXT else self._echo
        return outgoing.echo(addressed(echo, self.attempts, self._words, outgoing.codec))

    def _replies(
        self, echo: Message, outgoing: Outgoing, results: Mapping[str, Any] | None, max_chars: int | None
    ) -> list[Json]:
        results, rules = self._checked(results, max_chars), vars(self)["_offered"]
        replies = tuple(
            Reply(attempt.error, failed=True, call=call)
            if isinstance(attempt, InvalidCall)
            else reply_to(call, results[attempt.id], rules.get(attempt.name, ReplyRule()), max_chars, outgoing)
            for attempt, call in zip(self.attempts, echo.calls, strict=True)
        )
        return write(Message("tool", replies), outgoing.codec) if replies else []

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


def error_replies(turn: Turn) -> list[Json]:
    """The replies to its invalid calls alone, in OpenAI's form."""
    replies = (Reply(it.error, failed=True, call=CallPart(it.name, None, it.id)) for it in turn.invalid_calls)
    return [written for reply in replies for written in codecs.OPENAI.encode(Message("tool", (reply,)))]


def with_ids(turn: Turn, ids: list[str]) -> Turn:
    """A built-in call keeps its id, which the server knows."""
    parsed = reading_of(turn)
    if ids == [attempt.id for attempt in turn.attempts]:
        return turn
    pairs = zip(parsed.checked, ids, strict=True)
    return Turn(
        parsed._replace(checked=[it if it.part.kind is Kind.BUILT_IN else it.with_id(new) for it, new in pairs])
    )


def paused_echo(turn: Turn, api: str | None, stores_ids: bool) -> list[Json]:
    """The echo alone, with every invalid call marked, so that no change of schema can make one run.

    `stores_ids`: each call has its id, even in a form that needs none.
    """
    parsed = reading_of(turn)
    checked = [
        it._replace(echo_arguments=marked(it.part, shorten(it.verdict.raw, 200))) if it.fault else it
        for it in parsed.checked
    ]
    codec = turn._codec(api)
    if stores_ids and codec is not codecs.TEXT:
        codec = codec._replace(rules=codec.rules._replace(needs_ids=True))
    echo = Turn(parsed._replace(checked=checked))._echo_for(turn._outgoing(codec))
    return write(echo, text.WITH_IDS if stores_ids and codec is codecs.TEXT else codec)


def with_repeats(turn: Turn, repeats: dict[str, Result]) -> Turn:
    """Completes a turn that was just made."""
    vars(turn)["_repeats"] = repeats
    return turn


def repeats_in(turn: Turn) -> dict[str, Result]:
    """By id, the answer to each call that repeats one which the turn's history has made to a `once` tool."""
    repeats: dict[str, Result] = vars(turn).get("_repeats", {})
    return repeats


def codec_for(turn: Turn, api: str | None) -> Codec:
    return turn._codec(api)


def reading_of(turn: Turn) -> ParsedOutput:
    """The `ParsedOutput` behind a turn that was just read. A turn that was unpickled has none."""
    parsed: ParsedOutput = vars(turn)["_reading"]
    return parsed


def ending_of(turn: Turn) -> Ending:
    return reading_of(turn).message.ending


# The message that goes back for a turn: the model's own, with a call for each verdict.


def echo_of(parsed: ParsedOutput, said: Callable[[], str]) -> Message:
    """The assistant message to send back, with one call for each verdict. Only a server's ids are in it yet."""
    message = parsed.message.with_text(said()) if parsed.rewritten else parsed.message
    return message.with_calls_at((checked.place, _call_for(checked)) for checked in parsed.checked)


def _call_for(checked: CheckedCall) -> CallPart:
    verdict, part = checked.verdict, checked.part
    arguments = verdict.raw if checked.echo_arguments is None else checked.echo_arguments
    name, call_id = part.name if part.namespace else verdict.name, verdict.id if part.id and not part.text_form else ""
    return CallPart(
        name,
        arguments,
        call_id,
        None if part.outside_call_field else part.native,
        part.kind,
        checked.fault,
        part.namespace,
    )


def addressed(echo: Message, verdicts: Sequence[Verdict], words: Callable[[], Sequence[Part]], codec: Codec) -> Message:
    """The echo for that API: with an id on each call if it needs one, and only its `words` if it is another API."""
    own, verdict_of = codec.owns(echo), iter(verdicts)
    parts: list[Part] = []
    for part in echo.parts if own else [*words(), *echo.calls]:
        if isinstance(part, CallPart):
            verdict = next(verdict_of)
            call_id = verdict.id if codec.rules.needs_ids or (own and (part.id or _is_marked(verdict.id))) else ""
            parts.append(part._replace(id=call_id, name=part.name if own and part.namespace else verdict.name))
        else:
            parts.append(part)
    return echo._replace(parts=tuple(parts))


def _is_marked(call_id: str) -> bool:
    from ..scan.writing import mark_of

    return mark_of(call_id) is not None


# The reply that a tool's outcome becomes.


def reply_to(call: CallPart, outcome: Any, rule: ReplyRule, max_chars: int | None, outgoing: Outgoing) -> Reply:
    result = as_result(outcome)
    content, media = split_media(result.content)
    plain, files = plain_of(content), tuple(attachment(it.mime_type, it.data, None) for it in media)
    text = as_reply_text(plain)
    # A later run goes by the error mark alone, so a `once` tool's reply has it only if the call may be made again.
    failed = result.status == "error" and not is_in_doubt(text)
    text = f"Result: {text}" if rule.once and not failed and is_flagged(text) else text
    reply = Reply(text, failed=failed, call=call, value=plain if call.kind is Kind.BUILT_IN else None, media=files)
    return _capped(outgoing.reply(reply), max_chars if rule.max_chars is ... else rule.max_chars, call.name)


def _capped(reply: Reply, most: int | None, name: str) -> Reply:
    """The words that say how the call ended stay first, and count, also where the codec has yet to add them."""
    if most is None or len(flagged(text := reply.text, reply.failed)) <= most:
        return reply
    import logging  # Loaded late, to keep the package's import quick.

    logging.getLogger("toolcall_raw").warning("cut a result of %r from %d characters to %d", name, len(text), most)
    mark = next((it for it in (OUTCOME_UNKNOWN, "Error:") if text.startswith(it)), "")
    rest = without_middle(text[len(mark) :], most - len(flagged(mark, reply.failed)))
    return reply._replace(text=(mark + rest)[:most])
