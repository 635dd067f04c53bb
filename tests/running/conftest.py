import asyncio

import pytest

from toolcall_raw import arun, run


@pytest.fixture(params=["run", "arun"])
def go(request):
    return run if request.param == "run" else lambda *given, **options: asyncio.run(arun(*given, **options))
