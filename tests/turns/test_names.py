"""A name that an API rejects is sent in a legal spelling, and read back as the tool's own."""

import pickle
from random import Random

import pytest

from toolcall_raw import (
    CallStarted,
    SchemaError,
    Tool,
    Toolbox,
    UsageError,
    check_history,
    convert_history,
    fix_history,
    run,
)

from ..support import generate
from ..support.apis import APIS, Say
from ..support.common import ASK, assistant, calls_of, native, reasons_of, tagged
from ..support.schemas import SCHEMA_APIS, assert_legal_tools, offered

NAMES = ["files.list", "files_list", "files__list", "files/list", "files list", "天气", "3d", "a" * 200, "a" * 201]


def box_of(names):
    return Toolbox([Tool(name, "A tool.", None, lambda name=name: name) for name in names])


@pytest.mark.parametrize("api", APIS)
def test_each_tool_is_offered_chosen_called_echoed_and_checked_under_one_legal_name(api):
    box = box_of(NAMES)
    assert_legal_tools(box, api)
    for own, name in zip(NAMES, offered(box, api), strict=True):
        assert api == "ollama" or repr(name) in repr(box.tool_choice(own, api))
        turn = box.parse(APIS[api].response(Say(calls=[(name, {})])))
        assert ([(it.name, it.repairs) for it in turn.calls], turn.invalid_calls) == ([(own, ())], ())
        history = [APIS[api].user("Go."), *turn.messages(box.execute(turn))]
        assert repr(name) in repr(history[1]) and check_history(history, box) == []
        assert pickle.loads(pickle.dumps(turn)).messages(box.execute(turn)) == history[1:]


def test_no_two_names_get_one_spelling():
    random = Random(1)
    for _ in range(20 * generate.SCALE):
        names = {"".join(random.choices("a_.-/ 1é", k=random.randint(1, 4))) for _ in range(30)}
        names |= set(offered(box_of(names), "openai"))  # And tools that already have those spellings.
        box = box_of(names := sorted(names))
        for api in SCHEMA_APIS:
            assert_legal_tools(box, api)
            turn = box.parse(assistant(*(native(it, "{}", str(n)) for n, it in enumerate(offered(box, api)))))
            assert [call.name for call in turn.calls] == names


def test_a_spelling_does_not_change_when_a_similar_tool_is_added():
    assert list(offered(box_of(["a.b", "a/b"]), "openai")) == ["a__b", "a_b__07f4401c"]
    assert list(offered(box_of(["a.b", "a/b", "a_b", "a b"]), "openai"))[:3] == ["a__b", "a_b__07f4401c", "a_b"]


def test_a_similar_name_is_no_spelling():
    box = box_of(["math.hcf"])
    assert reasons_of(box.parse(tagged("math_hcf"))) == ["unknown_tool"]
    with pytest.raises(UsageError, match=r"math\.hcf"):
        box.tool_choice("hcf")


@pytest.mark.parametrize("name", ["math.hcf", "math__hcf"])
@pytest.mark.parametrize("form", ['<tool>{"name": "%s", "arguments": {}}</tool>', "%s()", "[%s()]"])
def test_both_spellings_are_read_in_text_and_the_echo_is_legal(name, form):
    stream = box_of(["math.hcf"]).stream()
    events, turn = stream.feed(form % name) + stream.flush(), stream.close()
    assert [it.name for it in events if isinstance(it, CallStarted)] == ["math.hcf"]
    assert calls_of(turn) == [("math.hcf", {})]
    assert turn.messages({turn.calls[0].id: 1})[0]["tool_calls"][0]["function"]["name"] == "math__hcf"


def test_the_echo_of_an_unknown_name_is_no_call_to_the_tool_that_has_its_spelling():
    box = box_of(["a__b"])
    echo, _ = box.parse(assistant(native("a.b", "{}"))).messages()
    assert reasons_of(box.parse(echo)) == ["unknown_tool"]


def test_histories_get_the_names_that_the_tools_are_offered_under():
    box = box_of(NAMES)
    history = [*ASK, assistant(*(native(name, "{}", f"c{n}") for n, name in enumerate(NAMES)))]
    converted = convert_history(history, "bedrock").messages[1]["content"]
    assert [it["toolUse"]["name"] for it in converted] == list(offered(box, "bedrock"))
    assert [it["function"]["name"] for it in fix_history(history, box).messages[1]["tool_calls"]] == list(
        offered(box, "openai")
    )


def test_a_run_pauses_and_resumes_on_a_respelt_call():
    box = box_of(["files.list"])
    paused = run(lambda _: assistant(native("files__list", "{}")), ASK, box, pause=lambda call: True)
    resumed = run(lambda _: "Done.", paused.messages, box, resume={call.id: True for call in paused.pending})
    assert resumed.messages[2]["content"] == "files.list"


def test_two_names_that_were_made_to_share_a_checksum_are_refused():
    with pytest.raises(SchemaError, match="under one name"):
        box_of(["a" * 60 + " plumless", "a" * 60 + " buckeroo"])
