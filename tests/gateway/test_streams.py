"""Seeded random traffic in each protocol: a sound stream arrives as it was sent, and a mended one is well formed."""

import json
import re
from random import Random

import httpx2
import pytest

from toolcall_raw import Toolbox
from toolcall_raw.gateway import Transport, connection

from ..support import generate
from ..support.apis import APIS, Say
from ..support.common import BOX, CASES, answered, calls_of, random_pieces, tagged
from ..support.gateway import PROTOCOLS, QUESTION, ask
from ..support.server import PATHS

ALL = (*PROTOCOLS, "ollama")
PROSE = [
    "Hello there. ", "\n\n", "See [1] and <b>this</b>. ", "In `<tool>` tags. ", "北京 😀 ", '{"label": "spam"} ',
    "a < b ", "\n```python\nprint(1)\n```\n",
    "<|im_end|>", "\n> Quoted.\n\n", "\n<tools>\n<tool>saw</tool>\n</tools>\n",
]  # fmt: skip


def random_calls(random):
    calls = [("get_weather", {"city": generate.text(random), "days": 2}), ("purge", {}), ("purge", {"prefix": "a"})]
    return random.sample(calls, random.randrange(4))


def framed(api, events, random):
    """With the layouts that servers use."""
    if api == "ollama":
        return "".join(json.dumps(it) + "\n" for it in events)
    end, space, separators = random.choice(["\n", "\r\n"]), random.choice(["", " "]), random.choice([None, (",", ":")])
    texts = [
        (f"event: {it['type']}{end}" if api != "openai" else "")
        + f"data:{space}{json.dumps(it, separators=separators)}{end * 2}"
        for it in events
    ]
    texts.insert(random.randrange(len(texts)), f": still working{end * 2}")
    return "".join(texts) + (f"data: [DONE]{end * 2}" if api == "openai" else "")


def with_novelties(api, events, random):
    novel = {"openai": {"id": "r", "choices": [], "verdict": 1}, "ollama": {"status": "loading"}}
    events = [it | {"novel": {"n": at}} if random.random() < 0.3 else it for at, it in enumerate(events)]
    for _ in range(3):
        kind = "response.novelty.added" if api == "responses" else "novelty"
        events.insert(random.randrange(len(events) + 1), novel.get(api) or {"type": kind, "score": 0.10})
    return events


def transport_for(*bodies):
    """Each is a status and a dict, or the pieces of a stream."""
    remaining = list(bodies)

    def upstream(request):
        if isinstance(body := remaining.pop(0), tuple):
            return httpx2.Response(body[0], json=body[1])
        return httpx2.Response(200, content=iter(filter(None, body)), headers={"content-type": "text/event-stream"})

    return Transport(httpx2.MockTransport(upstream))


def through(api, *bodies, stream=True, tools=None):
    body = {"model": "m", APIS[api].key: QUESTION, "tools": tools or BOX.schemas(api), "stream": stream}
    with httpx2.Client(transport=transport_for(*bodies)) as client:
        return client.post("http://127.0.0.1" + PATHS[api], json=body)


def events_in(content):
    lines = (it.removeprefix(b"data:").strip() for it in content.split(b"\n"))
    return [json.loads(it) for it in lines if it.startswith(b"{")]


def sound_streams(api, count):
    random = Random(api)
    for _ in range(count * generate.SCALE):
        text = random.choice(["", "<think>Hm.</think>"]) + "".join(random.choices(PROSE, k=random.randrange(5)))
        say = Say(text, random_calls(random), random.choice(["", "Let me think."]))
        events = with_novelties(api, APIS[api].chunks(say), random)
        yield events, random_pieces(framed(api, events, random).encode(), random)


@pytest.mark.parametrize("api", ALL)
def test_a_sound_stream_arrives_byte_for_byte(api, monkeypatch):
    monkeypatch.setattr(connection, "KEEP_ALIVE_SECONDS", 1000)
    for _, pieces in sound_streams(api, 150):
        assert through(api, pieces).content == b"".join(pieces)


@pytest.mark.parametrize("api", ALL)
def test_nothing_but_keep_alives_comes_between_its_events(api, monkeypatch):
    def is_keep_alive(event):
        [choice], message = event.get("choices") or [{}], event.get("message")
        is_empty = choice == {"index": 0, "delta": {}, "finish_reason": None}
        is_empty |= message == {"role": "assistant", "content": ""} and event["done"] is False
        return is_empty or event.get("type") in ("ping", "response.in_progress")

    monkeypatch.setattr(connection, "KEEP_ALIVE_SECONDS", 0)
    for events, pieces in sound_streams(api, 30):
        seen = events_in(through(api, pieces).content)
        assert [it for it in seen if not is_keep_alive(it)] == [it for it in events if not is_keep_alive(it)]
        assert len(seen) > len(events) or len(list(filter(None, pieces))) < 3


def test_text_leaves_as_it_comes_and_a_call_does_not():
    def pieces():
        for piece in APIS["openai"].body(Say("Looking now. " + tagged("purge"))).split(b"\n\n"):
            sent.append(piece)
            yield piece + b"\n\n"

    sent, body = [], {"messages": QUESTION, "tools": BOX.schemas(), "stream": True}
    client = httpx2.Client(transport=transport_for(pieces()))
    with client.stream("POST", "http://127.0.0.1" + PATHS["openai"], json=body) as response:
        assert [len(sent) for _ in response.iter_bytes()] == [2, 3, len(sent)]


def damaged(random, api):
    """A turn that can be mended, and its calls."""
    calls, text = random_calls(random) or [("purge", {})], random.choice(["", "Looking.", "<think>Hm.</think>On it."])
    if random.random() < 0.4:
        return Say(text + "\n".join(tagged(name, **args) for name, args in calls), thought="Hm."), text, calls
    native = [(name, args | {"days": "2"} if "days" in args else args) for name, args in calls]
    return Say(text, native, random.choice(["", "Hm."])), text, calls


def check_form(api, events):
    """What strict clients need of the indexes, the numbers and the last event."""
    if api == "anthropic":
        edges = [(it["type"][-5:], it["index"]) for it in events if it["type"].endswith(("block_start", "block_stop"))]
        assert edges == [(edge, index) for index in range(len(edges) // 2) for edge in ("start", "_stop")]
        assert [it["type"] for it in events if it["type"].startswith("message")] == [
            "message_start", "message_delta", "message_stop",
        ]  # fmt: skip
    if api == "responses":
        done = [it for it in events if it["type"] == "response.output_item.done"]
        assert [it["output_index"] for it in done] == list(range(len(done)))
        assert [it["item"] for it in done] == events[-1]["response"]["output"]
        assert [it["sequence_number"] for it in events] == list(range(len(events)))
    if api == "openai":
        assert len({it["id"] for it in events}) == 1
    if api == "ollama":
        assert [it["done"] for it in events] == [False] * (len(events) - 1) + [True]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ALL)
def test_a_mended_turn_is_what_the_real_sdk_reads(api, stream, monkeypatch):
    def body(say):
        if not stream:
            return 200, APIS[api].response(say)
        events = [
            it | {"sequence_number": at} if api == "responses" else it for at, it in enumerate(APIS[api].chunks(say))
        ]
        text = re.sub(
            r'("id": ?"(?:r|rs_|fc_|msg_)|"item_id": ?"[a-z]+_)', rf"\g<1>{say.serial}", framed(api, events, random)
        )
        return random_pieces(text.encode(), random)

    monkeypatch.setattr(connection, "KEEP_ALIVE_SECONDS", 1000)
    random = Random(api)
    for _ in range(40 * generate.SCALE):
        say, text, calls = damaged(random, api)
        first = random.choice([None, None, "native", "text", "refusal"])
        said = random.choice(["", "First."]) if first in ("native", "text") else ""
        bodies = {
            None: [],
            "native": [body(Say(said, [("purge", {}), ("nope", {})], "Hm.", serial=1))],
            "text": [body(Say(said + tagged("purge", nope=1), serial=1))],
            "refusal": [(500, {"error": {"message": "error parsing tool call: raw='{', err=EOF"}})],
        }[first]
        if first and random.random() < 0.3:
            say, said, calls = Say("Which one?"), "\n\n".join(filter(None, (said, "Which one?"))), []
        bodies.append(body(say))
        seen = ask(api, "http://127.0.0.1", stream, transport_for(*bodies))
        assert (seen.text, seen.calls, seen.end) == (said if first else text, calls, "tool_calls" if calls else "stop")
        assert seen.output_tokens == (14 if first in ("native", "text") else 7)
        if stream:
            check_form(api, events_in(through(api, *bodies).content))


@pytest.mark.parametrize("api", ALL)
def test_only_the_events_of_a_mended_call_are_written_anew(api):
    events = APIS[api].chunks(
        Say("Looking.", [("get_weather", {"city": "Oslo", "days": "2"}), ("purge", {"prefix": "a"})])
    )
    seen = events_in(through(api, [framed(api, events, Random(1)).encode()]).content)
    first, second = (
        min(at for at, it in enumerate(events) if name in json.dumps(it)) for name in ("get_weather", "purge")
    )
    kept = events[second : -1 if api == "responses" else None]
    assert (seen[:first], seen[second - len(events) :][: len(kept)]) == (events[:first], kept)


def test_a_mended_line_holds_nothing_that_a_client_takes_for_a_line_break():
    events = APIS["ollama"].chunks(Say(tagged("purge", prefix="a\u2028b\x85")))
    transport = transport_for([framed("ollama", events, Random(1)).encode()])
    assert ask("ollama", "http://127.0.0.1", True, transport).calls == [("purge", {"prefix": "a\u2028b\x85"})]


def test_pieces_that_a_plain_client_would_join_wrongly_are_written_anew():
    events = APIS["openai"].chunks(Say(calls=[("purge", "{")]))
    events[2:3] = [json.loads(json.dumps(events[2])) for _ in range(2)]
    for event, text in zip(events[2:4], ('{"prefix"', '{"prefix": "a"}'), strict=True):
        event["choices"][0]["delta"]["tool_calls"][0]["function"]["arguments"] = text
    transport = transport_for([framed("openai", events, Random(1)).encode()])
    assert ask("openai", "http://127.0.0.1", True, transport).calls == [("purge", {"prefix": "a"})]


@pytest.mark.parametrize("api", ALL)
def test_the_labelled_texts_give_the_librarys_calls_and_one_text_whole_or_streamed(api):
    cases = [it for it in CASES if it["kind"] == "text" and it["calls"] and not it["invalid"]]
    compared = 0
    for case in cases if generate.SCALE > 1 else cases[ALL.index(api) :: len(ALL)]:
        box, say = Toolbox(case["tools"]), Say(case["input"])
        if (turn := box.parse(say.text)).invalid_calls:
            continue
        whole = through(api, (200, APIS[api].response(say)), stream=False, tools=box.schemas(api))
        streamed = through(api, [APIS[api].body(say)], tools=box.schemas(api))
        first, second = (Toolbox(case["tools"], dialects=[]).parse(it.content) for it in (whole, streamed))
        assert (calls_of(first), calls_of(second), first.content) == (calls_of(turn), calls_of(turn), second.content)
        assert not box.parse(first.content).attempts and turn.content.split()[-1:] <= first.content.split()[-1:]
        compared += 1
    assert compared > 25


def mutated(value, random):
    """A copy in which one value, at any depth, is missing or is of another kind."""
    if not isinstance(value, (dict, list)) or not value or random.random() < 0.1:
        return random.choice([None, "", "x", 0, 1, True, [], {}, [None], [{}], {"type": []}, tagged("purge")])
    value, key = value.copy(), random.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if random.random() < 0.2:
        del value[key]
    else:
        value[key] = mutated(value[key], random)
    return value


@pytest.mark.parametrize("api", ALL)
def test_no_request_or_answer_makes_it_raise(api):
    def body():
        say = random.choice([damaged(random, api)[0], Say("Hm.", [("purge", {}), ("nope", {})], "Hm.")])
        if random.random() < 0.3:
            return 200, mutated(APIS[api].response(say), random)
        events = [mutated(it, random) if random.random() < 0.15 else it for it in APIS[api].chunks(say)]
        return [(f"{json.dumps(it)}\n" if api == "ollama" else f"data: {json.dumps(it)}\n\n").encode() for it in events]

    random, history = Random(api), QUESTION + answered(BOX.parse(APIS[api].response(Say(tagged("purge")))))
    for _ in range(80 * generate.SCALE):
        choice = BOX.tool_choice(random.choice(["auto", "auto", "purge"]), "openai" if api == "ollama" else api)
        request = {APIS[api].key: history, "tools": BOX.schemas(api), "stream": True, "tool_choice": choice}
        bodies = [(400, {"error": "m does not support tools"})] * (random.random() < 0.2) + [body() for _ in range(6)]
        with httpx2.Client(transport=transport_for(*bodies)) as client:
            response = client.post("http://127.0.0.1" + PATHS[api], json=mutated(request, random))
        assert response.status_code in (200, 400, 422)
