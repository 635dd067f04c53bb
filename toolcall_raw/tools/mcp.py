"""An MCP session's tools as `Tool`s. The session is used only through its two methods."""

from __future__ import annotations

import dataclasses
import inspect
import sys
from typing import Any

from ..model.errors import UsageError
from ..model.plain import as_dict, as_list, dump_model
from .tool import Tool


async def mcp_tools(session: Any, *, prefix: str = "") -> list[Tool]:
    """Every page of the session's tools, for a `Toolbox` and `arun`. `prefix` keeps two servers' names apart."""
    tools, seen, page = list[Tool](), set[str](), await session.list_tools()
    while True:
        fields = as_dict(dump_model(page))
        tools += (_bound(session, Tool.from_dict(it), prefix) for it in as_list(fields.get("tools")))
        if not (cursor := fields.get("nextCursor")):
            return tools
        if cursor in seen:
            raise UsageError(f"the MCP server gave the cursor {cursor!r} twice, so its list of tools never ends")
        seen.add(cursor)
        page = await session.list_tools(**_at_page(session, cursor))


def _at_page(session: Any, cursor: str) -> dict[str, Any]:
    if "cursor" in inspect.signature(session.list_tools).parameters:
        return {"cursor": cursor}
    return {"params": sys.modules["mcp.types"].PaginatedRequestParams(cursor=cursor)}  # The session has loaded it.


def _bound(session: Any, tool: Tool, prefix: str) -> Tool:
    async def call(**arguments: Any) -> Any:
        return await session.call_tool(tool.name, arguments)

    return dataclasses.replace(tool, name=prefix + tool.name, function=call)
