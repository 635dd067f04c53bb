"""Runs the app's code: its tools, and the loop around its `chat` function."""
