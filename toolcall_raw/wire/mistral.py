"""Mistral's API: Chat Completions under stricter rules. Its responses are read by OpenAI's codec."""

from __future__ import annotations

from . import openai

MISTRAL = openai.OPENAI._replace(
    name="mistral",
    rules=openai.RULES._replace(
        legal_id=r"[A-Za-z0-9]{9}",
        rejects_empty_content=True,
        model_follows_results=True,
        system_roles=("system",),
        media_roles=("user",),  # A result's file would need a user message straight after the results.
        only_keys=("role", "content", "tool_calls", "tool_call_id", "name", "prefix"),
    ),
)
