"""`Row`: one way to write a call, as data."""

from __future__ import annotations

import enum
from typing import NamedTuple

from ..repair.literal import Syntax


class Body(enum.Enum):
    """What follows a row's head."""

    CALLS = enum.auto()  # Call objects or Python calls, alone or in a list. Each names its own tool.
    KEYED_CALLS = enum.auto()  # The same, where an object's one key may be the tool's name.
    ARGUMENTS = enum.auto()  # One literal in the row's syntax. The head named the tool.
    PARAMETERS = enum.auto()  # Raw values in the row's tags.
    ELEMENTS = enum.auto()  # Raw values, each in an element that is named after its parameter.
    WRAPPER = enum.auto()  # Nothing: the opener only stands around other rows' calls.
    REASONING = enum.auto()  # Reasoning, up to a closer.
    ANSWER = enum.auto()  # A message for the user, in which no call runs.
    # These have no opener, and are calls only as the whole reply.
    BARE_OBJECTS = enum.auto()
    BARE_PYTHON = enum.auto()
    BARE_NAME = enum.auto()  # A line with the tool's name, then its arguments.


class Tags(NamedTuple):
    """How a dialect writes one parameter."""

    start: str  # How a key's tag begins. For elements, what stands before each tag.
    key: str = ""  # A pattern for all up to the value, with the group `key` and perhaps `type`.
    end: str = ""
    text_type: str = ""  # The `type` that means a string; any other means JSON.
    padded: bool = False  # One newline on each side of a value is markup.
    escaped_keys: bool = False
    cdata: bool = False  # A value may be wrapped in CDATA.


class Row(NamedTuple):
    """The opener selects rows, and the `head` pattern selects one of them; it may capture `name` and `id`.

    If no head fits, the text is still an attempt, unless the row is `weak`: then only if what follows names an
    offered tool or matches that pattern. A label needs both: its pattern has the group `name`.
    """

    dialects: str
    openers: tuple[str, ...]
    head: str
    body: Body
    closers: tuple[str, ...] = ()
    tags: Tags | None = None
    syntax: Syntax = Syntax.JSON
    quote: str = ""  # What stands on both sides of a string that has no escapes.
    weak: str | None = None
    needs_tool: bool = False  # Its markers have other uses, so they are nothing without an offered tool's name.
    is_label: bool = False  # The opener is an ordinary word, which counts only at the start of a line.
    ends_itself: bool = False  # Its closer is a stop token, which servers never send.
    closes_twice: bool = False  # The second of its `closers` follows the first. Other rows take any one.
    is_fenced: bool = False  # A fence around its body is a part of the form.
    prompted: str = ""  # How a reply begins if the prompt held its first opener.

    @property
    def dialect(self) -> str:
        return self.dialects.split()[0]

    @property
    def awaited(self) -> str:
        """A closing tag that comes only after what the row itself reads."""
        return "".join(self.closers[-1:]) if self.closes_twice or self.body is Body.WRAPPER else ""
