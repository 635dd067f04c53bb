"""Transcripts in the forms that people store them in, through `check` and `fix`."""

import gzip
import json
import tracemalloc

import pytest

from ..support.apis import APIS, Say
from ..support.common import BOX, TOOLS, answered, assistant, native, tagged

USER = {"role": "user", "content": "天气?"}
CALL = assistant(native("get_weather", '{"city": "Zürich"}'))
REPLY = {"role": "tool", "tool_call_id": "c1", "content": "fog"}
SOUND, SKIPPED = [USER, CALL, REPLY], [USER, CALL, USER]
OSLO = Say(calls=[("get_weather", {"city": "Oslo"})])
BROKEN = APIS["openai"].response(Say(calls=[("get_weather", "{'city': 'Oslo'}")]))
BARE = json.dumps({"name": "get_weather", "arguments": {"city": "Oslo"}})


def lines(*values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


def save(folder, *records, name="set.jsonl"):
    path = folder / name
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def indented(value):
    return json.dumps(value, ensure_ascii=False, indent=2) + "\n"


def sharegpt(*turns, **more):
    return {"conversations": [{"from": speaker, "value": value} for speaker, value in turns], **more}


def log(api, rounds):
    history, records = [APIS[api].user("Hi")], []
    for serial in range(rounds):
        response = APIS[api].response(Say(calls=[("purge", {"prefix": str(serial)})], serial=serial))
        records.append({"request": {APIS[api].key: list(history), "tools": BOX.schemas(api)}, "response": response})
        history += answered(BOX.parse(response))
    return records


def agent_log(*blocks):
    roles = {"tool_use": {"role": "assistant", "id": "m1", "type": "message", "stop_reason": None}}
    messages = [{"role": "user", **roles.get(block["type"], {}), "content": [block]} for block in blocks]
    return [{"type": "summary"}, *({"type": it["role"], "uuid": n, "message": it} for n, it in enumerate(messages))]


USES = [{"type": "tool_use", "id": id, "name": "purge", "input": {"prefix": id}} for id in "ab"]
RESULTS = [{"type": "tool_result", "tool_use_id": id, "content": "ok"} for id in "ab"]
LANGCHAIN = [
    {"type": "human", "data": {"content": "Hi", "type": "human"}},
    {
        "type": "ai",
        "data": {
            "content": "",
            "type": "ai",
            "tool_calls": [{"name": "purge", "args": {}, "id": "c1"}],
            "invalid_tool_calls": [{"name": "purge", "args": "{prefix: 'a'}", "id": "c2"}],
        },
    },
    {"type": "tool", "data": {"content": "ok", "type": "tool", "tool_call_id": "c1"}},
]
HERMES = sharegpt(
    (
        "system",
        f"Schemas are in <tools></tools> tags: <tools>{json.dumps(TOOLS)}</tools> Write <tool_call>{BARE}</tool_call>",
    ),
    ("gpt", f"<tool_call>\n{BARE}\n</tool_call>\n<tool_call>\n{{'name': 'purge', 'arguments': {{}}}}\n</tool_call>"),
    ("tool", "<tool_response>\nfog\n</tool_response>\n<tool_response>\ngone\n</tool_response>"),
)

# The text, then the conversations, calls, pending calls and errors in it.
FORMS = {
    "list.json": (indented(SKIPPED), 1, 1, 0, 1),
    "one-line.json": (lines(SOUND), 1, 1, 0, 0),
    "history.traj": (indented({"history": SKIPPED, "info": 1}), 1, 1, 0, 1),
    "other-key.json": (indented({"dialogue": SKIPPED}), 1, 1, 0, 1),
    "array.json": (indented([{"traj": SOUND}, {"traj": SKIPPED, "reward": 1}]), 2, 2, 0, 1),
    "lists.json": (indented([SOUND, SKIPPED]), 2, 2, 0, 1),
    "jq.json": (indented({"messages": SOUND}) + indented({"messages": SKIPPED}), 2, 2, 0, 1),
    "tuning.jsonl": (lines({"messages": [USER, CALL], "tools": TOOLS}, {"messages": SKIPPED}, SOUND), 3, 3, 1, 1),
    "completion.jsonl": (lines({"prompt": SKIPPED, "completion": [CALL]}), 1, 2, 1, 1),
    "messages.jsonl": (lines(*SKIPPED), 1, 1, 0, 1),
    "agent.jsonl": (lines(*agent_log(*USES, *RESULTS)), 1, 2, 0, 0),
    "agent-crashed.jsonl": (lines(*agent_log(*USES, RESULTS[0])), 1, 2, 0, 1),
    "legacy.jsonl": (
        lines(
            {
                "messages": [{"role": "assistant", "function_call": {"name": "purge", "arguments": "{"}}, USER],
                "functions": [TOOLS[2]["function"]],
            }
        ),
        1,
        1,
        0,
        2,
    ),
    **{f"{api}-log.jsonl": (lines(*log(api, 3)), 1, 3, 1, 0) for api in APIS},
    "interleaved.jsonl": (
        lines(*(it for pair in zip(log("openai", 2), log("gemini", 2), strict=True) for it in pair)),
        2,
        4,
        2,
        0,
    ),
    "text-bodies.jsonl": (
        lines({"request": {"body": json.dumps({"messages": SKIPPED})}, "response": {"body": json.dumps(BROKEN)}}),
        1,
        2,
        1,
        2,
    ),
    "stored-turns.jsonl": (
        lines(
            {
                "request": {
                    "previous_response_id": "r",
                    "input": [{"type": "function_call_output", "call_id": "a", "output": "1"}],
                },
                "response": APIS["responses"].response(OSLO),
            }
        ),
        1,
        1,
        1,
        0,
    ),
    "batch.jsonl": (
        lines(
            {"custom_id": "a", "response": {"body": BROKEN}, "error": None},
            {"custom_id": "b", "response": None, "error": {"message": "expired"}},
        ),
        2,
        1,
        1,
        1,
    ),
    "anthropic-batch.jsonl": (
        lines(
            {"custom_id": "a", "result": {"type": "succeeded", "message": APIS["anthropic"].response(OSLO)}},
            {"custom_id": "b", "result": {"type": "expired"}},
        ),
        2,
        1,
        1,
        0,
    ),
    **{f"{api}-response.json": (indented(APIS[api].response(OSLO)), 1, 1, 1, 0) for api in APIS},
    **{f"{api}.sse": (APIS[api].body(OSLO).decode().replace("\r", ""), 1, 1, 1, 0) for api in APIS if api != "bedrock"},
    "two.sse": (APIS["openai"].body(OSLO).decode() * 2, 2, 2, 2, 0),
    "sharegpt.json": (
        indented(
            [
                sharegpt(
                    ("human", "Hi"),
                    ("function_call", f"[{BARE}, {BARE}]"),
                    ("observation", "[1, 2]"),
                    tools=json.dumps([TOOLS[0]["function"]]),
                ),
                sharegpt(("function_call", BARE), ("gpt", "Hm.")),
            ]
        ),
        2,
        3,
        0,
        1,
    ),
    "hermes.jsonl": (lines(HERMES), 1, 2, 0, 0),
    "langchain.json": (indented(LANGCHAIN), 1, 2, 0, 2),
    "output.txt": (f"Looking.\n{tagged('purge')}\n", 1, 1, 1, 0),
    "bare-output.txt": (BARE, 1, 1, 1, 0),
}
SAVED = {
    "": lambda text: text.encode(),
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "blank lines": lambda text: ("\n" + text.replace("}\n", "}\n\n") + "\n \n").encode(),
    "gz": lambda text: gzip.compress(text.encode()),
}


def summary(cli, path, *options):
    status, output, _ = cli("check", "--json", path, *options)
    counts = json.loads(output)["summary"]
    assert status == bool(counts["errors"])
    return counts


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", FORMS)
def test_form(cli, tmp_path, name, saved):
    text, *expected = FORMS[name]
    path, once, twice = tmp_path / f"对话 {name}{'.gz' * (saved == 'gz')}", tmp_path / "once", tmp_path / "twice"
    path.write_bytes(SAVED[saved](text))
    counts = summary(cli, path)
    assert [counts[key] for key in ("conversations", "calls", "pending", "errors")] == expected
    assert cli("replay", path)[0] == cli("fix", path, "-o", once)[0] == cli("fix", once, "-o", twice)[0] == 0
    assert (summary(cli, once)["errors"], summary(cli, once)["calls"]) == (0, counts["calls"])
    assert once.read_bytes() == twice.read_bytes()
    assert path.read_bytes() == SAVED[saved](text) or saved == "gz"


def test_sharegpt_and_langchain_become_openai_jsonl(cli, tmp_path, server):
    for value in ([HERMES | {"id": 7}], LANGCHAIN):
        (tmp_path / "in.json").write_text(indented(value), encoding="utf-8")
        record = json.loads(cli("fix", tmp_path / "in.json")[1])
        assert server.accepts("openai", record["messages"])
        assert len(server.results) == 2
        assert value is LANGCHAIN or (record["id"], record["tools"], server.results[1][0]) == (7, TOOLS, "gone")


def test_a_bad_line_is_reported_and_passed_through(cli, tmp_path):
    path = tmp_path / "log.jsonl"
    kept = b'{"messages": [{"ro\n{"messages":[{"role":"user","content":"\\u00e9"}],  "n": 1.10}\r\n'
    kept += b'{"a": "\xff"}\n{"b": 1}\n'
    path.write_bytes(kept + lines({"id": 9, "messages": SKIPPED}).encode())
    status, output, _ = cli("check", path)
    assert [line.split(": ")[:2] for line in output.splitlines()[:4]] == [
        *([f"{path}:{line}", "unreadable_record"] for line in (1, 3, 4)),
        [f"{path}:5", "unanswered_call"],
    ]
    assert (status, cli("fix", path, "-o", path)[0]) == (1, 0)
    assert path.read_bytes().startswith(kept)
    assert json.loads(path.read_bytes()[len(kept) :])["id"] == 9


@pytest.mark.parametrize("broken", [1, 2])
def test_a_conversation_is_not_mended_around_a_message_that_cannot_be_read(cli, tmp_path, broken):
    written = lines(*SOUND, USER).splitlines(keepends=True)
    written[broken] = written[broken].replace('"role"', '"role')
    (tmp_path / "log.jsonl").write_text("".join(written), encoding="utf-8")
    status, output, errors = cli("fix", tmp_path / "log.jsonl")
    assert (status, output) == (0, "".join(written))
    assert f":{broken + 1}: unreadable_record: passed through with its conversation" in errors


def test_a_line_of_plain_words_does_not_keep_a_conversation_from_being_mended(cli, tmp_path):
    (tmp_path / "log.jsonl").write_text(lines(*SKIPPED) + "Server stopped.\n", encoding="utf-8")
    assert "this call was skipped" in cli("fix", tmp_path / "log.jsonl")[1]


def test_wrappers_and_other_lines_of_a_log_are_kept(cli, tmp_path):
    records = agent_log(USES[0], {"type": "text", "text": "Hello?"})
    (tmp_path / "log.jsonl").write_text(lines(*records))
    fixed = list(map(json.loads, cli("fix", tmp_path / "log.jsonl")[1].splitlines()))
    assert fixed[:2] + fixed[3:] == records
    assert fixed[2]["message"]["content"][0]["is_error"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"[]", "expected a list of messages"),
        (b'{"name": "app", "version": 1}', "expected a list of messages"),
        (b'{"a": 1}\n{"a": 2}\n', "expected a list of messages"),
        (b"Dear diary,\nno calls today.\n", "expected a list of messages"),
        (indented(SOUND)[:-20].encode(), "not valid JSON on line"),
        (indented(SOUND).encode("utf-16"), "save the file as UTF-8"),
        (lines({"messages": [{"role": "assistant", "parts": [{"type": "tool_call"}]}]}).encode(), "not read"),
    ],
    ids=range(8),
)
def test_a_file_of_no_known_form_never_passes(cli, tmp_path, content, words):
    path, output = tmp_path / "file", tmp_path / "out"
    path.write_bytes(content)
    output.write_text("precious")
    for command in (["check"], ["replay"], ["fix", "-o", output]):
        status, printed, error = cli(*command, path)
        assert (status, printed, error.count("\n")) == (2, "", 1)
        assert (str(path) in error, words in error) == (True, True)
    assert (output.read_text(), len(list(tmp_path.iterdir()))) == ("precious", 2)


def test_a_cut_off_archive_is_named(cli, tmp_path):
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(lines(SOUND, SOUND).encode())[:-9])
    status, _, error = cli("check", tmp_path / "a.jsonl.gz")
    assert (status, "a.jsonl.gz: Compressed file ended" in error) == (2, True)


def test_schemas_from_the_record_or_from_a_file(cli, tmp_path):
    path, tools = tmp_path / "a.jsonl", tmp_path / "tools.json"
    wrong = [assistant(native("get_weather", "{}"))]
    broken = {"name": "odd", "parameters": {"type": "strng"}}
    path.write_text(
        lines({"messages": wrong}, *[{"messages": wrong, "tools": [*TOOLS, broken, {"type": "web_search"}]}] * 2)
    )
    tools.write_text(json.dumps({"tools": TOOLS}))
    assert "no schemas to check against in 1 conversation" in cli("check", path)[1]
    assert summary(cli, path)["by_code"] == {"broken_schema": 1, "schema_violation": 2}
    assert summary(cli, tmp_path, "--tools", tools)["by_code"] == {"broken_schema": 1, "schema_violation": 3}


def test_a_folder_is_fixed_into_a_folder(cli, tmp_path):
    (tmp_path / "in/day").mkdir(parents=True)
    (tmp_path / "in/day/a.json.gz").write_bytes(gzip.compress(lines(SKIPPED).encode()))
    (tmp_path / "in/notes.txt").write_text("Exported on Monday.")
    assert cli("fix", tmp_path / "in")[0] == 2
    status, output, _ = cli("fix", tmp_path / "in", "-o", tmp_path / "out", "--json")
    assert (status, json.loads(output)["changes"][0]["code"]) == (0, "unanswered_call")
    assert len(json.loads(gzip.decompress((tmp_path / "out/day/a.json.gz").read_bytes()))) == 4


def test_jsonl_is_read_in_flat_memory(cli, tmp_path):
    def peak(count):
        path.write_text(lines({"messages": SOUND, "tools": TOOLS, "padding": "x" * 10_000}) * count, encoding="utf-8")
        tracemalloc.start()
        try:
            assert summary(cli, path)["conversations"] == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    path = tmp_path / "big.jsonl"
    peak(1)
    assert peak(1200) < 1.3 * peak(300)
