"""The tables of stored forms. A file's records and a trace's contents are read by the same rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ...model.plain import as_dict
from ...model.values import Json
from ...wire.codecs import is_message
from ...wire.openai import has_no_other_marks
from . import frameworks, langchain, sets, sharegpt


class Form(NamedTuple):
    """A way to store a message."""

    name: str
    is_own: Callable[[Json], bool]  # Whether one message shows that its list is in this form.
    read: Callable[[Json, Json], list[Json]]  # Takes a message, and the one before it.
    marks_all: bool = False  # Every message of such a list shows the form.
    keeps_all: bool = False  # Nothing of a message is left behind when it is read.
    positional: bool = False  # It has no ids, and keeps calls in text.

    def messages_in(self, stored: list[Any]) -> Iterator[tuple[int, Json]]:
        """Each Chat Completions message, with the place of the stored one that it comes from."""
        for place, item in enumerate(stored):
            yield from ((place, it) for it in self.read(as_dict(item), as_dict(stored[place - 1] if place else None)))


class Set(NamedTuple):
    """A training set's record that holds no list of messages."""

    name: str
    is_own: Callable[[Json], bool]
    read: Callable[[Json], Json]  # Gives a record that holds one.


FORMS = [
    Form("ShareGPT", sharegpt.is_sharegpt, sharegpt.from_sharegpt, marks_all=True, keeps_all=True, positional=True),
    Form("LLaMA-Factory", sharegpt.has_typed_parts, sharegpt.from_typed_parts, keeps_all=True, positional=True),
    Form("ms-swift", sharegpt.is_swift, sharegpt.from_swift, keeps_all=True, positional=True),
    Form("LangChain", langchain.is_langchain, langchain.from_langchain, marks_all=True, keeps_all=True),
    Form("pydantic-ai", frameworks.is_pydantic_ai, frameworks.from_pydantic_ai),
    Form("Vercel's AI SDK", frameworks.is_vercel, frameworks.from_vercel),
    Form("GenAI messages", frameworks.is_gen_ai, frameworks.from_gen_ai),
    Form("Inspect", frameworks.is_inspect, frameworks.from_inspect),
    Form("pi", frameworks.is_pi, frameworks.from_pi),
]
SETS = [
    Set("xLAM", sets.is_xlam, sets.from_xlam),
    Set("Alpaca", sets.is_alpaca, sets.from_alpaca),
    Set("Glaive", sets.is_glaive, sets.from_glaive),
]


def form_of(stored: list[Any]) -> Form | None:
    """The form that a list of messages is stored in, or None if that is an API's own."""
    marked = [it for it in stored if isinstance(it, dict) and (not has_no_other_marks(it) or sharegpt.is_swift(it))]
    return next((form for form in FORMS if any(map(form.is_own, marked))), None) if marked else None


def is_any_message(value: Any) -> bool:
    return sharegpt.is_sharegpt(value) or is_message(value) or langchain.is_langchain(value)


def is_message_list(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_any_message, value))
