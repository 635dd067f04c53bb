"""The types of item in the Responses API, as tables.

Besides functions, an app may have to answer a shell call, a patch, a computer action or a request for approval. `CALLS`
has a row for each, which says where its arguments are and how a result is written as its reply. The last tables list
the items that need no answer.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..model.jsondata import as_dict, as_text
from ..model.message import Attachment, Fault, Kind, Part, Reply, Text
from ..model.values import Json
from .fields import FILE_NAME, PDF, as_url, flagged, with_media

# One white pixel. A computer call's reply must be a picture, even where none could be taken.
_BLANK_SCREEN = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg=="
)


def _text(reply: Reply) -> Json:
    return {"output": flagged(reply.text, reply.failed)}


def input_part(part: Part) -> Any:
    if isinstance(part, Text):
        return {"type": "input_text", **(part.native or {}), "text": part.text}
    if not isinstance(part, Attachment) or part.native:
        return part.native
    if part.mime_type == PDF:
        return {"type": "input_file", "filename": FILE_NAME, "file_data": as_url(part)}
    return {"type": "input_image", "image_url": as_url(part), "detail": "auto"}


def _text_and_media(reply: Reply) -> Json:
    text = flagged(reply.text, reply.failed)
    return {"output": list(map(input_part, with_media(text, reply))) if reply.media else text}


def _shell(reply: Reply) -> Json:
    """Writes a shell's reply.

    The result is text, or a dict of `stdout`, `stderr` and `exit_code`, or a list of those.
    """
    given = reply.value if isinstance(reply.value, list) else [reply.value]
    if reply.failed or not given or not all(as_dict(it).keys() & {"stdout", "stderr"} for it in given):
        given = [{"stderr": flagged(reply.text, True), "exit_code": 1} if reply.failed else {"stdout": reply.text}]
    output = []
    for it in given:
        outcome = it.get("outcome") or {"type": "exit", "exit_code": it.get("exit_code", 0)}
        output.append({"stdout": as_text(it.get("stdout")), "stderr": as_text(it.get("stderr")), "outcome": outcome})
    return {"output": output}


def _local_shell(reply: Reply) -> Json:
    return {"id": reply.call.id if reply.call else "", **_text(reply)}


def _patch(reply: Reply) -> Json:
    return {"status": "failed" if reply.failed else "completed", **_text(reply)}


def _screenshot(reply: Reply) -> Json:
    """Writes a computer call's reply. The result is `Media`, a URL, or a dict with `image_url` or `file_id`."""
    is_url = isinstance(reply.value, str) and reply.value.startswith(("data:image/", "https://", "http://"))
    given = {} if reply.failed else {"image_url": reply.value} if is_url else as_dict(reply.value)
    given = {"image_url": as_url(reply.media[0])} if reply.media and not reply.failed else given
    picture = {key: given[key] for key in ("image_url", "file_id") if given.get(key)}
    checks = {key: given[key] for key in ("acknowledged_safety_checks",) if given.get(key)}
    output = {"output": {"type": "computer_screenshot", **(picture or {"image_url": _BLANK_SCREEN})}, **checks}
    return output if picture else output | {NOTE: flagged(reply.text, reply.failed)}


def _found_tools(reply: Reply) -> Json:
    is_list = isinstance(reply.value, list) and all(isinstance(it, dict) for it in reply.value) and not reply.failed
    found = {"tools": reply.value} if is_list else {"tools": [], NOTE: flagged(reply.text, reply.failed)}
    return {"execution": "client", **found}


def _approval(reply: Reply) -> Json:
    """Writes the answer to an MCP server's request for approval. Only `True` approves."""
    return {"approve": True} if reply.value is True and not reply.failed else {"approve": False, "reason": reply.text}


def _video(reply: Reply) -> Json:
    output = reply.value if isinstance(reply.value, dict) and not reply.failed else flagged(reply.text, reply.failed)
    return {"execution": "client", "output": output}


def _video_read(reply: Reply) -> Json:
    return {"status": "completed", **_video(reply)}


def _approval_request(item: Json) -> Json:
    return {"name": item.get("name"), "arguments": item.get("arguments")}


def _computer_actions(item: Json) -> Json:
    checks = {key: item[key] for key in ("pending_safety_checks",) if item.get(key)}
    return {"actions": item.get("actions") or ([item["action"]] if item.get("action") else None), **checks}


def _other_fields(item: Json) -> Json:
    return {key: value for key, value in item.items() if key not in CALL_KEYS and value is not None}


class CallType(NamedTuple):
    """One type of call. For a built-in one, the tool's name is `tool` or else the item's `server_label`."""

    kind: Kind
    arguments: str | Callable[[Json], Json]  # The field that holds them, or how to gather them.
    reply_type: str
    reply: Callable[[Reply], Json] = _text_and_media
    tool: str = ""
    id_key: str = "call_id"
    reply_id_key: str = "call_id"
    fault: Fault | None = None
    unfinished: str = "incomplete"  # The status that marks a call which must never run.


NOTE = "note"  # In a reply's fields: text that it has no place for, and that goes into a user message after it.
CALL_KEYS = (
    "type", "id", "call_id", "name", "namespace", "status", "caller", "async", "async_", "execution", "created_by",
)  # fmt: skip
CALLS = {
    "function_call": CallType(Kind.FUNCTION, "arguments", "function_call_output"),
    "custom_tool_call": CallType(Kind.CUSTOM, "input", "custom_tool_call_output"),
    "shell_call": CallType(Kind.BUILT_IN, "action", "shell_call_output", _shell, "shell"),
    "local_shell_call": CallType(Kind.BUILT_IN, "action", "local_shell_call_output", _local_shell, "local_shell"),
    "apply_patch_call": CallType(
        Kind.BUILT_IN, "operation", "apply_patch_call_output", _patch, "apply_patch", unfinished="in_progress"
    ),
    "computer_call": CallType(Kind.BUILT_IN, _computer_actions, "computer_call_output", _screenshot, "computer"),
    "tool_search_call": CallType(Kind.BUILT_IN, "arguments", "tool_search_output", _found_tools, "tool_search"),
    "video_metadata_call": CallType(
        Kind.BUILT_IN, _other_fields, "video_metadata_call_output", _video, "video_metadata"
    ),
    "video_read_call": CallType(Kind.BUILT_IN, _other_fields, "video_read_call_output", _video_read, "video_read"),
    "mcp_approval_request": CallType(
        Kind.BUILT_IN,
        _approval_request,
        "mcp_approval_response",
        _approval,
        id_key="id",
        reply_id_key="approval_request_id",
    ),
}
REPLIES = {row.reply_type: row for row in CALLS.values()}

# The server makes these, and they go back as they came.
FROM_THE_SERVER = (
    "web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call",
    "mcp_list_tools", "clock_call", "clock_call_output", "program", "program_output", "compaction",
    "reasoning_deadline", "current_time_reminder", "item_reference",
)  # fmt: skip
FROM_THE_APP = ("additional_tools", "configuration_update", "compaction_trigger")
STATUSES = {"": True, "completed": True, "in_progress": None, "incomplete": False}  # Whether a call is whole.


def row_of(item: Json) -> CallType | None:
    """The row for an item that the app must answer, or None.

    An unknown item with a `call_id` gets one that refuses it.
    """
    kind = as_text(item.get("type"))
    hosted = as_text(as_dict(item.get("environment")).get("type")).startswith("container")
    if hosted or item.get("execution") == "server" or kind in FROM_THE_SERVER or kind.endswith("_output"):
        return None
    if kind in CALLS or kind in REPLIES or not (kind and item.get("call_id")):
        return CALLS.get(kind)
    unknown = Fault("unknown_tool", "no tool of that type is offered")
    return CallType(Kind.BUILT_IN, _other_fields, f"{kind}_output", tool=kind, fault=unknown)
