"""An upstream on loopback that gives any body or events, and builders for those. They are written, not recorded."""

import contextlib
import http.server
import json
import threading

import httpx2
import openai

from toolcall_raw.gateway import Transport

PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
NAMES = ("read_file", "delete_file")
CHAT_TOOLS = [{"type": "function", "function": {"name": name, "parameters": PATH}} for name in NAMES]
RESPONSES_TOOLS = [{"type": "function", "name": name, "parameters": PATH} for name in NAMES]
ASK = [{"role": "user", "content": "Go on."}]


@contextlib.contextmanager
def upstream(*replies):
    """Gives the replies in turn, and the last one from then on. A reply is a dict (JSON), a list (events), or a
    function of the handler that returns one of those, or answers by itself."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.requests.append(self.body)
            reply = replies[min(len(server.requests), len(replies)) - 1]
            with contextlib.suppress(ConnectionError):
                reply = reply(self) if callable(reply) else reply
                if isinstance(reply, dict):
                    self.answer(json.dumps(reply).encode())
                elif reply is not None:
                    self.answer(sse(reply), "text/event-stream")

        def answer(self, body, kind="application/json", status=200, **headers):
            self.send_response(status)
            for name, value in {"content-type": kind, **headers}.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 512

    server = Server(("127.0.0.1", 0), Handler)
    server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def sse(events):
    def named(event):
        return f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""

    return "".join(f"{named(it)}data: {it if isinstance(it, str) else json.dumps(it)}\n\n" for it in events).encode()


def _options(gateway, options):
    transport = Transport(httpx2.HTTPTransport(), **options) if gateway else httpx2.HTTPTransport()
    return {"api_key": "test", "max_retries": 0, "timeout": 60, "http_client": httpx2.Client(transport=transport)}


def openai_client(server, gateway=True, **options):
    return openai.OpenAI(base_url=f"{server.url}/v1", **_options(gateway, options))


def call(name, arguments, id="call_1"):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": id, "type": "function", "function": {"name": name, "arguments": text}}


def completion(content=None, calls=(), **more):
    message = {"role": "assistant", "content": content} | ({"tool_calls": list(calls)} if calls else {})
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], **more}


def chunk(delta, finish_reason=None, choice=None, **more):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason, **(choice or {})}]
    return {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices, **more}


def pieces(text, size=4):
    return [text[start : start + size] for start in range(0, len(text), size)]


def chunks(content="", calls=()):
    deltas = [{"role": "assistant"}, *({"content": it} for it in pieces(content))]
    deltas += ({"tool_calls": [{"index": index, **it}]} for index, it in enumerate(calls))
    return [*map(chunk, deltas), chunk({}, "tool_calls" if calls else "stop"), "[DONE]"]


def said(text, id="msg_1", **more):
    part = {"type": "output_text", "text": text, "annotations": [], **more}
    return {"type": "message", "id": id, "role": "assistant", "status": "completed", "content": [part]}


def response(*items, status="completed"):
    return {"id": "r", "object": "response", "created_at": 1, "model": "m", "status": status, "output": list(items)}


def response_events(*items):
    events = [{"type": "response.created", "response": response(status="in_progress")}]
    for index, item in enumerate(items):
        place, emptied = {"output_index": index, "item_id": item["id"]}, {"content": [], "arguments": ""}
        opened = item | {key: it for key, it in emptied.items() if key in item}
        events.append({"type": "response.output_item.added", "output_index": index, "item": opened})
        if item["type"] == "function_call":
            events.append({"type": "response.function_call_arguments.delta", **place, "delta": item["arguments"]})
        for number, part in enumerate(item["content"] if item["type"] == "message" else ()):
            at, key = place | {"content_index": number}, "text" if "text" in part else "refusal"
            blank = part | {key: ""} | ({"annotations": []} if key == "text" else {})
            events.append({"type": "response.content_part.added", **at, "part": blank})
            for piece in pieces(part[key]):
                odds = [{"token": piece, "logprob": -0.5, "top_logprobs": []}] * ("logprobs" in part)
                events.append({"type": f"response.{part['type']}.delta", **at, "delta": piece, "logprobs": odds})
            for n, note in enumerate(part.get("annotations", ())):
                kind = "response.output_text.annotation.added"
                events.append({"type": kind, **at, "annotation_index": n, "annotation": note})
            events.append({"type": f"response.{part['type']}.done", **at, key: part[key]})
            events.append({"type": "response.content_part.done", **at, "part": part})
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": "response.completed", "response": response(*items)})
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def message(*blocks, stop_reason="end_turn"):
    usage = {"input_tokens": 1, "output_tokens": 1}
    fields = {"id": "m", "type": "message", "role": "assistant", "model": "m", "usage": usage}
    return fields | {"content": list(blocks), "stop_reason": stop_reason, "stop_sequence": None}
