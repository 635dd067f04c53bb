"""`Recorder`: appends one line of JSON a round to the file that `record` names, for `replay` and `check` to read.

Other runs and the gateway may be writing the same file, so each line is one write.
"""

from __future__ import annotations

import os

from ..model import jsondata
from ..model.jsondata import sendable
from ..model.values import Json, UsageError


class Recorder:
    """With no path it does nothing. A path that cannot be written fails here, before the model is asked."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self._path = path
        try:
            if path is not None:
                open(os.fspath(path), "ab", opener=_privately).close()
        except (OSError, TypeError) as error:
            raise UsageError(f"record cannot write to {path!r}: {error}") from None

    def write(self, record: Json | None) -> None:
        if self._path is None or record is None:
            return
        try:
            text = jsondata.dumps(record)
        except (TypeError, ValueError, RecursionError):  # The app's own messages may hold anything.
            text = jsondata.dumps(sendable(record))
        with open(self._path, "a+b", buffering=0, opener=_privately) as file:
            if is_torn := file.seekable() and file.seek(0, os.SEEK_END) > 0:  # A crash may have left half a line.
                file.seek(-1, os.SEEK_END)
                is_torn = file.read(1) != b"\n"
            # One write to a file that is open for appending is never mixed with another's.
            line = jsondata.escape_surrogates(text).encode() + b"\n"
            file.write(b"\n" + line if is_torn else line)


def _privately(path: str, flags: int) -> int:
    """A new file holds conversations, so only its owner may read it."""
    return os.open(path, flags, 0o600)
