"""Approval fails closed."""

import asyncio
import concurrent.futures
import enum
import re

import pytest

from toolcall_raw import Result, Tool, Toolbox, UsageError

from ..support.common import assistant, native


class Verdict(enum.IntEnum):
    DENY = 2


class Allowed(set):
    def __call__(self, call):
        return call.name in self


class Later:
    def __await__(self):
        return iter(())


@pytest.fixture(params=["sync", "async"])
def ask(request):
    """Executes one call under an `approve`, and gives its result. `ask.ran` says whether the tool ran."""

    def ask(approve):
        box = Toolbox([Tool("f", function=lambda: ask.ran.append(True))])
        turn = box.parse(assistant(native("f", "{}")))
        if request.param == "sync":
            return box.execute(turn, approve=approve)["c1"]
        return asyncio.run(box.aexecute(turn, approve=approve))["c1"]

    ask.ran = []
    return ask


@pytest.mark.parametrize("answer", [True, 1, re.match("f", "f")])
def test_a_clear_yes_runs_the_call(ask, answer):
    assert (ask(lambda call: answer).status, ask.ran) == ("success", [True])


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (False, "not approved"),
        (None, "not approved"),
        ("", "not approved"),
        ("Denied: over budget", "not run. Denied: over budget"),
        (Result("Denied", "error"), "Denied"),
        (Result("Ask Ada first"), "Ask Ada first"),
    ],
)
def test_a_refusal_reaches_the_model(ask, answer, words):
    result = ask(lambda call: answer)
    assert (result.status, words in result.content, ask.ran) == ("error", True, [])


def test_an_empty_allow_list_approves_nothing(ask):
    assert (ask(Allowed()).status, ask.ran) == ("error", [])
    with pytest.raises(UsageError, match="approve takes a function"):
        ask(False)


@pytest.mark.parametrize(
    "answer", [(False, "why"), {"ok": False}, Verdict.DENY, concurrent.futures.Future(), iter([False]), ValueError()]
)
def test_an_answer_that_is_neither_raises(ask, answer):
    with pytest.raises(UsageError, match="approve must return"):
        ask(lambda call: answer)
    assert not ask.ran


def test_an_awaitable_is_no_yes():
    box = Toolbox([Tool("f", function=pytest.fail)])
    with pytest.raises(UsageError, match="aexecute"):
        box.execute(box.parse(assistant(native("f", "{}"))), approve=lambda call: Later())
