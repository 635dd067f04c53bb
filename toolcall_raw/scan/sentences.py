"""Where a tag stands in a sentence. Spaces and punctuation tell that; words and letter case never do.

So the rules are the same in every language. Scripts that put no space between words are known by their characters.
"""

from __future__ import annotations

from .cursor import Cursor, Paused
from .patterns import compiled

SENTENCE_ENDS = ".!?…‼⁇⁈⁉。！？．｡؟۔।॥։።፧။។"
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af，、："  # Thai to Burmese, Khmer, and CJK.
_OPENING_MARKS = r"""(\[«„“‘「『（"'`*_"""
# What stands before a word: "I will use ", "- ", "1. ", "(", "stop=" or "Use **".
_BEFORE_WORD = rf"(?:(?:[^\s{SENTENCE_ENDS}]|\n\s*\d+\.)[ \t]+|\s[{_OPENING_MARKS}]|[(（「『=|/])[{_OPENING_MARKS}]*\Z"
_AFTER_SENTENCE = rf"(?<!\n\d)(?<!\n\d\d)[{SENTENCE_ENDS}][ \t]*\Z"  # But not the number of an item.
_PUNCTUATION = rf"[{SENTENCE_ENDS},;:)\]/|，、：；）」』”’»،]"
# A quotation mark or a backtick that has opened on this line, and not closed.
_OPEN_QUOTE = (
    r"""(?:(?<![^\s(:=\[,])(?:"(?! )[^"\n]*|'(?! )(?:[^'\n]|'\w)*|`(?! )[^`\n]*)"""
    r"|(?<![A-Za-z.!?])“[^”\n]*|(?<![\w.!?])«[^»\n]*|「[^」\n]*|『[^』\n]*|„[^“”\n]*|‘[^’\n]*)\Z"
)


def starts_line(before: str) -> bool:
    """Whether no text stands on this line so far. A comma after another call is none."""
    return before.rstrip(" \t\r,;").endswith("\n")


def has_open_quote(before: str) -> bool:
    return compiled(_OPEN_QUOTE).search(before, before.rfind("\n")) is not None


def is_open(before: str) -> bool:
    """Whether a sentence, a list's item, a cell or a heading has begun on this line, and a word could come next."""
    return compiled(rf"{_BEFORE_WORD}|[{_UNSPACED}]\Z").search(before[-16:]) is not None


def has_ended(before: str) -> bool:
    """Whether the text on this line ends with the end of a sentence."""
    return compiled(_AFTER_SENTENCE).search(before[-16:]) is not None


def is_word(cursor: Cursor, before: str) -> Paused[bool]:
    """Whether the tag that was just read is used as a word. `before` is the text before it.

    A template glues its tags to the text or gives them a line: "Done.</think>Yes". A word has a space or
    punctuation on each side: "Strip </think> first", "- </think>", "Is it </think>?".
    """
    if compiled(_BEFORE_WORD).search(before[-16:]):
        after = r"(?![^\W_]|[<{])" if before[-1].isspace() else r"[ \t]*[^\w\s<{]|[ \t]+\w"
    elif is_open(before):
        after = rf"{_PUNCTUATION}|[ \t]*[{_UNSPACED}]|[ \t]+\w"
    elif before[-1].isspace():
        after = rf"{_PUNCTUATION}|[ \t]+[^\s<{{]"
    else:
        after = "(?!)" if has_ended(before) else _PUNCTUATION
    return bool((yield from cursor.look(after)))
