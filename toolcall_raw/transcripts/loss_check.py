"""The one check that `fix` and `convert` lose nothing, whatever a record's format.

Each string of the record must be in what is written, or be named in the report. What a user, a model or a tool said
must be written, or else the record is not mended or converted. Any other string is reported by its place, and never by
its value, which may be a secret.

A string may be split, joined to another, or encoded anew on its way. So what is compared are its phrases: the runs of
words between its punctuation.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ..history.fix import Change
from ..model import jsondata
from ..model.jsondata import as_text, nested_in, pair_surrogates, shorten
from ..model.message import Attachment, CallPart, Opaque, Reasoning, Refusal, Reply, Text
from ..model.values import Call
from ..scan.patterns import FILLERS
from ..turns.pairing import History
from ..wire import text
from ..wire.fields import IS_LABEL
from .files import Item
from .traffic import Capture

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[bfnrt]|)|&(?:#?\w{2,5};)+")  # JSON's, at any depth, and HTML's.
_PHRASE = re.compile(r"[^\W_]+(?: [^\W_]+)*")
_TAG = re.compile(r"<\|(?:open|close)\|>[^<>]{0,200}|<(?!!)[^<>]{1,200}>|\[/?[A-Z_ ]+\]")
# These keys and words only say in what form a thing is stored, and each API or dialect has its own.
_FORM_KEYS = ("type", "role", "from", "kind", "part_kind", "status", "object", "index", "$ref", "$schema")
_IN_RESULT = re.compile(r"\b(?:output|results?)\b")  # There, a "status" or a "type" is the tool's own word.
_OTHER_WORDS = """all analysis api application array auto base64 boolean cdata code data default endoftext final
functioncall image integer jpeg none null number object png response string system text thought user"""
_FORM_WORDS = FILLERS.union(_OTHER_WORDS.split())
_NAMED_BY = {
    "reasoning_dropped": Reasoning, "orphan_reasoning": Reasoning, "part_dropped": Opaque, "media_dropped": Attachment,
}  # fmt: skip
_DEEPEST_PLACE = 3


class WouldLose(Exception):
    """Writing the record anew would lose something, so it is left as it is."""


def unreported(items: list[Item], written: Any, report: Sequence[Change] = (), said: Any = ()) -> list[Change]:
    """The loss that the report still lacks, if any. `said` are the messages that the items were read as.

    It raises `WouldLose` if something that was said would be lost.
    """
    whole = {it if type(it) is str else str(it) for it in nested_in(written) if type(it) in (str, int)}
    strings = [found for it in items for found in _strings_in(it.value, whole)]  # Most cross as they are.
    kept = _phrases([written, [it.message for it in report]]) if strings else set()
    missing = [(keys, lost) for keys, each in strings if (lost := _phrases(each) - kept)]
    lost = {phrase for _, each in missing for phrase in each}
    excused = _excused(History(said, None, mixed=True), lost, report) if lost else lost
    named = set(re.findall(r" ([^ ,]+),", "".join(f"{it.message}," for it in report if it.code == "field_dropped")))
    left = (keys for keys, each in missing if named.isdisjoint(keys) and _beyond_form(each - excused))
    places = ", ".join(dict.fromkeys(shorten(".".join(keys[:_DEEPEST_PLACE]), 200) or "its top" for keys in left))
    return [Change("field_dropped", f"left out all or part of what stands at {places}", -1)] if places else []


def _phrases(value: Any) -> set[str]:
    """The phrases in a value. Those of "High water: 06:10" are "high water", "06" and "10", also within JSON text."""
    plain = _ESCAPE.sub(lambda it: chr(int(it[1], 16)) if it[1] else "|", as_text(value) or jsondata.dumps(value))
    return set(_PHRASE.findall(pair_surrogates(plain).lower()))


def _beyond_form(phrases: set[str]) -> set[str]:
    """The phrases that are more than the words of a format, such as "tool call"."""
    return {it for it in phrases if not _FORM_WORDS.issuperset(it.split())}


def _strings_in(value: Any, whole: set[str], keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each string or number that is not in `whole`, after the keys that lead to it, also within JSON stored as text."""
    value = jsondata.load(value) if type(value) is str and value.startswith(("[", "{")) else value
    if isinstance(value, dict) and value.keys() == {"key", "value"} and isinstance(value["value"], dict):
        yield from _strings_in(list(value["value"].values()), whole, (str(value["key"]),))  # OTLP's form of a member.
    elif isinstance(value, (dict, list)):
        for key, it in value.items() if isinstance(value, dict) else zip(itertools.repeat(None), value):
            if type(it) is not str or it not in whole:
                yield from _strings_in(it, whole, keys if key is None else (*keys, str(key)))
    elif isinstance(value, Capture):
        yield ("the stream's chunks",), str([it.value for it in value.items])
    elif isinstance(value, (str, int, float)) and not isinstance(value, bool):
        is_of_form = keys and keys[-1] in _FORM_KEYS and len(str(value)) <= 40 and not _IN_RESULT.search(".".join(keys))
        written = as_text(value) or jsondata.dumps(value)
        yield from [] if is_of_form or written in whole else [(keys, written)]


def _excused(history: History, lost: set[str], report: Sequence[Change]) -> set[str]:
    """The phrases that need no more report: ids, markup, and parts that a loss has named. It may raise `WouldLose`."""
    parts = [it for message in history.messages for part in message.parts for it in (part, *getattr(part, "media", ()))]
    kinds = {_NAMED_BY.get(it.code) for it in report}
    calls = [it for step in history.turns for it in step.parsed.checked]
    ids = [it.id for it in (*parts, *(call.part for call in calls)) if isinstance(it, (CallPart, Reply))]
    thoughts = [it.parsed.reasoning for it in history.turns if Reasoning in kinds]
    excused = _phrases([ids, thoughts, [it for it in parts if type(it) in kinds]])
    # A repair may remove a comment, say. That is reported by its place.
    debris = _phrases([it.part.source for it in calls if not isinstance(it.verdict, Call) or it.verdict.repairs])
    for index, message in enumerate(history.messages):
        for part in message.parts:
            whole = part.text if isinstance(part, (Text, Refusal, Reply)) else ""
            whole = part.source if isinstance(part, CallPart) and not part.outside_call_field else whole
            if missing := (_phrases(whole) & lost) - excused:
                words = _without_markup(whole) if isinstance(part, Text) else missing
                if (missing & words) - debris:
                    raise WouldLose(f"a part of message {index} would be lost, such as a result in the model's turn")
                excused |= missing - words
    return excused


def _without_markup(said: str) -> set[str]:
    results = (result for result, _ in text.results_in(said))
    return _beyond_form(_phrases(_TAG.sub("|", "|".join([IS_LABEL.sub("", text.beside_results(said)), *results]))))
