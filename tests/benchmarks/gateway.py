"""The server's cost beside a bare relay on the same stack: python -m tests.benchmarks.gateway [memory]

Each runs as a process of its own, and the two take turns. CPU time and memory are read from /proc, so it needs Linux.
"""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import httpx2
import uvicorn
from starlette.applications import Starlette
from starlette.responses import StreamingResponse
from starlette.routing import Route

from toolcall_raw import Toolbox
from toolcall_raw.gateway.server import listen

from ..support.apis import APIS, Say, sse
from ..support.common import define
from ..support.gateway import PROTOCOLS, QUESTION, serving
from ..support.server import PATHS

BOX = Toolbox([define(f"tool_{n}", ["query"], query="string", top_k="integer", exact="boolean") for n in range(20)])
SAY = Say(
    "I will look that up in the handbook for you, which takes a moment. " * 3,
    [("tool_7", {"query": "annual leave", "top_k": 5})],
)


def upstream_app():
    """It sends each event on its own, a millisecond after the last, as a model's server does."""
    import asyncio

    async def answer(request):
        api = next(name for name, path in PATHS.items() if path == request.url.path)
        if not (await request.json())["stream"]:
            return StreamingResponse(iter([json.dumps(APIS[api].response(SAY))]), media_type="application/json")

        async def events():
            for chunk in APIS[api].chunks(SAY):
                yield json.dumps(chunk) + "\n" if api == "ollama" else sse([chunk], named=api != "openai")
                await asyncio.sleep(0.001)

        return StreamingResponse(events(), media_type="text/event-stream")

    return Starlette(routes=[Route("/{path:path}", answer, methods=["POST"])])


def relay_app(upstream):
    client = httpx2.AsyncClient()

    async def relay(request):
        response = await client.send(
            client.build_request("POST", upstream + request.url.path, content=await request.body()), stream=True
        )
        return StreamingResponse(
            response.aiter_raw(), response.status_code, media_type=response.headers["content-type"]
        )

    return Starlette(routes=[Route("/{path:path}", relay, methods=["POST"])])


@contextlib.contextmanager
def started(*arguments):
    with subprocess.Popen(
        [sys.executable, "-m", __spec__.name, *arguments], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            process.url = process.stdout.readline().strip()
            yield process
        finally:
            process.kill()


def cpu_for(process, client, api, stream, count, tools=None):
    def seconds():
        return int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) / 1e9

    body, start = {APIS[api].key: QUESTION, "tools": tools or BOX.schemas(api), "stream": stream}, seconds()
    for _ in range(count):
        assert b"tool_7" in client.post(process.url + PATHS[api], json=body).content
    return (seconds() - start) / count


def cost(client, ours, bare):
    for api in (*PROTOCOLS, "ollama"):
        for stream in (False, True):
            times = [[cpu_for(it, client, api, stream, 8 if stream else 60) for it in (ours, bare)] for _ in range(6)]
            first, second = map(min, zip(*times, strict=True))
            kind = f"{len(APIS[api].chunks(SAY))} events" if stream else "whole"
            print(
                f"{api}, {kind}: {first / second:.2f} times the CPU time ({first * 1e3:.2f} and {second * 1e3:.2f} ms)"
            )


def memory(client, ours):
    """Every tenth request has tools that were never seen before."""
    for done in range(10, 10_001, 10):
        cpu_for(ours, client, "openai", False, 9)
        cpu_for(ours, client, "openai", done % 100 == 0, 1, [*BOX.schemas(), define(f"new_{done}")])
        if done in (1000, 5000, 10_000):
            pages = int(Path(f"/proc/{ours.pid}/statm").read_text().split()[1])
            print(f"after {done:,} requests: {pages * os.sysconf('SC_PAGE_SIZE') / 1e6:.1f} MB")


if __name__ == "__main__":
    role = sys.argv[1] if sys.argv[1:] else "cost"
    if role in ("upstream", "relay"):
        listener = listen("127.0.0.1", 0)
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        app = upstream_app() if role == "upstream" else relay_app(sys.argv[2])
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
    else:
        with (
            started("upstream") as upstream,
            started("relay", upstream.url) as bare,
            serving(upstream.url) as ours,
            httpx2.Client() as client,
        ):
            memory(client, ours) if role == "memory" else cost(client, ours, bare)
