"""Whatever `fix` does not mend survives exactly, in every form of file that it reads."""

import json
import os
import re
import subprocess
import sys
from decimal import Decimal
from random import Random

import pytest

from ..support import generate
from ..support.apis import APIS, Say, sse
from .test_files import FORMS, LANGCHAIN, SKIPPED, SOUND, USER, indented, lines

CONVERTED = [name for name in FORMS if re.search(r"\.sse|\.txt|sharegpt|hermes|langchain", name)]
# Each has a serial number in place of #, so that it can be looked for in the output.
ODD_VALUES = ["1700000000.123456789#", "1e400#", "#.10", "-0.#0", "1234567890123456789012#", '"é \\u00e9 mark#"']
ODD_VALUES += ['{"twice": #.50, "twice": 2.#00}', '[{"deep": [#.000]}]']
TAKES_NO_NOTES = {"input", "args", "arguments", "response", "tools", "functions", "tool_calls", "invalid_tool_calls"}


def with_notes(value, random, notes, key=None):
    """The value with unknown keys put into its objects. Each holds a placeholder for one of `notes`."""
    if isinstance(value, list):
        return [with_notes(item, random, notes, key) for item in value]
    if not isinstance(value, dict):
        return value
    noted = {k: it if k in TAKES_NO_NOTES else with_notes(it, random, notes, k) for k, it in value.items()}
    if random.random() < 0.7:
        notes.append(random.choice(ODD_VALUES).replace("#", str(len(notes) + 1)))
        noted[f"note{len(notes)}"] = f"@{len(notes) - 1}@"
    return noted


def values_in(text, **options):
    decoder, rest = json.JSONDecoder(**options), text.strip()
    while rest:
        value, end = decoder.raw_decode(rest)
        yield value
        rest = rest[end:].strip()


def noted_file(name, random):
    notes, indent = [], None if name.endswith("jsonl") else random.choice([None, 1, "\t"])
    records = [json.dumps(with_notes(it, random, notes), indent=indent) for it in values_in(FORMS[name][0])]
    text = re.sub(r'"@(\d+)@"', lambda place: notes[int(place[1])], random.choice(["\n", "\n\n"]).join(records))
    return (text + random.choice(["", "\n"])).replace("\n", random.choice(["\n", "\r\n"]))


def notes_in(text):
    """Each note with its digits and all of its keys."""
    found = []

    def collect(pairs):
        found.extend(repr(pair) for pair in pairs if pair[0].startswith("note"))
        return pairs

    list(values_in(text, object_pairs_hook=collect, parse_float=lambda digits: ("number", digits)))
    return set(found)


@pytest.mark.parametrize("name", [name for name in FORMS if not name.endswith((".sse", ".txt"))])
def test_every_key_and_digit_survives(cli, tmp_path, name):
    random, path, output = Random(name), tmp_path / name, tmp_path / "out"
    for _ in range(6 * generate.SCALE):
        text = noted_file(name, random)
        path.write_bytes(text.encode())
        status, report, _ = cli("fix", path, "-o", output, "--json")
        assert (status, notes_in(output.read_text(encoding="utf-8"))) == (0, notes_in(text))
        if not json.loads(report)["changes"] and name not in CONVERTED:
            assert output.read_bytes() == text.encode()


def test_a_sound_record_beside_a_mended_one_is_copied(cli, tmp_path):
    sound = '{ "at":1700000000.123456789,"score": 1e400, "messages": [{"role": "user", "content": "\\u00e9"}]}'
    (tmp_path / "a.json").write_text(f"[{sound} ,\n{json.dumps({'messages': SKIPPED})}]")
    output = cli("fix", tmp_path / "a.json")[1]
    assert output.startswith(f"[{sound} ,\n")
    assert json.loads(output, parse_float=Decimal)[1]["messages"][2]["role"] == "tool"


@pytest.mark.parametrize("name", CONVERTED)
def test_a_form_that_cannot_be_written_back_is_never_overwritten(cli, tmp_path, name):
    path = tmp_path / name
    path.write_text(FORMS[name][0], encoding="utf-8")
    for place in (path, tmp_path):
        status, _, error = cli("fix", place, "-o", place)
        assert (status, "not overwritten" in error, path.read_text(encoding="utf-8")) == (2, True, FORMS[name][0])


def test_a_converted_log_keeps_its_other_lines(cli, tmp_path):
    (tmp_path / "a.jsonl").write_text(lines(LANGCHAIN[0], {"event": "start"}, *LANGCHAIN[1:]))
    assert list(values_in(cli("fix", tmp_path / "a.jsonl")[1]))[1] == {"event": "start"}


@pytest.mark.parametrize("form", ["lines", "array", "sse"])
@pytest.mark.parametrize("api", APIS)
def test_streams_stay_apart_and_the_records_around_them_stay(cli, tmp_path, api, form):
    random = Random(api + form)
    for _ in range(5 * generate.SCALE):
        texts = [f"Answer {n}" for n in range(random.randint(2, 4))]
        values, kept = [], []
        for text in texts:
            values += APIS[api].chunks(Say(text, [("purge", {"prefix": text})] * random.randrange(2)))
            if form != "sse" and random.random() < 0.5:
                kept.append(random.choice([{"messages": SOUND, "n": text}, {"event": text}, USER]))
                values.append(kept[-1])
        content = {"lines": lines(*values), "array": indented(values), "sse": sse(values).decode()}[form]
        (tmp_path / "capture").write_text(content, encoding="utf-8")
        written = list(values_in(cli("fix", tmp_path / "capture")[1]))
        written = written[0] if isinstance(written[0], list) else written
        assert [it for it in written if it in kept] == kept
        if api != "gemini" or form == "sse":  # Each of its chunks is a response too, and is copied as one.
            found = [set(re.findall(r"Answer \d", json.dumps(it))) for it in written if it not in kept]
            assert found == [{text} for text in texts]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_on_standard_output_is_status_2():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "toolcall_raw", "fix", "-"]
        done = subprocess.run(command, input=lines(SOUND).encode(), stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (2, b"toolcall-raw: <stdout>: No space left on device\n")
