"""A small shop assistant. It must pass `mypy --strict` and pyright as it stands, with no cast.

It is only checked, never run. The app keeps its histories in the SDKs' own types.
"""
# pyright: reportUnnecessaryTypeIgnoreComment=true

from collections.abc import Iterator
from decimal import Decimal
from typing import Literal

from anthropic import Anthropic
from anthropic.types import Message, MessageParam
from openai import AsyncOpenAI, OpenAI, Stream
from openai.types.chat import ChatCompletion, ChatCompletionChunk, ChatCompletionMessageParam
from pydantic import BaseModel
from typing_extensions import assert_never, assert_type

from toolcall_raw import (
    Call,
    CallProgress,
    CallStarted,
    Injected,
    ReasoningDelta,
    Run,
    RunEvent,
    TextDelta,
    Tool,
    Toolbox,
    ToolResult,
    ToolStarted,
    Turn,
    arun,
    convert_history,
    for_model,
    iter_run,
    loads,
    tool,
    trim_history,
)

MODEL = "a-model"


class Invoice(BaseModel):
    number: int
    total: Decimal


@tool
def price(item: str, currency: Literal["EUR", "USD"] = "EUR") -> Decimal:
    """The price of an item."""
    return Decimal("4.50")


@tool(once=True, timeout=30)
async def order(item: str, count: int, user: Injected[str]) -> Invoice:
    """Order an item."""
    assert_type(user, str)
    return Invoice(number=1, total=price(item) * count)


class Stock:
    @tool
    def left(self, item: str) -> int:
        """How many of an item are left."""
        return 3


tools: list[Tool] = [price, order, Stock().left]
box = Toolbox(tools)


async def tools_are_still_functions() -> None:
    assert_type(price("tea"), Decimal)
    assert_type(await order("tea", 2, user="user-1"), Invoice)
    assert_type(Stock().left("tea"), int)
    assert_type(price.name, str)


def one_round(client: OpenAI, messages: list[ChatCompletionMessageParam]) -> str:
    """The round trip of the README."""
    response = client.chat.completions.create(model=MODEL, messages=for_model(messages), tools=box.schemas())
    assert_type(response, ChatCompletion)
    turn = box.parse(response, history=messages)
    messages += turn.messages(box.execute(turn, context={"user": "user-1"}))
    return turn.content


def one_round_with_anthropic(client: Anthropic, earlier: list[ChatCompletionMessageParam]) -> list[MessageParam]:
    messages: list[MessageParam] = convert_history(earlier, "anthropic").messages
    response = client.messages.create(
        model=MODEL,
        max_tokens=1000,
        messages=trim_history(messages, 50_000),
        tools=box.schemas("anthropic"),
        tool_choice=box.tool_choice("auto", "anthropic"),
    )
    assert_type(response, Message)
    turn = box.parse(response, history=messages)
    messages += turn.messages(box.execute(turn, context={"user": "user-1"}))
    return messages


def line_for(event: RunEvent) -> str:
    if isinstance(event, TextDelta | ReasoningDelta):
        return event.text
    if isinstance(event, CallStarted | CallProgress):
        return f"[{event.name}…]"
    if isinstance(event, ToolStarted):
        assert_type(event.call, Call)
        return f"[running {event.call.name}]"
    if isinstance(event, ToolResult):
        return f"[{event.call.name}: {event.status}]"
    if isinstance(event, Turn):
        return "\n"
    assert_never(event)


def chat_window(client: OpenAI, history: list[ChatCompletionMessageParam]) -> Iterator[str]:
    def chat(messages: list[ChatCompletionMessageParam]) -> Stream[ChatCompletionChunk]:
        return client.chat.completions.create(model=MODEL, messages=messages, tools=box.schemas(), stream=True)

    events = iter_run(chat, history, box, context={"user": "user-1"}, approve=lambda call: call.name != "order")
    yield from map(line_for, events)
    assert_type(events.run, Run)
    history[:] = events.run.messages


async def invoices(client: AsyncOpenAI, history: list[ChatCompletionMessageParam]) -> list[Invoice]:
    outcome = await arun(
        lambda messages: client.chat.completions.create(model=MODEL, messages=messages, tools=box.schemas()),
        history,
        box,
        context={"user": "user-1"},
        on_event=lambda event: print(line_for(event), end=""),
    )
    if outcome.content.startswith("["):
        return assert_type(loads(outcome.content, list[Invoice]), list[Invoice])
    return [assert_type(loads(outcome.content, Invoice), Invoice)]


def wrong_calls_are_found() -> None:
    """Both checkers report an `ignore` that is not needed."""
    price(3)  # type: ignore[arg-type]
    Stock().left()  # type: ignore[call-arg]
