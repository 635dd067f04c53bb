"""How often a real model follows the text protocol: python -m tests.benchmarks.live_text BASE_URL MODEL [--held-out]

A question counts as called if the first turn holds valid calls to just the right tool, and as answered if the run
then stops on an answer that holds a fact which only the tool's result gave.
"""

import argparse
import json
import urllib.request

from toolcall_raw import Toolbox, run

TUNING = [
    ("What's the weather in Paris?", "get_weather", "17"),
    ("How warm is it in Boston right now?", "get_weather", "17"),
    ("北京今天天气怎么样？", "get_weather", "17"),
    ("What is 1234 times 5678?", "multiply", "7006652"),
    ("Multiply 391 by 877.", "multiply", "342907"),
    ("请计算 123 乘以 456。", "multiply", "56088"),
    ("Search the documents for vector databases.", "search", "Sharding"),
    ("Find documents about connection resets.", "search", "Sharding"),
    ("搜索关于机器学习的文档。", "search", "Sharding"),
]
HELD_OUT = [
    ("Tell me the temperature in Nairobi.", "get_weather", "17"),
    ("What is the weather like in Lima today?", "get_weather", "17"),
    ("Give me the current weather for Oslo.", "get_weather", "17"),
    ("上海现在的气温是多少？", "get_weather", "17"),
    ("What do I get if I multiply 731 and 419?", "multiply", "306289"),
    ("Compute the product of 2048 and 365.", "multiply", "747520"),
    ("How much is 97 x 8113?", "multiply", "786961"),
    ("789 乘以 321 等于多少？", "multiply", "253269"),
    ("Which documents do we have on backups?", "search", "Sharding"),
    ("Look up documents about replication lag.", "search", "Sharding"),
    ("Search for our notes on caching.", "search", "Sharding"),
    ("查找关于数据库索引的文档。", "search", "Sharding"),
]


def get_weather(city: str) -> dict:
    """Current weather in a city."""
    return {"city": city, "celsius": 17, "sky": "fog"}


def multiply(a: int, b: int) -> int:
    """Multiply two integers."""
    return a * b


def search(query: str, top_k: int = 3) -> list:
    """Search the documents."""
    return ["Sharding Notes", "Cosine Basics"]


def measure(base_url, model, questions):
    box = Toolbox([get_weather, multiply, search])

    def chat(messages):
        body = json.dumps({"model": model, "messages": messages, "temperature": 0, "max_tokens": 100}).encode()
        request = urllib.request.Request(f"{base_url}/chat/completions", body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=600) as response:
            return response.read()

    called = answered = 0
    for question, tool, fact in questions:
        messages = [{"role": "system", "content": box.prompt()}, {"role": "user", "content": question}]
        outcome = run(chat, messages, box, api="text", max_rounds=3)
        first = outcome.turns[0]
        was_called = {call.name for call in first.calls} == {tool} and not first.invalid_calls
        was_answered = was_called and outcome.stop_reason == "answered" and fact in outcome.content.replace(",", "")
        called, answered = called + was_called, answered + was_answered
        print(f"{was_called:d} {was_answered:d} {outcome.stop_reason} {question} {outcome.content[:80]!r}", flush=True)
    print(f"called {called} of {len(questions)}, answered {answered} of {len(questions)}", flush=True)
    return called, answered


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base_url")
    parser.add_argument("model")
    parser.add_argument("--held-out", action="store_true", help="questions that the wording was not tuned on")
    options = parser.parse_args()
    measure(options.base_url, options.model, HELD_OUT if options.held_out else TUNING)
