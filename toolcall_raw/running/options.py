"""The keywords of `run` and `arun`, checked once."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping
from typing import Any

from ..execution.results import check_max_chars
from ..execution.settings import Execution, OnError
from ..model.errors import UsageError
from ..model.values import Call, Result, check_positive
from ..turns.toolbox import Toolbox
from ..wire import codecs


@dataclasses.dataclass(frozen=True)
class Options:
    box: Toolbox
    max_rounds: int
    max_repeats: int
    finish_reason: str | None
    in_reasoning: bool
    timeout: float | None
    max_workers: int
    approve: Callable[[Call], Any] | None
    api: str | None
    max_chars: int | None
    context: Mapping[str, Any] | None
    on_error: OnError | None
    pause: Callable[[Call], Any] | None
    resume: Mapping[str, bool | str | Result] | None
    until: str | None
    record: str | os.PathLike[str] | None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Options:
        return cls(**{field.name: arguments[field.name] for field in dataclasses.fields(cls)})

    def __post_init__(self) -> None:
        check_positive("max_rounds", self.max_rounds)
        check_positive("max_repeats", self.max_repeats)
        check_max_chars(self.max_chars)
        if self.api:
            codecs.named(self.api)
        if self.pause is not None and not callable(self.pause):
            raise UsageError(f"pause takes a function or None, not {self.pause!r}")
        if not isinstance(self.resume, Mapping | None):
            raise UsageError(f"resume takes a dict of decisions by their calls' ids, not {type(self.resume).__name__}")
        for call_id, decision in (self.resume or {}).items():
            if not isinstance(decision, (bool, str, Result)):
                raise UsageError(
                    f"the decision on {call_id!r} must be True, False, a string or a Result, not {decision!r}"
                )
        names = None if self.box.tools is None else [tool.name for tool in self.box.tools]
        if not isinstance(self.until, str | None) or (self.until and names is not None and self.until not in names):
            raise UsageError(f"until takes the name of one of the tools, not {self.until!r}")

    def execution(self) -> Execution:
        execution = Execution(self.box.tools, self.timeout, self.max_workers, self.approve, self.context, self.on_error)
        execution.check_context(execution.tools)
        return execution
