"""Parse, repair, validate, run and answer LLM tool calls. The names in `__all__` are the whole public interface."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from .errors import PairingError, RepairError, ResponseError, RunError, SchemaError, ToolcallError, UsageError
from .toolbox import Toolbox
from .tools.tool import Tool, tool
from .turn import Turn
from .values import (
    Call,
    CallStarted,
    Event,
    InvalidCall,
    Limits,
    ReasoningDelta,
    Repair,
    Repaired,
    Result,
    TextDelta,
    Usage,
)

if TYPE_CHECKING:
    from .history.check import check_history
    from .history.findings import Finding
    from .history.fix import Change, Fixed, fix_history
    from .history.show import format_history
    from .judge.standalone import repair_json
    from .running.drivers import arun, run
    from .running.loop import Run, ToolResult
    from .stream import Stream

__all__ = [
    "Call",
    "CallStarted",
    "Change",
    "Event",
    "Finding",
    "Fixed",
    "InvalidCall",
    "Limits",
    "PairingError",
    "ReasoningDelta",
    "Repair",
    "RepairError",
    "Repaired",
    "ResponseError",
    "Result",
    "Run",
    "RunError",
    "SchemaError",
    "Stream",
    "TextDelta",
    "Tool",
    "ToolResult",
    "Toolbox",
    "ToolcallError",
    "Turn",
    "Usage",
    "UsageError",
    "arun",
    "check_history",
    "fix_history",
    "format_history",
    "repair_json",
    "run",
    "tool",
]

# Imported on first use, so that a program pays only for the parts that it runs.
_LAZY = {
    "repair_json": "judge.standalone",
    "Stream": "stream",
    "check_history": "history.check",
    "Finding": "history.findings",
    "Change": "history.fix",
    "Fixed": "history.fix",
    "fix_history": "history.fix",
    "format_history": "history.show",
    "arun": "running.drivers",
    "run": "running.drivers",
    "Run": "running.loop",
    "ToolResult": "running.loop",
}

if not TYPE_CHECKING:  # So that type checkers still catch a misspelt name.

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f".{_LAZY[name]}", __name__), name)

    def __dir__() -> list[str]:
        return list(__all__)
