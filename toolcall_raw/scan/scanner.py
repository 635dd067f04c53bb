"""The scanner's main loop, which hands each marker to its reader. `parse(text)` is one `feed` and a `close`."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from ..model.faults import Fault
from ..model.message import CallPart
from ..model.values import Limits
from ..repair.strings import GEMMA_QUOTE
from . import dialects as table
from .attempt import Attempt, refused
from .cursor import SPACE, Cursor, Paused
from .dialects import Body
from .envelopes import Envelopes
from .grammar import Grammar
from .improvised import UNKNOWN_FORM, in_unknown_tag
from .markdown import Markdown
from .output import Events, Output
from .prose import QUOTED, Prose
from .reasoning import IN_REASONING, Reasoning
from .strays import Strays
from .tagged import TaggedCalls
from .untagged import UntaggedCalls

_WRAPPED = re.compile(r"\s*(?:(?P<fence>```)[\w-]*\s*|`(?=[^`]*`\s*\Z))")
_UNKNOWN_CALL = re.compile(
    r"(?s)\s*(?P<name>[A-Za-z_][\w.\\-]{0,127})(?:\(\s*\w+\s*=.*\)|(?P<line>[ \t\r]*\n\s*\{.*\}))[\s`;]*\Z"
)


class Scanned(NamedTuple):
    content: str
    reasoning: str
    calls: tuple[CallPart, ...]
    calls_if_cut: tuple[
        CallPart, ...
    ]  # After a cut, the partner of a backtick that is still open may have been coming.


class Scanner:
    """`offered` is None where the tools are unknown. A `nested` scanner looks into text that must not run."""

    def __init__(
        self,
        grammar: Grammar,
        offered: Collection[str] | None,
        limits: Limits,
        *,
        in_reasoning: bool = False,
        events: Events | None = None,
        nested: bool = False,
    ) -> None:
        self._grammar = grammar
        self._limits = limits
        self._nested = nested
        self._cursor = cursor = Cursor()
        self._envelopes = envelopes = Envelopes(offered, limits.depth)
        self._output = output = Output(events, limits.calls)
        self._prose = prose = Prose(output, envelopes)
        self._tagged = TaggedCalls(cursor, grammar, envelopes, prose, output)
        self._untagged = UntaggedCalls(cursor, grammar, envelopes, prose, output, self._tagged, self._report_hidden)
        self._markdown = Markdown(cursor, grammar, prose, self._report_hidden)
        self._strays = Strays(cursor, grammar, prose, output, self._tagged, self._report_hidden)
        self._reasoning = Reasoning(cursor, grammar, prose, output)
        self._reader = self._read(in_reasoning)

    def feed(self, text: str) -> None:
        self._cursor.push(text)
        next(self._reader, None)

    def preview(self) -> Any:
        return self._tagged.preview()

    def close(self, last: str = "") -> Scanned:
        output = self._output
        self._cursor.ended = True
        self.feed(last)
        in_open_span = self._prose.abandon_span()
        self._prose.settle_untagged(stands=True)
        output.finish()
        content, reasoning = output.content.value, output.reasoning.value
        if not output.attempts and not self._nested and self._grammar.rows:
            if self._reasoning.is_open or not content.strip():
                self.report_drafts(reasoning)
            elif self._untagged.enabled:
                self._report_call_shaped_reply(content)
        self._strays.finish(content)
        attempts, spanned = self._reasoning.without_repeated_drafts(), set(in_open_span)
        calls = tuple(attempt.as_part() for attempt in attempts)
        if_cut = (call.refused(QUOTED) if it in spanned else call for it, call in zip(attempts, calls, strict=True))
        return Scanned(content, reasoning, calls, tuple(if_cut))

    def report_drafts(self, reasoning: str) -> list[CallPart]:
        """The calls in the reasoning of a turn that holds nothing else, so that the model sends them again."""
        self._report([attempt for attempt in self._look_into(reasoning) if attempt.name], IN_REASONING)
        return [attempt.as_part() for attempt in self._output.attempts]

    # Text that must not run, but in which no attempt may vanish.

    def _look_into(self, text: str) -> list[Attempt]:
        if not text or self._nested:
            return []
        nested = Scanner(self._grammar, self._envelopes.offered, self._limits, nested=True)
        nested.close(text)
        return nested._reasoning.without_repeated_drafts()

    def _report(self, attempts: list[Attempt], fault: Fault) -> None:
        for attempt in attempts:
            attempt.fault = fault
            self._output.add([attempt], attempt.dialect or "unknown")

    def _report_hidden(self, text: str) -> None:
        if opener := self._grammar.call_openers.pattern.search(text):
            self._report([attempt for attempt in self._look_into(text[opener.start() :]) if attempt.name], QUOTED)

    def _report_call_shaped_reply(self, content: str) -> None:
        """A reply that is a quoted call, a call to a tool that is not offered, or a call in a made-up tag."""
        wrapped = _WRAPPED.match(content)
        inner = content[wrapped.end() :] if wrapped else content
        if wrapped and (not wrapped["fence"] or self._grammar.in_prose.pattern.match(inner)):
            inner, _, after = inner.rpartition("`") if not wrapped["fence"] else inner.partition("\n```")
            attempts = self._look_into(inner)
            self._report(
                [it for it in attempts if self._envelopes.is_offered(it.name) or (it.name and not after.strip())],
                QUOTED,
            )
        elif (call := _UNKNOWN_CALL.match(inner)) and self._envelopes.offered:
            line, name = call["line"], call["name"]
            if (self._grammar.bare_name_line and not name.isalpha()) if line else self._grammar.bare_python:
                self._output.add([refused(UNKNOWN_FORM, inner, name)], "unknown")
        elif self._envelopes.offered and (attempt := in_unknown_tag(content, self._envelopes.is_offered)):
            self._output.add([attempt], "unknown")

    # The grammar.

    def _read(self, in_reasoning: bool) -> Paused[None]:
        cursor, prose = self._cursor, self._prose
        if in_reasoning:
            yield from self._reasoning.read_opened_by_prompt()
        while True:
            while prose.line_blank and self._grammar.rows and (yield from self._read_line_start()):
                pass
            marker = yield from cursor.until(self._grammar.in_prose, prose.say)
            if not marker:
                return
            yield from self._read_marker(marker)

    def _read_line_start(self) -> Paused[bool]:
        cursor, prose = self._cursor, self._prose
        prose.say((yield from cursor.run(SPACE)))
        if prose.ticks:
            return False
        if word := (yield from cursor.at(self._grammar.line_words)):
            yield from self._tagged.read(word) if word in self._grammar.rows else self._reasoning.read_react(word)
            return True
        char = yield from cursor.next_char()
        if (yield from self._untagged.read_line_start(char)):
            if self._untagged.in_open_fence:
                self._untagged.in_open_fence = False
                yield from self._markdown.read_fence("```")
            return True
        if prose.at_start and char.isalpha():
            yield from self._untagged.read_first_word()
        return False

    def _read_marker(self, marker: str) -> Paused[None]:
        cursor, grammar, prose = self._cursor, self._grammar, self._prose
        if marker in grammar.openers:
            row = yield from self._tagged.read(marker)
            if row and row.body is Body.REASONING:
                yield from self._reasoning.read_block(*row.closers)
            elif row:
                self._untagged.enabled = False
        elif marker == "\n":
            yield from self._markdown.read_newline()
        elif marker in ("`", "~~~"):
            yield from self._markdown.read_ticks(marker[0])
        elif marker in table.DROPPED:
            prose.markup(cursor.take(marker))
        elif marker in grammar.closers or marker == table.END_OF_SEQUENCE:
            self._strays.read_closer(cursor.take(marker))
        elif prose.ticks:
            prose.say(cursor.take(marker))
        elif marker == "{" and grammar.rows:
            yield from self._untagged.read_brace()
        elif marker in grammar.key_starts:
            yield from self._strays.read_key(marker)
        elif marker in grammar.value_ends:
            yield from self._strays.read_value_end(cursor.take(marker))
        elif marker in grammar.results:
            yield from self._strays.read_result(cursor.take(marker))
        elif marker in table.ANSWER_TAGS:
            self._reasoning.read_answer_tag(cursor.take(marker))
        elif marker == GEMMA_QUOTE:
            self._strays.read_gemma_quote()
        elif marker == "{":
            prose.say(cursor.take(marker))
        else:
            yield from self._reasoning.read_tag(cursor.take(marker))
