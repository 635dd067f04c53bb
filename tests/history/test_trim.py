"""Every budget leaves a legal history, in every API."""

import json
from random import Random

import pytest

from toolcall_raw import UsageError, check_history, trim_history

from ..support import generate
from ..support.apis import APIS, Say
from ..support.histories import FORMS, PNG, conversation, turn_in, user


@pytest.mark.parametrize("api", FORMS)
def test_every_budget(api):
    random = Random(api)
    for _ in range(12 * generate.SCALE):
        system = [{"role": "system", "content": "Be brief."}] * (api not in ("anthropic", "gemini", "bedrock"))
        given = system + conversation(random, [api])
        given = given[: len(given) - (random.random() < 0.5)]  # Or it ends before the answer.
        question = [it for it in given if "Question" in str(it)][-1]
        least = trim_history(given, 0, count=lambda _: 1)
        for budget in range(len(given) + 1):
            counted = []
            kept = trim_history(given, budget, count=lambda it: counted.append(it) or 1)  # noqa: B023
            remaining = iter(given)
            assert all(it in remaining for it in kept)
            assert (counted, kept[: len(system)], kept[-1], question in kept) == (given, system, given[-1], True)
            assert len(kept) <= budget or kept == least
            assert budget < len(given) or kept == given
            APIS["openai" if api == "text" else api].check(kept)
            assert not [it for it in check_history(kept) if it.severity == "error"]
            first = kept[len(system)]
            assert "Question" in str(first) or (
                api in ("openai", "responses", "ollama") and first.get("role") != "user"
            )


@pytest.mark.parametrize("api", ["openai", "text"])
def test_a_message_that_carries_results_is_not_the_users(api):
    say = Say(calls=[("purge", {})])
    given = [user(api, "Go."), *turn_in(api, say, [PNG]), *turn_in(api, say, [PNG])]
    assert trim_history(given, 0) == [given[0], *given[len(given) // 2 + 1 :]]


def test_the_default_count_is_the_length_of_the_json():
    given = [{"role": role, "content": "a" * 20} for role in ("user", "assistant") * 3]
    size = sum(len(json.dumps(it)) for it in given[2:])
    assert (trim_history(given, size), trim_history(given, size - 1)) == (given[2:], given[4:])


@pytest.mark.parametrize(("budget", "count"), [(-1, None), ("5", None), (5, lambda it: None)])
def test_bad_input(budget, count):
    with pytest.raises(UsageError, match="number"):
        trim_history([user("openai", "Go.")], budget, count=count)
