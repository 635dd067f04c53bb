"""Runs the command line where no fixture is at hand."""

import contextlib
import io
import subprocess

from toolcall_raw.cli.main import main


def cli(*args):
    """The command line, in this process."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(list(map(str, args)))
    return subprocess.CompletedProcess(args, status, out.buffer.getvalue().decode(), err.getvalue())
