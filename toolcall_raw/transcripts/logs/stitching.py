"""Joins the requests of a trace into conversations, so that what several of them repeat is there once."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...model.message import CallPart, Message, Reply
from ...model.values import Json
from ...wire.codecs import codec_of_history
from ...wire.shapes import in_shape
from ...wire.stored import read_history
from .found import Placed, Thread

_OPEN_THREADS = 64


class Generation(NamedTuple):
    """One request to a model, with its answer."""

    trace: str
    start: str
    asked: list[Json]
    answer: list[Json]
    tools: Any
    model: str
    line: int
    is_summary: bool = False  # It counts only in a trace that has nothing else.


@dataclass
class _Open:
    placed: list[Placed]
    last: Generation
    tools: list[Any]
    awaited: set[str]  # The ids of the calls in its last answer.


def stitched(generations: Iterable[Generation]) -> Iterator[Thread]:
    traces: dict[str, list[Generation]] = collections.defaultdict(list)
    for generation in generations:
        traces[generation.trace].append(generation)
    for trace in traces.values():
        threads, seen = list[_Open](), set[str]()
        for it in sorted([it for it in trace if not it.is_summary] or trace, key=lambda it: (len(it.start), it.start)):
            _add(it, threads, seen)
        for thread in threads:
            codec = codec_of_history([it.message for it in thread.placed])
            yield Thread(
                [it._replace(message=new) for it in thread.placed for new in in_shape(it.message, codec)], thread.tools
            )


def _ids(messages: list[Message], kind: type[CallPart | Reply]) -> set[str]:
    return {part.id for message in messages for part in message.parts if isinstance(part, kind) and part.id}


def _add(new: Generation, threads: list[_Open], seen: set[str]) -> None:
    """A tracer may rewrite the ids in a request's copy of an answer, so the answer itself is what is kept."""
    asked, made = read_history(new.asked).messages, _ids(read_history(new.answer).messages, CallPart)
    for thread in reversed(threads[-_OPEN_THREADS:]):
        last, length = thread.last, len(thread.last.asked)
        if len(new.asked) == length and (made == thread.awaited if made else new[2:4] == last[2:4]):
            return  # Two layers traced one request.
        is_repeat = made and made == thread.awaited and not made & _ids(asked, Reply)
        if is_repeat and not (last.asked and new.asked):  # The same, but one of them kept only a prompt.
            thread.placed[:0] = (Placed(it, new.line, new.model) for it in new.asked)
            thread.last = new if new.asked else last
            return
        first_new = length if len(asked) > length else 0
        start = next((at for at in range(first_new, len(asked)) if _ids([asked[at]], Reply) & thread.awaited), None)
        if start is None and len(new.asked) > length > 0 and new.asked[:length] == last.asked:
            start = length + len(list(itertools.takewhile(lambda it: it.role == "assistant", asked[length:])))
        if start is not None:
            break
    else:  # It may begin with what another conversation holds, as after a handover.
        known = [at + 1 for at, it in enumerate(asked) if (_ids([it], Reply) | _ids([it], CallPart)) & seen]
        thread, start = _Open([], new, [], set()), max(known, default=0)
        threads.append(thread)
    # The request may have each of the last answer's calls just before its result, and so holds the later ones itself.
    resent = _ids(asked[start:], CallPart) & thread.awaited
    for message in reversed(thread.last.answer[1:] if resent else ()):
        if thread.placed[-1].message is message and _ids(read_history([message]).messages, CallPart) & resent:
            thread.placed.pop()
    thread.placed += (Placed(it, new.line, new.model) for it in new.asked[start:] + new.answer)
    thread.tools += [it for it in new.tools if it not in thread.tools] if isinstance(new.tools, list) else []
    thread.last, thread.awaited = new, made
    seen |= made | _ids(asked, CallPart)
