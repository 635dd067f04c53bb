"""A call's tags where no call is open, and result blocks. Each is prose, litter, or the sign of a lost call."""

from __future__ import annotations

import io
from collections.abc import Callable

from ..model.faults import Fault
from . import dialects as table
from .attempt import refused
from .cursor import SPACE, Cursor, Paused
from .grammar import Grammar, markers
from .output import Output
from .prose import Prose
from .tagged import TaggedCalls

_IN_RESULT = Fault("in_result", "it is inside the tags of a result, which only a tool writes")
_NO_START = Fault("malformed", "its start tag is missing")
_LOST_TRACK = Fault(
    "ambiguous", "a parameter's tag or quote stands outside the call; open and close each one exactly once"
)


class Strays:
    def __init__(
        self,
        cursor: Cursor,
        grammar: Grammar,
        prose: Prose,
        output: Output,
        tagged: TaggedCalls,
        report_hidden: Callable[[str, Fault], None],
    ) -> None:
        self._cursor = cursor
        self._grammar = grammar
        self._prose = prose
        self._output = output
        self._tagged = tagged
        self._report_hidden = report_hidden
        self._lost_track = False

    def finish(self, content: str) -> None:
        """Once the edges of one call are in doubt, so are those of all."""
        if self._lost_track:
            output = self._output
            output.add([] if output.attempts else [refused(_NO_START, content)], "unknown")
            for attempt in output.attempts:
                attempt.refuse(_LOST_TRACK)

    def read_raw_quote(self, quote: str) -> None:
        """Outside any string, it shows that one before it lost its partner."""
        self._lost_track |= any(attempt.dialect == self._grammar.quotes[quote] for attempt in self._output.attempts)
        self._prose.say(self._cursor.take(quote))

    def read_closer(self, closer: str) -> Paused[None]:
        prose, mentioned = self._prose, self._tagged.mentioned or self._prose.after_copy
        call_ends = ("```", "}", "]", ")", *self._grammar.ends_before.get(closer, ()))
        if prose.quoted or (prose.after_markup and not mentioned):
            prose.markup(closer)
        elif closer in self._grammar.end_tags and not mentioned and self._output.content.ending.endswith(call_ends):
            raw = self._output.content.ending + closer
            prose.markup(closer, [refused(_NO_START._replace(position=-1), raw)], self._grammar.dialect_of[closer])
        elif closer in table.MESSAGE_ENDS or (self._output.attempts and not mentioned):
            (prose.say if (yield from prose.is_mention(self._cursor)) else prose.markup)(closer)
        else:
            prose.say(closer)

    def read_key(self, start: str) -> Paused[None]:
        follows_call = self._prose.after_markup and bool(self._output.attempts)
        in_sentence = not self._prose.line_blank and self._prose.recent[-1] in " \"'("
        has_other_uses = self._grammar.key_starts[start].needs_tool and not (follows_call or self._prose.at_start)
        if not (in_sentence or has_other_uses) and (yield from self._tagged.read_parameters_alone(start)):
            self._lost_track |= follows_call  # They could be the rest of that call.
        else:
            self._prose.say(self._cursor.take(start))

    def read_value_end(self, end: str) -> Paused[None]:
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

    def read_result(self, opener: str) -> Paused[None]:
        """A result block after the model's own call is made up. Any other stays, and a call in it is reported."""
        prose, inside = self._prose, io.StringIO()
        invented = bool(self._output.attempts) or prose.holds_calls
        if not prose.line_blank and (not invented or (yield from prose.is_mention(self._cursor))):
            prose.say(opener)
            return
        closer = self._cursor.take((yield from self._cursor.until(markers(table.RESULTS[opener]), inside.write)))
        (prose.markup if invented else prose.say)(opener + inside.getvalue() + closer)
        if not (invented and closer):
            self._report_hidden(
                inside.getvalue().partition(">")[2] if opener[-1] == "t" else inside.getvalue(), _IN_RESULT
            )
