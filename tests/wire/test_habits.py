"""Random turns, streamed with the habits of real servers, and cut off or failed at any point."""

import copy
import itertools
import json
from random import Random

import pytest

from toolcall_raw import Toolbox

from ..support import generate
from ..support.apis import APIS, Say, as_text
from ..support.common import answered, calls_of, define, exact, pieces, streamed

NAMES = ["alpha", "beta", "gamma"]
BOX = Toolbox([define(name) for name in NAMES])
ERRORS = {
    "anthropic": {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
    "responses": {"type": "error", "message": "Overloaded"},
    "bedrock": {"throttlingException": {"message": "Overloaded"}},
    "ollama": {"error": "Overloaded"},
}


def dicts_in(value):
    if isinstance(value, dict):
        yield value
    for inner in list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from dicts_in(inner)


def call_pieces(chunks):
    return [it for chunk in chunks for choice in chunk["choices"] for it in choice["delta"].get("tool_calls", ())]


def one_index(chunks, random):
    for each in dicts_in(chunks):
        each.update({key: 0 for key in ("index", "output_index", "contentBlockIndex") if key in each})


def no_index(chunks, random):
    for each in call_pieces(chunks) if "choices" in chunks[0] else chunks:
        each.pop("index", None), each.pop("output_index", None)


def no_ids(chunks, random):
    for each in call_pieces(chunks):
        each.pop("id", None)


def changing_ids(chunks, random):
    for each in call_pieces(chunks) if "choices" in chunks[0] else chunks:
        if "item_id" in each or ("function" in each and "name" not in each["function"]):
            each["item_id" if "item_id" in each else "id"] = f"id{random.getrandbits(40)}"


def repeated_headers(chunks, random):
    for each in call_pieces(chunks):
        if "name" in each["function"]:
            header = each
        else:
            each.update({key: header[key] for key in ("id", "type") if key in header})
            each["function"]["name"] = header["function"]["name"]


def repeated_end(chunks, random):
    chunks.append(copy.deepcopy(chunks[-2 if "choices" in chunks[0] else -1]))


def no_done_items(chunks, random):
    chunks[:] = [chunk for chunk in chunks if chunk.get("item", {}).get("status") != "completed"]


def empty_last_event(chunks, random):
    chunks[-1]["response"]["output"] = []


def by_paths(chunks, random):
    """Vertex's `partialArgs`."""

    def leaves(value, path):
        if not isinstance(value, (dict, list)):
            kind = {str: "string", bool: "bool", type(None): "null"}.get(type(value), "number")
            *start, last = (pieces(value, 3) or [""]) if kind == "string" else [value]
            yield from ({"jsonPath": path, "stringValue": it, "willContinue": True} for it in start)
            yield {"jsonPath": path, f"{kind}Value": "NULL_VALUE" if last is None else last}
            return
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{path}[{json.dumps(key)}]")

    def split(chunk):
        [part] = chunk["candidates"][0]["content"]["parts"]
        call = part.get("functionCall")
        if not call or any(empty in exact(call["args"]) for empty in ("{}", "[]")):  # No path can say these.
            return [chunk]
        parts = [{**part, "functionCall": {"name": call["name"], "willContinue": True}}]
        parts += [{"functionCall": {"partialArgs": [it], "willContinue": True}} for it in leaves(call["args"], "$")]
        return [APIS["gemini"].response(None, [it], last=False) for it in (*parts, {"functionCall": {}})]

    chunks[:] = [each for chunk in chunks for each in split(chunk)]


HABITS = {
    "openai": [(one_index, no_index), (no_ids, changing_ids), (repeated_headers,), (repeated_end,)],
    "responses": [(one_index, no_index, changing_ids), (no_done_items, empty_last_event), (repeated_end,)],
    "anthropic": [(one_index,), (repeated_end,)],
    "gemini": [(by_paths,), (repeated_end,)],
    "ollama": [(repeated_end,)],
    "bedrock": [(one_index,), (repeated_end,)],
}


def random_stream(api, random):
    count = random.randint(1, 4)
    given = [{} if random.random() < 0.15 else generate.arguments(random) | {"serial": n} for n in range(count)]
    say = Say(
        random.choice(["", "One moment."]), [(random.choice(NAMES), it) for it in given], random.choice(["", "Hm."])
    )
    chunks = json.loads(json.dumps(APIS[api].chunks(say)))
    habits = [random.choice(choices) for choices in HABITS[api] if random.random() < 0.5]
    plain = copy.deepcopy(chunks)
    for habit in habits:
        habit(chunks, random)
    return say.calls, chunks, plain if repeated_headers in habits else chunks, habits


def count_begun(chunks):
    news = (it for it in chunks if it.get("type") not in ("response.output_item.done", "response.completed"))
    return sum(each.get("name") in NAMES for chunk in news for each in dicts_in(chunk))


def count_whole(meant, chunks):
    fields = [each for chunk in chunks for each in dicts_in(chunk)]
    if "candidates" in chunks[0] or "done" in chunks[0]:
        calls = [it.get("functionCall", it.get("function")) for it in fields]
        return sum(call is not None and not call.get("willContinue") for call in calls)
    fragments = (
        it.get("partial_json")
        or it.get("toolUse", {}).get("input")
        or it.get("function", {}).get("arguments")
        or ("call_arg" in it.get("type", "") and it["delta"])
        for it in fields
    )
    size = len("".join(filter(None, fragments)))
    return sum(end <= size for end in itertools.accumulate(len(as_text(args)) for _, args in meant))


def assert_echo_agrees(api, turn):
    messages = json.loads(json.dumps(answered(turn)))
    assert len(APIS[api].check([APIS[api].user("Go."), *messages])) == len(turn.attempts)
    echo = messages[: len(messages) - len(turn.replies({call.id: "" for call in turn.calls}))]
    if turn.attempts:
        assert exact(calls_of(BOX.parse(echo if api == "responses" else echo[0]))) == exact(calls_of(turn))


@pytest.mark.parametrize("api", HABITS)
def test_a_whole_stream_gives_its_calls(api):
    random = Random(api)
    for _ in range(150 * generate.SCALE):
        meant, chunks, _, habits = random_stream(api, random)
        turn, _ = streamed(BOX, chunks)
        # With no id and no index of its own, a call that holds only {} could be the placeholder of the next.
        if no_ids not in habits or {one_index, no_index}.isdisjoint(habits) or all(args for _, args in meant):
            assert (exact(calls_of(turn)), turn.invalid_calls) == (exact(meant), ()), habits
        assert all(call in meant for call in calls_of(turn))
        assert_echo_agrees(api, turn)


@pytest.mark.parametrize("fails", [False, True], ids=["cut", "error"])
@pytest.mark.parametrize("api", HABITS)
def test_only_whole_calls_run_and_none_vanishes(api, fails):
    random = Random(f"{api} {fails}")
    for _ in range(100 * generate.SCALE):
        meant, chunks, plain, habits = random_stream(api, random)
        end = random.randint(1, len(chunks))
        error = [ERRORS.get(api, {"error": {"message": "Overloaded"}})] * fails
        turn, _ = streamed(BOX, chunks[:end] + error)
        whole = iter(map(exact, meant[: count_whole(meant, chunks[:end])]))
        assert all(exact(call) in whole for call in calls_of(turn)), habits
        if no_ids not in habits or {one_index, no_index}.isdisjoint(habits) or all(args for _, args in meant):
            assert len(turn.attempts) == count_begun(plain[:end]), habits
        assert (turn.error or "").endswith("Overloaded") == fails
        assert_echo_agrees(api, turn)
