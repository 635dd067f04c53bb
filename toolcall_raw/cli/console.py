"""`Console`: all that the commands print, and the progress bar.

Nothing that a model or a tool wrote reaches a terminal raw, since it could hold escape codes.
"""

from __future__ import annotations

import contextlib
import io
import json
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ..history.show import UNSAFE, Style, escape


def safe_json(value: Any, indent: int | None = None) -> str:
    return without_controls(json.dumps(value, ensure_ascii=False, indent=indent))


def without_controls(text: str) -> str:
    return UNSAFE.sub(lambda char: char[0] if char[0] in "\r\n\t" else f"\\u{ord(char[0]):04x}", text)


class Console:
    def __init__(self, full: bool = False) -> None:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")  # A legacy code page cannot show every character.
        colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self.style = Style(colour, None if full else Style.width)
        self._bar: Any = None

    def say(self, line: str = "") -> None:
        """Prints a line for people. The caller has escaped what is not ours."""
        self._clear_bar()
        print(line)

    def warn(self, line: str) -> None:
        self._clear_bar()
        sys.stdout.flush()
        print(escape(line), file=sys.stderr)

    def data(self, text: str) -> None:
        """Prints text for programs, which is UTF-8 whatever the console's code page."""
        self._clear_bar()
        if sys.stdout.isatty():
            text = without_controls(text)
        sys.stdout.buffer.write(text.encode("utf-8", "surrogateescape"))

    def _clear_bar(self) -> None:
        if self._bar is not None and self._bar.last_print_n:
            self._bar.clear()

    @contextlib.contextmanager
    def progress(self, path: str) -> Iterator[Callable[[int], object]]:
        """Gives a function to call with the bytes done. The bar shows only on a terminal, and after half a second."""
        if path == "-" or not sys.stderr.isatty() or not os.path.isfile(path):
            yield lambda done: None
            return
        from tqdm import tqdm

        size = os.path.getsize(path)
        with tqdm(total=size, desc=escape(path), unit="B", unit_scale=True, delay=0.5, leave=False) as bar:
            self._bar = bar
            try:
                yield lambda done: bar.update(done - bar.n)
            finally:
                self._bar = None
