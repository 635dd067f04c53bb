"""Reading one whole output."""

import json
import re

import pydantic
from langchain_core.messages import ToolMessage
from langchain_core.output_parsers.openai_tools import parse_tool_call
from langchain_openai.chat_models.base import _convert_dict_to_message, _convert_message_to_dict
from openai.types.chat import ChatCompletion

import toolcall_raw as tr

from .inputs import (
    BOX,
    MODELS,
    VALIDATORS,
    Lookup,
    Order,
    Write,
    assistant,
    define,
    episodes,
    file_of,
    history,
    native,
    order,
    prose,
    response,
    tagged,
    with_round_price,
    words,
)
from .measuring import drain, row


def by_langchain(call):
    parsed = parse_tool_call(call)
    return MODELS[parsed["name"]].model_validate(parsed["args"])


@row("parse: native call, flat", 20, 100_000, "B", name_of="write", make=file_of)
@row("parse: the same, one price is 20.0", 1, 300, "items", name_of="order", make=with_round_price)
@row("parse: native call, nested", 1, 300, "items", name_of="order", make=order)
def native_call(size, rng, name_of, make):
    arguments = make(rng, size)
    message = assistant(call := native(name_of, arguments))
    assert BOX.parse(message).calls[0].args == arguments
    return lambda: BOX.parse(message).calls, {
        "LangChain parse_tool_call + pydantic": lambda: by_langchain(call),
        "~pydantic model_validate_json": lambda: MODELS[name_of].model_validate_json(call["function"]["arguments"]),
    }


@row("parse: the schema has one pattern", 1, 300, "items")
def with_pattern(size, rng):
    class Coded(Order):
        customer: str = pydantic.Field(pattern="^[a-z ]+$")

    box, message = (
        tr.Toolbox([define("order", Coded.model_json_schema())]),
        assistant(call := native("order", order(rng, size))),
    )
    assert box.parse(message).calls
    return lambda: box.parse(message).calls, {
        "LangChain parse_tool_call + pydantic": lambda: Coded.model_validate(parse_tool_call(call)["args"])
    }


@row("parse: SDK response object", 1, 100, "calls")
def sdk_object(size, rng):
    calls = [native("lookup", it[1], n) for n, it in enumerate(episodes(rng, size))]
    whole = ChatCompletion.model_validate(response(assistant(*calls)))
    assert len(BOX.parse(whole).calls) == size

    def langchain():
        message = _convert_dict_to_message(whole.model_dump()["choices"][0]["message"])
        return [Lookup.model_validate(it["args"]) for it in message.tool_calls]

    return lambda: BOX.parse(whole).calls, {"LangChain AIMessage + pydantic": langchain}


@row("parse: Anthropic body, bytes", 1, 100, "calls")
def body(size, rng):
    uses = [
        {"type": "tool_use", "id": f"toolu_{n}", "name": "lookup", "input": it[1]}
        for n, it in enumerate(episodes(rng, size))
    ]
    data = json.dumps({"type": "message", "role": "assistant", "content": uses, "stop_reason": "tool_use"}).encode()
    assert len(BOX.parse(data).calls) == size
    return lambda: BOX.parse(data).calls, {
        "~json.loads + pydantic": lambda: [Lookup.model_validate(it["input"]) for it in json.loads(data)["content"]]
    }


@row("parse: values to coerce", 1, 300, "items")
def coerced(size, rng):
    arguments = order(rng, size)
    call = native("order", {**arguments, "items": [{**it, "count": str(it["count"])} for it in arguments["items"]]})
    message = assistant(call)
    assert BOX.parse(message).calls[0].args == arguments
    return lambda: BOX.parse(message).calls, {"LangChain parse_tool_call + pydantic": lambda: by_langchain(call)}


@row("parse: one wrong value, its error", 1, 300, "items")
def invalid(size, rng):
    arguments = order(rng, size)
    arguments["items"][-1]["kind"] = "toy"
    message = assistant(call := native("order", arguments))
    assert BOX.parse(message).invalid_calls[0].reason == "schema"

    def langchain():
        try:
            by_langchain(call)
        except pydantic.ValidationError as error:
            return str(error)

    return lambda: BOX.parse(message).invalid_calls[0].error, {"LangChain parse_tool_call + pydantic": langchain}


@row("parse + messages, round trip", 1, 100, "calls")
def round_trip(size, rng):
    made = episodes(rng, size)
    message = assistant(*(native("lookup", it[1], n) for n, it in enumerate(made)))
    results = {call["id"]: it[2] for call, it in zip(message["tool_calls"], made, strict=True)}
    assert len(BOX.parse(message).messages(results)) == size + 1

    def langchain():
        read = _convert_dict_to_message(message)
        drain(Lookup.model_validate(it["args"]) for it in read.tool_calls)
        replies = [ToolMessage(results[it["id"]], tool_call_id=it["id"]) for it in read.tool_calls]
        return [_convert_message_to_dict(it) for it in (read, *replies)]

    return lambda: BOX.parse(message).messages(results), {"LangChain, dicts in and out": langchain}


@row("parse(history=): text call", 20, 2000, "msgs")
def with_history(size, rng):
    messages, text = history(rng, size), tagged("lookup", {"query": words(rng, 3)})
    stored = json.dumps(messages)
    assert BOX.parse(text, history=messages).calls
    return lambda: BOX.parse(text, history=messages).calls, {"~json.loads of the history": lambda: json.loads(stored)}


@row("parse: Hermes text call", 20, 100_000, "B", tag="tool_call")
@row("parse: <tool> text call", 20, 100_000, "B", tag="tool")
def text_call(size, rng, tag):
    arguments = file_of(rng, size)
    text, pattern = "I will write it.\n" + tagged("write", arguments, tag), re.compile(f"<{tag}>(.*?)</{tag}>", re.S)
    assert BOX.parse(text).calls[0].args == arguments

    def by_regex(validate):
        for call in map(json.loads, pattern.findall(text)):
            validate(call["arguments"])

    return lambda: BOX.parse(text).calls, {
        "regex + json.loads + jsonschema": lambda: by_regex(VALIDATORS["write"].validate),
        "~regex + json.loads + pydantic": lambda: by_regex(Write.model_validate),
    }


@row("parse: Qwen XML call", 20, 100_000, "B")
def qwen(size, rng):
    arguments = file_of(rng, size)
    inner = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
    text = f"<tool_call>\n<function=write>\n{inner}</function>\n</tool_call>"
    function = re.compile(r"<function=([^>]+)>(.*?)</function>", re.S)
    parameter = re.compile(r"<parameter=([^>]+)>\n(.*?)\n</parameter>", re.S)
    assert BOX.parse(text).calls[0].args == arguments

    def by_regex():
        for name, rest in function.findall(text):
            VALIDATORS[name].validate(dict(parameter.findall(rest)))

    return lambda: BOX.parse(text).calls, {"regex + jsonschema": by_regex}


@row("parse: an answer with no call", 200, 100_000, "B")
def no_call(size, rng):
    message = {"role": "assistant", "content": prose(rng, size)}
    stored = json.dumps(message)
    assert not BOX.parse(message).attempts
    return lambda: BOX.parse(message).calls, {"~json.loads of the message": lambda: json.loads(stored)}
