"""Limits, awkward input, pickling and what importing the package costs."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from toolcall_raw import Limits, RepairError, Toolbox, UsageError, check_history, repair_json

from ..benchmarks.awkward import INPUTS
from ..support.apis import APIS, Say
from ..support.common import (
    BOX,
    TOOLS,
    answered,
    assistant,
    calls_of,
    define,
    essence,
    native,
    pieces,
    reasons_of,
    streamed,
    tagged,
)

SMALL = Toolbox(TOOLS, limits=Limits(input_chars=1000, depth=3, calls=2))


def assert_sendable(turn):
    for api in (None, "text"):
        assert len(json.dumps(answered(turn, api=api), ensure_ascii=False, allow_nan=False).encode()) > 2


def test_input_past_the_limit_gets_one_short_reply():
    say = Say(calls=[("purge", {"prefix": "x" * 5000})])
    text = tagged("purge", prefix="x" * 5000)
    turns = [SMALL.parse(text), streamed(SMALL, pieces(text, 9))[0], streamed(SMALL, [b"data: " + b"x" * 20_000])[0]]
    for api in APIS.values():
        turns += [SMALL.parse(api.response(say)), streamed(SMALL, api.chunks(say))[0]]
    for turn in turns:
        assert (calls_of(turn), reasons_of(turn)) == ([], ["too_large"])
        assert len(json.dumps(turn.messages())) < 900


def test_a_stream_stops_buffering():
    stream = SMALL.stream()
    events = [event for _ in range(500) for event in stream.feed("ten chars.")]
    assert sum(len(event.text) for event in events) == 1000


def test_surplus_calls_become_one_invalid_call():
    texts = [tagged("purge", prefix=str(n)) for n in range(9)]
    calls = [native("purge", {"prefix": str(n)}, str(n)) for n in range(9)]
    joined = native("purge", "".join(json.dumps({"prefix": str(n)}) for n in range(9)))
    for output in ("".join(texts), assistant(*calls), assistant(joined)):
        turn = SMALL.parse(output)
        assert ([args["prefix"] for _, args in calls_of(turn)], reasons_of(turn)) == (["0", "1"], ["too_large"])
        assert len(APIS["openai"].check(answered(turn))) == 3


def test_depth_counts_from_the_arguments():
    box = Toolbox(limits=Limits(depth=3))
    for value, reasons in (([[1]], []), ([[[1]]], ["too_large"])):
        for output in (tagged("f", a=value), assistant(native("f", {"a": value})), f"[f(a={value})]"):
            assert reasons_of(box.parse(output)) == reasons
    with pytest.raises(UsageError, match="depth"):
        Limits(depth=0)


def test_a_huge_number_a_lone_surrogate_and_a_very_deep_object():
    deep = {}
    for _ in range(5000):
        deep = {"a": deep}
    for arguments, reason in (
        ('{"days": ' + "9" * 5000 + "}", "too_large"),
        ('{"city": "\\ud800"}', "malformed"),
        (deep, "too_large"),
    ):
        turn = BOX.parse(assistant(native("get_weather", arguments, "\ud800"), content="\ud800"))
        assert reasons_of(turn) == [reason]
        assert_sendable(turn)
    assert reasons_of(BOX.parse(tagged("get_weather", city="a", days="9" * 5000))) == ["schema"]


def test_a_recursive_schema_at_the_depth_limit():
    box = Toolbox([define("f", next={"anyOf": [{"$ref": "#"}, {"type": "integer"}]})])
    for leaf, reasons in (("1", []), ('"1"', []), ("true", ["schema"])):
        assert reasons_of(box.parse(assistant(native("f", '{"next":' * 64 + leaf + "}" * 64)))) == reasons


@pytest.mark.parametrize("name", INPUTS)
def test_awkward_input_ends_in_a_turn(name):
    text = INPUTS[name](3000)
    whole = BOX.parse(text)
    assert essence(streamed(BOX, pieces(text, 97))[0]) == essence(whole)
    assert_sendable(whole)
    assert_sendable(BOX.parse(assistant(native("write_file", text))))


def test_values_can_be_pickled():
    message = assistant(native("purge", "{'prefix': 1}"), native("nope", "{", "c2"))
    turn, findings = SMALL.parse(message), check_history([message], BOX)
    with pytest.raises(RepairError) as caught:
        repair_json("{")
    box, same_turn, same_findings, error = pickle.loads(pickle.dumps((SMALL, turn, findings, caught.value)))
    assert (box.parse(message), same_turn, same_findings, error.reason) == (turn, turn, findings, "truncated")
    assert answered(same_turn) == answered(turn)
    assert reasons_of(box.parse("x" * 1001)) == ["too_large"]


def test_a_toolbox_can_be_shared_between_threads():
    with ThreadPoolExecutor(8) as pool:
        turns = pool.map(lambda n: BOX.parse(tagged("get_weather", city=n, days=str(n))), range(300))
    assert [turn.calls[0].args for turn in turns] == [{"city": str(n), "days": n} for n in range(300)]


def test_importing_the_package_imports_no_dependency():
    program = "import sys; from toolcall_raw import Toolbox; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"json_repair", "jsonschema", "jsonschema_rs", "pydantic", "tqdm", "asyncio", "openai"} & set(loaded)
