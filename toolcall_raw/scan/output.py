"""What the scanner has found so far: content, reasoning, attempts, and the events not yet handed out."""

from __future__ import annotations

import io
from collections.abc import Callable, Container, Iterable

from ..model.events import CallStarted, Event, ReasoningDelta, TextDelta
from ..model.faults import COPIED
from ..model.message import Cut, Standing
from ..model.names import resolve_name
from .attempt import Attempt

_ENDING = 160


class Events:
    """A queue in which neighbouring pieces of text become one event."""

    def __init__(self, offered: Container[str] | None) -> None:
        self._offered = offered
        self.pending: list[tuple[Callable[[str], Event], list[str]] | CallStarted] = []
        self.calls_started = 0

    def add(self, kind: Callable[[str], Event], text: str) -> None:
        last = self.pending[-1] if self.pending else None
        if isinstance(last, tuple) and last[0] is kind:
            last[1].append(text)
        elif text:
            self.pending.append((kind, [text]))

    def start_call(self, name: str, call_id: str | None = None) -> None:
        self.pending.append(CallStarted(self.calls_started, resolve_name(name, self._offered), call_id or None))
        self.calls_started += 1

    def drain(self) -> list[Event]:
        pending, self.pending = self.pending, []
        return [item[0]("".join(item[1])) if isinstance(item, tuple) else item for item in pending]


class Trimmed:
    """Text whose outer white space can still be dropped: space is passed on only once something follows it."""

    def __init__(self, kind: Callable[[str], Event], events: Events | None, start: str = "") -> None:
        self._kind = kind
        self._events = events
        self._text = io.StringIO()
        self._text.write(start)
        self._space = io.StringIO()
        self.blank = not start
        self.ending = ""

    def write(self, text: str, trim_start: bool = True) -> str:
        """Returns what is passed on now."""
        visible = text.rstrip()
        space = text[len(visible) :]
        if visible:
            visible = self.take_space() + visible
            self._pass_on(visible := visible.lstrip() if self.blank and trim_start else visible)
            self.blank = False
        self._space.write(space)
        return visible

    def keep_space(self) -> None:
        self._pass_on(self.take_space())

    def take_space(self) -> str:
        if not self._space.tell():
            return ""
        space, self._space = self._space.getvalue(), io.StringIO()
        return space

    def _pass_on(self, text: str) -> None:
        self._text.write(text)
        self.ending = (self.ending + text[-_ENDING:])[-_ENDING:]
        if self._events:
            self._events.add(self._kind, text)

    @property
    def value(self) -> str:
        return self._text.getvalue()


class Output:
    """`offset` says how much of the text has been read."""

    def __init__(
        self,
        events: Events | None,
        most_calls: int,
        offset: Callable[[], int],
        is_in_result: Callable[[str], bool] | None,
    ) -> None:
        self._events = events
        self._offset = offset
        self._rest: io.StringIO | None = None  # What follows the first call that was made, without the calls.
        self.settled = 0  # So much of the text is known to stand before any such call.
        self._is_in_result = is_in_result
        self.most_calls = most_calls
        self._announced = 0
        self.content = Trimmed(TextDelta, events)
        self.reasoning = Trimmed(ReasoningDelta, events)
        self.attempts: list[Attempt] = []
        self.shown: list[Attempt] = []
        self.has_markup = False  # Plain text comes back exactly; space beside markup is dropped.

    def say(self, text: str) -> None:
        if passed := self.content.write(text, trim_start=self.has_markup):
            self.as_written(passed, ahead=len(text) - len(text.rstrip()))

    def as_written(self, text: str, ahead: int = 0) -> None:
        """Text that is no call, such as reasoning with its tags. The reader is `ahead` characters past its end."""
        if self._rest is None:
            self.settled = self._offset() - ahead
        else:
            self._rest.write(text)

    def note_call(self) -> None:
        """A call that was made has been read, so no more of the text is settled."""
        self._rest = self._rest or io.StringIO()

    @property
    def cut(self) -> Cut | None:
        return None if self._rest is None else Cut(self.settled, self._rest.getvalue())

    def announce(self, name: str, call_id: str | None = None) -> None:
        if self._events and self._announced <= self.most_calls:
            self._events.start_call(name, call_id)
        self._announced += 1

    def is_copied(self, raw: str) -> bool:
        """Whether a tool's result holds this text."""
        return self._is_in_result is not None and self._is_in_result(raw)

    def show(self, attempts: Iterable[Attempt], dialect: str) -> None:
        """List calls that were copied from a result. They are no attempts, and their text is said as prose."""
        for attempt in attempts:
            attempt.dialect, attempt.fault, attempt.standing = dialect, COPIED, Standing.DOUBTFUL
            if len(self.shown) < self.most_calls:
                self.shown.append(attempt)

    def add(self, attempts: Iterable[Attempt], dialect: str) -> None:
        for attempt in attempts:
            attempt.dialect = dialect
            if attempt.standing is not Standing.DOUBTFUL:
                self.note_call()
            if attempt.standing is Standing.DOUBTFUL and attempt.raw and self.is_copied(attempt.raw):
                self.show([attempt], dialect)
            elif len(self.attempts) <= self.most_calls:  # One more than the limit, for the judge to report.
                self.attempts.append(attempt)
                if self._announced < len(self.attempts):
                    self.announce(attempt.name, attempt.id)

    def content_was_reasoning(self) -> None:
        """The events have gone out as text, and are not sent again."""
        earlier, self.content = self.content.value.strip(), Trimmed(TextDelta, self._events)
        self.reasoning = Trimmed(ReasoningDelta, self._events, earlier)

    def finish(self) -> None:
        if not self.has_markup:
            self.content.keep_space()
