"""The quick proof that a history is sound never decides otherwise than the full check."""

import json
from random import Random

from toolcall_raw import Toolbox
from toolcall_raw.history.check import findings_of, quick_check
from toolcall_raw.history.show import Tally
from toolcall_raw.turns.pairing import History
from toolcall_raw.turns.toolbox import parser_of
from toolcall_raw.wire.openai import is_wholly_read

from ..support import generate
from ..support.common import BOX, assistant, native, tagged

TEXTS = [None, "", " ", "Fine.", "x" * 8001, tagged("purge"), "purge()", "<think>Hm.</think>", "Error: no"]
ARGUMENTS = [
    "",
    "null",
    "{}",
    " {}",
    "[]",
    '{"city": 5}',
    '{"city": "a"}{"city": "b"}',
    "{'city': 'a'}",
    '{"city": NaN}',
]
IDS = [None, "", " ", "null", "c0", "c1", "c" * 70, 5]
ODD_FIELDS = {
    "role": ["user", "assistant", "tool", "system", "developer", "Tool"],
    "content": TEXTS,
    "tool_call_id": IDS,
    "tool_calls": [None, [], [native("purge", "{}", "c9")]],
    "name": ["purge", ""],
    "id": IDS,
    "arguments": ARGUMENTS,
}


def history(random):
    messages, serial = [{"role": "user", "content": "Go."}], 0
    for _ in range(random.randint(1, 4)):
        cities = [random.choice(["Oslo", "Oslo", generate.text(random)]) for _ in range(random.randint(1, 2))]
        calls = [native("get_weather", json.dumps({"city": it}), f"c{serial + n}") for n, it in enumerate(cities)]
        serial += len(calls)
        messages.append(assistant(*calls, content=random.choice([None, "Looking."])))
        messages += [{"role": "tool", "tool_call_id": it["id"], "content": "fog"} for it in calls]
        messages += [{"role": "assistant", "content": "Fog."}, messages[0].copy()][: random.choice([0, 0, 1, 2])]
    return messages[: random.choice([None, None, -1, -2])]


def damage(messages, random):
    place, key = random.randrange(len(messages)), random.choice([*ODD_FIELDS, "move", "copy", "drop", "tool"])
    call = random.choice(messages[place].get("tool_calls") or [native("f", "{}")])
    if key in ("move", "copy", "drop"):
        moved = messages[place] if key == "copy" else messages.pop(place)
        messages[(to := random.randint(0, len(messages))) : to] = [] if key == "drop" else [moved]
    elif key == "tool":
        call["function"]["name"] = random.choice(["purge", "a.b", "functions.get_weather", "", "x" * 70])
    else:
        holder = {"id": call, "arguments": call["function"]}.get(key, messages[place])
        holder[key] = json.loads(json.dumps(random.choice(ODD_FIELDS[key])))


def test_what_is_proved_sound_has_no_finding_and_the_same_counts():
    random, proved, rounds = Random(1), 0, 4000 * generate.SCALE
    for _ in range(rounds):
        messages, box = history(random), random.choice([BOX, Toolbox()])
        for _ in range(random.randrange(3) if len(messages) > 2 else 0):
            damage(messages, random)
        if all(map(is_wholly_read, messages)) and (sound := quick_check(messages, box)):
            quick, full, checked = Tally(), Tally(), History(messages, parser_of(box))
            quick.add_clean(sound, "m", box is BOX)
            full.add_conversation([checked], lambda _: "m")
            assert (findings_of(checked), quick.as_json()) == ([], full.as_json()), messages
            proved += 1
    assert rounds / 4 < proved < rounds * 3 / 4
