"""A real MCP server on stdio, which lists one tool a page."""

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

NAMES = ["echo", "picture", "fail"]


async def list_tools(context, params):
    page = int(params.cursor) if params and params.cursor else 0
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    tools = [types.Tool(name=NAMES[page], description="A tool.", input_schema=schema)]
    return types.ListToolsResult(tools=tools, next_cursor=str(page + 1) if page + 1 < len(NAMES) else None)


async def call_tool(context, params):
    picture, text = (
        types.ImageContent(data="AAAA", mime_type="image/png"),
        types.TextContent(text=str(params.arguments)),
    )
    return types.CallToolResult(content=[picture if params.name == "picture" else text], is_error=params.name == "fail")


async def main():
    server = Server("pages", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


anyio.run(main)
