"""An error loses its secrets and nothing else, and a result reaches the model as data."""

import asyncio
import dataclasses
import itertools
import json
import re
import sqlite3
import subprocess

import pytest

from toolcall_raw import Result, Tool, Toolbox, UsageError, arun, mcp_tools, run

from ..support.common import ASK, group, tagged
from ..support.scripts import replying

SECRET = "s3cr3t-Horse42"


# Exceptions


def reply_of(function, max_chars=2000, context=None, **options):
    box = Toolbox([Tool("work", "Work.", {"type": "object"}, function, **options)])
    turn = box.parse(tagged("work"))
    return turn.replies(box.execute(turn, context=context), max_chars=max_chars)[0]["content"]


def told(error, **options):
    def work():
        raise error

    return reply_of(work, **options)


@pytest.mark.parametrize(
    "form",
    [
        "mysqldump --user app --password {} shop: access denied",
        "deploy --api-key {} --region north: access denied",
        "started with DB_PASS={} and got: access denied",
        "settings {{'DB_HOST': 'db', 'DB_PASS': '{}'}}: access denied",
    ],
)
def test_a_value_that_is_named_as_a_secret_does_not_reach_the_model(form):
    """A flag or a variable that is named like a secret loses its value, and the cause stays."""
    reply = told(RuntimeError(form.format(SECRET)))
    assert SECRET not in reply
    assert "access denied" in reply


@pytest.mark.parametrize(
    "error",
    [
        subprocess.CalledProcessError(67, ["mysql", "-u", "app", f"-p{SECRET}"]),
        subprocess.CalledProcessError(67, f"curl -u app:{SECRET} http://127.0.0.1/report"),
        subprocess.TimeoutExpired(["redis-cli", "-a", SECRET, "ping"], 67),
    ],
    ids=["list", "shell", "time-out"],
)
def test_a_secret_on_a_failed_command_line_does_not_reach_the_model(error):
    """No pattern knows every program's flags, yet the secret is absent and the status or the limit is told."""
    reply = told(error)
    assert SECRET not in reply
    assert "67" in reply


def test_a_password_that_is_a_plain_word_does_not_reach_the_model():
    """What follows "password:" is masked, even where it reads like a sentence."""
    assert "swordfish" not in told(ValueError("login failed, password: swordfish for user app"))


def test_a_failed_command_tells_the_model_why_it_failed():
    """The standard error that was captured says what to mend, so it is told, with its secrets masked."""
    said = f"fatal: branch 'mian' not found at https://app:{SECRET}@127.0.0.1/shop.git"
    reply = told(subprocess.CalledProcessError(128, ["git", "pull"], stderr=said.encode()))
    assert "branch 'mian' not found" in reply
    assert SECRET not in reply


def test_an_exception_group_tells_the_model_what_is_in_it():
    """A task group's own message says nothing, so those of its exceptions are told, with their secrets masked."""
    reply = told(group(ValueError("no such city: Olso"), ConnectionError(f"no route to redis://app:{SECRET}@cache")))
    assert "no such city: Olso" in reply
    assert SECRET not in reply


@pytest.mark.parametrize(
    "message",
    [
        "unexpected token: 'column_2b'",
        "missing key: 'address_line1'",
        "NoSuchKey: reports/2030/q1.csv",
        "no row with primary key=10000001",
        "sorted(rows, key=itemgetter) needs a function",
    ],
)
def test_an_ordinary_error_arrives_whole(message):
    """The words "key" and "token" are everyday words of parsers and stores, and what follows them is the cause."""
    assert message in told(ValueError(message))


@pytest.mark.parametrize("variable", ["GOOGLE_APPLICATION_CREDENTIALS", "SSH_KEY_PATH", "TOKEN_CACHE_DIR"])
def test_a_path_in_a_variable_is_no_secret(variable, tmp_path, monkeypatch):
    """A variable may say where a secret is kept. That place is no secret, and the model needs it."""
    (path := tmp_path / "settings").touch()
    monkeypatch.setenv(variable, str(path))
    assert str(path) in told(PermissionError(f"cannot read {path}"))


def test_a_setting_whose_name_only_mentions_a_secret_does_not_blank_a_word(monkeypatch):
    """`AUTH_MODE=disabled` does not take the word "disabled" out of every error."""
    monkeypatch.setenv("AUTH_MODE", "disabled")
    assert "this account is disabled" in told(ValueError("this account is disabled"))


def test_the_workspace_in_the_context_is_not_taken_out_of_a_path(tmp_path):
    """A model that is told of `***/notes.txt` would ask for just that path."""
    path = str(tmp_path / "notes.txt")
    assert path in told(FileNotFoundError(f"no such file: {path}"), context={"workspace": str(tmp_path)})


@pytest.mark.parametrize("message", ["unexpected token: ')'", "KeyError: 'key'"])
def test_an_error_that_arrives_whole_stays_so(message):
    """Masking more must not cost these."""
    assert message in told(ValueError(message))


def test_a_known_secret_stays_masked_wherever_it_stands(monkeypatch):
    """Masking less must not free the value of a secret's variable, or a key in the context."""
    monkeypatch.setenv("DB_PASS", SECRET)
    key = "/x7Qw9/Lm2+Zr8Kd4Vn"
    reply = told(ValueError(f"neither {SECRET} nor {key} was accepted"), context={"api_key": key})
    assert (SECRET in reply, key in reply, "was accepted" in reply) == (False, False, True)


def test_executing_a_tool_that_has_no_function_is_the_programmers_mistake():
    """`execute` raises `UsageError` with the tool's name before any call runs; the model cannot mend that."""
    ran = []
    note = Tool("note", "Take a note.", {"type": "object"}, lambda: ran.append("note"))
    box = Toolbox([note, {"name": "search", "parameters": {"type": "object"}}])
    with pytest.raises(UsageError, match="search"):
        box.execute(box.parse(tagged("note") + tagged("search")))
    assert ran == []


def test_a_run_does_not_hide_that_a_tool_has_no_function():
    """The same mistake stops `run`, which would else end as "answered" on the model's apology."""
    box = Toolbox([{"name": "search", "parameters": {"type": "object"}}])
    with pytest.raises(UsageError, match="search"):
        run(replying(tagged("search"), "Sorry, the search is broken."), ASK, box)


def test_a_tool_with_no_function_may_be_answered_by_the_app():
    """A tool that runs in the browser needs no function, since its result comes with `resume`."""
    box = Toolbox([{"name": "locate", "parameters": {"type": "object"}}])
    paused = run(replying(tagged("locate")), ASK, box, pause=lambda it: True)
    assert (
        run(replying("Oslo."), paused.messages, box, resume={paused.pending[0].id: Result("Oslo")}).content == "Oslo."
    )


# Results


@pytest.mark.parametrize(("size", "most"), [(2001, 2000), (50_000, 2000), (101, 100), (500, 10)])
def test_a_capped_result_is_never_longer_than_max_chars(size, most):
    """The note about what is missing counts too."""
    assert len(reply_of(lambda: "x" * size, max_chars=most)) <= most


def test_a_capped_result_keeps_both_ends_and_says_how_much_is_missing():
    """Within a tool's own limit there is room for the start, the end and a true count."""
    text = "START" + "§" * 5000 + "END"
    box = Toolbox([Tool("read", "Read.", {"type": "object"}, lambda: text, max_chars=300)])
    reply = run(replying(tagged("read"), "Done."), ASK, box).messages[2]["content"]
    assert len(reply) <= 300
    assert (reply[:5], reply[-3:]) == ("START", "END")
    assert str(5000 - reply.count("§")) in re.findall(r"\d+", reply.replace(",", ""))


@pytest.mark.parametrize(
    "reply",
    [
        lambda: reply_of(lambda: Result("x" * 5000, "error"), max_chars=300),
        lambda: told(TimeoutError("x" * 5000), max_chars=300, once=True),
    ],
    ids=["error", "outcome unknown"],
)
def test_what_we_put_before_a_result_is_within_max_chars_too(reply):
    """The limit is on what the model gets."""
    assert len(reply()) <= 300


@pytest.mark.parametrize("fetch", [sqlite3.Cursor.fetchone, sqlite3.Cursor.fetchall], ids=["one", "all"])
def test_database_rows_reach_the_model_as_data(fetch):
    """A `sqlite3.Row` is sent as its columns and values, not as an address in memory."""
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    reply = reply_of(lambda: fetch(database.execute("select 7 as id, 'tea' as item")))
    database.close()
    row = {"id": 7, "item": "tea"}
    assert json.loads(reply) == (row if fetch is sqlite3.Cursor.fetchone else [row])


def test_sqlalchemys_rows_and_two_columns_of_one_name():
    import sqlalchemy

    with sqlalchemy.create_engine("sqlite://").connect() as database:
        one, two = (sqlalchemy.text(f"select 7 as id, 8 as {it}") for it in ("size", "id"))
        assert json.loads(reply_of(lambda: database.execute(one))) == [{"id": 7, "size": 8}]
        assert json.loads(reply_of(lambda: database.execute(two).one())) == [["id", 7], ["id", 8]]


@pytest.mark.parametrize("api", ["openai", "anthropic", "ollama"])
def test_no_reply_is_longer_than_its_cap_and_each_cut_is_logged(api, caplog):
    turn = Toolbox().parse(tagged("work"))
    for most, size, status in itertools.product((7, 40, 60, 200), (1, 35, 55, 195, 201, 999), ("success", "error")):
        caplog.clear()
        [reply] = turn.replies({turn.calls[0].id: Result("x" * size, status)}, api=api, max_chars=most)
        text = reply["content"][0]["content"] if api == "anthropic" else reply["content"]
        assert len(text) <= most
        assert [it.levelname for it in caplog.records] == ["WARNING"] * ("x" * size not in text)


# MCP


class McpClient:
    """`listing` is what `list_tools` gives, and `result` what every call gives."""

    def __init__(self, listing, result=None):
        self.listing, self.result = listing, result

    async def list_tools(self, cursor=None):
        return self.listing

    async def call_tool(self, name, arguments):
        return self.result


ORDERS = {"name": "orders", "inputSchema": {"type": "object", "properties": {}}}


def reply_through(client):
    async def main():
        return await arun(replying(tagged("orders"), "Done."), ASK, Toolbox(await mcp_tools(client)))

    return asyncio.run(main()).messages[2]["content"]


def test_a_client_that_lists_its_tools_as_a_plain_list_is_read():
    """FastMCP's client gives the tools themselves, with no page around them."""
    assert [it.name for it in asyncio.run(mcp_tools(McpClient([ORDERS])))] == ["orders"]


def test_a_listing_that_cannot_be_read_is_not_taken_for_no_tools():
    """An agent must not start with an empty toolbox in silence."""
    with pytest.raises(UsageError):
        asyncio.run(mcp_tools(McpClient(object())))


def test_a_fastmcp_client_serves_a_run():
    """Its tools are offered, and a result reaches the model once, without the client's wrapping."""
    import fastmcp

    server = fastmcp.FastMCP("shop")

    @server.tool
    def orders() -> str:
        """The open orders."""
        return "Two teas"

    async def main():
        async with fastmcp.Client(server) as client:
            return await arun(replying(tagged("orders"), "Done."), ASK, Toolbox(await mcp_tools(client)))

    reply = asyncio.run(main()).messages[2]["content"]
    assert (reply.count("Two teas"), "is_error" in reply) == (1, False)


def test_a_result_in_fastmcps_class_is_read_as_an_mcp_result():
    """That class is a dataclass, and its error flag counts like the SDK's."""

    @dataclasses.dataclass
    class CallToolResult:
        content: list
        structured_content: dict | None = None
        meta: dict | None = None
        data: object = None
        is_error: bool = False

    result = CallToolResult([{"type": "text", "text": "The shop is closed."}], is_error=True)
    box = Toolbox([Tool("orders", "The orders.", {"type": "object"}, lambda: result)])
    [outcome] = box.execute(box.parse(tagged("orders"))).values()
    assert (outcome.status, outcome.content) == ("error", "The shop is closed.")


def test_structured_content_that_the_text_does_not_hold_reaches_the_model():
    """Where the text is only a summary, the model gets the data too."""
    summary, data = {"type": "text", "text": "Found 2 orders."}, {"orders": ["A-17", "B-52"]}
    reply = reply_through(McpClient({"tools": [ORDERS]}, {"content": [summary], "structuredContent": data}))
    assert ("Found 2 orders." in reply, "A-17" in reply, "B-52" in reply) == (True, True, True)


@pytest.mark.parametrize(
    ("text", "data"),
    [('{\n  "order": "A-17"\n}', {"order": "A-17"}), ("A-17", {"result": "A-17"})],
    ids=["json", "wrapped"],
)
def test_structured_content_that_the_text_repeats_is_sent_once(text, data):
    """Most servers send the same value in both fields."""
    result = {"content": [{"type": "text", "text": text}], "structuredContent": data}
    assert reply_through(McpClient({"tools": [ORDERS]}, result)).count("A-17") == 1


@pytest.mark.parametrize(
    ("value", "expected"),
    [(["A-17", "B-52"], '["A-17","B-52"]'), ({"n": "é"}, '{"n":"é"}'), (17, "17"), ("17", "17")],
)
def test_what_a_fastmcp_tool_returns_is_sent_once(value, expected):
    import fastmcp

    def orders():
        return value

    orders.__annotations__["return"] = type(value)
    (server := fastmcp.FastMCP("shop")).tool(orders)

    async def main():
        async with fastmcp.Client(server) as client:
            return await arun(replying(tagged("orders"), "Done."), ASK, Toolbox(await mcp_tools(client)))

    assert asyncio.run(main()).messages[2]["content"] == expected
