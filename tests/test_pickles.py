"""What users have stored keeps opening, and what they store now names nothing private."""

import pickle
import pickletools
import typing

import pytest

import toolcall_raw
from toolcall_raw import Toolbox, check_history, fix_history, repair_json, run

from .support.apis import APIS, Say
from .support.common import FIXTURES, RUNNING_BOX, TOOLS, answered, calls_of, reasons_of

SAY = Say("Looking.", [("get_weather", {"city": "Oslo", "days": "2"}), ("nope", {"a": 1})], "Hm.")


def test_a_toolbox_a_turn_and_findings_of_the_first_release():
    box, turn, findings = pickle.loads((FIXTURES / "stored/0.1.0.pickle").read_bytes())
    assert box.schemas() == TOOLS
    assert (calls_of(turn), reasons_of(turn)) == ([("purge", {"prefix": "1"})], ["unknown_tool"])
    assert [message.get("tool_call_id") for message in answered(turn)] == [None, "c1", "c2"]
    assert [finding.code for finding in findings if finding.severity == "error"] == ["bad_arguments"] * 2


def test_runs_of_the_first_release_answer_as_they_did():
    stored = pickle.loads((FIXTURES / "stored/0.1.0-runs.pickle").read_bytes())
    assert len(stored) == 5
    for api, (outcome, messages) in stored.items():
        [turn] = outcome.turns
        assert (turn.api, answered(turn), answered(pickle.loads(pickle.dumps(turn)))) == (api, messages, messages)


@pytest.mark.parametrize("api", APIS)
def test_a_new_pickle_holds_public_names_only(api):
    outcome = run(lambda _: APIS[api].response(SAY), [APIS[api].user("Go.")], RUNNING_BOX, max_rounds=1)
    history = outcome.messages[:-1]
    values = (
        outcome,
        Toolbox([*TOOLS, {"type": "shell"}]),
        check_history(history),
        fix_history(history),
        repair_json("1"),
    )
    data = pickle.dumps(values, 2)
    names = {argument for code, argument, _ in pickletools.genops(data) if code.name == "GLOBAL"}
    assert {it for it in names if "toolcall" in it} <= {f"toolcall_raw {name}" for name in toolcall_raw.__all__}
    assert answered(pickle.loads(data)[0].turns[0]) == answered(outcome.turns[0])


def test_the_public_classes_have_type_hints_that_resolve():
    classes = [it for name in toolcall_raw.__all__ if isinstance(it := getattr(toolcall_raw, name), type)]
    assert sum(bool(typing.get_type_hints(each)) for each in classes) > 15
