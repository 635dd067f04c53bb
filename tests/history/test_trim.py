"""Every budget leaves a legal history, in every API."""

import copy
import json
from random import Random

import pytest

from toolcall_raw import Result, UsageError, check_history, trim_history
from toolcall_raw.execution.results import OUTCOME_UNKNOWN

from ..support import generate
from ..support.apis import APIS, Say
from ..support.histories import FORMS, PNG, conversation, meaning, turn_in, user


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


NOTE = "removed to save space"


def agent_run(api, results):
    history = [user(api, "The task.")]
    for serial, result in enumerate(results):
        history += turn_in(api, Say(calls=[("purge", {})], serial=serial), [result])
    return history


@pytest.mark.parametrize("api", FORMS)
def test_every_budget_keeps_the_task_and_a_legal_history(api):
    random = Random(api)
    for _ in range(6 * generate.SCALE):
        given = conversation(random, [api])
        for budget in range(0, len(str(given)), 1500):
            kept = trim_history(given, budget, keep_first=True, keep_results=random.choice([None, 0, 2]))
            assert "Question 0" in str(kept[0]) and kept[-1] == given[-1]
            APIS["openai" if api == "text" else api].check(kept)
            assert not [it for it in check_history(kept) if it.severity == "error"]


@pytest.mark.parametrize("api", FORMS)
def test_old_results_go_first_and_only_as_many_as_must(api):
    given = agent_run(api, [Result("a" * 1000, "error"), ["b" * 1000, PNG], "c" * 1000, "d" * 1000])
    before, size = copy.deepcopy(given), lambda it: len(str(it))

    def trimmed(saving, keep):
        budget = sum(map(size, given)) - saving
        kept = trim_history(given, budget, count=size, keep_results=keep)
        assert sum(map(size, kept)) <= budget and given == before
        return str(kept).count(NOTE), "".join(it for it in "abcd" if it * 1000 in str(kept)), kept

    assert trimmed(0, 0)[:2] == (0, "abcd")
    assert trimmed(500, 0)[:2] == (1, "bcd")
    notes, left, kept = trimmed(4000, 2)  # The image goes with its result.
    assert (notes, left, "PNG" in str(kept) or "iVBOR" in str(kept)) == (2, "cd", False)
    results = [it for _, it in meaning(kept)[1] if it["type"] == "tool_result"]
    assert [it.get("is_error", False) for it in results] == [True, False, False, False]
    assert trimmed(4000, 3)[:2] == (0, "cd")  # One note is not enough, so turns go.


def test_the_newest_turn_keeps_its_results_and_a_short_result_stays():
    given = agent_run("openai", ["ok", "a" * 1000, "b" * 1000])
    kept = trim_history(given, len(json.dumps(given)) - 900, keep_results=0)
    assert [it["content"][:5] for it in kept if it["role"] == "tool"] == ["ok", "[This", "bbbbb"]
    assert trim_history(given, 0, keep_results=0) == [given[0], *given[-2:]]


def test_a_replaced_result_keeps_its_other_keys():
    given = agent_run("anthropic", ["a" * 1000, "b"])
    given[2]["content"][0]["cache_control"] = {"type": "ephemeral"}
    [block] = trim_history(given, len(json.dumps(given)) - 500, keep_results=1)[2]["content"]
    assert block == given[2]["content"][0] | {"content": "[This result was removed to save space.]"}


def test_bedrock_gets_the_task_and_the_last_question_as_one_message():
    given = [*agent_run("bedrock", ["a"]), *turn_in("bedrock", Say("Done."), []), user("bedrock", "More.")]
    kept = trim_history([*given, *turn_in("bedrock", Say("Yes."), [])], 0, keep_first=True)
    assert [[it["text"] for it in message["content"]] for message in kept] == [["The task.", "More."], ["Yes."]]


def test_anthropics_later_system_message_goes_with_the_users_before_it():
    # It must follow a user's message, and precede the model's or end the list.
    hello, *rest = user("anthropic", "Hello."), *turn_in("anthropic", Say("Hi."), [])
    rule, last = {"role": "system", "content": "Be brief."}, agent_run("anthropic", ["Fog."])
    given = [hello, rule, *rest, *last]
    assert trim_history(given, 4, count=lambda _: 1) == last
    assert trim_history(given, 0, keep_first=True) == [hello, *last]
    assert trim_history(given, 6, count=lambda _: 1) == given


@pytest.mark.parametrize("keep", [-1, "2", True])
def test_keep_results_takes_a_count(keep):
    with pytest.raises(UsageError, match="keep_results"):
        trim_history([], 0, keep_results=keep)


def test_a_note_still_says_that_an_outcome_is_unknown():
    given = agent_run("openai", [f"{OUTCOME_UNKNOWN} {'a' * 1000}", "b"])
    content = trim_history(given, len(json.dumps(given)) - 500, keep_results=1)[2]["content"]
    assert content.startswith(OUTCOME_UNKNOWN) and NOTE in content


def test_a_built_in_tools_result_is_not_replaced():
    call = {"type": "shell_call", "call_id": "s1", "action": {"commands": ["ls"]}}
    said = {"stdout": "a" * 1000, "stderr": "", "outcome": {"type": "exit", "exit_code": 3}}
    task, *rest = agent_run("responses", ["b"])
    given = [task, call, {"type": "shell_call_output", "call_id": "s1", "output": [said]}, *rest]
    assert trim_history(given, len(json.dumps(given)) - 500, keep_results=0) == [task, *rest]
