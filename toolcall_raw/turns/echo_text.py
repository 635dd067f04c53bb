"""Makes a reply's content fit to stand in an echo that is written anew, and so to be read again."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..model.message import CallPart, Standing
from ..wire.text import example_call, with_calls

CallsIn = Callable[[str], Sequence[CallPart]]


def fit_to_echo(content: str, is_as_written: bool, has_calls: bool, calls_in: CallsIn) -> str:
    """The content, or else a block quote of it, where it would make a call or keep the echo's own from running.

    Both can happen once markup is gone: a message's header may have been all that marked a call as only shown, and
    `<too<|eom_id|>l>` closes up into a tag.
    """
    if (not is_as_written and _made(calls_in(content))) or (has_calls and _hides_calls(content, calls_in)):
        return "> " + content.strip().replace("\n", "\n> ")
    return content


def _hides_calls(content: str, calls_in: CallsIn) -> bool:
    """Whether a call is read alone, but not beside the content. With narrowed dialects it may be read in neither."""
    example = example_call()
    return not _is_only_example(calls_in(with_calls(content, [example]))) and _is_only_example(calls_in(example))


def _made(calls: Sequence[CallPart]) -> list[CallPart]:
    return [call for call in calls if call.standing is not Standing.DOUBTFUL]


def _is_only_example(calls: Sequence[CallPart]) -> bool:
    return [(call.name, call.fault) for call in _made(calls)] == [("tool_name", None)]
