"""The work of `replay` and `check`: from records to findings and totals.

An `Auditor` prints nothing, so any process can run one. For `--jobs` and `--scheduler`, the second part cuts files into
pieces and gives them to an executor. The results come back in order, so the output is the same.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from ..history.check import ANY_TOOLS, Finding, finding, findings_of, findings_of_tools, quick_check
from ..history.show import Tally, state_of
from ..model.values import Json, UsageError, missing_extra
from ..transcripts.conversation import Conversation
from ..transcripts.files import FileError, open_source
from ..transcripts.reader import Record, is_data_set, read_records, without_repeats
from ..transcripts.toolboxes import toolbox_of
from ..turns.pairing import History, StoredCall
from ..turns.toolbox import Toolbox, parser_of
from .report import Examples


class PlacedFinding(NamedTuple):
    line: int
    finding: Finding
    model: str | None = None  # None for a finding that is about no conversation.


class Audited(NamedTuple):
    """One record. The first `unreadable` findings are about its lines, and the others about its conversation."""

    line: int
    placed: list[PlacedFinding]
    unreadable: int
    histories: Sequence[History]  # Its own, and in a preference pair that of the rejected side.


@dataclasses.dataclass
class Auditor:
    given: Toolbox | None  # For a record that has no tools of its own.
    examples: Examples | None
    ignored: frozenset[str] = frozenset()
    replays: bool = False  # Every history is wanted, not only those with a finding.
    tally: Tally = dataclasses.field(default_factory=Tally)

    def audit(self, file: str, records: Iterable[Record]) -> Iterator[Audited]:
        for record in without_repeats(records):
            conversation = record.conversation
            placed = [PlacedFinding(it.line, finding("unreadable_record", it.problem or "")) for it in record.problems]
            placed += [PlacedFinding(it.line, finding("unread_call", it.cause)) for it in record.unread]
            placed = [it for it in placed if it.finding.code not in self.ignored]
            unreadable, line = len(placed), conversation.line if conversation else record.items[0].line
            histories, found = self._audited(conversation) if conversation else ([], [])
            placed += [it for it in found if it.finding.code not in self.ignored]
            if self.examples:
                self.examples.add(file, line, [it.finding for it in placed], histories)
            yield Audited(line, placed, unreadable, histories)

    def _audited(self, conversation: Conversation) -> tuple[list[History], list[PlacedFinding]]:
        box, of_tools = toolbox_of(conversation, self.given)
        may_skip = conversation.is_plain and not self.replays and len(set(conversation.models.values()) - {""}) < 2
        if may_skip and (clean := quick_check(conversation.messages, box or ANY_TOOLS)):
            self.tally.add_clean(clean, conversation.model, box is not None)
            faults_of_tools = (*of_tools, *findings_of_tools(parser_of(box)))
            return [], [PlacedFinding(conversation.line, it, conversation.model) for it in faults_of_tools]
        histories = [side.history(box) for side in conversation.sides]
        self.tally.add_conversation(histories, conversation.model_at, conversation.is_try)
        found = [finding("failed_request", conversation.failure)] if conversation.failure else []
        found += (*of_tools, *_findings_in(conversation, histories[0]))
        if conversation.rejected:  # That side is meant to be wrong, so its faults have a code of their own.
            faults = (it for it in _findings_in(conversation.rejected, histories[1]) if it.index is not None)
            found += (finding("in_rejected", f"{it.code}: {it.message}", None, it.tool or "") for it in faults)
        line_of, model_at = conversation.line_of, conversation.model_at
        return histories, [PlacedFinding(line_of(it.index), it, model_at(it.index)) for it in found]


def _findings_in(conversation: Conversation, history: History) -> list[Finding]:
    found = findings_of(history, conversation.sent)
    if conversation.converted:  # It may be a branch of a log, which begins where it forks.
        found = [it for it in found if it.code != "missing_turn"]
    if not conversation.ends_in_text:
        return found
    return [it for it in found if (it.code, it.index) != ("call_in_content", len(conversation.messages) - 1)]


class FilePart(NamedTuple):
    """A whole file, or from `line` on some lines of a data set. It carries its bytes, so a worker needs no file."""

    path: str
    data: bytes
    line: int = 0
    offset: int = 0


class PartResult(NamedTuple):
    audited: list[Audited]
    auditor: Auditor
    error: FileError | RecursionError | None = None
    needs_context: bool = False  # It holds requests or chunks that may go on in the next piece.


def audit_piece(piece: FilePart, file: str, auditor: Auditor) -> PartResult:
    """Audits a piece of a file, in a worker. Only the records with a finding are sent back."""
    audited: list[Audited] = []
    try:
        with open_source(piece.path, piece.data, piece.line) as source:
            records: Iterable[Record] = read_records(source)
            if piece.line:
                records = list(records)
                if any(it.goes_on for it in records):
                    return PartResult([], auditor, needs_context=True)
            for each in auditor.audit(file, records):
                audited += [each._replace(histories=())] if each.placed else []
    except (FileError, RecursionError) as error:
        return PartResult(audited, auditor, error)
    return PartResult(audited, auditor)


def call_as_json(call: StoredCall) -> Json:
    """One call with its verdict and its reply, for `replay --json`."""
    verdict: dict[str, Any] = dataclasses.asdict(call.verdicts[0]) if call.verdicts else {}
    reply = call.reply and {"index": call.reply.index, "content": call.reply.text}
    head = {"index": call.turn.entry.index, "verdict": state_of(call)}
    return head | verdict | {"id": call.id or None, "name": call.name, "reply": reply}


# `check --jobs` and `--scheduler`: cuts files into pieces, and gives them to any `concurrent.futures` executor.


PIECE_BYTES = 2 * 2**20
_LARGEST_WHOLE = 64 * 2**20  # A larger file that cannot be cut is read by the main process, in flat memory.


class Pool(NamedTuple):
    executor: Executor
    width: int


@contextlib.contextmanager
def pool_for(jobs: int, scheduler: str | None) -> Iterator[Pool | None]:
    if jobs < 1:
        raise UsageError(f"--jobs takes a number of at least 1, not {jobs}")
    if scheduler:
        try:
            from distributed import Client
        except ModuleNotFoundError:
            raise missing_extra("--scheduler needs Dask", "cluster") from None
        try:
            client = Client(scheduler, timeout=10, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot reach the scheduler: {error}") from None
        with client:
            yield Pool(client.get_executor(pure=False), max(jobs, sum(client.nthreads().values())))  # type: ignore[no-untyped-call]
    elif jobs > 1:
        with ProcessPoolExecutor(jobs) as executor:
            yield Pool(executor, jobs)
    else:
        yield None


def pieces_of(path: str) -> Iterator[FilePart]:
    """Cuts a file into pieces. It gives none if the main process must read the file, or name it in an error."""
    with contextlib.suppress(OSError, FileError):
        size = os.path.getsize(path) if path != "-" and os.path.isfile(path) else 0
        if size > PIECE_BYTES and _can_be_cut(path):
            with open(path, "rb") as file:
                line, offset = 1, 0
                while data := file.read(PIECE_BYTES) + file.readline():
                    yield FilePart(path, data, line, offset)
                    line, offset = line + len(data.splitlines()), offset + len(data)
        elif 0 < size <= _LARGEST_WHOLE:
            yield FilePart(path, Path(path).read_bytes())


def _can_be_cut(path: str) -> bool:
    with open_source(path) as source:
        return not path.lower().endswith(".gz") and is_data_set(source)


class Prefetcher:
    """Keeps a few pieces in work ahead of the one that is being printed, so that memory stays flat."""

    def __init__(self, paths: list[str], submit: Callable[[FilePart], Future[PartResult]], width: int) -> None:
        self._pieces = ((place, piece) for place, path in enumerate(paths) for piece in pieces_of(path))
        self._submit = submit
        self._width = 2 * width
        self._waiting: collections.deque[tuple[int, FilePart, Future[PartResult]]] = collections.deque()

    def results(self, place: int) -> Iterator[tuple[FilePart, PartResult]]:
        """Yields each piece of the file at that place among the paths, with the work done on it."""
        while True:
            while len(self._waiting) < self._width and (found := next(self._pieces, None)):
                if found[0] >= place:
                    self._waiting.append((*found, self._submit(found[1])))
            if not self._waiting or self._waiting[0][0] > place:
                return
            own, piece, future = self._waiting.popleft()
            if own == place:
                yield piece, future.result()
