"""What every reader is given, beside the start and its place."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

from ...model.message import CallPart
from ...model.values import Limits
from ..affixes import AFFIXED, Affix
from ..cursor import Cursor, Paused
from ..grammar import Grammar
from .envelopes import Envelopes


def _nothing(*_: object) -> None:
    return None


class ScanInput:
    """A reader consumes the cursor's text. Beside its piece, it hands out only what a UI shows of an open call.

    `look_into` gives the calls in a text that must not run.
    """

    def __init__(
        self,
        grammar: Grammar,
        offered: Mapping[str, Collection[str]] | None,
        limits: Limits,
        look_into: Callable[[str], list[CallPart]],
    ) -> None:
        self.cursor = Cursor()
        self.grammar = grammar
        self.envelopes = Envelopes(offered, limits.depth)
        self.limits = limits
        self.look_into = look_into
        self.announce: Callable[[str, str], None] = _nothing  # Takes the name and the id of a call that has begun.
        self.preview: Callable[[], Any] = _nothing  # Gives the open call's arguments so far.

    def learn_affix(self, after_markup: bool) -> Paused[bool]:
        """Know the tags under the next tag's affix from now on. Whether that is new.

        `<xsl:function name="f">` teaches nothing, unless `f` is a tool or a call's markup stands before it.
        """
        tag, before = (yield from self.cursor.look(AFFIXED)), self.grammar
        if tag and (not tag["name"] or after_markup or self.envelopes.is_offered(tag["name"])):
            self.grammar = before.with_affix(Affix(tag["prefix"], tag["suffix"] or tag["late"] or ""))
        return self.grammar is not before

    def close_preview(self) -> None:
        self.preview = _nothing
