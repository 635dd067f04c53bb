"""The work of `replay` and `check` on a file, or a piece of one. It prints nothing, so any process can do it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..history.check import findings_of
from ..history.findings import Finding, finding
from ..history.pairing import History, StoredCall
from ..history.tally import Tally, state_of
from ..model.values import Json
from ..transcripts.files import FileError, open_source
from ..transcripts.reader import Record, read_records, without_repeats
from ..transcripts.toolboxes import toolbox_of
from ..transcripts.unread import unread_in
from ..turns.toolbox import Toolbox
from .examples import Examples


class Placed(NamedTuple):
    line: int
    finding: Finding


class Audited(NamedTuple):
    """One record. The first `unreadable` findings are about its lines, and the others about its conversation."""

    line: int
    placed: list[Placed]
    unreadable: int
    history: History | None


@dataclasses.dataclass
class Auditor:
    given: Toolbox | None  # For a record that has no tools of its own.
    examples: Examples | None
    tally: Tally = dataclasses.field(default_factory=Tally)

    def audit(self, file: str, records: Iterable[Record]) -> Iterator[Audited]:
        for record in without_repeats(records):
            conversation, history = record.conversation, None
            placed = [Placed(it.line, finding("unreadable_record", it.problem or "")) for it in record.problems]
            unreadable, line = len(placed), conversation.line if conversation else record.items[0].line
            if conversation:
                box, found = toolbox_of(conversation, self.given)
                history = conversation.history(box)
                self.tally.add_history(history)
                if conversation.failure:
                    placed.append(Placed(line, finding("failed_request", conversation.failure)))
                placed += [Placed(conversation.line_of(it.index), it) for it in (*found, *findings_of(history))]
                if not (history.slots or history.orphan_replies or record.in_log):
                    unread = unread_in(it for it in record.items if not it.problem)
                    placed += [Placed(it.line, finding("unread_call", it.cause)) for it in unread]
            if self.examples:
                self.examples.add(
                    file, line, [it.finding for it in placed], history, conversation.model if conversation else ""
                )
            yield Audited(line, placed, unreadable, history)


class FilePart(NamedTuple):
    """A whole file, or from `line` on some lines of a data set. It carries its bytes, so a worker needs no file."""

    path: str
    data: bytes
    line: int = 0
    offset: int = 0


class Done(NamedTuple):
    audited: list[Audited]
    auditor: Auditor
    error: FileError | RecursionError | None = None
    needs_context: bool = False  # It holds requests or chunks that may go on in the next piece.


def audit_piece(piece: FilePart, file: str, auditor: Auditor) -> Done:
    audited: list[Audited] = []
    try:
        with open_source(piece.path, piece.data, piece.line) as source:
            records: Iterable[Record] = read_records(source)
            if piece.line:
                records = list(records)
                if any(it.goes_on for it in records):
                    return Done([], auditor, needs_context=True)
            for each in auditor.audit(file, records):
                audited += [each._replace(history=None)] if each.placed else []
    except (FileError, RecursionError) as error:
        return Done(audited, auditor, error)
    return Done(audited, auditor)


def describe(slot: StoredCall) -> Json:
    verdict: dict[str, Any] = dataclasses.asdict(slot.verdicts[0]) if slot.verdicts else {}
    reply = slot.reply and {"index": slot.reply.index, "content": slot.reply.text}
    return {
        "index": slot.step.entry.index,
        "verdict": state_of(slot),
        **verdict,
        "id": slot.id or None,
        "name": slot.name,
        "reply": reply,
    }
