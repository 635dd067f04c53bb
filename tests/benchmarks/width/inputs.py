"""Seeded inputs: tools, arguments, messages, chunks and histories."""

import asyncio
import atexit
import itertools
import json
from typing import Literal

import jsonschema
import pydantic

import toolcall_raw as tr

from .measuring import optional

RUST = optional("jsonschema_rs")
LOOP = asyncio.new_event_loop()
atexit.register(LOOP.close)

WORDS = [
    "the",
    "a",
    "of",
    "to",
    "in",
    "and",
    "for",
    "with",
    "on",
    "crate",
    "parcel",
    "city",
    "price",
    "late",
    "river",
    "green",
    "seven",
    "table",
    "window",
    "market",
    "north",
]
SERIAL = itertools.count()


def words(rng, count):
    return " ".join(rng.choices(WORDS, k=count))


def prose(rng, size):
    sentences = (
        words(rng, rng.randint(6, 14)).capitalize() + rng.choice([". ", ". ", ".\n\n"]) for _ in range(size // 30 + 1)
    )
    return "".join(sentences)[:size].strip()


def source(rng, size):
    """Like a source file: quotes, brackets, backslashes and newlines."""
    forms = [
        "def {0}({1}):",
        '    {0} = "{1}: %d\\n" % len({0})',
        "    if {0}['{1}'] < 3:",
        "        return [{0}, {1}]",
    ]
    return "\n".join(forms[n % 4].format(*rng.choices(WORDS, k=2)) for n in range(size // 15 + 1))[:size].strip()


class Item(pydantic.BaseModel):
    name: str
    count: int = pydantic.Field(ge=0)
    price: float
    kind: Literal["food", "tool", "book"]
    tags: list[str]
    paid: bool = False


class Order(pydantic.BaseModel):
    """Place an order."""

    customer: str
    items: list[Item]


class Write(pydantic.BaseModel):
    """Write a file."""

    path: str
    content: str


def order(rng, count):
    items = [
        {
            "name": words(rng, 2),
            "count": rng.randint(1, 99),
            "price": rng.randint(1, 99) + rng.choice([0.25, 0.5, 0.75]),
            "kind": rng.choice(["food", "tool", "book"]),
            "tags": rng.sample(WORDS, 2),
            "paid": rng.random() < 0.5,
        }
        for _ in range(count)
    ]
    return {"customer": words(rng, 2), "items": items}


def with_round_price(rng, count):
    """One price is written as 20.0, as models and `json.dumps` write a round float."""
    value = order(rng, count)
    value["items"][-1]["price"] = 20.0
    return value


def file_of(rng, size):
    return {"path": rng.choice(WORDS) + ".py", "content": source(rng, size)}


def define(name, schema, description="Does one thing."):
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


def lookup(query: str, limit: int = 5) -> str:
    return "Found " + query


class Lookup(pydantic.BaseModel):
    query: str
    limit: int = 5


MODELS = {"order": Order, "write": Write, "lookup": Lookup}
TOOLS = [define(name, model.model_json_schema()) for name, model in MODELS.items()]
SCHEMAS = {it["function"]["name"]: it["function"]["parameters"] for it in TOOLS}
VALIDATORS = {name: jsonschema.Draft202012Validator(schema) for name, schema in SCHEMAS.items()}
BOX = tr.Toolbox([*TOOLS[:2], tr.Tool.from_dict(TOOLS[2], lookup)])


def new_tools(rng, count):
    """Tools whose schemas this process has not seen."""
    tools = []
    for number in range(count):
        properties = {
            "query": {"type": "string", "description": words(rng, 8)},
            "limit": {"type": "integer", "minimum": 1, "maximum": 50, "description": words(rng, 6)},
            "sort": {"type": "string", "enum": rng.sample(WORDS, 3)},
            "tags": {"type": "array", "items": {"type": "string"}},
            f"option_{next(SERIAL)}": {"type": "boolean"},
        }
        schema = {"type": "object", "properties": properties, "required": ["query"]}
        tools.append(define(f"tool_{number}" if number else "lookup", schema, words(rng, 12)))
    return tools


def native(name, arguments, number=0):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": f"call_{number:06d}", "type": "function", "function": {"name": name, "arguments": text}}


def assistant(*calls):
    return {"role": "assistant", "content": None, "tool_calls": list(calls)}


def response(message):
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if message.get("tool_calls") else "stop"}
    return {"id": "r", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}


def tagged(name, arguments, tag="tool_call"):
    return f"<{tag}>\n{json.dumps({'name': name, 'arguments': arguments})}\n</{tag}>"


def pieces(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def chunk(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "r", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}


def call_chunks(name, arguments, size=4):
    first = chunk({"role": "assistant", "tool_calls": [{"index": 0, **native(name, "")}]})
    rest = [
        chunk({"tool_calls": [{"index": 0, "function": {"arguments": it}}]})
        for it in pieces(json.dumps(arguments), size)
    ]
    return [first, *rest, chunk({}, "tool_calls")]


def episodes(rng, count):
    return [
        (
            prose(rng, 80),
            {"query": f"{words(rng, 3)} {n}", "limit": rng.randint(1, 9)},
            prose(rng, 300),
            prose(rng, 160),
        )
        for n in range(count)
    ]


def history(rng, count, api="openai"):
    messages = []
    for n, (question, arguments, result, answer) in enumerate(episodes(rng, max(1, count // 4))):
        if api == "openai":
            call = assistant(native("lookup", arguments, n))
            reply = {"role": "tool", "tool_call_id": f"call_{n:06d}", "content": result}
        elif api == "anthropic":
            use = {"type": "tool_use", "id": f"toolu_{n}", "name": "lookup", "input": arguments}
            call = {"role": "assistant", "content": [use]}
            reply = {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": f"toolu_{n}", "content": result}],
            }
        else:
            call = {"from": "function_call", "value": json.dumps({"name": "lookup", "arguments": arguments})}
            reply = {"from": "observation", "value": result}
            messages += [{"from": "human", "value": question}, call, reply, {"from": "gpt", "value": answer}]
            continue
        messages += [{"role": "user", "content": question}, call, reply, {"role": "assistant", "content": answer}]
    return messages
