"""Mends the tool calls between any client and its upstream: in an SDK as `Transport`, or as `toolcall-raw serve`."""

from ..model.values import UsageError

try:
    from .transport import Transport
except ModuleNotFoundError as error:
    raise UsageError(
        "the gateway needs httpx2: install toolcall-raw with its extra, as toolcall-raw[gateway]"
    ) from error

__all__ = ["Transport"]
