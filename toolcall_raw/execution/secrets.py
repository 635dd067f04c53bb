"""Masks the secrets in an exception's message, and keeps the rest, which the model needs."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import json
import os
import re
import types
import urllib.parse
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

MASK = "***"
_SHORTEST_SECRET = 8
_DEEPEST, _MOST_VALUES = 6, 20_000  # Of the context, which may hold a whole app.

_KEY_VARIABLE = re.compile(r"(?i)(?:KEY|TOKEN|SECRET|PASS(?:WORD|WD|PHRASE)?|CREDENTIAL|AUTH|DSN|_PWD|_PAT)S?(?![A-Z])")
# What each matches is masked, but for its group `kept`.
_SECRETS = tuple(map(re.compile, (
    r"(?P<kept>://[^\s:/@]{0,256}:)(?!\d{1,5}[/?])\S{1,1024}(?=@)",  # postgres://app:SECRET@host
    r"(?P<kept>://)[^\s:/@]{16,1024}(?=@)",  # https://SECRET@host
    r"""(?P<kept>[?&#][\w.%\[\]-]{1,64}=)[^\s&#"'<>)]+""",  # /v1?key=SECRET
    r"""(?i)(?P<kept>\b(?:bearer|authorization\W{1,6}(?:basic|token|apikey)) {1,8})(?!tokens?\b)[\w.~+/=-]{6,}""",
    r"(?P<kept>)\b(?:[spr]k[-_]|gh[pousr]_|github_pat_|glpat-|hf_|xox[a-z]-|AKIA|AIza)(?=[\w-]{0,40}\d)[\w-]{16,}",
    r"(?P<kept>)(?<![\w-])eyJ[\w-]{8,}\.[\w.-]{8,}",  # A JSON web token.
    r"(?s)(?P<kept>-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----).*?(?=-----END|\Z)",
)))  # fmt: skip
_NAMED_VALUE = re.compile(
    r"""(?ix)(?:
        (?P<sure>pass(?:word|wd|phrase)|pwd|secret|credentials?|authorization|cookie
            |(?:api|access|secret|private|account|auth|refresh|session)[-_\ ]?(?:key|token))
        |key|token|\bauth|\bpass|signature|session_?id
    )\\?["']?\ {0,8}(?P<sign>=>?|:)\ {0,8}(?!bearer\b|basic\b|=)
    (?P<value>b?(?P<quote>\\?["'])(?:\\.|[^\\\n]){1,4096}?(?P=quote)|\{[^{}\n]{1,256}\}|[^\s,;&)}\]]+)
    (?P<goes_on>(?=\ [a-z]))?"""
)


def masked(message: str, context: Mapping[str, Any]) -> str:
    """ "No route to postgres://app:hunter2@db" becomes "No route to postgres://app:***@db"."""
    variables = (value for name, value in os.environ.items() if _KEY_VARIABLE.search(name))
    known = {it for text in (*variables, *_texts_in(context)) for it in _spellings(text)}
    for secret in sorted(known, key=len, reverse=True):
        message = message.replace(secret, MASK)
    for pattern in _SECRETS:
        message = pattern.sub(rf"\g<kept>{MASK}", message)
    return _NAMED_VALUE.sub(_without_value, message)


def _without_value(match: re.Match[str]) -> str:
    """Masks `password=x` and `key: 4f9a8c71`, but neither "missing key: 'city'" nor "password: must be longer"."""
    value, is_assigned = match["value"].strip("\\\"'"), match["sign"] != ":"
    looks_random = len(value) >= _SHORTEST_SECRET and (is_assigned or re.search(r"\d|\w{24}", value))
    is_sentence = not (is_assigned or match["quote"] or match["goes_on"] is None)
    is_secret = looks_random or (match["sure"] and not is_sentence)
    return match[0].removesuffix(match["value"]) + MASK if is_secret else match[0]


def _spellings(text: str) -> Iterable[str]:
    """A message may quote a value, or hold it in a URL."""
    if len(text := text.strip()) < _SHORTEST_SECRET:
        return ()
    data = text.encode(errors="replace")
    in_url = urllib.parse.quote(data), urllib.parse.quote(data, safe=""), urllib.parse.quote_plus(data)
    return text, repr(text)[1:-1], json.dumps(text)[1:-1], *in_url


def _texts_in(context: Mapping[str, Any]) -> Iterator[str]:
    """Also those in containers, and in the attributes of objects such as a client or the app's settings."""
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
