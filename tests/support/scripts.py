"""Scripted models for the loop."""

from .apis import APIS, Say
from .common import pieces, tagged


def check_request(api, messages):
    """Raises `Rejected` where that API's server would."""
    APIS["openai" if api == "text" else api].check(messages)


def script(api, *says, streamed=False):
    """A `chat` that checks each request, and answers in that API's form. After the script it says "Done."."""
    remaining = iter(says)

    def chat(messages):
        check_request(api, messages)
        say = next(remaining, Say("Done."))
        if api == "text":
            text = "\n".join([say.text, *(tagged(name, **args) for name, args in say.calls)]).strip()
            return iter(pieces(text, 5)) if streamed else text
        return iter(pieces(APIS[api].body(say), 200)) if streamed else APIS[api].response(say)

    return chat


def replying(*replies):
    """A `chat` that gives these outputs as they are."""
    remaining = iter(replies)
    return lambda messages: next(remaining)
