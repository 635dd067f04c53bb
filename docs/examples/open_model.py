"""An open model in this process, with no server: python open_model.py MODEL "QUESTION"

It needs `pip install torch transformers`. MODEL is a name on the Hugging Face Hub, or a folder.
"""

import sys

from toolcall_raw import Toolbox, convert_history, run


def get_weather(city: str) -> str:
    """Current weather in a city."""
    return f"Fog and 4 degrees in {city}"


box = Toolbox([get_weather])


def shows(render, messages, tools, *words: str) -> bool:
    """Whether the chat template shows the model these words. Some drop what they do not know, and others raise."""
    try:
        prompt = render(messages, tools)
    except Exception:  # A template is a program, and may raise anything.
        return False
    return all(it in prompt for it in words)


def answer(question: str, render, generate):
    """`render` gives the prompt for messages and tools, and `generate` the model's text for a prompt."""
    messages, tools = [{"role": "user", "content": question}], box.schemas("transformers")
    turn = box.parse('<tool>{"name": "get_weather", "arguments": {"city": "Timbuktu"}}</tool>')
    for api in ("transformers", "openai"):  # DeepSeek's template wants the arguments as text.
        trial = messages + turn.messages({turn.calls[0].id: "Sandstorm."}, api=api)
        if shows(render, trial, tools, "Current weather", "Timbuktu", "Sandstorm."):
            return run(lambda it: generate(render(it, tools)), messages, box, api=api)
    taught = convert_history(messages, "text", system=box.prompt()).messages
    if not shows(render, taught, None, "Current weather"):  # The template has no system role.
        taught = [{"role": "user", "content": f"{box.prompt()}\n\n{question}"}]
    return run(lambda it: generate(render(it, None)), taught, box, api="text")


def load(name: str):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForCausalLM.from_pretrained(name)

    def render(messages, tools):
        options = {"add_generation_prompt": True, "tokenize": False, "enable_thinking": False}
        return tokenizer.apply_chat_template(messages, tools=tools, **options)

    def generate(prompt):
        inputs = tokenizer(prompt, add_special_tokens=False, return_tensors="pt")
        tokens = model.generate(**inputs, max_new_tokens=200, do_sample=False)[0, inputs.input_ids.shape[1] :]
        # Some models' call tags are special tokens, so only the last token is removed.
        return tokenizer.decode(tokens).removesuffix(tokenizer.eos_token)

    return render, generate


if __name__ == "__main__":
    outcome = answer(sys.argv[2], *load(sys.argv[1]))
    print([(call.name, call.args) for turn in outcome.turns for call in turn.calls])
    print(outcome.content)
