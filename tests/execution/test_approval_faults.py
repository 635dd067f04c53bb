"""Approval that must not fail open."""

import contextlib

from toolcall_raw import Result, ToolcallError

from ..support.common import answer_of


def assert_not_run(approve):
    ran = []
    with contextlib.suppress(ToolcallError):
        answer_of(lambda: ran.append(True), approve=approve)
    assert not ran, "the tool ran"


def test_empty_allow_list_approves_nothing():
    class Allowed(set):
        def __call__(self, call):
            return call.name in self

    assert_not_run(Allowed())
    assert_not_run(False)


def test_refusal_in_words_is_not_an_approval():
    assert_not_run(lambda call: "Denied")
    assert_not_run(lambda call: Result("Denied", "error"))
