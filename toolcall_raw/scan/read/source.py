"""What every reader is given, beside the start and its place."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ...model.message import CallPart
from ...model.values import Limits
from ..affixes import AFFIXED, Affix
from ..cursor import Cursor, Paused
from ..grammar import Grammar
from ..pieces import Place
from .envelopes import Envelopes


@dataclass
class ScanInput:
    """A reader consumes the cursor's text. Beside its piece, it hands out only what a UI shows of an open call."""

    grammar: Grammar
    envelopes: Envelopes
    limits: Limits
    look_into: Callable[[str], list[CallPart]]  # Gives the calls in a text that must not run.
    is_nested: bool  # This scan is such a look.
    cursor: Cursor = field(default_factory=Cursor)
    place: Place = field(default_factory=Place)  # Of the start that is being read.
    announce: Callable[[str], object] = lambda name: None  # Takes the name of a call that has begun.
    preview: Callable[[], Any] | None = None  # Gives the open call's arguments so far.

    def learn_affix(self, after_markup: bool) -> Paused[bool]:
        """Know the tags under the next tag's affix from now on. Whether that is new.

        `<xsl:function name="f">` teaches nothing, unless `f` is a tool or a call's markup stands before it.
        """
        tag, before = (yield from self.cursor.look(AFFIXED)), self.grammar
        if tag and (not tag["name"] or after_markup or self.envelopes.is_offered(tag["name"])):
            self.grammar = before.with_affix(Affix(tag["prefix"], tag["suffix"] or tag["late"] or ""))
        return self.grammar is not before
