"""The `toolcall-raw` command: its arguments and its printing. The work is done by the layers below."""
