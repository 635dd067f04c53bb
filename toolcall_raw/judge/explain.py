"""Puts faults into words that a model can act on: the text of an error reply.

It names the tool, the path, what was expected and what came, for all faults at once. jsonschema's own messages quote
the whole value, and models copy what they are shown, so none of those is used.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ..model.jsondata import encodable, shorten, to_json
from ..model.message import IN_THIS_FORM, Fault
from .branches import ValuePath, branches, expected_types, is_wrong_kind, is_wrong_tag, likely_branches

if TYPE_CHECKING:
    from jsonschema import ValidationError

_MOST_FAULTS, _MOST_OPTIONS, _EXCERPT = 20, 40, 160
_TYPES = {it: f"an {it}" for it in ("integer", "array", "object")} | {"boolean": "true or false", "null": "null"}
_EXPECTED = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "more than {}",
    "exclusiveMaximum": "less than {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "pattern": "a string that matches {}",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "uniqueItems": "no item twice",
    "contains": "an item that fits {}",
    "minProperties": "at least {} keys",
    "maxProperties": "at most {} keys",
    "const": "{}",
    "not": "a value that does not fit {}",
    "oneOf": "a value that fits only one of {}",
}
_ADVICE = {
    "truncated": "Send the whole call again. If it was long, make it shorter or split the work over several calls.",
    "too_large": "Send a smaller call, or split the work over several.",
    "after_invented_turn": "The user has confirmed nothing. Go only by the messages and results that you were sent.",
    "ruled_out": "Keep to that, or answer without a call.",
    "unknown_tool": "Call one of these tools, or answer without one.",
}
# Wordings that show the right form, or say "the call alone", talked a small model into calls that it had only shown.
_FREE_TO_STAND = (
    "This is an automatic notice. The user has not replied, and has confirmed nothing. "
    "If you meant to run it without waiting for the user, make the call now. Otherwise make no call."
)


def error_text(name: str, fault: Fault, raw: str, form: str = "") -> str:
    """The reply to an invalid call. `form` is a right call, for one whose form was wrong."""
    lines = [_not_run(name, in_full(fault))]
    if raw.strip():
        lines.append(f"You wrote: {excerpt(raw, fault.position)}")
    lines.append(f"{IN_THIS_FORM}\n{form}" if form else _ADVICE.get(fault.reason, "Send the call again, corrected."))
    return encodable("\n".join(lines))


def doubt_text(name: str, fault: Fault) -> str:
    """The reply to what may be no call. It must not talk a model into one."""
    cause = in_full(fault) if fault.reason == "unknown_tool" else "it stood in your answer like an example."
    return encodable(f"{_not_run(name, cause)}\n{_FREE_TO_STAND}")


def _not_run(name: str, cause: str) -> str:
    return f"Error: {f'the call to {shorten(name, 80)}' if name else 'a tool call'} was not run: {cause}"


def in_full(fault: Fault) -> str:
    """The fault's message as a sentence, and a line for each of its details."""
    sentence = fault.message if fault.message.endswith((".", "?")) else f"{fault.message}."
    return sentence + "".join(f"\n- {it}." for it in fault.details)


def excerpt(raw: str, position: int) -> str:
    """A short stretch of the text around that position, or at its end for -1."""
    end = len(raw) if position < 0 else min(len(raw), max(_EXCERPT, position + _EXCERPT // 2))
    start = max(0, end - _EXCERPT)
    return ("…" if start else "") + raw[start:end].strip() + ("…" if end < len(raw) else "")


def unknown_tool(name: str, offered: Collection[str]) -> Fault:
    import difflib

    if not offered:
        return Fault("unknown_tool", "no tools are offered")
    nearest = difflib.get_close_matches(name[:100], offered, n=1)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    if name in offered:
        return Fault("unknown_tool", f"it must be called as a plain function named {name}")
    if not name:
        return Fault("missing_name", f"it names no tool. The tools are: {_some(offered)}.")
    return Fault("unknown_tool", f"there is no such tool. The tools are: {_some(offered)}.{hint}")


def schema_fault(
    errors: list[ValidationError], dropped: Collection[ValuePath], undeclared: list[str], declared: Collection[str]
) -> Fault:
    """One fault that lists all of the errors. `dropped` are the paths whose null was taken out."""
    lines = dict.fromkeys(_undeclared((), undeclared, declared) if undeclared else ())
    for error in errors:
        if not (undeclared and error.validator == "additionalProperties" and not error.absolute_path):
            lines.update(dict.fromkeys(_describe(error, dropped)))
    shown = [shorten(line, 600) for line in list(lines)[:_MOST_FAULTS]]
    if len(lines) > len(shown):
        shown.append(f"and {len(lines) - len(shown):,} more faults")
    at_fault = [*undeclared, *(name for error in errors for name in _names(error))]
    names = tuple(dict.fromkeys(shorten(str(name), 60) for name in at_fault))
    return Fault("schema", "its arguments do not fit the schema", details=tuple(shown), parameters=names[:_MOST_FAULTS])


def _names(error: ValidationError) -> list[Any]:
    """The top-level parameters that an error is about."""
    rule: Any = error.validator_value
    value: Any = error.instance
    missing = [name for name in rule if name not in value] if error.validator == "required" else []
    return list(error.absolute_path)[:1] or missing


def show_path(path: ValuePath) -> str:
    steps = [f"[{step}]" if isinstance(step, int) else f".{shorten(step, 60)}" for step in path]
    return "".join(steps).removeprefix(".") or "the whole value"


def _show(value: Any) -> str:
    return shorten(to_json(value[:80] if isinstance(value, (str, list)) else value), 80)


def _some(options: Collection[str]) -> str:
    more = len(options) - _MOST_OPTIONS
    return ", ".join(list(options)[:_MOST_OPTIONS]) + (f" and {more} more" if more > 0 else "")


def _describe(error: ValidationError, dropped: Collection[ValuePath]) -> Iterator[str]:
    """Yields a line for each thing that an error is about, such as "days: expected at most 7, got 9"."""
    path = tuple(error.absolute_path)
    rule: Any = error.validator_value
    value: Any = error.instance
    schema: Any = error.schema
    if error.validator == "required":
        for name in rule:
            if name not in value:
                problem = "is required, so it cannot be null" if (*path, name) in dropped else "is required but missing"
                yield f"{show_path((*path, name))}: {problem}{_hint(schema.get('properties', {}).get(name))}"
    elif error.validator == "dependentRequired":
        for given, needed in rule.items():
            for name in needed:
                if given in value and name not in value:
                    yield f"{show_path((*path, name))}: is required when {given} is given"
    elif error.validator == "additionalProperties":
        from .keywords import extra_names

        known = [*schema.get("properties", ()), *schema.get("patternProperties", ())]
        yield from _undeclared(path, extra_names(value, schema), known)
    elif error.validator == "unevaluatedProperties":
        yield f"{show_path(path)}: no such parameter"
    elif branches(error):
        yield from _describe_branches(error, dropped)
    else:
        yield f"{show_path(path)}: expected {_expected(error)}, got {_show(value)}"


def _hint(schema: Any) -> str:
    kind = schema.get("type") if isinstance(schema, dict) else None
    return f" (expected {_TYPES.get(kind, f'a {kind}')})" if isinstance(kind, str) else ""


def _undeclared(path: ValuePath, names: Iterable[str], declared: Collection[str]) -> Iterator[str]:
    known = f"the parameters are: {_some(declared)}" if declared else "none is taken"
    return (f"{show_path((*path, name))}: no such parameter; {known}" for name in names)


def _expected(error: ValidationError) -> str:
    rule: Any = error.validator_value
    if error.validator == "type":
        return " or ".join(_TYPES.get(kind, f"a {kind}") for kind in expected_types(error))
    if error.validator == "enum":
        return _show(rule[0]) if len(rule) == 1 else "one of " + _some([_show(option) for option in rule])
    if inner := branches(error):
        return " or ".join(dict.fromkeys(_expected(_most_specific(branch)) for branch in inner))
    if error.validator == "$ref":
        return "a value that fits its schema"
    if error.validator is None:
        return "no value here"
    return _EXPECTED.get(str(error.validator), f'a value that fits "{error.validator}": {{}}').format(_show(rule))


def _most_specific(branch: list[ValidationError]) -> ValidationError:
    return min(branch, key=lambda error: (not is_wrong_kind(error), error.validator == "type"))


def _describe_branches(error: ValidationError, dropped: Collection[ValuePath]) -> Iterator[str]:
    likely = [[line for child in branch for line in _describe(child, dropped)] for branch in likely_branches(error)]
    tags = [child for child in error.context or () if is_wrong_tag(child)]
    place = show_path(tuple(error.absolute_path))
    if len(likely) == 1:
        yield from likely[0]
    elif likely:
        yield f"{place}: needs one of these changes: " + " OR ".join("; ".join(lines[:3]) for lines in likely)
    elif tags:
        options = " or ".join(dict.fromkeys(_expected(tag) for tag in tags if tag.path == tags[0].path))
        yield f"{show_path(tuple(tags[0].absolute_path))}: expected {options}, got {_show(tags[0].instance)}"
    else:
        yield f"{place}: expected {_expected(error)}, got {_show(error.instance)}"
