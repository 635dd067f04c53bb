"""The server's side of four APIs, for the gateway: reading a client's request, and editing the response that it gets.

A codec reads what a model said. A `Protocol` also knows the events around that, so that a stream can be changed in
place and need not be rebuilt.
"""

from __future__ import annotations

from ..requests import api_at
from .anthropic_messages import Messages
from .chat import Chat, Ollama
from .openai_responses import Responses
from .protocol import Protocol

PROTOCOLS: dict[str, Protocol] = {it.codec.name: it for it in (Chat(), Responses(), Messages(), Ollama())}


def protocol_at(path: str) -> Protocol | None:
    return PROTOCOLS.get(api_at(path) or "")
