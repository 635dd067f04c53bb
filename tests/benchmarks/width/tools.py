"""Building a toolbox, and offering its tools."""

import functools
import json

import jsonschema
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from openai.lib._pydantic import _ensure_strict_json_schema

import toolcall_raw as tr

from .inputs import LOOP, RUST, SERIAL, new_tools
from .measuring import Fresh, Timed, optional, row, sample


@row("Toolbox: new schemas", 5, 200, "tools")
def building(size, rng):
    def checked(tools):
        for it in tools[:5]:  # It is slow and linear, so five are timed, and the time is scaled.
            jsonschema.Draft202012Validator.check_schema(it["function"]["parameters"])

    make = functools.partial(new_tools, rng, size)
    sides = {"jsonschema check_schema": Timed(lambda: sample(Fresh(make, checked), 1) * size / 5)}
    if RUST:
        sides["~jsonschema-rs validator_for"] = Fresh(
            make, lambda tools: [RUST.validator_for(it["function"]["parameters"]) for it in tools]
        )
    return Fresh(make, tr.Toolbox), sides


@row("Toolbox: schemas seen before", 5, 200, "tools")
def building_again(size, rng):
    stored = json.dumps(tools := new_tools(rng, size))
    tr.Toolbox(tools)
    return lambda: tr.Toolbox(tools), {"~json.loads of the tools": lambda: json.loads(stored)}


@row("tool(): from functions", 2, 20, "tools")
def from_functions(size, rng):
    def make():
        def find(query: str, limit: int = 5, tags: list[str] | None = None) -> str:
            """Find things.

            Args:
                query: What to find.
                limit: How many.
                tags: Which kinds.
            """

        find.__name__ = f"find_{next(SERIAL)}"
        return find

    def langchain(functions):
        return [convert_to_openai_tool(StructuredTool.from_function(it, parse_docstring=True)) for it in functions]

    def many():
        return [make() for _ in range(size)]

    if not optional("docstring_parser"):
        return None
    return Fresh(many, lambda it: tr.Toolbox(map(tr.tool, it)).schemas()), {
        "LangChain from_function": Fresh(many, langchain)
    }


@row("mcp_tools", 5, 200, "tools")
def from_mcp(size, rng):
    listed = [it["function"] for it in new_tools(rng, size)]
    page = {
        "tools": [
            {"name": it["name"], "description": it["description"], "inputSchema": it["parameters"]} for it in listed
        ]
    }
    stored = json.dumps(page)

    class Server:
        async def list_tools(self):
            return page

    return lambda: LOOP.run_until_complete(tr.mcp_tools(Server())), {
        "~json.loads of the list": lambda: json.loads(stored)
    }


@row("schemas(strict=True)", 5, 200, "tools")
def strict(size, rng):
    box, stored = tr.Toolbox(tools := new_tools(rng, size)), json.dumps(tools)

    def by_openai():
        schemas = [it["function"]["parameters"] for it in json.loads(stored)]
        return [_ensure_strict_json_schema(it, path=(), root=it) for it in schemas]

    return lambda: box.schemas(strict=True), {"openai SDK's strict rewriting": by_openai}


@row("call_schema()", 5, 200, "tools", work=lambda box: box.call_schema())
@row("prompt()", 5, 200, "tools", work=lambda box: box.prompt())
@row('schemas("gemini")', 5, 200, "tools", work=lambda box: box.schemas("gemini"))
@row("schemas()", 5, 200, "tools", work=lambda box: box.schemas())
def offering(size, rng, work):
    box, stored = tr.Toolbox(tools := new_tools(rng, size)), json.dumps(tools)
    return lambda: work(box), {"~json.loads of the tools": lambda: json.loads(stored)}


@row("tool_choice(name)", 5, 200, "tools")
def choosing(size, rng):
    box = tr.Toolbox(tools := new_tools(rng, size))
    return lambda: box.tool_choice("lookup"), {"~a list of the names": lambda: [it["function"]["name"] for it in tools]}
