"""Each API to and from `Message`. No other layer knows the keys of an API's messages.

Each API has one module with a `Codec` (see `codec.py`). An output comes in through `decoder.py`, a stored history
through `stored.py`, and everything goes out through `outgoing.py`. `serving/` has what only the gateway needs.
"""
