"""A streaming chat back end: python chat_backend.py BASE_URL MODEL DATABASE [TOKEN_BUDGET]

POST /chats/NAME with {"text": …} answers with server-sent events, and GET /chats/NAME gives the stored history.
It needs starlette, uvicorn and openai. It has no sign-in, so it listens on loopback only.
"""

import contextlib
import json
import os
import socket
import sqlite3
import sys

import uvicorn
from openai import AsyncOpenAI
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

from toolcall_raw import CallProgress, RunError, TextDelta, Toolbox, ToolResult, ToolStarted, Turn, aiter_run

base_url, model, path = sys.argv[1:4]
budget = int(sys.argv[4]) if sys.argv[4:] else 20_000
client = AsyncOpenAI(base_url=base_url, api_key=os.environ.get("OPENAI_API_KEY", "-"))
database = sqlite3.connect(path, isolation_level=None)
database.execute("create table if not exists chats (name primary key, messages)")


async def get_weather(city: str) -> str:
    """Current weather in a city."""
    return f"Fog in {city}"  # Made up. Call a weather service here.


box = Toolbox([get_weather])


def chat(messages):
    return client.chat.completions.create(
        model=model, messages=messages, tools=box.schemas(), stream=True, stream_options={"include_usage": True}
    )


def load(name):
    row = database.execute("select messages from chats where name = ?", (name,)).fetchone()
    return json.loads(row[0]) if row else []


def sse(kind, **data):
    return f"event: {kind}\ndata: {json.dumps(data, default=str)}\n\n"


async def answer(name, text):
    events = aiter_run(chat, [*load(name), {"role": "user", "content": text}], box)
    try:
        async with contextlib.aclosing(events):
            async for event in events:
                match event:
                    case TextDelta():
                        yield sse("text", text=event.text)
                    case CallProgress():
                        yield sse("arguments", index=event.index, tool=event.name, args=event.args)
                    case ToolStarted():
                        yield sse("started", id=event.call.id, tool=event.call.name, args=event.call.args)
                    case ToolResult():
                        yield sse("result", id=event.call.id, status=event.status, content=event.content)
                    case Turn() if event.attempts and events.run.usage.total_tokens > budget:
                        break
    except RunError:
        yield sse("error", message="The model did not answer.")
    finally:  # This runs when the client leaves, too. The history is legal, and has every result so far.
        database.execute("replace into chats values (?, ?)", (name, json.dumps(events.run.messages)))
    yield sse("end", reason=events.run.stop_reason, tokens=events.run.usage.total_tokens)


async def handle(request):
    name = request.path_params["name"]
    if request.method == "GET":
        return JSONResponse(load(name))
    return StreamingResponse(answer(name, (await request.json())["text"]), media_type="text/event-stream")


app = Starlette(routes=[Route("/chats/{name}", handle, methods=["GET", "POST"])])
listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
