"""Tools that a vendor defines and the app runs. A request gives only their type, so their schemas stand here.

Each schema asks for no more than every call must have, since vendors add parameters without notice.
"""

from __future__ import annotations

from ..model.plain import as_dict, as_text
from ..model.values import Json


def _needs(**properties: str) -> Json:
    declared = {name: {"type": kind} for name, kind in properties.items()}
    return {"type": "object", "properties": declared, "required": list(properties), "additionalProperties": True}


# By type, the tools that a Responses definition offers.
RESPONSES = {
    "shell": {"shell": _needs(commands="array")},
    "local_shell": {"local_shell": _needs(command="array")},
    "apply_patch": {"apply_patch": _needs(type="string", path="string")},
    "computer": {"computer": _needs(actions="array")},
    "computer_use_preview": {"computer": _needs(actions="array")},
    "tool_search": {"tool_search": _needs()},
    "video_read": {"video_read": _needs(), "video_metadata": _needs()},
}
_ON_EITHER_SIDE = ("tool_search", "video_read")

# By type, less its date. The definition gives the name.
ANTHROPIC = {
    "bash": _needs(),
    "memory": _needs(command="string"),
    "text_editor": _needs(command="string", path="string"),
    "computer": _needs(action="string"),
    "wait": _needs(),
}
_POINTER = "double_click hold_key key left_click left_click_drag left_mouse_down left_mouse_up middle_click mouse_move"
_SCREEN = f"{_POINTER} right_click screenshot scroll triple_click type wait zoom"
ANTHROPIC_TOOLSETS = {
    "computer_toolset": f"{_SCREEN} cursor_position",
    "browser_toolset": f"{_SCREEN} close_tab file_upload find form_input get_page_text hover javascript_exec "
    "list_tabs navigate new_tab read_console read_network read_page scroll_to switch_tab",
}


def built_in_tools(definition: Json) -> tuple[str, str, dict[str, Json]]:
    """The API, the namespace, and each tool's name with its schema. There are none if the server runs it."""
    kind = as_text(definition.get("type"))
    family, _, date = kind.rpartition("_")
    if date.isdecimal() and family in ANTHROPIC:
        return "anthropic", "", {definition.get("name", family): ANTHROPIC[family]}
    if date.isdecimal() and family in ANTHROPIC_TOOLSETS:
        configs = as_dict(definition.get("configs"))
        names = (
            it for it in ANTHROPIC_TOOLSETS[family].split() if as_dict(configs.get(it)).get("enabled") is not False
        )
        return "anthropic", family.removesuffix("_toolset"), dict.fromkeys(names, _needs())
    if kind == "mcp":  # The server runs its tools, but asks the app to approve each call.
        return "responses", "", {definition.get("server_label", ""): _needs(name="string")}
    hosted = as_text(as_dict(definition.get("environment")).get("type")).startswith("container")
    if hosted or (kind in _ON_EITHER_SIDE and definition.get("execution") != "client"):
        return "", "", {}
    own = definition.get("parameters")
    return "responses", "", {name: own or schema for name, schema in RESPONSES.get(kind, {}).items()}
