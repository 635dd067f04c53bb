"""Mends the tool calls between any client and its upstream: in an SDK as `Transport`, or as `toolcall-raw serve`."""

from ..model.values import missing_extra

try:
    from .transport import Transport
except ModuleNotFoundError as error:
    raise missing_extra("the gateway needs httpx2", "gateway") from error

__all__ = ["Transport"]
