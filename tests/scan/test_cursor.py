"""A stream waits exactly while more text could change what a pattern matches."""

import itertools
import re

import pytest

from toolcall_raw.scan.cursor import any_of, may_change

TEXTS = ["".join(it) for size in range(6) for it in itertools.product("ab<", repeat=size)]


@pytest.mark.parametrize(
    "pattern",
    [
        "ab<",
        "a|ab",
        "a+b?",
        "(?P<x>a|b){2,3}<",
        "a(?=b<)",
        "a(?!b<)b",
        "[ab]*?<",
        r"a\Z",
        "(?:ab)*(?<=b)<",
        "(?i:A)[^<]{2}",
    ],
)
def test_once_it_cannot_change_it_does_not(pattern):
    def answer(text):
        return (match := re.match(pattern, text)) and match.span()

    settled = [text for text in TEXTS if len(text) < 5 and not may_change(pattern, text)]
    assert len(settled) > 20
    for text in settled:
        assert {answer(text + more) for more in TEXTS[:40]} == {answer(text)}, text


@pytest.mark.parametrize("words", [["a" * 900 + "x", "a" * 900 + "y"], ["a" * size for size in range(1, 600)]])
def test_words_may_share_any_length(words):
    assert re.match(any_of(words), words[-1])[0] == words[-1]


def test_of_words_that_start_alike_the_longest_wins():
    assert re.findall(any_of(["<t", "<tool>", "<to", "a.b"]), "<tool> <too <t axb a.b") == [
        "<tool>",
        "<to",
        "<t",
        "a.b",
    ]
