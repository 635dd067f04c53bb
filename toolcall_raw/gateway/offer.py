"""The tools of a request, compiled once for all the requests that have them."""

from __future__ import annotations

import functools
import json
import marshal
from typing import Any, NamedTuple

from ..model.errors import ToolcallError
from ..model.message import CallPart, Kind
from ..model.plain import as_dict, as_text
from ..tools.collect import collect_tools
from ..tools.tool import Tool
from ..turns.toolbox import Toolbox

_COMPILED_TYPES = (None, "function", "custom", "namespace")
_MOST_CACHED, _LARGEST_CACHED = 64, 1_000_000


class Offer(NamedTuple):
    box: Toolbox
    tools: dict[str, Tool]
    others: frozenset[str]  # The names of those that the vendor defines.

    def is_compiled(self, call: CallPart) -> bool:
        """Whether we judge this call. Any other goes to the client as it is."""
        is_vendors = (
            call.kind is Kind.BUILT_IN
            or call.name in self.others
            or any(call.namespace and it.startswith(call.namespace) for it in self.others)
        )
        return not is_vendors or call.written is not None


def offer_of(definitions: list[Any], guess: frozenset[str], reads_text: bool) -> Offer | str:
    """Or why the tools cannot be compiled."""
    source = marshal.dumps(definitions, 2)  # Only as a key, which is quicker to make than JSON.
    return (_compile if len(source) <= _LARGEST_CACHED else _compile.__wrapped__)(source, guess, reads_text)


@functools.lru_cache(maxsize=_MOST_CACHED)
def _compile(source: bytes, guess: frozenset[str], reads_text: bool) -> Offer | str:
    definitions = list({json.dumps(it): as_dict(it) for it in marshal.loads(source)}.values())
    others = frozenset(
        as_text(it.get("name") or it["type"]) for it in definitions if it.get("type") not in _COMPILED_TYPES
    )
    try:
        tools = collect_tools(it for it in definitions if it.get("type") in _COMPILED_TYPES)
        box = Toolbox(tools, dialects=None if reads_text else [], guess=guess.intersection(it.name for it in tools))
    except ToolcallError as error:
        return str(error)
    return Offer(box, {tool.name: tool for tool in box.tools or ()}, others)
