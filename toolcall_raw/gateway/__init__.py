"""Mends the tool calls between any client and its upstream: in an SDK as `Transport`, or as `toolcall-raw serve`.

`exchange.py` is the core, and does no I/O. `transport.py` drives it, and `server.py` puts that behind a port. A stream
is edited and never rebuilt, so that sound traffic arrives exactly as it was sent.
"""

from ..model.values import missing_extra

try:
    from .transport import Transport
except ModuleNotFoundError as error:
    raise missing_extra("the gateway needs httpx2", "gateway") from error

__all__ = ["Transport"]
