"""The state of the prose around calls: where on its line we are, and which calls later text can still undo.

Two kinds of call are held back. One inside a span, of backticks or of quotes, is a quotation if the span closes. One
with no known tag is a call only if no prose follows it.
"""

from __future__ import annotations

import io
import re
from dataclasses import dataclass, field

from ..model.faults import Fault
from ..model.message import Standing
from .attempt import Attempt
from .cursor import Cursor, Paused
from .dialects import DROPPED
from .envelopes import Envelopes
from .grammar import compiled
from .output import Output

QUOTED = Fault(
    "quoted", "it is quoted, fenced or indented, like an example. To make the call, write it on a plain line"
)
UNTAGGED = Fault("untagged", "it stands among other text, like an example. To make the call, write it and nothing else")

_CJK = "[\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af，、：]"
_SENTENCE_GOES_ON = re.compile(r" [a-z]|[,.;:)\"'”’*」』]")
_CLOSING_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’", "「": "」", "『": "』"}
_OPENING_QUOTE = re.compile(r"""(?<![^\s(:=\[,])["']|[“‘「『]""")
_LINE_KEPT = 300
_TWO_CHARS = re.compile(r"(?s)..")


@dataclass
class _Held:
    raw: io.StringIO = field(default_factory=io.StringIO)  # All of it, as written.
    prose: io.StringIO = field(default_factory=io.StringIO)  # The same without its markup.
    calls: list[tuple[list[Attempt], str]] = field(default_factory=list)
    opens_span: bool = False


class Prose:
    def __init__(self, output: Output, envelopes: Envelopes) -> None:
        self._output = output
        self._envelopes = envelopes
        self._in_span: _Held | None = None
        self._untagged: _Held | None = None
        self.ticks = 0  # The length of the backtick run that opened the current span.
        self.closer = ""  # The quote that would end the current span.
        self._line = ""  # The end of the prose on this line, since the last markup.
        self.said = 0  # How much visible text there has been.
        self.line_blank = True
        self.after_markup = False  # Nothing visible has come since the last markup.
        self.recent = "\n\n"  # The last two characters.
        self.last_visible = ""
        self.wrappers = ""  # The opening tags that stand straight before the call that is being read.
        self._last_made: list[Attempt] = []  # The last calls that were made in markup, until prose follows.
        self.after_copy = False  # The last call was a copy, so the closing tags after it are prose too.

    @property
    def at_start(self) -> bool:
        return self._output.content.blank

    @property
    def quoted(self) -> bool:
        return bool(self.ticks or self.closer)

    @property
    def in_sentence(self) -> bool:
        return not self.line_blank and self.recent[-1] == " " and self.last_visible not in ".!?"

    def notice_quote(self) -> None:
        """Called before markup. If a quote is open on this line, a span begins."""
        pos = 0
        while not self.quoted and (opening := _OPENING_QUOTE.search(self._line, pos)):
            closer = _CLOSING_QUOTES[opening[0]]
            closing = compiled(closer + r"(?![^\W\d])" * (closer in "'’")).search(self._line, opening.end())
            self.closer, pos = ("", closing.end()) if closing else (closer, pos)

    @property
    def holds_calls(self) -> bool:
        return bool(self._untagged or (self._in_span and self._in_span.calls))

    def is_mention(self, cursor: Cursor, unspaced: bool = True) -> Paused[bool]:
        """Whether the tag just read is a word in a sentence. `unspaced`: also in a script that has no spaces."""
        if unspaced and re.match(_CJK, self.recent[-1]):
            return bool(re.match(_CJK, (yield from cursor.next_char())))
        if self.line_blank or self.recent[-1] not in " (\"'“‘*「『":
            return False
        return bool(_SENTENCE_GOES_ON.match((yield from cursor.peek(_TWO_CHARS))[0]))

    def say(self, text: str) -> None:
        if not text:
            return
        visible = text.rstrip()
        if visible:
            if self._untagged:
                self.settle_untagged(stands=False)
            self.last_visible, self.after_markup, self.said = visible[-1], False, self.said + 1
            self._last_made = []
        self.line_blank = (self.line_blank and not visible) or "\n" in text[len(visible) :]
        self.recent = (self.recent + text[-2:])[-2:]
        self._line = (self._line + text[-_LINE_KEPT:])[-_LINE_KEPT:].rpartition("\n")[2]
        if self._untagged:
            self._untagged.raw.write(text)
        elif self._in_span:
            self._in_span.raw.write(text)
            self._in_span.prose.write(text)
        else:
            self._output.say(text)

    @property
    def calls_before(self) -> list[Attempt]:
        """Those that were made straight before this point, with nothing but tags and white space between."""
        return [] if self.quoted else self._last_made

    def markup(self, raw: str, attempts: list[Attempt] | None = None, dialect: str = "") -> None:
        """Text that is no part of the content, and the attempts in it."""
        if attempts and self._shows_copy(raw, attempts, dialect):
            return
        for attempt in attempts if attempts and self.in_sentence else ():
            attempt.standing = Standing.IN_SENTENCE
        if self.quoted:
            self._in_span = self._in_span or _Held(opens_span=self.last_visible in ("`", *_CLOSING_QUOTES))
            self._in_span.raw.write(raw)
            if attempts:
                self._in_span.calls.append((attempts, dialect))
        else:
            if attempts:
                self._output.note_call()
                self.settle_untagged(stands=False)
                self._output.add(attempts, dialect)
                self._last_made = attempts
            elif self._untagged and raw not in DROPPED:  # If that call is only text after all, so is this.
                self._untagged.raw.write(raw)
            self._output.has_markup = self.line_blank = True
        self.after_markup, self.recent, self._line = True, "\n>", ""

    def _shows_copy(self, raw: str, attempts: list[Attempt], dialect: str) -> bool:
        """Say a call as prose if a tool's result holds it word for word, with the same tags."""
        wrappers, self.wrappers = self.wrappers, ""
        self.after_copy = not self.quoted and any(it.name for it in attempts) and self._output.is_copied(raw)
        if self.after_copy:
            self.say(wrappers + raw)
            self._output.show(attempts, dialect)
        return self.after_copy

    def close_span(self) -> None:
        """What the span held was a quotation."""
        held, self._in_span, self.ticks, self.closer = self._in_span, None, 0, ""
        if held:
            self._output.say(held.raw.getvalue())

    def abandon_span(self) -> list[Attempt]:
        """The backtick or quote was a stray one, so what it held is real. Returns those attempts."""
        held, self._in_span, self.ticks, self.closer = self._in_span, None, 0, ""
        if not held:
            return []
        self._output.has_markup = True
        for attempts, dialect in held.calls:
            self._output.add([attempt.doubt(QUOTED) for attempt in attempts] if held.opens_span else attempts, dialect)
        self._output.say((held.raw if held.opens_span and held.calls else held.prose).getvalue())
        return [attempt for attempts, _ in held.calls for attempt in attempts]

    def hold_untagged(self, raw: str, attempts: list[Attempt], dialect: str, in_markup: bool = False) -> None:
        """`in_markup`: they stand in markup that no dialect knows."""
        if self._shows_copy(raw, attempts, dialect):
            return
        self._untagged = self._untagged or _Held()
        self._untagged.raw.write(raw)
        self._untagged.calls.append((attempts, dialect))
        self._last_made = attempts if in_markup else []
        for attempt in attempts:
            attempt.standing = Standing.WHOLE_REPLY
        self.line_blank = self.after_markup = True
        self._line = ""

    def settle_untagged(self, stands: bool) -> None:
        held, self._untagged = self._untagged, None
        if not held:
            return
        if stands:
            self._output.has_markup = True
        else:
            self._output.say(held.raw.getvalue())
        for attempts, dialect in held.calls:
            if stands:
                self._output.add(attempts, dialect)
            else:
                self.report_untagged(attempts, dialect)

    def settle_whole_reply(self) -> None:
        """With no tags and no offered tool's name, it may as well be an answer, such as `[Point(x=1)]`."""
        held = self._untagged
        attempts = [attempt for each, _ in held.calls for attempt in each] if held else []
        if held and attempts and not self._names_a_tool(attempts):
            self._untagged = None
            self._output.say(held.raw.getvalue())
            for attempt in attempts:
                attempt.standing = Standing.DOUBTFUL
            for each, dialect in held.calls:
                self._output.add(each, dialect)
        self.settle_untagged(stands=True)

    def report_untagged(self, attempts: list[Attempt], dialect: str) -> None:
        """Among prose, only a call to an offered tool is more than an example."""
        if self._names_a_tool(attempts):
            self._output.add([attempt.doubt(UNTAGGED) for attempt in attempts], dialect)

    def _names_a_tool(self, attempts: list[Attempt]) -> bool:
        return self._envelopes.offered is None or any(self._envelopes.is_offered(it.name) for it in attempts)
