"""Finds a server's refusal of a call in the exception that an SDK or an HTTP client raised for it."""

from __future__ import annotations

import contextlib
import io
import urllib.error
from typing import Any

from ..model.plain import as_dict
from ..model.values import Json
from ..wire.framing import load
from ..wire.refusals import refused_call
from ..wire.requests import api_at


def refusal_in_exception(error: Any) -> tuple[Json, str | None] | None:
    """The error's body, and the API that was asked where the exception tells."""
    body = getattr(error, "body", None) or getattr(error, "error", None)  # The vendors' SDKs, and Ollama's.
    url = getattr(error, "url", "")
    with contextlib.suppress(Exception):  # A client may raise for a request that is unset or a body that is unread.
        url = url or error.request.url
    with contextlib.suppress(Exception):
        body = body or load(_text_of(error))
    status = getattr(getattr(error, "response", error), "status_code", None) or getattr(error, "status", None)
    # In mid-stream, OpenAI's SDK gives no status, Anthropic's 200 and Ollama's -1.
    if refused_call(body, status if isinstance(status, int) and status >= 400 else 500) is None:
        return None
    api = "ollama" if type(error).__module__.startswith("ollama") else api_at(str(url).partition("?")[0])
    return {"error": as_dict(body).get("error", body)}, api


def _text_of(error: Any) -> str:
    if not isinstance(error, urllib.error.HTTPError):
        return str(error.response.text)
    body = error.fp.read()
    # urllib's body can be read only once, so the app gets a copy in its place.
    urllib.error.HTTPError.__init__(error, error.url, error.code, error.msg, error.headers, io.BytesIO(body))
    return body.decode()
