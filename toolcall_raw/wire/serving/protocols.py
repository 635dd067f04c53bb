"""The protocols that the gateway speaks."""

from __future__ import annotations

from ..requests import api_at
from .chat import Chat
from .messages import Messages
from .ollama import Ollama
from .protocol import Protocol
from .responses import Responses

PROTOCOLS: dict[str, Protocol] = {it.codec.name: it for it in (Chat(), Responses(), Messages(), Ollama())}


def protocol_at(path: str) -> Protocol | None:
    return PROTOCOLS.get(api_at(path) or "")
