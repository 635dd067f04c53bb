"""A draft is one part of a message while its pieces are still arriving. The `Assembler` keeps one for each part.

Most of this file is about calls, which servers stream in many ways: as fragments, as ever longer copies, as whole
objects, or as fragments and then whole again. `CallDraft` takes them all, and refuses a call whose versions disagree.
"""

from __future__ import annotations

import collections
import io
from collections.abc import Callable, Sequence
from typing import Any

from ..model.events import CallStarted
from ..model.jsondata import as_dict, encodable, pair_surrogates, sendable
from ..model.message import CUT_OFF, TWO_VERSIONS, Attachment, CallPart, Kind, Opaque, Part, Reply, is_empty
from ..model.values import Json, Limits
from ..repair.growing import GrowingValue
from ..repair.strict import NOT_STRICT, decode_strict, spelling

_MOST_LOOKS = 64  # Each look at whether a call is whole reads all of it.


def _is_whole(text: str) -> bool:
    return decode_strict(text, Limits.depth) is not NOT_STRICT


def _source(arguments: Any) -> str:
    return CallPart("", arguments).source


class VendorFields:
    """Collects the pieces of a vendor's own fields, such as a signature."""

    def __init__(self) -> None:
        self._pieces: dict[str, list[Any]] = {}
        self._may_repeat: set[str] = set()

    def add(self, key: str, value: Any, may_repeat: bool) -> None:
        self._pieces.setdefault(key, []).append(value)
        if may_repeat:
            self._may_repeat.add(key)

    def over(self, native: Any) -> Any:
        """A copy of `native` with the joined fields in it."""
        if not self._pieces:
            return native
        joined = dict(as_dict(native))
        for key, pieces in self._pieces.items():
            start = [joined[key]] if type(joined.get(key)) is type(pieces[0]) else []
            joined[key] = _join([*start, *pieces], key in self._may_repeat)
        return joined


def _join(values: list[Any], may_repeat: bool) -> Any:
    """Joins one field's pieces. With `may_repeat`, a string that is the same in every chunk counts once."""
    if all(isinstance(value, list) for value in values):
        return [item for value in values for item in value]
    if all(isinstance(value, dict) for value in values):
        grouped: dict[str, list[Any]] = {}
        for value in values:
            for key, item in value.items():
                grouped.setdefault(key, []).append(item)
        return {key: _join(items, may_repeat) for key, items in grouped.items()}
    if all(isinstance(value, str) for value in values) and not (may_repeat and len(set(values)) == 1):
        return pair_surrogates("".join(values))
    return values[-1]


class Draft:
    """The draft of any part but a call."""

    def __init__(self, part: Part) -> None:
        self.part = part
        self.text = io.StringIO()
        self.text.write(getattr(part, "text", ""))
        self.fields = VendorFields()
        self.restated = False

    def restate(self, part: Part) -> str:
        """Take the part as the server now gives it whole. Returns the text that is new."""
        old, new = self.text.getvalue(), getattr(part, "text", "")
        self.part, self.fields, self.text = part, VendorFields(), io.StringIO()
        self.text.write(new or old)
        return new[len(old) :] if new.startswith(old) else ""

    def result(self) -> Part:
        part = self.part._replace(native=self.fields.over(self.part.native))
        if isinstance(part, (Opaque, Attachment, CallPart, Reply)):
            return part
        return part._replace(text=pair_surrogates(self.text.getvalue()))


class CallDraft:
    """The draft of a call. Its arguments come as fragments of text, as whole statements of them, or as both."""

    def __init__(self, first: CallPart) -> None:
        self.part = first._replace(arguments=None)
        self.fields = VendorFields()
        self.announced = False
        self.started: CallStarted | None = None  # The event by which a UI knows it.
        self.doubted = False
        self.from_piece = False  # Nothing said that a call starts here.
        self.restated = False
        self.header: CallPart | None = None  # Its name came again, with no arguments, after it looked finished.
        self._text = io.StringIO()
        self._last = ""  # The latest fragment.
        self._growing = True  # Each fragment has repeated the one before it.
        self._stated: list[Any] = []
        self._id_has_changed = False  # Its id has changed in mid-call, so a new id shows nothing.
        self._repeats_name = False
        self._looks = 0
        self.updates: list[Callable[[Any], Any]] = []  # Each takes a preview of stated arguments, and gives the next.
        self._shown: Any = None
        self._value: GrowingValue | None = None  # Reads the fragments for previews.
        self._take(first.arguments)

    def add(self, fragment: str) -> None:
        if self._growing and self._last != "{}" and not fragment.startswith(self._last):
            self._growing = False
        self._last = fragment
        self._text.write(fragment)

    def extend(self, piece: CallPart) -> None:
        part = self.part
        self._id_has_changed |= bool(piece.id and part.id and piece.id != part.id)
        self._repeats_name |= bool(piece.name and piece.name == part.name)
        self.header = (piece if piece.name and self.is_finished() else self.header) if not piece.arguments else None
        name = piece.name if piece.name.startswith(part.name) else part.name + piece.name
        self.part = part._replace(
            name=name[:1000],
            id=part.id or piece.id,
            native=_merged(part.native, piece.native),
            kind=piece.kind if part.kind is Kind.FUNCTION else part.kind,
            fault=part.fault or piece.fault,
            unknown_fields=_merged(part.unknown_fields, piece.unknown_fields),
        )
        self._take(piece.arguments)

    def restate(self, whole: CallPart) -> None:
        part = self.part
        renamed = TWO_VERSIONS if whole.name and part.name and whole.name != part.name else None
        fault = part.fault or whole.fault or renamed
        self.part = whole._replace(name=whole.name or part.name, id=whole.id or part.id, arguments=None, fault=fault)
        self.state(whole.arguments)

    def _take(self, arguments: Any) -> None:
        if not isinstance(arguments, str):
            self.state(arguments)
        elif arguments:
            self.add(arguments)

    def state(self, arguments: Any) -> None:
        """Take arguments that claim to be whole."""
        stated = self._stated
        if arguments is None or (stated and is_empty(arguments)):
            return
        last = stated[-1] if stated else None
        grew = isinstance(arguments, str) and isinstance(last, str) and arguments.startswith(last)
        if grew or (stated and (is_empty(stated[-1]) or self.part.kind is Kind.BUILT_IN)):
            stated.pop()
        if len(stated) < 2 and all(spelling(_source(it)) != spelling(_source(arguments)) for it in stated):
            stated.append(arguments)
            self.updates = [lambda _: None if is_empty(arguments) else sendable(arguments)]

    # Where one call ends and the next begins.

    @property
    def has_arguments(self) -> bool:
        return self._text.tell() > len("{}") or not (is_empty(self._last) and all(map(is_empty, self._stated)))

    def is_finished(self) -> bool:
        """Whether it holds whole arguments that are more than a placeholder."""
        if not self._last:
            return self.has_arguments
        if self._looks == _MOST_LOOKS or not self._last.rstrip().endswith("}") or not self.has_arguments:
            return False
        self._looks += 1
        return _is_whole(self._joined(sound=False).removeprefix("{}"))

    def takes(self, arguments: Any) -> bool:
        """Whether these can be the next piece of its arguments."""
        if not _opens(arguments):
            return not self.is_finished()
        return not self.has_arguments or self._last.rstrip().endswith((":", "[", ","))

    def is_followed_by(self, piece: CallPart, offers: Callable[[str], bool]) -> bool:
        """Whether a piece that points to this call begins another."""
        part, given = self.part, piece.arguments
        other_id = bool(piece.id and part.id and piece.id != part.id)
        if piece.name and part.name and piece.name != part.name:  # Or the name is coming in pieces.
            return other_id or bool(self._last or self._stated) or (offers(part.name) and offers(piece.name))
        if other_id and piece.name and part.name and not (self._id_has_changed and self._repeats_name):
            is_placeholder = self._last == "{}" and not self.has_arguments
            starts_again = _opens(given) and (is_placeholder or not self.takes(given))
            return not given or part.kind is Kind.CUSTOM or starts_again
        if not (other_id or self.header or (piece.name and not piece.id)):
            return False
        if not given:
            return other_id and not piece.name and not self._id_has_changed and self.is_finished()
        if not _opens(given) or not self.is_finished():
            return False
        is_replay = isinstance(given, str) and self._last != self._text.getvalue() == given
        return bool(self.header) or not (is_replay or (is_empty(given) and not other_id))

    # What it all adds up to.

    def preview(self, depth: int) -> Any:
        """The arguments so far. They are text where the server sends them whole, or as ever longer copies."""
        if self._value and not (self.updates or self._shown):  # As for nearly every chunk.
            return self._value.follow(self._text)
        for update in self.updates:
            self._shown = update(self._shown)
        self.updates.clear()
        if self.part.kind is Kind.CUSTOM:
            return {"input": self._shown or encodable(self._joined(sound=False))}
        if self._shown or self._growing:
            # After `{"a":`, a second fragment that repeats it may as well be its value. Only a third tells.
            first = self._text.getvalue().removesuffix(self._last) if self._text.tell() <= 2 * len(self._last) else ""
            is_unclear = self._last.startswith(first) and first.rstrip().endswith((":", "[", ","))
            return self._shown or (first if is_unclear else self._last)
        start = 0 if self._value or not self._text.getvalue().startswith("{}") else len("{}")  # That is a placeholder.
        self._value = self._value or GrowingValue(depth)
        return self._value.follow(self._text, start)

    def result(self, sound: bool) -> CallPart:
        """`sound`: the output ended well, so a last version of the arguments may be taken for the final one."""
        part, text = self.part._replace(native=self.fields.over(self.part.native)), self._joined(sound)
        stated = [it for it in self._stated if not is_empty(it)]
        if not stated:
            return part._replace(arguments=text or next(iter(self._stated), text))
        part = part._replace(arguments=stated[-1])
        if len(stated) > 1:
            return part.refused(TWO_VERSIONS)
        source = _source(stated[0])
        if is_empty(text) or spelling(text) == spelling(source):
            return part
        if not source.startswith(text) if part.kind is Kind.CUSTOM else _is_whole(text):
            return part._replace(arguments=text).refused(TWO_VERSIONS)
        return part if sound and not _only_closes(text, source) else part._replace(arguments=text).refused(CUT_OFF)

    def _joined(self, sound: bool) -> str:
        """Joins the fragments. If that gives no whole JSON and each repeated the one before, the last is the whole."""
        plain, last = pair_surrogates(self._text.getvalue()), self._last
        # Cut off, `{"a":` and `{"a":1}` would look cumulative too.
        if not sound or len(plain) <= len(last) or self.part.kind is Kind.CUSTOM or _is_whole(plain):
            return plain
        repeats = self._growing or last.startswith(plain[: -len(last)])
        return last if repeats and _is_whole(last) else plain


def _opens(arguments: Any) -> bool:
    """Whether these can be the start of a call's arguments."""
    return arguments.lstrip().startswith("{") if isinstance(arguments, str) else arguments is not None


def _only_closes(text: str, whole: str) -> bool:
    """Whether `whole` is `text` with an open string or number closed, as a server does that heals a cut-off call."""
    rest = whole[len(text) :].rstrip("]} \n") if whole.startswith(text) else None
    return rest == '"' or (rest == "" and text[-1].isdigit())


def _merged(old: Json | None, new: Json | None) -> Json | None:
    if not old or not new:
        return old or new
    given = {key: value for key, value in new.items() if value}
    return old | {key: as_dict(old.get(key)) | it if isinstance(it, dict) else it for key, it in given.items()}


# Knows a part again when a server restates it. Its id, its place and even its text may have changed by then.


def is_same(draft: Draft | CallDraft, part: Part) -> bool:
    return _likenesses(_part_of(draft))[0] == _likenesses(part)[0]


def match(drafts: Sequence[Draft | CallDraft], parts: Sequence[Part]) -> dict[int, Draft | CallDraft]:
    """Pairs the parts of a whole message with the drafts that were streamed before it, by each part's place."""
    found: dict[int, Draft | CallDraft] = {}
    free = {id(draft): (draft, _likenesses(_part_of(draft))) for draft in drafts}
    wanted = list(map(_likenesses, parts))
    for rank in range(max(map(len, wanted), default=0)):
        alike: dict[object, collections.deque[Draft | CallDraft]] = collections.defaultdict(collections.deque)
        for draft, keys in free.values():
            if rank < len(keys):
                alike[keys[rank]].append(draft)
        for place, keys in enumerate(wanted):
            if place not in found and rank < len(keys) and alike[keys[rank]]:
                found[place] = alike[keys[rank]].popleft()
                del free[id(found[place])]
    return found


def _part_of(draft: Draft | CallDraft) -> Part:
    return draft.result(sound=True) if isinstance(draft, CallDraft) else draft.result()


def _likenesses(part: Part) -> list[object]:
    """Keys by which two versions of a part can be paired, the surest first. A missing id or name matches nothing."""
    if not isinstance(part, CallPart):
        return [(type(part), getattr(part, "text", None) or repr(part.native)), type(part)]
    call_id, name, said = part.id or object(), part.name or object(), spelling(part.source)
    return [(call_id, name, said), (call_id, name), (name, said), call_id, name, said or object()]
