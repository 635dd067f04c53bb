"""The rules of meaning: from a call as it was made to a `Call` that may run, or an `InvalidCall` with its error.

`verdicts.py` is the way in. It accepts a sound call at once, and passes any other to `rules.py`. `loads.py` applies the
same repairs and coercions to a JSON answer.
"""
