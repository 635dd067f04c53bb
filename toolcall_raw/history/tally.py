"""The counts in a summary."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Any

from ..model.values import Call
from .findings import Finding
from .pairing import History, Link, StoredCall

_COUNTS = (
    "conversations", "calls", "replies", "repaired", "invalid", "pending", "unanswered", "orphan_replies",
    "without_schemas", "errors", "warnings",
)  # fmt: skip


def state_of(slot: StoredCall) -> str:
    """One of "ok", "repaired" and "invalid"; or "repeated", for a call that only copies another."""
    calls = [verdict for verdict in slot.verdicts if isinstance(verdict, Call)]
    if not calls:
        return "invalid" if slot.verdicts else "repeated"
    return "repaired" if any(call.repairs for call in calls) else "ok"


class Tally:
    """Calls and replies count as a server sees them: a reply with a wrong id is an orphan, and its call unanswered."""

    def __init__(self) -> None:
        self.counts = dict.fromkeys(_COUNTS, 0)
        self.by_code: collections.Counter[str] = collections.Counter()
        self.by_tool: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)

    def add_history(self, history: History) -> None:
        counts = self.counts
        counts["conversations"] += 1
        counts["without_schemas"] += bool(history.slots) and history.box.tools is None
        counts["orphan_replies"] += len(history.orphan_replies)
        counts["replies"] += len(history.orphan_replies)
        for slot in history.slots:
            for key in ("calls", state_of(slot)):
                if key in counts:
                    counts[key] += 1
                    self.by_tool[slot.name][key] += 1
            counts["replies"] += slot.reply is not None
            counts["orphan_replies"] += slot.link in (Link.MISPLACED, Link.WRONG_ID)
            if slot.link not in (Link.IN_PLACE, Link.IN_TEXT):
                counts["pending" if slot.may_wait else "unanswered"] += 1

    def merge(self, other: Tally) -> None:
        for key, count in other.counts.items():
            self.counts[key] += count
        self.by_code.update(other.by_code)
        for name, counts in other.by_tool.items():
            self.by_tool[name].update(counts)

    def add_findings(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self.counts[f"{finding.severity}s"] += 1
            self.by_code[finding.code] += 1
            if finding.tool:
                self.by_tool[finding.tool][f"{finding.severity}s"] += 1

    def as_json(self) -> dict[str, Any]:
        by_tool = {name: dict(sorted(counts.items())) for name, counts in sorted(self.by_tool.items())}
        return {**self.counts, "by_code": dict(self.by_code), "by_tool": by_tool}

    def lines(self) -> list[str]:
        counts = self.counts
        calls = ", ".join(f"{counts[key]:,} {key}" for key in ("repaired", "invalid", "pending", "unanswered"))
        lines = [
            f"{plural(counts['conversations'], 'conversation')}, {plural(counts['calls'], 'call')}: {calls}; "
            f"{plural(counts['orphan_replies'], 'orphan reply', 'orphan replies')}",
            f"{plural(counts['errors'], 'error')}, {plural(counts['warnings'], 'warning')}",
        ]
        if unchecked := counts["without_schemas"]:
            lines.append(f"There were no schemas to check against in {plural(unchecked, 'conversation')}.")
        return lines


def plural(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"
