"""Stored conversations: from files to records to lists of messages, and back.

`files.py` gives a file's JSON values, and `reader.py` finds the conversations in them, with one small reader for each
format. Whatever looks like a call and was not read is reported by `unread_calls.py`. `writer.py` goes the other way,
and `loss_check.py` checks that nothing was lost.
"""
