"""Running tools, the loop and the gateway."""

import json

from langchain_core.messages import convert_to_messages
from langchain_core.tools import StructuredTool
from langchain_openai.chat_models.base import _convert_dict_to_message, _convert_message_to_dict

import toolcall_raw as tr

from .inputs import (
    BOX,
    LOOP,
    TOOLS,
    VALIDATORS,
    Lookup,
    assistant,
    episodes,
    history,
    lookup,
    native,
    prose,
    response,
    tagged,
)
from .measuring import drain, optional, row


@row("aexecute: sync tools", 1, 100, "calls", is_async=True)
@row("execute", 1, 100, "calls", is_async=False)
def executing(size, rng, is_async):
    turn = BOX.parse(assistant(*(native("lookup", it[1], n) for n, it in enumerate(episodes(rng, size)))))
    theirs = StructuredTool(name="lookup", description="Look up.", func=lookup, args_schema=Lookup)
    calls = [{"type": "tool_call", "id": it.id, "name": it.name, "args": it.args} for it in turn.calls]

    async def awaited():
        return [await theirs.ainvoke(it) for it in calls]

    assert all(it.status == "success" for it in BOX.execute(turn).values())
    if is_async:
        return lambda: LOOP.run_until_complete(BOX.aexecute(turn)), {
            "LangChain tool.ainvoke": lambda: LOOP.run_until_complete(awaited())
        }
    return lambda: BOX.execute(turn), {"LangChain tool.invoke": lambda: [theirs.invoke(it) for it in calls]}


@row("arun: native calls", 10, 50, "rounds", form="native", driver="arun")
@row("iter_run: native calls", 10, 50, "rounds", form="native", driver="iter_run")
@row("run: calls that a server left in text", 10, 100, "rounds", form="left", driver="run")
@row('run: api="text"', 10, 200, "rounds", form="text", driver="run")
@row("run: native calls", 10, 200, "rounds", form="native", driver="run")
def looping(size, rng, form, driver):
    made, question = episodes(rng, size - 1), [{"role": "user", "content": prose(rng, 80)}]
    natives = [assistant(native("lookup", it[1], n)) for n, it in enumerate(made)]
    texts = [
        {"role": "assistant", "content": tagged("lookup", it[1], "tool" if form == "text" else "tool_call")}
        for it in made
    ]
    answer = {"role": "assistant", "content": "It is done."}
    options = {"max_rounds": size, "api": "text" if form == "text" else None}
    theirs = StructuredTool(name="lookup", description="Look up.", func=lookup, args_schema=Lookup)

    def ours():
        script = iter([*(natives if form == "native" else texts), answer])
        outcome = getattr(tr, driver)(lambda messages: next(script), question, BOX, **options)
        if driver == "iter_run":
            drain(outcome)
            outcome = outcome.run
        elif driver == "arun":
            outcome = LOOP.run_until_complete(outcome)
        assert outcome.stop_reason == "answered" and len(outcome.turns) == size

    def langchain():
        """The least that a LangChain loop does, which writes the whole history as dicts for each request."""
        messages = convert_to_messages(question)
        for reply in [*natives, answer]:
            drain(map(_convert_message_to_dict, messages))
            messages.append(read := _convert_dict_to_message(reply))
            messages += map(theirs.invoke, read.tool_calls)

    def by_hand():
        messages = list(question)
        for reply in [*natives, answer]:
            messages = [*messages, reply]
            for call in reply.get("tool_calls", ()):
                VALIDATORS["lookup"].validate(arguments := json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": lookup(**arguments)})

    sides = {"a LangChain loop": langchain} if (form, driver) == ("native", "run") else {}
    return ours, sides | {"~a hand loop with jsonschema": by_hand}


@row("gateway Transport: a sound request", 20, 2000, "msgs")
def gateway(size, rng):
    httpx, gate = optional("httpx2"), optional("toolcall_raw.gateway")
    if not httpx or not gate:
        return None
    request = {"model": "m", "messages": [*history(rng, size), {"role": "user", "content": "More."}], "tools": TOOLS}
    reply = json.dumps(response(assistant(native("lookup", {"query": "more"}, 999_999)))).encode()
    mock = httpx.MockTransport(
        lambda _: httpx.Response(200, content=reply, headers={"content-type": "application/json"})
    )

    def through(transport):
        client = httpx.Client(transport=transport, trust_env=False)
        return lambda: client.post("http://127.0.0.1/v1/chat/completions", json=request).json()["choices"]

    return through(gate.Transport(mock)), {"~the same client with no gateway": through(mock)}
