"""An exception's message reaches the model without its secrets."""

import dataclasses
import shlex
import subprocess
import sys
import types

import pydantic
import pytest

from ..support.common import answer_of


def told(message, **options):
    def fail():
        raise ValueError(message)

    return answer_of(fail, **options).removeprefix("Error: f failed with ValueError: ")


@pytest.mark.parametrize(
    "form",
    [
        "no route to postgresql://app:{}@db:5432/shop (refused)",
        "redis://:{}@cache/0 is down",
        "amqp://app:{}@mq",
        "401 for url 'https://api.example.com/v1?appid={}'",
        "Max retries exceeded with url: /v1/x?q={0}&sig={0} (Caused by a reset)",
        "sent Authorization: Bearer {} and got 403",
        "Authorization: Basic {}",
        "host=db user=app password={} dbname=shop",
        "Server=db;Uid=app;Pwd={};Database=shop",
        "AccountName=shop;AccountKey={};Protocol=https",
        "login failed (password: {})",
        "DB_PASSWORD={} is wrong",
        "GITHUB_TOKEN={0} slack_token={0} STRIPE_KEY={0} githubToken: {0}",
        "gh auth login --token {} failed",
        "java -password {} -jar x",
        "curl --db-pass={} x",
        "Set-Cookie: {}",
        "Invalid API key: {}",
        "x-api-key: {}",
    ],
)
def test_a_secret_is_masked_and_the_rest_is_kept(form):
    assert told(form.format("hunter2xyz")) == form.format("***")


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("DB_PASS=a;b)c,d and more", "DB_PASS=*** and more"),
        ("ran ['mysql', '--password', 'a b', 'shop']", "ran ['mysql', '--password', ***, 'shop']"),
        ("sent Cookie: a=1; sid=hunter2xyz\nand got 403", "sent Cookie: ***\nand got 403"),
        ("get(url, auth=('app', 'hunter2'))", "get(url, auth=***)"),
        ("Authorization: Token hunter2xyz", "Authorization: Token ***"),
        ("{'Authorization': 'Basic YTpi', 'n': 1}", "{'Authorization': 'Basic ***', 'n': 1}"),
        ("sent -H 'X-API-Key: abc' and dbPass=:x", "sent -H 'X-API-Key: ***' and dbPass=***"),
        ("password: String should be longer", "password: *** should be longer"),
        ("mysql://app:p@ss/w:rd@db/shop", "mysql://app:***@db/shop"),
        ("{'user': 'app', 'password': 'two words'}", "{'user': 'app', 'password': ***}"),
        ('{"client_secret":"a\\"b","n":1}', '{"client_secret":***,"n":1}'),
        ("git clone https://abcdefghij0123456789@example.com/x", "git clone https://***@example.com/x"),
        ("Incorrect key sk-proj-" + "a1" * 12 + ".", "Incorrect key ***."),
        ("got eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.c2ln back", "got *** back"),
        ("-----BEGIN PRIVATE KEY-----\nabc\n-----END", "-----BEGIN PRIVATE KEY-----***-----END"),
    ],
)  # fmt: skip
def test_secrets_in_other_shapes(message, expected):
    assert told(message) == expected


@pytest.mark.parametrize(
    "message",
    [
        "missing key: 'customer_name'",
        "bad token: column_2b",
        "two-pass: bad frame",
        "ExpiredToken: the session is over",
        "--password is required, or --api-key --help",
        "3 pass: 1 fails to bypass=2 in sort --key 2",
        "no column password in std::secret::Box",
        "Unexpected token: '}'",
        "max_tokens=100 is too small, and sort_key=name is unknown",
        "404 for http://localhost:8080/users/@me",
        "send a bearer token",
        "No such file: '/data/report 2026.txt'. Did you mean a=b?",
    ],
)
def test_a_message_without_one_is_unchanged(message):
    assert told(message) == message


@dataclasses.dataclass(slots=True)
class Settings:
    keys: dict


KEY = "tr0ub4dor & horse"


@pytest.mark.parametrize(
    "value",
    [KEY, KEY.encode(), [{"a": KEY}], Settings({"a": KEY}), types.SimpleNamespace(key=pydantic.SecretStr(KEY))],
)
def test_a_text_from_the_context_is_masked_wherever_it_lies_and_however_it_is_spelt(value):
    context = {"held": value, "user": "Ada"}
    assert told(f"Ada sent {KEY} to /tr0ub4dor%20%26%20horse", context=context) == "Ada sent *** to /***"


def test_a_variable_that_is_named_like_a_key(monkeypatch):
    for name in ("SHOP_API_KEY", "PGPASSWORD", "PWD", "GIT_AUTHOR_NAME", "KEYBOARD"):
        monkeypatch.setenv(name, f"<{name.lower()} value>")
    said = "<shop_api_key value> <pgpassword value> <pwd value> <git_author_name value> <keyboard value>"
    assert told(said) == "*** *** <pwd value> <git_author_name value> <keyboard value>"


def test_a_context_that_holds_itself():
    context = {"key": KEY}
    context["all"] = [context] * 1000
    assert told(KEY, context=context) == "***"


@pytest.mark.parametrize("words", ["{error}", "{error!r}", "{line} failed"])
@pytest.mark.parametrize("in_shell", [False, True])
def test_an_exception_that_quotes_a_failed_command_loses_its_line(words, in_shell):
    command = [sys.executable, "-c", "raise SystemExit(3)", "-phunter2xyz"]

    def deploy():
        line = shlex.join(command) if in_shell else " ".join(command)
        try:
            subprocess.run(line if in_shell else command, shell=in_shell, check=True)
        except subprocess.CalledProcessError as error:
            raise RuntimeError("deploy: " + words.format(error=error, line=line)) from None

    reply = answer_of(deploy)
    assert ("hunter2xyz" in reply, "deploy: " in reply) == (False, True)


@pytest.mark.parametrize("name", ["DBPASS", "PGPASS", "SECRETKEY", "OPENAIKEY", "MINIO_ACCESSKEY", "PROXY_BYPASS"])
def test_a_variable_whose_name_ends_in_a_secrets_with_no_underscore(name, monkeypatch):
    monkeypatch.setenv(name, "hunter2xyz")
    assert told("sent hunter2xyz") == ("sent hunter2xyz" if name == "PROXY_BYPASS" else "sent ***")
