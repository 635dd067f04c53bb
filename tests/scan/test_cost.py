"""Work grows linearly, and input past a limit is refused without reading on.

Work is counted in function calls, which do not depend on the machine. tests/benchmarks/scanner.py measures the time.
"""

import sys

import pytest

from toolcall_raw import Limits, Toolbox

from ..support.common import BOX, TOOLS, pieces, reasons_of, streamed, tagged


def work_of(action, *arguments):
    action(*arguments)  # What loads on first use is no part of it.
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        action(*arguments)
    finally:
        sys.setprofile(None)
    return len(events)


def in_deltas(text):
    return streamed(BOX, pieces(text, 4))


@pytest.mark.parametrize("unit", ["<<", "<-", "<|", "</", "[[", "{ ", ">>", "` ", '""', "[1], ", "<b>a</b>", "a\n"])
def test_marks_are_passed_over_like_prose(unit):
    marks, prose = (
        text + "\n\n" + tagged("purge") for text in (unit * (4000 // len(unit)), "Some prose & more. " * 210)
    )
    assert work_of(BOX.parse, marks) < 2 * work_of(BOX.parse, prose)
    assert work_of(in_deltas, marks) < 2 * work_of(in_deltas, prose)


@pytest.mark.parametrize(
    ("opening", "unit", "count"),
    [
        ("", tagged("purge"), 300),
        ("<tool>[", '{"name": "purge", "arguments": {}}, ', 300),
        ("", 'purge(prefix="a")\n', 300),
        ('<tool>{"name": "purge", "arguments": {"prefix": ', "[", 100),
        ("[TOOL_CALLS]purge[ARGS]", '{"a": ', 100),
    ],
    ids=["calls", "a list of calls", "bare calls", "depth", "depth of objects"],
)
def test_far_past_a_limit_is_no_more_work_than_just_past_it(opening, unit, count):
    near, far = opening + unit * count, opening + unit * count * 20
    assert reasons_of(BOX.parse(far))[-1] == "too_large"
    assert work_of(BOX.parse, far) < 1.1 * work_of(BOX.parse, near)


def test_drafts_past_the_limit_of_calls_do_not_run():
    turn = Toolbox(TOOLS, limits=Limits(calls=2)).parse(tagged("purge") * 4 + "</think>No.")
    assert (turn.calls, reasons_of(turn)) == ((), ["in_reasoning", "in_reasoning", "too_large"])


def test_a_text_stream_is_not_scanned_again_when_it_closes():
    """While it is, every test that compares a text stream's turn with `parse` compares `parse` with itself."""

    def fed():
        stream = BOX.stream()
        stream.feed("Use `purge` here. " * 200)
        stream.flush()
        return stream

    assert work_of(lambda: fed().close()) < 1.1 * work_of(fed)
