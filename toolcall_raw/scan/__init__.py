"""The one scanner of model text, whole or streamed. It finds a start, reads a piece, and decides what that means."""
