"""The one way out: makes messages, calls, replies and tools fit to send to an API, by that API's `Rules`.

A turn's echo, the gateway's mended calls, `fix_history` and `convert_history` all pass through here. So names, ids and
media are made legal in one place, before a codec writes them.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import re
from collections.abc import Container, Iterable, Sequence
from typing import Any

from ..model.jsondata import as_dict, as_list, sendable, to_json, without
from ..model.message import Attachment, CallPart, Kind, Message, Part, Reasoning, Refusal, Reply, Text
from ..model.names import steady_id
from ..model.values import Json, SchemaError
from ..tools.rewriting import DEFINITIONS, Rewrite
from ..tools.tool import Tool, origin_of
from .codec import Codec, Rules
from .fields import text_of

_NO_ANSWER = ("role", "reasoning_content", "reasoning", "thinking")
_NO_REPLY = {"content": "(No reply.)"}
_SDK_KEYS = ("parsed", "parsed_arguments", "parsed_output")  # The SDKs' helpers add these, and the APIs reject them.
_SDK_SPELLINGS = {"async_": "async", "from_": "from"}


class Outgoing:
    """Prepares one turn or one history for a codec. `names` and `ids` are in use, so no other call is given one.

    A message is "own" if it came in this API's form, and then keeps the vendor's fields. Any other keeps only its
    meaning.
    """

    def __init__(
        self, codec: Codec, names: Container[str] = (), ids: Iterable[str] = (), converts: bool = False
    ) -> None:
        self._own_id = codec.rules.converted_id if converts else codec.rules.legal_id
        self.codec = codec
        self.dropped_media: list[str] = []
        self._rules = codec.rules
        self._names = names
        self._reserved = set(ids)
        self._sent: set[str] = set()
        self._files = 0

    def echo(self, message: Message) -> Message:
        """The model's message as it goes back."""
        is_own = self.codec.owns(message)
        message = message.with_calls(self.calls(message.calls, is_own))
        if not is_own:
            return self.for_other_api(message)
        parts = (it._replace(native=_tidy(it.native, self._rules, isinstance(it, CallPart))) for it in message.parts)
        kept = _without_orphans([part for part in parts if not is_rejected_text(part, self._rules)])
        return Message(message.role, kept, self.codec.name, _tidy(message.native, self._rules))

    def calls(self, calls: Sequence[CallPart], is_own: bool) -> list[CallPart]:
        """Gives one turn's calls legal names and ids."""
        self._reserved.update(call.id for call in calls)
        taken = set() if is_own and not self._rules.ids_unique_in_history else self._sent
        legal = []
        for call in calls:
            call = call if is_own else portable_call(call)
            if call.kind is not Kind.BUILT_IN:
                call = call._replace(name=self._rules.make_legal(call.name, self._names))
            legal.append(call._replace(id=self._id_for(call, is_own, taken)))
            taken.add(legal[-1].id)
        self._sent.update(call.id for call in legal)
        return legal

    def _id_for(self, call: CallPart, is_own: bool, taken: set[str]) -> str:
        """The call's id if that is legal and free. A new one is the same each time, so that echo and replies agree."""
        needs_id = self._rules.needs_ids and call.kind is not Kind.LEGACY
        if not (needs_id or (is_own and call.id)):
            return ""
        wanted = self._own_id if is_own else self._rules.foreign_id
        if re.fullmatch(wanted, call.id) and self._rules.takes_id(call.id) and call.id not in taken:
            return call.id
        fresh = (steady_id(call.id, call.name, call.source, n) for n in itertools.count(len(self._reserved)))
        self._reserved.add(new := next(it for it in fresh if it not in self._reserved))
        return new

    def for_other_api(self, message: Message) -> Message:
        """Converts another API's message, keeping only what this one takes. Its calls have been through `calls`."""
        parts = (self._shown(it, message.role) for part in message.parts for it in portable(part))
        kept = (it for it in parts if it != Text("") and not is_rejected_text(it, self._rules))
        thought = [Reasoning(message.reasoning)] if self._rules.shows_reasoning and message.reasoning else []
        return Message(message.role, (*thought, *kept), self.codec.name)

    def reply(self, reply: Reply) -> Reply:
        """A new reply, with a note in place of each file that the API cannot show."""
        if not reply.media:
            return reply
        owner = reply.call.id if reply.call else ""
        shown = [self._shown(it._replace(native=None), "tool", owner) for it in reply.media]
        said = (reply.text, *(it.text for it in shown if isinstance(it, Text)))
        media = tuple(it for it in shown if isinstance(it, Attachment))
        return reply._replace(text="\n".join(filter(None, said)), media=media)

    def _shown(self, part: Part, role: str, owner: str = "") -> Part:
        """The part, or a note in its place if it is a file that the API does not take there."""
        if not isinstance(part, Attachment):
            return part
        self._files += 1
        if _takes(part, role, self._rules):
            return part._replace(place=f"{owner} {self._files}")
        what = f"a file ({part.url or part.mime_type})"
        self.dropped_media.append(what)
        return Text(f"[Here was {what}, which cannot be shown.]")


def write(message: Message, codec: Codec) -> list[Json]:
    """Encodes a message into copies that can be sent as UTF-8 JSON, whatever the model wrote."""
    return [codec.as_sent(sendable(each)) for each in codec.encode(message)]


def write_echo(message: Message, codec: Codec) -> list[Json]:
    """As `write`, but an empty reply gets a note, since many servers reject a history with an empty message."""
    return [it if any(without(it, *_NO_ANSWER).values()) else it | _NO_REPLY for it in write(message, codec)]


def portable(part: Part) -> list[Part]:
    """The part without what only its own API understands. A Responses message gives a text for each of its own."""
    if isinstance(part, (Text, Refusal)):
        pieces = [text_of([it]) for it in as_list((part.native or {}).get("content"))]
        return [Text(it) for it in (pieces if len(pieces) > 1 and "".join(pieces) == part.text else [part.text])]
    if isinstance(part, CallPart):
        return [portable_call(part)]
    if isinstance(part, Reply):
        media = tuple(it._replace(native=None) for it in part.media)
        return [Reply(part.text, failed=part.failed, call=CallPart(part.name, None, part.id or "-"), media=media)]
    return [part._replace(native=None)] if isinstance(part, Attachment) else []


def portable_call(call: CallPart) -> CallPart:
    arguments = sendable(call.arguments) if call.kind is Kind.BUILT_IN else call.arguments
    return CallPart(call.name, arguments, call.id, kind=Kind.CUSTOM if call.kind is Kind.CUSTOM else Kind.FUNCTION)


def kept_apart(parts: Sequence[Part], by_media: bool) -> tuple[Part, ...]:
    """Puts a blank line between texts, so that "order 10" and "5 items" make no "105". `by_media`: a file will do."""
    apart, following = [], ""
    for part in reversed(parts):
        if isinstance(part, Text) and part.text:
            touches = part.text[-1].strip() and not re.match(r"\s|[.,;:!?)]+(?!\S)|\Z", following)
            part, following = part._replace(text=f"{part.text}\n\n") if touches else part, part.text
        elif by_media and isinstance(part, Attachment):
            following = ""
        apart.append(part)
    return tuple(reversed(apart))


def is_rejected_text(part: Part, rules: Rules) -> bool:
    return rules.rejects_blank_text and isinstance(part, Text) and not part.text.strip()


def holds_reasoning(follower: Part | None) -> bool:
    """Whether bound reasoning may stand before this part, which must be one that the server itself wrote."""
    return follower.own if isinstance(follower, Text) else follower is not None and follower.native is not None


def _takes(media: Attachment, role: str, rules: Rules) -> bool:
    if role not in rules.media_roles:
        return False
    if not media.data:
        return bool(media.url) and rules.takes_urls and media.mime_type.startswith("image/")
    largest = rules.largest_media.get(media.mime_type.partition("/")[0], len(media.data))
    return media.mime_type in rules.media_types and len(media.data) <= largest


def _tidy(native: Any, rules: Rules, deep: bool = False) -> Any:
    """Removes what an SDK's dump adds and the API rejects: its helper keys, its spellings and most nulls."""
    if not isinstance(native, dict):
        return native
    nulls = native if rules.kept_nulls is None else rules.kept_nulls
    kept = ((key, it) for key, it in native.items() if key not in _SDK_KEYS and (it is not None or key in nulls))
    holders = rules.call_holders if deep else ()
    return {_SDK_SPELLINGS.get(key, key): _tidy(it, rules) if key in holders else it for key, it in kept}


def _without_orphans(parts: list[Part]) -> tuple[Part, ...]:
    """Drops bound reasoning that is no longer followed by the part that it came with."""
    kept: list[Part] = []
    for part in reversed(parts):
        if not (isinstance(part, Reasoning) and part.bound and not holds_reasoning(kept[-1] if kept else None)):
            kept.append(part)
    return tuple(reversed(kept))


# Tools as an API takes them: under legal names, and with their schemas rewritten by the codec's table.


_BARE_ROOT = ("type", "properties", "required", *DEFINITIONS)  # Only recursive definitions are left by then.


def as_offered(tools: Sequence[Tool], codec: Codec, strict: bool = False) -> list[Tool]:
    """The tools as that API takes them. One that cannot be strict raises with `strict`, and else loses its flag."""
    names, strict_schemas = {tool.name for tool in tools}, list[Json]()
    return [_with_schema(under_legal_name(tool, codec, names), codec, strict, strict_schemas) for tool in tools]


def under_legal_name(tool: Tool, codec: Codec, names: Container[str]) -> Tool:
    """The tool under a name that the API takes.

    A built-in tool or a namespace's member keeps its own, in its own API.
    """
    if "name" in origin_of(tool, codec.name):
        return tool
    return dataclasses.replace(tool, name=codec.rules.make_legal(tool.name, names))


def _with_schema(tool: Tool, codec: Codec, strict: bool, strict_schemas: list[Json]) -> Tool:
    if tool.custom_format is not None or "built_in" in origin_of(tool):
        return tool
    if strict and codec.rules.strict_rewrites:
        return _strict(tool, codec, strict_schemas)
    if tool.strict and codec.rules.strict_rewrites and not origin_of(tool, codec.name):
        with contextlib.suppress(SchemaError):
            return _strict(tool, codec, strict_schemas)
        tool = dataclasses.replace(tool, strict=None)
    if tool.parameters is None:
        return tool
    tool = dataclasses.replace(tool, parameters=_rewritten(tool, codec.rules.rewrites, f"be sent to {codec.name}"))
    return _with_bare_root(tool) if codec.rules.has_bare_root and not tool.strict else tool


def _with_bare_root(tool: Tool) -> Tool:
    """Moves the root's other keywords into the tool's description, for an API that takes only its properties there."""
    root = without(tool.parameters or {}, "title", "description")
    facts = {key: it for key, it in without(root, *_BARE_ROOT).items() if (key, it) != ("additionalProperties", False)}
    said = (tool.description, as_dict(tool.parameters).get("description"), to_json(facts) if facts else "")
    bare = {key: it for key, it in root.items() if key in _BARE_ROOT}
    return dataclasses.replace(tool, description=" ".join(filter(None, said)), parameters=bare)


def _strict(tool: Tool, codec: Codec, earlier: list[Json]) -> Tool:
    """Makes the tool strict, and adds its schema to the `earlier` ones, which share the request's limits."""

    def within_limits(schema: Json) -> Json:
        codec.rules.check_strict_request([*earlier, schema])
        return schema

    earlier.append(_rewritten(tool, (*codec.rules.strict_rewrites, within_limits), "be strict"))
    return dataclasses.replace(tool, parameters=earlier[-1], strict=True)


def _rewritten(tool: Tool, rewrites: Sequence[Rewrite], purpose: str) -> Json:
    try:
        given = tool.parameters or {"type": "object"}
        return functools.reduce(lambda schema, rewrite: rewrite(schema), rewrites, given)
    except SchemaError as error:
        raise SchemaError(f"tool {tool.name!r} cannot {purpose}: {error}") from None
    except RecursionError:
        raise SchemaError(f"tool {tool.name!r} cannot {purpose}: its schema would be nested too deeply") from None
