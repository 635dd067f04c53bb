"""The scanner's main loop, which hands each marker to its reader. `parse(text)` is one `feed` and a `close`."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from ..model.faults import Fault
from ..model.message import CallPart, Cut, Standing
from ..model.values import Limits
from . import dialects as table
from . import net
from .affixes import AFFIXED, MAY_BE_AFFIXED, Affix
from .attempt import Attempt, refused
from .bodies import Bodies
from .cursor import SPACE, Cursor, Paused
from .envelopes import Envelopes
from .grammar import NET_STARTS, QUOTING_ELEMENTS, Grammar, compiled, markers
from .markdown import Markdown
from .output import Events, Output
from .prose import QUOTED, Prose
from .reasoning import IN_REASONING, Reasoning
from .rows import Body, Row
from .strays import Strays
from .tagged import TaggedCalls
from .untagged import UntaggedCalls

_WORDS = (Body.THOUGHT, Body.RESULT, Body.CONCLUSION)
_WRAPPED = re.compile(r"\s*(?:(?P<fence>```)(?P<label>[\w-]*)\s*|`(?=[^`]*`\s*\Z))")
_PRINTED = re.compile(r"(?m)^print\((.*)\)$")
_UNKNOWN_CALL = re.compile(
    r"(?s)\s*(?P<name>[A-Za-z_][\w.\\-]{0,127})(?:\(\s*\w+\s*=.*\)|(?P<line>[ \t\r]*\n\s*\{.*\}))[\s`;]*\Z"
)


class Scanned(NamedTuple):
    content: str
    reasoning: str
    calls: tuple[CallPart, ...]
    # After a cut, the partner of a backtick or quote that is still open may have been coming.
    calls_if_cut: tuple[CallPart, ...]
    shown: tuple[CallPart, ...]
    cut: Cut | None


class Scanner:
    """`offered` is None where the tools are unknown. A `nested` scanner looks into text that must not run.

    `is_in_result` says whether a tool's result holds a piece of text.
    """

    def __init__(
        self,
        grammar: Grammar,
        offered: Mapping[str, Collection[str]] | None,
        limits: Limits,
        *,
        in_reasoning: bool = False,
        events: Events | None = None,
        is_in_result: Callable[[str], bool] | None = None,
        nested: bool = False,
    ) -> None:
        self._grammar = grammar = copy.copy(grammar)
        self._limits = limits
        self._nested = nested
        self._cursor = cursor = Cursor()
        self._envelopes = envelopes = Envelopes(offered, limits.depth)
        self._output = output = Output(events, limits.calls, cursor.offset, is_in_result)
        self._prose = prose = Prose(output, envelopes)
        self._bodies = bodies = Bodies(cursor, grammar, envelopes, prose, output)
        self._net = net.Net(cursor, grammar, envelopes, prose, output, bodies)
        self._tagged = TaggedCalls(cursor, grammar, envelopes, prose, output, bodies, self._net)
        self._untagged = UntaggedCalls(cursor, grammar, envelopes, prose, output, bodies, self._report_hidden)
        self._markdown = Markdown(cursor, grammar, prose, self._report_hidden)
        self._strays = Strays(cursor, grammar, prose, output, self._tagged, self._report_in_result)
        self._reasoning = Reasoning(cursor, grammar, prose, output)
        self._reader = self._read(in_reasoning)

    def feed(self, text: str) -> None:
        self._cursor.push(text)
        next(self._reader, None)

    @property
    def settled(self) -> int:
        """How much of the text is known to stand before any call."""
        return self._output.settled

    def preview(self) -> Any:
        return self._bodies.preview()

    def close(self, last: str = "") -> Scanned:
        output = self._output
        self._cursor.ended = True
        self.feed(last)
        in_open_span = self._prose.abandon_span()
        self._prose.settle_whole_reply()
        self._tagged.finish()
        output.finish()
        content, reasoning = output.content.value, output.reasoning.value
        if not (output.attempts or output.shown or self._nested) and self._grammar.rows:
            if self._reasoning.is_open or not content.strip():
                self.report_drafts(reasoning)
            elif self._untagged.enabled:
                self._report_call_shaped_reply(content)
                self._report_closing_block()
        self._strays.finish(content)
        attempts, spanned = self._reasoning.without_repeated_drafts(), set(in_open_span)
        for draft in (it for it in attempts if it.fault is IN_REASONING and content.strip()):
            draft.standing = Standing.DOUBTFUL
        calls = tuple(attempt.as_part() for attempt in attempts)
        if_cut = (call.refused(QUOTED) if it in spanned else call for it, call in zip(attempts, calls, strict=True))
        return Scanned(content, reasoning, calls, tuple(if_cut), tuple(it.as_part() for it in output.shown), output.cut)

    def report_drafts(self, reasoning: str) -> list[CallPart]:
        """The calls in the reasoning of a turn that holds nothing else, so that the model sends them again."""
        self._report([attempt for attempt in self._look_into(reasoning) if attempt.name], IN_REASONING)
        return [attempt.as_part() for attempt in self._output.attempts]

    # Text that must not run, but in which no attempt may vanish.

    def _nested_scanner(self) -> Scanner:
        return Scanner(self._grammar, self._envelopes.offered, self._limits, nested=True)

    def _look_into(self, text: str, bare: bool = True) -> list[Attempt]:
        if not text or self._nested:
            return []
        nested = self._nested_scanner()
        nested._untagged.enabled = bare
        nested.close(text)
        return nested._reasoning.without_repeated_drafts()

    def _report(self, attempts: list[Attempt], fault: Fault) -> None:
        for attempt in attempts:
            attempt.fault, attempt.standing = fault, Standing.DOUBTFUL if fault is QUOTED else Standing.TAGGED
            self._output.add([attempt], attempt.dialect or net.DIALECT)

    def _report_hidden(self, text: str) -> None:
        """In a quotation that never closes, only a call with tags is more than sample code."""
        starts = [
            it.start() for it in (self._grammar.lead_stops.pattern.search(text), compiled(AFFIXED).search(text)) if it
        ]
        attempts = self._look_into(text[min(starts, default=len(text)) :], bare=False)
        self._report([attempt for attempt in attempts if attempt.name], QUOTED)

    def _report_in_result(self, text: str, fault: Fault) -> None:
        """A result may name its tool too, but has no arguments."""
        attempts = self._look_into(text)
        self._report([it for it in attempts if it.name and (it.arguments is not None or "arguments" in text)], fault)

    def _report_closing_block(self) -> None:
        """A reply that ends on a quoted call to an offered tool, and nothing else, most likely means to make it."""
        if self._output.attempts or not self._markdown.closing_block:
            return
        label, inside = self._markdown.closing_block
        nested = self._nested_scanner()
        is_only_calls = not nested.close(_PRINTED.sub(r"\1", inside.strip())).content.strip()
        attempts, envelopes = nested._output.attempts, self._envelopes
        is_sample = not re.search("tool|call", label) and any(map(self._is_sample_code, attempts))
        if is_only_calls and not is_sample and all(envelopes.is_offered(it.name) for it in attempts):
            self._report(attempts, QUOTED)

    def _is_sample_code(self, attempt: Attempt) -> bool:
        """Python that only shares a tool's name has other parameters, or none."""
        if attempt.dialect != self._grammar.bare.get(Body.BARE_PYTHON):
            return False
        return not attempt.arguments or not set(attempt.arguments) <= set(self._envelopes.parameters_of(attempt.name))

    def _report_call_shaped_reply(self, content: str) -> None:
        """A reply that is a quoted call, or a call to a tool that is not offered."""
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
            kind, name = Body.BARE_NAME if call["line"] else Body.BARE_PYTHON, call["name"]
            is_code = (wrapped and wrapped["label"]) or (call["line"] and name.isalpha())
            if kind in self._grammar.bare and not is_code:
                self._output.add(
                    [refused(net.UNKNOWN_FORM, inner, name).doubt(net.UNKNOWN_FORM)], self._grammar.bare[kind]
                )

    # The grammar.

    def _read(self, in_reasoning: bool) -> Paused[None]:
        cursor, grammar, prose = self._cursor, self._grammar, self._prose
        if in_reasoning:
            yield from self._reasoning.read_opened_by_prompt()
        prose.say((yield from cursor.run(SPACE)))
        if start := (yield from cursor.at(markers(*grammar.prompted))):
            yield from self._read_message((yield from self._tagged.read(grammar.prompted[start], prompted=True)))
        yield from self._markdown.read_block("")
        while True:
            while prose.line_blank and grammar.rows and (yield from self._read_line_start()):
                pass
            in_prose = markers(*grammar.prose_markers, prose.closer) if prose.closer else grammar.in_prose
            if not (marker := (yield from cursor.until(in_prose, prose.say))):
                return
            yield from self._read_marker(marker)

    def _read_line_start(self) -> Paused[bool]:
        cursor, prose = self._cursor, self._prose
        if "\n" in (space := (yield from cursor.run(SPACE))):
            cursor.unread(space)
            yield from self._markdown.read_newline()
            return True
        prose.say(space)
        if prose.quoted:
            return False
        if word := (yield from cursor.at(self._grammar.line_words)):
            row = self._grammar.rows[word][0]
            yield from self._reasoning.read_word(word, row) if row.body in _WORDS else self._tagged.read(word)
            return True
        char = yield from cursor.next_char()
        if (yield from self._untagged.read_line_start(char)):
            if self._untagged.in_open_fence:
                self._untagged.in_open_fence = False
                yield from self._markdown.read_fence("```")
            return True
        if not (yield from cursor.at(self._grammar.in_prose)) and (yield from self._net.read(at_line_start=True)):
            return True
        if prose.at_start and char.isalpha():
            yield from self._untagged.read_first_word()
        return False

    def _read_message(self, row: Row | None) -> Paused[None]:
        if row and row.body is Body.REASONING:
            yield from self._reasoning.read_block(*row.closers)
        elif row:
            self._untagged.enabled = False

    def _read_marker(self, marker: str) -> Paused[None]:
        cursor, grammar, prose = self._cursor, self._grammar, self._prose
        if marker in grammar.openers:
            yield from self._read_message((yield from self._tagged.read(marker)))
        elif marker == "\n":
            yield from self._markdown.read_newline()
        elif marker in ("`", "~~~"):
            yield from self._markdown.read_ticks(marker[0])
        elif marker == prose.closer:
            yield from self._markdown.read_closing_quote()
        elif marker in table.DROPPED:
            cursor.take(marker)
            (prose.say if (yield from prose.is_mention(cursor)) else prose.markup)(marker)
        elif marker in grammar.closers or marker == table.END_OF_SEQUENCE:
            yield from self._strays.read_closer(cursor.take(marker))
        elif marker == "<" and (yield from self._learn_affix()):
            return
        elif prose.ticks:
            prose.say(cursor.take(marker))
        elif marker in grammar.reasoning:
            yield from self._reasoning.read_tag(cursor.take(marker), (grammar.reasoning[marker],))
        elif marker in (*grammar.reasoning.values(), table.END_OF_REASONING):
            yield from self._reasoning.read_tag(cursor.take(marker), ())
        elif not (yield from self._read_markup(marker)):
            self._net.enabled &= marker not in grammar.switched_off
            prose.say(cursor.take(marker))

    def _read_markup(self, marker: str) -> Paused[bool]:
        """Whether anything was consumed."""
        cursor, grammar, reasoning = self._cursor, self._grammar, self._reasoning
        if marker in QUOTING_ELEMENTS:
            yield from self._markdown.read_element(marker)
        elif marker == "{" and grammar.rows:
            yield from self._untagged.read_brace()
        elif marker in grammar.key_starts:
            yield from self._strays.read_key(marker)
        elif marker in grammar.value_ends:
            yield from self._strays.read_value_end(cursor.take(marker))
        elif marker in grammar.results:
            yield from self._strays.read_result(cursor.take(marker))
        elif marker in grammar.quotes:
            self._strays.read_raw_quote(marker)
        elif marker in grammar.switched_off:
            return False
        elif not (reasoning.read_answer_tag(marker) or (marker == "<" and (yield from reasoning.read_token()))):
            return marker.startswith(NET_STARTS) and (yield from self._net.read())
        return True

    def _learn_affix(self) -> Paused[bool]:
        """Whether the tag that comes next is known now. `<xsl:function name="f">` is no call unless `f` is a tool."""
        tag = yield from self._cursor.look(compiled(AFFIXED), hopeful=MAY_BE_AFFIXED)
        if not tag or (tag["name"] and not (self._prose.after_markup or self._envelopes.is_offered(tag["name"]))):
            return False
        self._net.enabled &= self._grammar.reads_all or "think" in tag[0]  # It may be of a dialect that is off.
        return self._grammar.learn(Affix(tag["prefix"], tag["suffix"] or tag["late"] or ""))
