"""What goes back to the model is what it wrote and what the tools gave, and nothing that the app has added."""

import pickle

import pytest

from toolcall_raw import Tool, Toolbox, Usage, UsageError, tool

from ..support.apis import APIS, Say
from ..support.common import BOX, answer_of, answered, assistant, define, native, tagged


@pytest.mark.parametrize(
    "output",
    [
        tagged("search", filter={"tags": ["a"]}),
        assistant(native("search", '{"filter": {"tags": ["a"]},}')),
        *(api.response(Say(calls=[("search", {"filter": {"tags": ["a"]}})])) for api in APIS.values()),
    ],
)
def test_what_the_app_adds_to_a_calls_args_is_not_echoed(output):
    turn = Toolbox([define("search", filter="object")]).parse(output)
    turn.calls[0].args["api_key"] = "private"
    turn.calls[0].args["filter"]["tags"].append("private")
    for each in (turn, pickle.loads(pickle.dumps(turn))):
        assert "private" not in str([answered(each), answered(each, api="text"), output])


def test_changing_one_toolboxs_schema_changes_no_other():
    def box():
        return Toolbox([define("pick", project="string")])

    earlier = box()
    box().tools[0].parameters["properties"]["project"]["enum"] = ["of the first customer"]
    for other in (earlier, box()):
        assert other.schemas() == [define("pick", project="string")]
        assert "enum" not in other.parse(tagged("pick", project=[])).invalid_calls[0].error


@pytest.mark.parametrize(
    ("max_chars", "expected"),
    [
        (0, ""),
        (5, "0123…"),
        (53, "012\n[truncated: 95 more characters are not shown]\n89"),
        (None, "0123456789" * 10),
        (..., "0\n[truncated: 98 more characters are not shown]\n9"),
    ],
)
def test_a_cut_result_keeps_its_end_and_a_tools_own_limit_wins(max_chars, expected):
    def read(): ...

    for each in (tool(read, max_chars=max_chars), Tool.from_dict(define("read"), max_chars=max_chars)):
        turn = Toolbox([each]).parse(assistant(native("read", "{}")))
        for kept in (turn, pickle.loads(pickle.dumps(turn))):
            assert kept.replies({"c1": "0123456789" * 10}, max_chars=50)[0]["content"] == expected
    with pytest.raises(UsageError, match="max_chars"):
        Tool("read", max_chars=-1)


@pytest.mark.parametrize(
    "value",
    [
        {"path": "notes.txt", "content": ["first line"], "is_error": False},
        {"content": ["first line"], "isError": True},
        {"content": [{"text": "first line"}], "is_error": False},
        {"content": [{"type": "text", "text": "first line"}], "is_error": False, "page": 2},
    ],
)
def test_a_result_that_only_resembles_mcps_is_sent_as_it_is(value):
    assert answer_of(lambda: value) == answer_of(lambda: [value])[1:-1]


@pytest.mark.parametrize(
    ("api", "key", "counts"),
    [
        ("openai", "usage", {"prompt_tokens_details": {"cached_tokens": 4}}),
        ("openai", "usage", {"prompt_tokens_details": None, "prompt_cache_hit_tokens": 4}),
        ("responses", "usage", {"input_tokens_details": {"cached_tokens": 4}}),
        ("gemini", "usageMetadata", {"cachedContentTokenCount": 4}),
    ],
)
def test_cached_tokens(api, key, counts):
    response = APIS[api].response(Say("Hi."))
    response[key] |= counts
    assert BOX.parse(response).usage + Usage(cached_tokens=1) == Usage(11, 7, 18, 5)
