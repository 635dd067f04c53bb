"""Checking, mending, converting and trimming a history."""

import json

from langchain_core.messages import convert_to_messages, convert_to_openai_messages, trim_messages

import toolcall_raw as tr

from .inputs import BOX, episodes, history, tagged
from .measuring import row


def stored_floor(messages):
    stored = json.dumps(messages)
    return {"~json.loads of the history": lambda: json.loads(stored)}


@row("format_history", 20, 2000, "msgs", work=lambda it: tr.format_history(it, BOX))
@row("for_model: native calls", 20, 2000, "msgs", work=tr.for_model)
@row("fix_history: sound", 20, 2000, "msgs", work=lambda it: tr.fix_history(it, BOX))
@row("check_history: sound", 20, 2000, "msgs", work=lambda it: tr.check_history(it, BOX))
def on_history(size, rng, work):
    messages = history(rng, size)
    assert size > 200 or not tr.check_history(messages, BOX)
    return lambda: work(messages), stored_floor(messages)


@row("fix_history: one reply missing", 20, 2000, "msgs")
def mending(size, rng):
    messages = history(rng, size)
    del messages[6]
    assert size > 200 or tr.fix_history(messages, BOX).changes
    return lambda: tr.fix_history(messages, BOX), stored_floor(messages)


@row("for_model: calls left in text", 20, 2000, "msgs")
def as_text(size, rng):
    messages = []
    for question, arguments, result, answer in episodes(rng, size // 4):
        turn = BOX.parse({"role": "assistant", "content": tagged("lookup", arguments)})
        messages += [{"role": "user", "content": question}, *turn.messages({turn.calls[0].id: result})]
        messages += [{"role": "assistant", "content": answer}]
    assert "tool_calls" not in tr.for_model(messages[:4])[1]
    return lambda: tr.for_model(messages), stored_floor(messages)


@row("convert_history: Anthropic to OpenAI", 20, 2000, "msgs")
def converting(size, rng):
    messages = history(rng, size, "anthropic")
    assert len(tr.convert_history(messages[:20], "openai").messages) == len(convert_to_openai_messages(messages[:20]))
    sides = {"LangChain convert_to_openai_messages": lambda: convert_to_openai_messages(messages)}
    return lambda: tr.convert_history(messages, "openai"), sides | stored_floor(messages)


@row("trim_history: to half", 20, 2000, "msgs")
def trimming(size, rng):
    messages = history(rng, size)
    objects, options = (
        convert_to_messages(messages),
        {"max_tokens": size // 2, "token_counter": len, "start_on": "human"},
    )
    assert len(tr.trim_history(messages[:20], 8, count=lambda message: 1)) == 8
    return lambda: tr.trim_history(messages, size // 2, count=lambda message: 1), {
        "LangChain trim_messages, from dicts": lambda: trim_messages(messages, **options),
        "~the same, from its own objects": lambda: trim_messages(objects, **options),
    }
