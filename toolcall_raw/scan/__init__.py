"""The one scanner of model text, whole or streamed. Text goes in, and content, reasoning and calls come out.

`scanner.py` repeats three steps. `starts.py` finds the next place where a call or a tag may start. A reader
(`calls.py`, `other_tags.py` or `unknown_markup.py`) takes the text there, and returns a `Segment`. `decider.py` then
says whether its calls are made, doubtful or only shown. The dialects are rows of data, in `dialects.py`.
"""
