"""Unknown markup, tried by leaving each dialect's rows out in turn: python -m tests.benchmarks.unknown"""

import collections
import contextlib
from unittest import mock

from toolcall_raw import Toolbox
from toolcall_raw.scan import dialects
from toolcall_raw.scan.dialects import Body
from toolcall_raw.scan.starts import grammar_for

from ..support.common import CASES, TOOLS, calls_of, exact
from ..support.dialects import WRITERS

NO_CALL = (Body.REASONING, Body.ANSWER)
MEANT = [("write_file", {"path": "a b.txt", "content": 'x = {"k": 1}\nif a < b', "append": True}), ("purge", {})]


@contextlib.contextmanager
def without(dialect):
    """A row goes even if other dialects share it. Reasoning markers stay."""
    rows = [
        row
        for row in dialects.ROWS
        if dialect not in row.dialects.split() or row.body in NO_CALL or (row.is_label and not row.head)
    ]
    grammar_for.cache_clear()
    with mock.patch.object(dialects, "ROWS", rows):
        yield
    grammar_for.cache_clear()


def cases_of(dialect):
    """Its writer's output, and each labelled text with a call that this dialect alone reads as all do."""
    cases = [
        (TOOLS, start + WRITERS[dialect](calls), calls)
        for calls in (MEANT[:1], MEANT[1:], MEANT)
        for start in ("", "One moment.\n")[: 1 + (dialect != "xlam")]
    ]
    for case in CASES:
        meant = [(call["name"], call["args"]) for call in case["calls"]]
        if case["kind"] == "text" and meant:
            turn = Toolbox(case["tools"], dialects=[dialect]).parse(case["input"])
            cases += [(case["tools"], case["input"], meant)] * (calls_of(turn) == meant)
    return cases


def outcomes(dialect):
    cases, found = cases_of(dialect), collections.defaultdict(list)
    with without(dialect):
        for tools, text, meant in cases:
            turn, remaining = Toolbox(tools).parse(text), iter(map(exact, meant))
            if not all(exact(call) in remaining for call in calls_of(turn)):
                found["wrong"].append(text)
            else:
                found["read" if len(turn.calls) == len(meant) else "reported" if turn.invalid_calls else "lost"].append(
                    text
                )
    return found


if __name__ == "__main__":
    counts = collections.Counter()
    for name in dialects.DIALECTS:
        counts.update({outcome: len(texts) for outcome, texts in outcomes(name).items()})
    print(f"{len(dialects.DIALECTS)} dialects, {counts.total()} cases:", dict(counts))
