"""`toolcall-raw serve`: `Transport` behind an ASGI app that talks to one upstream only.

`Guard` decides who may use it and which headers go on. `Gateway` relays each request, and keeps a waiting stream alive.
A client chooses only the path, never the host.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import hmac
import ipaddress
import re
import socket
import sys
import time
import urllib.parse
from collections.abc import Iterable, Mapping
from typing import Any

import httpx2
import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from ..model.values import Json, UsageError
from ..wire.serving import PROTOCOLS, protocol_at
from .connection import KEEP_ALIVE_SECONDS, Connection
from .exchange import logger

# Who may use the server, and which of their headers go on to the upstream.


_CREDENTIALS = ("authorization", "x-api-key", "api-key", "x-goog-api-key", "ocp-apim-subscription-key")
_FORWARDED = (
    "accept", "content-type", "content-encoding", "user-agent", "idempotency-key", "http-referer", "x-title",
    "traceparent", "tracestate", "baggage", "b3", "sentry-trace", "uber-trace-id", "x-amzn-trace-id",
    "x-cloud-trace-context", "x-request-id", "x-client-request-id", "x-correlation-id",
)  # fmt: skip
_FORWARDED_STARTS = ("anthropic-", "openai-", "x-b3-", "x-datadog-")


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


@functools.lru_cache(maxsize=32)
def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"


def _host_in(url: str) -> str:
    try:
        return urllib.parse.urlsplit(url).hostname or ""
    except ValueError:
        return ""


class Guard:
    """Checks each request's Host, Origin and key, since a web page can reach a local server through its visitor's
    browser.
    """

    def __init__(
        self,
        host: str,
        key: str | None,
        upstream_key: str | None,
        allowed_hosts: Iterable[str] = (),
        headers: Iterable[str] = (),
    ) -> None:
        self._forwarded = {*_FORWARDED, *map(str.lower, headers)}
        self._is_local = _is_loopback(host)
        if not (key or self._is_local):
            raise UsageError(f"--host {host} can be reached from other machines, so it needs --key or TOOLCALL_RAW_KEY")
        self._key = key
        self._upstream_key = upstream_key
        own_names = () if self._is_local else (host, socket.gethostname())
        self._names = {name.lower() for name in (*allowed_hosts, *own_names)}

    def refusal(self, headers: Mapping[str, str]) -> tuple[int, str] | None:
        host = headers.get("host", "")
        name = _host_in(f"//{host}")
        if not (_is_loopback(name) or name in self._names or (_address(name) and not self._is_local)):
            return 403, "This server does not answer to that Host. Name it with --allow-host."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "Requests from a web page of another origin are refused."
        given = (re.sub(r"(?i)\Abearer +", "", headers.get(it, "")).encode("latin-1") for it in _CREDENTIALS)
        if self._key and not any(hmac.compare_digest(it, self._key.encode()) for it in given):
            return 401, "The API key is not this gateway's."
        return None

    def forwarded(self, headers: Mapping[str, str], key_header: str) -> list[tuple[bytes, bytes]]:
        """The headers for the upstream. The gateway's own key never goes on."""
        kept = {name: value.encode("latin-1") for name, value in headers.items() if self._goes_on(name)}
        if key := (self._upstream_key or "").encode():  # Some servers read only the bearer, on /v1/messages too.
            kept |= {"authorization": b"Bearer " + key} | ({key_header: key} if key_header else {})
        return [(name.encode(), value) for name, value in (kept | {"accept-encoding": b"identity"}).items()]

    def _goes_on(self, header: str) -> bool:
        if header in _CREDENTIALS:
            return not (self._key or self._upstream_key)
        return header in self._forwarded or header.startswith(_FORWARDED_STARTS)


# The app.


MOST_BYTES = 32 * 2**20
_CONNECT_SECONDS = 10
_VERSION = re.compile(rb"/v\d[\w.]*(?:/|\Z)")
_OF_THE_CONNECTION = (b"connection", b"keep-alive", b"transfer-encoding", b"date", b"server", b"upgrade", b"set-cookie")


class Gateway:
    def __init__(self, upstream: str, transport: httpx2.AsyncBaseTransport, guard: Guard, timeout: float) -> None:
        try:
            self._upstream = httpx2.URL(upstream)
        except httpx2.InvalidURL as error:
            raise UsageError(f"--upstream is no URL: {error}") from None
        if self._upstream.scheme not in ("http", "https") or not self._upstream.host or self._upstream.userinfo:
            raise UsageError("--upstream takes a URL such as http://127.0.0.1:11434, with no password in it")
        self._transport = transport
        self._guard = guard
        self._url = functools.lru_cache(maxsize=32)(self._make_url)
        self._timeouts = httpx2.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)).as_dict()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, path = Request(scope, receive), scope["path"]
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        protocol = protocol_at(path) or PROTOCOLS["anthropic" if "anthropic-version" in headers else "openai"]

        async def refuse(status: int, message: str) -> None:
            body = protocol.error_body(status, message)
            await JSONResponse(body, status, {"connection": "close"})(scope, receive, send)

        if refusal := self._guard.refusal(headers):
            return await refuse(*refusal)
        if not scope["raw_path"].startswith(b"/") or ".." in path.replace("\\", "/").split("/"):
            return await refuse(400, "The path must begin with / and stay inside the upstream's.")
        try:
            if (body := await _body_of(request)) is None:
                return await refuse(413, f"The request is larger than the limit of {MOST_BYTES:,} bytes.")
            url = self._url(scope["raw_path"], scope["query_string"], protocol.adds_version)
            sent, timeouts = self._guard.forwarded(headers, protocol.key_header), {"timeout": self._timeouts}
            outgoing = httpx2.Request(request.method, url, headers=sent, content=body, extensions=timeouts)
            await _unless_left(asyncio.ensure_future(self._relay(outgoing, send)), receive)
        except httpx2.InvalidURL:
            await refuse(400, "The path is not a legal one.")
        except httpx2.HTTPError as error:
            await refuse(*self._failure(error))
        except ClientDisconnect:
            pass

    def _make_url(self, path: bytes, query: bytes, adds_version: bool) -> httpx2.URL:
        """Joins the client's path to the upstream's URL, without doubling the version.

        An upstream's /v1 is not put before another, nor before Ollama's /api. A base URL for OpenAI's clients holds its
        version, such as /v1beta/openai, which takes the place of /v1. Anthropic's clients add /v1 to any base.
        """
        base = self._upstream.raw_path.partition(b"?")[0].rstrip(b"/")
        if base.endswith(b"/v1") and path.startswith((b"/v1/", b"/api/")):
            base = base.removesuffix(b"/v1")
        elif path.startswith(b"/v1/") and _VERSION.search(base) and not adds_version:
            path = path.removeprefix(b"/v1")
        query = b"&".join(filter(None, (self._upstream.query, query)))
        return self._upstream.copy_with(raw_path=base + path + (b"?" + query if query else b""))

    def _failure(self, error: httpx2.HTTPError) -> tuple[int, str]:
        is_silent = isinstance(error, httpx2.TimeoutException)
        cause = "did not answer in time" if is_silent else f"cannot be reached, or broke off: {error}"
        message = f"The upstream at {self._upstream.netloc.decode()} {cause}"
        logger.warning("%s", message)
        return 504 if is_silent else 502, message

    async def _relay(self, request: httpx2.Request, send: Send) -> None:
        response = await self._transport.handle_async_request(request)
        connection: Connection | None = response.extensions.get("connection")
        writer, beat = _Writer(send), None
        try:
            headers = [it for it in response.headers.raw if it[0].lower() not in _OF_THE_CONNECTION]
            headers = [it for it in headers if not it[0].lower().startswith(b"access-control-")]
            await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
            if connection and connection.is_streaming:
                beat = asyncio.ensure_future(writer.keep_alive(connection))
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            async for piece in response.stream:
                await writer.write(piece)
        except httpx2.HTTPError as error:
            failure = self._failure(error)
            if not (connection and connection.is_streaming):
                return  # The connection is dropped, so that the client does not take the body for whole.
            await writer.write(connection.failure(*failure))
        finally:
            if beat:
                beat.cancel()
            await response.aclose()
        await send({"type": "http.response.body"})


class _Writer:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._last = time.monotonic()

    async def write(self, piece: bytes) -> None:
        self._last = time.monotonic()
        await self._send({"type": "http.response.body", "body": piece, "more_body": True})

    async def keep_alive(self, connection: Connection) -> None:
        while True:
            await asyncio.sleep(KEEP_ALIVE_SECONDS)
            if time.monotonic() - self._last >= KEEP_ALIVE_SECONDS:
                await self.write(connection.keep_alive())


async def _body_of(request: Request) -> bytes | None:
    """The request's body, or None as soon as it is known to be too large."""
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        return None
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > MOST_BYTES:
            return None
    return bytes(body)


async def _unless_left(work: asyncio.Future[None], receive: Receive) -> None:
    """Awaits the work, but cancels it if the client leaves. The upstream's request may hold its only slot."""
    left: asyncio.Future[Any] = asyncio.ensure_future(receive())
    try:
        await asyncio.wait([work, left], return_when=asyncio.FIRST_COMPLETED)
    finally:
        left.cancel()
        work.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await work


def direct() -> httpx2.AsyncHTTPTransport:
    """A transport with no proxy, no redirects and no limit on connections."""
    return httpx2.AsyncHTTPTransport(limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100))


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise UsageError(f"cannot listen on {host}:{port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run_server(app: Gateway, listener: socket.socket) -> None:
    sys.setswitchinterval(0.0005)  # The event loop must not wait long for a thread that does heavy work.
    unused: Json = {"lifespan": "off", "ws": "none", "proxy_headers": False}
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=5, **unused)).run([listener])
