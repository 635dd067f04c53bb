"""Takes the prose and the pieces in order, and decides which calls are made.

Neighbouring pieces form a run. A run is held until the text after it shows its position. Then its calls are made and
its markup leaves the text, or it all stays as prose and is kept for the review.
"""

from __future__ import annotations

from collections.abc import Callable

from ...model.message import CallPart, Standing
from ..cursor import WINDOW
from ..dialects import MESSAGE_ENDS
from ..patterns import compiled, may_change
from ..pieces import CJK, Evidence, Piece, Place, Role, amended, has_start_tag, is_copy, written_of
from ..shapes import CALL_WORD, NO_CALL, SPECIAL_TOKEN
from .attempts import Attempts
from .output import Output
from .quoting import Quoting
from .review import Kept
from .table import Outcome, Position, outcome_of

# Beside a call these are left-over markup: a token, or a closing tag that speaks of a call.
_LITTER = rf"(?![^>\]\s]{{0,80}}?{NO_CALL})(?:{SPECIAL_TOKEN}|</[\w:|-]{{0,40}}?(?i:{CALL_WORD})[\w:|-]{{0,40}}>)"
_LAST_FENCE = r"`{3,}\s*\Z"
_JOINER = r"(?:[,;&]|,? ?(?:and then|and|then|or))\s*\Z"  # Between two calls in one sentence.
_LAST_WORD = r"[a-z]+\s*\Z"  # One bare word that ends the reply is no sentence.
_RUNS_ON = rf"[,;)—–{CJK}]"


class Decider:
    """`is_in_result` says whether a tool's result holds a piece of text."""

    def __init__(self, output: Output, attempts: Attempts, is_in_result: Callable[[str], bool], nested: bool) -> None:
        self._output = output
        self._attempts = attempts
        self._is_in_result = is_in_result
        self._nested = nested
        self.quoting = Quoting(sees_literals=not nested)
        self.kept: list[Kept] = []
        self._run: list[Piece] = []
        self._run_place = Place()  # What stands before the run.
        self._held: list[Piece] = []  # Those of its pieces that have calls.
        self._gap = ""  # The text after the run, while it may yet turn out to be no prose.
        self._litter = _LITTER
        self._after_markup = False
        self._twins: tuple[CallPart, ...] = ()  # The calls that were made straight before this point.
        self._user_message_ends: tuple[str, ...] = ()
        self._seen: set[Role] = set()
        self._empty_wrapper: CallPart | None = None
        self.has_strays = False

    def place(self) -> Place:
        if self._gap:
            self._weigh_gap(is_whole=True)
        last_call = self._held[-1].calls[-1] if self._held else self._attempts.last
        after_markup, seen = self._after_markup, self._seen
        loose = "".join(piece.raw for piece in self._run[-4:])
        return Place(
            "\n" if after_markup and self._run else self.quoting.before + loose,
            self._output.content.is_blank,
            after_markup,
            "" if self._run else self.quoting.span,
            last_call,
            Role.REASONING in seen,
            Role.MENTION in seen,
            Role.THOUGHT_MENTION in seen,
        )

    def is_quoted(self, start: str, is_markup: bool) -> bool:
        """Whether a block of quoted text holds the start that comes next."""
        if self._gap:
            self._weigh_gap(is_whole=True)
        return not self._run and self.quoting.is_quoted(start, is_markup)

    def announce(self, name: str, call_id: str, place: Place) -> None:
        """A call with tags has begun. A UI is told at once, unless the call may yet turn out to be only shown."""
        in_sentence = (self._run_place if self._run else place).in_sentence
        if not (in_sentence or self._held or self._user_message_ends or self._is_in_result(name)):
            self._attempts.announce(name, call_id)

    def say(self, text: str) -> None:
        if self._run or self._twins:
            self._gap += text
            self._weigh_gap(is_whole=False)
        else:
            self._emit(text)

    def take(self, piece: Piece, place: Place) -> None:
        self._seen.add(piece.role)
        self.has_strays |= piece.role is Role.STRAY
        if piece.raw.startswith(self._user_message_ends) or piece.role is Role.TO_USER:
            self._user_message_ends = piece.closers if piece.role is Role.TO_USER else ()
        if piece.role in (Role.PROSE, Role.MENTION, Role.THOUGHT_MENTION, Role.MAY_END_REASONING):
            self._take_prose(piece)
            return
        if piece.calls:
            piece = self._in_context(piece)
        if piece.calls and self._held and self._held[0].evidence is not piece.evidence:
            self._settle_before(piece)
        if not self._run:
            self._run_place = place
        self._run.append(piece)
        self._after_markup |= piece.role is not Role.LOOSE
        if piece.role is Role.LOOSE and (wrapper := compiled(r"<(\w+)>").match(piece.raw)):
            self._litter = f"{_LITTER}|</{wrapper[1]}>"
        if piece.calls:
            self._held.append(piece)
            self._twins = piece.calls if piece.evidence in (Evidence.TAGS, Evidence.UNKNOWN_TAGS) else ()
            if piece.evidence in (Evidence.TAGS, Evidence.IN_RESULT) and not self._run_place.in_sentence:
                self._settle(has_prose_after=True)

    @property
    def calls_held(self) -> int:
        return sum(len(piece.calls) for piece in self._held[-self._attempts.most - 1 :])

    def end_run(self, has_prose_after: bool) -> None:
        """What follows is no part of the run: the end of the text, or reasoning."""
        self._weigh_gap(is_whole=True)
        self._settle(has_prose_after)

    def note_reasoning(self) -> None:
        self._seen.add(Role.REASONING)
        self._twins, self._after_markup = (), True
        self.quoting.add_markup()

    def forget_prose(self) -> None:
        """All that was said so far was reasoning."""
        self._output.content_was_reasoning()
        self.quoting, self.kept = Quoting(sees_literals=not self._nested), []

    def finish(self) -> None:
        if (self._held or self._twins) and compiled(_LAST_FENCE).match(self._gap):
            self._run, self._gap = [*self._run, Piece(Role.LOOSE, self._gap)], ""
        if compiled(_LAST_WORD).match(self._gap):
            self._settle(has_prose_after=True)
        self.end_run(has_prose_after=False)
        self.quoting.finish()
        if self._empty_wrapper:  # It held a call that was cut off or broken.
            self._make([self._empty_wrapper])

    def say_span(self, rest: str, is_closed: bool) -> None:
        """Take the rest of the span that is open."""
        self.quoting.add_span(rest, is_closed)
        self._output.say(rest)

    def _emit(self, prose: str) -> None:
        self.quoting.add(prose)
        self._output.say(prose)
        if self._after_markup and not prose.isspace():
            self._after_markup = False

    def _take_prose(self, piece: Piece) -> None:
        if not piece.calls:
            self.say(piece.raw)
            return
        self.end_run(has_prose_after=True)
        self._keep([piece], runs_on=False)

    def _in_context(self, piece: Piece) -> Piece:
        """The piece, as what stands around it makes it out."""
        calls, twins = piece.calls, self._twins
        shares_a_tag = not has_start_tag(calls[0]) or (twins and _lacks_end_tag(twins[-1]))
        if shares_a_tag and piece.evidence is not Evidence.UNKNOWN_TAGS and len(calls) == len(twins):
            if all(map(is_copy, calls, twins)):
                return Piece(Role.MARKUP, piece.raw)
        if any(call.name for call in calls) and self._is_in_result(piece.raw):
            return piece._replace(evidence=Evidence.COPY)
        if self._user_message_ends:
            is_tagged = piece.evidence in (Evidence.TAGS, Evidence.UNKNOWN_TAGS)
            return piece._replace(evidence=Evidence.BLOCK if is_tagged else Evidence.SAMPLE)
        return piece

    @property
    def _undecided_gaps(self) -> tuple[str, ...]:
        in_sentence = self._held and self._run_place.in_sentence
        return (self._litter, _LAST_FENCE, _JOINER, _LAST_WORD) if in_sentence else (self._litter, _LAST_FENCE)

    def _weigh_gap(self, is_whole: bool) -> None:
        """Add the gap's space and litter to the run, and settle that once prose follows. `is_whole`: no more comes."""
        while gap := self._gap:
            start, role = gap[:WINDOW], Role.LOOSE
            if not is_whole and len(gap) < WINDOW and not gap[0].isspace():
                if any(may_change(it, start) for it in self._undecided_gaps):
                    return
            if found := compiled(r"\s+").match(gap) or (_JOINER in self._undecided_gaps and compiled(_JOINER).match(start)):
                role = Role.PROSE
            elif not (found := (self._held or self._twins) and compiled(self._litter).match(start)):
                self._gap = ""
                self._settle(has_prose_after=True, follower=gap[0])
                self._twins = ()
                self._emit(gap)
                return
            self._gap = gap[found.end() :]
            if self._run or role is Role.LOOSE:
                self._run_place = self._run_place if self._run else Place()
                self._run.append(Piece(role, found[0]))
            else:
                self._emit(found[0])

    def _settle_before(self, piece: Piece) -> None:
        """Calls of another kind follow the held ones. The wrappers between belong to the later."""
        last = max(place for place, it in enumerate(self._run) if it.role not in (Role.WRAPPER, Role.PROSE))
        self._run, later = self._run[: last + 1], self._run[last + 1 :]
        # An end tag alone closes the bare calls before it too.
        self._settle(has_prose_after=has_start_tag(piece.calls[0]) or piece.evidence is not Evidence.TAGS)
        self._run, self._run_place = later, Place(opens_reply=self._output.content.is_blank)

    def _settle(self, has_prose_after: bool, follower: str = "") -> None:
        run, held, self._run, self._held = self._run, self._held, [], []
        runs_on = self._run_place.in_sentence and _runs_on(run, follower)
        position = Position.IN_SENTENCE if runs_on else Position.of(not self._run_place.opens_reply, has_prose_after)
        if held and outcome_of(held[0].evidence, position) is not Outcome.MADE:
            self._keep(run, runs_on)
            return
        is_beside_call = bool(held or self._twins)
        if held:
            self._output.note_call()
        for piece in run:
            if piece.role is Role.PROSE or (piece.role is Role.LOOSE and not is_beside_call):
                self._emit(piece.raw)
                continue
            self._output.drop(piece.raw)
            self.quoting.add_markup()
            self._empty_wrapper, self._after_markup = piece.if_empty or self._empty_wrapper, True
            self._make([_with_standing(call, self._run_place) for call in piece.calls])

    def _make(self, calls: list[CallPart]) -> None:
        if calls:
            self._empty_wrapper = None
            self._output.note_call()
            self._attempts.add(calls, self.quoting.length)

    def _keep(self, run: list[Piece], runs_on: bool) -> None:
        """Its text stays. The review decides its calls once the whole reply is known."""
        start = self.quoting.length
        for piece in run:
            if piece.role is Role.TO_USER or (not runs_on and (piece.role is Role.TOKEN or piece.raw in MESSAGE_ENDS)):
                self._output.drop(piece.raw)
                continue
            self.quoting.add_unseen(piece.raw)
            self._output.say(piece.raw)
        calls = [piece for piece in run if piece.calls]
        found = tuple(call for piece in calls for call in piece.calls)
        self.kept.append(Kept(start, self.quoting.length, found, calls[0].evidence, runs_on))
        self._twins, self._after_markup, self._empty_wrapper = (), False, None


def _runs_on(run: list[Piece], follower: str) -> bool:
    """Whether a sentence goes on after the run, with `follower` for its next character."""
    after = ""
    for piece in reversed(run):
        if piece.role is not Role.PROSE:
            after = piece.raw[len(piece.raw.rstrip()) :] + after
            break
        after = piece.raw + after
    goes_on = after.strip() or follower.islower() or compiled(_RUNS_ON).match(follower)
    return bool(follower and goes_on) and "\n" not in after


def _lacks_end_tag(call: CallPart) -> bool:
    return has_start_tag(call) and any(repair.code == "missing_tag" for repair in written_of(call).repairs)


def _with_standing(call: CallPart, place: Place) -> CallPart:
    return amended(call, standing=Standing.IN_SENTENCE) if place.in_sentence else call
