"""The loop: an I/O-free core under a sync and an async driver."""
