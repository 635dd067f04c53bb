"""The scanner's main loop. `parse(text)` is one `feed` and a `close`."""

from __future__ import annotations

import io
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from ..attempt import Attempt, Fault, refused
from ..repair.strings import GEMMA_QUOTE
from ..values import Limits
from . import dialects as table
from .cursor import SPACE, Cursor, Paused
from .dialects import Body
from .envelopes import Envelopes
from .grammar import Grammar, markers
from .output import Events, Output
from .prose import QUOTED, Prose
from .tagged import TaggedCalls
from .untagged import UntaggedCalls

IN_REASONING = Fault("in_reasoning", "it was written inside the reasoning, where a call is only a draft")
_NO_START = Fault("malformed", "its start tag is missing")
_LOST_TRACK = Fault(
    "ambiguous", "a parameter's tag or quote stands outside any call, so where the calls begin and end is not certain"
)

_RUN_OF = {"`": re.compile("`*"), "~": re.compile("~*")}
_FENCE_INFO = re.compile(r"[^`\n]*[`\n]")
_FENCE_LABEL = re.compile(r"[\w+-]*[ \t\r]*\n")
_NEXT_VISIBLE = re.compile(r"[ \t\r]*[^ \t\r]")
_ANY_VISIBLE = re.compile(r"\s*\S")
_SENTENCE_GOES_ON = re.compile(r" [a-z]|[,.;:)\"'”’]")
_TWO_CHARS = re.compile(r"(?s)..")
_WRAPPED = re.compile(r"\s*(?:(?P<fence>```)[\w-]*\s*|`(?=[^`]*`\s*\Z))")
_UNKNOWN_CALL = re.compile(
    r"(?s)\s*(?P<name>[A-Za-z_][\w.\\-]{0,127})(?:\(\s*\w+\s*=.*\)|(?P<line>[ \t\r]*\n\s*\{.*\}))[\s`;]*\Z"
)


class Scanned(NamedTuple):
    content: str
    reasoning: str
    attempts: list[Attempt]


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
        self._reasoned = False
        self._reasoning_is_open = False
        self._in_answer_tag = False
        self._lost_track = False
        self._drafts = 0  # How many of the first attempts stood before a closing reasoning tag with no opening one.
        self._reader = self._read(in_reasoning)

    def feed(self, text: str) -> None:
        self._cursor.push(text)
        next(self._reader, None)

    def preview(self) -> Any:
        return self._tagged.preview()

    def close(self, last: str = "", cut_off: bool = False) -> Scanned:
        output = self._output
        self._cursor.ended = True
        self.feed(last)
        self._prose.abandon_span(doubtful=cut_off)
        self._prose.settle_untagged(stands=True)
        output.finish()
        content, reasoning = output.content.value, output.reasoning.value
        if not output.attempts and not self._nested and self._grammar.rows:
            if self._reasoning_is_open or not content.strip():
                self.report_drafts(reasoning)
            elif self._untagged.enabled:
                self._report_call_shaped_reply(content)
        if self._lost_track:
            output.add([] if output.attempts else [refused(_NO_START, content)], "unknown")
            for attempt in output.attempts:
                attempt.refuse(_LOST_TRACK)
        return Scanned(content, reasoning, self._without_repeated_drafts())

    def report_drafts(self, reasoning: str) -> list[Attempt]:
        """The calls in the reasoning of a turn that holds nothing else, so that the model sends them again."""
        self._report([attempt for attempt in self._look_into(reasoning) if attempt.name], IN_REASONING)
        return self._output.attempts

    def _without_repeated_drafts(self) -> list[Attempt]:
        drafts, later = self._output.attempts[: self._drafts], self._output.attempts[self._drafts :]
        sent_again = {(call.name, call.raw or call.arguments) for call in later} if drafts else set()
        return [draft for draft in drafts if (draft.name, draft.raw or draft.arguments) not in sent_again] + later

    # Text that must not run, but in which no attempt may vanish.

    def _look_into(self, text: str) -> list[Attempt]:
        if not text or self._nested:
            return []
        return Scanner(self._grammar, self._envelopes.offered, self._limits, nested=True).close(text).attempts

    def _report(self, attempts: list[Attempt], fault: Fault) -> None:
        for attempt in attempts:
            attempt.fault = fault
            self._output.add([attempt], attempt.dialect or "unknown")

    def _report_hidden(self, text: str) -> None:
        if opener := self._grammar.call_openers.pattern.search(text):
            self._report([attempt for attempt in self._look_into(text[opener.start() :]) if attempt.name], QUOTED)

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
            line, name = call["line"], call["name"]
            if (self._grammar.bare_name_line and not name.isalpha()) if line else self._grammar.bare_python:
                self._output.add(
                    [refused(Fault("malformed", "it is not a call in a known form"), inner, name)], "unknown"
                )

    # The grammar.

    def _read(self, in_reasoning: bool) -> Paused[None]:
        cursor, prose = self._cursor, self._prose
        if in_reasoning:
            yield from cursor.run(SPACE)
            cursor.take((yield from cursor.at(markers(*table.REASONING))))
            yield from self._read_reasoning(*table.REASONING.values(), table.RESPONSE_START)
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
            yield from self._read_react(word)
            return True
        char = yield from cursor.next_char()
        if (yield from self._untagged.read_line_start(char)):
            if self._untagged.in_open_fence:
                self._untagged.in_open_fence = False
                yield from self._read_fence("```")
            return True
        if prose.at_start and char.isalpha():
            yield from self._untagged.read_first_word()
        return False

    def _read_marker(self, marker: str) -> Paused[None]:
        cursor, grammar, prose = self._cursor, self._grammar, self._prose
        if marker in grammar.openers:
            row = yield from self._tagged.read(marker)
            if row and row.body is Body.REASONING:
                yield from self._read_reasoning(*row.closers)
            elif row:
                self._untagged.enabled = False
        elif marker == "\n":
            yield from self._read_newline()
        elif marker in ("`", "~~~"):
            yield from self._read_ticks(marker[0])
        elif marker in table.DROPPED:
            prose.markup(cursor.take(marker))
        elif marker in grammar.closers or marker == table.END_OF_SEQUENCE:
            self._read_stray_closer(cursor.take(marker))
        elif prose.ticks:
            prose.say(cursor.take(marker))
        elif marker == "{" and grammar.rows:
            yield from self._untagged.read_brace()
        elif marker in grammar.key_starts:
            yield from self._read_stray_key(marker)
        elif marker in grammar.value_ends:
            yield from self._read_stray_value_end(cursor.take(marker))
        elif marker in grammar.results:
            yield from self._read_result(cursor.take(marker))
        elif marker in table.ANSWER_TAGS:
            self._read_answer_tag(cursor.take(marker))
        elif marker in ("{", GEMMA_QUOTE):
            # Gemma's quote outside any string shows that one before it lost its partner.
            self._lost_track |= marker == GEMMA_QUOTE and any(it.dialect == "gemma" for it in self._output.attempts)
            prose.say(cursor.take(marker))
        else:
            yield from self._read_reasoning_tag(cursor.take(marker))

    def _read_newline(self) -> Paused[None]:
        """A backtick span ends with its line, unless the markup that it quotes goes on."""
        prose = self._prose
        prose.say((yield from self._cursor.run(SPACE)))
        if prose.ticks:
            follower = prose.after_markup and (yield from self._cursor.at(self._grammar.in_prose))
            if follower != "`" and follower not in self._grammar.stops:
                prose.abandon_span()

    def _read_ticks(self, char: str) -> Paused[None]:
        cursor, prose = self._cursor, self._prose
        ticks = yield from cursor.run(_RUN_OF[char])
        if len(ticks) >= 3 and len(ticks) != prose.ticks and (yield from self._opens_fence(char)):
            prose.abandon_span()
            if prose.after_markup and not (yield from cursor.look(_ANY_VISIBLE)):
                prose.markup(ticks)  # A stray closing fence ends the reply.
            else:
                prose.say(ticks)
                yield from self._read_fence(ticks)
        elif char != "`" or prose.ticks not in (0, len(ticks)):
            prose.say(ticks)
        elif prose.ticks and not (yield from self._looks_like_an_opening_tick()):
            prose.close_span()
            prose.say(ticks)
        else:
            prose.abandon_span()
            prose.say(ticks)
            prose.ticks = len(ticks)

    def _looks_like_an_opening_tick(self) -> Paused[bool]:
        prose = self._prose
        return prose.holds_calls and prose.recent[-1].isspace() and (yield from self._cursor.next_char()).isalnum()

    def _opens_fence(self, char: str) -> Paused[bool]:
        if char == "~":
            return self._prose.line_blank
        info, _ = yield from self._cursor.peek(_FENCE_INFO)
        if info.endswith("`"):
            return False
        wraps_call = info.startswith(tuple(self._grammar.openers))
        return self._prose.line_blank or not info or bool(_FENCE_LABEL.match(info)) or wraps_call

    def _read_fence(self, opener: str) -> Paused[None]:
        """Fenced text is an example. If the fence never closes we cannot be sure, so its calls are reported."""
        cursor, prose, inside, depth = self._cursor, self._prose, io.StringIO(), 1

        def say(text: str) -> None:
            inside.write(text)
            prose.say(text)

        while depth and (yield from cursor.until(markers(opener[:3]), say)):
            starts_line = prose.line_blank
            ticks = yield from cursor.run(_RUN_OF[opener[0]])
            say(ticks)
            follower, _ = yield from cursor.peek(_NEXT_VISIBLE)
            if len(ticks) >= len(opener) and starts_line and follower[:1].isalnum():
                depth += 1
            elif len(ticks) >= len(opener) and (starts_line or not follower.strip()):
                depth -= 1
        if depth:
            self._report_hidden(inside.getvalue())

    def _read_stray_closer(self, closer: str) -> None:
        prose, mentioned = self._prose, self._tagged.mentioned
        if prose.ticks or (prose.after_markup and not mentioned):
            prose.markup(closer)
        elif (
            closer in self._grammar.end_tags
            and (prose.recent.endswith("``") or prose.last_visible in ("}", "]", ")"))
            and not mentioned
        ):
            raw = self._output.content.ending + closer
            prose.markup(closer, [refused(_NO_START._replace(position=-1), raw)], self._grammar.dialect_of[closer])
        elif closer in table.MESSAGE_ENDS or (self._output.attempts and not mentioned):
            prose.markup(closer)
        else:
            prose.say(closer)

    def _read_stray_key(self, start: str) -> Paused[None]:
        follows_call = self._prose.after_markup and bool(self._output.attempts)
        in_sentence = not self._prose.line_blank and self._prose.recent[-1] in " \"'("
        if not in_sentence and (yield from self._tagged.read_parameters_alone(start)):
            self._lost_track |= follows_call  # They could be the rest of that call.
        else:
            self._prose.say(self._cursor.take(start))

    def _read_stray_value_end(self, end: str) -> Paused[None]:
        """It shows that a call began where we saw none, or that one ended later than we thought."""
        attempts = self._output.attempts
        after_literal = self._prose.after_markup and attempts and not attempts[-1].has_parameters
        space = yield from self._cursor.run(SPACE)
        if after_literal:
            self._prose.markup(end)
        elif (yield from self._cursor.at(self._grammar.after_value)):
            self._lost_track = True
            self._prose.markup(end)
        else:
            self._prose.say(end)
        self._prose.say(space)

    def _read_result(self, opener: str) -> Paused[None]:
        """A result block after the model's own call is made up. Any other is a quotation."""
        prose, inside = self._prose, io.StringIO()
        invented = bool(self._output.attempts) or prose.holds_calls
        if not prose.line_blank and (not invented or (yield from self._is_mention())):
            prose.say(opener)
            return
        closer = self._cursor.take((yield from self._cursor.until(markers(table.RESULTS[opener]), inside.write)))
        (prose.markup if invented else prose.say)(opener + inside.getvalue() + closer)
        if not closer:
            self._report_hidden(inside.getvalue())

    def _read_answer_tag(self, tag: str) -> None:
        opens = tag == table.ANSWER_TAGS[0]
        if (self._reasoned and self._prose.at_start) if opens else self._in_answer_tag:
            self._in_answer_tag = opens
            self._prose.markup(tag)
        else:
            self._prose.say(tag)

    def _read_react(self, word: str) -> Paused[None]:
        cursor, prose, output = self._cursor, self._prose, self._output
        in_react = self._reasoned or any(attempt.dialect == "react" for attempt in output.attempts[-1:])
        if word in self._grammar.rows:
            yield from self._tagged.read(word)
        elif word == table.THOUGHT and prose.at_start:
            thought = io.StringIO()
            cursor.take(word)
            stop = yield from cursor.until(self._grammar.thought_ends, thought.write)
            if stop.startswith("\n"):
                output.reasoning.write("\n" + thought.getvalue().strip())
                self._reasoned = True
                prose.markup(word)
            else:
                cursor.unread(thought.getvalue())
                prose.say(word)
        elif word == table.OBSERVATION and in_react and output.attempts:
            prose.markup(cursor.take(word))
            yield from cursor.until(self._grammar.thought_ends, len)
        else:
            (prose.markup if word == table.FINAL_ANSWER and in_react and prose.at_start else prose.say)(
                cursor.take(word)
            )

    def _is_mention(self) -> Paused[bool]:
        """Whether the tag just read is a word in a sentence."""
        if self._prose.line_blank or self._prose.recent[-1] not in " (\"'“‘":
            return False
        return bool(_SENTENCE_GOES_ON.match((yield from self._cursor.peek(_TWO_CHARS))[0]))

    def _read_reasoning_tag(self, tag: str) -> Paused[None]:
        prose, output = self._prose, self._output
        mention = yield from self._is_mention()
        if tag in table.REASONING and not mention:
            yield from self._read_reasoning(table.REASONING[tag])
            return
        if tag not in table.REASONING and not (mention and self._reasoned):
            # Either the prompt opened the reasoning and the calls so far are drafts, or they are real. We cannot tell.
            prose.settle_untagged(stands=False)
            for attempt in output.attempts[self._drafts :]:
                attempt.fault = IN_REASONING
            self._drafts = len(output.attempts)
        if mention:
            prose.say(tag)
            return
        if not self._reasoned:
            output.content_was_reasoning()
        self._reasoned = True
        prose.markup(tag)

    def _read_reasoning(self, *closers: str) -> Paused[None]:
        cursor, reasoning, previous = self._cursor, self._output.reasoning, ""

        def think(text: str) -> None:
            nonlocal previous
            previous = text[-1]
            reasoning.write(text)

        self._prose.markup("")
        reasoning.write("\n")
        yield from cursor.run(SPACE)
        while closer := (yield from cursor.until(markers(*closers), think)):
            if closer in self._grammar.openers:
                break
            cursor.take(closer)
            if previous not in ("`", '"') or (yield from cursor.next_char()) != previous:
                break
            think(closer)
        self._reasoned, self._reasoning_is_open = True, not closer
