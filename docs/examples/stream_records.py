"""Prints each record of a model's JSON answer as soon as it is whole, while the rest is still being written.

    python docs/examples/stream_records.py http://localhost:11434/v1 MODEL "List five ports on the North Sea."

It needs the `openai` package and the `functions` extra. OPENAI_API_KEY is sent if it is set.
"""

import os
import sys
from dataclasses import dataclass

from openai import OpenAI

from toolcall_raw import JsonStream, RepairError


@dataclass
class Place:
    name: str
    country: str


base_url, model, question = sys.argv[1:]
client = OpenAI(base_url=base_url, api_key=os.environ.get("OPENAI_API_KEY", "-"))
form = 'Answer with a JSON list like [{"name": "Cork", "country": "Ireland"}].'
messages = [{"role": "user", "content": f"{question}\n{form}"}]

answer, printed = JsonStream(list[Place]), 0
for chunk in client.chat.completions.create(model=model, messages=messages, stream=True):
    answer.feed((chunk.choices[0].delta.content or "") if chunk.choices else "")
    so_far = answer.partial()
    # A preview is plain data that has not been validated, and its last record may still grow.
    for record in so_far[printed:-1] if isinstance(so_far, list) else ():
        print("arrived:", ascii(record), flush=True)
        printed += 1

try:
    print("valid:", ascii(answer.close()))
except RepairError as error:  # It was cut off, or does not fit. Its message can go back to the model.
    sys.exit(f"no answer: {error.reason}")
