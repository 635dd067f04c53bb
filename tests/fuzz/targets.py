"""What must hold for any bytes at all. The first byte of an input picks the settings."""

import contextlib
import io
import itertools
import json
import random
import re
import tempfile
import zlib
from pathlib import Path

from toolcall_raw import JsonStream, RepairError, TextDelta, Toolbox, loads, repair_json
from toolcall_raw.cli.main import main
from toolcall_raw.judge.loads import NEXT_MARK
from toolcall_raw.model.message import Opaque

from ..support.apis import APIS, Rejected
from ..support.common import BOX, answered, assistant, calls_of, essence, exact, native, pieces, streamed
from ..support.previews import leads_to, previews_of

ANY_TOOLS = Toolbox()
LABEL_OR_LIST = {"anyOf": [{"enum": ["true", "a"]}, {"type": "array"}]}


def check_messages(turn):
    # A block that no table knows, such as {"text": 0}, goes back to its own server as it came.
    has_unknown = any(isinstance(it, Opaque) and not it.known for it in vars(turn)["_parsed"].message.parts)
    for api in {"openai", "text", turn.api}:
        messages = json.loads(json.dumps(answered(turn, api=api), ensure_ascii=False, allow_nan=False).encode())
        if api != "text" and not (has_unknown and api == turn.api):
            try:
                assert len(APIS[api].check(messages)) == len(turn.attempts)
            except Rejected as error:
                # The fuzzer may change what is signed, or take a type away. An echo keeps both as they came.
                if not re.search("signature|item was changed|item's type", str(error)):
                    raise


def scanner(settings, data):
    text, box, opened = data.decode(errors="ignore"), ANY_TOOLS if settings & 8 else BOX, bool(settings & 16)
    reason = "length" if settings & 32 else None
    turn = box.parse(text, in_reasoning=opened, finish_reason=reason)
    again, events = streamed(box, pieces(text, settings % 8 + 1), reason, in_reasoning=opened)
    assert essence(again) == essence(turn)
    # Text that a later `</think>` shows to be reasoning has gone out already.
    assert "".join(it.text for it in events if isinstance(it, TextDelta)).endswith(turn.content)
    check_messages(turn)
    for api in ("openai", "text"):
        assert all(call in calls_of(turn) for call in calls_of(box.parse(answered(turn, api=api)[0])))


def outcome_of(read):
    try:
        return read()
    except RepairError as error:
        return error


def check_previews(text, size):
    answer = JsonStream()
    seen = previews_of(answer, pieces(text, max(size, len(text) // 200)))
    final = outcome_of(answer.close)
    assert repr(final) == repr(outcome_of(lambda: loads(text)))
    # With prose or reasoning around it, an earlier value may have been shown first.
    if text.startswith(("{", "[")) and not isinstance(final, RepairError):
        repairs = {it.code for it in repair_json(text).repairs}
        # Only the whole text shows that a </think> ends no draft, but stands among unescaped quotes or in brackets.
        if repairs & {"inner_quotes", "trailing_text"} and any(it["ends"] for it in NEXT_MARK.finditer(text)):
            return
        if repairs.isdisjoint({"leading_text", "reasoning", "repeated_object", "repeated_key", "leaked_token"}):
            assert all(itertools.starmap(leads_to, itertools.pairwise([*seen, final])))


def repair(settings, data):
    text = data.decode(errors="surrogateescape")
    check_messages(BOX.parse(assistant(native("write_file", text))))
    check_previews(text, settings % 8 + 1)
    with contextlib.suppress(RepairError):
        assert isinstance(loads(text, LABEL_OR_LIST), (str, list))
    with contextlib.suppress(RepairError):
        repaired = repair_json(text)
        json.dumps(repaired.value, ensure_ascii=False, allow_nan=False).encode()
        with contextlib.suppress(json.JSONDecodeError, UnicodeDecodeError):
            if not isinstance(valid := json.loads(data.decode()), str):  # A string may be JSON that was encoded twice.
                assert json.loads(exact(repaired.value)) == valid
                assert [repair.code for repair in repaired.repairs] in ([], ["repeated_key"])


def stream(settings, data):
    turn = streamed(BOX, [data])[0]
    chunked = BOX.stream()
    for number, piece in enumerate(pieces(data, max(settings + 1, len(data) // 40))):
        chunked.feed(piece)
        if number % 16 == 0:
            chunked.partial()
    assert essence(chunked.close()) == essence(turn)
    check_messages(turn)


def command(*arguments):
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(io.StringIO()):
        return main(list(map(str, arguments))), output.buffer.getvalue()


def reader(settings, data):
    with tempfile.TemporaryDirectory() as folder:
        given, fixed = (Path(folder, name + (".json" if settings & 1 else ".jsonl")) for name in ("given", "fixed"))
        given.write_bytes(data)
        assert b"\x1b" not in command("replay", given)[1]
        quick, full = (json.loads(command(it, given, "--json")[1])["summary"] for it in ("check", "replay"))
        assert quick == full  # Only `check` passes over what it can prove sound.
        status, report = command("fix", given, "-o", fixed, "--json")
        if status == 0 and not json.loads(report)["summary"]["passed_through"]:
            findings = json.loads(command("check", fixed, "--json")[1])["findings"]
            # A line that was no message stays, and so does a copy of a call that has now got a new id or name.
            assert {it["code"] for it in findings if it["severity"] == "error"} <= {"unreadable_record", "unread_call"}
            assert command("fix", fixed)[1] == fixed.read_bytes()


def logs(settings, data):
    """Few changes to bytes leave JSON whole, so the last bytes also choose values to be replaced."""
    with contextlib.suppress(ValueError, RecursionError):
        values = [json.loads(line) for line in data.splitlines()] if data.count(b"\n{") else [json.loads(data)]
        choose = random.Random(zlib.crc32(data) + settings)
        places = list(places_in(values))
        for holder, key in choose.sample(places, min(len(places), settings % 4)):
            holder[key] = choose.choice([None, 1, "", "a", [], [1], [[]], {}, {"a": 1}, [{}], True])
        data = "\n".join(map(json.dumps, values)).encode()
    with tempfile.TemporaryDirectory() as folder:
        given = Path(folder, "given" + {b"inte": ".yaml", b"PK\3\4": ".eval"}.get(data[:4], ".jsonl"))
        given.write_bytes(data)
        assert b"\x1b" not in command("replay", given)[1]
        command("check", given, "--html", Path(folder, "report.html"))
        command("convert", given, "--to", "anthropic")
        command("fix", given, "--drop", "--rejects", Path(folder, "rejects"))


def places_in(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        yield from places_in(value) if isinstance(value, (dict, list)) else ()


TARGETS = {target.__name__: target for target in (scanner, repair, stream, reader, logs)}
