"""`serve`: the gateway as a server."""

from __future__ import annotations

import argparse
import logging
import os

from ..model.errors import UsageError
from .console import Console


def add_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--upstream", required=True, metavar="URL", help="the model's server; its key is TOOLCALL_RAW_UPSTREAM_KEY")
    add("--port", type=int, default=8400, help="default: 8400")
    add("--host", default="127.0.0.1", help="any address but the default, 127.0.0.1, needs a key")
    add("--key", help="what clients must send as their API key (default: TOOLCALL_RAW_KEY)")
    add("--allow-host", action="append", default=[], metavar="NAME", help="another name under which clients reach it")
    add("--retries", type=int, default=2, metavar="N", help="how often to ask again for a valid call (default: 2)")
    add("--emulate", action="store_true", help="put the tools into the prompt, for a model with no tool support")
    add("--guess", action="append", default=[], metavar="TOOL", help="a tool for which a wrong guess is harmless")
    add("--dialects", metavar="NAMES", help="the only text dialects to read, with commas between; empty for none")
    add("--forward-header", action="append", default=[], metavar="NAME", help="another header to pass on")
    add("--record", metavar="FILE", help="append each request and response, for replay and check")
    add(
        "--timeout",
        type=float,
        default=600,
        metavar="SECONDS",
        help="how long the upstream may be silent (default: 600)",
    )


def serve(options: argparse.Namespace, console: Console) -> int:
    try:
        from ..gateway import Transport, server
        from ..gateway.guard import Guard
    except ModuleNotFoundError as error:
        raise UsageError(
            f"serve needs {error.name}: install toolcall-raw with its extra, as toolcall-raw[gateway]"
        ) from None
    key, upstream_key = options.key or os.environ.get("TOOLCALL_RAW_KEY"), os.environ.get("TOOLCALL_RAW_UPSTREAM_KEY")
    guard = Guard(options.host, key, upstream_key, options.allow_host, options.forward_header)
    dialects = None if options.dialects is None else options.dialects.replace(",", " ").split()
    transport = Transport(
        server.direct(),
        retries=options.retries,
        emulate=options.emulate,
        guess=options.guess,
        dialects=dialects,
        record=options.record,
    )
    app = server.Gateway(options.upstream, transport, guard, options.timeout)
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("toolcall_raw.gateway").setLevel(logging.INFO)
    with server.listen(options.host, options.port) as listener:
        host = f"[{options.host}]" if ":" in options.host else options.host
        console.warn(f"Serving on http://{host}:{listener.getsockname()[1]}")
        server.serve(app, listener)
    return 0
