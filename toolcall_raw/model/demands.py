"""`Demands`: what a request asks of the model's turn, and what it rules out."""

from __future__ import annotations

from typing import NamedTuple


class Demands(NamedTuple):
    allowed: frozenset[str] | None = None  # The only tools that may be called, if not all may.
    needs_call: bool = False
    one_call: bool = False
    json_answer: bool = False
