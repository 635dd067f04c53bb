"""Parse, repair, validate, run and answer LLM tool calls.

The names in `__all__` are the whole public interface. A good place to start is `Toolbox`: it takes the tools, and reads
a model's output into a `Turn`. docs/architecture.md says how the folders below this one fit together.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from . import _pickles
from .model.values import (
    Call,
    InvalidCall,
    Limits,
    Media,
    PairingError,
    Repair,
    RepairError,
    ResponseError,
    Result,
    SchemaError,
    ToolcallError,
    Usage,
    UsageError,
)

if TYPE_CHECKING:
    from .history.check import Finding, check_history
    from .history.fix import Change, Converted, Fixed, convert_history, fix_history
    from .history.for_model import for_model
    from .history.show import format_history
    from .history.trim import trim_history
    from .judge.json_stream import JsonStream
    from .judge.loads import Repaired, loads, repair_json
    from .model.events import CallProgress, CallStarted, Event, ReasoningDelta, TextDelta, ToolResult, ToolStarted
    from .running.drivers import aiter_run, arun, iter_run, run
    from .running.options import Run, RunError, RunEvent
    from .tools.decorator import tool
    from .tools.injected import Injected
    from .tools.mcp import mcp_tools
    from .tools.tool import Tool
    from .turns.stream import Stream
    from .turns.toolbox import Toolbox
    from .turns.turn import Turn

__all__ = [
    "Call",
    "CallProgress",
    "CallStarted",
    "Change",
    "Converted",
    "Event",
    "Finding",
    "Fixed",
    "Injected",
    "InvalidCall",
    "JsonStream",
    "Limits",
    "Media",
    "PairingError",
    "ReasoningDelta",
    "Repair",
    "RepairError",
    "Repaired",
    "ResponseError",
    "Result",
    "Run",
    "RunError",
    "RunEvent",
    "SchemaError",
    "Stream",
    "TextDelta",
    "Tool",
    "ToolResult",
    "ToolStarted",
    "Toolbox",
    "ToolcallError",
    "Turn",
    "Usage",
    "UsageError",
    "aiter_run",
    "arun",
    "check_history",
    "convert_history",
    "fix_history",
    "for_model",
    "format_history",
    "iter_run",
    "loads",
    "mcp_tools",
    "repair_json",
    "run",
    "tool",
    "trim_history",
]

# Imported on first use, so that a program pays only for the parts that it runs.
_LAZY = {
    "model.events": "CallProgress CallStarted Event ReasoningDelta TextDelta ToolResult ToolStarted",
    "history.for_model": "for_model",
    "history.check": "Finding check_history",
    "history.trim": "trim_history",
    "history.fix": "Change Converted Fixed convert_history fix_history",
    "history.show": "format_history",
    "judge.json_stream": "JsonStream",
    "judge.loads": "Repaired loads repair_json",
    "running.drivers": "aiter_run arun iter_run run",
    "running.options": "Run RunError RunEvent",
    "tools.injected": "Injected",
    "tools.mcp": "mcp_tools",
    "turns.stream": "Stream",
    "tools.decorator": "tool",
    "tools.tool": "Tool",
    "turns.toolbox": "Toolbox",
    "turns.turn": "Turn",
}

_pickles.install()

if not TYPE_CHECKING:  # So that type checkers still catch a misspelt name.

    def __getattr__(name: str) -> Any:
        for module, names in _LAZY.items():
            if name in names.split():
                value = globals()[name] = getattr(importlib.import_module(f".{module}", __name__), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
