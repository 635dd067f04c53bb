"""Tool definitions: from dicts, functions and classes to a name and a JSON Schema."""
