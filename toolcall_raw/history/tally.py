"""The counts in a summary."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any

from ..model.values import Call
from ..turns.pairing import History, Link, StoredCall
from .findings import Finding
from .sound import Sound

_COUNTS = (
    "conversations", "calls", "replies", "repaired", "invalid", "pending", "unanswered", "orphan_replies",
    "without_schemas", "errors", "warnings",
)  # fmt: skip
_MODELS_COUNTS = ("calls", "repaired", "invalid", "errors", "warnings")
_ANSWERED = (Link.IN_PLACE, Link.IN_TEXT)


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
        self.by_model: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)

    def add_conversation(
        self, sides: Sequence[History], model_at: Callable[[int | None], str], is_try: bool = False
    ) -> None:
        """`model_at` names the model that wrote the message at an index. A discarded try only adds its calls."""
        counts = self.counts
        counts["conversations"] += not is_try
        counts["without_schemas"] += not is_try and sides[0].reader.offered is None and any(it.slots for it in sides)
        self.by_model[model_at(None)]["calls"] += 0
        for history in sides:
            counts["orphan_replies"] += len(history.orphan_replies)
            counts["replies"] += len(history.orphan_replies)
            for slot in history.slots:
                self._add_call(slot, model_at(slot.step.entry.index if history is sides[0] else None), is_try)

    def add_sound(self, sound: Sound, model: str, has_schemas: bool) -> None:
        counts, made = self.counts, len(sound.calls)
        counts["conversations"] += 1
        counts["without_schemas"] += made > 0 and not has_schemas
        counts["calls"] += made
        counts["pending"] += sound.pending
        counts["replies"] += made - sound.pending
        self.by_model[model]["calls"] += made
        for call in sound.calls:
            self.by_tool[call.name]["calls"] += 1

    def _add_call(self, slot: StoredCall, model: str, is_try: bool) -> None:
        counts, by_tool, by_model, state = self.counts, self.by_tool[slot.name], self.by_model[model], state_of(slot)
        for key in ("calls", state) if state in counts else ("calls",):
            counts[key] += 1
            by_tool[key] += 1
            by_model[key] += 1
        counts["replies"] += slot.reply is not None
        if slot.link not in _ANSWERED and not is_try:
            counts["orphan_replies"] += slot.link in (Link.MISPLACED, Link.WRONG_ID)
            counts["pending" if slot.may_wait else "unanswered"] += 1

    def add_finding(self, finding: Finding, model: str | None) -> None:
        key = f"{finding.severity}s"
        self.counts[key] += 1
        self.by_code[finding.code] += 1
        if finding.tool:
            self.by_tool[finding.tool][key] += 1
        if model is not None:
            self.by_model[model][key] += 1

    def merge(self, other: Tally) -> None:
        for key, count in other.counts.items():
            self.counts[key] += count
        self.by_code.update(other.by_code)
        for own, others in ((self.by_tool, other.by_tool), (self.by_model, other.by_model)):
            for name, counts in others.items():
                own[name].update(counts)

    def as_json(self) -> dict[str, Any]:
        by_tool = {name: dict(sorted(counts.items())) for name, counts in sorted(self.by_tool.items())}
        by_model = {name: {key: it[key] for key in _MODELS_COUNTS} for name, it in sorted(self.by_model.items())}
        return {**self.counts, "by_code": dict(self.by_code), "by_tool": by_tool, "by_model": by_model}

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
