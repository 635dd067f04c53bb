"""`Transport`: the gateway inside an SDK's HTTP client, for httpx2 and httpx, sync and async.

It passes on any request that cannot hold tools. For the others it drives an `Exchange`, and does the I/O that this asks
for.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import sys
from collections.abc import AsyncGenerator, Callable, Generator, Iterable
from typing import Any, cast

import anyio.to_thread
import httpx2

from ..model.values import UsageError
from ..running.recorder import Recorder
from ..scan.dialects import choose_dialects
from ..wire.serving import protocol_at
from .connection import MOST_GATHERED, OF_THE_BODY, Connection
from .exchange import Exchange, RetriedIds, Settings, exchange_for, log
from .steps import Begin, Headers, PassOn, Send, Step, Steps, WriteRecord

_OF_SIGNATURES = ("x-amz-content-sha256", "content-digest", "digest", "x-content-sha256")


class Transport(httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    """Mends the tool calls in a client's traffic. `inner` is the transport that reaches the upstream.

    An invalid call is asked for again up to `retries` times. `emulate` is for a model with no tool support. `guess`
    and `dialects` are as for a `Toolbox`, and `record` as for `run`.
    """

    def __init__(
        self,
        inner: Any = None,
        *,
        retries: int = 2,
        emulate: bool = False,
        guess: Iterable[str] = (),
        dialects: Iterable[str] | None = None,
        record: str | os.PathLike[str] | None = None,
    ) -> None:
        if type(retries) is not int or retries < 0:
            raise UsageError(f"retries must be an integer of at least 0, not {retries!r}")
        if isinstance(guess, str) or not isinstance(guess, Iterable):
            raise UsageError(f"guess takes a list of tools' names, not {guess!r}")
        chosen = None if dialects is None else choose_dialects(dialects)
        self._upstream = Upstream(inner)
        self._settings = Settings(retries, emulate, frozenset(guess), chosen, record is not None, RetriedIds())
        self._recorder = Recorder(record)

    def close(self) -> None:
        self._upstream.close()

    async def aclose(self) -> None:
        await self._upstream.aclose()

    def handle_request(self, request: Any) -> Any:
        extensions: dict[str, Connection] = {}
        if _may_hold_tools(request):
            request.read()
            output = self._drive(self._steps(request, extensions), request)
            if not isinstance(begin := next(output), PassOn):
                return response_to(request, begin.status, begin.headers, output, extensions)
            request = _with_body(request, begin.body)
        return self._upstream.send(request)

    async def handle_async_request(self, request: Any) -> Any:
        extensions: dict[str, Connection] = {}
        if _may_hold_tools(request):
            await request.aread()
            output = self._adrive(self._steps(request, extensions), request)
            if not isinstance(begin := await anext(output), PassOn):
                return response_to(request, begin.status, begin.headers, output, extensions)
            await output.aclose()
            request = _with_body(request, begin.body)
        return await self._upstream.asend(request)

    def _steps(self, request: Any, extensions: dict[str, Connection]) -> Steps[None]:
        path, headers = request.url.path, request.headers
        is_signed = headers.get("authorization", "").startswith("AWS4-") or any(it in headers for it in _OF_SIGNATURES)
        protocol = protocol_at(path)
        assert protocol
        body: bytes | None = request.content
        if encoding := headers.get("content-encoding"):
            yield Step.HEAVY
            body = _decompressed(request.content, encoding)
        if body is None:
            log(path, f"passed on unread: its body cannot be read as {encoding}")
            yield PassOn(None)
            return
        exchange = yield from exchange_for(path, protocol, body, is_signed, self._settings)
        if isinstance(exchange, Exchange):
            extensions["connection"] = exchange.connection  # For the server, which keeps it alive.
            yield from exchange.steps()
        else:
            yield exchange

    def _drive(self, steps: Steps[None], request: Any) -> Generator[Any, None, None]:
        """Carries out the core's steps. Yields the head of the client's response, and then its bytes."""
        response = pieces = answer = cast(Any, None)
        try:
            while (step := _next(steps, answer)) is not None:
                answer = None
                if isinstance(step, (bytes, Begin, PassOn)):
                    yield step
                    continue
                try:
                    if step is Step.READ:
                        answer = next(filter(None, pieces), b"")
                    elif isinstance(step, WriteRecord):
                        self._record(request, step)
                    elif isinstance(step, Send):
                        if response is not None:
                            response.close()
                        response = self._upstream.send(_with_body(request, step.body))
                        pieces = iter(_body_of(response, response.iter_bytes))
                        answer = response.status_code, response.headers.raw
                except Exception as error:
                    answer = error
        finally:
            if response is not None:
                response.close()

    async def _adrive(self, steps: Steps[None], request: Any) -> AsyncGenerator[Any, None]:
        """As `_drive`. Work that the core calls heavy is done in a thread, so that other requests go on."""
        response = pieces = answer = cast(Any, None)
        try:
            while (step := _next(steps, answer)) is not None:
                while step is Step.HEAVY:
                    step = await anyio.to_thread.run_sync(_next, steps, None, abandon_on_cancel=True)
                answer = None
                if isinstance(step, (bytes, Begin, PassOn)):
                    yield step
                    continue
                try:
                    if step is Step.READ:
                        while (answer := await anext(pieces, None)) == b"":  # To the core, no bytes mean the end.
                            pass
                        answer = answer or b""
                    elif isinstance(step, WriteRecord):
                        await anyio.to_thread.run_sync(self._record, request, step)
                    elif isinstance(step, Send):
                        if response is not None:
                            await response.aclose()
                        response = await self._upstream.asend(_with_body(request, step.body))
                        pieces = aiter(_body_of(response, response.aiter_bytes))
                        answer = response.status_code, response.headers.raw
                except Exception as error:
                    answer = error
        finally:
            if response is not None:
                await response.aclose()

    def _record(self, request: Any, record: WriteRecord) -> None:
        """A recording that fails never costs the client its answer."""
        try:
            for each in record.lines:
                self._recorder.write(each)
        except OSError as error:
            log(request.url.path, f"not recorded: {error}", logging.WARNING)


def _next(steps: Steps[None], answer: Any) -> Any:
    try:
        return steps.throw(answer) if isinstance(answer, Exception) else steps.send(answer)
    except StopIteration:
        return None


def _body_of(response: Any, decoded: Callable[[], Any]) -> Any:
    """The upstream's bytes. The client's decoding costs time for every event, so it is skipped where it would do
    nothing.
    """
    return decoded() if "content-encoding" in response.headers or response.is_stream_consumed else response.stream


def _decompressed(body: bytes, encoding: str) -> bytes | None:
    """Unpacks a request's body. None if it is damaged or too large, or in an encoding that httpx2 does not read."""
    plain = bytearray()
    with contextlib.suppress(httpx2.DecodingError):
        for piece in httpx2.Response(200, headers={"content-encoding": encoding}, content=iter([body])).iter_bytes():
            plain += piece
            if len(plain) > MOST_GATHERED:
                return None
        return bytes(plain) if plain.lstrip().startswith(b"{") else None
    return None


def _may_hold_tools(request: Any) -> bool:
    return request.method == "POST" and protocol_at(request.url.path) is not None


def _with_body(request: Any, body: bytes | None) -> Any:
    if body is None:
        return request
    # Under the same idempotency key, a server would give the same answer again.
    headers = [it for it in request.headers.raw if it[0].lower() not in (*OF_THE_BODY, b"idempotency-key")]
    return type(request)(request.method, request.url, headers=headers, content=body, extensions=request.extensions)


# httpx2 and httpx have the same interface, but each takes only its own requests, responses and streams.


_PACKAGES = ("httpx2", "httpx")


def _package_of(value: object) -> Any:
    """The HTTP package, httpx or httpx2, that the value comes from; else None."""
    names = (it.__module__.partition(".")[0] for it in type(value).__mro__)
    return next((sys.modules[name] for name in names if name in _PACKAGES), None)


@functools.cache
def _body_class(package: Any) -> Any:
    """The class that lets that package take a body of ours, or of the other package."""

    class Body(package.SyncByteStream, package.AsyncByteStream):  # type: ignore[misc]
        """A generator of bytes, or the other package's stream."""

        def __init__(self, source: Any) -> None:
            self._source = source

        def __iter__(self) -> Any:
            return iter(self._source)

        def __aiter__(self) -> Any:
            return aiter(self._source)

        def close(self) -> None:
            self._source.close()

        async def aclose(self) -> None:
            await self._source.aclose()

    return Body


def response_to(request: Any, status: int, headers: Headers, body: Any, extensions: dict[str, Any]) -> Any:
    package = _package_of(request)
    return package.Response(status, headers=headers, stream=_body_class(package)(body), extensions=extensions)


class Upstream:
    """Sends through the `inner` transport, or else through a client of the request's own package.

    A client, unlike a bare transport, obeys HTTP_PROXY and its kin.
    """

    def __init__(self, inner: Any) -> None:
        self._inner = inner
        self._clients: dict[Any, Any] = {}
        self._async_clients: dict[Any, Any] = {}

    def send(self, request: Any) -> Any:
        if self._inner is None:
            return _client_for(request, self._clients, "Client").send(request, stream=True)
        return _for_client(request, self._inner.handle_request(self._for_inner(request)))

    async def asend(self, request: Any) -> Any:
        if self._inner is None:
            return await _client_for(request, self._async_clients, "AsyncClient").send(request, stream=True)
        return _for_client(request, await self._inner.handle_async_request(self._for_inner(request)))

    def close(self) -> None:
        closables, self._clients = [self._inner] if self._inner else self._clients.values(), {}
        for closable in closables:
            closable.close()

    async def aclose(self) -> None:
        closables, self._async_clients = [self._inner] if self._inner else self._async_clients.values(), {}
        for closable in closables:
            await closable.aclose()

    def _for_inner(self, request: Any) -> Any:
        package = _package_of(self._inner)
        if package is None or isinstance(request, package.Request):
            return request
        body = _body_class(package)(request.stream)
        url, headers = str(request.url), request.headers.raw
        return package.Request(request.method, url, headers=headers, stream=body, extensions=request.extensions)


def _for_client(request: Any, response: Any) -> Any:
    if _package_of(response) is _package_of(request):
        return response
    return response_to(request, response.status_code, response.headers.raw, response.stream, response.extensions)


def _client_for(request: Any, clients: dict[Any, Any], kind: str) -> Any:
    package = _package_of(request)
    if package not in clients:
        limits = package.Limits(max_connections=None, max_keepalive_connections=100)
        clients.setdefault(package, getattr(package, kind)(limits=limits))
    return clients[package]
