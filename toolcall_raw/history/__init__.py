"""Lists of messages: checking, mending, converting, trimming and showing them.

Each function starts from a `History` (see `turns/pairing.py`), in which every call already has its verdict and its
result.
"""
