"""The server's own guards, on loopback, against upstreams that the tests start."""

import asyncio
import contextlib
import http.client
import json
import socket
import threading
import time

import httpx2
import pytest

from toolcall_raw.gateway.server import MOST_BYTES, Guard

from ..support.apis import APIS, Say, sse
from ..support.common import BOX, TOOLS, calls_of, tagged
from ..support.gateway import PROTOCOLS, QUESTION, serving
from ..support.server import PATHS, Server

CHAT = PATHS["openai"]
BODY = {"messages": QUESTION, "tools": TOOLS}


def send(url, path=CHAT, body=BODY, **headers):
    with contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=20)) as connection:
        connection.request("POST", path, json.dumps(body), {key.replace("_", "-"): it for key, it in headers.items()})
        response = connection.getresponse()
        return response.status, response.read()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "evil.example"}, 403),
        ({"Origin": "http://evil.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:1"}, 200),
    ],
)
def test_a_foreign_host_or_origin(pair, headers, status):
    pair[0].play()
    assert (send(pair[1].url, **headers)[0], len(pair[0].requests)) == (status, int(status == 200))


def test_it_talks_only_to_its_upstream(pair):
    upstream, gateway = pair

    def redirect(handler):
        handler.send_response(307)
        handler.send_header("Location", other.url + CHAT)
        handler.end_headers()

    with Server() as other:
        place = other.url.removeprefix("http://")
        upstream.play(redirect)
        assert send(gateway.url, X_Forwarded_Host=place, Cookie="a")[0] == 307
        assert not {"x-forwarded-host", "cookie"} & set(map(str.lower, upstream.headers[0]))
        for path in (other.url + CHAT, f"//{place}{CHAT}", f"@{place}{CHAT}", f"/a/%2e%2e{CHAT}"):
            send(gateway.url, path, Host="localhost")
        other.shutdown()
        assert not other.requests


def test_tracing_and_key_headers_go_on_and_the_user_can_name_more(server):
    given = {"traceparent": "00-1-2-01", "x-goog-api-key": "k", "x-team": "a", "x-device": "b"}
    with serving(server.url, "--forward-header", "X-Team", "--dialects", "hermes,mistral") as gateway:
        server.play(Say(tagged("purge")))
        _, body = send(gateway.url, **given)
    assert [server.headers[0].get(it) for it in given] == ["00-1-2-01", "k", "a", None]
    assert json.loads(body)["choices"][0]["message"]["content"] == tagged("purge")


def test_another_address_needs_a_key(cli):
    status, _, error = cli("serve", "--upstream", "http://127.0.0.1:1", "--host", "0.0.0.0")
    assert (status, "needs --key" in error) == (2, True)
    guard = Guard("0.0.0.0", "k", None, ["box.lan"])
    assert [
        guard.refusal({"host": it, "x-api-key": "k"}) is None for it in ("10.0.0.5:8400", "box.lan", "evil.example")
    ] == [True, True, False]


def test_the_upstream_gets_its_own_key_and_each_change_is_printed(server):
    with serving(f"{server.url}/v1", TOOLCALL_RAW_KEY="ours", TOOLCALL_RAW_UPSTREAM_KEY="theirs") as gateway:
        server.play(Say("Hello."), Say(tagged("purge")))
        assert [send(gateway.url, Authorization=f"Bearer {it}")[0] for it in ("wrong", "ours", "ours")] == [
            401,
            200,
            200,
        ]
        assert (server.headers[0]["authorization"], "ours" in str(server.headers[0])) == ("Bearer theirs", False)
        assert gateway.stderr.readline().endswith(f"{CHAT}: mended purge (in the text)\n")


def test_a_large_body_is_refused_before_it_is_read(pair):
    with contextlib.closing(http.client.HTTPConnection(pair[1].url.removeprefix("http://"), timeout=20)) as connection:
        connection.request("POST", CHAT, b"{", {"Content-Length": str(MOST_BYTES + 1)})
        assert connection.getresponse().status == 413


def test_an_upstream_that_is_silent_or_down():
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        serving(f"http://127.0.0.1:{silent.getsockname()[1]}", "--timeout", 0.3) as gateway,
    ):
        status, body = send(gateway.url)
        assert (status, "did not answer" in json.loads(body)["error"]["message"]) == (504, True)
        silent.close()
        status, body = send(gateway.url, PATHS["anthropic"])
        assert (status, json.loads(body)["type"]) == (502, "error")


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_cancels_the_upstreams_request(pair, stream):
    (upstream, gateway), asked, closed = pair, threading.Event(), threading.Event()

    def wait(handler):
        asked.set()
        handler.rfile.read(1)
        closed.set()

    upstream.play(Say("Hm.", [("nope", {})]), wait)
    with contextlib.closing(http.client.HTTPConnection(gateway.url.removeprefix("http://"))) as connection:
        connection.request("POST", CHAT, json.dumps(BODY | {"stream": stream}))
        assert asked.wait(10)
    assert (closed.wait(2.5), len(upstream.requests)) == (True, 2)


@pytest.mark.parametrize("api", PROTOCOLS)
def test_text_comes_at_once_and_keep_alives_while_a_call_is_held(pair, api):
    (upstream, gateway), heard = pair, threading.Event()
    chunks = APIS[api].chunks(Say("Looking.", [("purge", {"prefix": "a"})]))
    beat = {
        "openai": b'"delta": {}, "finish_reason": null',
        "responses": b"response.in_progress",
        "anthropic": b"ping",
    }[api]

    def slowly(handler):
        handler.answer(200, sse(chunks[:-2], named=api != "openai"))
        heard.wait(10)
        handler.wfile.write(sse(chunks[-2:], named=api != "openai"))

    upstream.play(slowly)
    body, seen = {APIS[api].key: QUESTION, "tools": BOX.schemas(api), "stream": True}, b""
    with httpx2.stream("POST", gateway.url + PATHS[api], json=body, trust_env=False) as response:
        for piece in response.iter_bytes():
            seen += piece
            if not heard.is_set() and b"Look" in seen and beat in seen.partition(b"Look")[2]:
                assert b"purge" not in seen
                heard.set()
    assert (heard.is_set(), calls_of(BOX.parse(seen))) == (True, [("purge", {"prefix": "a"})])


def test_200_streams_stay_apart(server):
    def echo(handler):
        name = handler.headers["User-Agent"]
        events = APIS["openai"].chunks(Say(f"For {name}. " + tagged("purge", prefix=name)))
        handler.answer(200, sse(events[:6]))
        time.sleep(0.3)
        handler.wfile.write(sse(events[6:]))

    async def main(url):
        async with httpx2.AsyncClient(limits=httpx2.Limits(max_connections=None), timeout=60) as client:
            return await asyncio.gather(
                *(client.post(url, json=BODY | {"stream": True}, headers={"User-Agent": str(n)}) for n in range(200))
            )

    server.play(*[echo] * 200)
    with serving(server.url) as gateway:
        threading.Thread(target=gateway.stderr.read, daemon=True).start()
        turns = [BOX.parse(it.content) for it in asyncio.run(main(gateway.url + CHAT))]
    assert [(it.content, calls_of(it)) for it in turns] == [
        (f"For {n}.", [("purge", {"prefix": str(n)})]) for n in range(200)
    ]
