"""Mends one container's commas and brackets with json-repair, which sees only masks and whose answer is checked."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from ..model.errors import RepairError


def mend(members: list[Any], keyed: bool, no_comma_before: Collection[int], ending: str, position: int) -> list[Any]:
    """The members in the order that json-repair reads them, provided that it kept each one in its place.

    `members` are values, or key and value pairs if `keyed`. `ending` is the punctuation after the last one.
    """
    import json_repair

    masks = [f"v{index}" for index in range(len(members))]
    skeleton = "".join(
        ("," if index and index not in no_comma_before else "") + (f'"{mask}":"{mask}"' if keyed else f'["{mask}"]')
        for index, mask in enumerate(masks)
    )
    mended: Any = json_repair.loads(("{" if keyed else "[") + skeleton + ending, skip_json_loads=True)
    if mended != ({mask: mask for mask in masks} if keyed else [[mask] for mask in masks]):
        raise RepairError("malformed", "its commas and brackets have no certain reading", position)
    return [members[int((mask if keyed else mask[0])[1:])] for mask in mended]
