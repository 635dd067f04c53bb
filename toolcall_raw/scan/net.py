"""The net: markup that no row knows, with an offered tool's name where a call has its name.

It is read where that is certain: its tags speak of a call, nothing in them is left unexplained, and no prose follows.
Otherwise it is reported, and never passes for an answer.
"""

from __future__ import annotations

import io
import re
from collections.abc import Collection

from ..model.faults import CUT_OFF, Fault
from ..model.message import Standing
from ..model.values import Repair
from ..repair.literal import Syntax
from .attempt import Attempt, refused
from .bodies import Bodies
from .cursor import SPACE, Cursor, Markers, Paused
from .envelopes import CALL_KEYS, NAME_FIRST, Envelopes
from .grammar import Grammar
from .leads import FILLER_STARTS, FILLERS, Walk
from .output import Output
from .prose import Prose
from .rows import Body, Row, Tags

DIALECT = "unknown"
UNKNOWN_FORM = Fault("malformed", "it is not written in a form that can be read")
_READ = Repair("unknown_markup", "read a call in markup that no dialect has")

_CALL_WORD = r"(?:tool(?!tip|bar)|func|call(?!o|back)|invo[kc]|(?<![a-z])action)"
_CALL_TAG = re.compile(
    rf"(?:<|&lt;|[◁«⟦⟪⟨【✿])(?:\|\w+\|>)?[\w:|｜‖▁ -]{{0,40}}?(?i:{_CALL_WORD})"
    r"|\[[A-Z_]*(?:TOOL|FUNC|CALL(?!O)|INVOKE|ACTION)"
)
_TOKEN = re.compile(r"<[|｜][^<>\s]{0,80}>|\[/?[A-Z_]{3,40}\]")
_CALL_LABEL = re.compile(rf"(?i)>>>\Z|\bto=|{_CALL_WORD}[\w ]*\W{{0,3}}[:=]|\[(?:call|using|tool)")
_OF_RESULTS = re.compile("(?i)result|response|output|observation|example|schema|defin|available")
_FIRST_KEY = re.compile(r"""[({｛][\s{]*(?:[})]|["'“]?(?P<key>[^\s"'”:=(){}]+)["'”]?\s*[:=：])""")
_OPEN_TAG = re.compile(r"<(/?)([A-Za-z][\w:|.-]*)(?:[ =][^<>]*)?(?:>|\Z)")
_BOOKKEEPING = re.compile(rf"""\A:\d+|{_TOKEN.pattern}|\b(?:id|index)=["']?[\w.:-]*""")
_PLAIN_TAGS = re.compile(r"""["']?[^<>]*>?(?:\s*</?[\w:|.-]+>)*\s*""")
_CLOSING = re.compile(r"</[^<>\n]*>|/?>|[\])]|\[(?:/|END)[A-Z_ ]*\]|[◁«⟦⟪⟨【]/\w+[▷»⟧⟫⟩】]|&lt;/\w+&gt;")
_MAY_BE_CLOSING = re.compile(r"[/<\[◁«⟦⟪⟨【&][^<>\n]*\Z").match
_MAY_BE_CODED = re.compile(r"""\A\s|\s\Z|&#?\w+;|<!\[CDATA|\A["'].*["']\Z|\\[n"]""", re.DOTALL)
_ELEMENT = re.compile(r"<[\w.$-]+>")
_ATTRIBUTE = re.compile(r"""(?P<start><(?P<tag>[\w:|.-]+)(?: \w+)?=)["']?[^"'<>\s]+["']?>""")
_KEY_THEN_VALUE = re.compile(r"<(?P<key>[\w:|.-]+)>[^<>]+</(?P=key)>\s*<(?P<value>[\w:|.-]+)>")


class Net:
    def __init__(
        self, cursor: Cursor, grammar: Grammar, envelopes: Envelopes, prose: Prose, output: Output, bodies: Bodies
    ) -> None:
        self._cursor = cursor
        self._grammar = grammar
        self._envelopes = envelopes
        self._prose = prose
        self._output = output
        self._bodies = bodies
        self._in_markup = False  # Tags that we do not know have held a call, so more of them are no prose.
        self.enabled = bool(envelopes.offered and grammar.rows)

    def read(self, opener: str = "", at_line_start: bool = False) -> Paused[bool]:
        """Whether anything was consumed. `opener` is a known one, just taken, after which no head fits."""
        if not self.enabled or self._prose.ticks:
            return False
        first = yield from self._cursor.next_char()
        if (
            at_line_start
            and first.isalnum()
            and not (first.lower() in FILLER_STARTS or self._envelopes.begins_offered(first))
        ):
            return False
        walk, envelopes = Walk(self._cursor, opener), self._envelopes
        name = yield from walk.to_word(
            self._grammar.any_tag, lambda it: envelopes.begins_offered(_owner(it)), self._names_a_tool
        )
        lead, tagged, stop = walk.text[: len(walk.text) - len(name)], walk.tagged, walk.stop
        if (yield from self._after_name(walk, lead, name) if name else self._call_objects(lead)):
            return True
        walk.back_to(len(opener) if opener or at_line_start else tagged)
        if opener or not walk.text:
            return False
        wraps_call = stop in self._grammar.openers and _CALL_TAG.match(lead) and not _OF_RESULTS.search(lead)
        is_litter = self._in_markup and self._prose.after_markup and not _TOKEN.sub("", walk.text).strip()
        closes = self._in_markup and self._prose.after_markup and _CLOSING.fullmatch(walk.text)
        self._in_markup |= bool(wraps_call)
        (self._prose.markup if wraps_call or is_litter or closes else self._prose.say)(walk.text)
        return True

    def _names_a_tool(self, word: str) -> bool:
        return self._envelopes.is_offered(word) or self._envelopes.is_offered(_owner(word))

    def _call_objects(self, lead: str) -> Paused[bool]:
        """The name is inside an object that follows the tags."""
        cursor = self._cursor
        is_marked = "<" in lead or _CALL_TAG.search(lead) or _TOKEN.search(lead) or _CALL_LABEL.search(lead)
        if not is_marked or (yield from cursor.next_char()) not in ("{", "｛"):
            return False
        first = yield from cursor.look(_FIRST_KEY)
        if not first or not (first["key"] in CALL_KEYS or self._envelopes.is_offered(first["key"] or "")):
            return False
        body, speaks = self._bodies.literal(), bool(_CALL_TAG.search(lead))
        body.in_list = lead.rstrip().endswith("[")
        yield from body.read_calls(tagged=False, most=self._output.most_calls, keyed=speaks)
        made = (it for it in body.attempts if speaks or it.arguments is not None or it.fault)
        if not any(self._envelopes.is_offered(it.name) for it in made):
            cursor.unread(body.raw)
            return False
        is_whole = body.whole and not body.in_list and all(it.arguments is not None for it in body.attempts)
        yield from self._settle(
            lead, lead + body.raw, body.attempts, is_whole and speaks and not lead.startswith("<tools>")
        )
        return True

    def _after_name(self, walk: Walk, lead: str, name: str) -> Paused[bool]:
        if not self._envelopes.is_offered(name):
            if is_call := (yield from self._cursor.next_char()) == "(" and _has_tags(lead):
                yield from self._give_up(walk.text, _owner(name), UNKNOWN_FORM)
            return bool(is_call)
        cursor, declared = self._cursor, self._envelopes.parameters_of(name)
        follower, start = (yield from cursor.next_char()), len(walk.text)
        is_own_tag, speaks = lead.rpartition(">")[2].strip() == "<", bool(_CALL_TAG.search(lead))
        is_marked = speaks or is_own_tag or bool(_TOKEN.search(lead))
        if not (is_marked or "<" in lead or _CALL_LABEL.search(lead) or (not lead and follower in "<[{\r\n")):
            return False
        key = "" if follower == "(" else (yield from self._to_parameter(walk, declared))
        bridge = walk.text[start : len(walk.text) - len(key)]
        if not lead and not bridge and walk.stop.startswith("<|") and walk.stop in self._grammar.openers:
            self._prose.markup(name)  # The prompt held the token before it, and the call follows.
            return True
        speaks |= bool(
            _CALL_TAG.search(bridge) or (_CALL_LABEL.search(lead) and (bridge or walk.stop).startswith("<|"))
        )
        around = bridge[: max(bridge.rfind("<"), 0)] if key else bridge
        is_sure = (is_marked or speaks) and self._is_explained(lead, around, declared)
        if key:
            is_enclosed = not (yield from cursor.next_char()).isspace() and not re.search(r"\w \Z", bridge)
            is_labelled = _CALL_LABEL.search(lead) and (yield from cursor.next_char()) in (":", "=")
            if not is_enclosed or not (is_marked or speaks or is_labelled or (not lead and bridge[:1] == "<")):
                return False
            yield from self._parameters(walk, lead, name, key, is_sure and bool(_PLAIN_TAGS.match(bridge)))
            return True
        if (yield from cursor.next_char()) in ("{", "｛") or follower == "(":
            return (yield from self._literal(walk, lead, name, speaks, is_sure))
        at_end = not (yield from cursor.next_char())
        if (
            speaks
            and not _OF_RESULTS.search(lead)
            and not re.match(r"[\"']?[ ,.;!?]+(?:[^\s<\[=]+(?: |\Z)|\Z)", bridge)
        ):
            yield from self._give_up(walk.text, name, CUT_OFF if at_end and "</" not in bridge else UNKNOWN_FORM)
        elif at_end and ((lead == ">>>" and not bridge.strip()) or (_TOKEN.search(lead) and _is_open(bridge))):
            yield from self._give_up(walk.text, name, CUT_OFF)
        elif is_own_tag and at_end and self._prose.line_blank and re.fullmatch(r"\s*/>\s*|>\s*(?:<[^<]*)?", bridge):
            yield from self._give_up(walk.text, name, UNKNOWN_FORM if "/" in bridge else CUT_OFF)
        elif is_own_tag and self._prose.line_blank and not name.isalpha() and re.match(r">\s*<\w| \w+=", bridge):
            yield from self._give_up(walk.text, name, UNKNOWN_FORM)  # No HTML tag has such a name.
        else:
            return False
        return True

    def _to_parameter(self, walk: Walk, declared: Collection[str]) -> Paused[str]:
        return (
            yield from walk.to_word(
                self._grammar.lead_stops,
                lambda start: any(it.startswith(start) for it in declared),
                declared.__contains__,
            )
        )

    def _is_explained(self, lead: str, bridge: str, declared: Collection[str]) -> bool:
        """Whether nothing around the name could be a parameter, or another tool's name."""
        before = set(re.findall(r"[\w.-]+", lead))
        between = set(re.findall(r"[\w.-]+", _BOOKKEEPING.sub(" ", bridge)))
        return (
            before.isdisjoint(set(declared) - FILLERS)
            and all(word in before or word.lower() in FILLERS for word in between)
            and not any(map(self._envelopes.is_offered, between))
        )

    def _literal(self, walk: Walk, lead: str, name: str, speaks: bool, is_sure: bool) -> Paused[bool]:
        cursor, declared = self._cursor, self._envelopes.parameters_of(name)
        first = yield from cursor.look(_FIRST_KEY)
        is_cut = not first and (yield from cursor.peek(_FIRST_KEY))[1] and walk.text != lead + name + " "
        inner = yield from cursor.look(NAME_FIRST) if first and first["key"] == "name" else cursor.look()
        names_itself = bool(inner and inner["name"] == name)
        key = first["key"] if first else ""
        if key in ("description", "properties") and key not in declared:
            return False
        if not (speaks or is_cut or names_itself or key is None or key in declared):
            return False
        body, is_python = self._bodies.literal(), (yield from cursor.next_char()) == "("
        if names_itself:
            yield from body.read_calls(tagged=False, most=self._output.most_calls)
        else:
            yield from body.read_arguments(name, Syntax.PYTHON if is_python else Syntax.JSON)
        ends_line = "\n" in body.raw[len(body.raw.rstrip()) :] or (yield from cursor.next_char()) in ("", "<")
        if not (ends_line or _has_tags(walk.text)):
            cursor.unread(body.raw)  # With no tags, a sentence that goes on is only about the call.
            return False
        yield from self._settle(lead, walk.text + body.raw, body.attempts, is_sure and body.whole)
        return True

    def _parameters(self, walk: Walk, lead: str, name: str, key: str, is_sure: bool) -> Paused[None]:
        """Their tags are taken from the first of them."""
        start = walk.text.rfind("<")
        opened = _open_tags(walk.text[:start])
        row = None
        if (
            is_sure
            and opened
            and (key not in FILLERS or opened[-1] == name)
            and _PLAIN_TAGS.fullmatch(walk.text[len(lead + name) : start])
        ):
            walk.back_to(start)
            row = yield from self._row_for(key, opened[-1], is_own_tag=opened[-1] == name)
        if row is None:
            yield from self._give_up(walk.text, name, UNKNOWN_FORM)
            return
        attempt = yield from self._bodies.read_parameters(row, name)
        values = [it for it in attempt.arguments.values() if isinstance(it, str)]
        is_plain = opened[-1] == name or not any(map(_MAY_BE_CODED.search, values))
        yield from self._settle(lead, walk.text + (attempt.raw or ""), [attempt], is_plain)

    def _row_for(self, key: str, holder: str, is_own_tag: bool) -> Paused[Row | None]:
        cursor, row = self._cursor, Row(DIALECT, (), "", Body.PARAMETERS, (f"</{holder}>",))
        first = yield from cursor.look(_ATTRIBUTE, _ELEMENT)
        if first and first.re is _ATTRIBUTE:
            pattern = re.escape(first["start"]) + r"""["']?(?P<key>[^"'<>\n]*)["']?>"""
            return row._replace(tags=Tags(first["start"], pattern, f"</{first['tag']}>"))
        if first and first[0] == f"<{key}>":
            return row._replace(body=Body.ELEMENTS, tags=Tags("", padded=is_own_tag))
        if not (pair := (yield from cursor.look(_KEY_THEN_VALUE))):
            return None
        key_tag, value_tag = re.escape(pair["key"]), re.escape(pair["value"])
        pattern = rf"<{key_tag}>(?P<key>[^<]*)</{key_tag}>\s*<{value_tag}>"
        return row._replace(tags=Tags(f"<{pair['key']}>", pattern, f"</{pair['value']}>"))

    def _give_up(self, start: str, name: str, fault: Fault) -> Paused[None]:
        """Where such a call ends is not known, so all up to its first tag's closer is taken for it."""
        rest, opened = io.StringIO(), _open_tags(start)
        if (_has_tags(start) or "to=" in start) and (
            opened or not re.search(r"(?:/|</[^<>]*)>\s*\Z", start) or _TOKEN.search(start)
        ):
            ends = Markers((f"</{opened[0]}>", *["/>"] * (len(opened) == 1 and _is_open(start))) if opened else ())
            rest.write(self._cursor.take((yield from self._cursor.until(ends, rest.write))))
        raw = start + rest.getvalue()
        yield from self._settle(start, raw, [refused(fault, raw, name)], is_sure=False)

    def _settle(self, lead: str, raw: str, attempts: list[Attempt], is_sure: bool) -> Paused[None]:
        cursor, prose = self._cursor, self._prose
        prose.notice_quote()
        if not _has_tags(lead or raw):
            is_whole_reply = prose.at_start and not (yield from cursor.next_char())
            prose.say(raw)
            for attempt in attempts:
                attempt.refuse(UNKNOWN_FORM).standing = Standing.WHOLE_REPLY if is_whole_reply else Standing.DOUBTFUL
            self._output.add([] if prose.quoted else attempts, DIALECT)
            return
        while closing := (yield from cursor.look(_CLOSING, hopeful=_MAY_BE_CLOSING)):
            raw += cursor.take(closing[0]) + (yield from cursor.run(SPACE))
        is_sure &= self._grammar.reads_all and not prose.in_sentence and not _OF_RESULTS.search(lead)
        for attempt in attempts:
            attempt.repairs += (_READ,)
            attempt.fault = attempt.fault or (None if is_sure else UNKNOWN_FORM)
        self._in_markup = True
        if prose.quoted or any(attempt.fault for attempt in attempts):
            prose.markup(raw, [attempt.refuse(UNKNOWN_FORM) for attempt in attempts], DIALECT)
        else:
            prose.hold_untagged(raw, attempts, DIALECT, in_markup=True)


def _owner(word: str) -> str:
    """The `f` of `f.call`, or of as much of that as has come."""
    name, _, method = word.rpartition(".")
    return name if name and any(it.startswith(method) for it in ("call", "invoke")) and method else word.rstrip(".")


def _is_open(text: str) -> bool:
    return text.rfind("<") > text.rfind(">")


def _has_tags(text: str) -> bool:
    return bool("<" in text or _TOKEN.search(text) or _CALL_TAG.search(text))


def _open_tags(text: str) -> list[str]:
    opened: list[str] = []
    for tag in _OPEN_TAG.finditer(text):
        if not tag[1] and not tag[0].endswith("/>"):
            opened.append(tag[2])
        elif tag[1] and tag[2] in opened:
            del opened[opened.index(tag[2]) :]
    return opened
