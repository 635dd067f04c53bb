"""Starts on OpenAI, and goes on with Anthropic if that fails: python failover.py OPENAI_MODEL ANTHROPIC_MODEL"""

import base64
import sys

from anthropic import Anthropic
from openai import OpenAI

from toolcall_raw import Media, RunError, Toolbox, convert_history, run

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg=="


def screenshot() -> Media:
    """A picture of the screen."""
    return Media(base64.b64decode(PIXEL), "image/png")


box = Toolbox([screenshot])
first_model, second_model = sys.argv[1:]


def ask_openai(messages):
    return OpenAI(max_retries=0).chat.completions.create(model=first_model, messages=messages, tools=box.schemas())


def ask_anthropic(messages):
    options = {"system": converted.system, "tools": box.schemas("anthropic")}
    return Anthropic().messages.create(model=second_model, max_tokens=1024, messages=messages, **options)


start = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "What is on my screen?"}]
try:
    outcome = run(ask_openai, start, box)
except RunError as error:
    converted = convert_history(error.run.messages, "anthropic")
    for loss in converted.losses:
        print(f"Lost: {loss.message}", file=sys.stderr)
    outcome = run(ask_anthropic, converted.messages, box)
print(outcome.content)
