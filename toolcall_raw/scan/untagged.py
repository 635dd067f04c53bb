"""Calls with no start tag: bare JSON, `[f(a=1)]`, `f(a=1)`, and GLM-4's name line.

Such a call runs only as the whole reply or before an end tag. Literals that are no calls are passed over whole,
so that a tag inside one of their strings is never read.
"""

from __future__ import annotations

import io
import re
from collections.abc import Callable

from ..model.faults import Fault
from ..model.message import CallPart, Standing
from ..model.values import Repair
from ..repair.literal import Syntax
from ..repair.strict import spelling
from .attempt import Attempt
from .bodies import Bodies
from .brackets import BracketReader
from .cursor import Cursor, Paused
from .envelopes import CALL_KEYS, PYTHON_HEAD, Envelopes, is_definition
from .grammar import Grammar, markers
from .literals import LiteralBody
from .output import Output
from .prose import UNTAGGED, Prose
from .rows import Body
from .tagged import MISSING_TAG

_FIRST_KEY = r"""\{\s*(?:["'“](?P<key>[^"'”\n]{0,128})["'”]|(?P<bare>name|arguments))\s*[:：]"""
_OBJECT = re.compile(_FIRST_KEY)
_LIST_OF_OBJECTS = re.compile(r"\[\s*" + _FIRST_KEY)
_LIST_OF_CALLS = re.compile(r"\[\s*" + PYTHON_HEAD.pattern)
_MAY_BE_OBJECT = r"""\{\s*(?:["'“][^"'”\n]*(?:["'”]\s*)?|\w*\s*)"""
_MAY_BE_BRACKETED = re.compile(rf"""(?:(?:\[\s*)?{_MAY_BE_OBJECT}|\[\s*["'`]?[\w.\\-]*["']?)\Z""").match
_GEMMA_OBJECT = re.compile(r'\{\w+:<\|"\|>')
_MAY_BE_ANY_OBJECT = re.compile(rf'(?:{_MAY_BE_OBJECT}|\{{\w+:[<|"]*)\Z').match
_NAMED = re.compile(r"(?P<name>[^\W\d][\w.\\-]*)(?:\(|(?P<line>[ \t\r]*\n\s*)(?=\{))")
_ANY_KEYWORD_CALL = re.compile(r"(?P<name>[A-Za-z_][A-Za-z0-9_.-]*)\(\s*\w+\s*=")
_MAY_BE_KEYWORD_CALL = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*(?:\(\s*\w*\s*)?\Z").match
_KEYWORDS = re.compile(r"\(\s*\w+\s*=")
_MAY_BE_KEYWORDS = re.compile(r"\(\s*\w*\s*\Z").match
_FENCE = re.compile(r"```(?:[\w-]*[ \t\r]*\n|json)?\s*(?=[\[{])|```[\w-]*[ \t\r]*\n\s*(?=\S)")
_MAY_BE_FENCE = re.compile(r"(?:``?|```[\w-]*\s*)\Z").match
_ARGUMENTS_KEY = re.compile(r"""["'](?:arguments|args|action_input|tool_input)["']""")
_TICKS = re.compile(r"`*")

_NO_ARGUMENTS_KEY = Fault("untagged", 'its parameters are not inside "arguments"')
_UNFINISHED_LIST = Fault("truncated", "the list that holds it is not closed")
_NO_TAG = Repair("untagged", "read a call that has no tags")


class UntaggedCalls:
    def __init__(
        self,
        cursor: Cursor,
        grammar: Grammar,
        envelopes: Envelopes,
        prose: Prose,
        output: Output,
        bodies: Bodies,
        report_hidden: Callable[[str], None],
    ) -> None:
        self._cursor = cursor
        self._grammar = grammar
        self._envelopes = envelopes
        self._prose = prose
        self._output = output
        self._bodies = bodies
        self._report_hidden = report_hidden
        self._initials = {name[0] for name in envelopes.offered or ()} | {"f", "d"}
        self.enabled = True
        self.in_open_fence = False  # A fence began like a call, and went on as something else.

    def read_line_start(self, char: str) -> Paused[bool]:
        """Read a call that begins the line with `char`, if one does."""
        cursor, fence = self._cursor, ""
        if (
            char == "`"
            and self._prose.at_start
            and not (self._output.attempts or (yield from cursor.at(self._grammar.lead_stops)))
        ):
            match = yield from cursor.look(_FENCE, hopeful=_MAY_BE_FENCE)
            fence = cursor.take(match[0]) if match else ""
            char = yield from cursor.next_char()
        if head := (yield from self._head(char)):
            yield from self._read(head, fence)
            return True
        cursor.unread(fence)
        return False

    def read_brace(self) -> Paused[None]:
        if head := (yield from self._head("{")):
            yield from self._read(head, "")
        elif (yield from self._cursor.look(_OBJECT, _GEMMA_OBJECT, hopeful=_MAY_BE_ANY_OBJECT)):
            yield from self._pass_over()
        else:
            self._prose.say(self._cursor.take("{"))

    def read_first_word(self) -> Paused[None]:
        """A reply may open with a call to a tool that is not offered. It is reported once the reply is whole."""
        marker = yield from self._cursor.until(self._grammar.in_first_word, self._prose.say)
        if marker == "(" and (yield from self._cursor.look(_KEYWORDS, hopeful=_MAY_BE_KEYWORDS)):
            yield from self._pass_over()

    def _head(self, char: str) -> Paused[re.Match[str] | None]:
        cursor, envelopes = self._cursor, self._envelopes
        if char in ("{", "["):
            head = yield from cursor.look(_OBJECT, _LIST_OF_OBJECTS, _LIST_OF_CALLS, hopeful=_MAY_BE_BRACKETED)
            if head and head.re is not _LIST_OF_CALLS:
                key = head["key"] or head["bare"] or ""
                return head if key in CALL_KEYS or envelopes.is_offered(key) else None
            return head
        if envelopes.offered is None:
            return (
                (yield from cursor.look(_ANY_KEYWORD_CALL, hopeful=_MAY_BE_KEYWORD_CALL))
                if self._prose.at_start
                else None
            )
        if char not in self._initials:
            return None
        head = yield from cursor.look(_NAMED, hopeful=lambda start: envelopes.begins_offered(start.rstrip()))
        return head if head and envelopes.begins_offered(head["name"]) and envelopes.is_offered(head["name"]) else None

    def _read(self, head: re.Match[str], fence: str) -> Paused[None]:
        cursor, grammar, prose = self._cursor, self._grammar, self._prose
        at_start, starts_line, body = prose.at_start, prose.line_blank, self._bodies.literal()
        raw = fence
        if head.groupdict().get("line"):
            raw += cursor.take(head[0])
            yield from body.read_arguments(head["name"], Syntax.JSON)
            body.shaped, kind = True, Body.BARE_NAME
        else:
            yield from body.read_calls(tagged=False, most=self._output.most_calls)
            kind = Body.BARE_PYTHON if "name" in head.groupdict() else Body.BARE_OBJECTS
        attempts, raw = body.attempts, raw + body.raw
        if not body.raw:  # It only looked like a call.
            raw += cursor.take((yield from cursor.next_char()))
        follower = (yield from cursor.at(grammar.after_call)) or (yield from cursor.next_char())
        if fence and follower == "`" and (yield from cursor.at(markers("```"))):
            raw += yield from cursor.run(_TICKS)
        elif fence and follower:
            self.in_open_fence = True

        if body.whole and self._is_stutter(attempts):
            prose.markup(raw)
        elif attempts and follower in grammar.end_tags and self.enabled and not fence:
            attempts[0].repairs += (MISSING_TAG,)
            attempts[0].standing = Standing.WHOLE_REPLY
            prose.settle_untagged(stands=True)
            prose.markup(raw + cursor.take(follower), attempts, grammar.dialect_of[follower])
        elif not (self.enabled and body.shaped and (kind in grammar.bare or grammar.reads_all)):
            prose.say(raw)
            if not body.whole:
                self._report_hidden(raw[len(fence) + 1 :])
        elif at_start and not self.in_open_fence and kind in grammar.bare:
            self._hold(body, raw, kind)
        else:
            prose.say(raw)
            ends_line = prose.line_blank or not follower or not body.whole or follower == "."
            if at_start or (starts_line and (ends_line or kind is Body.BARE_OBJECTS)) or not follower:
                prose.report_untagged(attempts, grammar.bare.get(kind, "unknown"))

    def _is_stutter(self, attempts: list[Attempt]) -> bool:
        """Whether they only repeat the calls straight before them, and have no start tag of their own."""

        def said(calls: list[Attempt]) -> list[object]:
            return [it.fault or it.beside or (it.name, spelling(CallPart("", it.arguments).source)) for it in calls]

        is_readable = bool(attempts) and not any(it.fault or it.beside for it in attempts)
        return is_readable and said(attempts) == said(self._prose.calls_before)

    def _hold(self, body: LiteralBody, raw: str, kind: Body) -> None:
        for attempt in body.attempts:
            if body.in_list or not body.whole:
                attempt.refuse(_UNFINISHED_LIST if body.in_list else attempt.fault or UNTAGGED)
            elif attempt.arguments is None:
                attempt.refuse(_NO_ARGUMENTS_KEY)
            elif kind is Body.BARE_OBJECTS:
                attempt.repairs += (_NO_TAG,)
        self._prose.hold_untagged(raw, body.attempts, self._grammar.bare[kind])

    def _pass_over(self) -> Paused[None]:
        """A literal that is content. Its text goes out as it comes."""
        starts_line, kept = self._prose.line_blank, io.StringIO()

        def say(text: str) -> None:
            kept.write(text)
            self._prose.say(text)

        whole = yield from BracketReader(self._cursor, self._grammar, say).read()
        raw = kept.getvalue()
        if not whole:
            self._report_hidden(raw[1:])
        dialect = self._grammar.bare.get(Body.BARE_OBJECTS)
        if starts_line and self.enabled and dialect and _ARGUMENTS_KEY.search(raw) and not is_definition(raw):
            attempts, shaped = self._envelopes.read_object(raw)
            self._prose.report_untagged(attempts if shaped else [], dialect)
