"""Valid JSON that was plainly not meant: a lone backslash in a path or a formula, and swallowed markup."""

import json
import re

import pytest

from toolcall_raw import RepairError, Toolbox, loads

from ..support.common import answered, assistant, calls_of, define, native, reasons_of

BOX = Toolbox([define("save", body={}, topic="string")])


def in_every_form(written):
    """Outputs whose `body` is this JSON."""
    arguments = f'{{"body": {written}}}'
    block = {"type": "tool_use", "id": "t1", "name": "save", "input": json.loads(arguments)}
    return [
        assistant(native("save", arguments)),
        assistant(native("save", arguments[:-1] + ",}")),
        assistant(native("save", json.dumps(arguments))),
        f'<tool>{{"name": "save", "arguments": {arguments}}}</tool>',
        f"[save(body={written})]",
        {"role": "assistant", "content": [block]},
    ]


@pytest.mark.parametrize(
    ("written", "right"),
    [
        (r'"rmdir /s /q D:\build\tmp"', r"D:\\build\\tmp"),
        (r'"C:\temp"', r"C:\\temp"),
        (r'"cd c:\repos"', r"c:\\repos"),
        (r'"Open C:\new folder"', r"C:\\new"),
        (r'"E:\nightly\build"', r"E:\\nightly\\build"),
        (r'"type D:\names.txt now"', r"D:\\names.txt"),
        (r'"first\nZ:\tools\\bin"', r"Z:\\tools\\bin"),
        (r'["ok", {"deep": "\frac{1}{2}"}]', r"\\frac{1}{2}"),
        (r'"\beta"', r"\\beta"),
        (r'"C:\temp\new\things"', r"C:\\temp"),
        (r'"$x =\n\theta$"', r"\\theta"),
        (r'"if x:\n\tcd C:\temp"', r"C:\\temp"),
        (r'"a\tb\n$2 \times 3$"', r"\\times"),
        (r'"\bword\b"', r"\\bword\\b"),
        (r'"It costs $5, or $2 \times 3$."', r"\\times"),
        (r'"$$\n\theta = 1\n$$"', r"\\theta"),
        (r'"$a \neq b$"', r"\\neq"),
        (r'"$x \rightarrow y$"', r"\\rightarrow"),
    ],
)
def test_an_escape_that_was_not_meant_is_refused_with_the_right_spelling(written, right):
    for output in in_every_form(written):
        [invalid] = BOX.parse(output).attempts
        assert (invalid.reason, right in invalid.error) == ("ambiguous", True), output
    for text in (written, f"```json\n[{written}]\n```"):
        with pytest.raises(RepairError, match=re.escape(right)):
            loads(text)


@pytest.mark.parametrize(
    "body",
    [
        "C:\\temp\\new and $\\frac{a}{b} \\times c$",
        "with open(p) as f:\n\tdata = f.read()\nfor a in b:\n\tpass",
        "Q:\nwhat is it?\nA:\nit is this.",
        "Option C:\nuse the cache, or plan D:\nThe other",
        "all: x\nx:\n\ttouch $@\n\techo $(A)\ta $(B)\n%.o:\tmain.c",
        "a:\tmov eax, 1",
        "todo: $(SRC)\n\tag TODO $(SRC)\n",
        "$$ is the pid\n\techo a\n\tag b $$ c",
        "C:\tsystem\t120",
        "if [ $a ]; then\n\textras=$(git log)\nfi",
        "Page one\n\f\nPage two",
        "name\tprice\ntea\t$5\tan apple\t$6",
        "$$\nu(x) = 1\ne = mc^2\n$$",
        "C:\r\nnext",
        '<invoke name="f">\n<parameter name="a">1</parameter>\n<parameter name="b">2</parameter>\n</invoke>',
        "Each value ends with </parameter>",
        "</parameter>",
        "  <p>Bye</p></body>",
        "end of a div</div>\n<topic>x</topic>",
        "Gemma's quote is <|\"|>",
    ],
)
def test_text_that_only_looks_so_is_left_alone(body):
    for output in in_every_form(json.dumps(body)):
        assert calls_of(BOX.parse(output)) == [("save", {"body": body})], output


@pytest.mark.parametrize(
    "body",
    [
        'Hi.</body>\n<parameter name="topic">fans',
        "Hi.\n</parameter>\n<parameter=topic>\nfans",
        "Hi.</arg_value><arg_key>topic</arg_key><arg_value>fans",
        'Hi.</｜DSML｜parameter>\n<｜DSML｜parameter name="topic" string="true">fans',
        "Hi.</body>\n<topic>fans</topic>",
        "Hi.</parameter>\n</invoke>\n</function_calls>",
        "<b>Hi.</b>\n</parameter>\n</function>",
        "Hi.</body>",
        ["ok", '<|"|>red<|"|>'],
        {"inner": "<escape>red<escape>"},
    ],
)
def test_a_value_that_has_swallowed_markup_is_refused(body):
    as_go_writes_it = json.dumps({"body": body}).replace("<", "\\u003c")
    for output in (*in_every_form(json.dumps(body)), assistant(native("save", as_go_writes_it))):
        assert reasons_of(BOX.parse(output)) == ["ambiguous"], output


@pytest.mark.parametrize(
    ("output", "body"),
    [
        *(
            (it, json.loads(written))
            for written in (r'"C:\u0009emp"', r'"a\u0008a"', r'"Hi.<\u002fbody>"')
            for it in in_every_form(written)[:5]
        ),
        (assistant(native("save", '{"body": "C:\temp"}')), "C:\temp"),
        ("<tool_call>\n<function=save>\n<parameter=body>\nC:\temp\n</parameter>\n</function>\n</tool_call>", "C:\temp"),
    ],
)
def test_a_value_that_is_spelt_out_runs_and_so_does_its_echo(output, body):
    turn = BOX.parse(output)
    assert calls_of(turn)[0][1]["body"] == body
    for api in ("openai", "text"):
        assert calls_of(BOX.parse(answered(turn, api=api)[0])) == calls_of(turn)


def test_a_raw_string_has_no_escapes():
    assert calls_of(BOX.parse(r"[save(body=r'C:\temp')]")) == [("save", {"body": "C:\\temp"})]
