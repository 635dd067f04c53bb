"""The tool loop: ask the model, run its calls, answer them, and ask again.

`loop.py` holds every decision and does no I/O. `drivers.py` does the I/O, once sync and once async.
"""
