"""What a call means beside the rest of its turn: it may be a copy of another, or have its arguments lying elsewhere."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from ..model.faults import STRAY_ARGUMENTS, Fault
from ..model.judged import Verdict, identity
from ..model.message import CallPart, Standing, is_empty
from ..model.names import resolve_name
from ..model.values import Call
from .offered import Offered

_BESIDE_NATIVE = Fault("ambiguous", "it was written as text beside your other calls; make it the way you made those")
_ONLY_MENTIONED = ("quoted", "in_reasoning", "in_result", "copied")
_FIRST_KEY = re.compile(r"""^[ \t]*\{\s{0,40}["']?([^"':\n{}]{1,128})["']?[ \t]*:""", re.MULTILINE)
_MARKER = re.compile(r"<[^<>\s=]*[>=]|</?[^<>\n]{0,40}\Z|\[/?[A-Z_]+\]")
_WORD = re.compile(r"[^\W_]+")
_ENVELOPE = "name arguments parameters parameter function functions invoke tool call type to json commentary assistant"
# A tag or a label, and then words with no key among them.
_CAPTION = re.compile(r"(?:<[^<>{}]*>|Action: ?[\w.-]{1,128})(?P<words>[^<>{}\[\]=]*)(?:</[^<>]*>)?")
_SENTENCE_END = re.compile(r"(?:\w(?:[.!:…]|\.\.\.)|。)\Z")  # Not that of "git add ."


def drop_copies(
    calls: Sequence[CallPart], text: str, offered: dict[str, Offered] | None, judge: Callable[[CallPart], Verdict]
) -> list[CallPart | None]:
    """Each call, refused if the others put it in doubt; or None if it is only a trace of one of them."""
    native = [call for call in calls if not call.outside_call_field]
    weighed: list[CallPart | None] = list(calls)
    if native and len(native) < len(calls):
        traces = _Traces(native, judge)
        weighed = [traces.weighed(it) if it.outside_call_field else it for it in calls]
    if any(is_empty(call.arguments) for call in native):
        # What has arguments, and either no name or no place of its own.
        loose = [it for it in calls if not is_empty(it.arguments) or (it.written and it.fault and it.name)]
        owners = {
            resolve_name(it.name, offered)
            for it, kept in zip(calls, weighed, strict=True)
            if kept and it.outside_call_field
        }
        owners |= {"" for it in loose if not it.name}
        twins, keys = {(it.id, it.name) for it in loose if it.id}, set(_FIRST_KEY.findall(text))
        for place, call in enumerate(calls):
            if not call.outside_call_field and is_empty(call.arguments):
                tool = (offered or {}).get(name := resolve_name(call.name, offered))
                in_text = not keys.isdisjoint(tool.validator.declared) if tool else text.lstrip().startswith("{")
                if in_text or not owners.isdisjoint(("", name)) or (call.id, call.name) in twins:
                    weighed[place] = call.refused(STRAY_ARGUMENTS)
    return weighed


class _Traces:
    """Knows what is only a trace of the native calls: a copy, whole or in part, a leftover marker or a caption."""

    def __init__(self, native: list[CallPart], judge: Callable[[CallPart], Verdict]) -> None:
        self._judge = judge
        verdicts = list(map(judge, native))
        self._names = {"", *(it.name for it in verdicts)}
        self._values = {v for it in verdicts if isinstance(it, Call) for v in it.args.values() if isinstance(v, str)}
        self._made = set(map(identity, verdicts))
        self._written = {(call.name, "".join(call.source.split())) for call in native if not is_empty(call.arguments)}
        self._words = set(_WORD.findall(" ".join((_ENVELOPE, *(f"{it.id} {it.name} {it.source}" for it in native)))))

    def weighed(self, call: CallPart) -> CallPart | None:
        """None for a trace. Words after a tag may be a value instead: "<search>pizza" is doubtful, and no caption."""
        if self._has(call):
            return None
        is_theirs = call.arguments is None and call.name in self._names
        if is_theirs and call.written and (caption := _CAPTION.fullmatch(call.source.strip())):
            if self._only_describes(caption["words"].strip()):
                return None
            call = call._replace(written=call.written._replace(standing=Standing.DOUBTFUL))
        return call.refused(_BESIDE_NATIVE)

    def _only_describes(self, words: str) -> bool:
        """Whether they are none, a sentence, or go on to a native call's value, as "Reading a.txt" does."""
        is_sentence = _SENTENCE_END.search(words) and (" " in words or not words.isascii())
        return not words or bool(is_sentence) or not self._values.isdisjoint(words.split()[1:])

    def _has(self, call: CallPart) -> bool:
        if call.fault and call.fault.reason in _ONLY_MENTIONED:
            return True
        verdict = self._judge(call if call.arguments is None else call._replace(fault=None))
        if isinstance(verdict, Call):
            return identity(verdict) in self._made
        text = "".join(call.source.split())
        if any(
            name == verdict.name and said in text and "{" not in text.replace(said, "") for name, said in self._written
        ):
            return True
        *whole, last = ["", *_WORD.findall(_MARKER.sub(" ", f"{call.name} {call.source}"))]  # The last may be cut.
        return self._words.issuperset(whole[1:]) and any(word.startswith(last) for word in self._words)
