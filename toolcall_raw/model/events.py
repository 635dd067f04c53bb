"""What a stream reports as it arrives, for display."""

from dataclasses import dataclass

from .public import public


@public
@dataclass(frozen=True)
class TextDelta:
    """More of the answer's text."""

    text: str


@public
@dataclass(frozen=True)
class ReasoningDelta:
    """More of the model's reasoning."""

    text: str


@public
@dataclass(frozen=True)
class CallStarted:
    """The model began a call. It is for display: only `Stream.close` says whether the call can run."""

    index: int
    name: str
    id: str | None = None


Event = TextDelta | ReasoningDelta | CallStarted
