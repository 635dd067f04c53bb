"""`Parser`: from a model's `Message` to a `ParsedOutput`. It scans the text for calls, and has every call judged.

`Toolbox.parse`, streams, the loop, the gateway and `check` all read through it, so they cannot disagree. Inside the
package a `ParsedOutput` is passed on, and a `Turn` is made of one only for the app.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..judge.validate import Offered
from ..judge.verdicts import Judge
from ..model.message import (
    COPIED,
    ENDED_WELL,
    REJECTED,
    CallPart,
    CheckedCall,
    Cut,
    End,
    Kind,
    Message,
    Placement,
    Refusal,
    TextForm,
    identity,
    too_long,
)
from ..model.names import own_names
from ..model.values import Call, Json, Limits, Repair
from ..scan.output import Events
from ..scan.scanner import Scanned, Scanner
from ..scan.starts import Starts, grammar_for
from ..scan.usual import read_usual
from ..scan.writing import id_for
from ..tools.tool import MaxChars
from ..wire.text import block_quote
from .copies import CopyFinder

_UNTAGGED = Repair("untagged", "took an answer that is only JSON for the call")
# A JSON object, perhaps broken or fenced, and nothing else.
_ONLY_AN_OBJECT = r"""(?s)(?:```\w*\s*)?\{\s*(?:\}|(?:["']|\w+\s*:).*\})(?:\s*```)?"""


class ToolFacts(NamedTuple):
    """What a turn must know of a tool to write its echo and its replies. A pickle holds these fields by name."""

    once: bool = False
    max_chars: MaxChars = ...
    parameters: tuple[str, ...] = ()


class ParsedOutput(NamedTuple):
    """One output, judged. The places in `checked` count the message's own calls first, then those found in its text."""

    message: Message
    checked: list[CheckedCall]
    content: str
    reasoning: str
    refusal: str | None
    rewritten: bool  # Calls were taken out of the content, so the echo must carry the content anew.
    offered: Mapping[str, ToolFacts]
    shown: Sequence[CheckedCall] = ()
    cut: Cut | None = None  # Takes those calls out of the message's text, and leaves all else as it was written.
    calls_in: Callable[[str], Sequence[CallPart]] | None = None  # Scans a text as the message's own was scanned.

    @property
    def echo_text(self) -> str:
        """The content, for an echo that is written anew. It becomes a block quote if it would now be read as a call.

        That can happen once markup is gone: `<too<|eom_id|>l>` closes up into a tag.
        """
        found = self.calls_in(self.content) if self.calls_in and self.content != self.message.text else ()
        makes_a_call = any(it.placement is not Placement.DOUBTFUL for it in found)
        return block_quote(self.content) if makes_a_call else self.content

    def with_ids(self, ids: Iterable[str]) -> ParsedOutput:
        """Gives each attempt the next of the ids. A built-in call keeps its own, which the server knows."""
        pairs = zip(self.checked, ids, strict=True)
        return self._replace(checked=[it if it.part.kind is Kind.BUILT_IN else it.with_id(new) for it, new in pairs])


class Parser:
    """A toolbox's tools, dialects and limits, ready to read outputs. `guessed` names the tools that allow a guess."""

    def __init__(
        self, offered: dict[str, Offered] | None, dialects: list[str] | None, limits: Limits, guessed: list[str]
    ) -> None:
        self.offered = offered
        self.limits = limits
        self.guessed = guessed
        tools = (offered or {}).values()
        self._facts = {it.name: ToolFacts(it.once, it.max_chars, tuple(schema.declared)) for it, schema in tools}
        self.dialects = None if dialects is None else frozenset(dialects)
        self._parameters = None if offered is None else _parameters_of(offered)
        self._judge = Judge(offered, limits, frozenset(guessed))

    @property
    def settings(self) -> Json:
        """What a recording must store, so that `replay` reads an output as this parser does."""
        guess = {"guess": self.guessed} if self.guessed else {}
        return guess if self.dialects is None else guess | {"dialects": sorted(self.dialects)}

    def dialect_to_teach(self, wanted: str) -> str:
        """The dialect for a prompt to teach: the wanted one, unless this parser reads only others."""
        return wanted if not self.dialects or wanted in self.dialects else min(self.dialects)

    @functools.cached_property
    def with_our_tags(self) -> Parser:
        """A parser that also reads `<tool>`. A history in text holds those blocks, even if we do not read them from a
        model.
        """
        is_read = self.dialects is None or "tool" in self.dialects
        return self if is_read else Parser(self.offered, [*(self.dialects or ()), "tool"], self.limits, [])

    def copy_finder(self, history: Iterable[Any], before: CopyFinder | None = None) -> CopyFinder:
        return CopyFinder(history, self.offered, lambda turn: any(it.fault for it in self.read(turn).checked), before)

    def scanner(
        self, in_reasoning: bool = False, events: Events | None = None, earlier: CopyFinder | None = None
    ) -> Scanner:
        copies = earlier.copy_of if earlier else None
        return Scanner(self._starts, self._parameters, self.limits, in_reasoning, events, copies)

    def read(
        self,
        message: Message,
        in_reasoning: bool = False,
        scanned: Scanned | None = None,
        earlier: CopyFinder | None = None,
    ) -> ParsedOutput:
        """Finds and judges the message's calls.

        `scanned` is given if its text has been scanned already, as it arrived. `earlier` knows its request's messages.
        """
        calls = message.calls
        if calls and len(calls) == len(message.parts) and message.ending.end is End.STOP:  # There is nothing to scan.
            return ParsedOutput(message, self._judge.judge_all(calls), "", "", None, False, self._facts)
        text = message.text
        is_plain = not (scanned or in_reasoning or "<tool" in text) and self._is_plain_answer(text)
        if is_plain and len(message.parts) == 1 and message.ending == ENDED_WELL and not earlier:
            return ParsedOutput(message, [], text, "", None, False, self._facts)
        own, thought = len(calls), message.reasoning
        refusal = "".join(part.text for part in message.parts if type(part) is Refusal) or None
        content, reasoning = "", thought
        if len(text) > self.limits.input_chars:
            calls.append(CallPart("", text[:1000], fault=too_long(self.limits.input_chars)))
        elif is_plain:
            content = text
        elif text:
            scanned = scanned or self._scan(text, in_reasoning and not thought, earlier)
            content, reasoning = scanned.content, "\n".join(filter(None, (thought, scanned.reasoning)))
            calls += scanned.calls
        in_text = range(own, len(calls))
        calls += self._unseen_calls(message, calls, content, thought, earlier)
        if fault := message.ending.fault:
            calls = [call.refused(fault) for call in calls]
        checked = self._judge.judge_all(calls, content)
        if any(call.text_form for call in calls):
            checked = _with_marked_ids(checked, from_server=message.is_from_server and not own and bool(in_text))
        has_cut = bool(in_text or (scanned and scanned.cut))  # Calls, or what the model wrote for another speaker.
        rewritten = has_cut and (not (own and in_text) or any(it.place in in_text for it in checked))
        cut = scanned.cut if scanned and rewritten else None
        shown = self._judge.judge_all(scanned.shown) if scanned and scanned.shown else ()
        calls_in = functools.partial(self._calls_in, earlier=earlier)
        return ParsedOutput(message, checked, content, reasoning, refusal, rewritten, self._facts, shown, cut, calls_in)

    def _is_plain_answer(self, text: str) -> bool:
        return len(text) <= self.limits.input_chars and bool(text.strip()) and not self._starts.may_be_in(text)

    def read_plainly(self, text: str, calls: list[CallPart]) -> list[Call] | None:
        """The calls of a turn that ended well, if each is valid as it stands and the text needs no scan. Else None."""
        if not (self._is_plain_answer(text) if text.strip() else calls and len(text) <= self.limits.input_chars):
            return None
        checked = self._judge.judge_all(calls, text) if calls else []
        sound = [it.verdict for it in checked if type(it.verdict) is Call and not it.verdict.repairs]
        return sound if len(sound) == len(checked) == len(calls) else None

    def _scan(self, text: str, in_reasoning: bool, earlier: CopyFinder | None) -> Scanned:
        found = not in_reasoning and read_usual(text, self._starts, self.limits, earlier.copy_of if earlier else None)
        return found or self.scanner(in_reasoning, None, earlier).close(text)

    def _calls_in(self, text: str, earlier: CopyFinder | None) -> Sequence[CallPart]:
        return self.scanner(earlier=earlier).close(text).calls if self._starts.may_be_in(text) else ()

    @functools.cached_property
    def _starts(self) -> Starts:

        return Starts(grammar_for(self.dialects), self._parameters)

    def only_repeats(self, parsed: ParsedOutput, done: Callable[[], Iterable[Call]]) -> bool:
        """Whether its attempts all stand in result blocks, and repeat calls that are `done`."""
        parts = [it.part._replace(fault=None) for it in parsed.checked if it.fault and it.fault.reason == "in_result"]
        if not 0 < len(parts) == len(parsed.checked):
            return False
        return {identity(it.verdict) for it in self._judge.judge_all(parts)} <= set(map(identity, done()))

    def judge_again(self, checked: CheckedCall, part: CallPart) -> CheckedCall:
        """The verdict on a changed copy of a refused call, under the same id."""
        [again] = self._judge.judge_all([part])
        return again._replace(place=checked.place).with_id(checked.verdict.id)

    def as_call_to(self, name: str, parsed: ParsedOutput) -> ParsedOutput:
        """Reads an answer that is only a JSON object as a call to that tool, valid or not. Any other stays as it is."""
        has_no_call = all(it.part.placement is Placement.DOUBTFUL for it in parsed.checked)
        is_only_text = has_no_call and not parsed.message.calls
        is_quoted = parsed.shown or any(it.fault is COPIED for it in parsed.checked)
        if is_quoted or not (is_only_text and parsed.message.ending.is_sound and "{" in parsed.content[:100]):
            return parsed
        written = TextForm("tool", repairs=(_UNTAGGED,), placement=Placement.WHOLE_REPLY)
        first, *others = self._judge.judge_all([CallPart(name, parsed.content.strip(), text_form=written)])
        if isinstance(first.verdict, Call):
            is_only_json = all(it.code != "trailing_text" for it in first.verdict.repairs)
        else:
            is_only_json = re.fullmatch(_ONLY_AN_OBJECT, parsed.content.strip()) is not None
        if others or not is_only_json:
            return parsed
        return parsed._replace(checked=_with_marked_ids([first], False), content="", rewritten=True)

    def too_large(self, api: str) -> ParsedOutput:
        return self.read(Message("assistant", (CallPart("", "", fault=too_long(self.limits.input_chars)),), api))

    def _unseen_calls(
        self, message: Message, calls: list[CallPart], content: str, thought: str, earlier: CopyFinder | None
    ) -> list[CallPart]:
        """The attempts that only the ending, the reasoning or a made-up result tells of. None of them may vanish."""
        end, detail = message.ending.end, message.ending.detail
        rejected = [CallPart("", detail, fault=REJECTED)]
        if end is End.TEXT_RETURNED:
            found = self._calls_in(detail, earlier) if len(detail) <= self.limits.input_chars else ()
            return [it for it in found if it.placement is not Placement.DOUBTFUL] or rejected
        if end is End.CALL_WITHHELD and not any(call.text_form for call in calls):
            return rejected
        if calls or content.strip():
            reads_text = self.dialects != frozenset()
            return earlier.made_up_result(content) if earlier and reads_text and not calls else []
        drafts = self.scanner().drafts_in(thought[: self.limits.input_chars]) if thought else []
        return drafts or (rejected if end in (End.CALLS, End.CALLS_REJECTED) else [])


FOR_ANY_TOOLS = Parser(None, None, Limits(), [])


def _parameters_of(offered: dict[str, Offered]) -> dict[str, dict[str, None]]:
    """Each tool's parameters for the scanner, under its own name and under its legal spelling."""
    names = {name: name for name in offered} | own_names(frozenset(offered))
    return {written: offered[name].validator.declared for written, name in names.items()}


def _with_marked_ids(checked: list[CheckedCall], from_server: bool) -> list[CheckedCall]:

    return [it.with_id(new) if (new := id_for(it.part, from_server)) else it for it in checked]
