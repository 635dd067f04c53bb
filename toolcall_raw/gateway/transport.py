"""`Transport`: the sync and the async driver of the gateway's core, as one httpx2 transport."""

from __future__ import annotations

import functools
import os
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterable, Iterator
from typing import Any

import httpx2

from ..model.errors import UsageError
from ..running.recorder import Recorder
from .exchange import READ, Begin, Exchange, Record, Send, Settings, exchange_for, relay_for

_OF_THE_BODY = ("content-length", "content-encoding", "transfer-encoding")
_Head = tuple[int, httpx2.Response]


class Transport(httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    """Mends the tool calls in a client's traffic. `inner` is the transport that reaches the upstream.

    An invalid call is asked for again up to `retries` times. `emulate` is for a model with no tool support. `guess`
    is as for a `Toolbox`, and `record` as for `run`.
    """

    def __init__(
        self,
        inner: Any = None,
        *,
        retries: int = 2,
        emulate: bool = False,
        guess: Iterable[str] = (),
        record: str | os.PathLike[str] | None = None,
    ) -> None:
        if type(retries) is not int or retries < 0:
            raise UsageError(f"retries must be an integer of at least 0, not {retries!r}")
        if isinstance(guess, str) or not isinstance(guess, Iterable):
            raise UsageError(f"guess takes a list of tools' names, not {guess!r}")
        self._inner = inner
        self._settings = Settings(retries, emulate, frozenset(guess), record is not None)
        self._recorder = Recorder(record)

    # A client, unlike a bare transport, obeys HTTP_PROXY and its kin.
    @functools.cached_property
    def _client(self) -> httpx2.Client:
        return httpx2.Client(limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100))

    @functools.cached_property
    def _async_client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100))

    def close(self) -> None:
        if closable := self._inner or vars(self).pop("_client", None):
            closable.close()

    async def aclose(self) -> None:
        if closable := self._inner or vars(self).pop("_async_client", None):
            await closable.aclose()

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        exchange = exchange_for(request.url.path, request.read(), self._settings) if _may_hold_tools(request) else None
        if exchange is None:
            return self._send(request)
        output = self._drive(exchange, request)
        return _response(next(output), _Body(output), exchange)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        exchange = (
            exchange_for(request.url.path, await request.aread(), self._settings) if _may_hold_tools(request) else None
        )
        if exchange is None:
            return await self._asend(request)
        output = self._adrive(exchange, request)
        return _response(await anext(output), _AsyncBody(output), exchange)

    def _send(self, request: httpx2.Request) -> httpx2.Response:
        return self._inner.handle_request(request) if self._inner else self._client.send(request, stream=True)

    async def _asend(self, request: httpx2.Request) -> httpx2.Response:
        return await (
            self._inner.handle_async_request(request) if self._inner else self._async_client.send(request, stream=True)
        )

    def _drive(self, exchange: Exchange, request: httpx2.Request) -> Generator[Any, None, None]:
        """Yields the head of the client's response, and then its bytes."""
        steps, response = exchange.steps(), httpx2.Response(502)
        answer: Any = None
        pieces: Iterator[bytes] = iter(())
        try:
            while (step := _next(steps, answer)) is not None:
                answer = None
                if step is READ:
                    answer = next(pieces, b"")
                elif isinstance(step, Send):
                    response.close()
                    response = self._send(_with_body(request, step.body))
                    answer, pieces = _status_of(response), response.iter_bytes()
                elif isinstance(step, Record):
                    self._recorder.write(step.line)
                else:
                    yield (step.status, response) if isinstance(step, Begin) else step
        finally:
            response.close()

    async def _adrive(self, exchange: Exchange, request: httpx2.Request) -> AsyncGenerator[Any, None]:
        steps, response = exchange.steps(), httpx2.Response(502)
        answer: Any = None
        pieces: Any = None
        try:
            while (step := _next(steps, answer)) is not None:
                answer = None
                if step is READ:
                    answer = await anext(pieces, b"")
                elif isinstance(step, Send):
                    await response.aclose()
                    response = await self._asend(_with_body(request, step.body))
                    answer, pieces = _status_of(response), response.aiter_bytes()
                elif isinstance(step, Record):
                    self._recorder.write(step.line)
                else:
                    yield (step.status, response) if isinstance(step, Begin) else step
        finally:
            await response.aclose()


def _next(steps: Generator[Any, Any, None], answer: Any) -> Any:
    try:
        return steps.send(answer)
    except StopIteration:
        return None


def _may_hold_tools(request: httpx2.Request) -> bool:
    return request.method == "POST" and relay_for(request.url.path) is not None


def _with_body(request: httpx2.Request, body: bytes | None) -> httpx2.Request:
    if body is None:
        return request
    # Under the same idempotency key, a server would give the same answer again.
    headers = [it for it in request.headers.multi_items() if it[0] not in (*_OF_THE_BODY, "idempotency-key")]
    return httpx2.Request(request.method, request.url, headers=headers, content=body, extensions=request.extensions)


def _status_of(response: httpx2.Response) -> tuple[int, bool]:
    return response.status_code, response.headers.get("content-type", "").startswith("application/json")


def _response(head: _Head, body: Any, exchange: Exchange) -> httpx2.Response:
    status, upstream = head
    headers = httpx2.Headers([it for it in upstream.headers.multi_items() if it[0] not in _OF_THE_BODY])
    if status != upstream.status_code:
        headers.update({"content-type": "application/json", "x-should-retry": "false"})
    elif exchange.is_streaming:
        headers["content-type"] = "text/event-stream"
    return httpx2.Response(status, headers=headers, stream=body, extensions={"exchange": exchange})


class _Body(httpx2.SyncByteStream):
    def __init__(self, output: Generator[bytes, None, None]) -> None:
        self._output = output

    def __iter__(self) -> Iterator[bytes]:
        return self._output

    def close(self) -> None:
        self._output.close()


class _AsyncBody(httpx2.AsyncByteStream):
    def __init__(self, output: AsyncGenerator[bytes, None]) -> None:
        self._output = output

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._output

    async def aclose(self) -> None:
        await self._output.aclose()
