"""Marks the classes that users may store."""

from typing import TypeVar

_Class = TypeVar("_Class", bound=type)


def public(cls: _Class) -> _Class:
    """A pickle then names the class as `toolcall_raw.Name`, so the modules behind it are free to move.

    `typing.get_type_hints` would look for a postponed annotation there too, so such a class's module has none.
    """
    cls.__module__ = "toolcall_raw"
    return cls
