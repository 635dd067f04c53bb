"""The echo in transformers' own renderer. The templates were written for these tests, in Qwen's and Llama's manner."""

import jinja2
import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from toolcall_raw import Tool, Toolbox, UsageError, check_history, convert_history, run

from ..support.common import ASK, TOOLS, assistant, calls_of, native, tagged

JSON_IN_TAGS = """
{%- for tool in tools %}{{ tool | tojson }}
{% endfor %}
{%- for message in messages %}<|im_start|>{{ message.role + '\\n' + message.content }}
{%- for call in message.tool_calls %}
<tool_call>{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}</tool_call>
{%- endfor %}<|im_end|>
{% endfor %}"""
A_TAG_FOR_EACH = """
{%- for tool in tools %}{{ tool.function.name + ': ' + tool.function.description }}
{%- for name, fields in tool.function.parameters.properties | items %} {{ name + '=' + fields.type }}{% endfor %}
{% endfor %}
{%- for message in messages %}<|im_start|>{{ message.role + '\\n' + message.content }}
{%- for call in message.tool_calls %}
<tool_call><function={{ call.function.name }}>
{%- for name, value in call.function.arguments | items %}<parameter={{ name }}>{{ value }}</parameter>{% endfor -%}
</function></tool_call>
{%- endfor %}<|im_end|>
{% endfor %}"""
BARE_JSON = """
{%- for message in messages %}<|im_start|>{{ message.role }}
{% if 'tool_calls' in message %}
{%- set call = message.tool_calls[0].function -%}
{"name": "{{ call.name }}", "parameters": {{ call.arguments | tojson }}}
{%- elif message.role == 'tool' %}{{ message.name + ': ' + message.content }}
{%- else %}{{ message.content | trim }}{% endif %}<|im_end|>
{% endfor %}"""
TEMPLATES = [JSON_IN_TAGS, A_TAG_FOR_EACH, BARE_JSON]
BOX = Toolbox([*TOOLS, Tool("ping")])


def rendered(messages, template):
    [text], _ = render_jinja_template([messages], tools=BOX.schemas("transformers"), chat_template=template)
    return text


def models_turn(text):
    return text.partition("<|im_start|>assistant\n")[2].partition("<|im_end|>")[0]


@pytest.mark.parametrize("template", TEMPLATES)
@pytest.mark.parametrize(
    "output", [tagged("get_weather", city="北京"), assistant(native("get_weather", "{'city': '北京'}"))]
)
def test_the_model_is_shown_its_call_as_it_would_write_it(template, output):
    turn = BOX.parse(output)
    history = [*ASK, *turn.messages({turn.calls[0].id: "Fog."}, api="transformers")]
    text = rendered(history, template)
    again = BOX.parse(models_turn(text))
    assert calls_of(again) == [("get_weather", {"city": "北京"})] and "Fog." in text
    assert "double_encoded" not in [it.code for it in again.calls[0].repairs]
    assert (check_history(history), convert_history(history, "transformers").messages) == ([], history)
    assert convert_history(convert_history(history, "openai").messages, "transformers").messages == history


def test_openais_own_form_does_not_fit_these_templates():
    history = [*ASK, assistant(native("get_weather", '{"city": "Oslo"}'), content="")]
    assert r"{\"city\": \"Oslo\"}" in rendered(history, JSON_IN_TAGS)
    with pytest.raises((TypeError, jinja2.TemplateError)):
        rendered(history, A_TAG_FOR_EACH)


@pytest.mark.parametrize("template", TEMPLATES)
def test_the_loop_with_a_broken_call_and_a_pause(template):
    script, prompts = iter(['<tool>{"name": "purge", "arguments": {"prefix": "/tm', tagged("ping"), "Done."]), []

    def chat(messages):
        prompts.append(rendered(messages, template))
        return next(script)

    paused = run(chat, ASK, BOX, api="transformers", pause=lambda call: True)
    assert [it.code for it in check_history(paused.messages)] == ["invalid_call"]
    outcome = run(chat, paused.messages, BOX, api="transformers", resume={paused.pending[0].id: "Not now."})
    assert (outcome.content, "Not now." in prompts[2], BOX.parse(models_turn(prompts[1])).calls) == ("Done.", True, ())


def test_object_arguments_in_a_request_to_openai_are_still_an_error():
    history = [*ASK, assistant(native("ping", {}), content=""), {"role": "tool", "tool_call_id": "c1", "content": "."}]
    assert [it.code for it in check_history(history)] == ["bad_arguments"]


def test_there_is_no_tool_choice():
    with pytest.raises(UsageError, match="call_schema"):
        BOX.tool_choice("any", "transformers")
