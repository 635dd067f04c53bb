"""A web app whose refunds wait for a person: python refunds.py BASE_URL MODEL DATABASE

POST /ask with {"text": …} starts a run. If it pauses, POST /decide with {"run": …, "approve": true} goes on.
The X-User header stands in for your own sign-in.
"""

import json
import sqlite3
import sys
import urllib.request
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

from toolcall_raw import Injected, Toolbox, run, tool

base_url, model, path = sys.argv[1:]
database = sqlite3.connect(path, isolation_level=None)
database.execute("create table if not exists paused (run primary key, user, messages, ids)")
database.execute("create table if not exists refunds (user, item)")


@tool(once=True)
def refund(order: int, user: Injected[str]) -> str:
    """Refund one of the user's orders."""
    database.execute("insert into refunds values (?, ?)", (user, order))
    return f"Refunded order {order}."


box = Toolbox([refund])


def chat(messages):
    body = json.dumps({"model": model, "messages": messages, "tools": box.schemas()}).encode()
    request = urllib.request.Request(f"{base_url}/chat/completions", body, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as response:
        return response.read()


def go_on(user, messages, decisions=None):
    outcome = run(
        chat, messages, box, context={"user": user}, pause=lambda call: call.name == "refund", resume=decisions
    )
    if outcome.stop_reason != "paused":
        return 200, {"answer": outcome.content}
    run_id, ids = uuid.uuid4().hex, [call.id for call in outcome.pending]
    database.execute(
        "insert into paused values (?, ?, ?, ?)", (run_id, user, json.dumps(outcome.messages), json.dumps(ids))
    )
    return 202, {"run": run_id, "pending": [{"tool": call.name, **call.args} for call in outcome.pending]}


def decide(user, run_id, approved):
    stored = database.execute("select messages, ids from paused where run = ? and user = ?", (run_id, user)).fetchone()
    # Only the request that deletes the row goes on, so a second click cannot refund twice.
    if not stored or not database.execute("delete from paused where run = ?", (run_id,)).rowcount:
        return 404, {"error": "No such run is waiting."}
    return go_on(user, json.loads(stored[0]), dict.fromkeys(json.loads(stored[1]), approved))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        user, body = self.headers["X-User"], json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/decide":
            status, reply = decide(user, body["run"], body["approve"] is True)
        else:
            status, reply = go_on(user, [{"role": "user", "content": body["text"]}])
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


server = HTTPServer(("127.0.0.1", 0), Handler)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
