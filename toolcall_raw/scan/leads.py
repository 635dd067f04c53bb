"""Walks over what may stand around a tool's name in markup that no row knows: tags, punctuation and a few words.

It stops at the first thing that could not, so that a stream holds back no more than one word of prose.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from .cursor import SPACE, Cursor, Markers, Paused

_FILLERS = """action arg args argument arguments assistant call calling calls commentary default_api func function
function_call function_name functions gt id input invoke invoking json lt name param parameter parameters params print
python recipient request to tool tool_call tool_input tool_name tools type use using with xml"""
_HTML = """a abbr b blockquote br button caption code dd details div dl dt em h1 h2 h3 h4 h5 h6 hr i img kbd label li ol
option p pre samp small span strong sub summary sup table tbody td th thead title tr u ul"""
FILLERS, HTML = frozenset(_FILLERS.split()), frozenset(_HTML.split())
FILLER_STARTS = frozenset(word[:size] for word in FILLERS for size in range(1, len(word) + 1))
_SYMBOLS = "◁▷«»⟦⟧⟪⟫⟨⟩【】✿"
_LONGEST_WORD, _LONGEST_TAG, _MOST_TAGS, _MOST_OUTSIDE = 128, 160, 12, 16


class Walk:
    """`text` is all that it has consumed, and `tagged` the length of the part that ends with its last whole tag."""

    def __init__(self, cursor: Cursor, text: str = "") -> None:
        self._cursor = cursor
        self._tag_start = text.rfind("<") if text.rfind("<") > text.rfind(">") else -1
        self._tags = self._outside = 0
        self.text = text
        self.tagged = 0
        self.stop = ""  # The known marker that it met.

    def to_word(self, stops: Markers, begins: Callable[[str], bool], wanted: Callable[[str], bool]) -> Paused[str]:
        """Up to and over a wanted word, which is returned; else "", with the cursor at what ended the walk."""
        cursor = self._cursor
        self._tags = self._outside = 0
        while self._tags <= _MOST_TAGS and self._outside <= _MOST_OUTSIDE:
            self.stop = (yield from cursor.at(stops)) if self.text else ""
            char, in_tag = (yield from cursor.next_char()), self._tag_start >= 0
            if self.stop or char in ("", "{", "｛") or (in_tag and len(self.text) - self._tag_start > _LONGEST_TAG):
                break
            self._outside += not in_tag
            if char.isspace():
                if in_tag and self.text.endswith("<"):
                    break
                self.text += yield from cursor.run(SPACE)
            elif not _is_in_word(char):
                self._take_mark(cursor.take(char))
            elif not (word := (yield from self._word(begins))):
                break
            elif wanted(word) and not self.text.endswith("</"):
                self.text += word
                return word
            elif (yield from self._may_pass(word)):
                self.text += word
                self._take_label(word)
            else:
                cursor.unread(word)
                break
        return ""

    def back_to(self, length: int) -> None:
        self._cursor.unread(self.text[length:])
        self.text = self.text[:length]

    def _take_mark(self, char: str) -> None:
        if char == "<":
            self._outside += self._tag_start >= 0  # The tag before it never closed, so it was only a mark.
            self._tag_start = len(self.text)
        self.text += char
        if (char == ">" and self._tag_start >= 0) or (char in f"]{_SYMBOLS}" and self.text[-2:-1].isupper()):
            self._tag_start, self.tagged, self._tags = -1, len(self.text), self._tags + 1

    def _take_label(self, word: str) -> None:
        self._outside -= self._is_label(word, len(word)) and self._tag_start < 0

    def _is_label(self, word: str, taken: int = 0) -> bool:
        """A word between symbols, or `[CAPITALS]`, is a tag too."""
        before = self.text[: len(self.text) - taken].rstrip("/")[-1:]
        return bool(before) and (before in _SYMBOLS or (before == "[" and word == word.upper()))

    def _is_free(self, word: str) -> bool:
        """Whether any word may stand here: in a tag, straight after one, or among a token's attributes."""
        among_attributes = self.text[: self.tagged].endswith("|>") and "=" in self.text[self.tagged :]
        return self._tag_start >= 0 or 0 < self.tagged == len(self.text) or among_attributes or self._is_label(word)

    def _word(self, begins: Callable[[str], bool]) -> Paused[str]:
        """The next word, consumed; or "" as soon as it is sure to be prose."""
        cursor, word = self._cursor, ""
        while _is_in_word(char := (yield from cursor.next_char())):
            word += cursor.take(char)
            is_id = self.text.endswith(":") and word.isdecimal()
            is_hopeful = (self._is_free(word) and word.isascii()) or word.lower() in FILLER_STARTS or begins(word)
            if len(word) > _LONGEST_WORD or not (is_hopeful or is_id):
                cursor.unread(word)
                return ""
        return word

    def _may_pass(self, word: str) -> Paused[bool]:
        if self._tag_start >= 0:
            in_tag = self.text[self._tag_start :]
            is_html = in_tag in ("<", "</") and word.lower() in HTML
            return not is_html and not re.search(r"(?: [^\s=]+){2} \Z", in_tag)  # Words in a row are a sentence.
        if word.lower() in FILLERS or self._is_label(word) or (self.text.endswith(":") and word.isdecimal()):
            return True
        follower = yield from self._cursor.next_char()
        return self._is_free(word) and follower in ("<", "[", "=", '"')  # An id, a server, or an attribute.


def _is_in_word(char: str) -> bool:
    return char.isalnum() or char in ("_", ".", "-")
