"""`fix_history`: a history that a server accepts. No result is invented, and none is lost."""

import copy
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..model.public import public
from ..turns.pairing import History
from ..turns.toolbox import Toolbox, reader_of
from .legality import faults_of_content, foreign_messages
from .rewrite import Mended, Rewriter, notes_on_roles

_MOST_PASSES = 10


@public
@dataclass(frozen=True)
class Change:
    """One thing that `fix_history` changed. `code` is the finding's, and `index` a place in the given messages."""

    code: str
    message: str
    index: int


@public
@dataclass(frozen=True)
class Fixed:
    messages: list[Any]
    changes: list[Change]


def fix_history(messages: Iterable[Any], box: Toolbox | None = None) -> Fixed:
    """Mend every error that `check_history` finds, and nothing else. A call in the last message stays unanswered."""
    mended, changes = mend_fully(History(messages, reader_of(box)))
    return Fixed(copy.deepcopy(mended.messages), changes)


def mend_fully(history: History) -> tuple[Mended, list[Change]]:
    """One change can bring another fault to light, as when two turns become neighbours, so this mends until none is."""
    whole = Mended(history.given, list(range(len(history.given))), [])
    changes: list[Change] = []
    for _ in range(0 if foreign_messages(history) else _MOST_PASSES):  # Mending a mix would miss calls and results.
        step = _mend(history)
        if not step.notes:
            break
        places = list(itertools.accumulate((origin or 0 for origin in whole.origins), max))
        changes += [Change(code, message, places[index]) for code, message, index in step.notes]
        whole = Mended(step.messages, [None if it is None else whole.origins[it] for it in step.origins], [])
        history = history.again(step.messages, step.place_of(history.asked))
    return whole, sorted(changes, key=lambda change: change.index)


def _mend(history: History) -> Mended:
    """One pass. Faults within a message come first, since mending them changes what stands next to what."""
    if not (faults := {fault.place: fault for fault in faults_of_content(history)}):
        writer = Rewriter(history)
        writer.cut()
        return writer.written()
    written = [faults[index].mended if index in faults else [given] for index, given in enumerate(history.given)]
    return Mended(
        [message for messages in written for message in messages],
        [index for index, messages in enumerate(written) for _ in messages],
        notes_on_roles(history) + [(it.code, it.change, it.place) for it in faults.values()],
    )
