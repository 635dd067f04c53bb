"""Random sound histories, written in each API's form with no help from the package. No two pieces are alike."""

import base64
import itertools
import json

FORMS = ("openai", "responses", "anthropic", "gemini", "ollama", "bedrock", "transformers", "text")


class Writer:
    """`placed` has each text, image and speaker's name, with the index of its message."""

    def __init__(self, random):
        self.random, self.messages, self.placed, self._numbers = random, [], [], itertools.count(1000)

    def history(self, forms):
        if forms[0] not in ("anthropic", "gemini", "bedrock") and self.maybe():
            self.messages.append({"role": "system", "content": self.text()})
        for _ in range(self.random.randint(1, 3)):
            form = FORM_WRITERS[self.random.choice(forms)](self)
            for _ in range(self.random.randint(1, form.most_neighbours)):
                form.user()
            for _ in range(self.random.randrange(3)):
                calls = [(f"id{next(self._numbers)}", {"city": self.text()}) for _ in range(self.random.randint(1, 2))]
                form.model(calls)
                form.results([call_id for call_id, _ in calls])
            form.model([])
        return self.messages

    def maybe(self):
        return self.random.random() < 0.4

    def place(self, value):
        self.placed.append((value, len(self.messages)))
        return value

    def text(self):
        return self.place(f"T{next(self._numbers)}x")

    def image(self):
        return self.place(base64.b64encode(b"\x89PNG\r\n\x1a\n%d" % next(self._numbers)).decode())

    def blocks(self, text, image=None, least=1):
        kinds = [text, text, image] if image else [text]
        made = (self.random.choice(kinds) for _ in range(self.random.randint(least, 3)))
        return [it(self.text() if it is text else self.image()) for it in made]


class Form:
    most_neighbours = 2

    def __init__(self, writer):
        self.w, self.add = writer, writer.messages.append


def data_url(data):
    return f"data:image/png;base64,{data}"


class Chat(Form):
    def block(self, text):
        return {"type": "text", "text": text}

    def picture(self, data):
        return {"type": "image_url", "image_url": {"url": data_url(data)}}

    def user(self):
        name = {"name": self.w.text()} if self.w.maybe() else {}
        self.add(
            {
                "role": "user",
                "content": self.w.text() if self.w.maybe() else self.w.blocks(self.block, self.picture),
                **name,
            }
        )

    def call(self, call_id, arguments):
        return {
            "id": call_id,
            "type": "function",
            "function": {"name": "get_weather", "arguments": json.dumps(arguments)},
        }

    def model(self, calls):
        made = {"tool_calls": [self.call(*it) for it in calls]} if calls else {}
        self.add(
            {"role": "assistant", "content": self.w.text() if self.w.maybe() else self.w.blocks(self.block), **made}
        )

    def results(self, ids):
        for call_id in ids:
            self.add({"role": "tool", "tool_call_id": call_id, "content": self.w.blocks(self.block)})
        if self.w.maybe():
            self.user()


class Template(Chat):
    def user(self):
        self.add({"role": "user", "content": self.w.text() if self.w.maybe() else [self.picture(self.w.image())]})

    def model(self, calls):
        made = {"tool_calls": [self.call(*it) for it in calls]} if calls else {}
        self.add({"role": "assistant", "content": self.w.text(), **made})

    def call(self, call_id, arguments):
        return {"id": call_id, "type": "function", "function": {"name": "get_weather", "arguments": arguments}}

    def results(self, ids):
        for call_id in ids:
            self.add({"role": "tool", "tool_call_id": call_id, "name": "get_weather", "content": self.w.text()})


class InText(Chat):
    def model(self, calls):
        tags = [f"<tool>{json.dumps({'name': 'get_weather', 'arguments': it})}</tool>" for _, it in calls]
        self.add({"role": "assistant", "content": "\n".join([self.w.text(), *tags])})

    def results(self, ids):
        said = "\n".join(f'<tool_result name="get_weather">{self.w.text()}</tool_result>' for _ in ids)
        said += f"\n{self.w.text()}" if self.w.maybe() else ""
        self.add(
            {"role": "user", "content": [self.block(said), self.picture(self.w.image())] if self.w.maybe() else said}
        )


class Ollama(Form):
    def said(self, role, **others):
        images = {"images": [self.w.image()]} if self.w.maybe() else {}
        self.add({"role": role, "content": self.w.text(), **images, **others})

    def user(self):
        self.said("user")

    def model(self, calls):
        made = [{"function": {"name": "get_weather", "arguments": arguments}} for _, arguments in calls]
        self.said("assistant", **({"tool_calls": made} if made else {}))

    def results(self, ids):
        for _ in ids:
            self.said("tool", tool_name="get_weather")


class Responses(Form):
    def content(self):
        picture = lambda it: {"type": "input_image", "image_url": data_url(it), "detail": "auto"}  # noqa: E731
        return self.w.blocks(lambda it: {"type": "input_text", "text": it}, picture)

    def user(self):
        self.add({"role": "user", "content": self.w.text() if self.w.maybe() else self.content()})

    def model(self, calls):
        for _ in range(self.w.random.randint(1, 2)):
            said = self.w.blocks(lambda it: {"type": "output_text", "text": it, "annotations": []})
            self.add(
                {
                    "type": "message",
                    "id": f"msg_{len(self.w.messages)}",
                    "status": "completed",
                    "role": "assistant",
                    "content": said,
                }
            )
        for call_id, arguments in calls:
            self.add(
                {"type": "function_call", "call_id": call_id, "name": "get_weather", "arguments": json.dumps(arguments)}
            )

    def results(self, ids):
        if self.w.maybe():  # This API lets the user speak before a result.
            self.user()
        for call_id in ids:
            self.add({"type": "function_call_output", "call_id": call_id, "output": self.content()})


class Blocks(Form):
    """An API that holds a turn's results in one user message."""

    key, own_role, model_draws = "content", "assistant", False

    def user(self):
        self.add({"role": "user", self.key: self.w.blocks(self.block, self.picture)})

    def model(self, calls):
        blocks = self.w.blocks(self.block, self.picture if self.model_draws else None)
        for call in calls:
            blocks += [self.call(*call), *self.w.blocks(self.block, least=0)]
        self.add({"role": self.own_role, self.key: blocks})

    def results(self, ids):
        self.add(
            {"role": "user", self.key: [*map(self.result, ids), *self.w.blocks(self.block, self.picture, least=0)]}
        )


class Anthropic(Blocks):
    def block(self, text):
        return {"type": "text", "text": text, **({"cache_control": {"type": "ephemeral"}} if self.w.maybe() else {})}

    def picture(self, data):
        if self.w.maybe():
            return {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": data}}
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}

    def call(self, call_id, arguments):
        return {"type": "tool_use", "id": call_id, "name": "get_weather", "input": arguments}

    def result(self, call_id):
        return {"type": "tool_result", "tool_use_id": call_id, "content": self.w.blocks(self.block, self.picture)}


class Gemini(Blocks):
    key, own_role, model_draws = "parts", "model", True

    def block(self, text):
        return {"text": text}

    def picture(self, data):
        return {"inlineData": {"mimeType": "image/png", "data": data}}

    def call(self, call_id, arguments):
        return {"functionCall": {"name": "get_weather", "args": arguments}, "thoughtSignature": "c2ln"}

    def result(self, call_id):
        files = {"parts": [self.picture(self.w.image())]} if self.w.maybe() else {}
        return {"functionResponse": {"name": "get_weather", "response": {"output": self.w.text()}, **files}}


class Bedrock(Blocks):
    most_neighbours = 1

    def block(self, text):
        return {"text": text}

    def picture(self, data):
        return {"image": {"format": "png", "source": {"bytes": base64.b64decode(data)}}}

    def call(self, call_id, arguments):
        return {"toolUse": {"toolUseId": call_id, "name": "get_weather", "input": arguments}}

    def result(self, call_id):
        return {"toolResult": {"toolUseId": call_id, "content": self.w.blocks(self.block, self.picture)}}


FORM_WRITERS = dict(zip(FORMS, (Chat, Responses, Anthropic, Gemini, Ollama, Bedrock, Template, InText), strict=True))
