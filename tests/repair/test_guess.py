"""Guessing, where the app allows it."""

import pickle
from random import Random

import pytest

from toolcall_raw import RepairError, Toolbox, UsageError, repair_json

from ..support import generate
from ..support.common import BOX, TOOLS, assistant, calls_of, exact, native, reasons_of

GUESSING = Toolbox(TOOLS, guess=["get_weather"])


@pytest.mark.parametrize(
    ("text", "city"),
    [
        ("{city: New York}", "New York"),
        ('{"city": "Oslo",, "days": 2}', "Oslo"),
        ("{'city': Oslo}", "Oslo"),
    ],
)
def test_a_guess_is_taken_only_where_it_is_allowed(text, city):
    for output in (
        assistant(native("get_weather", text)),
        f'<tool>{{"name": "get_weather", "arguments": {text}}}</tool>',
    ):
        [call] = pickle.loads(pickle.dumps(GUESSING)).parse(output).calls
        assert (call.args["city"], call.repairs[0].code) == (city, "guessed")
        assert not BOX.parse(output).calls
    assert not GUESSING.parse(assistant(native("purge", text.replace("city", "prefix")))).calls
    assert repair_json(text, guess=True).value["city"] == city


@pytest.mark.parametrize(
    "text",
    [
        '{city: Oslo, "days": 2',
        '{city: Oslo, "note": "a }',
        "{city: Oslo, days: 2+3}",
        "{city: Oslo, days: 7-2}",
        "{city: Oslo, days: NaN}",
        "{city: Oslo, ...}",
        '{a: b, city: "Os" + "lo"}',
        "{city: capital(Norway)}",
        "{city: Oslo, city: Bergen}",
        "{city: Oslo}{city: Bergen}",
        "{city: " + "Oslo " * 2000 + "}",
    ],
)
def test_what_is_never_guessed_at(text):
    with pytest.raises(RepairError):
        repair_json(text, guess=True)
    assert not GUESSING.parse(assistant(native("get_weather", text))).calls


def test_a_guess_must_fit_the_schema_and_be_the_only_doubt():
    assert reasons_of(GUESSING.parse(assistant(native("get_weather", "{town: Oslo}")))) == ["not_literal"]
    assert not calls_of(GUESSING.parse('I could send {"name": "get_weather", "arguments": {city: Oslo}}'))


def test_no_prefix_is_guessed_at():
    random = Random(1)
    for _ in range(60 * generate.SCALE):
        text = "{first: two words, " + exact(generate.arguments(random))[1:]
        for end in range(len(text)):
            with pytest.raises(RepairError):
                repair_json(text[:end], guess=True)


@pytest.mark.parametrize("guess", ["get_weather", ["nope"], True])
def test_guess_takes_the_names_of_tools(guess):
    with pytest.raises(UsageError, match="guess"):
        Toolbox(TOOLS, guess=guess)


def test_the_command_line(cli, tmp_path):
    (path := tmp_path / "a.json").write_text("{city: New York}")
    assert (cli("repair", path)[0], cli("repair", path, "--guess")[:2]) == (1, (0, '{"city": "New York"}\n'))
