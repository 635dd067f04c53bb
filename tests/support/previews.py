"""What every series of previews must do."""

import json


def leads_to(preview, value):
    """Whether the value is the preview, or the preview with more at its end."""
    if type(preview) is not type(value):
        return preview is None
    if isinstance(preview, dict):
        return list(preview) == list(value)[: len(preview)] and leads_to(list(preview.values()), list(value.values()))
    if isinstance(preview, list) and preview:
        *whole, last = preview
        is_open = len(preview) <= len(value) and (last is not None or value[len(whole)] is None)
        return is_open and repr(whole) == repr(value[: len(whole)]) and leads_to(last, value[len(whole)])
    return value.startswith(preview) if isinstance(preview, str) else preview in ([], value)


def previews_of(stream, chunks):
    """The preview after each chunk. It checks that none has changed since, and that each can be sent as UTF-8."""
    seen = []
    for chunk in chunks:
        stream.feed(chunk)
        seen.append((preview := stream.partial(), json.dumps(preview, ensure_ascii=False, allow_nan=False).encode()))
    assert all(json.dumps(preview, ensure_ascii=False).encode() == then for preview, then in seen)
    return [preview for preview, _ in seen]
