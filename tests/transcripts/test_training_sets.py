"""Training sets, and `check` and `fix` as a gate for them."""

import json

import pytest

from ..fuzz.targets import TARGETS
from ..support.apis import APIS
from ..support.common import FIXTURES, TOOLS, assistant, native, tagged
from .test_files import BARE, CALL, REPLY, SKIPPED, SOUND, USER, indented, lines, sharegpt
from .test_logs import summary

SETS = FIXTURES / "sets"
NAMES = sorted(path.name for path in SETS.iterdir())
WRONG, SLIPPED = (assistant(native("get_weather", it)) for it in ('{"town": "Oslo"}', "{'city': 'Oslo'}"))
CUT = assistant(native("get_weather", '{"city": "Os'))


def counts(cli, path):
    found = summary(cli, path)
    return [found[key] for key in ("conversations", "calls", "repaired", "invalid", "errors")]


@pytest.fixture
def saved(tmp_path):
    def save(*records):
        (tmp_path / "a.jsonl").write_text(
            lines(*({**it, "tools": it.get("tools", TOOLS)} for it in records)), encoding="utf-8"
        )
        return tmp_path / "a.jsonl"

    return save


@pytest.mark.parametrize("name", NAMES)
def test_a_set_is_checked_against_its_own_tools(cli, name):
    found, rejected = summary(cli, SETS / name), 3 * (name == "pairs.jsonl")
    assert counts(cli, SETS / name) == [3, 3 + rejected, 0, 1 + rejected, 0]
    assert found["by_code"] == {"schema_violation": 1, **({"in_rejected": 3} if rejected else {})}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("name", NAMES)
def test_a_set_is_converted_with_all_its_calls(cli, tmp_path, name, api):
    assert cli("convert", SETS / name, "--to", api, "-o", tmp_path / "out.jsonl")[0] == 0
    assert counts(cli, tmp_path / "out.jsonl") == counts(cli, SETS / name)


@pytest.mark.parametrize("name", NAMES)
def test_drop_parts_a_set_into_what_passes_the_gate_and_the_rest_as_it_was(cli, tmp_path, name):
    kept, rejects, gate = (
        tmp_path / "kept.jsonl",
        tmp_path / "rejects.jsonl",
        ["--fail-on", "warning", "--ignore", "in_rejected"],
    )
    assert cli("check", SETS / name, *gate)[0] == 1
    assert cli("fix", SETS / name, "--drop", "-o", kept, "--rejects", rejects)[0] == 0
    assert (cli("check", kept, *gate)[0], summary(cli, kept)["conversations"]) == (0, 2)
    if name.endswith(".csv"):  # A table is written as JSONL.
        assert json.loads(rejects.read_bytes())["id"] == "1"
    else:
        assert rejects.read_bytes() == (SETS / name).read_bytes().splitlines(keepends=True)[1]


@pytest.mark.parametrize("name", NAMES)
def test_odd_values_in_any_place_raise_nothing(name):
    for settings in range(1, 24):
        TARGETS["logs"](settings, (SETS / name).read_bytes())


@pytest.mark.parametrize("name", ["pairs.jsonl", "completions.jsonl"])
def test_a_sound_pair_or_completion_is_copied(cli, name):
    assert cli("fix", SETS / name)[1] == (SETS / name).read_text(encoding="utf-8")


PAIRS = {
    "a prompt": lambda prompt, good, bad: {"prompt": prompt, "chosen": [good], "rejected": [bad]},
    "one message": lambda prompt, good, bad: {"messages": prompt, "chosen": good, "rejected": bad},
    "whole conversations": lambda prompt, good, bad: {
        "prompt": "Hi",
        "chosen": [*prompt, good],
        "rejected": [*prompt, bad],
    },
    "OpenAI's": lambda prompt, good, bad: {
        "input": {"messages": prompt},
        "preferred_output": [good],
        "non_preferred_output": [bad],
    },
}


@pytest.mark.parametrize("form", PAIRS)
def test_a_pair_stays_a_pair_and_its_rejected_side_is_never_mended(cli, saved, form):
    pair, good = PAIRS[form], assistant(native("purge", "{}", "c2"))
    path, mended = saved(pair([USER, SLIPPED, REPLY], good, CUT)), assistant(native("get_weather", '{"city": "Oslo"}'))
    assert counts(cli, path) == [1, 3, 1, 1, 1]
    assert json.loads(cli("fix", path, "--drop")[1]) == {**pair([USER, mended, REPLY], good, CUT), "tools": TOOLS}


def test_a_sharegpt_pair(cli, saved, tmp_path):
    good, bad = ({"from": "function_call", "value": it} for it in (BARE, BARE.replace("city", "town")))
    path = saved(sharegpt(("human", "Hi"), ("function_call", BARE), ("observation", "fog"), chosen=good, rejected=bad))
    assert counts(cli, path) == [1, 3, 0, 1, 0]
    for command in (["fix"], ["convert", "--to", "anthropic"]):
        assert cli(*command, path, "-o", tmp_path / "out.jsonl")[0] == 0
        assert counts(cli, tmp_path / "out.jsonl") == [1, 3, 0, 1, 0]


def test_a_completion_stays_text_when_its_prompt_is_mended(cli, saved):
    record = json.loads(cli("fix", saved({"prompt": SKIPPED, "completion": tagged("purge")}))[1])
    assert (len(record["prompt"]), record["completion"]) == (4, tagged("purge"))


@pytest.mark.parametrize(
    ("written", "value", "invalid"),
    [
        ("int", 1, 0),
        ("int", "x", 1),
        ("List[float]", ["x"], 1),
        ("Tuple[int, str]", [1, "x"], 0),
        ("Union[int, str]", "x", 0),
        ("str", None, 1),
        ("str, optional", None, 0),
    ],
)
def test_the_types_of_xlam(cli, saved, written, value, invalid):
    tool = {"name": "f", "description": "A tool.", "parameters": {"type": {"type": written}}}
    answers = [{"name": "f", "arguments": {} if value is None else {"type": value}}]
    assert counts(cli, saved({"query": "Hi", "tools": [tool], "answers": answers})) == [1, 1, 0, invalid, 0]


def test_a_call_that_is_cut_off_in_a_glaive_chat_is_invalid(cli, saved):
    chat = 'USER: Hi\n\nASSISTANT: <functioncall> {"name": "purge", "arguments": {"prefix": "a"'
    assert counts(cli, saved({"system": "", "chat": chat})) == [1, 1, 0, 1, 0]


def test_typed_parts_with_parallel_calls(cli, saved):
    calls, results = [{"type": "tool_call", "value": BARE}] * 2, [{"type": "text", "value": '["fog", "rain"]'}]
    path = saved({"messages": [{"role": "assistant", "content": calls}, {"role": "tool", "content": results}]})
    assert [it["content"] for it in json.loads(cli("fix", path)[1])["messages"][1:]] == ["fog", "rain"]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("", 0),
        ("--fail-on schema_violation", 1),
        ("--fail-on flooding", 0),
        ("--fail-on flooding,schema_violation", 1),
        ("--fail-on schema_violation --fail-on flooding", 1),
        ("--fail-on warning --jobs 2", 1),
        ("--fail-on warning --ignore schema_violation --jobs 2", 0),
    ],
)
def test_fail_on(cli, saved, options, status):
    assert cli("check", saved({"messages": [USER, WRONG]}), *options.split())[0] == status


def test_an_ignored_finding_is_not_shown_or_counted(cli, saved, tmp_path):
    path = saved({"messages": SKIPPED}, {"messages": SOUND, "toolUses": [{"n": "f"}]})
    options = "--ignore", "unanswered_call,unread_call", "--html", tmp_path / "a.html"
    status, output, _ = cli("check", path, *options)
    assert (status, "_call" in output + (tmp_path / "a.html").read_text(encoding="utf-8")) == (0, False)


@pytest.mark.parametrize("option", ["--fail-on", "--ignore"])
def test_an_unknown_code_is_status_2(cli, saved, option):
    status, _, error = cli("check", saved({"messages": SOUND}), option, "invalid_calls")
    assert (status, "'invalid_calls' is no code" in error) == (2, True)


def test_by_model(cli, saved):
    first = {"request": {"model": "a", "messages": [USER], "tools": TOOLS}, "response": WRONG}
    second = {
        "request": {"model": "b", "messages": [USER, WRONG, REPLY], "tools": TOOLS},
        "response": assistant(native("purge", "{}", "c2")),
    }
    assert summary(cli, saved(first, second, {"model": "b", "messages": [USER, SLIPPED]}))["by_model"] == {
        "a": {"calls": 1, "repaired": 0, "invalid": 1, "errors": 0, "warnings": 1},
        "b": {"calls": 2, "repaired": 1, "invalid": 0, "errors": 1, "warnings": 0},
    }


@pytest.mark.parametrize(
    ("messages", "dropped"),
    [
        (SOUND, 0),
        ([USER, CALL], 0),
        ([USER, SLIPPED, {**REPLY, "tool_call_id": "x"}], 0),
        ([*SOUND, REPLY], 0),
        ([*SOUND, {**REPLY, "content": "rain"}], 1),
        ([USER, CUT], 1),
        ([USER, WRONG, REPLY], 1),
        (SKIPPED, 1),
        ([USER, REPLY], 1),
        ([USER, assistant(native("purge", '{"prefix": "a"}{"prefix": "b"}'))], 1),
    ],
)
def test_what_drop_leaves_out(cli, saved, messages, dropped):
    status, output, error = cli("fix", saved({"messages": messages}), "--drop", "--json")
    assert (status, json.loads(error)["summary"]["dropped"], output.count("\n")) == (0, dropped, 1 - dropped)


@pytest.mark.parametrize("places", [[], [0], [1], [0, 1]])
def test_an_array_is_parted_into_two_arrays(cli, tmp_path, places):
    records = [{"n": n, "messages": SKIPPED if n in places else SOUND} for n in range(2)]
    (path := tmp_path / "a.json").write_text(indented(records), encoding="utf-8")
    assert cli("fix", path, "-o", path, "--drop", "--rejects", tmp_path / "b.json")[0] == 0
    parted = [[it["n"] for it in json.loads(file.read_bytes())] for file in (path, tmp_path / "b.json")]
    assert parted == [[n for n in range(2) if n not in places], places]


def test_a_folder_has_a_folder_of_rejects(cli, tmp_path):
    assert cli("fix", SETS, "-o", tmp_path / "kept", "--drop", "--rejects", tmp_path / "rejects")[0] == 0
    assert [summary(cli, tmp_path / it)["conversations"] for it in ("kept", "rejects")] == [2 * len(NAMES), len(NAMES)]


@pytest.mark.parametrize(
    "options", ["--rejects b", "--drop --rejects a.jsonl", "--drop -o b --rejects ./b", "--drop --rejects -"]
)
def test_rejects_needs_drop_and_a_file_of_its_own(cli, saved, monkeypatch, options):
    before = (path := saved({"messages": SKIPPED})).read_bytes()
    monkeypatch.chdir(path.parent)
    assert (cli("fix", "a.jsonl", *options.split())[0], path.read_bytes(), len(list(path.parent.iterdir()))) == (
        2,
        before,
        1,
    )


def test_a_copy_of_the_chosen_side_or_of_the_last_answer_is_not_read_twice(cli, saved):
    pair = {"messages": [USER, CALL], "chosen": [USER, CALL], "rejected": [USER, WRONG]}
    assert counts(cli, saved(pair, {"messages": [USER, CALL], "completion": ""})) == [2, 3, 0, 1, 0]


def test_a_call_that_both_sides_make_stays_with_each_sides_own_result(cli, saved):
    found = summary(cli, saved({"chosen": SOUND, "rejected": [USER, CALL, {**REPLY, "content": "rain"}]}))
    assert (found["calls"], found["replies"], found["by_code"]) == (2, 2, {})


def test_both_sides_of_a_converted_pair_have_the_same_new_ids_in_their_prompt(cli, saved):
    prompt = [USER, assistant(native("purge", "{}", "purge:0")), {**REPLY, "tool_call_id": "purge:0"}]
    pair = {"prompt": prompt, "chosen": [CALL], "rejected": "No."}
    converted = json.loads(cli("convert", saved(pair), "--to", "anthropic")[1])
    assert converted["chosen"][:3] == converted["rejected"][:3]


def test_a_second_run_in_place_does_not_write_over_the_first_ones_rejects(cli, saved, tmp_path):
    path, rejects = saved({"messages": SOUND}, {"messages": SKIPPED}), tmp_path / "rejects.jsonl"
    statuses = [cli("fix", path, "-o", path, "--drop", "--rejects", rejects)[0] for _ in range(2)]
    assert (statuses, json.loads(rejects.read_bytes())["messages"]) == ([0, 2], SKIPPED)
