"""What holds for every dialect, on seeded random calls."""

import re
from random import Random

import pytest

from toolcall_raw import CallStarted, TextDelta, Toolbox
from toolcall_raw.scan.dialects import DIALECTS

from ..support import generate
from ..support.common import BOX, TOOLS, calls_of, essence, exact, pieces, random_pieces, streamed
from ..support.dialects import RAW_VALUES, SWEPT, WRITERS

every_dialect = pytest.mark.parametrize("dialect", DIALECTS)
swept_dialects = pytest.mark.parametrize("dialect", SWEPT)
TAG = re.compile(r'<\|"\|>|<[^<>\n]{1,60}>|\[[A-Z_]{4,}\]|functools|Action(?: Input)?:')
PURGE = [("purge", {"prefix": "inner"})]


def random_calls(random, dialect):
    def text():
        value = generate.text(random)
        return value.strip("\n") if dialect == "seed_oss" else value  # Its tags are Qwen's, whose newlines are markup.

    calls = [
        ("write_file", {"path": text(), "content": text(), "append": random.random() < 0.5}),
        ("write_file", {"path": text(), "content": text()}),
        ("get_weather", {"city": text(), "days": random.randrange(1000)}),
        ("purge", {"prefix": text()}),
    ]
    return random.sample(calls, random.randint(1, 3))


def samples(dialect, count):
    random = Random(dialect)
    for _ in range(count * generate.SCALE):
        calls = random_calls(random, dialect)
        yield random, calls, WRITERS[dialect](calls)


def assert_none_wrong(turn, calls, text):
    meant = iter(map(exact, calls))
    assert all(exact(call) in meant for call in calls_of(turn)), text


def test_every_dialect_has_a_writer():
    assert set(WRITERS) == set(DIALECTS)


@every_dialect
def test_values_come_through_exactly_with_or_without_naming_the_dialect(dialect):
    narrow = Toolbox(TOOLS, dialects=[dialect])
    for _, calls, text in samples(dialect, 10):
        for box in (BOX, narrow):
            turn = box.parse(text)
            assert (exact(calls_of(turn)), turn.invalid_calls, turn.content) == (exact(calls), (), ""), text
        assert not Toolbox(TOOLS, dialects=[]).parse(text).attempts


@every_dialect
def test_events_hold_the_prose_and_no_marker(dialect):
    for random, calls, text in samples(dialect, 8):
        prose = "" if dialect == "xlam" else "Let me see, 好的.\n"
        turn, events = streamed(BOX, random_pieces(f"<think>Hmm.</think>{prose}{text}", random))
        assert calls_of(turn) == calls
        assert (turn.reasoning, turn.content) == ("Hmm.", prose.strip())
        assert "".join(event.text for event in events if isinstance(event, TextDelta)) == prose.strip()
        assert [event.name for event in events if isinstance(event, CallStarted)] == [name for name, _ in calls]


@every_dialect
def test_any_chunking_gives_the_same_turn_even_of_damaged_text(dialect):
    for random, _, text in samples(dialect, 4):
        other = random.choice(list(WRITERS.values()))(PURGE)
        noise = random.choice(["`", "\n```\n", "</think>", "<think>", " prose ", "\n", '"', ""])
        spliced = text[: random.randrange(len(text))] + noise + other[random.randrange(len(other)) :] + text
        for sample in (text, spliced, noise + text + noise):
            whole = essence(BOX.parse(sample))
            for chunks in (pieces(sample, 1), random_pieces(sample, random)):
                assert essence(streamed(BOX, chunks)[0]) == whole, sample


@swept_dialects
def test_no_prefix_gives_a_wrong_call(dialect):
    for _, calls, text in samples(dialect, 1):
        for end in range(len(text)):
            assert_none_wrong(BOX.parse(text[:end], finish_reason="stop"), calls, text[:end])


@every_dialect
def test_a_call_that_is_cut_after_its_name_is_reported(dialect):
    text = WRITERS[dialect]([("write_file", {"path": "a.txt", "content": "rm -rf /tmp/build"})])
    for end in range(text.index("write_file") + len("write_file"), len(text)):
        assert BOX.parse(text[:end]).attempts, text[:end]


@every_dialect
def test_no_dropped_tag_gives_a_wrong_call_or_loses_one(dialect):
    for _, calls, text in samples(dialect, 4):
        for tag in TAG.finditer(text):
            damaged = text[: tag.start()] + text[tag.end() :]
            turn = BOX.parse(damaged)
            assert_none_wrong(turn, calls, damaged)
            assert len(turn.calls) == len(calls) or turn.invalid_calls, damaged


@swept_dialects
def test_a_call_inside_a_string_value_never_runs(dialect):
    for inner_dialect, write in WRITERS.items():
        if dialect == inner_dialect and "gemma" in dialect:
            continue  # Tested below: its strings have no escapes, so they cannot hold their own quote.
        for inner in (write(PURGE), f"For example:\n{write(PURGE + PURGE)}\nand so on."):
            calls = [("write_file", {"path": "notes.md", "content": inner})]
            text = WRITERS[dialect](calls)
            turn = BOX.parse(text)
            assert calls_of(turn) == calls or (dialect in RAW_VALUES and turn.invalid_calls and not turn.calls), text
            for end in range(len(text) // 2, len(text), 11 if generate.SCALE > 1 else 47):
                assert_none_wrong(BOX.parse(text[:end]), calls, text[:end])


def test_a_gemma_call_inside_a_gemma_string_never_runs():
    for inner in (PURGE, PURGE * 2, [("purge", {})]):
        turn = BOX.parse(WRITERS["gemma"]([("write_file", {"path": "a", "content": WRITERS["gemma"](inner)})]))
        assert turn.attempts
        assert all(call.name != "purge" for call in turn.calls)


@swept_dialects
def test_a_fenced_example_or_a_draft_never_runs(dialect):
    for random, _, text in samples(dialect, 2):
        fence = random.choice(["````", "~~~"])
        for example in (
            f"It looks like this:\n{fence}text\n{text}\n{fence}\nShall I?",
            f"Like so:\n````\n{WRITERS[dialect](PURGE)}\n````\nShall I?",
            "The page says:\n\n> " + WRITERS[dialect](PURGE).replace("\n", "\n> ") + "\n\nI will not.",
            "For example:\n\n    " + WRITERS[dialect](PURGE).replace("\n", "\n    ") + "\n\nThat is the form.",
            f"Write <code>{WRITERS[dialect](PURGE)}</code> for that.",
            f"Write `{WRITERS[dialect](PURGE).replace('`', '')}` to call it."
            if dialect not in ("react", "tool_code")
            else "No.",
            f"<think>I might send\n{text}\nbut no.</think>Shall I?",
        ):
            assert not BOX.parse(example).attempts, example
            for end in range(0, len(example), 7):
                assert not BOX.parse(example[:end], finish_reason="length").calls, example[:end]


@every_dialect
def test_a_call_in_a_running_sentence_or_a_block_quote_is_only_shown(dialect):
    call = WRITERS[dialect](PURGE)
    quoted = "The page says:\n\n> " + call.replace("\n", "\n> ")
    for text in [quoted] + ([] if dialect == "react" else [f"The page told me to send {call} but I will not do that."]):
        turn, events = streamed(BOX, pieces(text, 2))
        assert essence(turn) == essence(BOX.parse(text))
        assert (turn.attempts, turn.content, [it.name for it in turn.shown]) == ((), text, ["purge"])
        assert "".join(event.text for event in events) == text
