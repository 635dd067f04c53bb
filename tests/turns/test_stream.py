import itertools
import json
from random import Random

import pytest

from toolcall_raw import CallStarted, ReasoningDelta, TextDelta, Toolbox, UsageError

from ..support import generate
from ..support.apis import APIS, Say, sse
from ..support.common import (
    BOX,
    FIXTURES,
    answered,
    calls_of,
    essence,
    native,
    piece,
    pieces,
    random_pieces,
    reasons_of,
    streamed,
    tagged,
)
from ..support.dialects import WRITERS
from ..support.previews import leads_to, previews_of

CALLS = [("write_file", {"path": "北京😀.txt", "content": "a\u2028b\nc"}), ("purge", {})]
SAY = Say("好的, one moment.", CALLS, thought="Hmm.")


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def fragments(*texts, name="purge", end="tool_calls"):
    start = chunk(tool_calls=[{"index": 0, **native(name, "")}])
    return [start, *(chunk(tool_calls=[{"index": 0, "function": {"arguments": text}}]) for text in texts), chunk(end)]


@pytest.mark.parametrize("api", APIS)
def test_bytes_may_be_split_anywhere(api):
    body, whole = APIS[api].body(SAY), BOX.parse(APIS[api].response(SAY))
    lines = BOX.stream()
    for line in filter(None, body.splitlines()):
        lines.feed_line(line.decode(errors="replace"))
    turns = [streamed(BOX, pieces(body, size))[0] for size in (1, 2, 50)]
    for turn in (
        *turns,
        *[lines.close()] * (api != "bedrock"),
        BOX.parse(body),
        streamed(BOX, APIS[api].chunks(SAY))[0],
    ):
        assert (essence(turn), turn.usage, turn.finish_reason) == (essence(whole), whole.usage, whole.finish_reason)
        assert answered(turn) == answered(whole)


@pytest.mark.parametrize("api", APIS)
def test_events(api):
    _, events = streamed(BOX, APIS[api].chunks(SAY))
    assert "".join(event.text for event in events if isinstance(event, TextDelta)) == SAY.text
    assert "".join(event.text for event in events if isinstance(event, ReasoningDelta)) == "Hmm."
    assert [(it.index, it.name) for it in events if isinstance(it, CallStarted)] == [(0, "write_file"), (1, "purge")]


@pytest.mark.parametrize("api", APIS)
def test_a_body_cut_anywhere_gives_no_wrong_call(api):
    calls = [("purge", {"prefix": "tmp/"}), ("get_weather", {"city": "Oslo", "days": 12})]
    body = APIS[api].body(Say(calls=calls))
    for end in range(0, len(body), 9):
        turn, events = streamed(BOX, [body[:end]])
        assert calls_of(turn) == calls[: len(turn.calls)]
        assert len(turn.attempts) == sum(isinstance(event, CallStarted) for event in events)


def test_text_goes_out_as_it_arrives():
    stream = BOX.stream()
    assert stream.feed("Hello") == [TextDelta("Hello")]
    assert stream.feed(" there. <to") == [TextDelta(" there.")]
    assert stream.feed('ol>{"name": "purge", "argu') == [CallStarted(0, "purge")]
    assert stream.feed('ments": {}}</tool>\n1 <') == [TextDelta(" \n1")]
    assert stream.flush() == [TextDelta(" <")]
    assert calls_of(stream.close()) == [("purge", {})]
    with pytest.raises(UsageError, match="has ended"):
        stream.feed("more")


def test_a_json_answer_goes_out_as_it_arrives():
    assert BOX.stream().feed('{"answer": "It is') == [TextDelta('{"answer": "It is')]


@pytest.mark.parametrize("dialect", WRITERS)
def test_partial_previews_the_open_call_in_text(dialect):
    text = WRITERS[dialect]([("write_file", {"path": "a.txt", "content": "Dear Sir"})])
    stream = BOX.stream()
    assert stream.partial() is None
    stream.feed(text[: text.index(" Sir")])
    assert stream.partial() == {"path": "a.txt", "content": "Dear"}


@pytest.mark.parametrize("api", ["openai", "responses", "anthropic"])
def test_partial_previews_native_arguments(api):
    content, stream, seen = 'say "hi"\\ 😀\n', BOX.stream(), []
    for each in APIS[api].chunks(Say(calls=[("write_file", json.dumps({"path": "a", "content": content}))])):
        stream.feed(each)
        seen.append((stream.partial() or {}).get("content", ""))
    assert all(content.startswith(text) for text in seen)
    assert (len(set(seen)) > 4, seen[-1]) == (True, content)


def test_fragments_are_joined_plainly_before_any_other_reading():
    nested = ['{"prefix":', '{"prefix":"a"}']
    assert reasons_of(streamed(BOX, fragments(*nested, "}"))[0]) == ["schema"]
    assert reasons_of(streamed(BOX, fragments(*nested, end="length"))[0]) == ["truncated"]
    assert reasons_of(streamed(BOX, fragments(*nested, end=None))[0]) == ["truncated"]
    assert calls_of(streamed(BOX, fragments("{}", '{"pre', '{"prefix":"a"}'))[0]) == [("purge", {"prefix": "a"})]


def test_blank_arguments_need_a_finish_reason():
    assert reasons_of(streamed(BOX, fragments(end=None))[0]) == ["truncated"]
    assert calls_of(streamed(BOX, fragments(end=None), "tool_calls")[0]) == [("purge", {})]
    assert reasons_of(streamed(BOX, [*fragments(end="length"), chunk("stop")])[0]) == ["truncated"]


def test_an_emoji_split_between_two_chunks():
    turn, _ = streamed(
        BOX, [chunk(content="\ud83d"), chunk(content="\ude00"), *fragments('{"prefix": "\ud83d', '\ude00"}')]
    )
    assert (turn.content, calls_of(turn)) == ("😀", [("purge", {"prefix": "😀"})])


def test_unknown_fields_reach_the_echo():
    signature = {"extra_content": {"google": {"thought_signature": "abc"}}}
    details = [{"type": "reasoning.text", "index": 0, "text": text} for text in ("Let me ", "see.")]
    chunks = [
        *(chunk(reasoning_details=[it]) for it in details),
        *fragments("{}"),
        chunk(tool_calls=[{"index": 0, **signature}]),
    ]
    echo = answered(streamed(BOX, chunks)[0])[0]
    assert echo["tool_calls"] == [native("purge", "{}") | signature]
    assert echo["reasoning_details"] == [{"type": "reasoning.text", "index": 0, "text": "Let me see."}]


def test_an_error_in_mid_stream_is_kept_with_what_came_before():
    body = sse([*fragments('{"prefix": "a', end=None), {"error": {"message": "Provider went away"}}])
    turn = BOX.parse(b": OPENROUTER PROCESSING\n\n" + body)
    assert (turn.error, reasons_of(turn)) == ("Provider went away", ["truncated"])


def test_a_lost_or_garbled_fragment_refuses_the_call():
    body = sse(fragments('{"prefix": "tmp/', "build/", '"}'))
    assert calls_of(BOX.parse(body)) == [("purge", {"prefix": "tmp/build/"})]
    assert reasons_of(BOX.parse(body.replace(b'build/"', b"build/"))) == ["truncated"]
    assert reasons_of(BOX.parse(body.replace(b"build", b"b\xfcild"))) == ["malformed"]


def test_events_of_several_lines_and_other_choices():
    other = {"choices": [{"index": 1, "delta": {"content": tagged("purge")}}]}
    body = b'data: {"choices":\rdata: [{"delta": {"content": "Hi"}}]}\r\r' + sse([other])
    assert (BOX.parse(body).content, BOX.parse(body).attempts) == ("Hi", ())


@pytest.mark.parametrize("api", APIS)
def test_a_server_that_does_not_stream_after_all(api):
    body = json.dumps(APIS[api].response(SAY), indent=2).encode()
    assert calls_of(streamed(BOX, pieces(body, 40))[0]) == CALLS


def test_recorded_streams():
    recorded = FIXTURES / "transcripts/recorded"
    turn = BOX.parse((recorded / "ollama-native-two-calls.sse").read_bytes())
    assert calls_of(turn) == [("get_weather", {"city": "Rome"}), ("get_weather", {"city": "Tokyo"})]


def only_grow(seen, args):
    return all(itertools.starmap(leads_to, itertools.pairwise([*filter(None, seen), args])))


@pytest.mark.parametrize("dialect", ["tool", "gpt_oss", "pythonic", "gemma", "mistral"])
def test_the_previews_of_a_call_in_text_only_grow(dialect):
    random, shown = Random(dialect), 0
    for _ in range(100 * generate.SCALE):
        text = WRITERS[dialect]([("f", generate.arguments(random))])
        stream = Toolbox([{"name": "f"}]).stream()
        seen = previews_of(stream, pieces(text, random.randint(1, 9)))
        assert all(only_grow(seen, it.args) for it in stream.close().calls), text
        shown += any(seen)
    assert shown > 70 * generate.SCALE


@pytest.mark.parametrize("how", ["fragments", "placeholder", "copies"])
def test_the_previews_of_a_native_call_only_grow_and_never_reach_the_call(how):
    random = Random(how)
    for _ in range(100 * generate.SCALE):
        args = generate.arguments(random)
        fragments = list(filter(None, random_pieces(json.dumps(args), random)))
        sent = {"fragments": fragments, "placeholder": ["{}", *fragments], "copies": itertools.accumulate(fragments)}
        stream = Toolbox([{"name": "f"}]).stream()
        seen = previews_of(stream, [piece(0, "c1", name="f"), *(piece(arguments=it) for it in sent[how])])
        assert only_grow(seen, args) and (seen[-1] == args or len(fragments) == 2), fragments
        seen[-1].clear()
        assert stream.close("tool_calls").calls[0].args == args


def test_values_that_come_by_their_paths_grow_and_share_what_is_finished():
    def chunk(path, **value):
        call = {"name": "f", "partialArgs": [{"jsonPath": path, **value}], "willContinue": True}
        return {"candidates": [{"content": {"role": "model", "parts": [{"functionCall": call}]}}]}

    chunks = [chunk("$.a[0].n", numberValue=1), chunk("$.a[1]", stringValue="x", willContinue=True)]
    seen = previews_of(BOX.stream(), [*chunks, chunk("$.a[1]", stringValue="y"), chunk("no path", stringValue="z")])
    assert seen == [{"a": [{"n": 1}]}, {"a": [{"n": 1}, "x"]}, *[{"a": [{"n": 1}, "xy"]}] * 2]
    assert seen[0]["a"][0] is seen[-1]["a"][0]


def test_a_raw_value_that_is_no_string_shows_only_when_it_is_whole():
    seen = previews_of(BOX.stream(), WRITERS["dsml"]([("get_weather", {"days": 125, "city": "Oslo"})]))
    assert {it["days"] for it in seen if it} == {125}


def test_a_fragment_that_repeats_the_first_is_not_shown_until_it_is_known_to_be_no_copy():
    fragments = ['{"a": ', '{"a": "x', 'y"}}']
    seen = previews_of(BOX.stream(), [piece(0, "c1", name="f"), *(piece(arguments=it) for it in fragments)])
    assert seen == [{}, {}, {}, {"a": {"a": "xy"}}]
