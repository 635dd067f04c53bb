"""Our verdicts beside the peers', on the labelled messages: python -m tests.benchmarks.accuracy

Needs the `bench` extra. Every peer is followed by jsonschema, and by a check that the tool exists.
"""

import collections
import copy
import json

import json_repair
import jsonschema
from langchain_openai.chat_models.base import _convert_dict_to_message

from toolcall_raw import Toolbox

from ..support.common import CASES, calls_of

OUTCOMES = ("right", "refused", "noise", "lost", "wrong", "crash")


def ours(case):
    turn = Toolbox(case["tools"]).parse(case["input"], finish_reason=case.get("finish_reason"))
    return calls_of(turn), len(turn.invalid_calls)


def message_of(case):
    return case["input"]["choices"][0]["message"] if "choices" in case["input"] else case["input"]


def validated(case, calls, invalid=0):
    schemas = {tool["function"]["name"]: tool["function"].get("parameters", {}) for tool in case["tools"]}
    valid = [
        (name, args)
        for name, args in calls
        if name in schemas and isinstance(args, dict) and jsonschema.Draft202012Validator(schemas[name]).is_valid(args)
    ]
    return valid, invalid + len(calls) - len(valid)


def with_json_repair(case):
    def load(arguments):
        return json_repair.loads(arguments) if arguments and isinstance(arguments, str) else arguments or {}

    functions = [call["function"] for call in message_of(case).get("tool_calls") or ()]
    return validated(case, [(function.get("name"), load(function.get("arguments"))) for function in functions])


def with_langchain(case):
    message = _convert_dict_to_message(message_of(case))
    calls = [(call["name"], call["args"]) for call in message.tool_calls]
    return validated(case, calls, len(message.invalid_tool_calls))


def outcome(case, read):
    try:
        calls, invalid = read(copy.deepcopy(case))
    except Exception:
        return "crash"
    meant = [(call["name"], call["args"]) for call in case["calls"]]
    remaining = (json.dumps(call, sort_keys=True) for call in meant)
    if not all(json.dumps(call, sort_keys=True) in remaining for call in calls):
        return "wrong"
    if not invalid:
        return "lost" if len(calls) < len(meant) or case["invalid"] else "right"
    if len(calls) < len(meant):
        return "right" if case.get("may_refuse") else "refused"
    return "right" if case["invalid"] else "noise"


if __name__ == "__main__":
    cases = [case for case in CASES if case["kind"] == "message"]
    for reader in (ours, with_json_repair, with_langchain):
        counts = collections.Counter(outcome(case, reader) for case in cases)
        print(f"{reader.__name__}, {len(cases)} cases:", ", ".join(f"{counts[name]} {name}" for name in OUTCOMES))
