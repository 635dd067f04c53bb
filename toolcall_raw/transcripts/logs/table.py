"""The table of log formats."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ..files import Item
from . import agents, frameworks, recordings, traces
from .found import Found
from .frameworks import holds, reader


class Format(NamedTuple):
    name: str
    is_own: Callable[[Any], bool]  # Whether one of a file's values shows that it is in this format.
    read: Callable[[Sequence[Item]], Iterator[Found]]


FORMATS = (
    Format("Claude Code", agents.is_claude_code, agents.read_claude_code),
    Format("Codex", agents.is_codex, agents.read_codex),
    Format("Gemini CLI", agents.is_gemini_cli, agents.read_gemini_cli),
    Format("OpenTelemetry", traces.is_span, traces.read_spans),
    Format("Langfuse", traces.is_langfuse, traces.read_langfuse),
    Format("HAR", recordings.is_har, recordings.read_har),
    Format("VCR", recordings.is_cassette, recordings.read_cassette),
    Format("pydantic-ai", holds(lambda part: "part_kind" in part), reader(frameworks.from_pydantic_ai)),
    Format("Vercel's AI SDK", holds(frameworks.is_vercel), reader(frameworks.from_vercel)),
    Format("GenAI messages", holds(frameworks.is_gen_ai), reader(frameworks.from_gen_ai)),
)


def format_of(items: Sequence[Item]) -> Format | None:
    return next((it for it in FORMATS if any(it.is_own(item.value) for item in items)), None)
