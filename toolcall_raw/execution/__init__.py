"""From a `Call` to a `Result`, by running the app's code.

`batch.py` decides what runs and keeps the results, and `execute.py` runs it, sync or async.
"""
