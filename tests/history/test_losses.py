"""Nothing is lost in silence: each text and image arrives, apart from its neighbours, or its message has a loss."""

import base64
import copy
import json
import re
from random import Random

import pytest

from toolcall_raw import Media, Result, Toolbox, check_history, convert_history

from ..support import generate
from ..support.common import ASK, BOX, assistant, native, tagged
from ..support.pieces import FORMS, Writer, data_url
from ..support.sdks import REQUEST_TYPES, validate

PNG = b"\x89PNG\r\n\x1a\n"
LOSSES = ("field_dropped", "media_dropped", "part_dropped", "user_added", "misplaced_reply")
USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "toolu_1", "name": "radar", "input": {}}]}
RESULT = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_1", "content": "Fog."}]}


def user(content):
    return {"role": "user", "content": content}


def said(text):
    return {"role": "assistant", "content": text}


def dumped(value):
    return json.dumps(value, default=lambda it: base64.b64encode(it).decode())


def texts_as_the_model_gets_them(messages, api):
    """Only Anthropic, Bedrock and Responses show a model where one text block ends."""
    for message in messages:
        blocks = message.get("parts") or message.get("content")
        if isinstance(blocks, list) and api not in ("anthropic", "bedrock", "responses"):
            yield "".join(it.get("text", " ") for it in blocks)


def excuses(value, history, index):
    """The losses that may stand for a value in that message."""
    if not value.startswith("T"):
        return {"media_dropped", "part_dropped"}
    return {"field_dropped"} if history[index].get("name") == value else set()


@pytest.mark.parametrize("target", FORMS)
@pytest.mark.parametrize("source", [*FORMS, "mixed"])
def test_each_piece_arrives_or_is_listed(source, target):
    random = Random(source + target)
    for _ in range(4 * generate.SCALE):
        writer = Writer(random)
        given = writer.history(FORMS if source == "mixed" else [source])
        before, converted = copy.deepcopy(given), convert_history(given, target)
        assert given == before
        if source == target:
            assert (converted.messages, converted.system, converted.losses) == (given, None, [])
            assert [it.message for it in check_history(given) if it.severity == "error"] == []
            continue
        assert {it.code for it in converted.losses} <= {*LOSSES, *(["bad_arguments"] if source == "mixed" else [])}
        written = dumped([converted.system, converted.messages])
        for value, index in writer.placed:
            listed = {it.code for it in converted.losses if it.index == index}
            assert written.count(value) == 1 or (value not in written and listed & excuses(value, given, index))
        assert not re.search(r"xT\d", written)
        new = [it for it in converted.messages if it not in given]
        assert source == "mixed" or not re.search(r"xT\d", " ".join(texts_as_the_model_gets_them(new, target)))
        assert [it.message for it in check_history(converted.messages) if it.severity == "error"] == []
        if target in REQUEST_TYPES:
            validate(REQUEST_TYPES[target][0], converted.messages)


@pytest.mark.parametrize("api", ["gemini", "bedrock", "anthropic"])
def test_two_messages_of_the_user_are_not_run_together_on_the_way_back(api):
    history = [user("Refund order 10"), user("5 items were broken")]
    back = convert_history(convert_history(history, api).messages, "openai").messages
    assert "\n\n".join(it["content"] for it in back) == "Refund order 10\n\n5 items were broken"


def test_a_sentence_that_citations_cut_into_blocks_stays_one_sentence():
    blocks = [{"text": "It says that "}, {"text": "grass is green"}, {"text": ". So it is."}]
    assert convert_history([said(blocks)], "openai").messages == [said("It says that grass is green. So it is.")]


@pytest.mark.parametrize("api", ["openai", "responses", "text", "anthropic", "bedrock"])
def test_the_models_own_image_becomes_a_note_and_a_loss(api):
    drawn = {"role": "model", "parts": [{"text": "Here."}, {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]}
    converted = convert_history([user("Draw a cat."), drawn], api)
    assert [(it.code, it.index) for it in converted.losses] == [("media_dropped", 1)]
    assert "cannot be shown" in dumped(converted.messages) and "AAAA" not in dumped(converted.messages)


def test_what_a_system_prompt_cannot_hold_is_listed():
    picture = {"type": "image_url", "image_url": {"url": data_url("AAAA")}}
    system = {"role": "system", "content": [{"type": "text", "text": "Rule 1"}, picture, {"type": "text", "text": "2"}]}
    cached = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
    converted = convert_history([system, *ASK], "gemini", system=cached)
    assert converted.system == "Be brief.\n\nRule 1\n\n2"
    assert [it.code for it in converted.losses] == ["field_dropped", "media_dropped"]


@pytest.mark.parametrize(
    ("api", "messages"),
    [
        # pydantic-ai's recordings of accepted requests have these blocks and items.
        ("anthropic", [*ASK, said([{"type": "compaction", "content": "Oslo."}]), user("Thanks.")]),
        ("anthropic", [*ASK, USE, RESULT, said("Fog."), user([{"type": "container_upload", "file_id": "file_1"}])]),
        ("anthropic", [user([{"type": "text", "text": "A book.", "cache_control": {"type": "ephemeral"}}])]),
        ("anthropic", [*ASK, {"role": "system", "content": "Be brief."}, USE, RESULT]),
        ("responses", [*ASK, {"type": "additional_tools", "role": "developer", "tools": [{"type": "shell"}]}]),
    ],
)
def test_an_apis_own_blocks_stay_on_the_way_to_it(api, messages):
    converted = convert_history(messages, api)
    assert (converted.messages, converted.losses) == (messages, [])


def test_a_logged_response_becomes_a_message_and_its_cut_call_stays_unrunnable():
    call = {"type": "tool_use", "id": "t1", "name": "purge", "input": {"prefix": "/tmp/bu"}}
    response = {"id": "msg_1", "role": "assistant", "content": [call], "stop_reason": "max_tokens"}
    converted = convert_history([*ASK, response], "anthropic")
    assert (list(converted.messages[1]), BOX.parse(converted.messages[1]).calls) == (["role", "content"], ())
    assert {it.code for it in converted.losses} == {"bad_arguments", "field_dropped"}


def test_a_document_comes_with_a_text_for_bedrock_and_its_name_is_listed():
    # botocore, bedrock-runtime's model, Message.content.
    file = {"filename": "a.pdf", "file_data": "data:application/pdf;base64," + base64.b64encode(b"%PDF").decode()}
    converted = convert_history([user([{"type": "file", "file": file}])], "bedrock")
    assert [next(iter(it)) for it in converted.messages[0]["content"]] == ["document", "text"]
    assert "filename" in converted.losses[0].message


@pytest.mark.parametrize(("api", "largest"), [("bedrock", 3_932_160), ("anthropic", 7_864_320)])
@pytest.mark.parametrize("excess", [0, 3])
def test_an_image_over_the_limit_becomes_a_note_in_a_history_and_in_a_reply(api, largest, excess):
    data = PNG.ljust(largest + excess)
    picture = {"type": "image_url", "image_url": {"url": data_url(base64.b64encode(data).decode())}}
    converted = convert_history([user([picture])], api)
    replies = BOX.parse(assistant(native("purge", "{}"))).replies({"c1": Media(data, "image/png")}, api=api)
    assert ["cannot be shown" in dumped(it)[:300] for it in (converted.messages, replies)] == [bool(excess)] * 2
    assert [it.code for it in converted.losses] == ["media_dropped"] * bool(excess)


@pytest.mark.parametrize("api", FORMS)
@pytest.mark.parametrize("call_id", ["c1", "call_" + "a" * 55, "functions.search:0"])
def test_a_turn_and_a_history_send_a_call_the_same_way(api, call_id):
    box = Toolbox([{"name": "files.list"}, {"name": "add item"}])
    made = [("files.list", call_id), ("add item", "c2"), ("no such", "c3")]
    turn = box.parse([{"type": "function_call", "call_id": it, "name": name, "arguments": "{}"} for name, it in made])
    results = {call.id: "Done." for call in turn.calls}
    stored = [{"type": "function_call", "call_id": it, "name": name, "arguments": "{}"} for name, it in made]
    stored += turn.replies(results)
    written = turn.messages(results, api=api)
    assert convert_history([*ASK, *stored], api).messages[1:] == written
    assert "a" * 55 not in dumped(written) or api == "responses"


def test_a_result_that_begins_with_the_word_error_is_not_converted_to_a_failure():
    messages = BOX.parse(assistant(native("purge", "{}"))).messages({"c1": Result("Error handling: use try.")})
    assert "is_error" not in convert_history([*ASK, *messages], "anthropic").messages[-1]["content"][0]


def test_texts_stay_apart_where_a_call_is_taken_out_of_one():
    history = [*ASK, said("Order 10"), said(f"5 items\n{tagged('purge')}")]
    assert convert_history(history, "gemini").messages[1]["parts"][0] == {"text": "Order 10\n\n5 items"}


@pytest.mark.parametrize("api", ["text", "transformers"])
def test_a_bare_string_among_blocks_is_mended_for_a_template_too(api):
    picture = {"type": "image_url", "image_url": {"url": data_url("AAAA")}}
    assert convert_history([user(["Look.", picture])], api).messages == [
        user([{"type": "text", "text": "Look."}, picture])
    ]
