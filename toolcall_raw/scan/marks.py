"""Ids for calls that stood in the text. Each is nine letters and digits, and says how its call was written.

Four characters are a serial number, and five are a checksum of that and the mark. Apps store these ids, so neither the
sum nor a mark's name may change. Of random ids, one in 20 million passes for one of ours.
"""

from __future__ import annotations

import functools
import itertools
import os
import zlib

from ..model.message import CallPart, Standing
from ..model.names import ALPHABET, new_id
from .forms import FORMS

# The other marks are the dialects. Such a call was sound and tagged, so its server does not parse calls at all.
UNSURE = "unsure"  # Any server might have left it in the text.
DOUBTED = "doubted"  # It may be no call, and its text is still in the message.

_SERIALS, _SUMS = len(ALPHABET) ** 4, len(ALPHABET) ** 5
_MARKS = {zlib.crc32(mark.encode()) % _SUMS: mark for mark in (*FORMS, UNSURE, DOUBTED)}
_count = itertools.count()


def id_for(call: CallPart, from_server: bool) -> str | None:
    """A new id for a call in the text, or None if the one that the model gave it serves."""
    written = call.written
    if written is None or written.standing is Standing.DOUBTFUL:
        return written and marked_id(DOUBTED)
    # Servers strip an end tag that is a stop string.
    is_whole = all(it.code in ("missing_tag", "leaked_token") for it in written.repairs)
    is_sound = is_whole and not call.fault and written.standing is not Standing.WHOLE_REPLY
    if from_server and is_sound:
        return marked_id(written.dialect if written.dialect in FORMS else "tool")
    return None if call.id else marked_id(UNSURE)


def marked_id(mark: str) -> str:
    serial = _spelt((_first_serial(os.getpid()) + next(_count)) % _SERIALS, 4)
    return serial + _spelt((_sum_of(serial) + zlib.crc32(mark.encode())) % _SUMS, 5)


def mark_of(call_id: str) -> str | None:
    """What an id of ours says of its call in the text, or None for any other id."""
    if len(call_id) != 9 or not (call_id.isascii() and call_id.isalnum()):
        return None
    given = functools.reduce(lambda value, char: value * len(ALPHABET) + ALPHABET.index(char), call_id[4:], 0)
    return _MARKS.get((given - _sum_of(call_id[:4])) % _SUMS)


def renewed(call_id: str) -> str:
    """Another id, with the same mark if this has one."""
    return marked_id(mark) if (mark := mark_of(call_id)) else new_id()


@functools.cache
def _first_serial(process: int) -> int:
    """Counting keeps one process's ids apart, and a random start those of several, forked ones too."""
    return int.from_bytes(os.urandom(8), "big")


def _sum_of(serial: str) -> int:
    return zlib.crc32(serial.encode())


def _spelt(value: int, length: int) -> str:
    return "".join([ALPHABET[value // len(ALPHABET) ** place % len(ALPHABET)] for place in reversed(range(length))])
