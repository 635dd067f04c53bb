"""Compiles the tools of a client's request into a `Toolbox`.

A client sends the same tools with every request, and compiling them costs more than the rest of the work. So the result
is cached, by the definitions' bytes.
"""

from __future__ import annotations

import functools
import json
import marshal
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..model.jsondata import as_dict, as_list, as_text, without
from ..model.message import CallPart, Kind
from ..model.values import Json, ToolcallError
from ..tools.decorator import collect_tools
from ..tools.tool import Tool, origin_of
from ..turns.toolbox import Toolbox

_COMPILED_TYPES = (None, "function", "custom", "namespace")
_MOST_CACHED, _LARGEST_CACHED = 64, 1_000_000


class CompiledTools(NamedTuple):
    """A request's tools, ready to judge calls."""

    box: Toolbox
    tools: dict[str, Tool]
    others: frozenset[str]  # The names of those that the vendor defines.
    may_be_slow: bool  # A pattern or a reference can make even a short call slow to judge.

    def is_compiled(self, call: CallPart) -> bool:
        """Whether we judge this call. Any other goes to the client as it is."""
        in_their_namespace = call.namespace and any(it.startswith(call.namespace) for it in self.others)
        # xAI gives the searches that it ran as custom calls, under names of its own.
        is_search = call.kind is Kind.CUSTOM and self.others and call.name and call.name not in self.tools
        is_vendors = call.kind is Kind.BUILT_IN or call.name in self.others or in_their_namespace or is_search
        return not is_vendors or call.text_form is not None

    def named(self, names: frozenset[str]) -> frozenset[str]:
        """Our names for the tools that a `tool_choice` means, which may be a namespace or a member of one."""
        origins = ((name, origin_of(tool)) for name, tool in self.tools.items())
        return frozenset(name for name, it in origins if names & {name, it.get("name"), it.get("namespace")})


class RequestTools:
    """A request's tools. `compiled` is None until that has been done, which may take long."""

    def __init__(self, definitions: bytes, guess: frozenset[str], dialects: frozenset[str] | None) -> None:
        self._definitions = definitions
        self._guess = guess
        self._dialects = dialects
        self.compiled: CompiledTools | str | None = None

    def compile(self) -> CompiledTools | str:
        """The compiled tools, or a text that says why they cannot be compiled."""
        if self.compiled is None:
            try:
                self.compiled = self._compile()
            except (ToolcallError, ValueError, RecursionError) as error:
                self.compiled = str(error)
        return self.compiled

    def _compile(self) -> CompiledTools:
        listed = _one_by_one(marshal.loads(self._definitions))
        definitions = {json.dumps(it, sort_keys=True): it for it in listed}.values()
        built_in = (it for it in definitions if it.get("type") not in _COMPILED_TYPES)
        others = frozenset(as_text(it.get("name") or it["type"]) for it in built_in)
        tools = collect_tools(it for it in definitions if it.get("type") in _COMPILED_TYPES)
        box = Toolbox(tools, dialects=self._dialects, guess=self._guess.intersection(it.name for it in tools))
        may_be_slow = b"pattern" in self._definitions or b"$ref" in self._definitions
        return CompiledTools(box, {tool.name: tool for tool in box.tools or ()}, others, may_be_slow)


_cached_request_tools = functools.lru_cache(maxsize=_MOST_CACHED)(RequestTools)


def request_tools(definitions: list[Any], guess: frozenset[str], dialects: frozenset[str] | None) -> RequestTools:
    key = marshal.dumps(definitions, 2)  # Quicker to make than JSON.
    return (_cached_request_tools if len(key) <= _LARGEST_CACHED else RequestTools)(key, guess, dialects)


def _one_by_one(definitions: list[Any]) -> Iterator[Json]:
    """Yields each tool alone, so that repeats can be dropped: one that is loaded later stands twice in a request."""
    for definition in map(as_dict, definitions):
        if definition.get("type") == "namespace":
            yield from (definition | {"tools": [it]} for it in _one_by_one(as_list(definition.get("tools"))))
        else:
            yield without(definition, "defer_loading")
