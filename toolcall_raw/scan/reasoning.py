"""Splits reasoning from the answer: `<think>` and its kin, gpt-oss's analysis channel, and ReAct's thoughts."""

from __future__ import annotations

import io
import re

from ..model.faults import Fault
from . import dialects as table
from .affixes import AFFIXED, MAY_BE_AFFIXED, THOUGHT_TOKEN, closers_of
from .attempt import Attempt
from .cursor import SPACE, Cursor, Paused
from .grammar import Grammar, compiled, markers
from .output import Output
from .prose import Prose
from .rows import Body, Row

IN_REASONING = Fault(
    "in_reasoning", "it was written inside your reasoning. To make the call, write it after the reasoning"
)


_SENTENCE_ENDS = tuple(".!?。！？>")


class Reasoning:
    def __init__(self, cursor: Cursor, grammar: Grammar, prose: Prose, output: Output) -> None:
        self._cursor = cursor
        self._grammar = grammar
        self._prose = prose
        self._output = output
        self._reasoned = False
        self._answer_closer = ""
        self._mentioned = False
        self._drafts_are_sure = False
        self._drafts = 0  # How many of the first attempts stood before a closing reasoning tag with no opening one.
        self.is_open = False  # The text ended inside the reasoning.

    def read_opened_by_prompt(self) -> Paused[None]:
        cursor, known = self._cursor, self._grammar.reasoning
        yield from cursor.run(SPACE)
        cursor.take((yield from cursor.at(markers(*known))))
        yield from self.read_block(*known.values(), table.RESPONSE_START, table.END_OF_REASONING, unopened=True)

    def read_token(self) -> Paused[bool]:
        """Read a special token that no table has, if its name speaks of reasoning."""
        if token := (yield from self._cursor.look(compiled(THOUGHT_TOKEN), hopeful=MAY_BE_AFFIXED)):
            yield from self.read_tag(self._cursor.take(token[0]), closers_of(token[0]))
        return bool(token)

    def _any_closer(self) -> Paused[str]:
        """A closing tag under any affix, where no opening one has shown which to expect."""
        tag = yield from self._cursor.look(compiled(AFFIXED), compiled(THOUGHT_TOKEN), hopeful=MAY_BE_AFFIXED)
        closes = tag and ("/" in tag[0] or "<|" in tag[0]) and re.search("think|thought|reason", tag[0], re.I)
        return tag[0] if tag and closes and not (tag[0].endswith("|>") and closers_of(tag[0])) else ""

    def read_block(self, *closers: str, opener: str = "", unopened: bool = False) -> Paused[None]:
        cursor, reasoning, previous = self._cursor, self._output.reasoning, ""

        def think(text: str) -> None:
            nonlocal previous
            previous = text[-1]
            reasoning.write(text)
            self._output.as_written(text)

        self._prose.markup("")
        reasoning.write("\n")
        self._output.as_written((opener or "<think>") + (yield from cursor.run(SPACE)))
        while closer := (yield from cursor.until(markers(*closers, *["<"] * unopened), think)):
            if closer == "<" and not (closer := (yield from self._any_closer())):
                think(cursor.take("<"))
                continue
            if closer in self._grammar.openers:
                break
            cursor.take(closer)
            if previous not in ("`", '"') or (yield from cursor.next_char()) != previous:
                break
            think(closer)
        self._reasoned, self.is_open = True, not closer
        yield from self._end_as_written(closer if opener or not closer else "</think>")

    def _end_as_written(self, closer: str) -> Paused[None]:
        """The space after the closer would be dropped before an answer."""
        space = yield from self._cursor.run(SPACE)
        self._cursor.unread(space)
        self._output.as_written(closer + space * self._prose.at_start)

    def read_tag(self, tag: str, closers: tuple[str, ...]) -> Paused[None]:
        """`closers` are those of an opening tag. A closing one has none."""
        prose, output = self._prose, self._output
        in_sentence = not prose.line_blank and prose.last_visible not in _SENTENCE_ENDS
        mention = yield from prose.is_mention(self._cursor, unspaced=self._reasoned)
        if closers and in_sentence and not mention:
            mention = (yield from self._cursor.next_char()) not in ("\n", "\r")
        if closers:
            self._mentioned |= mention
            prose.say(tag) if mention else (yield from self.read_block(*closers, opener=tag))
            return
        mention |= self._mentioned and in_sentence
        if not (mention and self._reasoned):
            # Either the prompt opened the reasoning and the calls so far are drafts, or they are real. We cannot tell.
            prose.abandon_span()
            prose.settle_untagged(stands=False)
            for attempt in output.attempts[self._drafts :]:
                attempt.fault = IN_REASONING
            self._drafts, self._drafts_are_sure = len(output.attempts), tag == table.END_OF_REASONING
        if mention:
            prose.say(tag)
            return
        if not self._reasoned:
            output.content_was_reasoning()
        self._reasoned = True
        prose.markup(tag)
        yield from self._end_as_written(tag)

    def read_answer_tag(self, tag: str) -> bool:
        """Whether it was one, and so was consumed."""
        if tag != self._answer_closer and not (tag in table.ANSWER_TAGS and self._reasoned and self._prose.at_start):
            return False
        self._answer_closer = table.ANSWER_TAGS.get(tag, "")
        self._prose.markup(self._cursor.take(tag))
        return True

    def read_word(self, word: str, row: Row) -> Paused[None]:
        cursor, prose, output = self._cursor, self._prose, self._output
        in_dialect = self._reasoned or any(attempt.dialect == row.dialect for attempt in output.attempts[-1:])
        if row.body is Body.THOUGHT and prose.at_start:
            thought = io.StringIO()
            cursor.take(word)
            stop = yield from cursor.until(self._grammar.thought_ends, thought.write)
            if stop.startswith("\n"):
                output.reasoning.write("\n" + thought.getvalue().strip())
                output.as_written(f"{word}{thought.getvalue()}\n")
                self._reasoned = True
                prose.markup(word)
            else:
                cursor.unread(thought.getvalue())
                prose.say(word)
        elif row.body is Body.RESULT and in_dialect and output.attempts:
            prose.markup(cursor.take(word))
            yield from cursor.until(self._grammar.thought_ends, len)
        elif row.body is Body.CONCLUSION and in_dialect and prose.at_start:
            prose.markup(cursor.take(word))
        else:
            prose.say(cursor.take(word))

    def without_repeated_drafts(self) -> list[Attempt]:
        drafts, later = self._output.attempts[: self._drafts], self._output.attempts[self._drafts :]
        if later and self._drafts_are_sure:
            return later
        sent_again = {(call.name, call.as_part().source) for call in later} if drafts else set()
        return [draft for draft in drafts if (draft.name, draft.as_part().source) not in sent_again] + later
