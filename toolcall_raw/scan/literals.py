"""Reads calls that are written as literals: a call object, a Python call, or an arguments object after a name.

`LiteralBody` takes the text as it streams, and finds where each literal ends. `KnownTools` then decodes the finished
literal into a `CallPart`, through `repair/`. The end is found by brackets and quotes, never by the closing tag, since a
string may hold that tag. `ScanInput`, which every reader is given, is here too.
"""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..model.jsondata import as_dict
from ..model.message import CUT_OFF, TOO_DEEP, CallPart, Fault, fault_of
from ..model.names import resolve_name
from ..model.values import Json, Limits, Repair, RepairError
from ..repair.document import (
    LEAKED_TOKEN,
    could_continue,
    decode,
    decode_object,
    may_have_lost_quotes,
    repair_of,
)
from ..repair.growing import GrowingValue
from ..repair.literal import AFTER_UNIT, CLOSING_QUOTES, ESCAPED_QUOTE, RAW_QUOTES, IfUnclosed, Syntax
from .cursor import SPACE, Cursor, Paused, compiled, markers
from .dialects import AFFIXED, Affix
from .patterns import CALL_KEYS, NAME_KEYS, NESTING_KEYS, OTHER_ARGUMENT_KEYS, PYTHON_HEAD, USUAL_ARGUMENT_KEYS
from .segments import Context, amended, call_of, is_copy, refused, repaired
from .starts import QUOTES, Grammar

# From the finished text of one literal to calls.


# "name": "search
_NAME_MEMBER = rf"""["'“]?(?:{"|".join(NAME_KEYS)})["'”]?\s*[:：]\s*["'“](?P<name>[^"'”\n]{{0,128}})"""
# {"name": "search", by which a UI can be told of the call before its end.
NAME_FIRST = (
    r"""\{\s*(?:"tool_call_id"\s*:\s*"\w*"\s*,\s*)?"""
    r"""["'](?:name|tool_name)["']\s*:\s*["'](?P<name>[^"'\n]{0,128})["']"""
)
_ANY_NAME = re.compile(r"(?<!\w)" + _NAME_MEMBER)
_ARGUMENTS_MEMBER = re.compile(r"""["'](?:arguments|parameters)["']\s*:\s*\{""")
_GIVES_ARGUMENTS = re.compile(r"""["']arguments["']\s*:""")
# "parameters": {"type": "object", as in a tool's definition.
_SCHEMA = r"""["'](?:parameters|input_schema)["']\s*:\s*\{\s*(?:.type.\s*:\s*.(?:object|dict)|.properties|\})"""
# "name": "search", "description"
_DESCRIBED = re.compile(r"""["']name["']\s*:\s*["'][^"'\n]*["']\s*,\s*["']description["']""")
# "parameters": {"query":, as in a call.
_GIVES_PARAMETERS = re.compile(r"""["']parameters["']\s*:\s*\{\s*["'](?!type["'])\w+["']\s*:""")

_FLAT = Fault("ambiguous", 'its name must be under "name", and its parameters inside "arguments"')
_UNWRAPPED = Repair("unwrapped", "took the call out of an API's envelope")
_QUOTED = Fault("malformed", "a call and its name must not be in quotes")


@dataclass
class KnownTools:
    """The offered tools as the scanner knows them, and the decoding of one literal into calls to them.

    `offered` has the names of each tool's parameters, and is None where the tools are unknown.
    """

    offered: Mapping[str, Collection[str]] | None
    depth: int

    def is_offered(self, name: str) -> bool:
        return self.offered is not None and resolve_name(name.replace("\\_", "_"), self.offered) in self.offered

    def may_be_offered(self, name: str) -> bool:
        return bool(name) if self.offered is None else self.is_offered(name)

    def parameters_of(self, name: str) -> Collection[str]:
        return (self.offered or {}).get(resolve_name(name, self.offered), ())

    def read_object(self, raw: str, end_tag_follows: bool = False, keyed: bool = False) -> tuple[list[CallPart], bool]:
        """Decodes `{"name": …, "arguments": …}`. Gives its calls, and whether it would pass for a call with no tags.

        With `keyed`, `{"search": {…}}` is a call too.
        """
        try:
            decoded = decode_object(raw, self.depth + 1, IfUnclosed.TAGGED if end_tag_follows else IfUnclosed.REFUSE)
            value = decoded.only()
        except RepairError as error:
            return self._unreadable(raw, fault_of(error))
        calls = _calls_within(value)
        repairs = decoded.repairs if calls[0] is value else (*decoded.repairs, _UNWRAPPED)
        read = [self._from_object(call, raw, repairs, keyed) for call in calls]
        return [call for call, _ in read], any(shaped for _, shaped in read)

    def _unreadable(self, raw: str, fault: Fault) -> tuple[list[CallPart], bool]:
        """A refused call for an object that cannot be decoded, under the tool's name if that can be found."""
        first = _ANY_NAME.search(raw)
        offered = next((match["name"] for match in _ANY_NAME.finditer(raw) if self.is_offered(match["name"])), None)
        cut_in_name = first is not None and first.end() == len(raw) and self._begins_a_name(first["name"])
        arguments = _ARGUMENTS_MEMBER.search(raw)
        shaped = offered or cut_in_name or (arguments and (first or arguments.start() < 8))
        return [refused(fault, raw, offered or (first["name"] if first else ""))], bool(shaped)

    def _begins_a_name(self, start: str) -> bool:
        return bool(start) and any(name.startswith(start.removeprefix("functions.")) for name in self.offered or ())

    def _from_object(self, value: Any, raw: str, repairs: tuple[Repair, ...], keyed: bool) -> tuple[CallPart, bool]:
        rest: Json = dict(value) if isinstance(value, dict) else {}
        if keyed and len(rest) == 1 and isinstance(only := next(iter(rest.values())), dict):
            rest = {"name": next(iter(rest)), "arguments": only}
        name_key = next((key for key in NAME_KEYS if isinstance(rest.get(key), str)), None)
        name = rest.pop(name_key) if name_key else ""
        key = _arguments_key(rest)
        call = call_of(name, rest.pop(key) if key else None, raw=raw, repairs=repairs, decoded=True)
        if not name:
            name = next((key for key in rest if len(rest) == 1 and self.is_offered(key)), "")
            return call._replace(name=name, fault=_FLAT if name else None), bool(name)
        call_id = next((rest[it] for it in ("id", "tool_call_id") if key and isinstance(rest.get(it), str)), "")
        usual = key in USUAL_ARGUMENT_KEYS and isinstance(call.arguments, dict if key == "parameters" else object)
        is_shaped = self.is_offered(name) or (usual and rest.keys() <= CALL_KEYS)
        return amended(call._replace(id=call_id), beside=rest), is_shaped

    def read_python(self, head: re.Match[str], raw: str) -> CallPart:
        """Decodes `search(query="x")`. `raw` is the whole call, and `head` the match of its name and bracket."""
        name = head["name"].replace("\\_", "_")
        call = amended(self.read_arguments(name, raw[head.end() - 1 :], Syntax.PYTHON), raw=raw)
        if name != head["name"]:
            call = repaired(call, repair_of("markdown_escape"))
        return call.refused(_QUOTED) if head["quote"] or head["closed"] else call

    def read_arguments(self, name: str, raw: str, syntax: Syntax) -> CallPart:
        try:
            decoded = decode(raw, self.depth, syntax)
            return call_of(name, decoded.only(), raw=raw, repairs=decoded.repairs, decoded=True)
        except RepairError as error:
            return refused(fault_of(error), raw, name)

    def arguments_so_far(self, value: Any) -> Any:
        """The arguments in the preview of a call object."""
        key = _arguments_key(value) if isinstance(value, dict) else None
        is_keyed = isinstance(value, dict) and len(value) == 1 and self.is_offered(next(iter(value)))
        return value[key] if key else next(iter(value.values())) if is_keyed else {}


def is_definition(raw: str) -> bool:
    """Whether this is a tool's definition, whole or cut off, as a model copies it from its prompt."""
    start = raw[:4000]
    described = _DESCRIBED.search(start)
    if not described or _GIVES_ARGUMENTS.search(start):
        return False
    return bool(re.search(_SCHEMA, start)) or not _GIVES_PARAMETERS.search(start)


def arguments_in(call: Any, name: str) -> Any:
    """The arguments of a call object that holds them, that name, and nothing else; or None."""
    key = _arguments_key(call) if isinstance(call, dict) and len(call) == 2 else None
    return call[key] if key and any(call.get(it) == name for it in NAME_KEYS) else None


def _arguments_key(value: Json) -> str | None:
    usual = (key for key in USUAL_ARGUMENT_KEYS if key in value)
    return next(usual, None) or next((key for key in OTHER_ARGUMENT_KEYS if isinstance(value.get(key), dict)), None)


def _calls_within(value: Any) -> list[Any]:
    """The call objects in a value. A model may imitate an API around them: `{"function": {"name": …}}`."""
    if isinstance(value, dict):
        for key in NESTING_KEYS:
            inner = value.get(key)
            if inner and isinstance(inner, (dict, list)) and value.keys() <= {key, "id", "type", "index"}:
                items = inner if isinstance(inner, list) else [inner]
                return [call for item in items for call in _calls_within(item)]
    return [value]


@dataclass
class ScanInput:
    """What every reader is given. A reader consumes the cursor's text, and tells a UI of an open call through this."""

    grammar: Grammar
    tools: KnownTools
    limits: Limits
    look_into: Callable[[str], list[CallPart]]  # Gives the calls in a text that must not run.
    is_nested: bool  # This scan is such a look.
    cursor: Cursor = field(default_factory=Cursor)
    context: Context = field(default_factory=Context)  # Of the start that is being read.
    announce: Callable[[str], object] = lambda name: None  # Takes the name of a call that has begun.
    preview: Callable[[], Any] | None = None  # Gives the open call's arguments so far.

    def learn_affix(self, after_markup: bool) -> Paused[bool]:
        """Adds the next tag's affix, such as "ifm|", to the grammar. Returns whether it was new.

        `<xsl:function name="f">` teaches nothing, unless `f` is a tool or a call's markup stands before it.
        """
        tag, before = (yield from self.cursor.look(AFFIXED)), self.grammar
        if tag and (not tag["name"] or after_markup or self.tools.is_offered(tag["name"])):
            self.grammar = before.with_affix(Affix(tag["prefix"], tag["suffix"] or tag["late"] or ""))
        return self.grammar is not before


# From the text as it arrives to finished literals.


_SEPARATORS = re.compile(r"[\s,;}\])]*")
_FENCE_OPENER = r"```\w*(?=\W)"
# The bracket of [{ or [search(
_LIST_OPENER = r"""\[(?=\s*(?:[{\]]|["'`]?[^\W\d][\w.\\-]*["']?\())"""
_PRINTED = r"print\((?=[\w.]+\()"
# search(query= or search()
_KEYWORD_NEXT = r"[^(]*\(\s*(?:\w+\s*=|\))"
# The text ends in the start of a tag, such as "</tool_c".
_CUT_TAG = re.compile(r"(?:<[/|｜][\w|｜▁/:]*|<)\s*\Z")
_LEAKED_TOKENS = re.compile(LEAKED_TOKEN)
_SENTENCE_GOES_ON = r"""[ \t]*[^\s{}<](?:[^{}<\n"']|["'](?!:))*(?:\n|\Z)"""  # With no member, brace or tag.
_STRING_BODY = re.compile(r'(?s)(?:[^"\\]+|\\["\\]|\\(?=.))+')
_BEFORE_VALUE = tuple("{[(,:=")
_AFTER_VALUE = tuple("}])\"'>,")
_ENVELOPE_DEPTH = 2  # The brackets of a call object, and of one that wraps it.
_GOES_ON = Fault("ambiguous", "more follows its closing bracket; check that its brackets and quotes pair up", -1)


class LiteralBody:
    """Reads what stands between a call's tags. Its `calls` are the result, and `raw` is all that it has consumed."""

    def __init__(self, source: ScanInput) -> None:
        self._source = source
        self._cursor = source.cursor
        self._tools = source.tools
        self._pieces: list[str] = []
        self._syntax: Syntax | None = None  # Of the arguments that are being read. None for a whole call object.
        self._in_print = False  # The call stands in `print(…)`.
        self._is_too_deep = self._ends_balanced = False
        self.fenced = False
        self._calls: list[CallPart] = []
        self.shaped = False  # Something in it would pass for a call even with no tag.
        self.whole = True  # Every bracket was closed.
        self.in_list = False

    @property
    def raw(self) -> str:
        return "".join(self._pieces)

    @property
    def calls(self) -> list[CallPart]:
        """The calls that were read. Reading stops at the limit of depth, so only the last can be too deep."""
        last = [it._replace(fault=TOO_DEEP) if self._is_too_deep else it for it in self._calls[-1:]]
        return self._calls[:-1] + last

    def read_calls(self, tagged: bool, keyed: bool = False, is_single: bool = False) -> Paused[None]:
        """Read calls that name their own tools, each on its own, so that a bad one costs no neighbour.

        `is_single`: the tag is meant for one call, so a copy outside a list is a stutter.
        """
        cursor, python = self._cursor, None
        if tagged:
            yield from self._open_fence()
        while not (yield from cursor.at(self._source.grammar.after_call)):
            char, may_stutter = (yield from cursor.next_char()), is_single and not self.in_list and bool(self._calls)
            self.note("missing_comma", char and self.in_list and self._calls and "," not in self._pieces[-1])
            if char == "[" and not self.in_list and (yield from cursor.look(_LIST_OPENER)):
                self._pieces.append(cursor.take("["))
                self.in_list = True
            elif char in ("{", "｛") and not python:
                python = False
                yield from self._read_object(tagged, keyed, announces=tagged and not (keyed or may_stutter))
            elif char == '"' and tagged and python is None and (yield from cursor.look(r'"\s*\{')):
                python = False
                self._calls += self._tools.read_object((yield from self._span(to_next_tag=True)))[0]
            elif char == "p" and tagged and (printed := (yield from cursor.look(_PRINTED))):
                self._pieces.append(cursor.take(printed[0]))
                self._in_print = True
                continue
            elif char and python is not False and (head := (yield from self._python_head(first=python is None))):
                python = True
                yield from self._read_python(head, announces=tagged and not may_stutter)
            else:
                break
            if may_stutter and len(self._calls) > 1 and is_copy(*self._calls[-2:]):
                self._calls.pop()
                self.note("repeated_object")
            if not self.whole or len(self._calls) > self._source.limits.calls:
                self.whole = False
                return
            yield from self._skip_separators()
        if self.in_list and not (yield from cursor.next_char()):
            self.whole = False
            if tagged:  # More calls may have been coming.
                self._calls.append(refused(CUT_OFF, ""))
        self.note("missing_bracket", self.in_list)

    def read_arguments(self, name: str, syntax: Syntax) -> Paused[None]:
        """Read the arguments of the tool that the head named."""
        cursor = self._cursor
        self._pieces.append((yield from cursor.run(SPACE)))
        yield from self._open_fence()
        is_unusual = syntax is not Syntax.PYTHON and (yield from cursor.next_char()) == "("
        syntax, texts = Syntax.PYTHON if is_unusual else syntax, []
        self._syntax = syntax
        while self.whole and (yield from cursor.next_char()) in ("(" if syntax is Syntax.PYTHON else "{", "｛"):
            texts.append((yield from self._span()))
            texts.append((yield from self._skip_separators()) if self.whole else "")
        if not texts:
            texts.append((yield from self._span(to_next_tag=True)))
        text = "".join(texts[:-1]) + texts[-1].rstrip()
        call = call_of(name, text) if syntax is Syntax.JSON else self._tools.read_arguments(name, text, syntax)
        self._calls.append(call if text.strip() or (yield from cursor.next_char()) else call.refused(CUT_OFF))
        if is_unusual:
            self._pieces[-1] += cursor.take((yield from cursor.at(markers(">"))))  # As in `<function=f({})>`.
            self.note("parentheses")

    def read_unknown(self, fault: Fault) -> Paused[None]:
        """Pass over a body that no row can read."""
        raw = yield from self._span(to_next_tag=True)
        name = next(filter(self._tools.is_offered, re.findall(r"[\w.-]*\w", raw[:200])), "")
        is_closed = self._ends_balanced and re.search(r"(?:[})\]]|/[^<>]*>)\s*\Z", raw[-200:])
        self._calls.append(refused(fault if is_closed or (yield from self._cursor.next_char()) else CUT_OFF, raw, name))

    def check_tail(self) -> Paused[None]:
        """Refuse the last call if the text after it could be its rest. Prose is left for the scanner."""
        cursor, grammar = self._cursor, self._source.grammar
        if self.fenced and (yield from cursor.at(markers("```"))):
            self._pieces += [cursor.take("```"), (yield from cursor.run(SPACE))]
        if not self.whole or not self._calls:
            return
        if (yield from cursor.at(grammar.after_call)):
            self.note("trailing_comma", self._pieces[-1].rstrip().endswith((",", ";")))
            return
        tail, stop = yield from cursor.text_until(grammar.tail_ends)
        if not stop and _CUT_TAG.match(tail):
            self._pieces.append(tail)
            return
        cursor.unread(tail)
        gap = self._pieces[-1]
        before = self._pieces[-2][-12:] if len(self._pieces) > 1 else ""
        words = _LEAKED_TOKENS.sub("", tail.partition("`")[0] if self._source.context.in_ticks else tail)
        marks = "" if self.fenced else gap.rpartition("]")[2]
        if self._source.context.shares_line and compiled(_SENTENCE_GOES_ON).match(marks + words + stop):
            self._pieces[-1] = gap.removesuffix(marks)  # It is all prose, and a call in a sentence does not run.
            cursor.unread(marks)
        elif could_continue(before, gap + words):
            rest, last = (yield from self._span(to_next_tag=True)), self._calls[-1]
            self._calls[-1] = amended(last.refused(_GOES_ON), raw=last.source + gap + rest)
        elif words.strip():
            self._pieces[-1] = gap.rstrip()
            cursor.unread(gap[len(gap.rstrip()) :])

    def note(self, code: str, is_so: object = True) -> None:
        """Record that repair on the last call."""
        if is_so and self._calls:
            self._calls[-1] = repaired(self._calls[-1], repair_of(code))

    def _open_fence(self) -> Paused[None]:
        if not self._source.context.in_ticks and (fence := (yield from self._cursor.look(_FENCE_OPENER))):
            self._pieces += [self._cursor.take(fence[0]), (yield from self._cursor.run(SPACE))]
            self.fenced = True

    def _skip_separators(self) -> Paused[str]:
        gap = yield from self._cursor.run(_SEPARATORS)
        is_stray = "}" in gap or gap.count(")") > self._in_print or gap.count("]") > self.in_list
        if is_stray and self._calls and may_have_lost_quotes(self._pieces[-1]):
            self._calls[-1] = self._calls[-1].refused(_GOES_ON)
        self.note("stray_bracket", is_stray)
        self.note("trailing_comma", re.search(r",\s*\]", gap))
        self._pieces.append(gap)
        self.in_list, self._in_print = self.in_list and "]" not in gap, False
        return gap

    def _span(self, start: str = "", to_next_tag: bool = False) -> Paused[str]:
        """Consumes one literal, and lets a UI preview it meanwhile."""
        brackets = _Brackets(self._source, start)
        value = GrowingValue(self._tools.depth + (self._syntax is None), self._syntax or Syntax.JSON)
        shown = as_dict if self._syntax else self._tools.arguments_so_far
        self._source.preview = lambda: shown(value.follow(brackets.text, len(start)))
        self.whole = yield from brackets.read(to_next_tag)
        self._source.preview = None
        self._is_too_deep, self._ends_balanced = brackets.is_too_deep, brackets.depth <= 0
        self._pieces.append(brackets.text.getvalue())
        return self._pieces[-1]

    def _read_object(self, tagged: bool, keyed: bool, announces: bool) -> Paused[None]:
        grammar = self._source.grammar
        if announces and (first := (yield from self._cursor.look(NAME_FIRST))):
            self._source.announce(first["name"])
        raw = yield from self._span()
        end_tag_follows = not self.whole and (yield from self._cursor.at(grammar.after_call)) in grammar.closers
        if tagged or not is_definition(raw):
            calls, shaped = self._tools.read_object(raw, end_tag_follows and tagged, keyed)
            self._calls += calls
            self.shaped |= shaped

    def _python_head(self, first: bool) -> Paused[re.Match[str] | None]:
        head = yield from self._cursor.look(PYTHON_HEAD)
        if head and not (first or self.in_list or self._tools.is_offered(head["name"])):
            return head if (yield from self._cursor.look(_KEYWORD_NEXT)) else None
        return head

    def _read_python(self, head: re.Match[str], announces: bool) -> Paused[None]:
        if announces:
            self._source.announce(head["name"])
        self.shaped |= self._tools.is_offered(head["name"]) or bool((yield from self._cursor.look(_KEYWORD_NEXT)))
        self._syntax = Syntax.PYTHON
        raw = yield from self._span(self._cursor.take(head[0][:-1]))
        self._calls.append(self._tools.read_python(head, raw))
        if head["quote"] and not head["closed"] and (yield from self._cursor.next_char()) == head["quote"]:
            self._pieces.append(self._cursor.take(head["quote"]))


class _Brackets:
    """Finds where one bracketed literal ends. It tracks quotes, so that a tag inside a string is only text."""

    def __init__(self, source: ScanInput, start: str) -> None:
        self._source = source
        self._previous = "\n"
        self._last_visible = ""
        self._lists = 0  # How many square brackets are open.
        self.depth = 0
        self.is_too_deep = False
        self.text = io.StringIO()
        self.text.write(start)

    def _keep(self, text: str) -> None:
        self.text.write(text)
        self._previous = text[-1]
        self._last_visible = text.rstrip()[-1:] or self._last_visible

    def read(self, to_next_tag: bool) -> Paused[bool]:
        """Reads up to the bracket that closes the first one, and gives True. At a tag or the text's end, it gives
        False.
        """
        cursor, grammar = self._source.cursor, self._source.grammar
        while not self.is_too_deep and (marker := (yield from cursor.until(grammar.in_literal, self._keep))):
            if self._ends_span(marker):
                break
            opens_string = marker in QUOTES and (marker not in "'`" or self._last_visible in _BEFORE_VALUE)
            closer = ESCAPED_QUOTE if self._previous + marker == ESCAPED_QUOTE else CLOSING_QUOTES.get(marker, marker)
            is_stray = marker == self._last_visible == "]" and not self._lists
            self._lists += (marker == "[") - (marker == "]" and self._lists > 0)
            self._keep(cursor.take(marker))
            if opens_string:
                yield from self._string(closer)
            elif marker in ("{", "[", "(", "｛"):
                self.depth += 1
                self.is_too_deep = self.depth > self._source.limits.depth + _ENVELOPE_DEPTH
            elif marker in ("}", "]", ")", "｝") and not is_stray:
                self.depth -= 1
                if not self.depth and not to_next_tag:
                    return True
        return False

    def _ends_span(self, marker: str) -> bool:
        if marker in self._source.grammar.openers:
            # Anywhere else it is likelier to be inside a value that lost its quotes.
            return self._previous == "\n" or self._last_visible in _AFTER_VALUE
        return marker in self._source.grammar.stops or (marker == "`" and self._source.context.in_ticks)

    def _string(self, closer: str) -> Paused[None]:
        cursor = self._source.cursor
        backslash, quote = ("\\\\", closer) if closer == ESCAPED_QUOTE else ("\\", closer[0])
        ends = markers(closer) if closer in RAW_QUOTES else markers(closer, backslash * 2, backslash + quote)
        if closer == '"' and (body := _STRING_BODY.match(cursor.text, cursor.pos)):  # All that has come, at once.
            self._keep(cursor.take(body[0]))
        while marker := (yield from cursor.until(ends, self._keep)):
            before = self._previous
            self._keep(cursor.take(marker))
            if marker == closer and not (yield from self._is_inside(before, closer)):
                return

    def _is_inside(self, before: str, quote: str) -> Paused[bool]:
        """Whether the quote that was just read is an apostrophe or a unit, as in `it's` or `12" pizza`."""
        cursor = self._source.cursor
        if quote == "'" and before.isalpha():
            return (yield from cursor.next_char()).isalpha()
        return quote == '"' and before.isdigit() and bool((yield from cursor.look(AFTER_UNIT)))
