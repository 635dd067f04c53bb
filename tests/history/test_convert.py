"""A conversation crosses between every pair of APIs, and what cannot cross is named."""

import base64
import copy
import json
from random import Random

import pytest

from toolcall_raw import Media, Result, UsageError, check_history, convert_history, fix_history

from ..support import generate
from ..support.apis import APIS, SIGNATURE, Say
from ..support.common import BOX, FIXTURES, assistant, native
from ..support.histories import FORMS, PDF, PNG, conversation, meaning, turn_in, user
from ..support.sdks import REQUEST_TYPES, validate

SAY = Say("Looking.", [("get_weather", {"city": "Oslo"})], "Hm.")
ENCODED = base64.b64encode(PNG.data).decode()


def assert_legal(messages, api):
    assert [it.message for it in check_history(messages) if it.severity == "error"] == []
    APIS["openai" if api == "text" else api].check(messages)
    as_sent = json.loads(json.dumps(messages)) if api != "bedrock" else messages
    validate(REQUEST_TYPES["openai" if api == "text" else api][0], as_sent)


@pytest.mark.parametrize("target", FORMS)
@pytest.mark.parametrize("source", [*FORMS, "mixed"])
def test_there_and_back(source, target):
    random = Random(source + target)
    for _ in range(2 * generate.SCALE):
        given = conversation(random, FORMS if source == "mixed" else [source])
        before, there = copy.deepcopy(given), convert_history(given, target, system="Be brief.")
        assert given == before
        if source == "mixed" and there.messages[1:] == given:
            continue  # By chance it was in the target's form, and the mock asks for more than the API does.
        assert_legal(there.messages, target)
        assert meaning(there.messages, there.system) == meaning(given, "Be brief.")
        assert (there.system is None) == (target not in ("anthropic", "gemini", "bedrock"))
        if source == target:
            assert (convert_history(given, target).messages, convert_history(given, target).losses) == (given, [])
        elif source != "mixed":
            assert SIGNATURE not in str(there.messages)
            back = convert_history(there.messages, source, system=there.system)
            assert_legal(back.messages, source)
            assert meaning(back.messages, back.system) == meaning(given, "Be brief.")


@pytest.mark.parametrize("source", FORMS)
def test_what_crosses(source):
    say = Say("Looking.", [("get_weather", {"city": "北京"}), ("purge", {})])
    given = [user(source, "Go."), *turn_in(source, say, [["A map.", PNG], Result("Error: no", "error")])]
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ENCODED}}
    assert meaning(given)[1] == [
        ("user", {"type": "text", "text": "Go."}),
        ("assistant", {"type": "text", "text": "Looking."}),
        ("assistant", {"type": "tool_use", "name": "get_weather", "input": {"city": "北京"}}),
        ("assistant", {"type": "tool_use", "name": "purge", "input": {}}),
        ("user", {"type": "tool_result", "content": [{"type": "text", "text": "A map."}, image]}),
        ("user", {"type": "tool_result", "content": "Error: no", "is_error": True}),
    ]


@pytest.mark.parametrize("source", APIS)
def test_reasoning_and_signatures_are_named_as_losses(source):
    target = "anthropic" if source != "anthropic" else "openai"
    losses = convert_history([user(source, "Go."), *turn_in(source, SAY, ["fog"])], target).losses
    assert [(it.code, it.index) for it in losses] == [
        ("reasoning_dropped", 1),
        *[("field_dropped", 1)] * (source == "gemini"),
    ]


def test_what_the_target_demands():
    given = [
        {"role": "developer", "content": "Be brief."},
        assistant(native("math.hcf", "{'a': 1}", "id:1"), content=" "),
        {"role": "tool", "tool_call_id": "id:1", "content": "1"},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}]},
        {"role": "user", "content": "Again.", "weight": 2},
        assistant(native("math.hcf", '{"a": "cu', "id:1")),
    ]
    converted = convert_history(given, "bedrock")
    assert [it["role"] for it in converted.messages] == ["user", "assistant", "user", "assistant"]
    assert converted.system == "Be brief."
    assert {it.code for it in converted.losses} == {
        "user_added",
        "illegal_name",
        "bad_arguments",
        "media_dropped",
        "field_dropped",
    }
    assert "_unreadable_arguments" in converted.messages[-1]["content"][0]["toolUse"]["input"]
    APIS["bedrock"].check(converted.messages[:-1])


def test_a_mixed_history_is_a_finding_that_fix_leaves_alone():
    given = [user("openai", "Go."), *turn_in("openai", SAY, ["fog"]), *turn_in("gemini", SAY, ["fog"])]
    assert "mixed_apis" in [it.code for it in check_history(given) if it.severity == "error"]
    assert fix_history(given).messages == given


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ("hello", "message 1 is a str"),
        ({"text": "a"}, "message 1 has no role"),
        ({"role": "user", "content": 5}, "message 1 has content"),
    ],
)
def test_bad_input_is_named(message, words):
    with pytest.raises(UsageError, match=words):
        convert_history([user("openai", "Go."), message], "gemini")


@pytest.mark.parametrize("api", FORMS)
def test_media_is_never_cut_and_bytes_are_text(api):
    turn = BOX.parse(assistant(native("purge", "{}", "a"), native("purge", "{}", "b"), native("purge", "{}", "c")))
    messages = turn.messages({"a": ["x" * 5000, PNG], "b": [PDF, PDF], "c": "é".encode()}, api=api, max_chars=200)
    assert_legal([user(api, "Go."), *messages], api)
    assert (repr(PNG.data) if api == "bedrock" else ENCODED) in str(messages)
    assert ("4849 more characters" in str(messages), "é" in str(messages)) == (True, True)
    assert ("cannot be shown" in str(messages)) == (api == "ollama")


@pytest.mark.parametrize(("data", "kind"), [("aGk=", "image/png"), (b"a", "audio/wav"), (b"", "image/png")])
def test_media_takes_the_bytes_of_an_image_or_a_pdf(data, kind):
    with pytest.raises(UsageError, match="Media takes"):
        Media(data, kind)


def test_mcps_images_and_resources_become_media():
    blob = {"uri": "file:///a.pdf", "mimeType": "application/pdf", "blob": base64.b64encode(PDF.data).decode()}
    content = [{"type": "image", "data": ENCODED, "mimeType": "image/png"}, {"type": "resource", "resource": blob}]
    [reply] = BOX.parse(assistant(native("purge", "{}"))).replies(
        {"c1": {"content": content, "isError": False}}, api="anthropic"
    )
    assert [it["type"] for it in reply["content"][0]["content"]] == ["image", "document"]


@pytest.mark.parametrize("api", FORMS)
def test_the_command_converts_files_with_their_tools(cli, tmp_path, api):
    source, there = FIXTURES / "transcripts/recorded/agent.jsonl", tmp_path / "there.jsonl"
    assert cli("convert", source, "--to", api, "-o", there)[0] == 0
    before, after = (json.loads(cli("check", "--json", path)[1])["summary"] for path in (source, there))
    assert (after["calls"], after["errors"], bool(after["without_schemas"])) == (before["calls"], 0, api == "text")
    assert (cli("convert", there, "--to", "openai", "-o", there)[0], cli("convert", there, "--to", api)[0]) == (2, 0)
