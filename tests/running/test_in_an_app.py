"""Pausing, context, `once`, `until`, `on_error`, MCP and recording, in `run` and in `arun`."""

import asyncio
import dataclasses
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import mcp
import pytest

from toolcall_raw import (
    Injected,
    Media,
    PairingError,
    Result,
    SchemaError,
    Tool,
    Toolbox,
    UsageError,
    arun,
    check_history,
    mcp_tools,
    run,
    tool,
)

from ..support.apis import APIS, Say
from ..support.common import FIXTURES, ROOT, assistant, define, native, tagged
from ..support.histories import FORMS, PNG, user
from ..support.scripts import script

PAY, LOOK = ("pay", {"amount": 5, "to": "Ada"}), ("look", {})


def shop(ran, most=10, once=False):
    def pay(amount, to):
        ran.append(amount)
        return f"Paid {amount}."

    definition = define("pay", ["amount"], amount={"type": "integer", "maximum": most}, to="string")
    return Toolbox(
        [Tool.from_dict(definition, pay, once=once), Tool.from_dict(define("look"), lambda: ran.append("look") or PNG)]
    )


def is_payment(call):
    return call.name == "pay"


def paused_run(go, api, box, *calls):
    chat = script(api, Say(calls=[LOOK]), Say("Paying.", list(calls), "Hm."))
    outcome = go(chat, [user(api, "Go.")], box, api=api, pause=is_payment)
    assert outcome.stop_reason == "paused"
    return json.loads(json.dumps(outcome.messages, sort_keys=True)), [call.id for call in outcome.pending]


@pytest.mark.parametrize("api", FORMS)
def test_a_pause_survives_json_and_an_invalid_call_never_runs(go, api):
    ran = []
    stored, ids = paused_run(go, api, shop(ran), LOOK, PAY, ("pay", {"amount": 99, "to": "Bob"}))
    assert (ran, len(ids)) == (["look"], 2)
    again = go(script(api), stored, shop(ran), pause=is_payment, resume={})
    assert (again.messages, [call.id for call in again.pending], ran) == (stored, ids, ["look"])
    outcome = go(script(api), stored, shop(ran, most=100), pause=is_payment, resume={ids[1]: True})
    assert (outcome.stop_reason, ran) == ("answered", ["look", "look", 5])
    assert not [it for it in check_history(outcome.messages) if it.severity == "error"]
    assert api != "bedrock" or repr(PNG.data) in str(outcome.messages[:3])


@pytest.mark.parametrize(
    ("decision", "words"),
    [
        (False, "not approved"),
        ("Too much.", "Too much."),
        ("yes", "not approved"),
        (Result("Paid by card."), "by card"),
    ],
)
def test_other_decisions_run_nothing(go, decision, words):
    ran = []
    stored, [call_id] = paused_run(go, "openai", shop(ran), PAY)
    assert words in go(script("openai"), stored, shop(ran), resume={call_id: decision}).messages[-2]["content"]
    assert ran == ["look"]


def test_nothing_runs_without_a_sound_decision(go):
    ran = []
    stored, ids = paused_run(go, "openai", shop(ran), LOOK, PAY)
    yes = dict.fromkeys(ids, True)
    for resume, error in (
        ({ids[1]: True}, PairingError),
        (yes | {"x": True}, PairingError),
        (dict.fromkeys(ids, 1), UsageError),
    ):
        with pytest.raises(error):
            go(script("openai"), stored, shop(ran), resume=resume)
    go(lambda _: "Done.", stored, shop(ran))
    go(script("openai"), stored, shop(ran), resume=yes, approve=lambda call: False)
    go(script("openai"), stored, shop(ran, most=1), resume=yes | {ids[0]: False})
    assert ran == ["look"]


@pytest.mark.parametrize("api", FORMS)
def test_an_old_decision_never_fits_a_new_call(go, api):
    ran = []
    stored, [old] = paused_run(go, api, shop(ran), PAY)
    again = go(script(api, Say(calls=[PAY], ids=[old])), stored, shop(ran), pause=is_payment, resume={old: True})
    with pytest.raises(PairingError):
        go(script(api), again.messages, shop(ran), pause=is_payment, resume={old: True})
    assert ran == ["look", 5]


@pytest.mark.parametrize("api", FORMS)
def test_once(go, api):
    ran, other = [], ("pay", {"amount": 6, "to": "Ada"})
    box = shop(ran, once=True)
    outcome = go(script(api, Say(calls=[PAY, PAY]), Say(calls=[PAY, other])), [user(api, "Go.")], box, api=api)
    assert (ran, str(outcome.messages).count("already done")) == ([5, 6], 2)
    go(script(api, Say(calls=[PAY])), outcome.messages[:-1], box, api=api)
    assert ran == [5, 6]
    go(script(api, Say(calls=[PAY])), [*outcome.messages, user(api, "Again.")], box, api=api)
    assert ran == [5, 6, 5]


def test_a_call_that_failed_may_be_made_again(go):
    outcomes = iter([Result("No.", "error"), "Yes."])
    box = Toolbox([Tool.from_dict(define("look"), lambda: next(outcomes), once=True)])
    assert go(script("openai", *[Say(calls=[LOOK])] * 2), [], box).messages[3]["content"] == "Yes."


def test_injected_parameters(go):
    def greet(word: str, user: "Injected[Unimported]", mood: Injected[str] | None = None, **others) -> str:  # noqa: F821
        return f"{word} {user} {mood}"

    box = Toolbox([greet])
    assert list(box.schemas()[0]["function"]["parameters"]["properties"]) == ["word"]
    chat = script("openai", Say(calls=[("greet", {"word": "Hi"}), ("greet", {"word": "Hi", "user": "root"})]))
    first, second = go(chat, [], box, context={"user": "Ada", "spare": 1}).results[0].values()
    assert (first.content, second.status) == ("Hi Ada None", "error")
    with pytest.raises(UsageError, match="'user'"):
        go(None, [], box)
    with pytest.raises(UsageError, match="'user'"):
        box.execute(box.parse(tagged("greet", word="Hi")))


def test_a_class_cannot_have_an_injected_field():
    with pytest.raises(SchemaError, match="Injected"):
        tool(dataclasses.make_dataclass("Order", [("user", Injected[str])]))


@pytest.mark.parametrize("api", FORMS)
def test_until(go, api):
    box = Toolbox([define("submit", ["stars"], stars="integer")])
    says = Say("Four."), Say(calls=[("submit", {})]), Say(calls=[("submit", {"stars": "4"}), ("submit", {"stars": 5})])
    outcome = go(script(api, *says), [user(api, "Go.")], box, api=api, until="submit")
    assert (outcome.stop_reason, outcome.answer, len(outcome.turns)) == ("answered", {"stars": 4}, 3)
    APIS["openai" if api == "text" else api].check(outcome.messages)
    outcome = go(script(api), [user(api, "Go.")], box, api=api, until="submit", max_rounds=2)
    assert (outcome.stop_reason, outcome.answer, len(outcome.messages)) == ("max_rounds", None, 4)


def test_on_error(go):
    def look():
        raise ConnectionError("postgres://secret")

    outcome = go(
        script("openai", Say(calls=[LOOK])), [], Toolbox([look]), on_error=lambda call, error: f"{call.name} is down."
    )
    [result] = outcome.results[0].values()
    assert ("secret" in str(outcome.messages), result.content, type(result.exception)) == (
        False,
        "look is down.",
        ConnectionError,
    )


@pytest.mark.parametrize("kind", ["session", "client"])
def test_a_real_mcp_server(kind):
    command = mcp.StdioServerParameters(command=sys.executable, args=[str(ROOT / "tests/support/mcp_server.py")])

    async def use(session):
        box = Toolbox(await mcp_tools(session, prefix="a_"))
        calls = [("a_echo", {"n": "2"}), ("a_picture", {}), ("a_fail", {})]
        return (await arun(script("openai", Say(calls=calls)), [], box)).results[0].values()

    async def main():
        if kind == "client":
            async with mcp.Client(mcp.stdio_client(command, sys.__stderr__)) as client:
                return await use(client)
        async with mcp.stdio_client(command, sys.__stderr__) as streams, mcp.ClientSession(*streams) as session:
            await session.initialize()
            return await use(session)

    echo, picture, fail = asyncio.run(main())
    assert (echo.content, picture.content, fail.status) == ("{'n': 2}", [Media(b"\0\0\0", "image/png")], "error")


def counts(cli, path):
    summary = json.loads(cli("replay", "--json", path)[1])["summary"]
    return [summary[key] for key in ("conversations", "calls", "repaired", "invalid", "unanswered", "errors")]


SEEN = Say(calls=[("pay", {"amount": "5", "to": "Ada"}), LOOK]), Say(calls=[("pay", {"amount": 99})])


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("api", FORMS)
def test_a_recording_shows_what_the_run_saw(go, cli, tmp_path, api, streamed):
    path, box = tmp_path / "rounds.jsonl", shop([])
    paused = go(script(api, *SEEN, streamed=streamed), [user(api, "Go.")], box, api=api, record=path, pause=is_payment)
    go(
        script(api, SEEN[1], streamed=streamed),
        paused.messages,
        box,
        record=path,
        resume={it.id: True for it in paused.pending},
    )
    assert (len(path.read_bytes().splitlines()), counts(cli, path)) == (3, [1, 3, 1, 1, 0, 0])


def test_runs_that_begin_alike_share_a_file_that_a_crash_has_torn(cli, tmp_path):
    (path := tmp_path / "rounds.jsonl").write_text('{"request": {"mess')
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(
                lambda _: run(script("openai", *SEEN), [user("openai", "Go." * 3000)], shop([]), record=path), range(20)
            )
        )
    assert counts(cli, path) == [20, 60, 20, 20, 0, 1]


def test_a_stored_recording_still_opens(cli):
    assert counts(cli, FIXTURES / "transcripts/written/rounds.jsonl") == [1, 3, 2, 1, 0, 0]


def test_a_path_that_cannot_be_written_fails_before_the_model_is_asked(go, tmp_path):
    with pytest.raises(UsageError, match="record"):
        go(lambda _: assistant(native("look", "{}")), [], shop([]), record=tmp_path / "no" / "file")
