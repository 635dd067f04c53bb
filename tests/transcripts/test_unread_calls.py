"""Whatever looks like a call is read or reported, and `fix` and `convert` leave alone what they do not understand."""

import json

import pytest

from toolcall_raw.transcripts import records
from toolcall_raw.transcripts.files import inspect_samples
from toolcall_raw.transcripts.reader import FORMATS
from toolcall_raw.transcripts.records import FORMS, SETS

from ..support.common import FIXTURES, TOOLS, assistant, delta, native, piece, tagged
from .test_files import CALL, REPLY, SKIPPED, SOUND, USER, lines, sharegpt
from .test_files import FORMS as FILES
from .test_logs import LOGS, summary

GEN_AI = [{"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "f", "arguments": {}}]}, USER]
# The files of each reader.
OWN_FILES = {
    "Codex": ["logs/codex.jsonl"],
    "Gemini CLI": ["logs/gemini-cli.json"],
    "OpenTelemetry": ["logs/otel-genai.json", "logs/openinference.jsonl"],
    "Langfuse": ["logs/langfuse.json"],
    "HAR": ["logs/traffic.har"],
    "VCR": ["logs/vcr.yaml"],
    "pi": ["logs/pi.jsonl"],
    "ATIF": ["logs/atif.json"],
    "Inspect": ["logs/inspect.json", "logs/inspect.eval"],
    "Google's ADK": ["logs/adk.json"],
    "tau2": ["logs/tau2.json"],
    "pydantic-ai": ["logs/pydantic-ai.json"],
    "Vercel's AI SDK": ["logs/vercel-ai.json"],
    "GenAI messages": ["logs/otel-genai.json", lines(GEN_AI)],
    "LLaMA-Factory": ["sets/llama-factory.jsonl"],
    "xLAM": ["sets/xlam.jsonl"],
    "Alpaca": ["sets/alpaca.jsonl"],
    "ms-swift": ["sets/ms-swift.jsonl"],
    "Glaive": ["sets/glaive.jsonl"],
    "ShareGPT": [FILES["sharegpt.json"][0], FILES["hermes.jsonl"][0]],
}

# These hold messages that the library itself reads, so their readers only tidy them. With the number of calls.
STILL_READ = {
    "Claude Code": ((LOGS / "claude-code.jsonl").read_text("utf-8"), 1),
    "LangChain": (FILES["langchain.json"][0], 2),
}


@pytest.fixture
def leave_out():
    tables = {id(it): (it, list(it)) for it in (FORMS, SETS, FORMATS)}.values()

    def remove(name):
        for table, rows in tables:
            table[:] = [row for row in rows if row.name != name]

    yield remove
    remove(None)


def assert_not_understood(cli, tmp_path, path):
    """It does not pass, is not changed, and is not converted."""
    out = tmp_path / "out"
    out.write_text("earlier work")
    assert cli("check", path)[0] in (1, 2)
    assert (cli("convert", path, "--to", "anthropic", "-o", out)[0], out.read_text()) == (2, "earlier work")
    status = cli("fix", path, "-o", out)[0]
    if path.suffix == ".eval":  # No archive is ever written.
        assert [json.loads(out.read_bytes())] == list(inspect_samples(path))
        return
    assert out.read_bytes() == (b"earlier work" if status == 2 else path.read_bytes())
    if status != 2:  # What is not understood cannot pass the gate, and the rejects keep it.
        assert cli("fix", path, "--drop", "-o", out, "--rejects", tmp_path / "rejects")[0] == 0
        assert (out.read_text().strip("[]\n"), (tmp_path / "rejects").read_bytes()) == ("", path.read_bytes())


def test_each_reader_has_files():
    assert {it.name for it in (*FORMS, *SETS, *FORMATS)} == {*OWN_FILES, *STILL_READ}


@pytest.mark.parametrize(
    ("reader", "number"),
    [(name, n) for name, files in OWN_FILES.items() for n in range(len(files))],
)
def test_without_its_reader_a_file_is_not_understood(cli, tmp_path, leave_out, reader, number):
    given = OWN_FILES[reader][number]
    path = tmp_path / "given.json" if "\n" in given else FIXTURES / given
    if "\n" in given:
        path.write_text(given, encoding="utf-8")
    assert "unread_call" not in summary(cli, path)["by_code"]
    leave_out(reader)
    assert_not_understood(cli, tmp_path, path)


@pytest.mark.parametrize("reader", STILL_READ)
def test_without_its_reader_a_file_is_still_read_whole(cli, tmp_path, leave_out, reader):
    (text, calls), path = STILL_READ[reader], tmp_path / "given"
    path.write_text(text, encoding="utf-8")
    leave_out(reader)
    assert cli("convert", path, "--to", "openai", "-o", tmp_path / "out")[0] == 0
    assert summary(cli, path)["calls"] == summary(cli, tmp_path / "out")["calls"] == calls


@pytest.mark.parametrize("name", ["pairs.jsonl", "completions.jsonl"])
def test_without_the_reader_of_sides_a_set_is_not_understood(cli, tmp_path, monkeypatch, name):
    monkeypatch.setattr(records, "_is_side", lambda value: False)
    assert_not_understood(cli, tmp_path, FIXTURES / "sets" / name)


OTHER = {"name": "purge", "arguments": {"prefix": "a"}}
HIDDEN = {
    "a key of its own": ({"toolUses": [{"n": "f"}]}, "toolUses[0]"),
    "a type": ({"steps": [{"kind": "ToolInvocation", "what": "f"}]}, "steps[0]"),
    "its shape": ({"trace": {"steps": [OTHER]}}, "trace.steps[0]"),
    "other words": ({"did": {"tool": "purge", "params": {"prefix": "a"}}}, "did"),
    "a step": ({"spans": [{"type": "tool", "name": "purge", "input": {"prefix": "a"}}]}, "spans[0]"),
    "an id and a name": ({"part": {"tool": "get_weather", "callID": "c9", "state": {}}}, "part"),
    "the same call again": ({"toolUses": [{**CALL["tool_calls"][0], "id": "c2"}]}, "toolUses[0].function"),
    "an unknown key for the arguments": (
        {"toolUses": [{"name": "get_weather", "with": {"city": "Bern"}}]},
        "toolUses[0]",
    ),
    "JSON text": ({"raw": json.dumps({"then": json.dumps([OTHER])})}, "raw.then[0]"),
    "cut JSON text": ({"raw": json.dumps(assistant(native("purge", "{}")))[:-9]}, "raw"),
    "markup": ({"first_try": tagged("purge")}, "first_try"),
    "flat keys": (
        {"span": {"out.tool_calls.0.function.name": "purge", "out.tool_calls.0.id": "c2"}},
        "span.out.tool_calls.0",
    ),
    "the same id": (
        {"other": [assistant(native("get_weather", '{"city": "Bern"}'))]},
        "other[0].tool_calls[0].function",
    ),
}


@pytest.mark.parametrize("beside", [SKIPPED, [USER]], ids=["beside a call", "alone"])
@pytest.mark.parametrize("inside", [False, True], ids=["in the record", "in a message"])
@pytest.mark.parametrize("way", HIDDEN)
def test_a_call_in_an_unknown_place_is_named(cli, tmp_path, way, inside, beside):
    hidden, place = HIDDEN[way]
    record = {"messages": [{**beside[0], **hidden}, *beside[1:]]} if inside else {"messages": beside, **hidden}
    (path := tmp_path / "a.jsonl").write_text(lines(record), encoding="utf-8")
    assert f"unread_call: what stands at {'messages[0].' * inside}{place} looks" in cli("check", path)[1]
    assert_not_understood(cli, tmp_path, path)


@pytest.mark.parametrize(
    "messages",
    [
        [USER, {"role": "assistant", "content": None, "tool_calls": json.dumps([native("purge", "{}")])}, REPLY],
        [
            USER,
            {"role": "assistant", "content": None, "tool_calls": [{"id": "c1", "tool": "purge", "args": {}}]},
            REPLY,
        ],
        [USER, {"role": "assistant", "content": [{"type": "toolRequest", "id": "c1", "call": OTHER}]}, REPLY],
        [{"role": "user", "content": "Hi", "tool_calls": [native("purge", "{}")]}, REPLY],
        [USER, CALL, {"role": "get_weather", "content": "fog"}, USER],
        [USER, CALL, {"role": "user", "content": [{"type": "outcome", "toolUseId": "c1", "text": None}]}],
        [
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [native("f", "{}")],
                "parts": [{"functionCall": OTHER}],
            },
            USER,
        ],
    ],
    ids=["calls as text", "another key for the name", "a part", "the user's", "a role", "a result", "two APIs"],
)
def test_a_message_that_is_read_only_in_part(cli, tmp_path, messages):
    (path := tmp_path / "a.jsonl").write_text(lines({"messages": messages}), encoding="utf-8")
    assert_not_understood(cli, tmp_path, path)


NO_NEW_CALLS = {
    "settings": {"parallel_tool_calls": True, "function_call": "auto", "tools": TOOLS, "tool_choice": TOOLS[0]},
    "counts": {"stats": {"tool_calls": {"get_weather": 1}, "num_tool_calls": 1}, "kind": "eval"},
    "a copy": {"raw": json.dumps(CALL), "log": [{"tool_name": "mcp__x__get_weather", "args": {"city": "Zürich"}}]},
    "a benchmark's answer": {"expected_tool_calls": [OTHER], "reward_info": {"actions": [OTHER]}},
    "a prompt": {"system": f"Write {tagged('purge')}", "config": {"template": tagged("purge")}},
}


@pytest.mark.parametrize("name", NO_NEW_CALLS)
def test_what_is_no_further_call_is_no_error(cli, tmp_path, name):
    (tmp_path / "a.jsonl").write_text(lines({"messages": SOUND, **NO_NEW_CALLS[name]}), encoding="utf-8")
    assert summary(cli, tmp_path / "a.jsonl")["errors"] == 0


def test_a_call_that_a_result_quotes_is_none_even_in_a_copy_of_that_result(cli, tmp_path):
    record = {"messages": [USER, CALL, {**REPLY, "content": json.dumps([OTHER])}], "last_seen": [OTHER]}
    (tmp_path / "a.jsonl").write_text(lines(record, sharegpt(("function_call", "{'name': "))), encoding="utf-8")
    assert summary(cli, tmp_path / "a.jsonl")["errors"] == 0


def test_the_other_records_are_mended_but_none_is_converted(cli, tmp_path):
    unread = lines({"messages": SKIPPED, "steps": [OTHER]})
    (path := tmp_path / "a.jsonl").write_text(lines({"messages": SKIPPED}) + unread, encoding="utf-8")
    status, output, said = cli("fix", path)
    assert (status, output.count("was skipped"), output.endswith(unread)) == (0, 1, True)
    assert "a.jsonl:2: unread_call: passed through as it is" in said
    assert (cli("convert", path, "--to", "gemini", "-o", tmp_path / "out")[0], (tmp_path / "out").exists()) == (
        2,
        False,
    )


@pytest.mark.parametrize(("line", "status"), [('{"event": "start"}', 0), ("Stopped.", 0), (lines(SOUND)[:-70], 2)])
def test_convert_leaves_out_only_a_line_that_holds_no_call(cli, tmp_path, line, status):
    (tmp_path / "a.jsonl").write_text(lines({"messages": SOUND}) + line, encoding="utf-8")
    assert cli("convert", tmp_path / "a.jsonl", "--to", "gemini")[0] == status


@pytest.mark.parametrize("line", [json.dumps({"type": "new_item", "payload": OTHER}), '{"type": "response_it'])
def test_a_log_with_a_line_that_was_not_understood_is_left_whole(cli, tmp_path, line):
    (path := tmp_path / "a.jsonl").write_bytes((LOGS / "codex.jsonl").read_bytes() + line.encode())
    assert summary(cli, path)["calls"] == 1
    assert_not_understood(cli, tmp_path, path)


def test_a_call_in_a_request_that_a_later_one_continues_is_reported(cli, tmp_path):
    choices = [{"message": it} for it in (CALL, assistant(native("purge", "{}", "c2")))]
    log = {"request": {"messages": [USER]}, "response": {"choices": choices}}, {"request": {"messages": SOUND}}
    (tmp_path / "a.jsonl").write_text(lines(*log), encoding="utf-8")
    found = summary(cli, tmp_path / "a.jsonl")
    assert (found["conversations"], found["by_code"]) == (1, {"unread_call": 1})


def test_a_first_line_with_no_role_is_left_as_it_is(cli, tmp_path):
    text = lines({**assistant(native("purge", "{'prefix': 'a'}")), "role": None}, REPLY, USER)
    (path := tmp_path / "a.jsonl").write_text(text, encoding="utf-8")
    assert_not_understood(cli, tmp_path, path)


def test_a_stream_with_a_line_that_may_be_a_call_is_passed_through_once(cli, tmp_path):
    chunks = lines(piece(id="c1", name="purge", arguments="{}"), {"toolUses": [OTHER]}, delta("tool_calls"))
    (path := tmp_path / "a.jsonl").write_text(chunks, encoding="utf-8")
    assert_not_understood(cli, tmp_path, path)


@pytest.mark.parametrize("arguments", ["{'city': 'Oslo',}", '{"city": "Os'])
def test_a_copy_is_still_known_once_its_call_is_mended(cli, tmp_path, arguments):
    made = assistant(native("get_weather", arguments))
    (path := tmp_path / "a.jsonl").write_text(
        lines({"messages": [USER, made], "raw": json.dumps(made)}), encoding="utf-8"
    )
    assert ("1 change" in cli("fix", path, "-o", path)[2], summary(cli, path)["errors"]) == (True, 0)


@pytest.mark.parametrize(
    "messages",
    [
        [USER, CALL, {"role": 7, "content": "fog"}, USER],
        [
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm.", "signature": "s"}]},
            {**USER, "content": [{"type": "tool_result", "tool_use_id": "a", "content": "1"}], "tool_call_id": "b"},
        ],
    ],
    ids=["a role that is no text", "a message for two APIs"],
)
def test_fix_leaves_a_record_whose_form_is_in_doubt(cli, tmp_path, messages):
    (path := tmp_path / "a.jsonl").write_text(text := lines({"messages": messages}), encoding="utf-8")
    status, output, said = cli("fix", path)
    assert (status, output, "passed through" in said) == (0, text, True)
