"""Logs as agents, tracers and recorders write them. Each format is one reader, and one row in `table.py`."""
