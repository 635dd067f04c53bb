"""`check --html`: one page with the totals, what fails most, and a few examples of each finding.

`Examples` gathers those while the files are read, and `page` writes them. The page loads nothing, and every text from a
log passes through `_text`, so that it stays text.
"""

from __future__ import annotations

import base64
import collections
import hashlib
import html
import importlib.resources
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..history.check import CURES, ERRORS, WARNINGS, Finding
from ..history.show import Tally, escape, plural, state_of
from ..model.jsondata import shorten, to_json
from ..model.values import Call
from ..turns.pairing import History, StoredCall

# What the HTML report needs beyond totals: failures by parameter and reason, and a few examples of each kind.


EACH_KIND, EACH_CODE = 3, 60  # Examples for one code and tool, and for one code.
_AROUND, _LONGEST = 8, 1200  # Messages on each side of a finding, and characters of one text.


class ExampleMessage(NamedTuple):
    """One message, or one call of one."""

    place: int
    role: str
    text: str
    state: str = ""
    read: str = ""  # What the call was read as, or why it was not.
    reply: str = ""


class Example(NamedTuple):
    file: str
    line: int
    finding: Finding
    conversation: list[ExampleMessage]


class Examples:
    def __init__(self) -> None:
        self.failures: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        self.kinds: collections.Counter[tuple[str, str]] = collections.Counter()
        self.shown: list[Example] = []

    def add(self, file: str, line: int, findings: list[Finding], histories: Sequence[History]) -> None:
        for call in (call for history in histories for call in history.calls):
            if state_of(call) == "invalid" and (fault := call.checked[0].fault):
                self.failures["reason"][fault.reason] += 1
                self.failures["parameter"].update(f"{call.name}.{it}" for it in fault.parameters)
        for finding in findings:
            if self._has_room(finding):
                context = _around(histories[0] if histories else None, finding.index)
                self._keep(Example(file, line, finding, list(context)))

    def merge(self, other: Examples) -> None:
        for kind, counts in other.failures.items():
            self.failures[kind].update(counts)
        for example in other.shown:
            if self._has_room(example.finding, in_all=True):
                self._keep(example)

    def _has_room(self, finding: Finding, in_all: bool = False) -> bool:
        most = 1 if finding.index is None and finding.tool else EACH_KIND
        is_full = in_all and self.kinds[finding.code, "\0"] >= EACH_CODE
        return self.kinds[finding.code, finding.tool or ""] < most and not is_full

    def _keep(self, example: Example) -> None:
        self.kinds.update([(example.finding.code, example.finding.tool or ""), (example.finding.code, "\0")])
        self.shown.append(example)


def _around(history: History | None, index: int | None) -> Iterator[ExampleMessage]:
    """The messages and calls around that index, for an example."""
    if history is None or index is None:
        return
    turns, paired = {turn.entry: turn for turn in history.turns}, {call.reply for call in history.calls}
    for entry in history.entries:
        if abs(entry.index - index) > _AROUND or entry in paired:
            continue
        turn = turns.get(entry)
        text = turn.parsed.content if turn else entry.text
        if text or not (turn and turn.calls):
            yield ExampleMessage(entry.index, "tool" if entry.kind == "result" else entry.role, shorten(text, _LONGEST))
        yield from map(_call, turn.calls if turn else ())


def _call(call: StoredCall) -> ExampleMessage:
    read = [
        "\n".join([to_json(it.verdict.args), *(f"{repair.code}: {repair.detail}" for repair in it.verdict.repairs)])
        if isinstance(it.verdict, Call)
        else f"{it.verdict.reason}: {it.fault.summary if it.fault else ''}"
        for it in call.checked
    ]
    wrote = call.verdicts[0].raw if call.verdicts else call.as_stored.source
    reply = call.reply.text if call.reply else "(pending)" if call.may_wait else "(no reply)"
    texts = (shorten(it, _LONGEST) for it in (wrote, "\n".join(read), reply))
    return ExampleMessage(call.turn.entry.index, call.name or "(no name)", next(texts), state_of(call), *texts)


# The page.


_MOST_BARS = 10
_SCRIPT = """
const choices = [...document.querySelectorAll("select")];
function filter() {
  let shown = 0;
  for (const example of document.querySelectorAll("details")) {
    example.hidden = choices.some((choice) => choice.value && choice.value !== example.dataset[choice.name]);
    shown += !example.hidden;
  }
  document.querySelector("output").textContent = shown + " shown";
}
choices.forEach((choice) => choice.addEventListener("change", filter));
for (const link of document.querySelectorAll("a[data-code], a[data-tool]")) {
  link.addEventListener("click", () => {
    choices.forEach((choice) => (choice.value = link.dataset[choice.name] || ""));
    filter();
  });
}
filter();
"""


def _text(text: str) -> str:
    return html.escape("\n".join(map(escape, text.expandtabs(4).split("\n"))))


def page(tally: Tally, examples: Examples) -> str:
    counts, style = tally.counts, importlib.resources.files(__package__).joinpath("report.css").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
    share = f" ({counts['invalid'] / counts['calls']:.1%})" if counts["calls"] else ""
    figures = [("conversations", "conversations"), ("repaired", "calls repaired"), ("unanswered", "calls unanswered")]
    figures += [("errors", "errors that an API rejects"), ("warnings", "warnings")]
    tools = {it.finding.tool for it in examples.shown}
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'">
<title>Tool calls checked</title><style>{style}</style><main>
<h1>{counts["invalid"]:,} of {plural(counts["calls"], "call")} failed{share}</h1>
<ul class="figures">{"".join(f"<li><b>{counts[key]:,}</b> {label}" for key, label in figures)}</ul>
{"".join(f"<p>{line}</p>" for line in tally.lines()[2:])}
<h2>What fails most</h2><div class="columns">
{_bars("Tools", *_failed_and_made(tally.by_tool), tools)}
{_bars("Parameters", examples.failures["parameter"], {})}
{_bars("Models", *_failed_and_made(tally.by_model))}</div>
<h2>Why</h2>{_causes("Why a call failed", examples.failures["reason"], CURES, linked=False)}
{_causes("Finding", tally.by_code, ERRORS | WARNINGS, linked=True)}
<h2 id="examples">Examples</h2>
<p>The first {EACH_KIND} of each code and tool are shown, and at most {EACH_CODE} of each code.</p>
<p class="filters">{_choice("Tool", filter(None, tools))} {_choice("Code", tally.by_code)} <output></output></p>
{"".join(map(_example, sorted(examples.shown, key=lambda it: it.finding.code not in ERRORS)))}
</main><script>{_SCRIPT}</script></html>
"""


def _failed_and_made(totals: Mapping[str, Mapping[str, int]]) -> tuple[dict[str, int], dict[str, int]]:
    return {name: it["invalid"] for name, it in totals.items()}, {name: it["calls"] for name, it in totals.items()}


def _ranked(counts: Mapping[str, int]) -> list[tuple[str, int]]:
    return sorted(((name, count) for name, count in counts.items() if count), key=lambda it: (-it[1], it[0]))


def _bars(title: str, failed: Mapping[str, int], made: Mapping[str, int], linked: Iterable[str | None] = ()) -> str:
    ranked, rows = _ranked(failed), []
    for name, count in ranked[:_MOST_BARS]:
        label = _text(shorten(name, 64) or "(not named)")
        label = f'<a href="#examples" data-tool="{_text(name)}">{label}</a>' if name in linked else label
        total = f" of {made[name]:,}" if name in made else ""
        bar = f'<i style="width:{count / ranked[0][1]:.1%}"></i>'
        rows.append(f"<li><span>{label}</span><span>{count:,}{total}</span>{bar}")
    more = f"<p>and {len(ranked) - _MOST_BARS:,} more</p>" if len(ranked) > _MOST_BARS else ""
    return f'<section><h3>{title}</h3><ol class="bars">{"".join(rows) or "<li>None"}</ol>{more}</section>'


def _causes(title: str, counts: Mapping[str, int], advice: Mapping[str, str], linked: bool) -> str:
    rows = []
    for code, count in _ranked(counts):
        label = f'<a href="#examples" data-code="{code}">{code}</a>' if linked else code
        kind = "error" if code in ERRORS else ""
        rows.append(f'<tr><td class="{kind}">{label}<td>{count:,}<td>{_text(advice.get(code, ""))}')
    return f"<table><tr><th>{title}<th>Count<th>What to do{''.join(rows)}</table>" if counts else ""


def _choice(label: str, values: Iterable[str]) -> str:
    options = "".join(f'<option value="{_text(it)}">{_text(shorten(it, 64))}' for it in sorted(values))
    return f'<label>{label} <select name="{label.lower()}"><option value="">All{options}</select></label>'


def _example(example: Example) -> str:
    found = example.finding
    rows = "".join(_shown(it, it.place == found.index) for it in example.conversation)
    return (
        f'<details data-code="{found.code}" data-tool="{_text(found.tool or "")}"><summary>'
        f'<b class="{found.severity}">{found.code}</b> {_text(found.message)} '
        f"<small>{_text(example.file)}:{example.line}</small></summary>{rows}<p>{_text(found.advice)}</p></details>\n"
    )


def _shown(shown: ExampleMessage, is_meant: bool) -> str:
    kind = "message meant" if is_meant else "message"
    head = f'<div class="{kind}"><h4>{shown.place} {_text(shorten(shown.role, 64))}'
    if not shown.state:
        return f"{head}</h4><pre>{_text(shown.text)}</pre></div>"
    cells = (("The model wrote", shown.text), ("Read as", shown.read), ("Reply", shown.reply))
    columns = "".join(f"<div><small>{label}</small><pre>{_text(text)}</pre></div>" for label, text in cells)
    return f'{head} <b class="{shown.state}">{shown.state}</b></h4><div class="columns">{columns}</div></div>'
