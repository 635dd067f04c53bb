"""Tools: from dicts, functions and classes to a `Tool`, and from its schema to the one that each API takes."""
