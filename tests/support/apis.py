"""Each API as its server speaks it: responses, streams, and the histories that it rejects.

Written from the APIs' documented shapes and rejections, without the package's own readers.
"""

import json
import re
import struct
import zlib
from dataclasses import dataclass, field

from .common import pieces

SIGNATURE = "c2lnbmF0dXJl"
USAGE = (11, 7)


class Rejected(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Rejected(message)


@dataclass
class Say:
    """What the scripted model says. A call is a name and its arguments, as text or as an object."""

    text: str = ""
    calls: list = field(default_factory=list)
    thought: str = ""
    cut: bool = False
    ids: list | None = None
    serial: int = 0

    def each_call(self):
        for index, (name, arguments) in enumerate(self.calls):
            yield self.ids[index] if self.ids else f"call_{self.serial}_{index}", name, arguments


def as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def check_name(name, pattern=r"[A-Za-z0-9_-]{1,64}"):
    require(isinstance(name, str) and re.fullmatch(pattern, name), f"illegal name {name!r}")


def check_json_object(text):
    try:
        require(isinstance(json.loads(text, parse_constant=int), dict), f"arguments are no object: {text!r}")
    except (TypeError, ValueError):
        raise Rejected(f"arguments are not JSON: {text!r}") from None


def sse(events, named=False):
    lines = (
        f"event: {event.get('type')}\n" * named + f"data: {json.dumps(event, ensure_ascii=False)}\n\n"
        for event in events
    )
    return "".join(lines).encode()


class OpenAI:
    key = "messages"

    def user(self, text):
        return {"role": "user", "content": text}

    def response(self, say):
        message = {"role": "assistant", "content": say.text or None}
        if say.thought:
            message["reasoning_content"] = say.thought
        if say.calls:
            message["tool_calls"] = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": as_text(arguments)}}
                for id, name, arguments in say.each_call()
            ]
        reason = "length" if say.cut else "tool_calls" if say.calls else "stop"
        usage = {"prompt_tokens": USAGE[0], "completion_tokens": USAGE[1], "total_tokens": sum(USAGE)}
        choices = [{"index": 0, "message": message, "finish_reason": reason}]
        return {"id": "r", "object": "chat.completion", "created": 1, "model": "m", "choices": choices, "usage": usage}

    def chunks(self, say):
        whole = self.response(say)
        deltas = [{"role": "assistant"}, *({"reasoning_content": part} for part in pieces(say.thought, 5))]
        deltas += [{"content": part} for part in pieces(say.text, 5)]
        for index, (id, name, arguments) in enumerate(say.each_call()):
            start = {"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": ""}}
            rest = ({"index": index, "function": {"arguments": part}} for part in pieces(as_text(arguments), 4))
            deltas += [{"tool_calls": [piece]} for piece in (start, *rest)]
        choices = [[{"index": 0, "delta": delta, "finish_reason": None}] for delta in deltas]
        choices.append([{"index": 0, "delta": {}, "finish_reason": whole["choices"][0]["finish_reason"]}])
        base = {"id": "r", "object": "chat.completion.chunk", "created": 1, "model": "m"}
        return [*({**base, "choices": each} for each in choices), {**base, "choices": [], "usage": whole["usage"]}]

    def body(self, say):
        return sse(self.chunks(say)) + b"data: [DONE]\n\n"

    def check(self, messages):
        """Returns the results, as (text, flagged as an error)."""
        waiting, results = [], []
        for message in messages:
            if message["role"] == "tool":
                require(message.get("tool_call_id") in waiting, "a tool message must answer a call before it")
                require(isinstance(message["content"], (str, list)), "a tool message needs content")
                waiting.remove(message["tool_call_id"])
                results.append((message["content"], str(message["content"]).startswith("Error")))
                continue
            require(not waiting, f"tool_calls must be followed by a tool message for each id: {waiting}")
            require(message.get("tool_calls") != [], "tool_calls: empty array")
            require(message.get("content") is not None or message.get("tool_calls"), "content is required")
            for call in message.get("tool_calls") or ():
                require(call.get("id") and call["id"] not in waiting, "each call needs an id of its own")
                check_name(call[call["type"]]["name"])
                if call["type"] == "function":
                    check_json_object(call["function"]["arguments"])
                waiting.append(call["id"])
        require(not waiting, f"tool_calls must be followed by a tool message for each id: {waiting}")
        return results


class Responses(OpenAI):
    key = "input"

    def response(self, say):
        output = []
        if say.thought:
            summary = [{"type": "summary_text", "text": say.thought}]
            output.append({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": SIGNATURE})
        if say.text:
            content = [{"type": "output_text", "text": say.text, "annotations": []}]
            output.append(
                {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}
            )
        for index, (id, name, arguments) in enumerate(say.each_call()):
            status = "incomplete" if say.cut and index == len(say.calls) - 1 else "completed"
            call = {"type": "function_call", "id": f"fc_{index}", "call_id": id, "name": name, "status": status}
            output.append({**call, "arguments": as_text(arguments)})
        return {
            "id": "r", "object": "response", "created_at": 1, "model": "m", "output": output, "error": None,
            "status": "incomplete" if say.cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if say.cut else None,
            "usage": {"input_tokens": USAGE[0], "output_tokens": USAGE[1], "total_tokens": sum(USAGE)},
        }  # fmt: skip

    def chunks(self, say):
        whole = self.response(say)
        events = [{"type": "response.created", "response": {**whole, "output": [], "status": "in_progress"}}]
        for index, item in enumerate(whole["output"]):
            opened = {"status": "in_progress"}
            kind, text, blank = {
                "reasoning": ("reasoning_summary_text", say.thought, {"summary": [], "encrypted_content": None}),
                "message": ("output_text", say.text, {"content": [], **opened}),
                "function_call": ("function_call_arguments", item.get("arguments"), {"arguments": "", **opened}),
            }[item["type"]]
            place = {"output_index": index, "item_id": item["id"]}
            events.append({"type": "response.output_item.added", "output_index": index, "item": item | blank})
            if kind == "output_text":
                place["content_index"] = 0
                events.append(
                    {"type": "response.content_part.added", **place, "part": {**item["content"][0], "text": ""}}
                )
            events += [{"type": f"response.{kind}.delta", **place, "delta": part} for part in pieces(text, 4)]
            events.append({"type": "response.output_item.done", "output_index": index, "item": item})
        return [*events, {"type": f"response.{whole['status']}", "response": whole}]

    def body(self, say):
        return sse(self.chunks(say), named=True)

    def check(self, items):
        waiting, results = [], []
        for item, following in zip(items, [*items[1:], {}], strict=False):
            kind = item.get("type")
            require(kind or item.get("role") != "assistant", "cannot determine the item's type")  # As llama.cpp does.
            if kind == "reasoning":
                require(item.get("encrypted_content") == SIGNATURE, "the reasoning item was changed")
                is_followed = following and following.get("role") != "user" and "output" not in following
                is_bound = str(item.get("id")).startswith("rs_")  # The server knows the follower by this id.
                require(is_followed or not is_bound, "reasoning without its following item")
            elif kind == "function_call":
                require(item.get("call_id") and item["call_id"] not in waiting, "each call needs a call_id of its own")
                check_name(item["name"])
                check_json_object(item["arguments"])
                waiting.append(item["call_id"])
            elif kind == "function_call_output":
                require(item.get("call_id") in waiting, "no tool call found for the output")
                waiting.remove(item["call_id"])
                results.append((item["output"], str(item["output"]).startswith("Error")))
            elif str(kind).endswith("_output"):
                results.append((item.get("output"), False))
        require(not waiting, f"no tool output found for {waiting}")
        return results


class Anthropic(OpenAI):
    def response(self, say):
        content = [{"type": "thinking", "thinking": say.thought, "signature": SIGNATURE}] * bool(say.thought)
        content += [{"type": "text", "text": say.text}] * bool(say.text)
        content += [{"type": "tool_use", "id": id, "name": name, "input": given} for id, name, given in say.each_call()]
        return {
            "id": "r", "type": "message", "role": "assistant", "model": "m", "content": content, "stop_sequence": None,
            "stop_reason": "max_tokens" if say.cut else "tool_use" if say.calls else "end_turn",
            "usage": {"input_tokens": USAGE[0] - 3, "cache_read_input_tokens": 3, "output_tokens": USAGE[1]},
        }  # fmt: skip

    def chunks(self, say):
        whole = self.response(say)
        start = {**whole, "content": [], "stop_reason": None, "usage": {**whole["usage"], "output_tokens": 1}}
        events = [{"type": "message_start", "message": start}, {"type": "ping"}]
        for index, block in enumerate(whole["content"]):
            if block["type"] == "tool_use":
                blank = {"input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": it} for it in pieces(as_text(block["input"]), 4)]
            else:
                kind = block["type"]
                blank = {key: "" for key in block if key != "type"}
                deltas = [{"type": f"{kind}_delta", kind: part} for part in pieces(block[kind], 4)]
                deltas += [{"type": "signature_delta", "signature": SIGNATURE}] * (kind == "thinking")
            events.append({"type": "content_block_start", "index": index, "content_block": block | blank})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        end = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        return [
            *events,
            {"type": "message_delta", "delta": end, "usage": {"output_tokens": USAGE[1]}},
            {"type": "message_stop"},
        ]

    def body(self, say):
        return sse(self.chunks(say), named=True)

    def check(self, messages):
        waiting, seen, results = [], set(), []
        for message in messages:
            require(message.keys() == {"role", "content"} and message["content"], "a message is a role and content")
            blocks = message["content"] if isinstance(message["content"], list) else [{"type": "text", "text": "-"}]
            replies, rest = blocks[: len(waiting)], blocks[len(waiting) :]
            answered = sorted(str(block.get("tool_use_id")) for block in replies)
            require(answered == sorted(waiting), "tool_use ids found without tool_result blocks immediately after")
            results += [(block["content"], block.get("is_error", False)) for block in replies]
            waiting = []
            for block in rest:
                require(block["type"] != "tool_result", "unexpected tool_use_id")
                require(block["type"] != "text" or block["text"].strip(), "text blocks must not be blank")
                require(block["type"] != "thinking" or block["signature"] == SIGNATURE, "invalid signature")
                if block["type"] == "tool_use":
                    check_name(block["name"])
                    check_name(block.get("id"))
                    require(block["id"] not in seen, "tool_use ids must be unique")
                    require(isinstance(block["input"], dict), "input must be an object")
                    seen.add(block["id"])
                    waiting.append(block["id"])
        require(not waiting, "tool_use ids found without tool_result blocks immediately after")
        return results


class Gemini:
    key = "contents"

    def user(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def response(self, say, parts=None, last=True):
        if parts is None:
            parts = [{"text": say.thought, "thought": True}] * bool(say.thought) + [{"text": say.text}] * bool(say.text)
            parts += self._calls(say)
        end = {"finishReason": "MAX_TOKENS" if say.cut else "STOP"} if last else {}
        usage = {"promptTokenCount": USAGE[0], "candidatesTokenCount": USAGE[1] - 2, "thoughtsTokenCount": 2}
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **end}
        return {"candidates": [candidate], "usageMetadata": {**usage, "totalTokenCount": sum(USAGE)}}

    def _calls(self, say):
        parts = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in say.calls]
        return [{**part, "thoughtSignature": SIGNATURE} for part in parts[:1]] + parts[1:]

    def chunks(self, say):
        parts = [{"text": part, "thought": True} for part in pieces(say.thought, 5)]
        parts += [{"text": part} for part in pieces(say.text, 5)] + self._calls(say)
        return [*(self.response(say, [part], last=False) for part in parts), self.response(say, [{"text": ""}])]

    def body(self, say):
        return sse(self.chunks(say)).replace(b"\n", b"\r\n")

    def check(self, contents):
        waiting, results = [], []
        for content in contents:
            require(content["role"] in ("user", "model") and content["parts"], "contents.parts must not be empty")
            replies = [part["functionResponse"] for part in content["parts"] if "functionResponse" in part]
            names = sorted(reply["name"] for reply in replies)
            require(names == sorted(waiting), "the number of function response parts must equal that of call parts")
            results += [(*reply["response"].values(), "error" in reply["response"]) for reply in replies]
            parts = [{key.replace("_call", "Call"): value for key, value in it.items()} for it in content["parts"]]
            calls = [part for part in parts if "functionCall" in part]
            for part in calls[:1]:
                require(part.get("thoughtSignature") in (SIGNATURE, "skip_thought_signature_validator"), "no signature")
            for part in calls:
                check_name(part["functionCall"]["name"], r"[A-Za-z_][\w.:-]{0,127}")
                require(isinstance(part["functionCall"]["args"], dict), "args must be an object")
            waiting = [part["functionCall"]["name"] for part in calls]
        require(not waiting, "the number of function response parts must equal that of call parts")
        return results


class Ollama(OpenAI):
    def response(self, say, message=None, last=True):
        if message is None:
            optional = {"thinking": say.thought, "tool_calls": self._calls(say)}
            message = {"content": say.text, **{key: value for key, value in optional.items() if value}}
        end = {"done_reason": "length" if say.cut else "stop", "prompt_eval_count": USAGE[0], "eval_count": USAGE[1]}
        message = {"role": "assistant", "content": "", **message}
        return {
            "model": "m",
            "created_at": "2026-01-01T00:00:00Z",
            "message": message,
            "done": last,
            **(end if last else {}),
        }

    def _calls(self, say):
        return [
            {"function": {"index": i, "name": name, "arguments": given}} for i, (name, given) in enumerate(say.calls)
        ]

    def chunks(self, say):
        messages = [{"thinking": part} for part in pieces(say.thought, 5)]
        messages += [{"content": part} for part in pieces(say.text, 5)] + [
            {"tool_calls": [it]} for it in self._calls(say)
        ]
        return [*(self.response(say, message, last=False) for message in messages), self.response(say, {})]

    def body(self, say):
        return "".join(json.dumps(chunk, ensure_ascii=False) + "\n" for chunk in self.chunks(say)).encode()

    def check(self, messages):
        """Stricter than Ollama itself, which lets a template show whatever it is given."""
        waiting, results = [], []
        for message in messages:
            if message["role"] == "tool":
                require(message.get("tool_name") in waiting, "a tool message must name a call before it")
                waiting.remove(message["tool_name"])
                results.append((message["content"], message["content"].startswith("Error")))
                continue
            require(not waiting, f"calls without results: {waiting}")
            for call in message.get("tool_calls") or ():
                check_name(call["function"]["name"], r"[A-Za-z0-9_.:-]+")
                require(isinstance(call["function"]["arguments"], dict), "arguments must be an object")
                waiting.append(call["function"]["name"])
        require(not waiting, f"calls without results: {waiting}")
        return results


def aws_event(name, payload, kind="event"):
    fields = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(
        struct.pack(f">B{len(k)}sBH{len(v)}s", len(k), k.encode(), 7, len(v), v.encode()) for k, v in fields.items()
    )
    body = json.dumps(payload, ensure_ascii=False).encode()
    event = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    event += struct.pack(">I", zlib.crc32(event)) + headers + body
    return event + struct.pack(">I", zlib.crc32(event))


class Bedrock:
    key = "messages"

    def user(self, text):
        return {"role": "user", "content": [{"text": text}]}

    def response(self, say):
        thought = {"reasoningContent": {"reasoningText": {"text": say.thought, "signature": SIGNATURE}}}
        content = [thought] * bool(say.thought) + [{"text": say.text}] * bool(say.text)
        content += [{"toolUse": {"toolUseId": id, "name": name, "input": given}} for id, name, given in say.each_call()]
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": "max_tokens" if say.cut else "tool_use" if say.calls else "end_turn",
            "usage": {
                "inputTokens": USAGE[0] - 3,
                "cacheReadInputTokens": 3,
                "outputTokens": USAGE[1],
                "totalTokens": sum(USAGE),
            },
        }

    def chunks(self, say):
        whole, events = self.response(say), [{"messageStart": {"role": "assistant"}}]
        for index, block in enumerate(whole["output"]["message"]["content"]):
            place = {"contentBlockIndex": index}
            if use := block.get("toolUse"):
                start = {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}
                events.append({"contentBlockStart": {**place, "start": start}})
                deltas = [{"toolUse": {"input": it}} for it in pieces(as_text(use["input"]), 4)]
            elif "text" in block:
                deltas = [{"text": it} for it in pieces(say.text, 4)]
            else:
                deltas = [
                    {"reasoningContent": it}
                    for it in (*({"text": it} for it in pieces(say.thought, 4)), {"signature": SIGNATURE})
                ]
            events += [*({"contentBlockDelta": {**place, "delta": it}} for it in deltas), {"contentBlockStop": place}]
        return [*events, {"messageStop": {"stopReason": whole["stopReason"]}}, {"metadata": {"usage": whole["usage"]}}]

    def body(self, say):
        return b"".join(aws_event(*item) for event in self.chunks(say) for item in event.items())

    def check(self, messages):
        waiting, seen, results = [], set(), []
        for message in messages:
            require(message.keys() == {"role", "content"} and message["content"], "a message is a role and content")
            require(message["role"] in ("user", "assistant"), "the role is not known")
            require(all(len(it) == 1 and it.get("text", "-").strip() for it in message["content"]), "a block is blank")
            replies = [it["toolResult"] for it in message["content"] if "toolResult" in it]
            require(
                sorted(str(it["toolUseId"]) for it in replies) == sorted(waiting),
                "expected toolResult blocks for the ids",
            )
            require(all(it["content"] for it in replies if it.get("status") == "error"), "an error cannot be empty")
            results += [
                ("".join(it.get("text", "") for it in r["content"]), r.get("status") == "error") for r in replies
            ]
            calls = [it["toolUse"] for it in message["content"] if "toolUse" in it]
            for call in calls:
                check_name(call["name"])
                check_name(call["toolUseId"], r"[\w.:-]{1,64}")
                require(
                    isinstance(call["input"], dict) and call["toolUseId"] not in seen, "bad input, or a repeated id"
                )
                seen.add(call["toolUseId"])
            waiting = [call["toolUseId"] for call in calls]
        require(not waiting, "expected toolResult blocks for the ids")
        return results


APIS = {
    "openai": OpenAI(),
    "responses": Responses(),
    "anthropic": Anthropic(),
    "gemini": Gemini(),
    "ollama": Ollama(),
    "bedrock": Bedrock(),
}
