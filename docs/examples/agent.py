"""A small agent for any OpenAI-compatible server: Ollama, vLLM, llama.cpp or OpenAI itself.

    python docs/examples/agent.py http://localhost:11434/v1 MODEL "What is 1234 times 5678?"

Add --text for a model whose chat template has no tool role. OPENAI_API_KEY is sent if it is set.
"""

import argparse
import json
import os
import urllib.request

from toolcall_raw import Toolbox, format_history, run


def multiply(a: int, b: int) -> int:
    """Multiply two integers."""
    return a * b


def get_weather(city: str) -> dict:
    """Current weather in a city."""
    return {"city": city, "celsius": 17, "sky": "fog"}  # Made up. Call a weather service here.


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("base_url")
parser.add_argument("model")
parser.add_argument("question")
parser.add_argument("--text", action="store_true", help="teach the <tool> form in the prompt")
parser.add_argument("--save", metavar="FILE", help="append the conversation to this JSONL file")
options = parser.parse_args()
box = Toolbox([multiply, get_weather])


def chat(messages):
    body = {"model": options.model, "messages": messages, "temperature": 0, "stream": True}
    if not options.text:
        body["tools"] = box.schemas()
    headers = {"Content-Type": "application/json"}
    if key := os.environ.get("OPENAI_API_KEY"):
        headers["Authorization"] = f"Bearer {key}"
    url = options.base_url.rstrip("/") + "/chat/completions"
    return urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers), timeout=300)


system = [{"role": "system", "content": box.prompt()}] if options.text else []
outcome = run(chat, [*system, {"role": "user", "content": options.question}], box, api="text" if options.text else None)
print(format_history(outcome.messages, box))
print("Stopped:", outcome.stop_reason)
if options.save:
    record = {"model": options.model, "tools": box.schemas(), "messages": outcome.messages}
    with open(options.save, "a", encoding="utf-8") as file:
        print(json.dumps(record, ensure_ascii=False), file=file)
