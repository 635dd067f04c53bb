"""Builders for the tests that hold the library to recorded traffic and the SDKs' types, on invented input.

Each of those tests names its evidence. PAI is a cassette of github.com/pydantic/pydantic-ai (4fda3898), and AISDK a
fixture of github.com/vercel/ai (ed857f50).
"""

import json

from toolcall_raw import RunError, Toolbox, check_history, run

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


FOLDER = {"type": "object", "properties": {"folder": {"type": "string"}}}


BOX = Toolbox(
    [
        {"name": "weather", "description": "The weather.", "parameters": CITY},
        {"name": "purge", "description": "Delete one folder, or all of them.", "parameters": FOLDER},
    ]
)


OSLO = {"city": "Oslo"}


ASK = {"role": "user", "content": "Weather in Oslo?"}


def streamed(*chunks):
    stream = BOX.stream()
    for chunk in chunks:
        stream.feed(chunk)
    return stream.close()


def answer(turn):
    return turn.messages({call.id: "fog" for call in turn.calls})


def errors(messages):
    return [finding.code for finding in check_history(messages, BOX) if finding.severity == "error"]


def outcome(response):
    """How a run ends whose model always gives this response."""
    try:
        return run(lambda messages: response, [ASK], BOX, max_rounds=2).stop_reason
    except RunError:
        return "error"


def chat(message, finish_reason="stop", **rest):
    return {
        "choices": [{"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish_reason}],
        **rest,
    }


def responses(*output, status="completed", **rest):
    return {"object": "response", "status": status, "output": list(output), **rest}


def function_call(**rest):
    return {
        "type": "function_call",
        "id": "fc_1",
        "call_id": "c1",
        "name": "weather",
        "arguments": json.dumps(OSLO),
        **rest,
    }


def claude(*content, stop_reason="tool_use", **rest):
    return {"type": "message", "role": "assistant", "content": list(content), "stop_reason": stop_reason, **rest}


def claude_stream(*events, stop_reason):
    start = {"type": "message_start", "message": claude(stop_reason=None)}
    return streamed(
        start, *events, {"type": "message_delta", "delta": {"stop_reason": stop_reason}}, {"type": "message_stop"}
    )


def block(index, start, *deltas, **stop):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index, **stop},
    ]


def tool_use(call_id="t1", **rest):
    return {"type": "tool_use", "id": call_id, "name": "weather", "input": OSLO, **rest}


def tool_result(call_id="t1", **rest):
    return {"type": "tool_result", "tool_use_id": call_id, "content": "fog", **rest}


def gemini(*parts, **candidate):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **candidate}]}
