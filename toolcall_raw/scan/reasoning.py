"""Splits reasoning from the answer: `<think>` and its kin, gpt-oss's analysis channel, and ReAct's thoughts."""

from __future__ import annotations

import io

from ..model.faults import Fault
from . import dialects as table
from .attempt import Attempt
from .cursor import SPACE, Cursor, Paused
from .grammar import Grammar, markers
from .output import Output
from .prose import Prose

IN_REASONING = Fault("in_reasoning", "it was written inside the reasoning, where a call is only a draft")


class Reasoning:
    def __init__(self, cursor: Cursor, grammar: Grammar, prose: Prose, output: Output) -> None:
        self._cursor = cursor
        self._grammar = grammar
        self._prose = prose
        self._output = output
        self._reasoned = False
        self._in_answer_tag = False
        self._drafts = 0  # How many of the first attempts stood before a closing reasoning tag with no opening one.
        self.is_open = False  # The text ended inside the reasoning.

    def read_opened_by_prompt(self) -> Paused[None]:
        cursor = self._cursor
        yield from cursor.run(SPACE)
        cursor.take((yield from cursor.at(markers(*table.REASONING))))
        yield from self.read_block(*table.REASONING.values(), table.RESPONSE_START)

    def read_block(self, *closers: str) -> Paused[None]:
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
        self._reasoned, self.is_open = True, not closer

    def read_tag(self, tag: str) -> Paused[None]:
        prose, output = self._prose, self._output
        mention = yield from prose.is_mention(self._cursor)
        if tag in table.REASONING and not mention:
            yield from self.read_block(table.REASONING[tag])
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

    def read_answer_tag(self, tag: str) -> None:
        opens = tag == table.ANSWER_TAGS[0]
        if (self._reasoned and self._prose.at_start) if opens else self._in_answer_tag:
            self._in_answer_tag = opens
            self._prose.markup(tag)
        else:
            self._prose.say(tag)

    def read_react(self, word: str) -> Paused[None]:
        cursor, prose, output = self._cursor, self._prose, self._output
        in_react = self._reasoned or any(attempt.dialect == "react" for attempt in output.attempts[-1:])
        if word == table.THOUGHT and prose.at_start:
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
        elif word == table.FINAL_ANSWER and in_react and prose.at_start:
            prose.markup(cursor.take(word))
        else:
            prose.say(cursor.take(word))

    def without_repeated_drafts(self) -> list[Attempt]:
        drafts, later = self._output.attempts[: self._drafts], self._output.attempts[self._drafts :]
        sent_again = {(call.name, call.as_part().source) for call in later} if drafts else set()
        return [draft for draft in drafts if (draft.name, draft.as_part().source) not in sent_again] + later
