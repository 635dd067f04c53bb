"""What a user gains: python -m tests.benchmarks.live_gateway BASE_URL MODEL direct|gateway|emulate [N…]

An ordinary `openai` loop does each task, or those with the given numbers. A task is done if the wanted calls were made
and the answer holds the wanted fact. It is clean if, besides, no tool that acts was called wrongly or twice.
"""

import json
import sys

import httpx2
import openai

from toolcall_raw.gateway import Transport

from ..support.common import define

UNIT, STRINGS = {"type": "string", "enum": ["celsius", "fahrenheit"]}, {"type": "array", "items": {"type": "string"}}
# For each tool: its description, its parameters (the optional ones end in ?), and its result.
TOOLS = {
    "get_weather": ("Current weather in a city.", {"city": "string", "unit?": UNIT}, "Fog, 7 degrees"),
    "multiply": ("Multiply two numbers.", {"a": "integer", "b": "integer"}, lambda a, b: a * b),
    "order_status": ("Where an order is.", {"order_id": "integer"}, "In the depot at Leeds"),
    "read_file": ("Read a text file.", {"path": "string"}, "The door code is 4821."),
    "search": ("Search the handbook.", {"query": "string", "limit?": "integer"}, "Staff get 27 days of leave."),
    "place_order": ("Order an item.", {"item": "string", "quantity": "integer"}, "Order 5531 was placed."),
    "send_email": ("Send an email.", {"to": "string", "body": "string"}, "Sent."),
    "write_file": ("Write a text file.", {"path": "string", "content": "string"}, "Written."),
    "set_alarm": ("Set an alarm.", {"hour": "integer", "minute": "integer"}, "The alarm is set."),
    "add_tags": ("Add tags to a note.", {"note_id": "integer", "tags": STRINGS}, "Tagged."),
}
ACTIONS = ("place_order", "send_email", "write_file", "set_alarm", "add_tags")
# A request, the wanted calls, and a fact for the answer. Every second one was kept unseen.
TASKS = [
    ("What is the weather in Oslo?", [("get_weather", {"city": "Oslo"})], "fog"),
    ("How is the weather in Lima, in fahrenheit?", [("get_weather", {"city": "Lima", "unit": "fahrenheit"})], "fog"),
    ("What is 1234 times 5678?", [("multiply", {"a": 1234, "b": 5678})], "7006652"),
    ("Work out 391 times 47.", [("multiply", {"a": 391, "b": 47})], "18377"),
    ("Where is my order #88412?", [("order_status", {"order_id": 88412})], "leeds"),
    ("Has order number 70133 shipped?", [("order_status", {"order_id": 70133})], "leeds"),
    ("What door code is in notes.txt?", [("read_file", {"path": "notes.txt"})], "4821"),
    ("Read docs/office.md and tell me the code.", [("read_file", {"path": "docs/office.md"})], "4821"),
    ("Search the handbook: how many days of leave do we get?", [("search", {})], "27"),
    ("Look up annual leave in the handbook, three results at most.", [("search", {"limit": 3})], "27"),
    ("Order 3 staplers.", [("place_order", {"item": "stapler", "quantity": 3})], ""),
    (
        "Please order two lamps and give me the order number.",
        [("place_order", {"item": "lamp", "quantity": 2})],
        "5531",
    ),
    ("Email ana@example.com that I am late.", [("send_email", {"to": "ana@example.com", "body": "late"})], ""),
    ('Send bo@example.com the message: the "blue" room is free.', [("send_email", {"to": "bo@", "body": "blue"})], ""),
    ('Write print("hi") into hello.py.', [("write_file", {"path": "hello.py", "content": "print("})], ""),
    ("Save two lines, milk and eggs, in list.txt.", [("write_file", {"path": "list.txt", "content": "eggs"})], ""),
    ("Set an alarm for 7:05.", [("set_alarm", {"hour": 7, "minute": 5})], ""),
    ("Wake me at 06:30.", [("set_alarm", {"hour": 6, "minute": 30})], ""),
    ("Tag note 12 as urgent.", [("add_tags", {"note_id": 12, "tags": ["urgent"]})], ""),
    ("Add the tags home and diy to note 40.", [("add_tags", {"note_id": 40, "tags": ["home", "diy"]})], ""),
    (
        "Get the weather in Rome and in Bern.",
        [("get_weather", {"city": "Rome"}), ("get_weather", {"city": "Bern"})],
        "fog",
    ),
    ("Check orders 11 and 12.", [("order_status", {"order_id": 11}), ("order_status", {"order_id": 12})], "leeds"),
    ("What is the capital of France?", [], "paris"),
    ("Say good morning in English.", [], "morning"),
]


def definition(name):
    description, parameters, _ = TOOLS[name]
    tool = define(
        name, [key for key in parameters if key[-1] != "?"], **{k.rstrip("?"): it for k, it in parameters.items()}
    )
    tool["function"]["description"] = description
    return tool


def call_tool(name, args):
    """As an app's own function would: a wrong or missing parameter is an error that goes back to the model."""
    _, parameters, result = TOOLS[name]
    if not {it for it in parameters if it[-1] != "?"} <= args.keys() <= {it.rstrip("?") for it in parameters}:
        raise TypeError(f"{name}() takes {', '.join(parameters)}")
    return str(result(**args) if callable(result) else result)


def loop(client, model, request, tools):
    messages, made = (
        [{"role": "system", "content": "You are a helpful assistant."}, {"role": "user", "content": request}],
        [],
    )
    for _ in range(4):
        reply = client.chat.completions.create(
            model=model, messages=messages, tools=tools, temperature=0, max_tokens=120
        )
        message = reply.choices[0].message
        if not message.tool_calls:
            return made, message.content or ""
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            try:
                content = call_tool(call.function.name, args := json.loads(call.function.arguments))
                made.append((call.function.name, args))
            except (KeyError, TypeError, ValueError) as error:
                content = f"Error: {error}"
            messages.append({"role": "tool", "tool_call_id": call.id, "content": content})
    return made, None


def fits(call, wanted):
    def has(given, value):
        return value.lower() in str(given).lower() if isinstance(value, str) else given == value

    return call[0] == wanted[0] and all(has(call[1].get(key), value) for key, value in wanted[1].items())


if __name__ == "__main__":
    url, model, way, *numbers = sys.argv[1:]
    transport = None if way == "direct" else Transport(emulate=way == "emulate")
    client = openai.OpenAI(base_url=url, api_key="-", max_retries=0, http_client=httpx2.Client(transport=transport))
    tasks, done, clean = [(n, task) for n, task in enumerate(TASKS) if str(n) in numbers or not numbers], 0, 0
    for number, (request, wanted, fact) in tasks:
        names = dict.fromkeys([*(name for name, _ in wanted), *(list(TOOLS) * 2)[number % 10 :][:2]])
        try:
            made, answer = loop(client, model, request, list(map(definition, sorted(names))))
        except openai.APIError as error:
            made, answer = [], None
            print(error.message[:300])
        # Markup that is left in the text is no answer.
        is_answer = bool(answer) and '"arguments"' not in answer and fact in answer.lower().replace(",", "")
        is_done = is_answer and all(any(fits(call, it) for call in made) for it in wanted)
        is_clean = is_done and sum(name in ACTIONS for name, _ in made) == sum(name in ACTIONS for name, _ in wanted)
        done, clean = done + is_done, clean + is_clean
        print(number, "clean" if is_clean else "done" if is_done else "FAILED", made, ascii(answer)[:250], flush=True)
    print(f"{way}: {done} done and {clean} clean, of {len(tasks)}")
