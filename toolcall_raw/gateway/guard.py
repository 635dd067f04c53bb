"""Who may use the server, and which of their headers go on to the upstream."""

from __future__ import annotations

import functools
import hmac
import ipaddress
import socket
import urllib.parse
from collections.abc import Iterable, Mapping

from ..model.errors import UsageError

_CREDENTIALS = ("authorization", "x-api-key", "api-key")
_FORWARDED = ("accept", "content-type", "content-encoding", "user-agent", "idempotency-key", "anthropic-", "openai-")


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

    def __init__(self, host: str, key: str | None, upstream_key: str | None, allowed_hosts: Iterable[str] = ()) -> None:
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
        given = (headers.get(it, "").removeprefix("Bearer ").encode() for it in _CREDENTIALS)
        if self._key and not any(hmac.compare_digest(it, self._key.encode()) for it in given):
            return 401, "The API key is not this gateway's."
        return None

    def forwarded(self, headers: Mapping[str, str], is_anthropic: bool) -> dict[str, str]:
        """The gateway's own key never goes on."""
        is_replaced = self._key or self._upstream_key
        kept = {
            name: value
            for name, value in headers.items()
            if name in _FORWARDED or name.startswith(_FORWARDED[-2:]) or (name in _CREDENTIALS and not is_replaced)
        }
        if self._upstream_key:
            kept |= (
                {"x-api-key": self._upstream_key} if is_anthropic else {"authorization": f"Bearer {self._upstream_key}"}
            )
        return kept | {"accept-encoding": "identity"}
