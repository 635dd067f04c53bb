"""Reads the lines of a data set, in which each record tends to repeat the same long list of tools."""

from __future__ import annotations

import os
import re
from typing import Any

from ..model import exact

_TOOLS = re.compile(r'"tools"\s*:\s*(?=\[)')
_WORTH_KEEPING = 500
_MARK = os.urandom(8).hex()


class LineDecoder:
    """Where a line holds the very text of the last line's tools, it gets the same list, which is not read again."""

    def __init__(self) -> None:
        self._text = ""
        self._tools: Any = None

    def decode(self, line: str) -> Any:
        start = key.end() if (place := line.find('"tools"')) > 0 and (key := _TOOLS.match(line, place)) else 0
        if start and self._text and line.startswith(self._text, start):
            try:
                record = exact.loads(f'{line[:start]}"{_MARK}"{line[start + len(self._text) :]}')
            except ValueError:
                record = None
            if isinstance(record, dict) and record.get("tools") == _MARK:
                record["tools"] = self._tools
                return record
        record = exact.loads(line)
        if start and isinstance(record, dict) and "tools" in record and len(line) - start > _WORTH_KEEPING:
            self._remember(line, start)
        return record

    def _remember(self, line: str, start: int) -> None:
        if not self._text or hash(line) % 16 == 0:  # Where every line has other tools, this would only cost.
            self._tools, end = exact.DECODER.raw_decode(line, start)
            self._text = line[start:end]
