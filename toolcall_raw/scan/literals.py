"""The body reader for calls written as literals: call objects, Python calls, or an arguments object."""

from __future__ import annotations

import io
import re
from collections.abc import Callable
from typing import Any

from ..model.faults import CUT_OFF, Fault
from ..repair.document import preview, repair_of
from ..repair.literal import Syntax
from ..repair.tail import LEAKED_TOKEN, could_continue
from .attempt import Attempt, refused
from .brackets import BracketReader
from .cursor import SPACE, Cursor, Paused
from .envelopes import NAME_FIRST, PYTHON_HEAD, Envelopes, is_definition
from .grammar import Grammar, markers

_SEPARATORS = re.compile(r"[\s,;}\])]*")
_FENCE_OPENER = re.compile(r"```\w*(?=\W)")
_LIST_OPENER = re.compile(r"""\[(?=\s*(?:[{\]]|["'`]?[^\W\d][\w.\\-]*["']?\())""")
_MAY_BE_CALL = re.compile(r"""\[?\s*["'`]?[\w.\\-]*["']?\Z""").match
_PRINTED = re.compile(r"print\((?=[\w.]+\()")
_MAY_BE_PRINTED = re.compile(r"\w*(?:\([\w.]*)?\Z").match
_KEYWORD_NEXT = re.compile(r"[^(]*\(\s*(?:\w+\s*=|\))")
_CUT_TAG = re.compile(r"(?:<[/|｜][\w|｜▁/:]*|<)\s*\Z")
_LEAKED_TOKENS = re.compile(LEAKED_TOKEN)
_GOES_ON = Fault("ambiguous", "more follows its closing bracket; check that its brackets and quotes pair up", -1)


class LiteralBody:
    """Reads one body. `raw` is all that it has consumed."""

    def __init__(
        self, cursor: Cursor, grammar: Grammar, envelopes: Envelopes, announce: Callable[[str], None], quoted: bool
    ) -> None:
        self._cursor = cursor
        self._grammar = grammar
        self._envelopes = envelopes
        self._announce = announce
        self._quoted = quoted
        self._pieces: list[str] = []
        self._open: io.StringIO | None = None
        self._preview: Callable[[str], Any] = envelopes.preview_object
        self._in_print = False  # The call stands in `print(…)`, as Gemma 3 writes it.
        self.fenced = False
        self.attempts: list[Attempt] = []
        self.shaped = False  # Something in it would pass for a call even with no tag.
        self.whole = True  # Every bracket was closed.
        self.in_list = False

    @property
    def raw(self) -> str:
        return "".join(self._pieces)

    def preview(self) -> Any:
        return self._preview(self._open.getvalue()) if self._open else None

    def read_calls(self, tagged: bool, most: int, keyed: bool = False) -> Paused[None]:
        """Read calls that name their own tools, each on its own, so that a bad one costs no neighbour."""
        cursor, python = self._cursor, None
        if tagged:
            yield from self._open_fence()
        while not (yield from cursor.at(self._grammar.after_call)):
            char = yield from cursor.next_char()
            if char == "[" and not self.in_list and (yield from cursor.look(_LIST_OPENER, hopeful=_MAY_BE_CALL)):
                self._pieces.append(cursor.take("["))
                self.in_list = True
            elif char in ("{", "｛") and not python:
                python = False
                yield from self._read_object(tagged, keyed)
            elif char == "p" and tagged and (printed := (yield from cursor.look(_PRINTED, hopeful=_MAY_BE_PRINTED))):
                self._pieces.append(cursor.take(printed[0]))
                self._in_print = True
                continue
            elif char and python is not False and (head := (yield from self._python_head(first=python is None))):
                python = True
                yield from self._read_python(head, tagged)
            else:
                break
            del self.attempts[most + 1 :]
            if not self.whole:
                return
            yield from self._skip_separators()
        if self.in_list and not (yield from cursor.next_char()):
            self.whole = False
            if tagged:  # More calls may have been coming.
                self.attempts.append(refused(CUT_OFF, ""))

    def read_arguments(self, name: str, syntax: Syntax) -> Paused[None]:
        """Read the arguments of the tool that the head named."""
        cursor = self._cursor
        self._preview = lambda raw: preview(raw, self._envelopes.depth, syntax)
        self._pieces.append((yield from cursor.run(SPACE)))
        yield from self._open_fence()
        texts = []
        while self.whole and (yield from cursor.next_char()) in ("(" if syntax is Syntax.PYTHON else "{", "｛"):
            texts.append((yield from self._span()))
            if self.whole:
                yield from self._skip_separators()
        if not texts:
            texts.append((yield from self._span(to_next_tag=True)))
        text = "".join(texts)
        attempt = Attempt(name, text) if syntax is Syntax.JSON else self._envelopes.read_arguments(name, text, syntax)
        if not text.strip() and not (yield from cursor.next_char()):
            attempt.refuse(CUT_OFF)
        self.attempts.append(attempt)

    def read_unknown(self) -> Paused[str]:
        """Pass over a body that no row can read."""
        return (yield from self._span(to_next_tag=True))

    def check_tail(self) -> Paused[None]:
        """Refuse the last call if the text after it could be its rest. Prose is left for the scanner."""
        cursor = self._cursor
        if self.fenced and (yield from cursor.at(markers("```"))):
            self._pieces += [cursor.take("```"), (yield from cursor.run(SPACE))]
        if not self.whole or not self.attempts or (yield from cursor.at(self._grammar.after_call)):
            return
        if self._quoted and (yield from cursor.next_char()) == "`":
            return
        line = io.StringIO()
        stop = yield from cursor.until(self._grammar.tail_ends, line.write)
        tail = line.getvalue()
        if not stop and _CUT_TAG.match(tail):
            self._pieces.append(tail)
            return
        cursor.unread(tail)
        gap = self._pieces[-1]
        before = self._pieces[-2][-12:] if len(self._pieces) > 1 else ""
        words = _LEAKED_TOKENS.sub("", tail.partition("`")[0] if self._quoted else tail)
        ends_quotation = "," not in gap and not words.strip(" \t\r\"'”.")
        if not ends_quotation and could_continue(before, gap + words):
            rest = yield from self._span(to_next_tag=True)
            last = self.attempts[-1].refuse(_GOES_ON)
            last.raw = (last.raw or last.arguments or "") + gap + rest
        elif words.strip():
            space = gap[len(gap.rstrip()) :]
            self._pieces[-1] = gap.rstrip()
            cursor.unread(space)

    def _open_fence(self) -> Paused[None]:
        cursor = self._cursor
        if (
            not self._quoted
            and (yield from cursor.next_char()) == "`"
            and (fence := (yield from cursor.look(_FENCE_OPENER)))
        ):
            self._pieces += [cursor.take(fence[0]), (yield from cursor.run(SPACE))]
            self.fenced = True

    def _skip_separators(self) -> Paused[None]:
        gap = yield from self._cursor.run(_SEPARATORS)
        self._pieces.append(gap)
        self.in_list = self.in_list and "]" not in gap
        if self.attempts and ("}" in gap or gap.count(")") > self._in_print):
            self.attempts[-1].repairs += (repair_of("stray_bracket"),)
        self._in_print = False

    def _span(self, start: str = "", to_next_tag: bool = False) -> Paused[str]:
        self._open = io.StringIO()
        self._open.write(start)
        reader = BracketReader(self._cursor, self._grammar, self._open.write, self._quoted)
        self.whole = yield from reader.read(to_next_tag)
        self._pieces.append(self._open.getvalue())
        self._open = None
        return self._pieces[-1]

    def _read_object(self, tagged: bool, keyed: bool) -> Paused[None]:
        first = None if keyed else (yield from self._cursor.look(NAME_FIRST))
        if first and tagged:
            self._announce(first["name"])
        raw = yield from self._span()
        end_tag_follows = (
            not self.whole and (yield from self._cursor.at(self._grammar.after_call)) in self._grammar.closers
        )
        if not tagged and is_definition(raw):
            return
        attempts, shaped = self._envelopes.read_object(raw, end_tag_follows and tagged, keyed)
        self.attempts += attempts
        self.shaped |= shaped

    def _python_head(self, first: bool) -> Paused[re.Match[str] | None]:
        head = yield from self._cursor.look(PYTHON_HEAD, hopeful=_MAY_BE_CALL)
        if head and not (first or self.in_list or self._envelopes.is_offered(head["name"])):
            return head if (yield from self._cursor.look(_KEYWORD_NEXT)) else None
        return head

    def _read_python(self, head: re.Match[str], tagged: bool) -> Paused[None]:
        if tagged:
            self._announce(head["name"])
        self.shaped |= self._envelopes.is_offered(head["name"]) or bool((yield from self._cursor.look(_KEYWORD_NEXT)))
        self._preview = lambda raw: preview(raw[head.end() - 1 :], self._envelopes.depth, Syntax.PYTHON)
        raw = yield from self._span(self._cursor.take(head[0][:-1]))
        self.attempts.append(self._envelopes.read_python(head, raw))
        if head["quote"] and not head["closed"] and (yield from self._cursor.next_char()) == head["quote"]:
            self._pieces.append(self._cursor.take(head["quote"]))
