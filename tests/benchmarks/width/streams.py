"""Reading a stream, and previews."""

import json

import jiter
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletionChunk

from .inputs import BOX, call_chunks, chunk, file_of, order, pieces, prose, tagged
from .measuring import drain, row


def streamed(items, method="feed"):
    stream = BOX.stream()
    drain(map(getattr(stream, method), items))
    return stream.close()


def by_sdk(objects):
    state = ChatCompletionStreamState()
    drain(map(state.handle_chunk, objects))
    return state.get_final_completion()


def joined(chunks):
    calls = (call for it in chunks for call in it["choices"][0]["delta"].get("tool_calls", ()))
    return json.loads("".join([call["function"]["arguments"] for call in calls]))


@row("stream: argument deltas, SDK objects", 100, 2000, "B", as_objects=True)
@row("stream: argument deltas, dicts", 100, 2000, "B", as_objects=False)
def deltas(size, rng, as_objects):
    chunks = call_chunks("write", arguments := file_of(rng, size))
    objects = [ChatCompletionChunk.model_validate(it) for it in chunks]
    ours = objects if as_objects else chunks
    assert streamed(ours).calls[0].args == arguments
    return lambda: streamed(ours), {"openai SDK accumulator": lambda: by_sdk(objects)}


@row("stream: content deltas, dicts", 200, 2000, "B")
def content_deltas(size, rng):
    text = prose(rng, size)
    chunks = [chunk({"role": "assistant"}), *(chunk({"content": it}) for it in pieces(text, 4)), chunk({}, "stop")]
    objects, lines = [ChatCompletionChunk.model_validate(it) for it in chunks], [json.dumps(it) for it in chunks]
    assert streamed(chunks).content == text
    return lambda: streamed(chunks), {
        "openai SDK accumulator": lambda: by_sdk(objects),
        "~json.loads of each chunk": lambda: drain(map(json.loads, lines)),
    }


@row("stream: feed_line, SSE lines", 100, 10_000, "B", method="feed_line")
@row("stream: SSE bytes", 100, 10_000, "B", method="feed")
def sse(size, rng, method):
    arguments = file_of(rng, size)
    events = [f"data: {json.dumps(it)}\n\n" for it in call_chunks("write", arguments)]
    ours = [it.encode() for it in events] if method == "feed" else "".join(events).splitlines()
    assert streamed(ours, method).calls[0].args == arguments
    return lambda: streamed(ours, method), {
        "~json.loads of each event + join": lambda: joined(json.loads(it[6:]) for it in events)
    }


@row("stream: text tokens, Hermes call", 100, 20_000, "B", is_call=True)
@row("stream: text tokens, prose", 200, 20_000, "B", is_call=False)
def text_tokens(size, rng, is_call):
    tokens = pieces(tagged("write", file_of(rng, size)) if is_call else prose(rng, size), 4)
    assert len(streamed(tokens).calls) == is_call

    def one_marker():
        held, passed = "", []
        for token in tokens:
            held += token
            at = held.rfind("<")
            cut = at if at >= 0 and "<tool_call>".startswith(held[at:]) else len(held)
            passed.append({"text": held[:cut]})
            held = held[cut:]

    return lambda: streamed(tokens), {"~a loop that holds back one marker": one_marker}


@row("stream: 1 MB argument, 32 B deltas", 10_000, 1_000_000, "B")
def megabyte(size, rng):
    chunks = call_chunks("write", arguments := file_of(rng, size), 32)
    assert size > 200_000 or streamed(chunks).calls[0].args == arguments
    return lambda: streamed(chunks).calls[0], {"~join + json.loads": lambda: joined(chunks)}


@row("partial() each chunk: records", 2, 20, "items", name_of="order", make=order, step=8)
@row("partial() each chunk: a file", 200, 20_000, "B", name_of="write", make=file_of, step=16)
def previews(size, rng, name_of, make, step):
    chunks = call_chunks(name_of, arguments := make(rng, size), step)[:-1]
    parts = [it.encode() for it in pieces(json.dumps(arguments), step)]

    def ours():
        stream = BOX.stream()
        for it in chunks:
            stream.feed(it)
            seen = stream.partial()
        assert seen == arguments

    def by_jiter():
        so_far = b""
        for part in parts:
            so_far += part
            seen = jiter.from_json(so_far, partial_mode="trailing-strings")
        assert seen == arguments

    return ours, {"jiter partial mode": by_jiter}
