import copy
import json
import re
from random import Random

import pytest

from toolcall_raw import Toolbox, UsageError, check_history, fix_history, format_history

from ..support import generate
from ..support.apis import APIS, Rejected, Say
from ..support.common import BOX, assistant, native, tagged

USER = {"role": "user", "content": "Go on."}
ANSWER = {"role": "assistant", "content": "Done."}
PURGE = assistant(native("purge", "{}"))


def reply(id="c1", content="ok", **more):
    return {"role": "tool", "tool_call_id": id, "content": content, **more}


def said(text, role="assistant"):
    return {"role": role, "content": text}


def codes(messages, box=BOX):
    return [finding.code for finding in check_history(messages, box)]


def errors(messages):
    return {finding.code for finding in check_history(messages, BOX) if finding.severity == "error"}


TWO = assistant(native("purge", "{}"), native("get_weather", '{"city": "Oslo"}', "c2"))


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([USER, PURGE], ""),
        ([USER, TWO, reply("c2"), reply(), ANSWER], ""),
        ([USER, said(tagged("purge")), said("3 entries", "user"), said(tagged("purge", prefix="a"))], ""),
        (
            [
                USER,
                {"role": "assistant", "function_call": {"name": "purge", "arguments": "{}"}},
                {"role": "function", "name": "purge", "content": "ok"},
            ],
            "",
        ),
        (
            [
                USER,
                assistant({"type": "function", "function": {"name": "purge", "arguments": {}}}),
                {"role": "tool", "content": "ok"},
            ],
            "",
        ),
        ([USER, PURGE, USER], "unanswered_call"),
        ([USER, TWO, reply()], "unanswered_call"),
        ([USER, reply()], "orphan_reply"),
        ([PURGE, reply("x")], "wrong_id"),
        ([PURGE, reply(None)], "missing_id"),
        ([TWO, reply("x"), reply("y")], "unanswered_call unanswered_call wrong_id wrong_id"),
        ([assistant(native("purge", "{}", None)), reply(None)], "missing_id"),
        ([PURGE, USER, reply()], "misplaced_reply"),
        ([reply(), PURGE], "misplaced_reply"),
        ([PURGE, reply(), reply(content="again")], "duplicate_reply"),
        ([assistant(native("purge", "{}"), native("purge", "{}")), reply(), reply()], "duplicate_id"),
        ([assistant(native("purge", "{'prefix': 'a'}")), reply()], "bad_arguments"),
        ([assistant(native("purge", {"prefix": "a"})), reply()], "bad_arguments"),
        ([assistant(native("functions.purge", "{}")), reply()], "illegal_name"),
        ([assistant(content="Hi")], "empty_tool_calls"),
        ([assistant(native("purge", '{"prefix": []}'))], "schema_violation"),
        ([assistant(native("purge", '{"prefix": 5}'))], "schema_violation"),
        ([assistant(native("wipe", "{}"))], "unknown_tool"),
        ([assistant(native("purge", '{"prefix": "a", "prefix": "b"}'))], "invalid_call"),
        ([USER, said('<tool_call>{"name": "purge", "arguments": {}}</tool_call>'), USER], "call_in_content"),
        ([said(tagged("purge")), reply()], "call_in_content orphan_reply"),
        ([PURGE, said("Tool result: ok", "user")], "unanswered_call result_as_user"),
        ([PURGE, reply(role="user")], "unanswered_call result_as_user"),
        ([PURGE, reply(), PURGE, reply()], "reused_id"),
        ([PURGE, reply(content="x" * 9000)], "long_result"),
    ],
)
def test_findings_and_their_cure(messages, expected):
    before = copy.deepcopy(messages)
    assert codes(messages) == expected.split()
    fixed = fix_history(messages, BOX)
    assert (bool(fixed.changes), fixed.messages != messages) == (bool(errors(messages)),) * 2
    assert not errors(fixed.messages)
    assert fix_history(fixed.messages, BOX).messages == fixed.messages
    assert messages == before


def test_a_finding_has_its_place_and_advice():
    [finding] = check_history([USER, PURGE, USER])
    assert (finding.index, finding.tool, finding.call_id, finding.severity) == (1, "purge", "c1", "error")
    assert "Answer every call" in finding.advice
    assert codes([], Toolbox([{"name": "bare"}])) == ["no_description"]
    with pytest.raises(UsageError, match="message 1 is a str"):
        check_history([USER, "hi"])


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda id: USER, "no reply"),
        (lambda id: reply("x"), "wrong id"),
        (lambda id: reply(id, "The request timed out"), "error or a time-out"),
        (lambda id: reply(id, "x" * 9000), "over-long"),
        (lambda id: reply(id), "does not use the result"),
    ],
)
def test_flooding_and_its_likely_cause(answer, cause):
    messages = [message for id in "abcde" for message in (assistant(native("purge", "{}", id)), answer(id))]
    [finding] = [finding for finding in check_history(messages) if finding.code == "flooding"]
    assert (cause in finding.message, "5 times" in finding.message, finding.index) == (True, True, 6)
    assert "flooding" not in codes(messages[:6])


def test_fix_invents_nothing_and_loses_nothing():
    cut = assistant(native("purge", '{"prefix": "tm'), native("purge", "{prefix: 'a',}", "c2")) | {"weight": 1}
    call, skipped, moved, user, orphan = fix_history([cut, USER, reply("c2", note=1), reply("zz", "42 rows")]).messages
    assert [it["function"]["arguments"] for it in call["tool_calls"]] == [
        json.dumps({"_unreadable_arguments": '{"prefix": "tm'}),
        '{"prefix": "a"}',
    ]
    assert (call["weight"], "skipped" in skipped["content"], moved, user) == (1, True, reply("c2", note=1), USER)
    assert (orphan["role"], orphan["content"].endswith("(zz)]\n42 rows")) == ("user", True)


def test_replies_with_no_id_are_paired_by_name_but_never_by_luck():
    named = fix_history([TWO, reply(None, "fog", name="get_weather"), reply(None, "gone", name="purge")]).messages
    assert [(it["tool_call_id"], it["content"]) for it in named[1:]] == [("c1", "gone"), ("c2", "fog")]
    unnamed = fix_history([TWO, reply(None, "fog"), reply(None, "gone")]).messages
    assert [it["role"] for it in unnamed] == ["assistant", "tool", "tool", "user", "user"]


def test_a_reply_with_a_reused_id_goes_to_the_nearest_open_call():
    fixed = fix_history([PURGE, USER, PURGE, USER, reply(content="late")]).messages
    assert [it["content"] == "late" for it in fixed if it["role"] == "tool"] == [False, True]


def test_anthropic_wants_results_first_and_in_one_message():
    turn = BOX.parse(APIS["anthropic"].response(Say(calls=[("purge", {}), ("purge", {"prefix": "a"})])))
    echo, results = turn.messages({call.id: "ok" for call in turn.calls})
    first, second, text = *results["content"], {"type": "text", "text": "And?"}
    assert codes([echo, said([first, second, text], "user")]) == []
    for rest in ([[first], [second, text]], [[text, first, second]], [[first, text, second]]):
        messages = [echo, *(said(blocks, "user") for blocks in rest)]
        fixed = fix_history(messages).messages
        assert errors(messages) == {"misplaced_reply"}
        assert [block for message in fixed[1:] for block in message["content"]] == [first, second, text]
        assert len(APIS["anthropic"].check(fixed)) == 2
    assert errors([echo, results, echo, results]) == {"duplicate_id"}


def test_format_history():
    text = format_history(
        [USER, assistant(native("purge", "{prefix: '\x1b[2J北京'}")), reply(content="a\nb\x9b"), PURGE]
    )
    for words in (
        "[repaired] purge",
        "bare_key",
        "北京",
        "reply (2): a\\nb\\x9b",
        "pending",
        "error: bad_arguments",
        "2 calls",
        "no schemas",
    ):
        assert words in text
    assert "\x1b" not in text


# Faults are injected into a neutral plan, which is then written in each API's own shapes.


def write_call(api, id, name, arguments):
    if api in ("openai", "responses") and isinstance(arguments, dict):
        arguments = json.dumps(arguments)
    return {
        "openai": native(name, arguments, id),
        "responses": {"type": "function_call", "call_id": id, "name": name, "arguments": arguments},
        "anthropic": {"type": "tool_use", "id": id, "name": name, "input": arguments},
        "gemini": {"functionCall": {"name": name, "args": arguments}, "thoughtSignature": "c2lnbmF0dXJl"},
        "ollama": {"function": {"name": name, "arguments": arguments}},
        "bedrock": {"toolUse": {"toolUseId": id, "name": name, "input": arguments}},
    }[api]


def write_result(api, id, name, text):
    return {
        "openai": reply(id, text),
        "responses": {"type": "function_call_output", "call_id": id, "output": text},
        "anthropic": {"type": "tool_result", "tool_use_id": id, "content": text},
        "gemini": {"functionResponse": {"name": name, "response": {"output": text}}},
        "ollama": {"role": "tool", "tool_name": name, "content": text},
        "bedrock": {"toolResult": {"toolUseId": id, "content": [{"text": text}]}},
    }[api]


def carried(api, parts, from_model):
    if api in ("anthropic", "bedrock") and parts:
        return [{"role": "assistant" if from_model else "user", "content": parts}]
    if api == "gemini" and parts:
        return [{"role": "model" if from_model else "user", "parts": parts}]
    return [assistant(*parts, content="")] if from_model and api != "responses" else parts


def write_history(api, plan):
    messages = []
    for exchange in plan:
        messages += [APIS[api].user("Please.")]
        messages += carried(api, [write_call(api, *call) for call in exchange["calls"]], True)
        messages += carried(api, [write_result(api, *result) for result in exchange["results"]], False)
        messages += [APIS[api].user("Well?")]
        messages += carried(api, [write_result(api, *result) for result in exchange["late"]], False)
    return messages


def inject(code, exchange, random):
    calls, results = exchange["calls"], exchange["results"]
    at = random.randrange(len(calls))
    if code == "unanswered_call":
        del results[at]
    elif code == "orphan_reply":
        exchange["late"].append(["gone", "lookup", f"result-{random.random()}"])
    elif code in ("wrong_id", "missing_id"):
        results[at][0] = "other" if code == "wrong_id" else None
    elif code == "misplaced_reply":
        exchange["late"].append(results.pop(at))
    elif code == "duplicate_reply":
        results.append([*results[at][:2], random.choice([results[at][2], f"result-{random.random()}"])])
    elif code == "duplicate_id":
        calls.append([calls[at][0], "purge", {"prefix": "twin"}])
        results.append([calls[at][0], "purge", f"result-{random.random()}"])
    elif code == "bad_arguments":
        calls[at][2] = random.choice(["", "{'prefix': 'a'}", '{"prefix": "a', "[1]", '{"a": 1}{"a": 2}', '{"a": NaN}'])
    else:
        calls[at][1] = results[at][1] = random.choice(["two words", "工具", "purge<|channel|>x"])


BY_ID = ["wrong_id", "missing_id", "duplicate_reply", "duplicate_id"]
INJECTED = ["unanswered_call", "orphan_reply", "misplaced_reply", "bad_arguments", "illegal_name"]


@pytest.mark.parametrize("api", APIS)
def test_check_finds_each_injected_fault_and_the_server_accepts_the_fix(api, server):
    random = Random(api)
    kinds = INJECTED + BY_ID * (api not in ("gemini", "ollama"))
    kinds = [kind for kind in kinds if (api, kind) != ("responses", "misplaced_reply")]  # That API allows it.
    for _ in range(25 * generate.SCALE):
        plan = []
        for turn in range(random.randint(2, 4)):
            names = random.sample(["purge", "get_weather", "write_file"], random.randint(1, 3))
            calls = [[f"id{turn}{name}", name, generate.arguments(random)] for name in names]
            plan.append(
                {"calls": calls, "results": [[*it[:2], f"result-{random.random()}"] for it in calls], "late": []}
            )
        sound = write_history(api, plan)
        assert (errors(sound), fix_history(sound, BOX).messages) == (set(), sound)

        faults = random.choices(kinds, k=random.randint(1, len(plan) - 1))
        for code, exchange in zip(faults, random.sample(plan, len(faults)), strict=True):
            inject(code, exchange, random)
        broken = write_history(api, plan)
        with pytest.raises(Rejected):
            APIS[api].check(broken)
        assert errors(broken) == set(faults), broken

        fixed = fix_history(broken, BOX)
        assert server.accepts(api, fixed.messages), fixed.messages
        assert fixed.changes
        assert not errors(fixed.messages)
        assert set(re.findall(r"result-[\d.]+", str(broken))) == set(re.findall(r"result-[\d.]+", str(fixed.messages)))
        assert sum(failed for _, failed in server.results) == faults.count("unanswered_call")
        again = fix_history(fixed.messages, BOX)
        assert (again.messages, again.changes) == (fixed.messages, [])


@pytest.mark.parametrize("role", ["ASSISTANT", " assistant", "Assistant:", "ａｓｓｉｓｔａｎｔ"])
def test_a_misspelt_role_hides_no_call(role):
    call, reply = assistant(native("purge", "{}")), {"role": "tool", "tool_call_id": "c1", "content": "done"}
    messages = [{**call, "role": role}, {**reply, "role": "Tool"}]
    assert [(it.code, it.index) for it in check_history(messages)] == [("misspelt_role", 0), ("misspelt_role", 1)]
    assert fix_history(messages).messages == [call, reply]
    assert messages[0]["role"] == role


def test_an_unknown_role_is_reported_and_left_alone():
    messages = [{**assistant(native("purge", "{}")), "role": "agent"}]
    assert [(it.code, it.severity) for it in check_history(messages)] == [("unknown_role", "warning")]
    assert fix_history(messages).messages == messages
