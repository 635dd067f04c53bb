"""The readers for known tags that open no call: loose ends of calls, reasoning, and other speakers' turns.

Each takes the cursor at a `Start`, and returns a `Segment`. The question is always the same: is the tag markup, or a
word in a sentence that speaks of it? Its position decides, never the words around it.
"""

from __future__ import annotations

import re

from ..model.message import CUT_OFF, MADE_UP, NO_START, CallPart, Fault
from . import dialects as table
from .calls import NO_ARGUMENTS_KEY
from .cursor import SPACE, Paused, Sink, any_of, compiled, markers
from .dialects import (
    AFFIXED,
    ANSWER_TAGS,
    HALF_AFFIXED,
    REASONING_WORD,
    THOUGHT_END,
    THOUGHT_START,
    THOUGHT_TOKEN,
    Body,
    closers_of,
)
from .literals import ScanInput
from .parameters import read_parameters
from .segments import (
    Context,
    Evidence,
    Segment,
    SegmentKind,
    Start,
    calls_segment,
    has_ended,
    has_start_tag,
    is_word,
    refused,
    text_form_of,
)


def read_token(source: ScanInput, start: Start, context: Context) -> Paused[Segment]:
    """Reads a template's token, such as `<|im_end|>`."""
    token = source.cursor.take(start.text)
    is_text = not (context.after_markup and context.last_call) and (yield from is_word(source.cursor, context.before))
    return Segment(SegmentKind.PROSE if is_text else SegmentKind.TOKEN, token)


def read_closer(source: ScanInput, start: Start, context: Context) -> Paused[Segment]:
    """Reads a closing tag where no call is open. After a body such as `…}`, it shows a call whose start is lost."""
    cursor, grammar, closer = source.cursor, source.grammar, start.text
    may_end_text = closer == table.END_OF_SEQUENCE and "<s>" not in context.before
    if closer in table.MESSAGE_ENDS or (may_end_text and (yield from cursor.look(r"</s>\s*\Z"))):
        return (yield from read_token(source, start, context))
    cursor.take(closer)
    if context.after_markup and context.last_call:
        return Segment(SegmentKind.MARKUP, closer)
    follows_body = context.before.rstrip().endswith(("```", "}", "]", ")", *grammar.ends_before.get(closer, ())))
    if SegmentKind.MENTION in context.seen or (not follows_body and (yield from is_word(cursor, context.before))):
        return Segment(SegmentKind.PROSE, closer)
    if follows_body and closer in grammar.end_tags:
        call = refused(NO_START._replace(position=-1), context.before.strip() + closer)
        return calls_segment(closer, [call], grammar.dialect_of[closer])
    return Segment(SegmentKind.MARKUP if context.after_markup or context.last_call else SegmentKind.LOOSE, closer)


def read_key(source: ScanInput, start: Start, context: Context) -> Paused[Segment | None]:
    """Read parameters whose call's start is lost."""
    row, follows_call = source.grammar.key_starts[start.text], context.after_markup and context.last_call
    has_other_uses = row.needs_tool and not (follows_call or context.opens_reply)
    if context.in_sentence or has_other_uses or not (row.tags and (yield from source.cursor.look(row.tags.key))):
        return None
    call = yield from read_parameters(source, row, "")
    segment = calls_segment(call.source, [call], row.dialect)
    return segment._replace(kind=SegmentKind.STRAY) if follows_call else segment  # They could be the rest of that call.


def read_value_end(source: ScanInput, start: Start, context: Context) -> Paused[Segment]:
    """Reads a stray `</parameter>` or its like: we missed a call's start, or ended one too early."""
    cursor, end, last = source.cursor, source.cursor.take(start.text), context.last_call
    has_raw_values = last and (text_form_of(last).untyped or text_form_of(last).dialect in source.grammar.in_tags)
    if context.after_markup and last and not has_raw_values:
        return Segment(SegmentKind.MARKUP, end)
    space = yield from cursor.run(SPACE)
    is_stray = yield from cursor.at(source.grammar.after_value)
    cursor.unread(space)
    return Segment(SegmentKind.STRAY if is_stray else SegmentKind.PROSE, end)


def read_raw_quote(source: ScanInput, start: Start, context: Context) -> Paused[Segment]:
    """Reads Gemma's quote. After a call in that dialect it has lost its partner, and elsewhere it may open a value."""
    cursor, quote = source.cursor, source.cursor.take(start.text)
    if context.last_call and text_form_of(context.last_call).dialect == source.grammar.quotes[quote]:
        return Segment(SegmentKind.STRAY, quote)
    if not context.before.endswith((":", "[", ",")):
        return Segment(SegmentKind.PROSE, quote)
    inside, closer = yield from cursor.text_until(markers(quote))
    hidden = () if closer else tuple(source.look_into(inside))
    return Segment(SegmentKind.PROSE, quote + inside + cursor.take(closer), hidden, Evidence.UNCLEAR)


def read_half_opener(source: ScanInput, start: Start, context: Context) -> Paused[Segment | None]:
    """Reads the start of a marker at the very end of the reply, such as `<tool_ca`, as a call that was cut off."""
    yield from ()
    half = start.text.rstrip()
    plain = re.sub(r"<.*(?=tool_c|function_c)", "<", half) if compiled(HALF_AFFIXED).match(half) else half
    if context.in_sentence or not re.match(r"[^\w`]+\w{3}", half):
        return None
    for opener, rows in source.grammar.rows.items():
        for row in rows if opener.startswith((half, plain)) else ():
            opens_call = row.weak is None or compiled(row.weak).match("")
            if opens_call and not row.needs_tool and row.body not in (Body.REASONING, Body.ANSWER):
                return calls_segment(source.cursor.take(start.text), [refused(CUT_OFF, half)], row.dialect)
    return None


# Reasoning: `<think>` and its kin, and the text up to their closers.


def read_thought_tag(source: ScanInput, start: Start, context: Context) -> Paused[Segment]:
    """Reads a tag that opens or closes reasoning, such as `<think>`."""
    cursor, grammar, tag = source.cursor, source.grammar, source.cursor.take(start.text)
    is_token = tag not in grammar.kinds and tag.startswith("<|")
    closers = (grammar.reasoning[tag],) if tag in grammar.reasoning else closers_of(tag) if is_token else ()
    # "Write <think>this</think> first" shows the tags, though they are glued to their text.
    line = "" if has_ended(context.before) else context.before.rpartition("\n")[2]
    is_shown = line.strip() and (yield from cursor.look(r"[^\r\n]")) if closers else f"<{tag[2:]}" in line
    is_text = is_shown or (yield from is_word(cursor, context.before))
    if closers:
        if is_text and context.opens_reply:  # Some models write "<think> It is…", but then they close it.
            inside, closer = yield from cursor.text_until(markers(*closers))
            cursor.unread(inside)
            is_text = not closer
        return Segment(SegmentKind.PROSE, tag) if is_text else Segment(SegmentKind.REASONING, tag, closers=closers)
    if not is_text and (is_token or tag in grammar.kinds):
        return Segment(SegmentKind.END_OF_REASONING, tag)
    return Segment(SegmentKind.PROSE if context.has_reasoned else SegmentKind.MAY_END_REASONING, tag)


def read_answer_tag(source: ScanInput, start: Start, context: Context) -> Paused[Segment | None]:
    """Reads `<answer>`, which is markup only straight after reasoning, or its closer, which is markup only after it."""
    yield from ()
    if start.text in ANSWER_TAGS and context.has_reasoned and context.opens_reply:
        return Segment(SegmentKind.ANSWER_TAG, source.cursor.take(start.text))
    is_closer = start.text not in ANSWER_TAGS and SegmentKind.ANSWER_TAG in context.seen
    return Segment(SegmentKind.TOKEN, source.cursor.take(start.text)) if is_closer else None


def read_reasoning(source: ScanInput, closers: tuple[str, ...], think: Sink, any_closer: bool = False) -> Paused[str]:
    """Pass reasoning to `think` up to a closer, which is returned. It is consumed, unless it opens something else.

    `any_closer`: the prompt opened the reasoning, so its closer may have any affix.
    """
    cursor, previous = source.cursor, ""

    def keep(text: str) -> None:
        nonlocal previous
        previous = text[-1]
        think(text)

    stops = markers(*closers, "</", "<|") if any_closer else markers(*closers)
    while closer := (yield from cursor.until(stops, keep)):
        if closer not in closers and not (closer := (yield from _closer_with_affix(source))):
            keep(cursor.take("<"))
        elif closer.strip() in source.grammar.rows:
            break
        elif cursor.take(closer) and previous in ("`", '"') and (yield from cursor.next_char()) == previous:
            keep(closer)  # It is quoted.
        else:
            break
    return closer


def _closer_with_affix(source: ScanInput) -> Paused[str]:
    """The closing tag of reasoning that comes next under some affix, such as `</think:abc>`. Else ""."""
    tag = yield from source.cursor.look(AFFIXED, THOUGHT_TOKEN)
    names_thought = tag and re.search(REASONING_WORD, tag[0], re.IGNORECASE)
    return tag[0] if tag and names_thought and not (tag[0].endswith("|>") and closers_of(tag[0])) else ""


# Reads what the model wrote for another speaker: a tool's result, or a turn of the user.
#
# No tool has run and no user has spoken, so the model has made that up. Its own turn ends there, and a later call
# rests on nothing real. Where the turn may be a sample, the rest of the reply is awaited, and only a call in it
# decides.


_IN_RESULT = Fault("in_result", "it is inside the tags of a result, which only a tool writes")
# What shows that "User:" is no field of a record: it answers a question, or the model's own label comes later.
_SURE_TURN = (
    rf"(?m)[?？؟]\s*^(?:{any_of(table.USER_LABELS)})|{any_of(table.OTHER_TURNS)}"
    r"|^[#* ]*(?i:assistant|ai|助手)\** ?[:：]|^(?:assistant|model)$"
)


def read_speaker(source: ScanInput, start: Start, context: Context) -> Paused[Segment]:
    """Reads the start of a result or of another speaker's turn: `<tool_response>`, "Observation:" or "User:"."""
    # After a call in a sentence, only a line break gives a label a line of its own.
    is_in_line = context.shares_line and not source.cursor.text.endswith("\n", 0, source.cursor.pos)
    cursor, opener = source.cursor, source.cursor.take(start.text)
    if is_label := opener in table.SPEAKER_LABELS:
        is_sure = bool(context.last_call) and (context.after_markup or "Observation" in opener)
        is_text = is_in_line or (opener not in table.USER_LABELS and not is_sure)
    else:
        is_text = not context.starts_line and (yield from is_word(cursor, context.before))
        # A turn that starts a line, with no end token before it, may show what a template looks like.
        follows_own_turn = not context.starts_line or (context.after_markup and not context.opens_reply)
        is_sure = bool(context.last_call) or (follows_own_turn and SegmentKind.SAMPLE_TURN not in context.seen)
    if is_text or source.is_nested:
        return Segment(SegmentKind.PROSE if is_text else SegmentKind.TOKEN, opener)
    if opener in table.RESULTS and not context.last_call:
        return (yield from _read_result(source, opener)) if context.starts_line else Segment(SegmentKind.PROSE, opener)
    if not is_sure and SegmentKind.SAMPLE_TURN in context.seen:
        return Segment(SegmentKind.PROSE, opener)
    rest, _ = yield from cursor.text_until(markers())
    if is_sure or _has_call_after_turn(source, context.before[-8:] + opener + rest):
        return _as_made_up(source, opener, rest, context)
    cursor.unread(opener + rest)  # With the opener, since the finder looks at what stands before a name.
    return Segment(SegmentKind.SAMPLE_TURN if rest.strip() or is_label else SegmentKind.TOKEN, cursor.take(opener))


def _has_call_after_turn(source: ScanInput, text: str) -> bool:
    turn = compiled(_SURE_TURN).search(text)
    return bool(turn and any(map(has_start_tag, source.look_into(text[turn.end() :]))))


def _read_result(source: ScanInput, opener: str) -> Paused[Segment]:
    """A result block that follows no call stays in the text, and a call in it is refused."""
    inside, closer = yield from source.cursor.text_until(markers(table.RESULTS[opener]))
    calls = _calls_after(source, opener, inside, _IN_RESULT)
    return Segment(SegmentKind.PROSE, opener + inside + source.cursor.take(closer), calls, Evidence.IN_RESULT)


def _as_made_up(source: ScanInput, opener: str, rest: str, context: Context) -> Segment:
    """The segment for all that follows another speaker's start. Each call in it is refused."""
    grammar = source.grammar
    # If the prompt opened reasoning that ends only now, the model was thinking a call and its result through.
    ends = f"(?P<end>{THOUGHT_END}|{any_of(set(grammar.reasoning_ends) - set(table.MESSAGE_ENDS))})"
    tag = compiled(f"{THOUGHT_START}|{any_of(grammar.reasoning)}|{ends}").search(rest)
    if tag and tag["end"] and not (context.has_reasoned or SegmentKind.MAY_END_REASONING in context.seen):
        source.cursor.unread(rest[tag.start() :])
        return Segment(SegmentKind.MAY_END_REASONING, opener + rest[: tag.start()])
    return Segment(SegmentKind.MADE_UP, opener + rest, _calls_after(source, opener, rest, MADE_UP))


def _calls_after(source: ScanInput, opener: str, text: str, fault: Fault) -> tuple[CallPart, ...]:
    """The calls in made-up text, refused with that fault. A result may name its tool too, but has no arguments."""
    text = compiled(r"\A[^<>]*>").sub("", text) if opener == "<tool_result" else text
    found = [it for it in source.look_into(text) if it.arguments is not None or it.fault is not NO_ARGUMENTS_KEY]
    return tuple(it._replace(fault=fault) for it in found)
