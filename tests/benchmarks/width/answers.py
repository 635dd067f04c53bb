"""JSON answers, whole and as they stream."""

import contextlib
import functools
import json
import re

import jiter
import json_repair

import toolcall_raw as tr

from .inputs import RUST, SCHEMAS, VALIDATORS, Order, file_of, order, pieces, with_round_price
from .measuring import optional, row

_NATIVE = {"repairjson": "loads", "fast_json_repair": "loads", "safe_json_repair": "parse_json_safe"}
NATIVE_REPAIRERS = {
    name.replace("_", "-"): getattr(module, function)
    for name, function in _NATIVE.items()
    if (module := optional(name))
}


def fastest_repairers(text, value):
    """json_repair, and each native repairer that gets this text right. Only the fastest of those is printed."""
    sides = {"json_repair.loads": lambda: json_repair.loads(text)}
    for name, repair in NATIVE_REPAIRERS.items():
        with contextlib.suppress(Exception):
            if repair(text) == value:
                sides[f"native: {name}"] = functools.partial(repair, text)
    return sides


@row("loads: valid", 1, 1000, "items")
def valid(size, rng):
    text = json.dumps(value := order(rng, size))
    assert tr.loads(text) == value
    return lambda: tr.loads(text), {
        "json_repair.loads": lambda: json_repair.loads(text),
        "~json.loads": lambda: json.loads(text),
    }


@row(
    "loads: a file with raw newlines",
    100,
    20_000,
    "B",
    make=file_of,
    spoil=lambda it: json.dumps(it).replace("\\\\", "\0").replace("\\n", "\n").replace("\0", "\\\\"),
)
@row("loads: Python literal", 1, 300, "items", make=order, spoil=repr)
@row("loads: one trailing comma", 1, 300, "items", make=order, spoil=lambda it: json.dumps(it)[:-1] + ",}")
@row(
    "loads: fenced, among prose",
    1,
    300,
    "items",
    make=order,
    spoil=lambda it: f"Here it is:\n```json\n{json.dumps(it, indent=2)}\n```\nAnything else?",
)
@row("loads: fenced", 1, 300, "items", make=order, spoil=lambda it: f"```json\n{json.dumps(it, indent=2)}\n```")
def broken(size, rng, make, spoil):  # fmt: skip
    text = spoil(value := make(rng, size))
    assert tr.loads(text) == value
    return lambda: tr.loads(text), fastest_repairers(text, value)


@row("repair_json: bare keys", 1, 300, "items")
def with_log(size, rng):
    text = re.sub(r'"(\w+)":', r"\1:", json.dumps(value := order(rng, size)))
    assert tr.repair_json(text).value == value
    return lambda: tr.repair_json(text), fastest_repairers(text, value)


@row("loads(text, Model), one price is 20.0", 1, 300, "items", make=with_round_price)
@row("loads(text, Model)", 1, 300, "items", make=order)
def typed(size, rng, make):
    text = json.dumps(make(rng, size))
    if not optional("docstring_parser"):  # A type needs the whole `functions` extra.
        return None
    assert tr.loads(text, Order) == Order.model_validate_json(text)
    return lambda: tr.loads(text, Order), {"pydantic model_validate_json": lambda: Order.model_validate_json(text)}


@row("loads(text, schema)", 1, 300, "items")
def with_schema(size, rng):
    text, schema = json.dumps(value := order(rng, size)), SCHEMAS["order"]
    assert tr.loads(text, schema) == value
    sides = {"json.loads + jsonschema": lambda: VALIDATORS["order"].validate(json.loads(text))}
    if RUST:
        validator = RUST.validator_for(schema)
        sides["~json.loads + jsonschema-rs"] = lambda: validator.validate(json.loads(text))
    return lambda: tr.loads(text, schema), sides


@row("JsonStream: records", 2, 200, "items")
def streaming(size, rng):
    chunks = pieces(json.dumps(value := order(rng, size)), 16)

    def by_jiter():
        so_far = b""
        for it in chunks:
            so_far += it.encode()
            jiter.from_json(so_far, partial_mode="trailing-strings")

    assert previewed(chunks) == value
    return lambda: previewed(chunks), {"jiter partial mode": by_jiter}


@row("JsonStream: 1 MB of records", 80, 8000, "items")
def streaming_a_megabyte(size, rng):
    """Its growth compares 1 MB with 100 KB."""
    chunks = pieces(text := json.dumps(order(rng, size)["items"]), 16)
    return lambda: previewed(chunks), {"~one json.loads": lambda: json.loads(text)}


def previewed(chunks):
    """Takes a preview after each chunk, and holds it until the next has come, as an app would."""
    stream = tr.JsonStream()
    for it in chunks:
        stream.feed(it)
        seen = stream.partial()
    return seen
