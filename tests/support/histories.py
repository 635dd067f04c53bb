"""Random conversations in any API's form, and what they say whatever their form."""

from toolcall_raw import Media, Result, convert_history

from . import generate
from .apis import APIS, Say
from .common import BOX, tagged

FORMS = (*APIS, "text")
PNG = Media(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 12, "image/png")
PDF = Media(b"%PDF-1.7\n" + bytes(range(256)), "application/pdf")


def user(api, text):
    return APIS["openai" if api == "text" else api].user(text)


def turn_in(api, say, results):
    if api == "text":
        turn = BOX.parse("\n".join([say.text, *(tagged(name, **args) for name, args in say.calls)]).strip())
    else:
        turn = BOX.parse(APIS[api].response(say))
    return turn.messages(dict(zip((call.id for call in turn.calls), results, strict=True)), api=api)


def conversation(random, forms):
    """Each exchange is in one of the `forms`."""
    messages = []
    for exchange in range(random.randint(1, 3)):
        api = random.choice(forms)
        messages.append(user(api, f"Question {exchange}?"))
        for _ in range(random.randrange(3)):
            calls = [("get_weather", {"city": generate.text(random)}) for _ in range(random.randint(1, 3))]
            outcomes = [
                "fog",
                "",
                {"a": 1},
                Result("Error: no such city", "error"),
                ["A map.", PNG],
                PNG,
                "<tool>x</tool>",
            ]
            say = Say(random.choice(["", "Looking."]), calls, random.choice(["", "Hm."]), serial=len(messages))
            messages += turn_in(api, say, random.choices(outcomes, k=len(calls)))
        messages += turn_in(api, Say(f"Answer {exchange}."), [])
    return messages


def meaning(messages, system=None):
    """Its Anthropic form, which holds all that crosses, without the ids."""
    converted = convert_history(convert_history(messages, "openai", system=system).messages, "anthropic")
    blocks = [
        (message["role"], {key: value for key, value in block.items() if key not in ("id", "tool_use_id")})
        for message in converted.messages
        for block in (
            [{"type": "text", "text": message["content"]}]
            if isinstance(message["content"], str)
            else message["content"]
        )
    ]
    return converted.system, blocks
