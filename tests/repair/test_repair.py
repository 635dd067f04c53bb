import pytest

from toolcall_raw import Limits, RepairError, ToolcallError, repair_json

from ..support.common import exact


@pytest.mark.parametrize(
    ("text", "value", "codes"),
    [
        ('{"s": "a\\n",}', {"s": "a\n"}, "trailing_comma"),
        ('{"p": "a\\\\\\"b\\/\\f",}', {"p": 'a\\"b/\f'}, "trailing_comma"),
        ('{"e": "\\ud83d\\ude00",}', {"e": "😀"}, "trailing_comma"),
        ('{"a": [{} , "x"],}', {"a": [{}, "x"]}, "trailing_comma"),
        ("{_id: 1,b: 2}", {"_id": 1, "b": 2}, "bare_key"),
        ("{'a': (1, None), 'b': \"it's\\x21\"}", {"a": [1, None], "b": "it's!"}, "single_quotes python_literal"),
        ('{"a": .5}', {"a": 0.5}, "python_literal"),
        ('{"a": "x" "b": [{"c": 1} {"c": 2}]}', {"a": "x", "b": [{"c": 1}, {"c": 2}]}, "missing_comma"),
        ('{"u": "http://a/#b", // the link\n"n": 1}', {"u": "http://a/#b", "n": 1}, "comment"),
        ('{"标题"："你好，世界：“好”"，"n"：1}', {"标题": "你好，世界：“好”", "n": 1}, "full_width"),
        ("{“a”: “b”}", {"a": "b"}, "curly_quotes"),
        ('{"p": "C:\\data\\users", "r": "\\d+"}', {"p": "C:\\data\\users", "r": "\\d+"}, "invalid_escape"),
        ('{"t": "He said "hello" to me", "n": 1}', {"t": 'He said "hello" to me', "n": 1}, "inner_quotes"),
        ("{'t': 'Let's go'}", {"t": "Let's go"}, "single_quotes inner_quotes"),
        ('{"a": 1, "a": 1}', {"a": 1}, "repeated_key"),
        ('{}{"a": 1}{"a":1}', {"a": 1}, "repeated_object"),
        ('"{\\"a\\": 1}"', {"a": 1}, "double_encoded"),
        ('```json\n{"a": "```"}\n```', {"a": "```"}, "fence"),
        ('{"a": 1}}<|call|>', {"a": 1}, "stray_bracket leaked_token"),
        ('{"a": 1}\nNote: that should do (I hope).', {"a": 1}, "trailing_text"),
        ('{"item": "a 12" pizza", "count": 2}', {"item": 'a 12" pizza', "count": 2}, "inner_quotes"),
        ('{"plank": "(8\'6")"}', {"plank": "(8'6\")"}, "inner_quotes"),
        ('["the "old" pier"]', ['the "old" pier'], "inner_quotes"),
        ('{"link": "[map]("harbour.png")"}', {"link": '[map]("harbour.png")'}, "inner_quotes"),
        ("{'line': 'grep 'late fee' bills'}", {"line": "grep 'late fee' bills"}, "single_quotes inner_quotes"),
        ('{\\"port\\": \\"Cork\\"}', {"port": "Cork"}, "double_encoded"),
        ('{\\"days\\": [1, 2], \\"metric\\": true}', {"days": [1, 2], "metric": True}, "double_encoded"),
        ('{"a": {\\"b\\": 1}}', {"a": {"b": 1}}, "double_encoded"),
        ('{{"a": {"b": 1}}}', {"a": {"b": 1}}, "doubled_braces"),
        ('{"a": [1]]}', {"a": [1]}, "stray_bracket"),
        ('(a) Mind the units.\n```json\n{"port": "Cork"}\n```', {"port": "Cork"}, "leading_text fence"),
        ('- {"port": "Cork"}', {"port": "Cork"}, "leading_text"),
        ('{"port":\u200b"Co\u200brk", "a": \ufeff1}', {"port": "Co\u200brk", "a": 1}, "odd_character"),
        ('{"a": TRUE, "b": FALSE, "c": Null}', {"a": True, "b": False, "c": None}, "python_literal"),
        ('{"depth": 0.000_5}', {"depth": 0.0005}, "python_literal"),
        ('"{port:name}"', "{port:name}", ""),
        ('"just text"', "just text", ""),
        ("[1, 2.0, 18446744073709551617]", [1, 2.0, 2**64 + 1], ""),
    ],
)
def test_repaired(text, value, codes):
    repaired = repair_json(text)
    assert exact(repaired.value) == exact(value)
    assert {repair.code for repair in repaired.repairs} == set(codes.split())


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('{"cmd": "rm -rf /tmp/bu', "truncated"),
        ('{"n": 12', "truncated"),
        ('{"a": 1}{"a": ', "truncated"),
        ("", "truncated"),
        ('{"n": 2+3}', "not_literal"),
        ('{"n": 7 // 2\n}', "not_literal"),
        ('{"n": (5)}', "not_literal"),
        ('{"n": NaN}', "not_literal"),
        ('{"n": [1, ..., 9]}', "not_literal"),
        ('{"s": "a" + "b"}', "not_literal"),
        ('{"s": __import__("os")}', "not_literal"),
        ('{"a": 1, "a": true}', "duplicate_key"),
        ('{"p": "D:\\work\\notes"}', "ambiguous"),
        ('{"p": "C:\\data", "q": "C:\\temp"}', "ambiguous"),
        ('{"s": "it\\\'s"}', "ambiguous"),
        ('{"s": "\\x41"}', "ambiguous"),
        ('{"a": "x"}, "b": 2}', "ambiguous"),
        ('{"a": "x"}, dry_run: true', "ambiguous"),
        ('{"code": "f("}")"}', "ambiguous"),
        ('{"a": 1} or maybe {"a": 2}', "ambiguous"),
        ('{"a": 1}{"a": 2}', "ambiguous"),
        ('{"a": 1}{}', "ambiguous"),
        ('{"a": "see " # b" c"\n}', "ambiguous"),
        ('{"a": """: """}', "ambiguous"),
        ('{{"a": "{{name}}"}}', "ambiguous"),
        ('{{"a": {{"b": {"c": "{{name}}"}}}}}', "ambiguous"),
        ('{\\"a\\": \\"x", "b": 1}', "ambiguous"),
        ('{"a": "x"], "b": 1}', "malformed"),
        ('[{"a": [1]], "b": 2}]', "malformed"),
        ('{"a": "he said" hi", "b": 1}', "malformed"),
        ('["12", x"]', "not_literal"),
        ('{"a": none}', "not_literal"),
        ("[1,,2]", "malformed"),
        ('["a" "b"]', "malformed"),
        ('{"n": }', "malformed"),
        ('{"n": 007}', "malformed"),
        ('{"t": "say "hi" now", "l": ["a", "b"]}', "malformed"),
        ('{"s": "\\ud800"}', "malformed"),
        ('{"n": 1e999}', "too_large"),
        ('{"n": 1e-999}', "too_large"),
        ("[" * 65 + "]" * 65, "too_large"),
    ],
)
def test_refused(text, reason):
    with pytest.raises(RepairError) as caught:
        repair_json(text)
    assert caught.value.reason == reason
    assert isinstance(caught.value, ToolcallError)


def test_the_error_points_at_the_fault():
    with pytest.raises(RepairError, match="not_literal at character 14") as caught:
        repair_json('{"a": 1, "b": x, "c": 2}')
    assert caught.value.position == 14


def test_a_schema_coerces_and_must_be_met():
    schema = {"type": "object", "properties": {"n": {"type": "integer"}, "m": {"default": 3}}}
    assert repair_json('{"n": "5",}', schema).value == {"n": 5}
    assert repair_json('"{\\"a\\": 1}"', {"type": "string"}).value == '{"a": 1}'
    with pytest.raises(RepairError, match='n: expected an integer, got "five"'):
        repair_json('{"n": "five"}', schema)


def test_limits():
    assert repair_json("[" * 64 + "]" * 64).repairs == ()
    with pytest.raises(RepairError, match="limit of 5 characters"):
        repair_json("[1, 2]", limits=Limits(input_chars=5))


@pytest.mark.parametrize(
    "text",
    [
        'Here is the invoice: {"total": 5}',
        'Sure!\n\n```json\n{"total": 5,}\n```\nAnything else?',
        'See [1]: {"total": 5}',
        'The "total" is below.\n{"total": 5}\nThanks.',
    ],
)
def test_prose_around_one_object_is_removed(text):
    repaired = repair_json(text)
    assert (repaired.value, repaired.repairs[0].code) == ({"total": 5}, "leading_text")


@pytest.mark.parametrize(
    "text",
    [
        "Either [1] or [2]",
        'Here: {"a": 1} or {"a": 2}',
        'id": 7, "lines": {"a": 1}',
        'Here: {"a": "cu',
        "x[1]",
    ],
)
def test_prose_that_leaves_a_doubt_is_refused(text):
    with pytest.raises(RepairError):
        repair_json(text)
