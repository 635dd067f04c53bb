"""The round trip: a `Toolbox` reads an output, whole or as a `Stream`, into a `Turn`, which writes the messages that
answer it.

`parser.py` does the reading for all of them, and for the loop, the gateway and the command line. `pairing.py` reads a
whole history with it.
"""
