"""The `toolcall-raw` command."""
