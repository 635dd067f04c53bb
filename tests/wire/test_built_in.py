"""Tools that a vendor defines and the app runs, and namespaces: offered, parsed and answered."""

import base64
import zlib

import pytest
from anthropic.types.beta import BetaMessageParam

from toolcall_raw import Result, SchemaError, Toolbox, check_history

from ..support.common import calls_of, define, reasons_of
from ..support.sdks import REQUEST_TYPES, validate
from ..support.vendors import ASK, claude, function_call, responses, tool_use

ITEM, TOOL, _ = REQUEST_TYPES["responses"]
SCREEN = "data:image/png;base64,AAAA"
# For each tool: its definition, a call, a result, and words from the reply.
RESPONSES = {
    "shell": (
        {"type": "shell"},
        {"type": "shell_call", "action": {"commands": ["ls"]}},
        {"stdout": "a.txt", "exit_code": 3},
        "'exit_code': 3",
    ),
    "local_shell": (
        {"type": "local_shell"},
        {"type": "local_shell_call", "action": {"type": "exec", "command": ["ls"], "env": {}}},
        "a.txt",
        "a.txt",
    ),
    "apply_patch": (
        {"type": "apply_patch"},
        {"type": "apply_patch_call", "operation": {"type": "delete_file", "path": "a.txt"}},
        "deleted",
        "'status': 'completed'",
    ),
    "computer": (
        {"type": "computer"},
        {"type": "computer_call", "action": {"type": "screenshot"}, "pending_safety_checks": []},
        SCREEN,
        SCREEN,
    ),
    "tool_search": (
        {"type": "tool_search", "execution": "client"},
        {"type": "tool_search_call", "execution": "client", "arguments": {"query": "weather"}},
        Toolbox([define("weather")]).schemas("responses"),
        "weather",
    ),
    "wiki": (
        {"type": "mcp", "server_label": "wiki", "server_url": "http://127.0.0.1/mcp"},
        {"type": "mcp_approval_request", "server_label": "wiki", "name": "ask", "arguments": "{}"},
        True,
        "'approve': True",
    ),
}


def item_of(name, **rest):
    return {"id": "c1", "call_id": "c1", "status": "completed", **RESPONSES[name][1], **rest}


def errors(messages, box):
    return [finding for finding in check_history([ASK, *messages], box) if finding.severity == "error"]


@pytest.mark.parametrize("name", RESPONSES)
def test_a_responses_tool_is_offered_parsed_and_answered(name):
    definition, _, result, words = RESPONSES[name]
    box = Toolbox([definition])
    assert box.schemas("responses") == [definition]
    validate(TOOL, [definition])
    turn = box.parse(responses(item_of(name)))
    assert [call.name for call in turn.calls] == [name]
    for outcome in (Result("It broke.", "error"), result):
        messages = turn.messages({"c1": outcome})
        validate(ITEM, messages)
        assert (messages[0], errors(messages, box)) == (item_of(name), [])
        assert (words if outcome is result else "It broke.") in str(messages[1:])


@pytest.mark.parametrize("name", RESPONSES)
def test_one_that_is_cut_off_or_not_offered_is_answered_and_never_runs(name):
    box = Toolbox([RESPONSES[name][0]])
    for turn in (box.parse(responses(item_of(name, status="incomplete"))), Toolbox([]).parse(responses(item_of(name)))):
        assert (turn.calls, len(turn.invalid_calls)) == ((), 1)
        validate(ITEM, turn.messages())
        assert not errors(turn.messages(), box)
    assert not box.parse(box.parse(responses(item_of(name, status="incomplete"))).messages()[:1]).calls


def test_a_function_of_the_same_name_does_not_answer_a_built_in_call():
    assert reasons_of(Toolbox([define("shell")]).parse(responses(item_of("shell")))) == ["unknown_tool"]


def test_a_failed_computer_call_is_answered_with_a_real_picture():
    turn = Toolbox([{"type": "computer"}]).parse(responses(item_of("computer")))
    url = turn.replies({"c1": Result("No display.", "error")})[0]["output"]["image_url"]
    rest = base64.b64decode(url.partition(",")[2]).removeprefix(b"\x89PNG\r\n\x1a\n")
    while rest:
        end = 8 + int.from_bytes(rest[:4], "big")
        assert zlib.crc32(rest[4:end]).to_bytes(4, "big") == rest[end : end + 4]
        rest = rest[end + 4 :]


def test_an_item_that_is_not_known_but_has_a_call_id_is_an_attempt():
    turn = Toolbox().parse(responses({"type": "teleport_call", "call_id": "c1", "to": "Oslo"}))
    assert (reasons_of(turn), turn.replies()[0]["type"]) == (["unknown_tool"], "teleport_call_output")


@pytest.mark.parametrize(
    ("definition", "call"),
    [
        ({"type": "bash_20250124", "name": "bash"}, {"name": "bash", "input": {"command": "ls"}}),
        ({"type": "memory_20250818", "name": "memory"}, {"name": "memory", "input": {"command": "view", "path": "/"}}),
        ({"type": "browser_toolset_20260801"}, {"name": "navigate", "input": {"url": "x"}, "toolset_name": "browser"}),
    ],
)
def test_an_anthropic_tool(definition, call):
    box = Toolbox([definition])
    turn = box.parse(claude(tool_use(**call)))
    assert (box.schemas("anthropic"), calls_of(turn)) == ([definition], [(call["name"], call["input"])])
    validate(BetaMessageParam, turn.messages({"t1": "done"}))
    with pytest.raises(SchemaError, match="built into the anthropic API"):
        box.schemas("openai")


def test_two_namespaces_may_hold_one_name():
    spaces = [
        {"type": "namespace", "name": name, "description": name, "tools": [{"type": "function", "name": "weather"}]}
        for name in ("sky", "sea")
    ]
    box = Toolbox(spaces)
    turn = box.parse(
        responses(function_call(namespace="sea"), function_call(namespace="moon", call_id="c2", id="fc_2"))
    )
    assert (box.schemas("responses"), [call.name for call in turn.calls]) == (spaces, ["sea.weather"])
    assert reasons_of(turn) == ["unknown_tool"]
    assert turn.messages({"c1": "fog"})[0] == function_call(namespace="sea")
