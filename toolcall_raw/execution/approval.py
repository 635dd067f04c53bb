"""What an answer of `approve` means. It fails closed: only a clear yes lets a call run."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import re

from ..model.errors import UsageError
from ..model.values import Call, Result


def refusal_in(answer: object, call: Call) -> Result | None:
    """What the model is told in place of the call's result, or None if the call may run."""
    if inspect.isawaitable(answer):
        if inspect.iscoroutine(answer):
            answer.close()
        raise UsageError("an async approve needs aexecute or arun")
    if isinstance(answer, Result):
        return dataclasses.replace(answer, status="error")
    refused = f"Error: the call to {call.name} was not approved, so it was not run."
    if not answer:
        return Result(f"{refused} Do not repeat it.", "error")
    if isinstance(answer, str):
        return Result(f"{refused} {answer}", "error")
    # Python takes `(False, "why")`, `Verdict.DENY` and a future for true, though none of them says yes.
    if isinstance(answer, re.Match) or (hasattr(type(answer), "__bool__") and not isinstance(answer, enum.Enum)):
        return None
    raise UsageError(f"approve must return True, False, a string or a Result, not a {type(answer).__name__}")
