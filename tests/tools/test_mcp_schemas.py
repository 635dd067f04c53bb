"""A real MCP server's tools are offered to every API, and called under the names that they were offered by."""

import asyncio
import sys

from mcp import ClientSession, StdioServerParameters, stdio_client

from toolcall_raw import Toolbox, mcp_tools

from ..support.apis import APIS, Say
from ..support.common import ROOT
from ..support.schemas import SCHEMA_APIS, assert_legal_tools, offered
from ..support.sdks import REQUEST_TYPES, validate

ARGUMENTS = [{}, {"point": [1, 2], "unit": "ft"}, {"root": {"name": "a", "folders": [{"name": "b"}]}}]


async def results_by_api():
    server = StdioServerParameters(command=sys.executable, args=[str(ROOT / "tests/support/mcp_typed_server.py")])
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        box, results = Toolbox(await mcp_tools(session)), {}
        for api in APIS:
            turn = box.parse(APIS[api].response(Say(calls=list(zip(offered(box, api), ARGUMENTS, strict=True)))))
            results[api] = [it.content for it in (await box.aexecute(turn)).values()]
        return box, results


def test_a_real_servers_tools_go_to_every_api():
    box, results = asyncio.run(results_by_api())
    assert results == {api: ["a.txt", "(1.0, 2.0) ft", "a"] for api in APIS}
    for api in SCHEMA_APIS:
        assert_legal_tools(box, api)
        validate(REQUEST_TYPES.get(api, REQUEST_TYPES["openai"])[1], box.schemas(api))
