"""Every fixture is damaged and reshaped, and `fix` and `convert` must then lose no string unreported.

Each damage plants a word that stands nowhere else, so these tests need none of the check's own ways to compare.
"""

import itertools
import json
import random
import re

import pytest
import yaml

from toolcall_raw.model.jsondata import sendable
from toolcall_raw.transcripts import loss_check
from toolcall_raw.transcripts.files import csv_rows, inspect_samples
from toolcall_raw.wire.codecs import APIS

from ..support.common import CASES, FIXTURES, TOOLS
from ..support.generate import SCALE
from ..support.histories import FORMS as HISTORY_FORMS
from ..support.histories import conversation
from .test_files import FORMS as FILES

# Their values say what form a thing has, so they are not planted in.
OF_FORM = ("type", "role", "from", "kind", "part_kind", "status", "object")
# A loss with one of these codes names a whole part, which is known here by a word in its type or its key.
WHOLE_PARTS = {
    "reasoning_dropped": "reasoning|thinking|thought",
    "orphan_reasoning": "reasoning",
    "part_dropped": "hologram",
    "media_dropped": "image|file|document|inline",
    "tool_dropped": "tools|functions",
}


def values_in(text):
    """The JSON values of a file. Those of an SSE capture are its chunks."""
    text, values = re.sub(r"(?m)^(?:event:.*|data: \[DONE\]|data:|:.*)", "", text).strip(), []
    while text:
        value, end = json.JSONDecoder().raw_decode(text)
        values, text = [*values, value], text[end:].lstrip()
    return values


def read_fixture(path):
    if path.suffix == ".eval":
        return list(inspect_samples(path))
    text = path.read_text("utf-8")
    readers = {".yaml": lambda: [yaml.safe_load(text)], ".csv": lambda: list(csv_rows(iter(text.splitlines(True))))}
    return readers.get(path.suffix, lambda: values_in(text))()[:40]


PATHS = [it for folder in ("logs", "sets", "transcripts") for it in sorted((FIXTURES / folder).rglob("*.*"))]
SAMPLES = {
    **{path.name: read_fixture(path) for path in PATHS if path.suffix not in (".txt", ".md")},
    **{name: values_in(text) for name, (text, *_) in FILES.items() if name.endswith((".json", ".jsonl", ".traj"))},
    **{
        f"history-{api}": [{"messages": conversation(random.Random(3), [api]), "tools": TOOLS}] for api in HISTORY_FORMS
    },
}


def places_in(holder, keys=(), kinds=""):
    """Each holder and key, with the keys that lead there, and those and the types on the way as one text."""
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        own = (*keys, key) if isinstance(key, str) else keys
        around = f"{kinds} {key} {holder.get('type', '') if isinstance(holder, dict) else ''}"
        yield holder, key, own, around
        if isinstance(value, (dict, list)):
            is_thought = isinstance(value, dict) and value.keys() & {"thought", "reasoningContent"}
            yield from places_in(value, own, f"{around} thought" if is_thought else around)


def damage(values, choose, word):
    holder, key, _, _ = choose.choice(list(places_in(values)))
    value, how = holder[key], choose.random()
    if isinstance(value, dict):
        value[f"extra_{word[-1]}"] = word if how < 0.6 else {"deep": [f"Some {word}."]} if how < 0.9 else None
    elif isinstance(value, list) and key in ("content", "parts", "output"):
        value.insert(choose.randint(0, len(value)), {"type": "hologram", "shows": word})
    elif isinstance(value, str) and key not in OF_FORM and not re.search(r"(?i)id$", str(key)):
        said = (f"{value}\n{word}", f"{word}. {value}", f"{value}\n<tool_response>{word}</tool_response>", word, None)
        holder[key] = choose.choice(said)


def damaged(name, seed):
    choose = random.Random(f"{name} {seed}")
    text = json.dumps(SAMPLES[name], default=sendable)
    values = json.loads(text.replace("get_weather", choose.choice(["get_weather", "sky.weather", "Sky Weather"])))
    for number in range(choose.randint(1, 8)):
        damage(values, choose, f"planted{number}")
    return values, choose.choice(APIS)


def is_named(keys, around, report):
    lines = [it for it in report.splitlines() if ": field_dropped: " in it]
    named = {it for line in lines for it in re.split(r",? ", line)}
    is_stream = "the stream's chunks" in report
    by_place = ".".join(keys[:3]) in named or not named.isdisjoint(keys)
    by_place |= any(it.startswith(".".join(keys) + ".") for it in named)  # It stands in JSON that is stored as text.
    # A log is first put together as a record, whose keys then name the place.
    steps = {step for key in keys for step in key.split(".")}
    by_place |= any(it.startswith(("messages.", "tools.")) and steps & {*it.split(".")[1:]} for it in named)
    by_place |= "attributes" in keys and any(it.startswith(("gen_ai.", "llm.", "extra_")) for it in named)
    by_place |= "has: 'text'" in report and keys[-2:-1] in [("content",), ("parts",)]  # It is no text any more.
    return (
        is_stream
        or by_place
        or any(code in report and re.search(kinds, around, re.I) for code, kinds in WHOLE_PARTS.items())
    )


def unreported_words(cli, path, name, seed):
    values, api = damaged(name, seed)
    path.write_text("".join(json.dumps(it) + "\n" for it in values))
    planted = [
        (word, line, keys, around)
        for line, value in enumerate(values, 1)
        for holder, key, keys, around in places_in([value])
        for word in re.findall(r"planted\d", holder[key] if isinstance(holder[key], str) else "")
    ]
    for command in (["fix"], ["convert", "--to", api]):
        status, written, report = cli(*command, path)
        for word, line, keys, around in planted if status == 0 else ():
            is_left_out = f":{line}: unreadable_record: left out" in report
            if word not in written + report and not is_left_out and not is_named(keys, around, report):
                yield command, word, keys, report


@pytest.mark.parametrize("name", SAMPLES)
def test_no_string_is_lost_unreported(cli, tmp_path, name):
    for seed in range(4 * SCALE):
        assert list(unreported_words(cli, tmp_path / "given.jsonl", name, seed)) == [], seed


@pytest.mark.parametrize(
    "name", ["langfuse.json", "claude-code.jsonl", "pydantic-ai.json", "openai-log.jsonl", "hermes.jsonl"]
)
def test_without_the_check_strings_are_lost(cli, tmp_path, monkeypatch, name):
    monkeypatch.setattr(loss_check, "_strings_in", lambda value, whole: ())
    assert any(any(unreported_words(cli, tmp_path / "given.jsonl", name, seed)) for seed in range(60))


@pytest.mark.parametrize("name", SAMPLES)
def test_what_drop_writes_passes_the_gate(cli, tmp_path, name):
    given, kept = tmp_path / "given.jsonl", tmp_path / "kept.jsonl"
    for seed in range(2 * SCALE):
        given.write_text("".join(json.dumps(it) + "\n" for it in damaged(name, seed)[0]))
        if cli("fix", given, "--drop", "-o", kept)[0] == 0 and kept.read_text().strip("[]\n"):
            status, found, _ = cli("check", kept, "--fail-on", "warning")
            assert status == 0, (seed, found)


@pytest.mark.parametrize("source", HISTORY_FORMS)
def test_a_sound_history_is_never_refused_and_loses_nothing_but_item_ids(cli, tmp_path, source):
    for seed, api in itertools.product(range(3 * SCALE), APIS):
        record = {"messages": conversation(random.Random(seed), [source]), "tools": TOOLS}
        (path := tmp_path / "given.json").write_text(json.dumps(record, default=sendable))
        status, _, report = cli("convert", path, "--to", api)
        assert (status, {*re.findall("what stands at (.*)", report)} - {"messages.id"}) == (0, set()), (seed, report)


def test_the_check_lets_a_sound_call_in_any_dialect_through(cli, tmp_path):
    texts = [it["input"] for it in CASES if it["kind"] == "text" and it["id"].startswith("d2-") and it["calls"]]
    refused = []
    for text in texts:
        record = {"conversations": [{"from": "human", "value": "Go."}, {"from": "gpt", "value": text}]}
        (path := tmp_path / "given.json").write_text(json.dumps(record))
        refused += [text] if cli("convert", path, "--to", "openai")[0] else []
    assert len(texts) > 50 and all("<server_name>" in it for it in refused)  # No call has a place for that name.
