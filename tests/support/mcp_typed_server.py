"""A real MCP server on stdio, whose schemas the MCP SDK makes from these signatures."""

import enum
from typing import Literal

from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

server = MCPServer("typed")


class Unit(enum.Enum):
    METRES = "m"
    FEET = "ft"


class Folder(BaseModel):
    name: str
    folders: list["Folder"] = []


@server.tool(name="files.list")
def list_files() -> str:
    """List the files."""
    return "a.txt"


@server.tool(name="map.mark")
def mark(point: tuple[float, float], unit: Unit = Unit.METRES, labels: list | None = None) -> str:
    """Mark a place."""
    return f"{point} {unit.value}"


@server.tool()
def create(root: Folder, mode: Literal["dry"] | int = "dry") -> str:
    """Make the folders."""
    return root.name


server.run()
