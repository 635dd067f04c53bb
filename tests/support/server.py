"""A real HTTP server on loopback. It plays a script, and answers 400 to a history that the API would reject."""

import dataclasses
import json
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .apis import APIS, Rejected, Say
from .common import pieces

PATHS = {
    "openai": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/models/m:",
    "ollama": "/api/chat",
    "bedrock": "/model/m/converse",
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        name = next(name for name, path in PATHS.items() if path in self.path)
        api, server = APIS[name], self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])).decode("utf-8"))
        server.requests.append(request)
        server.headers.append(self.headers)
        try:
            server.results = api.check(request[api.key])
        except Rejected as error:
            return self.answer(400, {"error": {"message": str(error), "type": "invalid_request_error"}})
        say = server.script.pop(0) if server.script else Say("Done.")
        if callable(say):
            return say(self)
        if isinstance(say, tuple):
            return self.answer(*say)
        say = dataclasses.replace(say, serial=len(server.requests))
        if request.get("stream") or "streamGenerateContent" in self.path or self.path.endswith("-stream"):
            return self.answer(200, api.body(say))
        return self.answer(200, api.response(say))

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if isinstance(body, bytes) else "application/json")
        self.end_headers()
        for piece in pieces(body if isinstance(body, bytes) else json.dumps(body).encode(), 61):
            self.wfile.write(piece)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.play()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def play(self, *script):
        """Each step is a `Say`, a status and a body, or a function of the handler. Then comes "Done."."""
        self.script, self.requests, self.headers, self.results = list(script), [], [], []

    def post(self, api, history, **fields):
        body = json.dumps({APIS[api].key: history, **fields}, ensure_ascii=False, allow_nan=False).encode()
        return urllib.request.urlopen(urllib.request.Request(self.url + PATHS[api], body), timeout=30)

    def accepts(self, api, history):
        try:
            with self.post(api, history) as response:
                response.read()
        except urllib.error.HTTPError as error:
            with error:
                error.read()
            return False
        return True
