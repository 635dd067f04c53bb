"""Who may use the server, and which of their headers go on to the upstream."""

from __future__ import annotations

import functools
import hmac
import ipaddress
import re
import socket
import urllib.parse
from collections.abc import Iterable, Mapping

from ..model.errors import UsageError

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
    """A web page can reach a local server through its visitor's browser, under its own name or origin."""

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
        self._names = {
            name.lower() for name in (*allowed_hosts, *(() if self._is_local else (host, socket.gethostname())))
        }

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

    def forwarded(self, headers: Mapping[str, str], is_anthropic: bool) -> list[tuple[bytes, bytes]]:
        """The gateway's own key never goes on."""
        is_replaced = self._key or self._upstream_key
        kept = {
            name: value.encode("latin-1")
            for name, value in headers.items()
            if (
                not is_replaced
                if name in _CREDENTIALS
                else name in self._forwarded or name.startswith(_FORWARDED_STARTS)
            )
        }
        if key := (self._upstream_key or "").encode():  # Some servers read only the bearer, on /v1/messages too.
            kept |= {"authorization": b"Bearer " + key} | ({"x-api-key": key} if is_anthropic else {})
        return [(name.encode(), value) for name, value in (kept | {"accept-encoding": b"identity"}).items()]
