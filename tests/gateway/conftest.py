import pytest

from ..support.gateway import serving
from ..support.server import Server


@pytest.fixture(scope="module")
def pair():
    """An upstream, and `toolcall-raw serve` in front of it."""
    with Server() as upstream, serving(upstream.url, "--timeout", 3) as gateway:
        yield upstream, gateway
        upstream.shutdown()
