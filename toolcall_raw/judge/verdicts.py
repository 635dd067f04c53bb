"""`Judge`: gives each of a turn's calls an id of its own and a verdict.

Most calls are sound JSON that fits its schema, and are accepted here. All others go to `rules.py`. The second part
weighs each call against the rest of its turn, since a server may send one call twice, or part it from its arguments.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Hashable, Sequence

from ..model.jsondata import copied
from ..model.message import (
    STRAY_ARGUMENTS,
    UNREADABLE,
    CallPart,
    CheckedCall,
    Fault,
    Kind,
    Placement,
    Verdict,
    identity,
    is_empty,
    is_marked,
)
from ..model.names import new_id, resolve_name
from ..model.values import Call, Limits
from ..repair.escapes import has_unmeant_escape
from ..repair.strict import decode_strict, spelling
from .leaked_markup import swallowed_markup
from .rules import MeaningRules
from .validate import Offered

_AFTER_NATIVE = CallPart._fields.index("native") + 1
_NOTHING_SPECIAL = CallPart("", None)[_AFTER_NATIVE:]


class Judge:
    def __init__(self, offered: dict[str, Offered] | None, limits: Limits, guessed: frozenset[str]) -> None:
        self._rules = MeaningRules(offered, limits, guessed)
        self._offered = offered
        self._limits = limits

    def judge_all(self, calls: Sequence[CallPart], text: str = "") -> list[CheckedCall]:
        """Judges a turn's calls. `text` is what the model said beside them. A call that only repeats another is left
        out.
        """
        checked: list[CheckedCall] = []
        seen: dict[str, set[Hashable] | CallPart] = {}
        most = self._limits.calls
        weighed: Sequence[CallPart | None] = calls
        if calls and (text or len(calls) > 1):
            weighed = drop_copies(calls, text, self._offered, lambda call: self._judge(call, "", 0)[0].verdict)
        for place, call in enumerate(weighed):
            if call is None or (call.id in seen and _is_repeat(call, seen)):
                continue
            call_id = call.id if call.id and seen.setdefault(call.id, call) is call else new_id()
            checked += self._judge(call, call_id, place)
            if len(checked) > most:
                fault = Fault("too_large", f"this call and all after it are past the limit of {most} calls in one turn")
                first = checked[most]
                surplus = CallPart(first.verdict.name, "", fault=fault)
                checked[most:] = self._judge(surplus, first.verdict.id, len(calls))
                break
        return checked

    def _judge(self, call: CallPart, call_id: str, place: int) -> list[CheckedCall]:
        """Gives one call its verdict, or several for `{…}{…}`. Most are sound JSON that fits, and need no rule."""
        name, is_object, limits = call.name, type(call.arguments) is dict, self._limits
        offered = self._offered.get(name) if self._offered else None
        is_usual = (offered or (self._offered is None and name.isidentifier())) and call[
            _AFTER_NATIVE:
        ] == _NOTHING_SPECIAL
        text = call.source if is_usual and is_object else call.arguments
        if is_usual and type(text) is str and len(text) <= limits.input_chars:
            args, declared = decode_strict(text, limits.depth), offered.validator.declared if offered else {}
            is_declared = type(args) is dict and (not offered or args.keys() <= declared.keys())
            is_declared = is_declared and not ((UNREADABLE in args or "input" in args) and is_marked(args))
            if is_declared and not (("\\" in text or "<" in text) and _may_be_unmeant(args, text, declared, is_object)):
                try:
                    if offered and not offered.validator.accepts(args):
                        return self._rules.apply(call, call_id, place, args)
                    echo = copied(args) if is_object else None
                    return [CheckedCall(Call(call_id, name, args, text, ()), call, place, None, echo)]
                except (RecursionError, TimeoutError):
                    pass  # The rules meet it again, and say so.
        return self._rules.apply(call, call_id, place)


def _may_be_unmeant(args: object, text: str, declared: Container[str], is_object: bool) -> bool:
    """Whether an escape or a tag needs the rules. One that is spelt out in an object does, to stay so in its echo."""
    return (is_object and "\\u00" in text) or has_unmeant_escape(text) or bool(swallowed_markup(args, text, declared))


def _is_repeat(call: CallPart, seen: dict[str, set[Hashable] | CallPart]) -> bool:
    """Whether a call with this id has had the same name and arguments. Those are spelt out only once an id repeats."""
    earlier = seen[call.id]
    spellings = seen[call.id] = {_spelling(earlier)} if isinstance(earlier, CallPart) else earlier
    before = len(spellings)
    spellings.add(_spelling(call))
    return len(spellings) == before


def _spelling(call: CallPart) -> Hashable:
    return call.namespace, call.name, call.source if call.kind is Kind.CUSTOM else spelling(call.source)


_BESIDE_NATIVE = Fault("ambiguous", "it was written as text beside your other calls; make it the way you made those")
_ONLY_MENTIONED = ("quoted", "in_reasoning", "in_result", "copied")
# An object that starts a line, with its first key.
_FIRST_KEY = re.compile(r"""^[ \t]*\{\s{0,40}["']?([^"':\n{}]{1,128})["']?[ \t]*:""", re.MULTILINE)
# A tag, whole or cut off.
_MARKER = re.compile(r"<[^<>\s=]*[>=]|</?[^<>\n]{0,40}\Z|\[/?[A-Z_]+\]")
_WORD = re.compile(r"[^\W_]+")
# The words that markup has around a call.
_ENVELOPE = "name arguments parameters parameter function functions invoke tool call type to json commentary assistant"
# A tag or a label, and then words with no key among them.
_CAPTION = re.compile(r"(?:<[^<>{}]*>|Action: ?[\w.-]{1,128})(?P<words>[^<>{}\[\]=]*)(?:</[^<>]*>)?")
_SENTENCE_END = re.compile(r"(?:\w(?:[.!:…]|\.\.\.)|。)\Z")  # Not that of "git add ."


def drop_copies(
    calls: Sequence[CallPart], text: str, offered: dict[str, Offered] | None, judge: Callable[[CallPart], Verdict]
) -> list[CallPart | None]:
    """Gives each call back, or None if it only repeats a native one. One that the others put in doubt is refused."""
    native = [call for call in calls if not call.outside_call_field]
    weighed: list[CallPart | None] = list(calls)
    if native and len(native) < len(calls):
        traces = _NativeCalls(native, judge)
        weighed = [traces.weighed(it) if it.outside_call_field else it for it in calls]
    if any(is_empty(call.arguments) for call in native):
        # What has arguments, and either no name or no place of its own.
        loose = [it for it in calls if not is_empty(it.arguments) or (it.text_form and it.fault and it.name)]
        out_of_place = (it for it in weighed if it and it.outside_call_field)
        owners = {resolve_name(it.name, offered) for it in out_of_place}
        owners |= {"" for it in loose if not it.name}
        twins, keys = {(it.id, it.name) for it in loose if it.id}, set(_FIRST_KEY.findall(text))
        for place, call in enumerate(calls):
            if not call.outside_call_field and is_empty(call.arguments):
                name = resolve_name(call.name, offered)
                tool = (offered or {}).get(name)
                in_text = not keys.isdisjoint(tool.validator.declared) if tool else text.lstrip().startswith("{")
                if in_text or not owners.isdisjoint(("", name)) or (call.id, call.name) in twins:
                    weighed[place] = call.refused(STRAY_ARGUMENTS)
    return weighed


class _NativeCalls:
    """A turn's native calls. It knows what only repeats them in the text: a copy, a leftover marker or a caption."""

    def __init__(self, native: list[CallPart], judge: Callable[[CallPart], Verdict]) -> None:
        self._judge = judge
        verdicts = list(map(judge, native))
        self._names = {"", *(it.name for it in verdicts)}
        self._values = {v for it in verdicts if isinstance(it, Call) for v in it.args.values() if isinstance(v, str)}
        self._made = set(map(identity, verdicts))
        self._written = {(call.name, "".join(call.source.split())) for call in native if not is_empty(call.arguments)}
        self._words = set(_WORD.findall(" ".join((_ENVELOPE, *(f"{it.id} {it.name} {it.source}" for it in native)))))

    def weighed(self, call: CallPart) -> CallPart | None:
        """None if the call in the text only repeats a native one, and else that call, refused.

        Words after a tag may be a value: "<search>pizza" is doubtful, and no caption.
        """
        if self._has(call):
            return None
        is_theirs = call.arguments is None and call.name in self._names
        if is_theirs and call.text_form and (caption := _CAPTION.fullmatch(call.source.strip())):
            if self._only_describes(caption["words"].strip()):
                return None
            call = call._replace(text_form=call.text_form._replace(placement=Placement.DOUBTFUL))
        return call.refused(_BESIDE_NATIVE)

    def _only_describes(self, words: str) -> bool:
        """Whether a caption's words are none, a sentence, or lead to a native call's value, as "Reading a.txt" does."""
        is_sentence = _SENTENCE_END.search(words) and (" " in words or not words.isascii())
        return not words or bool(is_sentence) or not self._values.isdisjoint(words.split()[1:])

    def _has(self, call: CallPart) -> bool:
        """Whether the call says nothing that the native ones do not."""
        if call.fault and call.fault.reason in _ONLY_MENTIONED:
            return True
        verdict = self._judge(call if call.arguments is None else call._replace(fault=None))
        if isinstance(verdict, Call):
            return identity(verdict) in self._made
        text = "".join(call.source.split())
        own_arguments = (said for name, said in self._written if name == verdict.name)
        if any(said in text and "{" not in text.replace(said, "") for said in own_arguments):
            return True
        *whole, last = ["", *_WORD.findall(_MARKER.sub(" ", f"{call.name} {call.source}"))]  # The last may be cut.
        return self._words.issuperset(whole[1:]) and any(word.startswith(last) for word in self._words)
