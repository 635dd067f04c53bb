"""`Codec`: what the package must know of one API.

A few functions read and write the API's dicts. All else is data, in its `Rules`. Other code never asks which API it
has, but looks at a rule, so a new API is one module. The helpers at the end build a codec's `shape_rules`.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple

from ..model.jsondata import as_dict, as_list
from ..model.message import End, Message
from ..model.names import legal_spelling
from ..model.values import Json
from ..scan.cursor import compiled
from ..tools.rewriting import Rewrite
from ..tools.tool import Tool
from .assembler import Assembler
from .fields import USUAL_TYPES, result_text

CHOICES = ("auto", "any", "none")
Path = tuple[str | int, ...]
# Takes a message and its codec. Gives the messages that go in its place, or None if it has nothing against it.
Mend = Callable[[Json, "Codec"], list[Json] | None]


class Shape(enum.Enum):
    """What a dict is to an API."""

    CHUNK = enum.auto()
    RESPONSE = enum.auto()
    MESSAGE = enum.auto()  # It bears this API's marks.
    HINT = enum.auto()  # A message that tells for this API only as part of a history.
    PLAIN = enum.auto()  # A message that this API reads, but that tells for none.


class Rules(NamedTuple):
    """What an API takes and rejects.

    The defaults are the most usual answers, so a codec lists only where it differs.
    """

    finish_reasons: Mapping[str, End]  # In lower case.
    outputs: tuple[Path, ...]  # Where a response may hold its message, or its list of them.
    reply_keys: tuple[str, ...]  # The keys that make a stored object a result.

    own_role: str = "assistant"
    legal_name: str = r"[A-Za-z0-9_-]{1,64}"
    name_rule: str = "1 to 64 letters, digits, underscores and hyphens"
    legal_id: str = r"(?s).+"
    foreign_id: str = r"(?s).{1,40}"  # Another API's id is kept only if it is so. OpenAI has rejected longer ones.
    converted_id: str = r"(?s).+"  # In a conversion, so is one of its own, which a more lenient server may have given.
    needs_ids: bool = True
    has_items: bool = False  # A history is a list of items, which have ids and types, and need no role.
    has_tool_role: bool = False  # Its messages are Chat Completions', or so like them that the two may be mixed.
    calls_in_text: bool = False  # It has no field for calls or results.
    stores_chunks: bool = False  # Its SDK stores a stream's texts as they came, so neighbours are one text.
    ids_unique_in_history: bool = False

    arguments_are_text: bool = True
    arguments_are_optional: bool = False
    calls_come_whole: bool = False  # Decoded arguments are never a cut-off call that something has closed.
    closes_cut_calls: bool = False  # A last call under a reported cut may look whole, in any form.

    results_follow_calls: bool = True  # Nothing may stand between a call and its result.
    results_need_names: bool = False
    results_in_one_message: bool = False
    neighbours_are_one_turn: bool = False
    rejects_empty_content: bool = False
    rejects_blank_text: bool = False
    takes_users_spaces: bool = False  # But a text of white space may stand among a user's other blocks.
    rejects_empty_call_list: bool = False

    roles_alternate: bool = False  # And the user speaks first, so the system prompt stands outside the messages.
    calls_follow_user: bool = False  # A history cannot open on a call.
    model_follows_results: bool = False  # The user cannot speak straight after them.
    calls_need_tools: bool = False  # A request whose history has a call must offer tools.
    shows_reasoning: bool = False  # It takes any model's reasoning back, as text.
    results_stand_alone: bool = False  # The user's own words are not put into a message of results.
    system_roles: tuple[str, ...] = ("system",)
    has_later_system: bool = False  # Though the prompt stands outside, a system message may follow a user's.
    media_types: tuple[str, ...] = USUAL_TYPES
    media_roles: tuple[str, ...] = ("user", "tool")
    largest_media: Mapping[str, int] = {}  # In characters of base64, for "image" and for "application".
    takes_urls: bool = True
    keeps_texts_apart: bool = False  # The model is shown where one text of a message ends and the next begins.
    keeps_media_in_place: bool = True
    takes_plain: Callable[[Json], bool] = lambda message: False  # Whether it takes this unmarked message as it is.
    shape_rules: Sequence[tuple[str, Mend]] = ()  # What it rejects in the shape of a message, each with its mend.
    messages_key: str = "messages"  # This and the next two say where a request keeps its parts.
    system_field: Callable[[str], Json] = lambda prompt: {"system": prompt}
    tools_field: Callable[[list[Json]], Json] = lambda tools: {"tools": tools}
    only_keys_of: str = ""  # It takes a message of this other API as it is, if that has only the keys below.
    only_keys: tuple[str, ...] = ()
    kept_nulls: tuple[str, ...] | None = None  # The only keys that may go back as null, if not all may.
    call_holders: tuple[str, ...] = ()  # The keys under which a call has further fields of its own.

    rewrites: Sequence[Rewrite] = ()  # Of a tool's schema, in order.
    has_bare_root: bool = False  # At its root a schema may have only its type, properties and definitions.
    strict_rewrites: Sequence[Rewrite] = ()  # Those for strict mode, if the API has one.
    check_strict_request: Callable[[Sequence[Json]], None] = lambda schemas: None

    @property
    def system_is_outside(self) -> bool:
        return self.roles_alternate

    def role_for(self, role: str) -> str:
        """The role here for another API's message that is not the model's: "developer" may become "system"."""
        return role if role in self.system_roles else "system" if role == "developer" else "user"

    def takes_name(self, name: str) -> bool:
        return compiled(self.legal_name).fullmatch(name) is not None

    def takes_id(self, call_id: str) -> bool:
        return compiled(self.legal_id).fullmatch(call_id) is not None

    def make_legal(self, name: str, taken: Container[str] = ()) -> str:
        return name if self.takes_name(name) else legal_spelling(name, taken)


def _as_it_is(message: Any) -> Any:
    return message


class Codec(NamedTuple):
    """One API's functions and rules. `encode(decode(message))` gives the message back.

    `shape` says whether a dict is this API's. `feed` reads a model's output, and `decode` a stored message. `encode`
    also writes parts that have no `native`, such as those from another API.
    """

    name: str
    rules: Rules
    shape: Callable[[Json], Shape | None]
    feed: Callable[[Json, Assembler], bool]  # Takes one chunk or a whole response, and says whether it knew it.
    decode: Callable[[Json], Message]
    encode: Callable[[Message], list[Json]]
    write_tools: Callable[[Sequence[Tool]], list[Json]]
    tool_choice: Callable[[str | Tool], Any]
    settle: Callable[[Message], Message] = _as_it_is  # Finishes the pieces that only this API can join.
    as_sent: Callable[[Json], Json] = _as_it_is  # From a message as JSON to one as the API's client takes it.

    def owns(self, message: Message) -> bool:
        """Whether the message is in this API's form, so that it need not be converted."""
        if not message.api or message.api != self.rules.only_keys_of:
            return message.api == self.name
        keys = (message.native or (message.parts[0].native if message.parts else None) or {}).keys()
        is_named = "name" in keys and message.role != "tool"
        return keys <= {*self.rules.only_keys} and not is_named and message.role != "developer"


def for_each(key: str, change: Callable[[Any], Any]) -> Mend:
    """Makes a rule for each item of a message's list. `change` gives None for an item that is in order."""

    def mend(message: Json, codec: Codec) -> list[Json] | None:
        items = as_list(message.get(key))
        changed = list(map(change, items))
        mended = [new or old for old, new in zip(items, changed, strict=True)]
        return [{**message, key: mended}] if any(changed) else None

    return mend


def is_text_or_blocks(content: Any) -> bool:
    return isinstance(content, str) or (isinstance(content, list) and all("type" in as_dict(it) for it in content))


def as_text_or_blocks(content: Any, text_type: str = "text") -> Any:
    """Turns data into JSON text. In a list that has blocks, such as an image, only the other items are turned."""
    if not any("type" in as_dict(it) for it in as_list(content)):
        return result_text(content)
    return [it if "type" in as_dict(it) else {"type": text_type, "text": result_text(it)} for it in content]


def must_be_text(key: str, text_type: str, told_by: str, kinds: tuple[str, ...]) -> Mend:
    """Makes the rule that `key` holds text or blocks, in each message whose `told_by` is one of the `kinds`."""

    def mend(message: Json, codec: Codec) -> list[Json] | None:
        is_wrong = message.get(told_by) in kinds and not is_text_or_blocks(message.get(key))
        return [{**message, key: as_text_or_blocks(message.get(key), text_type)}] if is_wrong else None

    return mend
