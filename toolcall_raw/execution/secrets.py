"""What the model is told of an exception: its cause, without its secrets. These are masked, and nothing else:

1. The value after a secret's name, as in `password: x`, `--api-key x` and `DB_PASS=x`.
2. What is a secret by its form: a URL's password and query values, a bearer token, a key such as `sk-…`.
3. A text that the app holds: in `context`, in an environment variable that is named like a secret, or as the line of a
   command that failed. It has at least 8 characters, and is no path that exists.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import json
import os
import re
import subprocess
import types
import urllib.parse
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

MASK = "***"
_SHORTEST_SECRET = 8
_DEEPEST, _MOST_VALUES = 6, 20_000  # Of the context, which may hold a whole app.
_FAILED_COMMANDS = (subprocess.CalledProcessError, subprocess.TimeoutExpired)

# How a secret's name ends. "key", "token" and "pass" are everyday words, so each needs more before it.
_NAME = r"""(?:
    (?i:pass(?:word|wd|phrase)|pwd|secret|secret_key_base|credentials?|authorization|cookie
        |(?:api|access|secret|private|account|auth|refresh|session|signing|encryption|license)[-_\ ]?(?:key|token)
        |[-_](?:token|auth)|\bauth(?==)|(?:_|(?<=-)-|(?:db|user|admin|key|store)-?)pass)
    |_KEY|\b[a-z]{1,32}Token
)"""
_QUOTED = r"""b?(?P<quote>\\?["'])(?:\\.|[^\\\n]){1,4096}?(?P=quote)"""
# A value with no quotes ends at a space, at the punctuation before one, or where the next name begins.
_BARE = r"""\S+?(?=[,;)}\]"']{0,8}(?:\s|\Z)|["']?[,;&]["']?\w{1,64}["']?[=:])"""
_NO_VALUE = r"-|(?:is|was|must|or|and|requires|flag|option|argument)\s"  # As in "--password is required".
# What each matches is masked, but for its group `kept`.
_SECRETS = tuple(map(re.compile, (
    r"(?P<kept>://[^\s:/@]{0,256}:)(?!\d{1,5}[/?])\S{1,1024}(?=@)",  # postgres://app:SECRET@host
    r"(?P<kept>://)[^\s:/@]{16,1024}(?=@)",  # https://SECRET@host
    r"""(?P<kept>[?&#][\w.%\[\]-]{1,64}=)[^\s&#"'<>)]+""",  # /v1?key=SECRET
    r"""(?i)(?P<kept>\b(?:bearer|authorization\W{1,6}(?:basic|token|apikey)) {1,8})(?!tokens?\b)[\w.~+/=-]{6,}""",
    r"""(?i)(?P<kept>cookie["']?: {0,8}["']?)[^\s="']{1,64}=[^\n"']+""",  # Cookie: a=SECRET; b=SECRET
    r"(?P<kept>)\b(?:[spr]k[-_]|gh[pousr]_|github_pat_|glpat-|hf_|xox[a-z]-|AKIA|AIza)(?=[\w-]{0,40}\d)[\w-]{16,}",
    r"(?P<kept>)(?<![\w-])eyJ[\w-]{8,}\.[\w.-]{8,}",  # A JSON web token.
    r"(?s)(?P<kept>-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----).*?(?=-----END|\Z)",
    rf"""(?x)(?P<kept>{_NAME}\\?["']?\ {{0,8}}(?:=>?(?!=)|:(?!:))\ {{0,8}}(?:["']?(?i:bearer|basic|token|apikey)\ )?)
        (?:{_QUOTED}|\{{[^{{}}\n]{{1,256}}\}}|\([^()\n]{{1,256}}\)|{_BARE})""",  # password: SECRET
    rf"""(?x)(?P<kept>(?<![\w-])-[\w-]{{0,40}}?{_NAME}(?:[\ \t]{{1,8}}|["'],\ ?(?=["'])))(?!{_NO_VALUE})
        (?:{_QUOTED}|\S+)""",  # --password SECRET, also in a list.
)))  # fmt: skip
_SECRET_VARIABLE = re.compile(
    r"(?i)(?:TOKEN|SECRET|PASS(?:WORD|WD|PHRASE)|CREDENTIAL|KEY(?:_BASE)?|(?<!BY)PASS|AUTH|DSN|_PWD|_PAT)S?_?\d*$"
)


def describe_exception(error: BaseException, context: Mapping[str, Any]) -> str:
    """For example "ConnectionError: no route to postgres://app:***@db". Each member of a group has a line."""
    errors = list(_with_members(error, _DEEPEST))
    variables = (value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name))
    held = {*variables, *_texts_in(context), *(line for it in errors for line in _commands_behind(it))}
    secrets = {spelt: text.strip() for text in held for spelt in _spellings(text)}
    return "\n".join(f"{type(it).__name__}: {_masked(_message_of(it), secrets)}" for it in errors)


def _with_members(error: BaseException, depth: int) -> Iterator[BaseException]:
    yield error
    if depth and isinstance(members := getattr(error, "exceptions", None), tuple):
        yield from (it for member in members for it in _with_members(member, depth - 1))


def _message_of(error: BaseException) -> str:
    """The exception's message. A failed command's would quote its line, so it gives the status and standard error."""
    try:
        if not isinstance(error, _FAILED_COMMANDS):
            return str(error)
        said = error.stderr.decode(errors="replace") if isinstance(error.stderr, bytes) else error.stderr or ""
        if isinstance(error, subprocess.TimeoutExpired):
            return f"the command timed out after {error.timeout} seconds\n{said}".strip()
        return f"the command ended with status {error.returncode}\n{said}".strip()
    except Exception:
        return "(its message cannot be shown)"


def _commands_behind(error: BaseException | None) -> Iterator[str]:
    """Yields the lines of the failed commands that led to the exception, which its message may quote."""
    for _ in range(_DEEPEST):
        if isinstance(error, _FAILED_COMMANDS):
            yield str(error.cmd)
            yield " ".join(map(str, error.cmd)) if isinstance(error.cmd, (list, tuple)) else ""
        error = getattr(error, "__cause__", None) or getattr(error, "__context__", None)


def _masked(message: str, secrets: dict[str, str]) -> str:
    """Masks the secrets in a message. `secrets` maps each spelling of a text that the app holds to that text."""
    found = (spelt for spelt, text in secrets.items() if spelt in message and not os.path.exists(text))
    for secret in sorted(found, key=len, reverse=True):
        message = message.replace(secret, MASK)
    for pattern in _SECRETS:
        message = pattern.sub(rf"\g<kept>{MASK}", message)
    return message


def _spellings(text: str) -> Iterable[str]:
    """The ways in which a message may show a secret: plain, quoted or in a URL."""
    if len(text := text.strip()) < _SHORTEST_SECRET:
        return ()
    data = text.encode(errors="replace")
    in_url = urllib.parse.quote(data), urllib.parse.quote(data, safe=""), urllib.parse.quote_plus(data)
    return text, repr(text)[1:-1], json.dumps(text)[1:-1], *in_url


def _texts_in(context: Mapping[str, Any]) -> Iterator[str]:
    """Yields the strings in the context, also those in containers and in the attributes of a client or of settings."""
    level: list[Any] = [context]
    for _ in range(_DEEPEST):
        level = list(itertools.islice(itertools.chain.from_iterable(map(_values_in, level)), _MOST_VALUES))
        yield from (it for it in level if isinstance(it, str))
        yield from (it.decode(errors="replace") for it in level if isinstance(it, bytes))


def _values_in(holder: Any) -> list[Any]:
    with contextlib.suppress(Exception):  # Most values hold no others, and any container's own methods may fail.
        if isinstance(holder, (Mapping, list, tuple, set, frozenset)):
            return list(itertools.islice(holder.values() if isinstance(holder, Mapping) else holder, _MOST_VALUES))
        if not isinstance(holder, (type, types.ModuleType)):
            fields = dataclasses.fields(holder) if dataclasses.is_dataclass(holder) else ()
            return [getattr(holder, it.name) for it in fields] or list(vars(holder).values())
    return []
